//! Both sides of a call that passes values [by their parts](crate::convention).

use super::Builder;
use super::control::{Join, RARE};
use crate::abi::MethodId;
use crate::convention::{Convention, result_registers};
use crate::flat::ValueType;
use crate::ir::{Cond, Op, RefType, Resume, Type, Value};
use crate::runtime::{Feature, Reason};

impl Builder<'_> {
    /// The callee's convention, if passing by parts may save an object here.
    pub(super) fn worthwhile_convention(&self, method: MethodId, args: &[Value]) -> Option<&'static Convention> {
        let may_have_values = self.may_inline && self.runtime.absence(Feature::ValueClasses).is_none();
        let convention = may_have_values.then(|| self.runtime.convention(method))??;
        let is_packed = |(&arg, value): (&Value, &Option<_>)| {
            value.is_some() && matches!(self.e.graph[arg].op, Op::Pack(_) | Op::Phi)
        };
        let is_worthwhile = convention.result.is_some() || args.iter().zip(&convention.arguments).any(is_packed);
        (is_worthwhile && args.len() == convention.arguments.len()).then_some(convention)
    }

    /// Goes on where two operands differ, and adds the other path to `same`.
    fn unless_equal(&mut self, a: Value, b: Value, same: &mut Join) -> Option<()> {
        let different = self.fork(Cond::Eq, a, b, RARE);
        self.arrive(same, Value::NONE);
        self.resume(different).then_some(())
    }

    /// Makes the call by parts, or else adds the path to `ordinary`.
    fn pass_parts(
        &mut self,
        method: MethodId,
        convention: &Convention,
        args: &[Value],
        result: Type,
        ordinary: &mut Join,
    ) -> Option<Value> {
        let (null, mut operands) = (self.e.graph.null(), vec![Value::NONE]);
        for (&arg, value) in args.iter().zip(&convention.arguments) {
            let Some(value) = value else {
                operands.push(self.boxed(arg));
                continue;
            };
            self.unless_equal(arg, null, ordinary)?;
            operands.extend(self.parts(arg, value));
        }
        let none = self.int(0);
        operands[0] = self.e.append(Op::PartsEntry(method), Type::I32, &[]);
        self.unless_equal(operands[0], none, ordinary)?;
        let call = self.call_node(
            Op::CallByParts(convention.result.map(|value| value.class)),
            result,
            &operands,
            Resume::During,
        );
        Some(if result == Type::Void { Value::NONE } else { call })
    }

    pub(super) fn call_by_parts(
        &mut self,
        method: MethodId,
        convention: &Convention,
        args: &[Value],
        result: Type,
    ) -> Option<Value> {
        let [mut ordinary, mut plain, mut packed] = Default::default();
        if let Some(returned) = self.pass_parts(method, convention, args, result, &mut ordinary) {
            if let Some(of) = convention.result.filter(|_| result == Type::Ref) {
                let registers = result_registers(self.target, of.types()).expect("few parts");
                let parts: Vec<_> =
                    of.types().zip(registers).map(|(ty, at)| self.e.append(Op::Returned(at), ty, &[])).collect();
                let mirror = self.mirror(of.class);
                let reference = self.fork(Cond::Eq, returned, mirror, 0.99);
                let value = self.pack_result(of, &parts);
                self.arrive(&mut packed, value);
                self.resume(reference);
            }
            self.arrive(&mut plain, returned);
        }
        if self.join(ordinary).is_some() {
            let returned = self.call_out_of_line(method, args, result);
            self.arrive(&mut plain, returned);
        }
        let returned = self.join(plain)?;
        let Some(of) = convention.result.filter(|_| result == Type::Ref) else { return Some(returned) };
        self.unpack_result(returned, of, &mut packed);
        let value = self.join(packed)?;
        self.e.learn_type(value, RefType { non_null: false, ..RefType::instance_of(of.class) });
        Some(value)
    }

    fn pack_result(&mut self, of: &ValueType, parts: &[Value]) -> Value {
        let value = self.pack(of, parts);
        self.after_instruction(Some(value), |this| this.boxed(value));
        value
    }

    /// Gives `join` a result that came as a reference, as its parts, so that all paths agree.
    fn unpack_result(&mut self, returned: Value, of: &ValueType, join: &mut Join) {
        let (null, trap) = (self.e.graph.null(), self.trap(Reason::Null));
        if self.may_assume(Reason::Null) {
            let guard = |this: &mut Self| {
                this.append_with_state(Op::Guard(Cond::Ne, trap), Type::Void, &[returned, null], Resume::Before)
            };
            self.after_instruction(Some(returned), guard);
        } else {
            let present = self.fork(Cond::Eq, returned, null, 0.5);
            self.arrive(join, null);
            self.resume(present);
        }
        let parts = self.parts(returned, of);
        let value = self.pack_result(of, &parts);
        self.arrive(join, value);
    }

    /// Returns from the compiled method.
    pub(super) fn return_value(&mut self, value: Value) {
        let is_packed = matches!(self.e.graph[value].op, Op::Pack(_) | Op::Phi);
        let Some(of) = self.convention.and_then(|convention| convention.result).filter(|_| is_packed) else {
            self.stop(Op::Return, &[value]);
            return;
        };
        let (null, mut absent) = (self.e.graph.null(), Join::default());
        if self.unless_equal(value, null, &mut absent).is_some() {
            let operands = [vec![self.mirror(of.class)], self.parts(value, of)].concat();
            self.stop(Op::Return, &operands);
        }
        if self.join(absent).is_some() {
            self.stop(Op::Return, &[null]);
        }
    }
}
