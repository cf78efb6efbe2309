//! Arithmetic on a kernel's nodes, which expands what an instruction set lacks into what it has.

use super::builder::{Builder, Built, UNSUPPORTED};
use crate::lower::reciprocal;
use crate::vector::kernel::Binary::{self, *};
use crate::vector::kernel::{Id, Lane, Op, Unary};

const LOW_HALF: i64 = u32::MAX as i64;
/// From this double on, the low bits of the fraction are those of an integer.
const INTEGRAL: f64 = (1u64 << 52) as f64;

impl Builder {
    pub fn binary(&mut self, op: Binary, lane: Lane, a: Id, b: Id) -> Built {
        let native = self.isa.supports(Op::Binary(op), lane);
        match (op, self.as_constant(b).filter(|_| !lane.is_float())) {
            (Add | Sub | Or | Xor | Shl | Shr | Sar, Some(0)) | (And, Some(-1)) | (Mul, Some(1)) => return Ok(a),
            (And | Mul, Some(0)) => return Ok(b),
            (Shl | Shr | Sar, Some(count)) => return self.shift(op, lane, a, count as u8),
            (Mul, Some(factor)) => {
                if let Some(product) = self.multiply_by_shifts(lane, a, factor) {
                    return Ok(product);
                }
            }
            _ => {}
        }
        match (op, lane) {
            _ if native => self.node(Op::Binary(op), lane, &[a, b]),
            (Mul, Lane::I64) => {
                let (a_high, b_high) = (self.shift(Shr, lane, a, 32)?, self.shift(Shr, lane, b, 32)?);
                let crossed =
                    [self.binary(UnsignedMulLow, lane, a_high, b)?, self.binary(UnsignedMulLow, lane, b_high, a)?];
                let high = self.binary(Add, lane, crossed[0], crossed[1])?;
                let (high, low) = (self.shift(Shl, lane, high, 32)?, self.binary(UnsignedMulLow, lane, a, b)?);
                self.binary(Add, lane, high, low)
            }
            // `b` is the same in every lane.
            (MulHigh, Lane::I32) => {
                let odd = self.shift(Shr, Lane::I64, a, 32)?;
                let (even, odd) = (self.binary(MulLow, Lane::I64, a, b)?, self.binary(MulLow, Lane::I64, odd, b)?);
                let (even, odd) =
                    (self.shift(Shr, Lane::I64, even, 32)?, self.with_constant(And, Lane::I64, odd, -1 << 32)?);
                self.binary(Or, lane, even, odd)
            }
            (MulHigh, Lane::I64) => self.multiply_high(a, b),
            (Min | Max, _) => self.extreme(op, lane, a, b),
            (Sar, Lane::I64) => {
                let sign = self.constant(lane, lane.sign_bit());
                let (shifted, sign) = (self.binary(Shr, lane, a, b)?, self.binary(Shr, lane, sign, b)?);
                let flipped = self.binary(Xor, lane, shifted, sign)?;
                self.binary(Sub, lane, flipped, sign)
            }
            _ => Err(UNSUPPORTED),
        }
    }

    /// The upper half of a signed product, from the four unsigned ones of the halves.
    fn multiply_high(&mut self, a: Id, b: Id) -> Built {
        let lane = Lane::I64;
        let (a_high, b_high) = (self.shift(Shr, lane, a, 32)?, self.shift(Shr, lane, b, 32)?);
        let mut plus_product = |sum, keep: Binary, bits, [x, y]: [Id; 2]| {
            let (part, product) =
                (self.with_constant(keep, lane, sum, bits)?, self.binary(UnsignedMulLow, lane, x, y)?);
            self.binary(Add, lane, product, part)
        };
        let low = plus_product(a, And, 0, [a, b])?;
        let first = plus_product(low, Shr, 32, [a_high, b])?;
        let second = plus_product(first, And, LOW_HALF, [a, b_high])?;
        let high = plus_product(first, Shr, 32, [a_high, b_high])?;
        let carry = self.shift(Shr, lane, second, 32)?;
        let mut high = self.binary(Add, lane, high, carry)?;
        for (signed, other) in [(a, b), (b, a)] {
            let sign = self.shift(Sar, lane, signed, 63)?;
            let excess = self.binary(And, lane, other, sign)?;
            high = self.binary(Sub, lane, high, excess)?;
        }
        Ok(high)
    }

