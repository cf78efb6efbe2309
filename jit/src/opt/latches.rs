//! Gives each innermost loop one edge back to its header, which is the form that the loop passes know.

use crate::analysis::Cfg;
use crate::ir::{Block, Graph};
use crate::pipeline::Unit;

pub fn run(unit: &mut Unit) {
    let graph = &mut unit.graph;
    if graph.blocks.keys().any(|block| graph[block].preds.len() > 2) {
        Cfg::of(graph).loops.iter().filter(|of| of.is_innermost).for_each(|of| join(graph, of.header));
    }
}

fn join(graph: &mut Graph, header: Block) {
    if graph[header].preds.len() <= 2 {
        return;
    }
    let latch = graph.new_block();
    for pred in graph[header].preds.drain(1..).collect::<Vec<_>>() {
        graph.replace_succ(pred, header, latch);
        graph[latch].preds.push(pred);
    }
    graph.goto(latch, header);
    for phi in graph[header].phis.clone() {
        let inputs: Vec<_> = graph[phi].args.drain(1..).collect();
        let are_same = inputs.iter().all(|&input| input == inputs[0]);
        let next = if are_same { inputs[0] } else { graph.add_phi(latch, graph[phi].ty, &inputs) };
        graph[phi].args.push(next);
    }
}
