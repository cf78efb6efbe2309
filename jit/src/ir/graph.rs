//! The graph of one compilation, and the edits that passes make to it.
//!
//! There are no use lists. [`Graph::replace`] leaves a forwarding note, and [`Graph::commit`] applies all of them.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Access, BinaryOp, Block, Cond, Entity, FrameState, Op, State, Table, Type, Value, VirtualObject};
use crate::abi::{ClassId, RootId};

pub type Args = SmallVec<[Value; 4]>;

/// What is known of a reference.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct RefType {
    /// A class that the object has, or one that it extends.
    pub class: Option<ClassId>,
    pub exact: bool,
    pub non_null: bool,
}

impl RefType {
    pub const NON_NULL: RefType = RefType { class: None, exact: false, non_null: true };

    pub fn instance_of(class: ClassId) -> RefType {
        RefType { class: Some(class), exact: true, non_null: true }
    }

    pub fn exact_class(self) -> Option<ClassId> {
        self.class.filter(|_| self.exact)
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub ty: Type,
    pub args: Args,
    pub state: State,
    /// [`Block::NONE`] for constants, and for nodes that are not placed.
    pub block: Block,
    /// What holds of the result wherever it is used.
    pub known: RefType,
}

#[derive(Clone, Debug)]
pub struct BlockData {
    pub phis: Vec<Value>,
    pub nodes: Vec<Value>,
    pub terminator: Value,
    /// No block appears twice. The header of a loop has its one entry first.
    pub preds: SmallVec<[Block; 2]>,
    pub succs: SmallVec<[Block; 2]>,
    /// The chance of going to each successor.
    pub chances: SmallVec<[f32; 2]>,
}

/// How a class such as `Integer` makes its boxes.
#[derive(Clone, Copy)]
pub struct BoxCache {
    /// The constant array of the boxes that are shared, its length, and the chance that a number is in it.
    pub array: Value,
    pub length: i64,
    pub chance: f32,
    pub element: Access,
    /// The size of a box, and its one field.
    pub bytes: u32,
    pub field: Access,
}

#[derive(Clone, Default)]
pub struct Graph {
    pub nodes: Table<Value, Node>,
    pub blocks: Table<Block, BlockData>,
    pub states: Table<State, FrameState>,
    /// For each [`Op::Switch`], the number of the successor for each index.
    pub switches: Vec<Vec<u32>>,
    /// What each [`Op::VectorLoop`] runs.
    pub vector_loops: Vec<std::rc::Rc<crate::vector::Plan>>,
    /// For the class of each [`Op::Pack`], the size of its objects and the access of each part.
    pub packed: FxHashMap<ClassId, (u32, Vec<Access>)>,
    /// For the class of each [`Op::Box`].
    pub box_caches: FxHashMap<ClassId, BoxCache>,
    /// What each [`Op::Native`] calls.
    pub native_calls: Vec<std::sync::Arc<crate::stubs::NativeCall>>,
    constants: FxHashMap<(Op, Type), Value>,
    forwards: Table<Value, Value>,
}

impl Index<Value> for Graph {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value]
    }
}

impl IndexMut<Value> for Graph {
    fn index_mut(&mut self, value: Value) -> &mut Node {
        &mut self.nodes[value]
    }
}

impl Index<Block> for Graph {
    type Output = BlockData;

    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block]
    }
}

impl IndexMut<Block> for Graph {
    fn index_mut(&mut self, block: Block) -> &mut BlockData {
        &mut self.blocks[block]
    }
}

impl Graph {
    pub fn entry(&self) -> Block {
        Block::new(0)
    }

    /// Whether the graph may have a loop, which is quicker to tell than to find them.
    pub fn has_loops(&self) -> bool {
        self.nodes.keys().any(|value| self[value].op == Op::LoopEntry)
    }

    pub fn new_block(&mut self) -> Block {
        let (preds, succs, chances) = Default::default();
        self.blocks.push(BlockData { phis: vec![], nodes: vec![], terminator: Value::NONE, preds, succs, chances })
    }

    /// Makes a node that is in no block yet.
    pub fn create(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let (state, block, known) = (State::NONE, Block::NONE, RefType::default());
        self.nodes.push(Node { op, ty, args: Args::from_slice(args), state, block, known })
    }

    /// Puts a node last in a block, before the terminator. The caller takes it out of any other block.
    pub fn place(&mut self, block: Block, value: Value) {
        self[value].block = block;
        self[block].nodes.push(value);
    }

    pub fn append(&mut self, block: Block, op: Op, ty: Type, args: &[Value]) -> Value {
        let value = self.create(op, ty, args);
        self.place(block, value);
        value
    }

    pub fn add_phi(&mut self, block: Block, ty: Type, args: &[Value]) -> Value {
        let phi = self.create(Op::Phi, ty, args);
        self[phi].block = block;
        self[block].phis.push(phi);
        phi
    }

