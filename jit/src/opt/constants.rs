//! Keeps the constant objects of a hot loop in registers, if it has some to spare. Each use would load its root.

use rustc_hash::FxHashSet;

use crate::analysis::{Cfg, Loop};
use crate::ir::{Graph, Op, Type, Value};
use crate::pipeline::Unit;

const FEWEST_TRIPS: f32 = 4.0;
/// The registers that are left for what the loop computes.
const WORKING_REGISTERS: usize = 4;
/// The share of trips on which a use must run to count.
const SHARE: f32 = 0.4;

pub fn run(unit: &mut Unit) {
    let (cfg, graph) = (Cfg::of(&unit.graph), &mut unit.graph);
    let registers = unit.target.registers().allocatable.len() - WORKING_REGISTERS;
    for of in cfg.loops.iter().filter(|of| of.is_innermost && of.trips >= FEWEST_TRIPS) {
        if cfg.nodes(graph, of).any(|node| graph[node].op.clobbers_registers()) {
            continue;
        }
        let blocks = cfg.blocks(of).iter().filter(|&&block| cfg.frequency[block] >= SHARE * cfg.frequency[of.header]);
        let users: Vec<Value> =
            blocks.flat_map(|&block| graph.contents(block)).filter(|&node| graph[node].op != Op::Phi).collect();
        let mut spare = registers.saturating_sub(occupied(graph, &cfg, of, &users));
        let mut held: Vec<(Value, Value)> = Vec::new();
        for (user, index) in users
            .iter()
            .flat_map(|&user| (0..graph[user].args.len()).map(move |index| (user, index)))
            .collect::<Vec<_>>()
        {
            let object = graph[user].args[index];
            if spare > 0 && graph.as_object(object).is_some() && held.iter().all(|pair| pair.0 != object) {
                held.push((object, graph.append(of.preheader(graph), Op::Hold, Type::Ref, &[object])));
                spare -= 1;
            }
            graph[user].args[index] = held.iter().find(|pair| pair.0 == object).map_or(object, |pair| pair.1);
        }
    }
}

/// How many general registers hold something all through the loop.
fn occupied(graph: &Graph, cfg: &Cfg, of: &Loop, users: &[Value]) -> usize {
    let used = users.iter().flat_map(|&user| &graph[user].args).copied();
    let invariant = used.filter(|&value| !graph[value].op.is_constant() && cfg.is_invariant(graph, of, value));
    let all: FxHashSet<Value> = invariant.chain(graph[of.header].phis.iter().copied()).collect();
    all.into_iter().filter(|&value| !graph[value].ty.is_float()).count()
}
