//! Puts a vector loop before a scalar one, which then goes on from wherever that stopped.
//!
//! ```text
//! strip:  i = phi(start, j); n = min(STRIP, what the limits and overlaps allow); done = vector loop(n)
//!         j = i + done * step; if done == STRIP -> again, scalar loop
//! again:  poll -> strip
//! ```
//! A loop that resumes has no `again`: its scalar loop goes back to `strip` after a few trips.

use rustc_hash::FxHashMap;

use super::STRIP;
use super::plan::Plan;
use super::references::{Duties, Marking};
use super::shape::{Conflict, Limit, Overlap, Shape, Stream, Term};
use super::translate::{Interface, Outcome};
use crate::analysis::{Cfg, Loop};
use crate::ir::BinaryOp::{self, *};
use crate::ir::{Block, Cond, Graph, Op, Ranged, Type, UnaryOp, Value};
use crate::opt::barriers;

/// The fewest trips that the scalar loop makes before the vector loop resumes.
pub const DETOUR: u32 = 16;

/// Where the value comes from that a field has after the last trip.
enum Last {
    Phi(Value),
    Stepping(Value, i64),
}

/// All that rewriting needs, apart from the graph.
pub struct Rewrite {
    plan: Plan,
    interface: Interface,
    duties: Duties,
    counters: Vec<(Value, i64)>,
    limits: Vec<Limit>,
    streams: Vec<Stream>,
    overlaps: Vec<Overlap>,
    last_stores: Vec<(Value, Last)>,
    /// The phis that have only one operand on the blocks that the vector loop runs.
    aliases: FxHashMap<Value, Value>,
    resumes: bool,
}

impl Rewrite {
    pub fn new(shape: Shape, plan: Plan, interface: Interface, duties: Duties) -> Rewrite {
        let last = |store| {
            let value = shape.stored(store);
            match shape.step(value) {
                Some(step) => Last::Stepping(value, step),
                None => Last::Phi(*shape.carried.iter().find(|&&phi| shape.next(phi) == value).expect("it is carried")),
            }
        };
        let phis = shape.blocks.iter().flat_map(|&block| &shape.graph[block].phis);
        Rewrite {
            aliases: phis.map(|&phi| (phi, shape.resolve(phi))).collect(),
            last_stores: shape.last_stores.iter().map(|&store| (store, last(store))).collect(),
            counters: shape.counters.iter().filter_map(|&phi| Some((phi, shape.step(phi)?))).collect(),
            limits: [&shape.limits[..], &interface.limits].concat(),
            streams: shape.streams,
            overlaps: shape.overlaps,
            resumes: shape.resumes,
            plan,
            interface,
            duties,
        }
    }

    pub fn apply(self, graph: &mut Graph, cfg: &Cfg, of: &Loop) {
        let header = of.header;
        let top = graph.split_edge(of.preheader(graph), header);
        let phis = graph[header].phis.clone();
        let first = phis.iter().map(|&phi| (phi, graph.add_phi(top, graph[phi].ty, &[graph[phi].args[0]]))).collect();
        let mut strip = Strip { graph, cfg, of, block: top, first, aliases: &self.aliases };
        let (done, next) = self.run(&mut strip);
        self.store_fields(&mut strip, done, &next);

        let Strip { graph, first, block, .. } = strip;
        phis.iter().for_each(|phi| graph[*phi].args[0] = next[phi]);
        if self.resumes {
            resume(graph, header, top, self.plan.lanes().max(DETOUR));
            for phi in phis {
                let next = graph[phi].args[1];
                graph[first[&phi]].args.push(next);
            }
        } else {
            repeat(graph, header, [block, top], done, &next);
            phis.iter().for_each(|phi| graph[first[phi]].args.push(next[phi]));
            // The scalar loop now makes few trips.
            let leaves =
                |graph: &Graph, block: Block| graph[block].succs.iter().position(|&succ| !cfg.contains(of, succ));
            if let Some((block, exit)) = cfg.blocks(of).iter().find_map(|&block| Some((block, leaves(graph, block)?))) {
                let others = 0.4 / (graph[block].succs.len() - 1) as f32;
                graph[block]
                    .chances
                    .iter_mut()
                    .enumerate()
                    .for_each(|(i, it)| *it = if i == exit { 0.6 } else { others });
            }
        }
        graph.vector_loops.push(self.plan.into());
    }

