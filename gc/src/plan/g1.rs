//! The G1 collector, after Detlefs, Flood, Heller and Printezis (2004): young collections, concurrent marking from a
//! snapshot, and then mixed collections that each evacuate as many sparse old regions as the pause goal allows.
//!
//! The pause that starts marking promotes every survivor, so the snapshot is exactly the old regions of that moment, and
//! nothing in it moves or is freed until marking ends. Concurrent work holds the state's lock, and yields it to a pause.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::Plan;
use super::engine::{Collection, Cycle, Engine, Old, Pause, PauseKind};
use super::mark::Marking;
use super::rebuild::{Batch, Rebuild};
use super::sizing::{Sizing, regions_wanted};
use super::young::{self, Tenuring};
use crate::barrier::{BarrierSet, CardMarks, Hook};
use crate::config::Config;
use crate::heap::{Cause, Heap};
use crate::host::{Host, Purpose, World};
use crate::space::{REGION_BYTES, Space};

const DEFAULT_PAUSE_GOAL: Duration = Duration::from_millis(50);
/// The share of the goal that the young regions may take. The rest is for candidates, and for error.
const YOUNG_SHARE: f64 = 0.6;
/// The candidates of one cycle are spread over no more pauses than this, whatever the goal.
const MOST_MIXED_PAUSES: usize = 16;
/// Every so many stress collections starts marking if it can, and is a full one.
const STRESS_MARK_PERIOD: u64 = 4;
const STRESS_FULL_PERIOD: u64 = 67;

pub(super) struct G1 {
    engine: Engine,
    state: Mutex<State>,
    /// Whether a pause waits for the lock.
    is_wanted: AtomicBool,
}

enum Phase {
    Idle,
    Marking(Cycle, Marking),
    Rebuilding(Cycle, Rebuild),
    /// With the fewest batches that a pause takes.
    Mixed(VecDeque<Batch>, usize),
}

/// Sizes are in regions, and times in seconds.
struct State {
    phase: Phase,
    sizing: Sizing,
    /// The unused ends of old regions.
    open: Vec<Range<usize>>,
    goal: f64,
    /// Recent pauses' time for each young region, and for each byte copied, and the share of young bytes copied.
    region_time: f64,
    byte_time: f64,
    survival: f64,
    /// Marking starts when a pause has left more than this in use.
    mark_at: usize,
    /// What the last pause left in use.
    left: usize,
    /// What the last marking began with, and what has been promoted since.
    marked: usize,
    promoted: usize,
    count: u64,
}

/// Follows a rise at once, and a fall slowly.
fn estimate(estimate: &mut f64, sample: f64) {
    *estimate = sample.max((*estimate + sample) / 2.0);
}

impl State {
    fn old(&self) -> Old {
        if matches!(self.phase, Phase::Rebuilding(..)) { Old::Rebuilding } else { Old::Remembered }
    }

    /// Takes the batches for this pause, and gives the highest rank among them, or 0, and their live bytes.
    fn take_batches(&mut self, space: &Space) -> (u8, usize) {
        let Phase::Mixed(batches, fewest) = &mut self.phase else { return (0, 0) };
        let (young, free) = (space.young_regions() as f64, space.free_regions());
        let room = (free as f64 - young * self.survival).max(0.0) as usize * (REGION_BYTES / 8 * 7);
        let affordable = ((self.goal * 0.9 - young * self.region_time).max(0.0) / self.byte_time) as usize;
        // A long pause is better than the full collection that would follow.
        let fewest = if free < space.limit / 5 { 4 * *fewest } else { *fewest };
        let (mut rank, mut bytes) = (0, 0);
        for taken in 0.. {
            let fits = |batch: &mut Batch| {
                bytes + batch.live_bytes <= if taken < fewest { room } else { room.min(affordable) }
            };
            let Some(batch) = batches.pop_front_if(|batch| taken == 0 || fits(batch)) else { break };
            (rank, bytes) = (batch.rank, bytes + batch.live_bytes);
        }
        (rank, bytes)
    }

    /// Sets when the next marking starts, now that `live` regions are known to be needed. It must end in time.
    fn plan_marking(&mut self, space: &Space, live: usize) {
        self.sizing.after_full(self.marked, live);
        let needed = self.promoted * 3 / 2 + 2 * self.sizing.eden() + space.limit / 10;
        let earliest = live + space.limit.saturating_sub(live) / 16;
        self.mark_at = self.sizing.full_at().min(space.limit.saturating_sub(needed).max(earliest));
    }
}

