//! The `java.lang.reflect` objects of fields, methods, constructors and record components.
//!
//! An object's `slot` is the member's index in its class. The VM fills in the fields and runs no constructor.

use std::sync::OnceLock;

use vela_classfile::{Attributes, BasicType, Constant, field_types};
use vela_vm::{Class, Field, Handle, Method, Mutator, Throws, throw};

use super::class::{class_at, classes};
use crate::boundary::Local;

/// The offset of one of a reflection object's fields.
pub fn member_field(t: &Mutator, member: Handle, name: &str) -> u32 {
    member.class(t).offset_of(name)
}

fn holder_and_slot(t: &Mutator, member: Handle) -> (&'static Class, usize) {
    let holder = member.reference(t, member_field(t, member, "clazz")).expect("a member's class");
    (Class::of_mirror(t, holder), member.get::<i32>(t, member_field(t, member, "slot")) as usize)
}

pub fn field_of(t: &Mutator, field: Handle) -> &'static Field {
    let (holder, slot) = holder_and_slot(t, field);
    &holder.fields[slot]
}

/// The method of a `Method` or a `Constructor`.
pub fn method_of(t: &Mutator, executable: Handle) -> &'static Method {
    let (holder, slot) = holder_and_slot(t, executable);
    &holder.methods[slot]
}

/// A class of the library whose instances the VM makes, with the offsets of the fields that it sets.
struct Template<const N: usize> {
    name: &'static str,
    fields: [&'static str; N],
    resolved: OnceLock<(&'static Class, [u32; N])>,
}

/// What goes into one field.
enum Part<'t> {
    Object(Option<Handle<'t>>),
    Int(usize),
}

impl<const N: usize> Template<N> {
    const fn new(name: &'static str, fields: [&'static str; N]) -> Self {
        Template { name, fields, resolved: OnceLock::new() }
    }

    fn resolve(&self, t: &Mutator) -> Throws<&(&'static Class, [u32; N])> {
        if let Some(resolved) = self.resolved.get() {
            return Ok(resolved);
        }
        let class = t.boot_class(self.name)?;
        Ok(self.resolved.get_or_init(|| (class, self.fields.map(|name| class.offset_of(name)))))
    }

    fn make<'t>(&self, t: &'t Mutator, parts: [Part; N]) -> Throws<Handle<'t>> {
        let (class, offsets) = self.resolve(t)?;
        let object = t.new_instance(class)?;
        for (&offset, part) in offsets.iter().zip(parts) {
            match part {
                Part::Object(value) => object.set_reference(t, offset, value),
                Part::Int(value) => object.set(t, offset, value as i32),
            }
        }
        Ok(object)
    }

    fn array<'t, T: Send>(
        &self,
        t: &'t Mutator,
        items: impl Iterator<Item = T>,
        make: impl Fn(&Mutator, T) -> Throws<Handle<'_>> + Sync,
    ) -> Throws<Handle<'t>> {
        t.new_array_from(self.resolve(t)?.0, items.collect::<Vec<_>>(), |t, item| make(t, item).map(Some))
    }
}

static FIELD: Template<7> = Template::new(
    "java/lang/reflect/Field",
    ["clazz", "slot", "name", "type", "modifiers", "signature", "annotations"],
);
static CONSTRUCTOR: Template<8> = Template::new(
    "java/lang/reflect/Constructor",
    [
        "clazz",
        "slot",
        "parameterTypes",
        "exceptionTypes",
        "modifiers",
        "signature",
        "annotations",
        "parameterAnnotations",
    ],
);
static METHOD: Template<11> = Template::new(
    "java/lang/reflect/Method",
    [
        "clazz",
        "slot",
        "parameterTypes",
        "exceptionTypes",
        "modifiers",
        "signature",
        "annotations",
        "parameterAnnotations",
        "name",
        "returnType",
        "annotationDefault",
    ],
);
static COMPONENT: Template<7> = Template::new(
    "java/lang/reflect/RecordComponent",
    ["clazz", "name", "type", "accessor", "signature", "annotations", "typeAnnotations"],
);
static PARAMETER: Template<4> =
    Template::new("java/lang/reflect/Parameter", ["name", "modifiers", "executable", "index"]);

pub const ANNOTATIONS: &str = "RuntimeVisibleAnnotations";
pub const TYPE_ANNOTATIONS: &str = "RuntimeVisibleTypeAnnotations";

/// The body of an attribute, as a `byte[]`.
pub fn attribute_bytes<'t>(
    t: &'t Mutator,
    holder: &Class,
    attributes: Attributes,
    name: &str,
) -> Throws<Option<Handle<'t>>> {
    attributes.find(holder.pool(), name).map(|body| t.new_primitive_array(BasicType::Byte, body)).transpose()
}

pub fn generic_signature<'t>(t: &'t Mutator, holder: &Class, attributes: Attributes) -> Throws<Option<Handle<'t>>> {
    attributes.index(holder.pool(), "Signature").map(|index| t.interned(holder.pool().utf8(index))).transpose()
}

fn type_of(t: &Mutator, holder: &'static Class, descriptor: &[u8]) -> Throws<&'static Class> {
    holder.loader.load_type(t, descriptor)
}

fn class_part(class: &Class) -> Part<'static> {
    Part::Object(Some(class.mirror()))
}

