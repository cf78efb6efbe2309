//! Rules for integers of either width.

use super::evaluate;
use crate::ir::BinaryOp::*;
use crate::ir::{BinaryOp, Cond, Op, Type, UnaryOp, Value};
use crate::opt::editor::Editor;

/// The operands of `value`, if it is an `op`.
pub(super) fn operands(e: &Editor, value: Value, op: BinaryOp) -> Option<(Value, Value)> {
    let node = &e.graph[value];
    (node.op == Op::Binary(op)).then(|| (node.args[0], node.args[1]))
}

/// The same, if the second is a constant.
pub(super) fn with_constant(e: &Editor, value: Value, op: BinaryOp) -> Option<(Value, i64)> {
    operands(e, value, op).and_then(|(x, k)| Some((x, e.graph.as_constant(k)?)))
}

pub(super) fn binary(e: &mut Editor, op: BinaryOp, ty: Type, x: Value, y: Value) -> Option<Value> {
    if let Some(k) = e.graph.as_constant(y) {
        return by_constant(e, op, ty, x, k);
    }
    Some(match op {
        Sub | Xor if x == y => e.graph.constant(ty, 0),
        And | Or | Min | Max if x == y => x,
        Min | Max => {
            let is_less = e.implies(Cond::Le, x, y)?;
            if is_less == (op == Min) { x } else { y }
        }
        Sub if e.graph.as_constant(x) == Some(0) => e.unary(UnaryOp::Neg, ty, y),
        Sub => match (operands(e, x, Add), operands(e, y, Add)) {
            (Some((a, b)), _) if a == y => b,
            (Some((a, b)), _) if b == y => a,
            (_, Some((a, b))) if a == x => e.unary(UnaryOp::Neg, ty, b),
            _ => return None,
        },
        Add if operands(e, y, Sub).is_some_and(|(_, b)| b == x) => e.graph[y].args[0],
        // The trips of an unrolled loop then share the sum, and differ by a constant that fits an address.
        Add => {
            let stepped = |value| with_constant(e, value, Add).filter(|&(base, _)| e.graph[base].op == Op::Phi);
            let (other, (phi, k)) = stepped(y).map(|step| (x, step)).or_else(|| Some((y, stepped(x)?)))?;
            let sum = e.lookup(&(Op::Binary(Add), ty, [other.min(phi), other.max(phi)][..].into(), 0))?;
            e.with_constant(Add, sum, k)
        }
        Or => return rotation(e, ty, x, y).or_else(|| rotation(e, ty, y, x)),
        Shl | Shr | Ushr | RotateRight => {
            let mask = i64::from(ty.bits() - 1);
            let (count, _) = with_constant(e, y, And).filter(|&(_, k)| k & mask == mask)?;
            e.binary(op, x, count)
        }
        _ => return None,
    })
}

/// `x << (width - n) | x >>> n`
fn rotation(e: &mut Editor, ty: Type, left: Value, right: Value) -> Option<Value> {
    let ((x, up), (y, down)) = (operands(e, left, Shl)?, operands(e, right, Ushr)?);
    let negates = |a: Value, b: Value| e.graph[a].op == Op::Unary(UnaryOp::Neg) && e.graph[a].args[0] == b;
    let complementary = match (e.graph.as_constant(up), e.graph.as_constant(down)) {
        (Some(up), Some(down)) => (up + down) % i64::from(ty.bits()) == 0,
        _ => negates(up, down) || negates(down, up),
    };
    (x == y && complementary).then(|| e.binary(RotateRight, x, down))
}

