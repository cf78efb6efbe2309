//! The two ranges of addresses that images are built in and loaded to, and the allocator that knows of them.
//!
//! An image is built by the VM's ordinary code, whose allocations on that thread go to the region. So it is made of
//! ordinary Rust values. They must point only into the region: Vela's own statics and literals, and with them an empty
//! hash table, lie elsewhere in the next process.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::memory::low;

pub const REGION_BYTES: usize = (low::CACHE.end - low::CACHE.start) / 2;
/// Freed blocks up to this size are used again.
const SMALL_BYTES: usize = 1024;
const WORD: usize = size_of::<usize>();

/// How many threads are building an image, so that the others need not look at their own state.
static BUILDERS: AtomicUsize = AtomicUsize::new(0);

struct Builder {
    /// What is left of the region, if this thread is building in one.
    fresh: Cell<(usize, usize)>,
    /// The first free block of each size in words.
    free: [Cell<usize>; SMALL_BYTES / WORD + 1],
}

thread_local! {
    static BUILDER: Builder = const { Builder { fresh: Cell::new((0, 0)), free: [const { Cell::new(0) }; _] } };
}

/// Zeroed memory of the image, if this thread is building one and that has room.
#[inline]
pub fn redirected(bytes: usize, alignment: usize) -> Option<usize> {
    #[cold]
    fn take(builder: &Builder, words: usize, alignment: usize) -> Option<usize> {
        if let Some(list) = builder.free.get(words).filter(|list| list.get() != 0 && alignment <= WORD) {
            // SAFETY: a free block holds the address of the next, and zeros.
            return Some(list.replace(unsafe { (list.get() as *mut usize).replace(0) }));
        }
        let (next, end) = builder.fresh.get();
        let start = next.next_multiple_of(alignment);
        builder.fresh.set((if end == 0 { 0 } else { start + WORD * words }, end));
        (start + WORD * words <= end).then_some(start)
    }
    let words = || bytes.div_ceil(WORD).max(1);
    (BUILDERS.load(Relaxed) > 0).then(|| BUILDER.with(|builder| take(builder, words(), alignment)))?
}

/// The system's, but for memory of an image, which is not the system's to free.
struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: a block of a region is handed out once, or again after it was freed.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: passed on to the caller.
        redirected(layout.size(), layout.align()).map_or_else(|| unsafe { System.alloc(layout) }, |start| start as _)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        redirected(layout.size(), layout.align())
            .map_or_else(|| unsafe { System.alloc_zeroed(layout) }, |start| start as _)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !is_in_image(block) {
            // SAFETY: as above.
            return unsafe { System.dealloc(block, layout) };
        }
        BUILDER.with(|builder| {
            let ((next, end), words) = (builder.fresh.get(), layout.size().div_ceil(WORD));
            let is_own = (end.saturating_sub(REGION_BYTES)..next).contains(&(block as usize));
            if let Some(list) = builder.free.get(words).filter(|_| is_own) {
                // SAFETY: the block has so many words, and is not used any more.
                unsafe {
                    block.write_bytes(0, WORD * words);
                    block.cast::<usize>().write(list.replace(block as usize));
                }
            }
        })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe {
            if !is_in_image(block) {
                return System.realloc(block, layout, bytes);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(bytes));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

/// Before the VM exists, the addresses may be those of the host's own heap.
#[inline]
fn is_in_image(block: *mut u8) -> bool {
    low::CACHE.contains(&(block as usize)) && crate::boot::is_created()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Region(pub usize);

pub struct Image {
    pub memory: Range<usize>,
    pub root: usize,
}

impl Region {
    pub const BOTH: [Region; 2] = [Region(low::CACHE.start), Region(low::CACHE.start + REGION_BYTES)];

    pub fn other_than(taken: Option<Region>) -> Region {
        Region::BOTH[usize::from(taken == Some(Region::BOTH[0]))]
    }

    /// Runs `make`, which gives the address of the root. `None` if the region was too small. Whatever else of the VM's
    /// happened to be allocated meanwhile stays good, since a second image is built after the first.
    pub fn build(self, make: impl FnOnce() -> usize) -> Option<Image> {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let (start, end) = (NEXT.load(Relaxed).max(self.0), self.0 + REGION_BYTES);
        BUILDERS.fetch_add(1, Relaxed);
        BUILDER.with(|builder| builder.fresh.set((start, end)));
        let root = make();
        let (used, _) = BUILDER.with(|builder| {
            builder.free.iter().for_each(|list| list.set(0));
            builder.fresh.replace((0, 0))
        });
        BUILDERS.fetch_sub(1, Relaxed);
        NEXT.store(used.next_multiple_of(low::HUGE_PAGE_BYTES), Relaxed);
        (used <= end).then_some(Image { memory: start..used, root })
    }
}
