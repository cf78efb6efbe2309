//! Reading and writing flat storage, as `docs/values.md` lays down.
//!
//! An access moves an [`Image`] of the cells with no safepoint in between; making the value object comes after.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

use parking_lot::Mutex;
use smallvec::SmallVec;
use vela_classfile::BasicType;
use vela_gc::layout::ELEMENTS_OFFSET;
use vela_jit::flat::{Layout, Tag};
use vela_jit::runtime::Feature;

use super::identity::are_same;
use crate::{Class, Field, Handle, Mutator, Root, Throws, library, optimizer, throw, vm};

static STAND_IN: OnceLock<Root> = OnceLock::new();

pub(crate) fn prepare(t: &Mutator) -> Throws<()> {
    t.new_blank(library().object).map(|object| _ = STAND_IN.set(Root::strong(t, Some(object))))
}

/// The object of [`Tag::StandIn`].
pub(crate) fn stand_in() -> Root {
    *STAND_IN.get().expect("a VM that has started")
}

#[derive(Clone, Copy)]
enum Content<'t> {
    /// Zero-extended.
    Bits(u64),
    Reference(Option<Handle<'t>>),
}

impl<'t> Content<'t> {
    fn zero(ty: BasicType) -> Content<'t> {
        if ty == BasicType::Reference { Content::Reference(None) } else { Content::Bits(0) }
    }

    fn is_zero(self) -> bool {
        matches!(self, Content::Bits(0) | Content::Reference(None))
    }
}

/// Evaluates `$body` with the primitive of type `$ty` at `$address` as an atomic.
macro_rules! with_atomic {
    ($ty:expr, $address:expr, |$atomic:ident| $body:expr) => {
        // SAFETY: layouts align each cell and part, and the address lasts until the next safepoint.
        unsafe {
            match $ty.size_shift() {
                Some(0) => {
                    let $atomic = AtomicU8::from_ptr($address as _);
                    $body
                }
                Some(1) => {
                    let $atomic = AtomicU16::from_ptr($address as _);
                    $body
                }
                Some(2) => {
                    let $atomic = AtomicU32::from_ptr($address as _);
                    $body
                }
                _ => {
                    let $atomic = AtomicU64::from_ptr($address as _);
                    $body
                }
            }
        }
    };
}

/// The primitive at an address in an object, zero-extended.
pub(super) fn bits_at(address: usize, ty: BasicType) -> u64 {
    with_atomic!(ty, address, |atomic| atomic.load(Relaxed) as _)
}

fn read<'t>(t: &'t Mutator, object: Handle, offset: usize, ty: BasicType) -> Content<'t> {
    let address = object.object(t).address() + offset;
    if ty != BasicType::Reference {
        return Content::Bits(bits_at(address, ty));
    }
    // SAFETY: the layout has a reference there.
    Content::Reference(unsafe { vm().heap.access().load(address, Relaxed) }.map(|object| t.handle(object)))
}

fn write(t: &Mutator, object: Handle, offset: usize, ty: BasicType, content: Content) {
    let address = object.object(t).address() + offset;
    match content {
        Content::Bits(bits) => with_atomic!(ty, address, |atomic| atomic.store(bits as _, Relaxed)),
        // SAFETY: the layout has a reference there.
        Content::Reference(value) => unsafe {
            vm().heap.access().store(address, value.map(|it| it.object(t)), Relaxed)
        },
    }
}

/// What flat storage holds.
struct Image<'t> {
    cells: SmallVec<[Content<'t>; 4]>,
    /// Whether a first cell of zero stands for a value.
    is_marked: bool,
}

/// An element or a field that has a [`Layout`].
#[derive(Clone, Copy)]
pub struct Flat<'h> {
    object: Handle<'h>,
    offset: usize,
    /// The offset of the byte with its mark, and the bit, if the layout has marks.
    mark: (usize, u8),
    layout: &'static Layout,
}

