//! Anonymous memory that costs nothing until it is touched.

use std::marker::PhantomData;
use std::ops::{Deref, Range};

/// A private, zeroed, writable mapping with no swap reserved for it.
pub(crate) struct Mapping {
    start: usize,
    bytes: usize,
}

impl Mapping {
    /// Maps exactly at `start`, if nothing is there.
    pub fn at(start: usize, bytes: usize) -> Option<Mapping> {
        // Kernels and emulators that ignore the flag take the address as a hint.
        Mapping::new(start, bytes, libc::MAP_FIXED_NOREPLACE).filter(|mapping| mapping.start == start)
    }

    pub fn anywhere(bytes: usize) -> Option<Mapping> {
        Mapping::new(0, bytes, 0)
    }

    pub fn aligned(bytes: usize, alignment: usize) -> Option<Mapping> {
        let start = Mapping::anywhere(bytes.checked_add(alignment)?)?.start.next_multiple_of(alignment);
        Mapping::at(start, bytes)
    }

    fn new(start: usize, bytes: usize, flags: i32) -> Option<Mapping> {
        let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: no flag lets the call replace an existing mapping.
        let start = unsafe { libc::mmap(start as *mut _, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        (start != libc::MAP_FAILED).then(|| Mapping { start: start as usize, bytes })
    }

    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.bytes
    }

    pub fn prefer_huge_pages(&self) {
        // SAFETY: the advice changes no contents. A kernel without huge pages refuses it, which is harmless.
        unsafe { libc::madvise(self.start as *mut _, self.bytes, libc::MADV_HUGEPAGE) };
    }

    /// Has the kernel commit whole pages now.
    pub fn populate(&self, range: Range<usize>) {
        // SAFETY: the advice changes no contents. A kernel before 5.14 refuses it, and commits on first touch as ever.
        unsafe { libc::madvise(range.start as *mut _, range.len(), libc::MADV_POPULATE_WRITE) };
    }

    /// Gives whole pages back to the kernel. They read as zeros afterwards.
    pub fn discard(&self, range: Range<usize>) {
        assert!(self.start <= range.start && range.end <= self.start + self.bytes);
        // SAFETY: the range is inside this mapping, whose users hold no Rust reference to plain data in it.
        if unsafe { libc::madvise(range.start as *mut _, range.len(), libc::MADV_DONTNEED) } != 0 {
            // SAFETY: as above. Locked memory cannot be discarded, but must still be zero.
            unsafe { (range.start as *mut u8).write_bytes(0, range.len()) };
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping's only owner.
        unsafe { libc::munmap(self.start as *mut _, self.bytes) };
    }
}

/// A slice in a mapping of its own.
pub(crate) struct Table<T> {
    memory: Mapping,
    length: usize,
    element: PhantomData<T>,
}

impl<T> Table<T> {
    /// # Safety
    /// All zeros is a valid `T`.
    pub unsafe fn zeroed(length: usize) -> Option<Table<T>> {
        Some(Table { memory: Mapping::anywhere(length * size_of::<T>())?, length, element: PhantomData })
    }

    /// For a table that is read all over, and is not touched before the first full trace.
    pub fn in_huge_pages(self) -> Table<T> {
        self.memory.prefer_huge_pages();
        self
    }
}

impl<T> Deref for Table<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is page-aligned and holds `length` valid elements.
        unsafe { std::slice::from_raw_parts(self.memory.start as *const T, self.length) }
    }
}

#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    // SAFETY: a prefetch has no effect on the program, whatever the address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address as *const i8);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}