pub fn reflect_field<'t>(t: &'t Mutator, field: &'static Field) -> Throws<Handle<'t>> {
    let holder = field.holder();
    let slot = (std::ptr::from_ref(field) as usize - holder.fields.as_ptr() as usize) / size_of::<Field>();
    let parts = [
        class_part(holder),
        Part::Int(slot),
        Part::Object(Some(t.interned(field.name)?)),
        class_part(type_of(t, holder, &field.descriptor)?),
        Part::Int(field.flags.into()),
        Part::Object(generic_signature(t, holder, field.attributes)?),
        Part::Object(attribute_bytes(t, holder, field.attributes, ANNOTATIONS)?),
    ];
    let (object, is_trusted) = (FIELD.make(t, parts)?, field.is_trusted_final());
    match object.class(t).field_named("trustedFinal") {
        Some(trusted) => object.set(t, trusted.offset, u8::from(is_trusted)),
        None => {
            let (trusted, restricted) = (i32::from(is_trusted) << 4, i32::from(field.is_null_restricted()) << 5);
            object.set(t, member_field(t, object, "flags"), trusted | restricted)
        }
    }
    Ok(object)
}

/// A `Method` or a `Constructor`.
pub fn reflect_method<'t>(t: &'t Mutator, method: &'static Method) -> Throws<Handle<'t>> {
    let (holder, attributes) = (method.holder(), method.attributes());
    let (parameters, result) = field_types(method.descriptor().0);
    let thrown = attributes.indices(holder.pool(), "Exceptions").unwrap_or_default();
    let bytes = |name| attribute_bytes(t, holder, attributes, name).map(Part::Object);
    let common = [
        class_part(holder),
        Part::Int(method.index().expect("a declared method")),
        Part::Object(Some(classes(t, parameters.iter().map(|parameter| type_of(t, holder, parameter)))?)),
        Part::Object(Some(classes(t, thrown.into_iter().map(|index| class_at(t, holder, index)))?)),
        Part::Int(method.flags.into()),
        Part::Object(generic_signature(t, holder, attributes)?),
        bytes(ANNOTATIONS)?,
        bytes("RuntimeVisibleParameterAnnotations")?,
    ];
    if method.is_constructor() {
        return CONSTRUCTOR.make(t, common);
    }
    let own = [
        Part::Object(Some(t.interned(method.name())?)),
        class_part(type_of(t, holder, result)?),
        bytes("AnnotationDefault")?,
    ];
    let mut parts = common.into_iter().chain(own);
    METHOD.make(t, std::array::from_fn(|_| parts.next().expect("a part for each field")))
}

fn declared_methods(
    t: &Mutator,
    class: &'static Class,
    only_public: bool,
) -> Throws<impl Iterator<Item = &'static Method>> {
    class.link(t)?;
    Ok(class.methods.iter().filter(move |method| (method.is_public() || !only_public) && method.name() != "<clinit>"))
}

exports! {
    fn JVM_GetClassDeclaredFields(t, class: &'static Class, only_public: bool) -> Local {
        class.link(t)?;
        let is_wanted = |field: &&Field| field.flags & vela_classfile::access::PUBLIC != 0 || !only_public;
        FIELD.array(t, class.declared_fields().iter().filter(is_wanted), reflect_field)?
    }

    fn JVM_GetClassDeclaredMethods(t, class: &'static Class, only_public: bool) -> Local {
        METHOD.array(t, declared_methods(t, class, only_public)?.filter(|method| !method.is_constructor()), reflect_method)?
    }

    fn JVM_GetClassDeclaredConstructors(t, class: &'static Class, only_public: bool) -> Local {
        let constructors = declared_methods(t, class, only_public)?.filter(|method| method.is_constructor());
        CONSTRUCTOR.array(t, constructors, reflect_method)?
    }

    fn JVM_GetRecordComponents(t, class: &'static Class) -> Local {
        let components = class.file().and_then(|file| file.attributes.record_components(&file.pool).ok()?);
        let Some(components) = components else { return Ok(None) };
        COMPONENT.array(t, components.into_iter(), |t, component| {
            let (name, descriptor) = (class.pool().utf8(component.name), class.pool().utf8(component.descriptor));
            let accessor = class.declared_method(name, [b"()", descriptor].concat());
            let parts = [
                class_part(class),
                Part::Object(Some(t.interned(name)?)),
                class_part(type_of(t, class, descriptor)?),
                Part::Object(accessor.map(|accessor| reflect_method(t, accessor)).transpose()?),
                Part::Object(generic_signature(t, class, component.attributes)?),
                Part::Object(attribute_bytes(t, class, component.attributes, ANNOTATIONS)?),
                Part::Object(attribute_bytes(t, class, component.attributes, TYPE_ANNOTATIONS)?),
            ];
            COMPONENT.make(t, parts)
        })?
    }

    fn JVM_GetMethodParameters(t, executable: Handle) -> Local {
        let method = method_of(t, executable);
        let pool = method.holder().pool();
        let Some(parameters) = method.attributes().parameters(pool) else { return Ok(None) };
        PARAMETER.array(t, parameters.into_iter().enumerate(), |t, (index, [name, flags])| {
            let name = match pool.get(name) {
                _ if name == 0 => None,
                Constant::Utf8(text) => Some(t.new_string_utf8(text)?),
                _ if name >= pool.count() => throw!(t, IllegalArgumentException, "Constant pool index out of bounds"),
                _ => throw!(t, IllegalArgumentException, "Wrong type at constant pool index"),
            };
            PARAMETER.make(t, [Part::Object(name), Part::Int(flags.into()), Part::Object(Some(executable)), Part::Int(index)])
        })?
    }

    fn JVM_GetFieldTypeAnnotations(t, field: Handle) -> Local {
        let field = field_of(t, field);
        attribute_bytes(t, field.holder(), field.attributes, TYPE_ANNOTATIONS)?
    }

    fn JVM_GetMethodTypeAnnotations(t, executable: Handle) -> Local {
        let method = method_of(t, executable);
        attribute_bytes(t, method.holder(), method.attributes(), TYPE_ANNOTATIONS)?
    }
}
