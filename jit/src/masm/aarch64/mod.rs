//! The assembler for AArch64. Addresses are formed in `x16` and values in `x17`; `x30` always keeps its value.

pub(crate) mod encode;

use self::encode::{ADD, FLAGS, SUB, Transfer, ftype, sf};
use super::Width::{W32, W64};
use super::buffer::Patch;
use super::*;

const X16: u8 = 16;
const X17: u8 = 17;
const LR: Reg = Reg(30);
const SP: u8 = 31;
const ZR: u8 = 31;
const V31: FReg = FReg(31);

/// Condition codes. Flipping the low bit negates one.
pub(crate) mod cc {
    pub const EQ: u32 = 0;
    pub const NE: u32 = 1;
    pub const LO: u32 = 3;
    pub const MI: u32 = 4;
    pub const VS: u32 = 6;
    pub const LT: u32 = 11;
}

const CSEL: u32 = 0x1a80_0000;
const CSINC: u32 = 0x1a80_0400;
const CSNEG: u32 = 0x5a80_0400;
const MUL: u32 = 0x1b00_7c00;
const SMULL: u32 = 0x9b20_7c00;
const SMULH: u32 = 0x9b40_7c00;
const LDAXR: u32 = 0x085f_fc00;
const STLXR: u32 = 0x0800_fc00;
const CBNZ: u32 = 0x3500_0000;

pub struct Aarch64 {
    target: Target,
    buffer: Buffer,
}

impl Aarch64 {
    pub fn new(target: Target) -> Aarch64 {
        Aarch64 { target, buffer: Buffer::new(target.cpu) }
    }

    fn branch_if(&mut self, condition: u32, label: Label) {
        self.buffer.aarch64_branch(0x5400_0000 | condition, 19, label);
    }

    /// -1 if `less`, else 0 if equal, else 1.
    fn sign_of_flags(&mut self, to: Reg, less: u32) {
        self.put(CSINC | cc::EQ << 12, to.0, ZR, ZR);
        self.put(CSNEG | (less ^ 1) << 12, to.0, to.0, to.0);
    }

    fn shift(&mut self, op: Binary, width: Width, to: u8, a: u8, count: Operand) {
        let top = width.bits() - 1;
        let Operand::Imm(count) = count else {
            let mut count = self.source(W32, count, X17);
            if op == Binary::RotateLeft {
                self.put(0x4b00_0000, X17, ZR, count);
                count = X17;
            }
            let kind = (op as u32 - Binary::Shl as u32).min(3);
            return self.put(sf(width) | 0x1ac0_2000 | kind << 10, to, a, count);
        };
        let (right, left) = (count as u32 & top, count.wrapping_neg() as u32 & top);
        match op {
            Binary::Shl => self.bit_field(false, width, to, a, left, top - right),
            Binary::Shr | Binary::Sar => self.bit_field(op == Binary::Sar, width, to, a, right, top),
            _ => {
                let count = if op == Binary::RotateLeft { left } else { right };
                self.put(sf(width) | 0x1380_0000 | (width as u32) << 22 | count << 10, to, a, a);
            }
        }
    }

    fn go(&mut self, link: bool, callee: Callee) {
        let target = match callee {
            Callee::Label(label) => {
                self.buffer.patch(Patch::Branch26, label);
                return self.buffer.word(0x1400_0000 | u32::from(link) << 31);
            }
            Callee::Code(address) => address.into(),
            Callee::Far(address) => Operand::Imm(address as i64),
            Callee::Reg(register) => register.into(),
            Callee::Mem(address) => address.into(),
        };
        let target = self.source(W64, target, X16);
        self.put(0xd61f_0000 | u32::from(link) << 21, 0, target, 0);
    }

    /// Runs `body` with the link register as a third scratch register. The flags outlive it.
    fn borrowing_link(&mut self, body: impl FnOnce(&mut Aarch64)) {
        self.bits_to_float(Precision::Double, V31, LR);
        body(self);
        self.float_to_bits(Precision::Double, LR, V31);
    }

