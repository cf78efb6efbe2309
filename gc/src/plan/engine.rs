//! What all plans have in common: the side tables, the frame of a pause, the full collection, and the log.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::{Duration, Instant};

use super::control::Control;
use super::references::Discovery;
use super::scan::{Slots, load_root, object_at, store_root};
use super::{compact, mark, verify};
use crate::barrier::Hook;
use crate::config::Config;
use crate::heap::{Cause, Heap};
use crate::host::{Host, Purpose, Roots};
use crate::object::Object;
use crate::space::{Bitmap, Cards, REGION_BYTES, Space};
use crate::statistics::{Record, Usage};
use crate::watch::Watch;

const DEFAULT_MAX_WORKERS: usize = 8;
const PROCESSORS_PER_CONCURRENT_WORKER: usize = 4;
/// Each worker fills regions of its own, so a small heap cannot afford many.
const REGIONS_PER_WORKER: usize = 32;
/// Below this many regions, starting other workers for a full collection costs more than it saves.
const SHARED_FULL_REGIONS: usize = 32;
/// A soft reference survives for this long after its last use, for each free megabyte.
const SOFT_MILLIS_PER_MEGABYTE: i64 = 1000;

pub(crate) struct Engine {
    pub(super) cards: Cards,
    pub watch: Box<Watch>,
    pub control: Control,
    /// The verifier's own marks, if it runs.
    visited: Option<Bitmap>,
    started: Instant,
    /// Found at the first collection, since asking reads files.
    processors: OnceLock<usize>,
    soft_clock: AtomicI64,
    numbers: AtomicU64,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum PauseKind {
    Young,
    /// A young collection that leaves nothing young, and then starts marking.
    ConcurrentStart,
    /// A young collection that takes some candidates too.
    Mixed,
    Full,
    Remark,
    MarkStart,
    MarkEnd,
    RelocateStart,
    RelocateEnd,
}

/// What holds of the old regions.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Old {
    /// They can be walked, and their cards cover all references to young objects and to candidates.
    Remembered,
    /// Marking has ended. In a region that [`Hook::Log`] still covers, only marked objects may be looked at. References
    /// to candidates are not all known.
    Rebuilding,
    /// They have no cards, and cannot be walked.
    Unordered,
}

#[derive(Clone, Copy)]
pub(super) struct Pause {
    pub kind: PauseKind,
    pub cause: Cause,
    /// The collection or cycle that it belongs to.
    pub number: u64,
    pub old: Old,
    /// Whether it is worth starting other workers for.
    pub is_shared: bool,
}

/// The heap and its tables, as phases see them.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub space: &'a Space,
    pub cards: &'a Cards,
    pub watch: &'a Watch,
    pub marks: &'a Bitmap,
    pub slots: Slots,
    poison: bool,
}

impl View<'_> {
    pub fn release(&self, index: usize) {
        if self.poison {
            let extent = self.space.extent(index);
            // SAFETY: nothing in the region is alive.
            unsafe { (extent.start as *mut u8).write_bytes(verify::POISON, extent.len()) };
        }
        self.space.release(index);
    }

    /// The addresses of one region, also if it starts a run.
    pub fn region(&self, index: usize) -> Range<usize> {
        self.space.start_of(index)..self.space.start_of(index + 1)
    }

    pub fn clear_marks(&self) {
        self.space.occupied().for_each(|(index, _)| self.marks.clear(self.region(index)));
    }

    pub fn cover(&self, index: usize, hook: Option<Hook>) {
        self.watch.cover(self.space.start_of(index), hook);
    }

    /// The regions that concurrent marking traces.
    pub fn snapshot(&self) -> Vec<usize> {
        let all = self.space.regions().map(|(index, _)| index);
        all.filter(|&index| self.watch.covers(Hook::Log, self.space.start_of(index))).collect()
    }
}

/// What the phases of one pause share.
pub(super) struct Collection<'a> {
    pub view: View<'a>,
    pub roots: Roots,
    /// The root that holds the head of the pending-reference list.
    pub pending: usize,
    pub workers: usize,
    pub old: Old,
}

impl<'a> std::ops::Deref for Collection<'a> {
    type Target = View<'a>;

    #[inline]
    fn deref(&self) -> &View<'a> {
        &self.view
    }
}

