//! The vector instruction sets: what each can do, what that costs, and how it is encoded.

mod cost;
mod neon;
mod sve;
#[cfg(test)]
mod tests;
mod x86;

use super::kernel::{Binary, Kernel, Lane, Node, Op};
use crate::machine::Machine;
use crate::masm::{self, FBinary, FReg, Label, Masm, Mem, Operand, Reg};
use crate::target::{Target, VectorSet};

/// The predicate registers with the lanes of a last, partial step, and with all lanes.
pub const TAIL: u8 = 1;
pub const ALL: u8 = 6;
pub const PREDICATES: [u8; 4] = [2, 3, 4, 5];

/// An instruction set with the size of its vectors, on a processor.
#[derive(Clone, Copy, Debug)]
pub struct Isa {
    pub set: VectorSet,
    pub bytes: u32,
    pub machine: &'static Machine,
}

/// An operand: a vector or predicate register, or where [`Isa::memory_operand`] allows, memory.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Source {
    Reg(u8),
    Mem(Mem),
    Constant(Label),
    /// For the mask of an access, all the lanes of the step.
    Unmasked,
}

impl Source {
    pub fn register(self) -> u8 {
        let Source::Reg(number) = self else { panic!("{self:?} is not a register") };
        number
    }
}

/// One operation of a kernel, with its registers. The result may be any of the operands, unless it
/// [overwrites early](Op::overwrites_early).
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
    /// Moves the lanes down, so that the one at that byte is the first.
    fn element(&self, m: &mut dyn Masm, to: u8, from: u8, byte: u32);
    /// Combines another register of a reduction into the first, and may overwrite it.
    fn combine(&self, m: &mut dyn Masm, op: Binary, lane: Lane, register: u8, other: u8) {
        binary(self, m, op, lane, [register, register, other]);
    }
    /// Combines all lanes into the first, and may overwrite `temp`.
    fn reduce(&self, m: &mut dyn Masm, op: Binary, lane: Lane, register: u8, temp: u8);

    /// Only sets with predicates are asked for these three. The first sets [`ALL`] or [`TAIL`] to so many lanes.
    fn set_predicate(&self, _m: &mut dyn Masm, _predicate: u8, _count: Option<Reg>) {}
    fn load_predicate(&self, _m: &mut dyn Masm, _to: u8, _from: Mem) {}
    fn store_predicate(&self, _m: &mut dyn Masm, _to: Mem, _from: u8) {}

    /// Only sets without predicates are asked for these three. The first sets a lane; it is called for each of `lanes` in
    /// turn, with no other vector instruction between.
    fn insert(&self, _m: &mut dyn Masm, _lane: Lane, _to: u8, _index: u32, _lanes: u32, _from: Operand) {}
    /// Moves a mask to a general register, and gives how many bits each lane has there.
    fn mask_bits(&self, _m: &mut dyn Masm, _lane: Lane, _to: Reg, _mask: u8) -> u32 {
        0
    }

    /// Clears the lowest bit that is set, and jumps if there is another or, unless `if_any`, if there is none.
    fn clear_lowest(&self, m: &mut dyn Masm, [bits, spare]: [Reg; 2], if_any: bool, label: Label) {
        m.op64(masm::Binary::Sub, spare, bits, 1);
        m.op64(masm::Binary::And, bits, bits, spare);
        m.branch64(if if_any { masm::Cond::Ne } else { masm::Cond::Eq }, bits, 0, label);
    }

    fn leave(&self, _m: &mut dyn Masm) {}
}

/// `[to, a, b]`
pub fn binary(encoder: &(impl Encoder + ?Sized), m: &mut dyn Masm, op: Binary, lane: Lane, [to, a, b]: [u8; 3]) {
    let (args, exit) = (&[Source::Reg(a), Source::Reg(b)], m.label());
    let (op, address) = (Op::Binary(op), Mem::absolute(0));
    encoder.instruction(m, &Instruction { op, lane, is_mask: false, to, args, address, lanes: 0, exit });
}

impl Isa {
    /// What a target has for vector loops, the widest first.
    pub fn all(target: &Target, machine: &'static Machine) -> Vec<Isa> {
        let own = Isa { set: target.vectors, bytes: target.vector_bytes, machine };
        match own.set {
            _ if own.bytes < 16 => vec![],
            VectorSet::Avx2 => vec![Isa { bytes: own.bytes.min(32), ..own }],
            // Half of such a vector would be less than a register.
            VectorSet::Avx512 if own.bytes == 16 => vec![own.scalar()],
            VectorSet::Avx512 => vec![own, Isa { set: VectorSet::Avx2, bytes: own.bytes.min(32), machine }],
            VectorSet::Neon => vec![own.scalar()],
            VectorSet::Sve | VectorSet::Sve2 => vec![own, own.scalar()],
        }
    }

