//! The profiles of the methods that were optimized, so that a later run optimizes them sooner, and right the first time.

use rustc_hash::FxHashMap;
use vela_jit::abi::{ClassId, MethodId};
use vela_jit::runtime::{Reason, Trap};

use super::classes::{self, Copies};
use super::contents;
use crate::{Class, Method};

pub struct Saved {
    words: Vec<u32>,
    /// What optimized code turned out to be wrong in assuming.
    pub traps: Vec<Trap>,
}

pub type Table = FxHashMap<MethodId, Saved>;

pub fn of(method: &Method) -> Option<&'static Saved> {
    contents().filter(|_| classes::is_revived(method.holder()))?.profiles.get(&method.id())
}

impl Saved {
    /// Adds it to the method's own profile. A class that has not been loaded yet is left out.
    pub fn add_to(&self, method: &Method) {
        let live = |id| Some(id).filter(|&id| Class::from_id(id).is_linked());
        if let Some(profile) = method.body().profile.get() {
            profile.add(&self.words, live);
        }
    }
}

/// Follows the first request to optimize a method that has no saved profile.
pub fn note(method: &Method) {
    super::miss(usize::from(method.holder().arena.is_permanent() && !method.holder().is_hidden));
}

pub(super) fn copy(copies: &Copies) -> Table {
    let moved = |id: ClassId| copies.get(&id).map(|copy| copy.id());
    let save = |(method, copy): (&Method, &Method)| {
        let body = method.body.get().filter(|body| body.optimizer.has_been_compiled())?;
        let mut traps = body.optimizer.traps();
        traps.retain(|trap| trap.reason != Reason::Unresolved);
        Some((copy.id(), Saved { words: body.profile.get()?.save(moved), traps }))
    };
    super::table(
        copies.iter().flat_map(|(&id, copy)| Class::from_id(id).methods.iter().zip(copy.methods)).filter_map(save),
    )
}
