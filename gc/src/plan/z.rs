//! The Z collector: it marks, relocates and remaps while the program runs, and pauses only to look at the roots.
//!
//! | Step | The program |
//! | --- | --- |
//! | take the roots, arm [`Hook::Log`] | paused |
//! | mark | runs |
//! | settle references, unload classes | paused; if that would take long, marking goes on instead |
//! | free dead regions, plan where sparse ones go | runs |
//! | relocate the roots, arm [`Hook::Heal`] | paused |
//! | copy, and repair all slots | runs |
//! | disarm | paused |
//!
//! There is one generation. A region is young only until a cycle adopts it, after which [`Hook::Log`] covers it. A thread
//! that finds no memory waits for the cycle. Only before an `OutOfMemoryError` is there a full collection.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use super::engine::{Collection, Cycle, Engine, Old, PauseKind, View};
use super::mark::Marking;
use super::relocate::Relocation;
use super::sizing::{MIN_OLD_HEADROOM, regions_wanted};
use super::{Attempt, Plan, census};
use crate::barrier::{BarrierSet, Hook};
use crate::config::Config;
use crate::heap::{Cause, Heap};
use crate::host::{Host, World};
use crate::space::{RegionKind, Space};
use crate::statistics::{Record, Usage};

/// How long the pause that ends marking may go on marking.
const MARK_END_BUDGET: Duration = Duration::from_micros(200);
/// How many whole cycles a thread waits for before it has the heap compacted.
const MOST_STALLS: usize = 3;

/// Sizes are in regions.
pub(super) struct Z {
    engine: Engine,
    initial: usize,
    /// A cycle starts when more than this is in use.
    trigger: AtomicUsize,
    /// What the program must leave free, for relocation.
    reserve: AtomicUsize,
    /// What has been allocated since the last cycle began, and what recent cycles saw allocated, decaying.
    allocated: AtomicUsize,
    needed: AtomicUsize,
    /// What the last cycle could not free of what it began with.
    live: AtomicUsize,
    /// Whether the last cycle kept objects only because compiled code had cached them.
    left_caches: AtomicBool,
}

impl Z {
    pub fn new(engine: Engine, space: &Space, config: &Config) -> Z {
        let initial = config.initial_bytes.unwrap_or(0) / crate::space::REGION_BYTES;
        Z {
            engine,
            initial,
            trigger: MIN_OLD_HEADROOM.max(initial).min(space.limit / 4).into(),
            reserve: (space.limit / 8).into(),
            allocated: 0.into(),
            needed: 0.into(),
            live: 0.into(),
            left_caches: false.into(),
        }
    }

    fn pause<R>(
        &self,
        heap: &Heap,
        world: &dyn World,
        at: (&Cycle, PauseKind),
        mut phases: impl FnMut(&mut Collection, &dyn Host) -> R,
    ) -> R {
        let (pause, mut result) = (at.0.pause(at.1, Old::Unordered), None);
        world.pause(&mut |host| {
            result = Some(self.engine.pause(heap, host, pause, |collection| phases(collection, host)).0)
        });
        result.expect("a pause runs its work")
    }

    fn mark(&self, heap: &Heap, view: &View, cycle: &Cycle, world: &dyn World) {
        // Nearly all of this is done beforehand, so that the pause does not grow with what was allocated.
        adopt(view, &heap.take_fresh_regions());
        let mut marking = self.pause(heap, world, (cycle, PauseKind::MarkStart), |collection, _| {
            adopt(view, &heap.seal_eden());
            self.allocated.store(0, Relaxed);
            view.watch.arm(Some(Hook::Log));
            Marking::start(collection, self.engine.discovery(view.space, cycle.cause))
        });
        loop {
            while !marking.advance(view, self.engine.concurrent_workers(heap), &|| false) {}
            let finish = |collection: &mut Collection, host: &dyn Host| {
                marking.finish(&self.engine, collection, host, MARK_END_BUDGET)
            };
            if self.pause(heap, world, (cycle, PauseKind::MarkEnd), finish) {
                return self.left_caches.store(marking.has_dropped_caches(), Relaxed);
            }
        }
    }

    fn relocate(&self, heap: &Heap, view: &View, cycle: &Cycle, world: &dyn World) {
        let mut sparse = view.snapshot().into_iter().filter_map(|index| census::count(view, index)).collect();
        self.engine.control.announce();
        census::keep_sparse(heap, cycle.cause, &mut sparse);
        let free = view.space.free_regions();
        let room = self.reserve.load(Relaxed).max(free / 2).min(free);
        let mut relocation = Relocation::plan(view, &sparse, room, 2 * self.allocated.load(Relaxed));
        if relocation.moving.is_empty() {
            return;
        }
        // More than the reserve is about to be freed.
        self.reserve.store(0, Relaxed);
        self.engine.control.announce();
        let fresh = self.pause(heap, world, (cycle, PauseKind::RelocateStart), |collection, _| {
            let fresh = heap.seal_eden();
            relocation.start(collection, fresh.clone());
            fresh
        });
        relocation.complete(view, || self.engine.concurrent_workers(heap));
        self.pause(heap, world, (cycle, PauseKind::RelocateEnd), |_, _| view.watch.arm(None));
        relocation.release(view);
        adopt(view, &fresh);
    }

