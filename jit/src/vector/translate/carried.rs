//! The values that a loop carries from trip to trip, apart from its counters.
//!
//! A *reduction* is used for nothing but its own next value. A *previous* value is one that the trip before computed
//! afresh. Any other is a *recurrence*: it and all that depends on it are *serial*, and are made lane by lane, from the
//! vectors of the rest. So a step is distributed into a part that is vectorized and one that is not.

use rustc_hash::FxHashMap;

use super::builder::Built;
use super::reduction::Reduction;
use super::store::Write;
use super::{Outcome, TOO_NARROW, Translator};
use crate::ir::{self, Block, Value};
use crate::vector::Refusal;
use crate::vector::kernel::{Lane, Op, Role};
use crate::vector::shape::Shape;

/// The most nodes of a kernel with a recurrence and several lanes.
const MOST_NODES: usize = 700;

/// A set of the carried values, by their numbers.
type Sources = u64;

pub struct Carried {
    reductions: Vec<Reduction>,
    previous: Vec<Value>,
    /// Each phi or forwarded load, with its next value.
    recurrences: Vec<(Value, Value)>,
    /// What each node depends on, by its operands or by the branches that lead to it.
    sources: FxHashMap<Value, Sources>,
    serial: Sources,
}

fn find_sources(shape: &Shape, all: &[(Value, Value)]) -> FxHashMap<Value, Sources> {
    let (graph, mut sources) = (shape.graph, FxHashMap::<Value, Sources>::default());
    sources.extend(all.iter().zip(0..).map(|(pair, number)| (pair.0, 1 << number)));
    let mut leaving = FxHashMap::<Block, Sources>::default();
    for &block in &shape.blocks {
        let edges = shape.predecessors(block).filter_map(|pred| leaving.get(&pred)).fold(0, |set, edge| set | edge);
        let control = if shape.is_on_every_trip(block) { 0 } else { edges };
        for value in graph.contents(block).skip(if block == shape.of.header { graph[block].phis.len() } else { 0 }) {
            let node = &graph[value];
            let own = match node.op {
                ir::Op::Phi => shape.decisions(value).iter().fold(0, |set, ([from, _], _)| set | leaving[from]),
                // Only a load by computed indices is masked.
                ir::Op::Load(_) if node.args.iter().any(|&arg| shape.step(arg).is_none()) => control,
                ir::Op::Load(_) => 0,
                op => {
                    if op.is_repeatable() {
                        0
                    } else {
                        control
                    }
                }
            };
            let own = graph[value].args.iter().filter_map(|arg| sources.get(arg)).fold(own, |set, arg| set | arg);
            if shape.step(value).is_none() {
                sources.entry(value).or_insert(own);
            }
        }
        leaving.insert(block, sources[&graph[block].terminator]);
    }
    sources
}

impl Carried {
    /// In a scalar kernel, all are recurrences.
    pub fn of(shape: &Shape, is_scalar: bool) -> Result<Carried, Refusal> {
        let (graph, phis) = (shape.graph, shape.carried.iter().map(|&phi| (phi, shape.next(phi))));
        let all: Vec<_> = phis.chain(shape.forwarded.iter().map(|&(load, value)| (load.node, value))).collect();
        if all.len() > Sources::BITS as usize {
            return Err("it carries too many values");
        }
        let sources = find_sources(shape, &all);
        let of = |value: Value| sources.get(&value).copied().unwrap_or(0);
        // What each one's next value depends on, however many trips back.
        let mut reach: Vec<_> = all.iter().map(|pair| of(pair.1)).collect();
        for via in 0..all.len() {
            (0..all.len())
                .for_each(|number| reach[number] |= if reach[number] >> via & 1 == 1 { reach[via] } else { 0 });
        }
        let nodes = shape.blocks.iter().flat_map(|&block| graph.contents(block));
        let tested = nodes.filter(|&node| graph[node].op.condition().is_some()).flat_map(|node| &graph[node].args[..2]);
        let stored = shape.touches.iter().filter(|touch| touch.is_store).map(|touch| of(touch.node));
        let passed = all.iter().zip(0..).map(|(pair, number)| of(pair.1) & !(1 << number));
        let used = tested.map(|&value| of(value)).chain(stored).chain(passed).fold(0, |set, other| set | other);

        let (mut reductions, mut roots) = (FxHashMap::default(), 0);
        for (number, &(value, _)) in all.iter().enumerate() {
            let (bit, must_recur) = (1 << number, is_scalar || graph[value].op != ir::Op::Phi);
            let reduction = || Reduction::of(shape, value, &|other| of(other) & bit != 0);
            match (!must_recur && used & bit == 0).then(reduction).flatten() {
                Some(reduction) => _ = reductions.insert(number, reduction),
                None if must_recur || reach[number] & bit != 0 => roots |= bit,
                None => {}
            }
        }
        let mut it = Carried { reductions: vec![], previous: vec![], recurrences: vec![], serial: 0, sources };
        for (number, &pair) in all.iter().enumerate() {
            match reductions.remove(&number) {
                _ if (reach[number] | 1 << number) & roots != 0 => {
                    it.recurrences.push(pair);
                    it.serial |= 1 << number;
                }
                Some(reduction) => it.reductions.push(reduction),
                None => it.previous.push(pair.0),
            }
        }
        match shape.exits.iter().any(|exit| it.is_serial(exit.test)) {
            true => Err("whether it goes on depends on a value that it carries"),
            false => Ok(it),
        }
    }

