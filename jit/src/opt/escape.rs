//! Escape analysis: an object that is only read, written and locked is not allocated. Its fields become values, and
//! frame states say how to make it if the code deoptimizes.
//!
//! An object stored in another escapes until that one is removed, so the pass runs in rounds. A phi of such
//! objects is one too, if each is known by no other name after the merge.

use rustc_hash::{FxHashMap, FxHashSet};
use vela_classfile::BasicType;

use super::values::{self, narrowing};
use crate::abi::ClassId;
use crate::analysis::Cfg;
use crate::ir::{
    Access, Alias, Args, Block, Graph, Op, RefType, State, Table, Type, Value, VirtualField, VirtualObject,
};
use crate::pipeline::Unit;

const ROUNDS: usize = 4;
const LONGEST_ARRAY: i64 = 32;
/// The most fields that one round follows.
const MOST_FIELDS: usize = 400;

#[derive(Clone)]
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
        let (objects, types) = find_objects(graph, &cfg);
        if objects.is_empty() {
            return;
        }
        let (at_end, fields) = (graph.blocks.side(Vec::new()), vec![Value::NONE; types.len()]);
        Replacer { graph, cfg: &cfg, objects, types, fields, at_end, described: None }.run();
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
    let is_typed = !access.alias.is_raw() && access.alias != Alias::IMMUTABLE && access.stride == 0;
    (is_typed && (0..LONGEST_ARRAY).contains(&index))
        .then(|| (access.offset + ((index as i32) << access.scale), access))
}

/// The objects that do not escape, and the type of each of their fields.
fn find_objects(graph: &Graph, cfg: &Cfg) -> (FxHashMap<Value, Object>, Vec<Type>) {
    let contents = || cfg.order.iter().flat_map(|&block| graph.contents(block));
    // Objects that phis join form a family, which has one description and escapes as a whole.
    let mut families: Vec<Option<Object>> = Vec::new();
    let mut family_of: FxHashMap<Value, usize> = FxHashMap::default();
    for value in contents() {
        let first_input = graph[value].args.first().filter(|_| graph[value].op == Op::Phi);
        if let Some(&family) = first_input.and_then(|input| family_of.get(input)) {
            family_of.insert(value, family);
        } else if let Some(object) = allocation(graph, value) {
            family_of.insert(value, families.len());
            families.push(Some(object));
        }
    }
    let phis: Vec<Value> =
        contents().filter(|value| graph[*value].op == Op::Phi && family_of.contains_key(value)).collect();
    let handed_over = hands_over(graph, cfg, &phis);
    let mut parents: Vec<usize> = (0..families.len()).collect();
    let root = |parents: &[usize], mut family: usize| {
        while parents[family] != family {
            family = parents[family];
        }
        family
    };
    for &phi in &phis {
        for input in &graph[phi].args {
            let own = root(&parents, family_of[&phi]);
            let other = family_of.get(input).map(|&family| root(&parents, family));
            let kind = |family: usize| families[family].as_ref().map(|object| (object.class, object.length));
            if !handed_over.contains(&phi) || other.is_none_or(|other| kind(other) != kind(own)) {
                families[own] = None;
            }
            if let Some(other) = other {
                parents[other] = own;
            }
        }
    }
    family_of.values_mut().for_each(|family| *family = root(&parents, *family));
    for user in contents() {
        for (position, arg) in graph[user].args.iter().enumerate() {
            let Some(family) = family_of.get(arg).map(|&family| &mut families[family]) else { continue };
            let stays = match (place(graph, user).filter(|_| position == 0), &mut *family) {
                (Some((offset, access)), Some(object)) => object.note_field(offset, access),
                _ => {
                    matches!(graph[user].op, Op::Lock | Op::Unlock | Op::KeepAlive | Op::Fence(_))
                        || family_of.contains_key(&user) && graph[user].op == Op::Phi
                }
            };
            family.take_if(|_| !stays);
        }
    }
    let mut sizes = vec![0; families.len()];
    family_of.values().for_each(|&family| sizes[family] += 1);
    let mut room = MOST_FIELDS;
    for (family, size) in families.iter_mut().zip(sizes) {
        family.take_if(|object| room.checked_sub(size * object.fields.len()).inspect(|&left| room = left).is_none());
    }
    let (mut objects, mut types) = (FxHashMap::default(), Vec::new());
    for value in contents() {
        let Some(mut object) = family_of.get(&value).and_then(|&family| families[family].clone()) else { continue };
        for (_, ty, index) in &mut object.fields {
            *index = types.len();
            types.push(Type::of(*ty));
        }
        objects.insert(value, object);
    }
    (objects, types)
}

