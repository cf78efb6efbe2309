//! Putting a thread to sleep until an event: `LockSupport`, `Thread.sleep`, interrupts and monitors all end here.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Mutator;
use super::java::Status;
use crate::{Throws, throw};

/// The permit of `LockSupport`.
pub const PERMIT: u8 = 1;
/// The thread's `interrupted` field may have been set.
pub const INTERRUPT: u8 = 2;
/// The monitor that the thread wants has been released.
pub(super) const MONITOR: u8 = 4;
/// The thread is no longer suspended.
pub(super) const RESUME: u8 = 8;

#[derive(Default)]
pub struct Parker {
    events: Mutex<u8>,
    changed: Condvar,
}

impl Parker {
    pub fn signal(&self, events: u8) {
        *self.events.lock() |= events;
        self.changed.notify_one();
    }

    fn take(&self, wanted: u8) -> bool {
        let mut events = self.events.lock();
        let found = *events & wanted != 0;
        *events &= !wanted;
        found
    }
}

/// The instant that is `timeout` from now; one too far to represent is never reached.
pub(super) fn deadline(timeout: Option<Duration>) -> Option<Instant> {
    timeout.and_then(|timeout| Instant::now().checked_add(timeout))
}

pub(super) fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

impl Mutator {
    /// Waits for the deadline or any of the `wanted` events, and consumes those.
    pub(super) fn wait_for(&self, wanted: u8, deadline: Option<Instant>) {
        let Parker { events, changed } = &self.parker;
        self.blocking(|| {
            let (mut events, is_quiet) = (events.lock(), |events: &mut u8| *events & wanted == 0);
            match deadline {
                Some(deadline) => _ = changed.wait_while_until(&mut events, is_quiet, deadline),
                None => changed.wait_while(&mut events, is_quiet),
            }
            *events &= !wanted;
        })
    }

    /// `Unsafe.park`.
    pub fn park(&self, timeout: Option<Duration>) {
        if !self.parker.take(PERMIT) && !self.is_interrupted() && timeout != Some(Duration::ZERO) {
            let status = if timeout.is_some() { Status::ParkedTimed } else { Status::Parked };
            self.with_status(status, || self.wait_for(PERMIT, deadline(timeout)));
        }
    }

    /// `Thread.sleep`.
    pub fn sleep(&self, duration: Duration) -> Throws<()> {
        let deadline = deadline(Some(duration));
        self.with_status(Status::Sleeping, || {
            loop {
                if self.take_interrupt() {
                    throw!(self, InterruptedException, "sleep interrupted");
                }
                if has_passed(deadline) {
                    return Ok(());
                }
                self.wait_for(INTERRUPT, deadline);
            }
        })
    }
}
