//! Run-time modules (JVMS 5.3.6): what each reads and exports. The library builds the graph and mirrors it here.

mod snapshot;

use std::sync::{LazyLock, OnceLock};

use parking_lot::Mutex;
use slab::Slab;

pub(crate) use self::snapshot::{Snapshot, restore, snapshot};
use super::Loader;
use crate::symbol::{Symbol, dotted};
use crate::{Class, Handle, Mutator, Root, Throws, library, throw};

pub struct Module {
    /// `None` for a loader's unnamed module.
    pub name: Option<Symbol>,
    pub version: OnceLock<Symbol>,
    loader: &'static Loader,
    is_open: bool,
    object: OnceLock<Root>,
    reads: Mutex<Audience>,
}

pub(super) struct Package {
    module: &'static Module,
    exports: Mutex<Audience>,
}

/// The other side of a read or an export.
#[derive(Clone, Copy)]
pub enum Target<'s> {
    Everyone,
    AllUnnamed,
    Module(Handle<'s>),
}

#[derive(Clone)]
struct Audience<M = &'static Module> {
    everyone: bool,
    all_unnamed: bool,
    modules: Vec<M>,
}

impl Default for Audience {
    fn default() -> Self {
        Audience { everyone: false, all_unnamed: false, modules: Vec::new() }
    }
}

impl<M> Audience<M> {
    fn map<N>(&self, convert: impl Fn(&M) -> N) -> Audience<N> {
        Audience {
            everyone: self.everyone,
            all_unnamed: self.all_unnamed,
            modules: self.modules.iter().map(convert).collect(),
        }
    }
}

impl Audience {
    fn includes(&self, module: &'static Module) -> bool {
        self.everyone || self.all_unnamed && module.name.is_none() || self.modules.contains(&module)
    }

    fn add(&mut self, t: &Mutator, target: Target) {
        match target {
            Target::Everyone => self.everyone = true,
            Target::AllUnnamed => self.all_unnamed = true,
            Target::Module(object) => {
                let module = Module::of(t, object);
                if !self.modules.contains(&module) {
                    self.modules.push(module);
                }
            }
        }
    }
}

static BASE: LazyLock<Module> = LazyLock::new(|| Module::new(Some(Symbol(b"java.base")), Loader::boot(), false));
/// The named modules, by the index in their objects.
static NAMED: Mutex<Slab<&'static Module>> = Mutex::new(Slab::new());

/// Whether `java.base` has yet to be defined, so that every boot class counts as its own.
pub(super) fn is_provisional() -> bool {
    BASE.object.get().is_none()
}

pub(super) fn forget_dead() {
    let forget = |audience: &Mutex<Audience>| audience.lock().modules.retain(|module| !module.loader.arena.is_dead());
    NAMED.lock().retain(|_, module| {
        forget(&module.reads);
        !module.loader.arena.is_dead()
    });
    for loader in Loader::all() {
        loader.unnamed.get().into_iter().for_each(|module| forget(&module.reads));
        loader.packages.read().values().for_each(|package| forget(&package.exports));
    }
}