    pub fn is_serial(&self, node: Value) -> bool {
        self.sources.get(&node).is_some_and(|sources| sources & self.serial != 0)
    }

    pub fn has_recurrence(&self) -> bool {
        self.serial != 0
    }
}

impl Translator<'_> {
    fn set_trip(&mut self, trip: Option<u32>) {
        self.trip = trip;
        self.b.set_scalar(trip.is_some());
    }

    /// A lane of a value that is not serial.
    pub(super) fn element(&mut self, value: Value, lane: Lane, trip: u32) -> Built {
        self.set_trip(None);
        let vector = self.value_in(value, lane)?;
        let element = if trip == 0 { vector } else { self.b.node(Op::Element(trip), lane, &[vector])? };
        self.set_trip(Some(trip));
        Ok(element)
    }

    pub(super) fn previous(&mut self, phi: Value, lane: Lane) -> Built {
        let (source, input) = (self.value_in(self.shape.next(phi), lane)?, self.input(phi));
        let outcome = match 32u32.saturating_sub(lane.bits()) as u8 {
            0 => Outcome::Replaces,
            spare => Outcome::Extends { spare, is_signed: self.are_signed(&[phi], lane)? },
        };
        let (number, before) = self.variable(Role::Previous { input }, lane, Some((phi, outcome)));
        self.copies.push((number, source));
        self.b.node(Op::Slide, lane, &[before, source])
    }

    /// Makes the serial nodes of each trip in turn.
    pub(super) fn recurrences(&mut self, writes: &mut [Write]) -> Result<(), Refusal> {
        let (shape, carried) = (self.shape, self.carried);
        if carried.has_recurrence() && self.int != Lane::I32 {
            return Err(TOO_NARROW);
        }
        let mut running = Vec::new();
        for &(value, _) in &carried.recurrences {
            let lane = self.lane_of(shape.graph[value].ty)?;
            let (role, output) = match shape.forwarded.iter().find(|pair| pair.0.node == value) {
                Some((load, _)) => (Role::Forwarded(load.place()), None),
                None => (Role::Recurrence { input: self.input(value) }, Some((value, Outcome::Replaces))),
            };
            running.push(self.variable(role, lane, output));
        }
        for trip in (0..self.b.kernel.lanes).filter(|_| carried.has_recurrence()) {
            self.set_trip(Some(trip));
            for (&(value, _), &(number, id)) in carried.recurrences.iter().zip(&running) {
                self.values.insert((value, self.b.kernel.variables[number].lane, self.trip), id);
            }
            self.prepare_stores(writes)?;
            for (&(_, next), running) in carried.recurrences.iter().zip(&mut running) {
                running.1 = self.value(next)?;
            }
            if trip > 0 && self.b.kernel.nodes.len() > MOST_NODES {
                return Err("too much of it depends on a recurrence");
            }
        }
        self.set_trip(None);
        self.copies.extend(running);
        Ok(())
    }

    pub(super) fn reductions(&mut self) -> Result<(), Refusal> {
        let carried = self.carried;
        // Even one that the loop itself does not use has a value after it.
        carried.previous.iter().try_for_each(|&phi| self.value(phi).map(drop))?;
        carried.reductions.iter().try_for_each(|reduction| self.reduce(reduction))
    }
}
