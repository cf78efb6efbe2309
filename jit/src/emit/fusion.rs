//! Steps that take one instruction together: a null check made by the fault of the access after it, a load made by the
//! comparison that alone uses it, and on x86 an update of memory.

use vela_classfile::BasicType;

use super::Emitter;
use crate::compiled::NULL_PAGE_BYTES;
use crate::ir::{BinaryOp, Cond, Op, Order, Type};
use crate::masm::Mem;
use crate::regalloc::{Instruction, Place, Step};
use crate::target::Cpu;

/// How many steps may lie between a null check and its access.
const REACH: usize = 3;

impl Emitter<'_> {
    /// The index among `rest` of an access whose fault can stand for the guard.
    pub(super) fn faulting_access(&self, guard: &Instruction, rest: &[Step]) -> Option<usize> {
        let (graph, test) = (self.graph, &self.graph[guard.value]);
        let Op::Guard(Cond::Ne, _) = test.op else { return None };
        graph.as_constant(test.args[1]).filter(|_| graph[test.args[0]].ty == Type::Ref)?;
        let is_needed = |place: Place| guard.state.contains(&place) || guard.references.contains(&place);
        for (index, step) in rest.iter().enumerate().take(REACH + 1) {
            let step = match step {
                Step::Move { to, .. } if is_needed(*to) => return None,
                Step::Move { .. } => continue,
                Step::Node(step) => step,
            };
            let node = &graph[step.value];
            let offset = match (node.op, node.args.len()) {
                (Op::ClassOf | Op::Length | Op::PlainIndex(_), _) => Some(0),
                (Op::Load(access), 1) | (Op::Store(access), 2) => u32::try_from(access.offset).ok(),
                _ => None,
            };
            if step.temps.iter().any(|&temp| is_needed(Place::Integer(temp))) {
                return None;
            }
            if node.args.first() == Some(&test.args[0]) && offset.is_some_and(|offset| offset < NULL_PAGE_BYTES - 8) {
                return Some(index);
            }
            if !node.op.is_speculable() || step.result.is_some_and(is_needed) {
                return None;
            }
        }
        None
    }

    /// Emits the first three steps as one, if they load an integer, change it and store it back.
    pub(super) fn update_in_place(&mut self, steps: &[Step]) -> bool {
        use BinaryOp::*;
        let [Step::Node(load), Step::Node(change), Step::Node(store), ..] = steps else { return false };
        let [loaded, changed, stored] = [load, change, store].map(|step| &self.graph[step.value]);
        let (Op::Load(access), Op::Binary(op @ (Add | Sub | And | Or | Xor))) = (loaded.op, changed.op) else {
            return false;
        };
        let fuses = self.m.target().cpu == Cpu::X64
            && matches!(access.ty, BasicType::Int | BasicType::Long)
            && access.is_plain()
            && stored.op == Op::Store(access)
            && stored.args.split_last() == Some((&change.value, &loaded.args[..]))
            && changed.args[0] == load.value
            && (self.uses[load.value], self.uses[change.value]) == (1, 1)
            && matches!(change.args[1], Place::Integer(_) | Place::Constant(_));
        if fuses {
            let (address, operand) = (super::memory::address(access, &load.args), self.operand(change.args[1]));
            self.m.update(super::scalar::integer_binary(op), super::width(loaded.ty), address, operand);
        }
        fuses
    }

    /// The address of the load, if the next step can compare what is there.
    pub(super) fn fused_load(&self, load: &Instruction, next: Option<&Step>) -> Option<Mem> {
        let (Some(Step::Node(next)), node) = (next, &self.graph[load.value]) else { return None };
        let user = &self.graph[next.value];
        let (Op::If(cond) | Op::Guard(cond, _)) = user.op else { return None };
        if cond.is_subtype_test() || self.uses[load.value] != 1 || !user.args.contains(&load.value) {
            return None;
        }
        match node.op {
            Op::ClassOf => Some(Mem::at(load.args[0].reg(), vela_gc::layout::CLASS_OFFSET)),
            Op::Length => Some(Mem::at(load.args[0].reg(), vela_gc::layout::LENGTH_OFFSET)),
            Op::Load(access)
                if matches!(access.ty, BasicType::Int | BasicType::Long) && access.order == Order::Plain =>
            {
                node.ty.is_integer().then(|| super::memory::address(access, &load.args))
            }
            _ => None,
        }
    }
}
