//! Monitors, which never inflate.
//!
//! An object's `LOCKED` bit says that some thread holds its monitor, and that thread's lock stack says which, and how
//! many times. Threads that wait are listed in a table by identity hash, which does not change as objects move.
//! `CONTENDED` is set exactly while the table lists a thread that wants to enter, and changes only under the lock of
//! the object's bucket. Releasing wakes one such thread, which then competes with newcomers.

mod unmounted;

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use vela_gc::Object;
use vela_gc::layout::state::{CONTENDED, HASH_SHIFT, LOCKED};

use super::java::Status;
use super::{Mutator, Thread, park};
use crate::{Handle, Root, Throws, throw};

/// Marks an entry of the lock stack whose object an older entry has too.
pub(super) const RECURSIVE: usize = 1;
const SPINS: u32 = 100;

enum Who {
    /// A thread that is blocked on the monitor of its `blocked_on`.
    Blocked(&'static Thread),
    /// A virtual thread that has given up its carrier.
    Unmounted { thread: Root, object: Root },
}

/// A thread in line for a monitor.
struct Waiter {
    who: Who,
    /// Whether it wants to enter, rather than to be notified.
    entering: bool,
}

impl Waiter {
    fn is_for(&self, t: &Mutator, wanted: Object, entering: bool) -> bool {
        self.entering == entering
            && match self.who {
                Who::Blocked(thread) => thread.blocked_on.get() == wanted.address(),
                Who::Unmounted { object, .. } => object.object(t) == Some(wanted),
            }
    }
}

static TABLE: [Mutex<Vec<Waiter>>; 256] = [const { Mutex::new(Vec::new()) }; 256];

fn bucket(t: &Mutator, object: Handle) -> MutexGuard<'static, Vec<Waiter>> {
    TABLE[object.identity_hash(t) as usize % TABLE.len()].lock()
}

impl Thread {
    pub(super) fn reset_locks(&self) {
        let locks = self.locks.borrow().as_ptr_range();
        self.state.locks_top.set(locks.start as usize + 8);
        self.state.locks_end.set(locks.end as usize);
    }

    /// The entries, oldest first. They last until the next push.
    pub(super) fn lock_stack(&self) -> &[Cell<usize>] {
        // SAFETY: the memory moves only in `push_lock`; generated code writes it through raw pointers, like cells.
        unsafe {
            let start = (*self.locks.as_ptr()).as_ptr().add(1);
            std::slice::from_raw_parts(start.cast(), (self.state.locks_top.get() - start as usize) / 8)
        }
    }

    /// Removes the entries after the first `kept`.
    pub(super) fn take_locks(&self, kept: usize) -> Vec<usize> {
        let taken: Vec<_> = self.lock_stack()[kept..].iter().map(Cell::get).collect();
        self.state.locks_top.set(self.state.locks_top.get() - 8 * taken.len());
        taken
    }

    pub(super) fn push_lock(&self, entry: usize) {
        let depth = self.lock_stack().len();
        if self.state.locks_top.get() == self.state.locks_end.get() {
            self.locks.borrow_mut().resize(2 * (depth + 1), 0);
            self.reset_locks();
        }
        let mut locks = self.locks.borrow_mut();
        locks[depth + 1] = entry;
        self.state.locks_top.set(locks.as_ptr() as usize + 8 * (depth + 2));
    }

    /// The objects whose monitors the thread has entered, oldest first. It is that of `t`, or the world is stopped.
    pub fn held_monitors<'t>(&self, t: &'t Mutator) -> Vec<Handle<'t>> {
        let first_entries = self.lock_stack().iter().map(Cell::get).filter(|entry| entry & RECURSIVE == 0);
        // SAFETY: the entries are roots.
        first_entries.map(|entry| t.handle(unsafe { Object::at(entry) })).collect()
    }

    /// The object whose monitor the thread waits for or on, with the world stopped.
    pub fn awaited_monitor<'t>(&self, t: &'t Mutator) -> Option<Handle<'t>> {
        // SAFETY: the cell is a root.
        unsafe { Object::from_address(self.blocked_on.get()) }.map(|object| t.handle(object))
    }
}

impl Mutator {
    fn newest_entry(&self, object: Handle) -> Option<usize> {
        let address = object.object(self).address();
        self.lock_stack().iter().rposition(|entry| entry.get() & !RECURSIVE == address)
    }

    pub fn holds_lock(&self, object: Handle) -> bool {
        self.newest_entry(object).is_some()
    }

    fn require_lock(&self, object: Handle) -> Throws<usize> {
        match self.newest_entry(object) {
            Some(index) => Ok(index),
            None => throw!(self, IllegalMonitorStateException, "current thread is not owner"),
        }
    }

    /// Enters the monitor unless another thread holds it.
    fn try_lock(&self, object: Handle) -> bool {
        let recursive = !self.try_acquire(object);
        let entered = !recursive || self.holds_lock(object);
        if entered {
            self.push_lock(object.object(self).address() + usize::from(recursive));
        }
        entered
    }

    pub fn lock(&self, object: Handle) {
        if !self.try_lock(object) {
            self.acquire(object);
            self.push_lock(object.object(self).address());
        }
    }

