//! Deriving a class from a class file (JVMS 5.3.5).

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;

use parking_lot::Mutex;
use vela_classfile::{ClassFile, FormatError, access, bytecode::op};
use vela_gc::{Shape, Strength, layout};
use vela_jit::abi::ClassHeader;
use vela_jit::runtime::Feature;

use super::dispatch::Vtable;
use super::supertypes::{self, Position};
use super::{Class, ClassKind, Field, Method, field, mirror, value};
use crate::link::{Linkage, access as rights};
use crate::loader::module::Module;
use crate::memory::arena::Arena;
use crate::memory::{low, unload};
use crate::symbol::{self, Symbol, dotted};
use crate::{Handle, Loader, Mutator, Throws, cache, library, optimizer, throw, vm};

/// What a class is defined with, besides its bytes.
#[derive(Clone, Copy, Default)]
pub struct Definition<'a> {
    /// The internal name that the class must have; for a hidden class, the name to give it.
    pub name: Option<&'a [u8]>,
    pub protection_domain: Option<Handle<'a>>,
    /// Where the bytes came from, for `-verbose:class`.
    pub source: Option<&'a str>,
    pub is_hidden: bool,
    /// Whether a hidden class may be unloaded before its loader.
    pub is_weak: bool,
    /// The host of the nest that a hidden class joins.
    pub nest_host: Option<&'static Class>,
    pub class_data: Option<Handle<'a>>,
}

thread_local! {
    /// The classes whose supertypes this thread is loading.
    static DERIVING: RefCell<Vec<(&'static Loader, Symbol)>> = const { RefCell::new(Vec::new()) };
}

/// Makes a class and its mirror. The loader does not know it yet.
pub(crate) fn derive(
    t: &Mutator,
    loader: &'static Loader,
    bytes: Cow<'static, [u8]>,
    how: Definition,
) -> Throws<&'static Class> {
    let dormant = how.name.filter(|_| !how.is_hidden).and_then(|name| cache::classes::find(loader, name, &bytes));
    let bytes = dormant.map_or(bytes, |dormant| dormant.class().pool().file().into());
    // SAFETY: the bytes do not move, and the arena takes them before anything keeps the file.
    let lasting = unsafe { &*std::ptr::from_ref(&*bytes) };
    let parsed = dormant.is_none().then(|| parse(t, loader, lasting, how)).transpose()?;
    let file = parsed.as_ref().or_else(|| dormant?.class().file()).expect("one or the other");
    unload::make_room(t, bytes.len(), how.is_weak || !loader.arena.is_permanent());
    let pin = if how.is_weak { Arena::create(t) } else { loader.arena.pin() };
    let arena = pin.arena();
    if let Cow::Owned(bytes) = bytes {
        arena.own_bytes(bytes);
    }
    let name = Symbol(file.name());
    if name.starts_with(b"java/") && !loader.is_privileged() {
        let package = dotted(symbol::package_of(&name));
        throw!(
            t,
            SecurityException,
            "Class loader {} tried to load prohibited package name: {package}",
            loader.describe(t)
        );
    }
    if !low::has_room() {
        throw!(t, OutOfMemoryError, "Metaspace");
    }
    if DERIVING.with_borrow(|deriving| deriving.contains(&(loader, name))) && !how.is_hidden {
        throw!(t, ClassCircularityError, "{name}");
    }
    t.check_stack()?;
    DERIVING.with_borrow_mut(|deriving| deriving.push((loader, name)));
    let indices = (file.super_class != 0).then_some(file.super_class).into_iter().chain(file.interfaces());
    let loaded: Throws<Vec<_>> = indices.map(|index| loader.load(t, file.pool.class_name(index))).collect();
    DERIVING.with_borrow_mut(Vec::pop);
    let mut interfaces = loaded?;
    let superclass = (file.super_class != 0).then(|| interfaces.remove(0));

    let is_value = dormant.is_none() && value::declares_value(t, file, superclass)?;
    if !how.is_hidden {
        value::load_field_types(t, loader, file, is_value);
        if is_value {
            loader.value_packages.write().insert(Symbol(symbol::package_of(name.0)));
        }
    }
    let class = match dormant.filter(|dormant| dormant.claim(superclass, &interfaces)) {
        Some(dormant) => revive(t, loader, dormant.class()),
        None => {
            let mut file = parsed.map_or_else(|| parse(t, loader, lasting, how), Ok)?;
            let vtable = match plan(&mut file, loader, superclass) {
                Ok(vtable) => vtable,
                Err(method) => {
                    let (class, holder) = (dotted(&name), method.holder());
                    let (name, descriptor) = (method.name(), method.descriptor());
                    throw!(
                        t,
                        IncompatibleClassChangeError,
                        "class {class} overrides final method {holder}.{name}{descriptor}"
                    )
                }
            };
            build(t, (loader, arena), (file, is_value), superclass, interfaces, vtable, how)
        }
    };
    if class.header.shape.kind() == vela_gc::ShapeKind::Mirror {
        mirror::set_layout(class.fields_end, field::references(&class.fields, false).collect());
    }
    check_supertypes(t, class)?;
    if let Some(host) = how.nest_host {
        arena.depend_on(t, host);
        class.nest_host.get_or_init(|| host);
    }
    mirror::create(t, class, how)?;
    t.keep_loaded(class);
    if !how.is_hidden {
        cache::classes::note(class, how.source.is_some_and(|source| source.starts_with("jrt:")));
    }
    if vm().options.print_field_layout
        && !class.is_interface()
        && (is_value || !loader.is_privileged() && !how.is_hidden)
    {
        value::print_layout(class);
    }
    if vm().options.verbose_class {
        crate::log(format_args!("[class,load] {class} source: {}", how.source.unwrap_or("unknown")));
    }
    Ok(class)
}

