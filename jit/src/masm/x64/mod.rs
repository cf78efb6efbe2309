//! The assembler for x86-64 at level v3: AVX2, BMI2 and FMA.

pub(crate) mod encode;
mod float;
mod integer;

use self::encode::{Rm, Vex};
use self::float::scalar;
use super::Width::{W32, W64};
use super::buffer::Patch;
use super::*;

const RAX: Reg = Reg(0);
const RCX: Reg = Reg(1);
const RDX: Reg = Reg(2);
const RSP: Reg = Reg(4);
const XMM15: FReg = FReg(15);
const LOCK: u8 = 0xf0;

/// Condition codes. Flipping the low bit negates one.
pub(crate) mod cc {
    pub const OVERFLOW: u8 = 0;
    pub const BELOW: u8 = 2;
    pub const EQUAL: u8 = 4;
    pub const NOT_EQUAL: u8 = 5;
    pub const ABOVE: u8 = 7;
    pub const NOT_SIGN: u8 = 9;
    pub const PARITY: u8 = 10;
    pub const LESS: u8 = 12;
    pub const GREATER: u8 = 15;
}

pub struct X64 {
    target: Target,
    buffer: Buffer,
}

impl X64 {
    pub fn new(target: Target) -> X64 {
        X64 { target, buffer: Buffer::new(target.cpu) }
    }

    /// A call or a jump, by its opcode when relative and its `/digit` when indirect.
    fn transfer(&mut self, opcode: u8, digit: u8, callee: Callee) {
        match callee {
            Callee::Code(address) => {
                self.buffer.byte(opcode);
                self.buffer.distance_to(address);
            }
            Callee::Label(label) => {
                self.buffer.byte(opcode);
                self.buffer.patch(Patch::Relative32(0), label);
                self.buffer.word(0);
            }
            Callee::Far(address) => {
                self.copy(W64, RAX, Operand::Imm(address as i64));
                self.op(W32, &[0xff], digit, RAX);
            }
            Callee::Reg(register) => self.op(W32, &[0xff], digit, register),
            Callee::Mem(address) => self.op(W32, &[0xff], digit, address),
        }
    }

    fn exchange_if(&mut self, size: Size, address: Mem, expected: Operand, new: Reg) {
        self.copy(if size == Size::U64 { W64 } else { W32 }, RAX, expected);
        self.buffer.byte(LOCK);
        self.sized(size, &[0x0f], 0xb0, new.0, address);
    }
}

impl Masm for X64 {
    fn target(&self) -> &Target {
        &self.target
    }

    fn buffer(&mut self) -> &mut Buffer {
        &mut self.buffer
    }

    fn mov(&mut self, width: Width, to: Reg, from: Operand) {
        match from {
            Operand::Imm(0) => self.op(W32, &[0x31], to.0, to),
            Operand::Reg(from) if width == W32 => self.op(W32, &[0x8b], to.0, from),
            _ => self.copy(width, to, from),
        }
    }

    fn load(&mut self, size: Size, _: Order, to: Reg, from: Mem) {
        self.widen(size, to, from.into());
    }

    fn store(&mut self, size: Size, order: Order, to: Mem, from: Operand) {
        let width = if size == Size::U64 { W64 } else { W32 };
        match from {
            _ if order == Order::Volatile => {
                self.copy(width, RAX, from);
                self.sized(size, &[], 0x86, RAX.0, to);
            }
            Operand::Imm(value) if i32::try_from(width.wrap(value)).is_ok() => {
                self.sized(size, &[], 0xc6, 0, to);
                self.buffer.put(&value.to_le_bytes()[..1 << size.log2().min(2)]);
            }
            _ => {
                let from = self.in_register(width, from);
                self.sized(size, &[], 0x88, from.0, to);
            }
        }
    }

    fn extend(&mut self, size: Size, to: Reg, from: Reg) {
        self.widen(size, to, from.into());
    }

    fn lea(&mut self, width: Width, to: Reg, address: Mem) {
        self.op(width, &[0x8d], to.0, address);
    }

