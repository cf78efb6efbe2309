//! Value classes: which classes are values, and which fields and arrays hold them flat.

use std::sync::{LazyLock, OnceLock};

use parking_lot::Mutex;
use vela_classfile::{BasicType, ClassFile, access};
use vela_gc::Encoding;
use vela_jit::abi::ClassId;
use vela_jit::flat::{Layout, Part, Races, ValueType};
use vela_jit::runtime::Feature;

use super::{Class, Field};
use crate::memory::arena::Arena;
use crate::symbol::{self, Symbol, dotted};
use crate::{Loader, Mutator, Throws, optimizer, throw, vm};

const ANNOTATION: &[u8] = b"Lvela/ValueClass;";
const LOOSE: &[u8] = b"Ljdk/internal/vm/annotation/LooselyConsistentValue;";
const NULL_RESTRICTED: &[u8] = b"Ljdk/internal/vm/annotation/NullRestricted;";
/// The most that a flat field takes of its object, so that nesting cannot make objects of any size.
const LARGEST_FIELD: u32 = 1024;

/// The arrays that JDK 28's library can ask for besides ordinary ones. They share the ordinary class's mirror.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum SpecialArray {
    Reference,
    RestrictedAtomic,
    RestrictedLoose,
}

/// What a value class that is not abstract has besides what any class has.
pub struct ValueClass {
    pub ty: &'static ValueType,
    /// What its storage must allow for, if that may be null and if it may not.
    races: [Races; 2],
    pub(super) special_arrays: [OnceLock<&'static Class>; 3],
}

fn encoding() -> Encoding {
    vm().heap.access().encoding()
}

fn is_annotated(file: &ClassFile) -> bool {
    file.attributes.annotations(&file.pool).any(|name| name == ANNOTATION)
}

/// Why an annotated class cannot be a value class.
fn objection(file: &ClassFile<'static>, superclass: Option<&'static Class>) -> Option<String> {
    let name = |member: &vela_classfile::Member| Symbol(file.pool.utf8(member.name));
    let is_locking = |flags: u16| flags & (access::STATIC | access::SYNCHRONIZED) == access::SYNCHRONIZED;
    let has_identity = |parent: &&Class| {
        let has_state = parent.fields.iter().any(|field| !field.is_static());
        let locks = parent.methods.iter().any(|method| is_locking(method.flags));
        !parent.is_value && parent.superclass.is_some() && (!parent.is_abstract() || has_state || locks)
    };
    if file.flags & access::FINAL == 0 {
        Some("it is not final".into())
    } else if let Some(field) = file.fields.iter().find(|field| field.flags & (access::STATIC | access::FINAL) == 0) {
        Some(format!("its field {} is not final", name(field)))
    } else if let Some(method) = file.methods.iter().find(|method| is_locking(method.flags)) {
        Some(format!("its method {} is synchronized", name(method)))
    } else {
        let parent = superclass?.chain().find(has_identity)?;
        Some(format!("it extends {parent}, which is concrete, has fields or has synchronized methods"))
    }
}

/// Whether the file declares a value class. Throws if it does, and the class cannot be one.
pub(super) fn declares_value(
    t: &Mutator,
    file: &ClassFile<'static>,
    superclass: Option<&'static Class>,
) -> Throws<bool> {
    let name = || dotted(file.name());
    if file.is_value_class() {
        if let Some(parent) = superclass.filter(|parent| !parent.is_value && parent.superclass.is_some()) {
            throw!(
                t,
                IncompatibleClassChangeError,
                "Value type {} has an identity type as supertype: {parent}",
                name()
            );
        }
    } else if !is_annotated(file) {
        return Ok(false);
    } else if let Some(reason) = objection(file, superclass) {
        throw!(t, IncompatibleClassChangeError, "{} cannot be a value class: {reason}", name());
    }
    optimizer::introduce(t, Feature::ValueClasses);
    Ok(true)
}

/// Whether a folder of the class path has the annotation, as it does where it was compiled with the program.
static ANNOTATION_IS_AT_HAND: LazyLock<bool> = LazyLock::new(|| {
    let path = vm().options.properties.iter().rfind(|(name, _)| name == "java.class.path");
    path.is_some_and(|(_, path)| std::env::split_paths(path).any(|entry| entry.join("vela/ValueClass.class").exists()))
});

/// Whether the file that a loader has for a class is annotated. Reading it loads nothing of the program's.
fn has_annotated_file(t: &Mutator, loader: &Loader, name: &[u8]) -> Throws<bool> {
    let Some(loader) = loader.object(t) else { return Ok(false) };
    let resource = t.new_string_utf8(&[name, b".class"].concat())?.into();
    let stream =
        t.call_virtual(loader, "getResourceAsStream", "(Ljava/lang/String;)Ljava/io/InputStream;", &[resource])?;
    let Some(stream) = stream.reference() else { return Ok(false) };
    let bytes = t.non_null(t.call_virtual(stream, "readAllBytes", "()[B", &[])?.reference())?.to_vec::<u8>(t);
    t.call_virtual(stream, "close", "()V", &[])?;
    Ok(ClassFile::parse(&bytes).is_ok_and(|file| is_annotated(&file)))
}

/// Loads the value classes that a class's fields may hold flat. A failure here only leaves a field a reference.
pub(super) fn load_field_types(t: &Mutator, loader: &'static Loader, file: &ClassFile<'static>, is_value: bool) {
    /// The classes that are waiting here. None is waited for, so threads cannot wait for each other in a ring.
    static WAITING: Mutex<Vec<Symbol>> = Mutex::new(Vec::new());
    let has_none = loader.is_privileged() && !file.knows_values() || vm().options.no_field_flattening;
    // The class of a field could extend an abstract holder.
    if has_none || file.flags & access::ABSTRACT != 0 {
        return;
    }
    let loadable = file.knows_values().then(|| file.attributes.indices(&file.pool, "LoadableDescriptors"));
    let loadable = loadable.flatten().unwrap_or_default();
    for field in file.fields.iter().filter(|field| field.flags & (access::STATIC | access::VOLATILE) == 0) {
        let descriptor @ [b'L', name @ .., b';'] = file.pool.utf8(field.descriptor) else { continue };
        let (package, is_listed) =
            (symbol::package_of(name), loadable.iter().any(|&at| file.pool.utf8(at) == descriptor));
        let is_likely = || {
            is_value
                || optimizer::has(Feature::ValueClasses) && loader.value_packages.read().contains(package)
                || package == symbol::package_of(file.name()) && *ANNOTATION_IS_AT_HAND
        };
        if (is_listed || !name.starts_with(b"java/") && is_likely()) && loader.loaded(name).is_none() {
            let own = Symbol(file.name());
            WAITING.lock().push(own);
            if !WAITING.lock().contains(&Symbol(name)) {
                let load = |t: &Mutator| match is_listed || has_annotated_file(t, loader, name)? {
                    true => loader.find(t, name),
                    false => Ok(None),
                };
                t.scope(|t| load(t).map_or_else(|thrown| _ = t.catch(thrown), drop));
            }
            WAITING.lock().extract_if(.., |waiting| *waiting == own).next();
        }
    }
}

/// What decides how a class's fields are laid out.
pub(super) struct Holder<'a> {
    pub loader: &'a Loader,
    pub arena: &'static Arena,
    pub file: &'a ClassFile<'static>,
    pub is_value: bool,
    pub is_hidden: bool,
}

