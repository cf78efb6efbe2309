//! SVE and SVE2, for the one vector length that the process has.
//!
//! In a kernel with 64-bit lanes, a 32-bit value lies in the low half of each. Comparisons and reductions are then
//! governed by [`ALL`], so that they ignore the upper halves; all else may use `p7`.

use super::neon::{SCRATCH, X16, X17, address, put, scalar, shift_bits};
use super::{ALL, Encoder, Instruction, Source};
use crate::masm::aarch64::cc;
use crate::masm::{Masm, Mem, Operand, Order, Reg, Size, Width};
use crate::vector::kernel::{Binary, Lane, Op, Unary};

const TRUE: u8 = 7;
const SCRATCH_PREDICATE: u8 = 0;
const PTRUE: u32 = 0x2518_e000;
const MOVPRFX: u32 = 0x0420_bc00;
const ORR: u32 = 0x0460_3000;
const LD1: u32 = 0xa400_a000;
const ST1: u32 = 0xe400_e000;

#[derive(Clone, Copy)]
enum Form {
    /// Three registers, whatever the lane.
    Logical(u32),
    Unpredicated(u32),
    /// Predicated, and overwrites its first operand.
    Destructive(u32),
    Compare(u32),
    Unary(u32),
}

fn form(has_sve2: bool, op: Op, lane: Lane) -> Option<Form> {
    use Binary::*;
    use Form::{Compare, Destructive, Logical, Unpredicated};
    Some(match (op, lane.is_float()) {
        (Op::Binary(And), _) => Logical(0x0420_3000),
        (Op::Binary(Or), _) => Logical(ORR),
        (Op::Binary(Xor), _) => Logical(0x04a0_3000),
        (Op::Binary(AndNot), _) => Logical(0x04e0_3000),
        (Op::Binary(Shuffle), _) => Logical(0x0520_3000),
        (Op::Binary(Mul), false) if has_sve2 => Unpredicated(0x0420_6000),
        (Op::Binary(MulHigh), false) if has_sve2 => Unpredicated(0x0420_6800),
        (Op::Binary(MulLow), _) if has_sve2 && lane == Lane::I64 => Unpredicated(0x4500_7000),
        (Op::Binary(UnsignedMulLow), _) if has_sve2 && lane == Lane::I64 => Unpredicated(0x4500_7800),
        (Op::Binary(Add), false) => Unpredicated(0x0420_0000),
        (Op::Binary(Sub), false) => Unpredicated(0x0420_0400),
        (Op::Binary(Mul), false) => Destructive(0x0410_0000),
        (Op::Binary(MulHigh), false) => Destructive(0x0412_0000),
        (Op::Binary(Max), false) => Destructive(0x0408_0000),
        (Op::Binary(UnsignedMax), false) => Destructive(0x0409_0000),
        (Op::Binary(Min), false) => Destructive(0x040a_0000),
        (Op::Binary(UnsignedMin), false) => Destructive(0x040b_0000),
        (Op::Binary(Sar), false) => Destructive(0x0410_8000),
        (Op::Binary(Shr), false) => Destructive(0x0411_8000),
        (Op::Binary(Shl), false) => Destructive(0x0413_8000),
        (Op::Binary(Eq), false) => Compare(0x2400_a000),
        (Op::Binary(Gt), false) => Compare(0x2400_8010),
        (Op::Unary(Unary::Abs), false) => Form::Unary(0x0416_a000),
        (Op::Unary(Unary::LeadingZeros), false) => Form::Unary(0x0419_a000),
        (Op::Unary(Unary::BitCount), false) => Form::Unary(0x041a_a000),
        (Op::Unary(Unary::ReverseBytes), false) if lane != Lane::I8 => Form::Unary(0x0524_8000),
        (Op::Binary(Add), true) => Unpredicated(0x6500_0000),
        (Op::Binary(Sub), true) => Unpredicated(0x6500_0400),
        (Op::Binary(Mul), true) => Unpredicated(0x6500_0800),
        (Op::Binary(Div), true) => Destructive(0x650d_8000),
        (Op::Binary(Max), true) => Destructive(0x6506_8000),
        (Op::Binary(Min), true) => Destructive(0x6507_8000),
        (Op::Binary(Eq), true) => Compare(0x6500_6000),
        (Op::Binary(Gt), true) => Compare(0x6500_4010),
        (Op::Binary(Ge), true) => Compare(0x6500_4000),
        (Op::Unary(Unary::Abs), true) => Form::Unary(0x041c_a000),
        (Op::Unary(Unary::Sqrt), true) => Form::Unary(0x650d_a000),
        (Op::Unary(Unary::Rint), true) => Form::Unary(0x6500_a000),
        (Op::Unary(Unary::Ceil), true) => Form::Unary(0x6501_a000),
        (Op::Unary(Unary::Truncate), true) => Form::Unary(0x6503_a000),
        (Op::Unary(Unary::Floor), true) => Form::Unary(0x6502_a000),
        _ => return None,
    })
}