    /// Leaves the old value in `x17`, and the flags equal if the swap was made.
    fn exchange_if(&mut self, size: Size, address: Mem, expected: Operand, new: Reg) {
        let width = if size == Size::U64 { W64 } else { W32 };
        let Operand::Reg(expected) = expected else {
            return self.borrowing_link(|this| {
                this.mov(width, LR, expected);
                this.exchange_if(size, address, LR.into(), new);
            });
        };
        let (pointer, size) = (self.pointer(address), u32::from(size.log2()));
        let compare = sf(width) | 0x6b20_0000 | size << 13;
        if self.target.lse {
            self.mov(width, Reg(X17), expected.into());
            self.put(size << 30 | 0x08e0_fc00, new.0, pointer, X17);
            return self.put(compare, ZR, X17, expected.0);
        }
        let (again, done) = (self.buffer.label(), self.buffer.label());
        self.buffer.bind(again);
        self.put(size << 30 | LDAXR, X17, pointer, 0);
        self.put(compare, ZR, X17, expected.0);
        self.branch_if(cc::NE, done);
        self.put(size << 30 | STLXR, new.0, pointer, X17);
        self.buffer.aarch64_branch(CBNZ | u32::from(X17), 19, again);
        self.mov(width, Reg(X17), expected.into());
        self.buffer.bind(done);
    }
}

impl Masm for Aarch64 {
    fn target(&self) -> &Target {
        &self.target
    }

    fn buffer(&mut self) -> &mut Buffer {
        &mut self.buffer
    }

    fn mov(&mut self, width: Width, to: Reg, from: Operand) {
        match from {
            Operand::Reg(from) if from == to && width == W64 => {}
            _ if to.0 == SP || from == Reg(SP).into() => {
                let from = if let Operand::Reg(from) = from { from.0 } else { self.source(width, from, X17) };
                self.put(sf(width) | 0x1100_0000, to.0, from, 0);
            }
            Operand::Reg(from) => self.put(sf(width) | 0x2a00_0000, to.0, ZR, from.0),
            Operand::Imm(value) => self.constant(width, to.0, value),
            Operand::Mem(from) => self.load(width.size(), Order::Plain, to, from),
        }
    }

    fn load(&mut self, size: Size, order: Order, to: Reg, from: Mem) {
        if order == Order::Plain {
            return self.transfer(Transfer::load(size), to.0, from, X16);
        }
        let pointer = self.pointer(from);
        self.put(u32::from(size.log2()) << 30 | 0x08df_fc00, to.0, pointer, 0);
        if matches!(size, Size::I8 | Size::I16 | Size::I32) {
            self.extend(size, to, to);
        }
    }

    fn store(&mut self, size: Size, order: Order, to: Mem, from: Operand) {
        let from = self.source(if size == Size::U64 { W64 } else { W32 }, from, X17);
        if order == Order::Plain {
            return self.transfer(Transfer::store(size), from, to, X16);
        }
        let pointer = self.pointer(to);
        self.put(u32::from(size.log2()) << 30 | 0x089f_fc00, from, pointer, 0);
    }

    fn extend(&mut self, size: Size, to: Reg, from: Reg) {
        let top = (8 << size.log2()) - 1;
        match size {
            Size::I8 | Size::I16 => self.bit_field(true, W32, to.0, from.0, 0, top),
            Size::U8 | Size::U16 => self.bit_field(false, W32, to.0, from.0, 0, top),
            Size::I32 => self.bit_field(true, W64, to.0, from.0, 0, top),
            Size::U32 => self.mov(W32, to, from.into()),
            Size::U64 => self.mov(W64, to, from.into()),
        }
    }

    fn lea(&mut self, width: Width, to: Reg, address: Mem) {
        self.address_into(width, to.0, address, X16);
    }

    fn label_address(&mut self, to: Reg, label: Label) {
        self.buffer.patch(Patch::Address, label);
        self.put(0x1000_0000, to.0, 0, 0);
        self.put(0x9140_0000, to.0, to.0, 0);
    }