impl Collection<'_> {
    pub fn is_pinned(&self, index: usize) -> bool {
        self.roots.pinned.iter().any(|&address| self.space.index_of(address) == index)
    }

    /// Visits the objects of an old region that overlap `range`, which is whole cards, but none known to be dead.
    #[inline]
    pub fn objects_in(&self, range: Range<usize>, mut visit: impl FnMut(Object)) {
        if self.old == Old::Rebuilding && self.watch.covers(Hook::Log, range.start) {
            let marked = self.marks.objects(self.cards.covering(range.start)..range.end);
            marked.for_each(|(address, _)| visit(object_at(address)));
        } else {
            self.cards.objects_in(range, visit);
        }
    }
}

impl Engine {
    pub fn new(space: &Space, config: &Config) -> Option<Engine> {
        Some(Engine {
            cards: Cards::new(space.range())?,
            watch: Watch::new(space.range(), space.encoding)?,
            control: Control::default(),
            visited: if config.verify { Some(Bitmap::new(space.range())?) } else { None },
            started: Instant::now(),
            processors: OnceLock::new(),
            soft_clock: AtomicI64::new(0),
            numbers: AtomicU64::new(0),
        })
    }

    pub(super) fn view<'a>(&'a self, heap: &'a Heap) -> View<'a> {
        let layout = heap.reference_layout.get().copied().unwrap_or_default();
        View {
            space: &heap.space,
            cards: &self.cards,
            watch: &self.watch,
            marks: &self.watch.forwarding.marks,
            slots: Slots { encoding: heap.space.encoding, layout },
            poison: heap.config.verify,
        }
    }

    /// The number of a new collection or cycle, for the log.
    pub(super) fn next_number(&self) -> u64 {
        self.numbers.fetch_add(1, Relaxed)
    }

    pub(super) fn last_number(&self) -> u64 {
        self.numbers.load(Relaxed).saturating_sub(1)
    }

