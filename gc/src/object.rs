//! A raw reference to an object, and its header.
//!
//! Java threads race on the heap, so it is only ever reached through atomics.

use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::layout::{ELEMENTS_OFFSET, LENGTH_OFFSET, STATE_OFFSET};
use crate::shape::{Shape, ShapeKind};

/// The address of an object. Any collection makes it stale.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[repr(transparent)]
pub struct Object(NonZeroUsize);

impl Object {
    /// `None` for 0.
    ///
    /// # Safety
    /// A nonzero `address` is that of an object, and the result is not used after the next collection.
    #[inline]
    pub const unsafe fn from_address(address: usize) -> Option<Object> {
        match NonZeroUsize::new(address) {
            Some(address) => Some(Object(address)),
            None => None,
        }
    }

    /// # Safety
    /// As for [`Object::from_address`], and `address` is not 0.
    #[inline]
    pub const unsafe fn at(address: usize) -> Object {
        // SAFETY: the caller promises a nonzero address.
        Object(unsafe { NonZeroUsize::new_unchecked(address) })
    }

    /// Makes an instance out of freshly allocated memory.
    ///
    /// # Safety
    /// `address` came from the allocator with the size of an instance of `class`, which is the address of a [`Shape`].
    #[inline]
    pub unsafe fn initialize(address: usize, class: u32) -> Object {
        // SAFETY: the allocator returns no null address.
        let object = unsafe { Object::at(address) };
        object.header().store(u64::from(class), Relaxed);
        object
    }

    /// Makes an array out of freshly allocated memory.
    ///
    /// # Safety
    /// As for [`Object::initialize`], with the size from [`Shape::array_bytes`].
    #[inline]
    pub unsafe fn initialize_array(address: usize, class: u32, length: u32) -> Object {
        // SAFETY: passed on to the caller.
        let object = unsafe { Object::initialize(address, class) };
        object.word(LENGTH_OFFSET as usize).store(length, Relaxed);
        if class & crate::layout::class::FLAT != 0 {
            object.word(LENGTH_OFFSET as usize + 4).store(1 << 31, Relaxed);
        }
        object
    }

    #[inline]
    pub const fn address(self) -> usize {
        self.0.get()
    }

    /// The address of a reference that may be null.
    #[inline]
    pub fn address_of(object: Option<Object>) -> usize {
        object.map_or(0, Object::address)
    }

    #[inline]
    pub fn class_word(self) -> u32 {
        self.word(0).load(Relaxed)
    }

    /// The lock, age and hash bits: see [`state`](crate::layout::state).
    #[inline]
    pub fn state<'a>(self) -> &'a AtomicU32 {
        self.word(STATE_OFFSET as usize)
    }

    /// The shape of the object's class.
    #[inline]
    pub fn shape(self) -> &'static Shape {
        shape_at(self.class_word())
    }

    /// The length of an array.
    #[inline]
    pub fn length(self) -> u32 {
        self.word(LENGTH_OFFSET as usize).load(Relaxed)
    }

    /// The address of an array's first element.
    #[inline]
    pub const fn elements(self) -> usize {
        self.address() + ELEMENTS_OFFSET as usize
    }

    /// The size in bytes, header and padding included.
    #[inline]
    pub fn size(self) -> usize {
        self.size_as(self.shape())
    }

    /// The size, without reading the header, which another collector thread may be overwriting.
    #[inline]
    pub(crate) fn size_as(self, shape: &'static Shape) -> usize {
        match shape.kind() {
            ShapeKind::Instance | ShapeKind::Reference => shape.instance_bytes() as usize,
            ShapeKind::PrimitiveArray | ShapeKind::ReferenceArray | ShapeKind::FlatArray => {
                shape.array_bytes(self.length() as usize)
            }
            ShapeKind::Mirror => self.mirror_shape(shape).instance_bytes() as usize,
        }
    }

    #[inline]
    pub(crate) fn mirror_shape(self, shape: &Shape) -> &'static Shape {
        shape_at(self.word(shape.mirror_shape_offset()).load(Relaxed))
    }

    /// The class word and the state word together.
    #[inline]
    pub(crate) fn header<'a>(self) -> &'a AtomicU64 {
        // SAFETY: an object is 8-aligned and starts with its header.
        unsafe { AtomicU64::from_ptr(self.address() as *mut u64) }
    }

    #[inline]
    fn word<'a>(self, offset: usize) -> &'a AtomicU32 {
        // SAFETY: callers pass the offset of an aligned word inside this object.
        unsafe { AtomicU32::from_ptr((self.address() + offset) as *mut u32) }
    }
}

#[inline]
pub(crate) fn shape_at(address: u32) -> &'static Shape {
    // SAFETY: class words and mirror fields hold the address of a shape that outlives the object.
    unsafe { &*(address as usize as *const Shape) }
}
