//! Division by constants (Granlund and Montgomery, "Division by invariant integers using multiplication"), and shifted
//! additions.

use vela_classfile::BasicType;

use super::Lowering;
use crate::ir::BinaryOp::{self, *};
use crate::ir::{Op, Type, UnaryOp, Value};

/// The `m` and `s` for which `x / divisor` is `x * m >> (bits + s)`, plus 1 if `x` is negative. `m` is below `2^bits`.
pub fn reciprocal(divisor: u64, bits: u32) -> (u64, u32) {
    let divisor = u128::from(divisor);
    let found = (0..bits).find_map(|shift| {
        let power = 1u128 << (bits + shift);
        let multiplier = power / divisor + 1;
        (multiplier * divisor - power <= 2 << shift).then_some((multiplier as u64, shift))
    });
    found.expect("the divisor's own length is always enough")
}

impl Lowering<'_> {
    pub(super) fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.graph.append(self.block, Op::Binary(op), self.graph[a].ty, &[a, b])
    }

    pub(super) fn with_constant(&mut self, op: BinaryOp, a: Value, k: i64) -> Value {
        if op.is_shift() && k == 0 {
            return a;
        }
        let k = self.graph.constant(if op.is_shift() { Type::I32 } else { self.graph[a].ty }, k);
        self.binary(op, a, k)
    }

    pub(super) fn unary(&mut self, op: UnaryOp, ty: Type, a: Value) -> Value {
        self.graph.append(self.block, Op::Unary(op), ty, &[a])
    }

    pub(super) fn arithmetic(&mut self, op: BinaryOp, value: Value) -> Option<Value> {
        let (x, y) = (self.graph[value].args[0], self.graph[value].args[1]);
        match (op, self.graph.as_constant(y)) {
            (And, Some(mask @ (0xff | 0xffff))) if self.uses.get(x) == Some(&1) => {
                let (signed, unsigned) = if mask == 0xff {
                    (BasicType::Byte, BasicType::Boolean)
                } else {
                    (BasicType::Short, BasicType::Char)
                };
                let Op::Load(access) = &mut self.graph[x].op else { return None };
                (access.ty == signed).then(|| access.ty = unsigned).map(|()| x)
            }
            (Mul, Some(k)) => self.multiply(value, x, k),
            (Div, Some(k)) if k.unsigned_abs() > 1 => Some(self.divide(x, k)),
            (Rem, Some(k)) if k.unsigned_abs() > 1 => {
                let k = self.graph[x].ty.normalize(k.wrapping_abs());
                let quotient = self.divide(x, k);
                let product = self.multiply(value, quotient, k).unwrap_or_else(|| self.with_constant(Mul, quotient, k));
                Some(self.binary(Sub, x, product))
            }
            (Add | Sub, None) if op == Add || self.machine.has_shifted_subtraction() => {
                let quick = 1..=i64::from(self.machine.quick_shift);
                let shifted = |other, term| {
                    let (base, count) = self.sole(term, Shl)?;
                    Some((other, base, self.graph.as_constant(count).filter(|count| quick.contains(count))? as u8))
                };
                let (a, b, shift) = shifted(x, y).or_else(|| shifted(y, x).filter(|_| op == Add))?;
                let op = if op == Add { Op::AddShifted(shift) } else { Op::SubShifted(shift) };
                Some(self.graph.append(self.block, op, self.graph[a].ty, &[a, b]))
            }
            _ => None,
        }
    }

    fn divide(&mut self, x: Value, k: i64) -> Value {
        let (ty, divisor) = (self.graph[x].ty, k.unsigned_abs());
        let bits = i64::from(ty.bits());
        let sign = self.with_constant(Shr, x, bits - 1);
        let quotient = if divisor.is_power_of_two() {
            let bias = self.with_constant(Ushr, sign, bits - i64::from(divisor.ilog2()));
            let biased = self.binary(Add, x, bias);
            self.with_constant(Shr, biased, divisor.ilog2().into())
        } else {
            let (multiplier, shift) = reciprocal(divisor, ty.bits());
            let floor = if ty == Type::I32 {
                let wide = self.unary(UnaryOp::Convert, Type::I64, x);
                let product = self.with_constant(Mul, wide, multiplier as i64);
                let high = self.with_constant(Shr, product, 32 + i64::from(shift));
                self.unary(UnaryOp::Convert, Type::I32, high)
            } else {
                let high = self.with_constant(MulHigh, x, multiplier as i64);
                let high = if (multiplier as i64) < 0 { self.binary(Add, high, x) } else { high };
                self.with_constant(Shr, high, shift.into())
            };
            self.binary(Sub, floor, sign)
        };
        if k < 0 { self.unary(UnaryOp::Neg, ty, quotient) } else { quotient }
    }
}

#[cfg(test)]
mod tests {
    use super::reciprocal;

    #[test]
    fn reciprocals_divide_exactly_at_the_edges() {
        for bits in [32, 64] {
            let (min, max) = (-(1i128 << (bits - 1)), (1i128 << (bits - 1)) - 1);
            for divisor in (3..2000).chain([max, max - 1, max / 3, 1_000_000_007]).filter(|d| d & (d - 1) != 0) {
                let (multiplier, shift) = reciprocal(divisor as u64, bits);
                let top = max / divisor * divisor;
                for x in [0, 1, -1, divisor, -divisor, min, max, top, top - 1, -top, 1 - top] {
                    let quotient = ((x * i128::from(multiplier)) >> (bits + shift)) + i128::from(x < 0);
                    assert_eq!(quotient, x / divisor, "{x} / {divisor}");
                }
            }
        }
    }
}