impl G1 {
    pub fn new(engine: Engine, space: &Space, config: &Config) -> G1 {
        let sizing = Sizing::new(space.limit, config);
        let state = State {
            phase: Phase::Idle,
            mark_at: sizing.full_at().min(space.limit / 5 * 2),
            sizing,
            open: Vec::new(),
            goal: config.pause_goal.unwrap_or(DEFAULT_PAUSE_GOAL).as_secs_f64(),
            region_time: 0.0,
            byte_time: 1e-9,
            survival: 0.5,
            left: 0,
            marked: 0,
            promoted: 0,
            count: 0,
        };
        G1 { engine, state: Mutex::new(state), is_wanted: AtomicBool::new(false) }
    }

    /// Takes the state from the concurrent work.
    fn interrupt(&self) -> MutexGuard<'_, State> {
        self.is_wanted.store(true, Relaxed);
        let state = self.state.lock();
        self.is_wanted.store(false, Relaxed);
        state
    }

    fn evacuate(&self, heap: &Heap, state: &mut State, cause: Cause, host: &dyn Host) {
        let (space, old) = (&heap.space, state.old());
        let is_due =
            state.left > state.mark_at || cause == Cause::Stress && state.count.is_multiple_of(STRESS_MARK_PERIOD);
        let starts = matches!(state.phase, Phase::Idle) && is_due;
        let ((rank, old_bytes), young) = (state.take_batches(space), space.young_regions());
        let (kind, tenuring) = match rank {
            _ if starts => (PauseKind::ConcurrentStart, Tenuring::AT_ONCE),
            0 => (PauseKind::Young, state.sizing.tenuring()),
            _ => (PauseKind::Mixed, state.sizing.tenuring()),
        };
        let is_shared = rank != 0 || state.sizing.young_is_worth_sharing(space.used_regions());
        let pause = Pause { kind, cause, number: self.engine.next_number(), old, is_shared };
        let (outcome, time) = self.engine.pause(heap, host, pause, |collection| {
            let outcome = young::collect(collection, tenuring, rank, &mut state.open);
            if starts {
                self.start_marking(heap, state, host);
            }
            outcome
        });

        let copied: usize = outcome.copied.iter().sum();
        let young_bytes = copied.saturating_sub(old_bytes);
        let young_time = time.mul_f64((young_bytes + 1) as f64 / (copied + 1) as f64);
        if copied >= REGION_BYTES {
            estimate(&mut state.byte_time, time.as_secs_f64() / copied as f64);
        }
        if young > 0 {
            estimate(&mut state.region_time, young_time.as_secs_f64() / young as f64);
            estimate(&mut state.survival, young_bytes as f64 / (young * REGION_BYTES) as f64);
        }
        state.sizing.after_young(young_time, &outcome.copied, space.used_regions());
        let affordable = (state.goal * YOUNG_SHARE / state.region_time) as usize;
        state.sizing.limit_eden(affordable.saturating_sub(space.young_regions()).max(affordable / 2));
        if matches!(state.phase, Phase::Marking(..) | Phase::Rebuilding(..)) && !starts {
            state.promoted += space.used_regions().saturating_sub(state.left);
        }
        state.left = space.used_regions();
        if matches!(&state.phase, Phase::Mixed(batches, _) if batches.is_empty()) {
            state.phase = Phase::Idle;
        }
    }

    /// Follows a young collection that left nothing young.
    fn start_marking(&self, heap: &Heap, state: &mut State, host: &dyn Host) {
        let collection = self.engine.gather(heap, host, Purpose::Start, Old::Remembered);
        // What is promoted from now on goes to other regions, where it counts as alive.
        state.open.clear();
        heap.space.occupied().for_each(|(index, _)| collection.cover(index, Some(Hook::Log)));
        self.engine.watch.arm(Some(Hook::Log));
        (state.marked, state.promoted) = (heap.space.used_regions(), 0);
        let marking = Marking::start(&collection, self.engine.discovery(&heap.space, Cause::Occupancy));
        state.phase = Phase::Marking(self.engine.start_cycle(heap, Cause::Occupancy), marking);
        self.engine.control.request(Cause::Occupancy);
    }

    fn remark(&self, heap: &Heap, host: &dyn Host) {
        let state = &mut *self.state.lock();
        // A full collection may have come first.
        let Phase::Marking(cycle, marking) = &mut state.phase else { return };
        let (cycle, budget) = (*cycle, Duration::from_secs_f64(state.goal / 4.0));
        let phases = |collection: &mut Collection| {
            marking.finish(&self.engine, collection, host, budget).then(|| {
                collection.old = Old::Rebuilding;
                Rebuild::new(collection)
            })
        };
        if let (Some(rebuild), _) =
            self.engine.pause(heap, host, cycle.pause(PauseKind::Remark, Old::Remembered), phases)
        {
            state.phase = Phase::Rebuilding(cycle, rebuild);
        }
    }

    fn end_cycle(&self, heap: &Heap, state: &mut State, cycle: Cycle, batches: VecDeque<Batch>) {
        let space = &heap.space;
        let garbage: usize = batches.iter().map(|batch| batch.regions - batch.live_bytes.div_ceil(REGION_BYTES)).sum();
        state.left = state.left.min(space.used_regions());
        state.plan_marking(space, state.left.saturating_sub(garbage));
        let fewest = batches.len().div_ceil(MOST_MIXED_PAUSES);
        state.phase = if batches.is_empty() { Phase::Idle } else { Phase::Mixed(batches, fewest) };
        self.engine.record_cycle(heap, "Concurrent Mark Cycle", &cycle);
    }
}

