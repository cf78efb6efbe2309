//! What the tests passed so far say of values: ranges, relations between pairs, and the classes of objects.

use vela_classfile::BasicType;

use super::editor::{Editor, Scoped};
use crate::abi::ClassId;
use crate::ir::{BinaryOp, Cond, Op, RefType, Type, UnaryOp, Value};

/// The signed values from `low` to `high` inclusive.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Range {
    pub low: i64,
    pub high: i64,
}

impl Range {
    fn new(low: impl Into<i64>, high: impl Into<i64>) -> Range {
        Range { low: low.into(), high: high.into() }
    }

    fn of(ty: Type) -> Range {
        if ty == Type::I32 { Range::new(i32::MIN, i32::MAX) } else { Range::new(i64::MIN, i64::MAX) }
    }

    fn stored_as(ty: BasicType) -> Range {
        match ty {
            BasicType::Boolean => Range::new(0, 1),
            BasicType::Byte => Range::new(i8::MIN, i8::MAX),
            BasicType::Char => Range::new(0, u16::MAX),
            BasicType::Short => Range::new(i16::MIN, i16::MAX),
            _ => Range::of(Type::of(ty)),
        }
    }

    pub fn within(self, low: impl Into<i64>, high: impl Into<i64>) -> bool {
        self.low >= low.into() && self.high <= high.into()
    }

    fn meet(self, other: Range) -> Range {
        Range::new(self.low.max(other.low), self.high.min(other.high))
    }

    fn join(self, other: Range) -> Range {
        Range::new(self.low.min(other.low), self.high.max(other.high))
    }
}

/// A set of the five ways in which two integers can be ordered, signed and unsigned.
type Orders = u8;
const EQUAL: Orders = 1;
const LESS_BELOW: Orders = 2;
const LESS_ABOVE: Orders = 4;
const GREATER_BELOW: Orders = 8;
const GREATER_ABOVE: Orders = 16;
const LESS: Orders = LESS_BELOW | LESS_ABOVE;
const GREATER: Orders = GREATER_BELOW | GREATER_ABOVE;
const ANY: Orders = EQUAL | LESS | GREATER;

fn orders(cond: Cond) -> Option<Orders> {
    Some(match cond {
        Cond::Eq => EQUAL,
        Cond::Lt => LESS,
        Cond::Gt => GREATER,
        Cond::Below => LESS_BELOW | GREATER_BELOW,
        Cond::Above => LESS_ABOVE | GREATER_ABOVE,
        Cond::Ne | Cond::Ge | Cond::Le | Cond::AboveEq | Cond::BelowEq => ANY & !orders(cond.negate(Type::I32))?,
        _ => return None,
    })
}

fn orders_between(a: Range, b: Range) -> Orders {
    let only_if = |possible: bool, orders: Orders| if possible { orders } else { 0 };
    let same_sign = a.high >= 0 && b.high >= 0 || a.low < 0 && b.low < 0;
    only_if(a.low <= b.high && b.low <= a.high, EQUAL)
        | only_if(same_sign && a.low < b.high, LESS_BELOW)
        | only_if(same_sign && a.high > b.low, GREATER_ABOVE)
        | only_if(a.low < 0 && b.high >= 0, LESS_ABOVE)
        | only_if(a.high >= 0 && b.low < 0, GREATER_BELOW)
}

/// The test with the older value first.
fn oriented(cond: Cond, a: Value, b: Value) -> Option<((Value, Value), Orders)> {
    if a <= b { Some(((a, b), orders(cond)?)) } else { Some(((b, a), orders(cond.mirror()?)?)) }
}

#[derive(Default)]
pub struct Facts {
    ranges: Scoped<Value, Range>,
    relations: Scoped<(Value, Value), Orders>,
    types: Scoped<Value, RefType>,
}

