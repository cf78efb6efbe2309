//! `java.lang.ref` and weak roots, for every kind of trace.
//!
//! A trace does not follow the referent of an active reference, but lists the reference. Once all that is strongly
//! reachable is known, the list is settled in order of strength.

use super::engine::Collection;
use super::scan::{Slots, load_root, object_at, store_root, update_root};
use crate::object::shape_at;
use crate::shape::Strength;

/// The end of a trace, on one thread.
pub(super) trait Tracer {
    /// Where the object is, if the trace has reached it.
    fn survivor(&self, address: usize) -> Option<usize>;

    /// Traces from the slots to the end, following referents too.
    fn resurrect(&mut self, slots: impl Iterator<Item = usize>);

    fn store(&mut self, slot: usize, address: usize);
}

/// Which references a trace lists instead of following.
#[derive(Clone, Copy)]
pub(super) enum Discovery {
    Off,
    /// All but the soft references that were last used at or after this time.
    KeepSoftSince(i64),
}

impl Discovery {
    #[inline]
    pub fn lists(self, slots: Slots, reference: usize, strength: Strength) -> bool {
        match (self, strength) {
            (Discovery::Off, _) => false,
            (Discovery::KeepSoftSince(time), Strength::Soft) => {
                // SAFETY: a soft reference has an aligned `long` there.
                time > unsafe { *((reference + slots.layout.timestamp as usize) as *const i64) }
            }
            // A final reference keeps its referent once it has been found, and is marked by `next`.
            (_, Strength::Final) => slots.load(reference + slots.layout.next as usize) == 0,
            _ => true,
        }
    }
}

/// Clears or keeps each listed reference, prepends the due ones to the pending list, and clears dead weak roots.
pub(super) fn settle<T: Tracer>(collection: &Collection, tracer: &mut T, listed: &[usize]) {
    let slots = collection.slots;
    // A reference that stayed in place has a collector's bit in its class word.
    let strength_of = |reference| shape_at(object_at(reference).class_word() & !7).strength();
    let enqueue = |tracer: &mut T, reference: usize| {
        tracer.store(reference + slots.layout.discovered as usize, load_root(collection.pending));
        store_root(collection.pending, reference);
    };
    for strength in [Strength::Soft, Strength::Weak, Strength::Final, Strength::Phantom] {
        let mut due = Vec::new();
        for &reference in listed.iter().filter(|&&reference| strength_of(reference) == Some(strength)) {
            match tracer.survivor(slots.load(slots.referent(reference))) {
                Some(referent) => tracer.store(slots.referent(reference), referent),
                None => due.push(reference),
            }
        }
        if strength == Strength::Final {
            tracer.resurrect(due.iter().map(|&reference| slots.referent(reference)));
        }
        for reference in due {
            if strength == Strength::Final {
                tracer.store(reference + slots.layout.next as usize, reference);
            } else {
                tracer.store(slots.referent(reference), 0);
            }
            enqueue(tracer, reference);
        }
    }
    for &slot in &collection.roots.weak {
        update_root(slot, |address| tracer.survivor(address).unwrap_or(0));
    }
}