fn conversion(from: Lane, to: Lane) -> Option<u32> {
    use Lane::*;
    Some(match (from, to) {
        (I32, I64) => 0x04d4_a000,
        (I32, F32) => 0x6594_a000,
        (F32, I32) => 0x659c_a000,
        (I32, F64) => 0x65d0_a000,
        (F64, I32) => 0x65d8_a000,
        (F32, F64) => 0x65cb_a000,
        (F64, F32) => 0x65ca_a000,
        (I64, F64) => 0x65d6_a000,
        (F64, I64) => 0x65de_a000,
        _ => return None,
    })
}

fn size(lane: Lane) -> u32 {
    u32::from(lane.log2()) << 22
}

fn governed(predicate: u8) -> u32 {
    u32::from(predicate) << 10
}

pub struct Sve {
    pub bytes: u32,
    pub lanes: u32,
    pub has_sve2: bool,
}

impl Sve {
    pub fn supports(&self, op: Op, lane: Lane) -> bool {
        match op {
            Op::Binary(Binary::SumBytes) => lane == Lane::I32,
            Op::Binary(Binary::SumPairs) => self.has_sve2,
            // In the longest vectors, no index gives zero.
            Op::Binary(Binary::Shuffle) | Op::LoadPieces(..) | Op::StorePieces(..) => self.bytes < 256,
            Op::Binary(_) | Op::Unary(_) => form(self.has_sve2, op, lane).is_some(),
            Op::Convert(from) => (from, lane) == (Lane::I64, Lane::I32) || conversion(from, lane).is_some(),
            _ => true,
        }
    }

    /// Moves the first `bytes` of a register, a power of two, to or from memory.
    fn piece(&self, m: &mut dyn Masm, word: u32, bytes: u32, register: u8, address: Mem) {
        let mask = if bytes == self.bytes { TRUE } else { SCRATCH_PREDICATE };
        if mask != TRUE {
            put(m, PTRUE | (if bytes <= 8 { bytes } else { bytes.ilog2() + 5 }) << 5, mask, 0, 0);
        }
        self.transfer(m, word, self.bytes, register, Source::Reg(mask), address);
    }

    /// The bytes of `first` from `byte` on, and then those of `second`.
    fn extract(&self, m: &mut dyn Masm, to: u8, [first, second]: [u8; 2], byte: u32) {
        self.overwriting(m, to, first, &[second], |m, to| {
            put(m, 0x0520_0000 | (byte & 7) << 10, to, second, (byte >> 3) as u8);
        });
    }

    fn transfer_predicate(&self, m: &mut dyn Masm, word: u32, predicate: u8, address: Mem) {
        m.lea(Width::W64, X16, address);
        put(m, word, predicate, X16.0, 0);
    }

    /// The logarithm of the bytes that each lane of the kernel takes.
    fn container(&self) -> u32 {
        (self.bytes / self.lanes).ilog2()
    }

    fn lanes_of(&self, lane: Lane) -> u32 {
        governed(if u32::from(lane.log2()) < self.container() { ALL } else { TRUE })
    }

    /// A contiguous load or store of `bytes`.
    fn transfer(&self, m: &mut dyn Masm, word: u32, bytes: u32, register: u8, mask: Source, address: Mem) {
        let (mut base, mut vectors) = (address.base.expect("a stream has a base"), address.offset / bytes as i32);
        if address.offset % bytes as i32 != 0 || !(-8..8).contains(&vectors) {
            m.lea(Width::W64, X16, address);
            (base, vectors) = (X16, 0);
        }
        let mask = if let Source::Reg(mask) = mask { mask } else { TRUE };
        put(m, word | governed(mask), register, base.0, vectors as u8 & 15);
    }

