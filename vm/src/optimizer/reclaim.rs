//! Freeing optimized code once no frame runs it, and retiring that which relies on something dead.
//!
//! Code keeps its constants and the classes that it names alive only while a frame runs it. Otherwise a library method
//! that was compiled for an application's class would keep that class loaded for ever.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::Mutex;
use vela_gc::Roots;

use super::{Installed, Optimized, dependencies};
use crate::exec::code;
use crate::memory::arena::Arena;
use crate::{Mutator, Root};

/// What a piece of code relies on, and who relies on it.
#[derive(Default)]
pub(super) struct Ties {
    pub roots: Vec<Root>,
    /// Those that can die, its own method's among them.
    pub arenas: Vec<&'static Arena>,
    pub is_retired: AtomicBool,
    /// Whether the current collection has found a frame of it.
    is_running: AtomicBool,
    holds: AtomicU32,
}

static ALL: Mutex<Vec<Optimized>> = Mutex::new(Vec::new());

pub(super) fn register(code: Optimized) {
    ALL.lock().push(code);
}

impl Ties {
    pub fn new(roots: Vec<Root>, arenas: Vec<&'static Arena>) -> Ties {
        Ties { roots, arenas, ..Ties::default() }
    }
}

impl Installed {
    /// Says that a frame runs it, before [`report_roots`].
    pub(crate) fn reach(&self) {
        self.ties.is_running.store(true, Relaxed);
    }

    /// Counts as a frame that is on no stack, until [`Installed::release`].
    pub(crate) fn hold(&self) {
        self.ties.holds.fetch_add(1, Relaxed);
    }

    pub(crate) fn release(&self) {
        self.ties.holds.fetch_sub(1, Relaxed);
    }
}

/// Starts a collection's search for frames.
pub(crate) fn forget_frames() {
    ALL.lock()
        .iter()
        .for_each(|code| code.installed.ties.is_running.store(code.installed.ties.holds.load(Relaxed) > 0, Relaxed));
}

pub(crate) fn report_roots(roots: &mut Roots) {
    for Optimized { installed: Installed { ties, .. }, .. } in ALL.lock().iter() {
        let is_running = ties.is_running.load(Relaxed);
        ties.arenas.iter().filter(|_| is_running).for_each(|arena| arena.reach());
        for slot in ties.roots.iter().map(|root| root.slot().as_ptr()) {
            // SAFETY: the world is stopped, and the slot is reported only here.
            unsafe { if is_running { roots.strong(slot) } else { roots.cached(slot) } }
        }
    }
}

/// Follows a trace of the whole heap. Tells whether any code has a constant that is not alive.
pub(crate) fn retire_stale(t: &Mutator, is_alive: &dyn Fn(usize) -> bool) -> bool {
    let mut any = false;
    for code in ALL.lock().iter() {
        let ties = &code.installed.ties;
        let has_dead = ties.roots.iter().any(|root| root.object(t).is_none_or(|object| !is_alive(object.address())));
        if has_dead || ties.arenas.iter().any(|arena| arena.is_dead()) {
            code.retire("it refers to something dead");
        }
        any |= has_dead;
    }
    any
}

/// Follows any collection, with the world still stopped.
pub(crate) fn free_retired(t: &Mutator) {
    let is_free = |code: &Optimized| {
        code.installed.ties.is_retired.load(Relaxed) && !code.installed.ties.is_running.load(Relaxed)
    };
    let freed: Vec<_> = ALL.lock().extract_if(.., |code| is_free(code)).collect();
    if !freed.is_empty() {
        dependencies::forget(is_free);
    }
    for code in freed {
        code.installed.ties.roots.iter().for_each(|root| root.free(t));
        // SAFETY: no call enters it, no frame runs it, and it is listed nowhere.
        unsafe { code::free(code.blob) };
    }
}
