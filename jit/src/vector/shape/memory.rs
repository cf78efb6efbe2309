//! A loop's accesses, as streams of bytes, and the dependences between them.
//!
//! A step of a vector loop makes all its loads, and then its stores in the program's order.

use std::ops::Range;

use vela_classfile::BasicType;

use super::linear::Sum;
use super::{Shape, Term};
use crate::ir::{Access, Alias, AliasSet, Cond, Op, Order, Type, Value};
use crate::vector::Refusal;

/// The most bytes that a stream moves on a trip, and that its accesses lie apart.
const FURTHEST: i64 = 1 << 20;

/// Accesses of one object whose addresses differ by constants. The first is at `base + index * stride + offset`.
pub struct Stream {
    pub base: Value,
    /// `None` if there is none, or if the indices are computed lane by lane.
    pub index: Option<Value>,
    pub stride: i32,
    pub offset: i32,
    /// In bytes; `None` if the indices are computed lane by lane.
    pub step: Option<i32>,
    /// The index as a sum and a constant.
    form: Option<(Sum, i64)>,
}

#[derive(Clone, Copy)]
pub struct Touch {
    pub node: Value,
    pub stream: usize,
    /// In bytes, from the stream's first access.
    pub offset: i32,
    pub log2: u8,
    pub is_signed: bool,
    pub is_store: bool,
    pub alias: AliasSet,
    /// How many of the exits come before it.
    pub exits_before: usize,
}

impl Touch {
    pub fn bytes(self) -> i32 {
        1 << self.log2
    }

    /// Where it starts, on an axis that points the way in which a stream of that step moves.
    fn start(self, step: i32) -> i32 {
        if step > 0 { self.offset } else { -self.offset - self.bytes() }
    }
}

/// When two streams in the same object conflict.
pub enum Conflict {
    Always,
    /// If they touch a common byte at all. On its first trip, each touches bytes within these offsets.
    Meet([Range<i32>; 2]),
    /// They move alike, and conflict if the second is ahead by a number of bytes in this range, which grows by a step
    /// for each further trip that is under way.
    Near(Range<i32>),
}

pub struct Overlap {
    pub streams: [usize; 2],
    pub conflict: Conflict,
}

fn hull(a: Range<i32>, b: Range<i32>) -> Range<i32> {
    a.start.min(b.start)..a.end.max(b.end)
}

