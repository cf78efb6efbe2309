//! The heap's memory: one reservation, cut into regions, with side tables.
//!
//! An ordinary object lies within one region. A large one has a run of regions to itself, and never moves. More
//! addresses are reserved than the heap may use, so that a run can be found although the regions in use are scattered.

mod bitmap;
mod cards;
mod forwarding;
mod mapping;
mod pager;

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};

use parking_lot::Mutex;

use crate::barrier::Encoding;
use crate::layout::placement;
pub(crate) use bitmap::{BLOCK_BYTES, Bitmap};
pub(crate) use cards::{CARD_BYTES, CLEAN, Cards, place_filler, walk};
pub(crate) use forwarding::Forwarding;
pub(crate) use mapping::{Mapping, Table, prefetch};

/// A region has `1 << REGION_SHIFT` bytes, and is aligned to that.
pub const REGION_SHIFT: u8 = 18;
pub(crate) const REGION_BYTES: usize = 1 << REGION_SHIFT;
/// Objects above this size are large.
pub(crate) const LARGE_BYTES: usize = REGION_BYTES / 2;

const GIGABYTE: usize = 1 << 30;
/// Addresses below are left to the VM's metadata and code.
const LOWEST_HEAP: usize = 2 * GIGABYTE;

/// The kinds that a young collection traces into come last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
#[repr(u8)]
pub(crate) enum RegionKind {
    Free,
    /// Filled with objects and fillers from start to end.
    Old,
    /// The first region of an old large object.
    OldLarge,
    /// A further region of a large object.
    LargeTail,
    /// An old region that G1 means to evacuate, and so remembers the references to.
    Candidate,
    /// Holds new objects, or ones that survived young collections.
    Young,
    YoungLarge,
    /// During a young collection: live objects stay, because the region is pinned.
    Retained,
    /// During a collection: live objects move.
    Evacuating,
}

impl RegionKind {
    /// Whether objects start in such a region.
    pub fn has_objects(self) -> bool {
        !matches!(self, RegionKind::Free | RegionKind::LargeTail)
    }

    pub fn is_large(self) -> bool {
        matches!(self, RegionKind::OldLarge | RegionKind::YoungLarge)
    }
}

struct Region {
    /// For the first region of a large object, the length of its run.
    run: AtomicU32,
    /// Whether the memory has been used, and so is neither zero nor uncommitted.
    touched: AtomicBool,
    /// For a candidate, which batch it is evacuated in, from 1 up.
    rank: AtomicU8,
}

/// Regions are taken and released under `lowest_free`'s lock. Otherwise only the collector changes them.
pub(crate) struct Space {
    memory: Mapping,
    pub encoding: Encoding,
    kinds: Table<AtomicU8>,
    regions: Table<Region>,
    /// How many regions may be in use at once.
    pub limit: usize,
    used: AtomicUsize,
    young: AtomicUsize,
    touched: AtomicUsize,
    /// No region from here up has ever been used.
    high_water: AtomicUsize,
    /// No region below this is free.
    lowest_free: Mutex<usize>,
    pager: pager::Pager,
}