/// Those of the phis whose inputs go to no other phi, and cannot be used once control has passed the merge.
fn hands_over(graph: &Graph, cfg: &Cfg, phis: &[Value]) -> FxHashSet<Value> {
    let mut receivers: FxHashMap<Value, Value> = FxHashMap::default();
    let mut sound: FxHashSet<Value> = phis.iter().copied().collect();
    for &phi in phis {
        for (&input, &pred) in graph[phi].args.iter().zip(&graph[graph[phi].block].preds) {
            let defined = graph[input].block;
            let is_made_anew =
                defined.is_some() && cfg.loop_of[pred].is_none_or(|index| cfg.contains(&cfg.loops[index], defined));
            if !is_made_anew || *receivers.entry(input).or_insert(phi) != phi {
                sound.remove(&phi);
            }
        }
    }
    for &block in cfg.order.iter().filter(|_| !phis.is_empty()) {
        let mut note = |used: Value| {
            let Some(&phi) = receivers.get(&used) else { return };
            let (defined, merge) = (graph[used].block, graph[phi].block);
            let outlives = defined != merge
                && cfg.dominators.dominates(defined, merge)
                && cfg.position[block] >= cfg.position[merge];
            // A loop that only its header leaves takes no value from the merge to what follows the loop.
            let is_after_loop = cfg.loop_headed_by(defined).map(|index| &cfg.loops[index]).is_some_and(|of| {
                let stays = |&member: &Block| graph[member].succs.iter().all(|&succ| cfg.contains(of, succ));
                !cfg.contains(of, block) && cfg.contains(of, merge) && cfg.blocks(of)[1..].iter().all(stays)
            });
            if outlives && !is_after_loop {
                sound.remove(&phi);
            }
        };
        for value in graph.contents(block).skip(graph[block].phis.len()) {
            graph[value].args.iter().copied().for_each(&mut note);
            graph.for_each_state_use(value, &mut note);
        }
    }
    sound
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

/// A phi that has no operands yet, and the field that each predecessor gives it.
type OpenPhi = (Value, Vec<usize>);

struct Replacer<'a> {
    graph: &'a mut Graph,
    cfg: &'a Cfg,
    objects: FxHashMap<Value, Object>,
    types: Vec<Type>,
    /// What each field holds now, or [`Value::NONE`] where its object does not exist.
    fields: Vec<Value>,
    at_end: Table<Block, Vec<Value>>,
    /// The last state described and its description, until a field changes.
    described: Option<(State, State)>,
}

impl Replacer<'_> {
    fn run(mut self) {
        let mut phis = Vec::new();
        for &block in &self.cfg.order {
            match self.cfg.loop_headed_by(block) {
                Some(index) => self.enter_loop(index, &mut phis),
                None => self.merge(block),
            }
            self.merge_objects(block, &mut phis);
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
        for (phi, sources) in phis {
            let preds = &self.graph[self.graph[phi].block].preds;
            self.graph[phi].args = preds.iter().zip(sources).map(|(&pred, field)| self.at_end[pred][field]).collect();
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
                self.fields[field] = self.graph.add_phi(block, self.types[field], &inputs);
            }
        }
    }

    fn enter_loop(&mut self, index: usize, phis: &mut Vec<OpenPhi>) {
        let of = &self.cfg.loops[index];
        self.fields.clone_from(&self.at_end[of.preheader(self.graph)]);
        let stores = self.cfg.nodes(self.graph, of).filter(|&node| matches!(self.graph[node].op, Op::Store(_)));
        let mut written: Vec<usize> = stores.filter_map(|store| self.field_of(store)).collect();
        written.sort_unstable();
        written.dedup();
        for field in written {
            if self.fields[field].is_some() {
                self.fields[field] = self.graph.add_phi(of.header, self.types[field], &[]);
                phis.push((self.fields[field], vec![field; self.graph[of.header].preds.len()]));
            }
        }
    }

    /// Replaces each phi of removed objects with phis of their fields.
    fn merge_objects(&mut self, block: Block, phis: &mut Vec<OpenPhi>) {
        for phi in self.graph[block].phis.clone() {
            let Some(object) = self.objects.get(&phi) else { continue };
            self.graph[block].phis.retain(|&other| other != phi);
            self.graph[phi].known = RefType::instance_of(object.class);
            for (number, &(_, _, field)) in object.fields.iter().enumerate() {
                let sources = self.graph[phi].args.iter().map(|input| self.objects[input].fields[number].2).collect();
                self.fields[field] = self.graph.add_phi(block, self.types[field], &[]);
                phis.push((self.fields[field], sources));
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
        let (objects, fields) = (&self.objects, &self.fields);
        self.graph[value].state = self.graph.with_objects(state, |graph, name| {
            let object = objects.get(&name)?;
            let field = |&(offset, ty, index): &_| VirtualField { offset, ty, value: fields[index] };
            let fields = object.fields.iter().map(field).filter(|field| graph.as_constant(field.value) != Some(0));
            Some(VirtualObject { name, class: object.class, length: object.length, fields: fields.collect() })
        });
        if self.graph[value].state != state {
            self.described = Some((state, self.graph[value].state));
        }
    }
}