/// Fails with a final method that the class overrides.
fn plan(file: &mut ClassFile, loader: &Loader, superclass: Option<&Class>) -> Result<Vtable, &'static Method> {
    if loader.is_boot() {
        library::make_native(file);
    }
    Vtable::plan(file, loader, superclass)
}

/// For the cache: a class as `original` was before anything used it, but with its interface tables filled.
pub(crate) fn copy(
    t: &Mutator,
    loader: &'static Loader,
    original: &Class,
    superclass: Option<&'static Class>,
    interfaces: Vec<&'static Class>,
) -> &'static Class {
    let mut file = ClassFile::parse(original.pool().file().to_vec().leak()).expect("it was parsed before");
    let vtable = plan(&mut file, loader, superclass).expect("it was planned before");
    let class = build(t, (loader, loader.arena), (file, false), superclass, interfaces, vtable, Definition::default());
    class.fill_interface_tables();
    original.linkage.questions.get().map(|asked| class.linkage.questions.get_or_init(|| asked.clone()));
    class
}

/// Gives a copy what belongs to this run.
fn revive(t: &Mutator, loader: &'static Loader, dormant: &'static Class) -> &'static Class {
    let (place, module) = (dormant.id().0 as usize as *mut Class, loader.module_of(symbol::package_of(&dormant.name)));
    // SAFETY: this thread has claimed the class, and no other looks at these fields before it is returned.
    unsafe {
        (&raw mut (*place).loader).write(loader);
        (&raw mut (*place).module).write(module);
        (&raw mut (*place).arena).write(loader.arena);
        (&raw mut (*place).linkage).write(Linkage::with((&raw const (*place).linkage.questions).read()));
        (&raw mut (*place).header.mirror).write(loader.arena.root(t, None).address());
        &*place
    }
}

