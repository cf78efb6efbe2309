//! Rules for the tests of branches, guards and selections.

use std::mem::offset_of;

use vela_classfile::BasicType;

use super::evaluate;
use super::integer::{operands, with_constant};
use crate::abi::{ClassHeader, ClassId};
use crate::ir::{Access, BinaryOp, Cond, Op, Type, UnaryOp, Value};
use crate::opt::editor::Editor;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Decision {
    Known(bool),
    /// The simplest test with the same outcome.
    Test(Cond, Value, Value),
}

pub fn decide(e: &mut Editor, cond: Cond, a: Value, b: Value) -> Decision {
    if cond.is_subtype_test() {
        return subtype(e, cond, a, b);
    }
    let ty = e.graph[a].ty;
    if let (Some(a), Some(b)) = (e.graph.as_constant(a), e.graph.as_constant(b)) {
        return Decision::Known(evaluate::test(cond, ty, a, b));
    }
    let rank = |value: Value| (e.graph[value].op.is_constant(), e.graph.as_constant(value).is_some());
    if rank(a) > rank(b) {
        return decide(e, cond.mirror().expect("only subtype tests have no mirror"), b, a);
    }
    if let Some(holds) = e.implies(cond, a, b) {
        return Decision::Known(holds);
    }
    let simpler = match e.graph.as_constant(b) {
        None if ty == Type::Ref => same_class(e, cond, a, b),
        Some(k) if ty.is_integer() => against_constant(e, cond, a, k),
        _ => None,
    };
    simpler.or_else(|| narrowed(e, cond, a, b)).or_else(|| masked(e, cond, a, b)).unwrap_or(Decision::Test(cond, a, b))
}

fn subtype(e: &mut Editor, cond: Cond, class: Value, of: Value) -> Decision {
    let wanted = cond == Cond::Subtype;
    let known = match (e.graph.as_class(class), e.graph.as_class(of)) {
        _ if class == of => Some(true),
        (Some(class), Some(of)) => Some(e.runtime.is_subtype(class, of)),
        (None, Some(of)) if e.graph[class].op == Op::ClassOf => e.is_instance(e.graph[class].args[0], of),
        _ => None,
    };
    match known {
        Some(holds) => Decision::Known(holds == wanted),
        None if e.graph.as_class(of).is_some_and(|of| e.runtime.class(of).is_final) => {
            Decision::Test(if wanted { Cond::Eq } else { Cond::Ne }, class, of)
        }
        None => Decision::Test(cond, class, of),
    }
}

fn against_constant(e: &mut Editor, cond: Cond, a: Value, k: i64) -> Option<Decision> {
    let (ty, args) = (e.graph[a].ty, e.graph[a].args.clone());
    let holds = |value| evaluate::test(cond, ty, value, k);
    let is_equality = matches!(cond, Cond::Eq | Cond::Ne);
    match e.graph[a].op {
        Op::Select(inner) => {
            let (yes, no) = (holds(e.graph.as_constant(args[2])?), holds(e.graph.as_constant(args[3])?));
            let inner = if yes { inner } else { inner.negate(e.graph[args[0]].ty) };
            Some(if yes == no { Decision::Known(yes) } else { decide(e, inner, args[0], args[1]) })
        }
        Op::Compare(unordered) => {
            let if_unordered = e.graph[args[0]].ty.is_float() && holds(unordered.into());
            let direct = match ([-1, 0, 1].map(holds), if_unordered) {
                ([false, true, false], _) => Cond::Eq,
                ([true, false, true], _) => Cond::Ne,
                ([true, false, false], false) => Cond::Lt,
                ([true, true, false], false) => Cond::Le,
                ([false, false, true], false) => Cond::Gt,
                ([false, true, true], false) => Cond::Ge,
                ([true, false, false], true) => Cond::Below,
                ([true, true, false], true) => Cond::BelowEq,
                ([false, false, true], true) => Cond::Above,
                ([false, true, true], true) => Cond::AboveEq,
                ([all, ..], _) => return Some(Decision::Known(all)),
            };
            Some(decide(e, direct, args[0], args[1]))
        }
        Op::Binary(BinaryOp::Sub | BinaryOp::Xor) if is_equality && k == 0 => Some(decide(e, cond, args[0], args[1])),
        Op::Binary(BinaryOp::Rem) if is_equality && k == 0 => {
            let divisor = e.graph.as_constant(args[1]).filter(|&d| d > 0 && (d as u64).is_power_of_two())?;
            let (low, zero) = (e.with_constant(BinaryOp::And, args[0], divisor - 1), e.graph.constant(ty, 0));
            Some(decide(e, cond, low, zero))
        }
        Op::ClassOf if is_equality => {
            let class = ClassId(k as u32);
            let bound = e.ref_type(args[0]);
            let possible = k > 0 && e.runtime.is_subtype(class, bound.class?);
            (bound.exact || !possible)
                .then(|| Decision::Known((bound.exact_class() == Some(class)) == (cond == Cond::Eq)))
        }
        _ => None,
    }
}

