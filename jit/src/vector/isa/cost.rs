//! What each operation of a kernel takes of the machine.

use super::Isa;
use crate::machine::{Cost, Work};
use crate::vector::body::Home;
use crate::vector::kernel::{Binary, Lane, Node, Op, Unary};

impl Isa {
    /// Of an instruction of a kernel with so many lanes, with the loads of its operands.
    pub fn cost(self, node: &Node<Home>, lanes: u32, to: Option<Home>) -> Cost {
        let (isa, lanes) = (self.for_node(node), if node.is_scalar { 1 } else { lanes });
        let in_memory = node.args.iter().filter(|home| home.is_in_memory()).count() as u32;
        let alone = |work| Cost::of(self.machine, &[(work, 1)], isa.passes());
        match node.op {
            Op::Copy if to.is_some_and(Home::is_in_memory) => alone(Work::Store),
            Op::Copy if in_memory > 0 => alone(Work::Load),
            Op::Binary(Binary::And | Binary::AndNot | Binary::Or) if self.is_predicate(node) => {
                Cost::of(self.machine, &[(Work::Predicate, 1)], 1)
            }
            _ => {
                let mut cost =
                    isa.operation_cost(node.op, node.lane, lanes, node.args.first() != Some(&Home::Unmasked));
                cost.uses.extend((in_memory > 0).then(|| alone(Work::Load).uses[0]));
                cost
            }
        }
    }

    fn passes(self) -> u32 {
        self.bytes.div_ceil(self.machine.pipe_bytes)
    }

    /// Of an operation on so many lanes, where an access may be masked.
    pub fn operation_cost(self, op: Op, lane: Lane, lanes: u32, is_masked: bool) -> Cost {
        use Work::*;
        let (op, lane, _) = op.unpacked(lane);
        let (machine, is_neon) = (self.machine, !self.is_x86() && !self.has_predicates());
        let of = |work: &[(Work, u32)]| Cost::of(machine, work, self.passes());
        let one = |work| of(&[(work, 1)]);
        let by_lanes = |work: &[(Work, u32)]| Cost::of(machine, work, 1);
        // The instructions that widen or narrow between an element and its lane.
        let resizing = |log2: u8| match lane.log2() - log2 {
            steps if is_neon => u32::from(steps),
            steps => u32::from(self.is_x86() && steps > 0),
        };
        match op {
            Op::Binary(Binary::Add | Binary::Sub | Binary::Min | Binary::Max) if lane.is_float() => one(FloatAdd),
            Op::Binary(Binary::Lesser | Binary::Greater) => one(FloatAdd),
            Op::Binary(Binary::Mul) if lane.is_float() => one(FloatMultiply),
            Op::Binary(Binary::Div) => one(Divide),
            Op::Binary(Binary::Min | Binary::Max) if lane == Lane::I64 && !self.has_predicates() => {
                of(&[(VectorInteger, 1), (Select, 1)])
            }
            Op::Binary(Binary::Mul | Binary::MulHigh) if lane == Lane::I64 => one(VectorMultiplyLong),
            Op::Binary(Binary::MulHigh) if is_neon => of(&[(VectorMultiply, 2), (Shuffle, 1)]),
            Op::Binary(Binary::MulLow | Binary::UnsignedMulLow) if is_neon => of(&[(Shuffle, 2), (VectorMultiply, 1)]),
            Op::Binary(Binary::Mul | Binary::MulHigh | Binary::MulLow | Binary::UnsignedMulLow) => one(VectorMultiply),
            Op::Binary(Binary::SumBytes | Binary::SumPairs) => of(&[(VectorInteger, 2)]),
            Op::Binary(Binary::Eq | Binary::Gt | Binary::Ge | Binary::Unordered) if self.has_predicates() => {
                one(Compare)
            }
            Op::Binary(Binary::Shl | Binary::Shr | Binary::Sar) | Op::Shift(..) => one(VectorShift),
            Op::Binary(Binary::Shuffle | Binary::ZipLow | Binary::ZipHigh) => one(Shuffle),
            Op::Element(index) => by_lanes(&[(Shuffle, 1 + u32::from(index * lane.bytes() > 16))]),
            Op::Slide => of(&[(Shuffle, 1 + u32::from(self.is_x86()))]),
            Op::Unary(Unary::Sqrt) => one(Sqrt),
            Op::Unary(Unary::BitCount) if is_neon => of(&[(VectorInteger, 1 + u32::from(lane.log2()))]),
            Op::Unary(Unary::Floor | Unary::Ceil | Unary::Rint | Unary::Truncate) => one(Convert),
            Op::Convert(from) if !from.is_float() && !lane.is_float() => of(&[(Shuffle, 1 + u32::from(self.is_x86()))]),
            Op::Convert(_) => one(Convert),
            Op::Fma => one(Fma),
            Op::Select => one(Select),
            Op::Exit => by_lanes(&[(Transfer, 1), (Integer, 1)]),
            Op::AddInOrder => {
                let chain = by_lanes(&[(FloatAdd, lanes), (Shuffle, lanes - 1)]);
                Cost { latency: lanes * machine.timing(FloatAdd).latency, ..chain }
            }
            Op::Load(_, element) | Op::LoadSplat(_, element) => of(&[(Load, 1), (Shuffle, resizing(element.log2()))]),
            Op::LoadPieces(_, pieces) => {
                by_lanes(&[(Load, pieces.count.into()), (Shuffle, u32::from(pieces.count) - 1)])
            }
            Op::Gather(..) => by_lanes(&[(Gather, lanes), (VectorInteger, 2)]),
            Op::LoadLanes(..) => {
                by_lanes(&[(Store, 1), (Load, 2 * lanes), (Shuffle, lanes), (Transfer, lanes + lanes / 2)])
            }
            Op::Store(..) if is_masked && !self.has_predicates() => one(MaskedStore),
            Op::Store(_, log2) => of(&[(Store, 1), (Shuffle, 2 * resizing(log2))]),
            Op::StorePieces(_, pieces) => by_lanes(&[(Store, pieces.count.into())]),
            // A scalar store needs no vector pipe, and is counted as a second load.
            Op::StoreLanes(_, _, sparse) if is_masked => {
                let stored = f32::from(sparse.percent) / 100.0 * lanes as f32;
                let (count, surprises) = (stored.round() as u32, stored.min(1.0 / f32::from(sparse.copies)));
                let cost = by_lanes(&[(Store, 1), (Transfer, 1), (Load, 2 * count), (Integer, 2 + 3 * count)]);
                let lost = surprises * (machine.misprediction * machine.width) as f32;
                Cost { instructions: cost.instructions + lost as u32, ..cost }
            }
            Op::StoreLanes(..) => by_lanes(&[(Store, 1), (Load, 2 * lanes)]),
            _ => one(VectorInteger),
        }
    }
}