    /// Sets the trigger so that the next cycle ends before memory does, and so that cycles take a modest share of the time.
    /// Returns how many regions are worth keeping committed.
    fn resize(&self, space: &Space) -> usize {
        let allocated = self.allocated.load(Relaxed);
        let live = space.used_regions().saturating_sub(allocated);
        let needed = allocated.max((self.needed.load(Relaxed) * 3 + allocated) / 4);
        let reserve = (space.limit / 8).min((space.limit - live) / 4);
        let ample = (live + live.max(MIN_OLD_HEADROOM).max(4 * needed)).max(self.initial);
        let safe = (space.limit - reserve).saturating_sub(2 * needed + space.limit / 16);
        // The next cycle may have much more to do than the last ones had.
        let safe = safe.min(live + (space.limit - live) * 2 / 5);
        let trigger = ample.min(safe.max(live + (space.limit - live) / 8));
        self.live.store(live, Relaxed);
        self.needed.store(needed, Relaxed);
        self.reserve.store(reserve, Relaxed);
        self.trigger.store(trigger, Relaxed);
        (trigger + 2 * needed + live / 2).max(self.initial)
    }

    /// Waits for cycles while they leave room. Tells whether `attempt` succeeded.
    fn stall(&self, heap: &Heap, cause: Cause, world: &dyn World, attempt: Attempt) -> bool {
        let (space, control) = (&heap.space, &self.engine.control);
        let (start, before) = (Instant::now(), Usage::of(space));
        let room = || space.limit.saturating_sub(self.live.load(Relaxed) + self.reserve.load(Relaxed));
        let mut rounds =
            (0..MOST_STALLS).take_while(|&round| round == 0 || room() >= regions_wanted(cause).max(space.limit / 64));
        let succeeded = control.wait(control.current(), world, || attempt(false))
            || rounds.any(|_| control.wait(control.request(cause), world, || attempt(false)));
        let record = Record { cause, start, before, after: Usage::of(space), time: start.elapsed() };
        self.engine.log(heap, self.engine.last_number(), "Allocation Stall", None, record);
        succeeded
    }
}

/// Puts regions into the snapshot of the next marking.
fn adopt(view: &View, regions: &[usize]) {
    for &index in regions {
        view.space
            .set_kind(index, if view.space.kind(index).is_large() { RegionKind::OldLarge } else { RegionKind::Old });
        view.cover(index, Some(Hook::Log));
    }
}

impl Plan for Z {
    fn engine(&self) -> &Engine {
        &self.engine
    }

    fn barrier_set(&self) -> BarrierSet {
        let watcher = Some(self.engine.watch.watcher());
        BarrierSet { cards: None, logs_stores: true, logs_referents: true, heals_loads: true, watcher }
    }

    fn eden_budget(&self, _space: &Space) -> usize {
        0
    }

    fn allows(&self, space: &Space, count: usize) -> bool {
        if space.used_regions() + count > self.trigger.load(Relaxed) {
            self.trigger.store(usize::MAX, Relaxed);
            self.engine.control.request(Cause::Occupancy);
        }
        let allows = count + self.reserve.load(Relaxed) <= space.free_regions();
        self.allocated.fetch_add(if allows { count } else { 0 }, Relaxed);
        allows
    }

    fn collect(&self, heap: &Heap, cause: Cause, host: &dyn Host) {
        self.engine.full(heap, host, cause, Old::Unordered);
        let regions: Vec<usize> = heap.space.occupied().map(|(index, _)| index).collect();
        adopt(&self.engine.view(heap), &regions);
        self.allocated.store(0, Relaxed);
        heap.space.uncommit_beyond(self.resize(&heap.space));
    }

    fn reclaim(&self, heap: &Heap, cause: Cause, world: &dyn World, attempt: Attempt) {
        let control = &self.engine.control;
        let is_done = match cause {
            Cause::Explicit => {
                let cycle = || control.wait(control.request(cause), world, || false);
                cycle();
                if self.left_caches.load(Relaxed) {
                    cycle();
                }
                true
            }
            Cause::Stress => {
                control.request(cause);
                attempt(false) || self.stall(heap, cause, world, attempt)
            }
            Cause::Allocation(_) | Cause::Occupancy => self.stall(heap, cause, world, attempt),
            Cause::LastDitch => false,
        };
        if !is_done {
            control.between_cycles(world, || {
                world.pause(&mut |host| {
                    if cause == Cause::LastDitch || !attempt(false) {
                        heap.collect_now(Cause::LastDitch, host);
                        attempt(true);
                    }
                })
            });
        }
    }

    fn cycle(&self, heap: &Heap, cause: Cause, world: &dyn World) {
        self.trigger.store(usize::MAX, Relaxed);
        let (view, cycle) = (self.engine.view(heap), self.engine.start_cycle(heap, cause));
        self.mark(heap, &view, &cycle, world);
        self.relocate(heap, &view, &cycle, world);
        let keep = self.resize(&heap.space);
        self.engine.control.announce();
        view.snapshot().into_iter().for_each(|index| view.marks.clear(view.region(index)));
        heap.space.uncommit_beyond(keep);
        self.engine.record_cycle(heap, "Garbage Collection", &cycle);
    }
}
