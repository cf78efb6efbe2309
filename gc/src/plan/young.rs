//! The young collection: a parallel, depth-first copy of what the roots and dirty cards reach. G1's mixed collection is
//! the same, with the candidates up to some rank, and their cards.
//!
//! A worker claims an object by replacing its header: with the copy's address, or, if the object must stay (it is
//! large, its region is pinned, or there is no room), with the header itself and a bit. Regions in which small objects
//! stayed become old. Nobody reads a copy but the worker that made it, or through the pool, so headers need no order.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::engine::Collection;
use super::references::{self, Discovery, Tracer};
use super::scan::{Slots, fields, flat_slots, object_at, update_root};
use super::work::{Claims, Pool, Stack, Task, in_parallel};
use crate::layout::{CACHE_LINE, placement, state};
use crate::object::{Object, shape_at};
use crate::shape::{Shape, ShapeKind};
use crate::space::{CARD_BYTES, Cards, REGION_BYTES, RegionKind, Space, prefetch};

const FORWARDED: u64 = 1;
const STAYS: u64 = 2;
const AGE_SHIFT: u32 = 32 + state::AGE_SHIFT;
pub(super) const AGES: usize = (state::AGE_MASK >> state::AGE_SHIFT) as usize + 1;
const ROOTS_PER_CLAIM: usize = 512;

/// How far objects may stay young.
#[derive(Clone, Copy)]
pub(super) struct Tenuring {
    /// Objects that have survived this many collections are promoted.
    pub age: usize,
    pub large_age: usize,
    /// Survivors beyond this many regions are promoted too.
    pub regions: usize,
}

impl Tenuring {
    pub const AT_ONCE: Tenuring = Tenuring { age: 0, large_age: 0, regions: 0 };
}

#[derive(Default)]
pub(super) struct Outcome {
    /// The bytes copied, by the age that they had.
    pub copied: [usize; AGES],
    pub out_of_room: bool,
}

enum Source<'a> {
    Roots(&'a [usize]),
    /// Cards of an old region.
    Cards(Range<usize>),
    /// Cards of a large object.
    LargeCards(usize, Range<usize>),
}