    /// Gives the trips that were made, and each phi's value after them.
    fn run(&self, strip: &mut Strip) -> (Value, FxHashMap<Value, Value>) {
        let mut trips = strip.graph.long(STRIP.into());
        self.limits.iter().for_each(|limit| trips = strip.limit(limit, trips));
        for overlap in &self.overlaps {
            let streams = overlap.streams.map(|stream| &self.streams[stream]);
            trips = strip.check(streams, &overlap.conflict, self.plan.window() as i32, trips);
        }
        if let Some(armed) = barriers::armed(strip.graph, strip.block, &self.duties.barriers, &self.duties.accesses) {
            let zero = strip.graph.long(0);
            trips = strip.only_if(Cond::Eq, [armed, zero], trips);
        }
        let inputs = self.interface.inputs[1..].iter().map(|&input| strip.input(input));
        let inputs: Vec<_> = [trips].into_iter().chain(inputs).collect();
        let vector_loop = strip.append(Op::VectorLoop(strip.graph.vector_loops.len() as u32), Type::Void, &inputs);
        let left = strip.append(Op::Result(0), Type::I64, &[vector_loop]);
        let results: Vec<_> = (1..)
            .zip(&self.interface.results)
            .map(|(word, it)| strip.append(Op::Result(word), it.ty, &[vector_loop]))
            .collect();
        let done = strip.binary(Sub, trips, left);
        self.duties.markings.iter().for_each(|marking| strip.mark(marking, done));
        let mut next: FxHashMap<_, _> =
            self.counters.iter().map(|&(phi, step)| (phi, strip.after(phi, step, done))).collect();
        for (it, result) in self.interface.results.iter().zip(results) {
            next.insert(it.phi, strip.outcome(it.phi, it.outcome, result));
        }
        (done, next)
    }

    fn store_fields(&self, strip: &mut Strip, done: Value, next: &FxHashMap<Value, Value>) {
        if self.last_stores.is_empty() {
            return;
        }
        let before_last = strip.with_constant(Add, done, -1);
        let mut stores = Vec::new();
        for (store, last) in &self.last_stores {
            let value = match *last {
                Last::Phi(phi) => next[&phi],
                Last::Stepping(value, step) => strip.after(value, step, before_last),
            };
            stores.push((strip.graph[*store].op, [strip.first(strip.graph[*store].args[0]), value]));
        }
        let graph = &mut *strip.graph;
        let (join, storing, none) = (graph.split_edge(strip.block, strip.of.header), graph.new_block(), graph.long(0));
        graph.detach(strip.block);
        graph.branch(strip.block, Cond::Ne, [done, none], [storing, join], 0.9);
        stores.into_iter().for_each(|(op, args)| _ = graph.append(storing, op, Type::Void, &args));
        graph.goto(storing, join);
        strip.block = join;
    }
}

/// Goes from `end` back to `top`, by a poll, after a full strip.
fn repeat(graph: &mut Graph, header: Block, [end, top]: [Block; 2], done: Value, next: &FxHashMap<Value, Value>) {
    let (again, full) = (graph.new_block(), graph.long(STRIP.into()));
    graph.split_edge(end, header);
    graph.set_terminator(end, Op::If(Cond::Ne), &[done, full]);
    graph[end].succs.push(again);
    graph[end].chances = [0.999, 0.001].into();
    graph[again].preds.push(end);
    let poll = graph.copy_node(graph[header].nodes[0], &|value| next.get(&value).copied().unwrap_or(value));
    graph.place(again, poll);
    graph.goto(again, top);
}

/// Makes the scalar loop go back to `top` after so many trips.
fn resume(graph: &mut Graph, header: Block, top: Block, trips: u32) {
    let (test, back) = (graph.split_edge(graph[header].preds[1], header), graph.new_block());
    graph.split_edge(test, header);
    let [start, less, zero] = [trips as i32, -1, 0].map(|constant| graph.int(constant));
    let count = graph.add_phi(header, Type::I32, &[start]);
    let left = graph.append(test, Op::Binary(Add), Type::I32, &[count, less]);
    graph[count].args.push(left);
    graph.set_terminator(test, Op::If(Cond::Ne), &[left, zero]);
    graph[test].succs.push(back);
    graph[test].chances = [0.7, 0.3].into();
    graph[back].preds.push(test);
    graph.goto(back, top);
}

