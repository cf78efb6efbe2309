//! The values that an integer can have, by its own operations alone. They show which lanes are wide enough for it.

use rustc_hash::FxHashMap;
use vela_classfile::BasicType;

use crate::ir::{BinaryOp, Graph, Op, Type, UnaryOp, Value};

const DEPTH: u32 = 24;

/// Both ends are included.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Range(pub i128, pub i128);

impl Range {
    pub fn signed(bits: u32) -> Range {
        Range(-1 << (bits - 1), (1 << (bits - 1)) - 1)
    }

    pub fn unsigned(bits: u32) -> Range {
        Range(0, (1 << bits) - 1)
    }

    pub fn within(self, other: Range) -> bool {
        other.0 <= self.0 && self.1 <= other.1
    }

    pub fn union(self, other: Range) -> Range {
        Range(self.0.min(other.0), self.1.max(other.1))
    }

    pub fn plus(self, other: Range) -> Range {
        Range(self.0.saturating_add(other.0), self.1.saturating_add(other.1))
    }

    pub fn times(self, other: Range) -> Range {
        let scaled = |by: i128| {
            Range(self.0.saturating_mul(by), self.0.saturating_mul(by)).union(Range::of(self.1.saturating_mul(by)))
        };
        scaled(other.0).union(scaled(other.1))
    }

    pub fn of(value: i128) -> Range {
        Range(value, value)
    }
}

#[derive(Default)]
pub struct Ranges(FxHashMap<Value, Range>);

impl Ranges {
    pub fn of(&mut self, graph: &Graph, value: Value) -> Range {
        self.at_depth(graph, value, DEPTH)
    }

    fn at_depth(&mut self, graph: &Graph, value: Value, depth: u32) -> Range {
        let all = Range::signed(graph[value].ty.bits());
        if let Some(&known) = self.0.get(&value) {
            return known;
        }
        if depth == 0 || !graph[value].ty.is_integer() {
            return all;
        }
        // A phi that depends on itself meets this.
        self.0.insert(value, all);
        let range = self.compute(graph, value, depth - 1).filter(|range| range.within(all)).unwrap_or(all);
        self.0.insert(value, range);
        range
    }

    fn compute(&mut self, graph: &Graph, value: Value, depth: u32) -> Option<Range> {
        let node = &graph[value];
        let mut arg = |index: usize| self.at_depth(graph, node.args[index], depth);
        Some(match node.op {
            Op::Const(bits) => Range::of(bits.into()),
            Op::Load(access) => match access.ty {
                BasicType::Boolean => Range::unsigned(8),
                BasicType::Byte => Range::signed(8),
                BasicType::Char => Range::unsigned(16),
                BasicType::Short => Range::signed(16),
                _ => return None,
            },
            Op::Phi => (0..node.args.len()).map(arg).reduce(Range::union)?,
            Op::Select(_) => arg(2).union(arg(3)),
            Op::Compare(_) => Range(-1, 1),
            Op::Unary(UnaryOp::ToByte) => Range::signed(8),
            Op::Unary(UnaryOp::ToShort) => Range::signed(16),
            Op::Unary(UnaryOp::BitCount | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros) => Range(0, 64),
            Op::Unary(UnaryOp::Convert) if graph[node.args[0]].ty.is_integer() => arg(0),
            Op::Unary(UnaryOp::ZeroExtend) => Some(arg(0)).filter(|range| range.0 >= 0).unwrap_or(Range::unsigned(32)),
            Op::Unary(UnaryOp::Neg) => arg(0).times(Range::of(-1)),
            Op::Unary(UnaryOp::Abs) => Range(0, arg(0).1.max(-arg(0).0)),
            Op::Binary(op) => return binary(op, node.ty, arg(0), arg(1)),
            _ => return None,
        })
    }
}

fn binary(op: BinaryOp, ty: Type, a: Range, b: Range) -> Option<Range> {
    use BinaryOp::*;
    let count = (b.0 == b.1).then_some(b.0 as u32 % ty.bits());
    Some(match op {
        Add => a.plus(b),
        Sub => a.plus(b.times(Range::of(-1))),
        Mul => a.times(b),
        Div if b.0 > 0 => Range((a.0 / b.0).min(0), (a.1 / b.0).max(0)),
        Rem if b.0 > 0 => Range(if a.0 < 0 { 1 - b.1 } else { 0 }, b.1 - 1),
        And if a.0 >= 0 || b.0 >= 0 => Range(0, [a, b].iter().filter(|range| range.0 >= 0).map(|range| range.1).min()?),
        And | Or | Xor => {
            let both = a.union(b);
            let bits = 128 - both.1.max(!both.0).leading_zeros();
            if both.0 >= 0 { Range::unsigned(bits) } else { Range::signed(bits + 1) }
        }
        Shl => a.times(Range::of(1 << count?)),
        Ushr if a.0 < 0 => Range(0, Range::unsigned(ty.bits()).1 >> count?),
        Shr | Ushr => count.map_or(a.union(Range::of(0)), |count| Range(a.0 >> count, a.1 >> count)),
        Min => Range(a.0.min(b.0), a.1.min(b.1)),
        Max => Range(a.0.max(b.0), a.1.max(b.1)),
        _ => return None,
    })
}
