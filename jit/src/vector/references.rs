//! Loops over arrays of references, which are planned as if they were over integers.
//!
//! No safepoint comes within a strip, so there a reference is just its bits in the heap. A strip makes no trips while a
//! hook that it would need is armed, which leaves them to the scalar loop, and it marks its cards once, at its end.

use rustc_hash::FxHashSet;
use vela_classfile::BasicType;
use vela_gc::{Barriers, Encoding};

use super::Refusal;
use super::shape::Shape;
use crate::analysis::{Cfg, Loop};
use crate::ir::{Access, BinaryOp, Graph, Node, Op, Type, UnaryOp, Value};

/// What it takes to give a loop its references back.
#[derive(Default)]
pub struct Disguise {
    originals: Vec<(Value, Node)>,
    /// The nodes that compute the bits of invariant objects. They stay usable as the inputs of a strip.
    added: Vec<Value>,
}

/// Consecutive stores of references that a strip must mark the cards of.
pub struct Marking {
    pub array: Value,
    pub index: Value,
    /// In elements.
    pub step: i32,
}

/// The barriers of a vector loop.
pub struct Duties {
    pub barriers: Barriers,
    /// The accesses, as they really are.
    pub accesses: Vec<Op>,
    pub markings: Vec<Marking>,
}

impl Disguise {
    /// Rewrites the loop's loads, stores, choices and comparisons of array elements, unless it does more with them.
    pub fn put_on(graph: &mut Graph, cfg: &Cfg, of: &Loop, encoding: Encoding) -> Disguise {
        let element = Access::element(BasicType::Reference, encoding.element_shift());
        let (bits, ty) =
            if encoding == Encoding::Wide { (BasicType::Long, Type::I64) } else { (BasicType::Int, Type::I32) };
        let nodes: Vec<Value> = cfg.blocks(of).iter().flat_map(|&block| graph.contents(block)).collect();
        let (mut varying, mut users) = (FxHashSet::default(), Vec::new());
        for &value in &nodes {
            let node = &graph[value];
            let has_varying = node.args.iter().any(|arg| varying.contains(arg));
            let operands = match node.op {
                Op::Load(access) if access == element => 0..0,
                Op::Store(access) if access == element => node.args.len() - 1..node.args.len(),
                Op::Phi | Op::Select(_) if node.ty == Type::Ref && node.block != of.header => 0..node.args.len(),
                Op::If(_) | Op::Guard(..) | Op::Select(_) if has_varying => 0..2,
                _ => continue,
            };
            varying.extend((node.ty == Type::Ref).then_some(value));
            users.push((value, operands));
        }
        let mut disguise = Disguise::default();
        let is_simple = |&value: &Value| {
            let known = users.iter().find(|user| user.0 == value).map_or(0..0, |user| user.1.clone());
            graph[value].args.iter().enumerate().all(|(index, arg)| match known.contains(&index) {
                true => graph[*arg].ty != Type::Ref || varying.contains(arg) || cfg.is_invariant(graph, of, *arg),
                false => !varying.contains(arg),
            })
        };
        if users.is_empty() || !nodes.iter().all(is_simple) {
            return disguise;
        }
        for (value, operands) in users {
            disguise.originals.push((value, graph[value].clone()));
            for index in operands {
                let arg = graph[value].args[index];
                if graph[arg].ty == Type::Ref {
                    graph[value].args[index] = disguise.bits_of(graph, arg, encoding, ty);
                }
            }
            let node = &mut graph[value];
            node.ty = if node.ty == Type::Ref { ty } else { node.ty };
            node.op = match node.op {
                Op::Load(access) => Op::Load(Access { ty: bits, ..access }),
                Op::Store(access) => Op::Store(Access { ty: bits, ..access }),
                op => op,
            };
        }
        disguise.added.iter().for_each(|&value| graph[value].block = of.header);
        graph[of.header].nodes.splice(1..1, disguise.added.iter().copied());
        disguise
    }

    fn bits_of(&mut self, graph: &mut Graph, object: Value, encoding: Encoding, ty: Type) -> Value {
        if graph.as_constant(object).is_some() {
            return graph.constant(ty, 0);
        }
        let mut add = |graph: &mut Graph, op, ty, args: &[Value]| {
            self.added.push(graph.create(op, ty, args));
            self.added[self.added.len() - 1]
        };
        let address = add(graph, Op::Hold, Type::I64, &[object]);
        let Encoding::Compressed { shift } = encoding else { return address };
        let shift = graph.int(shift.into());
        let shifted = add(graph, Op::Binary(BinaryOp::Ushr), Type::I64, &[address, shift]);
        add(graph, Op::Unary(UnaryOp::Convert), Type::I32, &[shifted])
    }

    pub fn duties(&self, shape: &Shape, barriers: Barriers) -> Result<Duties, Refusal> {
        // A strip would compute such a choice for itself, after the disguise is off.
        if self.originals.iter().any(|(value, node)| matches!(node.op, Op::Select(_)) && shape.is_uniform(*value)) {
            return Err("it computes with references");
        }
        let original = |node: Value| self.originals.iter().find(|pair| pair.0 == node).map(|pair| &pair.1);
        let mut duties = Duties { barriers, accesses: Vec::new(), markings: Vec::new() };
        for (touch, node) in shape.touches.iter().filter_map(|touch| Some((touch, original(touch.node)?))) {
            duties.accesses.push(node.op);
            if touch.is_store && barriers.set.cards.is_some() && shape.graph.as_constant(node.args[2]).is_none() {
                let step = shape.streams[touch.stream].step.expect("a store has a step") >> touch.log2;
                duties.markings.push(Marking { array: node.args[0], index: node.args[1], step });
            }
        }
        Ok(duties)
    }

    pub fn take_off(self, graph: &mut Graph, of: &Loop) {
        graph[of.header].nodes.retain(|node| !self.added.contains(node));
        self.originals.into_iter().for_each(|(value, node)| graph[value] = node);
    }
}
