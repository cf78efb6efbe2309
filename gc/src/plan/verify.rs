//! The heap's invariants, checked around collections on request.
//!
//! - Every root and every slot of a reachable object is null, or an aligned address in a region in use.
//! - What it points at has a class word with no collector's bit, is not poison, and ends inside its region.
//! - An old object's slot that refers to a young object lies on a dirty card.
//! - A reachable object of an old region is found by walking from its card.

use super::Collection;
use super::scan::{load_root, object_at};
use crate::layout::OBJECT_ALIGNMENT;
use crate::space::{CARD_BYTES, RegionKind};

/// What vacated memory is filled with. As a class word or an address it is misaligned.
pub(super) const POISON: u8 = 0xdb;

pub(super) fn verify(collection: &Collection, when: &str) {
    let Collection { space, cards, marks, slots, .. } = *collection;
    let mut work: Vec<(usize, usize)> = collection.roots.all().map(|root| (root, load_root(root))).collect();
    while let Some((slot, address)) = work.pop() {
        let check =
            |holds: bool, fault: &str| assert!(holds, "{when} a collection, {slot:#x} holds {address:#x}, {fault}");
        if address == 0 {
            continue;
        }
        check(
            space.range().contains(&address) && address.is_multiple_of(OBJECT_ALIGNMENT),
            "which is no address in the heap",
        );
        let (object, kind) = (object_at(address), space.kind_at(address));
        check(!matches!(kind, RegionKind::Free | RegionKind::LargeTail), "where no object starts");
        if !marks.mark(address, OBJECT_ALIGNMENT) {
            continue;
        }
        check(object.class_word() != 0 && object.class_word().is_multiple_of(8), "which has no class");
        check(address + object.size() <= space.extent(space.index_of(address)).end, "which overruns its region");
        if kind == RegionKind::Old {
            let mut found = false;
            cards.objects_in(address - address % CARD_BYTES..address + 1, |met| found |= met == object);
            check(found, "which a walk of its region misses");
        }
        slots.each(object, |slot| {
            let target = slots.load(slot);
            let is_young = space.range().contains(&target) && space.kind_at(target) >= RegionKind::Young;
            check(
                kind >= RegionKind::Young || !is_young || cards.is_dirty(slot),
                "which was stored to without a barrier",
            );
            work.push((slot, target));
        });
    }
    collection.clear_marks();
}
