//! The heap's memory: one reservation, cut into regions, with side tables.
//!
//! An ordinary object lies within one region. A large one has a run of regions to itself, and never moves. More
//! addresses are reserved than the heap may use, so that a run can be found although the regions in use are scattered.

mod bitmap;
mod cards;
mod mapping;

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};

use parking_lot::Mutex;

use crate::barrier::Encoding;
use crate::layout::placement;
pub(crate) use bitmap::{BLOCK_BYTES, Bitmap};
pub(crate) use cards::{CARD_BYTES, Cards};
pub(crate) use mapping::{Mapping, Table};

pub(crate) const REGION_SHIFT: u32 = 18;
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
    /// Holds new objects, or ones that survived young collections. It has gaps, so it cannot be walked.
    Young,
    YoungLarge,
    /// During a young collection: live objects stay, because the region is pinned.
    Retained,
    /// During a collection: live objects move.
    Evacuating,
}

struct Region {
    /// For the first region of a large object, the length of its run.
    run: AtomicU32,
    /// Whether the memory has been used, and so is neither zero nor uncommitted.
    touched: AtomicBool,
}

/// Region tables change under `lowest_free`'s lock, or in a collection, which a safepoint orders with everything else.
pub(crate) struct Space {
    memory: Mapping,
    pub encoding: Encoding,
    kinds: Table<AtomicU8>,
    regions: Table<Region>,
    /// How many regions may be in use at once.
    pub limit: usize,
    used: AtomicUsize,
    touched: AtomicUsize,
    /// No region from here up has ever been used.
    high_water: AtomicUsize,
    /// No region below this is free.
    lowest_free: Mutex<usize>,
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
            touched: zero(),
            high_water: zero(),
            lowest_free,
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

    #[inline]
    pub fn set_kind(&self, index: usize, kind: RegionKind) {
        self.kinds[index].store(kind as u8, Relaxed);
    }

    /// Every region that may be in use, with its kind.
    pub fn regions(&self) -> impl Iterator<Item = (usize, RegionKind)> {
        (0..self.high_water.load(Relaxed)).map(|index| (index, self.kind(index)))
    }

    pub fn used_regions(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn committed_regions(&self) -> usize {
        self.touched.load(Relaxed)
    }

    /// Takes the lowest run of `count` free regions, and tells which of its bytes may not be zero.
    pub fn take(&self, count: usize, kind: RegionKind) -> Option<(usize, Range<usize>)> {
        let mut lowest_free = self.lowest_free.lock();
        if self.used_regions() + count > self.limit {
            return None;
        }
        let is_free = |&index: &usize| self.kind(index) == RegionKind::Free;
        *lowest_free = (*lowest_free..self.kinds.len()).find(is_free)?;
        let mut length = 0;
        let last = (*lowest_free..self.kinds.len()).find(|index| {
            length = if is_free(index) { length + 1 } else { 0 };
            length == count
        })?;
        let first = last + 1 - count;
        let mut stale_end = first;
        for index in first..=last {
            self.set_kind(index, if index == first { kind } else { RegionKind::LargeTail });
            if self.regions[index].touched.swap(true, Relaxed) {
                stale_end = index + 1;
            } else {
                self.touched.fetch_add(1, Relaxed);
            }
        }
        self.regions[first].run.store(count as u32, Relaxed);
        self.used.fetch_add(count, Relaxed);
        self.high_water.fetch_max(last + 1, Relaxed);
        self.uncommit_beyond(self.limit);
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

    /// Returns the highest free regions to the kernel until no more than `keep` are committed. The caller excludes
    /// [`Space::take`].
    pub fn uncommit_beyond(&self, keep: usize) {
        let spare = |index: usize| self.kind(index) == RegionKind::Free && self.regions[index].touched.load(Relaxed);
        let mut end = self.high_water.load(Relaxed);
        while self.committed_regions() > keep {
            let Some(last) = (0..end).rfind(|&index| spare(index)) else { return };
            let excess = self.committed_regions() - keep;
            let count = (0..=last).rev().take(excess).take_while(|&index| spare(index)).count();
            end = last + 1 - count;
            (end..=last).for_each(|index| self.regions[index].touched.store(false, Relaxed));
            self.touched.fetch_sub(count, Relaxed);
            self.memory.discard(self.start_of(end)..self.start_of(last + 1));
        }
    }
}
