//! A kernel: what one step of a vector loop does, as straight-line code over whole vectors and masks.
//!
//! All values of a kernel have the same number of lanes. Those narrower than the widest lie in the low part of a
//! register, or under SVE in the low part of each wide lane. A *scalar* node has only a first lane; a recurrence is a
//! run of those for each lane in turn. Nodes are in the order in which they run: loads and exits come before everything
//! that has an effect, so a step that exits has done nothing. A variable changes after the last use of its old value.

use std::collections::VecDeque;
use std::rc::Rc;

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
    /// For floats, `b` unless `a` is strictly less, or greater.
    Lesser,
    Greater,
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
    /// The bytes of `a` that `b` names within each [piece](Pieces), or zero for 0xff.
    Shuffle,
    /// Within each 16 bytes, the lower or the upper 64 bits of `a`, and then those of `b`.
    ZipLow,
    ZipHigh,

    /// Lanes with the same total as the unsigned bytes, or the signed 16-bit lanes, of `a`. `b` is all ones.
    SumBytes,
    SumPairs,
    /// These three give masks, and fail on NaN. `Ge` is for floats.
    Eq,
    Gt,
    Ge,
    /// The mask of the lanes in which either float is NaN.
    Unordered,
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
    Truncate,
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

/// The first `bytes` of each 16 in a register (under SVE, of all of it), and as many runs of memory that are `stride` apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Pieces {
    pub count: u8,
    pub bytes: u16,
    pub stride: i32,
}

/// Of a store that is made lane by lane.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Sparse {
    /// How many in 100 lanes are expected in its mask.
    pub percent: u8,
    /// The copies of a step share one loop over the lanes of their masks.
    pub copy: u8,
    pub copies: u8,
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
    /// `(value)`
    Copy,
    /// `(value)`: that lane of it, in the first.
    Element(u32),
    /// `(before, value)`: the last lane of `before`, and then those of `value` but for its last.
    Slide,
    Binary(Binary),
    /// The operation on each part of 64-bit lanes, the parts being lanes of that kind.
    Parts(Binary, Lane),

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
    Gather(Place, Size),
    /// `([32-bit indices])`: by a scalar load for each lane, of its index or else of its trip.
    LoadLanes(Place, Size),
    /// `(mask, value)`, truncating each lane to `1 << log2` bytes.
    Store(Place, u8),
    StorePieces(Place, Pieces),
    /// The same as `Store`, by a scalar store for each lane.
    StoreLanes(Place, u8, Sparse),
    /// `(mask)`: abandons the step if any lane is set.
    Exit,
    /// `(variable, terms)`: adds the terms, one after the other, to the first lane.
    AddInOrder,
}

impl Op {
    /// The operation as the machine sees it, with its lane and how many times as many lanes it has.
    pub fn unpacked(self, lane: Lane) -> (Op, Lane, u32) {
        if let Op::Parts(op, part) = self { (Op::Binary(op), part, 8 / part.bytes()) } else { (self, lane, 1) }
    }

    pub fn is_store(self) -> bool {
        matches!(self, Op::Store(..) | Op::StorePieces(..) | Op::StoreLanes(..))
    }

    pub fn has_result(self) -> bool {
        !self.is_store() && self != Op::Exit
    }

    /// Whether its result must not be in the register of an operand.
    pub fn overwrites_early(self) -> bool {
        matches!(self, Op::Gather(..))
    }

    pub fn place(mut self) -> Option<Place> {
        self.place_mut().copied()
    }

    pub fn is_invariant(self) -> bool {
        matches!(self, Op::Const(_) | Op::Table(_) | Op::Splat(_))
    }

    pub fn place_mut(&mut self) -> Option<&mut Place> {
        match self {
            Op::Load(place, _) | Op::LoadSplat(place, _) | Op::LoadPieces(place, _) => Some(place),
            Op::Gather(place, _) | Op::LoadLanes(place, _) => Some(place),
            Op::Store(place, _) | Op::StorePieces(place, _) | Op::StoreLanes(place, ..) => Some(place),
            _ => None,
        }
    }
}

/// The index of a node.
pub type Id = usize;

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Node<Arg = Id> {
    pub op: Op,
    /// Of the result; for a comparison or a store, of the operands.
    pub lane: Lane,
    pub args: SmallVec<[Arg; 3]>,
    pub is_mask: bool,
    pub is_scalar: bool,
}

impl<Arg: Copy> Node<Arg> {
    /// An operation on whole registers, whatever their lanes.
    pub fn plain(op: Op, is_mask: bool, args: SmallVec<[Arg; 3]>) -> Node<Arg> {
        Node { op, lane: Lane::I8, args, is_mask, is_scalar: false }
    }

    pub fn with<Other>(&self, args: SmallVec<[Other; 3]>) -> Node<Other> {
        Node { op: self.op, lane: self.lane, args, is_mask: self.is_mask, is_scalar: self.is_scalar }
    }

    pub fn map<Other>(&self, map: impl FnMut(Arg) -> Other) -> Node<Other> {
        self.with(self.args.iter().copied().map(map).collect())
    }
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
    /// The values of the step before, of which the last lane counts.
    Previous { input: usize },
    /// A scalar that each trip makes from the last.
    Recurrence { input: usize },
    /// The same, which the first trip finds in memory.
    Forwarded(Place),
}

