//! Integer moves, arithmetic and comparison on x86-64.

use super::encode::{Rm, Vex};
use super::{RAX, RCX, RDX, RSP, X64, cc};
use crate::masm::Width::{W32, W64};
use crate::masm::{Binary, Cond, Masm, Mem, Operand, Order, Reg, Size, Test, Unary, Width};

/// Words below `sp`, which signal handlers leave alone.
const SAVED: Mem = Mem::at(RSP, -8);
const DIVISOR: Mem = Mem::at(RSP, -16);

/// The `/digit` of `cmp` among the arithmetic group.
const COMPARE: u8 = 7;

pub(super) fn group(op: Binary) -> u8 {
    match op {
        Binary::Add => 0,
        Binary::Or => 1,
        Binary::And => 4,
        Binary::Sub => 5,
        Binary::Xor => 6,
        _ => panic!("{op:?} has no two-operand form"),
    }
}

fn small(width: Width, value: i64) -> Option<i32> {
    i32::try_from(width.wrap(value)).ok()
}

impl X64 {
    pub(super) fn op(&mut self, width: Width, opcode: &[u8], reg: u8, rm: impl Into<Rm>) {
        self.buffer.legacy(if width == W64 { 0x48 } else { 0 }, opcode, reg, rm.into());
    }

    /// An instruction whose opcode is even for bytes and odd for all else.
    pub(super) fn sized(&mut self, size: Size, escape: &[u8], opcode: u8, reg: u8, address: Mem) {
        if size.log2() == 1 {
            self.buffer.byte(0x66);
        }
        let rex = [0x40, 0, 0, 0x48][usize::from(size.log2())];
        let opcode = [0x0f, opcode | u8::from(size.log2() != 0)];
        self.buffer.legacy(rex, &opcode[1 - escape.len()..], reg, address.into());
    }

    /// Like `mov`, but leaves the flags alone and does nothing for a register that is in place.
    pub(super) fn copy(&mut self, width: Width, to: Reg, from: Operand) {
        match from {
            Operand::Reg(from) if from == to => {}
            Operand::Reg(from) => self.op(width, &[0x8b], to.0, from),
            Operand::Mem(from) => self.op(width, &[0x8b], to.0, from),
            Operand::Imm(value) if width == W32 || u32::try_from(value).is_ok() => {
                if to.0 >= 8 {
                    self.buffer.byte(0x41);
                }
                self.buffer.byte(0xb8 | to.0 & 7);
                self.buffer.word(value as u32);
            }
            Operand::Imm(value) if small(W64, value).is_some() => {
                self.op(W64, &[0xc7], 0, to);
                self.buffer.word(value as u32);
            }
            Operand::Imm(value) => {
                self.buffer.put(&[0x48 | to.0 >> 3, 0xb8 | to.0 & 7]);
                self.buffer.put(&value.to_le_bytes());
            }
        }
    }

    pub(super) fn in_register(&mut self, width: Width, operand: Operand) -> Reg {
        let Operand::Reg(register) = operand else {
            self.copy(width, RAX, operand);
            return RAX;
        };
        register
    }

    pub(super) fn rm(&mut self, width: Width, operand: Operand) -> Rm {
        match operand {
            Operand::Mem(address) => address.into(),
            _ => self.in_register(width, operand).into(),
        }
    }

    pub(super) fn widen(&mut self, size: Size, to: Reg, from: Rm) {
        let byte = if matches!(from, Rm::Reg(4..8)) { 0x40 } else { 0 };
        let (rex, opcode): (u8, &[u8]) = match size {
            Size::I8 => (byte, &[0x0f, 0xbe]),
            Size::U8 => (byte, &[0x0f, 0xb6]),
            Size::I16 => (0, &[0x0f, 0xbf]),
            Size::U16 => (0, &[0x0f, 0xb7]),
            Size::I32 => (0x48, &[0x63]),
            Size::U32 => (0, &[0x8b]),
            Size::U64 => (0x48, &[0x8b]),
        };
        self.buffer.legacy(rex, opcode, to.0, from);
    }