    fn label_address(&mut self, to: Reg, label: Label) {
        self.op(W64, &[0x8d], to.0, Rm::Constant(label));
    }

    fn binary(&mut self, op: Binary, width: Width, to: Reg, a: Reg, b: Operand) {
        self.integer_binary(op, width, to, a, b);
    }

    fn shifted(&mut self, op: Binary, width: Width, to: Reg, a: Reg, b: Reg, shift: u8) {
        if op == Binary::Add && shift <= 3 {
            return self.lea(width, to, Mem::indexed(a, b, shift, 0));
        }
        self.integer_binary(Binary::Shl, width, RAX, b, Operand::Imm(shift.into()));
        self.integer_binary(op, width, to, a, RAX.into());
    }

    fn checked(&mut self, op: Binary, width: Width, to: Reg, a: Reg, b: Operand, overflow: Label) {
        self.two_address(op, width, to, a, b);
        self.buffer.x64_jump(Some(cc::OVERFLOW), overflow);
    }

    fn unary(&mut self, op: Unary, width: Width, to: Reg, from: Reg) {
        self.integer_unary(op, width, to, from);
    }

    fn update(&mut self, op: Binary, width: Width, address: Mem, value: Operand) {
        self.arithmetic(integer::group(op), width, address.into(), value);
    }

    fn count_down(&mut self, counter: Mem, negative: Label) {
        self.op(W32, &[0xff], 1, counter);
        self.buffer.x64_jump(Some(cc::NOT_SIGN ^ 1), negative);
    }

    fn fmov(&mut self, precision: Precision, to: FReg, from: FOperand) {
        self.float_move(precision, to, from);
    }

    fn fstore(&mut self, precision: Precision, to: Mem, from: FReg) {
        self.avx(scalar(precision, 0x11), from.0, 0, to);
    }

    fn fbinary(&mut self, op: FBinary, precision: Precision, to: FReg, a: FReg, b: FOperand) {
        self.float_binary(op, precision, to, a, b);
    }

    fn funary(&mut self, op: FUnary, precision: Precision, to: FReg, from: FReg) {
        self.float_unary(op, precision, to, from);
    }

    fn fma(&mut self, precision: Precision, to: FReg, a: FReg, b: FReg, c: FReg) {
        self.fused_multiply_add(precision, to, a, b, c);
    }

    fn fcompare(&mut self, precision: Precision, to: Reg, a: FReg, b: FReg, unordered: i32) {
        self.three_way(precision, to, a, b, unordered);
    }

    fn int_to_float(&mut self, precision: Precision, to: FReg, width: Width, from: Reg) {
        // The instruction merges into its first operand; a zeroed one waits for nothing.
        self.float_move(precision, to, FOperand::Bits(0));
        self.avx(scalar(precision, 0x2a).wide(width == W64), to.0, to.0, from);
    }

    fn float_to_int(&mut self, width: Width, to: Reg, precision: Precision, from: FReg) {
        self.truncate(width, to, precision, from);
    }

    fn bits_to_float(&mut self, precision: Precision, to: FReg, from: Reg) {
        self.avx(Vex::new(1, 1, 0x6e).wide(precision == Precision::Double), to.0, 0, from);
    }

    fn float_to_bits(&mut self, precision: Precision, to: Reg, from: FReg) {
        self.avx(Vex::new(1, 1, 0x7e).wide(precision == Precision::Double), from.0, 0, to);
    }

    fn branch(&mut self, test: Test, label: Label) {
        let condition = self.flags(test);
        self.buffer.x64_jump(Some(condition), label);
    }

    fn set(&mut self, test: Test, to: Reg) {
        let condition = self.flags(test);
        self.set_byte(condition, to);
        self.widen(Size::U8, to, to.into());
    }

