//! Tidying that passes share: unreachable blocks, needless phis, chains of blocks and unused nodes.

use crate::analysis::reverse_postorder;
use crate::ir::{Block, Graph, Op, Table, Value};

/// Does all of it, and commits.
pub fn all(graph: &mut Graph) {
    let order = unreachable_blocks(graph);
    needless_phis(graph, &order);
    graph.commit();
    unused_nodes(graph, &order);
    join_blocks(graph, &order);
}

/// Cuts unreachable blocks off from the rest, and returns the rest in reverse postorder.
pub fn unreachable_blocks(graph: &mut Graph) -> Vec<Block> {
    let order = reverse_postorder(graph);
    let mut reached = graph.blocks.side(false);
    order.iter().for_each(|&block| reached[block] = true);
    for block in graph.blocks.keys().filter(|&block| !reached[block]) {
        graph.detach(block);
    }
    order
}

/// The one value, other than itself, that a phi can have.
pub fn sole_input(graph: &Graph, phi: Value) -> Option<Value> {
    let mut inputs = graph[phi].args.iter().map(|&arg| graph.resolve(arg)).filter(|&arg| arg != phi);
    inputs.next().filter(|&first| inputs.all(|input| input == first))
}

fn needless_phis(graph: &mut Graph, order: &[Block]) {
    // Each round settles at least one more level of loop nesting.
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in order {
            let mut phis = std::mem::take(&mut graph[block].phis);
            phis.retain(|&phi| {
                let input = sole_input(graph, phi).inspect(|&input| graph.replace(phi, input));
                changed |= input.is_some();
                input.is_none()
            });
            graph[block].phis = phis;
        }
    }
}

/// Removes the nodes on which no effect depends.
pub fn unused_nodes(graph: &mut Graph, order: &[Block]) {
    let mut used: Table<Value, bool> = graph.nodes.side(false);
    let mut seen = graph.states.side(false);
    let contents = order.iter().flat_map(|&block| graph.contents(block));
    let mut work: Vec<Value> = contents.filter(|&value| !graph[value].op.is_removable()).collect();
    while let Some(value) = work.pop() {
        if std::mem::replace(&mut used[value], true) {
            continue;
        }
        work.extend(graph[value].args.iter().filter(|&&arg| !used[arg]));
        let mut state = graph[value].state;
        while state.is_some() && !std::mem::replace(&mut seen[state], true) {
            work.extend(graph.states[state].uses().filter(|&value| !used[value]));
            state = graph.states[state].caller;
        }
    }
    for &block in order {
        graph[block].phis.retain(|&phi| used[phi]);
        graph[block].nodes.retain(|&node| used[node]);
    }
}

/// Joins each block to a sole successor that has no other predecessor.
fn join_blocks(graph: &mut Graph, order: &[Block]) {
    for &block in order {
        while let (Op::Goto, &[next]) = (graph.terminator(block).op, &graph[block].succs[..])
            && graph[next].preds.len() == 1
        {
            for value in std::mem::take(&mut graph[next].nodes) {
                graph.place(block, value);
            }
            graph.move_terminator(next, block);
            graph[next].preds.clear();
        }
    }
}