    /// Java's minimum or maximum of floats, from instructions that give their second operand for NaN and for zeros.
    fn extreme(&mut self, op: Binary, lane: Lane, a: Id, b: Id) -> Built {
        let (choose, merge) = if op == Min { (Lesser, Or) } else { (Greater, And) };
        let magnitude = |id| self.as_constant(id).map(|bits| bits & !lane.sign_bit());
        let is_ordinary = |id| magnitude(id).is_some_and(|bits| (1..=lane.float_bits(f64::INFINITY)).contains(&bits));
        if let Some((constant, other)) = [(b, a), (a, b)].into_iter().find(|pair| is_ordinary(pair.0)) {
            return self.binary(choose, lane, constant, other);
        }
        if let Some((zero, other)) =
            [(b, a), (a, b)].into_iter().find(|pair| op == Max && self.as_constant(pair.0) == Some(0))
        {
            let greater = self.binary(choose, lane, zero, other)?;
            return self.binary(Add, lane, greater, zero);
        }
        let both_ways = [self.binary(choose, lane, a, b)?, self.binary(choose, lane, b, a)?];
        let number = self.binary(merge, lane, both_ways[0], both_ways[1])?;
        let (is_nan, nan) = (self.compare(Unordered, lane, a, b)?, self.binary(Add, lane, a, b)?);
        self.select(is_nan, lane, nan, number)
    }

    pub fn shift(&mut self, op: Binary, lane: Lane, a: Id, count: u8) -> Built {
        let is_whole = u32::from(count) >= lane.bits();
        let logical = |bits: i64| ((bits as u64 & u64::MAX >> (64 - lane.bits())) >> count) as i64;
        match (op, self.as_constant(a).filter(|_| self.lane(a) == lane)) {
            _ if count == 0 => Ok(a),
            (Sar, _) if is_whole => self.shift(op, lane, a, lane.bits() as u8 - 1),
            _ if is_whole => Ok(self.constant(lane, 0)),
            (Shr, Some(bits)) => Ok(self.constant(lane, logical(bits))),
            (Sar, Some(bits)) => Ok(self.constant(lane, bits >> count)),
            (Shl, _) if count == 1 => self.binary(Add, lane, a, a),
            _ if self.isa.supports(Op::Shift(op, count), lane) => self.node(Op::Shift(op, count), lane, &[a]),
            (Sar, _) => {
                let (shifted, sign) = (self.shift(Shr, lane, a, count)?, logical(lane.sign_bit()));
                let flipped = self.with_constant(Xor, lane, shifted, sign)?;
                self.with_constant(Sub, lane, flipped, sign)
            }
            // Bytes are shifted in pairs, and lose what crosses over.
            _ => {
                let shifted = self.node(Op::Shift(op, count), Lane::I16, &[a])?;
                self.with_constant(And, lane, shifted, if op == Shl { -1 << count } else { logical(-1) })
            }
        }
    }

    /// A product as a sum of shifts, if that takes no more than the multiplication would.
    fn multiply_by_shifts(&mut self, lane: Lane, a: Id, factor: i64) -> Option<Id> {
        let (mut digits, mut rest) = (Vec::new(), i128::from(factor));
        for position in 0..lane.bits() as u8 {
            let digit = [0, 1, 0, -1][(rest & 3) as usize];
            rest = (rest - digit) >> 1;
            digits.extend((digit != 0).then_some((digit < 0, position)));
        }
        digits.sort_unstable();
        let shifts = digits.iter().filter(|digit| digit.1 != 0).count();
        let additions = digits.len() - usize::from(!digits.first()?.0);
        let addition = self.interval(Op::Binary(Add), lane, false)?;
        let shift = self.interval(Op::Shift(Shl, 2), lane, false).unwrap_or(2.0 * addition);
        // What stands in for a missing multiplication takes about seven operations.
        let budget = self.interval(Op::Binary(Mul), lane, false).unwrap_or(7.0 * shift);
        if shifts as f32 * shift + additions as f32 * addition > budget {
            return None;
        }
        let mut sum = None;
        for (is_negative, position) in digits {
            let term = self.shift(Shl, lane, a, position).ok()?;
            sum = Some(match (sum, is_negative) {
                (None, false) => term,
                (None, true) => self.negate(lane, term).ok()?,
                (Some(sum), _) => self.binary(if is_negative { Sub } else { Add }, lane, sum, term).ok()?,
            });
        }
        sum
    }

