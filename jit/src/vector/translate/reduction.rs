//! Values that a loop carries from trip to trip in the form `x = x * factor op term`, where `term` does not use `x`.

use super::builder::{Built, UNSUPPORTED};
use super::{Outcome, TOO_NARROW, Translator, When, choices};
use crate::ir::{self, BinaryOp, Type, UnaryOp, Value};
use crate::vector::kernel::{Binary, Id, Lane, Op, Role};
use crate::vector::range::Range;
use crate::vector::shape::Shape;
use crate::vector::{Refusal, STRIP};

const MOST_VISITS: u32 = 400;

#[derive(Clone)]
enum Term {
    /// What changes nothing.
    Identity,
    Value(Value),
    Combined(Box<[Term; 2]>),
    Scaled(Box<Term>, i64),
    Chosen(When, Box<[Term; 2]>),
}

impl Term {
    fn scaled(self, by: i64) -> Term {
        if matches!(self, Term::Identity) { self } else { Term::Scaled(self.into(), by) }
    }

    /// The most values that one trip combines.
    fn width(&self) -> usize {
        match self {
            Term::Identity => 0,
            Term::Value(_) => 1,
            Term::Combined(both) => both[0].width() + both[1].width(),
            Term::Scaled(term, _) => term.width(),
            Term::Chosen(_, either) => either[0].width().max(either[1].width()),
        }
    }
}

pub struct Reduction {
    phi: Value,
    op: BinaryOp,
    factor: i64,
    term: Term,
}

struct Splitter<'a> {
    shape: &'a Shape<'a>,
    phi: Value,
    depends: &'a dyn Fn(Value) -> bool,
    op: Option<BinaryOp>,
    visits: u32,
}

impl Reduction {
    /// `depends` says whether a value depends on the phi.
    pub fn of(shape: &Shape, phi: Value, depends: &dyn Fn(Value) -> bool) -> Option<Reduction> {
        let mut splitter = Splitter { shape, phi, depends, op: None, visits: 0 };
        let (factor, term) = splitter.split(shape.next(phi))?;
        let (op, ty) = (splitter.op?, shape.graph[phi].ty);
        let factor = ty.normalize(factor);
        let is_valid = match (op, ty.is_float()) {
            (BinaryOp::Add, false) => factor != 0,
            (BinaryOp::Add, true) => factor == 1 && term.width() == 1,
            _ => factor == 1,
        };
        is_valid.then_some(Reduction { phi, op, factor, term })
    }
}

impl Splitter<'_> {
    /// `value` as a factor of the phi, and a term.
    fn split(&mut self, value: Value) -> Option<(i64, Term)> {
        use BinaryOp::*;
        self.visits += 1;
        if value == self.phi || !(self.depends)(value) {
            return Some(if value == self.phi { (1, Term::Identity) } else { (0, Term::Value(value)) });
        }
        (self.visits < MOST_VISITS).then_some(())?;
        if let Some((choices, last)) = choices(self.shape, value) {
            let (factor, mut term) = self.split(last)?;
            for (when, choice) in choices {
                let (_, chosen) = self.split(choice).filter(|split| split.0 == factor)?;
                term = Term::Chosen(when, [chosen, term].into());
            }
            return Some((factor, term));
        }
        let node = &self.shape.graph[value];
        let constant = || self.shape.graph.as_constant(node.args[1]).filter(|_| node.ty.is_integer());
        let (op, scales) = match node.op {
            ir::Op::Binary(op @ (Add | And | Or | Xor | Min | Max)) => (op, &[1, 1][..]),
            ir::Op::Binary(Sub) => (Add, &[1, -1][..]),
            ir::Op::Binary(Mul) => (Add, &[constant()?][..]),
            ir::Op::Binary(Shl) => (Add, &[1 << (constant()? as u32 % node.ty.bits())][..]),
            ir::Op::Unary(UnaryOp::Neg) if node.ty.is_integer() => (Add, &[-1][..]),
            _ => return None,
        };
        (*self.op.get_or_insert(op) == op).then_some(())?;
        let (mut factor, mut term) = (0i64, Term::Identity);
        for (&arg, &scale) in node.args.iter().zip(scales) {
            let (own, part) = self.split(arg)?;
            // A float's sum is not linear: it may take part once, as it is.
            (node.ty.is_integer() || own == 0 || scale == 1 && factor == 0).then_some(())?;
            factor = factor.wrapping_add(own.wrapping_mul(scale));
            term = match (term, if scale == 1 { part } else { part.scaled(scale) }) {
                (Term::Identity, only) | (only, Term::Identity) => only,
                (a, b) => Term::Combined([a, b].into()),
            };
        }
        Some((factor, term))
    }
}

