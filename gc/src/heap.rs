//! The heap: allocation, sizes, and the way into a collection.

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use crate::access::Access;
use crate::barrier::{BarrierSet, Barriers};
use crate::config::{Collector, Config, available_memory};
use crate::host::{Host, ReferenceLayout};
use crate::layout::{CACHE_LINE, placement};
use crate::plan::Parallel;
use crate::space::{LARGE_BYTES, REGION_BYTES, RegionKind, Space};
use crate::statistics::{Statistics, Usage};
use crate::tlab::Tlab;

const MIN_HEAP_BYTES: usize = 2 << 20;
/// A buffer is zeroed as it is handed out, so it should still be in the nearest caches when it is filled.
const TLAB_BYTES: Range<usize> = 2048..32 * 1024;

/// Why a collection runs.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Cause {
    /// There is no room for an object of this many bytes.
    Allocation(usize),
    /// `System.gc()`: a full collection.
    Explicit,
    /// The last try before `OutOfMemoryError`: it clears soft references and leaves no gaps.
    LastDitch,
    Stress,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum HeapError {
    TooSmall,
    InitialAboveMax,
    CannotReserve(usize),
}

impl fmt::Display for HeapError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            HeapError::TooSmall => write!(f, "the maximum heap size is below {} MB", MIN_HEAP_BYTES >> 20),
            HeapError::InitialAboveMax => write!(f, "the initial heap size is above the maximum heap size"),
            HeapError::CannotReserve(bytes) => write!(f, "cannot reserve {} MB for the heap", bytes >> 20),
        }
    }
}

impl std::error::Error for HeapError {}

/// The region that buffers are cut from.
struct Eden {
    free: Range<usize>,
    /// Whether `free` has been used before, and so must be zeroed.
    stale: bool,
    /// How many more regions may be taken before a collection is due.
    budget: usize,
}

pub struct Heap {
    pub(crate) space: Space,
    barriers: Barriers,
    /// `None` for Epsilon.
    plan: Option<Parallel>,
    eden: Mutex<Eden>,
    pub(crate) reference_layout: OnceLock<ReferenceLayout>,
    pub(crate) statistics: Mutex<Statistics>,
    pub(crate) config: Config,
    logs: AtomicBool,
    stress_chances: AtomicU64,
}

impl Heap {
    pub fn new(mut config: Config) -> Result<Heap, HeapError> {
        let initial_bytes = config.initial_bytes.unwrap_or(0);
        // The default stays small enough for compressed references.
        let default_bytes = || (available_memory() / 4).min(20 << 30).max(initial_bytes);
        let max_bytes = config.max_bytes.unwrap_or_else(default_bytes);
        if max_bytes < MIN_HEAP_BYTES {
            return Err(HeapError::TooSmall);
        }
        if initial_bytes > max_bytes {
            return Err(HeapError::InitialAboveMax);
        }
        config.verify |= config.stress_interval != 0;
        let refused = HeapError::CannotReserve(max_bytes);
        let space = Space::reserve(max_bytes, config.wide_references).ok_or(refused)?;
        let plan = match config.collector {
            Collector::Epsilon => None,
            Collector::Parallel => Some(Parallel::new(&space, &config).ok_or(refused)?),
        };
        let budget = plan.as_ref().map_or(usize::MAX, |plan| plan.eden_budget(&space));
        Ok(Heap {
            barriers: Barriers {
                encoding: space.encoding,
                set: plan.as_ref().map_or(BarrierSet::None, Parallel::barrier_set),
            },
            space,
            plan,
            eden: Mutex::new(Eden { free: 0..0, stale: false, budget }),
            reference_layout: OnceLock::new(),
            statistics: Mutex::default(),
            logs: config.log.into(),
            config,
            stress_chances: AtomicU64::new(0),
        })
    }

    #[inline]
    pub fn barriers(&self) -> Barriers {
        self.barriers
    }

    #[inline]
    pub fn access(&self) -> Access {
        Access(self.barriers)
    }

    pub fn collector(&self) -> Collector {
        self.config.collector
    }

    /// Must be called before the first `java.lang.ref.Reference` is allocated.
    pub fn set_reference_layout(&self, layout: ReferenceLayout) {
        self.reference_layout.get_or_init(|| layout);
    }

    /// The address of `bytes` (a multiple of 8) of zeroed, young memory, which must be given a header before the next
    /// safepoint. On `Err`, stop the world and call [`Heap::collect_and_allocate`].
    #[inline]
    pub fn allocate(&self, tlab: &Tlab, bytes: usize) -> Result<usize, Cause> {
        match tlab.allocate(bytes) {
            Some(address) => Ok(address),
            None if self.stress_is_due() => Err(Cause::Stress),
            None => self.refill(tlab, bytes, false).ok_or(Cause::Allocation(bytes)),
        }
    }