/// `open` has the unused ends of old regions, each starting on a card; promotion fills them first.
pub(super) fn collect(collection: &Collection, tenuring: Tenuring, rank: u8, open: &mut Vec<Range<usize>>) -> Outcome {
    let space = collection.space;
    let sources = Claims::new(condemn(collection, rank, open));
    let (pool, survivor_regions) = (Pool::default(), AtomicUsize::new(0));
    let spare = parking_lot::Mutex::new(std::mem::take(open));
    let mut workers = in_parallel(collection.workers, || {
        let mut worker = Evacuator {
            space,
            cards: collection.cards,
            slots: collection.slots,
            pool: &pool,
            alone: collection.workers == 1,
            tenuring,
            survivor_regions: &survivor_regions,
            discovery: Discovery::KeepSoftSince(i64::MIN),
            stack: Stack::default(),
            survivors: 0..0,
            promoted: spare.lock().pop().unwrap_or(0..0),
            stayed: Vec::new(),
            listed: Vec::new(),
            outcome: Outcome::default(),
        };
        pool.join();
        while let Some(source) = sources.claim() {
            worker.scan_source(collection, rank, source);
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

    *open = spare.into_inner();
    let (mut outcome, mut stayed) = (Outcome::default(), Vec::new());
    for mut worker in workers {
        open.extend(close(collection.cards, worker.promoted));
        stayed.append(&mut worker.stayed);
        outcome.out_of_room |= worker.outcome.out_of_room;
        outcome.copied.iter_mut().zip(worker.outcome.copied).for_each(|(sum, bytes)| *sum += bytes);
    }
    sweep(collection, tenuring, stayed);
    outcome
}

/// Makes the unused end of an old region walkable, and returns what may be used later.
pub(super) fn close(cards: &Cards, unused: Range<usize>) -> Option<Range<usize>> {
    let card = unused.start.next_multiple_of(CARD_BYTES);
    cards.fill(unused.start..card);
    cards.fill(card..unused.end);
    (card < unused.end).then_some(card..unused.end)
}

/// Marks the young regions and the candidates up to `rank` for collection, and lists all that may refer into them.
fn condemn<'a>(collection: &'a Collection, rank: u8, open: &[Range<usize>]) -> Vec<Source<'a>> {
    let space = collection.space;
    let mut sources: Vec<_> = collection.roots.strong.chunks(ROOTS_PER_CLAIM).map(Source::Roots).collect();
    for (index, kind) in space.regions() {
        let is_due =
            kind == RegionKind::Young || kind == RegionKind::Candidate && space.rank_at(space.start_of(index)) <= rank;
        match kind {
            _ if is_due && collection.is_pinned(index) => space.set_kind(index, RegionKind::Retained),
            _ if is_due => space.set_kind(index, RegionKind::Evacuating),
            RegionKind::Old | RegionKind::Candidate => {
                // The cards of an open end are left alone, because objects arrive there meanwhile.
                let Range { start, end } = space.extent(index);
                let end = open.iter().find(|unused| unused.end == end).map_or(end, |unused| unused.start);
                sources.push(Source::Cards(start..end));
            }
            RegionKind::OldLarge => {
                let object = space.large_object(index);
                if object_at(object).shape().kind() != ShapeKind::PrimitiveArray {
                    let starts = space.extent(index).step_by(REGION_BYTES);
                    sources.extend(starts.map(|start| Source::LargeCards(object, start..start + REGION_BYTES)));
                }
            }
            _ => {}
        }
    }
    sources
}

/// Frees the condemned regions, but for those in which something stayed.
fn sweep(collection: &Collection, tenuring: Tenuring, mut stayed: Vec<usize>) {
    let (space, cards) = (collection.space, collection.cards);
    stayed.sort_unstable();
    stayed.iter().for_each(|&address| _ = object_at(address).header().fetch_and(!STAYS, Relaxed));
    let mut rest = stayed.as_slice();
    for (index, kind) in space.regions().filter(|&(_, kind)| kind >= RegionKind::YoungLarge) {
        let extent = space.extent(index);
        let here;
        (here, rest) = rest.split_at(rest.partition_point(|&address| address < extent.end));
        if here.is_empty() {
            collection.release(index);
        } else if kind != RegionKind::YoungLarge {
            let mut end = extent.start;
            for &address in here {
                cards.fill(end..address);
                end = address + object_at(address).size();
                cards.record(address, end - address);
            }
            cards.fill(end..extent.end);
            space.set_kind(index, RegionKind::Old);
        } else if age(object_at(here[0]).header().load(Relaxed)) > tenuring.large_age {
            space.set_kind(index, RegionKind::OldLarge);
        }
    }
}

#[inline(always)]
fn age(header: u64) -> usize {
    (header >> AGE_SHIFT) as usize % AGES
}

#[inline(always)]
fn aged(header: u64) -> u64 {
    header + (u64::from(age(header) < AGES - 1) << AGE_SHIFT)
}

/// Where a claimed object is.
#[inline(always)]
fn claimed_at(address: usize, header: u64) -> Option<usize> {
    match header & (FORWARDED | STAYS) {
        0 => None,
        FORWARDED => Some((header - FORWARDED) as usize),
        _ => Some(address),
    }
}

struct Evacuator<'a> {
    space: &'a Space,
    cards: &'a Cards,
    slots: Slots,
    pool: &'a Pool<'a>,
    /// No other worker runs, so claims need not be atomic.
    alone: bool,
    tenuring: Tenuring,
    survivor_regions: &'a AtomicUsize,
    discovery: Discovery,
    /// Slots that refer to condemned objects.
    stack: Stack,
    survivors: Range<usize>,
    promoted: Range<usize>,
    stayed: Vec<usize>,
    listed: Vec<usize>,
    outcome: Outcome,
}