impl PartialEq for Module {
    fn eq(&self, other: &Module) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Loader {
    pub fn unnamed_module(&'static self) -> &'static Module {
        self.unnamed.get_or_init(|| Module::new(None, self, true))
    }

    /// The module of the classes that this loader defines in `package`.
    pub fn module_of(&'static self, package: &[u8]) -> &'static Module {
        match self.packages.read().get(package) {
            Some(package) => package.module,
            None if self.is_boot() && is_provisional() => &BASE,
            None => self.unnamed_module(),
        }
    }
}

impl Module {
    fn new(name: Option<Symbol>, loader: &'static Loader, is_open: bool) -> Module {
        Module { name, version: OnceLock::new(), loader, is_open, object: OnceLock::new(), reads: Mutex::default() }
    }

    /// The module that a `java.lang.Module` stands for.
    pub fn of(t: &Mutator, object: Handle) -> &'static Module {
        match object.get::<u32>(t, library().module.index) {
            0 => Loader::of(t, object.reference(t, library().module.loader)).unnamed_module(),
            index => NAMED.lock()[index as usize - 1],
        }
    }

    pub fn loader(&self) -> &'static Loader {
        self.loader
    }

    /// The `java.lang.Module`, once the library has made it.
    pub fn object<'t>(&self, t: &'t Mutator) -> Option<Handle<'t>> {
        match self.object.get() {
            Some(root) => root.get(t),
            None => self.loader.object(t)?.reference(t, library().class_loader.unnamed_module),
        }
    }

    /// Binds the module to its object, in the mirrors of the classes that it already has too.
    fn bind(&'static self, t: &Mutator, object: Handle) {
        self.object.get_or_init(|| self.loader.arena.root(t, Some(object)));
        crate::class::mirror::set_modules(t);
    }

    pub fn set_boot_unnamed(t: &Mutator, object: Handle) {
        Loader::boot().unnamed_module().bind(t, object);
    }

    /// `Module.defineModule0`, with packages in internal form.
    pub fn define(
        t: &Mutator,
        object: Handle,
        is_open: bool,
        version: Option<Vec<u8>>,
        packages: Vec<Vec<u8>>,
    ) -> Throws<()> {
        let Some(name) = object.reference(t, library().module.name) else {
            throw!(t, IllegalArgumentException, "Module name cannot be null");
        };
        let loader = Loader::of(t, object.reference(t, library().module.loader));
        let symbol = |text| Symbol(loader.arena.own_bytes(text));
        let name = symbol(name.to_utf8(t));
        let is_base = name == "java.base";
        if is_base && !(loader.is_boot() && is_provisional()) {
            throw!(t, IllegalArgumentException, "Module java.base is already defined");
        }
        if NAMED.lock().iter().any(|(_, other)| other.loader == loader && other.name == Some(name)) {
            throw!(t, IllegalStateException, "Module {name} is already defined");
        }
        let existing = if loader.is_boot() { Vec::new() } else { loader.defined_classes() };
        for package in &packages {
            let text = || dotted(package);
            if !loader.is_privileged() && (package == b"java" || package.starts_with(b"java/")) {
                let loader = loader.describe(t);
                throw!(
                    t,
                    IllegalArgumentException,
                    "Class loader {loader} tried to define prohibited package name: {}",
                    text()
                );
            }
            let taken = loader.packages.read().contains_key(&package[..]);
            if taken || existing.iter().any(|class| class.package() == package) {
                let (package, other) = (text(), loader.module_of(package));
                throw!(
                    t,
                    IllegalStateException,
                    "Package {package} for module {name} is already in {other} of its loader"
                );
            }
        }
        let module = Module::register(t, object, name, is_open, version.map(symbol));
        module.add_packages(packages.into_iter().map(|name| (symbol(name), Audience::default())));
        module.bind(t, object);
        Ok(())
    }

    fn register(t: &Mutator, object: Handle, name: Symbol, is_open: bool, version: Option<Symbol>) -> &'static Module {
        let loader = Loader::of(t, object.reference(t, library().module.loader));
        let module: &'static Module =
            if name == "java.base" { &BASE } else { loader.arena.own(Module::new(Some(name), loader, is_open)) };
        version.map(|version| module.version.get_or_init(|| version));
        object.set(t, library().module.index, NAMED.lock().insert(module) as u32 + 1);
        module
    }

    fn add_packages(&'static self, packages: impl Iterator<Item = (Symbol, Audience)>) {
        let own =
            |(name, exports)| (name, self.loader.arena.own(Package { module: self, exports: Mutex::new(exports) }));
        self.loader.packages.write().extend(packages.map(own));
    }

    pub fn add_reads(&self, t: &Mutator, target: Target) {
        self.reads.lock().add(t, target);
    }

    pub fn add_exports(&'static self, t: &Mutator, package: &[u8], target: Target) -> Throws<()> {
        let found = self.loader.packages.read().get(package).copied();
        match found.filter(|found| found.module == self) {
            Some(package) => package.exports.lock().add(t, target),
            None if self.is_open => {}
            None => throw!(t, IllegalArgumentException, "Package {} not found in {self}", dotted(package)),
        }
        Ok(())
    }

    /// Why this module's code cannot use the public class `class`, if it cannot.
    pub(crate) fn check_access(&'static self, class: &'static Class) -> Result<(), String> {
        let other = class.module();
        if self == other {
            return Ok(());
        }
        if self.name.is_some() && *other != *BASE && !self.reads.lock().includes(other) {
            return Err(format!("{self} does not read {other}"));
        }
        let package = other.loader.packages.read().get(class.package()).copied();
        if !other.is_open && package.is_some_and(|package| !package.exports.lock().includes(self)) {
            return Err(format!("{other} does not export {} to {self}", dotted(class.package())));
        }
        Ok(())
    }
}

impl std::fmt::Display for Module {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.name {
            Some(name) => write!(f, "module {name}"),
            None => f.write_str("unnamed module"),
        }
    }
}
