//! Rewrites the graph into what is cheapest to emit on either CPU, and splits critical edges for the register allocator.

mod arithmetic;

mod exits;
mod multiply;
mod needs;

pub use self::arithmetic::reciprocal;
pub use needs::{Clobbers, Needs, Use, needs, parameters};

use smallvec::SmallVec;
use vela_gc::layout::class;

use crate::analysis::reverse_postorder;
use crate::ir::{Access, Args, BinaryOp, Block, Cond, Graph, Op, Table, Type, UnaryOp, Value};
use crate::machine::Machine;
use crate::opt::branches::count_uses;
use crate::opt::{barriers, clean};
use crate::pipeline::Unit;

const MOST_INDICES: usize = 32;

struct Lowering<'a> {
    graph: &'a mut Graph,
    machine: &'static Machine,
    block: Block,
    uses: Table<Value, u32>,
    /// The ints that this block has used as indices, which are therefore not negative.
    indices: SmallVec<[Value; 8]>,
    /// The indices of flat elements that this block has multiplied, with the factor and the product.
    products: Vec<((Value, u32), Value)>,
    /// The newest object, and the offsets in it that have been written, while nothing else can have written to it.
    written: Option<(Value, SmallVec<[i32; 8]>)>,
}

pub fn run(unit: &mut Unit) {
    let graph = &mut unit.graph;

    let order = reverse_postorder(graph);
    let uses = count_uses(graph, &order);
    let mut pass = Lowering {
        graph,
        machine: unit.machine,
        block: Block::NONE,
        uses,
        indices: SmallVec::new(),
        products: Vec::new(),
        written: None,
    };
    for &block in &order {
        (pass.block, pass.written) = (block, None);
        pass.indices.clear();
        pass.products.clear();
        for value in std::mem::take(&mut pass.graph[block].nodes) {
            pass.node(value);
        }
        pass.graph.resolve_args(pass.graph[block].terminator);
        pass.test(pass.graph[block].terminator);
    }
    graph.commit();
    clean::unused_nodes(graph, &order);
    barriers::drop_covered(graph, &unit.runtime.barriers());
    let order = if exits::sink_steps(graph, &order) { reverse_postorder(graph) } else { order };
    for &block in &order {
        for succ in graph[block].succs.clone() {
            if graph[block].succs.len() > 1 && graph[succ].preds.len() > 1 {
                graph.split_edge(block, succ);
            }
        }
    }
}