fn parse(t: &Mutator, loader: &Loader, bytes: &'static [u8], how: Definition) -> Throws<ClassFile<'static>> {
    let label = || how.name.map_or("<Unknown>".into(), vela_classfile::mutf8::to_string);
    let malformed =
        |error: FormatError| t.raise("java/lang/ClassFormatError", Some(&format!("{error} in class file {}", label())));
    let (major, minor) = ClassFile::version(bytes).map_err(malformed)?;
    let newest = vm().jdk.class_version;
    let refusal = match (major, minor) {
        (..45, _) => {
            Some(format!("{} (class file version {major}.{minor}) was compiled with an invalid major version", label()))
        }
        _ if major > newest => Some(format!(
            "{} has been compiled by a more recent version of the Java Runtime (class file version {major}.{minor}), \
             this version of the Java Runtime only recognizes class file versions up to {newest}.0",
            label()
        )),
        (..56, _) | (_, 0) => None,
        (_, 65535) if major == newest && vm().options.enable_preview => None,
        (_, 65535) => Some(format!(
            "Preview features are not enabled for {} (class file version {major}.{minor}). Try running with '--enable-preview' on JDK {}",
            label(),
            major - 44
        )),
        _ => Some(format!(
            "{} (class file version {major}.{minor}) was compiled with an invalid non-zero minor version",
            label()
        )),
    };
    if let Some(message) = refusal {
        throw!(t, UnsupportedClassVersionError, "{message}");
    }
    let file = ClassFile::parse(bytes).map_err(malformed)?;
    if file.major >= 53 && file.flags & access::MODULE != 0 {
        throw!(t, NoClassDefFoundError, "{} is not a class because access_flag ACC_MODULE is set", label());
    }
    if !loader.is_boot() || how.source.is_none_or(|source| !source.starts_with("jrt:") && !how.is_hidden) {
        file.check().map_err(malformed)?;
    }
    if !how.is_hidden && how.name.is_some_and(|name| name != file.name()) {
        throw!(t, NoClassDefFoundError, "{} (wrong name: {})", label(), Symbol(file.name()));
    }
    Ok(file)
}

fn check_supertypes(t: &Mutator, class: &'static Class) -> Throws<()> {
    for (index, &parent) in class.superclass.iter().chain(&class.interfaces).enumerate() {
        let (verb, role) = if index == 0 { ("inherit from", "superclass") } else { ("implement", "superinterface") };
        if index == 0 && parent.is_interface() {
            throw!(t, IncompatibleClassChangeError, "class {class} has interface {parent} as super class");
        } else if index > 0 && !parent.is_interface() {
            throw!(
                t,
                IncompatibleClassChangeError,
                "class {class} can not implement {parent}, because it is not an interface"
            );
        } else if parent.is_final() {
            throw!(t, IncompatibleClassChangeError, "class {class} cannot inherit from final class {parent}");
        } else if !permits(parent, class) {
            let kind = if index == 0 { "class" } else { "interface" };
            throw!(t, IncompatibleClassChangeError, "class {class} cannot {verb} sealed {kind} {parent}");
        } else if let Err(reason) = rights::class_access(class, parent) {
            throw!(t, IllegalAccessError, "class {class} cannot access its {role} {parent} ({reason})");
        }
    }
    Ok(())
}

fn permits(parent: &'static Class, class: &'static Class) -> bool {
    let Some(file) = parent.file().filter(|file| file.major >= 61) else { return true };
    file.attributes.indices(&file.pool, "PermittedSubclasses").is_none_or(|permitted| {
        parent.module() == class.module()
            && (class.flags & access::PUBLIC != 0 || class.shares_package_with(parent))
            && permitted.iter().any(|&index| file.pool.class_name(index) == class.name.0)
    })
}

fn build(
    t: &Mutator,
    (loader, arena): (&'static Loader, &'static Arena),
    (file, is_value): (ClassFile<'static>, bool),
    superclass: Option<&'static Class>,
    interfaces: Vec<&'static Class>,
    vtable: Vtable,
    how: Definition,
) -> &'static Class {
    let id = vtable.reserve_class(arena, if is_value { layout::class::VALUE } else { 0 });
    let name = match how.is_hidden {
        true => {
            Symbol(arena.own_bytes([how.name.unwrap_or(file.name()), format!("+{:#018x}", id.0).as_bytes()].concat()))
        }
        false => Symbol(file.name()),
    };
    let methods =
        arena.place_all((0..file.methods.len()).map(|i| Method::declared(id, &file, i, vtable.declared[i].0)));
    vtable.write(id, methods);

    let mut fields = field::declare(id, &file, if loader.is_boot() { library::injected_fields(&name) } else { &[] });
    let holder = value::Holder { loader, arena, file: &file, is_value, is_hidden: how.is_hidden };
    if optimizer::has(Feature::ValueClasses) || file.knows_values() {
        fields.iter_mut().for_each(|field| holder.lay_out(field));
    }
    let fields_end = field::place(&mut fields, false, superclass.map_or(layout::HEADER_BYTES as u32, |c| c.fields_end));
    let shape = instance_shape(name, (loader, arena), superclass, &fields, fields_end);
    let is_concrete_value = is_value && file.flags & access::ABSTRACT == 0;
    let value =
        is_concrete_value.then(|| Box::new(holder.value_class(id, superclass, &fields, shape.instance_bytes())));
    let secondaries = supertypes::inherited(superclass.into_iter().chain(interfaces.iter().copied()));
    let is_secondary = file.flags & access::INTERFACE != 0;
    let header = supertypes::header(
        t,
        arena,
        Position { id, parent: superclass, is_secondary, secondaries: &secondaries },
        shape,
    );
    let module = loader.module_of(symbol::package_of(&name));
    let class = Class {
        flags: file.flags & access::OF_CLASS | if is_secondary { access::ABSTRACT } else { 0 },
        arena,
        is_hidden: how.is_hidden,
        is_value,
        value,
        has_finalizer: !is_value
            && declares_finalizer(&file).unwrap_or(superclass.is_some_and(|parent| parent.has_finalizer)),
        fields: fields.into(),
        methods,
        method_keys: methods.iter().map(|method| method.key as u16).collect(),
        fields_end,
        ..Class::outline(header, name, ClassKind::Declared(file), module, superclass, interfaces, &vtable)
    };
    class.publish(id, secondaries)
}

/// Whether the class's own `finalize` does anything, if it has one.
fn declares_finalizer(file: &ClassFile) -> Option<bool> {
    let named = |index, text: &[u8]| file.pool.utf8(index) == text;
    let mut methods = file.methods.iter().filter(|method| method.flags & access::STATIC == 0);
    let finalize = methods.find(|method| named(method.name, b"finalize") && named(method.descriptor, b"()V"))?;
    Some(finalize.attributes.code(&file.pool).is_none_or(|code| code.bytes != [op::RETURN]))
}

fn instance_shape(
    name: Symbol,
    (loader, arena): (&Loader, &Arena),
    superclass: Option<&Class>,
    fields: &[Field],
    bytes: u32,
) -> Shape {
    let offset_of = |name| fields.iter().find(|field| field.name == name).map(|field| field.offset);
    let mut strength = superclass.and_then(|parent| parent.header.shape.strength());
    let mut referent = None;
    match if loader.is_boot() { name.0 } else { b"" } {
        b"java/lang/Class" => return Shape::mirror(offset_of(library::MIRROR_SHAPE).expect("an injected field")),
        b"java/lang/ref/Reference" => referent = offset_of("referent"),
        b"java/lang/ref/SoftReference" => strength = Some(Strength::Soft),
        b"java/lang/ref/WeakReference" => strength = Some(Strength::Weak),
        b"java/lang/ref/FinalReference" => strength = Some(Strength::Final),
        b"java/lang/ref/PhantomReference" => strength = Some(Strength::Phantom),
        _ => {}
    }
    let inherited = superclass.map_or(&[][..], |parent| parent.header.shape.references());
    let mut references = inherited.to_vec();
    references.extend(field::references(fields, false).filter(|&offset| Some(offset) != referent));
    references.sort_unstable();
    let references = arena.place_all(references.into_iter());
    strength.map_or(Shape::instance(bytes, references), |strength| Shape::reference(strength, bytes, references))
}

impl Class {
    /// A public, final, abstract class with no members.
    pub(super) fn outline(
        header: ClassHeader,
        name: Symbol,
        kind: ClassKind,
        module: &'static Module,
        superclass: Option<&'static Class>,
        interfaces: Vec<&'static Class>,
        vtable: &Vtable,
    ) -> Class {
        Class {
            header,
            name,
            state: AtomicU8::new(super::initialize::first_state(&kind)),
            kind,
            loader: module.loader(),
            arena: Arena::permanent(),
            failure: OnceLock::new(),
            superclass,
            interfaces: interfaces.into(),
            secondaries: Box::default(),
            flags: access::PUBLIC | access::FINAL | access::ABSTRACT,
            is_hidden: false,
            has_finalizer: false,
            is_value: false,
            value: None,
            elements: None,
            fields: Box::default(),
            methods: &[],
            method_keys: Box::default(),
            subtypes: Mutex::default(),
            linkage: Default::default(),
            nest_host: OnceLock::new(),
            module,
            fields_end: 0,
            statics: OnceLock::new(),
            vtable_length: vtable.length(),
            array: OnceLock::new(),
        }
    }

    /// Moves the class to the memory that was reserved for it.
    pub(super) fn publish(
        mut self,
        id: vela_jit::abi::ClassId,
        mut secondaries: Vec<&'static Class>,
    ) -> &'static Class {
        let place = id.0 as usize as *mut Class;
        let is_secondary = self.is_secondary();
        mirror::place_statics(&mut self);
        // SAFETY: the memory is reserved for this class, and nobody reads it before this returns.
        unsafe {
            place.write(self);
            secondaries.extend(is_secondary.then(|| &*place));
            (&raw mut (*place).secondaries).replace(secondaries.into());
            (*place).arena.record(|contents| contents.classes.push(&*place));
            &*place
        }
    }
}
