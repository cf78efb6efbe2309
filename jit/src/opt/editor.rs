//! Appends nodes to blocks in dominance order, folding and sharing them as they come.
//!
//! The graph builder and value numbering both work through an [`Editor`], so each has every rule and fact.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::facts::Facts;
use super::fold;
use super::private::Private;
use crate::analysis::Dominators;
use crate::ir::{Args, BinaryOp, Block, Graph, Op, Type, UnaryOp, Value};
use crate::runtime::Runtime;

/// A map whose entries hold only in the blocks that their own block dominates.
pub struct Scoped<K, V>(FxHashMap<K, SmallVec<[(Block, V); 1]>>);

impl<K, V> Default for Scoped<K, V> {
    fn default() -> Self {
        Scoped(FxHashMap::default())
    }
}

impl<K: Hash + Eq, V: Copy> Scoped<K, V> {
    /// How many of a key's newest entries a query looks at, beside the oldest.
    const REACH: usize = 8;

    pub fn insert(&mut self, key: K, block: Block, value: V) {
        let entries = self.0.entry(key).or_default();
        if entries.len() > Self::REACH {
            entries.remove(1);
        }
        entries.push((block, value));
    }

    /// The entries that hold in `block`, newest first.
    pub fn get<'a>(&'a self, key: &K, tree: &'a Dominators, block: Block) -> impl Iterator<Item = V> + use<'a, K, V> {
        let entries = self.0.get(key).map_or(&[][..], |entries| entries);
        entries.iter().rev().filter(move |entry| tree.dominates(entry.0, block)).map(|entry| entry.1)
    }
}

/// A computation, with the version of the memory that it reads.
pub type Key = (Op, Type, Args, u32);

pub struct Editor<'a> {
    pub graph: Graph,
    pub runtime: &'a dyn Runtime,
    /// Where nodes go.
    pub block: Block,
    pub dominators: Dominators,
    pub(super) facts: Facts,
    pub(super) private: Private,
    computed: Scoped<Key, Value>,
}

impl<'a> Editor<'a> {
    pub fn new(graph: Graph, runtime: &'a dyn Runtime) -> Self {
        let (dominators, facts, private, computed) = Default::default();
        Editor { graph, runtime, block: Block::NONE, dominators, facts, private, computed }
    }

    /// Moves to a block whose forward predecessors are all done, and learns the test that leads to it.
    pub fn enter(&mut self, block: Block) {
        self.block = block;
        self.merge_private();
        self.dominators.add(block, &self.graph[block].preds);
        if let [pred] = self.graph[block].preds[..]
            && let test = self.graph.terminator(pred)
            && let Op::If(cond) = test.op
        {
            let (a, b) = (test.args[0], test.args[1]);
            let cond = if self.graph[pred].succs[0] == block { cond } else { cond.negate(self.graph[a].ty) };
            self.learn(cond, a, b);
        }
    }

    /// Appends a node as it is.
    pub fn append(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let value = self.graph.create(op, ty, args);
        self.place(value);
        value
    }

    pub fn place(&mut self, value: Value) {
        self.graph.place(self.block, value);
        self.observe(value);
    }

    pub fn lookup(&self, key: &Key) -> Option<Value> {
        self.computed.get(key, &self.dominators, self.block).next()
    }

    pub fn remember(&mut self, key: Key, value: Value) {
        self.computed.insert(key, self.block, value);
    }

    /// The result of a repeatable operation that reads no changing memory.
    pub fn compute(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.compute_as(op, ty, Args::from_slice(args), None)
    }

    /// The same. If a node is needed, `spare` is used for it.
    pub fn compute_as(&mut self, mut op: Op, ty: Type, mut args: Args, spare: Option<Value>) -> Value {
        if let Some(simpler) = fold::simplify(self, &mut op, ty, &mut args) {
            return simpler;
        }
        let key = (op, ty, args, 0);
        if let Some(earlier) = self.lookup(&key) {
            return earlier;
        }
        let value = match spare {
            Some(value) => {
                (self.graph[value].op, self.graph[value].args) = (op, key.2.clone());
                self.place(value);
                value
            }
            None => self.append(op, ty, &key.2),
        };
        self.remember(key, value);
        value
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.compute(Op::Binary(op), self.graph[a].ty, &[a, b])
    }

    /// `a op constant`
    pub fn with_constant(&mut self, op: BinaryOp, a: Value, constant: i64) -> Value {
        let b = self.graph.constant(if op.is_shift() { Type::I32 } else { self.graph[a].ty }, constant);
        self.binary(op, a, b)
    }

    pub fn unary(&mut self, op: UnaryOp, ty: Type, a: Value) -> Value {
        self.compute(Op::Unary(op), ty, &[a])
    }
}
