//! Commits memory just before it is needed, on a thread of its own. The first touch of a huge page can take
//! milliseconds, which a concurrent collector should spare both the program and its own pauses. The same thread gives free
//! memory back once the program has stopped allocating.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::{REGION_BYTES, RegionKind, Space};

const MEGABYTE: usize = (1 << 20) / REGION_BYTES;
/// One huge page.
const STEP: usize = 2 * MEGABYTE;
/// A smaller heap is left alone, and no more than the second is committed ahead of a larger one.
const LEAST_USED: usize = 64 * MEGABYTE;
const MOST_AHEAD: usize = 256 * MEGABYTE;
/// A program that takes no region for this long is idle.
const IDLE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Pager {
    /// The thread, and the heap's initial size in regions.
    running: OnceLock<(Thread, usize)>,
    has_taken: AtomicBool,
    is_closed: AtomicBool,
}

impl Space {
    /// Runs `work` while another thread commits ahead. A heap that has used a fair part of its initial size gets it all.
    pub fn with_pager(&self, initial_bytes: usize, work: impl FnOnce()) {
        thread::scope(|scope| {
            let page = || {
                let mut next = 0;
                while !self.pager.is_closed.load(Relaxed) {
                    match self.wants_more().then(|| self.commit_step(next)).flatten() {
                        Some(after) => next = after,
                        None => {
                            next = 0;
                            self.rest(initial_bytes / REGION_BYTES);
                        }
                    }
                }
            };
            let pager = thread::Builder::new().name("vela pager".into()).spawn_scoped(scope, page).ok();
            let pager = pager
                .map(|pager| self.pager.running.get_or_init(|| (pager.thread().clone(), initial_bytes / REGION_BYTES)));
            work();
            self.pager.is_closed.store(true, Relaxed);
            pager.inspect(|pager| pager.0.unpark());
        });
    }

    /// Waits until regions are taken and more should be committed, or the pager is closed.
    fn rest(&self, initial: usize) {
        while !self.pager.is_closed.load(Relaxed) {
            let start = Instant::now();
            thread::park_timeout(IDLE);
            match self.pager.has_taken.swap(false, Relaxed) {
                true if self.wants_more() => return,
                false if start.elapsed() >= IDLE => self.uncommit_beyond(initial),
                _ => {}
            }
        }
    }

    /// Commits a region that has been taken.
    pub fn populate(&self, index: usize) {
        self.memory.populate(self.extent(index));
    }

    /// Follows the taking of regions.
    pub(super) fn wake_pager(&self) {
        self.pager.has_taken.store(true, Relaxed);
        self.pager.running.get().filter(|_| self.wants_more()).inspect(|pager| pager.0.unpark());
    }

    fn wants_more(&self) -> bool {
        let (used, initial) = (self.used_regions(), self.pager.running.get().map_or(0, |pager| pager.1));
        let wanted = (used + (used / 4).min(MOST_AHEAD)).max(if used >= initial / 8 { initial } else { 0 });
        used >= LEAST_USED && self.committed_regions() + STEP <= wanted.min(self.limit)
    }

    /// Commits the lowest step from the region `from` up that is wholly untouched, and gives its end.
    fn commit_step(&self, from: usize) -> Option<usize> {
        let is_untouched =
            |index: usize| self.kind(index) == RegionKind::Free && !self.regions[index].touched.load(Relaxed);
        let first = (from..self.limit - STEP).step_by(STEP).find(|&first| (first..first + STEP).all(is_untouched))?;
        let no_taking = self.lowest_free.lock();
        let newly = (first..first + STEP).filter(|&index| !self.regions[index].touched.swap(true, Relaxed)).count();
        self.touched.fetch_add(newly, Relaxed);
        self.high_water.fetch_max(first + STEP, Relaxed);
        drop(no_taking);
        self.memory.populate(self.start_of(first)..self.start_of(first + STEP));
        Some(first + STEP)
    }
}
