//! Moves what does not change in a loop to its preheader, inner loops first.
//!
//! A guard that runs on most trips moves too, with the frame state of the loop's entry. If it then fails where the
//! loop would not have, the trap is recorded and the loop's guards stay put in the next compilation.
//!
//! A load is safe once its object is known to be there and to have the right class. Those facts come only from tests
//! of the object against constants, so it may move unless such a test stays in the loop before it. Bounds may follow
//! from any test, so an element's load takes a new check with it.
//!
//! A field that every trip stores is loaded once too, and from then on carried in a phi. Its stores stay.

use rustc_hash::FxHashSet;

use crate::analysis::{Cfg, Loop};
use crate::ir::{AliasSet, Block, Cond, Graph, Op, State, Type, Value};
use crate::pipeline::Unit;
use crate::runtime::{Reason, Runtime, Trap};

/// The share of trips on which a block must run for its guards, or its other nodes, to be worth moving.
const GUARD_SHARE: f32 = 0.4;
const NODE_SHARE: f32 = 0.1;

/// A loop's preheader, as a place for guards.
pub struct Entry {
    pub block: Block,
    state: State,
    trap: Trap,
}

impl Entry {
    /// `None` if guards put here for that reason have failed before.
    pub fn of(graph: &Graph, runtime: &dyn Runtime, of: &Loop, reason: Reason) -> Option<Entry> {
        let state = graph[of.entry(graph)?].state;
        let trap = Trap { reason, bci: graph.states[state].bci as u16 };
        (!runtime.has_trapped(graph.states[state].method, trap)).then(|| Entry {
            block: of.preheader(graph),
            state,
            trap,
        })
    }

    pub fn moved_to(&self, block: Block) -> Entry {
        Entry { block, ..*self }
    }

    pub fn guard(&self, graph: &mut Graph, cond: Cond, a: Value, b: Value) {
        let guard = graph.append(self.block, Op::Guard(cond, self.trap), Type::Void, &[a, b]);
        graph[guard].state = self.state;
    }
}

struct Hoister<'a> {
    graph: &'a mut Graph,
    cfg: &'a Cfg,
    of: &'a Loop,
    entry: Option<Entry>,
    writes: AliasSet,
    calls: bool,
    /// The nodes that write, with the place of each in the loop, and the place of the node being looked at.
    writers: Vec<(usize, Value)>,
    place: usize,
    /// The values that tests still in the loop say something about.
    tested: FxHashSet<Value>,
}

pub fn run(unit: &mut Unit) {
    let cfg = Cfg::of(&unit.graph);
    for of in &cfg.loops {
        let graph = &mut unit.graph;
        let (entry, writes) = (Entry::of(graph, unit.runtime, of, Reason::Hoisted), cfg.writes(graph, of));
        let calls = cfg.nodes(graph, of).any(|node| graph[node].op.clobbers_registers());
        let writers = cfg.nodes(graph, of).enumerate().filter(|pair| !graph[pair.1].op.writes().is_empty()).collect();
        let mut hoister =
            Hoister { graph, cfg: &cfg, of, entry, writes, calls, writers, place: 0, tested: FxHashSet::default() };
        cfg.blocks(of).iter().for_each(|&block| hoister.block(block));
    }
    unit.graph.commit();
}

impl Hoister<'_> {
    fn block(&mut self, block: Block) {
        let share = self.cfg.frequency[block] / self.cfg.frequency[self.of.header];
        let mut nodes = std::mem::take(&mut self.graph[block].nodes);
        nodes.retain(|&value| {
            let moved = share >= NODE_SHARE && (self.hoist(value, share >= GUARD_SHARE) || self.carry(value));
            self.place += 1;
            if !moved {
                self.note_test(value);
            }
            !moved
        });
        self.graph[block].nodes = nodes;
        self.note_test(self.graph[block].terminator);
    }

    fn note_test(&mut self, value: Value) {
        let node = &self.graph[value];
        if !matches!(node.op, Op::If(_) | Op::Guard(..)) || !self.cfg.is_invariant(self.graph, self.of, node.args[1]) {
            return;
        }
        let subject = &self.graph[node.args[0]];
        self.tested.extend(self.graph.class_subject(node.args[0]));
        match subject.op {
            Op::ClassOf | Op::InterfaceTable(_) => self.tested.extend([node.args[0]]),
            _ if subject.ty == Type::Ref => self.tested.extend([node.args[0]]),
            _ => {}
        }
    }

    /// Replaces a load of a field by a phi, if only later stores to it, which every trip makes, can change it.
    fn carry(&mut self, load: Value) -> bool {
        let (graph, cfg, of) = (&mut *self.graph, self.cfg, self.of);
        let (Op::Load(access), &[object]) = (graph[load].op, &graph[load].args[..]) else { return false };
        let is_suitable = of.is_innermost
            && graph[of.header].preds.len() == 2
            && access.is_plain()
            && access.ty.size_shift().is_some_and(|log2| log2 >= 2)
            && (graph[object].ty, graph[load].ty) == (Type::Ref, Type::of(access.ty))
            && cfg.is_invariant(graph, of, object)
            && !self.tested.contains(&object);
        let writers = || self.writers.iter().filter(|pair| graph[pair.1].op.writes().overlaps(graph[load].op.reads()));
        let is_own = |&(place, store): &(usize, Value)| {
            (graph[store].op, graph[store].args.len(), graph[store].args.first())
                == (Op::Store(access), 2, Some(&object))
                && place > self.place
                && cfg.is_on_every_trip(graph, of, graph[store].block)
        };
        let Some(&(_, last)) = (is_suitable && writers().all(is_own)).then(|| writers().next_back()).flatten() else {
            return false;
        };
        let first = graph.append(of.preheader(graph), Op::Load(access), graph[load].ty, &[object]);
        let phi = graph.add_phi(of.header, graph[load].ty, &[first, graph[last].args[1]]);
        graph.replace(load, phi);
        true
    }

    fn hoist(&mut self, value: Value, may_guard: bool) -> bool {
        let graph = &mut *self.graph;
        let (op, args) = (graph[value].op, graph[value].args.clone());
        if !args.iter().all(|&arg| self.cfg.is_invariant(graph, self.of, arg)) || op.reads().overlaps(self.writes) {
            return false;
        }
        let entry = self.entry.as_ref().filter(|_| may_guard);
        match (op, entry) {
            // It may hold only for the classes or layouts that reach it.
            (Op::Guard(..), _) if graph.class_subject(args[0]).is_some_and(|object| self.tested.contains(&object)) => {
                return false;
            }
            (Op::Guard(cond, _), Some(entry)) => {
                entry.guard(graph, cond, args[0], args[1]);
                return true;
            }
            _ if op.is_speculable() => {}
            (Op::Thread(_), _) if !self.calls => {}
            _ if !op.is_repeatable() || self.tested.contains(&args[0]) => return false,
            (Op::Binary(_), _) if graph[value].ty.is_float() => {}
            (Op::Binary(_), _) if graph.as_constant(args[1]).is_none_or(|divisor| divisor == 0) => return false,
            // Which metadata there is depends on tests that `tested` does not follow.
            (Op::Load(_), _) if graph[args[0]].ty != Type::Ref => return false,
            (Op::Select(_), _) => return false,
            (Op::Load(_), Some(entry)) if args.len() == 2 => {
                let length = graph.append(entry.block, Op::Length, Type::I32, &args[..1]);
                entry.guard(graph, Cond::Below, args[1], length);
            }
            (Op::Load(_), None) if args.len() == 2 => return false,
            _ => {}
        }
        graph.place(self.of.preheader(graph), value);
        true
    }
}