    fn processors(&self) -> usize {
        *self.processors.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    fn workers(&self, heap: &Heap) -> usize {
        let workers = heap.config.workers.unwrap_or_else(|| self.processors().min(DEFAULT_MAX_WORKERS));
        workers.min(heap.space.limit / REGIONS_PER_WORKER).max(1)
    }

    /// How many threads work beside the program. While one of its threads waits for them, they are as many as in a pause.
    pub(super) fn concurrent_workers(&self, heap: &Heap) -> usize {
        let by_default = || (self.processors() / PROCESSORS_PER_CONCURRENT_WORKER).min(DEFAULT_MAX_WORKERS);
        let usual = heap.config.concurrent_workers.unwrap_or_else(by_default).max(1);
        if self.control.is_awaited() { usual.max(self.workers(heap)) } else { usual }
    }

    /// Which references a trace of the whole heap may clear.
    pub(super) fn discovery(&self, space: &Space, cause: Cause) -> Discovery {
        let free_megabytes = ((space.free_regions() * REGION_BYTES) >> 20) as i64;
        let recent = self.soft_clock.load(Relaxed) - free_megabytes * SOFT_MILLIS_PER_MEGABYTE;
        Discovery::KeepSoftSince(if cause == Cause::LastDitch { i64::MAX } else { recent })
    }

    /// Gathers the roots.
    pub(super) fn gather<'a>(&'a self, heap: &'a Heap, host: &dyn Host, purpose: Purpose, old: Old) -> Collection<'a> {
        let mut roots = Roots { purpose, ..Roots::default() };
        let pending = host.pending_references() as usize;
        host.roots(&mut roots);
        // The list's head is a root even if it is null now.
        roots.strong.retain(|&root| root != pending);
        roots.strong.push(pending);
        Collection { view: self.view(heap), roots, pending, workers: 1, old }
    }

    /// Gathers the roots, runs `phases`, and accounts for the pause.
    pub(super) fn pause<R>(
        &self,
        heap: &Heap,
        host: &dyn Host,
        pause: Pause,
        phases: impl FnOnce(&mut Collection) -> R,
    ) -> (R, Duration) {
        use PauseKind::*;
        let (start, before) = (Instant::now(), Usage::of(&heap.space));
        let purpose = match pause.kind {
            Full => Purpose::Full,
            MarkStart => Purpose::Start,
            Remark | MarkEnd => Purpose::Finish,
            _ => Purpose::Partial,
        };
        let mut collection = self.gather(heap, host, purpose, pause.old);
        // Between the two pauses of relocation, slots hold both old and new addresses.
        let visited = self.visited.as_ref().filter(|_| pause.kind != RelocateStart);
        if pause.is_shared || visited.is_some() {
            collection.workers = self.workers(heap);
        }
        visited.inspect(|visited| verify::verify(&collection, visited, "before"));
        let result = phases(&mut collection);
        for &(slot, base, distance) in &collection.roots.derived {
            store_root(slot, load_root(base).wrapping_add(distance));
        }
        visited.inspect(|visited| verify::verify(&collection, visited, "after"));
        if pause.kind == Full {
            host.unload();
        }
        let now = self.started.elapsed().as_millis() as i64;
        self.soft_clock.store(now, Relaxed);
        host.set_soft_clock(now);

        let record = Record { cause: pause.cause, start, before, after: Usage::of(&heap.space), time: start.elapsed() };
        let mut statistics = heap.statistics.lock();
        statistics.peak = statistics.peak.max(before);
        match pause.kind {
            Young | ConcurrentStart | Mixed => statistics.young.add(record),
            Full => statistics.full.add(record),
            _ => statistics.cycle_pauses.add(record),
        }
        drop(statistics);
        let (name, cause) = match pause.kind {
            Young => ("Pause Young", Some(pause.cause)),
            ConcurrentStart => ("Pause Young (Concurrent Start)", Some(pause.cause)),
            Mixed => ("Pause Young (Mixed)", Some(pause.cause)),
            Full => ("Pause Full", Some(pause.cause)),
            Remark => ("Pause Remark", None),
            MarkStart => ("Pause Mark Start", None),
            MarkEnd => ("Pause Mark End", None),
            RelocateStart => ("Pause Relocate Start", None),
            RelocateEnd => ("Pause Relocate End", None),
        };
        self.log(heap, pause.number, name, cause, record);
        (result, record.time)
    }

    /// Checks, if asked to, that concurrent marking has missed nothing.
    pub(super) fn verify_marks(&self, collection: &Collection) {
        self.visited.as_ref().inspect(|visited| verify::verify_marks(collection, visited));
    }

    /// Marks and compacts the whole heap, giving up any concurrent marking. Returns the unused ends of old regions.
    pub(super) fn full(&self, heap: &Heap, host: &dyn Host, cause: Cause, old: Old) -> Vec<Range<usize>> {
        let (discovery, is_shared) =
            (self.discovery(&heap.space, cause), heap.space.used_regions() >= SHARED_FULL_REGIONS);
        let pause = Pause { kind: PauseKind::Full, cause, number: self.next_number(), old, is_shared };
        let phases = |collection: &mut Collection| {
            self.watch.arm(None);
            self.watch.log.take_all(|_| false);
            for index in collection.snapshot() {
                collection.cover(index, None);
                collection.marks.clear(collection.region(index));
            }
            mark::mark(collection, discovery);
            compact::compact(collection, cause == Cause::LastDitch)
        };
        self.pause(heap, host, pause, phases).0
    }

    /// Accounts for a concurrent cycle that has ended.
    pub(super) fn record_cycle(&self, heap: &Heap, name: &str, cycle: &Cycle) {
        let Cycle { number, cause, start, before } = *cycle;
        let record = Record { cause, start, before, after: Usage::of(&heap.space), time: start.elapsed() };
        heap.statistics.lock().cycles.add(record);
        self.log(heap, number, name, Some(cause), record);
    }

    pub(super) fn start_cycle(&self, heap: &Heap, cause: Cause) -> Cycle {
        Cycle { number: self.next_number(), cause, start: Instant::now(), before: Usage::of(&heap.space) }
    }

    /// Prints a line in the form that tools which read HotSpot's logs expect.
    pub(super) fn log(&self, heap: &Heap, number: u64, name: &str, cause: Option<Cause>, record: Record) {
        use std::io::Write;
        if !heap.logs().load(Relaxed) {
            return;
        }
        let cause = cause.map_or(String::new(), |cause| format!(" ({cause})"));
        let [before, after, committed] =
            [record.before.total(), record.after.total(), heap.space.committed_regions() * REGION_BYTES]
                .map(|bytes| bytes >> 20);
        let (uptime, millis) = (self.started.elapsed().as_secs_f64(), record.time.as_secs_f64() * 1000.0);
        // A closed output must not stop the program.
        _ = writeln!(
            std::io::stdout(),
            "[{uptime:.3}s][info][gc] GC({number}) {name}{cause} {before}M->{after}M({committed}M) {millis:.3}ms"
        );
    }
}

/// A concurrent cycle that is under way.
#[derive(Clone, Copy)]
pub(super) struct Cycle {
    pub number: u64,
    pub cause: Cause,
    pub start: Instant,
    pub before: Usage,
}

impl Cycle {
    pub fn pause(&self, kind: PauseKind, old: Old) -> Pause {
        Pause { kind, cause: self.cause, number: self.number, old, is_shared: false }
    }
}
