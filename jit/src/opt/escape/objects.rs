//! Finds the objects that do not escape. A phi of such objects is one too, if each is known by no other name after the
//! merge, and so is an object that is only kept in a field of one.

use rustc_hash::{FxHashMap, FxHashSet};
use vela_classfile::BasicType;

use crate::abi::ClassId;
use crate::analysis::Cfg;
use crate::ir::{Access, Block, Graph, Op, Type, Value};
use crate::opt::private::{LONGEST_ARRAY, place};

/// The most fields that one round follows.
const MOST_FIELDS: usize = 400;

#[derive(Clone)]
pub struct Object {
    pub class: ClassId,
    pub length: Option<u32>,
    /// Whether it comes from [`Op::Box`], and so may be the cache's.
    pub is_box: bool,
    /// The offset and type of each field that is used, and its index among all that are followed.
    pub fields: Vec<(i32, BasicType, usize)>,
}

pub fn allocation(graph: &Graph, value: Value) -> Option<Object> {
    let (node, plain) = (&graph[value], |class| Object { class, length: None, is_box: false, fields: Vec::new() });
    Some(match node.op {
        Op::New { class, .. } => plain(class),
        Op::NewArray { .. } => {
            let length = graph.as_constant(node.args[1]).filter(|length| (0..=LONGEST_ARRAY).contains(length))?;
            Object { length: Some(length as u32), ..plain(graph.as_class(node.args[0])?) }
        }
        Op::Box(class) => {
            let field = graph.box_caches[&class].field;
            Object { is_box: true, fields: vec![(field.offset, field.ty, 0)], ..plain(class) }
        }
        _ => return None,
    })
}

/// What a node does with an object that is one of its operands.
pub enum Use {
    Field(i32, Access),
    /// Stores it at that offset in the first operand.
    Content(i32),
    Comparison,
    Lock,
    Harmless,
    Other,
}

pub fn use_of(graph: &Graph, user: Value, position: usize) -> Use {
    let node = &graph[user];
    match (place(graph, node.op, &node.args), node.op) {
        (Some((offset, access)), _) if position == 0 => Use::Field(offset, access),
        (Some((offset, _)), _) => Use::Content(offset),
        (_, Op::Lock | Op::Unlock) => Use::Lock,
        (_, Op::KeepAlive | Op::Fence(_)) => Use::Harmless,
        (_, op) if op.condition().is_some() && position < 2 => Use::Comparison,
        _ => Use::Other,
    }
}

/// The objects that do not escape, and the type of each of their fields.
pub fn find(graph: &Graph, cfg: &Cfg) -> (FxHashMap<Value, Object>, Vec<Type>) {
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
            let kind =
                |family: usize| families[family].as_ref().map(|object| (object.class, object.length, object.is_box));
            if !handed_over.contains(&phi) || other.is_none_or(|other| kind(other) != kind(own)) {
                families[own] = None;
            }
            if let Some(other) = other {
                parents[other] = own;
            }
        }
    }
    family_of.values_mut().for_each(|family| *family = root(&parents, *family));
    let merged: FxHashSet<usize> = phis.iter().map(|phi| family_of[phi]).collect();
    let single = |value: &Value| family_of.get(value).copied().filter(|family| !merged.contains(family));
    // Each object that is kept in a field of another, and the fields that may keep none.
    let (mut kept, mut unsettled) = (Vec::new(), FxHashSet::default());
    for user in contents() {
        let args = &graph[user].args;
        for (position, arg) in args.iter().enumerate() {
            let Some(&own) = family_of.get(arg) else { continue };
            let Some(object) = &mut families[own] else { continue };
            let stays = match use_of(graph, user, position) {
                Use::Field(offset, access) => {
                    if access.ty == BasicType::Reference && !is_settled_store(graph, cfg, user) {
                        unsettled.insert((own, offset));
                    }
                    object.note_field(offset, access)
                }
                Use::Content(offset) => {
                    single(arg).and(single(&args[0])).inspect(|&holder| kept.push((own, holder, offset))).is_some()
                }
                Use::Comparison if object.is_box => !family_of.contains_key(&args[1 - position]),
                Use::Comparison => single(arg).is_some() && args[0] != args[1],
                // Other threads may lock a cached box.
                Use::Lock => !object.is_box,
                Use::Harmless => true,
                Use::Other => graph[user].op == Op::Phi && family_of.contains_key(&user),
            };
            families[own].take_if(|_| !stays);
        }
    }
    let mut sizes = vec![0; families.len()];
    family_of.values().for_each(|&family| sizes[family] += 1);
    let mut room = MOST_FIELDS;
    for (family, size) in families.iter_mut().zip(sizes) {
        family.take_if(|object| room.checked_sub(size * object.fields.len()).inspect(|&left| room = left).is_none());
    }
    while let Some(&(escaping, ..)) = kept.iter().find(|&&(own, holder, offset)| {
        families[own].is_some() && (families[holder].is_none() || unsettled.contains(&(holder, offset)))
    }) {
        families[escaping] = None;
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

/// Whether an access is a store, and no merge during its object's life is reached both with and without it.
fn is_settled_store(graph: &Graph, cfg: &Cfg, access: Value) -> bool {
    let (home, block, tree) = (graph[graph[access].args[0]].block, graph[access].block, &cfg.dominators);
    let is_bypassed = |&merge: &Block| {
        graph[merge].preds.len() > 1
            && (merge == block || !tree.dominates(block, merge))
            && tree.dominates(home, merge)
            && graph[merge].preds.iter().any(|&pred| tree.dominates(block, pred))
    };
    matches!(graph[access].op, Op::Store(_))
        && (home == block || !cfg.order[cfg.position[home] + 1..].iter().any(is_bypassed))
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

    pub fn field(&self, offset: i32) -> Option<usize> {
        self.fields.iter().find(|field| field.0 == offset).map(|field| field.2)
    }
}
