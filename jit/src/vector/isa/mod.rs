//! The vector instruction sets: what each can do, what that costs, and how it is encoded.

mod neon;
mod sve;
#[cfg(test)]
mod tests;
mod x86;

use super::kernel::{Binary, Lane, Op, Unary};
use crate::masm::{FReg, Label, Masm, Mem, Operand, Reg};
use crate::target::{Target, VectorSet};

/// The predicate registers with the lanes of a last, partial step, and with all lanes.
pub const TAIL: u8 = 1;
pub const ALL: u8 = 6;
pub const PREDICATES: [u8; 4] = [2, 3, 4, 5];

/// An instruction set with the size of its vectors.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Isa {
    pub set: VectorSet,
    pub bytes: u32,
}

/// What a typical core with an instruction set does in a cycle.
pub struct Core {
    pub instructions: f32,
    pub vector_operations: f32,
    pub loads: f32,
    pub stores: f32,
    /// How many waiting vector operations it can look past.
    pub window: f32,
}

/// The slots of its kind that an operation takes, and the cycles until its result.
#[derive(Clone, Copy)]
pub struct Cost {
    pub slots: f32,
    pub latency: f32,
}

/// An operand: a vector or predicate register, or for the last operand on x86, memory.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Source {
    Reg(u8),
    Mem(Mem),
    Constant(Label),
    /// For the mask of an access, all the lanes of the step.
    Unmasked,
}

impl Source {
    fn register(self) -> u8 {
        let Source::Reg(number) = self else { panic!("{self:?} is not a register") };
        number
    }
}

/// One operation of a kernel, with its registers. The result may be any of the operands, except for a gather.
pub struct Instruction<'a> {
    pub op: Op,
    pub lane: Lane,
    pub is_mask: bool,
    pub to: u8,
    pub args: &'a [Source],
    /// The address of an access, and the lanes that it is for if it has no mask.
    pub address: Mem,
    pub lanes: u32,
    pub exit: Label,
}

/// Emits vector code for a kernel of so many lanes. Any method may overwrite the scratch registers.
pub trait Encoder {
    fn instruction(&self, m: &mut dyn Masm, instruction: &Instruction);
    /// Loads a whole register.
    fn load(&self, m: &mut dyn Masm, to: u8, from: Source);
    fn store(&self, m: &mut dyn Masm, to: Mem, from: u8);
    /// An operand in memory has at least the lane's size.
    fn splat(&self, m: &mut dyn Masm, lane: Lane, to: u8, from: Operand);
    /// Combines all lanes into the first, and may overwrite `temp`.
    fn reduce(&self, m: &mut dyn Masm, op: Binary, lane: Lane, register: u8, temp: u8);
    /// Sets [`ALL`] or [`TAIL`] to so many lanes. Only sets with predicates are asked.
    fn set_predicate(&self, _m: &mut dyn Masm, _predicate: u8, _count: Option<Reg>) {}
    fn leave(&self, _m: &mut dyn Masm) {}
}

impl dyn Encoder + '_ {
    pub fn binary(&self, m: &mut dyn Masm, op: Binary, lane: Lane, to: u8, a: u8, b: u8) {
        let (args, exit) = (&[Source::Reg(a), Source::Reg(b)], m.label());
        let (op, address) = (Op::Binary(op), Mem::absolute(0));
        self.instruction(m, &Instruction { op, lane, is_mask: false, to, args, address, lanes: 0, exit });
    }
}

impl Isa {
    /// What a target can run, the widest first.
    pub fn all(target: &Target) -> Vec<Isa> {
        let own = Isa { set: target.vectors, bytes: target.vector_bytes };
        match own.set {
            _ if own.bytes < 16 => vec![],
            VectorSet::Avx2 => vec![Isa { bytes: own.bytes.min(32), ..own }],
            // Half of such a vector would be less than a register.
            VectorSet::Avx512 if own.bytes == 16 => vec![Isa { set: VectorSet::Avx2, ..own }],
            VectorSet::Avx512 => vec![own, Isa { set: VectorSet::Avx2, bytes: own.bytes.min(32) }],
            VectorSet::Neon => vec![Isa { bytes: 16, ..own }],
            VectorSet::Sve | VectorSet::Sve2 => vec![own, Isa { set: VectorSet::Neon, bytes: 16 }],
        }
    }

