//! A parallel trace of the whole heap that marks every word of each live object.
//!
//! It runs in one pause, or beside the program from a snapshot at the beginning (Yuasa, 1990): then it marks what the
//! roots reached at the start, helped by [`Hook::Log`](crate::barrier::Hook), and all that is newer counts as alive.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::engine::{Collection, Engine, View};
use super::references::{self, Discovery, Tracer};
use super::scan::{Slots, fields, flat_slots, load_root, object_at, store_root};
use super::work::{Pool, Stack, Stop, Task, in_parallel};
use crate::host::{Host, Roots};
use crate::layout::OBJECT_ALIGNMENT;
use crate::shape::ShapeKind;
use crate::space::{Bitmap, LARGE_BYTES, prefetch};
use crate::watch::Watch;

const ROOTS_PER_PACKET: usize = 512;
/// How many objects are being fetched into the cache while an earlier one is scanned.
const IN_FLIGHT: usize = 8;
/// How long concurrent marking goes on before it empties the program's logs.
const SLICE: Duration = Duration::from_millis(5);

/// The objects that a trace is about.
trait Scope: Copy + Send + Sync {
    /// Whether `address` is one of them, and is not marked.
    fn lacks(self, address: usize) -> bool;
}

impl Scope for &Bitmap {
    #[inline(always)]
    fn lacks(self, address: usize) -> bool {
        address != 0 && !self.is_marked(address)
    }
}

impl Scope for &Watch {
    #[inline(always)]
    fn lacks(self, address: usize) -> bool {
        self.is_unmarked(address)
    }
}

/// Marks all that is alive, and settles references. The world is stopped.
pub(super) fn mark(collection: &Collection, discovery: Discovery) {
    let mut marking = Marking::new(discovery);
    marking.add_roots(&collection.roots, collection.marks);
    marking.trace(collection, collection.marks, collection.workers, None);
    marking.settle(collection, collection.marks);
}

/// A group of roots that has not been reached.
struct Waiting {
    reached: &'static AtomicBool,
    key: usize,
    /// Its part of [`Marking::grouped`].
    objects: Range<usize>,
}

/// A trace that is under way. It holds objects, not slots, so the roots may change meanwhile.
pub(super) struct Marking {
    discovery: Discovery,
    packets: Vec<Vec<usize>>,
    waiting: Vec<Waiting>,
    grouped: Vec<usize>,
    cached: Vec<usize>,
    /// The references whose referents were not followed.
    listed: Vec<usize>,
    /// What [`Host::drop_caches`] said.
    dropped_caches: Option<bool>,
}

impl Marking {
    fn new(discovery: Discovery) -> Marking {
        let (packets, waiting, grouped, cached, listed) = Default::default();
        Marking { discovery, packets, waiting, grouped, cached, listed, dropped_caches: None }
    }

    /// Takes the snapshot's roots.
    pub fn start(collection: &Collection, discovery: Discovery) -> Marking {
        let mut marking = Marking::new(discovery);
        marking.add_roots(&collection.roots, collection.watch);
        marking
    }

    /// Marks for a while, beside the program. Tells whether it has run out of work.
    pub fn advance(&mut self, view: &View, workers: usize, stop: Stop) -> bool {
        let end = Instant::now() + SLICE;
        self.packets.extend(view.watch.log.take());
        let is_done = self.trace(view, view.watch, workers, Some(&|| stop() || Instant::now() > end));
        if is_done {
            // The pause then has only the references to look at that are about to be cleared.
            self.listed.retain(|&reference| view.watch.lacks(view.slots.load(view.slots.referent(reference))));
        }
        is_done
    }

    /// Ends marking in a pause, unless that takes more than `budget`; then it must go on, and `false` says so.
    pub fn finish(&mut self, engine: &Engine, collection: &Collection, host: &dyn Host, budget: Duration) -> bool {
        let watch = collection.watch;
        // The roots are taken again for the sake of what the VM has found outside the heap, such as running code.
        self.add_roots(&collection.roots, watch);
        self.packets.extend(watch.log.take_all(|address| watch.lacks(address)));
        let end = Instant::now() + budget;
        let trace = |marking: &mut Marking| marking.trace(collection, watch, 1, Some(&|| Instant::now() > end));
        if !trace(self) {
            return false;
        }
        self.dropped_caches.get_or_insert_with(|| host.drop_caches(&|address| !watch.lacks(address)));
        self.packets.push(std::mem::take(&mut self.cached));
        if !trace(self) {
            return false;
        }
        self.settle(collection, watch);
        engine.verify_marks(collection);
        watch.arm(None);
        host.unload();
        true
    }