    /// `to op= from`, for the arithmetic group.
    pub(super) fn arithmetic(&mut self, digit: u8, width: Width, to: Rm, from: Operand) {
        if let Operand::Imm(value) = from
            && let Some(value) = small(width, value)
        {
            return self.with_immediate(width, 0x81, digit, to, value);
        }
        match (to, from) {
            (Rm::Reg(to), Operand::Mem(from)) => self.op(width, &[digit << 3 | 3], to, from),
            _ => {
                let from = self.in_register(width, from);
                self.op(width, &[digit << 3 | 1], from.0, to);
            }
        }
    }

    /// An instruction whose opcode is 2 more with a one-byte immediate.
    fn with_immediate(&mut self, width: Width, opcode: u8, reg: u8, rm: Rm, value: i32) {
        let short = i8::try_from(value).is_ok();
        self.op(width, &[opcode | u8::from(short) << 1], reg, rm);
        if short { self.buffer.byte(value as u8) } else { self.buffer.word(value as u32) }
    }

    pub(super) fn shift(&mut self, digit: u8, width: Width, register: Reg, count: u8) {
        self.op(width, &[0xc1], digit, register);
        self.buffer.byte(count);
    }

    /// An operation of the arithmetic group or a multiplication, which sets the overflow flag.
    pub(super) fn two_address(&mut self, op: Binary, width: Width, to: Reg, a: Reg, b: Operand) {
        if let (Binary::Mul, Operand::Imm(value)) = (op, b)
            && let Some(value) = small(width, value)
        {
            return self.with_immediate(width, 0x69, to.0, a.into(), value);
        }
        let (work, first, second) = match (to != a && b.uses(to), op) {
            (false, _) => (to, a.into(), b),
            (true, Binary::Sub) => (RAX, a.into(), b),
            (true, _) => (to, b, a.into()),
        };
        self.copy(width, work, first);
        if op == Binary::Mul {
            let second = self.rm(width, second);
            self.op(width, &[0x0f, 0xaf], work.0, second);
        } else {
            self.arithmetic(group(op), width, work.into(), second);
        }
        self.copy(width, to, work.into());
    }

