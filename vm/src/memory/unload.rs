//! Unloading classes (JLS 12.7), at the end of a trace of the whole heap.
//!
//! Whatever refers to a class without keeping it alive forgets it here, before its memory is reused.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU64};

use rustc_hash::FxHashSet;
use vela_gc::Cause;

use super::{arena, collect, low};
use crate::exec::tiering;
use crate::{Class, Mutator, loader, optimizer, vm};

const LEAST_ALLOWANCE: usize = 48 << 20;

/// How many more bytes of classes may be defined before the next search for dead ones.
static ALLOWANCE: AtomicIsize = AtomicIsize::new(LEAST_ALLOWANCE as isize);
static UNLOADED: AtomicU64 = AtomicU64::new(0);

/// How many classes and interfaces have been unloaded.
pub fn unloaded_classes() -> u64 {
    UNLOADED.load(Relaxed)
}

/// Collects in full if a class of `file_bytes` makes enough that could be unloaded, or there is no room for it. Dead
/// classes take little of the heap, so they alone would seldom cause a collection.
pub(crate) fn make_room(t: &Mutator, file_bytes: usize, is_unloadable: bool) {
    // A class takes a few times the size of its file.
    let added = if is_unloadable { 4 * file_bytes + size_of::<Class>() } else { 0 };
    if !low::has_room() {
        collect::collect(t, Cause::LastDitch);
    } else if ALLOWANCE.fetch_sub(added as isize, Relaxed) < 0 && is_unloadable {
        ALLOWANCE.store(LEAST_ALLOWANCE as isize, Relaxed);
        collect::collect(t, Cause::Explicit);
    }
}

pub(super) fn run(t: &Mutator) {
    free_dead(t);
    // In proportion to the classes that are left, so that the total cost stays linear.
    ALLOWANCE.store(LEAST_ALLOWANCE.max(low::used_bytes()) as isize, Relaxed);
}

fn free_dead(t: &Mutator) {
    optimizer::retire_stale(t, &|_| true);
    optimizer::free_retired(t);
    let dead = arena::take_dead();
    if dead.is_empty() {
        return;
    }
    let classes: Vec<&Class> = dead.iter().flat_map(|(_, classes)| classes).copied().collect();
    let parents = classes.iter().flat_map(|class| class.superclass.iter().chain(&class.interfaces));
    for parent in parents.map(|parent| parent.id()).collect::<FxHashSet<_>>() {
        Class::from_id(parent).subtypes.lock().retain(|subtype| !subtype.arena.is_dead());
    }
    tiering::forget_dead();
    loader::forget_dead();
    for class in classes.iter().filter(|class| class.file().is_some()) {
        UNLOADED.fetch_add(1, Relaxed);
        if vm().options.verbose_class {
            crate::log(format_args!("[class,unload] {class}"));
        }
    }
    // SAFETY: nothing refers to the classes or their arenas any more.
    unsafe {
        classes.into_iter().for_each(|class| class.destroy());
        dead.into_iter().for_each(|(arena, _)| arena::free(t, arena));
    }
}
