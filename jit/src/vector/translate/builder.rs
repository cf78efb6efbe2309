//! Makes a kernel's nodes, and expands what an instruction set lacks into what it has.

use rustc_hash::FxHashMap;

use crate::lower::reciprocal;
use crate::vector::Refusal;
use crate::vector::isa::Isa;
use crate::vector::kernel::Binary::{self, *};
use crate::vector::kernel::{Id, Kernel, Lane, Node, Op, Unary};

pub type Built = Result<Id, Refusal>;

pub const UNSUPPORTED: Refusal = "the vector instructions lack one of its operations";

/// A mask, or its complement, which most uses take for free.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mask {
    id: Id,
    negated: bool,
}

impl std::ops::Not for Mask {
    type Output = Mask;

    fn not(self) -> Mask {
        Mask { negated: !self.negated, ..self }
    }
}

pub struct Builder {
    pub isa: Isa,
    pub kernel: Kernel,
    known: FxHashMap<Node, Id>,
}

impl Builder {
    pub fn new(isa: Isa, lanes: u32) -> Builder {
        Builder { isa, kernel: Kernel { lanes, ..Kernel::default() }, known: FxHashMap::default() }
    }

    fn add(&mut self, node: Node) -> Id {
        let nodes = &mut self.kernel.nodes;
        if let Some(&id) = self.known.get(&node).filter(|_| !matches!(node.op, Op::Store(..))) {
            return id;
        }
        self.known.insert(node.clone(), nodes.len());
        nodes.push(node);
        nodes.len() - 1
    }

    pub fn leaf(&mut self, op: Op, lane: Lane) -> Id {
        self.add(Node { op, lane, args: Default::default(), is_mask: op == Op::Active })
    }

    pub fn node(&mut self, op: Op, lane: Lane, args: &[Id]) -> Built {
        let is_mask = matches!(op, Op::Binary(Eq | Gt | Ge));
        self.isa.supports(op, lane).then(|| self.add(Node { op, lane, args: args.into(), is_mask })).ok_or(UNSUPPORTED)
    }

    pub fn constant(&mut self, lane: Lane, bits: i64) -> Id {
        self.leaf(Op::Const(lane.wrap(bits)), Lane::integer(lane.log2()))
    }

    /// Bytes that repeat in every 16 of a vector.
    pub fn table(&mut self, bytes: [u8; 16]) -> Id {
        let bytes = bytes.repeat(self.isa.bytes as usize / 16);
        let tables = &mut self.kernel.tables;
        let number = tables.iter().position(|table| *table == bytes).unwrap_or_else(|| {
            tables.push(bytes);
            tables.len() - 1
        });
        self.leaf(Op::Table(number), Lane::I8)
    }

    fn lane(&self, id: Id) -> Lane {
        self.kernel.nodes[id].lane
    }

    fn as_constant(&self, id: Id) -> Option<i64> {
        if let Op::Const(bits) = self.kernel.nodes[id].op { Some(bits) } else { None }
    }

    pub fn with_constant(&mut self, op: Binary, lane: Lane, a: Id, bits: i64) -> Built {
        let b = self.constant(lane, bits);
        self.binary(op, lane, a, b)
    }

    pub fn binary(&mut self, op: Binary, lane: Lane, a: Id, b: Id) -> Built {
        let native = self.isa.supports(Op::Binary(op), lane);
        match (op, self.as_constant(b).filter(|_| !lane.is_float())) {
            (Add | Sub | Or | Xor | Shl | Shr | Sar, Some(0)) | (And, Some(-1)) | (Mul, Some(1)) => return Ok(a),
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
            (Sar, Lane::I64) => {
                let sign = self.constant(lane, lane.sign_bit());
                let (shifted, sign) = (self.binary(Shr, lane, a, b)?, self.binary(Shr, lane, sign, b)?);
                let flipped = self.binary(Xor, lane, shifted, sign)?;
                self.binary(Sub, lane, flipped, sign)
            }
            _ => Err(UNSUPPORTED),
        }
    }

