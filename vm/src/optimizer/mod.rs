//! The VM's side of the optimizing compiler: what it may ask, its threads, its code, and leaving that code again.
//!
//! Optimized code is *retired* when new calls no longer enter it, as after a trap; its frames may go on. It is
//! *abandoned* when an assumption fails: then each of its frames is deoptimized as soon as control returns to it.

mod deoptimize;
mod dependencies;
mod leaves;
mod listing;
mod queue;
mod reclaim;
mod settings;
mod view;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::Mutex;
use vela_jit::abi::frame;
use vela_jit::compiled::{NULL_PAGE_BYTES, Site, Source, Tables};
use vela_jit::convention::Convention;
use vela_jit::runtime::{Reason, Trap};

pub(crate) use self::deoptimize::{abandonments, deoptimize, divert_if_abandoned, diverted_return, leave, unwind};
pub use self::dependencies::set_call_site_target;
pub(crate) use self::dependencies::{class_linked, has, introduce, native_unbound};
pub(crate) use self::queue::request;
pub(crate) use self::reclaim::{forget_frames, free_retired, report_roots, retire_stale};
pub use self::settings::Settings;
use crate::exec::code::{self, Blob, Owner};
use crate::exec::contents::Contents;
use crate::exec::frame::{Activation, Frame};
use crate::exec::tiering;
use crate::options::Tier;
use crate::{Method, Mutator, Root};

/// Once so many of a method's branches have gone a new way, its profile is not trusted for the others.
const MOST_UNREACHED: usize = 6;

/// Where a piece of optimized code is entered.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    Method,
    /// By callers that pass values by their parts.
    ByParts,
    /// At the head of the loop at this bci.
    Loop(u32),
}

/// What the optimizer keeps for each method that has run.
#[derive(Default)]
pub struct MethodState {
    /// The code that is not retired.
    code: Mutex<Vec<(Start, Optimized)>>,
    /// Set once a caller has wanted to pass values by their parts.
    convention: OnceLock<Box<Convention>>,
    traps: Mutex<Vec<Trap>>,
    is_requested: AtomicBool,
    compilations: AtomicU32,
    /// Whether the compiler has given up on it.
    is_refused: AtomicBool,
}

impl MethodState {
    fn code_at(&self, start: Start) -> Option<Optimized> {
        self.code.lock().iter().find(|entry| entry.0 == start).map(|entry| entry.1)
    }

    /// The size of the main path of its code, if it has any. The lock keeps that from being freed meanwhile.
    fn main_bytes(&self) -> u32 {
        self.code
            .lock()
            .iter()
            .find(|entry| entry.0 == Start::Method)
            .map_or(0, |entry| entry.1.installed.tables.main_bytes)
    }

    pub(crate) fn has_been_compiled(&self) -> bool {
        self.compilations.load(Relaxed) > 0
    }

    pub(crate) fn traps(&self) -> Vec<Trap> {
        self.traps.lock().clone()
    }

    fn has_trapped(&self, trap: Trap) -> bool {
        let traps = self.traps.lock();
        let unreached = || traps.iter().filter(|other| other.reason == Reason::Unreached).count();
        traps.contains(&trap) || trap.reason == Reason::Unreached && unreached() >= MOST_UNREACHED
    }

    /// Returns whether it is new.
    fn record(&self, trap: Trap) -> bool {
        let mut traps = self.traps.lock();
        let is_new = !traps.contains(&trap);
        traps.extend(is_new.then_some(trap));
        is_new
    }
}

/// Spares the method's first compilation a guess that a lower tier has seen to be wrong.
pub(crate) fn expect(method: &Method, trap: Trap) {
    method.body().optimizer.record(trap);
}

/// The tables of one piece of optimized code.
pub struct Installed {
    pub method: &'static Method,
    tables: Tables,
    ties: reclaim::Ties,
    /// Changes only while the world is stopped.
    is_abandoned: AtomicBool,
    /// How many exceptions have had to deoptimize its frames.
    exceptions: AtomicU32,
    /// Whether it may check a memory scope once for many accesses.
    checks_scopes: bool,
}

impl Installed {
    fn site(&self, offset: usize) -> &Site {
        self.tables.site_at(offset as u32).unwrap_or_else(|| panic!("{} has no site at {offset:#x}", self.method))
    }

    /// The methods that run at the return address `offset`, innermost first.
    pub(crate) fn activations(&self, offset: usize) -> impl Iterator<Item = Activation> {
        let scopes = self.site(offset).scopes.of(&self.tables.scopes);
        scopes.iter().map(|scope| Activation { method: Method::from_id(scope.method), bci: scope.bci.into() })
    }

