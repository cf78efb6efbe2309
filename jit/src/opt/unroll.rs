//! Unrolls small counted loops that have no poll and leave only by their test or by deoptimizing.
//!
//! A new loop does several trips at a time while that many are left, and the original does the rest. Nothing after the
//! loops sees the new one's values, so no phi needs mending.

use rustc_hash::FxHashMap;

use super::values;
use crate::analysis::{Cfg, CountedLoop, Loop};
use crate::ir::{BinaryOp, Block, Cond, Graph, Op, Type, UnaryOp, Value};
use crate::pipeline::Unit;

/// About how many nodes the unrolled body may have.
const BUDGET: usize = 64;
const MOST_COPIES: usize = 8;
/// The unrolled loop must be expected to repeat this often.
const FEWEST_TRIPS: f32 = 4.0;

pub fn run(unit: &mut Unit) {
    let (cfg, mut changed) = (Cfg::of(&unit.graph), false);
    for of in cfg.loops.iter().filter(|of| of.is_innermost) {
        let graph = &mut unit.graph;
        if let Some(counted) = CountedLoop::of(graph, &cfg, of)
            && let copies @ 2.. = copies(graph, &cfg, of)
        {
            unroll(graph, cfg.blocks(of), &counted, copies, of.trips);
            changed = true;
        }
    }
    if changed {
        values::run(unit);
    }
}

fn copies(graph: &Graph, cfg: &Cfg, of: &Loop) -> usize {
    let blocks = cfg.blocks(of);
    let stays = |&block: &Block| graph[block].succs.iter().all(|&succ| cfg.contains(of, succ));
    let is_simple = |node: Value| !graph[node].op.may_safepoint() && !graph[node].op.clobbers_registers();
    let is_suitable = blocks[1..].iter().all(stays)
        && cfg.nodes(graph, of).all(is_simple)
        && graph[of.header].nodes.iter().all(|&node| graph[node].op.is_repeatable())
        && cfg.frequency[of.header] >= FEWEST_TRIPS;
    let size = cfg.nodes(graph, of).count() + 2 * blocks.len();
    let most = (BUDGET / size).min(MOST_COPIES).min((of.trips / FEWEST_TRIPS) as usize);
    if is_suitable && most > 0 { 1 << most.ilog2() } else { 1 }
}

fn unroll(graph: &mut Graph, blocks: &[Block], counted: &CountedLoop, copies: usize, trips: f32) {
    let &CountedLoop { preheader, header, latch, stride, .. } = counted;
    let phis = graph[header].phis.clone();
    // The counter has that many values left if it is short of this bound.
    let limit = graph.append(preheader, Op::Unary(UnaryOp::Convert), Type::I64, &[counted.limit]);
    let margin = i64::from(counted.last_offset() + stride.signum()) - (copies as i64 - 1) * i64::from(stride);
    let (cond, clamp, extreme) =
        if stride > 0 { (Cond::Lt, BinaryOp::Max, i32::MIN) } else { (Cond::Gt, BinaryOp::Min, i32::MAX) };
    let (margin, extreme) = (graph.long(margin), graph.long(extreme.into()));
    let bound = graph.append(preheader, Op::Binary(BinaryOp::Add), Type::I64, &[limit, margin]);
    let bound = graph.append(preheader, Op::Binary(clamp), Type::I64, &[bound, extreme]);
    let bound = graph.append(preheader, Op::Unary(UnaryOp::Convert), Type::I32, &[bound]);

    let rest = graph.split_edge(preheader, header);
    let (main, mut block) = (graph.new_block(), graph.new_block());
    graph.detach(preheader);
    graph.goto(preheader, main);
    let main_phis: Vec<Value> =
        phis.iter().map(|&phi| graph.add_phi(main, graph[phi].ty, &[graph[phi].args[0]])).collect();
    let counter = main_phis[phis.iter().position(|&phi| phi == counted.counter).expect("the counter is a phi")];
    graph.branch(main, cond, [counter, bound], [block, rest], 1.0 - copies as f32 / trips);

    let mut carried = main_phis.clone();
    for _ in 0..copies {
        let mut values: FxHashMap<Value, Value> = phis.iter().copied().zip(carried).collect();
        block = copy_trip(graph, blocks, counted, block, &mut values);
        let from_latch = |&phi: &Value| graph[phi].args[graph.pred_index(header, latch)];
        carried = phis.iter().map(from_latch).map(|input| values.get(&input).copied().unwrap_or(input)).collect();
    }
    graph.goto(block, main);
    for ((phi, main_phi), input) in phis.into_iter().zip(main_phis).zip(carried) {
        graph[main_phi].args.push(input);
        graph[phi].args[0] = main_phi;
    }
    let repeats = 1.0 - 2.0 / (copies as f32 + 1.0);
    let body_first = graph[header].succs[0] == counted.body;
    graph[header].chances = if body_first { [repeats, 1.0 - repeats] } else { [1.0 - repeats, repeats] }.into();
}

/// Copies one trip, starting in `first`, and returns the block in which it ends.
fn copy_trip(
    graph: &mut Graph,
    blocks: &[Block],
    counted: &CountedLoop,
    first: Block,
    values: &mut FxHashMap<Value, Value>,
) -> Block {
    let last = graph.new_block();
    let mut copies: FxHashMap<Block, Block> = blocks[1..].iter().map(|&block| (block, graph.new_block())).collect();
    copies.insert(counted.header, first);
    for &block in blocks {
        let (copy, is_header) = (copies[&block], block == counted.header);
        for value in graph.contents(block).skip(if is_header { graph[block].phis.len() } else { 0 }).collect::<Vec<_>>()
        {
            let new = graph.copy_node(value, &|used| values.get(&used).copied().unwrap_or(used));
            values.insert(value, new);
            graph[new].block = copy;
            match graph[new].op {
                Op::Phi => graph[copy].phis.push(new),
                op if op.is_terminator() => graph[copy].terminator = new,
                _ => graph[copy].nodes.push(new),
            }
        }
        let original = graph[block].clone();
        let data = &mut graph[copy];
        if is_header {
            (data.succs, data.chances) = ([copies[&counted.body]][..].into(), [1.0][..].into());
            graph.set_terminator(copy, Op::Goto, &[]);
        } else {
            data.preds = original.preds.iter().map(|pred| copies[pred]).collect();
            data.succs =
                original.succs.iter().map(|&succ| if succ == counted.header { last } else { copies[&succ] }).collect();
            data.chances = original.chances;
        }
    }
    graph[last].preds.push(copies[&counted.latch]);
    last
}
