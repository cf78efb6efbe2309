//! Puts a vector loop before a scalar one, which then goes on from wherever that stopped.
//!
//! ```text
//! strip:  i = phi(start, j); n = min(trips left, STRIP, what is safe); done = vector loop(n); j = i + done * stride
//!         if done == STRIP -> again, scalar loop
//! again:  poll -> strip
//! ```

use rustc_hash::FxHashMap;

use super::STRIP;
use super::plan::Plan;
use super::shape::{Clamp, Shape};
use super::translate::Outcome;
use crate::analysis::{Cfg, CountedLoop, Loop};
use crate::ir::BinaryOp::{self, *};
use crate::ir::{Block, Cond, Graph, Op, Type, UnaryOp, Value};

/// Two arrays that must differ, unless the distance between two indices lies outside a range.
struct Check {
    arrays: [Value; 2],
    distance: Option<([Value; 2], std::ops::Range<i32>)>,
}

/// All that rewriting needs, apart from the graph.
pub struct Rewrite {
    plan: Plan,
    counted: CountedLoop,
    inputs: Vec<Value>,
    counters: Vec<(Value, i64)>,
    reductions: Vec<(Value, Outcome)>,
    clamps: Vec<Clamp>,
    checks: Vec<Check>,
}

impl Rewrite {
    pub fn new(shape: Shape, plan: Plan, inputs: Vec<Value>, outcomes: Vec<Outcome>) -> Rewrite {
        let window = (plan.copies() * plan.kernel.lanes) as i32;
        let checks = shape.overlaps.iter().map(|overlap| {
            let [a, b] = overlap.touches.map(|touch| &shape.graph[touch.node].args);
            let step = shape.streams[overlap.touches[0].stream].step;
            let indices = if step > 0 { [a[1], b[1]] } else { [b[1], a[1]] };
            Check {
                arrays: [a[0], b[0]],
                distance: overlap.nearest.map(|nearest| (indices, nearest..window * step.abs())),
            }
        });
        Rewrite {
            checks: checks.collect(),
            counters: shape.counters.iter().filter_map(|&phi| Some((phi, shape.step(phi)?))).collect(),
            reductions: shape.reductions.iter().copied().zip(outcomes).collect(),
            counted: shape.counted,
            clamps: shape.clamps,
            plan,
            inputs,
        }
    }

    pub fn apply(self, graph: &mut Graph, cfg: &Cfg, of: &Loop) {
        let CountedLoop { preheader, header, exit, .. } = self.counted;
        let block = graph.split_edge(preheader, header);
        let phis = graph[header].phis.clone();
        let first = phis.iter().map(|&phi| (phi, graph.add_phi(block, graph[phi].ty, &[graph[phi].args[0]]))).collect();
        let mut strip = Strip { graph, cfg, of, block, first };

        let mut trips = strip.trips_left(&self.counted);
        self.clamps.iter().for_each(|clamp| trips = strip.clamp(clamp, trips));
        self.checks.iter().for_each(|check| trips = strip.check(check, trips));
        let inputs: Vec<_> =
            [trips].into_iter().chain(self.inputs[1..].iter().map(|&input| strip.input(input))).collect();
        let number = strip.graph.vector_loops.len() as u32;
        let vector_loop = strip.append(Op::VectorLoop(number), Type::Void, &inputs);
        let left = strip.append(Op::Result(0), Type::I64, &[vector_loop]);
        let types = self
            .plan
            .kernel
            .results()
            .map(|(_, variable)| if variable.lane.log2() == 3 { Type::I64 } else { Type::I32 });
        let results: Vec<_> =
            (1..).zip(types).map(|(word, ty)| strip.append(Op::Result(word), ty, &[vector_loop])).collect();
        let done = strip.binary(Sub, trips, left);

        let mut next = FxHashMap::default();
        for &(phi, step) in &self.counters {
            let trips = strip.convert(done, strip.graph[phi].ty);
            let distance = strip.with_constant(Mul, trips, step);
            next.insert(phi, strip.binary(Add, strip.first[&phi], distance));
        }
        for (&(phi, outcome), result) in self.reductions.iter().zip(results) {
            next.insert(phi, strip.outcome(phi, outcome, result));
        }

        let Strip { graph, first, .. } = strip;
        let (again, full) = (graph.new_block(), graph.long(STRIP.into()));
        graph.split_edge(block, header);
        graph.set_terminator(block, Op::If(Cond::Ne), &[done, full]);
        graph[block].succs.push(again);
        graph[block].chances = [0.999, 0.001].into();
        graph[again].preds.push(block);
        let poll = graph.copy_node(graph[header].nodes[0], &|value| next.get(&value).copied().unwrap_or(value));
        graph.place(again, poll);
        graph.goto(again, block);
        for phi in phis {
            graph[first[&phi]].args.push(next[&phi]);
            graph[phi].args[0] = next[&phi];
        }
        // The scalar loop now makes few trips.
        graph[header].chances = graph[header].succs.iter().map(|&succ| if succ == exit { 0.6 } else { 0.4 }).collect();
        graph.vector_loops.push(self.plan.into());
    }
}

