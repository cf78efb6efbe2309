//! Where marked objects go, kept outside the heap, after Kermany and Petrank's Compressor (2006).
//!
//! The objects that start in one block of the bitmap move as a group. An object's new address is its block's
//! destination plus the marked bytes before it in the block, so headers are left alone and order is kept.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{BLOCK_BYTES, Bitmap, Table};
use crate::layout::{OBJECT_ALIGNMENT as WORD, placement};

/// An entry holds the destination, with the state of the group's copy below it and its first word's index above.
const COPYING: usize = 1;
const COPIED: usize = 2;
const FIRST_SHIFT: u32 = 56;
const DESTINATION: usize = (1 << FIRST_SHIFT) - WORD;

pub(crate) struct Forwarding {
    pub marks: Bitmap,
    /// For each block, where its first marked word would go, had that moved with the block's group.
    entries: Table<AtomicUsize>,
}

impl Forwarding {
    pub fn new(heap: Range<usize>) -> Option<Forwarding> {
        // SAFETY: zero is a valid integer.
        let entries = unsafe { Table::zeroed(heap.len() / BLOCK_BYTES)? }.in_huge_pages();
        Some(Forwarding { marks: Bitmap::new(heap)?, entries })
    }

    /// Places the marked objects of `region` in `room`, and then in each `next_room`. If they `slide`, none is placed
    /// above where it is. `None` if there is no more room.
    pub fn plan(
        &self,
        region: Range<usize>,
        room: &mut Range<usize>,
        slide: bool,
        mut next_room: impl FnMut() -> Option<Range<usize>>,
    ) -> Option<()> {
        let mut live = self.marks.objects(region).peekable();
        while let Some((first, mut last_bytes)) = live.next() {
            let mut before_last = 0;
            while let Some((_, bytes)) = live.next_if(|(next, _)| next / BLOCK_BYTES == first / BLOCK_BYTES) {
                before_last += std::mem::replace(&mut last_bytes, bytes);
            }
            let bytes = before_last + last_bytes;
            if room.len() < bytes {
                *room = next_room()?;
            }
            // Only a group's last object can be long enough to want a cache line.
            let padded = placement(room.start + before_last, last_bytes) - before_last;
            let start = if (padded <= first || !slide) && padded + bytes <= room.end { padded } else { room.start };
            let entry = (start - self.marks.marked_before(first)) | (first % BLOCK_BYTES / WORD) << FIRST_SHIFT;
            self.entries[self.marks.block(first)].store(entry, Relaxed);
            room.start = start + bytes;
        }
        Some(())
    }

    /// The new address of a marked object in a region that was planned.
    #[inline(always)]
    pub fn forward(&self, address: usize) -> usize {
        (self.entries[self.marks.block(address)].load(Relaxed) & DESTINATION) + self.marks.marked_before(address)
    }

    /// The same, once the object is there. Any thread may be the one to copy its group; the others wait for that.
    #[inline]
    pub fn relocate(&self, address: usize) -> usize {
        let entry = &self.entries[self.marks.block(address)];
        // Acquire pairs with the release that ends the copy.
        if entry.load(Acquire) & COPIED == 0 {
            self.copy_group(entry, address - address % BLOCK_BYTES);
        }
        self.forward(address)
    }

    fn copy_group(&self, entry: &AtomicUsize, block: usize) {
        const SPINS: u32 = 100;
        let before = entry.fetch_or(COPYING, Relaxed);
        if before & COPYING != 0 {
            let waiting = (0..).take_while(|_| entry.load(Acquire) & COPIED == 0);
            return waiting
                .for_each(|turn| if turn < SPINS { std::hint::spin_loop() } else { std::thread::yield_now() });
        }
        let first = block + (before >> FIRST_SHIFT) * WORD;
        let mut to = self.forward(first);
        for (from, bytes) in self.marks.objects(first..block + BLOCK_BYTES) {
            // SAFETY: the room is this group's, and no thread writes to an object that is to move.
            unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) };
            to += bytes;
        }
        entry.store(before | COPYING | COPIED, Release);
    }

    /// Copies every group of a region that was planned.
    pub fn relocate_all(&self, region: Range<usize>) {
        let mut copied = 0;
        for (address, _) in self.marks.objects(region) {
            if std::mem::replace(&mut copied, address / BLOCK_BYTES) != address / BLOCK_BYTES {
                self.relocate(address);
            }
        }
    }
}