impl Editor<'_> {
    /// Notes that a test holds from here on.
    pub fn learn(&mut self, cond: Cond, a: Value, b: Value) {
        let ty = self.graph[a].ty;
        if let (Cond::Eq | Cond::Subtype, Op::ClassOf, Some(class)) = (cond, self.graph[a].op, self.graph.as_class(b)) {
            let exact = cond == Cond::Eq || self.runtime.class(class).is_final;
            return self.learn_type(self.graph[a].args[0], RefType { class: Some(class), exact, non_null: true });
        }
        match (ty, cond, self.graph[b].op) {
            (Type::Ref, Cond::Ne, Op::Const(_)) => return self.learn_type(a, RefType::NON_NULL),
            (Type::Ref, Cond::Eq, Op::Object(_)) => self.learn_type(a, self.graph[b].known),
            (Type::I32 | Type::I64, ..) => {
                self.learn_bound(cond, a, b);
                if let Some(mirror) = cond.mirror() {
                    self.learn_bound(mirror, b, a);
                }
            }
            _ => {}
        }
        if let Some((pair, orders)) = oriented(cond, a, b).filter(|_| !ty.is_float()) {
            self.facts.relations.insert(pair, self.block, orders);
        }
    }

    fn learn_bound(&mut self, cond: Cond, a: Value, b: Value) {
        if self.graph[a].op.is_constant() {
            return;
        }
        let (old, bound) = (self.range(a), self.range(b));
        let (under, over) = (bound.high.saturating_sub(1), bound.low.saturating_add(1));
        let new = old.meet(match cond {
            Cond::Eq => bound,
            Cond::Ne if bound == Range::new(old.low, old.low) => Range::new(over, old.high),
            Cond::Ne if bound == Range::new(old.high, old.high) => Range::new(old.low, under),
            Cond::Lt => Range::new(old.low, under),
            Cond::Le => Range::new(old.low, bound.high),
            Cond::Gt => Range::new(over, old.high),
            Cond::Ge => Range::new(bound.low, old.high),
            Cond::Below if bound.low >= 0 => Range::new(0, under),
            Cond::BelowEq if bound.low >= 0 => Range::new(0, bound.high),
            _ => old,
        });
        if new != old && new.low <= new.high {
            self.facts.ranges.insert(a, self.block, new);
        }
    }

    pub fn learn_type(&mut self, object: Value, fact: RefType) {
        self.facts.types.insert(object, self.block, fact);
    }

    /// Whether a test holds here, if the facts say.
    pub fn implies(&self, cond: Cond, a: Value, b: Value) -> Option<bool> {
        let ty = self.graph[a].ty;
        let mut possible = match ty {
            Type::F32 | Type::F64 => return None,
            _ if a == b => EQUAL,
            Type::Ref if self.are_distinct(a, b) => LESS | GREATER,
            Type::Ref => ANY,
            _ => orders_between(self.range(a), self.range(b)),
        };
        let (pair, _) = oriented(cond, a, b)?;
        for known in self.facts.relations.get(&pair, &self.dominators, self.block) {
            let reversed = known & EQUAL | (known & !EQUAL).reverse_bits() >> 2;
            possible &= if pair.0 == a { known } else { reversed };
        }
        let wanted = orders(cond)?;
        if possible & !wanted == 0 { Some(true) } else { (possible & wanted == 0).then_some(false) }
    }

    fn are_distinct(&self, a: Value, b: Value) -> bool {
        let is_fresh = |op| matches!(op, Op::New { .. } | Op::NewArray { .. });
        let is_named = |op| is_fresh(op) || matches!(op, Op::Object(_));
        match (self.graph[a].op, self.graph[b].op) {
            (_, Op::Const(_)) => self.ref_type(a).non_null,
            (Op::Const(_), _) => self.ref_type(b).non_null,
            (x, y) => is_named(x) && is_named(y) || self.is_private(a) || self.is_private(b),
        }
    }

    pub fn range(&self, value: Value) -> Range {
        self.range_within(value, 3)
    }

    fn range_within(&self, value: Value, depth: u32) -> Range {
        if let Some(bits) = self.graph.as_constant(value) {
            return Range::new(bits, bits);
        }
        let whole = Range::of(self.graph[value].ty);
        let own = self.derive_range(value, depth).filter(|range| range.within(whole.low, whole.high)).unwrap_or(whole);
        let learned = self.facts.ranges.get(&value, &self.dominators, self.block).next();
        learned.map(|learned| learned.meet(own)).filter(|range| range.low <= range.high).unwrap_or(own)
    }

    /// The range of the exact result, which may not fit the type.
    fn derive_range(&self, value: Value, depth: u32) -> Option<Range> {
        let node = &self.graph[value];
        let of = |value| depth.checked_sub(1).map(|depth| self.range_within(self.graph.resolve(value), depth));
        let arg = |index: usize| of(node.args[index]);
        Some(match node.op {
            Op::Length => Range::new(0, i32::MAX),
            Op::Load(access) => Range::stored_as(access.ty),
            Op::SameBytes => Range::new(0, 1),
            Op::Compare(_) => Range::new(-1, 1),
            Op::Select(_) => arg(2)?.join(arg(3)?),
            Op::Phi if node.args.len() == 2 && node.args.iter().all(|&arg| self.graph[arg].op.is_constant()) => {
                arg(0)?.join(arg(1)?)
            }
            Op::Unary(UnaryOp::ToByte) => Range::stored_as(BasicType::Byte),
            Op::Unary(UnaryOp::ToShort) => Range::stored_as(BasicType::Short),
            Op::Unary(UnaryOp::ZeroExtend) => Range::new(0, u32::MAX),
            Op::Unary(UnaryOp::Convert) if self.graph[node.args[0]].ty.is_integer() => arg(0)?,
            Op::Unary(UnaryOp::LeadingZeros | UnaryOp::TrailingZeros | UnaryOp::BitCount) => Range::new(0, 64),
            Op::Binary(op) => binary_range(op, node.ty, arg(0)?, arg(1)?)?,
            _ => return None,
        })
    }

    fn types(&self, object: Value) -> impl Iterator<Item = RefType> {
        self.facts.types.get(&object, &self.dominators, self.block).chain([self.graph[object].known])
    }

    /// The most telling of the object's known types.
    pub fn ref_type(&self, object: Value) -> RefType {
        self.types(object).fold(RefType::default(), |best, next| {
            let keep = match (best.class, next.class) {
                (Some(_), Some(_)) if best.exact || next.exact => best.exact,
                (Some(old), Some(new)) => {
                    self.runtime.is_subtype(old, new)
                        || !self.runtime.is_subtype(new, old) && self.runtime.class(new).is_interface
                }
                (old, _) => old.is_some(),
            };
            RefType { non_null: best.non_null || next.non_null, ..if keep { best } else { next } }
        })
    }

    /// Whether the object, unless it is null, is an instance of `class`, if the facts say.
    pub fn is_instance(&self, object: Value, class: ClassId) -> Option<bool> {
        let runtime = self.runtime;
        let is_plain = |class| {
            let info = runtime.class(class);
            !info.is_interface && info.element.is_none()
        };
        self.types(object).find_map(|known| {
            let own = known.class?;
            let excludes = || known.exact || is_plain(own) && is_plain(class) && !runtime.is_subtype(class, own);
            if runtime.is_subtype(own, class) { Some(true) } else { excludes().then_some(false) }
        })
    }
}

