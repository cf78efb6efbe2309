//! Unswitching: a loop that branches on an invariant test becomes two loops, with the test made once before them.
//!
//! It matters most for an array's layout, since each version then has guards and loads that can leave it in turn.

use rustc_hash::FxHashMap;

use super::{clean, invariants, values};
use crate::analysis::{Cfg, Loop};
use crate::ir::{Block, Graph, Op, Value};
use crate::pipeline::Unit;

/// The most nodes in a loop that is copied for a test of a class word, and for any other test.
const LARGEST_FOR_CLASS: usize = 250;
const LARGEST: usize = 50;
/// The most nodes that are copied in one compilation, and the most loops.
const BUDGET: usize = 800;
const MOST_COPIES: usize = 8;
/// The share of trips on which the test must be made, and the fewest trips.
const SHARE: f32 = 0.2;
const FEWEST_TRIPS: f32 = 6.0;

pub fn run(unit: &mut Unit) {
    let mut budget = BUDGET;
    for _ in 0..MOST_COPIES {
        let (cfg, graph) = (Cfg::of(&unit.graph), &mut unit.graph);
        let candidates = cfg.loops.iter().filter_map(|of| Some((of, switch(graph, &cfg, of, budget)?)));
        let Some((of, block)) = candidates.max_by(|a, b| cfg.frequency[a.1].total_cmp(&cfg.frequency[b.1])) else {
            return;
        };
        budget -= cfg.nodes(graph, of).count();
        unswitch(graph, &cfg, of, block);
        clean::all(graph);
        values::run(unit);
        invariants::run(unit);
    }
}

/// A block that ends in an invariant test which is worth making before the loop.
fn switch(graph: &Graph, cfg: &Cfg, of: &Loop, budget: usize) -> Option<Block> {
    let (blocks, size) = (cfg.blocks(of), cfg.nodes(graph, of).count());
    let is_hot = of.is_innermost && of.trips >= FEWEST_TRIPS && cfg.frequency[of.header] >= 1.0 && size <= budget;
    let unwinds = || blocks.iter().any(|&block| graph.terminator(block).op == Op::Unwind);
    of.entry(graph).filter(|_| is_hot && !unwinds())?;
    let calls = cfg.nodes(graph, of).any(|node| graph[node].op.clobbers_registers());
    blocks.iter().copied().find(|&block| {
        let test = graph.terminator(block);
        matches!(test.op, Op::If(_))
            && test.args.iter().all(|&arg| cfg.is_invariant(graph, of, arg))
            && graph[block].succs.iter().all(|&succ| cfg.contains(of, succ))
            && cfg.frequency[block] >= SHARE * cfg.frequency[of.header]
            && if graph.class_subject(test.args[0]).is_some() {
                size <= LARGEST_FOR_CLASS
            } else {
                size <= LARGEST && !calls
            }
    })
}

/// A loop's blocks and values, with their copies.
struct Twin {
    blocks: FxHashMap<Block, Block>,
    values: FxHashMap<Value, Value>,
}

fn unswitch(graph: &mut Graph, cfg: &Cfg, of: &Loop, switch: Block) {
    let (blocks, preheader, marker) =
        (cfg.blocks(of), of.preheader(graph), of.entry(graph).expect("the loop has an entry"));
    let mut outside: Vec<Block> = cfg.order.iter().copied().filter(|&block| !cfg.contains(of, block)).collect();
    for &block in blocks {
        for exit in graph[block].succs.clone().into_iter().filter(|&succ| !cfg.contains(of, succ)) {
            outside.push(graph.split_edge(block, exit));
        }
    }
    let entries = [graph.split_edge(preheader, of.header), graph.new_block()];
    let copy = Twin::of(graph, blocks);
    graph.goto(entries[1], copy.blocks[&of.header]);
    graph[copy.blocks[&of.header]].preds.swap_remove(0);
    graph[preheader].nodes.retain(|&node| node != marker);
    for entry in entries {
        let own = graph.copy_node(marker, &|value| value);
        graph.place(entry, own);
    }
    let (test, chances) = (graph.terminator(switch).clone(), graph[switch].chances.clone());
    graph.detach(preheader);
    graph.terminate(preheader, test.op, &test.args, &[(entries[0], chances[0]), (entries[1], chances[1])]);
    copy.merge_uses(graph, &outside);
    for (way, block) in [switch, copy.blocks[&switch]].into_iter().enumerate() {
        graph.keep_only_succ(block, graph[block].succs[way]);
    }
}

