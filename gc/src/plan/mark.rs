//! The first half of a full collection: a parallel trace that marks every word of each live object.

use super::Collection;
use super::references::{self, Discovery, Tracer};
use super::scan::{Slots, fields, load_root, object_at, prefetch};
use super::work::{Claims, Pool, Stack, Task, in_parallel};
use crate::layout::OBJECT_ALIGNMENT;
use crate::shape::ShapeKind;
use crate::space::{Bitmap, LARGE_BYTES};

const ROOTS_PER_CLAIM: usize = 512;
/// How many objects are being fetched into the cache while an earlier one is scanned.
const IN_FLIGHT: usize = 8;

pub(super) fn mark(collection: &Collection, discovery: Discovery) {
    let roots = Claims::new(collection.roots.strong.chunks(ROOTS_PER_CLAIM).collect());
    let pool = Pool::default();
    let mut workers = in_parallel(collection.workers, || {
        let (marks, slots) = (collection.marks, collection.slots);
        let mut worker = Marker { marks, slots, pool: &pool, discovery, stack: Stack::default(), listed: Vec::new() };
        pool.join();
        while let Some(roots) = roots.claim() {
            roots.iter().for_each(|&root| worker.note(load_root(root)));
            worker.drain();
        }
        while pool.take(&mut worker.stack) {
            worker.drain();
        }
        worker
    });
    let listed: Vec<usize> = workers.iter_mut().flat_map(|worker| worker.listed.drain(..)).collect();
    workers[0].discovery = Discovery::Off;
    references::settle(collection, &mut workers[0], &listed);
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

impl Marker<'_> {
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
        if shape.kind() == ShapeKind::ReferenceArray {
            return self.stack.push_slots(slots.elements(object));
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

impl Tracer for Marker<'_> {
    fn survivor(&self, address: usize) -> Option<usize> {
        self.marks.is_marked(address).then_some(address)
    }

    fn resurrect(&mut self, slot: usize) {
        self.note(self.slots.load(slot));
        self.drain();
    }

    fn store(&mut self, slot: usize, address: usize) {
        self.slots.store(slot, address);
    }
}
