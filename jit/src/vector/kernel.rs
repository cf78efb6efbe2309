//! A kernel: what one step of a vector loop does, as straight-line code over whole vectors and masks.
//!
//! All values of a kernel have the same number of lanes. Those narrower than the widest lie in the low part of a
//! register, or under SVE in the low part of each wide lane. Nodes are in the order in which they run: loads and
//! exits come before everything that has an effect, so a step that exits has done nothing. Counters move last.

use smallvec::SmallVec;

use crate::masm::{Precision, Size, Width};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Lane {
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

impl Lane {
    pub fn log2(self) -> u8 {
        [0, 1, 2, 3, 2, 3][self as usize]
    }

    pub fn bytes(self) -> u32 {
        1 << self.log2()
    }

    pub fn bits(self) -> u32 {
        8 << self.log2()
    }

    pub fn is_float(self) -> bool {
        matches!(self, Lane::F32 | Lane::F64)
    }

    /// The integers of `1 << log2` bytes.
    pub fn integer(log2: u8) -> Lane {
        [Lane::I8, Lane::I16, Lane::I32, Lane::I64][usize::from(log2)]
    }

    pub fn precision(self) -> Precision {
        if self.log2() == 3 { Precision::Double } else { Precision::Single }
    }

    pub fn width(self) -> Width {
        self.precision().width()
    }

    pub fn sign_bit(self) -> i64 {
        -1 << (self.bits() - 1)
    }

    /// The low bits of `value`, sign-extended.
    pub fn wrap(self, value: i64) -> i64 {
        value << (64 - self.bits()) >> (64 - self.bits())
    }

    pub fn float_bits(self, value: f64) -> i64 {
        if self == Lane::F32 { (value as f32).to_bits().into() } else { value.to_bits() as i64 }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    And,
    Or,
    Xor,
    /// `!a & b`
    AndNot,
    /// Java's, for floats too.
    Min,
    Max,
    UnsignedMin,
    UnsignedMax,
    /// By counts that are below the lane's width.
    Shl,
    Shr,
    Sar,
    MulHigh,
    /// The 64-bit products of the lanes' low halves.
    MulLow,
    UnsignedMulLow,
    /// The bytes of `a` that `b` names within each 16, or zero for 0x80.
    Shuffle,
    /// 32-bit lanes with the same total as the unsigned bytes, or the signed 16-bit lanes, of `a`. `b` is all ones.
    SumBytes,
    SumPairs,
    /// These three give masks, and fail on NaN. `Ge` is for floats.
    Eq,
    Gt,
    Ge,
}

impl Binary {
    pub fn is_commutative(self) -> bool {
        use Binary::*;
        matches!(self, Add | Mul | And | Or | Xor | Min | Max | UnsignedMin | UnsignedMax | MulHigh | Eq)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Unary {
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Rint,
    BitCount,
    LeadingZeros,
    ReverseBytes,
}

/// So many bytes from a stream's pointer.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Place {
    pub stream: usize,
    pub offset: i32,
}

/// The first `bytes` of each 16 in a register, and as many runs of memory that are `stride` apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Pieces {
    pub count: u8,
    pub bytes: u8,
    pub stride: i32,
}

/// The comments give the operands.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Op {
    Const(i64),
    /// The kernel's table of that number.
    Table(usize),
    /// The kernel's input of that number, in every lane.
    Splat(usize),
    /// A constant times, or to the power of, the trips that the step makes.
    Times(i64),
    Power(i64),
    /// The mask of the lanes that the step is for.
    Active,
    /// The value of the kernel's variable of that number before the step.
    Variable(usize),
    Binary(Binary),
    /// `Shl`, `Shr` or `Sar`, by 1 or more.
    Shift(Binary, u8),
    Unary(Unary),
    Fma,
    /// `(mask, if set, if clear)`
    Select,
    /// From that lane. A float that is out of range gives what the machine gives.
    Convert(Lane),
    /// `(Active)`, extending each element.
    Load(Place, Size),
    /// One element, in every lane.
    LoadSplat(Place, Size),
    LoadPieces(Place, Pieces),
    /// `(mask, 32-bit indices)`
    Gather(Place),
    /// `(mask, value)`, truncating each lane to `1 << log2` bytes.
    Store(Place, u8),
    StorePieces(Place, Pieces),
    /// `(mask)`: abandons the step if any lane is set.
    Exit,
    /// `(variable, terms)`: adds the terms, one after the other, to the first lane.
    AddInOrder,
}

impl Op {
    pub fn has_result(self) -> bool {
        !matches!(self, Op::Store(..) | Op::StorePieces(..) | Op::Exit)
    }

    pub fn is_invariant(self) -> bool {
        matches!(self, Op::Const(_) | Op::Table(_) | Op::Splat(_))
    }

    pub fn place_mut(&mut self) -> Option<&mut Place> {
        match self {
            Op::Load(place, _) | Op::LoadSplat(place, _) | Op::LoadPieces(place, _) | Op::Gather(place) => Some(place),
            Op::Store(place, _) | Op::StorePieces(place, _) => Some(place),
            _ => None,
        }
    }
}

/// The index of a node.
pub type Id = usize;

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Node {
    pub op: Op,
    /// Of the result; for a comparison or a store, of the operands.
    pub lane: Lane,
    pub args: SmallVec<[Id; 3]>,
    pub is_mask: bool,
}

/// What a value that lives from step to step stands for. Those that start from an input hold its number.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Role {
    /// `input + trip * step`
    Counter { input: usize, step: i64 },
    /// Lanes that start as `identity`, and are combined at the end.
    Reduction { op: Binary, identity: i64 },
    /// `x = x * factor + term`
    Polynomial { input: usize, factor: i64 },
    /// A floating-point sum.
    InOrder { input: usize },
}

#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub role: Role,
    pub lane: Lane,
    /// The node with its next value, which follows every use of the old one.
    pub next: Id,
}

/// A pointer into an array that moves with the trips.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    /// The inputs with the array, and with the first index.
    pub array: usize,
    pub index: usize,
    pub scale: u8,
    pub bytes_per_trip: i32,
}

/// Input 0 is the number of trips to make, as a `long`. Result 0 is the number not made, and each variable but the
/// counters gives a further one. Inputs and results are integers or references; floats travel as their bits.
#[derive(Clone, Default, Debug)]
pub struct Kernel {
    pub lanes: u32,
    pub nodes: Vec<Node>,
    pub tables: Vec<Vec<u8>>,
    pub streams: Vec<Stream>,
    pub variables: Vec<Variable>,
}

impl Kernel {
    /// Whether a step may be for fewer lanes than there are.
    pub fn allows_partial_steps(&self) -> bool {
        !self.nodes.iter().any(|node| matches!(node.op, Op::Power(_) | Op::LoadPieces(..) | Op::StorePieces(..)))
    }

    pub fn has_masked_access(&self) -> bool {
        self.nodes.iter().any(|node| match node.op {
            Op::Store(..) => self.nodes[node.args[0]].op != Op::Active,
            op => matches!(op, Op::Gather(_)),
        })
    }

    pub fn results(&self) -> impl Iterator<Item = (usize, &Variable)> {
        self.variables.iter().enumerate().filter(|(_, variable)| !matches!(variable.role, Role::Counter { .. }))
    }
}
