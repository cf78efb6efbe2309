//! The Parallel collector: generational and stop-the-world, with a card table for references from old to young.

use std::ops::Range;

use parking_lot::Mutex;

use super::engine::{Engine, Old, Pause, PauseKind};
use super::sizing::{Sizing, regions_wanted};
use super::{Plan, young};
use crate::barrier::BarrierSet;
use crate::config::Config;
use crate::heap::{Cause, Heap};
use crate::host::Host;
use crate::space::Space;

/// Every so many stress collections is a full one.
const STRESS_FULL_PERIOD: u64 = 8;

pub(super) struct Parallel {
    engine: Engine,
    state: Mutex<State>,
}

struct State {
    sizing: Sizing,
    /// The unused ends of old regions.
    open: Vec<Range<usize>>,
    count: u64,
}

impl Parallel {
    pub fn new(engine: Engine, space: &Space, config: &Config) -> Parallel {
        Parallel {
            engine,
            state: Mutex::new(State { sizing: Sizing::new(space.limit, config), open: Vec::new(), count: 0 }),
        }
    }
}

impl Plan for Parallel {
    fn engine(&self) -> &Engine {
        &self.engine
    }

    fn barrier_set(&self) -> BarrierSet {
        BarrierSet::cards(self.engine.cards.base)
    }

    fn eden_budget(&self, space: &Space) -> usize {
        self.state.lock().sizing.eden_budget(space.used_regions())
    }

    fn collect(&self, heap: &Heap, cause: Cause, host: &dyn Host) {
        let (State { sizing, open, count }, space) = (&mut *self.state.lock(), &heap.space);
        *count += 1;
        let mut full = match cause {
            Cause::Allocation(_) | Cause::Occupancy => false,
            Cause::Stress => count.is_multiple_of(STRESS_FULL_PERIOD),
            Cause::Explicit | Cause::LastDitch => true,
        };
        if !full {
            let (number, is_shared) = (self.engine.next_number(), sizing.young_is_worth_sharing(space.used_regions()));
            let pause = Pause { kind: PauseKind::Young, cause, number, old: Old::Remembered, is_shared };
            let (outcome, time) = self
                .engine
                .pause(heap, host, pause, |collection| young::collect(collection, sizing.tenuring(), 0, open));
            sizing.after_young(time, &outcome.copied, space.used_regions());
            full = outcome.out_of_room || sizing.full_is_due(space.used_regions(), regions_wanted(cause));
        }
        if full {
            let before = space.used_regions();
            *open = self.engine.full(heap, host, cause, Old::Remembered);
            sizing.after_full(before, space.used_regions());
            space.uncommit_beyond(sizing.working_set(space.used_regions()));
        }
        sizing.resume();
    }
}
