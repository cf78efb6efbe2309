//! Arithmetic, tests and selections.

use super::{Emitter, precision, width};
use crate::abi::ClassId;
use crate::ir::{BinaryOp, Cond, Op, Type, UnaryOp};
use crate::masm::{self, Binary, FBinary, FCond, FUnary, Label, Size, Test, Unary};
use crate::regalloc::{Instruction, Place};
use crate::snippets::{self, Wanted};

pub(super) fn integer_binary(op: BinaryOp) -> Binary {
    match op {
        BinaryOp::Add => Binary::Add,
        BinaryOp::Sub => Binary::Sub,
        BinaryOp::Mul => Binary::Mul,
        BinaryOp::Div => Binary::Div,
        BinaryOp::Rem => Binary::Rem,
        BinaryOp::MulHigh => Binary::MulHigh,
        BinaryOp::UnsignedMulHigh => Binary::UnsignedMulHigh,
        BinaryOp::And => Binary::And,
        BinaryOp::Or => Binary::Or,
        BinaryOp::Xor => Binary::Xor,
        BinaryOp::Shl => Binary::Shl,
        BinaryOp::Shr => Binary::Sar,
        BinaryOp::Ushr => Binary::Shr,
        BinaryOp::RotateRight => Binary::RotateRight,
        BinaryOp::Min => Binary::Min,
        BinaryOp::Max => Binary::Max,
    }
}

fn float_binary(op: BinaryOp) -> FBinary {
    match op {
        BinaryOp::Add => FBinary::Add,
        BinaryOp::Sub => FBinary::Sub,
        BinaryOp::Mul => FBinary::Mul,
        BinaryOp::Div => FBinary::Div,
        BinaryOp::Min => FBinary::Min,
        BinaryOp::Max => FBinary::Max,
        _ => unreachable!("{op:?} is for integers"),
    }
}

/// A comparison's meaning for integers and for floats.
fn comparisons(cond: Cond) -> (masm::Cond, FCond) {
    match cond {
        Cond::Eq => (masm::Cond::Eq, FCond::Eq),
        Cond::Ne => (masm::Cond::Ne, FCond::Ne),
        Cond::Lt => (masm::Cond::Lt, FCond::Lt),
        Cond::Le => (masm::Cond::Le, FCond::Le),
        Cond::Gt => (masm::Cond::Gt, FCond::Gt),
        Cond::Ge => (masm::Cond::Ge, FCond::Ge),
        Cond::Below => (masm::Cond::Below, FCond::NotGe),
        Cond::BelowEq => (masm::Cond::BelowEq, FCond::NotGt),
        Cond::Above => (masm::Cond::Above, FCond::NotLe),
        Cond::AboveEq => (masm::Cond::AboveEq, FCond::NotLt),
        _ => unreachable!("{cond:?} is not a comparison"),
    }
}