impl Translator<'_> {
    fn term_range(&mut self, term: &Term) -> Range {
        match term {
            Term::Identity => Range::of(0),
            Term::Value(value) => self.ranges.of(self.shape.graph, *value),
            Term::Combined(both) => self.term_range(&both[0]).plus(self.term_range(&both[1])),
            Term::Scaled(term, by) => self.term_range(term).times(Range::of((*by).into())),
            Term::Chosen(_, either) => self.term_range(&either[0]).union(self.term_range(&either[1])),
        }
    }

    fn term(&mut self, term: &Term, how: (Binary, Lane, i64)) -> Built {
        let (op, lane, identity) = how;
        match term {
            Term::Identity => Ok(self.b.constant(lane, identity)),
            Term::Value(value) => self.value_in(*value, lane),
            Term::Combined(both) => {
                let (a, b) = (self.term(&both[0], how)?, self.term(&both[1], how)?);
                self.b.binary(op, lane, a, b)
            }
            Term::Scaled(term, by) => {
                let term = self.term(term, how)?;
                if *by == -1 { self.b.negate(lane, term) } else { self.b.with_constant(Binary::Mul, lane, term, *by) }
            }
            Term::Chosen(when, either) => {
                let (mask, a, b) = (self.when(*when)?, self.term(&either[0], how)?, self.term(&either[1], how)?);
                self.b.select(mask, lane, a, b)
            }
        }
    }

    /// The term, in the lanes that the step is for.
    fn active_term(&mut self, term: &Term, how: (Binary, Lane, i64)) -> Built {
        let (term, active, identity) = (self.term(term, how)?, self.b.active(how.1), self.b.constant(how.1, how.2));
        self.b.select(active, how.1, term, identity)
    }

    /// Adds a variable whose next value is `op(first(variable), term)`.
    fn accumulate(
        &mut self,
        (role, output): (Role, (Value, Outcome)),
        lane: Lane,
        op: Op,
        term: Id,
    ) -> Result<(), Refusal> {
        let (number, mut variable) = self.variable(role, lane, Some(output));
        if let Role::Polynomial { factor, .. } = role {
            let power = self.b.leaf(Op::Power(factor), lane);
            variable = self.b.node(Op::Binary(Binary::Mul), lane, &[variable, power])?;
        }
        self.b.kernel.variables[number].next = match op {
            Op::Binary(op) if lane.is_float() => self.b.binary(op, lane, variable, term)?,
            _ => self.b.node(op, lane, &[variable, term])?,
        };
        Ok(())
    }

    pub(super) fn reduce(&mut self, reduction: &Reduction) -> Result<(), Refusal> {
        let Reduction { phi, op, factor, ref term } = *reduction;
        let ty = self.shape.graph[phi].ty;
        if op == BinaryOp::Add && ty.is_integer() && factor == 1 {
            return self.sum(phi, term, ty);
        }
        let lane = self.lane_of(ty).ok().filter(|lane| lane.log2() >= 2).ok_or(TOO_NARROW)?;
        let extreme = |float: f64, integer| if lane.is_float() { lane.float_bits(float) } else { integer };
        let (vector, identity) = match op {
            BinaryOp::Add => (Binary::Add, extreme(-0.0, 0)),
            BinaryOp::And => (Binary::And, -1),
            BinaryOp::Or => (Binary::Or, 0),
            BinaryOp::Xor => (Binary::Xor, 0),
            BinaryOp::Min => (Binary::Min, extreme(f64::INFINITY, !lane.sign_bit())),
            BinaryOp::Max => (Binary::Max, extreme(f64::NEG_INFINITY, lane.sign_bit())),
            _ => return Err(UNSUPPORTED),
        };
        let term = self.active_term(term, (vector, lane, identity))?;
        if op != BinaryOp::Add {
            let what = (Role::Reduction { op: vector, identity }, (phi, Outcome::Combines { op, scale: 1 }));
            return self.accumulate(what, lane, Op::Binary(vector), term);
        }
        let (input, output) = (self.input(phi), (phi, Outcome::Replaces));
        match lane.is_float() {
            true => self.accumulate((Role::InOrder { input }, output), lane, Op::AddInOrder, term),
            false => self.accumulate((Role::Polynomial { input, factor }, output), lane, Op::Binary(vector), term),
        }
    }

    /// An integer sum. Small terms are added up in 32-bit lanes, which one strip of trips cannot overflow.
    fn sum(&mut self, phi: Value, term: &Term, mut ty: Type) -> Result<(), Refusal> {
        let graph = self.shape.graph;
        let (term, scale) = match *term {
            Term::Scaled(ref term, by) => ((**term).clone(), by),
            Term::Value(value) if graph[value].op == ir::Op::Binary(BinaryOp::Mul) => {
                let args = &graph[value].args;
                graph.as_constant(args[1]).map_or((term.clone(), 1), |by| (Term::Value(args[0]), by))
            }
            _ => (term.clone(), 1),
        };
        let range = self.term_range(&term);
        if range.times(Range::of(STRIP.into())).within(Range::signed(32)) {
            ty = Type::I32;
        }
        let what =
            (Role::Reduction { op: Binary::Add, identity: 0 }, (phi, Outcome::Combines { op: BinaryOp::Add, scale }));
        if let (&Term::Value(value), Type::I32) = (&term, graph[phi].ty)
            && let Some(terms) = self.in_low_half(value)
        {
            let (active, zero) = (self.b.active(Lane::I64), self.b.constant(Lane::I64, 0));
            let terms = self.b.select(active, Lane::I64, terms?, zero)?;
            return self.accumulate(what, Lane::I64, Op::Binary(Binary::Add), terms);
        }
        let lane = self.lane_of(ty)?;
        let (terms, ones) = (self.active_term(&term, (Binary::Add, lane, 0))?, self.b.constant(lane, 1));
        let is_signed = range.within(Range::signed(16));
        let sums = match lane {
            Lane::I8 if range.within(Range::unsigned(8)) => self.b.binary(Binary::SumBytes, Lane::I32, terms, ones)?,
            Lane::I16 if is_signed && self.b.isa.supports(Op::Binary(Binary::SumPairs), Lane::I32) => {
                self.b.binary(Binary::SumPairs, Lane::I32, terms, ones)?
            }
            Lane::I16 if is_signed || range.within(Range::unsigned(16)) => {
                let (down, low) = (
                    if is_signed { Binary::Sar } else { Binary::Shr },
                    self.b.shift(Binary::Shl, Lane::I32, terms, 16)?,
                );
                let halves = [self.b.shift(down, Lane::I32, low, 16)?, self.b.shift(down, Lane::I32, terms, 16)?];
                self.b.binary(Binary::Add, Lane::I32, halves[0], halves[1])?
            }
            Lane::I8 | Lane::I16 => return Err(TOO_NARROW),
            _ => terms,
        };
        self.accumulate(what, Lane::integer(lane.log2().max(2)), Op::Binary(Binary::Add), sums)
    }
}
