//! Mark bits: one for each word of the heap. They are all clear between collections.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Table, prefetch};
use crate::layout::{CACHE_LINE, OBJECT_ALIGNMENT as WORD};
use crate::object::Object;

/// The heap that one word of the bitmap covers.
pub(crate) const BLOCK_BYTES: usize = 64 * WORD;

pub(crate) struct Bitmap {
    heap: usize,
    words: Table<AtomicU64>,
}

impl Bitmap {
    pub fn new(heap: Range<usize>) -> Option<Bitmap> {
        // SAFETY: zero is a valid integer.
        Some(Bitmap { heap: heap.start, words: unsafe { Table::zeroed(heap.len() / BLOCK_BYTES)? }.in_huge_pages() })
    }

    /// The number of the block that holds `address`.
    #[inline]
    pub fn block(&self, address: usize) -> usize {
        (address - self.heap) / BLOCK_BYTES
    }

    #[inline]
    fn locate(&self, address: usize) -> (&AtomicU64, usize) {
        (&self.words[self.block(address)], address % BLOCK_BYTES / WORD)
    }

    #[inline]
    pub fn is_marked(&self, address: usize) -> bool {
        let (word, bit) = self.locate(address);
        word.load(Relaxed) >> bit & 1 != 0
    }

    /// Marks every word of `bytes` from `start`, and tells whether this thread was the first to. If no other thread
    /// marks, it need not be `atomic`.
    #[inline]
    pub fn mark(&self, start: usize, bytes: usize, atomic: bool) -> bool {
        let ones = |count: usize| u64::MAX >> (64 - count);
        let set = |word: &AtomicU64, bits: u64| {
            if atomic {
                return word.fetch_or(bits, Relaxed);
            }
            let before = word.load(Relaxed);
            word.store(before | bits, Relaxed);
            before
        };
        let (word, bit) = self.locate(start);
        let here = (bytes / WORD).min(64 - bit);
        if word.load(Relaxed) >> bit & 1 != 0 || set(word, ones(here) << bit) >> bit & 1 != 0 {
            return false;
        }
        let mut at = start + here * WORD;
        while at < start + bytes {
            set(self.locate(at).0, ones(((start + bytes - at) / WORD).min(64)));
            at += BLOCK_BYTES;
        }
        true
    }

    /// Starts to fetch what is marked in the block a little way after `address`. A walk from
    /// object to object would otherwise wait for each header in turn.
    #[inline(always)]
    fn prefetch_ahead(&self, address: usize) {
        const AHEAD: usize = 4;
        let block = address - address % BLOCK_BYTES + AHEAD * BLOCK_BYTES;
        let bits = self.words.get(self.block(block)).map_or(0, |word| word.load(Relaxed));
        // An object that follows a gap starts on these.
        let mut starts = bits & !(bits << 1) | bits & 1 << 32;
        while starts != 0 {
            let start = block + starts.trailing_zeros() as usize * WORD;
            (0..2).for_each(|line| prefetch(start + line * CACHE_LINE));
            starts &= starts - 1;
        }
    }

    /// The marked bytes before `address` in its block.
    #[inline]
    pub fn marked_before(&self, address: usize) -> usize {
        let (word, bit) = self.locate(address);
        (word.load(Relaxed) & !(u64::MAX << bit)).count_ones() as usize * WORD
    }

    /// The first marked address in `range`, which ends on a block.
    #[inline]
    pub fn next_marked(&self, range: Range<usize>) -> Option<usize> {
        let mut at = range.start;
        while at < range.end {
            let (word, bit) = self.locate(at);
            match word.load(Relaxed) >> bit {
                0 => at += (64 - bit) * WORD,
                bits => return Some(at + bits.trailing_zeros() as usize * WORD),
            }
        }
        None
    }

    /// The address and size of each marked object in `range`, which does not start inside one. Each may be moved once
    /// it has been yielded.
    #[inline]
    pub fn objects(&self, mut range: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        let mut block = 0;
        std::iter::from_fn(move || {
            let address = self.next_marked(range.clone())?;
            if address / BLOCK_BYTES != std::mem::replace(&mut block, address / BLOCK_BYTES) {
                self.prefetch_ahead(address);
            }
            // SAFETY: a marked word that follows an object or an unmarked word starts an object.
            let bytes = unsafe { Object::at(address) }.size();
            range.start = address + bytes;
            Some((address, bytes))
        })
    }

    pub fn marked_bytes(&self, blocks: Range<usize>) -> usize {
        self.words_of(blocks).iter().map(|word| word.load(Relaxed).count_ones() as usize * WORD).sum()
    }

    pub fn clear(&self, blocks: Range<usize>) {
        // Reading first leaves pages that were never marked uncommitted.
        self.words_of(blocks).iter().filter(|word| word.load(Relaxed) != 0).for_each(|word| word.store(0, Relaxed));
    }

    fn words_of(&self, blocks: Range<usize>) -> &[AtomicU64] {
        &self.words[self.block(blocks.start)..self.block(blocks.end)]
    }
}