fn by_constant(e: &mut Editor, op: BinaryOp, ty: Type, x: Value, k: i64) -> Option<Value> {
    let bits = i64::from(ty.bits());
    Some(match (op, k) {
        (Add | Sub | Or | Xor | Shl | Shr | Ushr | RotateRight, 0) | (Mul | Div, 1) | (And, -1) => x,
        (Mul | And, 0) | (Rem, 1 | -1) => e.graph.constant(ty, 0),
        (Or, -1) => e.graph.constant(ty, -1),
        (Mul | Div, -1) => e.unary(UnaryOp::Neg, ty, x),
        (Sub, _) => e.with_constant(Add, x, k.wrapping_neg()),
        _ if op.is_shift() && !(0..bits).contains(&k) => e.with_constant(op, x, k & (bits - 1)),
        (Shl | Shr | Ushr, _) => {
            let (y, _) = with_constant(e, x, op).filter(|&(_, first)| first + k < bits)?;
            let first = e.graph.as_constant(e.graph[x].args[1])?;
            e.with_constant(op, y, first + k)
        }
        (And, 0..) if (k as u64 + 1).is_power_of_two() && e.range(x).within(0, k) => x,
        (Div | Rem, 1..) if (k as u64).is_power_of_two() && e.range(x).low >= 0 => match op {
            Div => e.with_constant(Shr, x, k.trailing_zeros().into()),
            _ => e.with_constant(And, x, k - 1),
        },
        (Min, _) if e.range(x).high <= k => x,
        (Max, _) if e.range(x).low >= k => x,
        (Add | Mul | And | Or | Xor, _) => {
            if let (Xor, 1, Op::Select(cond), [a, b, yes, no]) = (op, k, e.graph[x].op, &e.graph[x].args[..])
                && let (a, b, yes, no) = (*a, *b, *yes, *no)
                && e.graph.as_constant(yes)? ^ e.graph.as_constant(no)? == 1
            {
                return Some(e.compute(Op::Select(cond), ty, &[a, b, no, yes]));
            }
            let (y, first) = with_constant(e, x, op)?;
            e.with_constant(op, y, evaluate::binary(op, ty, first, k)?)
        }
        _ => return None,
    })
}

pub(super) fn unary(e: &mut Editor, op: UnaryOp, ty: Type, x: Value) -> Option<Value> {
    use UnaryOp::*;
    let (inner, from) = (e.graph[x].op, e.graph[x].ty);
    let source = e.graph[x].args.first().copied();
    match (op, inner) {
        (Neg, Op::Unary(Neg)) | (Reinterpret, Op::Unary(Reinterpret)) => source,
        (Reinterpret, Op::Binary(And)) => {
            let (bits, _) = with_constant(e, x, And).filter(|&(_, mask)| mask as u64 == from.unsigned(-1) >> 1)?;
            let float = (e.graph[bits].op == Op::Unary(Reinterpret)).then(|| e.graph[bits].args[0])?;
            Some(e.unary(Abs, ty, float))
        }
        (ReverseBytes, Op::Unary(ReverseBytes)) => source,
        (Convert, Op::Unary(Convert | ZeroExtend)) if (from, ty) == (Type::I64, Type::I32) => {
            source.filter(|&source| e.graph[source].ty == Type::I32)
        }
        (ToByte, _) if e.range(x).within(i8::MIN, i8::MAX) => Some(x),
        (ToShort, _) if e.range(x).within(i16::MIN, i16::MAX) => Some(x),
        (Abs, _) if ty.is_integer() && e.range(x).low >= 0 => Some(x),
        _ => None,
    }
}

/// Selections that are a minimum, a maximum or their own operand.
pub(super) fn select(e: &mut Editor, cond: Cond, ty: Type, args: &[Value]) -> Option<Value> {
    let &[a, b, yes, no] = args else { unreachable!("a selection has four operands") };
    if !ty.is_integer() || e.graph[a].ty != ty {
        return None;
    }
    let constants = [b, yes, no].map(|value| e.graph.as_constant(value));
    if let (Cond::Ne, [Some(0), Some(1), Some(0)]) | (Cond::Eq, [Some(0), Some(0), Some(1)]) = (cond, constants) {
        return e.range(a).within(0, 1).then_some(a);
    }
    let picks_first = if (yes, no) == (a, b) { true } else { ((yes, no) == (b, a)).then_some(false)? };
    match cond {
        Cond::Lt | Cond::Le => Some(e.binary(if picks_first { Min } else { Max }, a, b)),
        Cond::Gt | Cond::Ge => Some(e.binary(if picks_first { Max } else { Min }, a, b)),
        _ => None,
    }
}