impl<'h> Flat<'h> {
    /// `None` for an array of plain references. The index is in bounds.
    pub fn element(t: &Mutator, array: Handle<'h>, index: usize) -> Option<Flat<'h>> {
        let (layout, length) = (array.class(t).elements?, array.length(t));
        assert!(index < length, "an element outside an array");
        let offset = |index: usize| ELEMENTS_OFFSET as usize + index * layout.bytes as usize;
        Some(Flat {
            object: array,
            offset: offset(index),
            mark: (offset(length) + index / 8, 1 << (index % 8)),
            layout,
        })
    }

    /// `None` for a plain field.
    pub fn field(object: Handle<'h>, field: &Field) -> Option<Flat<'h>> {
        let (layout, offset) = (field.layout?, field.offset as usize);
        Some(Flat { object, offset, mark: (offset + layout.bytes as usize, 1), layout })
    }

    fn marks(self, t: &Mutator) -> &AtomicU8 {
        // SAFETY: a layout that has marks has this byte.
        unsafe { AtomicU8::from_ptr((self.object.object(t).address() + self.mark.0) as *mut u8) }
    }

    fn read(self, t: &Mutator) -> Image<'_> {
        let cells =
            self.layout.cells.iter().map(|cell| read(t, self.object, self.offset + cell.offset as usize, cell.ty));
        let cells: SmallVec<[Content; 4]> = cells.collect();
        let is_marked = self.layout.has_marks() && cells[0].is_zero() && {
            // Pairs with the fence in `set_mark`.
            fence(Acquire);
            self.marks(t).load(Relaxed) & self.mark.1 != 0
        };
        Image { cells, is_marked }
    }

    /// Goes before the store of the image's first cell.
    fn set_mark(self, t: &Mutator, image: &Image) {
        if self.layout.has_marks() && image.cells[0].is_zero() {
            let (marks, bit) = (self.marks(t), self.mark.1);
            if (marks.load(Relaxed) & bit != 0) != image.is_marked {
                _ = if image.is_marked { marks.fetch_or(bit, Relaxed) } else { marks.fetch_and(!bit, Relaxed) };
            }
            fence(Release);
        }
    }

    fn write(self, t: &Mutator, image: &Image) {
        self.set_mark(t, image);
        for (cell, &content) in self.layout.cells.iter().zip(&image.cells) {
            write(t, self.object, self.offset + cell.offset as usize, cell.ty, content);
        }
    }

    fn is_null(self, image: &Image) -> bool {
        self.layout.tag != Tag::Restricted && image.cells[0].is_zero() && !image.is_marked
    }

    /// The image of null, or of a value of the layout's class.
    fn encode<'t>(self, t: &'t Mutator, value: Option<Handle>) -> Image<'t> {
        let layout = self.layout;
        let mut image =
            Image { cells: layout.cells.iter().map(|cell| Content::zero(cell.ty)).collect(), is_marked: false };
        let Some(value) = value else { return image };
        for (part, cell, shift) in layout.parts() {
            image.cells[cell] = match (image.cells[cell], read(t, value, part.offset as usize, part.ty)) {
                (Content::Bits(others), Content::Bits(bits)) => Content::Bits(others | bits << shift),
                (_, reference) => reference,
            };
        }
        image.cells[0] = match image.cells[0] {
            _ if layout.value.is_none() => Content::Reference(Some(t.handle(value.object(t)))),
            Content::Bits(bits) => Content::Bits(bits ^ layout.tag.key()),
            Content::Reference(None) if layout.tag == Tag::StandIn => Content::Reference(stand_in().get(t)),
            reference => reference,
        };
        image.is_marked = layout.has_marks() && image.cells[0].is_zero();
        if image.is_marked {
            optimizer::introduce(t, Feature::Marks);
        }
        image
    }

    fn encode_stored<'t>(self, t: &'t Mutator, value: Option<Handle>) -> Throws<Image<'t>> {
        match value {
            None if self.layout.tag == Tag::Restricted && self.object.class(t).is_array() => {
                throw!(t, NullPointerException, "Cannot store null in a null-restricted array")
            }
            None if self.layout.tag == Tag::Restricted => throw!(t, NullPointerException),
            // Only `Unsafe` and JNI get here without a check.
            Some(value) if self.layout.value.is_some_and(|own| own.class != value.class(t).id()) => {
                throw!(t, ClassCastException, "flat storage of another class cannot hold a {}", value.class(t))
            }
            _ => Ok(self.encode(t, value)),
        }
    }

    fn decode<'t>(self, t: &'t Mutator, mut image: Image<'t>) -> Throws<Option<Handle<'t>>> {
        let layout = self.layout;
        let class = match (layout.value, image.cells[0]) {
            (None, Content::Reference(value)) => return Ok(value),
            (Some(value), _) if !self.is_null(&image) => Class::from_id(value.class),
            _ => return Ok(None),
        };
        let is_stand_in = |object: Handle| stand_in().object(t) == Some(object.object(t));
        image.cells[0] = match image.cells[0] {
            Content::Bits(bits) => Content::Bits(bits ^ layout.tag.key()),
            Content::Reference(object) => Content::Reference(object.filter(|&object| !is_stand_in(object))),
        };
        let value = t.new_blank(class)?;
        for (part, cell, shift) in layout.parts() {
            let content = if let Content::Bits(bits) = image.cells[cell] {
                Content::Bits(bits >> shift)
            } else {
                image.cells[cell]
            };
            write(t, value, part.offset as usize, part.ty, content);
        }
        // As a constructor does for final fields.
        fence(Release);
        Ok(Some(value))
    }

    /// Runs `access`, which reaches no safepoint, as a volatile access.
    fn in_order<R>(self, t: &Mutator, access: impl FnOnce() -> R) -> R {
        static LOCKS: [Mutex<()>; 61] = [const { Mutex::new(()) }; 61];
        let _turn = LOCKS[(self.object.object(t).address() + self.offset) % LOCKS.len()].lock();
        fence(SeqCst);
        let result = access();
        fence(SeqCst);
        result
    }

    pub fn load(self, t: &Mutator, is_volatile: bool) -> Throws<Option<Handle<'_>>> {
        self.decode(t, if is_volatile { self.in_order(t, || self.read(t)) } else { self.read(t) })
    }

    pub fn store(self, t: &Mutator, value: Option<Handle>, is_volatile: bool) -> Throws<()> {
        let image = self.encode_stored(t, value)?;
        if is_volatile {
            self.in_order(t, || self.write(t, &image))
        } else {
            self.write(t, &image)
        }
        Ok(())
    }

    fn are_same(self, t: &Mutator, a: &Image, b: &Image) -> bool {
        if self.is_null(a) || self.is_null(b) {
            return self.is_null(a) == self.is_null(b);
        }
        a.cells.iter().zip(&b.cells).all(|pair| match pair {
            (Content::Bits(a), Content::Bits(b)) => a == b,
            (&Content::Reference(a), &Content::Reference(b)) => are_same(t, a, b),
            _ => unreachable!("the images have one layout"),
        })
    }

    /// Writes `new`, unless there is one cell and a plain store has changed it since `old` was read.
    fn replace(self, t: &Mutator, old: &Image, new: &Image) -> bool {
        let (address, ty) = (self.object.object(t).address() + self.offset, self.layout.cells[0].ty);
        match (&old.cells[..], &new.cells[..]) {
            (&[Content::Bits(old)], &[Content::Bits(bits)]) => {
                self.set_mark(t, new);
                with_atomic!(ty, address, |atomic| atomic.compare_exchange(old as _, bits as _, SeqCst, SeqCst).is_ok())
            }
            (&[Content::Reference(old)], &[Content::Reference(new)]) => {
                let [old, new] = [old, new].map(|handle| handle.map(|handle| handle.object(t)));
                // SAFETY: the cell is a reference.
                unsafe { vm().heap.access().compare_exchange(address, old, new) == old }
            }
            _ => {
                self.write(t, new);
                true
            }
        }
    }

    /// Stores `value` if what is there is the same as `expected`, and returns what was there.
    pub fn compare_exchange<'t>(
        self,
        t: &'t Mutator,
        expected: Option<Handle>,
        value: Option<Handle>,
    ) -> Throws<Option<Handle<'t>>> {
        let fits = |own: Handle| self.layout.value.is_none_or(|value| value.class == own.class(t).id());
        if !expected.map_or(self.layout.tag != Tag::Restricted, fits) {
            return self.load(t, true);
        }
        let (wanted, new) = (self.encode(t, expected), self.encode_stored(t, value)?);
        let witness = self.in_order(t, || {
            loop {
                let old = self.read(t);
                if !self.are_same(t, &old, &wanted) {
                    break Some(old);
                } else if self.replace(t, &old, &new) {
                    break None;
                }
            }
        });
        witness.map_or_else(|| Ok(expected.map(|same| t.handle(same.object(t)))), |other| self.decode(t, other))
    }
}

