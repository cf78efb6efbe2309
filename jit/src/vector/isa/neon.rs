//! NEON, on whole 16-byte registers.

use super::{Encoder, Instruction, Source, add_in_order, reduce_by_halves};
use crate::masm::aarch64::encode::Transfer;
use crate::masm::{FBinary, FReg, FUnary, Masm, Mem, Operand, Order, Precision, Reg, Size, Test, Width};
use crate::vector::kernel::{Binary, Lane, Op, Unary};

pub const SCRATCH: u8 = 31;
pub const X16: Reg = Reg(16);
pub const X17: Reg = Reg(17);

const ORR: u32 = 0x4ea0_1c00;
const SXTL: u32 = 0x0f00_a400;
const UXTL: u32 = 0x2f00_a400;
const XTN: u32 = 0x0e21_2800;
const SCVTF: u32 = 0x4e21_d800;
const FCVTZS: u32 = 0x4ea1_b800;
const EXT: u32 = 0x6e00_0000;
const UADDLP: u32 = 0x6e20_2800;

/// The instruction for an operation, with its size field set.
fn form(op: Op, lane: Lane) -> Option<u32> {
    use Binary::*;
    let (integer, narrow, float) = (!lane.is_float(), (lane as u8) < Lane::I64 as u8, lane.is_float());
    let word = match op {
        Op::Binary(And) => return Some(0x4e20_1c00),
        Op::Binary(Or) => return Some(ORR),
        Op::Binary(Xor) => return Some(0x6e20_1c00),
        Op::Binary(AndNot) => return Some(0x4e60_1c00),
        Op::Binary(Shuffle) => return Some(0x4e00_0000),
        Op::Binary(ZipLow) => return Some(0x4ec0_3800),
        Op::Binary(ZipHigh) => return Some(0x4ec0_7800),
        Op::Binary(Add) if integer => 0x4e20_8400,
        Op::Binary(Sub) if integer => 0x6e20_8400,
        Op::Binary(Eq) if integer => 0x6e20_8c00,
        Op::Binary(Gt) if integer => 0x4e20_3400,
        Op::Binary(Shl | Shr) if integer => 0x6e20_4400,
        Op::Binary(Sar) if integer => 0x4e20_4400,
        Op::Unary(Unary::Abs) if integer => 0x4e20_b800,
        Op::Binary(Mul) if narrow => 0x4e20_9c00,
        Op::Binary(Min) if narrow => 0x4e20_6c00,
        Op::Binary(Max) if narrow => 0x4e20_6400,
        Op::Binary(UnsignedMin) if narrow => 0x6e20_6c00,
        Op::Binary(UnsignedMax) if narrow => 0x6e20_6400,
        Op::Unary(Unary::LeadingZeros) if narrow => 0x6e20_4800,
        Op::Binary(Add) => 0x4e20_d400,
        Op::Binary(Sub) => 0x4ea0_d400,
        Op::Binary(Eq) => 0x4e20_e400,
        Op::Binary(Gt) => 0x6ea0_e400,
        Op::Binary(Mul) if float => 0x6e20_dc00,
        Op::Binary(Div) if float => 0x6e20_fc00,
        Op::Binary(Min) if float => 0x4ea0_f400,
        Op::Binary(Max) if float => 0x4e20_f400,
        Op::Binary(Ge) if float => 0x6e20_e400,
        Op::Unary(Unary::Abs) => 0x4ea0_f800,
        Op::Unary(Unary::Sqrt) if float => 0x6ea1_f800,
        Op::Unary(Unary::Floor) if float => 0x4e21_9800,
        Op::Unary(Unary::Ceil) if float => 0x4ea1_8800,
        Op::Unary(Unary::Rint) if float => 0x4e21_8800,
        Op::Unary(Unary::Truncate) if float => 0x4ea1_9800,
        Op::Fma => 0x4e20_cc00,
        _ => return None,
    };
    Some(word | u32::from(if float { lane.log2() - 2 } else { lane.log2() }) << 22)
}

