//! Thread-local allocation buffers.

use std::cell::Cell;

use crate::layout::placement;

/// Zeroed young memory, from `top` to `end`, that one thread allocates from without locking.
#[derive(Default, Debug)]
#[repr(C)]
pub struct Tlab {
    pub top: Cell<usize>,
    pub end: Cell<usize>,
    /// The bytes that this thread has taken from the heap, which also size its next buffer.
    pub(crate) taken: Cell<usize>,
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
        self.taken.set(self.allocated_bytes());
        self.top.set(0);
        self.end.set(0);
    }

    /// Readies the buffer for another thread, and returns how much this one allocated.
    pub fn reset(&self) -> usize {
        self.retire();
        self.taken.take()
    }

    /// How much the thread has allocated in its life.
    pub fn allocated_bytes(&self) -> usize {
        self.taken.get() - (self.end.get() - self.top.get())
    }
}
