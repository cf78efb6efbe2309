//! Turns small diamonds into selections, where that is free or the branch is hard to predict.

use super::clean;
use crate::analysis::reverse_postorder;
use crate::ir::{Block, Graph, Op, Type, Value};
use crate::pipeline::Unit;

/// The most nodes that are computed for nothing, and the most selections that one branch becomes.
const MOST_NODES: usize = 3;
const MOST_SELECTS: usize = 2;
/// A branch whose rarer way is taken less often than this is taken to be predictable.
const UNPREDICTABLE: f32 = 0.15;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Which {
    /// Only those that choose between constants or between the values compared, which later rules can fold.
    Foldable,
    Profitable,
}

pub fn run(unit: &mut Unit) {
    if convert_all(&mut unit.graph, Which::Profitable) {
        clean::all(&mut unit.graph);
    }
}

/// Returns whether anything changed. The graph must then be cleaned.
pub fn convert_all(graph: &mut Graph, which: Which) -> bool {
    reverse_postorder(graph).into_iter().rev().filter(|&block| convert(graph, block, which)).count() > 0
}

fn convert(graph: &mut Graph, block: Block, which: Which) -> bool {
    let (Op::If(cond), &[yes, no]) = (graph.terminator(block).op, &graph[block].succs[..]) else { return false };
    let is_arm = |arm: Block| graph[arm].preds.len() == 1 && graph.terminator(arm).op == Op::Goto;
    if !is_arm(yes) || !is_arm(no) || graph[yes].succs != graph[no].succs {
        return false;
    }
    let merge = graph[yes].succs[0];
    let [from_yes, from_no] = [yes, no].map(|arm| graph.pred_index(merge, arm));
    let mut phis = graph[merge].phis.clone();
    phis.retain(|&phi| graph[phi].args[from_yes] != graph[phi].args[from_no]);
    let nodes = [&graph[yes].nodes[..], &graph[no].nodes].concat();
    let test = graph.terminator(block).args.clone();
    let is_foldable = |phi: Value| {
        let choices = [graph[phi].args[from_yes], graph[phi].args[from_no]];
        graph[phi].ty.is_integer()
            && (choices.iter().all(|&choice| graph[choice].op.is_constant())
                || choices.iter().all(|choice| test.contains(choice)))
    };
    let is_cheap = |&node: &Value| graph[node].op.is_speculable() && graph[node].ty.is_integer();
    let chance = graph[block].chances[0];
    let worthwhile = match which {
        _ if nodes.is_empty() && phis.len() <= 1 && phis.iter().copied().all(is_foldable) => true,
        Which::Foldable => false,
        Which::Profitable => {
            (nodes.len() <= MOST_NODES && nodes.iter().all(is_cheap) && phis.len() <= MOST_SELECTS)
                && !cond.is_subtype_test()
                && chance.min(1.0 - chance) >= UNPREDICTABLE
                && phis.iter().all(|&phi| graph[phi].ty != Type::Ref || graph[merge].preds.len() == 2)
        }
    };
    if !worthwhile {
        return false;
    }
    graph[yes].nodes.clear();
    graph[no].nodes.clear();
    nodes.into_iter().for_each(|node| graph.place(block, node));
    for phi in phis {
        let args = [test[0], test[1], graph[phi].args[from_yes], graph[phi].args[from_no]];
        graph[phi].args[from_yes] = graph.append(block, Op::Select(cond), graph[phi].ty, &args);
    }
    graph.keep_only_succ(block, yes);
    graph.detach(no);
    true
}
