//! Translates a loop's body into a kernel, for one instruction set and one choice of lanes.
//!
//! Branches become masks. An `int` is computed in lanes of 8, 16 or 32 bits, which hold its low bits; an operation that
//! needs more of them is refused unless the value's range fits, and the caller then tries wider lanes.

mod builder;
mod memory;
mod reduction;

use rustc_hash::FxHashMap;

use self::builder::{Builder, Built, Mask, UNSUPPORTED};
pub use self::reduction::{Outcome, Reduction};
use super::Refusal;
use super::isa::Isa;
use super::kernel::{self, Binary, Id, Kernel, Lane, Role, Unary, Variable};
use super::range::{Range, Ranges};
use super::shape::Shape;
use crate::ir::{BinaryOp, Block, Cond, Op, Type, UnaryOp, Value};

const TOO_NARROW: Refusal = "a value does not fit its lane";

/// The choices of lane for an `int`, each with the widest lane of the kernel.
pub const LANES: [(Lane, Lane); 4] =
    [(Lane::I8, Lane::I8), (Lane::I16, Lane::I16), (Lane::I32, Lane::I32), (Lane::I32, Lane::I64)];

pub struct Translation {
    pub kernel: Kernel,
    /// The values, as they are on the first trip, of the kernel's inputs. `NONE` stands for the number of trips, at
    /// 0, and for the index 0 elsewhere.
    pub inputs: Vec<Value>,
    /// For each of the shape's reductions.
    pub outcomes: Vec<Outcome>,
}

/// When a phi or a selection has one of its operands.
#[derive(Clone, Copy)]
enum When {
    Edge(Block, Block),
    /// The test of this node holds.
    Test(Value),
}

struct Translator<'a> {
    shape: &'a Shape<'a>,
    ranges: &'a mut Ranges,
    b: Builder,
    int: Lane,
    widest: Lane,
    inputs: Vec<Value>,
    values: FxHashMap<(Value, Lane), Id>,
    masks: FxHashMap<Block, Option<Mask>>,
}

pub fn translate(
    shape: &Shape,
    reductions: &[Reduction],
    ranges: &mut Ranges,
    isa: Isa,
    (int, widest): (Lane, Lane),
) -> Result<Translation, Refusal> {
    let b = Builder::new(isa, isa.bytes / widest.bytes());
    let mut t = Translator {
        shape,
        ranges,
        b,
        int,
        widest,
        inputs: vec![Value::NONE],
        values: Default::default(),
        masks: Default::default(),
    };
    t.declare_streams();
    t.exits()?;
    let stores = t.stored_values()?;
    let outcomes = reductions.iter().map(|reduction| t.reduce(reduction)).collect::<Result<_, _>>()?;
    for (op, lane, args) in stores {
        t.b.node(op, lane, &args)?;
    }
    for number in 0..t.b.kernel.variables.len() {
        if let Variable { role: Role::Counter { step, .. }, lane, .. } = t.b.kernel.variables[number] {
            let args = [t.b.leaf(kernel::Op::Variable(number), lane), t.b.leaf(kernel::Op::Times(step), lane)];
            t.b.kernel.variables[number].next = t.b.node(kernel::Op::Binary(Binary::Add), lane, &args)?;
        }
    }
    Ok(Translation { kernel: t.b.finish(), inputs: t.inputs, outcomes })
}

/// The operands of a selection, or of a phi that is not the header's: those with a condition, and the last.
fn choices(shape: &Shape, value: Value) -> Option<(Vec<(When, Value)>, Value)> {
    let node = &shape.graph[value];
    match node.op {
        Op::Select(_) => Some((vec![(When::Test(value), node.args[2])], node.args[3])),
        Op::Phi if node.block != shape.of.header => {
            let edges = shape.graph[node.block].preds.iter().map(|&pred| When::Edge(pred, node.block));
            let (&last, rest) = node.args.split_last()?;
            Some((edges.zip(rest.iter().copied()).collect(), last))
        }
        _ => None,
    }
}

