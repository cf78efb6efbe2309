//! What new objects hold while they are *private*: known by one name only, to this code and to other private objects.
//!
//! Nothing but a store by that name changes a private object, so its contents outlast calls and fences. Any other use
//! *exposes* it, with all that it refers to, and from then on nothing is known of it.

use std::rc::Rc;

use smallvec::SmallVec;
use vela_classfile::BasicType;

use super::editor::Editor;
use super::values::stored_form;
use crate::ir::{Access, Alias, Block, Graph, Hooks, Op, Table, Type, Value};

pub const LONGEST_ARRAY: i64 = 32;
/// The most objects that are followed at a time.
const MOST_OBJECTS: usize = 24;

/// The fixed offset in its first operand that a load or store reaches.
pub fn place(graph: &Graph, op: Op, args: &[Value]) -> Option<(i32, Access)> {
    let (access, address) = match op {
        Op::Load(access) => (access, args),
        Op::Store(access) => (access, &args[..args.len() - 1]),
        _ => return None,
    };
    let index = address.get(1).map_or(Some(0), |&index| graph.as_constant(index))?;
    let is_typed = !access.alias.is_raw() && access.alias != Alias::IMMUTABLE && access.stride == 0;
    (is_typed && access.hooks == Hooks::Ordinary && (0..LONGEST_ARRAY).contains(&index))
        .then(|| (access.offset + ((index as i32) << access.scale), access))
}

#[derive(Clone, Copy)]
struct Field {
    offset: i32,
    ty: BasicType,
    /// [`Value::NONE`] if it is not known, and so is no private object.
    content: Value,
}

#[derive(Clone)]
struct Object {
    name: Value,
    /// The others are zero.
    fields: SmallVec<[Field; 8]>,
}

impl Object {
    fn field(&self, offset: i32) -> Option<&Field> {
        self.fields.iter().find(|field| field.offset == offset)
    }

    /// Whether an access is to exactly one of the listed fields, or touches none. Flat fields are read in several ways.
    fn fits(&self, offset: i32, ty: BasicType) -> bool {
        let end = |offset: i32, ty: BasicType| offset + (1 << ty.size_shift().unwrap_or(2));
        self.fields.iter().all(|field| {
            (field.offset, field.ty) == (offset, ty)
                || end(offset, ty) <= field.offset
                || end(field.offset, field.ty) <= offset
        })
    }
}

/// Oldest first.
#[derive(Clone, Default)]
struct Objects(Vec<Rc<Object>>);

impl Objects {
    fn position(&self, name: Value) -> Option<usize> {
        self.0.iter().position(|object| object.name == name)
    }

    fn get(&self, name: Value) -> Option<&Rc<Object>> {
        self.0.iter().find(|object| object.name == name)
    }

    fn expose(&mut self, name: Value) {
        if let Some(index) = self.position(name) {
            self.0.remove(index).fields.iter().for_each(|field| self.expose(field.content));
        }
    }

    /// Keeps what holds on another path too.
    fn meet(&mut self, other: &Objects) {
        let mut exposed = Vec::new();
        let contents = |object: &Object| object.fields.iter().map(|field| field.content).collect::<Vec<_>>();
        for theirs in other.0.iter().filter(|theirs| self.get(theirs.name).is_none()) {
            exposed.extend(contents(theirs));
        }
        for own in &mut self.0 {
            match other.get(own.name) {
                Some(theirs) if Rc::ptr_eq(own, theirs) => {}
                Some(theirs) if theirs.fields.iter().all(|field| own.fits(field.offset, field.ty)) => {
                    let own = Rc::make_mut(own);
                    for field in &mut own.fields {
                        if theirs.field(field.offset).is_none_or(|theirs| theirs.content != field.content) {
                            exposed.push(std::mem::replace(&mut field.content, Value::NONE));
                        }
                    }
                    for field in &theirs.fields {
                        let known = own.field(field.offset).map(|own| own.content);
                        exposed.extend((known != Some(field.content)).then_some(field.content));
                        own.fields.extend(known.is_none().then_some(Field { content: Value::NONE, ..*field }));
                    }
                }
                theirs => exposed.extend(theirs.into_iter().flat_map(|theirs| contents(theirs)).chain([own.name])),
            }
        }
        exposed.into_iter().for_each(|name| self.expose(name));
    }
}

/// The private objects at the end of each block, as far as it has been built.
#[derive(Default)]
pub struct Private(Table<Block, Objects>);

impl Editor<'_> {
    fn objects(&mut self) -> &mut Objects {
        &mut self.private.0[self.block]
    }

    /// Starts the current block with what its forward predecessors agree on.
    pub(super) fn merge_private(&mut self) {
        let preds = self.graph[self.block].preds.iter().filter(|&&pred| self.dominators.contains(pred));
        let mut incoming = preds.map(|&pred| &self.private.0[pred]);
        let mut objects = incoming.next().cloned().unwrap_or_default();
        incoming.for_each(|other| objects.meet(other));
        *self.private.0.reach(self.block, Objects::default()) = objects;
    }

    pub fn is_private(&self, value: Value) -> bool {
        self.private.0.get(self.block).is_some_and(|objects| objects.get(value).is_some())
    }

    /// Notes that the value gets another name, such as a phi.
    pub fn expose(&mut self, value: Value) {
        self.objects().expose(value);
    }

    /// At the top of a loop, whose later trips have not been seen.
    pub fn expose_all(&mut self) {
        self.objects().0.clear();
    }

    /// What a load would give, if it is from a private object.
    pub fn content(&mut self, access: Access, address: &[Value]) -> Option<Value> {
        let object = self.private.0[self.block].get(address[0])?;
        let (offset, _) = place(&self.graph, Op::Load(access), address).filter(|at| object.fits(at.0, access.ty))?;
        match object.field(offset).map(|field| field.content) {
            None => Some(self.graph.constant(Type::of(access.ty), 0)),
            Some(content) => content.is_some().then(|| stored_form(self, access.ty, content)),
        }
    }

    /// Follows a node that has just been put in the current block.
    pub fn observe(&mut self, value: Value) {
        let (node, objects) = (&self.graph[value], &mut self.private.0[self.block]);
        let escaping = match node.op {
            Op::New { .. } | Op::NewArray { .. } => {
                if objects.0.len() == MOST_OBJECTS {
                    objects.expose(objects.0[0].name);
                }
                return objects.0.push(Rc::new(Object { name: value, fields: SmallVec::new() }));
            }
            _ if objects.0.is_empty() => return,
            Op::Guard(..) | Op::ClassOf | Op::Length | Op::Lock | Op::Unlock | Op::Fence(_) | Op::KeepAlive => return,
            Op::Select(_) => &node.args[2..],
            _ => &node.args[..],
        };
        let reached = place(&self.graph, node.op, &node.args).and_then(|(offset, access)| {
            let index = objects.position(node.args[0]).filter(|&index| objects.0[index].fits(offset, access.ty))?;
            Some((index, offset, access.ty))
        });
        match (reached, node.op) {
            (Some((index, offset, ty)), Op::Store(_)) => {
                let fields = &mut Rc::make_mut(&mut objects.0[index]).fields;
                fields.retain(|field| field.offset != offset);
                fields.push(Field { offset, ty, content: node.args[node.args.len() - 1] });
            }
            (Some((index, offset, _)), _) => {
                objects.expose(objects.0[index].field(offset).map_or(Value::NONE, |field| field.content));
            }
            (None, _) => escaping.iter().for_each(|&arg| objects.expose(arg)),
        }
    }
}
