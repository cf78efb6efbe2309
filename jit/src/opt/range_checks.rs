//! Loop predication: replaces the bounds checks of a counted loop with checks of the counter's two ends before it.
//!
//! An index that is linear in the counter is in bounds on every trip if it is, computed without overflow, on the
//! first and the last. The new checks are skipped when the loop makes no trip.

use super::invariants::Entry;
use crate::analysis::{Cfg, CountedLoop, Linear, Loop};
use crate::ir::{BinaryOp, Cond, Graph, Op, Type, UnaryOp, Value};
use crate::pipeline::Unit;
use crate::runtime::Reason;

/// The share of trips on which a check must run for it to be likely to hold on all of them.
const SHARE: f32 = 0.1;
/// A loop of fewer trips than this gains nothing.
const FEWEST_TRIPS: f32 = 3.5;
/// With factors up to this, a linear form cannot overflow 64 bits.
const LARGEST_FACTOR: u32 = 1 << 20;

pub fn run(unit: &mut Unit) {
    let cfg = Cfg::of(&unit.graph);
    for of in cfg.loops.iter().filter(|of| of.trips >= FEWEST_TRIPS) {
        let graph = &mut unit.graph;
        if let Some(counted) = CountedLoop::of(graph, &cfg, of)
            && let Some(entry) = Entry::of(graph, unit.runtime, of, Reason::Predicate)
        {
            predicate(graph, &cfg, of, &counted, &entry);
        }
    }
}

/// Makes sure that the counter does not wrap.
pub fn guard_limit(graph: &mut Graph, counted: &CountedLoop, entry: &Entry) {
    if !counted.never_wraps(graph) {
        let safe = graph.int(counted.safe_limit());
        entry.guard(graph, if counted.stride > 0 { Cond::Le } else { Cond::Ge }, counted.limit, safe);
    }
}

fn predicate(graph: &mut Graph, cfg: &Cfg, of: &Loop, counted: &CountedLoop, entry: &Entry) {
    let mut checks: Vec<(Linear, Value)> = Vec::new();
    for &block in &cfg.blocks(of)[1..] {
        if cfg.frequency[block] < SHARE * cfg.frequency[counted.body] {
            continue;
        }
        let mut nodes = std::mem::take(&mut graph[block].nodes);
        nodes.retain(|&value| {
            let Some(check) = linear_check(graph, cfg, of, counted, value) else { return true };
            if !checks.iter().rev().take(16).any(|earlier| *earlier == check) {
                checks.push(check);
            }
            false
        });
        graph[block].nodes = nodes;
    }
    if checks.is_empty() {
        return;
    }
    guard_limit(graph, counted, entry);
    let marker = graph.copy_node(of.entry(graph).expect("the loop has an entry"), &|value| value);
    let preheader = graph.split_edge(counted.preheader, counted.header);
    graph.place(preheader, marker);
    let entry = &entry.moved_to(graph.new_block());
    graph.detach(counted.preheader);
    graph.branch(counted.preheader, counted.cond, [counted.start, counted.limit], [entry.block, preheader], 0.99);
    graph.goto(entry.block, preheader);
    let mut at = Preheader { graph, entry, counted };
    let ends = at.ends();
    checks.iter().for_each(|(index, length)| at.check(index, *length, ends));
}

/// The index and length of a bounds check that can be made before the loop.
fn linear_check(graph: &Graph, cfg: &Cfg, of: &Loop, counted: &CountedLoop, value: Value) -> Option<(Linear, Value)> {
    let node = &graph[value];
    let Op::Guard(Cond::Below, _) = node.op else { return None };
    let length = node.args[1];
    if graph[length].ty != Type::I32 || !cfg.is_invariant(graph, of, length) {
        return None;
    }
    let index = counted.linear(graph, cfg, of, node.args[0])?;
    let mut factors = index.terms.iter().map(|term| term.1).chain([index.scale]);
    (index.scale != 0 && factors.all(|factor| factor.unsigned_abs() <= LARGEST_FACTOR)).then_some((index, length))
}

struct Preheader<'a> {
    graph: &'a mut Graph,
    entry: &'a Entry,
    counted: &'a CountedLoop,
}

impl Preheader<'_> {
    fn widen(&mut self, value: Value) -> Value {
        self.graph.append(self.entry.block, Op::Unary(UnaryOp::Convert), Type::I64, &[value])
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.graph.append(self.entry.block, Op::Binary(op), Type::I64, &[a, b])
    }

    fn with_constant(&mut self, op: BinaryOp, a: Value, constant: i32) -> Value {
        let constant = self.graph.long(constant.into());
        self.binary(op, a, constant)
    }

    /// The counter's values on the first and last trips.
    fn ends(&mut self) -> [Value; 2] {
        let (first, limit) = (self.widen(self.counted.start), self.widen(self.counted.limit));
        let furthest = self.with_constant(BinaryOp::Add, limit, self.counted.last_offset());
        let distance = self.binary(BinaryOp::Sub, furthest, first);
        let excess = self.with_constant(BinaryOp::Rem, distance, self.counted.stride);
        [first, self.binary(BinaryOp::Sub, furthest, excess)]
    }

    fn check(&mut self, index: &Linear, length: Value, ends: [Value; 2]) {
        // The invariant part may wrap as it does in the loop: only the whole index must agree modulo 2^32.
        let block = self.entry.block;
        let offset = index.offset(self.graph, block);
        let offset = self.widen(offset);
        let length = self.graph.append(block, Op::Unary(UnaryOp::ZeroExtend), Type::I64, &[length]);
        let rises = (index.scale > 0) == (self.counted.stride > 0);
        for (end, is_highest) in ends.into_iter().zip([!rises, rises]) {
            let scaled = self.with_constant(BinaryOp::Mul, end, index.scale);
            let index = self.binary(BinaryOp::Add, scaled, offset);
            let (cond, bound) = if is_highest { (Cond::Lt, length) } else { (Cond::Ge, self.graph.long(0)) };
            self.entry.guard(self.graph, cond, index, bound);
        }
    }
}
