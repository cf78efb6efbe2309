//! The `java.lang.Class` object of each class, which holds its static fields after its own.

use std::sync::OnceLock;

use parking_lot::Mutex;
use vela_classfile::Constant;
use vela_gc::{Object, Shape};
use vela_jit::abi::{ClassId, RootId};

use super::{Class, Definition, field};
use crate::memory::low;
use crate::{Handle, Mutator, Root, Throws, Value, library};

/// Where static fields start. It is a constant so that classes can be laid out before `java.lang.Class` is loaded.
const STATICS_START: u32 = 256;

/// The references among the fields of `java.lang.Class`.
static OWN_REFERENCES: OnceLock<Vec<u32>> = OnceLock::new();
/// The classes that were loaded before mirrors could be made, or `None` once they have theirs.
static WAITING: Mutex<Option<Vec<&'static Class>>> = Mutex::new(Some(Vec::new()));
/// The classes whose mirrors still lack their module.
static BEFORE_MODULE: Mutex<Vec<&'static Class>> = Mutex::new(Vec::new());

pub(super) fn set_layout(fields_end: u32, references: Vec<u32>) {
    assert!(fields_end <= STATICS_START, "the fields of java.lang.Class overlap static fields");
    OWN_REFERENCES.get_or_init(|| references);
}

pub(super) fn place_statics(class: &mut Class) {
    field::place(&mut class.fields, true, STATICS_START);
}

fn shape(class: &'static Class) -> &'static Shape {
    class.statics.get_or_init(|| {
        let statics = class.fields.iter().filter(|field| field.is_static());
        let end = statics.map(|field| field.offset + 8).max().unwrap_or(library().class.class.fields_end);
        let mut references = OWN_REFERENCES.get().expect("java.lang.Class is loaded").clone();
        references.extend(field::references(&class.fields, true));
        class.arena.place(
            Shape::instance(end, class.arena.place_all(references.into_iter())).owned_by(class.arena.reached_flag()),
        )
    })
}

pub(super) fn create(t: &Mutator, class: &'static Class, how: Definition) -> Throws<()> {
    if let Some(waiting) = WAITING.lock().as_mut() {
        waiting.push(class);
        return Ok(());
    }
    t.scope(|t| {
        let (layout, shape) = (&library().class, shape(class));
        // SAFETY: the memory has the size that the mirror's shape gives, and that is set before any collection.
        let mirror = unsafe { Object::initialize(t.allocate(shape.instance_bytes() as usize)?, layout.class.id().0) };
        let mirror = t.handle(mirror);
        mirror.set(t, layout.shape, low::address(shape));
        mirror.set(t, layout.id, class.id().0);
        mirror.set_reference(t, layout.loader, class.loader.object(t));
        mirror.set_reference(t, layout.component, class.component().map(Class::mirror));
        mirror.set_reference(t, layout.protection_domain, how.protection_domain);
        mirror.set_reference(t, layout.data, how.class_data);
        if let Some((modifiers, primitive)) = layout.modifiers.zip(layout.primitive) {
            mirror.set(t, modifiers, class.modifiers());
            mirror.set(t, primitive, u8::from(class.is_primitive()));
        }
        if let Some(flags) = layout.file_flags {
            mirror.set(t, flags, if class.is_array() { 0 } else { class.flags });
        }
        class.mirror_root().set(t, Some(mirror));
        if !set_module(t, class) && class.loader.is_boot() && class.arena.is_permanent() {
            // Another thread may have made the module's object just now.
            let mut early = BEFORE_MODULE.lock();
            early.extend((!set_module(t, class)).then_some(class));
        }
        Ok(())
    })
}

/// Returns whether the class's module has its object yet.
fn set_module(t: &Mutator, class: &'static Class) -> bool {
    class.module().object(t).map(|module| class.mirror().set_reference(t, library().class.module, module)).is_some()
}

/// Follows the making of a module's object.
pub(crate) fn set_modules(t: &Mutator) {
    BEFORE_MODULE.lock().retain(|class| !set_module(t, class));
}

/// Makes the mirrors that had to wait for the library's layout.
pub(crate) fn create_waiting(t: &Mutator) -> Throws<()> {
    let waiting = WAITING.lock().take().unwrap_or_default();
    waiting.into_iter().try_for_each(|class| create(t, class, Definition::default()))
}

impl Class {
    pub fn mirror_root(&self) -> Root {
        Root(RootId(self.header.mirror))
    }

    #[inline]
    pub fn mirror(&self) -> Handle<'static> {
        // SAFETY: the root is never freed, and is set before the class is handed to anyone who asks for it.
        unsafe { Handle::at(self.header.mirror as usize) }
    }

    /// The class that a `java.lang.Class` object stands for.
    #[inline]
    pub fn of_mirror(t: &Mutator, mirror: Handle) -> &'static Class {
        Class::from_id(ClassId(mirror.get(t, library().class.id)))
    }

    /// `Class.getName`, which is cached in the mirror.
    pub fn java_name<'t>(&self, t: &'t Mutator) -> Throws<Handle<'t>> {
        let offset = library().class.name;
        if let Some(name) = self.mirror().reference(t, offset) {
            return Ok(name);
        }
        let name = t.interned(self.binary_name())?;
        self.mirror().set_reference(t, offset, name);
        Ok(name)
    }

    /// Gives static fields their `ConstantValue`s.
    pub(super) fn set_constants(&self, t: &Mutator) -> Throws<()> {
        for field in self.declared_fields().iter().filter(|field| field.is_static()) {
            let Some(index) = field.attributes.index(self.pool(), "ConstantValue") else { continue };
            t.scope(|t| {
                let value = match self.pool().get(index) {
                    Constant::String(text) => t.interned(self.pool().utf8(text))?.into(),
                    number => Value::of_number(number).expect("a checked constant"),
                };
                self.mirror().set_value(t, field.offset, field.basic_type(), value);
                Ok(())
            })?;
        }
        Ok(())
    }
}
