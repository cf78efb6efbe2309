//! Translates a loop's body into a kernel, for one instruction set and one choice of lanes.
//!
//! Branches become masks. An `int` is computed in lanes of 8, 16 or 32 bits, which hold its low bits; an operation that
//! needs more of them is refused unless the value's range fits, and the caller then tries wider lanes.

mod builder;
mod carried;
mod expand;
mod load;
mod packed;
mod reduction;
mod store;

use rustc_hash::FxHashMap;

use self::builder::{Builder, Built, Mask, UNSUPPORTED};
pub use self::carried::Carried;
use super::Refusal;
use super::isa::Isa;
use super::kernel::{self, Binary, Id, Kernel, Lane, Role, Start, Stream, Unary, Variable};
use super::range::{Range, Ranges};
use super::shape::{Exit, Limit, Shape};
use crate::ir::{BinaryOp, Block, Cond, Op, Type, UnaryOp, Value};
use crate::masm::Size;

const TOO_NARROW: Refusal = "a value does not fit its lane";

/// The choices of lane for an `int`, each with the widest lane of the kernel.
pub const LANES: [(Lane, Lane); 4] =
    [(Lane::I8, Lane::I8), (Lane::I16, Lane::I16), (Lane::I32, Lane::I32), (Lane::I32, Lane::I64)];

/// How a carried value follows from a result of the kernel.
#[derive(Clone, Copy)]
pub enum Outcome {
    Replaces,
    /// The result lacks so many high bits.
    Extends {
        spare: u8,
        is_signed: bool,
    },
    /// `x op result * scale`
    Combines {
        op: BinaryOp,
        scale: i64,
    },
}

pub struct Output {
    pub phi: Value,
    pub ty: Type,
    pub outcome: Outcome,
}

/// What joins a kernel to the graph.
#[derive(Default)]
pub struct Interface {
    /// The values, as they are on the first trip, of the kernel's inputs. The first stands for the number of trips.
    pub inputs: Vec<Value>,
    /// Those after the number of trips left.
    pub results: Vec<Output>,
    /// What the kernel needs besides the loop's own limits.
    pub limits: Vec<Limit>,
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
    carried: &'a Carried,
    ranges: &'a mut Ranges,
    b: Builder,
    int: Lane,
    widest: Lane,
    interface: Interface,
    /// The lane for which scalar nodes are being made.
    trip: Option<u32>,
    values: FxHashMap<(Value, Lane, Option<u32>), Id>,
    masks: FxHashMap<(Block, Option<u32>), Option<Mask>>,
    /// How many of the exits have been tested.
    tested: usize,
    /// The lanes that exit by the tests since the last [`kernel::Op::Exit`].
    leaving: Option<Mask>,
    /// The variables that end a step as a copy of a node.
    copies: Vec<(usize, Id)>,
}

/// With one lane if `is_scalar`, and else with as many as fit.
pub fn translate(
    shape: &Shape,
    carried: &Carried,
    ranges: &mut Ranges,
    (isa, is_scalar): (Isa, bool),
    (int, widest): (Lane, Lane),
) -> Result<(Kernel, Interface), Refusal> {
    let b = Builder::new(isa, if is_scalar { 1 } else { isa.bytes / widest.bytes() }, widest);
    let interface = Interface { inputs: vec![Value::NONE], ..Interface::default() };
    let (values, masks, copies) = Default::default();
    let mut t = Translator {
        shape,
        carried,
        ranges,
        b,
        int,
        widest,
        interface,
        trip: None,
        values,
        masks,
        tested: 0,
        leaving: None,
        copies,
    };
    t.declare_streams();
    shape.exits.iter().try_for_each(|&exit| t.exit(exit))?;
    t.take_exits()?;
    let mut writes = t.writes();
    t.prepare_stores(&mut writes)?;
    t.recurrences(&mut writes)?;
    t.reductions()?;
    for (op, lane, args, is_scalar) in writes.into_iter().flat_map(|write| write.stores) {
        t.b.set_scalar(is_scalar);
        t.b.node(op, lane, &args)?;
    }
    t.update_variables()?;
    Ok((t.b.finish(), t.interface))
}

/// The operands of a selection, or of a phi that is not the header's: those with a condition, and the last.
fn choices(shape: &Shape, value: Value) -> Option<(Vec<(When, Value)>, Value)> {
    let node = &shape.graph[value];
    match node.op {
        Op::Select(_) => Some((vec![(When::Test(value), node.args[2])], node.args[3])),
        Op::Phi if node.block != shape.of.header => {
            // The operand that the most edges bring needs no test.
            let all = shape.decisions(value);
            let last = all.iter().max_by_key(|edge| all.iter().filter(|other| other.1 == edge.1).count())?.1;
            let others = all.into_iter().filter(|edge| edge.1 != last);
            Some((others.map(|([from, to], arg)| (When::Edge(from, to), arg)).collect(), last))
        }
        _ => None,
    }
}

