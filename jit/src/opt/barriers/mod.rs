//! Replaces the barriers of a loop's accesses to consecutive array elements with one for the whole range, before it.
//!
//! That is sound only while no safepoint lies between the barrier and the accesses, so it follows strip mining. The range
//! is cut to the array's bounds, since the loop may end early by deoptimizing.

mod covered;

use vela_classfile::BasicType;
use vela_gc::Barriers;
use vela_gc::barrier::{Hook, Load};

pub use self::covered::drop_covered;
use crate::abi::HookStubs;
use crate::analysis::{Cfg, CountedLoop, Linear, Loop};
use crate::ir::{Access, BinaryOp, Block, Graph, Hooks, Op, Ranged, Type, UnaryOp, Value};
use crate::pipeline::Unit;

/// With fewer trips, or elements further apart, single barriers cost less.
const FEWEST_TRIPS: f32 = 12.0;
const WIDEST_STEP: u64 = 8;

pub fn run(unit: &mut Unit) {
    let barriers = unit.runtime.barriers();
    if !barriers.watches_stores() {
        return;
    }
    let (cfg, graph) = (Cfg::of(&unit.graph), &mut unit.graph);
    for of in cfg.loops.iter().filter(|of| of.is_innermost && of.trips >= FEWEST_TRIPS) {
        let Some(counted) = CountedLoop::of(graph, &cfg, of) else { continue };
        let nodes: Vec<Value> = cfg.nodes(graph, of).collect();
        if nodes.iter().any(|&node| graph[node].op.may_safepoint()) {
            continue;
        }
        // A search may end long before its limit, and then a hook would do much for nothing.
        let stays = |&block: &Block| graph[block].succs.iter().all(|&succ| cfg.contains(of, succ));
        let covers_loads = barriers.watches_loads(Load::Strong) && cfg.blocks(of)[1..].iter().all(stays);
        for node in nodes {
            let (access, ranged, bare) = match graph[node].op {
                Op::Store(access) if graph[node].args.len() == 3 => (access, Ranged::Stores, Op::Initialize(access)),
                Op::Load(access) if covers_loads && graph[node].args.len() == 2 => {
                    (access, Ranged::Loads, Op::Load(Access { hooks: Hooks::Covered, ..access }))
                }
                _ => continue,
            };
            let (array, block) = (graph[node].args[0], graph[node].block);
            if access == Access::element(BasicType::Reference, barriers.encoding.element_shift())
                && block != of.header
                && cfg.is_on_every_trip(graph, of, block)
                && is_array_before(graph, &cfg, of, array)
                && let Some(index) = counted.linear(graph, &cfg, of, graph[node].args[1])
                && (i64::from(index.scale) * i64::from(counted.stride)).unsigned_abs() <= WIDEST_STEP
            {
                cover(graph, &counted, ranged, array, &index);
                graph[node].op = bare;
            }
        }
    }
}

/// The hook that a node runs, and the node without it.
fn without_hook(op: Op, barriers: &Barriers) -> Option<(Hook, Op)> {
    let (Op::Load(access) | Op::Store(access)) = op else { return None };
    let covered = Access { hooks: Hooks::Covered, ..access };
    match op {
        _ if access.ty != BasicType::Reference || access.hooks != Hooks::Ordinary => None,
        Op::Load(_) => barriers.set.heals_loads.then_some((Hook::Heal, Op::Load(covered))),
        _ => barriers.set.logs_stores.then_some((Hook::Log, Op::Store(covered))),
    }
}

/// Computes a value that is 0 unless a hook of one of the operations is armed, which holds until the next safepoint.
/// `None` if they have no hooks.
pub fn armed(graph: &mut Graph, block: Block, barriers: &Barriers, ops: &[Op]) -> Option<Value> {
    let is_run = |&hook: &Hook| ops.iter().any(|&op| without_hook(op, barriers).is_some_and(|own| own.0 == hook));
    Hook::ALL.into_iter().filter(is_run).fold(None, |others, hook| {
        let own = graph.append(block, Op::Thread(HookStubs::offset(hook) as u16), Type::I64, &[]);
        Some(others.map_or(own, |others| binary(graph, block, BinaryOp::Or, others, own)))
    })
}

/// What an operation may become where [`armed`] is known to be 0.
pub fn disarmed(op: Op, barriers: &Barriers) -> Op {
    without_hook(op, barriers).map_or(op, |(_, bare)| bare)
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

fn cover(graph: &mut Graph, counted: &CountedLoop, ranged: Ranged, array: Value, index: &Linear) {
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
    graph.append(block, Op::RangeBarrier(ranged), Type::Void, &range);
}
