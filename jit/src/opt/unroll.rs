//! Unrolls small loops that leave only by the test in their header, or by deoptimizing.
//!
//! A new loop does several trips at a time, and the original does the rest. Nothing after the loops sees the new one's
//! values, so no phi needs mending. A counted loop with no poll needs one test for all the copies. Any other keeps its
//! tests, but polls once for them all.
//!
//! The copies have no safepoint between them, so they run no hook of the collector: while one is armed, the original
//! loop does all the trips.

use rustc_hash::FxHashMap;
use vela_gc::Barriers;

use super::{barriers, values};
use crate::analysis::{Cfg, CountedLoop, Loop};
use crate::ir::{BinaryOp, Block, Cond, Graph, Op, Type, UnaryOp, Value};
use crate::pipeline::Unit;

/// About how many nodes the unrolled body may have.
const BUDGET: usize = 64;
const MOST_COPIES: usize = 8;
/// The unrolled loop must be expected to repeat this often.
const FEWEST_TRIPS: f32 = 4.0;

/// A loop, as it was before any of its trips was copied.
struct Original<'a> {
    /// The header comes first.
    blocks: &'a [Block],
    preheader: Block,
    body: Block,
    latch: Block,
    phis: Vec<Value>,
    ops: Vec<Op>,
    trips: f32,
    barriers: Barriers,
}

pub fn run(unit: &mut Unit) {
    let (cfg, mut changed) = (Cfg::of(&unit.graph), false);
    for of in cfg.loops.iter().filter(|of| of.is_innermost) {
        let (graph, header) = (&mut unit.graph, of.header);
        let copies = copies(graph, &cfg, of, unit.most_unrolled);
        let inside: Vec<Block> = graph[header].succs.iter().copied().filter(|&succ| cfg.contains(of, succ)).collect();
        let (2.., &[preheader, latch], &[body], Op::If(_)) =
            (copies, &graph[header].preds[..], &inside[..], graph.terminator(header).op)
        else {
            continue;
        };
        let (phis, ops) = (graph[header].phis.to_vec(), cfg.nodes(graph, of).map(|node| graph[node].op).collect());
        let (blocks, barriers) = (cfg.blocks(of), unit.runtime.barriers());
        let original = Original { blocks, preheader, body, latch, phis, ops, trips: of.trips, barriers };
        match CountedLoop::of(graph, &cfg, of) {
            _ if body == header => continue,
            _ if original.ops.contains(&Op::Poll) => unroll_with_tests(graph, &original, copies),
            Some(counted) => unroll_counted(graph, &original, &counted, copies),
            None => continue,
        }
        changed = true;
    }
    if changed {
        values::run(unit);
    }
}

fn copies(graph: &Graph, cfg: &Cfg, of: &Loop, allowed: usize) -> usize {
    let blocks = cfg.blocks(of);
    let poll = graph[of.header].nodes.first().copied().filter(|&node| graph[node].op == Op::Poll);
    let stays = |&block: &Block| graph[block].succs.iter().all(|&succ| cfg.contains(of, succ));
    let is_simple =
        |node: Value| Some(node) == poll || !graph[node].op.may_safepoint() && !graph[node].op.clobbers_registers();
    let is_suitable = blocks[1..].iter().all(stays)
        && cfg.nodes(graph, of).all(is_simple)
        && graph[of.header].nodes.iter().all(|&node| Some(node) == poll || graph[node].op.is_repeatable())
        && cfg.frequency[of.header] >= FEWEST_TRIPS
        && (poll.is_none() || of.trips >= FEWEST_TRIPS * FEWEST_TRIPS);
    let size = cfg.nodes(graph, of).count() + 2 * blocks.len();
    let most = (BUDGET / size).min(MOST_COPIES).min(allowed).min((of.trips / FEWEST_TRIPS) as usize);
    if is_suitable && most > 0 { 1 << most.ilog2() } else { 1 }
}

fn unroll_counted(graph: &mut Graph, original: &Original, counted: &CountedLoop, copies: usize) {
    let &CountedLoop { preheader, stride, .. } = counted;
    // The counter has that many values left if it is short of this bound.
    let limit = graph.append(preheader, Op::Unary(UnaryOp::Convert), Type::I64, &[counted.limit]);
    let margin = i64::from(counted.last_offset() + stride.signum()) - (copies as i64 - 1) * i64::from(stride);
    let (cond, clamp, extreme) =
        if stride > 0 { (Cond::Lt, BinaryOp::Max, i32::MIN) } else { (Cond::Gt, BinaryOp::Min, i32::MAX) };
    let (margin, extreme) = (graph.long(margin), graph.long(extreme.into()));
    let bound = graph.append(preheader, Op::Binary(BinaryOp::Add), Type::I64, &[limit, margin]);
    let mut bound = graph.append(preheader, Op::Binary(clamp), Type::I64, &[bound, extreme]);
    if let Some(armed) = barriers::armed(graph, preheader, &original.barriers, &original.ops) {
        let zero = graph.long(0);
        bound = graph.append(preheader, Op::Select(Cond::Eq), Type::I64, &[armed, zero, bound, extreme]);
    }
    let bound = graph.append(preheader, Op::Unary(UnaryOp::Convert), Type::I32, &[bound]);

    let (main, rest) = original.split(graph);
    let (main_phis, first) = (graph[main].phis.to_vec(), graph.new_block());
    let counter =
        main_phis[original.phis.iter().position(|&phi| phi == counted.counter).expect("the counter is a phi")];
    graph.branch(main, cond, [counter, bound], [first, rest], 1.0 - copies as f32 / original.trips);
    original.repeat(graph, [main, first], None, copies);
    original.finish(graph, main_phis, 1.0 - 2.0 / (copies as f32 + 1.0));
}