impl Shape<'_> {
    /// What a store stores.
    pub fn stored(&self, store: Value) -> Value {
        self.resolve(*self.graph[store].args.last().expect("a store has a value"))
    }

    /// Lists an access, which follows so many of the exits.
    pub(super) fn access(&mut self, node: Value, access: Access, exits_before: usize) -> Result<(), Refusal> {
        let (graph, is_store) = (self.graph, matches!(self.graph[node].op, Op::Store(_)));
        let args = &graph[node].args;
        let (base, index) = (args[0], (args.len() > 1 + usize::from(is_store)).then(|| args[1]));
        let log2 = access.ty.size_shift().ok_or("it loads or stores references")?;
        if access.order != Order::Plain {
            return Err("it synchronizes");
        }
        if graph[base].ty != Type::Ref || graph[node].ty == Type::Ref || !self.is_uniform(base) {
            return Err("its accesses do not keep to one object");
        }
        let is_certain = self.is_on_every_trip(graph[node].block);
        if is_store && index.is_none() && is_certain && access.is_plain() {
            return self.store_last(node);
        }
        let is_element = access.is_plain() && index.is_some_and(|index| graph[index].ty == Type::I32);
        let step =
            index.map_or(Some(0), |index| self.short_step(index)).map(|step| step * i64::from(access.element_bytes()));
        let step = step.filter(|step| step.abs() < FURTHEST).map(|step| step as i32);
        if is_store && step.is_none_or(|step| step.abs() < 1 << log2) || step.is_none() && !is_element {
            return Err("its accesses do not move steadily through memory");
        }
        if let Some(index) = index.filter(|_| step.is_some()) {
            self.rely_on(index);
            // Lanes that the scalar loop would not have loaded are loaded too.
            match is_element {
                _ if is_store => {}
                true if is_certain && exits_before == 0 => {}
                true => _ = self.limit(Cond::Below, index, Term::Length(base)),
                false if is_certain && self.is_bounded(access, exits_before) => {}
                false => return Err("it might read beyond a buffer's end"),
            }
        }
        let (stream, offset) = self.stream(base, index, access, step);
        let (is_signed, alias) = (matches!(access.ty, BasicType::Byte | BasicType::Short), AliasSet::of(access.alias));
        self.touches.push(Touch { node, stream, offset, log2, is_signed, is_store, alias, exits_before });
        Ok(())
    }

    /// Whether the limits alone keep an access within its memory: no exit can be what ends the walk in time.
    fn is_bounded(&self, access: Access, exits_before: usize) -> bool {
        let tests_a_position =
            |test: Value| self.graph[test].args.iter().any(|&arg| self.step(arg).is_some_and(|step| step != 0));
        self.exits.is_empty()
            || access.alias == Alias::BUFFER
                && !self.exits[..exits_before].iter().any(|exit| tests_a_position(exit.test))
    }

    fn store_last(&mut self, store: Value) -> Result<(), Refusal> {
        let value = self.stored(store);
        if self.step(value).is_some() {
            self.rely_on(value);
        } else if !self.carried.iter().any(|&phi| self.next(phi) == value) {
            return Err("it stores to a field");
        }
        self.last_stores.push(store);
        Ok(())
    }

    /// The stream of an access, and its offset there.
    fn stream(&mut self, base: Value, index: Option<Value>, access: Access, step: Option<i32>) -> (usize, i32) {
        let index = index.filter(|_| step.is_some());
        let form = index.map(|index| self.form(index));
        let distance = |it: &Stream| {
            let elements = match (&it.form, &form) {
                (Some(theirs), Some(own)) if theirs.0 == own.0 => own.1 - theirs.1,
                (None, None) => 0,
                _ => return None,
            };
            let bytes = elements * i64::from(access.element_bytes()) + i64::from(access.offset) - i64::from(it.offset);
            ((it.base, it.stride, it.step) == (base, access.element_bytes(), step) && bytes.abs() < FURTHEST)
                .then_some(bytes as i32)
        };
        let known = self.streams.iter().enumerate().find_map(|(number, it)| Some((number, distance(it)?)));
        known.unwrap_or_else(|| {
            self.streams.push(Stream {
                base,
                index,
                stride: access.element_bytes(),
                offset: access.offset,
                step,
                form,
            });
            (self.streams.len() - 1, 0)
        })
    }

    /// Finds the loads that can take their value from the trip before, as no other store of the stream intervenes.
    fn forward_stores(&mut self) {
        for store in self.touches.iter().filter(|touch| touch.is_store && touch.log2 >= 2) {
            let others =
                || self.touches.iter().filter(|other| other.stream == store.stream && other.node != store.node);
            let (step, value) = (self.streams[store.stream].step.unwrap_or(0), self.stored(store.node));
            let reads_it = |load: &&Touch| {
                (load.offset + step, load.log2, self.graph[load.node].ty)
                    == (store.offset, store.log2, self.graph[value].ty)
            };
            if self.is_on_every_trip(self.graph[store.node].block) && others().all(|other| !other.is_store) {
                self.forwarded.extend(others().filter(reads_it).map(|&load| (load, value)));
            }
        }
    }

    fn is_forwarded(&self, touch: Touch) -> bool {
        self.forwarded.iter().any(|pair| pair.0.node == touch.node)
    }

    pub(super) fn find_dependences(&mut self) -> Result<(), Refusal> {
        let fields = self.last_stores.iter().fold(AliasSet::EMPTY, |set, &store| set | self.graph[store].op.writes());
        if self.touches.iter().any(|touch| touch.alias.overlaps(fields)) {
            return Err("it stores to a field that it may read");
        }
        self.forward_stores();
        let touches = self.touches.clone();
        for (position, &store) in touches.iter().enumerate().filter(|pair| pair.1.is_store) {
            for (at, &other) in touches.iter().enumerate().filter(|pair| pair.1.alias.overlaps(store.alias)) {
                // A load that moves ahead of a store of its own trip must not read what that writes either.
                if at < position || !other.is_store {
                    self.depend(other, store, (at < position).into())?;
                }
            }
        }
        Ok(())
    }

    /// A step makes `first` for all its trips before `second`. That is wrong if `second` touches what `first` does
    /// so many trips later, from `nearest` on.
    fn depend(&mut self, first: Touch, second: Touch, nearest: i32) -> Result<(), Refusal> {
        let (a, b) = (&self.streams[first.stream], &self.streams[second.stream]);
        let step = b.step.expect("a store has a step");
        let ahead = second.start(step) - first.start(step);
        let is_contiguous = |touch: Touch| touch.bytes() == step;
        if first.stream == second.stream {
            let trips = nearest.max((ahead - first.bytes()).div_euclid(step.abs()) + 1);
            if trips * step.abs() < ahead + second.bytes() && !self.is_forwarded(first) {
                self.most_lanes = self.most_lanes.min(trips as u32);
            }
            return if self.most_lanes < 2 { Err("each trip needs what the last one stored") } else { Ok(()) };
        }
        let is_raw = |touch: Touch| matches!(self.graph[touch.node].op, Op::Load(it) | Op::Store(it) if !it.is_plain());
        // The strided stores of a stream are made together, which may change their order with those of another.
        let keeps_order = !first.is_store || is_contiguous(first) && is_contiguous(second);
        let conflict = match a.step {
            Some(own) if own == step && keeps_order && !self.is_forwarded(first) => {
                Conflict::Near(nearest * step.abs() - second.bytes() + 1 - ahead..first.bytes() - ahead)
            }
            Some(_) if a.base == b.base || is_raw(first) || is_raw(second) => {
                Conflict::Meet([first, second].map(|touch| touch.offset..touch.offset + touch.bytes()))
            }
            None if a.base == b.base => return Err("it may read and write the same elements in different orders"),
            _ => Conflict::Always,
        };
        self.add_overlap(Overlap { streams: [first.stream, second.stream], conflict });
        Ok(())
    }

    fn add_overlap(&mut self, new: Overlap) {
        for old in self.overlaps.iter_mut().filter(|old| old.streams == new.streams) {
            match (&mut old.conflict, &new.conflict) {
                (Conflict::Always, _) => return,
                (Conflict::Near(old), Conflict::Near(new)) => return *old = hull(old.clone(), new.clone()),
                (Conflict::Meet(old), Conflict::Meet(new)) => {
                    return *old = [0, 1].map(|side| hull(old[side].clone(), new[side].clone()));
                }
                _ => {}
            }
        }
        self.overlaps.push(new);
    }
}
