//! Decides where values get objects. A value has no identity, so one may be made anywhere, any number of times, or never.
//!
//! The builder leaves each value as an [`Op::Pack`] of its parts, with an [`Op::Boxed`] wherever an object may be needed.
//! Reading a part, testing for null and deoptimizing need none. A value is allocated at the uses that do, or once
//! where it is made if that runs less often. Phis of values of one class become phis of their parts.

use rustc_hash::FxHashMap;
use vela_classfile::BasicType;

use super::invariants::Entry;
use super::{branches::count_uses, clean};
use crate::abi::ClassId;
use crate::analysis::Cfg;
use crate::compiled::PRESENCE;
use crate::ir::{
    Access, Alias, Args, Block, Cond, Fence, Graph, Op, RefType, State, Type, Value, VirtualField, VirtualObject,
};
use crate::pipeline::Unit;
use crate::runtime::{Reason, Runtime};

/// A value that is known by its parts.
#[derive(Clone)]
struct Scalars {
    class: ClassId,
    parts: Vec<Value>,
    /// An int that is 0 if it is null.
    presence: Value,
}

/// What a user wants of its first operand, if that needs no object.
#[derive(Clone, Copy)]
enum Question {
    Part(usize),
    Class,
    IsNull,
}

fn question(graph: &Graph, user: Value, class: ClassId) -> Option<Question> {
    let node = &graph[user];
    match node.op {
        Op::Load(access) if node.args.len() == 1 && access.alias != Alias::ANY => {
            let is_read = |part: &Access| (part.offset, part.ty) == (access.offset, access.ty);
            graph.packed[&class].1.iter().position(is_read).map(Question::Part)
        }
        Op::ClassOf => Some(Question::Class),
        op => (op.condition().is_some() && graph.as_constant(node.args[1]).is_some()).then_some(Question::IsNull),
    }
}

struct Boxes<'a> {
    graph: &'a mut Graph,
    runtime: &'a dyn Runtime,
    cfg: Cfg,
    /// For each pack and phi of references, in order, its users and its place among their operands.
    users: FxHashMap<Value, Vec<(Value, usize)>>,
    scalars: FxHashMap<Value, Scalars>,
}

pub fn run(unit: &mut Unit) {
    let graph = &mut unit.graph;
    if !graph.nodes.keys().any(|value| graph[value].op == Op::Boxed) {
        return;
    }
    let (cfg, mut users) = (Cfg::of(graph), FxHashMap::<_, Vec<_>>::default());
    let contents: Vec<Value> = cfg.order.iter().flat_map(|&block| graph.contents(block)).collect();
    for &user in &contents {
        for (position, &arg) in graph[user].args.iter().enumerate() {
            if matches!((graph[arg].op, graph[arg].ty), (Op::Pack(_) | Op::Phi, Type::Ref)) {
                users.entry(arg).or_default().push((user, position));
            }
        }
    }
    let mut pass = Boxes { graph, runtime: unit.runtime, cfg, users, scalars: FxHashMap::default() };
    for &value in &contents {
        if let Op::Pack(class) = pass.graph[value].op {
            let (parts, presence) = (pass.graph[value].args.to_vec(), pass.graph.int(1));
            pass.scalars.insert(value, Scalars { class, parts, presence });
        }
    }
    let uses = count_uses(pass.graph, &pass.cfg.order);
    let is_used = |boxed: Value| uses[boxed] > 0;
    pass.split_phis(&contents, is_used);
    let named: Vec<Value> = contents.iter().copied().filter(|value| pass.scalars.contains_key(value)).collect();
    let kept: Vec<Value> = named.iter().flat_map(|&value| pass.answer_users(value, is_used)).collect();
    pass.rewrite(&kept);
    clean::all(&mut unit.graph);
}

