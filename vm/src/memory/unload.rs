//! Unloading classes (JLS 12.7), at the end of a full collection.
//!
//! Whatever refers to a class without keeping it alive forgets it here, before its memory is reused.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;

use super::arena;
use crate::exec::tiering;
use crate::{Class, Mutator, loader, optimizer, vm};

static UNLOADED: AtomicU64 = AtomicU64::new(0);

/// How many classes and interfaces have been unloaded.
pub fn unloaded_classes() -> u64 {
    UNLOADED.load(Relaxed)
}

pub(super) fn run(t: &Mutator) {
    optimizer::retire_stale(t);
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
