//! Class loaders (JVMS 5.3): the classes that each has defined or initiated, and how it finds more.
//!
//! No lock is held while a class is derived. Threads that race to load a boot class each derive it, and the first
//! to record its own wins.

pub mod boot;
pub(crate) mod constraints;
pub(crate) mod image;
pub mod module;
mod zip;

use std::sync::{LazyLock, OnceLock};

use parking_lot::{Mutex, RwLock};
use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;
use vela_classfile::{BasicType, ClassFile};

use self::module::{Module, Package};
use crate::class::{Definition, define};
use crate::memory::arena::Arena;
use crate::symbol::Symbol;
use crate::{Class, Handle, Mutator, Root, Throws, library, throw};

pub struct Loader {
    pub arena: &'static Arena,
    /// `None` for the boot loader.
    object: Option<Root>,
    is_platform: bool,
    /// Whether the library made it for one class that implements reflection.
    pub(crate) is_reflective: bool,
    /// The classes that this loader has defined or initiated, but for arrays and hidden classes.
    classes: RwLock<FxHashMap<Symbol, &'static Class>>,
    /// The packages of its named modules.
    packages: RwLock<FxHashMap<Symbol, &'static Package>>,
    /// The packages in which it has defined a value class.
    pub(crate) value_packages: RwLock<FxHashSet<Symbol>>,
    unnamed: OnceLock<Module>,
}

static BOOT: LazyLock<Loader> = LazyLock::new(|| Loader::new(Arena::permanent(), None));
/// The others, by the index in their objects.
static LOADERS: Mutex<Slab<&'static Loader>> = Mutex::new(Slab::new());

impl PartialEq for Loader {
    fn eq(&self, other: &Loader) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Loader {
    pub fn boot() -> &'static Loader {
        &BOOT
    }

