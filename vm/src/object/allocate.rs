//! Creating objects and arrays.

use vela_classfile::BasicType;
use vela_gc::Object;
use vela_jit::runtime::Feature;

use super::Primitive;
use crate::memory::collect;
use crate::{Class, Handle, Mutator, Throws, library, optimizer, throw, vm};

/// The longest array, which is HotSpot's.
const MAX_LENGTH: i32 = i32::MAX - 2;

impl Mutator {
    #[inline]
    pub(crate) fn allocate(&self, bytes: usize) -> Throws<usize> {
        collect::allocate(self, bytes).ok_or_else(|| self.raise_out_of_memory())
    }

    /// Orders a new object's header before any store that publishes it; readers depend on the address.
    #[inline]
    fn born(&self, object: Object) -> Handle<'_> {
        std::sync::atomic::fence(std::sync::atomic::Ordering::Release);
        self.handle(object)
    }

    /// An instance on which no constructor has run. The class is initialized first.
    pub fn new_instance(&self, class: &'static Class) -> Throws<Handle<'_>> {
        if !class.is_instantiable() {
            throw!(self, InstantiationException, "{class}");
        }
        class.initialize(self)?;
        self.finalizable(self.new_blank(class)?)
    }

    /// An instance of a class that may not be initialized yet.
    pub(crate) fn new_blank(&self, class: &'static Class) -> Throws<Handle<'_>> {
        let address = self.allocate(class.header.shape.instance_bytes() as usize)?;
        // SAFETY: the memory has the size of an instance.
        Ok(self.born(unsafe { Object::initialize(address, class.id().0) }))
    }

    fn finalizable<'s>(&self, object: Handle<'s>) -> Throws<Handle<'s>> {
        if object.class(self).has_finalizer {
            let register = self.boot_class("java/lang/ref/Finalizer")?;
            self.call_static(register, "register", "(Ljava/lang/Object;)V", &[object.into()])?;
        }
        Ok(object)
    }

    /// A new instance of the array class `class`.
    #[inline]
    pub fn new_array(&self, class: &'static Class, length: i32) -> Throws<Handle<'_>> {
        if length < 0 {
            throw!(self, NegativeArraySizeException, "{length}");
        }
        if length > MAX_LENGTH {
            throw!(self, OutOfMemoryError, "Requested array size exceeds VM limit");
        }
        if class.elements.is_some() {
            optimizer::introduce(self, Feature::FlatArrays);
        }
        let address = self.allocate(class.header.shape.array_bytes(length as usize))?;
        // SAFETY: the memory has the size of such an array.
        Ok(self.born(unsafe { Object::initialize_array(address, class.id().0, length as u32) }))
    }

    pub fn new_primitive_array<T: Primitive>(&self, of: BasicType, elements: &[T]) -> Throws<Handle<'_>> {
        let array = self.new_array(library().primitive_array(of), elements.len().try_into().unwrap_or(i32::MAX))?;
        array.write(self, 0, elements);
        Ok(array)
    }

    /// An array of `element`s, with one made from each item. Each is made in a scope of its own.
    pub fn new_array_from<T: Send>(
        &self,
        element: &'static Class,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut make: impl FnMut(&Mutator, T) -> Throws<Option<Handle<'_>>> + Send,
    ) -> Throws<Handle<'_>> {
        let items = items.into_iter();
        let array = self.new_array(element.array_class(self)?, items.len() as i32)?;
        for (index, item) in items.enumerate() {
            self.scope(|t| make(t, item).map(|value| array.set_element(t, index, value)))?;
        }
        Ok(array)
    }

    /// Nested arrays with the given lengths, outermost first.
    pub fn new_multi_array(&self, class: &'static Class, lengths: &[i32]) -> Throws<Handle<'_>> {
        if let Some(negative) = lengths.iter().find(|&&length| length < 0) {
            throw!(self, NegativeArraySizeException, "{negative}");
        }
        let array = self.new_array(class, lengths[0])?;
        if let (Some(component), inner @ [_, ..]) = (class.component(), &lengths[1..]) {
            for index in 0..array.length(self) {
                self.scope(|t| t.new_multi_array(component, inner).map(|row| array.set_element(t, index, row)))?;
            }
        }
        Ok(array)
    }

    /// `Object.clone`.
    pub fn clone_object(&self, source: Handle) -> Throws<Handle<'_>> {
        let class = source.class(self);
        if !class.is_subtype_of(library().cloneable) || class.header.shape.strength().is_some() {
            throw!(self, CloneNotSupportedException, "{class}");
        }
        let memory = self.allocate(source.object(self).size())?;
        // SAFETY: the memory is fresh, and of the source's size.
        self.finalizable(self.born(unsafe { vm().heap.access().clone_into(source.object(self), memory) }))
    }
}