struct Strip<'a> {
    graph: &'a mut Graph,
    cfg: &'a Cfg,
    of: &'a Loop,
    block: Block,
    /// What values of the loop are on the strip's first trip.
    first: FxHashMap<Value, Value>,
}

impl Strip<'_> {
    fn append(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.graph.append(self.block, op, ty, args)
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.append(Op::Binary(op), self.graph[a].ty, &[a, b])
    }

    fn with_constant(&mut self, op: BinaryOp, a: Value, constant: i64) -> Value {
        let constant = self.graph.constant(self.graph[a].ty, constant);
        self.binary(op, a, constant)
    }

    fn convert(&mut self, value: Value, ty: Type) -> Value {
        let op = if self.graph[value].ty.is_float() == ty.is_float() { UnaryOp::Convert } else { UnaryOp::Reinterpret };
        if self.graph[value].ty == ty { value } else { self.append(Op::Unary(op), ty, &[value]) }
    }

    fn first(&mut self, value: Value) -> Value {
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

    fn input(&mut self, value: Value) -> Value {
        if value == Value::NONE {
            return self.graph.int(0);
        }
        let value = self.first(value);
        match self.graph[value].ty {
            Type::F32 => self.convert(value, Type::I32),
            Type::F64 => self.convert(value, Type::I64),
            _ => value,
        }
    }

    /// How many of `from`, `from + step` and so on come no later than `last + offset`. It may be negative.
    fn count(&mut self, from: Value, step: i32, last: Value, offset: i32) -> Value {
        let [from, last] = [from, last].map(|value| self.convert(value, Type::I64));
        let distance = if step > 0 { self.binary(Sub, last, from) } else { self.binary(Sub, from, last) };
        let rounded = self.with_constant(Add, distance, (offset * step.signum() + step.abs()).into());
        self.with_constant(Div, rounded, step.abs().into())
    }

    fn trips_left(&mut self, counted: &CountedLoop) -> Value {
        let trips = self.count(self.first[&counted.counter], counted.stride, counted.limit, counted.last_offset());
        self.with_constant(Min, trips, STRIP.into())
    }

    fn clamp(&mut self, clamp: &Clamp, trips: Value) -> Value {
        let (index, mut length) = (self.first(clamp.index), self.first(clamp.bound));
        length = match self.graph[length].ty {
            Type::Ref => self.append(Op::Length, Type::I32, &[length]),
            _ => self.with_constant(Max, length, 0),
        };
        let (lowest, none) = (self.graph.int(0), self.graph.long(0));
        let inside = match clamp.step {
            0 => trips,
            1.. => self.count(index, clamp.step, length, -1),
            _ => self.count(index, clamp.step, lowest, 0),
        };
        let trips = self.binary(Min, trips, inside);
        self.append(Op::Select(Cond::Below), Type::I64, &[index, length, trips, none])
    }

    fn check(&mut self, check: &Check, trips: Value) -> Value {
        let mut if_same = self.graph.long(0);
        if let Some((indices, range)) = &check.distance {
            let [a, b] = indices.map(|index| self.first(index));
            let distance = self.binary(Sub, b, a);
            let (beyond, size) =
                (self.with_constant(Sub, distance, range.start.into()), self.graph.int(range.end - range.start));
            if_same = self.append(Op::Select(Cond::Below), Type::I64, &[beyond, size, if_same, trips]);
        }
        let [a, b] = check.arrays.map(|array| self.first(array));
        self.append(Op::Select(Cond::Eq), Type::I64, &[a, b, if_same, trips])
    }

    fn outcome(&mut self, phi: Value, outcome: Outcome, result: Value) -> Value {
        let mut value = self.convert(result, self.graph[phi].ty);
        let Outcome::Combines { op, scale } = outcome else { return value };
        if scale != 1 {
            value = self.with_constant(Mul, value, scale);
        }
        self.binary(op, self.first[&phi], value)
    }
}
