//! Scalar floating point on x86-64, in VEX encodings.

use super::encode::{Rm, Vex};
use super::{RAX, X64, XMM15, cc};
use crate::masm::{FBinary, FCond, FOperand, FReg, FUnary, Masm, Operand, Precision, Reg, Size, Test, Width};

/// The `ss` or `sd` form of an opcode.
pub(super) fn scalar(precision: Precision, opcode: u8) -> Vex {
    Vex::new(2 + precision as u8, 1, opcode)
}

/// The `ps` or `pd` form.
fn packed(precision: Precision, opcode: u8) -> Vex {
    Vex::new(precision as u8, 1, opcode)
}

const AND: u8 = 0x54;
const OR: u8 = 0x56;
const XOR: u8 = 0x57;

impl X64 {
    pub(super) fn avx(&mut self, op: Vex, to: u8, a: u8, b: impl Into<Rm>) {
        self.buffer.vex(op, false, to, a, b.into(), None);
    }

    fn float_rm(&mut self, operand: FOperand) -> Rm {
        match operand {
            FOperand::Reg(register) => register.into(),
            FOperand::Mem(address) => address.into(),
            FOperand::Bits(bits) => Rm::Constant(self.buffer.constant(&bits.to_le_bytes())),
        }
    }

    fn float_register(&mut self, precision: Precision, operand: FOperand) -> FReg {
        let FOperand::Reg(register) = operand else {
            self.float_move(precision, XMM15, operand);
            return XMM15;
        };
        register
    }

    pub(super) fn float_move(&mut self, precision: Precision, to: FReg, from: FOperand) {
        match from {
            FOperand::Reg(from) if from == to => {}
            FOperand::Reg(from) => self.avx(packed(Precision::Single, 0x28), to.0, 0, from),
            FOperand::Bits(0) => self.avx(packed(Precision::Single, XOR), to.0, to.0, to),
            _ => {
                let from = self.float_rm(from);
                self.avx(scalar(precision, 0x10), to.0, 0, from);
            }
        }
    }

    fn unordered_compare(&mut self, precision: Precision, a: FReg, b: FOperand) {
        let b = self.float_rm(b);
        self.avx(packed(precision, 0x2e), a.0, 0, b);
    }

    /// All ones in the float scratch register if the comparison holds, else zero.
    fn compare_to_mask(&mut self, cond: FCond, precision: Precision, a: FReg, b: FOperand) {
        let predicate = [0, 1, 2, 14, 13, 4, 5, 6, 10, 9][cond as usize];
        let b = self.float_rm(b);
        self.buffer.vex(scalar(precision, 0xc2), false, XMM15.0, a.0, b, Some(predicate));
    }

    pub(super) fn float_flags(&mut self, cond: FCond, precision: Precision, a: FReg, b: FOperand) -> u8 {
        match cond {
            FCond::Eq => {
                self.compare_to_mask(cond, precision, a, b);
                self.float_to_bits(Precision::Single, RAX, XMM15);
                self.flags(Test::nonzero(Width::W32, RAX))
            }
            FCond::Gt | FCond::Ge => {
                self.unordered_compare(precision, a, b);
                if cond == FCond::Gt { cc::ABOVE } else { cc::BELOW ^ 1 }
            }
            FCond::Lt | FCond::Le => {
                let b = self.float_register(precision, b);
                self.float_flags(if cond == FCond::Lt { FCond::Gt } else { FCond::Ge }, precision, b, a.into())
            }
            _ => self.float_flags(cond.negated(), precision, a, b) ^ 1,
        }
    }

    pub(super) fn float_binary(&mut self, op: FBinary, precision: Precision, to: FReg, a: FReg, b: FOperand) {
        let opcode = scalar(precision, [0x58, 0x5c, 0x59, 0x5e, 0x5d, 0x5f][op as usize]);
        if !matches!(op, FBinary::Min | FBinary::Max) {
            let b = self.float_rm(b);
            return self.avx(opcode, to.0, a.0, b);
        }
        // The instructions give their second operand for NaN and for zeros, so equal and unordered go aside.
        let b = self.float_register(precision, b);
        let [ordinary, nan, done] = [(); 3].map(|()| self.buffer.label());
        self.unordered_compare(precision, a, b.into());
        self.buffer.x64_jump(Some(cc::NOT_EQUAL), ordinary);
        self.buffer.x64_jump(Some(cc::PARITY), nan);
        self.avx(packed(precision, if op == FBinary::Min { OR } else { AND }), to.0, a.0, b);
        self.jump(done);
        self.buffer.bind(nan);
        self.avx(scalar(precision, 0x58), to.0, a.0, b);
        self.jump(done);
        self.buffer.bind(ordinary);
        self.avx(opcode, to.0, a.0, b);
        self.buffer.bind(done);
    }

