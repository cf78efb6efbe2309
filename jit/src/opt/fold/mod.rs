//! Rules that simplify a node as it is built. A rule keeps the type and only simplifies, so folding ends.
//!
//! Constants move right first, so no rule needs a mirror. Multiplying and dividing by a constant stay whole until
//! lowering, for the vectorizer's sake.

pub mod evaluate;
mod integer;
mod test;

pub use test::{Decision, decide, mirrored_class};

use super::editor::Editor;
use crate::ir::{Args, BinaryOp, Cond, Op, Type, Value};

/// A simpler value with the same result, if there is one. If not, the operation may be left in a canonical form.
pub fn simplify(e: &mut Editor, op: &mut Op, ty: Type, args: &mut Args) -> Option<Value> {
    let constant = |e: &Editor, value| e.graph.as_constant(value);
    match *op {
        Op::Binary(binary) => {
            let rank = |value: Value| (constant(e, value).is_some(), value);
            // The hardware picks a NaN's payload by operand order, so floats stay as they are.
            if binary.is_commutative() && ty.is_integer() && rank(args[0]) > rank(args[1]) {
                args.swap(0, 1);
            }
            match (constant(e, args[0]), constant(e, args[1])) {
                (Some(a), Some(b)) => evaluate::binary(binary, ty, a, b).map(|bits| e.graph.constant(ty, bits)),
                _ if ty.is_integer() => integer::binary(e, binary, ty, args[0], args[1]),
                (_, Some(b)) if binary == BinaryOp::Div => {
                    evaluate::exact_reciprocal(ty, b).map(|bits| e.with_constant(BinaryOp::Mul, args[0], bits))
                }
                _ => None,
            }
        }
        Op::Unary(unary) => match constant(e, args[0]) {
            Some(a) => evaluate::unary(unary, e.graph[args[0]].ty, ty, a).map(|bits| e.graph.constant(ty, bits)),
            None => integer::unary(e, unary, ty, args[0]),
        },
        Op::Compare(unordered) => {
            let (a, b, of) = (constant(e, args[0])?, constant(e, args[1])?, e.graph[args[0]].ty);
            let outcomes = [(Cond::Lt, -1), (Cond::Eq, 0), (Cond::Gt, 1)];
            let found = outcomes.into_iter().find(|&(cond, _)| evaluate::test(cond, of, a, b));
            Some(e.graph.int(found.map_or(unordered.into(), |(_, result)| result)))
        }
        Op::Select(_) if args[2] == args[3] => Some(args[2]),
        Op::Select(cond) => match decide(e, cond, args[0], args[1]) {
            Decision::Known(holds) => Some(args[if holds { 2 } else { 3 }]),
            Decision::Test(cond, a, b) => {
                (*op, args[0], args[1]) = (Op::Select(cond), a, b);
                integer::select(e, cond, ty, args)
            }
        },
        Op::ClassOf => match e.graph[args[0]].op {
            Op::NewArray { .. } => Some(e.graph[args[0]].args[0]),
            _ => e.ref_type(args[0]).exact_class().map(|class| e.graph.class(class)),
        },
        Op::Length => match e.graph[args[0]].op {
            Op::NewArray { .. } => Some(e.graph[args[0]].args[1]),
            Op::Object(root) if e.runtime.class(e.runtime.class_of(root)).element.is_some() => {
                Some(e.graph.int(e.runtime.array_length(root)))
            }
            _ => None,
        },
        _ => None,
    }
}
