//! Values as their parts, and what their lack of identity changes: comparison and locking.

use vela_classfile::BasicType;

use vela_gc::layout::class;

use super::Builder;
use super::control::{Join, RARE};
use crate::abi::RuntimeCall;
use crate::flat::{Part, ValueType};
use crate::ir::{Access, BinaryOp, Cond, Op, RefType, Resume, Type, UnaryOp, Value};
use crate::runtime::{Feature, FieldInfo, KnownClass, Leaf, Reason};

/// A value of more parts than this is left in its object, and its flat storage to the runtime.
pub const MOST_PARTS: usize = 48;

fn field_of(part: &Part) -> FieldInfo {
    FieldInfo {
        holder: part.holder,
        offset: part.offset,
        ty: part.ty,
        class: None,
        is_volatile: false,
        is_final: true,
        is_trusted: true,
        is_stable: false,
        is_referent: false,
        is_call_site_target: false,
        layout: None,
        name: 0,
    }
}

impl Builder<'_> {
    /// Whether the code may go without tests for a feature. If so, it now relies on that.
    pub(super) fn lacks(&mut self, feature: Feature) -> bool {
        self.runtime.absence(feature).map(|absence| absence.open(&mut self.assumptions)).is_some()
    }

    pub(super) fn may_be_value(&mut self, object: Value) -> bool {
        let known = self.e.ref_type(object);
        let allows =
            |info: crate::runtime::ClassInfo| if known.exact { info.value.is_some() } else { info.may_be_value };
        self.e.graph.as_constant(object).is_none()
            && known.class.is_none_or(|class| allows(self.runtime.class(class)))
            && !self.lacks(Feature::ValueClasses)
    }

    /// The class of a reference that is null or a value of one class, of few parts.
    pub(super) fn value_type(&self, object: Value) -> Option<&'static ValueType> {
        self.runtime.class(self.e.ref_type(object).class?).value.filter(|value| value.parts.len() <= MOST_PARTS)
    }

    /// A [bit](class) of an object's class word, which is 0 for null.
    pub(super) fn class_bit(&mut self, mut object: Value, bit: u32) -> Value {
        if !self.e.ref_type(object).non_null {
            let (null, plain) = (self.e.graph.null(), self.mirror(self.runtime.known_class(KnownClass::Object)));
            object = self.e.compute(Op::Select(Cond::Eq), Type::Ref, &[object, null, plain, object]);
        }
        let class = self.class_of(object);
        self.e.with_constant(BinaryOp::And, class, bit.into())
    }

    /// The part that `Unsafe` reads, if `base` is known to be a value.
    pub(super) fn part_at(&mut self, base: Value, offset: Value, ty: BasicType) -> Option<Value> {
        let offset = self.e.graph.as_constant(offset).filter(|_| self.e.ref_type(base).non_null)?;
        let part = self.value_type(base)?.parts.iter().find(|part| (part.offset.into(), part.ty) == (offset, ty))?;
        Some(self.load_field(base, &field_of(part), false))
    }

    /// The parts of a value that is not null.
    pub(super) fn parts(&mut self, value: Value, of: &ValueType) -> Vec<Value> {
        of.parts.iter().map(|part| self.load_field(value, &field_of(part), false)).collect()
    }

    /// A value with no object. The caller follows it with [`Builder::boxed`].
    pub(super) fn pack(&mut self, of: &ValueType, parts: &[Value]) -> Value {
        let accesses: Vec<Access> = of.parts.iter().map(|part| self.field_access(&field_of(part))).collect();
        self.e.graph.packed.insert(of.class, (of.bytes, accesses));
        let value = self.e.append(Op::Pack(of.class), Type::Ref, parts);
        self.e.graph[value].known = RefType::instance_of(of.class);
        for (part, &content) in of.parts.iter().zip(parts) {
            self.finals.insert((value, part.offset), self.e.block, content);
        }
        value
    }

    /// An operand as it must be to leave this code. The current instruction has had no effect yet.
    pub(super) fn boxed(&mut self, value: Value) -> Value {
        let may_be_packed = match self.e.graph[value].op {
            Op::Pack(_) => true,
            Op::Phi => self.ty(value) == Type::Ref && self.runtime.absence(Feature::ValueClasses).is_none(),
            _ => false,
        };
        if !may_be_packed {
            return value;
        }
        let boxed = self.append_with_state(Op::Boxed, Type::Ref, &[value], Resume::Before);
        self.e.graph[boxed].known = self.e.ref_type(value);
        boxed
    }

    /// Follows a constructor's call. If that was inlined and has made a value, the frame goes on with its parts.
    pub(super) fn finish_construction(&mut self, object: Value) {
        let graph = &self.e.graph;
        let is_made_here = matches!(graph[object].op, Op::New { .. })
            && graph.frames(graph[object].state).count() == self.scopes.len();
        let Some(of) = is_made_here.then(|| self.value_type(object)).flatten() else { return };
        if !of.parts.iter().all(|part| self.written_once.contains_key(&(object, part.offset))) {
            return;
        }
        let parts = self.parts(object, of);
        let value = self.pack(of, &parts);
        self.scope_mut().frame.slots_mut().filter(|slot| **slot == object).for_each(|slot| *slot = value);
        self.after_instruction(None, |this| this.boxed(value));
    }

    /// Two operands whose bits are equal exactly if the references are the same, as `==` means it.
    pub(super) fn sameness(&mut self, a: Value, b: Value) -> Option<(Value, Value)> {
        let is_null = |value| self.e.graph.as_constant(value).is_some();
        if a == b || is_null(a) || is_null(b) || !self.may_be_value(a) || !self.may_be_value(b) {
            return Some((a, b));
        }
        let same = match self.value_type(a).map(|of| (a, b, of)).or(self.value_type(b).map(|of| (b, a, of))) {
            Some((typed, other, of)) => self.same_parts(typed, other, of)?,
            None if self.may_assume(Reason::Identity) => {
                // The older operand is the likelier to be invariant.
                let (bit, zero) = (self.class_bit(a.min(b), class::VALUE), self.int(0));
                return self.guard(Cond::Eq, bit, zero, Reason::Identity).map(|()| (a, b));
            }
            None => self.same_objects(a, b)?,
        };
        Some((same, self.int(1)))
    }

    /// Where the test holds, gives `outcome` to `join`. Goes on where it fails.
    fn decide_if(
        &mut self,
        (cond, a, b): (Cond, Value, Value),
        chance: f32,
        join: &mut Join,
        outcome: Value,
    ) -> Option<()> {
        let otherwise = self.fork(cond, a, b, chance);
        self.arrive(join, outcome);
        self.resume(otherwise).then_some(())
    }

    /// 1 if any two references are the same, else 0.
    fn same_objects(&mut self, a: Value, b: Value) -> Option<Value> {
        if !self.may_be_value(a) || !self.may_be_value(b) {
            return Some(self.boolean(Cond::Eq, a, b));
        }
        let (mut join, [no, yes], [a, b]) =
            (Join::default(), [0, 1].map(|n| self.int(n)), [a, b].map(|it| self.boxed(it)));
        if self.decide_if((Cond::Eq, a, b), 0.3, &mut join, yes).is_some() {
            let bit = self.class_bit(a, class::VALUE);
            if self.decide_if((Cond::Eq, bit, no), 0.5, &mut join, no).is_some() {
                let same = self.leaf(Leaf::AreSame, None, Type::I32, &[a, b]);
                self.arrive(&mut join, same);
            }
        }
        self.join(join)
    }

    /// The same where `typed` is null or of the given class.
    fn same_parts(&mut self, typed: Value, other: Value, of: &ValueType) -> Option<Value> {
        let (mut join, no, null) = (Join::default(), self.int(0), self.e.graph.null());
        let (class, both_null) = (self.e.graph.class(of.class), self.boolean(Cond::Eq, other, null));
        let mut compare = || {
            self.decide_if((Cond::Eq, typed, null), RARE, &mut join, both_null)?;
            self.decide_if((Cond::Eq, other, null), RARE, &mut join, no)?;
            if self.e.is_instance(other, of.class) != Some(true) {
                let own = self.class_of(other);
                self.decide_if((Cond::Ne, own, class), 0.1, &mut join, no)?;
            }
            let mut differences = self.e.graph.long(0);
            for ((part, a), b) in of.parts.iter().zip(self.parts(typed, of)).zip(self.parts(other, of)) {
                if part.ty == BasicType::Reference {
                    let same = self.same_objects(a, b)?;
                    self.decide_if((Cond::Eq, same, no), 0.5, &mut join, no)?;
                } else {
                    let [a, b] = [a, b].map(|part| self.bits(part));
                    let difference = self.e.binary(BinaryOp::Xor, a, b);
                    let difference = self.widened(difference, Type::I64);
                    differences = self.e.binary(BinaryOp::Or, differences, difference);
                }
            }
            let none = self.e.graph.long(0);
            let same = self.boolean(Cond::Eq, differences, none);
            self.arrive(&mut join, same);
            Some(())
        };
        compare();
        self.join(join)
    }

    /// A primitive as an integer of its width.
    pub(super) fn bits(&mut self, value: Value) -> Value {
        match self.ty(value) {
            Type::F32 => self.e.unary(UnaryOp::Reinterpret, Type::I32, value),
            Type::F64 => self.e.unary(UnaryOp::Reinterpret, Type::I64, value),
            _ => value,
        }
    }

    pub(super) fn widened(&mut self, bits: Value, ty: Type) -> Value {
        if self.ty(bits) == ty { bits } else { self.e.unary(UnaryOp::ZeroExtend, ty, bits) }
    }

    /// Throws if an object, not null, that is about to be locked is a value.
    pub(super) fn check_identity(&mut self, object: Value) -> Option<()> {
        if !self.may_be_value(object) {
            return Some(());
        }
        let (own, bit, zero) = (self.class_of(object), self.class_bit(object, class::VALUE), self.int(0));
        self.check((Cond::Eq, bit, zero), Reason::Identity, RuntimeCall::ThrowLockedValue, &[own])
    }
}
