//! How collectors find and rewrite the references of an object.
//!
//! Throughout the plan, an address that comes out of a root or a slot is trusted to be an object's.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use crate::barrier::Encoding;
use crate::host::ReferenceLayout;
use crate::object::Object;
use crate::shape::{Shape, ShapeKind};

/// The low bits of a root, which belong to the VM.
const ROOT_TAG: usize = 7;

/// Reads and writes reference slots, with no barrier.
#[derive(Clone, Copy)]
pub(crate) struct Slots {
    pub encoding: Encoding,
    pub layout: ReferenceLayout,
}

impl Slots {
    #[inline(always)]
    pub fn load(self, slot: usize) -> usize {
        // SAFETY: slots are computed from live objects and their shapes.
        unsafe {
            match self.encoding {
                Encoding::Compressed { shift } => {
                    (AtomicU32::from_ptr(slot as *mut u32).load(Relaxed) as usize) << shift
                }
                Encoding::Wide => AtomicUsize::from_ptr(slot as *mut usize).load(Relaxed),
            }
        }
    }

    #[inline(always)]
    pub fn store(self, slot: usize, address: usize) {
        // SAFETY: as for `load`.
        unsafe {
            match self.encoding {
                Encoding::Compressed { shift } => {
                    AtomicU32::from_ptr(slot as *mut u32).store((address >> shift) as u32, Relaxed)
                }
                Encoding::Wide => AtomicUsize::from_ptr(slot as *mut usize).store(address, Relaxed),
            }
        }
    }

    /// Stores `new` if the slot still holds `old`. Release publishes a copy to threads that depend on its address.
    #[inline(always)]
    pub fn replace(self, slot: usize, old: usize, new: usize) {
        // SAFETY: as for `load`.
        unsafe {
            match self.encoding {
                Encoding::Compressed { shift } => {
                    let (old, new) = ((old >> shift) as u32, (new >> shift) as u32);
                    _ = AtomicU32::from_ptr(slot as *mut u32).compare_exchange(old, new, Release, Relaxed);
                }
                Encoding::Wide => {
                    _ = AtomicUsize::from_ptr(slot as *mut usize).compare_exchange(old, new, Release, Relaxed)
                }
            }
        }
    }

    #[inline(always)]
    pub fn referent(self, reference: usize) -> usize {
        reference + self.layout.referent as usize
    }

    /// The addresses that the elements of an array of references span.
    #[inline(always)]
    pub fn elements(self, array: Object) -> Range<usize> {
        array.elements()..array.elements() + ((array.length() as usize) << self.encoding.element_shift())
    }

    #[inline(always)]
    pub fn each_in(self, range: Range<usize>, mut visit: impl FnMut(usize)) {
        let mut slot = range.start;
        while slot < range.end {
            visit(slot);
            slot += self.encoding.bytes();
        }
    }

    /// Visits the slots of `object` that lie in `within`, a referent among them.
    #[inline(always)]
    pub fn each_within(self, object: Object, within: Range<usize>, mut visit: impl FnMut(usize)) {
        let shape = object.shape();
        if shape.kind() == ShapeKind::ReferenceArray {
            let elements = self.elements(object);
            return self.each_in(elements.start.max(within.start)..elements.end.min(within.end), visit);
        }
        if shape.kind() == ShapeKind::FlatArray {
            return flat_slots(object, shape, within).for_each(visit);
        }
        let referent = shape.strength().map(|_| self.referent(object.address()));
        fields(object, shape).chain(referent).filter(|slot| within.contains(slot)).for_each(&mut visit);
    }

    #[inline(always)]
    pub fn each(self, object: Object, visit: impl FnMut(usize)) {
        self.each_within(object, 0..usize::MAX, visit);
    }
}

/// The slots of a flat array that lie in `within`.
pub(super) fn flat_slots(array: Object, shape: &'static Shape, within: Range<usize>) -> impl Iterator<Item = usize> {
    let (start, bytes, references) = (array.elements(), shape.element_bytes(), shape.references());
    let length = if references.is_empty() { 0 } else { array.length() as usize };
    let indices =
        within.start.saturating_sub(start) / bytes..within.end.saturating_sub(start).div_ceil(bytes).min(length);
    let slots = indices.flat_map(move |index| references.iter().map(move |&at| start + index * bytes + at as usize));
    slots.filter(move |slot| within.contains(slot))
}

/// The slots of an object's fields, but for a referent. The object is not a flat array.
#[inline(always)]
pub(super) fn fields(object: Object, shape: &'static Shape) -> impl DoubleEndedIterator<Item = usize> {
    let shape = if shape.kind() == ShapeKind::Mirror { object.mirror_shape(shape) } else { shape };
    shape.references().iter().map(move |&offset| object.address() + offset as usize)
}

#[inline(always)]
pub(super) fn object_at(address: usize) -> Object {
    // SAFETY: see the module's invariant.
    unsafe { Object::at(address) }
}

/// The address in a root slot, or 0.
#[inline]
pub(super) fn load_root(slot: usize) -> usize {
    // SAFETY: the host promised a valid slot that is the collector's until the collection ends.
    unsafe { *(slot as *const usize) & !ROOT_TAG }
}

/// Points a root that is not null at `update(address)`, or clears it if that is 0.
#[inline]
pub(super) fn update_root(slot: usize, update: impl FnOnce(usize) -> usize) {
    // SAFETY: as for `load_root`.
    let root = unsafe { &mut *(slot as *mut usize) };
    if *root != 0 {
        let address = update(*root & !ROOT_TAG);
        *root = if address == 0 { 0 } else { address | *root & ROOT_TAG };
    }
}

pub(super) fn store_root(slot: usize, value: usize) {
    // SAFETY: as for `load_root`.
    unsafe { *(slot as *mut usize) = value };
}