    /// Emits an instruction that adds to, or otherwise overwrites, the value of `first`.
    fn overwriting(&self, m: &mut dyn Masm, to: u8, first: u8, others: &[u8], emit: impl FnOnce(&mut dyn Masm, u8)) {
        let work = if to != first && others.contains(&to) { SCRATCH } else { to };
        if work != first {
            put(m, MOVPRFX, work, first, 0);
        }
        emit(m, work);
        self.load(m, to, Source::Reg(work));
    }

    fn binary(&self, m: &mut dyn Masm, op: Binary, lane: Lane, to: u8, a: u8, b: u8) {
        let (a, b) = if op == Binary::AndNot || op.is_commutative() && to == b { (b, a) } else { (a, b) };
        match form(self.has_sve2, Op::Binary(op), lane) {
            Some(Form::Logical(word)) => put(m, word, to, a, b),
            Some(Form::Unpredicated(word)) => put(m, word | size(lane), to, a, b),
            Some(Form::Compare(word)) => put(m, word | size(lane) | self.lanes_of(lane), to, a, b),
            Some(Form::Destructive(word)) => {
                self.overwriting(m, to, a, &[b], |m, to| put(m, word | size(lane) | governed(TRUE), to, b, 0));
            }
            // `udot` and `sadalp`, which add to their result.
            _ => {
                self.splat(m, lane, SCRATCH, Operand::Imm(0));
                match op {
                    Binary::SumBytes => put(m, 0x4480_0400, SCRATCH, a, b),
                    _ => put(m, 0x4484_a000 | governed(TRUE), SCRATCH, a, 0),
                }
                self.load(m, to, Source::Reg(SCRATCH));
            }
        }
    }
}

impl Encoder for Sve {
    fn instruction(&self, m: &mut dyn Masm, it: &Instruction) {
        let (lane, to, container, arg) = (it.lane, it.to, self.container(), |index: usize| it.args[index].register());
        match it.op {
            Op::Binary(Binary::And) if it.is_mask => put(m, 0x2500_4000 | governed(TRUE), to, arg(0), arg(1)),
            Op::Binary(Binary::AndNot) if it.is_mask => put(m, 0x2500_4010 | governed(TRUE), to, arg(1), arg(0)),
            Op::Binary(Binary::Or) if it.is_mask => put(m, 0x2580_4000 | governed(TRUE), to, arg(0), arg(1)),
            Op::Binary(op) => self.binary(m, op, lane, to, arg(0), arg(1)),
            Op::Shift(op, count) => {
                let (word, bits) = (
                    [0x0420_9c00, 0x0420_9400, 0x0420_9000][op as usize - Binary::Shl as usize],
                    shift_bits(op, lane, count),
                );
                put(m, word | (bits >> 5) << 22 | (bits & 31) << 16, to, arg(0), 0);
            }
            Op::Unary(_) => {
                let Some(Form::Unary(word)) = form(self.has_sve2, it.op, lane) else {
                    unreachable!("the operation is supported")
                };
                self.overwriting(m, to, arg(0), &[], |m, to| put(m, word | size(lane) | governed(TRUE), to, arg(0), 0));
            }
            Op::Fma => self.overwriting(m, to, arg(2), &[arg(0), arg(1)], |m, to| {
                put(m, 0x6520_0000 | size(lane) | governed(TRUE), to, arg(0), arg(1));
            }),
            Op::Select => put(m, 0x0520_c000 | size(lane) | governed(arg(0)), to, arg(1), arg(2)),
            Op::Convert(from) => match conversion(from, lane) {
                Some(word) => {
                    self.overwriting(m, to, arg(0), &[], |m, to| put(m, word | governed(TRUE), to, arg(0), 0))
                }
                None => self.load(m, to, it.args[0]),
            },
            Op::Load(_, element) => {
                let log2 = u32::from(element.log2());
                let extends_sign = matches!(element, Size::I8 | Size::I16) && log2 < container;
                let types = (log2 << 2 | container) ^ if extends_sign { 15 } else { 0 };
                self.transfer(m, LD1 | types << 21, self.lanes << log2, to, it.args[0], it.address);
            }
            Op::LoadSplat(_, element) => {
                m.load(element, Order::Plain, X17, it.address);
                self.splat(m, lane, to, X17.into());
            }
            Op::Gather(_, element) => {
                let (log2, is_unsigned) = (u32::from(element.log2()), !matches!(element, Size::I8 | Size::I16));
                let word =
                    0x8400_0000 | (container - 2) << 30 | log2 << 23 | log2.min(1) << 21 | u32::from(is_unsigned) << 14;
                let mut base = it.address.base.expect("a stream has a base");
                if it.address.offset != 0 {
                    m.lea(Width::W64, X16, it.address);
                    base = X16;
                }
                put(m, word | governed(arg(0)), to, base.0, arg(1));
            }
            Op::LoadPieces(_, pieces) => self.piece(m, LD1, pieces.bytes.into(), to, it.address),
            Op::StorePieces(_, pieces) => self.piece(m, ST1, pieces.bytes.into(), arg(0), it.address),
            Op::Slide => self.extract(m, to, [arg(0), arg(1)], self.bytes - (1 << container)),
            Op::AddInOrder => put(m, 0x6518_2000 | size(lane) | self.lanes_of(lane), to, arg(1), 0),
            Op::Store(_, log2) => {
                let word = ST1 | u32::from(log2) << 23 | container << 21;
                self.transfer(m, word, self.lanes << log2, arg(1), it.args[0], it.address);
            }
            Op::Exit => {
                put(m, 0x2550_c000 | governed(TRUE), 0, arg(0), 0);
                m.buffer().aarch64_branch(0x5400_0000 | cc::NE, 19, it.exit);
            }
            op => unreachable!("{op:?} is no instruction"),
        }
    }