    pub fn name(self) -> &'static str {
        ["AVX2", "AVX-512", "NEON", "SVE", "SVE"][self.set as usize]
    }

    pub fn is_x86(self) -> bool {
        matches!(self.set, VectorSet::Avx2 | VectorSet::Avx512)
    }

    fn is_sve(self) -> bool {
        matches!(self.set, VectorSet::Sve | VectorSet::Sve2)
    }

    /// Whether masks have registers of their own. Otherwise a mask is a vector, with all bits set in a chosen lane.
    pub fn has_predicates(self) -> bool {
        !matches!(self.set, VectorSet::Avx2 | VectorSet::Neon)
    }

    /// The vector registers, without the assembler's scratch register. Scalar operations can name the first 15.
    pub fn registers(self) -> Vec<u8> {
        let (count, scratch) = match self.set {
            VectorSet::Avx2 => (16, x86::SCRATCH),
            VectorSet::Avx512 => (32, x86::SCRATCH),
            _ => (32, neon::SCRATCH),
        };
        (0..count).filter(|&number| number != scratch).collect()
    }

    /// How far apart the lanes of a kernel with so many of them are.
    pub fn lane_stride(self, lane: Lane, lanes: u32) -> u32 {
        if self.is_sve() { lane.bytes().max(self.bytes / lanes) } else { lane.bytes() }
    }

    pub fn supports(self, op: Op, lane: Lane) -> bool {
        match self.set {
            VectorSet::Avx2 | VectorSet::Avx512 => x86::supports(self.has_predicates(), op, lane),
            VectorSet::Neon => neon::supports(op, lane),
            VectorSet::Sve | VectorSet::Sve2 => sve::supports(op, lane),
        }
    }

    /// Whether a store of `1 << log2` bytes from each lane can be masked.
    pub fn masks_stores(self, log2: u8, lane: Lane) -> bool {
        self.has_predicates() || self.set == VectorSet::Avx2 && log2 >= 2 && log2 == lane.log2()
    }

    /// Whether the last operand may be in memory.
    pub fn reads_memory(self, op: Op, lane: Lane) -> bool {
        self.is_x86() && x86::reads_memory(self.has_predicates(), op, lane)
    }

    pub fn encoder(self, lanes: u32) -> Box<dyn Encoder> {
        match self.set {
            VectorSet::Avx2 | VectorSet::Avx512 => {
                Box::new(x86::X86 { evex: self.has_predicates(), bytes: self.bytes, lanes })
            }
            VectorSet::Neon => Box::new(neon::Neon { lanes }),
            VectorSet::Sve | VectorSet::Sve2 => Box::new(sve::Sve { bytes: self.bytes, lanes }),
        }
    }

    pub fn core(self) -> Core {
        let (instructions, vector_operations, loads, stores, window) = match self.set {
            VectorSet::Avx2 => (5.0, 3.0, 2.0, 1.0, 90.0),
            VectorSet::Avx512 => (5.0, 2.0, 2.0, 1.0, 90.0),
            VectorSet::Neon => (6.0, 4.0, 3.0, 2.0, 90.0),
            _ if self.bytes == 16 => (6.0, 4.0, 3.0, 2.0, 90.0),
            _ => (5.0, 2.0, 2.0, 1.0, 60.0),
        };
        Core { instructions, vector_operations, loads, stores, window }
    }

    pub fn cost(self, op: Op, lane: Lane, lanes: u32, is_masked: bool) -> Cost {
        let (pipes, pieces) = (self.core().vector_operations, (self.bytes / 16) as f32);
        let (slots, latency) = match op {
            Op::Binary(Binary::Div) => (pipes * (2.0 + pieces), 14.0),
            Op::Unary(Unary::Sqrt) => (pipes * (4.0 + 2.0 * pieces), 20.0),
            Op::Binary(Binary::Min | Binary::Max) if self.is_x86() && lane.is_float() => (4.0, 6.0),
            Op::Binary(Binary::Min | Binary::Max) if lane == Lane::I64 && !self.has_predicates() => (2.0, 4.0),
            Op::Binary(Binary::Mul | Binary::MulHigh) if !lane.is_float() => (2.0, 6.0),
            Op::Binary(Binary::MulLow | Binary::UnsignedMulLow) => (if self.is_x86() { 1.5 } else { 4.0 }, 5.0),
            Op::Fma | Op::Convert(_) => (1.5, 4.0),
            Op::Binary(Binary::Add | Binary::Sub | Binary::Mul) if lane.is_float() => (1.0, 3.5),
            Op::Binary(Binary::Shuffle) | Op::Shift(..) | Op::Select => (1.5, 1.0),
            Op::Exit => (2.0, 1.0),
            Op::AddInOrder => (lanes as f32, 3.0 * lanes as f32),
            Op::Gather(_) if self.set == VectorSet::Avx2 => (4.5 * lanes as f32, 30.0),
            Op::Gather(_) => (2.5 * lanes as f32, 20.0),
            Op::LoadPieces(_, pieces) | Op::StorePieces(_, pieces) => (pieces.count.into(), 8.0),
            // Some cores take a masked store apart, lane by lane.
            Op::Store(..) if is_masked && self.set == VectorSet::Avx2 => (lanes as f32, 8.0),
            Op::Load(..) | Op::LoadSplat(..) => (1.0, 7.0),
            _ => (1.0, 1.0),
        };
        Cost { slots, latency }
    }
}

/// Reduces by halves. `upper` moves so many bytes, which follow as many, to the start of `temp`.
fn reduce_by_halves(
    encoder: &dyn Encoder,
    m: &mut dyn Masm,
    (op, lane, bytes): (Binary, Lane, u32),
    [register, temp]: [FReg; 2],
    upper: impl Fn(&mut dyn Masm, u32),
) {
    for half in (lane.log2().into()..bytes.ilog2()).rev().map(|log2| 1 << log2) {
        upper(m, half);
        encoder.binary(m, op, lane, register.0, register.0, temp.0);
    }
}
