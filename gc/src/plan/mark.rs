//! The first half of a full collection: a parallel trace that marks every word of each live object.

use std::sync::atomic::Ordering::Relaxed;

use super::Collection;
use super::references::{self, Discovery, Tracer};
use super::scan::{Slots, fields, flat_slots, load_root, object_at, prefetch, store_root};
use super::work::{Claims, Pool, Stack, Task, in_parallel};
use crate::host::Group;
use crate::layout::OBJECT_ALIGNMENT;
use crate::shape::ShapeKind;
use crate::space::{Bitmap, LARGE_BYTES};

const ROOTS_PER_CLAIM: usize = 512;
/// How many objects are being fetched into the cache while an earlier one is scanned.
const IN_FLIGHT: usize = 8;

pub(super) fn mark(collection: &Collection, discovery: Discovery) {
    let mut waiting: Vec<_> = collection.roots.groups.iter().collect();
    let mut listed = trace(collection, &collection.roots.strong, discovery);
    while let slots = take_reached(collection, &mut waiting)
        && !slots.is_empty()
    {
        listed.extend(trace(collection, &slots, discovery));
    }
    let pool = Pool::default();
    let mut finisher = Finisher { collection, marker: Marker::new(collection, &pool, Discovery::Off), waiting };
    references::settle(collection, &mut finisher, &listed);
    for group in finisher.waiting {
        collection.roots.grouped[group.slots.clone()].iter().for_each(|&slot| store_root(slot, 0));
    }
}

/// Marks all that `roots` reach, and returns the references that it listed.
fn trace(collection: &Collection, roots: &[usize], discovery: Discovery) -> Vec<usize> {
    let (roots, pool) = (Claims::new(roots.chunks(ROOTS_PER_CLAIM).collect()), Pool::default());
    let listed = in_parallel(collection.workers, || {
        let mut worker = Marker::new(collection, &pool, discovery);
        pool.join();
        while let Some(roots) = roots.claim() {
            worker.trace_roots(roots);
        }
        while pool.take(&mut worker.stack) {
            worker.drain();
        }
        worker.listed
    });
    listed.concat()
}

/// Takes the groups that have been reached out of `waiting`, and returns their slots.
fn take_reached(collection: &Collection, waiting: &mut Vec<&Group>) -> Vec<usize> {
    let is_alive = |key| load_root(key) != 0 && collection.marks.is_marked(load_root(key));
    let is_reached = |group: &mut &Group| {
        let by_key = group.key.is_some_and(is_alive);
        group.reached.fetch_or(by_key, Relaxed) || by_key
    };
    waiting
        .extract_if(.., is_reached)
        .flat_map(|group| &collection.roots.grouped[group.slots.clone()])
        .copied()
        .collect()
}

struct Marker<'a> {
    marks: &'a Bitmap,
    slots: Slots,
    pool: &'a Pool,
    discovery: Discovery,
    /// Objects that were unmarked when they were found.
    stack: Stack,
    listed: Vec<usize>,
}

impl<'a> Marker<'a> {
    fn new(collection: &Collection<'a>, pool: &'a Pool, discovery: Discovery) -> Marker<'a> {
        let Collection { marks, slots, .. } = *collection;
        Marker { marks, slots, pool, discovery, stack: Stack::default(), listed: Vec::new() }
    }

    fn trace_roots(&mut self, roots: &[usize]) {
        roots.iter().for_each(|&root| self.note(load_root(root)));
        self.drain();
    }

    #[inline(always)]
    fn note(&mut self, address: usize) {
        if address != 0 && !self.marks.is_marked(address) {
            self.stack.push(address);
        }
    }

    fn drain(&mut self) {
        let slots = self.slots;
        let (mut ring, mut oldest, mut newest) = ([0; IN_FLIGHT], 0, 0);
        loop {
            while newest - oldest < IN_FLIGHT {
                match self.stack.pop(self.pool) {
                    Some(Task::One(address)) => {
                        prefetch(address);
                        ring[newest % IN_FLIGHT] = address;
                        newest += 1;
                    }
                    Some(Task::Slots(range)) => slots.each_in(range, |slot| self.note(slots.load(slot))),
                    None if oldest == newest => return,
                    None => break,
                }
            }
            self.visit(ring[oldest % IN_FLIGHT]);
            oldest += 1;
        }
    }

    #[inline(always)]
    fn visit(&mut self, address: usize) {
        let (object, slots) = (object_at(address), self.slots);
        let shape = object.shape();
        let bytes = object.size_as(shape);
        // A large object never moves, so its first bit says all.
        if !self.marks.mark(address, if bytes > LARGE_BYTES { OBJECT_ALIGNMENT } else { bytes }) {
            return;
        }
        let own = if shape.kind() == ShapeKind::Mirror { object.mirror_shape(shape) } else { shape };
        // Reading first keeps workers from fighting over the flag's cache line.
        if let Some(reached) = own.owner().filter(|reached| !reached.load(Relaxed)) {
            reached.store(true, Relaxed);
        }
        if shape.kind() == ShapeKind::ReferenceArray {
            return self.stack.push_slots(slots.elements(object));
        }
        if shape.kind() == ShapeKind::FlatArray {
            return flat_slots(object, shape, 0..usize::MAX).for_each(|slot| self.note(slots.load(slot)));
        }
        fields(object, shape).for_each(|slot| self.note(slots.load(slot)));
        if let Some(strength) = shape.strength() {
            let referent = slots.load(slots.referent(address));
            if referent != 0 && self.discovery.lists(slots, address, strength) {
                self.listed.push(address);
            } else {
                self.note(referent);
            }
        }
    }
}

/// Marks what finalization revives, and the groups that this reaches.
struct Finisher<'a> {
    collection: &'a Collection<'a>,
    marker: Marker<'a>,
    waiting: Vec<&'a Group>,
}

impl Tracer for Finisher<'_> {
    fn survivor(&self, address: usize) -> Option<usize> {
        self.marker.marks.is_marked(address).then_some(address)
    }

    fn resurrect(&mut self, slots: impl Iterator<Item = usize>) {
        slots.for_each(|slot| self.marker.note(self.marker.slots.load(slot)));
        self.marker.drain();
        while let roots = take_reached(self.collection, &mut self.waiting)
            && !roots.is_empty()
        {
            self.marker.trace_roots(&roots);
        }
    }

    fn store(&mut self, slot: usize, address: usize) {
        self.marker.slots.store(slot, address);
    }
}
