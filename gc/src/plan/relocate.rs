//! Moving objects while the program runs.
//!
//! Every destination is fixed beforehand, so a copy can never fail. Once the roots have been relocated and
//! [`Hook::Heal`] is armed, no thread holds an old address: the load barrier repairs a slot before it is read, and all
//! that is ever stored is new. So an old copy never changes, and a slot that has been repaired stays so.

use std::ops::Range;

use super::census::Liveness;
use super::engine::{Collection, View};
use super::scan::{object_at, update_root};
use super::work::{Claims, in_parallel};
use crate::barrier::Hook;
use crate::layout::CACHE_LINE;
use crate::object::Object;
use crate::space::{REGION_BYTES, RegionKind, prefetch, walk};

/// After so many regions, the number of workers is chosen again.
const REGIONS_PER_ROUND: usize = 256;

/// What a pass over the heap takes in one piece.
enum Part {
    /// The marked objects of a region, where they are or where they went.
    Marked(usize),
    Moved(usize),
    /// A region that was allocated since marking began.
    Fresh(usize),
    /// A large object, and a stretch of it.
    Large(usize, Range<usize>),
}

pub(super) struct Relocation {
    pub moving: Vec<usize>,
    /// The regions of the snapshot that stay, and those that are newer.
    staying: Vec<usize>,
    fresh: Vec<usize>,
}

impl Relocation {
    /// Gives destinations to the first of the `sparse` regions, in no more than `room` free ones. The program is
    /// expected to take `spared` more before they have moved.
    pub fn plan(view: &View, sparse: &[Liveness], room: usize, spared: usize) -> Relocation {
        let mut bytes = room * (REGION_BYTES / 16 * 15);
        let fitting =
            sparse.iter().take_while(|region| bytes.checked_sub(region.bytes).inspect(|&left| bytes = left).is_some());
        let mut moving: Vec<usize> = fitting.map(|region| region.index).collect();
        moving.sort_unstable();
        let (mut end, mut targets) = (0..0, Vec::new());
        // The lowest free regions are the ones that are committed, and are left for the program meanwhile.
        let first = view.space.past_free(spared.min(view.space.free_regions().saturating_sub(room)));
        let mut next = || {
            let above = view.space.take_from(targets.last().copied().unwrap_or(first), 1, RegionKind::Old);
            let (index, _) = above.or_else(|| view.space.take(1, RegionKind::Old))?;
            // Otherwise the program's first loads would each wait for a new page.
            view.space.populate(index);
            targets.push(index);
            Some(view.region(index))
        };
        moving.retain(|&index| view.watch.forwarding.plan(view.region(index), &mut end, false, &mut next).is_some());
        moving.iter().for_each(|&index| view.cover(index, Some(Hook::Heal)));
        let staying = view.snapshot();
        targets.into_iter().for_each(|index| view.cover(index, Some(Hook::Log)));
        Relocation { moving, staying, fresh: Vec::new() }
    }

    /// Relocates what the roots refer to, and arms the barrier. `fresh` is all that was allocated since marking began.
    pub fn start(&mut self, collection: &Collection, fresh: Vec<usize>) {
        let watch = collection.watch;
        for &address in collection.roots.pinned.iter().filter(|&&address| watch.covers(Hook::Heal, address)) {
            let index = collection.space.index_of(address);
            collection.cover(index, Some(Hook::Log));
            self.moving.retain(|&other| other != index);
            self.staying.push(index);
        }
        for root in collection.roots.all() {
            update_root(root, |old| if watch.covers(Hook::Heal, old) { watch.forwarding.relocate(old) } else { old });
        }
        self.fresh = fresh;
        watch.arm(Some(Hook::Heal));
    }

    /// Copies what the program has not, and then repairs every slot that it has not.
    pub fn complete(&self, view: &View, workers: impl Fn() -> usize) {
        let forwarding = &view.watch.forwarding;
        in_rounds(&self.moving, &workers, |&index| forwarding.relocate_all(view.region(index)));
        let mut parts: Vec<Part> = self.moving.iter().copied().map(Part::Moved).collect();
        for (regions, whole) in [(&self.staying, Part::Marked as fn(usize) -> Part), (&self.fresh, Part::Fresh)] {
            for &index in regions {
                if view.space.kind(index).is_large() {
                    let (object, starts) =
                        (view.space.large_object(index), view.space.extent(index).step_by(REGION_BYTES));
                    parts.extend(starts.map(|start| Part::Large(object, start..start + REGION_BYTES)));
                } else {
                    parts.push(whole(index));
                }
            }
        }
        in_rounds(&parts, &workers, |part| remap(view, part));
    }

    /// Frees the regions that were emptied. The barrier has been disarmed.
    pub fn release(&self, view: &View) {
        for &index in &self.moving {
            view.marks.clear(view.region(index));
            view.cover(index, None);
            view.release(index);
        }
    }
}

fn in_rounds<T: Sync>(items: &[T], workers: impl Fn() -> usize, work: impl Fn(&T) + Sync) {
    for round in items.chunks(REGIONS_PER_ROUND) {
        let round = Claims::new(round.iter().collect());
        in_parallel(workers().min(items.len()), || std::iter::from_fn(|| round.claim()).for_each(|item| work(item)));
    }
}

fn remap(view: &View, part: &Part) {
    /// Objects lie side by side, but the processor cannot see that before it has read the size of each.
    const AHEAD: usize = 2048;
    let forwarding = &view.watch.forwarding;
    let heal = |slot| view.watch.heal(slot, |address| forwarding.forward(address));
    let update = |object: Object| {
        (0..2).for_each(|line| prefetch(object.address() + AHEAD + line * CACHE_LINE));
        view.slots.each(object, heal);
    };
    match *part {
        Part::Marked(index) => {
            view.marks.objects(view.region(index)).for_each(|(at, _)| view.slots.each(object_at(at), heal))
        }
        Part::Moved(index) => {
            let mut rest = view.region(index);
            while let Some(old) = view.marks.next_marked(rest.clone()) {
                let copy = object_at(forwarding.forward(old));
                rest.start = old + copy.size();
                update(copy);
            }
        }
        Part::Fresh(index) => walk(view.region(index), update),
        Part::Large(object, ref within) => view.slots.each_within(object_at(object), within.clone(), heal),
    }
}