    pub(super) fn integer_binary(&mut self, op: Binary, width: Width, to: Reg, a: Reg, b: Operand) {
        use Binary::*;
        let wide = width == W64;
        match (op, b) {
            (Add, Operand::Reg(b)) if to != a && to != b => self.lea(width, to, Mem::indexed(a, b, 0, 0)),
            (Add | Sub, Operand::Imm(value))
                if to != a && small(width, value).is_some_and(|value| value != i32::MIN) =>
            {
                self.lea(width, to, Mem::at(a, if op == Add { value as i32 } else { -(value as i32) }));
            }
            (And, Operand::Imm(0xff)) => self.widen(Size::U8, to, a.into()),
            (And, Operand::Imm(0xffff)) => self.widen(Size::U16, to, a.into()),
            (And, Operand::Imm(0xffff_ffff)) => self.widen(Size::U32, to, a.into()),
            (Add | Sub | Mul | And | Or | Xor, _) => self.two_address(op, width, to, a, b),
            (AndNot, _) => {
                let b = self.in_register(width, b);
                self.buffer.vex(Vex::new(0, 2, 0xf2).wide(wide), false, to.0, b.0, a.into(), None);
            }
            (Shl | Shr | Sar | RotateLeft | RotateRight, Operand::Imm(count)) => {
                let count = if op == RotateLeft { count.wrapping_neg() } else { count };
                match (op, count as u8 & (width.bits() - 1) as u8) {
                    (_, 0) => self.mov(width, to, a.into()),
                    (Shl, 1) => self.lea(width, to, Mem::indexed(a, a, 0, 0)),
                    (RotateLeft | RotateRight, count) => {
                        self.buffer.vex(Vex::new(3, 3, 0xf0).wide(wide), false, to.0, 0, a.into(), Some(count));
                    }
                    (_, count) => {
                        self.copy(width, to, a.into());
                        self.shift([4, 5, 7][op as usize - Shl as usize], width, to, count);
                    }
                }
            }
            (Shl | Shr | Sar, _) => {
                let count = self.in_register(W32, b);
                let prefix = [1, 3, 2][op as usize - Shl as usize];
                self.buffer.vex(Vex::new(prefix, 2, 0xf7).wide(wide), false, to.0, count.0, a.into(), None);
            }
            (RotateLeft | RotateRight, _) => self.borrowing(RCX, to, |this| {
                this.copy(width, RAX, a.into());
                this.copy(W32, RCX, b);
                this.op(width, &[0xd3], u8::from(op == RotateRight), RAX);
                this.copy(width, to, RAX.into());
            }),
            (Div | Rem | UnsignedDiv | UnsignedRem, _) => self.divide(op, width, to, a, b),
            (MulHigh | UnsignedMulHigh, _) if wide => self.borrowing(RDX, to, |this| {
                this.copy(W64, RAX, b);
                this.op(W64, &[0xf7], if op == MulHigh { 5 } else { 4 }, a);
                this.copy(W64, to, RDX.into());
            }),
            (MulHigh | UnsignedMulHigh, _) => {
                let size = if op == MulHigh { Size::I32 } else { Size::U32 };
                let b = self.rm(W32, b);
                self.widen(size, RAX, b);
                self.widen(size, to, a.into());
                self.op(W64, &[0x0f, 0xaf], to.0, RAX);
                self.shift(5, W64, to, 32);
            }
            (Min | Max, _) => {
                let test = Test::int(if op == Min { Cond::Lt } else { Cond::Gt }, width, a, b);
                self.select(test, width, to, a.into(), b);
            }
            (Compare | UnsignedCompare, _) => {
                let (greater, less) = if op == Compare { (cc::GREATER, cc::LESS) } else { (cc::ABOVE, cc::BELOW) };
                self.arithmetic(COMPARE, width, a.into(), b);
                self.set_byte(greater, RAX);
                self.set_byte(less, to);
                self.buffer.legacy(0x40, &[0x2a], RAX.0, to.into());
                self.widen(Size::I8, to, RAX.into());
            }
        }
    }

    pub(super) fn set_byte(&mut self, condition: u8, to: Reg) {
        self.buffer.legacy(if to == RAX { 0 } else { 0x40 }, &[0x0f, 0x90 | condition], 0, to.into());
    }

    /// Runs `body`, which overwrites `register` and leaves its result in `to`.
    fn borrowing(&mut self, register: Reg, to: Reg, body: impl FnOnce(&mut X64)) {
        if to == register {
            return body(self);
        }
        self.store(Size::U64, Order::Plain, SAVED, register.into());
        body(self);
        self.copy(W64, register, SAVED.into());
    }

    fn divide(&mut self, op: Binary, width: Width, to: Reg, a: Reg, b: Operand) {
        let divisor = if b.uses(RDX) || matches!(b, Operand::Imm(_)) {
            self.store(width.size(), Order::Plain, DIVISOR, b);
            DIVISOR.into()
        } else {
            self.rm(width, b)
        };
        let signed = matches!(op, Binary::Div | Binary::Rem);
        let result = if matches!(op, Binary::Div | Binary::UnsignedDiv) { RAX } else { RDX };
        self.borrowing(RDX, to, |this| {
            let done = this.buffer.label();
            this.copy(width, RAX, a.into());
            // The instruction faults on `MIN / -1`, so division by -1 is done by hand.
            if signed && !matches!(b, Operand::Imm(value) if width.wrap(value) != -1) {
                let ordinary = this.buffer.label();
                this.arithmetic(COMPARE, width, divisor, Operand::Imm(-1));
                this.buffer.x64_jump(Some(cc::NOT_EQUAL), ordinary);
                if result == RAX {
                    this.op(width, &[0xf7], 3, RAX)
                } else {
                    this.mov(W32, RDX, Operand::Imm(0))
                }
                this.jump(done);
                this.buffer.bind(ordinary);
            }
            match (signed, width) {
                (true, W32) => this.buffer.byte(0x99),
                (true, W64) => this.buffer.put(&[0x48, 0x99]),
                (false, _) => this.mov(W32, RDX, Operand::Imm(0)),
            }
            this.op(width, &[0xf7], if signed { 7 } else { 6 }, divisor);
            this.buffer.bind(done);
            this.copy(width, to, result.into());
        });
    }

