//! Makes escape analysis partial. An object that escapes only on rare paths is copied where each of those begins, and
//! the path goes on with the copy, so that the original escapes nowhere.
//!
//! A path begins at an [`Op::Anchor`]. Once control has left what that dominates, the object must never be used again.

use rustc_hash::FxHashMap;

use super::objects::{Use, allocation, use_of};
use crate::analysis::Cfg;
use crate::ir::{Access, Args, Block, Fence, Graph, Op, Order, Type, Value};

/// The most that the copies may run, as a share of the allocation.
pub const RARE_ESCAPE: f32 = 0.7;
const MOST_OBJECTS: usize = 16;

/// Returns whether anything was copied.
pub fn run(graph: &mut Graph, cfg: &Cfg) -> bool {
    if !cfg.order.iter().any(|&block| has_anchor(graph, block)) {
        return false;
    }
    let contents = || cfg.order.iter().flat_map(|&block| graph.contents(block));
    let objects: Vec<Value> = contents().filter(|&value| allocation(graph, value).is_some()).collect();
    let mut escapes: FxHashMap<Value, Vec<Block>> = objects.iter().map(|&object| (object, Vec::new())).collect();
    for user in contents() {
        for (position, arg) in graph[user].args.iter().enumerate() {
            if let Some(blocks) = escapes.get_mut(arg)
                && !matches!(use_of(graph, user, position), Use::Field(..) | Use::Comparison | Use::Harmless)
            {
                blocks.push(block_of_use(graph, user, position));
            }
        }
    }
    let rare = objects.into_iter().filter_map(|object| Some((object, starts(graph, cfg, object, &escapes[&object])?)));
    let mut changed = false;
    for (object, first_guess) in rare.take(MOST_OBJECTS).collect::<Vec<_>>() {
        for start in widen(graph, cfg, object, first_guess).unwrap_or_default() {
            copy_at(graph, cfg, object, start);
            changed = true;
        }
    }
    changed
}

fn has_anchor(graph: &Graph, block: Block) -> bool {
    graph[block].nodes.first().is_some_and(|&first| graph[first].op == Op::Anchor)
}

fn block_of_use(graph: &Graph, user: Value, position: usize) -> Block {
    let block = graph[user].block;
    if graph[user].op == Op::Phi { graph[block].preds[position] } else { block }
}

/// The fewest blocks with anchors that dominate all of `blocks`, if they are rare enough.
fn starts(graph: &Graph, cfg: &Cfg, object: Value, blocks: &[Block]) -> Option<Vec<Block>> {
    let (home, tree) = (graph[object].block, &cfg.dominators);
    let anchored = |&block: &Block| {
        let above = std::iter::successors(Some(block), |&block| Some(tree.parent(block)).filter(|it| it.is_some()));
        above.take_while(|&block| block != home).find(|&block| has_anchor(graph, block))
    };
    let mut found = blocks.iter().map(anchored).collect::<Option<Vec<_>>>()?;
    found.sort_by_key(|&block| cfg.position[block]);
    let mut starts: Vec<Block> = Vec::new();
    for block in found {
        starts.extend((!starts.iter().any(|&start| tree.dominates(start, block))).then_some(block));
    }
    let total: f32 = starts.iter().map(|&start| cfg.frequency[start]).sum();
    (!starts.is_empty() && total < RARE_ESCAPE * cfg.frequency[home]).then_some(starts)
}

/// Moves the starts up until each runs at most once for the object, and dominates every use that can follow it.
fn widen(graph: &Graph, cfg: &Cfg, object: Value, mut blocks: Vec<Block>) -> Option<Vec<Block>> {
    let mut uses = graph.blocks.side(false);
    for user in cfg.order.iter().flat_map(|&block| graph.contents(block)) {
        for (position, _) in graph[user].args.iter().enumerate().filter(|pair| *pair.1 == object) {
            uses[block_of_use(graph, user, position)] = true;
        }
        graph.for_each_state_use(user, |used| uses[graph[user].block] |= used == object);
    }
    let higher = |&start: &Block| {
        let (mut seen, mut work) = (graph.blocks.side(false), graph[start].succs.to_vec());
        seen[graph[object].block] = true;
        while let Some(block) = work.pop() {
            if std::mem::replace(&mut seen[block], true) {
                continue;
            }
            if block == start || uses[block] && !cfg.dominators.dominates(start, block) {
                return Some(cfg.dominators.common(cfg.dominators.parent(start), block));
            }
            work.extend(&graph[block].succs);
        }
        None
    };
    while let Some(block) = blocks.iter().find_map(higher) {
        blocks = starts(graph, cfg, object, &[&blocks[..], &[block]].concat())?;
    }
    Some(blocks)
}

/// Copies the object after the block's anchor, for all that the block dominates.
fn copy_at(graph: &mut Graph, cfg: &Cfg, object: Value, start: Block) {
    let copy = graph.copy_node(object, &|same| same);
    let rename = |value| if value == object { copy } else { value };
    let mut stored: Vec<(Access, Args)> = Vec::new();
    for &block in &cfg.order {
        let is_inside = cfg.dominators.dominates(start, block);
        let after_anchor = if block == start { graph[block].phis.len() + 1 } else { 0 };
        for user in graph.contents(block).skip(after_anchor).collect::<Vec<_>>() {
            for position in 0..graph[user].args.len() {
                if graph[user].args[position] == object
                    && cfg.dominators.dominates(start, block_of_use(graph, user, position))
                {
                    graph[user].args[position] = copy;
                }
            }
            if is_inside {
                graph[user].state = graph.map_state(graph[user].state, &rename);
            } else if let (Op::Store(_), [address @ .., _]) = (graph[user].op, &graph[user].args[..])
                && address[0] == object
                && let Use::Field(_, access) = use_of(graph, user, 0)
                && let field = (access.ordered(Order::Plain), Args::from_slice(address))
                && !stored.contains(&field)
            {
                stored.push(field);
            }
        }
    }
    let rest = graph[start].nodes.split_off(1);
    graph[copy].state = graph[graph[start].nodes[0]].state;
    graph.place(start, copy);
    for (access, mut args) in stored {
        let content = graph.append(start, Op::Load(access), Type::of(access.ty), &args);
        args[0] = copy;
        args.push(content);
        graph.append(start, Op::Store(access), Type::Void, &args);
    }
    if !matches!(graph[copy].op, Op::Box(_)) {
        graph.append(start, Op::Fence(Fence::StoreStore), Type::Void, &[copy]);
    }
    graph[start].nodes.extend(rest);
}
