//! The classes that no file declares: arrays (JVMS 5.3.3) and primitive types.

use vela_classfile::{BasicType, access};
use vela_gc::{Shape, layout};
use vela_jit::abi::ClassHeader;
use vela_jit::flat::Layout;

use super::dispatch::{self, Vtable};
use super::supertypes::{self, Position};
use super::{Class, ClassKind, Definition, SpecialArray, mirror};
use crate::memory::arena::Arena;
use crate::symbol::Symbol;
use crate::{Loader, Mutator, Throws, throw, vm};

const MAX_DIMENSIONS: usize = 255;

impl Class {
    pub(crate) fn primitive(t: &Mutator, of: BasicType) -> Throws<&'static Class> {
        let vtable = Vtable::inherited(None);
        let id = vtable.reserve_class(Arena::permanent(), 0);
        let position = Position { id, parent: None, is_secondary: false, secondaries: &[] };
        let header = supertypes::header(t, Arena::permanent(), position, Shape::instance(0, &[]));
        let (name, module) = (Symbol(of.name().as_bytes()), Loader::boot().module_of(b"java/lang"));
        let class = Class::outline(header, name, ClassKind::Primitive(of), module, None, Vec::new(), &vtable);
        let class = class.publish(id, Vec::new());
        mirror::create(t, class, Definition::default()).map(|()| class)
    }

    pub fn dimensions(&self) -> usize {
        self.name.iter().take_while(|&&byte| byte == b'[').count()
    }

    /// The class of arrays of this one, if that has been asked for.
    pub fn known_array_class(&self) -> Option<&'static Class> {
        self.array.get().copied()
    }

    #[inline]
    pub fn array_class(&'static self, t: &Mutator) -> Throws<&'static Class> {
        match self.known_array_class() {
            Some(array) => Ok(array),
            None => self.make_array_class(t, None).map(|array| *self.array.get_or_init(|| array)),
        }
    }

    /// The class of the special arrays of a value class. To Java it is the ordinary array class.
    pub fn special_array_class(&'static self, t: &Mutator, special: SpecialArray) -> Throws<&'static Class> {
        let Some(value) = &self.value else {
            throw!(t, IllegalArgumentException, "Element class is not a concrete value class")
        };
        let known = &value.special_arrays[special as usize];
        let make = || self.make_array_class(t, Some(special)).map(|array| *known.get_or_init(|| array));
        known.get().map_or_else(make, |&array| Ok(array))
    }

    /// The layout of this class's instances in arrays, unless they are plain references there.
    fn element_layout(&self, special: Option<SpecialArray>) -> Option<&'static Layout> {
        let value = self.value.as_ref()?;
        let is_restricted = special.is_some_and(|special| special != SpecialArray::Reference);
        let reference = || is_restricted.then(|| Layout::restricted_reference(vm().heap.access().encoding()));
        value.element_layout(special).ok().or_else(reference).map(|layout| self.arena.own(layout))
    }

    /// The class whose display this one extends. Arrays follow their components.
    fn display_parent(&'static self, t: &Mutator) -> Throws<Option<&'static Class>> {
        match self.component() {
            Some(component) => component.array_parent(t).map(Some),
            None => Ok(self.superclass),
        }
    }

    fn array_parent(&'static self, t: &Mutator) -> Throws<&'static Class> {
        self.display_parent(t)?.map_or_else(|| t.boot_class("java/lang/Object"), |parent| parent.array_class(t))
    }

    fn make_array_class(&'static self, t: &Mutator, special: Option<SpecialArray>) -> Throws<&'static Class> {
        if self.dimensions() == MAX_DIMENSIONS || self.basic_type() == BasicType::Void {
            throw!(t, IllegalArgumentException);
        }
        let (object, parent) = (t.boot_class("java/lang/Object")?, self.array_parent(t)?);
        let interfaces = vec![t.boot_class("java/lang/Cloneable")?, t.boot_class("java/io/Serializable")?];
        let mut direct = interfaces.clone();
        direct.push(parent);
        for &secondary in self.secondaries.iter().filter(|&&secondary| secondary != self) {
            direct.push(secondary.array_class(t)?);
        }
        let secondaries = supertypes::inherited(direct);

        let vtable = Vtable::inherited(Some(object));
        assert!(vtable.length() as usize <= dispatch::ARRAY_VTABLE_ROOM);
        let elements = self.element_layout(special);
        let reserve =
            || dispatch::reserve_array_class(self.arena, if elements.is_some() { layout::class::FLAT } else { 0 });
        let id = vm().shared.primitive_array(self.basic_type()).unwrap_or_else(reserve);
        vtable.write(id, &[]);
        let shape = match (elements, self.basic_type().size_shift()) {
            (Some(flat), _) => {
                let references = self.arena.place_all(Vec::from_iter(flat.references()).into_iter());
                Shape::flat_array(flat.bytes, references, flat.has_marks())
            }
            (None, Some(shift)) => Shape::primitive_array(shift),
            (None, None) => Shape::reference_array(vm().heap.access().encoding().element_shift()),
        };
        let mut header = if special.is_some() {
            let shape = shape.owned_by(self.arena.reached_flag());
            ClassHeader { shape, allocation_bytes: (i32::MAX as u32).into(), ..self.array_class(t)?.header }
        } else {
            let position =
                Position { id, parent: Some(parent), is_secondary: self.is_secondary(), secondaries: &secondaries };
            supertypes::header(t, self.arena, position, shape)
        };
        header.element = if self.is_primitive() { 0 } else { self.id().0 };
        let name = Symbol(self.arena.own_bytes([b"[", &self.descriptor()[..]].concat()));
        let class = Class {
            arena: self.arena,
            elements,
            flags: self.flags & access::PUBLIC | access::FINAL | access::ABSTRACT,
            ..Class::outline(header, name, ClassKind::Array(self), self.module, Some(object), interfaces, &vtable)
        };
        let class = class.publish(id, secondaries);
        if special.is_none() {
            mirror::create(t, class, Definition::default())?;
        }
        Ok(class)
    }
}