    pub(super) fn integer_unary(&mut self, op: Unary, width: Width, to: Reg, from: Reg) {
        match op {
            Unary::Neg | Unary::Not => {
                self.copy(width, to, from.into());
                self.op(width, &[0xf7], if op == Unary::Neg { 3 } else { 2 }, to);
            }
            Unary::Abs => {
                self.copy(width, RAX, from.into());
                self.copy(width, to, from.into());
                self.op(width, &[0xf7], 3, RAX);
                self.op(width, &[0x0f, 0x40 | cc::NOT_SIGN], to.0, RAX);
            }
            Unary::LeadingZeros | Unary::TrailingZeros | Unary::BitCount => {
                self.buffer.byte(0xf3);
                self.op(width, &[0x0f, [0xbd, 0xbc, 0xb8][op as usize - Unary::LeadingZeros as usize]], to.0, from);
            }
            Unary::ReverseBytes => {
                self.copy(width, to, from.into());
                self.buffer.put(&[0x40 | u8::from(width == W64) << 3 | to.0 >> 3, 0x0f, 0xc8 | to.0 & 7]);
            }
        }
    }

    /// Sets the flags, and gives the condition code that then stands for `test`.
    pub(super) fn flags(&mut self, test: Test) -> u8 {
        match test {
            Test::Int(cond, width, a @ Operand::Imm(_), b @ Operand::Imm(_)) => {
                self.store(width.size(), Order::Plain, SAVED, a);
                self.flags(Test::Int(cond, width, SAVED.into(), b))
            }
            Test::Int(cond, width, a @ Operand::Imm(_), b) => self.flags(Test::Int(cond.swapped(), width, b, a)),
            Test::Int(cond, width, a, b) => {
                if let (Operand::Reg(a), Operand::Imm(0)) = (a, b) {
                    self.op(width, &[0x85], a.0, a);
                } else {
                    let a = self.rm(width, a);
                    self.arithmetic(COMPARE, width, a, b);
                }
                [4, 5, 12, 13, 15, 14, 2, 3, 7, 6][cond as usize]
            }
            Test::AnyBits(..) => self.flags(test.negated()) ^ 1,
            Test::NoBits(width, a @ Operand::Imm(_), b @ (Operand::Reg(_) | Operand::Mem(_))) => {
                self.flags(Test::NoBits(width, b, a))
            }
            Test::NoBits(width, Operand::Imm(a), Operand::Imm(b)) => self.flags(Test::zero(width, a & b)),
            Test::NoBits(width, a, b) => {
                let a = self.rm(width, a);
                match b {
                    Operand::Imm(mask @ 0..=0xff) => {
                        self.buffer.legacy(if matches!(a, Rm::Reg(4..8)) { 0x40 } else { 0 }, &[0xf6], 0, a);
                        self.buffer.byte(mask as u8);
                    }
                    Operand::Imm(mask) if small(width, mask).is_some() => {
                        self.op(width, &[0xf7], 0, a);
                        self.buffer.word(mask as u32);
                    }
                    _ => {
                        let b = self.in_register(width, b);
                        self.op(width, &[0x85], b.0, a);
                    }
                }
                cc::EQUAL
            }
            Test::Float(cond, precision, a, b) => self.float_flags(cond, precision, a, b),
        }
    }
}