    pub fn unlock(&self, object: Handle) -> Throws<()> {
        let entries = &self.lock_stack()[self.require_lock(object)?..];
        let entry = entries[0].get();
        entries.windows(2).for_each(|pair| pair[0].set(pair[1].get()));
        self.state.locks_top.set(self.state.locks_top.get() - 8);
        if entry & RECURSIVE == 0 {
            self.release(object);
        }
        Ok(())
    }

    pub fn synchronized<R>(&self, object: Handle, work: impl FnOnce() -> Throws<R>) -> Throws<R> {
        self.lock(object);
        let result = work();
        self.unlock(object).and(result)
    }

    pub(super) fn release_all_monitors(&self) {
        self.held_monitors(self).into_iter().for_each(|object| self.release(object));
        self.reset_locks();
    }

    /// Acquire pairs with the release that clears `LOCKED`, here or in generated code.
    fn try_acquire(&self, object: Handle) -> bool {
        let take = |state: u32| (state & LOCKED == 0).then_some(state | LOCKED);
        object.object(self).state().fetch_update(Acquire, Relaxed, take).is_ok()
    }

    fn spin(&self, object: Handle) -> bool {
        (0..SPINS).any(|_| {
            std::hint::spin_loop();
            self.try_acquire(object)
        })
    }

    /// Takes the monitor and says so, or else puts `who` in its line.
    fn acquire_or_join(&self, object: Handle, who: impl FnOnce() -> Who) -> bool {
        let mut waiters = bucket(self, object);
        let claim = |state: u32| Some(state | if state & LOCKED == 0 { LOCKED } else { CONTENDED });
        let was_free =
            object.object(self).state().fetch_update(Acquire, Relaxed, claim).is_ok_and(|old| old & LOCKED == 0);
        if !was_free {
            waiters.push(Waiter { who: who(), entering: true });
        }
        was_free
    }

    fn acquire(&self, object: Handle) {
        while !self.spin(object) && !self.acquire_or_join(object, || self.blocked(object)) {
            self.with_status(Status::Blocked, || self.wait_for_turn(object));
        }
    }

    fn blocked(&self, object: Handle) -> Who {
        self.blocked_on.set(object.object(self).address());
        Who::Blocked(self.thread())
    }

    fn position(&self, waiters: &[Waiter]) -> Option<usize> {
        waiters
            .iter()
            .position(|waiter| matches!(waiter.who, Who::Blocked(thread) if std::ptr::eq(thread, self.thread())))
    }

    /// Waits until a release takes this thread out of the table.
    fn wait_for_turn(&self, object: Handle) {
        while self.position(&bucket(self, object)).is_some() {
            self.wait_for(park::MONITOR, None);
        }
        self.blocked_on.set(0);
    }

    fn release(&self, object: Handle) {
        let (raw, state) = (object.object(self), object.object(self).state());
        if state.fetch_update(Release, Relaxed, |state| (state & CONTENDED == 0).then_some(state & !LOCKED)).is_ok() {
            return;
        }
        let mut waiters = bucket(self, object);
        let next = waiters.iter().position(|waiter| waiter.is_for(self, raw, true)).map(|index| waiters.remove(index));
        let more = waiters.iter().any(|waiter| waiter.is_for(self, raw, true));
        state.fetch_and(if more { !LOCKED } else { !(LOCKED | CONTENDED) }, Release);
        drop(waiters);
        match next.map(|next| next.who) {
            Some(Who::Blocked(thread)) => thread.parker.signal(park::MONITOR),
            Some(Who::Unmounted { thread, object }) => {
                object.free(self);
                unmounted::unblock(thread);
            }
            None => {}
        }
    }

    /// `Object.wait`. The lock stack keeps its entries meanwhile.
    pub fn wait(&self, object: Handle, timeout: Option<Duration>) -> Throws<()> {
        self.require_lock(object)?;
        if self.take_interrupt() {
            throw!(self, InterruptedException);
        }
        let deadline = park::deadline(timeout);
        bucket(self, object).push(Waiter { who: self.blocked(object), entering: false });
        self.set_status(self, if timeout.is_some() { Status::WaitingTimed } else { Status::Waiting });
        self.release(object);
        let notified = loop {
            let mut waiters = bucket(self, object);
            match self.position(&waiters).filter(|&index| !waiters[index].entering) {
                None => break true,
                Some(index) if self.is_interrupted() || park::has_passed(deadline) => {
                    waiters.remove(index);
                    break false;
                }
                Some(_) => drop(waiters),
            }
            self.wait_for(park::MONITOR | park::INTERRUPT, deadline);
        };
        self.with_status(Status::Blocked, || self.wait_for_turn(object));
        self.acquire(object);
        if !notified && self.take_interrupt() {
            throw!(self, InterruptedException);
        }
        Ok(())
    }

    /// Moves up to `count` waiting threads into the line of those that want to enter.
    pub fn notify(&self, object: Handle, count: usize) -> Throws<()> {
        self.require_lock(object)?;
        let raw = object.object(self);
        // Waiting gives an object a hash.
        if raw.state().load(Relaxed) >> HASH_SHIFT != 0 {
            for waiter in bucket(self, object).iter_mut().filter(|waiter| waiter.is_for(self, raw, false)).take(count) {
                waiter.entering = true;
                match waiter.who {
                    Who::Blocked(thread) => thread.set_status(self, Status::Blocked),
                    Who::Unmounted { thread, .. } => unmounted::notify(self, thread),
                }
                raw.state().fetch_or(CONTENDED, Relaxed);
            }
        }
        Ok(())
    }
}
