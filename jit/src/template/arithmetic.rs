//! The templates for arithmetic, conversion and comparison.

use vela_classfile::bytecode::{BinaryOp, Condition};
use vela_classfile::{BasicType, Kind};
use vela_gc::layout::class;

use super::stack::Value;
use super::{Template, Tier, width};
use crate::abi::RuntimeCall;
use crate::masm::{
    Binary, Callee, Cond, FBinary, FOperand, FReg, FUnary, Operand, Precision, Size, Test, Unary, Width,
};
use crate::snippets;

extern "C" fn float_remainder(a: f32, b: f32) -> f32 {
    a % b
}

extern "C" fn double_remainder(a: f64, b: f64) -> f64 {
    a % b
}

pub(super) fn precision(kind: Kind) -> Precision {
    if kind == Kind::Float { Precision::Single } else { Precision::Double }
}

impl<'a, T: Tier<'a>> Template<'a, T> {
    fn pop_float_register(&mut self, kind: Kind) -> FReg {
        match self.pop_float(kind) {
            FOperand::Reg(register) => register,
            operand => {
                let register = self.float_temp();
                self.m.fmov(precision(kind), register, operand);
                register
            }
        }
    }

    pub(super) fn binary(&mut self, op: BinaryOp, kind: Kind) {
        use Binary::*;
        if kind.is_floating() {
            return self.float_binary(op, kind);
        }
        let right = self.pop(if op.is_shift() { Kind::Int } else { kind });
        let left = self.pop_register(kind);
        if matches!(op, BinaryOp::Div | BinaryOp::Rem) && !matches!(right, Operand::Imm(1..0x8000_0000)) {
            let zero = self.throw(RuntimeCall::ThrowDivisionByZero, &[]);
            self.m.branch(Test::zero(width(kind), right), zero);
        }
        let (op, result) = ([Add, Sub, Mul, Div, Rem, Shl, Sar, Shr, And, Or, Xor][op as usize], self.push_temp(kind));
        self.m.binary(op, width(kind), result, left, right);
    }

    fn float_binary(&mut self, op: BinaryOp, kind: Kind) {
        let Some(&op) = [FBinary::Add, FBinary::Sub, FBinary::Mul, FBinary::Div].get(op as usize) else {
            return self.remainder(kind);
        };
        let (right, left) = (self.pop_float(kind), self.pop_float_register(kind));
        // The left operand's register may be shared with another entry, so the result takes its own.
        let result = self.push_float_temp(kind);
        self.m.fbinary(op, precision(kind), result, left, right);
    }

    fn remainder(&mut self, kind: Kind) {
        let registers = self.m.registers();
        self.spill_registers();
        for &argument in registers.float_arguments[..2].iter().rev() {
            let value = self.pop_float(kind);
            self.m.fmov(precision(kind), argument, value);
        }
        let function = if kind == Kind::Float { float_remainder as *const () } else { double_remainder as *const () };
        self.m.call_c(Callee::Far(function as usize), None);
        self.push(kind, Value::FReg(registers.float_result));
    }

    pub(super) fn negate(&mut self, kind: Kind) {
        if kind.is_floating() {
            let (value, result) = (self.pop_float_register(kind), self.push_float_temp(kind));
            self.m.funary(FUnary::Neg, precision(kind), result, value);
        } else {
            let (value, result) = (self.pop_register(kind), self.push_temp(kind));
            self.m.unary(Unary::Neg, width(kind), result, value);
        }
    }

    pub(super) fn convert(&mut self, from: Kind, ty: BasicType) {
        let to = ty.kind().expect("nothing converts to void");
        match (from.is_floating(), to.is_floating()) {
            (true, true) => {
                let (value, result) = (self.pop_float_register(from), self.push_float_temp(to));
                self.m.funary(FUnary::Convert, precision(from), result, value);
            }
            (true, false) => {
                let (value, result) = (self.pop_float_register(from), self.push_temp(to));
                self.m.float_to_int(width(to), result, precision(from), value);
            }
            (false, true) => {
                let (value, result) = (self.pop_register(from), self.push_float_temp(to));
                self.m.int_to_float(precision(to), result, width(from), value);
            }
            (false, false) => {
                let (value, result) = (self.pop_register(from), self.push_temp(to));
                match to {
                    Kind::Long => self.m.extend(Size::I32, result, value),
                    _ => snippets::narrow(&mut *self.m, ty, result, value),
                }
            }
        }
    }

    pub(super) fn compare(&mut self, kind: Kind, unordered: i8) {
        if kind.is_floating() {
            let (right, left) = (self.pop_float_register(kind), self.pop_float_register(kind));
            let result = self.push_temp(Kind::Int);
            self.m.fcompare(precision(kind), result, left, right, unordered.into());
        } else {
            let (right, left, result) = (self.pop(kind), self.pop_register(kind), self.push_temp(Kind::Int));
            self.m.op64(Binary::Compare, result, left, right);
        }
    }

    /// `if_acmpeq` and `if_acmpne`.
    pub(super) fn branch_if_same(&mut self, condition: Condition, target: u32) {
        self.synchronize_below(2);
        let unsaved = self.stack.unsaved();
        let (right, left, same) = (self.pop(Kind::Reference), self.pop_register(Kind::Reference), self.temp());
        self.fast_or_detour(unsaved, (RuntimeCall::AreSame, &[left.into(), right]), Some(same), |t, slow| {
            let (done, m) = (t.m.label(), &mut *t.m);
            m.set(Test::int(Cond::Eq, Width::W64, left, right), same);
            m.branch(Test::zero(Width::W64, left), done);
            m.branch(snippets::has_class_bit(left, class::VALUE), slow);
            m.bind(done);
        });
        let test = Test::nonzero(Width::W32, same);
        T::branch(self, Some(if condition == Condition::Eq { test } else { test.negated() }), target);
    }

    pub(super) fn branch_if(&mut self, condition: Condition, kind: Kind, right: Operand, target: u32) {
        let cond = [Cond::Eq, Cond::Ne, Cond::Lt, Cond::Ge, Cond::Gt, Cond::Le][condition as usize];
        let left = self.pop(kind);
        T::branch(self, Some(Test::Int(cond, width(kind), left, right)), target);
    }
}