    pub fn shift(&mut self, op: Binary, lane: Lane, a: Id, count: u8) -> Built {
        let is_whole = u32::from(count) >= lane.bits();
        let logical = |bits: i64| ((bits as u64 & u64::MAX >> (64 - lane.bits())) >> count) as i64;
        match (op, self.as_constant(a).filter(|_| self.lane(a) == lane)) {
            _ if count == 0 => Ok(a),
            (Sar, _) if is_whole => self.shift(op, lane, a, lane.bits() as u8 - 1),
            _ if is_whole => Ok(self.constant(lane, 0)),
            (Shr, Some(bits)) => Ok(self.constant(lane, logical(bits))),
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
        let operations =
            digits.len() + digits.iter().filter(|digit| digit.1 != 0).count() - usize::from(!digits.first()?.0);
        let multiply = Op::Binary(Mul);
        let budget =
            if self.isa.supports(multiply, lane) { self.isa.cost(multiply, lane, 0, false).slots } else { 7.0 };
        if operations as f32 > budget {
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
                let table = self.table(std::array::from_fn(|index| index as u8 ^ (lane.bytes() as u8 - 1)));
                self.binary(Shuffle, lane, a, table)
            }
            Unary::BitCount => {
                // Each half of a byte looks up its count; then the bytes of a lane are added up.
                let counts = self.table(std::array::from_fn(|index| index.count_ones() as u8));
                let (high, nibbles) = (self.shift(Shr, lane, a, 4)?, 0x0f0f_0f0f_0f0f_0f0f);
                let halves =
                    [self.with_constant(And, lane, a, nibbles)?, self.with_constant(And, lane, high, nibbles)?];
                let (low, high) =
                    (self.binary(Shuffle, lane, counts, halves[0])?, self.binary(Shuffle, lane, counts, halves[1])?);
                let mut sum = self.binary(Add, lane, low, high)?;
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
        let converted = self.node(Op::Convert(from), to, &[a])?;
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

    pub fn compare(&mut self, op: Binary, lane: Lane, a: Id, b: Id) -> Result<Mask, Refusal> {
        Ok(Mask { id: self.node(Op::Binary(op), lane, &[a, b])?, negated: false })
    }

    pub fn active(&mut self, lane: Lane) -> Mask {
        let lane = if self.isa.has_predicates() { Lane::I8 } else { Lane::integer(lane.log2()) };
        Mask { id: self.leaf(Op::Active, lane), negated: false }
    }

    /// A mask's node, for lanes of another size.
    fn resized(&mut self, id: Id, lane: Lane) -> Id {
        let (from, lane) = (Lane::integer(self.lane(id).log2()), Lane::integer(lane.log2()));
        if self.isa.has_predicates() || from == lane {
            return id;
        }
        self.add(Node { op: Op::Convert(from), lane, args: [id][..].into(), is_mask: true })
    }

    fn logic(&mut self, op: Binary, lane: Lane, a: Id, b: Id) -> Id {
        let args = [self.resized(a, lane), self.resized(b, lane)][..].into();
        self.add(Node { op: Op::Binary(op), lane: Lane::integer(lane.log2()), args, is_mask: true })
    }

    pub fn both(&mut self, a: Mask, b: Mask) -> Mask {
        let (op, first, second) = match (a.negated, b.negated) {
            (false, false) => (And, a, b),
            (true, false) => (AndNot, a, b),
            (false, true) => (AndNot, b, a),
            (true, true) => (Or, a, b),
        };
        Mask { id: self.logic(op, self.lane(a.id), first.id, second.id), negated: op == Or }
    }

    /// The lanes of the step that are in `mask`, as the mask of an access or an exit.
    pub fn governing(&mut self, mask: Option<Mask>, lane: Lane) -> Id {
        let active = self.active(lane).id;
        match mask {
            None => active,
            Some(Mask { id, negated: false }) => self.logic(And, lane, active, id),
            Some(Mask { id, negated: true }) => self.logic(AndNot, lane, id, active),
        }
    }

    pub fn select(&mut self, mask: Mask, lane: Lane, then: Id, otherwise: Id) -> Built {
        if then == otherwise {
            return Ok(then);
        }
        let (then, otherwise) = if mask.negated { (otherwise, then) } else { (then, otherwise) };
        let (mask, bits) = (self.resized(mask.id, lane), Lane::integer(lane.log2()));
        match (self.as_constant(then), self.as_constant(otherwise)) {
            _ if self.isa.has_predicates() => self.node(Op::Select, lane, &[mask, then, otherwise]),
            (_, Some(0)) => self.node(Op::Binary(And), bits, &[mask, then]),
            (Some(0), _) => self.node(Op::Binary(AndNot), bits, &[mask, otherwise]),
            _ => self.node(Op::Select, lane, &[mask, then, otherwise]),
        }
    }

    /// Drops the nodes that nothing needs.
    pub fn finish(self) -> Kernel {
        let Kernel { nodes, mut variables, .. } = self.kernel.clone();
        let mut needed: Vec<_> = nodes.iter().map(|node| !node.op.has_result()).collect();
        variables.iter().for_each(|variable| needed[variable.next] = true);
        for (id, node) in nodes.iter().enumerate().rev() {
            node.args.iter().for_each(|&arg| needed[arg] |= needed[id]);
        }
        let (mut kept, mut numbers) = (Vec::new(), Vec::new());
        for (node, needed) in nodes.into_iter().zip(needed) {
            numbers.push(kept.len());
            kept.extend(needed.then(|| Node { args: node.args.iter().map(|&arg| numbers[arg]).collect(), ..node }));
        }
        variables.iter_mut().for_each(|variable| variable.next = numbers[variable.next]);
        Kernel { nodes: kept, variables, ..self.kernel }
    }
}
