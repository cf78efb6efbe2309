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
    /// The end of the slots in use, and the free ones below it.
    slots: Mutex<(usize, Vec<u32>)>,
}

static STRONG: Table = Table::new(low::STRONG_ROOTS);
static WEAK: Table = Table::new(low::WEAK_ROOTS);

impl Table {
    const fn new(range: Range<usize>) -> Table {
        Table { slots: Mutex::new((range.start, Vec::new())), range }
    }

    fn take(&self, value: Option<Handle>) -> Root {
        let (top, free) = &mut *self.slots.lock();
        let root = Root(RootId(free.pop().unwrap_or_else(|| {
            if *top == self.range.end {
                crate::fatal("too many global references");
            }
            *top += 8;
            *top as u32 - 8
        })));
        root.slot().store(Handle::address_of(value), Release);
        root
    }

    fn slots(&self) -> impl Iterator<Item = *mut usize> {
        (self.range.start..self.slots.lock().0).step_by(8).map(|slot| slot as *mut usize)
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

    /// A strong root that holds null.
    pub fn empty() -> Root {
        STRONG.take(None)
    }

    /// The root at `address`, if that is in either table.
    pub fn from_address(address: usize) -> Option<Root> {
        (low::STRONG_ROOTS.start..low::WEAK_ROOTS.end).contains(&address).then_some(Root(RootId(address as u32)))
    }

    pub fn address(self) -> u32 {
        self.0.0
    }

    pub fn is_weak(self) -> bool {
        WEAK.range.contains(&(self.address() as usize))
    }

    /// The object, until the next collection.
    pub fn object(self, _: &Mutator) -> Option<Object> {
        // SAFETY: the collector keeps the slot current. Acquire pairs with the release of `set`.
        unsafe { Object::from_address(self.slot().load(Acquire)) }
    }

    pub fn get(self, t: &Mutator) -> Option<Handle<'_>> {
        self.object(t).map(|object| t.handle(object))
    }

    pub fn set(self, _: &Mutator, value: Option<Handle>) {
        self.slot().store(Handle::address_of(value), Release);
    }

    /// Gives the slot back. Copies of this root must not be used again.
    pub fn free(self, t: &Mutator) {
        self.set(t, None);
        if self.is_weak() { &WEAK } else { &STRONG }.slots.lock().1.push(self.address());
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
        STRONG.slots().for_each(|slot| roots.strong(slot));
        WEAK.slots().for_each(|slot| roots.weak(slot));
    }
}
