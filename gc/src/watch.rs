//! What the threads of the program share with a concurrent collector: the slow paths of [`Hook`]s.

use std::ops::Range;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::barrier::{Encoding, Hook, REGION_SHIFT, Watcher};
use crate::host::ReferenceLayout;
use crate::log::Log;
use crate::plan::scan::Slots;
use crate::space::{Forwarding, Table};

pub(crate) struct Watch {
    slots: Slots,
    /// The bits of the armed hooks.
    armed: AtomicU8,
    /// See [`Watcher::regions`].
    regions: Table<AtomicU8>,
    pub forwarding: Forwarding,
    pub log: Log,
}

impl Watch {
    pub fn new(heap: Range<usize>, encoding: Encoding) -> Option<Box<Watch>> {
        Some(Box::new(Watch {
            slots: Slots { encoding, layout: ReferenceLayout::default() },
            armed: AtomicU8::new(0),
            // SAFETY: zero is a valid integer.
            regions: unsafe { Table::zeroed(heap.end >> REGION_SHIFT)? },
            forwarding: Forwarding::new(heap)?,
            log: Log::new(),
        }))
    }

    pub fn watcher(&self) -> Watcher {
        Watcher { state: std::ptr::from_ref(self) as usize, regions: self.regions.as_ptr() as usize }
    }

    /// # Safety
    /// `state` is the [`Watcher::state`] of a heap that lasts while the result is used.
    #[inline]
    pub unsafe fn at<'a>(state: usize) -> &'a Watch {
        // SAFETY: passed on to the caller.
        unsafe { &*(state as *const Watch) }
    }

    #[inline]
    pub fn is_armed(&self, hook: Hook) -> bool {
        self.armed.load(Relaxed) & hook.bit() != 0
    }

    /// Arms one hook, or none. The world is stopped.
    pub fn arm(&self, hook: Option<Hook>) {
        self.armed.store(hook.map_or(0, Hook::bit), Relaxed);
    }

    /// Whether the hook acts on the object at `address`, which may be null.
    #[inline(always)]
    pub fn covers(&self, hook: Hook, address: usize) -> bool {
        self.regions[address >> REGION_SHIFT].load(Relaxed) & hook.bit() != 0
    }

    /// Chooses the one hook, if any, that acts on the region at `start`. No hook that this changes is armed.
    pub fn cover(&self, start: usize, hook: Option<Hook>) {
        self.regions[start >> REGION_SHIFT].store(hook.map_or(0, Hook::bit), Relaxed);
    }

    /// Whether the object is in the snapshot that is being marked, and has not been marked.
    #[inline(always)]
    pub fn is_unmarked(&self, address: usize) -> bool {
        self.covers(Hook::Log, address) && !self.forwarding.marks.is_marked(address)
    }

    #[inline(never)]
    pub fn run(&self, hook: Hook, first: usize, last: usize) {
        let slots = (first..=last).step_by(self.slots.encoding.bytes());
        match hook {
            Hook::Log => self.keep(slots.map(|slot| self.slots.load(slot))),
            Hook::Heal => slots.for_each(|slot| self.heal(slot, |address| self.forwarding.relocate(address))),
        }
    }

    /// Points the slot at its object's new address, if that moves and no thread has stored to the slot meanwhile.
    #[inline(always)]
    pub fn heal(&self, slot: usize, moved: impl FnOnce(usize) -> usize) {
        let address = self.slots.load(slot);
        if self.covers(Hook::Heal, address) {
            self.slots.replace(slot, address, moved(address));
        }
    }

    /// Has the marker keep the objects.
    #[inline]
    pub fn keep(&self, addresses: impl Iterator<Item = usize>) {
        self.log
            .extend(addresses.filter(|&address| self.covers(Hook::Log, address)), |address| self.is_unmarked(address));
    }
}