    /// The loader of a `ClassLoader`, or of null.
    pub fn of(t: &Mutator, object: Option<Handle>) -> &'static Loader {
        let Some(object) = object else { return Loader::boot() };
        let (offset, mut loaders) = (library().class_loader.index, LOADERS.lock());
        if object.get::<u32>(t, offset) == 0 {
            let is = |name| object.class(t).loader.is_boot() && object.class(t).name == name;
            let is_platform = is("jdk/internal/loader/ClassLoaders$PlatformClassLoader");
            let is_permanent = is_platform || is("jdk/internal/loader/ClassLoaders$AppClassLoader");
            let arena = if is_permanent { Arena::permanent() } else { Arena::create(t).arena() };
            let is_reflective = is("jdk/internal/reflect/DelegatingClassLoader");
            let index = loaders.insert(arena.own(Loader {
                is_platform,
                is_reflective,
                ..Loader::new(arena, Some(arena.key(t, object)))
            }));
            object.set(t, offset, index as u32 + 1);
        }
        loaders[object.get::<u32>(t, offset) as usize - 1]
    }

    fn new(arena: &'static Arena, object: Option<Root>) -> Loader {
        let (classes, packages, value_packages, unnamed) = Default::default();
        Loader { arena, object, is_platform: false, is_reflective: false, classes, packages, value_packages, unnamed }
    }

    /// Every loader, until the next safepoint.
    pub fn all() -> Vec<&'static Loader> {
        std::iter::once(Loader::boot()).chain(LOADERS.lock().iter().map(|(_, &loader)| loader)).collect()
    }

    pub fn object<'t>(&self, t: &'t Mutator) -> Option<Handle<'t>> {
        self.object?.get(t)
    }

    pub fn is_boot(&self) -> bool {
        self.object.is_none()
    }

    /// Whether it is the boot or the platform loader, whose classes may be in `java.*` and use the JDK's annotations.
    pub fn is_privileged(&self) -> bool {
        self.is_boot() || self.is_platform
    }

    /// As error messages name it.
    pub fn describe(&self, t: &Mutator) -> String {
        let Some(object) = self.object(t) else { return "'bootstrap'".into() };
        let name = object.reference(t, library().class_loader.name_and_id);
        name.map_or_else(|| object.class(t).to_string(), |name| name.to_text(t))
    }

    /// The classes that this loader has defined, but for hidden ones.
    pub fn defined_classes(&self) -> Vec<&'static Class> {
        self.classes.read().values().copied().filter(|class| class.loader == self).collect()
    }

    /// A class that this loader has defined or initiated, or an existing array class of one.
    pub fn loaded(&self, name: &[u8]) -> Option<&'static Class> {
        match name {
            [b'[', letter] if b"ZCFDBSIJ".contains(letter) => {
                Some(library().primitive_array(BasicType::from_letter(*letter)))
            }
            [b'[', b'L', component @ .., b';'] | [b'[', component @ ..] => self.loaded(component)?.known_array_class(),
            _ => self.classes.read().get(name).copied(),
        }
    }

    /// Loads a class or an array class by its internal name. `None` means that the boot loader has no such class;
    /// other loaders say so by throwing `ClassNotFoundException`, or may return null.
    pub fn find(&'static self, t: &Mutator, name: &[u8]) -> Throws<Option<&'static Class>> {
        if let Some(&class) = self.classes.read().get(name) {
            return Ok(Some(class));
        }
        if !ClassFile::is_class_name(name) {
            return Ok(None);
        }
        let found = match name {
            [b'[', b'L', component @ .., b';'] | [b'[', component @ ..] => {
                let component = match name[1] {
                    b'L' | b'[' => self.find(t, component)?,
                    letter => Some(library().primitive(BasicType::from_letter(letter))),
                };
                return component.map(|component| component.array_class(t)).transpose();
            }
            _ if self.is_boot() => self.find_boot(t, name)?,
            _ => t.scope(|t| self.ask(t, name))?,
        };
        found.map(|class| self.record(t, class)).transpose()
    }

    fn find_boot(&'static self, t: &Mutator, name: &[u8]) -> Throws<Option<&'static Class>> {
        let Some((bytes, source)) = boot::find(name) else { return Ok(None) };
        let how = Definition { name: Some(name), source: Some(&source), ..Definition::default() };
        let class = define::derive(t, self, bytes.into(), how)?;
        boot::note_package(Symbol(class.package()), &source);
        Ok(Some(class))
    }

    /// Calls `loadClass`, with the loader locked unless it is parallel capable.
    fn ask(&self, t: &Mutator, name: &[u8]) -> Throws<Option<&'static Class>> {
        let loader = self.object(t).expect("not the boot loader");
        let binary_name: Vec<u8> = name.iter().map(|&byte| if byte == b'/' { b'.' } else { byte }).collect();
        let argument = t.new_string_utf8(&binary_name)?.into();
        let load = || t.call_virtual(loader, "loadClass", "(Ljava/lang/String;)Ljava/lang/Class;", &[argument]);
        let is_parallel = loader.reference(t, library().class_loader.parallel_locks).is_some();
        let mirror = if is_parallel { load()? } else { t.synchronized(loader, load)? }.reference();
        Ok(mirror.map(|mirror| Class::of_mirror(t, mirror)).filter(|class| class.name.0 == name))
    }

    /// Notes that this loader gives `class` for its name, and returns the first class for which that was noted.
    fn record(&'static self, t: &Mutator, class: &'static Class) -> Throws<&'static Class> {
        let known = self.loaded(&class.name);
        if known.is_none() && !constraints::admit(self, class) {
            let loader = self.describe(t);
            throw!(
                t,
                LinkageError,
                "loader constraint violation: loader {loader} wants to load class {class}. A different class with the \
                 same name was previously loaded by another loader."
            );
        }
        Ok(self.classes.write().entry(class.name).or_insert_with(|| {
            self.arena.depend_on(t, class);
            class
        }))
    }

    /// Loads a class for resolution, so that a missing one is a `NoClassDefFoundError`.
    pub fn load(&'static self, t: &Mutator, name: &[u8]) -> Throws<&'static Class> {
        let cause = match self.find(t, name) {
            Ok(Some(class)) => return Ok(class),
            Ok(None) => None,
            Err(thrown) if t.is_throwing("java/lang/ClassNotFoundException") => Some(t.catch(thrown)),
            Err(thrown) => return Err(thrown),
        };
        Err(t.raise_caused("java/lang/NoClassDefFoundError", Some(&vela_classfile::mutf8::to_string(name)), cause))
    }

    /// The class that a field descriptor, or `V`, names.
    pub fn load_type(&'static self, t: &Mutator, descriptor: &[u8]) -> Throws<&'static Class> {
        match descriptor {
            [b'L', name @ .., b';'] => self.load(t, name),
            [b'[', ..] => self.load(t, descriptor),
            _ => Ok(library().primitive(BasicType::from_letter(descriptor[0]))),
        }
    }

    /// `ClassLoader.defineClass` and `Lookup.defineHiddenClass`.
    pub fn define(&'static self, t: &Mutator, bytes: Vec<u8>, how: Definition) -> Throws<&'static Class> {
        let class = define::derive(t, self, bytes.into(), how)?;
        if !how.is_hidden && self.record(t, class)? != class {
            let (loader, kind) = (self.describe(t), if class.is_interface() { "interface" } else { "class" });
            throw!(
                t,
                LinkageError,
                "loader {loader} attempted duplicate {kind} definition for {class}. ({})",
                class.locate(t)
            );
        }
        Ok(class)
    }
}

/// Forgets the loaders whose arenas are about to be freed.
pub(crate) fn forget_dead() {
    LOADERS.lock().retain(|_, loader| !loader.arena.is_dead());
    constraints::forget_dead();
    module::forget_dead();
}

impl Mutator {
    /// A class of the boot loader, not necessarily initialized.
    pub fn boot_class(&self, name: &str) -> Throws<&'static Class> {
        Loader::boot().load(self, name.as_bytes())
    }
}

impl Class {
    /// The class's module and loader, as error messages give them.
    pub fn whereabouts(&self, t: &Mutator) -> String {
        format!("{} of loader {}", self.module(), self.loader.describe(t))
    }

    pub fn locate(&self, t: &Mutator) -> String {
        format!("{self} is in {}", self.whereabouts(t))
    }

    pub fn locate_both(&self, t: &Mutator, other: &Class) -> String {
        if self.module() == other.module() {
            return format!("{self} and {other} are in {}", self.whereabouts(t));
        }
        format!("{}; {}", self.locate(t), other.locate(t))
    }
}
