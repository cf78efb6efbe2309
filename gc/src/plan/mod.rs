//! The Parallel collector: generational, stop-the-world, with a card table for references from old to young.
//!
//! [`young`] copies the young generation; [`mark`] and [`compact`] collect everything; [`sizing`] decides which runs.

mod compact;
mod mark;
mod references;
mod scan;
mod sizing;
mod verify;
mod work;
mod young;

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::barrier::BarrierSet;
use crate::config::Config;
use crate::heap::{Cause, Heap};
use crate::host::{Host, Roots};
use crate::space::{BLOCK_BYTES, Bitmap, Cards, REGION_BYTES, RegionKind, Space, Table};
use crate::statistics::{Record, Usage};
use references::Discovery;
use scan::{Slots, load_root, store_root};
use sizing::Sizing;

const DEFAULT_MAX_WORKERS: usize = 8;
/// Each worker fills regions of its own, so a small heap cannot afford many.
const REGIONS_PER_WORKER: usize = 32;
/// Every so many stress collections is a full one.
const STRESS_FULL_PERIOD: u64 = 8;
/// A soft reference survives for this long after its last use, for each free megabyte.
const SOFT_MILLIS_PER_MEGABYTE: i64 = 1000;

pub(crate) struct Parallel {
    cards: Cards,
    marks: Bitmap,
    destinations: Table<AtomicUsize>,
    started: Instant,
    state: Mutex<State>,
}

struct State {
    sizing: Sizing,
    /// The unused ends of old regions.
    open: Vec<Range<usize>>,
    /// Found at the first collection, since asking reads files.
    workers: Option<usize>,
    last_end: Instant,
    soft_clock: i64,
    count: u64,
}

/// What the phases of one collection share.
struct Collection<'a> {
    space: &'a Space,
    cards: &'a Cards,
    marks: &'a Bitmap,
    slots: Slots,
    roots: Roots,
    /// The root that holds the head of the pending-reference list.
    pending: usize,
    workers: usize,
    poison: bool,
}

