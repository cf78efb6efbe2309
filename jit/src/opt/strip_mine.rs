//! Takes the safepoint poll out of counted loops, which then run in strips with a poll between them.
//!
//! ```text
//! outer:  i = phi(start, j); poll; end = min(limit, i + STRIP * stride)
//! header: j = phi(i, j + stride); if j < end -> body, check
//! check:  if j < limit -> outer, exit
//! ```
//! The header's own nodes run again after each strip, so it must have no effects.

use super::invariants::Entry;
use super::range_checks::guard_limit;
use crate::analysis::{Cfg, CountedLoop};
use crate::ir::{BinaryOp, Graph, Op, Type, UnaryOp, Value};
use crate::pipeline::Unit;
use crate::runtime::Reason;

/// The trips between two polls.
const STRIP: i64 = 4096;
/// In a loop of more nodes than this, or of fewer trips, a poll costs less than the strips do.
const LARGEST_BODY: usize = 60;
const FEWEST_TRIPS: f32 = 12.0;

pub fn run(unit: &mut Unit) {
    let cfg = Cfg::of(&unit.graph);
    for of in cfg.loops.iter().filter(|of| of.is_innermost) {
        let graph = &mut unit.graph;
        let Some(counted) = CountedLoop::of(graph, &cfg, of) else { continue };
        let Some((&poll, rest)) = graph[of.header].nodes.split_first() else { continue };
        if graph[poll].op != Op::Poll || !rest.iter().all(|&node| graph[node].op.is_repeatable()) {
            continue;
        }
        let bounds = graph.as_constant(counted.start).zip(graph.as_constant(counted.limit));
        if counted.never_wraps(graph) && bounds.is_some_and(|(a, b)| (b - a) / i64::from(counted.stride) <= STRIP) {
            graph[of.header].nodes.remove(0);
        } else if of.trips >= FEWEST_TRIPS
            && cfg.nodes(graph, of).count() <= LARGEST_BODY
            && !cfg.nodes(graph, of).any(|node| graph[node].op.clobbers_registers())
            && let Some(entry) = Entry::of(graph, unit.runtime, of, Reason::Predicate)
        {
            guard_limit(graph, &counted, &entry);
            split(graph, &counted, poll);
        }
    }
}

fn split(graph: &mut Graph, counted: &CountedLoop, poll: Value) {
    let &CountedLoop { preheader, header, body, exit, counter, limit, stride, cond, .. } = counted;
    let outer = graph.split_edge(preheader, header);
    let check = graph.split_edge(header, exit);
    graph.set_terminator(check, Op::If(cond), &[counter, limit]);
    graph[check].succs.insert(0, outer);
    graph[check].chances = [0.01, 0.99].into();
    graph[outer].preds.push(check);

    let mut renamed = Vec::new();
    for phi in graph[header].phis.clone() {
        let start = graph.add_phi(outer, graph[phi].ty, &[graph[phi].args[0], phi]);
        graph[phi].args[0] = start;
        renamed.push((phi, start));
    }
    let rename = |value| renamed.iter().find(|pair| pair.0 == value).map_or(value, |pair| pair.1);
    graph[header].nodes.remove(0);
    let poll = graph.copy_node(poll, &rename);
    graph.place(outer, poll);

    let [start, wide_limit] =
        [rename(counter), limit].map(|value| graph.append(outer, Op::Unary(UnaryOp::Convert), Type::I64, &[value]));
    let step = graph.long(STRIP * i64::from(stride));
    let end = graph.append(outer, Op::Binary(BinaryOp::Add), Type::I64, &[start, step]);
    let nearer = if stride > 0 { BinaryOp::Min } else { BinaryOp::Max };
    let end = graph.append(outer, Op::Binary(nearer), Type::I64, &[end, wide_limit]);
    let end = graph.append(outer, Op::Unary(UnaryOp::Convert), Type::I32, &[end]);
    let cond = if graph[header].succs[0] == body { cond } else { cond.negate(Type::I32) };
    graph.set_terminator(header, Op::If(cond), &[counter, end]);
}
