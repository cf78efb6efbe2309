//! Escape analysis: an object that is only read, written and locked is not allocated. Its fields become values, and
//! frame states say how to make it if the code deoptimizes.
//!
//! An object stored in another escapes until that one is removed, so the pass runs in rounds.

use rustc_hash::FxHashMap;
use vela_classfile::BasicType;

use super::values::{self, narrowing};
use crate::abi::ClassId;
use crate::analysis::Cfg;
use crate::ir::{Access, Alias, Args, Block, Graph, Op, State, Table, Type, Value, VirtualField, VirtualObject};
use crate::pipeline::Unit;

const ROUNDS: usize = 4;
const LONGEST_ARRAY: i64 = 32;
/// The most fields that one round follows.
const MOST_FIELDS: usize = 400;

struct Object {
    class: ClassId,
    length: Option<u32>,
    /// The offset and type of each field that is used, and its index among all that are followed.
    fields: Vec<(i32, BasicType, usize)>,
}

pub fn run(unit: &mut Unit) {
    for _ in 0..ROUNDS {
        let graph = &mut unit.graph;
        if !graph.nodes.keys().any(|value| allocation(graph, value).is_some()) {
            return;
        }
        let cfg = Cfg::of(graph);
        let (objects, owners) = find_objects(graph, &cfg);
        if objects.is_empty() {
            return;
        }
        let (at_end, fields) = (graph.blocks.side(Vec::new()), vec![Value::NONE; owners.len()]);
        Replacer { graph, cfg: &cfg, objects, owners, fields, at_end, described: None }.run();
        values::run(unit);
    }
}

fn allocation(graph: &Graph, value: Value) -> Option<Object> {
    let node = &graph[value];
    let (class, length) = match node.op {
        Op::New { class, .. } => (class, None),
        Op::NewArray { .. } => {
            let length = graph.as_constant(node.args[1]).filter(|length| (0..=LONGEST_ARRAY).contains(length))?;
            (graph.as_class(node.args[0])?, Some(length as u32))
        }
        _ => return None,
    };
    Some(Object { class, length, fields: Vec::new() })
}

/// The fixed place in its first operand that a load or store reaches.
fn place(graph: &Graph, value: Value) -> Option<(i32, Access)> {
    let node = &graph[value];
    let (access, address) = match node.op {
        Op::Load(access) => (access, &node.args[..]),
        Op::Store(access) => (access, &node.args[..node.args.len() - 1]),
        _ => return None,
    };
    let index = address.get(1).map_or(Some(0), |&index| graph.as_constant(index))?;
    let is_typed = access.alias != Alias::ANY && access.alias != Alias::IMMUTABLE;
    (is_typed && (0..LONGEST_ARRAY).contains(&index))
        .then(|| (access.offset + ((index as i32) << access.scale), access))
}

/// The objects that do not escape, and for each of their fields its object and type.
fn find_objects(graph: &Graph, cfg: &Cfg) -> (FxHashMap<Value, Object>, Vec<(Value, Type)>) {
    let contents = || cfg.order.iter().flat_map(|&block| graph.contents(block));
    let mut objects: FxHashMap<Value, Object> = contents().filter_map(|v| Some((v, allocation(graph, v)?))).collect();
    for user in contents() {
        for (position, arg) in graph[user].args.iter().enumerate() {
            let Some(object) = objects.get_mut(arg) else { continue };
            let stays = match place(graph, user).filter(|_| position == 0) {
                Some((offset, access)) => object.note_field(offset, access),
                None => matches!(graph[user].op, Op::Lock | Op::Unlock | Op::KeepAlive),
            };
            if !stays {
                objects.remove(arg);
            }
        }
    }
    let mut owners = Vec::new();
    for value in contents() {
        match objects.get_mut(&value) {
            Some(object) if owners.len() + object.fields.len() <= MOST_FIELDS => {
                for (_, ty, index) in &mut object.fields {
                    *index = owners.len();
                    owners.push((value, Type::of(*ty)));
                }
            }
            Some(_) => drop(objects.remove(&value)),
            None => {}
        }
    }
    (objects, owners)
}

impl Object {
    /// Returns whether the access fits those before it.
    fn note_field(&mut self, offset: i32, access: Access) -> bool {
        if self.length.is_some_and(|length| offset >= Access::ELEMENTS + ((length as i32) << access.scale)) {
            return false;
        }
        if self.field(offset).is_none() {
            self.fields.push((offset, access.ty, 0));
        }
        self.fields.iter().any(|field| (field.0, field.1) == (offset, access.ty))
    }

    fn field(&self, offset: i32) -> Option<usize> {
        self.fields.iter().find(|field| field.0 == offset).map(|field| field.2)
    }
}

struct Replacer<'a> {
    graph: &'a mut Graph,
    cfg: &'a Cfg,
    objects: FxHashMap<Value, Object>,
    owners: Vec<(Value, Type)>,
    /// What each field holds now, or [`Value::NONE`] where its object does not exist.
    fields: Vec<Value>,
    at_end: Table<Block, Vec<Value>>,
    /// The last state described and its description, until a field changes.
    described: Option<(State, State)>,
}