impl Emitter<'_> {
    fn test(&self, cond: Cond, step: &Instruction) -> Test {
        let (ty, a, b) = (self.graph[self.graph[step.value].args[0]].ty, step.args[0], step.args[1]);
        let operand = |index: usize| match self.fused {
            Some((load, address)) if self.graph[step.value].args[index] == load => address.into(),
            _ => self.operand(step.args[index]),
        };
        match cond {
            _ if ty.is_float() => Test::Float(comparisons(cond).1, precision(ty), a.freg(), self.float_operand(b)),
            Cond::NoBits => Test::NoBits(width(ty), operand(0), operand(1)),
            Cond::AnyBits => Test::AnyBits(width(ty), operand(0), operand(1)),
            _ => Test::Int(comparisons(cond).0, width(ty), operand(0), operand(1)),
        }
    }

    pub(super) fn known_class(&self, id: ClassId) -> Wanted {
        let info = self.runtime.class(id);
        Wanted::Known { id, depth: info.depth, hash: info.hash }
    }

    /// Falls through if the test of the step's first two operands holds.
    pub(super) fn branch_unless(&mut self, cond: Cond, step: &Instruction, failed: Label) {
        if !cond.is_subtype_test() {
            return self.m.branch(self.test(cond, step).negated(), failed);
        }
        let wanted = match step.args[1] {
            Place::Constant(class) => self.known_class(self.graph.as_class(class).expect("a class id")),
            place => Wanted::Reg(place.reg()),
        };
        match cond {
            Cond::Subtype => snippets::check_subtype(self.m, step.args[0].reg(), wanted, step.temps[0], failed),
            _ => {
                let unrelated = self.m.label();
                snippets::check_subtype(self.m, step.args[0].reg(), wanted, step.temps[0], unrelated);
                self.m.jump(failed);
                self.m.bind(unrelated);
            }
        }
    }

    pub(super) fn scalar(&mut self, step: &Instruction) {
        let node = &self.graph[step.value];
        let (ty, from, to, args) = (node.ty, self.graph[node.args[0]].ty, step.target(), &step.args);
        match node.op {
            Op::Unary(op) => self.unary(op, (to, ty), (args[0], from)),
            Op::Binary(op) if ty.is_float() => {
                self.m.fbinary(float_binary(op), precision(ty), to.freg(), args[0].freg(), self.float_operand(args[1]));
            }
            Op::Binary(BinaryOp::Xor) if self.graph.as_constant(node.args[1]) == Some(-1) => {
                self.m.unary(Unary::Not, width(ty), to.reg(), args[0].reg());
            }
            Op::Binary(op) => {
                self.m.binary(integer_binary(op), width(ty), to.reg(), args[0].reg(), self.operand(args[1]))
            }
            Op::Fma => self.m.fma(precision(ty), to.freg(), args[0].freg(), args[1].freg(), args[2].freg()),
            Op::AddShifted(shift) | Op::SubShifted(shift) => {
                let op = if node.op == Op::AddShifted(shift) { Binary::Add } else { Binary::Sub };
                self.m.shifted(op, width(ty), to.reg(), args[0].reg(), args[1].reg(), shift)
            }
            Op::Compare(unordered) if from.is_float() => {
                self.m.fcompare(precision(from), to.reg(), args[0].freg(), args[1].freg(), unordered.into());
            }
            Op::Compare(_) => {
                self.m.binary(Binary::Compare, width(from), to.reg(), args[0].reg(), self.operand(args[1]))
            }
            Op::Select(cond) => self.select(cond, step),
            op => unreachable!("{op:?} is not arithmetic"),
        }
    }

    fn select(&mut self, cond: Cond, step: &Instruction) {
        let node = &self.graph[step.value];
        let (ty, to, yes, no) = (node.ty, step.target(), step.args[2], step.args[3]);
        if cond.is_subtype_test() {
            let (done, [if_subtype, otherwise]) =
                (self.m.label(), if cond == Cond::Subtype { [yes, no] } else { [no, yes] });
            self.copy(to, otherwise, ty);
            self.branch_unless(Cond::Subtype, step, done);
            self.copy(to, if_subtype, ty);
            return self.m.bind(done);
        }
        let test = self.test(cond, step);
        match [2, 3].map(|index| self.graph.as_constant(node.args[index])) {
            _ if ty.is_float() => self.m.fselect(test, precision(ty), to.freg(), yes.freg(), no.freg()),
            [Some(1), Some(0)] => self.m.set(test, to.reg()),
            [Some(0), Some(1)] => self.m.set(test.negated(), to.reg()),
            _ => self.m.select(test, width(ty), to.reg(), self.operand(yes), self.operand(no)),
        }
    }

    fn unary(&mut self, op: UnaryOp, (to, ty): (Place, Type), (from, from_ty): (Place, Type)) {
        let m = &mut *self.m;
        let integer = |m: &mut dyn masm::Masm, op| m.unary(op, width(from_ty), to.reg(), from.reg());
        let float = |m: &mut dyn masm::Masm, op| m.funary(op, precision(from_ty), to.freg(), from.freg());
        match (op, from_ty.is_float(), ty.is_float()) {
            (UnaryOp::Convert, true, true) => float(m, FUnary::Convert),
            (UnaryOp::Convert, true, false) => m.float_to_int(width(ty), to.reg(), precision(from_ty), from.freg()),
            (UnaryOp::Convert, false, true) => m.int_to_float(precision(ty), to.freg(), width(from_ty), from.reg()),
            (UnaryOp::Convert, ..) if ty == Type::I64 => m.extend(Size::I32, to.reg(), from.reg()),
            (UnaryOp::Convert | UnaryOp::ZeroExtend, ..) => m.mov32(to.reg(), from.reg()),
            (UnaryOp::Reinterpret, true, _) => m.float_to_bits(precision(from_ty), to.reg(), from.freg()),
            (UnaryOp::Reinterpret, false, _) => m.bits_to_float(precision(ty), to.freg(), from.reg()),
            (UnaryOp::Neg, true, _) => float(m, FUnary::Neg),
            (UnaryOp::Abs, true, _) => float(m, FUnary::Abs),
            (UnaryOp::Sqrt, ..) => float(m, FUnary::Sqrt),
            (UnaryOp::Floor, ..) => float(m, FUnary::Floor),
            (UnaryOp::Ceil, ..) => float(m, FUnary::Ceil),
            (UnaryOp::Rint, ..) => float(m, FUnary::Rint),
            (UnaryOp::Neg, ..) => integer(m, Unary::Neg),
            (UnaryOp::Abs, ..) => integer(m, Unary::Abs),
            (UnaryOp::LeadingZeros, ..) => integer(m, Unary::LeadingZeros),
            (UnaryOp::TrailingZeros, ..) => integer(m, Unary::TrailingZeros),
            (UnaryOp::BitCount, ..) => integer(m, Unary::BitCount),
            (UnaryOp::ReverseBytes, ..) => integer(m, Unary::ReverseBytes),
            (UnaryOp::ToByte, ..) => m.extend(Size::I8, to.reg(), from.reg()),
            (UnaryOp::ToShort, ..) => m.extend(Size::I16, to.reg(), from.reg()),
        }
    }
}