impl Evacuator<'_> {
    #[inline(always)]
    fn is_condemned(&self, address: usize) -> bool {
        address != 0 && self.space.kind_at(address) >= RegionKind::YoungLarge
    }

    fn scan_source(&mut self, collection: &Collection, rank: u8, source: &Source) {
        let (cards, slots) = (self.cards, self.slots);
        match source {
            Source::Roots(roots) => {
                for &root in *roots {
                    update_root(
                        root,
                        |address| if self.is_condemned(address) { self.evacuate(address) } else { address },
                    );
                }
            }
            Source::Cards(range) => cards.take(range.clone(), rank, |dirty| {
                collection.objects_in(dirty.clone(), |object| {
                    slots.each_within(object, dirty.clone(), |slot| self.note_old(slot))
                });
            }),
            Source::LargeCards(object, range) => cards.take(range.clone(), rank, |dirty| {
                slots.each_within(object_at(*object), dirty, |slot| self.note_old(slot));
            }),
        }
    }

    #[inline(always)]
    fn note(&mut self, slot: usize) {
        self.note_fetching::<1>(slot);
    }

    /// What an old object refers to is not in the cache, and neither is what was allocated with it.
    #[inline(always)]
    fn note_old(&mut self, slot: usize) {
        self.note_fetching::<4>(slot);
    }

    #[inline(always)]
    fn note_fetching<const LINES: usize>(&mut self, slot: usize) {
        let address = self.slots.load(slot);
        if address == 0 {
            return;
        }
        let kind = self.space.kind_at(address);
        if kind >= RegionKind::YoungLarge {
            (0..LINES).for_each(|line| prefetch(address + line * CACHE_LINE));
            self.stack.push(slot);
        } else if kind == RegionKind::Candidate {
            self.cards.remember(slot, self.space.rank_at(address));
        }
    }

    fn drain(&mut self) {
        while let Some(task) = self.stack.pop(self.pool) {
            match task {
                Task::One(slot) => {
                    let address = self.evacuate(self.slots.load(slot));
                    self.store(slot, address);
                }
                Task::Slots(range) => {
                    // Backward, so that the elements are popped, and their objects laid out, in order.
                    let (slots, last) = (self.slots, range.start + range.end - self.slots.encoding.bytes());
                    slots.each_in(range, |slot| self.note(last - slot));
                }
            }
        }
    }

    /// The lasting address of a condemned object.
    #[inline(always)]
    fn evacuate(&mut self, address: usize) -> usize {
        let object = object_at(address);
        let header = object.header().load(Relaxed);
        if let Some(claimed) = claimed_at(address, header) {
            return claimed;
        }
        let shape = shape_at(header as u32);
        if self.space.kind_at(address) != RegionKind::Evacuating {
            return self.keep(object, header);
        }
        let bytes = object.size_as(shape);
        let (copy, promoted) = if age(header) < self.tenuring.age
            && let Some(copy) = self.survivor_room(bytes)
        {
            (copy, false)
        } else if let Some(copy) = self.old_room(bytes) {
            (copy, true)
        } else {
            return self.keep(object, header);
        };
        if let Err(winner) = self.claim(object, header, copy as u64 | FORWARDED) {
            return winner;
        }
        // An old object has the greatest age, so that it stays old if its region is evacuated.
        let new_header = if promoted { header | u64::from(state::AGE_MASK) << 32 } else { aged(header) };
        // SAFETY: the room is this worker's, and the original's body no longer changes.
        unsafe { copy_object(address, copy, bytes, new_header) };
        if promoted {
            self.cards.fill(self.promoted.start..copy);
            self.cards.record(copy, bytes);
            self.promoted.start = copy + bytes;
        } else {
            self.survivors.start = copy + bytes;
        }
        self.outcome.copied[age(header)] += bytes;
        self.scan(object_at(copy), shape);
        copy
    }

    /// On failure, returns where another worker put the object.
    #[inline(always)]
    fn claim(&self, object: Object, header: u64, claimed: u64) -> Result<(), usize> {
        if self.alone {
            object.header().store(claimed, Relaxed);
            return Ok(());
        }
        match object.header().compare_exchange(header, claimed, Relaxed, Relaxed) {
            Ok(_) => Ok(()),
            Err(now) => Err(claimed_at(object.address(), now).expect("a header changes only by a claim")),
        }
    }

    #[cold]
    fn keep(&mut self, object: Object, header: u64) -> usize {
        if let Err(winner) = self.claim(object, header, aged(header) | STAYS) {
            return winner;
        }
        let index = self.space.index_of(object.address());
        if self.space.kind(index) == RegionKind::YoungLarge && age(header) >= self.tenuring.large_age {
            self.cards.clean(self.space.extent(index));
        }
        self.stayed.push(object.address());
        self.scan(object, shape_at(header as u32));
        object.address()
    }

    #[inline(always)]
    fn scan(&mut self, object: Object, shape: &'static Shape) {
        if shape.kind() == ShapeKind::ReferenceArray {
            return self.stack.push_slots(self.slots.elements(object));
        }
        if shape.kind() == ShapeKind::FlatArray {
            return flat_slots(object, shape, 0..usize::MAX).for_each(|slot| self.note(slot));
        }
        fields(object, shape).rev().for_each(|slot| self.note(slot));
        if let Some(strength) = shape.strength() {
            let referent = self.slots.referent(object.address());
            if self.is_condemned(self.slots.load(referent))
                && self.discovery.lists(self.slots, object.address(), strength)
            {
                self.listed.push(object.address());
            } else {
                self.note(referent);
            }
        }
    }

    #[inline(always)]
    fn survivor_room(&mut self, bytes: usize) -> Option<usize> {
        if placement(self.survivors.start, bytes) + bytes > self.survivors.end {
            self.next_survivor_region()?;
        }
        Some(placement(self.survivors.start, bytes))
    }

    #[inline(always)]
    fn old_room(&mut self, bytes: usize) -> Option<usize> {
        if placement(self.promoted.start, bytes) + bytes > self.promoted.end {
            self.next_old_region()?;
        }
        Some(placement(self.promoted.start, bytes))
    }

    #[cold]
    fn next_survivor_region(&mut self) -> Option<()> {
        let allowed = self.survivor_regions.fetch_add(1, Relaxed) < self.tenuring.regions;
        let Some((index, _)) = allowed.then(|| self.space.take(1, RegionKind::Young)).flatten() else {
            self.tenuring.age = 0;
            return None;
        };
        self.survivors = self.space.extent(index);
        Some(())
    }

    #[cold]
    fn next_old_region(&mut self) -> Option<()> {
        let taken = if self.outcome.out_of_room { None } else { self.space.take(1, RegionKind::Old) };
        self.outcome.out_of_room = taken.is_none();
        let extent = self.space.extent(taken?.0);
        self.cards.clean(extent.clone());
        self.cards.fill(std::mem::replace(&mut self.promoted, extent));
        Some(())
    }
}