    fn binary(&mut self, op: Binary, width: Width, to: Reg, a: Reg, b: Operand) {
        use Binary::*;
        let unsigned = matches!(op, UnsignedDiv | UnsignedRem | UnsignedMulHigh | UnsignedCompare);
        match op {
            Add => return self.add(ADD, width, to.0, a.0, b, X17),
            Sub => return self.add(SUB, width, to.0, a.0, b, X17),
            And | Or | Xor => return self.logical(op as u32 - And as u32, width, to.0, a.0, b, X17),
            Shl | Shr | Sar | RotateLeft | RotateRight => return self.shift(op, width, to.0, a.0, b),
            Compare | UnsignedCompare => {
                self.add(SUB | FLAGS, width, ZR, a.0, b, X17);
                return self.sign_of_flags(to, if unsigned { cc::LO } else { cc::LT });
            }
            _ => {}
        }
        let (to, a, b) = (to.0, a.0, self.source(width, b, X17));
        let divide = sf(width) | 0x1ac0_0800 | u32::from(!unsigned) << 10;
        match op {
            Mul => self.put(sf(width) | MUL, to, a, b),
            AndNot => self.put(sf(width) | 0x0a20_0000, to, a, b),
            Div | UnsignedDiv => self.put(divide, to, a, b),
            Rem | UnsignedRem => {
                self.put(divide, X16, a, b);
                self.put(sf(width) | 0x1b00_8000 | u32::from(a) << 10, to, X16, b);
            }
            MulHigh | UnsignedMulHigh if width == W64 => self.put(SMULH | u32::from(unsigned) << 23, to, a, b),
            MulHigh | UnsignedMulHigh => {
                self.put(SMULL | u32::from(unsigned) << 23, to, a, b);
                self.bit_field(false, W64, to, to, 32, 63);
            }
            _ => {
                self.add_shifted(SUB | FLAGS, width, ZR, a, b, 0);
                self.put(sf(width) | CSEL | (cc::LT ^ u32::from(op == Max)) << 12, to, a, b);
            }
        }
    }

    fn shifted(&mut self, op: Binary, width: Width, to: Reg, a: Reg, b: Reg, shift: u8) {
        self.add_shifted(if op == Binary::Add { ADD } else { SUB }, width, to.0, a.0, b.0, shift);
    }

    fn checked(&mut self, op: Binary, width: Width, to: Reg, a: Reg, b: Operand, overflow: Label) {
        if op != Binary::Mul {
            self.add(FLAGS | if op == Binary::Add { ADD } else { SUB }, width, to.0, a.0, b, X17);
            return self.branch_if(cc::VS, overflow);
        }
        let b = self.source(width, b, X17);
        self.put(if width == W32 { SMULL } else { SMULH }, X16, a.0, b);
        self.put(sf(width) | MUL, to.0, a.0, b);
        // Compares with the result sign-extended from 32 bits, or shifted right by 63.
        self.put(if width == W32 { 0xeb20_c000 } else { 0xeb80_fc00 }, ZR, X16, to.0);
        self.branch_if(cc::NE, overflow);
    }

    fn unary(&mut self, op: Unary, width: Width, to: Reg, from: Reg) {
        let (wide, count_zeros) = (sf(width), 0x5ac0_1000);
        match op {
            Unary::Neg => self.put(wide | 0x4b00_0000, to.0, ZR, from.0),
            Unary::Not => self.put(wide | 0x2a20_0000, to.0, ZR, from.0),
            Unary::Abs => {
                self.add(SUB | FLAGS, width, ZR, from.0, Operand::Imm(0), X17);
                self.put(wide | CSNEG | (cc::LT ^ 1) << 12, to.0, from.0, from.0);
            }
            Unary::LeadingZeros => self.put(wide | count_zeros, to.0, from.0, 0),
            Unary::TrailingZeros => {
                self.put(wide | 0x5ac0_0000, to.0, from.0, 0);
                self.put(wide | count_zeros, to.0, to.0, 0);
            }
            Unary::BitCount => {
                self.bits_to_float(if width == W32 { Precision::Single } else { Precision::Double }, V31, from);
                self.put(0x0e20_5800, V31.0, V31.0, 0);
                self.put(0x0e31_b800, V31.0, V31.0, 0);
                self.float_to_bits(Precision::Single, to, V31);
            }
            Unary::ReverseBytes => self.put(wide | 0x5ac0_0800 | (width as u32) << 10, to.0, from.0, 0),
        }
    }

    fn update(&mut self, op: Binary, width: Width, address: Mem, value: Operand) {
        self.load(width.size(), Order::Plain, Reg(X17), address);
        match op {
            Binary::Add => self.add(ADD, width, X17, X17, value, X16),
            Binary::Sub => self.add(SUB, width, X17, X17, value, X16),
            _ => self.logical(op as u32 - Binary::And as u32, width, X17, X17, value, X16),
        }
        self.store(width.size(), Order::Plain, address, Reg(X17).into());
    }

