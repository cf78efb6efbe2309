//! The start-up cache: what a run has worked out about classes, kept for later runs.
//!
//! A file is an image of [`Contents`] and of all that it points to, for one of two fixed ranges of addresses. It holds
//! only what follows from class files, and each class is checked against its file as it is used. An application starts
//! from its own image, or else from the library's. A run that missed much writes a new one as it ends.

pub(crate) mod classes;
mod files;
pub mod forms;
pub mod lambdas;
pub mod modules;
mod objects;
pub(crate) mod profiles;
mod region;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use self::files::Files;
use self::region::Region;
pub(crate) use self::region::redirected;
use crate::class::supertypes;
use crate::{Mutator, Thread, optimizer, vm};

/// A run that has missed fewer classes, lambdas and profiles than this writes nothing.
const WORTH_WRITING: usize = 24;
/// The library's image has the first so many classes of the boot loader that some program loaded.
const LIBRARY_CLASSES: usize = 480;

#[derive(Default)]
struct Contents {
    classes: classes::Table,
    lambdas: lambdas::Table,
    forms: forms::Table,
    profiles: profiles::Table,
    modules: Vec<modules::Saved>,
    /// The hashes of later classes must differ from those of these.
    next_serial: u32,
}

struct Cache {
    files: Files,
    /// With the region that it lies in.
    loaded: Option<(&'static Contents, Region)>,
    misses: AtomicUsize,
}

static CACHE: OnceLock<Cache> = OnceLock::new();

/// Whether this run uses the cache and may add to it. Value classes change how others are laid out.
pub fn is_on() -> bool {
    CACHE.get().is_some() && !optimizer::has(vela_jit::runtime::Feature::ValueClasses)
}

fn contents() -> Option<&'static Contents> {
    Some(CACHE.get()?.loaded?.0).filter(|_| is_on())
}

/// Whether the run started from an image of its own.
pub fn is_warm() -> bool {
    CACHE.get().is_some_and(|cache| cache.loaded.is_some() && cache.files.has_own())
}

fn miss(weight: usize) {
    CACHE.get().into_iter().for_each(|cache| _ = cache.misses.fetch_add(weight, Relaxed));
}

/// Loads an image, if there is a good one. No class has been loaded yet.
pub(crate) fn open() {
    let options = &vm().options;
    let is_wanted = !options.no_cache && options.patches.is_empty() && !vm().has_preview_values();
    let Some(files) = is_wanted.then(Files::find).flatten() else { return };
    // SAFETY: the image was written by this very build, with that as its root.
    let loaded = files.load().map(|(root, region)| (unsafe { &*(root as *const Contents) }, region));
    loaded.into_iter().for_each(|(contents, _)| supertypes::SERIAL.store(contents.next_serial, Relaxed));
    CACHE.get_or_init(|| Cache { files, loaded, misses: AtomicUsize::new(0) });
}

/// Writes what this run has learned, if that is worth it. The caller is not managed.
pub(crate) fn save() {
    static SAVED: AtomicBool = AtomicBool::new(false);
    let Some(cache) = CACHE.get().filter(|_| is_on() && !SAVED.swap(true, Relaxed)) else { return };
    let write = |t: &Mutator| {
        let (region, mut classes) = (Region::other_than(cache.loaded.map(|loaded| loaded.1)), classes::worth_keeping());
        let mut misses = cache.misses.load(Relaxed);
        if cache.loaded.is_none() {
            let library: Vec<_> = classes.iter().filter(|kept| kept.is_boot()).take(LIBRARY_CLASSES).cloned().collect();
            misses = classes.len() - library.len();
            cache.files.store(true, region.build(|| copy(t, &library)));
        }
        if misses >= WORTH_WRITING {
            classes.truncate(classes::how_many_fit(&classes));
            cache.files.store(false, region.build(|| copy(t, &classes)));
        }
    };
    if cache.loaded.is_none() || cache.misses.load(Relaxed) >= WORTH_WRITING {
        // On a fresh stack, nothing of the program's can be left in a structure's padding.
        let builder = std::thread::Builder::new().stack_size(3 << 20);
        std::thread::scope(|scope| {
            _ = builder.spawn_scoped(scope, || Thread::attach().map(|thread| (thread.enter(write), thread.detach())));
        });
    }
}

/// Makes an image's contents. Every allocation goes to its region meanwhile.
fn copy(t: &Mutator, kept: &[classes::Kept]) -> usize {
    let (classes, copies) = classes::copy(t, kept);
    let contents = Contents {
        classes,
        lambdas: lambdas::copy(&copies),
        forms: forms::copy(),
        profiles: profiles::copy(&copies),
        modules: modules::copy(),
        next_serial: supertypes::SERIAL.load(Relaxed),
    };
    Box::into_raw(Box::new(contents)) as usize
}

/// A table for an image, which has memory of its own even if it is empty.
fn table<K: Eq + std::hash::Hash, V>(entries: impl Iterator<Item = (K, V)>) -> rustc_hash::FxHashMap<K, V> {
    let mut table: rustc_hash::FxHashMap<K, V> = entries.collect();
    table.reserve(1);
    table
}