struct Strip<'a> {
    graph: &'a mut Graph,
    cfg: &'a Cfg,
    of: &'a Loop,
    block: Block,
    /// What values of the loop are on the strip's first trip.
    first: FxHashMap<Value, Value>,
    aliases: &'a FxHashMap<Value, Value>,
}

impl Strip<'_> {
    fn append(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.graph.append(self.block, op, ty, args)
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.append(Op::Binary(op), self.graph[a].ty, &[a, b])
    }

    fn with_constant(&mut self, op: BinaryOp, a: Value, constant: i64) -> Value {
        let constant = self.graph.constant(if op.is_shift() { Type::I32 } else { self.graph[a].ty }, constant);
        self.binary(op, a, constant)
    }

    fn convert(&mut self, value: Value, ty: Type) -> Value {
        let op = if self.graph[value].ty.is_float() == ty.is_float() { UnaryOp::Convert } else { UnaryOp::Reinterpret };
        if self.graph[value].ty == ty { value } else { self.append(Op::Unary(op), ty, &[value]) }
    }

    /// `trips` if the test holds, and else none.
    fn only_if(&mut self, cond: Cond, [a, b]: [Value; 2], trips: Value) -> Value {
        let none = self.graph.long(0);
        self.append(Op::Select(cond), Type::I64, &[a, b, trips, none])
    }

    fn first(&mut self, value: Value) -> Value {
        let value = self.aliases.get(&value).copied().unwrap_or(value);
        if self.cfg.is_invariant(self.graph, self.of, value) {
            return value;
        }
        if let Some(&first) = self.first.get(&value) {
            return first;
        }
        let node = self.graph[value].clone();
        let args: Vec<_> = node.args.iter().map(|&arg| self.first(arg)).collect();
        let first = self.append(node.op, node.ty, &args);
        self.first.insert(value, first);
        first
    }

    /// What a value with a step is so many trips after the first.
    fn after(&mut self, value: Value, step: i64, trips: Value) -> Value {
        let first = self.first(value);
        if step == 0 {
            return first;
        }
        let trips = self.convert(trips, self.graph[value].ty);
        let distance = self.with_constant(Mul, trips, step);
        self.binary(Add, first, distance)
    }

    fn input(&mut self, value: Value) -> Value {
        let value = self.first(value);
        match self.graph[value].ty {
            Type::F32 => self.convert(value, Type::I32),
            Type::F64 => self.convert(value, Type::I64),
            _ => value,
        }
    }

    fn term(&mut self, term: Term) -> Value {
        match term {
            Term::Value(value) => self.first(value),
            Term::Length(array) => {
                let array = self.first(array);
                self.append(Op::Length, Type::I32, &[array])
            }
            Term::Int(constant) => self.graph.int(constant),
        }
    }

    /// `trips`, or fewer, so that the limit holds on all. It may be negative.
    fn limit(&mut self, limit: &Limit, mut trips: Value) -> Value {
        let (&Limit { cond, steps, .. }, [a, b]) = (limit, limit.terms.map(|term| self.term(term)));
        let ty = self.graph[a].ty;
        if cond == Cond::Ne && steps != [0, 0] {
            let gap = if steps[0] > steps[1] { self.binary(Sub, b, a) } else { self.binary(Sub, a, b) };
            let zero = self.graph.constant(ty, 0);
            return self.approach(Cond::Below, [zero, gap], (steps[0] - steps[1]).abs(), trips);
        }
        trips = self.approach(cond, [a, b], steps[0].max(0) - steps[1].min(0), trips);
        // What moves away from the other must not wrap round.
        let (within, least) =
            if matches!(cond, Cond::Lt | Cond::Le) { (Cond::Le, -1 << (ty.bits() - 1)) } else { (Cond::BelowEq, 0) };
        let [least, greatest] = [least, !least].map(|bits| self.graph.constant(ty, bits));
        if steps[0] < 0 {
            trips = self.approach(within, [least, a], -steps[0], trips);
        }
        if steps[1] > 0 {
            trips = self.approach(within, [b, greatest], steps[1], trips);
        }
        trips
    }

    /// At most the trips on which `a cond b`, where they come closer by `rate` on each.
    fn approach(&mut self, cond: Cond, [a, b]: [Value; 2], rate: i64, trips: Value) -> Value {
        if rate == 0 {
            return self.only_if(cond, [a, b], trips);
        }
        let rounding = rate - i64::from(matches!(cond, Cond::Lt | Cond::Below));
        let is_long = self.graph[a].ty == Type::I64;
        let gap = if is_long {
            let (gap, most) = (self.binary(Sub, b, a), self.graph.long(i64::from(STRIP) * rate));
            self.append(Op::Select(Cond::Below), Type::I64, &[gap, most, gap, most])
        } else {
            let widen = if matches!(cond, Cond::Lt | Cond::Le) { UnaryOp::Convert } else { UnaryOp::ZeroExtend };
            let [a, b] = [a, b].map(|value| self.append(Op::Unary(widen), Type::I64, &[value]));
            self.binary(Sub, b, a)
        };
        let rounded = self.with_constant(Add, gap, rounding);
        let count = self.with_constant(Div, rounded, rate);
        let trips = self.binary(Min, count, trips);
        if is_long { self.only_if(cond, [a, b], trips) } else { trips }
    }

    /// How many bytes into its object a stream starts, less its offset.
    fn position(&mut self, stream: &Stream) -> Value {
        let Some(index) = stream.index else { return self.graph.long(0) };
        let index = self.first(index);
        let index = self.convert(index, Type::I64);
        self.with_constant(Mul, index, stream.stride.into())
    }

    /// `trips`, or none if two streams conflict while `window` trips are under way at once.
    fn check(&mut self, streams: [&Stream; 2], conflict: &Conflict, window: i32, trips: Value) -> Value {
        let steps = streams.map(|stream| i64::from(stream.step.unwrap_or(0)));
        let [a, b] = streams.map(|stream| self.position(stream));
        let offset = i64::from(streams[1].offset) - i64::from(streams[0].offset);
        let if_same = match conflict {
            Conflict::Always => self.graph.long(0),
            Conflict::Near(near) => {
                let ahead = if steps[0] > 0 { self.binary(Sub, b, a) } else { self.binary(Sub, a, b) };
                let beyond = self.with_constant(Add, ahead, offset * steps[0].signum() - i64::from(near.start));
                let size = i64::from(near.end - near.start) + i64::from(window - 1) * steps[0].abs();
                let size = self.graph.long(size.max(0));
                self.only_if(Cond::AboveEq, [beyond, size], trips)
            }
            Conflict::Meet([first, second]) => {
                // They meet if `b - a` lies strictly between two bounds, which move apart with the trips.
                let (further, distance) = (self.with_constant(Add, trips, -1), self.binary(Sub, b, a));
                let mut bound = |rate: i64, bytes: i32| {
                    let moved = self.with_constant(Mul, further, rate);
                    self.with_constant(Add, moved, i64::from(bytes) - offset)
                };
                let low = bound(steps[0].min(0) - steps[1].max(0), first.start - second.end);
                let high = bound(steps[0].max(0) - steps[1].min(0), first.end - second.start);
                let if_above = self.only_if(Cond::Ge, [distance, high], trips);
                self.append(Op::Select(Cond::Le), Type::I64, &[distance, low, trips, if_above])
            }
        };
        let [a, b] = streams.map(|stream| self.first(stream.base));
        self.append(Op::Select(Cond::Eq), Type::I64, &[a, b, if_same, trips])
    }

    /// Marks the cards of what `trips` have stored.
    fn mark(&mut self, &Marking { array, index, step }: &Marking, trips: Value) {
        let (array, first) = (self.first(array), self.first(index));
        let (first, further) = (self.convert(first, Type::I64), self.with_constant(Add, trips, -1));
        let distance = self.with_constant(Mul, further, step.into());
        let last = self.binary(Add, first, distance);
        let range = if step > 0 { [array, first, last] } else { [array, last, first] };
        self.append(Op::RangeBarrier(Ranged::Stores), Type::Void, &range);
    }

    fn outcome(&mut self, phi: Value, outcome: Outcome, result: Value) -> Value {
        let value = self.convert(result, self.graph[phi].ty);
        match outcome {
            Outcome::Replaces => value,
            Outcome::Extends { spare, is_signed } => {
                let top = self.with_constant(Shl, value, spare.into());
                self.with_constant(if is_signed { Shr } else { Ushr }, top, spare.into())
            }
            Outcome::Combines { op, scale: 1 } => self.binary(op, self.first[&phi], value),
            Outcome::Combines { op, scale } => {
                let scaled = self.with_constant(Mul, value, scale);
                self.binary(op, self.first[&phi], scaled)
            }
        }
    }
}