impl Role {
    /// Whether each copy of a step has its own.
    pub fn has_copies(self) -> bool {
        matches!(self, Role::Counter { .. } | Role::Reduction { .. } | Role::Polynomial { .. })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub role: Role,
    pub lane: Lane,
    /// The node with its next value, which follows every use of the old one.
    pub next: Id,
    /// Which of the loop's results it gives.
    pub result: Option<usize>,
}

/// The address `base + index * stride + offset`, by the numbers of inputs.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub base: usize,
    /// With the way to extend it.
    pub index: Option<(usize, Size)>,
    pub stride: i32,
    pub offset: i32,
}

/// A pointer that moves with the trips.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    /// `None` for the records of a distributed loop.
    pub start: Option<Start>,
    pub bytes_per_trip: i32,
}

/// Input 0 is the number of trips to make, as a `long`, and result 0 is the number not made. Inputs and results are
/// integers or references; floats travel as their bits.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub lanes: u32,
    pub widest: Lane,
    pub nodes: Vec<Node>,
    pub tables: Vec<Rc<[u8]>>,
    pub streams: Vec<Stream>,
    pub variables: Vec<Variable>,
}

impl Kernel {
    pub fn has(&self, is_wanted: impl Fn(Op) -> bool) -> bool {
        self.nodes.iter().any(|node| is_wanted(node.op))
    }

    /// The nodes that take instructions.
    pub fn size(&self) -> usize {
        self.nodes.iter().filter(|node| !node.args.is_empty() || node.op.place().is_some()).count()
    }

    /// Whether a step may be for fewer lanes than there are.
    pub fn allows_partial_steps(&self) -> bool {
        let needs_all = |op| match op {
            Op::LoadPieces(_, pieces) | Op::StorePieces(_, pieces) => pieces.stride != 0,
            _ => matches!(op, Op::Power(_)),
        };
        let keeps_last_lane = self.variables.iter().any(|variable| matches!(variable.role, Role::Previous { .. }));
        self.lanes > 1 && !keeps_last_lane && !self.has_recurrence() && !self.has(needs_all)
    }

    pub fn has_recurrence(&self) -> bool {
        self.variables.iter().any(|variable| matches!(variable.role, Role::Recurrence { .. } | Role::Forwarded(_)))
    }

    pub fn has_exit(&self) -> bool {
        self.has(|op| op == Op::Exit)
    }

    pub fn has_masked_access(&self) -> bool {
        self.nodes.iter().any(|node| match node.op {
            Op::Store(..) | Op::StoreLanes(..) => self.nodes[node.args[0]].op != Op::Active,
            op => matches!(op, Op::Gather(..)),
        })
    }

    /// Whether a node stores to the program's memory.
    pub fn is_real_store<Arg>(&self, node: &Node<Arg>) -> bool {
        node.op.is_store() && node.op.place().is_some_and(|place| self.streams[place.stream].start.is_some())
    }

    /// The numbers of the streams that it uses and that move.
    pub fn moving_streams(&self) -> impl Iterator<Item = usize> + use<> {
        let mut is_used = vec![false; self.streams.len()];
        for place in self.nodes.iter().filter_map(|node| node.op.place()) {
            is_used[place.stream] = self.streams[place.stream].bytes_per_trip != 0;
        }
        is_used.into_iter().enumerate().filter_map(|(number, is_used)| is_used.then_some(number))
    }

    /// A place, so many vectors on.
    pub fn after(&self, place: Place, vectors: i32) -> Place {
        Place {
            offset: place.offset + vectors * self.lanes as i32 * self.streams[place.stream].bytes_per_trip,
            ..place
        }
    }

    /// The same with only the given nodes, in that order.
    pub fn rearranged(mut self, order: &[Id]) -> Kernel {
        let mut numbers = vec![Id::MAX; self.nodes.len()];
        order.iter().enumerate().for_each(|(number, &id)| numbers[id] = number);
        self.variables.iter_mut().for_each(|variable| variable.next = numbers[variable.next]);
        Kernel { nodes: order.iter().map(|&id| self.nodes[id].map(|arg| numbers[arg])).collect(), ..self }
    }

    /// The same with each store as early as its operands, the loads, the exits and the stores before it allow.
    pub fn in_order(self) -> Kernel {
        let must_precede = |node: &Node| match node.op.place() {
            Some(place) => node.op.has_result() && self.streams[place.stream].start.is_some(),
            None => node.op == Op::Exit,
        };
        let last = self.nodes.iter().rposition(must_precede).unwrap_or(0);
        let (mut stores, others): (VecDeque<Id>, VecDeque<Id>) =
            (0..self.nodes.len()).partition(|&id| self.is_real_store(&self.nodes[id]));
        let mut order = Vec::new();
        for id in others {
            order.push(id);
            while let Some(store) =
                stores.pop_front_if(|store| id >= last && self.nodes[*store].args.iter().all(|&arg| arg <= id))
            {
                order.push(store);
            }
        }
        self.rearranged(&order)
    }
}