impl Translator<'_> {
    fn input(&mut self, value: Value) -> usize {
        let inputs = &mut self.interface.inputs;
        inputs.iter().position(|&input| input == value).unwrap_or_else(|| {
            inputs.push(value);
            inputs.len() - 1
        })
    }

    fn declare_streams(&mut self) {
        for stream in &self.shape.streams {
            let size = |index: Value| if self.shape.graph[index].ty == Type::I32 { Size::I32 } else { Size::U64 };
            let (base, index) = (self.input(stream.base), stream.index.map(|index| (self.input(index), size(index))));
            let start = Some(Start { base, index, stride: stream.stride, offset: stream.offset });
            self.b.kernel.streams.push(Stream { start, bytes_per_trip: stream.step.unwrap_or(0) });
        }
    }

    /// Adds a variable, from which a phi's value after the loop may follow. Gives its number and its old value.
    fn variable(&mut self, role: Role, lane: Lane, output: Option<(Value, Outcome)>) -> (usize, Id) {
        let number = self.b.kernel.variables.len();
        let (id, ty) =
            (self.b.leaf(kernel::Op::Variable(number), lane), if lane.log2() == 3 { Type::I64 } else { Type::I32 });
        self.interface.results.extend(output.map(|(phi, outcome)| Output { phi, ty, outcome }));
        let result = output.map(|_| self.interface.results.len());
        self.b.kernel.variables.push(Variable { role, lane, next: id, result });
        (number, id)
    }

    fn update_variables(&mut self) -> Result<(), Refusal> {
        // One variable may become what another was.
        let mut copies = std::mem::take(&mut self.copies);
        for is_last in [false, true] {
            for (number, source) in &mut copies {
                let Variable { role, lane, .. } = self.b.kernel.variables[*number];
                self.b.set_scalar(!matches!(role, Role::Previous { .. }));
                if is_last || matches!(self.b.kernel.nodes[*source].op, kernel::Op::Variable(_)) {
                    *source = self.b.node(kernel::Op::Copy, lane, &[*source])?;
                    self.b.kernel.variables[*number].next = *source;
                }
            }
        }
        self.b.set_scalar(false);
        for number in 0..self.b.kernel.variables.len() {
            if let Variable { role: Role::Counter { step, .. }, lane, .. } = self.b.kernel.variables[number] {
                let args =
                    [self.b.leaf(kernel::Op::Variable(number), lane), self.b.leaf(kernel::Op::Times(step), lane)];
                self.b.kernel.variables[number].next = self.b.node(kernel::Op::Binary(Binary::Add), lane, &args)?;
            }
        }
        Ok(())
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

    fn exit(&mut self, Exit { test, when }: Exit) -> Result<(), Refusal> {
        let holds = self.test(test)?;
        let leaves = self.within(self.shape.graph[test].block, if when { holds } else { !holds })?;
        self.leaving = Some(self.leaving.map_or(leaves, |others| !self.b.both(!others, !leaves)));
        self.tested += 1;
        Ok(())
    }

    /// Abandons the step if any lane leaves by the tests so far.
    fn take_exits(&mut self) -> Result<(), Refusal> {
        if let Some(leaves) = self.leaving.take() {
            let mask = self.b.governing(Some(leaves), self.widest);
            self.b.node(kernel::Op::Exit, self.widest, &[mask])?;
        }
        Ok(())
    }

    /// The lanes that run `block`, unless all do that do not exit.
    fn block_mask(&mut self, block: Block) -> Result<Option<Mask>, Refusal> {
        if let Some(&mask) = self.masks.get(&(block, self.trip)) {
            return Ok(mask);
        }
        let (shape, mut mask) = (self.shape, None);
        if !shape.is_on_every_trip(block) {
            for pred in shape.predecessors(block) {
                let edge = self.when(When::Edge(pred, block))?;
                mask = Some(mask.map_or(edge, |others: Mask| !self.b.both(!others, !edge)));
            }
        }
        self.masks.insert((block, self.trip), mask);
        Ok(mask)
    }

    fn within(&mut self, block: Block, mask: Mask) -> Result<Mask, Refusal> {
        Ok(self.block_mask(block)?.map_or(mask, |outer| self.b.both(outer, mask)))
    }

    fn when(&mut self, when: When) -> Result<Mask, Refusal> {
        let graph = self.shape.graph;
        match when {
            When::Test(node) => self.test(node),
            When::Edge(from, to) if self.shape.successors(from).count() == 2 => {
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
        let is_unsigned = cond == Above || cond == Gt && !signed;
        let has_constant = [a, b].iter().any(|&id| self.b.as_constant(id).is_some());
        if is_unsigned && !has_constant && self.b.isa.supports(kernel::Op::Binary(Binary::UnsignedMax), lane) {
            let greater = self.b.binary(Binary::UnsignedMax, lane, a, b)?;
            return Ok(!self.b.compare(Binary::Eq, lane, greater, b)?);
        }
        if is_unsigned {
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
        if let Some(&id) = self.values.get(&(value, lane, self.trip)) {
            return Ok(id);
        }
        let id = self.compute(value, lane)?;
        self.values.insert((value, lane, self.trip), id);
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
        if let Some(trip) = self.trip.filter(|_| !self.carried.is_serial(value)) {
            return self.element(value, lane, trip);
        }
        if let Some((choices, last)) = choices(shape, value) {
            let mut chosen = self.value_in(last, lane)?;
            for (when, choice) in choices {
                let (mask, choice) = (self.when(when)?, self.value_in(choice, lane)?);
                chosen = self.b.select(mask, lane, choice, chosen)?;
            }
            return Ok(chosen);
        }
        if let Some(packed) = (lane == Lane::I64).then(|| self.packed(value)).flatten() {
            return packed;
        }
        match node.op {
            Op::Phi if shape.step(value).is_some() => {
                let (input, step) = (self.input(value), shape.step(value).unwrap_or(0));
                Ok(self.variable(Role::Counter { input, step }, lane, None).1)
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
            Op::Phi => self.previous(value, lane),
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
            && access.ty.size_shift().is_some_and(|log2| log2 < 2 && mask == (1 << (8 << log2)) - 1)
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