fn conversion(from: Lane, to: Lane) -> Option<&'static [u32]> {
    use Lane::*;
    const WIDEN: u32 = SXTL | 32 << 16;
    const DOUBLE: u32 = 1 << 22;
    Some(match (from, to) {
        (I32, I64) => &[WIDEN],
        (I64, I32) => &[XTN | 2 << 22],
        (I32, F32) => &[SCVTF],
        (F32, I32) => &[FCVTZS],
        (I32, F64) => &[WIDEN, SCVTF | DOUBLE],
        (F64, I32) => &[FCVTZS | DOUBLE, 0x0ea1_4800],
        (F32, F64) => &[0x0e61_7800],
        (F64, F32) => &[0x0e61_6800],
        (I64, F64) => &[SCVTF | DOUBLE],
        (F64, I64) => &[FCVTZS | DOUBLE],
        _ => return None,
    })
}

pub fn supports(op: Op, lane: Lane) -> bool {
    match op {
        Op::Binary(Binary::Min | Binary::Max | Binary::SumBytes | Binary::SumPairs) => true,
        Op::Binary(Binary::MulHigh) => matches!(lane, Lane::I16 | Lane::I32),
        Op::Unary(Unary::BitCount) => !lane.is_float(),
        Op::Binary(Binary::MulLow | Binary::UnsignedMulLow) => lane == Lane::I64,
        Op::Binary(_) | Op::Unary(_) => form(op, lane).is_some(),
        Op::Convert(from) => conversion(from, lane).is_some(),
        Op::Gather(..) => false,
        _ => true,
    }
}

pub fn put(m: &mut dyn Masm, word: u32, d: u8, n: u8, other: u8) {
    m.buffer().word(word | u32::from(d) | u32::from(n) << 5 | u32::from(other) << 16);
}

/// The immediate of a shift, which also says the lane's size.
pub fn shift_bits(op: Binary, lane: Lane, count: u8) -> u32 {
    if op == Binary::Shl { lane.bits() + u32::from(count) } else { 2 * lane.bits() - u32::from(count) }
}

/// A general register with the bits of a splat.
pub fn scalar(m: &mut dyn Masm, lane: Lane, from: Operand) -> Reg {
    match from {
        Operand::Reg(register) => return register,
        Operand::Mem(address) => m.load(Size::unsigned(lane.log2()), Order::Plain, X17, address),
        Operand::Imm(_) => m.mov(lane.width(), X17, from),
    }
    X17
}

pub fn address(m: &mut dyn Masm, source: Source) -> Mem {
    match source {
        Source::Mem(address) => address,
        Source::Constant(label) => {
            m.label_address(X16, label);
            Mem::at(X16, 0)
        }
        _ => panic!("{source:?} is not in memory"),
    }
}

fn transfer(m: &mut dyn Masm, is_load: bool, bytes: u32, register: u8, mut address: Mem) {
    let what = Transfer::vector(is_load, bytes.ilog2() as u8);
    if what.near(address.offset).is_none() {
        m.lea(Width::W64, X16, address);
        address = Mem::at(X16, 0);
    }
    put(m, what.near(address.offset).expect("0 is near"), register, address.base.expect("a stream has a base").0, 0);
}

/// Adds up the bytes of each lane.
fn sum_bytes(m: &mut dyn Masm, lane: Lane, to: u8, from: u8) {
    (0..lane.log2()).for_each(|log2| put(m, UADDLP | u32::from(log2) << 22, to, if log2 == 0 { from } else { to }, 0));
}

pub struct Neon {
    pub lanes: u32,
}

impl Neon {
    fn select(&self, m: &mut dyn Masm, to: u8, [mask, then, otherwise]: [u8; 3]) {
        match to {
            _ if to == otherwise => put(m, 0x6ea0_1c00, to, then, mask),
            _ if to == then => put(m, 0x6ee0_1c00, to, otherwise, mask),
            _ => {
                self.load(m, to, Source::Reg(mask));
                put(m, 0x6e60_1c00, to, then, otherwise);
            }
        }
    }