impl Holder<'_> {
    /// Gives a field its layout, unless it is a primitive or a plain reference, and says why a value is not flat.
    pub fn lay_out(&self, field: &mut Field) {
        let [b'L', name @ .., b';'] = field.descriptor.0 else { return };
        let is_marked = |mark| field.attributes.annotations(&self.file.pool).any(|name| name == mark);
        let is_restricted = self.file.knows_values() && is_marked(NULL_RESTRICTED);
        let plan = |value: &ValueClass| {
            let is_fixed = self.is_value || field.is_final() && field.is_strict();
            let races = if is_fixed { Races::None } else { value.races[usize::from(is_restricted)] };
            match Layout::plan(value.ty, races, !is_restricted, encoding()) {
                _ if vm().options.no_field_flattening => Err("field flattening is turned off"),
                _ if field.is_static() => Err("the field is static"),
                _ if field.is_volatile() => Err("the field is volatile"),
                _ if self.is_hidden => Err("its holder is a hidden class"),
                _ if self.loader.is_privileged() && is_marked(super::field::STABLE) => Err("the field is stable"),
                Ok(layout) if layout.bytes > LARGEST_FIELD => Err("it takes over 1024 bytes"),
                planned => planned,
            }
        };
        let planned = self.loader.loaded(name).and_then(|class| class.value.as_deref()).map(plan);
        field.not_flat = planned.as_ref().and_then(|planned| planned.as_ref().err()).copied();
        let layout =
            planned.and_then(Result::ok).or_else(|| is_restricted.then(|| Layout::restricted_reference(encoding())));
        field.layout = layout.map(|layout| self.arena.own(layout));
    }

    /// Describes a value class that is not abstract, once its fields have their places.
    pub fn value_class(
        &self,
        id: ClassId,
        superclass: Option<&'static Class>,
        fields: &[Field],
        bytes: u32,
    ) -> ValueClass {
        let inherited = superclass.into_iter().flat_map(Class::chain);
        let inherited = inherited.flat_map(|class| class.fields.iter().map(|field| (class.id(), field)));
        let mut parts = Vec::new();
        for (holder, field) in
            inherited.chain(fields.iter().map(|field| (id, field))).filter(|pair| !pair.1.is_static())
        {
            parts.extend(field.cells().map(|(offset, ty)| Part { holder, offset: offset as i32, ty }));
        }
        let (attributes, pool) = (self.file.attributes, &self.file.pool);
        let is_loose = attributes.annotated_boolean(pool, ANNOTATION, b"atomic") == Some(false);
        let is_loose_if_restricted = is_loose || attributes.annotations(pool).any(|name| name == LOOSE);
        ValueClass {
            ty: self.arena.own(ValueType { class: id, bytes, parts: parts.into() }),
            races: [is_loose, is_loose_if_restricted]
                .map(|is_loose| if is_loose { Races::Loose } else { Races::Atomic }),
            special_arrays: Default::default(),
        }
    }
}

