//! Mark bits: one for each word of the heap. They are all clear between collections.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Table;
use crate::layout::OBJECT_ALIGNMENT as WORD;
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
        Some(Bitmap { heap: heap.start, words: unsafe { Table::zeroed(heap.len() / BLOCK_BYTES)? } })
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

    /// Marks every word of `bytes` from `start`, and tells whether this thread was the first to.
    #[inline]
    pub fn mark(&self, start: usize, bytes: usize) -> bool {
        let ones = |count: usize| u64::MAX >> (64 - count);
        let (word, bit) = self.locate(start);
        let here = (bytes / WORD).min(64 - bit);
        if word.load(Relaxed) >> bit & 1 != 0 || word.fetch_or(ones(here) << bit, Relaxed) >> bit & 1 != 0 {
            return false;
        }
        let mut at = start + here * WORD;
        while at < start + bytes {
            self.locate(at).0.fetch_or(ones(((start + bytes - at) / WORD).min(64)), Relaxed);
            at += BLOCK_BYTES;
        }
        true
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
        std::iter::from_fn(move || {
            let address = self.next_marked(range.clone())?;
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