impl Tracer for Evacuator<'_> {
    fn survivor(&self, address: usize) -> Option<usize> {
        if self.is_condemned(address) {
            claimed_at(address, object_at(address).header().load(Relaxed))
        } else {
            Some(address)
        }
    }

    fn resurrect(&mut self, slots: impl Iterator<Item = usize>) {
        slots.for_each(|slot| self.note(slot));
        self.drain();
    }

    #[inline(always)]
    fn store(&mut self, slot: usize, address: usize) {
        self.slots.store(slot, address);
        if address != 0 && self.space.kind_at(address) >= RegionKind::Young {
            self.cards.dirty(slot);
        }
    }
}

/// # Safety
/// Both ranges are valid, aligned and distinct.
#[inline(always)]
unsafe fn copy_object(from: usize, to: usize, bytes: usize, header: u64) {
    // SAFETY: passed on to the caller. Small objects go as two pieces that may overlap each other.
    unsafe {
        let piece = |offset: usize, length: usize| {
            std::ptr::copy_nonoverlapping((from + offset) as *const u8, (to + offset) as *mut u8, length);
        };
        match bytes {
            ..=8 => {}
            9..=16 => piece(8, 8),
            17..=40 => _ = (piece(8, 16), piece(bytes - 16, 16)),
            41..=72 => _ = (piece(8, 32), piece(bytes - 32, 32)),
            _ => piece(8, bytes - 8),
        }
        (to as *mut u64).write(header);
    }
}