/// The id of the class that a mirror stands for, if the mirror was loaded from that, as by `getClass`.
pub fn mirrored_class(e: &Editor, mirror: Value) -> Option<Value> {
    mirror_source(e, mirror).filter(|_| !e.runtime.has_special_arrays())
}

/// The class id from which a mirror was loaded.
fn mirror_source(e: &Editor, mirror: Value) -> Option<Value> {
    let loaded_from = |value: Value, ty, offset| {
        (e.graph[value].op == Op::Load(Access::immutable(ty, offset))).then(|| e.graph[value].args[0])
    };
    loaded_from(loaded_from(mirror, BasicType::Long, 0)?, BasicType::Int, offset_of!(ClassHeader, mirror))
}

/// Compares classes rather than their mirrors.
fn same_class(e: &mut Editor, cond: Cond, a: Value, b: Value) -> Option<Decision> {
    let a = mirror_source(e, a)?;
    let b = match e.graph.as_object(b) {
        Some(mirror) => {
            let is_sole =
                |&class: &ClassId| !e.runtime.has_special_arrays() || e.runtime.class(class).element.is_none();
            e.graph.class(e.runtime.mirrored(mirror).filter(is_sole)?)
        }
        None => mirrored_class(e, b)?,
    };
    Some(decide(e, cond, a, b))
}

/// Compares ints rather than the longs made of them.
fn narrowed(e: &mut Editor, cond: Cond, a: Value, b: Value) -> Option<Decision> {
    let (cond, a) = match (cond, with_constant(e, a, BinaryOp::Add)) {
        (Cond::Lt, Some((greater, -1))) => (Cond::Le, greater),
        (Cond::Ge, Some((greater, -1))) => (Cond::Gt, greater),
        _ => (cond, a),
    };
    let mut narrow = |value: Value| match (e.graph[value].op, e.graph[value].ty) {
        (Op::Unary(UnaryOp::ZeroExtend), Type::I64) => Some(e.graph[value].args[0]).filter(|&x| e.range(x).low >= 0),
        (Op::Unary(UnaryOp::Convert), Type::I64) => {
            Some(e.graph[value].args[0]).filter(|&x| e.graph[x].ty == Type::I32)
        }
        (Op::Const(bits), Type::I64) => i32::try_from(bits).ok().map(|bits| e.graph.int(bits)),
        _ => None,
    };
    let (a, b) = (narrow(a)?, narrow(b)?);
    Some(decide(e, cond, a, b))
}

/// `x & (length - 1)` is in bounds unless the length is 0.
fn masked(e: &mut Editor, cond: Cond, index: Value, length: Value) -> Option<Decision> {
    let (x, y) = operands(e, index, BinaryOp::And).filter(|_| cond == Cond::Below)?;
    let is_mask = |mask| with_constant(e, mask, BinaryOp::Add) == Some((length, -1));
    let applies = (is_mask(x) || is_mask(y)) && e.range(length).low >= 1;
    applies.then_some(Decision::Known(true))
}