    /// The same with their values.
    pub(crate) fn contents<'t>(&self, t: &'t Mutator, frame: &Frame, offset: usize) -> Vec<Contents<'t>> {
        let word = |source| match source {
            Source::Small(bits) => bits as usize,
            Source::Constant(index) => self.tables.constants[index as usize] as usize,
            Source::Root(root) => vela_gc::Object::address_of(Root(root).object(t)),
            Source::Removed(_) => 0,
            // SAFETY: the word is in a frame that stands still.
            source => unsafe { word_of(frame, source).read() },
        };
        let scopes = self.site(offset).scopes.of(&self.tables.scopes).iter().zip(self.activations(offset));
        let contents = scopes.map(|(scope, activation)| {
            let (mut slots, mut lock) = (vec![None; usize::from(scope.locals) + usize::from(scope.stack)], None);
            for slot in scope.slots.of(&self.tables.slots) {
                match slots.get_mut(slot.index as usize) {
                    Some(place) => *place = slot.ty.kind().map(|kind| (kind, word(slot.source))),
                    None => lock = lock.or(scope.synchronized.then(|| word(slot.source))),
                }
            }
            Contents::new(t, activation, true, &slots, lock.unwrap_or(0))
        });
        contents.collect()
    }

    pub(crate) fn for_each_reference(&self, frame: &Frame, offset: usize, visit: impl FnMut(*mut usize)) {
        let sources = self.site(offset).references.of(&self.tables.references);
        sources.iter().map(|&source| word_of(frame, source)).for_each(visit);
    }
}

/// The word that holds a value of an optimized frame, in that frame or in the `Saving` frame below it.
fn word_of(frame: &Frame, source: Source) -> *mut usize {
    let saved = |offset: i32| frame.callee_fp.wrapping_add_signed(offset as isize) as *mut usize;
    match source {
        Source::Stack(words) => frame.slot(-8 * i32::from(words)),
        Source::Integer(register) => saved(frame::saved_integer(register.0)),
        Source::Float(register) => saved(frame::saved_float(register.0)),
        _ => unreachable!("{source:?} is not in a frame"),
    }
}

#[derive(Clone, Copy)]
struct Optimized {
    blob: &'static Blob,
    installed: &'static Installed,
}

impl Optimized {
    fn of(blob: &'static Blob) -> Optimized {
        let Owner::Optimized(installed) = &blob.owner else { panic!("not optimized code") };
        Optimized { blob, installed }
    }

    fn is_abandoned(self) -> bool {
        self.installed.is_abandoned.load(Relaxed)
    }

    /// Sends calls, or frames at a loop head, to this code.
    fn activate(self, start: Start) {
        let method = self.installed.method;
        let mut code = method.body().optimizer.code.lock();
        code.push((start, self));
        // Release publishes the code to callers, who depend on the address that they load.
        match start {
            Start::Method => method.header.entry.store(self.blob.start, Release),
            Start::ByParts => method.header.parts_entry.store(self.blob.start as u32, Release),
            Start::Loop(_) => {}
        }
    }

    /// Sends them back to the lower tiers, which will ask for new code if the method stays hot.
    fn retire(self, why: impl std::fmt::Display) {
        let method = self.installed.method;
        let mut code = method.body().optimizer.code.lock();
        let Some(index) = code.iter().position(|entry| entry.1.blob.start == self.blob.start) else { return };
        let (start, _) = code.swap_remove(index);
        match start {
            Start::Method => method.header.entry.store(tiering::unoptimized_entry(method), Release),
            Start::ByParts => method.header.parts_entry.store(0, Release),
            Start::Loop(_) => {}
        }
        drop(code);
        // Only the lower tiers count calls, and so ask for this code again.
        if let Some(ordinary) = method.body().optimizer.code_at(Start::Method).filter(|_| start == Start::ByParts) {
            ordinary.retire("its code for passing parts was");
        }
        self.installed.ties.is_retired.store(true, Relaxed);
        tiering::profile_again(method, method.body().optimizer.compilations.load(Relaxed));
        tiering::report(method, Tier::Optimizer, format_args!("retired: {why}"));
    }
}

/// Where to go on after a fault at `address` by the instruction at `pc`, if that stands for a null check. It takes no
/// lock, so a signal handler may call it.
pub(crate) fn null_exit(pc: usize, address: usize) -> Option<usize> {
    let blob = code::blob_at(pc).filter(|_| address < NULL_PAGE_BYTES as usize)?;
    let Owner::Optimized(installed) = &blob.owner else { return None };
    Some(blob.start + installed.tables.null_exit((pc - blob.start) as u32)? as usize)
}

/// Moves a baseline frame at a loop head into optimized code, if there is some.
pub(crate) fn enter_loop(t: &Mutator, frame: &Frame, bci: u32) {
    let method = frame.method();
    let Some(code) = method.body().optimizer.code_at(Start::Loop(bci)) else { return };
    let slots = method.header.max_locals + method.flow().state_at(bci).stack.len() as u32;
    let mut words = t.frame_image.borrow_mut();
    words.clear();
    words.extend((0..slots).map(frame::slot).chain([frame::LOCK]).map(|offset| frame.word(offset)));
    t.state.resume.value.set(words.as_ptr() as u64);
    t.resume_at(code.blob.start, frame.fp, code.installed.tables.frame_bytes);
}
