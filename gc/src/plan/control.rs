//! How the program's threads ask the collector's own thread for a cycle, and wait for it.

use parking_lot::{Condvar, Mutex};

use crate::heap::Cause;
use crate::host::World;

#[derive(Default)]
pub(crate) struct Control {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    requested: Option<Cause>,
    /// A cycle runs, or a full collection in its place.
    is_busy: bool,
    is_closed: bool,
    finished: u64,
    /// How often memory has been freed.
    announcements: u64,
    waiters: usize,
}

/// Stands for the first cycle to start after a request.
#[derive(Clone, Copy)]
pub(super) struct Ticket(u64);

impl Control {
    pub(super) fn request(&self, cause: Cause) -> Ticket {
        let mut state = self.state.lock();
        // `System.gc()` asks for more than the others do.
        state.requested = state.requested.filter(|&earlier| earlier == Cause::Explicit).or(Some(cause));
        self.changed.notify_all();
        Ticket(state.finished + 1 + u64::from(state.is_busy))
    }

    /// Stands for the cycle that is running, if one is.
    pub(super) fn current(&self) -> Ticket {
        let state = self.state.lock();
        Ticket(state.finished + u64::from(state.is_busy))
    }

    /// Tries `attempt` now and whenever memory has been freed, until it succeeds or the ticket's cycle has ended.
    pub(super) fn wait(&self, ticket: Ticket, world: &dyn World, mut attempt: impl FnMut() -> bool) -> bool {
        loop {
            let state = self.state.lock();
            let (seen, has_ended) = (state.announcements, state.finished >= ticket.0);
            drop(state);
            if attempt() {
                return true;
            }
            if has_ended {
                return false;
            }
            world.wait(&|| {
                let mut state = self.state.lock();
                state.waiters += 1;
                self.changed.wait_while(&mut state, |state| state.announcements == seen);
                state.waiters -= 1;
            });
        }
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.state.lock().waiters > 0
    }

    /// Wakes the threads that wait for memory.
    pub(super) fn announce(&self) {
        self.state.lock().announcements += 1;
        self.changed.notify_all();
    }

    /// Runs `work` between two cycles.
    pub(super) fn between_cycles(&self, world: &dyn World, work: impl FnOnce()) {
        world.wait(&|| {
            let mut state = self.state.lock();
            state.waiters += 1;
            self.changed.wait_while(&mut state, |state| state.is_busy);
            state.waiters -= 1;
            state.is_busy = true;
        });
        work();
        self.finish();
    }

    /// Runs each cycle that is asked for, until [`Control::close`].
    pub fn serve(&self, mut cycle: impl FnMut(Cause)) {
        loop {
            let mut state = self.state.lock();
            self.changed
                .wait_while(&mut state, |state| !state.is_closed && (state.is_busy || state.requested.is_none()));
            let Some(cause) = state.requested.take().filter(|_| !state.is_closed) else { return };
            state.is_busy = true;
            drop(state);
            cycle(cause);
            self.finish();
        }
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
    }

    fn finish(&self) {
        let mut state = self.state.lock();
        state.is_busy = false;
        state.finished += 1;
        drop(state);
        self.announce();
    }
}