impl ValueClass {
    /// The flat layout of the elements of ordinary or of special arrays, or why they have none.
    pub(super) fn element_layout(&self, special: Option<SpecialArray>) -> Result<Layout, &'static str> {
        let races = match special {
            _ if vm().options.no_array_flattening => return Err("array flattening is turned off"),
            None => self.races[0],
            Some(SpecialArray::Reference) => return Err("references were asked for"),
            Some(SpecialArray::RestrictedAtomic) => Races::Atomic,
            Some(SpecialArray::RestrictedLoose) => self.races[1],
        };
        Layout::plan(self.ty, races, special.is_none(), encoding())
    }
}

fn describe(layout: &Layout) -> String {
    let marks = if layout.has_marks() { " and a mark" } else { "" };
    let tearing = if layout.cells.len() == 1 { "one access" } else { "several accesses" };
    format!("flat, {} bytes{marks}, {tearing}", layout.bytes)
}

/// Prints a class for `-XX:+PrintFieldLayout`.
pub(super) fn print_layout(class: &'static Class) {
    let kind = if class.is_value { "value class" } else { "class" };
    let mut text = format!("{kind} {class}: {} bytes", class.header.shape.instance_bytes());
    let mut fields: Vec<_> = class.chain().flat_map(|class| &class.fields).filter(|field| !field.is_static()).collect();
    fields.sort_by_key(|field| field.offset);
    for field in fields {
        let remark = match (field.flat_layout(), field.not_flat) {
            (Some(layout), _) if class.is_value => format!(": flat, {} bytes", layout.bytes),
            (Some(layout), _) => format!(": {}", describe(layout)),
            (None, Some(reason)) => format!(": not flat, as {reason}"),
            (None, None) if field.basic_type() != BasicType::Reference || field.descriptor[0] == b'[' => String::new(),
            (None, None) => ": not flat, as its type is not known to be a concrete value class".into(),
        };
        text += &format!("\n  {:4} {} {}{remark}", field.offset, field.name, field.descriptor);
    }
    text += &match class.value.as_ref().map(|value| value.element_layout(None)) {
        Some(Ok(layout)) => format!("\n  in arrays: {}", describe(&layout)),
        Some(Err(reason)) => format!("\n  in arrays: not flat, as {reason}"),
        None => "\n  in arrays: not flat, as it is not a concrete value class".into(),
    };
    crate::log(text);
}