    pub fn has_dropped_caches(&self) -> bool {
        self.dropped_caches == Some(true)
    }

    fn add_roots(&mut self, roots: &Roots, scope: impl Scope) {
        let lacking = |slots: &[usize]| -> Vec<usize> {
            slots.iter().map(|&slot| load_root(slot)).filter(|&address| scope.lacks(address)).collect()
        };
        self.packets.extend(roots.strong.chunks(ROOTS_PER_PACKET).map(lacking));
        self.cached.extend(lacking(&roots.cached));
        for group in &roots.groups {
            let start = self.grouped.len();
            self.grouped.extend(lacking(&roots.grouped[group.slots.clone()]));
            let key = group.key.map_or(0, load_root);
            self.waiting.push(Waiting { reached: group.reached, key, objects: start..self.grouped.len() });
        }
    }

    /// Marks all that is strongly reachable, unless it must `stop` first. Tells whether it has.
    fn trace(&mut self, view: &View, scope: impl Scope, workers: usize, stop: Option<Stop>) -> bool {
        loop {
            let pool = Pool::new(std::mem::take(&mut self.packets), stop);
            let listed = in_parallel(workers, || {
                let (stack, discovery) = (Stack::default(), self.discovery);
                let mut worker = Marker {
                    scope,
                    marks: view.marks,
                    slots: view.slots,
                    pool: &pool,
                    is_shared: workers > 1,
                    discovery,
                    stack,
                    listed: Vec::new(),
                };
                pool.join();
                while pool.take(&mut worker.stack) {
                    worker.drain();
                }
                worker.listed
            });
            self.listed.extend(listed.into_iter().flatten());
            self.packets = pool.into_packets();
            if !self.packets.is_empty() {
                return false;
            }
            self.take_reached(scope);
            if self.packets.is_empty() {
                return true;
            }
        }
    }

    /// Makes work of the groups that have been reached.
    fn take_reached(&mut self, scope: impl Scope) {
        let is_reached = |group: &mut Waiting| {
            let by_key = group.key != 0 && !scope.lacks(group.key);
            group.reached.fetch_or(by_key, Relaxed) || by_key
        };
        let objects: Vec<usize> =
            self.waiting.extract_if(.., is_reached).flat_map(|group| &self.grouped[group.objects]).copied().collect();
        self.packets.extend(objects.chunks(ROOTS_PER_PACKET).map(Vec::from));
    }

    fn settle(&mut self, collection: &Collection, scope: impl Scope) {
        self.discovery = Discovery::Off;
        let listed = std::mem::take(&mut self.listed);
        references::settle(collection, &mut Finisher { marking: self, view: collection.view, scope }, &listed);
        for group in collection.roots.groups.iter().filter(|group| !group.reached.load(Relaxed)) {
            collection.roots.grouped[group.slots.clone()].iter().for_each(|&slot| store_root(slot, 0));
        }
    }
}

struct Marker<'a, S> {
    scope: S,
    marks: &'a Bitmap,
    slots: Slots,
    pool: &'a Pool<'a>,
    /// Whether other workers mark too.
    is_shared: bool,
    discovery: Discovery,
    /// Objects that were unmarked when they were found.
    stack: Stack,
    listed: Vec<usize>,
}

impl<S: Scope> Marker<'_, S> {
    #[inline(always)]
    fn note(&mut self, address: usize) {
        if self.scope.lacks(address) {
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
        if !self.marks.mark(address, if bytes > LARGE_BYTES { OBJECT_ALIGNMENT } else { bytes }, self.is_shared) {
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
            if self.scope.lacks(referent) && self.discovery.lists(slots, address, strength) {
                self.listed.push(address);
            } else {
                self.note(referent);
            }
        }
    }
}

/// Marks what finalization revives, and the groups that this reaches.
struct Finisher<'a, S> {
    marking: &'a mut Marking,
    view: View<'a>,
    scope: S,
}

impl<S: Scope> Tracer for Finisher<'_, S> {
    fn survivor(&self, address: usize) -> Option<usize> {
        (!self.scope.lacks(address)).then_some(address)
    }

    fn resurrect(&mut self, slots: impl Iterator<Item = usize>) {
        self.marking.packets.push(slots.map(|slot| self.view.slots.load(slot)).collect());
        self.marking.trace(&self.view, self.scope, 1, None);
    }

    fn store(&mut self, slot: usize, address: usize) {
        self.view.slots.store(slot, address);
        // The pending list may lead to a young reference.
        self.view.cards.dirty(slot);
    }
}