impl Twin {
    /// The copy leaves by the same blocks, which have no phis. Its header still lists the original's entry.
    fn of(graph: &mut Graph, originals: &[Block]) -> Twin {
        let blocks: FxHashMap<Block, Block> = originals.iter().map(|&block| (block, graph.new_block())).collect();
        let contents: Vec<Value> = originals.iter().flat_map(|&block| graph.contents(block)).collect();
        let values: FxHashMap<Value, Value> =
            contents.iter().map(|&value| (value, graph.copy_node(value, &|same| same))).collect();
        let renamed = |value| values.get(&value).copied().unwrap_or(value);
        for value in contents {
            let (state, block) = (graph.map_state(graph[value].state, &renamed), blocks[&graph[value].block]);
            let node = &mut graph[values[&value]];
            (node.state, node.block) = (state, block);
            node.args.iter_mut().for_each(|arg| *arg = renamed(*arg));
        }
        for block in originals {
            let mut data = graph[*block].clone();
            data.phis
                .iter_mut()
                .chain(&mut data.nodes)
                .chain([&mut data.terminator])
                .for_each(|value| *value = values[value]);
            for &exit in data.succs.iter().filter(|succ| !blocks.contains_key(succ)) {
                graph[exit].preds.push(blocks[block]);
            }
            data.preds.iter_mut().chain(&mut data.succs).for_each(|other| *other = *blocks.get(other).unwrap_or(other));
            graph[blocks[block]] = data;
        }
        Twin { blocks, values }
    }

    /// Makes each use of a loop's value in the given blocks one of that value or of its copy, whichever ran.
    fn merge_uses(&self, graph: &mut Graph, outside: &[Block]) {
        let users: Vec<Value> = outside.iter().flat_map(|&block| graph.contents(block)).collect();
        let mut known = FxHashMap::default();
        for (&original, &copy) in &self.blocks {
            known.insert(original, Reach::Original);
            known.insert(copy, Reach::Copy);
        }
        let mut merger = Merger { copy: self, loops: known, found: FxHashMap::default() };
        for user in users {
            let block = graph[user].block;
            for (position, arg) in graph[user].args.clone().into_iter().enumerate() {
                let at = if graph[user].op == Op::Phi { graph[block].preds[position] } else { block };
                graph[user].args[position] = merger.value_in(graph, at, arg);
            }
            let mut named = Vec::new();
            graph.for_each_state_use(user, |used| named.extend(self.values.contains_key(&used).then_some(used)));
            let merged: FxHashMap<_, _> =
                named.into_iter().map(|used| (used, merger.value_in(graph, block, used))).collect();
            graph[user].state = graph.map_state(graph[user].state, &|used| merged.get(&used).copied().unwrap_or(used));
        }
    }
}

#[derive(Clone, Copy)]
enum Reach {
    Original,
    Copy,
}

/// Puts phis where the two loops' values meet (Braun et al., "Simple and efficient construction of SSA form").
struct Merger<'a> {
    copy: &'a Twin,
    loops: FxHashMap<Block, Reach>,
    found: FxHashMap<(Block, Value), Value>,
}

impl Merger<'_> {
    fn value_in(&mut self, graph: &mut Graph, mut block: Block, value: Value) -> Value {
        let Some(&copied) = self.copy.values.get(&value) else { return value };
        while let (None, &[pred]) = (self.loops.get(&block), &graph[block].preds[..]) {
            block = pred;
        }
        match (self.loops.get(&block), self.found.get(&(block, value))) {
            (Some(Reach::Original), _) => value,
            (Some(Reach::Copy), _) => copied,
            (None, Some(&phi)) => phi,
            (None, None) => {
                let phi = graph.add_phi(block, graph[value].ty, &[]);
                graph[phi].known = graph[value].known;
                self.found.insert((block, value), phi);
                graph[phi].args =
                    graph[block].preds.clone().into_iter().map(|pred| self.value_in(graph, pred, value)).collect();
                phi
            }
        }
    }
}