impl Replacer<'_> {
    fn run(mut self) {
        let mut loop_phis = Vec::new();
        for &block in &self.cfg.order {
            match self.cfg.loop_headed_by(block) {
                Some(index) => self.enter_loop(index, &mut loop_phis),
                None => self.merge(block),
            }
            self.described = None;
            for value in std::mem::take(&mut self.graph[block].nodes) {
                if !self.remove(block, value) {
                    self.describe(value);
                    self.graph.place(block, value);
                }
            }
            self.describe(self.graph[block].terminator);
            self.at_end[block] = self.fields.clone();
        }
        for (phi, field) in loop_phis {
            let preds = &self.graph[self.graph[phi].block].preds;
            self.graph[phi].args = preds.iter().map(|&pred| self.at_end[pred][field]).collect();
        }
        for &object in self.objects.keys() {
            let node = &mut self.graph[object];
            (node.op, node.args, node.state, node.block) = (Op::Virtual, Args::new(), State::NONE, Block::NONE);
        }
        self.graph.commit();
    }

    fn merge(&mut self, block: Block) {
        let preds = self.graph[block].preds.clone();
        let Some(&first) = preds.first() else { return };
        self.fields.clone_from(&self.at_end[first]);
        for field in 0..if preds.len() > 1 { self.fields.len() } else { 0 } {
            let inputs: Args = preds.iter().map(|&pred| self.at_end[pred][field]).collect();
            if inputs.contains(&Value::NONE) {
                self.fields[field] = Value::NONE;
            } else if inputs.iter().any(|&input| input != inputs[0]) {
                self.fields[field] = self.graph.add_phi(block, self.owners[field].1, &inputs);
            }
        }
    }

    fn enter_loop(&mut self, index: usize, phis: &mut Vec<(Value, usize)>) {
        let of = &self.cfg.loops[index];
        self.fields.clone_from(&self.at_end[of.preheader(self.graph)]);
        let stores = self.cfg.nodes(self.graph, of).filter(|&node| matches!(self.graph[node].op, Op::Store(_)));
        let mut written: Vec<usize> = stores.filter_map(|store| self.field_of(store)).collect();
        written.sort_unstable();
        written.dedup();
        for field in written {
            if self.fields[field].is_some() {
                self.fields[field] = self.graph.add_phi(of.header, self.owners[field].1, &[]);
                phis.push((self.fields[field], field));
            }
        }
    }

    fn field_of(&self, access: Value) -> Option<usize> {
        self.objects.get(self.graph[access].args.first()?)?.field(place(self.graph, access)?.0)
    }

    /// Performs a node that makes or uses a removed object, and returns whether it is one.
    fn remove(&mut self, block: Block, value: Value) -> bool {
        if let Some(object) = self.objects.get(&value) {
            for &(_, ty, field) in &object.fields {
                self.fields[field] = self.graph.constant(Type::of(ty), 0);
            }
            return true;
        }
        if !self.graph[value].args.first().is_some_and(|base| self.objects.contains_key(base)) {
            return false;
        }
        match (self.graph[value].op, self.field_of(value)) {
            (Op::Load(_), Some(field)) => self.graph.replace(value, self.fields[field]),
            (Op::Store(access), Some(field)) => {
                let mut stored = *self.graph[value].args.last().expect("a store has a value");
                if let Some((op, mask)) = narrowing(access.ty) {
                    let args: Args = [stored].into_iter().chain(mask.map(|mask| self.graph.int(mask as i32))).collect();
                    stored = self.graph.append(block, op, Type::I32, &args);
                }
                (self.fields[field], self.described) = (stored, None);
            }
            _ => {}
        }
        true
    }

    /// Adds to a node's frame state the contents of the removed objects that it names.
    fn describe(&mut self, value: Value) {
        let state = self.graph[value].state;
        if let Some((_, described)) = self.described.filter(|last| last.0 == state) {
            self.graph[value].state = described;
            return;
        }
        let mut added: Vec<VirtualObject> = Vec::new();
        self.graph.for_each_state_use(value, |name| {
            if let Some(object) = self.objects.get(&name).filter(|_| added.iter().all(|other| other.name != name)) {
                let field = |&(offset, ty, index): &_| VirtualField { offset, ty, value: self.fields[index] };
                let fields =
                    object.fields.iter().map(field).filter(|field| self.graph.as_constant(field.value) != Some(0));
                added.push(VirtualObject {
                    name,
                    class: object.class,
                    length: object.length,
                    fields: fields.collect(),
                });
            }
        });
        if !added.is_empty() {
            let mut frame = self.graph.states[state].clone();
            frame.objects.append(&mut added);
            self.graph[value].state = self.graph.states.push(frame);
            self.described = Some((state, self.graph[value].state));
        }
    }
}
