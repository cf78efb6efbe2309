//! Replaces objects with their fields.

use rustc_hash::FxHashMap;
use vela_classfile::BasicType;

use super::objects::Object;
use crate::analysis::Cfg;
use crate::compiled::BOX_CACHE;
use crate::ir::{Args, Block, Graph, Op, RefType, State, Table, Type, Value, VirtualField, VirtualObject};
use crate::opt::box_caches;
use crate::opt::private::place;
use crate::opt::values::narrowing;
use crate::runtime::Runtime;

/// `types` has the type of each of the objects' fields.
pub fn run(graph: &mut Graph, runtime: &dyn Runtime, cfg: &Cfg, objects: FxHashMap<Value, Object>, types: Vec<Type>) {
    let (at_end, fields) = (graph.blocks.side(Vec::new()), vec![Value::NONE; types.len()]);
    Replacer { graph, runtime, cfg, objects, types, fields, at_end, described: None }.run();
}

/// A phi that has no operands yet, and the field that each predecessor gives it.
type OpenPhi = (Value, Vec<usize>);

struct Replacer<'a> {
    graph: &'a mut Graph,
    runtime: &'a dyn Runtime,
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
                self.compare(block, value);
                if !self.remove(block, value) {
                    self.describe(value);
                    self.graph.place(block, value);
                }
            }
            self.compare(block, self.graph[block].terminator);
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
        let node = &self.graph[access];
        self.objects.get(node.args.first()?)?.field(place(self.graph, node.op, &node.args)?.0)
    }

    /// Takes removed objects out of a node's test. Only a box can be the same as anything else.
    fn compare(&mut self, block: Block, value: Value) {
        for position in 0..if self.graph[value].op.condition().is_some() { 2 } else { 0 } {
            match self.objects.get(&self.graph[value].args[position]) {
                Some(object) if object.is_box => {
                    let number = self.fields[object.fields[0].2];
                    self.graph[value].args[position] =
                        box_caches::identity(self.graph, self.runtime, block, object.class, number);
                }
                Some(_) => {
                    let different = [0, 1].map(|number| self.graph.int(number));
                    self.graph[value].args[..2].copy_from_slice(&different);
                }
                None => {}
            }
        }
    }

    /// Performs a node that makes or uses a removed object, and returns whether it is one.
    fn remove(&mut self, block: Block, value: Value) -> bool {
        if let Some(object) = self.objects.get(&value) {
            for &(_, ty, field) in &object.fields {
                self.fields[field] =
                    if object.is_box { self.graph[value].args[0] } else { self.graph.constant(Type::of(ty), 0) };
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
            let cache = object.is_box.then(|| graph.box_caches[&object.class].array);
            let cache = cache.map(|value| VirtualField { offset: BOX_CACHE, ty: BasicType::Reference, value });
            let fields = cache.into_iter().chain(fields).collect();
            Some(VirtualObject { name, class: object.class, length: object.length, fields })
        });
        if self.graph[value].state != state {
            self.described = Some((state, self.graph[value].state));
        }
    }
}
