//! Stopping the world.
//!
//! A thread that becomes managed stores its status and then loads its poll word; a thread that stops the world
//! stores every poll word and then loads every status. One of them must see the other's store. The stopper pays for
//! that with `membarrier`, so that native calls need no fence; where the kernel refuses, both sides fence.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence, fence};

use parking_lot::{Condvar, Mutex};
use vela_jit::abi::status;

use super::{Mutator, Thread};

/// The bit of the poll word that asks for a safepoint. The others are [requests](super::request).
pub(super) const STOP: u32 = 1;

const EXPEDITED: i32 = 1 << 3;
const REGISTER_EXPEDITED: i32 = 1 << 4;
const EXPEDITED_SYNC_CORE: i32 = 1 << 5;
const REGISTER_EXPEDITED_SYNC_CORE: i32 = 1 << 6;

/// Every thread. Whoever stops the world holds it throughout, so only safe threads may wait for it.
static THREADS: Mutex<Vec<&'static Thread>> = Mutex::new(Vec::new());
static RESUMED: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());
static FENCED: AtomicBool = AtomicBool::new(true);

fn membarrier(command: i32) -> bool {
    // SAFETY: the call touches no memory.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Registering is quick while the process has a single thread.
pub(crate) fn prepare() {
    FENCED.store(!membarrier(REGISTER_EXPEDITED), Relaxed);
    if cfg!(target_arch = "aarch64") {
        membarrier(REGISTER_EXPEDITED_SYNC_CORE);
    }
}

/// Whether a thread that becomes managed must fence.
#[inline]
pub(crate) fn is_fenced() -> bool {
    FENCED.load(Relaxed)
}

/// Makes every processor refetch instructions, which AArch64 asks for before it runs code that another one wrote.
pub(crate) fn synchronize_instructions() {
    if cfg!(target_arch = "aarch64") {
        membarrier(EXPEDITED_SYNC_CORE);
    }
}

pub(super) fn register(thread: &'static Thread) {
    let mut threads = THREADS.lock();
    thread.arm_hooks();
    threads.push(thread);
}

pub(super) fn unregister(thread: &Thread) {
    THREADS.lock().retain(|&other| !std::ptr::eq(other, thread));
}

pub(super) fn set_stack_limit(thread: &Thread, limit: usize) {
    let _no_safepoint = THREADS.lock();
    thread.stack_limit.store(limit, Relaxed);
    thread.withdraw(0);
}

/// The proof that every other thread is safe, and stays so.
pub struct World<'w>(&'w [&'static Thread]);

impl World<'_> {
    pub fn threads(&self) -> impl Iterator<Item = &'static Thread> {
        self.0.iter().copied()
    }
}

impl Thread {
    pub(crate) fn is_managed(&self) -> bool {
        self.state.status.load(Relaxed) == status::MANAGED
    }

    /// Release pairs with the stopper's acquire, so that it sees this thread's frames and stores.
    #[inline]
    pub(super) fn become_safe(&self) {
        self.state.status.store(status::SAFE, Release);
    }

    #[inline]
    pub(super) fn become_managed(&self) {
        if !self.try_become_managed() {
            self.wait_for_resumption();
        }
    }

    /// Acquire pairs with the release that ends a safepoint, so that this thread sees what happened in it.
    #[inline]
    fn try_become_managed(&self) -> bool {
        self.state.status.store(status::MANAGED, Relaxed);
        compiler_fence(SeqCst);
        (self.state.poll.load(Acquire) | self.needs_fence) & STOP == 0
    }

    /// Runs `work` managed, as [`Thread::enter`] does, unless that would take more than a few instructions.
    #[inline(always)]
    pub fn try_enter<'s, R>(&'s self, work: impl FnOnce(&'s Mutator) -> Option<R>) -> Option<R> {
        // SAFETY: the thread is the current one, and is then managed.
        let result = if self.try_become_managed() { work(unsafe { self.assume_managed() }) } else { None };
        self.become_safe();
        result
    }

    #[cold]
    fn wait_for_resumption(&self) {
        let is_stopped = || self.state.poll.load(Acquire) & STOP != 0;
        fence(SeqCst);
        while is_stopped() {
            self.become_safe();
            RESUMED.1.wait_while(&mut RESUMED.0.lock(), |()| is_stopped());
            self.state.status.store(status::MANAGED, Relaxed);
            fence(SeqCst);
        }
    }
}

impl Mutator {
    /// Lets a safepoint that is due take place.
    #[inline]
    pub fn poll(&self) {
        self.become_managed();
    }

    /// Runs `work` while every other thread is safe. Other safepoints may come first.
    pub fn stop_world<R>(&self, work: impl FnOnce(&World) -> R) -> R {
        let threads = self.blocking(|| THREADS.lock());
        let others = || threads.iter().filter(|&&thread| !std::ptr::eq(thread, &**self));
        for thread in others() {
            thread.request(STOP);
        }
        fence(SeqCst);
        assert!(is_fenced() || membarrier(EXPEDITED), "membarrier fails after it was registered");
        for thread in others() {
            let mut tries = 0u32;
            while thread.state.status.load(Acquire) != status::SAFE {
                tries += 1;
                match tries {
                    ..200 => std::hint::spin_loop(),
                    200..400 => std::thread::yield_now(),
                    _ => std::thread::sleep(std::time::Duration::from_micros(20)),
                }
            }
        }
        let result = work(&World(&threads));
        let guard = RESUMED.0.lock();
        others().for_each(|thread| thread.withdraw(STOP));
        drop(guard);
        RESUMED.1.notify_all();
        // A thread that stops the world again and again must not starve those that wait to attach.
        parking_lot::MutexGuard::unlock_fair(threads);
        result
    }
}