    pub(super) fn float_unary(&mut self, op: FUnary, precision: Precision, to: FReg, from: FReg) {
        match op {
            FUnary::Neg | FUnary::Abs => {
                let sign = 1u128 << (precision.width().bits() - 1);
                let (opcode, mask) = if op == FUnary::Neg { (XOR, sign) } else { (AND, sign - 1) };
                let mask = self.buffer.constant(&mask.to_le_bytes());
                self.avx(packed(precision, opcode), to.0, from.0, Rm::Constant(mask));
            }
            FUnary::Sqrt => self.avx(scalar(precision, 0x51), to.0, from.0, from),
            FUnary::Convert => self.avx(scalar(precision, 0x5a), to.0, from.0, from),
            FUnary::Floor | FUnary::Ceil | FUnary::Rint => {
                let mode = [9, 10, 8][op as usize - FUnary::Floor as usize];
                self.buffer.vex(Vex::new(1, 3, 0x0a + precision as u8), false, to.0, from.0, from.into(), Some(mode));
            }
        }
    }

    pub(super) fn fused_multiply_add(&mut self, precision: Precision, to: FReg, a: FReg, b: FReg, c: FReg) {
        let form = |opcode| Vex::new(1, 2, opcode).wide(precision == Precision::Double);
        if to == a || to == b {
            self.avx(form(0xa9), to.0, if to == a { b.0 } else { a.0 }, c);
        } else {
            self.float_move(precision, to, c.into());
            self.avx(form(0xb9), to.0, a.0, b);
        }
    }

    pub(super) fn three_way(&mut self, precision: Precision, to: Reg, a: FReg, b: FReg, unordered: i32) {
        let (a, b) = if unordered < 0 { (a, b) } else { (b, a) };
        self.mov(Width::W32, to, Operand::Imm(0));
        self.unordered_compare(precision, a, b.into());
        self.set_byte(cc::ABOVE, to);
        self.arithmetic(3, Width::W32, to.into(), Operand::Imm(0));
        if unordered > 0 {
            self.op(Width::W32, &[0xf7], 3, to);
        }
    }

    pub(super) fn truncate(&mut self, width: Width, to: Reg, precision: Precision, from: FReg) {
        let done = self.buffer.label();
        self.avx(scalar(precision, 0x2c).wide(width == Width::W64), to.0, 0, from);
        // The instruction gives MIN for all that it cannot convert, and only MIN overflows when 1 is taken away.
        self.arithmetic(7, width, to.into(), Operand::Imm(1));
        self.buffer.x64_jump(Some(cc::OVERFLOW ^ 1), done);
        self.mov(Width::W32, to, Operand::Imm(0));
        self.unordered_compare(precision, from, from.into());
        self.buffer.x64_jump(Some(cc::PARITY), done);
        self.float_to_bits(precision, to, from);
        if precision == Precision::Single {
            self.widen(Size::I32, to, to.into());
        }
        self.shift(7, Width::W64, to, 63);
        self.arithmetic(6, width, to.into(), Operand::Imm(i64::MAX >> (64 - width.bits())));
        self.buffer.bind(done);
    }

    pub(super) fn float_select(&mut self, test: Test, precision: Precision, to: FReg, then: FReg, otherwise: FReg) {
        if let Test::Float(cond, compared, a, b) = test
            && (compared == precision || compared == Precision::Double)
        {
            self.compare_to_mask(cond, compared, a, b);
            let blend = Vex::new(1, 3, 0x4a + precision as u8);
            return self.buffer.vex(blend, false, to.0, otherwise.0, then.into(), Some(XMM15.0 << 4));
        }
        let (test, then, otherwise) =
            if to == otherwise { (test.negated(), otherwise, then) } else { (test, then, otherwise) };
        let (condition, done) = (self.flags(test), self.buffer.label());
        self.float_move(precision, to, then.into());
        self.buffer.x64_jump(Some(condition), done);
        self.float_move(precision, to, otherwise.into());
        self.buffer.bind(done);
    }
}