    pub fn negate(&mut self, lane: Lane, a: Id) -> Built {
        if lane.is_float() {
            return self.with_constant(Xor, lane, a, lane.sign_bit());
        }
        let zero = self.constant(lane, 0);
        self.node(Op::Binary(Sub), lane, &[zero, a])
    }

    /// `a / divisor`, where the divisor is above 1.
    pub fn divide(&mut self, lane: Lane, a: Id, divisor: u64, may_be_negative: bool) -> Built {
        let top = lane.bits() as u8 - 1;
        if divisor.is_power_of_two() {
            let mut biased = a;
            if may_be_negative {
                let sign = self.shift(Sar, lane, a, top)?;
                let bias = self.with_constant(And, lane, sign, divisor as i64 - 1)?;
                biased = self.binary(Add, lane, a, bias)?;
            }
            return self.shift(Sar, lane, biased, divisor.ilog2() as u8);
        }
        let (multiplier, shift) = reciprocal(divisor, lane.bits());
        let mut high = self.with_constant(MulHigh, lane, a, multiplier as i64)?;
        if lane.wrap(multiplier as i64) < 0 {
            high = self.binary(Add, lane, high, a)?;
        }
        let floor = self.shift(Sar, lane, high, shift as u8)?;
        if !may_be_negative {
            return Ok(floor);
        }
        let sign = self.shift(Sar, lane, a, top)?;
        self.binary(Sub, lane, floor, sign)
    }

    pub fn unary(&mut self, op: Unary, lane: Lane, a: Id) -> Built {
        match op {
            _ if self.isa.supports(Op::Unary(op), lane) => self.node(Op::Unary(op), lane, &[a]),
            Unary::Abs if lane.is_float() => self.with_constant(And, lane, a, !lane.sign_bit()),
            Unary::Abs => {
                let negated = self.negate(lane, a)?;
                self.binary(Max, lane, a, negated)
            }
            Unary::ReverseBytes => {
                let table =
                    self.table(&std::array::from_fn::<_, 16, _>(|index| index as u8 ^ (lane.bytes() as u8 - 1)));
                self.binary(Shuffle, lane, a, table)
            }
            Unary::BitCount => {
                // Each half of a byte looks up its count; then the bytes of a lane are added up.
                let counts = self.table(&std::array::from_fn::<_, 16, _>(|index| index.count_ones() as u8));
                let (high, nibbles) = (self.shift(Shr, lane, a, 4)?, 0x0f0f_0f0f_0f0f_0f0f);
                let halves =
                    [self.with_constant(And, lane, a, nibbles)?, self.with_constant(And, lane, high, nibbles)?];
                let (low, high) =
                    (self.binary(Shuffle, lane, counts, halves[0])?, self.binary(Shuffle, lane, counts, halves[1])?);
                let mut sum = self.binary(Add, lane, low, high)?;
                if lane == Lane::I64 {
                    return self.binary(SumBytes, lane, sum, sum);
                }
                for log2 in 0..lane.log2() {
                    let upper = self.shift(Shr, lane, sum, 8 << log2)?;
                    sum = self.binary(Add, lane, sum, upper)?;
                }
                self.with_constant(And, lane, sum, 0xff)
            }
            Unary::LeadingZeros => {
                let mut smeared = a;
                for log2 in 0..lane.bits().ilog2() {
                    let lower = self.shift(Shr, lane, smeared, 1 << log2)?;
                    smeared = self.binary(Or, lane, smeared, lower)?;
                }
                let zeros = self.with_constant(Xor, lane, smeared, -1)?;
                self.unary(Unary::BitCount, lane, zeros)
            }
            _ => Err(UNSUPPORTED),
        }
    }

