//! Jump threading: where a block only tests a phi, edges that bring a constant go straight to their outcome.
//!
//! This is what an inlined method that returns a boolean leaves behind.

use super::fold::evaluate;
use super::{clean, selects};
use crate::analysis::Cfg;
use crate::ir::{Block, Graph, Op, Table, Type, Value};
use crate::pipeline::Unit;

pub fn run(unit: &mut Unit) {
    let graph = &mut unit.graph;
    let cfg = Cfg::of(graph);
    let uses = count_uses(graph, &cfg.order);
    let mut changed = false;
    for &block in cfg.order.iter().filter(|&&block| cfg.loop_headed_by(block).is_none()) {
        changed |= thread(graph, &cfg, &uses, block);
    }
    if changed {
        clean::all(graph);
    }
    if selects::convert_all(graph, selects::Which::Foldable) {
        clean::all(graph);
    }
}

/// How many operands and frame states name each value. A state that nodes share counts once.
pub fn count_uses(graph: &Graph, order: &[Block]) -> Table<Value, u32> {
    let (mut uses, mut seen) = (graph.nodes.side(0), graph.states.side(false));
    for value in order.iter().flat_map(|&block| graph.contents(block)) {
        graph[value].args.iter().for_each(|&arg| uses[arg] += 1);
        let mut state = graph[value].state;
        while state.is_some() && !std::mem::replace(&mut seen[state], true) {
            graph.states[state].uses().for_each(|used| uses[used] += 1);
            state = graph.states[state].caller;
        }
    }
    uses
}

fn thread(graph: &mut Graph, cfg: &Cfg, uses: &Table<Value, u32>, block: Block) -> bool {
    let (&[phi], []) = (&graph[block].phis[..], &graph[block].nodes[..]) else { return false };
    let test = graph.terminator(block);
    let (Op::If(cond), &[subject, constant]) = (test.op, &test.args[..]) else { return false };
    let Some(constant) = graph.as_constant(constant).filter(|_| subject == phi && uses[phi] == 1) else { return false };
    let outcome = |graph: &Graph, input: Value| match graph[input].op {
        _ if cond.is_subtype_test() => None,
        Op::Const(bits) => Some(evaluate::test(cond, graph[phi].ty, bits, constant)),
        _ => (graph[phi].ty == Type::Ref && graph[input].known.non_null).then(|| evaluate::test(cond, Type::Ref, 1, 0)),
    };
    let succs = graph[block].succs.clone();
    // A new edge must not enter or repeat a loop.
    if succs.iter().any(|&succ| graph[succ].preds.len() != 1 || !graph[succ].phis.is_empty()) {
        return false;
    }
    let mut changed = false;
    for (pred, input) in graph[block].preds.clone().into_iter().zip(graph[phi].args.clone()) {
        if let Some(holds) = outcome(graph, input).filter(|_| graph.terminator(pred).op == Op::Goto) {
            let target = succs[usize::from(!holds)];
            graph.remove_pred(block, pred);
            graph.replace_succ(pred, block, target);
            graph[target].preds.push(pred);
            changed = true;
        }
    }
    debug_assert!(succs.iter().all(|&succ| cfg.loop_headed_by(succ).is_none()));
    changed
}