impl Space {
    pub fn reserve(max_bytes: usize, wide: bool) -> Option<Space> {
        let limit = max_bytes.div_ceil(REGION_BYTES);
        let max_bytes = limit.checked_mul(REGION_BYTES)?;
        let roomy = max_bytes.checked_add((max_bytes / 2).next_multiple_of(REGION_BYTES))?;
        let below = |end: usize, bytes: usize| {
            let starts = (LOWEST_HEAP..end).step_by(GIGABYTE / 4);
            starts.take_while(|&start| bytes <= end - start).find_map(|start| Mapping::at(start, bytes))
        };
        let anywhere = |bytes| below(256 * GIGABYTE, bytes).or_else(|| Mapping::aligned(bytes, REGION_BYTES));
        let compressed = || {
            let unshifted = below(4 * GIGABYTE, roomy).map(|memory| (memory, Encoding::Compressed { shift: 0 }));
            let shifted = || below(32 * GIGABYTE, roomy).or_else(|| below(32 * GIGABYTE, max_bytes));
            unshifted.or_else(|| Some((shifted()?, Encoding::Compressed { shift: 3 })))
        };
        let (memory, encoding) = match if wide { None } else { compressed() } {
            Some(placed) => placed,
            None => (anywhere(roomy).or_else(|| anywhere(max_bytes))?, Encoding::Wide),
        };
        memory.prefer_huge_pages();
        let count = memory.range().len() >> REGION_SHIFT;
        // SAFETY: all zeros is a free, untouched region.
        let (kinds, regions) = unsafe { (Table::zeroed(count)?, Table::zeroed(count)?) };
        let zero = || AtomicUsize::new(0);
        let lowest_free = Mutex::new(0);
        Some(Space {
            memory,
            encoding,
            kinds,
            regions,
            limit,
            used: zero(),
            young: zero(),
            touched: zero(),
            high_water: zero(),
            lowest_free,
            pager: Default::default(),
        })
    }

    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.memory.range()
    }

    #[inline]
    pub fn index_of(&self, address: usize) -> usize {
        (address - self.range().start) >> REGION_SHIFT
    }

    #[inline]
    pub fn start_of(&self, index: usize) -> usize {
        self.range().start + (index << REGION_SHIFT)
    }

    #[inline]
    pub fn kind(&self, index: usize) -> RegionKind {
        // SAFETY: only `set_kind` writes the table, and zero is `Free`.
        unsafe { std::mem::transmute::<u8, RegionKind>(self.kinds[index].load(Relaxed)) }
    }

    /// The kind of the region that holds `address`, which is in the heap.
    #[inline]
    pub fn kind_at(&self, address: usize) -> RegionKind {
        self.kind(self.index_of(address))
    }

    /// The addresses of a region, or of the whole run that starts with it.
    pub fn extent(&self, index: usize) -> Range<usize> {
        self.start_of(index)..self.start_of(index + self.regions[index].run.load(Relaxed) as usize)
    }

    /// The object in a run of large regions.
    pub fn large_object(&self, index: usize) -> usize {
        placement(self.start_of(index), LARGE_BYTES)
    }

    /// Changes the kind of a region in use, or of the first of a run.
    pub fn set_kind(&self, index: usize, kind: RegionKind) {
        let run = self.regions[index].run.load(Relaxed) as usize;
        match (self.kind(index) >= RegionKind::Young, kind >= RegionKind::Young) {
            (false, true) => _ = self.young.fetch_add(run, Relaxed),
            (true, false) => _ = self.young.fetch_sub(run, Relaxed),
            _ => {}
        }
        self.kinds[index].store(kind as u8, Relaxed);
    }

    pub fn make_candidate(&self, index: usize, rank: u8) {
        self.regions[index].rank.store(rank, Relaxed);
        self.set_kind(index, RegionKind::Candidate);
    }

    /// The rank of the candidate that holds `address`.
    #[inline]
    pub fn rank_at(&self, address: usize) -> u8 {
        self.regions[self.index_of(address)].rank.load(Relaxed)
    }

    /// Every region that may be in use, with its kind.
    pub fn regions(&self) -> impl Iterator<Item = (usize, RegionKind)> {
        (0..self.high_water.load(Relaxed)).map(|index| (index, self.kind(index)))
    }

    /// The regions in which objects start.
    pub fn occupied(&self) -> impl Iterator<Item = (usize, RegionKind)> {
        self.regions().filter(|(_, kind)| kind.has_objects())
    }

    pub fn young_regions(&self) -> usize {
        self.young.load(Relaxed)
    }

    pub fn free_regions(&self) -> usize {
        self.limit - self.used_regions()
    }

    pub fn used_regions(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn committed_regions(&self) -> usize {
        self.touched.load(Relaxed)
    }

    /// Takes the lowest run of `count` free regions, and tells which of its bytes may not be zero.
    pub fn take(&self, count: usize, kind: RegionKind) -> Option<(usize, Range<usize>)> {
        self.take_from(0, count, kind)
    }

    /// The index after the lowest `count` free regions.
    pub fn past_free(&self, count: usize) -> usize {
        (0..self.kinds.len()).filter(|&index| self.kind(index) == RegionKind::Free).nth(count).unwrap_or(0)
    }

    /// The same as [`Space::take`], from the region `from` up.
    pub fn take_from(&self, from: usize, count: usize, kind: RegionKind) -> Option<(usize, Range<usize>)> {
        let mut lowest_free = self.lowest_free.lock();
        if self.used_regions() + count > self.limit {
            return None;
        }
        let is_free = |&index: &usize| self.kind(index) == RegionKind::Free;
        *lowest_free = (*lowest_free..self.kinds.len()).find(is_free)?;
        let mut length = 0;
        let last = (from.max(*lowest_free)..self.kinds.len()).find(|index| {
            length = if is_free(index) { length + 1 } else { 0 };
            length == count
        })?;
        let first = last + 1 - count;
        let mut stale_end = first;
        self.regions[first].run.store(count as u32, Relaxed);
        self.set_kind(first, kind);
        (first + 1..=last).for_each(|index| self.set_kind(index, RegionKind::LargeTail));
        for index in first..=last {
            if self.regions[index].touched.swap(true, Relaxed) {
                stale_end = index + 1;
            } else {
                self.touched.fetch_add(1, Relaxed);
            }
        }
        self.used.fetch_add(count, Relaxed);
        self.high_water.fetch_max(last + 1, Relaxed);
        self.uncommit_down_to(self.limit, usize::MAX);
        self.wake_pager();
        Some((first, self.start_of(first)..self.start_of(stale_end)))
    }

    /// Frees a region, or the whole run that starts with it.
    pub fn release(&self, first: usize) {
        let mut lowest_free = self.lowest_free.lock();
        let count = self.regions[first].run.load(Relaxed) as usize;
        (first..first + count).for_each(|index| self.set_kind(index, RegionKind::Free));
        self.used.fetch_sub(count, Relaxed);
        *lowest_free = first.min(*lowest_free);
    }

    /// Returns the highest free regions to the kernel until no more than `keep` are committed. It works in steps, so
    /// that a thread which allocates never waits for long.
    pub fn uncommit_beyond(&self, keep: usize) {
        const STEP: usize = 8;
        let mut end = usize::MAX;
        while self.committed_regions() > keep && end > 0 {
            let no_taking = self.lowest_free.lock();
            end = self.uncommit_down_to(keep.max(self.committed_regions().saturating_sub(STEP)), end);
            parking_lot::MutexGuard::unlock_fair(no_taking);
        }
    }

    /// Looks only below `end`, and returns where to go on. The caller holds the lock.
    fn uncommit_down_to(&self, keep: usize, end: usize) -> usize {
        let spare = |index: usize| self.kind(index) == RegionKind::Free && self.regions[index].touched.load(Relaxed);
        let mut end = self.high_water.load(Relaxed).min(end);
        while self.committed_regions() > keep {
            let Some(last) = (0..end).rfind(|&index| spare(index)) else { return 0 };
            let excess = self.committed_regions() - keep;
            let count = (0..=last).rev().take(excess).take_while(|&index| spare(index)).count();
            end = last + 1 - count;
            (end..=last).for_each(|index| self.regions[index].touched.store(false, Relaxed));
            self.touched.fetch_sub(count, Relaxed);
            self.memory.discard(self.start_of(end)..self.start_of(last + 1));
        }
        end
    }
}
