//! Replaces a loop of a few, known trips with that many copies of its body, so that the loop around it is innermost.

use rustc_hash::FxHashMap;

use super::{clean, values};
use crate::analysis::{Cfg, CountedLoop};
use crate::ir::{Graph, Op, Value};
use crate::pipeline::Unit;

const MOST_TRIPS: i64 = 16;
const MOST_NODES: usize = 160;

pub fn run(unit: &mut Unit) {
    let (cfg, mut changed) = (Cfg::of(&unit.graph), false);
    for of in cfg.loops.iter().filter(|of| of.parent.is_some() && of.span.len() == 2) {
        let graph = &mut unit.graph;
        if let Some(counted) = CountedLoop::of(graph, &cfg, of)
            && let Some(trips) = trips(graph, &counted).filter(|&trips| trips <= unit.most_unrolled)
            && graph.terminator(counted.body).op == Op::Goto
            && trips * cfg.nodes(graph, of).count() <= MOST_NODES
            && cfg.nodes(graph, of).all(|node| !graph[node].op.may_throw())
        {
            expand(graph, &counted, trips);
            changed = true;
        }
    }
    if changed {
        clean::all(&mut unit.graph);
        values::run(unit);
    }
}

fn trips(graph: &Graph, counted: &CountedLoop) -> Option<usize> {
    let (start, limit, stride) =
        (graph.as_constant(counted.start)?, graph.as_constant(counted.limit)?, i64::from(counted.stride));
    let trips = (limit + i64::from(counted.last_offset()) - start + stride) / stride;
    (counted.never_wraps(graph) && (1..=MOST_TRIPS).contains(&trips)).then_some(trips as usize)
}

/// The header stays, to compute what it would on the way out.
fn expand(graph: &mut Graph, counted: &CountedLoop, trips: usize) {
    let &CountedLoop { preheader, header, body, exit, .. } = counted;
    for (block, op) in [(preheader, Op::LoopEntry), (header, Op::Poll)] {
        graph[block].nodes = graph[block].nodes.iter().copied().filter(|&node| graph[node].op != op).collect();
    }
    let (phis, nodes) = (graph[header].phis.clone(), [&graph[header].nodes[..], &graph[body].nodes].concat());
    for _ in 0..trips {
        let mut copies: FxHashMap<Value, Value> = phis.iter().map(|&phi| (phi, graph[phi].args[0])).collect();
        for &node in &nodes {
            let copy = graph.copy_node(node, &|value| copies.get(&value).copied().unwrap_or(value));
            graph.place(preheader, copy);
            copies.insert(node, copy);
        }
        for &phi in &phis {
            let next = graph[phi].args[1];
            graph[phi].args[0] = copies.get(&next).copied().unwrap_or(next);
        }
    }
    graph.keep_only_succ(header, exit);
    graph.detach(body);
}