fn binary_range(op: BinaryOp, ty: Type, a: Range, b: Range) -> Option<Range> {
    let constant = (b.low == b.high).then_some(b.low);
    let count = constant.map(|count| count as u32 % ty.bits());
    Some(match op {
        BinaryOp::Add => Range::new(a.low.checked_add(b.low)?, a.high.checked_add(b.high)?),
        BinaryOp::Sub => Range::new(a.low.checked_sub(b.high)?, a.high.checked_sub(b.low)?),
        BinaryOp::Mul if a.low >= 0 && b.low >= 0 => Range::new(a.low.checked_mul(b.low)?, a.high.checked_mul(b.high)?),
        BinaryOp::Div if b.low > 0 => Range::new(a.low / constant?, a.high / constant?),
        BinaryOp::Rem if b.low > 0 => Range::new(if a.low >= 0 { 0 } else { 1 - b.high }, b.high - 1),
        BinaryOp::And => Range::new(0, [a, b].iter().filter(|range| range.low >= 0).map(|range| range.high).min()?),
        BinaryOp::Or | BinaryOp::Xor if a.low >= 0 && b.low >= 0 => {
            Range::new(0, (u64::MAX >> (a.high | b.high | 1).leading_zeros()) as i64)
        }
        BinaryOp::Shl if a.low >= 0 && count? < 32 => {
            Range::new(a.low.checked_mul(1 << count?)?, a.high.checked_mul(1 << count?)?)
        }
        BinaryOp::Shr | BinaryOp::Ushr if a.low >= 0 && count.is_none() => Range::new(0, a.high),
        BinaryOp::Ushr if a.low < 0 && count? > 0 => Range::new(0, (ty.unsigned(-1) >> count?) as i64),
        BinaryOp::Shr | BinaryOp::Ushr => Range::new(a.low >> count?, a.high >> count?),
        BinaryOp::Min => Range::new(a.low.min(b.low), a.high.min(b.high)),
        BinaryOp::Max => Range::new(a.low.max(b.low), a.high.max(b.high)),
        _ => return None,
    })
}
