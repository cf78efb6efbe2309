//! What `ThreadMXBean` reports.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};

use super::java::Status;

/// Java threads that have been started or attached, that are alive, and the most that were at once.
pub static STARTED: AtomicU64 = AtomicU64::new(0);
pub static ALIVE: AtomicU64 = AtomicU64::new(0);
pub static PEAK: AtomicU64 = AtomicU64::new(0);
/// What threads that have ended allocated.
pub static BYTES_OF_ENDED: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct Counters {
    /// The clock of the thread's processor time, or 0 before it runs.
    clock: AtomicI32,
    pub blocks: AtomicU64,
    pub waits: AtomicU64,
}

impl Counters {
    pub(super) fn start(&self) {
        STARTED.fetch_add(1, Relaxed);
        PEAK.fetch_max(ALIVE.fetch_add(1, Relaxed) + 1, Relaxed);
        self.blocks.store(0, Relaxed);
        self.waits.store(0, Relaxed);
    }

    /// Called on the thread itself.
    pub(super) fn bind(&self) {
        // SAFETY: the thread is alive, and the pointer is valid.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), self.clock.as_ptr()) };
    }

    pub fn cpu_nanos(&self, with_system_time: bool) -> i64 {
        // The low two bits of a thread's clock choose what it counts, and 1 is user time.
        let clock = self.clock.load(Relaxed);
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        if clock != 0 {
            // SAFETY: the pointer is valid.
            unsafe { libc::clock_gettime(if with_system_time { clock } else { clock & !3 | 1 }, &mut time) };
        }
        time.tv_sec * 1_000_000_000 + time.tv_nsec
    }

    pub(super) fn note(&self, status: Status) {
        match status {
            Status::Runnable | Status::Terminated => {}
            Status::Blocked => _ = self.blocks.fetch_add(1, Relaxed),
            _ => _ = self.waits.fetch_add(1, Relaxed),
        }
    }

    pub(super) fn end(&self, tlab: &vela_gc::Tlab) {
        ALIVE.fetch_sub(1, Relaxed);
        BYTES_OF_ENDED.fetch_add(tlab.reset() as u64, Relaxed);
        self.clock.store(0, Relaxed);
    }
}
