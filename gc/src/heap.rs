//! The heap: allocation, sizes, and the way into a collection.

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use crate::access::Access;
use crate::barrier::{BarrierSet, Barriers, Hook};
use crate::config::{Collector, Config, available_memory};
use crate::host::{Host, ReferenceLayout, World};
use crate::layout::placement;
use crate::object::Object;
use crate::plan::{self, Plan};
use crate::space::{LARGE_BYTES, REGION_BYTES, RegionKind, Space, place_filler};
use crate::statistics::{Statistics, Usage};
use crate::tlab::{Tlab, zero};

const MIN_HEAP_BYTES: usize = 2 << 20;

/// Why a collection runs.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Cause {
    /// There is no room for an object of this many bytes.
    Allocation(usize),
    /// Enough of the heap is in use for a concurrent cycle to start.
    Occupancy,
    /// `System.gc()`: the whole heap is collected.
    Explicit,
    /// The last try before `OutOfMemoryError`: it clears soft references and leaves no gaps.
    LastDitch,
    Stress,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Cause::Allocation(_) => "Allocation Failure",
            Cause::Occupancy => "Heap Occupancy",
            Cause::Explicit => "System.gc()",
            Cause::LastDitch => "Last Ditch",
            Cause::Stress => "Stress",
        })
    }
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

/// The region that buffers are cut from. What is handed out of it is zeroed, and what is passed over gets a filler.
#[derive(Default)]
struct Eden {
    free: Range<usize>,
    /// Whether `free` has been used before, and so must be zeroed.
    stale: bool,
    /// How many more regions may be taken before a collection is due.
    budget: usize,
    /// The regions and runs that have been taken, and that the plan has not asked for.
    fresh: Vec<usize>,
}

pub struct Heap {
    pub(crate) space: Space,
    barriers: Barriers,
    /// `None` for Epsilon.
    plan: Option<Box<dyn Plan>>,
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
        config.verify |= config.stress_interval != 0 || config.omitted_barrier.is_some();
        let refused = HeapError::CannotReserve(max_bytes);
        let space = Space::reserve(max_bytes, config.wide_references).ok_or(refused)?;
        let plan = plan::create(&space, &config).or(Err(refused))?;
        let set = plan.as_ref().map_or(BarrierSet::default(), |plan| plan.barrier_set());
        let budget = plan.as_ref().map_or(usize::MAX, |plan| plan.eden_budget(&space));
        Ok(Heap {
            barriers: Barriers {
                encoding: space.encoding,
                set: config.omitted_barrier.map_or(set, |barrier| set.without(barrier)),
            },
            space,
            plan,
            eden: Mutex::new(Eden { budget, ..Eden::default() }),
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
    /// safepoint. On `Err`, call [`Heap::collect_and_allocate`].
    #[inline]
    pub fn allocate(&self, tlab: &Tlab, bytes: usize) -> Result<usize, Cause> {
        match tlab.allocate(bytes) {
            Some(address) => Ok(address),
            None if self.stress_is_due() => Err(Cause::Stress),
            None => self.refill(tlab, bytes, false).ok_or(Cause::Allocation(bytes)),
        }
    }

    /// Collects, ever harder, until `bytes` can be allocated. `None` means `OutOfMemoryError`.
    pub fn collect_and_allocate(&self, cause: Cause, world: &dyn World, tlab: &Tlab, bytes: usize) -> Option<usize> {
        let mut address = None;
        self.plan.as_ref()?.reclaim(self, cause, world, &mut |overdraw| {
            address = self.refill(tlab, bytes, overdraw);
            address.is_some()
        });
        address
    }

    /// Collects, and returns when that is done.
    pub fn collect(&self, cause: Cause, world: &dyn World) {
        // The attempt that comes before any collection must fail.
        self.plan.iter().for_each(|plan| plan.reclaim(self, cause, world, &mut |is_after| is_after));
    }

    /// Collects with the world stopped.
    pub(crate) fn collect_now(&self, cause: Cause, host: &dyn Host) {
        if let Some(plan) = &self.plan {
            plan.collect(self, cause, host);
            *self.eden.lock() = Eden { budget: plan.eden_budget(&self.space), ..Eden::default() };
        }
    }

    /// Whether the collector needs a thread of its own, which calls [`Heap::serve`].
    pub fn is_concurrent(&self) -> bool {
        self.barriers.set.watcher.is_some()
    }

    /// Does the collector's concurrent work, until [`Heap::close`]. Pauses by other threads must not wait for the caller.
    pub fn serve(&self, world: &dyn World) {
        let Some(plan) = &self.plan else { return };
        let serve = || plan.engine().control.serve(|cause| plan.cycle(self, cause, world));
        self.space.with_pager(self.config.initial_bytes.unwrap_or(0), serve);
    }

    /// Makes [`Heap::serve`] return after its current cycle.
    pub fn close(&self) {
        self.plan.iter().for_each(|plan| plan.engine().control.close());
    }

    /// Whether generated code must run the hook. It changes only in a pause.
    #[inline]
    pub fn is_armed(&self, hook: Hook) -> bool {
        self.is_concurrent() && self.plan.as_ref().is_some_and(|plan| plan.engine().watch.is_armed(hook))
    }

    /// Tells concurrent marking of an object that was read from a weak root.
    #[inline]
    pub fn keep_alive(&self, object: Object) {
        if self.barriers.set.logs_referents && self.is_armed(Hook::Log) {
            self.plan.iter().for_each(|plan| plan.engine().watch.keep(std::iter::once(object.address())));
        }
    }

    /// The regions and runs that have been allocated since this was last asked.
    pub(crate) fn take_fresh_regions(&self) -> Vec<usize> {
        std::mem::take(&mut self.eden.lock().fresh)
    }

    /// The same, with the world stopped. Nothing more is allocated in them, and they can be walked.
    pub(crate) fn seal_eden(&self) -> Vec<usize> {
        place_filler(std::mem::take(&mut self.eden.lock().free));
        self.take_fresh_regions()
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
        (self.space.used_regions() * REGION_BYTES).saturating_sub(eden.free.len())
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
        if let Some(start) = tlab.extend(bytes) {
            return Some(start);
        }
        // Under stress no buffer is handed out, so that every allocation is a chance to collect.
        let buffer = if self.config.stress_interval == 0 { tlab.next_bytes() } else { 0 };
        let take = |eden: &mut Eden, count: usize, kind| {
            let is_allowed = overdraw || count <= eden.budget || self.plan.as_ref()?.allows(&self.space, count);
            let taken = is_allowed.then(|| self.space.take(count, kind))??;
            eden.fresh.push(taken.0);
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
            tlab.count(bytes);
            return Some(start);
        }
        if placement(eden.free.start, bytes) + bytes > eden.free.end {
            let (index, stale) = take(&mut eden, 1, RegionKind::Young)?;
            place_filler(std::mem::replace(&mut eden.free, self.space.extent(index)));
            eden.stale = !stale.is_empty();
        }
        let start = placement(eden.free.start, bytes);
        place_filler(eden.free.start..start);
        let end = (start + bytes + buffer).min(eden.free.end);
        eden.free.start = end;
        let stale = eden.stale;
        drop(eden);
        if stale {
            zero(start..start + bytes);
        }
        tlab.count(bytes);
        if buffer != 0 {
            tlab.open(start + bytes..end, stale);
        }
        Some(start)
    }
}
