//! The address range below 2 GB that holds code, root slots and metadata, so that 32 bits can name any of them.

use std::ops::Range;

use parking_lot::Mutex;

use super::ranges::Ranges;

/// Small enough for AArch64's direct branches to span.
pub const CODE: Range<usize> = 0x2000_0000..0x2800_0000;
pub const CODE_INDEX: Range<usize> = 0x2800_0000..0x3000_0000;
pub const STRONG_ROOTS: Range<usize> = 0x3000_0000..0x3800_0000;
pub const WEAK_ROOTS: Range<usize> = 0x3800_0000..0x4000_0000;
const METADATA: Range<usize> = 0x4000_0000..0x8000_0000;

static FREE: Mutex<Ranges> = Mutex::new(Ranges::new(METADATA));

/// Maps the whole range. Pages are committed as they are touched.
pub(crate) fn reserve() -> std::io::Result<()> {
    let data = libc::PROT_READ | libc::PROT_WRITE;
    for (range, protection) in [(CODE, data | libc::PROT_EXEC), (CODE.end..METADATA.end, data)] {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: the call fails rather than replace a mapping.
        if unsafe { libc::mmap(range.start as *mut _, range.len(), protection, flags, -1, 0) } as usize != range.start {
            return Err(std::io::Error::last_os_error());
        }
    }
    // Start-up alone fills a thousand small pages of metadata, at a fault or two each.
    // SAFETY: the advice changes no contents, and may be refused.
    unsafe { libc::madvise(METADATA.start as *mut _, METADATA.len(), libc::MADV_HUGEPAGE) };
    Ok(())
}

/// How much metadata there is.
pub fn used_bytes() -> usize {
    FREE.lock().used()
}

/// Whether there is room for another class. What is left serves the classes that are already loaded.
pub(crate) fn has_room() -> bool {
    let most = METADATA.len() / 4 * 3;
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
