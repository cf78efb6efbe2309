//! G1's concurrent pass after marking. It picks the candidates, turns dead objects into fillers, and lowers the card of
//! each slot that refers into a candidate.
//!
//! Young collections run between its steps, and note such slots in what they copy or scan. The program's own stores
//! dirty their cards. So once every old region has been visited, the cards cover all references to candidates.

use std::collections::VecDeque;
use std::ops::Range;

use super::census::{self, Liveness};
use super::engine::View;
use super::scan::object_at;
use crate::barrier::Hook;
use crate::heap::{Cause, Heap};
use crate::space::{CLEAN, REGION_BYTES, RegionKind};

/// Candidates that are evacuated together.
#[derive(Clone, Copy)]
pub(super) struct Batch {
    pub rank: u8,
    pub regions: usize,
    pub live_bytes: usize,
}

enum Step {
    Count(usize),
    Pick,
    Region(usize),
    /// A large object, and a part of it.
    Large(usize, Range<usize>),
}

pub(super) struct Rebuild {
    /// The last comes first.
    steps: Vec<Step>,
    counted: Vec<Liveness>,
    pub batches: VecDeque<Batch>,
}

impl Rebuild {
    /// Marking has just ended, and the world is still stopped.
    pub fn new(view: &View) -> Rebuild {
        let mut steps = vec![Step::Pick];
        for index in view.snapshot() {
            // A young collection cannot tell a dead large object by its cards, so it must never meet one.
            if view.space.kind(index).is_large() && !view.marks.is_marked(view.space.large_object(index)) {
                census::count(view, index);
            } else {
                steps.push(Step::Count(index));
            }
        }
        Rebuild { steps, counted: Vec::new(), batches: VecDeque::new() }
    }

    /// Works until it is done, which it tells, or until it must `stop`.
    pub fn advance(&mut self, heap: &Heap, view: &View, stop: impl Fn() -> bool) -> bool {
        while let Some(step) = self.steps.pop() {
            match step {
                Step::Count(index) => self.counted.extend(census::count(view, index)),
                Step::Pick => self.pick(heap, view),
                Step::Region(index) => self.visit(view, index),
                Step::Large(object, part) => view.slots.each_within(object_at(object), part, |slot| note(view, slot)),
            }
            if stop() {
                break;
            }
        }
        self.steps.is_empty()
    }

    fn pick(&mut self, heap: &Heap, view: &View) {
        census::keep_sparse(heap, Cause::Occupancy, &mut self.counted);
        let size = self.counted.len().div_ceil(usize::from(CLEAN) - 1).max(1);
        for (regions, rank) in self.counted.chunks(size).zip(1..CLEAN) {
            regions.iter().for_each(|region| view.space.make_candidate(region.index, rank));
            let live_bytes = regions.iter().map(|region| region.bytes).sum();
            self.batches.push_back(Batch { rank, regions: regions.len(), live_bytes });
        }
        // The program only takes young regions, so the old ones stand still.
        for (index, kind) in view.space.regions() {
            match kind {
                RegionKind::Old | RegionKind::Candidate => self.steps.push(Step::Region(index)),
                RegionKind::OldLarge => {
                    view.cover(index, None);
                    view.marks.clear(view.region(index));
                    let parts = view.space.extent(index).step_by(REGION_BYTES).filter(|_| !self.batches.is_empty());
                    let object = view.space.large_object(index);
                    self.steps.extend(parts.map(|start| Step::Large(object, start..start + REGION_BYTES)));
                }
                _ => {}
            }
        }
    }

    fn visit(&self, view: &View, index: usize) {
        let mut rest = view.region(index);
        let scan = |object| {
            if !self.batches.is_empty() {
                view.slots.each(object, |slot| note(view, slot));
            }
        };
        if !view.watch.covers(Hook::Log, rest.start) {
            return if self.batches.is_empty() {
            } else {
                view.cards.objects_in(rest, scan)
            };
        }
        for (address, bytes) in view.marks.objects(rest.clone()) {
            view.cards.fill(rest.start..address);
            scan(object_at(address));
            rest.start = address + bytes;
        }
        view.cards.fill(rest);
        view.marks.clear(view.region(index));
        view.cover(index, None);
    }
}

#[inline(always)]
fn note(view: &View, slot: usize) {
    let address = view.slots.load(slot);
    if address != 0 && view.space.kind_at(address) == RegionKind::Candidate {
        view.cards.remember(slot, view.space.rank_at(address));
    }
}