    fn binary(&self, m: &mut dyn Masm, op: Binary, lane: Lane, to: u8, a: u8, b: u8) {
        use Binary::*;
        match (op, form(Op::Binary(op), lane)) {
            (Add | Sub | Mul | Div, _) if self.lanes == 1 && lane.is_float() => {
                let op = [FBinary::Add, FBinary::Sub, FBinary::Mul, FBinary::Div][op as usize];
                m.fbinary(op, lane.precision(), FReg(to), FReg(a), FReg(b).into());
            }
            (AndNot, Some(word)) => put(m, word, to, b, a),
            (Shr | Sar, Some(word)) => {
                put(m, 0x6e20_b800 | u32::from(lane.log2()) << 22, SCRATCH, b, 0);
                put(m, word, to, a, SCRATCH);
            }
            (_, Some(word)) => put(m, word, to, a, b),
            (Min | Max, _) => {
                self.binary(m, Gt, lane, SCRATCH, a, b);
                self.select(m, to, if op == Max { [SCRATCH, a, b] } else { [SCRATCH, b, a] });
            }
            (MulHigh, _) => {
                let size = u32::from(lane.log2()) << 22;
                put(m, 0x0e20_c000 | size, SCRATCH, a, b);
                put(m, 0x4e20_c000 | size, to, a, b);
                put(m, 0x4e00_5800 | size, to, SCRATCH, to);
            }
            (MulLow | UnsignedMulLow, _) => {
                put(m, XTN | 2 << 22, SCRATCH, a, 0);
                put(m, XTN | 2 << 22, to, b, 0);
                put(m, 0x0ea0_c000 | u32::from(op == UnsignedMulLow) << 29, to, SCRATCH, to);
            }
            (SumBytes, _) => sum_bytes(m, lane, to, a),
            (SumPairs, _) => put(m, 0x4e60_2800, to, a, 0),
            _ => unreachable!("{op:?} is not supported"),
        }
    }
}

impl Encoder for Neon {
    fn instruction(&self, m: &mut dyn Masm, it: &Instruction) {
        let (lane, to, arg) = (it.lane, it.to, |index: usize| it.args[index].register());
        let word = || form(it.op, lane).expect("the operation is supported");
        match it.op {
            Op::Binary(op) => self.binary(m, op, lane, to, arg(0), arg(1)),
            Op::Shift(op, count) => {
                let word = [0x4f00_5400, 0x6f00_0400, 0x4f00_0400][op as usize - Binary::Shl as usize];
                put(m, word | shift_bits(op, lane, count) << 16, to, arg(0), 0);
            }
            Op::Unary(Unary::Sqrt) if self.lanes == 1 => {
                m.funary(FUnary::Sqrt, lane.precision(), FReg(to), FReg(arg(0)))
            }
            Op::Unary(Unary::BitCount) => {
                put(m, 0x4e20_5800, to, arg(0), 0);
                sum_bytes(m, lane, to, to);
            }
            Op::Unary(_) => put(m, word(), to, arg(0), 0),
            Op::Slide => {
                let unused = 16 - self.lanes * lane.bytes();
                if unused > 0 {
                    put(m, EXT | (16 - unused) << 11, SCRATCH, arg(0), arg(0));
                }
                put(m, EXT | (16 - lane.bytes()) << 11, to, if unused > 0 { SCRATCH } else { arg(0) }, arg(1));
            }
            Op::AddInOrder => add_in_order(self, m, it, SCRATCH),
            Op::Fma if self.lanes == 1 => m.fma(lane.precision(), FReg(to), FReg(arg(0)), FReg(arg(1)), FReg(arg(2))),
            Op::Fma => {
                let sum = if to != arg(2) && (to == arg(0) || to == arg(1)) { SCRATCH } else { to };
                self.load(m, sum, it.args[2]);
                put(m, word(), sum, arg(0), arg(1));
                self.load(m, to, Source::Reg(sum));
            }
            Op::Select => self.select(m, to, [arg(0), arg(1), arg(2)]),
            Op::Convert(from) => {
                for (i, &word) in conversion(from, lane).expect("the conversion is supported").iter().enumerate() {
                    put(m, word, to, if i == 0 { arg(0) } else { to }, 0);
                }
            }
            Op::Load(_, element) => {
                transfer(m, true, it.lanes << element.log2(), to, it.address);
                let widen = if matches!(element, Size::I8 | Size::I16) { SXTL } else { UXTL };
                (element.log2()..lane.log2()).for_each(|log2| put(m, widen | 8 << log2 << 16, to, to, 0));
            }
            Op::LoadSplat(_, element) => {
                m.load(element, Order::Plain, X17, it.address);
                self.splat(m, lane, to, X17.into());
            }
            Op::LoadPieces(_, pieces) => transfer(m, true, pieces.bytes.into(), to, it.address),
            Op::StorePieces(_, pieces) => transfer(m, false, pieces.bytes.into(), arg(0), it.address),
            Op::Store(_, log2) => {
                let mut value = arg(1);
                for narrower in (log2..lane.log2()).rev() {
                    put(m, XTN | u32::from(narrower) << 22, SCRATCH, value, 0);
                    value = SCRATCH;
                }
                transfer(m, false, it.lanes << log2, value, it.address);
            }
            Op::Exit => {
                self.mask_bits(m, Lane::I8, X17, arg(0));
                m.branch(Test::nonzero(Width::W64, X17), it.exit);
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
                transfer(m, true, 16, to, from);
            }
        }
    }

