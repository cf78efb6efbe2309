//! Replaces the barriers of a loop's stores to consecutive array elements with one for the whole range, before it.
//!
//! That is sound only while no safepoint lies between the barrier and the stores, so it follows strip mining. The range
//! is cut to the array's bounds, since the loop may end early by deoptimizing.

use vela_classfile::BasicType;

use crate::analysis::{Cfg, CountedLoop, Linear, Loop};
use crate::ir::{BinaryOp, Block, Graph, Op, Ranged, Type, UnaryOp, Value};
use crate::pipeline::Unit;

/// With fewer trips, or elements further apart, single barriers cost less.
const FEWEST_TRIPS: f32 = 12.0;
const WIDEST_STEP: u64 = 8;

pub fn run(unit: &mut Unit) {
    if !unit.runtime.barriers().watches_stores() {
        return;
    }
    let (cfg, graph) = (Cfg::of(&unit.graph), &mut unit.graph);
    for of in cfg.loops.iter().filter(|of| of.is_innermost && of.trips >= FEWEST_TRIPS) {
        let Some(counted) = CountedLoop::of(graph, &cfg, of) else { continue };
        let nodes: Vec<Value> = cfg.nodes(graph, of).collect();
        if nodes.iter().any(|&node| graph[node].op.may_safepoint()) {
            continue;
        }
        for store in nodes {
            if let Op::Store(access) = graph[store].op
                && let (BasicType::Reference, true, &[array, index, _]) =
                    (access.ty, access.is_plain() && access.stride == 0, &graph[store].args[..])
                && graph[store].block != of.header
                && cfg.is_on_every_trip(graph, of, graph[store].block)
                && is_array_before(graph, &cfg, of, array)
                && let Some(index) = counted.linear(graph, &cfg, of, index)
                && (i64::from(index.scale) * i64::from(counted.stride)).unsigned_abs() <= WIDEST_STEP
            {
                cover(graph, &counted, array, &index);
                graph[store].op = Op::Initialize(access);
            }
        }
    }
}

/// Whether all that shows the value to be an array comes before the loop.
fn is_array_before(graph: &Graph, cfg: &Cfg, of: &Loop, array: Value) -> bool {
    let is_about = |value: Value| value == array || graph.class_subject(value) == Some(array);
    let tests = |node: Value| {
        matches!(graph[node].op, Op::If(_) | Op::Guard(..)) && graph[node].args.iter().copied().any(is_about)
    };
    cfg.is_invariant(graph, of, array) && !cfg.blocks(of).iter().flat_map(|&block| graph.contents(block)).any(tests)
}

fn binary(graph: &mut Graph, block: Block, op: BinaryOp, a: Value, b: Value) -> Value {
    graph.append(block, Op::Binary(op), graph[a].ty, &[a, b])
}

fn cover(graph: &mut Graph, counted: &CountedLoop, array: Value, index: &Linear) {
    let block = counted.preheader;
    let (offset, scale) = (index.offset(graph, block), graph.int(index.scale));
    let scaled = binary(graph, block, BinaryOp::Mul, counted.start, scale);
    let first = binary(graph, block, BinaryOp::Add, scaled, offset);
    let length = graph.append(block, Op::Length, Type::I32, &[array]);
    let [first, start, limit, length] = [first, counted.start, counted.limit, length]
        .map(|int| graph.append(block, Op::Unary(UnaryOp::Convert), Type::I64, &[int]));
    let [scale, zero, minus_one] = [index.scale.into(), 0, -1].map(|constant| graph.long(constant));
    let distance = binary(graph, block, BinaryOp::Sub, limit, start);
    let distance = binary(graph, block, BinaryOp::Mul, distance, scale);
    let last = binary(graph, block, BinaryOp::Add, first, distance);
    let (low, high) = if (index.scale > 0) == (counted.stride > 0) { (first, last) } else { (last, first) };
    let end = binary(graph, block, BinaryOp::Add, length, minus_one);
    let range = [array, binary(graph, block, BinaryOp::Max, low, zero), binary(graph, block, BinaryOp::Min, high, end)];
    graph.append(block, Op::RangeBarrier(Ranged::Stores), Type::Void, &range);
}
