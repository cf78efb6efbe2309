//! Makes a kernel's nodes and masks, and shares those that are the same.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::vector::Refusal;
use crate::vector::isa::Isa;
use crate::vector::kernel::Binary::{self, *};
use crate::vector::kernel::{Id, Kernel, Lane, Node, Op};

pub type Built = Result<Id, Refusal>;

pub const UNSUPPORTED: Refusal = "the vector instructions lack one of its operations";

/// A mask, or its complement, which most uses take for free.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mask {
    id: Id,
    negated: bool,
}

impl std::ops::Not for Mask {
    type Output = Mask;

    fn not(self) -> Mask {
        Mask { negated: !self.negated, ..self }
    }
}

pub struct Builder {
    /// The set of the nodes being made: that of the kernel's vectors, or while they are scalar, of those.
    pub isa: Isa,
    vectors: Isa,
    is_scalar: bool,
    pub kernel: Kernel,
    known: FxHashMap<Node, Id>,
}

impl Builder {
    pub fn new(isa: Isa, lanes: u32, widest: Lane) -> Builder {
        let (nodes, tables, streams, variables) = Default::default();
        let kernel = Kernel { lanes, widest, nodes, tables, streams, variables };
        Builder { isa, vectors: isa, is_scalar: lanes == 1, kernel, known: FxHashMap::default() }
    }

    /// Says whether the nodes to come are scalar.
    pub fn set_scalar(&mut self, is_scalar: bool) {
        self.is_scalar = is_scalar || self.kernel.lanes == 1;
        self.isa = if is_scalar { self.vectors.scalar() } else { self.vectors };
    }

    /// The lanes of the nodes being made.
    pub fn lanes(&self) -> u32 {
        if self.is_scalar { 1 } else { self.kernel.lanes }
    }

    fn add(&mut self, op: Op, lane: Lane, args: &[Id], is_mask: bool) -> Id {
        let is_scalar = self.is_scalar && !op.is_invariant() && !matches!(op, Op::Variable(_));
        let (node, nodes) = (Node { op, lane, args: args.into(), is_mask, is_scalar }, &mut self.kernel.nodes);
        if let Some(&id) = self.known.get(&node).filter(|_| !op.is_store() && op != Op::Copy) {
            return id;
        }
        self.known.insert(node.clone(), nodes.len());
        nodes.push(node);
        nodes.len() - 1
    }

    pub fn leaf(&mut self, op: Op, lane: Lane) -> Id {
        self.add(op, lane, &[], op == Op::Active)
    }

    pub fn node(&mut self, op: Op, lane: Lane, args: &[Id]) -> Built {
        let is_mask = matches!(op, Op::Binary(Eq | Gt | Ge | Unordered));
        self.isa.supports(op, lane).then(|| self.add(op, lane, args, is_mask)).ok_or(UNSUPPORTED)
    }

    /// The cycles from one such operation to the next, if there is one.
    pub fn interval(&self, op: Op, lane: Lane, is_masked: bool) -> Option<f32> {
        let cost = || self.isa.operation_cost(op, lane, self.lanes(), is_masked);
        self.isa.supports(op, lane).then(|| cost().interval(self.isa.machine))
    }

    pub fn constant(&mut self, lane: Lane, bits: i64) -> Id {
        self.leaf(Op::Const(lane.wrap(bits)), Lane::integer(lane.log2()))
    }

    /// Bytes that repeat throughout a vector.
    pub fn table(&mut self, bytes: &[u8]) -> Id {
        let bytes: Rc<[u8]> = bytes.repeat(self.vectors.bytes as usize / bytes.len()).into();
        let tables = &mut self.kernel.tables;
        let number = tables.iter().position(|table| *table == bytes).unwrap_or_else(|| {
            tables.push(bytes);
            tables.len() - 1
        });
        self.leaf(Op::Table(number), Lane::I8)
    }

    pub(super) fn lane(&self, id: Id) -> Lane {
        self.kernel.nodes[id].lane
    }

    pub(super) fn as_constant(&self, id: Id) -> Option<i64> {
        if let Op::Const(bits) = self.kernel.nodes[id].op { Some(bits) } else { None }
    }

    pub fn with_constant(&mut self, op: Binary, lane: Lane, a: Id, bits: i64) -> Built {
        let b = self.constant(lane, bits);
        self.binary(op, lane, a, b)
    }

