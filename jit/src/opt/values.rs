//! Value numbering: folds every node again with what dominates it, and removes repeated loads and decided tests.
//!
//! Each class of locations has a version, which changes at each write. Loads are equal if their versions are.

use vela_classfile::BasicType;

use super::clean;
use super::editor::Editor;
use super::fold::{Decision, decide};
use crate::analysis::{Cfg, CountedLoop};
use crate::ir::{Access, Alias, AliasSet, Args, BinaryOp, Block, Cond, Op, RefType, Table, Type, UnaryOp, Value};
use crate::pipeline::Unit;

type Versions = [u32; Alias::COUNT];

struct Numbering<'a> {
    e: Editor<'a>,
    cfg: Cfg,
    versions: Versions,
    at_end: Table<Block, Option<Box<Versions>>>,
    newest: u32,
}

pub fn run(unit: &mut Unit) {
    let graph = std::mem::take(&mut unit.graph);
    let (cfg, at_end) = (Cfg::of(&graph), graph.blocks.side(None));
    let e = Editor::new(graph, unit.runtime);
    let mut pass = Numbering { e, cfg, versions: [0; Alias::COUNT], at_end, newest: 0 };
    for position in 0..pass.cfg.order.len() {
        let block = pass.cfg.order[position];
        let graph = &mut pass.e.graph;
        if position == 0 || graph[block].preds.iter().any(|&pred| pass.at_end[pred].is_some()) {
            pass.block(block);
        } else {
            graph.detach(block);
        }
    }
    unit.graph = pass.e.graph;
    clean::all(&mut unit.graph);
}

