//! The collectors. Each is a [`Plan`] that puts shared phases together.
//!
//! | Phase | Does | Used by |
//! | --- | --- | --- |
//! | [`young`] | evacuates young regions and candidates, in a pause | [`parallel`], [`g1`] |
//! | [`mark`] | traces the whole heap, in a pause or from a snapshot | all |
//! | [`compact`] | slides everything together, in a pause | all |
//! | [`census`] | frees dead regions after concurrent marking, and picks sparse ones | [`g1`], [`z`] |
//! | [`rebuild`] | finds the references to candidates, concurrently | [`g1`] |
//! | [`relocate`] | moves objects behind the load barrier | [`z`] |

mod census;
mod compact;
mod control;
mod engine;
mod g1;
mod mark;
mod parallel;
mod rebuild;
mod references;
mod relocate;
pub(crate) mod scan;
mod sizing;
mod verify;
mod work;
mod young;
mod z;

use crate::barrier::BarrierSet;
use crate::config::{Collector, Config};
use crate::heap::{Cause, Heap};
use crate::host::{Host, World};
use crate::space::Space;
pub(crate) use engine::Engine;

/// A try at what a collection was asked for. With `true` it may go beyond eden's budget.
pub(crate) type Attempt<'a> = &'a mut dyn FnMut(bool) -> bool;

pub(crate) trait Plan: Send + Sync {
    fn engine(&self) -> &Engine;

    fn barrier_set(&self) -> BarrierSet;

    /// How many regions may be allocated, after a collection, without asking.
    fn eden_budget(&self, space: &Space) -> usize;

    /// Whether `count` regions may be taken beyond that. It does not block.
    fn allows(&self, _space: &Space, _count: usize) -> bool {
        false
    }

    /// Collects with the world stopped.
    fn collect(&self, heap: &Heap, cause: Cause, host: &dyn Host);

    /// Collects, ever harder, until `attempt` succeeds or nothing is left to try.
    fn reclaim(&self, heap: &Heap, cause: Cause, world: &dyn World, attempt: Attempt) {
        world.pause(&mut |host| {
            // Another thread may have collected while this one waited its turn.
            if !(matches!(cause, Cause::Allocation(_)) && attempt(false)) {
                _ = [cause, Cause::LastDitch].into_iter().any(|cause| {
                    heap.collect_now(cause, host);
                    attempt(true)
                });
            }
        });
    }

    /// Does the concurrent work that was asked for through [`Engine::control`].
    fn cycle(&self, _heap: &Heap, _cause: Cause, _world: &dyn World) {}
}

/// The plan that `config` asks for, which is none for Epsilon. `Err` if its tables cannot be reserved.
pub(crate) fn create(space: &Space, config: &Config) -> Result<Option<Box<dyn Plan>>, ()> {
    let engine = || Engine::new(space, config).ok_or(());
    Ok(Some(match config.collector {
        Collector::Epsilon => return Ok(None),
        Collector::Parallel => Box::new(parallel::Parallel::new(engine()?, space, config)),
        Collector::G1 => Box::new(g1::G1::new(engine()?, space, config)),
        Collector::Z => Box::new(z::Z::new(engine()?, space, config)),
    }))
}