    /// Collects, ever harder, until `bytes` can be allocated. `None` means `OutOfMemoryError`. The world is stopped.
    pub fn collect_and_allocate(&self, cause: Cause, host: &dyn Host, tlab: &Tlab, bytes: usize) -> Option<usize> {
        [cause, Cause::LastDitch].into_iter().find_map(|cause| {
            self.collect(cause, host);
            self.refill(tlab, bytes, true)
        })
    }

    /// Collects. The world is stopped and every [`Tlab`] is retired.
    pub fn collect(&self, cause: Cause, host: &dyn Host) {
        if let Some(plan) = &self.plan {
            plan.collect(self, cause, host);
            *self.eden.lock() = Eden { free: 0..0, stale: false, budget: plan.eden_budget(&self.space) };
        }
    }

    /// Counts a chance to collect, and tells whether the stress mode takes it.
    #[inline]
    pub fn stress_is_due(&self) -> bool {
        let interval = self.config.stress_interval;
        interval != 0 && (self.stress_chances.fetch_add(1, Relaxed) + 1).is_multiple_of(interval)
    }

    /// Whether `address` is in the heap's reservation.
    #[inline]
    pub fn contains(&self, address: usize) -> bool {
        self.space.range().contains(&address)
    }

    pub fn max_bytes(&self) -> usize {
        self.space.limit * REGION_BYTES
    }

    pub fn committed_bytes(&self) -> usize {
        (self.space.committed_regions() * REGION_BYTES).max(self.config.initial_bytes.unwrap_or(0))
    }

    pub fn used_bytes(&self) -> usize {
        let eden = self.eden.lock();
        self.space.used_regions() * REGION_BYTES - eden.free.len()
    }

    pub fn usage(&self) -> Usage {
        let _no_allocation = self.eden.lock();
        Usage::of(&self.space)
    }

    /// Whether a line is printed for each collection.
    pub fn logs(&self) -> &AtomicBool {
        &self.logs
    }

    pub fn reset_peak(&self) {
        self.statistics.lock().peak = Usage::default();
    }

    pub fn statistics(&self) -> Statistics {
        *self.statistics.lock()
    }

    /// Allocates outside the buffer, and replaces the buffer unless much of it is left.
    #[inline(never)]
    fn refill(&self, tlab: &Tlab, bytes: usize, overdraw: bool) -> Option<usize> {
        // Under stress no buffer is handed out, so that every allocation is a chance to collect.
        let buffer = (tlab.taken.get() / 8).clamp(TLAB_BYTES.start, TLAB_BYTES.end) & !(CACHE_LINE - 1);
        let replace = self.config.stress_interval == 0 && tlab.end.get() - tlab.top.get() <= buffer / 8;
        let take = |eden: &mut Eden, count: usize, kind| {
            let taken = (overdraw || count <= eden.budget).then(|| self.space.take(count, kind))??;
            eden.budget = eden.budget.saturating_sub(count);
            Some(taken)
        };
        let mut eden = self.eden.lock();
        if bytes > LARGE_BYTES {
            let (first, stale) =
                take(&mut eden, (placement(0, bytes) + bytes).div_ceil(REGION_BYTES), RegionKind::YoungLarge)?;
            drop(eden);
            let start = self.space.large_object(first);
            zero(start..stale.end.min(start + bytes));
            tlab.taken.set(tlab.taken.get() + bytes);
            return Some(start);
        }
        if placement(eden.free.start, bytes) + bytes > eden.free.end {
            let (index, stale) = take(&mut eden, 1, RegionKind::Young)?;
            (eden.free, eden.stale) = (self.space.extent(index), !stale.is_empty());
        }
        let start = placement(eden.free.start, bytes);
        let end = (start + bytes + if replace { buffer } else { 0 }).min(eden.free.end);
        eden.free.start = end;
        let stale = eden.stale;
        drop(eden);
        if stale {
            zero(start..end);
        }
        if replace {
            tlab.retire();
            tlab.top.set(start + bytes);
            tlab.end.set(end);
        }
        tlab.taken.set(tlab.taken.get() + (end - start));
        Some(start)
    }
}

fn zero(range: Range<usize>) {
    // SAFETY: the range was just taken from the heap, and nobody else has it.
    unsafe { (range.start as *mut u8).write_bytes(0, range.len()) };
}