impl Boxes<'_> {
    fn users(&self, value: Value) -> &[(Value, usize)] {
        self.users.get(&value).map_or(&[], |users| users)
    }

    fn frequency(&self, value: Value) -> f32 {
        self.cfg.frequency[self.graph[value].block]
    }

    /// The phis that are joined to `first` by way of other phis.
    fn web(&self, first: Value) -> Vec<Value> {
        let (mut web, mut next) = (vec![first], 0);
        while let Some(&phi) = web.get(next) {
            next += 1;
            for other in self.graph[phi].args.iter().copied().chain(self.users(phi).iter().map(|user| user.0)) {
                if self.graph[other].op == Op::Phi && !web.contains(&other) {
                    web.push(other);
                }
            }
        }
        web
    }

    /// The place for guards on the edge of a phi's input, if that enters a loop.
    fn entry(&self, phi: Value, position: usize) -> Option<Entry> {
        let index = self.cfg.loop_headed_by(self.graph[phi].block).filter(|_| position == 0)?;
        Entry::of(self.graph, self.runtime, &self.cfg.loops[index], Reason::Identity)
    }

    /// Whether the phis can be replaced by phis of the parts of `class`, and that saves objects.
    fn should_split(&self, web: &[Value], class: ClassId, is_used: impl Fn(Value) -> bool) -> bool {
        let (graph, mut saved, mut added, mut may_be_null) = (&*self.graph, 0.0, 0.0, false);
        for &phi in web {
            for (position, &input) in graph[phi].args.iter().enumerate() {
                match graph[input].op {
                    Op::Pack(own) if own == class => saved += self.frequency(input),
                    Op::Const(_) => may_be_null = true,
                    Op::Phi => {}
                    _ if graph[input].known == RefType::instance_of(class) => {}
                    _ if !graph[input].known.exact || graph[input].known.class == Some(class) => {
                        if self.entry(phi, position).is_none() {
                            return false;
                        }
                    }
                    _ => return false,
                }
            }
            for &(user, position) in self.users(phi) {
                match graph[user].op {
                    Op::Phi => {}
                    Op::Boxed => added += if is_used(user) { self.frequency(user).max(f32::MIN_POSITIVE) } else { 0.0 },
                    _ if position == 0 && question(graph, user, class).is_some() => {}
                    _ => return false,
                }
            }
        }
        added < saved && !(may_be_null && added > 0.0) || added == 0.0
    }

    fn split_phis(&mut self, contents: &[Value], is_used: impl Fn(Value) -> bool + Copy) {
        let mut seen = self.graph.nodes.side(false);
        for &first in contents {
            let packed = |&input: &Value| if let Op::Pack(class) = self.graph[input].op { Some(class) } else { None };
            if self.graph[first].op != Op::Phi || seen[first] {
                continue;
            }
            let Some(class) = self.graph[first].args.iter().find_map(packed) else { continue };
            let web = self.web(first);
            web.iter().for_each(|&phi| seen[phi] = true);
            if self.should_split(&web, class, is_used) {
                self.split(&web, class);
            }
        }
    }

    fn split(&mut self, web: &[Value], class: ClassId) {
        let accesses = self.graph.packed[&class].1.clone();
        for &phi in web {
            let block = self.graph[phi].block;
            let parts = accesses.iter().map(|part| self.graph.add_phi(block, Type::of(part.ty), &[])).collect();
            let presence = self.graph.add_phi(block, Type::I32, &[]);
            self.scalars.insert(phi, Scalars { class, parts, presence });
        }
        for &phi in web {
            let own = self.scalars[&phi].clone();
            for (position, input) in self.graph[phi].args.clone().into_iter().enumerate() {
                let given = self.scalars.get(&input).cloned().unwrap_or_else(|| self.unpack(phi, position, class));
                let pairs = own.parts.iter().zip(given.parts).chain([(&own.presence, given.presence)]);
                pairs.for_each(|(&part, input)| self.graph[part].args.push(input));
            }
        }
        let inputs = || web.iter().flat_map(|phi| &self.graph[self.scalars[phi].presence].args);
        if inputs().all(|&input| self.graph.as_constant(input) != Some(0)) {
            let present = self.graph.int(1);
            web.iter().for_each(|phi| self.scalars.get_mut(phi).expect("a split phi").presence = present);
        }
    }

    /// The parts of a phi's input that is null or an object, at the end of the block that it comes from.
    fn unpack(&mut self, phi: Value, position: usize, class: ClassId) -> Scalars {
        let (object, from) = (self.graph[phi].args[position], self.graph[self.graph[phi].block].preds[position]);
        let (entry, accesses, graph) =
            (self.entry(phi, position), self.graph.packed[&class].1.clone(), &mut *self.graph);
        if graph.as_constant(object).is_some() {
            let parts = accesses.iter().map(|part| graph.constant(Type::of(part.ty), 0)).collect();
            return Scalars { class, parts, presence: graph.int(0) };
        }
        if let Some(entry) = entry.filter(|_| graph[object].known != RefType::instance_of(class)) {
            let (null, wanted) = (graph.null(), graph.class(class));
            entry.guard(graph, Cond::Ne, object, null);
            let own = graph.append(from, Op::ClassOf, Type::I32, &[object]);
            entry.guard(graph, Cond::Eq, own, wanted);
        }
        let parts = accesses.iter().map(|&part| graph.append(from, Op::Load(part), Type::of(part.ty), &[object]));
        Scalars { class, parts: parts.collect(), presence: graph.int(1) }
    }

    /// Gives each user of a value what it wants of it, and returns the [`Op::Boxed`]s that must allocate.
    fn answer_users(&mut self, value: Value, is_used: impl Fn(Value) -> bool) -> Vec<Value> {
        let (scalars, users) = (self.scalars[&value].clone(), self.users(value).to_vec());
        let (mut boxes, mut others) = (Vec::new(), Vec::new());
        for (user, position) in users {
            let graph = &mut *self.graph;
            match question(graph, user, scalars.class).filter(|_| position == 0) {
                Some(Question::Part(part)) => graph.replace(user, scalars.parts[part]),
                Some(Question::Class) => {
                    let class = graph.class(scalars.class);
                    graph.replace(user, class);
                }
                Some(Question::IsNull) => (graph[user].args[0], graph[user].args[1]) = (scalars.presence, graph.int(0)),
                None if graph[user].op == Op::Boxed => boxes.push(user),
                None if graph[user].op == Op::Phi && self.scalars.contains_key(&user) => {}
                None => others.push((user, position)),
            }
        }
        let first = boxes.first().copied().filter(|_| self.graph[value].op != Op::Phi);
        let mut kept: Vec<Value> = Vec::new();
        for boxed in boxes.into_iter().filter(|&boxed| is_used(boxed)) {
            let dominates =
                |earlier: &&Value| self.cfg.dominators.dominates(self.graph[**earlier].block, self.graph[boxed].block);
            match kept.iter().find(dominates) {
                Some(&earlier) => self.graph.replace(boxed, earlier),
                None => kept.push(boxed),
            }
        }
        let total: f32 = kept.iter().map(|&boxed| self.frequency(boxed)).sum();
        let Some(first) = first.filter(|_| !others.is_empty() || total > self.frequency(value)) else { return kept };
        kept.into_iter().filter(|&boxed| boxed != first).for_each(|boxed| self.graph.replace(boxed, first));
        for (user, position) in others {
            self.graph[user].args[position] = first;
            if let (Op::Pack(_), Some(outer)) = (self.graph[user].op, self.scalars.get_mut(&user)) {
                outer.parts[position] = first;
            }
        }
        vec![first]
    }

    fn describe(&mut self, value: Value) {
        let scalars = &self.scalars;
        self.graph[value].state = self.graph.with_objects(self.graph[value].state, |graph, name| {
            let Scalars { class, parts, presence } = scalars.get(&name)?;
            let field = |(part, &value): (&Access, _)| VirtualField { offset: part.offset, ty: part.ty, value };
            let mut fields: Vec<_> = graph.packed[class].1.iter().zip(parts).map(field).collect();
            let presence = VirtualField { offset: PRESENCE, ty: BasicType::Int, value: *presence };
            fields.extend(graph.as_constant(presence.value).is_none().then_some(presence));
            Some(VirtualObject { name, class: *class, length: None, fields })
        });
    }

    /// Turns an [`Op::Boxed`] into an allocation.
    fn allocate(&mut self, block: Block, boxed: Value) {
        let (Scalars { class, parts, .. }, graph) = (&self.scalars[&self.graph[boxed].args[0]], &mut *self.graph);
        let (bytes, accesses) = graph.packed[class].clone();
        let node = &mut graph[boxed];
        (node.op, node.args, node.known) =
            (Op::New { class: *class, bytes }, Args::new(), RefType::instance_of(*class));
        graph.place(block, boxed);
        for (access, &part) in accesses.into_iter().zip(parts) {
            graph.append(block, Op::Store(access), Type::Void, &[boxed, part]);
        }
        graph.append(block, Op::Fence(Fence::StoreStore), Type::Void, &[boxed]);
    }

    fn rewrite(&mut self, kept: &[Value]) {
        for block in self.cfg.order.clone() {
            self.graph[block].phis.retain(|phi| !self.scalars.contains_key(phi));
            for value in std::mem::take(&mut self.graph[block].nodes) {
                match self.graph[value].op {
                    Op::Boxed if kept.contains(&value) => {
                        self.describe(value);
                        self.allocate(block, value);
                    }
                    Op::Boxed if !self.scalars.contains_key(&self.graph[value].args[0]) => {
                        self.graph.replace(value, self.graph[value].args[0])
                    }
                    Op::Boxed | Op::Pack(_) => {}
                    _ if self.graph.resolve(value) != value => {}
                    _ => {
                        self.describe(value);
                        self.graph.place(block, value);
                    }
                }
            }
            self.describe(self.graph[block].terminator);
        }
        for &value in self.scalars.keys() {
            let node = &mut self.graph[value];
            (node.op, node.args, node.state, node.block) = (Op::Virtual, Args::new(), State::NONE, Block::NONE);
        }
    }
}
