//! Drops the barriers that something since the last safepoint has made needless, on every path.
//!
//! | Since the last safepoint | Needless |
//! | --- | --- |
//! | the object was allocated | every barrier |
//! | the slot was loaded from or stored to | a load's: the slot holds no old address |
//! | the slot was stored to | a store's hook, since the snapshot's value is logged; and its card, if that was marked |

use smallvec::SmallVec;
use vela_classfile::BasicType;
use vela_gc::Barriers;
use vela_gc::barrier::Load;

use crate::analysis::Cfg;
use crate::ir::{Access, Graph, Hooks, Op, Order, Table, Value};

const MOST_FACTS: usize = 24;

/// An object, any index, and the rest of the address.
type Slot = (Value, Value, u8, i32);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fact {
    New(Value),
    Healed(Slot),
    Logged(Slot),
    Marked(Slot),
}

type Facts = SmallVec<[Fact; 4]>;

pub fn drop_covered(graph: &mut Graph, barriers: &Barriers) {
    if !barriers.watches_stores() {
        return;
    }
    let (cfg, mut at_end): (_, Table<_, Option<Facts>>) = (Cfg::of(graph), graph.blocks.side(None));
    for &block in &cfg.order {
        // What holds before a loop holds in it, if the loop has no safepoint.
        let mut incoming = graph[block].preds.iter().filter_map(|&pred| at_end[pred].as_ref());
        let mut facts = incoming.next().cloned().unwrap_or_default();
        incoming.for_each(|other| facts.retain(|fact| other.contains(fact)));
        let pauses = |index: usize| cfg.nodes(graph, &cfg.loops[index]).any(|node| graph[node].op.may_safepoint());
        if !facts.is_empty() && cfg.loop_headed_by(block).is_some_and(pauses) {
            facts.clear();
        }
        for index in 0..graph[block].nodes.len() {
            visit(graph, graph[block].nodes[index], barriers, &mut facts);
        }
        at_end[block] = Some(facts);
    }
}

fn visit(graph: &mut Graph, value: Value, barriers: &Barriers, facts: &mut Facts) {
    let (op, args) = (graph[value].op, &graph[value].args);
    if op.may_safepoint() {
        facts.clear();
    }
    let access = match op {
        Op::New { .. } | Op::NewArray { .. } => return facts.push(Fact::New(value)),
        Op::Load(access) | Op::Store(access) if access.ty == BasicType::Reference => access,
        _ => return,
    };
    let is_store = matches!(op, Op::Store(_));
    let index = if args.len() == 2 + usize::from(is_store) { args[1] } else { Value::NONE };
    let (slot, is_new) = ((args[0], index, access.scale, access.offset), facts.contains(&Fact::New(args[0])));
    let is_null = is_store && graph.as_constant(args[args.len() - 1]).is_some();
    let mut learn = |fact: Fact| {
        let is_known = is_new || facts.contains(&fact);
        facts.extend((!is_known && facts.len() < MOST_FACTS).then_some(fact));
        is_known
    };
    let (is_healed, covered) = (learn(Fact::Healed(slot)), Access { hooks: Hooks::Covered, ..access });
    if !is_store {
        if is_healed && access.hooks == Hooks::Ordinary && barriers.watches_loads(Load::Strong) {
            graph[value].op = Op::Load(covered);
        }
        return;
    }
    let always_marks = !is_null && barriers.set.cards.is_none_or(|cards| !cards.only_across_regions);
    let is_marked = is_new || always_marks && learn(Fact::Marked(slot));
    if learn(Fact::Logged(slot)) {
        graph[value].op =
            if is_marked && access.order == Order::Plain { Op::Initialize(access) } else { Op::Store(covered) };
    }
}