    /// Java's cast.
    pub fn convert(&mut self, from: Lane, to: Lane, a: Id) -> Built {
        let converted = match (from, to) {
            _ if self.isa.supports(Op::Convert(from), to) => self.node(Op::Convert(from), to, &[a])?,
            (Lane::I64, Lane::F64) => self.long_to_double(a)?,
            (Lane::F64, Lane::I64) => self.double_to_long(a)?,
            (Lane::I64, Lane::F32) | (Lane::F32, Lane::I64) => {
                let exact = if from == Lane::I64 { self.rounded_to_odd(a)? } else { a };
                let double = self.convert(from, Lane::F64, exact)?;
                return self.convert(Lane::F64, to, double);
            }
            _ => return Err(UNSUPPORTED),
        };
        if !self.isa.is_x86() || !from.is_float() || to.is_float() {
            return Ok(converted);
        }
        // The instruction gives the least integer for all that is out of range.
        let limit = self.constant(from, from.float_bits(-(to.sign_bit() as f64)));
        let (is_large, is_number) = (self.compare(Ge, from, a, limit)?, self.compare(Eq, from, a, a)?);
        let (greatest, zero) = (self.constant(to, !to.sign_bit()), self.constant(to, 0));
        let saturated = self.select(is_large, to, greatest, converted)?;
        self.select(is_number, to, saturated, zero)
    }

    fn with_double(&mut self, op: Binary, a: Id, constant: f64) -> Built {
        self.with_constant(op, Lane::F64, a, Lane::F64.float_bits(constant))
    }

    /// Each half is exact, so only their sum rounds.
    fn long_to_double(&mut self, a: Id) -> Built {
        let high = self.shift(Shr, Lane::I64, a, 32)?;
        let high = self.convert(Lane::I64, Lane::I32, high)?;
        let high = self.convert(Lane::I32, Lane::F64, high)?;
        let high = self.with_double(Mul, high, 2f64.powi(32))?;
        let low = self.with_constant(And, Lane::I64, a, LOW_HALF)?;
        let low = self.with_double(Or, low, INTEGRAL)?;
        let low = self.with_double(Sub, low, INTEGRAL)?;
        self.binary(Add, Lane::F64, high, low)
    }

    /// Right for all but NaN and what is too large.
    fn double_to_long(&mut self, a: Id) -> Built {
        let whole = self.with_double(Greater, a, i64::MIN as f64)?;
        let whole = self.unary(Unary::Truncate, Lane::F64, whole)?;
        let high = self.with_double(Mul, whole, 2f64.powi(-32))?;
        let high = self.unary(Unary::Floor, Lane::F64, high)?;
        let rounded = self.with_double(Mul, high, 2f64.powi(32))?;
        let low = self.binary(Sub, Lane::F64, whole, rounded)?;
        // With half as much again, a negative number leaves its two's complement in the low bits too.
        let [high, low] = [self.with_double(Add, high, 1.5 * INTEGRAL)?, self.with_double(Add, low, INTEGRAL)?];
        let [high, low] = [self.shift(Shl, Lane::I64, high, 32)?, self.with_constant(And, Lane::I64, low, LOW_HALF)?];
        self.binary(Or, Lane::I64, high, low)
    }

    /// A `long` that a double holds exactly, and that rounds to the same float: if it is large, bit 11 stands for all
    /// those below.
    fn rounded_to_odd(&mut self, a: Id) -> Built {
        let lane = Lane::I64;
        let low = self.with_constant(And, lane, a, 0x7ff)?;
        let carry = self.with_constant(Add, lane, low, 0x7ff)?;
        let odd = self.binary(Or, lane, a, carry)?;
        let odd = self.with_constant(And, lane, odd, !0x7ff)?;
        let biased = self.with_constant(Add, lane, a, 1 << 53)?;
        let (top, zero) = (self.shift(Shr, lane, biased, 54)?, self.constant(lane, 0));
        let is_small = self.compare(Eq, lane, top, zero)?;
        self.select(is_small, lane, a, odd)
    }
}
