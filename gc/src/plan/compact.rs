//! The second half of a full collection: sliding compaction.
//!
//! New addresses come from [`Forwarding`], so references are updated in the same pass that moves the objects. Each worker
//! slides its own chain of regions toward that chain's start. Pinned and nearly full regions stay, with fillers for their
//! dead. Afterwards everything is old.

use std::ops::Range;

use super::engine::Collection;
use super::scan::{object_at, update_root};
use super::work::{Claims, in_parallel};
use super::young::close;
use crate::object::Object;
use crate::space::{Forwarding, REGION_BYTES, RegionKind};

/// A region with more than this alive is not worth moving.
const DENSE_BYTES: usize = REGION_BYTES / 16 * 15;

/// `tight` leaves no gap that can be avoided. Returns the unused ends of old regions.
pub(super) fn compact(collection: &Collection, tight: bool) -> Vec<Range<usize>> {
    let space = collection.space;
    let compactor = Compactor { collection, forwarding: &collection.watch.forwarding };
    let (mut moving, mut staying) = (Vec::new(), Vec::new());
    for (index, kind) in space.occupied() {
        let live = collection.marks.marked_bytes(collection.region(index));
        if live == 0 {
            collection.release(index);
        } else if kind.is_large() {
            space.set_kind(index, RegionKind::OldLarge);
            staying.push(index);
        } else if collection.is_pinned(index) || (live > DENSE_BYTES && !tight) {
            space.set_kind(index, RegionKind::Old);
            staying.push(index);
        } else {
            space.set_kind(index, RegionKind::Evacuating);
            moving.push(index);
        }
    }
    let (moving, staying) = (Claims::new(moving), Claims::new(staying));
    let chains = Claims::new(in_parallel(if tight { 1 } else { collection.workers }, || compactor.plan(&moving)));
    let ends = in_parallel(collection.workers, || {
        let ends: Vec<_> = std::iter::from_fn(|| chains.claim()).filter_map(|chain| compactor.slide(chain)).collect();
        std::iter::from_fn(|| staying.claim()).for_each(|&index| compactor.update_in_place(index));
        ends
    });
    for root in collection.roots.all() {
        update_root(root, |address| compactor.forward(address));
    }
    collection.clear_marks();
    for chain in chains.into_items() {
        let (filled, emptied) = chain.regions.split_at(chain.filled);
        filled.iter().for_each(|&index| space.set_kind(index, RegionKind::Old));
        emptied.iter().for_each(|&index| collection.release(index));
    }
    ends.into_iter().flatten().collect()
}

/// Regions in rising order, whose objects go into the first `filled` of them.
#[derive(Default)]
struct Chain {
    regions: Vec<usize>,
    filled: usize,
}

struct Compactor<'a> {
    collection: &'a Collection<'a>,
    forwarding: &'a Forwarding,
}

impl Compactor<'_> {
    fn live(&self, index: usize) -> impl Iterator<Item = (usize, usize)> {
        self.collection.marks.objects(self.collection.region(index))
    }

    fn plan(&self, regions: &Claims<usize>) -> Chain {
        let (mut chain, mut room) = (Chain::default(), 0..0);
        while let Some(&index) = regions.claim() {
            chain.regions.push(index);
            self.forwarding.plan(self.collection.region(index), &mut room, true, || {
                chain.filled += 1;
                Some(self.collection.region(chain.regions[chain.filled - 1]))
            });
        }
        chain
    }

    #[inline(always)]
    fn forward(&self, address: usize) -> usize {
        let moves = self.collection.space.kind_at(address) == RegionKind::Evacuating;
        if moves { self.forwarding.forward(address) } else { address }
    }

    #[inline(always)]
    fn update(&self, object: Object) {
        let slots = self.collection.slots;
        slots.each(object, |slot| {
            let address = slots.load(slot);
            if address != 0 && self.forward(address) != address {
                slots.store(slot, self.forward(address));
            }
        });
    }

    fn slide(&self, chain: &Chain) -> Option<Range<usize>> {
        let (space, cards) = (self.collection.space, self.collection.cards);
        let mut room = 0..0;
        for (address, bytes) in chain.regions.iter().flat_map(|&index| self.live(index)) {
            let target = self.forward(address);
            if !room.contains(&target) {
                cards.fill(std::mem::replace(&mut room, space.extent(space.index_of(target))));
                cards.clean(room.clone());
            }
            cards.fill(room.start..target);
            if target != address {
                // SAFETY: the target is below the object, in this chain, where everything has moved already.
                unsafe { std::ptr::copy(address as *const u8, target as *mut u8, bytes) };
            }
            cards.record(target, bytes);
            self.update(object_at(target));
            room.start = target + bytes;
        }
        close(cards, room)
    }

    fn update_in_place(&self, index: usize) {
        let (space, cards) = (self.collection.space, self.collection.cards);
        let mut rest = space.extent(index);
        cards.clean(rest.clone());
        if space.kind(index) == RegionKind::OldLarge {
            return self.update(object_at(space.large_object(index)));
        }
        for (address, bytes) in self.live(index) {
            cards.fill(rest.start..address);
            cards.record(address, bytes);
            self.update(object_at(address));
            rest.start = address + bytes;
        }
        cards.fill(rest);
    }
}
