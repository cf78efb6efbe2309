//! The classes that no file declares: arrays (JVMS 5.3.3) and primitive types.

use vela_classfile::{BasicType, access};
use vela_gc::Shape;

use super::dispatch::{self, Vtable};
use super::supertypes::{self, Position};
use super::{Class, ClassKind, Definition, mirror};
use crate::memory::arena::Arena;
use crate::symbol::Symbol;
use crate::{Loader, Mutator, Throws, throw, vm};

const MAX_DIMENSIONS: usize = 255;

impl Class {
    pub(crate) fn primitive(t: &Mutator, of: BasicType) -> Throws<&'static Class> {
        let vtable = Vtable::inherited(None);
        let id = vtable.reserve_class(Arena::permanent());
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
            None => self.make_array_class(t).map(|array| *self.array.get_or_init(|| array)),
        }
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

    fn make_array_class(&'static self, t: &Mutator) -> Throws<&'static Class> {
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
        let id =
            vm().shared.primitive_array(self.basic_type()).unwrap_or_else(|| dispatch::reserve_array_class(self.arena));
        vtable.write(id, &[]);
        let shape = match self.basic_type().size_shift() {
            Some(shift) => Shape::primitive_array(shift),
            None => Shape::reference_array(vm().heap.access().encoding().element_shift()),
        };
        let position =
            Position { id, parent: Some(parent), is_secondary: self.is_secondary(), secondaries: &secondaries };
        let mut header = supertypes::header(t, self.arena, position, shape);
        header.element = if self.is_primitive() { 0 } else { self.id().0 };
        let name = Symbol(self.arena.own_bytes([b"[", &self.descriptor()[..]].concat()));
        let class = Class {
            arena: self.arena,
            flags: self.flags & access::PUBLIC | access::FINAL | access::ABSTRACT,
            ..Class::outline(header, name, ClassKind::Array(self), self.module, Some(object), interfaces, &vtable)
        };
        let class = class.publish(id, secondaries);
        mirror::create(t, class, Definition::default()).map(|()| class)
    }
}
