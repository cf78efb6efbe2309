//! References that survive collections.
//!
//! A [`Handle`] is the address of a root slot, and is laid out as a `jobject`. Every use of one takes a [`Mutator`],
//! which shows that no collection is running. Offsets are those of [`Field`](crate::Field)s of the object's class.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{self, Relaxed};

use vela_gc::Object;
use vela_gc::layout::{ELEMENTS_OFFSET, state};
use vela_jit::abi::ClassId;

use crate::{Class, Mutator, vm};

/// A reference that is not null, valid for the scope `'s`.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Handle<'s>(NonNull<usize>, PhantomData<&'s ()>);

// SAFETY: the slot is only read by a managed thread, and `'s` keeps it in place.
unsafe impl Send for Handle<'_> {}
// SAFETY: as above.
unsafe impl Sync for Handle<'_> {}

/// A type that fields and array elements hold directly. `u8` stands for boolean and `u16` for char.
pub trait Primitive: Copy + Default {}

macro_rules! primitives {
    ($($type:ty)*) => { $(impl Primitive for $type {})* };
}
primitives!(u8 i8 u16 i16 u32 i32 u64 i64 usize f32 f64);

impl Handle<'_> {
    /// A handle on the slot at `address`: a `jobject`, or a root. `None` if the address or the slot is null.
    ///
    /// # Safety
    /// The collector knows the slot, and it keeps its object for the handle's lifetime.
    #[inline]
    pub unsafe fn from_slot(address: usize) -> Option<Self> {
        // SAFETY: the caller vouches for the slot.
        NonNull::new(address as *mut usize).filter(|slot| unsafe { slot.read() } != 0).map(|s| Handle(s, PhantomData))
    }

    /// # Safety
    /// As for [`Handle::from_slot`], and neither is null by the time that the handle is used.
    #[inline]
    pub(crate) unsafe fn at(address: usize) -> Self {
        // SAFETY: the caller says that it is not null.
        Handle(unsafe { NonNull::new_unchecked(address as *mut usize) }, PhantomData)
    }

    /// The `jobject`.
    #[inline]
    pub fn slot(self) -> usize {
        self.0.as_ptr() as usize
    }

    /// The object, until the next collection.
    #[inline]
    pub fn object(self, _: &Mutator) -> Object {
        // SAFETY: the slot is a root that is not null.
        unsafe { Object::at(self.0.read_volatile()) }
    }

    /// The object's address or 0, for a managed thread.
    #[inline]
    pub(crate) fn address_of(handle: Option<Handle>) -> usize {
        // SAFETY: the slot is alive.
        handle.map_or(0, |handle| unsafe { handle.0.read_volatile() })
    }

    #[inline]
    pub fn class(self, t: &Mutator) -> &'static Class {
        Class::from_id(ClassId(self.object(t).class_word()))
    }

    #[inline]
    pub fn is_instance_of(self, t: &Mutator, class: &Class) -> bool {
        self.class(t).is_subtype_of(class)
    }

    #[inline]
    pub fn is_same(self, t: &Mutator, other: Handle) -> bool {
        self.object(t) == other.object(t)
    }

    /// The address of the byte at `offset`, until the next collection.
    #[inline]
    pub fn field_address(self, t: &Mutator, offset: u32) -> usize {
        self.object(t).address() + offset as usize
    }

    #[inline]
    pub fn get<T: Primitive>(self, t: &Mutator, offset: u32) -> T {
        // SAFETY: the offset is that of a field; a volatile access of an aligned word does not tear.
        unsafe { (self.field_address(t, offset) as *const T).read_volatile() }
    }

    #[inline]
    pub fn set<T: Primitive>(self, t: &Mutator, offset: u32, value: T) {
        // SAFETY: as for `get`.
        unsafe { (self.field_address(t, offset) as *mut T).write_volatile(value) }
    }

    #[inline]
    pub fn reference<'t>(self, t: &'t Mutator, offset: u32) -> Option<Handle<'t>> {
        // SAFETY: the offset is that of a reference field.
        unsafe { vm().heap.access().load(self.field_address(t, offset), Relaxed) }.map(|object| t.handle(object))
    }

    /// Stores with release order, so that an object which the VM has just filled in is published whole.
    #[inline]
    pub fn set_reference<'v>(self, t: &Mutator, offset: u32, value: impl Into<Option<Handle<'v>>>) {
        let value = value.into().map(|value| value.object(t));
        // SAFETY: the offset is that of a reference field.
        unsafe { vm().heap.access().store(self.field_address(t, offset), value, Ordering::Release) }
    }

    /// The length of an array.
    #[inline]
    pub fn length(self, t: &Mutator) -> usize {
        self.object(t).length() as usize
    }

    /// The offset of an array's element, for [`Handle::get`] and the like.
    #[inline]
    fn element_address(self, t: &Mutator, index: usize, count: usize, shift: u32) -> usize {
        let array = self.object(t);
        let fits = index + count <= array.length() as usize && u32::from(array.shape().element_shift()) == shift;
        assert!(array.shape().is_array() && fits, "elements outside an array");
        array.address() + ELEMENTS_OFFSET as usize + (index << shift)
    }

    fn reference_slot(self, t: &Mutator, index: usize) -> usize {
        self.element_address(t, index, 1, vm().heap.access().encoding().element_shift().into())
    }

    /// An element of an array of plain references.
    pub fn element<'t>(self, t: &'t Mutator, index: usize) -> Option<Handle<'t>> {
        // SAFETY: the index is checked.
        unsafe { vm().heap.access().load(self.reference_slot(t, index), Relaxed) }.map(|object| t.handle(object))
    }

    /// Sets an element of an array of plain references, with no store check.
    pub fn set_element<'v>(self, t: &Mutator, index: usize, value: impl Into<Option<Handle<'v>>>) {
        let value = value.into().map(|value| value.object(t));
        // SAFETY: the index is checked. Release publishes the value, as in `set_reference`.
        unsafe { vm().heap.access().store(self.reference_slot(t, index), value, Ordering::Release) }
    }

    /// Copies elements of a primitive array, from `start` on.
    #[inline]
    pub fn read<T: Primitive>(self, t: &Mutator, start: usize, into: &mut [T]) {
        let from = self.element_address(t, start, into.len(), size_of::<T>().ilog2());
        // SAFETY: the range is checked, and `into` is outside the heap.
        unsafe { into.as_mut_ptr().copy_from_nonoverlapping(from as *const T, into.len()) }
    }

    #[inline]
    pub fn write<T: Primitive>(self, t: &Mutator, start: usize, from: &[T]) {
        let into = self.element_address(t, start, from.len(), size_of::<T>().ilog2());
        // SAFETY: as for `read`.
        unsafe { from.as_ptr().copy_to_nonoverlapping(into as *mut T, from.len()) }
    }

    pub fn to_vec<T: Primitive>(self, t: &Mutator) -> Vec<T> {
        let mut elements = vec![T::default(); self.length(t)];
        self.read(t, 0, &mut elements);
        elements
    }

    /// `System.identityHashCode`, which is never 0.
    pub fn identity_hash(self, t: &Mutator) -> u32 {
        let hash_of = |word: u32| word >> state::HASH_SHIFT;
        let new = || if self.is_value(t) { super::identity::content_hash(t, self.object(t)) } else { t.next_hash() };
        let install = |word| (hash_of(word) == 0).then(|| word | new() << state::HASH_SHIFT);
        let word = self.object(t).state();
        let _ = word.fetch_update(Relaxed, Relaxed, install);
        hash_of(word.load(Relaxed))
    }
}
