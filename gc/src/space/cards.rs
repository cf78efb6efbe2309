//! The card table, and the table that finds the first object of a card in an old region.
//!
//! Only the cards of old regions mean anything. Young regions have rank 0, and G1's candidates ranks from 1 up; a card
//! holds no more than the lowest rank that its slots refer into. So one table is the remembered set of the young
//! generation and of every batch of candidates. Outside pauses cards only ever go down.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16};

use super::{Mapping, REGION_BYTES, Table};
use crate::barrier::{CARD_SHIFT, DIRTY};
use crate::layout::OBJECT_ALIGNMENT;
use crate::object::Object;

pub(crate) const CARD_BYTES: usize = 1 << CARD_SHIFT;
pub(crate) const CLEAN: u8 = 0xff;
/// The VM's own reservation starts here.
const METADATA: usize = 0x2000_0000;

pub(crate) struct Cards {
    _memory: Mapping,
    /// The card of `address` is at `base + (address >> CARD_SHIFT)`.
    pub base: usize,
    heap: usize,
    /// For each card, where in its region the object that covers its first byte starts, in words.
    starts: Table<AtomicU16>,
}

impl Cards {
    /// Tries for the place where `base` is 0, which saves every barrier an addition and a register.
    pub fn new(heap: Range<usize>) -> Option<Cards> {
        let (first, count) = (heap.start >> CARD_SHIFT, heap.len() >> CARD_SHIFT);
        // A barrier may read a whole word.
        let bytes = count + size_of::<u32>();
        let unbiased = (first + bytes <= METADATA).then(|| Mapping::at(first, bytes)).flatten();
        let memory = unbiased.or_else(|| Mapping::anywhere(bytes))?;
        // SAFETY: zero is a valid integer.
        let starts = unsafe { Table::zeroed(count)? };
        Some(Cards { base: memory.range().start.wrapping_sub(first), _memory: memory, heap: heap.start, starts })
    }

    #[inline]
    fn card(&self, address: usize) -> &AtomicU8 {
        // SAFETY: callers pass addresses in the heap, all of which the table covers.
        unsafe { AtomicU8::from_ptr(self.base.wrapping_add(address >> CARD_SHIFT) as *mut u8) }
    }

    #[inline]
    pub fn dirty(&self, slot: usize) {
        self.card(slot).store(DIRTY, Relaxed);
    }

    /// Notes that the slot refers into a candidate.
    #[inline]
    pub fn remember(&self, slot: usize, rank: u8) {
        if self.rank(slot) > rank {
            self.card(slot).fetch_min(rank, Relaxed);
        }
    }

    #[inline]
    pub fn rank(&self, slot: usize) -> u8 {
        self.card(slot).load(Relaxed)
    }

    /// Cleans the cards of `range`, which no other thread is using.
    pub fn clean(&self, range: Range<usize>) {
        // SAFETY: the table covers the range, and the caller has it to itself.
        unsafe { self.card(range.start).as_ptr().write_bytes(CLEAN, range.len() >> CARD_SHIFT) };
    }

    /// Cleans each run of cards up to `rank` in `range` (whole cards, which no other thread is using), then visits it.
    #[inline]
    pub fn take(&self, range: Range<usize>, rank: u8, mut visit: impl FnMut(Range<usize>)) {
        const GROUP: usize = 32;
        let mut at = range.start;
        while at < range.end {
            // SAFETY: the group is inside the range, which the caller has to itself.
            let group = || unsafe { self.card(at).as_ptr().cast::<[u8; GROUP]>().read() };
            let group_is_clean = || !group().iter().fold(false, |any, &card| any | (card <= rank));
            if at.is_multiple_of(GROUP * CARD_BYTES) && at + GROUP * CARD_BYTES <= range.end && group_is_clean() {
                at += GROUP * CARD_BYTES;
            } else if self.rank(at) <= rank {
                let start = at;
                at = (start..range.end).step_by(CARD_BYTES).find(|&card| self.rank(card) > rank).unwrap_or(range.end);
                self.clean(start..at);
                visit(start..at);
            } else {
                at += CARD_BYTES;
            }
        }
    }

    /// Notes an object or filler that was placed in an old region.
    #[inline]
    pub fn record(&self, start: usize, bytes: usize) {
        let word = (start % REGION_BYTES / OBJECT_ALIGNMENT) as u16;
        let mut card = start.next_multiple_of(CARD_BYTES);
        while card < start + bytes {
            self.starts[(card - self.heap) >> CARD_SHIFT].store(word, Relaxed);
            card += CARD_BYTES;
        }
    }

    /// Turns a gap in an old region into a filler.
    pub fn fill(&self, gap: Range<usize>) {
        if !gap.is_empty() {
            self.record(gap.start, gap.len());
            place_filler(gap);
        }
    }

    /// Calls `visit` with each object of an old region that overlaps `range`, which starts on a card.
    #[inline]
    pub fn objects_in(&self, range: Range<usize>, visit: impl FnMut(Object)) {
        walk(self.covering(range.start)..range.end, visit);
    }

    /// The object or filler that covers the first byte of a card in an old region.
    #[inline]
    pub fn covering(&self, card: usize) -> usize {
        let word = self.starts[(card - self.heap) >> CARD_SHIFT].load(Relaxed);
        card - card % REGION_BYTES + usize::from(word) * OBJECT_ALIGNMENT
    }
}

/// Makes a gap in the heap walkable, by a header with no class that has the gap's size as its state word.
#[inline]
pub(crate) fn place_filler(gap: Range<usize>) {
    if !gap.is_empty() {
        // SAFETY: the gap is aligned memory of the heap that holds no live object.
        unsafe { (gap.start as *mut u64).write((gap.len() as u64) << 32) };
    }
}

/// Calls `visit` with each object that starts in `range`, which is a sequence of objects, fillers and zero words.
#[inline]
pub(crate) fn walk(range: Range<usize>, mut visit: impl FnMut(Object)) {
    let mut at = range.start;
    while at < range.end {
        // SAFETY: objects and fillers both have headers.
        let object = unsafe { Object::at(at) };
        if object.class_word() == 0 {
            at += (object.state().load(Relaxed) as usize).max(OBJECT_ALIGNMENT);
        } else {
            at += object.size();
            visit(object);
        }
    }
}
