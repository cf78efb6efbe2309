//! The meaning of each instruction.

use vela_classfile::bytecode::{self, Condition, Instruction};
use vela_classfile::flow::{constant_kind, shuffle};
use vela_classfile::{BasicType, Constant as Entry, Kind};

use super::{Builder, type_of};
use crate::abi::RuntimeCall;
use crate::ir::{BinaryOp, Cond, Op, Resume, Type, UnaryOp, Value};
use crate::opt::values::stored_form;
use crate::runtime::{ClassUse, Constant, KnownClass, Leaf, Reason};

fn cond_of(condition: Condition) -> Cond {
    match condition {
        Condition::Eq => Cond::Eq,
        Condition::Ne => Cond::Ne,
        Condition::Lt => Cond::Lt,
        Condition::Ge => Cond::Ge,
        Condition::Gt => Cond::Gt,
        Condition::Le => Cond::Le,
    }
}

fn binary_of(op: bytecode::BinaryOp) -> BinaryOp {
    use BinaryOp::*;
    [Add, Sub, Mul, Div, Rem, Shl, Shr, Ushr, And, Or, Xor][op as usize]
}

impl Builder<'_> {
    pub(super) fn instruction(&mut self, instruction: Instruction) {
        if let Some(result) = self.perform(instruction).filter(|result| result.is_some()) {
            self.push(result);
        }
    }

    /// Returns what to push, [`Value::NONE`] for nothing, or `None` if control does not go on.
    fn perform(&mut self, instruction: Instruction) -> Option<Value> {
        use Instruction::*;
        match instruction {
            Const(kind, bits) => return Some(self.e.graph.constant(type_of(kind), bits)),
            Ldc(index) | Ldc2(index) => return self.load_constant(index),
            Load(_, local) => return Some(self.scope().frame.locals[usize::from(local)]),
            ArrayLoad(ty) => return self.load_element(ty),
            Binary(op, kind) => return self.arithmetic(binary_of(op), kind),
            Negate(kind) => {
                let value = self.pop(kind);
                return Some(self.e.unary(UnaryOp::Neg, type_of(kind), value));
            }
            Convert(from, to) => {
                let value = self.pop(from);
                return Some(match Type::of(to) == type_of(from) {
                    true => stored_form(&mut self.e, to, value),
                    false => self.e.unary(UnaryOp::Convert, Type::of(to), value),
                });
            }
            Compare { kind, unordered } => {
                let (b, a) = (self.pop(kind), self.pop(kind));
                return Some(self.e.compute(Op::Compare(unordered), Type::I32, &[a, b]));
            }
            GetStatic(index) => return self.get_field(index, true),
            GetField(index) => return self.get_field(index, false),
            Invoke(kind, index) => return self.invoke(kind, index),
            New(index) => {
                let class = self.named_class(index, ClassUse::New)?;
                return Some(self.new_instance(class));
            }
            NewPrimitiveArray(ty) => {
                let (length, class) = (self.pop(Kind::Int), self.runtime.known_class(KnownClass::PrimitiveArray(ty)));
                return Some(self.new_array(class, length));
            }
            NewReferenceArray(index) => {
                let class = self.named_class(index, ClassUse::Array)?;
                let length = self.pop(Kind::Int);
                return Some(self.new_array(class, length));
            }
            NewMultiArray(index, dimensions) => return self.new_multi_array(index, dimensions),
            ArrayLength => {
                let array = self.pop(Kind::Reference);
                self.check_not_null(array)?;
                return Some(self.length(array));
            }
            CheckCast(index) => return self.type_test(index, false),
            InstanceOf(index) => return self.type_test(index, true),

            Nop => {}
            Store(kind, local) => {
                let value = self.pop(kind);
                let slots = &mut self.scope_mut().frame.locals[usize::from(local)..];
                slots[kind.slots() as usize - 1] = Value::NONE;
                slots[0] = value;
            }
            Increment(local, step) => {
                let sum =
                    self.e.with_constant(BinaryOp::Add, self.scope().frame.locals[usize::from(local)], step.into());
                self.scope_mut().frame.locals[usize::from(local)] = sum;
            }
            ArrayStore(ty) => self.store_element(ty)?,
            Pop(count) => (0..count).for_each(|_| _ = self.pop_slot()),
            Dup { .. } | Swap => shuffle(&mut self.scope_mut().frame.stack, &instruction),
            IfZero(condition, kind, target) => {
                let (value, zero) = (self.pop(kind), self.e.graph.constant(type_of(kind), 0));
                self.branch(cond_of(condition), value, zero, target);
            }
            IfCompare(condition, kind, target) => {
                let (b, a) = (self.pop(kind), self.pop(kind));
                let (a, b) = if kind == Kind::Reference { self.sameness(a, b)? } else { (a, b) };
                self.branch(cond_of(condition), a, b, target);
            }
            Goto(target) => self.jump(target),
            Jsr(_) | Ret(_) => self.fail("subroutines"),
            Switch(switch) => {
                let key = self.pop(Kind::Int);
                self.switch(switch, key);
            }
            Return(kind) => self.leave(kind),
            PutStatic(index) => self.put_field(index, true)?,
            PutField(index) => self.put_field(index, false)?,
            Throw => {
                let exception = self.pop(Kind::Reference);
                self.check_not_null(exception)?;
                self.dispatch(exception);
            }
            MonitorEnter => self.monitor_enter()?,
            MonitorExit => self.monitor_exit()?,
        }
        Some(Value::NONE)
    }

    pub(super) fn constant(&mut self, ty: Type, constant: Constant) -> Value {
        match constant {
            Constant::Bits(bits) => self.e.graph.constant(ty, bits),
            Constant::Null => self.e.graph.null(),
            Constant::Object(root) => self.object(root),
        }
    }

    fn load_constant(&mut self, index: u16) -> Option<Value> {
        let pool = self.scope().flow.pool;
        let constant = match pool.get(index) {
            Entry::Integer(value) => Constant::Bits(value.into()),
            Entry::Float(bits) => Constant::Bits(bits.into()),
            Entry::Long(value) => Constant::Bits(value),
            Entry::Double(bits) => Constant::Bits(bits as i64),
            _ => self.resolved(self.runtime.constant_at(self.scope().info.id, index))?,
        };
        Some(self.constant(type_of(constant_kind(pool, index)), constant))
    }

    pub(super) fn named_class(&mut self, index: u16, purpose: ClassUse) -> Option<crate::abi::ClassId> {
        self.resolved(self.runtime.class_at(self.scope().info.id, index, purpose))
    }

    fn arithmetic(&mut self, op: BinaryOp, kind: Kind) -> Option<Value> {
        let (b, a) = (self.pop(if op.is_shift() { Kind::Int } else { kind }), self.pop(kind));
        let ty = type_of(kind);
        if op == BinaryOp::Rem && ty.is_float() {
            let leaf = if ty == Type::F32 { Leaf::FloatRemainder } else { Leaf::DoubleRemainder };
            return Some(self.leaf(leaf, None, ty, &[a, b]));
        }
        if matches!(op, BinaryOp::Div | BinaryOp::Rem) && ty.is_integer() {
            let zero = self.e.graph.constant(ty, 0);
            self.check((Cond::Ne, b, zero), Reason::ZeroDivisor, RuntimeCall::ThrowDivisionByZero, &[])?;
        }
        Some(self.e.binary(op, a, b))
    }

    fn type_test(&mut self, index: u16, gives_boolean: bool) -> Option<Value> {
        let object = self.pop(Kind::Reference);
        let Some(class) = self.runtime.class_at(self.scope().info.id, index, ClassUse::Test) else {
            // Null passes without resolving the class.
            let null = self.e.graph.null();
            self.guard(Cond::Eq, object, null, Reason::Unresolved)?;
            return Some(if gives_boolean { self.int(0) } else { null });
        };
        if gives_boolean {
            let class = self.e.graph.class(class);
            return self.instance_of(object, class);
        }
        self.cast(object, class, Reason::Cast).map(|()| object)
    }

    fn monitor_enter(&mut self) -> Option<()> {
        let object = self.pop(Kind::Reference);
        self.check_not_null(object)?;
        self.check_identity(object)?;
        let scope = self.scope_mut();
        scope.frame.locks.push(object);
        scope.move_to(scope.bci);
        self.append_with_state(Op::Lock, Type::Void, &[object], Resume::During);
        Some(())
    }

    fn monitor_exit(&mut self) -> Option<()> {
        let object = self.pop(Kind::Reference);
        let scope = self.scope();
        // With no lock listed, this is one that the frame held before on-stack replacement.
        let is_listed = scope.frame.locks.len() > usize::from(scope.info.is_synchronized);
        match scope.frame.locks.last().filter(|_| is_listed) {
            Some(&newest) if newest == object => {}
            Some(&newest) => self.guard(Cond::Eq, object, newest, Reason::Unreached)?,
            None => self.check_not_null(object)?,
        }
        self.append_with_state(Op::Unlock, Type::Void, &[object], Resume::Before);
        if is_listed {
            self.scope_mut().frame.locks.pop();
        }
        Some(())
    }

    pub(super) fn element_scale(&self, ty: BasicType) -> u8 {
        ty.size_shift().unwrap_or_else(|| self.runtime.barriers().encoding.element_shift())
    }
}
