//! Classes of the JDK's own three loaders, parsed, laid out and linked.
//!
//! A class in an image is *dormant*: nothing knows of it until its loader comes to define the very same bytes, with
//! supertypes that are those of the image too. It is then revived in place.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use vela_jit::abi::ClassId;

use super::{contents, region};
use crate::class::define;
use crate::{Class, Loader, Mutator, Symbol};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Definer {
    Boot,
    Platform,
    Application,
}

impl Definer {
    fn of(loader: &Loader) -> Option<Definer> {
        let rank = usize::from(!loader.is_boot()) + usize::from(!loader.is_privileged());
        loader.arena.is_permanent().then_some([Definer::Boot, Definer::Platform, Definer::Application][rank])
    }
}

/// A class that may go into the next image.
#[derive(Clone)]
pub struct Kept {
    class: &'static Class,
    definer: Definer,
    /// The module in which the boot loader found it in the JDK's image.
    module: Option<Symbol>,
}

impl Kept {
    pub fn is_boot(&self) -> bool {
        self.definer == Definer::Boot
    }
}

pub struct Dormant {
    kept: Kept,
    is_revived: AtomicBool,
}

#[derive(Default)]
pub struct Table {
    /// Each after its supertypes.
    in_order: Vec<Dormant>,
    by_name: FxHashMap<Symbol, u32>,
}

/// The copy in the new image of each class that it has.
pub type Copies = FxHashMap<ClassId, &'static Class>;

/// The classes that this run has defined, in order.
static DEFINED: Mutex<Vec<Kept>> = Mutex::new(Vec::new());

fn named(name: &[u8]) -> Option<&'static Dormant> {
    let table = &contents()?.classes;
    Some(&table.in_order[*table.by_name.get(name)? as usize])
}

/// The bytes that the JDK's image has for a class of the module.
pub fn image_bytes(module: Symbol, name: &[u8]) -> Option<&'static [u8]> {
    named(name).filter(|dormant| dormant.kept.module == Some(module)).map(|dormant| dormant.class().pool().file())
}

/// The class that `loader` made of these bytes before.
pub fn find(loader: &Loader, name: &[u8], bytes: &[u8]) -> Option<&'static Dormant> {
    let dormant = named(name).filter(|dormant| Some(dormant.kept.definer) == Definer::of(loader))?;
    let own = dormant.class().pool().file();
    (std::ptr::eq(own, bytes) || own == bytes).then_some(dormant)
}

/// Whether the class comes from the image, and so is as it was when that was written.
pub fn is_revived(class: &Class) -> bool {
    crate::memory::low::CACHE.contains(&(class.id().0 as usize))
}

impl Dormant {
    /// Only its file may be looked at before it is claimed.
    pub fn class(&self) -> &'static Class {
        self.kept.class
    }

    /// Whether it has these supertypes, and the caller is the first to ask.
    pub fn claim(&self, superclass: Option<&'static Class>, interfaces: &[&'static Class]) -> bool {
        let class = self.class();
        contents().is_some()
            && class.superclass == superclass
            && *class.interfaces == *interfaces
            && !self.is_revived.swap(true, Relaxed)
    }
}

/// Follows the definition of a class that is not hidden.
pub fn note(class: &'static Class, is_from_image: bool) {
    if let Some(definer) = Definer::of(class.loader).filter(|_| super::is_on()) {
        super::miss(usize::from(!is_revived(class)));
        let module = class.module().name.filter(|_| is_from_image && definer == Definer::Boot);
        DEFINED.lock().push(Kept { class, definer, module });
    }
}

/// This run's classes and then the others of the application's own image, each after its supertypes and with a name of
/// its own.
pub(super) fn worth_keeping() -> Vec<Kept> {
    let (mut names, mut ids) = (FxHashSet::default(), FxHashSet::default());
    let own = contents().filter(|_| super::is_warm());
    let dormant = own.into_iter().flat_map(|contents| &contents.classes.in_order).map(|dormant| dormant.kept.clone());
    let mut all: Vec<_> = DEFINED.lock().iter().cloned().chain(dormant).collect();
    all.retain(|&Kept { class, .. }| {
        let has_supertypes = class.superclass.iter().chain(&class.interfaces).all(|parent| ids.contains(&parent.id()));
        has_supertypes && names.insert(class.name) && ids.insert(class.id())
    });
    all
}

/// Metadata takes up to about twice the room of the class file.
pub(super) fn how_many_fit(classes: &[Kept]) -> usize {
    let mut bytes = 0;
    let fits = |kept: &&Kept| {
        bytes += 3 * kept.class.pool().file().len() + size_of::<Class>();
        bytes < region::REGION_BYTES * 3 / 4
    };
    classes.iter().take_while(fits).count()
}

pub(super) fn copy(t: &Mutator, kept: &[Kept]) -> (Table, Copies) {
    let (mut table, mut copies) = (Table::default(), Copies::default());
    table.in_order.reserve_exact(kept.len());
    table.by_name.reserve(kept.len() + 1);
    copies.reserve(kept.len());
    let builtin = Loader::all();
    for &Kept { class: original, definer, module } in kept {
        // A dormant class still names a loader of the run that wrote it.
        let Some(&loader) = builtin.iter().find(|loader| Definer::of(loader) == Some(definer)) else { continue };
        let copy = |parent: &&Class| copies.get(&parent.id()).copied();
        let Some(mut parents) =
            original.superclass.iter().chain(&original.interfaces).map(copy).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let superclass = original.superclass.map(|_| parents.remove(0));
        let class = define::copy(t, loader, original, superclass, parents);
        copies.insert(original.id(), class);
        table.by_name.insert(class.name, table.in_order.len() as u32);
        let kept = Kept { class, definer, module: module.map(|name| Symbol::leak(name.0)) };
        table.in_order.push(Dormant { kept, is_revived: AtomicBool::new(false) });
    }
    (table, copies)
}
