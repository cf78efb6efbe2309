//! Virtual threads that wait for a monitor, or in `Object.wait`, without a carrier.
//!
//! Such a thread stands in the monitor's line like any other, and tells the library by its `state` why it froze. When
//! its turn comes it goes on a list for the library's unblocker thread, and takes the monitor before it thaws.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, fence};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use vela_gc::Object;

use super::{Waiter, Who, bucket};
use crate::library::{self, VirtualThreadLayout};
use crate::thread::continuation::Stop;
use crate::{Handle, Mutator, Root, Throws, throw};

/// The threads whose turn has come.
static UNBLOCKED: (Mutex<Vec<Root>>, Condvar) = (Mutex::new(Vec::new()), Condvar::new());

fn layout(t: &Mutator) -> &'static VirtualThreadLayout {
    library::virtual_thread(t).expect("loaded, since it has instances")
}

/// The number of one of the library's states.
fn state_named(t: &Mutator, name: &str) -> i32 {
    let class = layout(t).class;
    class.mirror().get(t, class.offset_of(name))
}

/// A thread's `state`, until the next safepoint.
fn state<'t>(t: &'t Mutator, thread: Handle) -> &'t AtomicI32 {
    // SAFETY: it is a volatile int.
    unsafe { AtomicI32::from_ptr(thread.field_address(t, layout(t).state) as *mut i32) }
}

pub(super) fn unblock(thread: Root) {
    UNBLOCKED.0.lock().push(thread);
    UNBLOCKED.1.notify_one();
}

/// Tells the library that a waiting thread now wants the monitor. If it has not yet left its carrier, the library sees
/// `notified` after it has stored the state; the orderings here pair with those volatile accesses.
pub(super) fn notify(t: &Mutator, thread: Root) {
    t.scope(|t| {
        let thread = thread.get(t).expect("a strong root");
        thread.set(t, layout(t).notified, 1u8);
        fence(SeqCst);
        let is_waiting = |state| state == state_named(t, "WAIT") || state == state_named(t, "TIMED_WAIT");
        let _ =
            state(t, thread).fetch_update(SeqCst, SeqCst, |state| is_waiting(state).then(|| state_named(t, "BLOCKED")));
    })
}

impl Mutator {
    fn virtual_thread(&self) -> Handle<'_> {
        // SAFETY: the cell is a root, and a virtual thread is mounted.
        self.handle(unsafe { Object::at(self.state.current_thread.get()) })
    }

    fn unmounted(&self, object: Handle) -> Who {
        Who::Unmounted {
            thread: Root::strong(self, Some(self.virtual_thread())),
            object: Root::strong(self, Some(object)),
        }
    }

    fn announce(&self, name: &str) {
        state(self, self.virtual_thread()).store(state_named(self, name), SeqCst);
    }

    /// Takes the monitor and says so, or else joins the line.
    fn acquire_or_announce(&self, object: Handle) -> bool {
        let acquired = self.acquire_or_join(object, || self.unmounted(object));
        if !acquired {
            self.announce("BLOCKING");
        }
        acquired
    }

    /// Enters a monitor from a runtime call, which a virtual thread may leave frozen.
    pub(crate) fn lock_or_freeze(&self, object: Handle) {
        if self.try_lock(object) {
            return;
        }
        if !self.spin(object) {
            let Some(freezer) = self.prepare_to_preempt() else { return self.lock(object) };
            if !self.acquire_or_announce(object) {
                return freezer.freeze(self, Stop::Lock, Some(object));
            }
        }
        self.push_lock(object.object(self).address());
    }

    /// `Object.wait` from a runtime call. Says whether a virtual thread has left that frozen.
    pub(in crate::thread) fn wait_or_freeze(&self, object: Handle, millis: i64) -> Throws<bool> {
        let Ok(timeout) = u64::try_from(millis) else {
            throw!(self, IllegalArgumentException, "timeout value is negative")
        };
        let Some(freezer) =
            (self.holds_lock(object) && !self.is_interrupted()).then(|| self.prepare_to_preempt()).flatten()
        else {
            return self.wait(object, (timeout > 0).then(|| Duration::from_millis(timeout))).map(|()| false);
        };
        let thread = self.virtual_thread();
        thread.set(self, layout(self).notified, 0u8);
        thread.set(self, layout(self).timeout, millis);
        if let Some(interruptible) = layout(self).interruptible_wait {
            thread.set(self, interruptible, 1u8);
        }
        self.announce(if timeout > 0 { "TIMED_WAITING" } else { "WAITING" });
        bucket(self, object).push(Waiter { who: self.unmounted(object), entering: false });
        self.release(object);
        freezer.freeze(self, Stop::Wait, Some(object));
        Ok(true)
    }

    /// Takes the monitor for the virtual thread that is about to thaw, or says that it stays frozen.
    pub(in crate::thread) fn acquire_after_freezing(&self, object: Handle, stop: &mut Stop) -> bool {
        let (mut waiters, own) = (bucket(self, object), Some(self.virtual_thread().object(self)));
        let is_own =
            |waiter: &Waiter| matches!(waiter.who, Who::Unmounted { thread, .. } if thread.object(self) == own);
        match waiters.iter().position(is_own) {
            Some(index) if waiters[index].entering => {
                self.announce("BLOCKING");
                return false;
            }
            Some(index) => {
                if let Who::Unmounted { thread, object } = waiters.remove(index).who {
                    [thread, object].iter().for_each(|root| root.free(self));
                }
                *stop = Stop::WaitCancelled;
            }
            None => {}
        }
        drop(waiters);
        self.acquire_or_announce(object)
    }

    /// `VirtualThread.takeVirtualThreadListToUnblock`: waits for some, and links them through `next`.
    pub fn take_unblocked_threads(&self) -> Option<Handle<'_>> {
        let roots = self.blocking(|| {
            let mut roots = UNBLOCKED.0.lock();
            UNBLOCKED.1.wait_while(&mut roots, |roots| roots.is_empty());
            std::mem::take(&mut *roots)
        });
        roots.into_iter().rev().fold(None, |list, root| {
            let (thread, layout) = (root.get(self).expect("a strong root"), layout(self));
            root.free(self);
            if thread.get::<u8>(self, layout.is_listed) != 0 {
                return list;
            }
            thread.set(self, layout.is_listed, 1u8);
            thread.set_reference(self, layout.next, list);
            Some(thread)
        })
    }
}