impl Translator<'_> {
    fn input(&mut self, value: Value) -> usize {
        (1..self.inputs.len()).find(|&number| self.inputs[number] == value).unwrap_or_else(|| {
            self.inputs.push(value);
            self.inputs.len() - 1
        })
    }

    fn variable(&mut self, role: Role, lane: Lane) -> (usize, Id) {
        let number = self.b.kernel.variables.len();
        let id = self.b.leaf(kernel::Op::Variable(number), lane);
        self.b.kernel.variables.push(Variable { role, lane, next: id });
        (number, id)
    }

    fn lane_of(&self, ty: Type) -> Result<Lane, Refusal> {
        let lane = match ty {
            Type::I32 => self.int,
            Type::I64 => Lane::I64,
            Type::F32 => Lane::F32,
            Type::F64 => Lane::F64,
            _ => return Err("it computes with references"),
        };
        if lane.log2() <= self.widest.log2() { Ok(lane) } else { Err(TOO_NARROW) }
    }

    fn fits(&mut self, values: &[Value], range: Range) -> bool {
        values.iter().all(|&value| self.ranges.of(self.shape.graph, value).within(range))
    }

    /// Whether the lanes of all `values` are their whole values when read as signed, or else as unsigned.
    fn are_signed(&mut self, values: &[Value], lane: Lane) -> Result<bool, Refusal> {
        if lane.is_float() || self.fits(values, Range::signed(lane.bits())) {
            return Ok(true);
        }
        if self.fits(values, Range::unsigned(lane.bits())) { Ok(false) } else { Err(TOO_NARROW) }
    }

    fn exits(&mut self) -> Result<(), Refusal> {
        let (shape, graph) = (self.shape, self.shape.graph);
        for &block in shape.cfg.blocks(shape.of) {
            let is_guard = |&node: &Value| matches!(graph[node].op, Op::Guard(..)) && !shape.is_clamped(node);
            let guards = graph[block].nodes.iter().copied().filter(is_guard).map(|guard| (guard, false));
            for (test, when) in
                guards.chain(shape.exit_of(block).map(|exit| (graph[block].terminator, exit == graph[block].succs[0])))
            {
                let holds = self.test(test)?;
                let leaves = self.within(block, if when { holds } else { !holds })?;
                let mask = self.b.governing(Some(leaves), self.widest);
                self.b.node(kernel::Op::Exit, self.widest, &[mask])?;
            }
        }
        Ok(())
    }

    /// The lanes that run `block`, unless all do that do not exit.
    fn block_mask(&mut self, block: Block) -> Result<Option<Mask>, Refusal> {
        if let Some(&mask) = self.masks.get(&block) {
            return Ok(mask);
        }
        let mut mask = None;
        if !self.shape.cfg.is_on_every_trip(self.shape.graph, self.shape.of, block) {
            for &pred in &self.shape.graph[block].preds {
                let edge = self.when(When::Edge(pred, block))?;
                mask = Some(mask.map_or(edge, |others: Mask| !self.b.both(!others, !edge)));
            }
        }
        self.masks.insert(block, mask);
        Ok(mask)
    }

    fn within(&mut self, block: Block, mask: Mask) -> Result<Mask, Refusal> {
        Ok(self.block_mask(block)?.map_or(mask, |outer| self.b.both(outer, mask)))
    }

    fn when(&mut self, when: When) -> Result<Mask, Refusal> {
        let graph = self.shape.graph;
        match when {
            When::Test(node) => self.test(node),
            When::Edge(from, to) if graph[from].succs.len() == 2 && self.shape.exit_of(from).is_none() => {
                let holds = self.test(graph[from].terminator)?;
                self.within(from, if graph[from].succs[0] == to { holds } else { !holds })
            }
            When::Edge(from, _) => self.block_mask(from)?.ok_or("its branches are irregular"),
        }
    }

    /// The lanes in which a node's test holds.
    fn test(&mut self, node: Value) -> Result<Mask, Refusal> {
        let node = &self.shape.graph[node];
        self.compare(node.op.condition().expect("the node has a test"), node.args[0], node.args[1])
    }

    fn compare(&mut self, cond: Cond, x: Value, y: Value) -> Result<Mask, Refusal> {
        use Cond::*;
        let ty = self.shape.graph[x].ty;
        let lane = self.lane_of(ty)?;
        match (cond, lane.is_float()) {
            (NoBits | AnyBits | Subtype | NotSubtype, _) => return Err(UNSUPPORTED),
            (Lt | Le, _) | (Below | BelowEq, false) => return self.compare(cond.mirror().expect("an ordering"), y, x),
            (Ne, _) | (Ge | AboveEq, false) | (Below | BelowEq | Above | AboveEq, true) => {
                return Ok(!self.compare(cond.negate(ty), x, y)?);
            }
            _ => {}
        }
        let signed = self.are_signed(&[x, y], lane)?;
        let (mut a, mut b) = (self.value(x)?, self.value(y)?);
        if cond == Above || cond == Gt && !signed {
            a = self.biased(x, a, lane)?;
            b = self.biased(y, b, lane)?;
        }
        self.b.compare(
            [(Eq, Binary::Eq), (Ge, Binary::Ge)].iter().find(|pair| pair.0 == cond).map_or(Binary::Gt, |pair| pair.1),
            lane,
            a,
            b,
        )
    }

    /// With its top bit flipped, so that a signed comparison orders it as unsigned.
    fn biased(&mut self, value: Value, id: Id, lane: Lane) -> Built {
        match self.shape.graph.as_constant(value) {
            Some(bits) => Ok(self.b.constant(lane, bits ^ lane.sign_bit())),
            None => self.b.with_constant(Binary::Xor, lane, id, lane.sign_bit()),
        }
    }

    fn value(&mut self, value: Value) -> Built {
        self.value_in(value, self.lane_of(self.shape.graph[value].ty)?)
    }

    /// A value in its own lane, or the low bits of a `long` in that of an `int`.
    fn value_in(&mut self, value: Value, lane: Lane) -> Built {
        if let Some(&id) = self.values.get(&(value, lane)) {
            return Ok(id);
        }
        let id = self.compute(value, lane)?;
        self.values.insert((value, lane), id);
        Ok(id)
    }

    fn compute(&mut self, value: Value, lane: Lane) -> Built {
        use BinaryOp::*;
        let (shape, node) = (self.shape, &self.shape.graph[value]);
        if let Op::Const(bits) = node.op {
            return Ok(self.b.constant(lane, bits));
        }
        if shape.is_uniform(value) {
            let input = self.input(value);
            return Ok(self.b.leaf(kernel::Op::Splat(input), lane));
        }
        if let Some((choices, last)) = choices(shape, value) {
            let mut chosen = self.value_in(last, lane)?;
            for (when, choice) in choices {
                let (mask, choice) = (self.when(when)?, self.value_in(choice, lane)?);
                chosen = self.b.select(mask, lane, choice, chosen)?;
            }
            return Ok(chosen);
        }
        match node.op {
            Op::Phi => {
                let step = shape.step(value).ok_or("it uses the running value of a reduction")?;
                let input = self.input(value);
                Ok(self.variable(Role::Counter { input, step }, lane).1)
            }
            Op::Binary(op @ (Add | Sub | Mul | And | Or | Xor)) => self.modular(op, lane, node.args[0], node.args[1]),
            Op::Unary(UnaryOp::Convert | UnaryOp::ZeroExtend)
                if lane == self.int && shape.graph[node.args[0]].ty.is_integer() =>
            {
                self.value_in(node.args[0], lane)
            }
            _ if node.ty == Type::I64 && lane != Lane::I64 => {
                let whole = self.value(value)?;
                self.b.convert(Lane::I64, lane, whole)
            }
            Op::Load(_) => self.load(value, lane, false),
            Op::Binary(op) => self.binary(op, lane, node.args[0], node.args[1]),
            Op::Unary(op) => self.unary(op, lane, node.args[0]),
            Op::Fma => {
                let args = [self.value(node.args[0])?, self.value(node.args[1])?, self.value(node.args[2])?];
                self.b.node(kernel::Op::Fma, lane, &args)
            }
            _ => Err(UNSUPPORTED),
        }
    }

    /// An operation whose low bits depend only on those of its operands.
    fn modular(&mut self, op: BinaryOp, lane: Lane, x: Value, y: Value) -> Built {
        use BinaryOp::*;
        let graph = self.shape.graph;
        if let (And, Op::Load(access), Some(mask)) = (op, graph[x].op, graph.as_constant(y))
            && access.scale < 2
            && mask == (1 << (8 << access.scale)) - 1
            && !self.shape.is_uniform(x)
        {
            return self.load(x, lane, true);
        }
        let (a, b) = (self.value_in(x, lane)?, self.value_in(y, lane)?);
        let op = match op {
            Add => Binary::Add,
            Sub => Binary::Sub,
            And => Binary::And,
            Or => Binary::Or,
            Xor => Binary::Xor,
            _ if lane == Lane::I64
                && self.b.isa.supports(kernel::Op::Binary(Binary::MulLow), lane)
                && self.fits(&[x, y], Range::signed(32)) =>
            {
                Binary::MulLow
            }
            _ => Binary::Mul,
        };
        self.b.binary(op, lane, a, b)
    }

    fn binary(&mut self, op: BinaryOp, lane: Lane, x: Value, y: Value) -> Built {
        use BinaryOp::*;
        let a = self.value(x)?;
        match (op, self.shape.graph.as_constant(y)) {
            (Shl | Shr | Ushr | RotateRight, _) => self.shift(op, lane, (x, a), y),
            (Div, _) if lane.is_float() => {
                let b = self.value(y)?;
                self.b.binary(Binary::Div, lane, a, b)
            }
            (Div | Rem, Some(divisor)) if divisor.unsigned_abs() > 1 => {
                if !self.fits(&[x, y], Range::signed(lane.bits())) {
                    return Err(TOO_NARROW);
                }
                let may_be_negative = !self.fits(&[x], Range::unsigned(64));
                let quotient = self.b.divide(lane, a, divisor.unsigned_abs(), may_be_negative)?;
                if op == Div {
                    return if divisor < 0 { self.b.negate(lane, quotient) } else { Ok(quotient) };
                }
                let product = self.b.with_constant(Binary::Mul, lane, quotient, divisor.wrapping_abs())?;
                self.b.binary(Binary::Sub, lane, a, product)
            }
            (Min | Max, _) => {
                let forms = if self.are_signed(&[x, y], lane)? {
                    [Binary::Min, Binary::Max]
                } else {
                    [Binary::UnsignedMin, Binary::UnsignedMax]
                };
                let b = self.value(y)?;
                self.b.binary(forms[usize::from(op == Max)], lane, a, b)
            }
            _ => Err(UNSUPPORTED),
        }
    }

    fn shift(&mut self, op: BinaryOp, lane: Lane, (x, a): (Value, Id), count: Value) -> Built {
        let bits = self.shape.graph[x].ty.bits();
        let constant = self.shape.graph.as_constant(count).map(|count| count & i64::from(bits - 1));
        let is_narrow = lane.bits() < bits;
        let direction = match op {
            BinaryOp::Shl => Binary::Shl,
            BinaryOp::Shr if self.fits(&[x], Range::signed(lane.bits())) => Binary::Sar,
            _ if !is_narrow || op != BinaryOp::RotateRight && self.fits(&[x], Range::unsigned(lane.bits())) => {
                Binary::Shr
            }
            _ => return Err(TOO_NARROW),
        };
        let count = match constant {
            Some(count) => self.b.constant(lane, count),
            None if is_narrow => return Err(TOO_NARROW),
            None => {
                let mut count = self.value(count)?;
                if lane == Lane::I64 {
                    count = self.b.convert(Lane::I32, lane, count)?;
                }
                self.b.with_constant(Binary::And, lane, count, (bits - 1).into())?
            }
        };
        let shifted = self.b.binary(direction, lane, a, count)?;
        if op != BinaryOp::RotateRight {
            return Ok(shifted);
        }
        let back = match constant {
            Some(count) => self.b.constant(lane, -count & i64::from(bits - 1)),
            None => {
                let negated = self.b.negate(lane, count)?;
                self.b.with_constant(Binary::And, lane, negated, (bits - 1).into())?
            }
        };
        let wrapped = self.b.binary(Binary::Shl, lane, a, back)?;
        self.b.binary(Binary::Or, lane, shifted, wrapped)
    }

    fn unary(&mut self, op: UnaryOp, lane: Lane, x: Value) -> Built {
        use UnaryOp::*;
        let (from, a) = (self.lane_of(self.shape.graph[x].ty)?, self.value(x)?);
        let op = match op {
            Neg => return self.b.negate(lane, a),
            ToByte | ToShort => {
                let spare = lane.bits().saturating_sub(if op == ToByte { 8 } else { 16 }) as u8;
                let top = self.b.shift(Binary::Shl, lane, a, spare)?;
                return self.b.shift(Binary::Sar, lane, top, spare);
            }
            Abs if lane.is_float() || self.fits(&[x], Range::signed(lane.bits())) => {
                return self.b.unary(Unary::Abs, lane, a);
            }
            _ if self.int != Lane::I32 => return Err(TOO_NARROW),
            Reinterpret => return Ok(a),
            Convert => return self.b.convert(from, lane, a),
            ZeroExtend => {
                let extended = self.b.convert(from, lane, a)?;
                return self.b.with_constant(Binary::And, lane, extended, u32::MAX.into());
            }
            Abs => Unary::Abs,
            Sqrt => Unary::Sqrt,
            Floor => Unary::Floor,
            Ceil => Unary::Ceil,
            Rint => Unary::Rint,
            ReverseBytes => Unary::ReverseBytes,
            LeadingZeros => Unary::LeadingZeros,
            BitCount => Unary::BitCount,
            TrailingZeros => {
                let less = self.b.with_constant(Binary::Add, from, a, -1)?;
                let below = self.b.binary(Binary::AndNot, from, a, less)?;
                return self.counted(Unary::BitCount, from, lane, below);
            }
        };
        self.counted(op, from, lane, a)
    }

    /// A count of a `long`'s bits is an `int`.
    fn counted(&mut self, op: Unary, from: Lane, to: Lane, a: Id) -> Built {
        let result = self.b.unary(op, from, a)?;
        if from == to { Ok(result) } else { self.b.convert(from, to, result) }
    }
}