impl Collection<'_> {
    fn is_pinned(&self, index: usize) -> bool {
        self.roots.pinned.iter().any(|&address| self.space.index_of(address) == index)
    }

    fn release(&self, index: usize) {
        if self.poison {
            let extent = self.space.extent(index);
            // SAFETY: nothing in the region is alive.
            unsafe { (extent.start as *mut u8).write_bytes(verify::POISON, extent.len()) };
        }
        self.space.release(index);
    }

    fn clear_marks(&self) {
        let marked = self.space.regions().filter(|(_, kind)| !matches!(kind, RegionKind::Free | RegionKind::LargeTail));
        marked.for_each(|(index, _)| self.marks.clear(self.space.start_of(index)..self.space.start_of(index + 1)));
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Pause {
    Young,
    Full,
}

impl Parallel {
    pub fn new(space: &Space, config: &Config) -> Option<Parallel> {
        let (sizing, started) = (Sizing::new(space.limit, config), Instant::now());
        Some(Parallel {
            cards: Cards::new(space.range())?,
            marks: Bitmap::new(space.range())?,
            // SAFETY: zero is a valid integer.
            destinations: unsafe { Table::zeroed(space.range().len() / BLOCK_BYTES)? },
            started,
            state: Mutex::new(State {
                sizing,
                open: Vec::new(),
                workers: config.workers,
                last_end: started,
                soft_clock: 0,
                count: 0,
            }),
        })
    }

    pub fn barrier_set(&self) -> BarrierSet {
        BarrierSet::CardTable { base: self.cards.base }
    }

    pub fn eden_budget(&self, space: &Space) -> usize {
        self.state.lock().sizing.eden_budget(space.used_regions())
    }

    pub fn collect(&self, heap: &Heap, cause: Cause, host: &dyn Host) {
        let state = &mut *self.state.lock();
        let space = &heap.space;
        let young_first = match cause {
            Cause::Allocation(_) => true,
            Cause::Stress => !(state.count + 1).is_multiple_of(STRESS_FULL_PERIOD),
            Cause::Explicit | Cause::LastDitch => false,
        };
        let mut full = true;
        if young_first {
            let shared = state.sizing.young_is_worth_sharing(space.used_regions());
            let (tenuring, interval) = (state.sizing.tenuring(), state.last_end.elapsed());
            let (outcome, time) = self.pause(heap, state, host, (Pause::Young, cause), shared, |collection, open| {
                young::collect(collection, tenuring, open)
            });
            state.sizing.after_young(time, interval, &outcome.copied);
            let wanted = if let Cause::Allocation(bytes) = cause { bytes / REGION_BYTES + 1 } else { 0 };
            full = outcome.out_of_room || state.sizing.full_is_due(space.used_regions(), wanted);
        }
        if full {
            let before = space.used_regions();
            let free_megabytes = (((space.limit - before) * REGION_BYTES) >> 20) as i64;
            let tight = cause == Cause::LastDitch;
            let keep_since =
                if tight { i64::MAX } else { state.soft_clock - free_megabytes * SOFT_MILLIS_PER_MEGABYTE };
            let shared = state.sizing.full_is_worth_sharing(before);
            self.pause(heap, state, host, (Pause::Full, cause), shared, |collection, open| {
                mark::mark(collection, Discovery::KeepSoftSince(keep_since));
                *open = compact::compact(collection, &self.destinations, tight);
            });
            state.sizing.after_full(before, space.used_regions());
            space.uncommit_beyond(state.sizing.working_set(space.used_regions()));
        }
        state.soft_clock = self.started.elapsed().as_millis() as i64;
        host.set_soft_clock(state.soft_clock);
        state.last_end = Instant::now();
    }

    /// Gathers the roots, runs `phases`, and accounts for the pause.
    fn pause<R>(
        &self,
        heap: &Heap,
        state: &mut State,
        host: &dyn Host,
        (pause, cause): (Pause, Cause),
        shared: bool,
        phases: impl FnOnce(&Collection, &mut Vec<Range<usize>>) -> R,
    ) -> (R, Duration) {
        let (start, space, verify) = (Instant::now(), &heap.space, heap.config.verify);
        let before = Usage::of(space);
        let mut roots = Roots { is_full: pause == Pause::Full, ..Roots::default() };
        let pending = host.pending_references() as usize;
        host.roots(&mut roots);
        // The list's head is a root even if it is null now.
        roots.strong.retain(|&root| root != pending);
        roots.strong.push(pending);
        let processors =
            || std::thread::available_parallelism().map_or(1, |count| count.get().min(DEFAULT_MAX_WORKERS));
        let workers = if shared || verify { *state.workers.get_or_insert_with(processors) } else { 1 };
        let layout = heap.reference_layout.get().copied().unwrap_or_default();
        let collection = Collection {
            space,
            cards: &self.cards,
            marks: &self.marks,
            slots: Slots { encoding: space.encoding, layout },
            roots,
            pending,
            workers: workers.min(space.limit / REGIONS_PER_WORKER).max(1),
            poison: verify,
        };
        if verify {
            verify::verify(&collection, "before");
        }
        let result = phases(&collection, &mut state.open);
        for &(slot, base, distance) in &collection.roots.derived {
            store_root(slot, load_root(base).wrapping_add(distance));
        }
        if verify {
            verify::verify(&collection, "after");
        }
        if pause == Pause::Full {
            host.unload();
        }
        let record = Record { start, before, after: Usage::of(space), time: start.elapsed() };
        let statistics = &mut *heap.statistics.lock();
        statistics.peak = statistics.peak.max(before);
        if pause == Pause::Young { &mut statistics.young } else { &mut statistics.full }.add(record);
        if heap.logs().load(Relaxed) {
            self.log(space, state.count, (pause, cause), record);
        }
        state.count += 1;
        (result, record.time)
    }

    /// Prints a line in the form that tools which read HotSpot's logs expect.
    fn log(&self, space: &Space, number: u64, (pause, cause): (Pause, Cause), record: Record) {
        use std::io::Write;
        let cause = match cause {
            Cause::Allocation(_) => "Allocation Failure",
            Cause::Explicit => "System.gc()",
            Cause::LastDitch => "Last Ditch",
            Cause::Stress => "Stress",
        };
        let [before, after, committed] =
            [record.before.total(), record.after.total(), space.committed_regions() * REGION_BYTES]
                .map(|bytes| bytes >> 20);
        let (uptime, millis) = (self.started.elapsed().as_secs_f64(), record.time.as_secs_f64() * 1000.0);
        // A closed output must not stop the program.
        _ = writeln!(
            std::io::stdout(),
            "[{uptime:.3}s][info][gc] GC({number}) Pause {pause:?} ({cause}) {before}M->{after}M({committed}M) {millis:.3}ms"
        );
    }
}
