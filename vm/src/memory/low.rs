//! The address range below 2 GB that holds code, root slots and metadata, so that 32 bits can name any of them.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::ranges::Ranges;

/// Small enough for AArch64's direct branches to span.
pub const CODE: Range<usize> = 0x7700_0000..0x7f00_0000;
pub const CODE_INDEX: Range<usize> = 0x7600_0000..CODE.start;
pub const WEAK_ROOTS: Range<usize> = 0x7000_0000..CODE_INDEX.start;
pub const STRONG_ROOTS: Range<usize> = 0x6800_0000..WEAK_ROOTS.start;
/// For images of the start-up cache.
pub const CACHE: Range<usize> = 0x6000_0000..STRONG_ROOTS.start;
/// The largest of the small pages that a kernel may use.
const PAGE_BYTES: usize = 64 << 10;
pub const HUGE_PAGE_BYTES: usize = 2 << 20;
/// Metadata has what lies below, from here or from above the heap of a host program that is not position-independent.
const LOWEST: usize = 0x2000_0000;
const STEP: usize = 64 << 20;

static FREE: Mutex<Ranges> = Mutex::new(Ranges::new(0..0));
static METADATA_BYTES: AtomicUsize = AtomicUsize::new(0);

fn map(range: Range<usize>, protection: i32) -> std::io::Result<()> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
    let protection = protection | libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the call fails rather than replace a mapping.
    let start = unsafe { libc::mmap(range.start as *mut _, range.len(), protection, flags, -1, 0) } as usize;
    if start == range.start { Ok(()) } else { Err(std::io::Error::last_os_error()) }
}

/// Maps the whole range. Pages are committed as they are touched.
pub(crate) fn reserve() -> std::io::Result<()> {
    map(CODE, libc::PROT_EXEC)?;
    let mut start = LOWEST;
    while let Err(error) = map(start..CODE.start, 0) {
        start += STEP;
        if start >= CACHE.start {
            return Err(error);
        }
    }
    let metadata = start..CACHE.start;
    // SAFETY: the advice changes no contents, and may be refused.
    unsafe {
        libc::madvise(start as *mut _, metadata.len(), libc::MADV_HUGEPAGE);
        // A short program leaves half of the second huge page unused.
        libc::madvise((start + HUGE_PAGE_BYTES) as *mut _, HUGE_PAGE_BYTES, libc::MADV_NOHUGEPAGE);
    }
    METADATA_BYTES.store(metadata.len(), Relaxed);
    *FREE.lock() = Ranges::new(metadata);
    Ok(())
}

/// Commits a range that is about to be used from end to end, in huge pages as far as it fills them.
pub(crate) fn prepare_to_fill(range: Range<usize>) {
    let (whole, start) = (range.len() / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, range.start / PAGE_BYTES * PAGE_BYTES);
    // SAFETY: the advice changes no contents, and may be refused.
    unsafe {
        libc::madvise(start as *mut _, whole, libc::MADV_HUGEPAGE);
        libc::madvise(start as *mut _, range.end - start, libc::MADV_POPULATE_WRITE);
    }
}

/// How much metadata there is.
pub fn used_bytes() -> usize {
    FREE.lock().used()
}

/// Whether there is room for another class. What is left serves the classes that are already loaded.
pub(crate) fn has_room() -> bool {
    let most = METADATA_BYTES.load(Relaxed) / 4 * 3;
    used_bytes() < crate::vm().options.max_metadata_bytes.map_or(most, |limit| limit.min(most))
}

/// Zeroed metadata memory, aligned to 64 bytes.
pub(crate) fn take(bytes: usize) -> Range<usize> {
    FREE.lock().take(bytes).unwrap_or_else(|| crate::fatal("the space for class metadata is full"))
}

/// # Safety
/// [`take`] gave the range, and nothing uses it any more.
pub(crate) unsafe fn give_back(range: Range<usize>) {
    // SAFETY: the range is mapped, and the caller's alone.
    unsafe { (range.start as *mut u8).write_bytes(0, range.len()) };
    FREE.lock().give_back(range);
}

/// The 32-bit address of something in low memory.
pub fn address<T: ?Sized>(item: &T) -> u32 {
    std::ptr::from_ref(item).addr() as u32
}