    fn load(&self, m: &mut dyn Masm, to: u8, from: Source) {
        match from {
            Source::Reg(from) if from == to => {}
            Source::Reg(from) => put(m, ORR, to, from, from),
            _ => {
                let from = address(m, from);
                self.transfer(m, LD1, self.bytes, to, Source::Unmasked, from);
            }
        }
    }

    fn store(&self, m: &mut dyn Masm, to: Mem, from: u8) {
        self.transfer(m, ST1, self.bytes, from, Source::Unmasked, to);
    }

    fn splat(&self, m: &mut dyn Masm, lane: Lane, to: u8, from: Operand) {
        if let Operand::Imm(value @ -128..128) = from {
            return put(m, 0x2538_c000 | size(lane) | u32::from(value as u8) << 5, to, 0, 0);
        }
        let from = scalar(m, lane, from);
        put(m, 0x0520_3800 | size(lane), to, from.0, 0);
    }

    fn element(&self, m: &mut dyn Masm, to: u8, from: u8, byte: u32) {
        if byte == 0 { self.load(m, to, Source::Reg(from)) } else { self.extract(m, to, [from, from], byte) }
    }

    fn load_predicate(&self, m: &mut dyn Masm, to: u8, from: Mem) {
        self.transfer_predicate(m, 0x8580_0000, to, from);
    }

    fn store_predicate(&self, m: &mut dyn Masm, to: Mem, from: u8) {
        self.transfer_predicate(m, 0xe580_0000, from, to);
    }

    fn reduce(&self, m: &mut dyn Masm, op: Binary, lane: Lane, register: u8, _: u8) {
        let word = match (op, lane.is_float()) {
            (Binary::Add, _) => 0x0401_2000,
            (Binary::Or, _) => 0x0418_2000,
            (Binary::Xor, _) => 0x0419_2000,
            (Binary::And, _) => 0x041a_2000,
            (Binary::Max, false) => 0x0408_2000,
            (Binary::Min, false) => 0x040a_2000,
            (Binary::Max, true) => 0x6506_2000,
            (Binary::Min, true) => 0x6507_2000,
            _ => unreachable!("{op:?} is no reduction"),
        };
        put(m, word | size(lane) | self.lanes_of(lane), register, register, 0);
    }

    fn set_predicate(&self, m: &mut dyn Masm, predicate: u8, count: Option<Reg>) {
        match count {
            Some(count) => put(m, 0x2520_1400 | self.container() << 22, predicate, 31, count.0),
            None => put(m, PTRUE | 31 << 5 | self.container() << 22, predicate, 0, 0),
        }
    }
}
