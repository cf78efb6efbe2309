//! Slots outside the heap that refer to objects: mirrors, constants, JNI's global references and the like.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
use vela_gc::{Object, Roots};
use vela_jit::abi::RootId;

use super::low;
use crate::{Handle, Mutator};

struct Table {
    range: Range<usize>,
    slots: Mutex<Slots>,
}

struct Slots {
    /// For each slot that has ever been used, whether the table reports it to the collector.
    listed: Vec<bool>,
    free: Vec<u32>,
}

static STRONG: Table = Table::new(low::STRONG_ROOTS);
static WEAK: Table = Table::new(low::WEAK_ROOTS);

impl Table {
    const fn new(range: Range<usize>) -> Table {
        Table { range, slots: Mutex::new(Slots { listed: Vec::new(), free: Vec::new() }) }
    }

    fn take(&self, value: Option<Handle>) -> Root {
        let Slots { listed, free } = &mut *self.slots.lock();
        let root = Root(RootId(free.pop().unwrap_or_else(|| {
            if 8 * listed.len() == self.range.len() {
                crate::fatal("too many global references");
            }
            listed.push(true);
            (self.range.start + 8 * (listed.len() - 1)) as u32
        })));
        listed[self.index(root)] = true;
        root.slot().store(Handle::address_of(value), Release);
        root
    }

    fn index(&self, root: Root) -> usize {
        (root.address() as usize - self.range.start) / 8
    }

    fn for_each(&self, mut visit: impl FnMut(*mut usize)) {
        let slots = self.slots.lock();
        self.range
            .clone()
            .step_by(8)
            .zip(&slots.listed)
            .filter(|(_, listed)| **listed)
            .for_each(|(slot, _)| visit(slot as _));
    }
}

/// A slot that the collector updates. A weak one is cleared when its object dies.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Root(pub RootId);

impl Root {
    pub fn strong(_: &Mutator, value: Option<Handle>) -> Root {
        STRONG.take(value)
    }

    pub fn weak(_: &Mutator, value: Option<Handle>) -> Root {
        WEAK.take(value)
    }

    /// A strong root, for a managed thread.
    pub(crate) fn allocate(value: Option<Handle>) -> Root {
        STRONG.take(value)
    }

    /// Leaves it to the caller to report this strong root to the collector.
    pub(crate) fn unlisted(self) -> Root {
        STRONG.slots.lock().listed[STRONG.index(self)] = false;
        self
    }

    /// The root at `address`, if that is in either table.
    #[inline]
    pub fn from_address(address: usize) -> Option<Root> {
        (low::STRONG_ROOTS.start..low::WEAK_ROOTS.end).contains(&address).then_some(Root(RootId(address as u32)))
    }

    #[inline]
    pub fn address(self) -> u32 {
        self.0.0
    }

    #[inline]
    pub fn is_weak(self) -> bool {
        low::WEAK_ROOTS.contains(&(self.address() as usize))
    }

    /// The object, until the next collection. That of a weak root may only be compared.
    pub fn object(self, _: &Mutator) -> Option<Object> {
        // SAFETY: the collector keeps the slot current. Acquire pairs with the release of `set`.
        unsafe { Object::from_address(self.slot().load(Acquire)) }
    }

    pub fn get(self, t: &Mutator) -> Option<Handle<'_>> {
        let object = self.object(t)?;
        if self.is_weak() {
            crate::vm().heap.keep_alive(object);
        }
        Some(t.handle(object))
    }

    pub fn set(self, _: &Mutator, value: Option<Handle>) {
        self.slot().store(Handle::address_of(value), Release);
    }

    /// Gives the slot back. Copies of this root must not be used again.
    pub fn free(self, t: &Mutator) {
        self.set(t, None);
        if self.is_weak() { &WEAK } else { &STRONG }.slots.lock().free.push(self.address());
    }

    pub(crate) fn slot(self) -> &'static AtomicUsize {
        // SAFETY: both tables are mapped for the life of the process.
        unsafe { AtomicUsize::from_ptr(self.address() as usize as *mut usize) }
    }
}

/// Reports both tables, with the world stopped.
pub(super) fn report(roots: &mut Roots) {
    // SAFETY: slots are written only by managed threads, and none runs.
    unsafe {
        STRONG.for_each(|slot| roots.strong(slot));
        WEAK.for_each(|slot| roots.weak(slot));
    }
}