    pub fn compare(&mut self, op: Binary, lane: Lane, a: Id, b: Id) -> Result<Mask, Refusal> {
        Ok(Mask { id: self.node(Op::Binary(op), lane, &[a, b])?, negated: false })
    }

    pub fn active(&mut self, lane: Lane) -> Mask {
        let lane = if self.isa.has_predicates() { Lane::I8 } else { Lane::integer(lane.log2()) };
        Mask { id: self.leaf(Op::Active, lane), negated: false }
    }

    /// A mask's node, for lanes of another size.
    fn resized(&mut self, id: Id, lane: Lane) -> Id {
        let (from, lane) = (Lane::integer(self.lane(id).log2()), Lane::integer(lane.log2()));
        if self.isa.has_predicates() || from == lane {
            return id;
        }
        self.add(Op::Convert(from), lane, &[id], true)
    }

    fn logic(&mut self, op: Binary, lane: Lane, a: Id, b: Id) -> Id {
        let args = [self.resized(a, lane), self.resized(b, lane)];
        self.add(Op::Binary(op), Lane::integer(lane.log2()), &args, true)
    }

    pub fn both(&mut self, a: Mask, b: Mask) -> Mask {
        let (op, first, second) = match (a.negated, b.negated) {
            (false, false) => (And, a, b),
            (true, false) => (AndNot, a, b),
            (false, true) => (AndNot, b, a),
            (true, true) => (Or, a, b),
        };
        Mask { id: self.logic(op, self.lane(a.id), first.id, second.id), negated: op == Or }
    }

    /// The lanes of the step that are in `mask`, as the mask of an access or an exit.
    pub fn governing(&mut self, mask: Option<Mask>, lane: Lane) -> Id {
        let active = self.active(lane).id;
        match mask {
            None => active,
            Some(Mask { id, negated: false }) => self.logic(And, lane, active, id),
            Some(Mask { id, negated: true }) => self.logic(AndNot, lane, id, active),
        }
    }

    pub fn select(&mut self, mask: Mask, lane: Lane, then: Id, otherwise: Id) -> Built {
        if then == otherwise {
            return Ok(then);
        }
        let (then, otherwise) = if mask.negated { (otherwise, then) } else { (then, otherwise) };
        let (mask, bits) = (self.resized(mask.id, lane), Lane::integer(lane.log2()));
        match (self.as_constant(then), self.as_constant(otherwise)) {
            _ if self.isa.has_predicates() => self.node(Op::Select, lane, &[mask, then, otherwise]),
            (_, Some(0)) => self.node(Op::Binary(And), bits, &[mask, then]),
            (Some(0), _) => self.node(Op::Binary(AndNot), bits, &[mask, otherwise]),
            _ => self.node(Op::Select, lane, &[mask, then, otherwise]),
        }
    }

    /// Lets a scalar variable's last operation write its register, where nothing needs the old value after it.
    fn elide_copies(&mut self) {
        let Kernel { nodes, variables, .. } = &mut self.kernel;
        for number in 0..variables.len() {
            let next = &nodes[variables[number].next];
            let (Op::Copy, true, &[source]) = (next.op, next.is_scalar, &next.args[..]) else { continue };
            let needs_old =
                |node: &Node| node.op == Op::Exit || node.args.iter().any(|&arg| nodes[arg].op == Op::Variable(number));
            let is_computed = nodes[source].is_scalar && !nodes[source].args.is_empty() && !nodes[source].is_mask;
            if is_computed
                && !nodes[source + 1..].iter().any(needs_old)
                && variables.iter().all(|other| other.next != source)
            {
                variables[number].next = source;
            }
        }
    }

    /// Drops the nodes that nothing needs.
    pub fn finish(mut self) -> Kernel {
        self.elide_copies();
        let Kernel { nodes, variables, .. } = &self.kernel;
        let mut needed: Vec<_> = nodes.iter().map(|node| !node.op.has_result()).collect();
        variables.iter().for_each(|variable| needed[variable.next] = true);
        for (id, node) in nodes.iter().enumerate().rev() {
            node.args.iter().for_each(|&arg| needed[arg] |= needed[id]);
        }
        self.kernel.rearranged(&(0..needed.len()).filter(|&id| needed[id]).collect::<Vec<_>>())
    }
}