    fn count_down(&mut self, counter: Mem, negative: Label) {
        self.update(Binary::Sub, W32, counter, Operand::Imm(1));
        self.branch(Test::int(Cond::Lt, W32, Reg(X17), 0), negative);
    }

    fn fmov(&mut self, precision: Precision, to: FReg, from: FOperand) {
        match from {
            FOperand::Reg(from) if from == to => {}
            FOperand::Reg(from) => self.put(0x1e60_4000, to.0, from.0, 0),
            FOperand::Mem(from) => self.transfer(Transfer::vector(true, 2 + precision as u8), to.0, from, X16),
            FOperand::Bits(0) => self.put(0x6f00_e400, to.0, 0, 0),
            FOperand::Bits(bits) => {
                self.constant(precision.width(), X16, bits as i64);
                self.bits_to_float(precision, to, Reg(X16));
            }
        }
    }

    fn fstore(&mut self, precision: Precision, to: Mem, from: FReg) {
        self.transfer(Transfer::vector(false, 2 + precision as u8), from.0, to, X16);
    }

    fn fbinary(&mut self, op: FBinary, precision: Precision, to: FReg, a: FReg, b: FOperand) {
        let b = self.float_source(precision, b);
        self.put(0x1e20_0800 | ftype(precision) | [2, 3, 0, 1, 5, 4][op as usize] << 12, to.0, a.0, b);
    }

    fn funary(&mut self, op: FUnary, precision: Precision, to: FReg, from: FReg) {
        let opcode = [2, 1, 3, 10, 9, 8, 5 - precision as u32][op as usize];
        self.put(0x1e20_4000 | ftype(precision) | opcode << 15, to.0, from.0, 0);
    }

    fn fma(&mut self, precision: Precision, to: FReg, a: FReg, b: FReg, c: FReg) {
        self.put(0x1f00_0000 | ftype(precision) | u32::from(c.0) << 10, to.0, a.0, b.0);
    }

    fn fcompare(&mut self, precision: Precision, to: Reg, a: FReg, b: FReg, unordered: i32) {
        self.flags(Test::Float(FCond::Eq, precision, a, b.into()));
        self.sign_of_flags(to, if unordered < 0 { cc::LT } else { cc::MI });
    }

    fn int_to_float(&mut self, precision: Precision, to: FReg, width: Width, from: Reg) {
        self.put(sf(width) | 0x1e22_0000 | ftype(precision), to.0, from.0, 0);
    }

    fn float_to_int(&mut self, width: Width, to: Reg, precision: Precision, from: FReg) {
        self.put(sf(width) | 0x1e38_0000 | ftype(precision), to.0, from.0, 0);
    }

    fn bits_to_float(&mut self, precision: Precision, to: FReg, from: Reg) {
        self.put(sf(precision.width()) | 0x1e27_0000 | ftype(precision), to.0, from.0, 0);
    }

    fn float_to_bits(&mut self, precision: Precision, to: Reg, from: FReg) {
        self.put(sf(precision.width()) | 0x1e26_0000 | ftype(precision), to.0, from.0, 0);
    }

    fn branch(&mut self, test: Test, label: Label) {
        if let Some((word, bits)) = self.flagless(test) {
            return self.buffer.aarch64_branch(word, bits, label);
        }
        let condition = self.flags(test);
        self.branch_if(condition, label);
    }

    fn set(&mut self, test: Test, to: Reg) {
        let condition = self.flags(test);
        self.put(CSINC | (condition ^ 1) << 12, to.0, ZR, ZR);
    }

    fn select(&mut self, test: Test, width: Width, to: Reg, then: Operand, otherwise: Operand) {
        let condition = self.flags(test);
        let (then, otherwise) = (self.source(width, then, X16), self.source(width, otherwise, X17));
        self.put(sf(width) | CSEL | condition << 12, to.0, then, otherwise);
    }

    fn fselect(&mut self, test: Test, precision: Precision, to: FReg, then: FReg, otherwise: FReg) {
        let condition = self.flags(test);
        self.put(0x1e20_0c00 | ftype(precision) | condition << 12, to.0, then.0, otherwise.0);
    }