    fn intern(&mut self, op: Op, ty: Type) -> Value {
        if let Some(&value) = self.constants.get(&(op, ty)) {
            return value;
        }
        let value = self.create(op, ty, &[]);
        self.constants.insert((op, ty), value);
        value
    }

    pub fn constant(&mut self, ty: Type, bits: i64) -> Value {
        self.intern(Op::Const(ty.normalize(bits)), ty)
    }

    pub fn int(&mut self, value: i32) -> Value {
        self.constant(Type::I32, value.into())
    }

    pub fn long(&mut self, value: i64) -> Value {
        self.constant(Type::I64, value)
    }

    pub fn null(&mut self) -> Value {
        self.constant(Type::Ref, 0)
    }

    pub fn class(&mut self, class: ClassId) -> Value {
        self.int(class.0 as i32)
    }

    pub fn object(&mut self, root: RootId, class: ClassId) -> Value {
        let value = self.intern(Op::Object(root), Type::Ref);
        self[value].known = RefType::instance_of(class);
        value
    }

    pub fn as_constant(&self, value: Value) -> Option<i64> {
        if let Op::Const(bits) = self[value].op { Some(bits) } else { None }
    }

    pub fn as_class(&self, value: Value) -> Option<ClassId> {
        self.as_constant(value).filter(|&id| id > 0).map(|id| ClassId(id as u32))
    }

    pub fn as_object(&self, value: Value) -> Option<RootId> {
        if let Op::Object(root) = self[value].op { Some(root) } else { None }
    }

    /// Ends a block that has no successors yet. The caller extends the phis of the new ones.
    pub fn terminate(&mut self, block: Block, op: Op, args: &[Value], succs: &[(Block, f32)]) -> Value {
        let terminator = self.set_terminator(block, op, args);
        for &(succ, chance) in succs {
            self[block].succs.push(succ);
            self[block].chances.push(chance);
            self[succ].preds.push(block);
        }
        terminator
    }

    /// Gives a block a new terminator, and leaves its edges as they are.
    pub fn set_terminator(&mut self, block: Block, op: Op, args: &[Value]) -> Value {
        let terminator = self.create(op, Type::Void, args);
        self[terminator].block = block;
        self[block].terminator = terminator;
        terminator
    }

    pub fn goto(&mut self, from: Block, to: Block) {
        self.terminate(from, Op::Goto, &[], &[(to, 1.0)]);
    }

    pub fn branch(&mut self, from: Block, cond: Cond, args: [Value; 2], [yes, no]: [Block; 2], chance: f32) {
        self.terminate(from, Op::If(cond), &args, &[(yes, chance), (no, 1.0 - chance)]);
    }

    pub fn terminator(&self, block: Block) -> &Node {
        &self[self[block].terminator]
    }

    /// The block's phis, nodes and terminator.
    pub fn contents(&self, block: Block) -> impl DoubleEndedIterator<Item = Value> {
        let data = &self[block];
        data.phis.iter().chain(&data.nodes).copied().chain([data.terminator])
    }

    pub fn pred_index(&self, block: Block, pred: Block) -> usize {
        self[block].preds.iter().position(|&p| p == pred).expect("an edge is listed at both ends")
    }

    /// Forgets that `pred` leads to `block`, in `block` only.
    pub fn remove_pred(&mut self, block: Block, pred: Block) {
        let index = self.pred_index(block, pred);
        self[block].preds.remove(index);
        for &phi in &self.blocks[block].phis {
            self.nodes[phi].args.remove(index);
        }
    }

    /// Renames a predecessor, in `block` only.
    pub fn replace_pred(&mut self, block: Block, old: Block, new: Block) {
        let index = self.pred_index(block, old);
        self[block].preds[index] = new;
    }

    /// Renames a successor, in `block` only.
    pub fn replace_succ(&mut self, block: Block, old: Block, new: Block) {
        *self[block].succs.iter_mut().find(|succ| **succ == old).expect("an edge is listed at both ends") = new;
    }

    /// Removes all of a block's outgoing edges.
    pub fn detach(&mut self, block: Block) {
        self[block].chances.clear();
        for succ in std::mem::take(&mut self[block].succs) {
            self.remove_pred(succ, block);
        }
    }

    /// Turns the terminator into a jump to one of its successors.
    pub fn keep_only_succ(&mut self, block: Block, kept: Block) {
        for succ in std::mem::replace(&mut self[block].succs, smallvec![kept]) {
            if succ != kept {
                self.remove_pred(succ, block);
            }
        }
        self[block].chances = smallvec![1.0];
        self.set_terminator(block, Op::Goto, &[]);
    }