fn unroll_with_tests(graph: &mut Graph, original: &Original, copies: usize) {
    let (main, rest) = original.split(graph);
    let (main_phis, first) = (graph[main].phis.to_vec(), graph.new_block());
    let renamed = |value| original.phis.iter().position(|&phi| phi == value).map_or(value, |index| main_phis[index]);
    let poll = graph.copy_node(graph[original.blocks[0]].nodes[0], &renamed);
    graph.place(main, poll);
    let mut leaving = Vec::new();
    if let Some(armed) = barriers::armed(graph, main, &original.barriers, &original.ops) {
        let zero = graph.long(0);
        graph.branch(main, Cond::Eq, [armed, zero], [first, rest], 0.999);
        leaving.push(main_phis.clone());
    } else {
        graph.goto(main, first);
    }
    leaving.extend(original.repeat(graph, [main, first], Some(rest), copies));
    let merged = (0..main_phis.len()).map(|index| {
        let inputs: Vec<Value> = leaving.iter().map(|values| values[index]).collect();
        graph.add_phi(rest, graph[main_phis[index]].ty, &inputs)
    });
    let merged = merged.collect();
    original.finish(graph, merged, 0.3);
}

impl Original<'_> {
    /// Puts a new header, with phis but no terminator, after the preheader, and an unreached block before the old one.
    fn split(&self, graph: &mut Graph) -> (Block, Block) {
        let (rest, main) = (graph.split_edge(self.preheader, self.blocks[0]), graph.new_block());
        graph.detach(self.preheader);
        graph.goto(self.preheader, main);
        self.phis.iter().for_each(|&phi| _ = graph.add_phi(main, graph[phi].ty, &[graph[phi].args[0]]));
        (main, rest)
    }

    /// Copies trips from `first` round to `main`. Each keeps its test, if it has an `exit` to go to. Gives what the phis
    /// are at the start of each.
    fn repeat(
        &self,
        graph: &mut Graph,
        [main, first]: [Block; 2],
        exit: Option<Block>,
        copies: usize,
    ) -> Vec<Vec<Value>> {
        let (mut block, mut carried, mut starts) = (first, graph[main].phis.to_vec(), Vec::new());
        for _ in 0..copies {
            let mut values: FxHashMap<Value, Value> = self.phis.iter().copied().zip(carried.iter().copied()).collect();
            block = copy_trip(graph, self, block, exit, &mut values);
            let next = self
                .phis
                .iter()
                .map(|&phi| graph[phi].args[1])
                .map(|input| values.get(&input).copied().unwrap_or(input));
            starts.push(std::mem::replace(&mut carried, next.collect()));
        }
        graph.goto(block, main);
        for (phi, input) in graph[main].phis.clone().into_iter().zip(carried) {
            graph[phi].args.push(input);
        }
        starts
    }

    /// Has the loop start from `values`, and go round with the chance `repeats`.
    fn finish(&self, graph: &mut Graph, values: Vec<Value>, repeats: f32) {
        self.phis.iter().zip(values).for_each(|(&phi, value)| graph[phi].args[0] = value);
        let header = &mut graph[self.blocks[0]];
        header.chances =
            if header.succs[0] == self.body { [repeats, 1.0 - repeats] } else { [1.0 - repeats, repeats] }.into();
    }
}

/// Copies one trip, starting in `first`, and returns the block in which it ends.
fn copy_trip(
    graph: &mut Graph,
    of: &Original,
    first: Block,
    exit: Option<Block>,
    values: &mut FxHashMap<Value, Value>,
) -> Block {
    let (header, last) = (of.blocks[0], graph.new_block());
    let mut copies: FxHashMap<Block, Block> = of.blocks[1..].iter().map(|&block| (block, graph.new_block())).collect();
    copies.insert(header, first);
    for &block in of.blocks {
        let (copy, is_header) = (copies[&block], block == header);
        let is_copied = |&value: &Value| !is_header || !matches!(graph[value].op, Op::Phi | Op::Poll);
        for value in graph.contents(block).filter(is_copied).collect::<Vec<_>>() {
            let new = graph.copy_node(value, &|used| values.get(&used).copied().unwrap_or(used));
            values.insert(value, new);
            (graph[new].block, graph[new].op) = (copy, barriers::disarmed(graph[new].op, &of.barriers));
            match graph[new].op {
                Op::Phi => graph[copy].phis.push(new),
                op if op.is_terminator() => graph[copy].terminator = new,
                _ => graph[copy].nodes.push(new),
            }
        }
        let original = graph[block].clone();
        let data = &mut graph[copy];
        data.chances = original.chances;
        if !is_header {
            data.preds = original.preds.iter().map(|pred| copies[pred]).collect();
            data.succs = original.succs.iter().map(|&succ| if succ == header { last } else { copies[&succ] }).collect();
        } else if let Some(exit) = exit {
            data.succs = original.succs.iter().map(|succ| copies.get(succ).copied().unwrap_or(exit)).collect();
            graph[exit].preds.push(copy);
        } else {
            (data.succs, data.chances) = ([copies[&of.body]][..].into(), [1.0][..].into());
            graph.set_terminator(copy, Op::Goto, &[]);
        }
    }
    graph[last].preds.push(copies[&of.latch]);
    last
}