impl Handle<'_> {
    /// An element, in bounds, of an array of objects of any layout.
    pub fn load_element<'t>(self, t: &'t Mutator, index: usize) -> Throws<Option<Handle<'t>>> {
        Flat::element(t, self, index).map_or_else(|| Ok(self.element(t, index)), |flat| flat.load(t, false))
    }

    /// Sets such an element to null or to an instance of the component type.
    pub fn store_element(self, t: &Mutator, index: usize, value: Option<Handle>) -> Throws<()> {
        match Flat::element(t, self, index) {
            Some(flat) => return flat.store(t, value, false),
            None => self.set_element(t, index, value),
        }
        Ok(())
    }

    /// Sets every element of such an array.
    pub fn fill(self, t: &Mutator, value: Handle) -> Throws<()> {
        if let Some(first) = (self.length(t) > 0).then(|| Flat::element(t, self, 0)).flatten() {
            let image = first.encode_stored(t, Some(value))?;
            (0..self.length(t))
                .filter_map(|index| Flat::element(t, self, index))
                .for_each(|flat| flat.write(t, &image));
        } else {
            (0..self.length(t)).for_each(|index| self.set_element(t, index, value));
        }
        Ok(())
    }

    /// Copies an element to another array, or within one. Returns false if it is not of the target's component type.
    pub fn copy_element(self, t: &Mutator, index: usize, to: Handle, to_index: usize) -> Throws<bool> {
        if let (Some(from), Some(to)) = (Flat::element(t, self, index), Flat::element(t, to, to_index))
            && std::ptr::eq(from.layout, to.layout)
        {
            to.write(t, &from.read(t));
            return Ok(true);
        }
        let (value, component) = (self.load_element(t, index)?, to.class(t).component().expect("an array"));
        if value.is_some_and(|value| !value.is_instance_of(t, component)) {
            return Ok(false);
        }
        to.store_element(t, to_index, value).map(|()| true)
    }

    /// A field whose type is a class, of any layout. For a static field this is the holder's mirror.
    pub fn load_field<'t>(self, t: &'t Mutator, field: &Field) -> Throws<Option<Handle<'t>>> {
        let plain = || Ok(self.reference(t, field.offset));
        Flat::field(self, field).map_or_else(plain, |flat| flat.load(t, field.is_volatile()))
    }

    pub fn store_field(self, t: &Mutator, field: &Field, value: Option<Handle>) -> Throws<()> {
        match Flat::field(self, field) {
            Some(flat) => return flat.store(t, value, field.is_volatile()),
            None => self.set_reference(t, field.offset, value),
        }
        Ok(())
    }
}