impl Lowering<'_> {
    fn node(&mut self, value: Value) {
        self.graph.resolve_args(value);
        let op = self.graph[value].op;
        match op {
            Op::LoopEntry => return,
            Op::Fence(_) => self.graph[value].args.clear(),
            Op::Binary(op) if self.graph[value].ty.is_integer() => {
                if let Some(cheaper) = self.arithmetic(op, value) {
                    return self.graph.replace(value, cheaper);
                }
            }
            Op::Load(access) => self.graph[value].op = Op::Load(self.address(value, access, 0)),
            Op::Initialize(access) => self.graph[value].op = Op::Initialize(self.address(value, access, 1)),
            Op::Store(access) => {
                if !self.store(value, access) {
                    return;
                }
            }
            Op::Guard(..) if self.joins_bounds_check(value) => return,
            _ => self.test(value),
        }
        if matches!(op, Op::New { .. } | Op::NewArray { .. }) {
            self.written = Some((value, SmallVec::new()));
        } else if op.may_safepoint() || !matches!(op, Op::Store(_)) && !op.writes().is_empty() {
            self.written = None;
        }
        self.graph.place(self.block, value);
    }

    /// Makes a guard against a flat array part of the bounds check that the same instruction has just made.
    fn joins_bounds_check(&mut self, guard: Value) -> bool {
        let (graph, node) = (&*self.graph, &self.graph[guard]);
        let (Op::Guard(Cond::Eq, trap), Some(array)) = (node.op, graph.class_subject(node.args[0])) else {
            return false;
        };
        let bits = graph[node.args[0]].args.get(1).and_then(|&mask| graph.as_constant(mask));
        let last = graph[self.block].nodes.iter().rev().copied().find(|&earlier| !graph[earlier].op.is_repeatable());
        let is_its_check = |&check: &Value| {
            let (check, length) =
                (&graph[check], |length: Value| (graph[length].op, graph[length].args.first().copied()));
            matches!(check.op, Op::Guard(Cond::Below, own) if own.bci == trap.bci)
                && length(check.args[1]) == (Op::Length, Some(array))
        };
        let is_flat_test = bits == Some(class::FLAT.into()) && graph.as_constant(node.args[1]) == Some(0);
        let Some(check) = last.filter(|check| is_flat_test && is_its_check(check)) else { return false };
        let check = &mut self.graph[check];
        (check.op, check.args[1], check.args[0]) = (Op::PlainIndex(trap), check.args[0], array);
        true
    }

    /// The operands of `value`, if it is an `op` that nothing else uses.
    fn sole(&self, value: Value, op: BinaryOp) -> Option<(Value, Value)> {
        let node = &self.graph[value];
        let is_alone = self.uses.get(value).is_none_or(|&uses| uses == 1) && node.block == self.block;
        (node.op == Op::Binary(op) && is_alone).then(|| (node.args[0], node.args[1]))
    }

    fn test(&mut self, value: Value) {
        let node = &self.graph[value];
        if let Some(cond @ (Cond::Eq | Cond::Ne)) = node.op.condition()
            && self.graph.as_constant(node.args[1]) == Some(0)
            && let Some((a, b)) = self.sole(node.args[0], BinaryOp::And)
        {
            let op = node.op.with_condition(if cond == Cond::Eq { Cond::NoBits } else { Cond::AnyBits });
            let node = &mut self.graph[value];
            (node.op, node.args[0], node.args[1]) = (op, a, b);
        }
    }

    /// Gives the access of a flat element's cell an index that a scale can multiply.
    fn multiply_out(&mut self, value: Value, access: Access) -> Access {
        let scale = access.stride.trailing_zeros().min(3);
        let (index, factor) = (self.graph[value].args[1], access.stride >> scale);
        let product = self.products.iter().find(|known| known.0 == (index, factor)).map(|known| known.1);
        self.graph[value].args[1] = product.unwrap_or_else(|| {
            let wide = self.graph.append(self.block, Op::Unary(UnaryOp::ZeroExtend), Type::I64, &[index]);
            let multiplier = self.graph.long(factor.into());
            let product = self.graph.create(Op::Binary(BinaryOp::Mul), Type::I64, &[wide, multiplier]);
            let product = if factor == 1 {
                wide
            } else {
                self.node(product);
                self.graph.resolve(product)
            };
            self.products.push(((index, factor), product));
            product
        });
        Access { scale: scale as u8, stride: 0, ..access }
    }

    /// Moves what it can of the index into the access. `extra` is how many operands follow the address.
    fn address(&mut self, value: Value, mut access: Access, extra: usize) -> Access {
        if access.stride != 0 {
            access = self.multiply_out(value, access);
        }
        let mut args: Args = self.graph[value].args.clone();
        if args.len() == 2 + extra && self.indices.len() < MOST_INDICES {
            self.indices.push(args[1]);
        }
        while args.len() == 2 + extra {
            let index = &self.graph[args[1]];
            let constant = self.graph.as_constant(index.args.get(1).copied().unwrap_or(args[1]));
            let moved =
                |k: i64| i32::try_from(k.checked_mul(1 << access.scale)?.checked_add(access.offset.into())?).ok();
            match (index.op, constant, constant.and_then(moved)) {
                (Op::Const(_), _, Some(offset)) => {
                    access = Access { offset, scale: 0, ..access };
                    args.remove(1);
                }
                // An int's operand is zero-extended, which is right if it is not negative, or exceeds the sum.
                (Op::Binary(BinaryOp::Add), Some(k), Some(offset))
                    if index.ty == Type::I64 || k < 0 || self.indices.contains(&index.args[0]) =>
                {
                    let is_wide = index.ty == Type::I64;
                    (access.offset, args[1]) = (offset, index.args[0]);
                    if !is_wide {
                        break;
                    }
                }
                (Op::Binary(BinaryOp::Shl), Some(k @ 0..=3), _) if index.ty == Type::I64 && access.scale == 0 => {
                    (access.scale, args[1]) = (k as u8, index.args[0]);
                }
                _ => break,
            }
        }
        self.graph[value].args = args;
        access
    }

    /// Returns whether the store is needed.
    fn store(&mut self, value: Value, access: Access) -> bool {
        let access = self.address(value, access, 1);
        let args = &self.graph[value].args;
        match &mut self.written {
            Some((newest, written)) if *newest == args[0] && args.len() == 2 && access.is_plain() => {
                if self.graph.as_constant(args[1]) == Some(0) && !written.contains(&access.offset) {
                    return false;
                }
                written.push(access.offset);
            }
            written => *written = None,
        }
        self.graph[value].op = Op::Store(access);
        true
    }
}
