//! Moves the steps of a counter that only deoptimization needs, as in an unrolled loop, to where that happens.

use crate::ir::{BinaryOp, Block, Graph, Op, Table, Type, Value};

/// Whether a guard can have an exit of its own. A null check is better left to a fault.
fn may_branch(graph: &Graph, node: Value) -> bool {
    matches!(graph[node].op, Op::Guard(..)) && graph[graph[node].args[0]].ty != Type::Ref
}

/// Returns whether there are new blocks.
pub fn sink_steps(graph: &mut Graph, order: &[Block]) -> bool {
    let is_step = |value: Value| {
        let node = &graph[value];
        node.op == Op::Binary(BinaryOp::Add)
            && graph[node.args[0]].op == Op::Phi
            && graph[node.args[1]].op.is_constant()
    };
    let (nodes, mut sinks) = (|| order.iter().flat_map(|&block| graph.contents(block)), graph.nodes.side(false));
    nodes().for_each(|value| sinks[value] = is_step(value));
    nodes().flat_map(|value| &graph[value].args).for_each(|&arg| sinks[arg] = false);
    if !nodes().any(|value| sinks[value]) {
        return false;
    }
    nodes()
        .filter(|&value| !may_branch(graph, value))
        .for_each(|value| graph.for_each_state_use(value, |used| sinks[used] = false));
    for &block in order {
        let mut current = block;
        for node in std::mem::take(&mut graph[block].nodes).into_iter().filter(|&node| !sinks[node]) {
            current = place(graph, current, node, &sinks);
        }
    }
    true
}

/// Puts a node last in a block, and gives the block for the next.
fn place(graph: &mut Graph, block: Block, node: Value, sinks: &Table<Value, bool>) -> Block {
    let mut steps = Vec::new();
    graph.for_each_state_use(node, |used| steps.extend(sinks[used].then_some(used)));
    let (Op::Guard(cond, trap), false) = (graph[node].op, steps.is_empty()) else {
        graph.place(block, node);
        return block;
    };
    let (rest, exit, terminator) = (graph.new_block(), graph.new_block(), graph[block].terminator);
    (graph[rest].terminator, graph[terminator].block) = (terminator, rest);
    (graph[rest].succs, graph[rest].chances) =
        (std::mem::take(&mut graph[block].succs), std::mem::take(&mut graph[block].chances));
    graph[rest].succs.clone().into_iter().for_each(|succ| graph.replace_pred(succ, block, rest));
    graph.branch(block, cond, [graph[node].args[0], graph[node].args[1]], [rest, exit], 1.0);

    let copies: Vec<_> = steps.iter().map(|&step| graph.copy_node(step, &|value| value)).collect();
    copies.iter().for_each(|&copy| graph.place(exit, copy));
    let renamed = |value| steps.iter().position(|&step| step == value).map_or(value, |index| copies[index]);
    let (state, deoptimize) =
        (graph.map_state(graph[node].state, &renamed), graph.set_terminator(exit, Op::Deoptimize(trap), &[]));
    graph[deoptimize].state = state;
    rest
}