impl Plan for G1 {
    fn engine(&self) -> &Engine {
        &self.engine
    }

    fn barrier_set(&self) -> BarrierSet {
        BarrierSet {
            cards: Some(CardMarks { base: self.engine.cards.base, only_across_regions: true }),
            logs_stores: true,
            logs_referents: true,
            heals_loads: false,
            watcher: Some(self.engine.watch.watcher()),
        }
    }

    fn eden_budget(&self, space: &Space) -> usize {
        let state = self.interrupt();
        // Room is left for what survives, and for the candidates or the promotions of further pauses.
        let room = space.free_regions() as f64 / (1.3 + 1.5 * state.survival);
        state.sizing.eden().min(room as usize).max(1)
    }

    fn collect(&self, heap: &Heap, cause: Cause, host: &dyn Host) {
        let (state, space) = (&mut *self.interrupt(), &heap.space);
        state.count += 1;
        let is_short = || space.free_regions() < regions_wanted(cause).max(space.limit / 16);
        let mut full = match cause {
            Cause::Allocation(_) | Cause::Occupancy => false,
            Cause::Stress => state.count.is_multiple_of(STRESS_FULL_PERIOD),
            Cause::Explicit | Cause::LastDitch => true,
        };
        if !full {
            self.evacuate(heap, state, cause, host);
            while is_short() && matches!(state.phase, Phase::Mixed(..)) {
                self.evacuate(heap, state, cause, host);
            }
            full = is_short();
        }
        if full {
            state.marked = space.used_regions();
            state.open = self.engine.full(heap, host, cause, state.old());
            (state.phase, state.left) = (Phase::Idle, space.used_regions());
            state.plan_marking(space, state.left);
            space.uncommit_beyond(state.sizing.working_set(state.left));
        }
        state.sizing.resume();
    }

    fn cycle(&self, heap: &Heap, _cause: Cause, world: &dyn World) {
        let (view, stop) = (self.engine.view(heap), || self.is_wanted.load(Relaxed));
        loop {
            let mut state = self.state.lock();
            let mut is_marked = false;
            match &mut state.phase {
                Phase::Marking(_, marking) => {
                    is_marked = marking.advance(&view, self.engine.concurrent_workers(heap), &stop)
                }
                Phase::Rebuilding(cycle, rebuild) => {
                    if rebuild.advance(heap, &view, stop) {
                        let (cycle, batches) = (*cycle, std::mem::take(&mut rebuild.batches));
                        self.end_cycle(heap, &mut state, cycle, batches);
                    }
                }
                Phase::Idle | Phase::Mixed(..) => {
                    let keep = state.sizing.working_set(state.left);
                    drop(state);
                    return heap.space.uncommit_beyond(keep);
                }
            }
            MutexGuard::unlock_fair(state);
            if is_marked {
                world.pause(&mut |host| self.remark(heap, host));
            }
        }
    }
}