impl Numbering<'_> {
    fn write(&mut self, set: AliasSet) {
        self.newest += 1;
        set.indices().for_each(|index| self.versions[index] = self.newest);
    }

    fn merge_versions(&mut self, block: Block) {
        self.newest += 1;
        let mut incoming = self.e.graph[block].preds.iter().filter_map(|&pred| self.at_end[pred].as_deref());
        self.versions = incoming.next().copied().unwrap_or(self.versions);
        for other in incoming {
            for (version, other) in self.versions.iter_mut().zip(other) {
                *version = if version == other { *version } else { self.newest };
            }
        }
    }

    fn block(&mut self, block: Block) {
        self.e.enter(block);
        self.merge_versions(block);
        if let Some(index) = self.cfg.loop_headed_by(block) {
            self.write(self.cfg.writes(&self.e.graph, &self.cfg.loops[index]));
            self.e.expose_all();
            self.bound_counter(index);
        }
        for phi in std::mem::take(&mut self.e.graph[block].phis) {
            self.e.graph.resolve_args(phi);
            match clean::sole_input(&self.e.graph, phi) {
                Some(input) => self.e.graph.replace(phi, input),
                None => {
                    self.type_phi(phi);
                    self.e.graph[phi].args.clone().into_iter().for_each(|input| self.e.expose(input));
                    self.e.graph[block].phis.push(phi);
                }
            }
        }
        let nodes = std::mem::take(&mut self.e.graph[block].nodes);
        if nodes.into_iter().all(|value| self.node(value)) {
            self.terminator(block);
        }
        self.at_end[block] = Some(Box::new(self.versions));
    }

    /// Finds the class of a phi that only ever holds new objects of that class, round loops too.
    fn type_phi(&mut self, phi: Value) {
        const MOST_PHIS: usize = 6;
        let graph = &mut self.e.graph;
        if graph[phi].ty != Type::Ref || graph[phi].known.exact && graph[phi].known.non_null {
            return;
        }
        let (mut phis, mut next, mut known) = (Args::from_slice(&[phi]), 0, None);
        while let Some(&current) = phis.get(next) {
            next += 1;
            for input in graph[current].args.iter().map(|&input| graph.resolve(input)) {
                match graph[input].op {
                    Op::Phi if phis.contains(&input) => {}
                    Op::Phi if phis.len() < MOST_PHIS => phis.push(input),
                    Op::New { class, .. } | Op::Box(class) if *known.get_or_insert(class) == class => {}
                    _ => return,
                }
            }
        }
        graph[phi].known = known.map_or(graph[phi].known, RefType::instance_of);
    }

    /// A counter that cannot wrap never passes its start.
    fn bound_counter(&mut self, index: usize) {
        let graph = &self.e.graph;
        if let Some(counted) = CountedLoop::with_any_limit(graph, &self.cfg, &self.cfg.loops[index])
            && counted.never_wraps(graph)
        {
            let start = graph.resolve(counted.start);
            self.e.learn(if counted.stride > 0 { Cond::Ge } else { Cond::Le }, counted.counter, start);
        }
    }

    /// Returns whether control goes on after the node.
    fn node(&mut self, value: Value) -> bool {
        self.e.graph.resolve_args(value);
        let (op, ty, args) = (self.e.graph[value].op, self.e.graph[value].ty, self.e.graph[value].args.clone());
        let block = self.e.block;
        let content = if let Op::Load(access) = op { self.e.content(access, &args) } else { None };
        let content = content.unwrap_or(Value::NONE);
        let result = match op {
            Op::Guard(cond, trap) => {
                match decide(&mut self.e, cond, args[0], args[1]) {
                    Decision::Known(true) => {}
                    Decision::Known(false) => {
                        let graph = &mut self.e.graph;
                        graph.detach(block);
                        let exit = graph.set_terminator(block, Op::Deoptimize(trap), &[]);
                        graph[exit].state = graph[value].state;
                        return false;
                    }
                    Decision::Test(cond, a, b) => {
                        self.set_test(value, cond, a, b);
                        self.e.graph.place(block, value);
                        self.e.learn(cond, a, b);
                    }
                }
                value
            }
            _ if content.is_some() => content,
            Op::Load(access) if access.is_plain() => self.read(value, access.alias),
            // Only a call changes it, and that may write anything.
            Op::Thread(_) => self.read(value, Alias::element(BasicType::Reference)),
            _ if op.is_repeatable() => self.e.compute_as(op, ty, args, Some(value)),
            _ => {
                self.e.place(value);
                self.write(op.writes());
                match op {
                    Op::Store(access) if access.is_plain() => self.forward(access, args),
                    Op::NewArray { .. } => {
                        let zero = self.e.graph.int(0);
                        self.e.learn(Cond::Ge, args[1], zero);
                    }
                    _ => {}
                }
                value
            }
        };
        if result != value {
            let known = self.e.graph[value].known;
            if known.class.is_some() && known != self.e.graph[result].known {
                self.e.learn_type(result, known);
            }
            self.e.graph.replace(value, result);
        }
        true
    }

    /// The node, or an equal one since which locations of that class have not changed.
    fn read(&mut self, value: Value, alias: Alias) -> Value {
        let node = &self.e.graph[value];
        let key = (node.op, node.ty, node.args.clone(), self.versions[alias.index()]);
        self.e.lookup(&key).unwrap_or_else(|| {
            self.e.place(value);
            self.e.remember(key, value);
            value
        })
    }

    /// Lets loads find what a store wrote.
    fn forward(&mut self, access: Access, mut args: Args) {
        let stored = args.pop().expect("a store has a value");
        let loaded = stored_form(&mut self.e, access.ty, stored);
        let key = (Op::Load(access), self.e.graph[stored].ty, args, self.versions[access.alias.index()]);
        self.e.remember(key, loaded);
    }

    fn set_test(&mut self, value: Value, cond: Cond, a: Value, b: Value) {
        let node = &mut self.e.graph[value];
        (node.op, node.args[0], node.args[1]) = (node.op.with_condition(cond), a, b);
    }

    fn terminator(&mut self, block: Block) {
        let value = self.e.graph[block].terminator;
        self.e.graph.resolve_args(value);
        let args = self.e.graph[value].args.clone();
        let taken = match self.e.graph[value].op {
            Op::If(cond) => match decide(&mut self.e, cond, args[0], args[1]) {
                Decision::Known(holds) => usize::from(!holds),
                Decision::Test(cond, a, b) => return self.set_test(value, cond, a, b),
            },
            Op::Switch(table) => {
                let graph = &self.e.graph;
                let entry =
                    graph.as_constant(args[0]).and_then(|index| graph.switches[table as usize].get(index as usize));
                let Some(&entry) = entry else { return };
                entry as usize
            }
            _ => return,
        };
        self.e.graph.keep_only_succ(block, self.e.graph[block].succs[taken]);
    }
}

/// How to narrow an int to what a location of type `ty` gives back: an operation, and any second operand.
pub fn narrowing(ty: BasicType) -> Option<(Op, Option<i64>)> {
    match ty {
        BasicType::Boolean => Some((Op::Binary(BinaryOp::And), Some(1))),
        BasicType::Char => Some((Op::Binary(BinaryOp::And), Some(0xffff))),
        BasicType::Byte => Some((Op::Unary(UnaryOp::ToByte), None)),
        BasicType::Short => Some((Op::Unary(UnaryOp::ToShort), None)),
        _ => None,
    }
}

/// What a location of type `ty` gives back after `value` is stored in it.
pub fn stored_form(e: &mut Editor, ty: BasicType, value: Value) -> Value {
    let Some((op, mask)) = narrowing(ty) else { return value };
    let args: Args = [value].into_iter().chain(mask.map(|mask| e.graph.constant(Type::I32, mask))).collect();
    e.compute(op, Type::I32, &args)
}