    fn select(&mut self, test: Test, width: Width, to: Reg, then: Operand, otherwise: Operand) {
        let condition = self.flags(test);
        let exchange = then == to.into() || matches!(then, Operand::Imm(_)) && !otherwise.uses(to);
        let (condition, mut then, otherwise) =
            if exchange { (condition ^ 1, otherwise, then) } else { (condition, then, otherwise) };
        if then.uses(to) {
            then = self.in_register(width, then).into();
        }
        let then = self.rm(width, then);
        self.copy(width, to, otherwise);
        self.op(width, &[0x0f, 0x40 | condition], to.0, then);
    }

    fn fselect(&mut self, test: Test, precision: Precision, to: FReg, then: FReg, otherwise: FReg) {
        self.float_select(test, precision, to, then, otherwise);
    }

    fn jump(&mut self, label: Label) {
        self.buffer.x64_jump(None, label);
    }

    fn jump_through(&mut self, table: Label, index: Reg) {
        if index.0 >= 8 {
            self.buffer.byte(0x42);
        }
        self.buffer.put(&[0xff, 0x24, 0xc5 | (index.0 & 7) << 3]);
        self.buffer.patch(Patch::Absolute32, table);
        self.buffer.word(0);
    }

    fn jump_to(&mut self, callee: Callee) {
        self.transfer(0xe9, 4, callee);
    }

    fn call(&mut self, callee: Callee) {
        self.transfer(0xe8, 2, callee);
    }

    fn call_with_address(&mut self, stub: Mem, address: Mem) {
        self.lea(W64, RAX, address);
        self.call(Callee::Mem(stub));
    }

    fn call_c(&mut self, callee: Callee, result: Option<Reg>) {
        self.call(callee);
        if let Some(result) = result {
            self.copy(W64, result, RAX.into());
        }
    }

    fn enter(&mut self, bytes: u32) {
        self.buffer.put(&[0x55, 0x48, 0x89, 0xe5]);
        if bytes != 0 {
            self.integer_binary(Binary::Sub, W64, RSP, RSP, bytes.into());
        }
    }

    fn leave(&mut self) {
        self.buffer.byte(0xc9);
    }

    fn ret(&mut self) {
        self.buffer.byte(0xc3);
    }

    fn ret_c(&mut self, result: Reg) {
        self.copy(W64, RAX, result.into());
        self.ret();
    }

    fn trap(&mut self) {
        self.buffer.put(&[0x0f, 0x0b]);
    }

    fn spin_hint(&mut self) {
        self.buffer.put(&[0xf3, 0x90]);
    }

    fn prefetch_for_write(&mut self, address: Mem) {
        self.op(W32, &[0x0f, 0x0d], 1, address);
    }

    fn fence(&mut self, fence: Fence) {
        if fence == Fence::Full {
            // A locked instruction is cheaper than `mfence`; this word is on a line that nothing is waiting for.
            self.buffer.byte(LOCK);
            self.update(Binary::Add, W32, Mem::at(RSP, -64), Operand::Imm(0));
        }
    }

    fn compare_and_swap(&mut self, size: Size, address: Mem, expected: Operand, new: Reg, failed: Label) {
        self.exchange_if(size, address, expected, new);
        self.buffer.x64_jump(Some(cc::NOT_EQUAL), failed);
    }

    fn compare_and_exchange(&mut self, size: Size, old: Reg, address: Mem, expected: Operand, new: Reg) {
        self.exchange_if(size, address, expected, new);
        self.extend(size, old, RAX);
    }

    fn atomic(&mut self, op: Atomic, size: Size, old: Reg, address: Mem, value: Reg) {
        self.copy(W64, RAX, value.into());
        match op {
            Atomic::Swap => self.sized(size, &[], 0x86, RAX.0, address),
            Atomic::Add => {
                self.buffer.byte(LOCK);
                self.sized(size, &[0x0f], 0xc0, RAX.0, address);
            }
        }
        self.extend(size, old, RAX);
    }

    fn reset_vector_state(&mut self) {}

    fn vector_length(&mut self, to: Reg) {
        self.mov(W32, to, self.target.vector_bytes.into());
    }
}
