//! The address range below 2 GB that holds code, root slots and metadata, so that 32 bits can name any of them.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Small enough for AArch64's direct branches to span.
pub const CODE: Range<usize> = 0x2000_0000..0x2800_0000;
pub const CODE_INDEX: Range<usize> = 0x2800_0000..0x3000_0000;
pub const STRONG_ROOTS: Range<usize> = 0x3000_0000..0x3800_0000;
pub const WEAK_ROOTS: Range<usize> = 0x3800_0000..0x4000_0000;
const METADATA: Range<usize> = 0x4000_0000..0x8000_0000;

static METADATA_TOP: AtomicUsize = AtomicUsize::new(METADATA.start);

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
    Ok(())
}

/// Whether there is room for another class. What is left serves the classes that are already loaded.
pub(crate) fn has_room() -> bool {
    METADATA_TOP.load(Relaxed) < METADATA.end - METADATA.len() / 4
}

pub fn used_bytes() -> usize {
    METADATA_TOP.load(Relaxed) - METADATA.start
}

/// The address of zeroed metadata memory.
pub fn allocate(bytes: usize, alignment: usize) -> usize {
    let bump = |top: usize| Some(top.next_multiple_of(alignment) + bytes).filter(|&end| end <= METADATA.end);
    match METADATA_TOP.fetch_update(Relaxed, Relaxed, bump) {
        Ok(top) => top.next_multiple_of(alignment),
        Err(_) => crate::fatal("the space for class metadata is full"),
    }
}

pub fn leak<T>(value: T) -> &'static T {
    &leak_all([value].into_iter())[0]
}

pub fn leak_all<T>(values: impl ExactSizeIterator<Item = T>) -> &'static [T] {
    let room = values.len();
    let start = allocate(room * size_of::<T>(), align_of::<T>()) as *mut T;
    // SAFETY: the memory is fresh, aligned and never reused, and exactly the counted elements are written.
    unsafe {
        let written = values.take(room).enumerate().map(|(index, value)| start.add(index).write(value)).count();
        std::slice::from_raw_parts(start, written)
    }
}

/// The 32-bit address of something in low memory.
pub fn address<T: ?Sized>(item: &T) -> u32 {
    std::ptr::from_ref(item).addr() as u32
}
