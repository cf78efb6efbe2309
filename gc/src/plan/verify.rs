//! The heap's invariants, checked around pauses on request.
//!
//! - Every root and every slot of a reachable object is null, or an aligned address in a region in use.
//! - What it points at has a class word with no collector's bit, is not poison, and ends inside its region.
//! - No slot has an address from before a relocation.
//! - An old object's slot that refers to a young object, or into a candidate, lies on a card that says so.
//! - A reachable object of an old region is found by walking from its card.
//! - When concurrent marking ends, it has marked every reachable object of its snapshot.

use super::engine::{Collection, Old};
use super::scan::{load_root, object_at};
use crate::barrier::{DIRTY, Hook};
use crate::layout::OBJECT_ALIGNMENT;
use crate::space::{Bitmap, CARD_BYTES, CLEAN, RegionKind};

/// What vacated memory is filled with. As a class word or an address it is misaligned.
pub(super) const POISON: u8 = 0xdb;

/// Takes an invariant, and what to say of the object if that does not hold.
type Check<'a> = &'a dyn Fn(bool, &str);

/// Checks each reachable object's place and header, and then has `inspect` look at it.
fn each_reachable(collection: &Collection, visited: &Bitmap, when: &str, inspect: impl Fn(usize, Check)) {
    let space = collection.space;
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
        check(space.kind_at(address).has_objects(), "where no object starts");
        check(!collection.watch.covers(Hook::Heal, address), "which was loaded without a barrier");
        if !visited.mark(address, OBJECT_ALIGNMENT, false) {
            continue;
        }
        let object = object_at(address);
        check(object.class_word() != 0 && object.class_word().is_multiple_of(8), "which has no class");
        check(address + object.size() <= space.extent(space.index_of(address)).end, "which overruns its region");
        inspect(address, &check);
        collection.slots.each(object, |slot| work.push((slot, collection.slots.load(slot))));
    }
    space.occupied().for_each(|(index, _)| visited.clear(collection.region(index)));
}

pub(super) fn verify(collection: &Collection, visited: &Bitmap, when: &str) {
    let (space, slots) = (collection.space, collection.slots);
    each_reachable(collection, visited, when, |address, check| {
        let (object, kind) = (object_at(address), space.kind_at(address));
        if collection.old == Old::Unordered || kind >= RegionKind::Young {
            return;
        }
        if !kind.is_large() {
            let (card, mut found) = (address - address % CARD_BYTES, false);
            collection.objects_in(card..card + CARD_BYTES, |met| found |= met == object);
            check(found, "which a walk of its region misses");
        }
        slots.each(object, |slot| {
            let target = slots.load(slot);
            let is_elsewhere = space.range().contains(&target) && space.index_of(target) != space.index_of(slot);
            let rank = match is_elsewhere.then(|| space.kind_at(target)) {
                Some(kind) if kind >= RegionKind::Young => DIRTY,
                Some(RegionKind::Candidate) if collection.old == Old::Remembered => space.rank_at(target),
                _ => CLEAN,
            };
            check(collection.cards.rank(slot) <= rank, "which was stored to without a barrier");
        });
    });
}

pub(super) fn verify_marks(collection: &Collection, visited: &Bitmap) {
    each_reachable(collection, visited, "during", |address, check| {
        check(!collection.watch.is_unmarked(address), "which was hidden from the marker without a barrier");
    });
}