    fn jump(&mut self, label: Label) {
        self.go(false, Callee::Label(label));
    }

    fn jump_through(&mut self, table: Label, index: Reg) {
        self.label_address(Reg(X17), table);
        self.go(false, Callee::Mem(Mem::indexed(Reg(X17), index, 3, 0)));
    }

    fn jump_to(&mut self, callee: Callee) {
        self.go(false, callee);
    }

    fn call(&mut self, callee: Callee) {
        self.go(true, callee);
    }

    fn call_with_address(&mut self, stub: Mem, address: Mem) {
        self.lea(W64, Reg(X16), address);
        self.enter(0);
        self.mov(W64, Reg(X17), stub.into());
        self.call(Callee::Reg(Reg(X17)));
        self.leave();
    }

    fn call_c(&mut self, callee: Callee, result: Option<Reg>) {
        self.call(callee);
        self.reset_vector_state();
        if let Some(result) = result {
            self.mov(W64, result, Reg(0).into());
        }
    }

    fn enter(&mut self, bytes: u32) {
        self.buffer.word(0xa9bf_7bfd);
        self.buffer.word(0x9100_03fd);
        if bytes != 0 {
            self.add(SUB, W64, SP, SP, bytes.into(), X17);
        }
    }

    fn leave(&mut self) {
        self.buffer.word(0x9100_03bf);
        self.buffer.word(0xa8c1_7bfd);
    }

    fn ret(&mut self) {
        self.buffer.word(0xd65f_03c0);
    }

    fn ret_c(&mut self, result: Reg) {
        self.mov(W64, Reg(0), result.into());
        self.ret();
    }

    fn trap(&mut self) {
        self.buffer.word(0);
    }

    fn spin_hint(&mut self) {
        self.buffer.word(0xd503_203f);
    }

    fn prefetch_for_write(&mut self, address: Mem) {
        self.transfer(Transfer { bits: 0xc080_0000, log2: 3 }, 0b10000, address, X16);
    }

    fn fence(&mut self, fence: Fence) {
        self.buffer.word(match fence {
            Fence::Acquire => 0xd503_39bf,
            Fence::StoreStore => 0xd503_3abf,
            Fence::Release | Fence::Full => 0xd503_3bbf,
        });
    }

    fn compare_and_swap(&mut self, size: Size, address: Mem, expected: Operand, new: Reg, failed: Label) {
        self.exchange_if(size, address, expected, new);
        self.branch_if(cc::NE, failed);
    }

    fn compare_and_exchange(&mut self, size: Size, old: Reg, address: Mem, expected: Operand, new: Reg) {
        self.exchange_if(size, address, expected, new);
        self.extend(size, old, Reg(X17));
    }

    fn atomic(&mut self, op: Atomic, size: Size, old: Reg, address: Mem, value: Reg) {
        let (pointer, sized) = (self.pointer(address), u32::from(size.log2()) << 30);
        if self.target.lse {
            self.put(sized | 0x38e0_0000 | u32::from(op == Atomic::Swap) << 15, X17, pointer, value.0);
            return self.extend(size, old, Reg(X17));
        }
        self.borrowing_link(|this| {
            let again = this.buffer.label();
            this.buffer.bind(again);
            this.put(sized | LDAXR, LR.0, pointer, 0);
            if op == Atomic::Add {
                this.add_shifted(ADD, W64, LR.0, LR.0, value.0, 0);
            }
            this.put(sized | STLXR, if op == Atomic::Add { LR.0 } else { value.0 }, pointer, X17);
            this.buffer.aarch64_branch(CBNZ | u32::from(X17), 19, again);
            if op == Atomic::Add {
                this.add_shifted(SUB, W64, LR.0, LR.0, value.0, 0);
            }
            this.extend(size, old, LR);
        });
    }

    fn reset_vector_state(&mut self) {
        if self.target.has_sve() {
            self.buffer.word(0x2518_e3e7);
        }
    }

    fn vector_length(&mut self, to: Reg) {
        match self.target.has_sve() {
            true => self.put(0x04bf_5020, to.0, 0, 0),
            false => self.mov(W32, to, self.target.vector_bytes.into()),
        }
    }
}