    fn store(&self, m: &mut dyn Masm, to: Mem, from: u8) {
        transfer(m, false, 16, from, to);
    }

    fn splat(&self, m: &mut dyn Masm, lane: Lane, to: u8, from: Operand) {
        if from == Operand::Imm(0) {
            return put(m, 0x6f00_e400, to, 0, 0);
        }
        let from = scalar(m, lane, from);
        put(m, 0x4e00_0c00 | lane.bytes() << 16, to, from.0, 0);
    }

    fn element(&self, m: &mut dyn Masm, to: u8, from: u8, byte: u32) {
        if byte == 0 { self.load(m, to, Source::Reg(from)) } else { put(m, EXT | byte << 11, to, from, from) }
    }

    fn reduce(&self, m: &mut dyn Masm, op: Binary, lane: Lane, register: u8, temp: u8) {
        let what = (op, lane, (self.lanes * lane.bytes()).min(16));
        reduce_by_halves([self, self], m, what, [FReg(register), FReg(temp)]);
    }

    fn insert(&self, m: &mut dyn Masm, lane: Lane, to: u8, index: u32, _: u32, from: Operand) {
        if index == 0 {
            return self.splat(m, lane, to, from);
        }
        let from = scalar(m, lane, from);
        put(m, 0x4e00_1c00 | ((2 * index + 1) * lane.bytes()) << 16, to, from.0, 0);
    }

    fn mask_bits(&self, m: &mut dyn Masm, lane: Lane, to: Reg, mask: u8) -> u32 {
        if lane == Lane::I8 {
            // `shrn` by 4 keeps half of each byte.
            put(m, 0x0f0c_8400, SCRATCH, mask, 0);
        } else {
            // Each lane keeps a bit of its own, and `addv` or `addp` gathers them.
            let weight = |byte: u32| if byte.is_multiple_of(lane.bytes()) { 1 << (byte / lane.bytes()) } else { 0 };
            let weights = m.buffer().constant(&(0..16).map(weight).collect::<Vec<u8>>());
            self.load(m, SCRATCH, Source::Constant(weights));
            self.binary(m, Binary::And, lane, SCRATCH, SCRATCH, mask);
            put(
                m,
                if lane.log2() == 3 { 0x5ef1_b800 } else { 0x4e31_b800 | u32::from(lane.log2()) << 22 },
                SCRATCH,
                SCRATCH,
                0,
            );
        }
        m.float_to_bits(Precision::Double, to, FReg(SCRATCH));
        if lane == Lane::I8 { 4 } else { 1 }
    }
}
