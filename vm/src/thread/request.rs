//! What a thread is asked to do at its next poll: throw an exception that came from outside, or stand still.
//!
//! A request is a bit of the poll word, so generated code notices it as it does a safepoint. It is met only where an
//! exception may be thrown: at the entry of a method, at the head of a loop, and on return from native code.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use vela_gc::Object;

use super::safepoint::STOP;
use super::{Mutator, Thread, park};
use crate::{Handle, Throws, library, throw};

/// Throw [`Thread::sent_exception`].
const THROW: u32 = 2;
/// An access to a mapped file has faulted, and was skipped.
const FAULT: u32 = 4;
const SUSPEND: u32 = 8;

impl Thread {
    /// Takes no lock, so a signal handler may call it.
    pub(super) fn request(&self, bit: u32) {
        self.state.poll.fetch_or(bit, SeqCst);
        self.state.stack_limit.store(usize::MAX, SeqCst);
    }

    /// Clears bits of the poll word. Whoever sets one stores it before the limit, so a request is never left unarmed.
    pub(super) fn withdraw(&self, bits: u32) {
        self.state.poll.fetch_and(!bits, SeqCst);
        self.state.stack_limit.store(self.stack_limit.load(Relaxed), SeqCst);
        if self.state.poll.load(SeqCst) != 0 {
            self.state.stack_limit.store(usize::MAX, SeqCst);
        }
    }

    pub(super) fn forget_requests(&self) {
        self.withdraw(!STOP);
        self.sent_exception.set(0);
    }

    pub(crate) fn note_access_fault(&self) {
        self.request(FAULT);
    }

    pub(crate) fn has_request(&self) -> bool {
        self.state.poll.load(Relaxed) & !STOP != 0
    }
}

impl Mutator {
    /// Polls, and meets any request.
    #[inline]
    pub(crate) fn poll_for_requests(&self) -> Throws<()> {
        self.poll();
        if self.has_request() { self.meet_requests() } else { Ok(()) }
    }

    #[cold]
    fn meet_requests(&self) -> Throws<()> {
        let is_asked = |bit| self.state.poll.load(SeqCst) & bit != 0;
        while is_asked(SUSPEND) {
            self.wait_for(park::RESUME, None);
        }
        if is_asked(THROW) {
            self.withdraw(THROW);
            // SAFETY: the cell is a root, which was set with the bit.
            return Err(self.throw(self.handle(unsafe { Object::at(self.sent_exception.take()) })));
        }
        if is_asked(FAULT) {
            self.withdraw(FAULT);
            throw!(self, InternalError, "a fault occurred in an unsafe memory access operation");
        }
        Ok(())
    }

    /// Runs `work` on the thread of a `java.lang.Thread` if that is alive, while it can neither run nor end.
    fn with_stopped(&self, object: Handle, work: impl FnOnce(&Thread)) -> bool {
        self.stop_world(|_| Thread::of(self, object).map(work).is_some())
    }

    /// `Thread.stop`. Gives whether the thread is alive.
    pub fn send_exception(&self, object: Handle, exception: Handle) -> bool {
        self.with_stopped(object, |thread| {
            thread.sent_exception.set(exception.object(self).address());
            thread.request(THROW);
            if !std::ptr::eq(thread, &**self) {
                object.set(self, library().thread.interrupted, 1u8);
                thread.interrupt();
            }
        })
    }

    /// `Thread.suspend`.
    pub fn suspend(&self, object: Handle) {
        self.with_stopped(object, |thread| thread.request(SUSPEND));
    }

    /// `Thread.resume`.
    pub fn resume(&self, object: Handle) {
        self.with_stopped(object, |thread| {
            thread.withdraw(SUSPEND);
            thread.parker.signal(park::RESUME);
        });
    }
}
