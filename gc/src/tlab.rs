//! Thread-local allocation buffers.

use std::cell::Cell;
use std::ops::Range;

use crate::layout::{CACHE_LINE, ZEROED_AHEAD, placement};
use crate::space::{LARGE_BYTES, place_filler};

/// The sizes of buffers. Only a thread that has allocated much since the last pause gets a larger one.
const USUAL_BYTES: Range<usize> = 2048..32 * 1024;

/// Zeroed young memory, from `top` to `end`, that one thread allocates from without locking.
#[derive(Default, Debug)]
#[repr(C)]
pub struct Tlab {
    pub top: Cell<usize>,
    pub end: Cell<usize>,
    /// The memory from `end` to here is the thread's too, but is a filler that has yet to be zeroed.
    reserved: Cell<usize>,
    /// The bytes that this thread has taken from the heap, and what that was at the last pause.
    taken: Cell<usize>,
    taken_before: Cell<usize>,
}

impl Tlab {
    /// The address of `bytes` (a multiple of 8) of zeroed memory, or `None` if [`Heap::allocate`](crate::Heap::allocate)
    /// must be asked.
    #[inline]
    pub fn allocate(&self, bytes: usize) -> Option<usize> {
        let start = placement(self.top.get(), bytes);
        (start + bytes <= self.end.get()).then(|| {
            self.top.set(start + bytes);
            start
        })
    }

    /// Gives up the rest of the buffer. Every thread's must be retired before a collection.
    #[inline]
    pub fn retire(&self) {
        self.open(0..0, false);
        self.taken_before.set(self.taken.get());
    }

    /// The size of the next buffer, or 0 if too much is left of this one. No large object fits in it.
    pub(crate) fn next_bytes(&self) -> usize {
        let usual = (self.taken.get() / 8).clamp(USUAL_BYTES.start, USUAL_BYTES.end);
        let bytes = ((self.taken.get() - self.taken_before.get()) / 16).clamp(usual, LARGE_BYTES) & !(CACHE_LINE - 1);
        if self.reserved.get() - self.top.get() <= bytes / 8 { bytes } else { 0 }
    }

    /// Gives up the rest of the buffer for another. One that `is_stale` is zeroed a piece at a time, as it is needed.
    pub(crate) fn open(&self, buffer: Range<usize>, is_stale: bool) {
        let zeroed = if is_stale { buffer.start } else { buffer.end };
        self.taken.set(self.allocated_bytes() + (zeroed - buffer.start));
        self.top.set(buffer.start);
        self.end.set(zeroed);
        self.reserved.set(buffer.end);
        self.zero_up_to(buffer.start + ZEROED_AHEAD);
    }

    /// Allocates in the part that has yet to be zeroed, if there is room.
    pub(crate) fn extend(&self, bytes: usize) -> Option<usize> {
        let end = placement(self.top.get(), bytes) + bytes;
        (end <= self.reserved.get()).then(|| self.zero_up_to(end + ZEROED_AHEAD))?;
        self.allocate(bytes)
    }

    fn zero_up_to(&self, end: usize) {
        let piece = self.end.get()..end.clamp(self.end.get(), self.reserved.get());
        place_filler(piece.end..self.reserved.get());
        self.end.set(piece.end);
        self.count(piece.len());
        zero(piece);
    }

    /// Counts memory that the thread has taken.
    pub(crate) fn count(&self, bytes: usize) {
        self.taken.set(self.taken.get() + bytes);
    }

    /// Readies the buffer for another thread, and returns how much this one allocated.
    pub fn reset(&self) -> usize {
        self.retire();
        self.taken_before.take();
        self.taken.take()
    }

    /// How much the thread has allocated in its life.
    pub fn allocated_bytes(&self) -> usize {
        self.taken.get() - (self.end.get() - self.top.get())
    }
}

pub(crate) fn zero(range: Range<usize>) {
    if !range.is_empty() {
        // SAFETY: the range was taken from the heap, and nobody else has it.
        unsafe { (range.start as *mut u8).write_bytes(0, range.len()) };
    }
}
