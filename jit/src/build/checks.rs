//! Guards, and the checks that instructions make. A check is a guard until it has failed, and then a branch to a throw.
//!
//! Each returns `None` if control cannot go on, so that callers can use `?`.

use std::mem::offset_of;

use vela_classfile::BasicType;

use super::Builder;
use super::control::{Join, RARE};
use crate::abi::{ClassHeader, ClassId, RuntimeCall};
use crate::ir::{Access, BinaryOp, Cond, Op, Order, RefType, Resume, Type, Value};
use crate::opt::fold::{Decision, decide};
use crate::runtime::{KnownClass, Reason, TypeProfile};

/// One in so many of the guards for stress fails. It is prime, so that it does not fall in step with a loop.
const STRESS_PERIOD: i32 = 211;

impl Builder<'_> {
    pub(super) fn reachable(&self) -> Option<()> {
        self.is_reachable().then_some(())
    }

    /// Leaves the current instruction to the interpreter.
    pub(super) fn deoptimize(&mut self, reason: Reason) {
        let exit = self.stop(Op::Deoptimize(self.trap(reason)), &[]);
        self.e.graph[exit].state = self.state(Resume::Before);
    }

    /// Deoptimizes if the current instruction has not been resolved.
    pub(super) fn resolved<T>(&mut self, resolution: Option<T>) -> Option<T> {
        if resolution.is_none() {
            self.deoptimize(Reason::Unresolved);
        }
        resolution
    }

    pub(super) fn guard(&mut self, cond: Cond, a: Value, b: Value, reason: Reason) -> Option<()> {
        match decide(&mut self.e, cond, a, b) {
            Decision::Known(true) => {}
            Decision::Known(false) => self.deoptimize(reason),
            Decision::Test(cond, a, b) => {
                self.append_with_state(Op::Guard(cond, self.trap(reason)), Type::Void, &[a, b], Resume::Before);
                self.e.learn(cond, a, b);
            }
        }
        self.reachable()
    }

    /// Before some instructions, chosen at random, adds a guard that fails now and then.
    pub(super) fn stress(&mut self) {
        let Some(stress) = &mut self.stress else { return };
        stress.seed = stress.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let (random, address) = (stress.seed >> 32, stress.counter);
        if random.is_multiple_of(16) {
            let access = Access::immutable(BasicType::Int, 0).ordered(Order::Opaque);
            let (address, period) = (self.int(address as i32), self.int(STRESS_PERIOD));
            let count = self.e.append(Op::Load(access), Type::I32, &[address]);
            let next = self.e.with_constant(BinaryOp::Add, count, 1);
            self.e.append(Op::Store(access), Type::Void, &[address, next]);
            let (phase, zero) = (self.e.binary(BinaryOp::Rem, next, period), self.int(0));
            self.guard(Cond::Ne, phase, zero, Reason::Stress);
        }
    }

    /// Throws by a runtime call unless the test holds.
    pub(super) fn check(
        &mut self,
        test: (Cond, Value, Value),
        reason: Reason,
        throw: RuntimeCall,
        args: &[Value],
    ) -> Option<()> {
        let (cond, a, b) = test;
        if self.may_assume(reason) {
            return self.guard(cond, a, b, reason);
        }
        let failed = self.fork(cond, a, b, 1.0 - RARE);
        let passed = self.suspend();
        if self.resume(failed) {
            self.throw_by(throw, args);
        }
        self.resume(passed).then_some(())
    }

    pub(super) fn check_not_null(&mut self, object: Value) -> Option<()> {
        if self.e.ref_type(object).non_null {
            return Some(());
        }
        let null = self.e.graph.null();
        self.check((Cond::Ne, object, null), Reason::Null, RuntimeCall::ThrowNullPointer, &[])
    }

    pub(super) fn length(&mut self, array: Value) -> Value {
        self.e.compute(Op::Length, Type::I32, &[array])
    }

    pub(super) fn class_of(&mut self, object: Value) -> Value {
        self.e.compute(Op::ClassOf, Type::I32, &[object])
    }

    pub(super) fn check_index(&mut self, array: Value, index: Value) -> Option<()> {
        self.check_not_null(array)?;
        let length = self.length(array);
        self.check((Cond::Below, index, length), Reason::Bounds, RuntimeCall::ThrowArrayIndex, &[index, length])
    }

    pub(super) fn type_profile(&self) -> Option<TypeProfile> {
        let scope = self.scope();
        self.runtime.type_profile(scope.info.id, scope.bci).filter(|_| !scope.info.is_shared_adapter)
    }

    /// Narrows the object to what the profile has seen. Goes on where it is not null, and adds any null to `join`.
    fn speculate_on(&mut self, object: Value, join: &mut Join, if_null: Value) -> Option<()> {
        if self.ask_callers(object) {
            return Some(());
        }
        let profile = self.type_profile().filter(|profile| !profile.classes.is_empty());
        let null = self.e.graph.null();
        if profile.as_ref().is_some_and(|profile| !profile.saw_null) && self.may_assume(Reason::Null) {
            self.guard(Cond::Ne, object, null, Reason::Null)?;
        } else {
            let present = self.fork(Cond::Eq, object, null, 0.1);
            self.arrive(join, if_null);
            self.resume(present).then_some(())?;
        }
        if let Some(seen) = profile.and_then(|profile| profile.sole_class())
            && self.may_assume(Reason::Class)
            && self.e.is_instance(object, seen).is_none()
        {
            let (class, seen) = (self.class_of(object), self.e.graph.class(seen));
            self.guard(Cond::Eq, class, seen, Reason::Class)?;
        }
        Some(())
    }

    /// A `checkcast` if `reason` is [`Reason::Cast`], and else a guard.
    pub(super) fn cast(&mut self, object: Value, class: ClassId, reason: Reason) -> Option<()> {
        let is_null = self.e.graph.as_constant(object).is_some();
        if is_null
            || class == self.runtime.known_class(KnownClass::Object)
            || self.e.is_instance(object, class) == Some(true)
        {
            return Some(());
        }
        let mut join = Join::default();
        if self.speculate_on(object, &mut join, Value::NONE).is_some() {
            let (own, wanted) = (self.class_of(object), self.e.graph.class(class));
            let _ = match reason {
                Reason::Cast => {
                    self.check((Cond::Subtype, own, wanted), reason, RuntimeCall::ThrowClassCast, &[own, wanted])
                }
                _ => self.guard(Cond::Subtype, own, wanted, reason),
            };
            self.arrive(&mut join, Value::NONE);
        }
        self.join(join)?;
        self.e.learn_type(
            object,
            RefType { class: Some(class), exact: self.runtime.class(class).is_final, non_null: false },
        );
        Some(())
    }

    pub(super) fn boolean(&mut self, cond: Cond, a: Value, b: Value) -> Value {
        let (one, zero) = (self.int(1), self.int(0));
        self.e.compute(Op::Select(cond), Type::I32, &[a, b, one, zero])
    }

    /// `class` is a class id, which need not be constant.
    pub(super) fn instance_of(&mut self, object: Value, class: Value) -> Option<Value> {
        let zero = self.int(0);
        match self.e.graph.as_class(class).and_then(|class| self.e.is_instance(object, class)) {
            Some(false) => return Some(zero),
            Some(true) => {
                let null = self.e.graph.null();
                return Some(self.boolean(Cond::Ne, object, null));
            }
            None => {}
        }
        let mut join = Join::default();
        if self.speculate_on(object, &mut join, zero).is_some() {
            let own = self.class_of(object);
            let result = self.boolean(Cond::Subtype, own, class);
            self.arrive(&mut join, result);
        }
        self.join(join)
    }

    /// A 32-bit field of a class's metadata.
    pub(super) fn class_field(&mut self, class: Value, offset: usize) -> Value {
        self.e.compute(Op::Load(Access::immutable(BasicType::Int, offset)), Type::I32, &[class])
    }

    /// The check of `aastore`.
    pub(super) fn check_store(&mut self, array: Value, value: Value) -> Option<()> {
        let node = &self.e.graph[value];
        let is_own_element =
            matches!(node.op, Op::Load(at) if at.is_plain()) && node.args.len() == 2 && node.args[0] == array;
        if is_own_element || self.e.graph.as_constant(value).is_some() {
            return Some(());
        }
        let class = self.class_of(array);
        if let Some(seen) = self.type_profile().and_then(|profile| profile.sole_class())
            && self.may_assume(Reason::Class)
            && self.e.graph.as_class(class).is_none()
        {
            let seen = self.e.graph.class(seen);
            self.guard(Cond::Eq, class, seen, Reason::Class)?;
        }
        let class = self.class_of(array);
        let element = match self.e.graph.as_class(class).and_then(|class| self.runtime.class(class).element?.1) {
            Some(element) if element == self.runtime.known_class(KnownClass::Object) => return Some(()),
            Some(element) if self.e.is_instance(value, element) == Some(true) => return Some(()),
            Some(element) => self.e.graph.class(element),
            None => self.class_field(class, offset_of!(ClassHeader, element)),
        };
        let (mut join, null) = (Join::default(), self.e.graph.null());
        let absent = self.fork(Cond::Ne, value, null, 0.9);
        if self.is_reachable() {
            let own = self.class_of(value);
            let _ = self.check((Cond::Subtype, own, element), Reason::Cast, RuntimeCall::ThrowArrayStore, &[own]);
            self.arrive(&mut join, Value::NONE);
        }
        self.resume(absent);
        self.arrive(&mut join, Value::NONE);
        self.join(join).map(drop)
    }
}