    /// Gives a block's terminator and outgoing edges to another.
    pub fn move_terminator(&mut self, from: Block, to: Block) {
        let terminator = self[from].terminator;
        (self[terminator].block, self[to].terminator) = (to, terminator);
        self[to].chances = std::mem::take(&mut self[from].chances);
        self[to].succs = std::mem::take(&mut self[from].succs);
        for succ in self[to].succs.clone() {
            self.replace_pred(succ, from, to);
        }
    }

    /// Puts an empty block on an edge.
    pub fn split_edge(&mut self, from: Block, to: Block) -> Block {
        let middle = self.new_block();
        self.replace_succ(from, to, middle);
        self.replace_pred(to, from, middle);
        self.set_terminator(middle, Op::Goto, &[]);
        let data = &mut self[middle];
        (data.preds, data.succs, data.chances) = (smallvec![from], smallvec![to], smallvec![1.0]);
        middle
    }

    /// Notes that `new` stands for `old`. The caller takes `old` out of its block.
    pub fn replace(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        assert_ne!(old, new, "a value cannot replace itself");
        *self.forwards.reach(old, Value::NONE) = new;
    }

    pub fn resolve(&self, mut value: Value) -> Value {
        while let Some(&next) = self.forwards.get(value).filter(|next| next.is_some()) {
            value = next;
        }
        value
    }

    /// Applies the replacements so far to one node's operands.
    pub fn resolve_args(&mut self, value: Value) {
        for index in 0..self[value].args.len() {
            self[value].args[index] = self.resolve(self[value].args[index]);
        }
    }

    /// Applies all replacements to every operand and frame state.
    pub fn commit(&mut self) {
        if self.forwards.is_empty() {
            return;
        }
        for value in self.forwards.keys() {
            if self.forwards[value].is_some() {
                self.forwards[value] = self.resolve(value);
            }
        }
        let forwards = std::mem::take(&mut self.forwards);
        let operands = self.nodes.values_mut().flat_map(|node| &mut node.args);
        operands.chain(self.states.values_mut().flat_map(FrameState::uses_mut)).for_each(|value| {
            if let Some(&new) = forwards.get(*value).filter(|new| new.is_some()) {
                *value = new;
            }
        });
    }

    /// A state and its callers, innermost first.
    pub fn frames(&self, state: State) -> impl Iterator<Item = &FrameState> {
        std::iter::successors(self.states.get(state), |frame| self.states.get(frame.caller))
    }

    /// Calls `visit` with each value in the node's frame state, if it has one.
    pub fn for_each_state_use(&self, value: Value, mut visit: impl FnMut(Value)) {
        for frame in self.frames(self[value].state) {
            frame.uses().for_each(&mut visit);
        }
    }

    /// A state like `state` but with `map` applied to its values. Frames that do not change are shared.
    pub fn map_state(&mut self, state: State, map: &impl Fn(Value) -> Value) -> State {
        if !state.is_some() {
            return state;
        }
        let caller = self.map_state(self.states[state].caller, map);
        let frame = &self.states[state];
        if caller == frame.caller && frame.uses().all(|value| map(value) == value) {
            return state;
        }
        let mut frame = FrameState { caller, ..frame.clone() };
        frame.uses_mut().for_each(|value| *value = map(*value));
        self.states.push(frame)
    }

    /// A state like `state` that also has the contents of each removed object which it reaches and `describe` knows.
    pub fn with_objects(&mut self, state: State, describe: impl Fn(&Graph, Value) -> Option<VirtualObject>) -> State {
        let mut added: Vec<VirtualObject> = Vec::new();
        let mut held = Vec::new();
        let mut names = self.frames(state).flat_map(FrameState::uses);
        while let Some(name) = held.pop().or_else(|| names.next()) {
            if let Some(object) = added.iter().all(|other| other.name != name).then(|| describe(self, name)).flatten() {
                held.extend(object.fields.iter().map(|field| field.value));
                added.push(object);
            }
        }
        drop(names);
        if added.is_empty() {
            return state;
        }
        let mut frame = self.states[state].clone();
        frame.objects.append(&mut added);
        self.states.push(frame)
    }

    /// The object whose class word, or some bits of that, the value is.
    pub fn class_subject(&self, value: Value) -> Option<Value> {
        let class = if self[value].op == Op::Binary(BinaryOp::And) { self[value].args[0] } else { value };
        (self[class].op == Op::ClassOf).then(|| self[class].args[0])
    }

    /// An unplaced copy of a node, with `map` applied to its operands and frame state.
    pub fn copy_node(&mut self, value: Value, map: &impl Fn(Value) -> Value) -> Value {
        let mut node = self[value].clone();
        node.args.iter_mut().for_each(|arg| *arg = map(*arg));
        node.state = self.map_state(node.state, map);
        node.block = Block::NONE;
        self.nodes.push(node)
    }
}
