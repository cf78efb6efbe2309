//! What the collector knows of a class: how large its instances are, and where their references lie.

use std::mem::offset_of;
use std::sync::atomic::AtomicBool;

use crate::layout::{self, ELEMENTS_OFFSET, OBJECT_ALIGNMENT};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum ShapeKind {
    Instance,
    PrimitiveArray,
    ReferenceArray,
    /// An array whose elements are values laid out in place, which may hold references.
    FlatArray,
    /// A subclass of `java.lang.ref.Reference`.
    Reference,
    /// `java.lang.Class`, whose instances differ in size because they hold static fields.
    Mirror,
}

/// How firmly a `java.lang.ref.Reference` holds its referent, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum Strength {
    Soft,
    Weak,
    Final,
    Phantom,
}

/// The first field of a class's metadata, which lies below 4 GB and outlives the class's instances.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Shape {
    kind: ShapeKind,
    element_shift: u8,
    strength: Option<Strength>,
    /// Whether a flat array's elements are followed by one bit for each.
    has_marks: bool,
    /// An instance's or a flat element's size; for a mirror, the offset of the field that names its own shape.
    bytes: u32,
    references: &'static [u32],
    owner: Option<&'static AtomicBool>,
}

impl Shape {
    /// Where generated code finds the [`ShapeKind`], a byte.
    pub const KIND_OFFSET: i32 = offset_of!(Shape, kind) as i32;
    /// Where generated code finds the logarithm of an array's element size, a byte.
    pub const ELEMENT_SHIFT_OFFSET: i32 = offset_of!(Shape, element_shift) as i32;

    /// Instances of `bytes` (header included, rounded up here), with references at the given offsets.
    pub const fn instance(bytes: u32, references: &'static [u32]) -> Shape {
        let bytes = bytes.next_multiple_of(OBJECT_ALIGNMENT as u32);
        Shape {
            kind: ShapeKind::Instance,
            element_shift: 0,
            strength: None,
            has_marks: false,
            bytes,
            references,
            owner: None,
        }
    }

    pub const fn primitive_array(element_shift: u8) -> Shape {
        Shape { kind: ShapeKind::PrimitiveArray, element_shift, ..Shape::instance(0, &[]) }
    }

    /// `element_shift` is that of the heap's [`Encoding`](crate::Encoding).
    pub const fn reference_array(element_shift: u8) -> Shape {
        Shape { kind: ShapeKind::ReferenceArray, element_shift, ..Shape::instance(0, &[]) }
    }

    /// Elements of `bytes` each, with references at the given offsets in each.
    pub const fn flat_array(bytes: u32, references: &'static [u32], has_marks: bool) -> Shape {
        Shape { kind: ShapeKind::FlatArray, bytes, has_marks, ..Shape::instance(0, references) }
    }

    /// A `java.lang.ref.Reference`. The offsets leave out the referent, but not `discovered` or `next`.
    pub const fn reference(strength: Strength, bytes: u32, references: &'static [u32]) -> Shape {
        Shape { kind: ShapeKind::Reference, strength: Some(strength), ..Shape::instance(bytes, references) }
    }

    /// `java.lang.Class`. The 32-bit field at `shape_offset` of each instance holds the address of an instance shape
    /// with its real size and all its references. It must be set before the next collection.
    pub const fn mirror(shape_offset: u32) -> Shape {
        Shape { kind: ShapeKind::Mirror, bytes: shape_offset, ..Shape::instance(0, &[]) }
    }

    /// Has a full collection set `reached` if an instance is alive: see [`Roots::group`](crate::Roots::group). For a
    /// mirror it is the mirror's own shape that counts.
    pub const fn owned_by(self, reached: Option<&'static AtomicBool>) -> Shape {
        Shape { owner: reached, ..self }
    }

    #[inline]
    pub(crate) const fn owner(&self) -> Option<&'static AtomicBool> {
        self.owner
    }

    #[inline]
    pub const fn kind(&self) -> ShapeKind {
        self.kind
    }

    #[inline]
    pub const fn is_array(&self) -> bool {
        matches!(self.kind, ShapeKind::PrimitiveArray | ShapeKind::ReferenceArray | ShapeKind::FlatArray)
    }

    /// The size of an element of any kind of array.
    #[inline]
    pub const fn element_bytes(&self) -> usize {
        if matches!(self.kind, ShapeKind::FlatArray) { self.bytes as usize } else { 1 << self.element_shift }
    }

    /// The size of any kind of array, with its header and padding.
    #[inline]
    pub const fn array_bytes(&self, length: usize) -> usize {
        if !matches!(self.kind, ShapeKind::FlatArray) {
            return layout::array_bytes(length, self.element_shift);
        }
        let marks = if self.has_marks { length.div_ceil(8) } else { 0 };
        (ELEMENTS_OFFSET as usize + length * self.bytes as usize + marks).next_multiple_of(OBJECT_ALIGNMENT)
    }

    #[inline]
    pub const fn element_shift(&self) -> u8 {
        self.element_shift
    }

    #[inline]
    pub const fn strength(&self) -> Option<Strength> {
        self.strength
    }

    /// The size of an instance. Meaningless for arrays and mirrors: ask the object.
    #[inline]
    pub const fn instance_bytes(&self) -> u32 {
        self.bytes
    }

    #[inline]
    pub const fn references(&self) -> &'static [u32] {
        self.references
    }

    #[inline]
    pub(crate) const fn mirror_shape_offset(&self) -> usize {
        self.bytes as usize
    }
}
