//! Values that change by a constant on each trip, and the tests of them that limit a vector loop's trips.

use super::Shape;
use crate::ir::{BinaryOp, Cond, Op, Type, UnaryOp, Value};

/// The largest step of a value that is tested or widened, and the largest constant that leaves an index's form.
const FURTHEST: u64 = 1 << 20;
/// How many operations deep a form is expanded.
const DEPTH: u32 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Term {
    Value(Value),
    Length(Value),
    Int(i32),
}

/// The vector loop may make only trips up to which this test has always held.
///
/// `cond` is `Lt`, `Le`, `Below`, `BelowEq` or `Ne`, unless both steps are 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Limit {
    pub cond: Cond,
    pub terms: [Term; 2],
    pub steps: [i64; 2],
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Atom {
    Value(Value),
    /// A sum of `int`s that is not negative, as a `long`.
    Widened(Sum),
}

/// Atoms with their factors, sorted.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sum(Vec<(Atom, i64)>);

impl Shape<'_> {
    /// By how much a value changes on each trip.
    pub fn step(&self, value: Value) -> Option<i64> {
        if self.cfg.is_invariant(self.graph, self.of, value) { Some(0) } else { self.steps.get(&value).copied() }
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        self.step(value) == Some(0)
    }

    pub(super) fn short_step(&self, value: Value) -> Option<i64> {
        self.step(value).filter(|step| step.unsigned_abs() < FURTHEST)
    }

    fn is_widening(&self, value: Value) -> bool {
        let node = &self.graph[value];
        matches!(node.op, Op::Unary(UnaryOp::Convert | UnaryOp::ZeroExtend))
            && (self.graph[node.args[0]].ty, node.ty) == (Type::I32, Type::I64)
    }

    pub(super) fn note_step(&mut self, value: Value) {
        let Some(step) = self.step_from_operands(value) else { return };
        self.steps.insert(value, step);
        if step == 0 && self.graph[value].op != Op::Binary(BinaryOp::And) {
            self.graph[value].args.iter().for_each(|&arg| self.rely_on(arg));
        }
    }

    fn step_from_operands(&self, value: Value) -> Option<i64> {
        use BinaryOp::*;
        let node = &self.graph[value];
        if node.args.iter().all(|&arg| self.is_uniform(arg)) {
            let divides = matches!(node.op, Op::Binary(Div | Rem))
                && (node.ty.is_float() || self.graph.as_constant(node.args[1]).is_some_and(|divisor| divisor != 0));
            return (node.op.is_speculable() || node.op == Op::Length || divides).then_some(0);
        }
        let (step, constant) = (|index: usize| self.step(node.args[index]), || self.graph.as_constant(node.args[1]));
        let step = match node.op {
            _ if !node.ty.is_integer() => return None,
            Op::Binary(Add) => step(0)?.wrapping_add(step(1)?),
            Op::Binary(Sub) => step(0)?.wrapping_sub(step(1)?),
            Op::Unary(UnaryOp::Neg) => step(0)?.wrapping_neg(),
            Op::Binary(Mul) => step(0)?.wrapping_mul(constant()?),
            Op::Binary(Shl) => step(0)? << (constant()? as u32 % node.ty.bits()),
            // An alignment check.
            Op::Binary(And) if self.keeps_low_bits(node.args[0], constant().filter(|mask| (0..64).contains(mask))?) => {
                0
            }
            Op::Unary(UnaryOp::Convert) if self.graph[node.args[0]].ty == Type::I64 => step(0)?,
            _ if self.is_widening(value) => self.short_step(node.args[0])?,
            _ => return None,
        };
        Some(node.ty.normalize(step))
    }

    /// Whether the bits of `value` up to the highest of `mask` are the same on every trip.
    fn keeps_low_bits(&self, value: Value, mask: i64) -> bool {
        self.step(value).is_some_and(|step| step.trailing_zeros() >= 64 - mask.leading_zeros())
    }

    /// Makes sure that a value moves by its step: no `int` that is widened for it may wrap.
    pub(super) fn rely_on(&mut self, value: Value) {
        let (value, graph) = (self.resolve(value), self.graph);
        if self.is_uniform(value) || graph[value].op == Op::Phi || !self.relied_on.insert(value) {
            return;
        }
        if self.is_widening(value) {
            self.limit(Cond::Below, graph[value].args[0], Term::Int(i32::MIN));
        }
        graph[value].args.iter().for_each(|&arg| self.rely_on(arg));
    }

    /// Adds the limit `a cond b`, if that is a test that can be one.
    pub(super) fn limit(&mut self, cond: Cond, a: Value, b: Term) -> bool {
        use Cond::*;
        let b_step = if let Term::Value(b) = b { self.short_step(b) } else { Some(0) };
        let Some(steps) = self.short_step(a).zip(b_step).filter(|(a, b)| a * b <= 0) else { return false };
        let term = |term| match term {
            Term::Value(length) if self.graph[length].op == Op::Length => Term::Length(self.graph[length].args[0]),
            other => other,
        };
        let (terms, steps) = ([Term::Value(a), b].map(term), [steps.0, steps.1]);
        let limit = match (cond, cond.mirror()) {
            (Subtype | NotSubtype, _) => return false,
            (Gt | Ge | Above | AboveEq, Some(cond)) => {
                Limit { cond, terms: [terms[1], terms[0]], steps: [steps[1], steps[0]] }
            }
            (Lt | Le | Below | BelowEq | Ne, _) => Limit { cond, terms, steps },
            _ if steps == [0, 0] => Limit { cond, terms, steps },
            _ => return false,
        };
        if !self.limits.contains(&limit) {
            self.limits.push(limit);
        }
        for term in terms {
            if let Term::Value(value) = term {
                self.rely_on(value);
            }
        }
        true
    }

    /// An index as a sum and a small constant. Two indices with the same sum differ by their constants.
    pub(super) fn form(&self, index: Value) -> (Sum, i64) {
        let (mut sum, mut constant) = (Sum::default(), 0);
        self.expand(index, 1, DEPTH, &mut sum, &mut constant);
        sum.0.sort_unstable();
        match self.graph[index].ty.normalize(constant) {
            constant if constant.unsigned_abs() < FURTHEST => (sum, constant),
            _ => (Sum(vec![(Atom::Value(index), 1)]), 0),
        }
    }

    fn expand(&self, value: Value, factor: i64, depth: u32, sum: &mut Sum, constant: &mut i64) {
        let value = self.resolve(value);
        let node = &self.graph[value];
        let right = node.args.get(1).and_then(|&arg| self.graph.as_constant(arg));
        let scales = match (node.op, right) {
            (Op::Const(bits), _) => return *constant = constant.wrapping_add(factor.wrapping_mul(bits)),
            _ if depth == 0 => return sum.0.push((Atom::Value(value), factor)),
            (Op::Binary(BinaryOp::Add), _) => &[1, 1][..],
            (Op::Binary(BinaryOp::Sub), _) => &[1, -1],
            (Op::Binary(BinaryOp::Mul), Some(by)) => &[by],
            (Op::Binary(BinaryOp::Shl), Some(count)) => &[1 << (count as u32 % node.ty.bits())],
            _ if self.is_widening(value) && self.step(value).is_some_and(|step| step != 0) => {
                let (inner, own) = self.form(node.args[0]);
                *constant = constant.wrapping_add(factor.wrapping_mul(own));
                return sum.0.push((Atom::Widened(inner), factor));
            }
            _ => return sum.0.push((Atom::Value(value), factor)),
        };
        for (&arg, &scale) in node.args.iter().zip(scales) {
            self.expand(arg, factor.wrapping_mul(scale), depth - 1, sum, constant);
        }
    }
}