    /// The set in whose first lanes scalar nodes are computed.
    pub fn scalar(self) -> Isa {
        Isa { set: if self.is_x86() { VectorSet::Avx2 } else { VectorSet::Neon }, bytes: 16, ..self }
    }

    pub fn for_node<Arg>(self, node: &Node<Arg>) -> Isa {
        if node.is_scalar { self.scalar() } else { self }
    }

    pub fn name(self) -> &'static str {
        ["AVX2", "AVX-512", "NEON", "SVE", "SVE2"][self.set as usize]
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

    pub fn is_predicate<Arg>(self, node: &Node<Arg>) -> bool {
        node.is_mask && self.for_node(node).has_predicates()
    }

    /// The bytes within which a shuffle moves.
    pub fn piece_bytes(self) -> u32 {
        if self.is_sve() { self.bytes } else { 16 }
    }

    /// The vector registers, without the assembler's scratch register. Scalar operations can name the first 15.
    pub fn registers(self, kernel: &Kernel) -> Vec<u8> {
        let (count, scratch) = match self.set {
            VectorSet::Avx512 if !kernel.has_recurrence() => (32, x86::SCRATCH),
            VectorSet::Avx2 | VectorSet::Avx512 => (16, x86::SCRATCH),
            _ => (32, neon::SCRATCH),
        };
        (0..count).filter(|&number| number != scratch).collect()
    }

    /// How far apart the lanes of a kernel with so many of them are.
    pub fn lane_stride(self, lane: Lane, lanes: u32) -> u32 {
        if self.is_sve() { lane.bytes().max(self.bytes / lanes) } else { lane.bytes() }
    }

    pub fn supports(self, op: Op, lane: Lane) -> bool {
        let (op, lane, _) = op.unpacked(lane);

        match self.set {
            _ if matches!(op, Op::LoadLanes(..) | Op::StoreLanes(..)) => !self.has_predicates(),
            VectorSet::Avx2 | VectorSet::Avx512 => x86::supports(self.has_predicates(), op, lane),
            VectorSet::Neon => neon::supports(op, lane),
            VectorSet::Sve | VectorSet::Sve2 => self.sve(1).supports(op, lane),
        }
    }

    /// Whether a store of `1 << log2` bytes from each lane can be masked.
    pub fn masks_stores(self, log2: u8, lane: Lane) -> bool {
        self.has_predicates() || self.set == VectorSet::Avx2 && log2 >= 2 && log2 == lane.log2()
    }

    /// Which operand may be in memory.
    pub fn memory_operand(self, op: Op, lane: Lane) -> Option<usize> {
        let (op, lane, _) = op.unpacked(lane);
        match op {
            Op::Copy => Some(0),
            _ if self.is_x86() => x86::memory_operand(self.has_predicates(), op, lane),
            _ => None,
        }
    }

    fn sve(self, lanes: u32) -> sve::Sve {
        sve::Sve { bytes: self.bytes, lanes, has_sve2: self.set == VectorSet::Sve2 }
    }

    pub fn encoder(self, lanes: u32) -> Box<dyn Encoder> {
        match self.set {
            VectorSet::Avx2 | VectorSet::Avx512 => {
                Box::new(x86::X86 { evex: self.has_predicates(), bytes: self.bytes, lanes })
            }
            VectorSet::Neon => Box::new(neon::Neon { lanes }),
            VectorSet::Sve | VectorSet::Sve2 => Box::new(self.sve(lanes)),
        }
    }
}

/// Reduces so many bytes by halves, which `whole` moves and `half` combines.
fn reduce_by_halves(
    [whole, half]: [&dyn Encoder; 2],
    m: &mut dyn Masm,
    (op, lane, bytes): (Binary, Lane, u32),
    [register, temp]: [FReg; 2],
) {
    for upper in (lane.log2().into()..bytes.ilog2()).rev().map(|log2| 1 << log2) {
        whole.element(m, temp.0, register.0, upper);
        half.combine(m, op, lane, register.0, temp.0);
    }
}

/// Adds the lanes of an instruction's second operand to its first, one after the other.
fn add_in_order(encoder: &dyn Encoder, m: &mut dyn Masm, it: &Instruction, scratch: u8) {
    let (sum, terms) = (FReg(it.to), it.args[1].register());
    for index in 0..it.lanes {
        let term = if index == 0 && terms < scratch { terms } else { scratch };
        encoder.element(m, term, terms, index * it.lane.bytes());
        m.fbinary(FBinary::Add, it.lane.precision(), sum, sum, FReg(term).into());
    }
}
