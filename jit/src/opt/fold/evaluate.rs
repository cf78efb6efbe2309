//! Java's arithmetic on constants, which are held as [`Type::normalize`] leaves them.
//!
//! An operation that would make a NaN is left to run, so that its bits are those of the other tiers.

use crate::ir::{BinaryOp, Cond, Type, UnaryOp};

fn to_float(ty: Type, bits: i64) -> f64 {
    if ty == Type::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) }
}

/// Rounding twice is harmless for the operations here: a double has more than twice the precision of a float.
fn from_float(ty: Type, value: f64) -> Option<i64> {
    let bits = if ty == Type::F32 { (value as f32).to_bits().into() } else { value.to_bits() as i64 };
    (!value.is_nan()).then_some(ty.normalize(bits))
}

pub fn binary(op: BinaryOp, ty: Type, a: i64, b: i64) -> Option<i64> {
    if ty.is_float() {
        let (a, b) = (to_float(ty, a), to_float(ty, b));
        let result = match op {
            BinaryOp::Add => a + b,
            BinaryOp::Sub => a - b,
            BinaryOp::Mul => a * b,
            BinaryOp::Div => a / b,
            _ => return None,
        };
        return from_float(ty, result);
    }
    let count = b as u32 % ty.bits();
    Some(ty.normalize(match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Sub => a.wrapping_sub(b),
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::Div | BinaryOp::Rem if b == 0 => return None,
        BinaryOp::Div => a.wrapping_div(b),
        BinaryOp::Rem => a.wrapping_rem(b),
        BinaryOp::MulHigh => ((i128::from(a) * i128::from(b)) >> 64) as i64,
        BinaryOp::UnsignedMulHigh => ((u128::from(a as u64) * u128::from(b as u64)) >> 64) as i64,
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Shl => a << count,
        BinaryOp::Shr => a >> count,
        BinaryOp::Ushr => (ty.unsigned(a) >> count) as i64,
        BinaryOp::RotateRight if ty == Type::I32 => (a as i32).rotate_right(count).into(),
        BinaryOp::RotateRight => a.rotate_right(count),
        BinaryOp::Min => a.min(b),
        BinaryOp::Max => a.max(b),
    }))
}

pub fn unary(op: UnaryOp, from: Type, to: Type, a: i64) -> Option<i64> {
    if from.is_float() && op != UnaryOp::Reinterpret {
        let a = to_float(from, a);
        return match (op, to) {
            (UnaryOp::Convert, Type::I32) => Some((a as i32).into()),
            (UnaryOp::Convert, Type::I64) => Some(a as i64),
            (UnaryOp::Convert, _) => from_float(to, a),
            (UnaryOp::Neg, _) => from_float(to, -a),
            (UnaryOp::Abs, _) => from_float(to, a.abs()),
            (UnaryOp::Sqrt, _) => from_float(to, a.sqrt()),
            _ => None,
        };
    }
    Some(to.normalize(match op {
        UnaryOp::Convert if to == Type::F32 => (a as f32).to_bits().into(),
        UnaryOp::Convert if to == Type::F64 => (a as f64).to_bits() as i64,
        UnaryOp::Convert | UnaryOp::Reinterpret => a,
        UnaryOp::Neg => a.wrapping_neg(),
        UnaryOp::Abs => a.wrapping_abs(),
        UnaryOp::ZeroExtend => (a as u32).into(),
        UnaryOp::ToByte => (a as i8).into(),
        UnaryOp::ToShort => (a as i16).into(),
        UnaryOp::LeadingZeros => (from.unsigned(a).leading_zeros() + from.bits() - 64).into(),
        UnaryOp::TrailingZeros => a.trailing_zeros().min(from.bits()).into(),
        UnaryOp::BitCount => from.unsigned(a).count_ones().into(),
        UnaryOp::ReverseBytes => a.swap_bytes() >> (64 - from.bits()),
        UnaryOp::Sqrt | UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Rint => return None,
    }))
}

/// Any test but one of subtypes.
pub fn test(cond: Cond, ty: Type, a: i64, b: i64) -> bool {
    let (signed, unsigned) = match ty.is_float() {
        true => (to_float(ty, a).partial_cmp(&to_float(ty, b)), None),
        false => (Some(a.cmp(&b)), Some(ty.unsigned(a).cmp(&ty.unsigned(b)))),
    };
    let other = unsigned.or(signed);
    match cond {
        Cond::Eq => signed.is_some_and(|order| order.is_eq()),
        Cond::Lt => signed.is_some_and(|order| order.is_lt()),
        Cond::Le => signed.is_some_and(|order| order.is_le()),
        Cond::Gt => signed.is_some_and(|order| order.is_gt()),
        Cond::Ge => signed.is_some_and(|order| order.is_ge()),
        Cond::Ne => other.is_none_or(|order| order.is_ne()),
        Cond::Below => other.is_none_or(|order| order.is_lt()),
        Cond::BelowEq => other.is_none_or(|order| order.is_le()),
        Cond::Above => other.is_none_or(|order| order.is_gt()),
        Cond::AboveEq => other.is_none_or(|order| order.is_ge()),
        Cond::NoBits => a & b == 0,
        Cond::AnyBits => a & b != 0,
        Cond::Subtype | Cond::NotSubtype => unreachable!("only the runtime knows subtypes"),
    }
}

/// `1 / value`, if multiplying by it is the same as dividing by `value`.
pub fn exact_reciprocal(ty: Type, bits: i64) -> Option<i64> {
    let value = to_float(ty, bits);
    let is_power_of_two = value.to_bits() << 12 == 0;
    from_float(ty, 1.0 / value).filter(|_| is_power_of_two && (1e-30..1e30).contains(&value.abs()))
}
