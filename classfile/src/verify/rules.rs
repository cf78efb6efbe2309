//! What each instruction requires of its operands and of the frame, and what it leaves there (JVMS 4.9, 4.10.1.9).

use super::types::{Frame, Named, Type};
use super::{Checked, Method, reject};
use crate::bytecode::{Instruction, InvokeKind, decode};
use crate::flow::{self, constant_kind};
use crate::{BasicType, Constant, Kind, Signature, access, field_types};

impl<'a> Method<'a, '_> {
    /// The static constraints. After them, the pool's accessors are safe for the instruction's index.
    pub(super) fn check_operands(&self, instruction: &Instruction) -> Checked<()> {
        use Instruction::*;
        let (pool, major) = (&self.file.pool, self.file.major);
        let dimensions = |index| (pool.tag(index) == 7).then(|| Named::class(pool.class_name(index)).dimensions);
        let has_local = |index: u16, kind: Kind| u32::from(index) + kind.slots() <= self.code.max_locals.into();
        let legal = match *instruction {
            Load(kind, index) | Store(kind, index) => has_local(index, kind),
            Increment(index, _) => has_local(index, Kind::Int),
            Jsr(_) | Ret(_) => false,
            Ldc(index) | Ldc2(index) => {
                let loadable = matches!(pool.tag(index), 3..=6 | 8 | 15..=17) || pool.tag(index) == 7 && major >= 49;
                loadable && (constant_kind(pool, index).slots() == 2) == matches!(instruction, Ldc2(_))
            }
            GetStatic(index) | PutStatic(index) | GetField(index) | PutField(index) => {
                pool.tag(index) == 9 && dimensions(pool.member(index).class) == Some(0)
            }
            Invoke(kind, index) => self.is_legal_call(kind, index),
            New(index) => dimensions(index) == Some(0),
            NewReferenceArray(index) => dimensions(index).is_some_and(|dimensions| dimensions < 255),
            NewMultiArray(index, count) => count > 0 && dimensions(index) >= Some(count),
            CheckCast(index) | InstanceOf(index) => dimensions(index).is_some(),
            Switch(switch) => switch.cases().is_sorted_by(|a, b| a.0 < b.0),
            _ => true,
        };
        if !legal {
            reject!("Illegal operand of an instruction");
        }
        Ok(())
    }

    fn is_legal_call(&self, kind: InvokeKind, index: u16) -> bool {
        let (pool, extra) = (&self.file.pool, self.code.bytes.get(self.bci as usize + 3..).unwrap_or_default());
        let legal = match (kind, pool.tag(index)) {
            (InvokeKind::Virtual | InvokeKind::Special | InvokeKind::Static, 10) => true,
            (InvokeKind::Special | InvokeKind::Static, 11) => self.file.major >= 52,
            (InvokeKind::Interface, 11) => {
                u32::from(extra[0]) == Signature::new(pool.name_and_type(index).1, true).slots() && extra[1] == 0
            }
            (InvokeKind::Dynamic, 18) => extra[..2] == [0, 0],
            _ => false,
        };
        legal && {
            let (name, descriptor) = pool.name_and_type(index);
            let fits = descriptor.len() < 128 || Signature::new(descriptor, kind.has_receiver()).slots() <= 255;
            fits && (kind == InvokeKind::Special || !name.starts_with(b"<"))
        }
    }

    fn push(&self, frame: &mut Frame<'a>, pushed: Type<'a>) {
        frame.stack.extend(pushed.slots());
    }

    fn pop_slot(&self, frame: &mut Frame<'a>) -> Checked<Type<'a>> {
        match frame.stack.pop() {
            Some(top) => Ok(top),
            None => reject!("Operand stack underflow"),
        }
    }

    /// Pops a value that is assignable to `wanted`.
    fn pop(&self, frame: &mut Frame<'a>, wanted: Type<'a>) -> Checked<Type<'a>> {
        let whole = !wanted.is_wide() || self.pop_slot(frame)? == Type::Second;
        let found = self.pop_slot(frame)?;
        if !whole || !found.is_assignable_to(wanted, self.classes)? {
            reject!("Bad type on operand stack: {found} is not assignable to {wanted}");
        }
        Ok(found)
    }

    /// Pops a value of `kind`, which for a reference need not be initialized.
    fn pop_kind(&self, frame: &mut Frame<'a>, kind: Kind) -> Checked<Type<'a>> {
        match frame.stack.last() {
            Some(top) if kind == Kind::Reference && top.is_reference() => self.pop_slot(frame),
            _ => self.pop(frame, Type::of_kind(kind)),
        }
    }

    /// Pops an index and an array of `wanted`, and gives the type of its elements.
    fn pop_element(&self, frame: &mut Frame<'a>, wanted: BasicType) -> Checked<Type<'a>> {
        self.pop(frame, Type::Int)?;
        match self.pop_array(frame)? {
            None if wanted == BasicType::Reference => Ok(Type::Null),
            None => Ok(Type::of_kind(wanted.kind().expect("not void"))),
            Some((found, element)) if found == wanted || (found, wanted) == (BasicType::Boolean, BasicType::Byte) => {
                Ok(element)
            }
            Some(_) => reject!("Bad type on operand stack: not an array of {}", wanted.name()),
        }
    }

    /// Pops an array and gives its elements' types, or pops null.
    fn pop_array(&self, frame: &mut Frame<'a>) -> Checked<Option<(BasicType, Type<'a>)>> {
        match self.pop_slot(frame)? {
            Type::Null => Ok(None),
            Type::Reference(named) if named.dimensions > 0 => Ok(named.element()),
            found => reject!("Bad type on operand stack: {found} is not an array"),
        }
    }

    /// Checks that the operand stack can be cut at each depth without splitting a value.
    fn check_cuts(&self, frame: &Frame<'a>, depths: [u8; 2]) -> Checked<()> {
        for depth in depths {
            let Some(start) = frame.stack.len().checked_sub(depth.into()) else { reject!("Operand stack underflow") };
            if frame.stack[start] == Type::Second || frame.stack[start..].contains(&Type::Top) {
                reject!("Bad type on operand stack");
            }
        }
        Ok(())
    }

    /// Moves `frame` past the instruction, and says whether it initialized an object.
    pub(super) fn apply(&self, instruction: &Instruction, frame: &mut Frame<'a>) -> Checked<bool> {
        use Instruction::*;
        let (pool, object) = (&self.file.pool, Type::of_kind(Kind::Reference));
        let named = |index| Named::class(pool.class_name(index));
        let mut initialized = false;
        let pushed = match *instruction {
            Nop | Goto(_) | Jsr(_) | Ret(_) => None,
            Const(Kind::Reference, _) => Some(Type::Null),
            Const(kind, _) => Some(Type::of_kind(kind)),
            Ldc(index) | Ldc2(index) => Some(self.constant_type(index)),
            Load(kind, index) => Some(self.load(frame, kind, index)?),
            Increment(index, _) => self.load(frame, Kind::Int, index).map(|_| None)?,
            Store(kind, index) => self.store(frame, kind, index.into()).map(|()| None)?,
            ArrayLoad(of) => Some(self.pop_element(frame, of)?),
            ArrayStore(of) => {
                self.pop(frame, Type::of_kind(of.kind().expect("not void")))?;
                self.pop_element(frame, of).map(|_| None)?
            }
            Pop(count) => {
                self.check_cuts(frame, [count; 2])?;
                frame.stack.truncate(frame.stack.len() - usize::from(count));
                None
            }
            Dup { .. } | Swap => {
                self.check_cuts(
                    frame,
                    if let Dup { count, under } = *instruction { [count, count + under] } else { [1, 2] },
                )?;
                flow::shuffle(&mut frame.stack, instruction);
                None
            }
            Binary(op, kind) => {
                self.pop_kind(frame, if op.is_shift() { Kind::Int } else { kind })?;
                Some(self.pop_kind(frame, kind)?)
            }
            Negate(kind) => Some(self.pop_kind(frame, kind)?),
            Convert(from, to) => self.pop_kind(frame, from).map(|_| to.kind().map(Type::of_kind))?,
            Compare { kind, .. } => {
                self.pop_kind(frame, kind).and(self.pop_kind(frame, kind)).map(|_| Some(Type::Int))?
            }
            IfCompare(_, kind, _) => self.pop_kind(frame, kind).and(self.pop_kind(frame, kind)).map(|_| None)?,
            IfZero(_, kind, _) => self.pop_kind(frame, kind).map(|_| None)?,
            Switch(_) => self.pop_kind(frame, Kind::Int).map(|_| None)?,
            MonitorEnter | MonitorExit => self.pop_kind(frame, Kind::Reference).map(|_| None)?,
            Return(kind) => self.leave(frame, kind).map(|()| None)?,
            GetStatic(index) => Type::descriptor(pool.member(index).descriptor),
            PutStatic(index) | PutField(index) | GetField(index) => self.access_field(frame, instruction, index)?,
            Invoke(kind, index) => {
                initialized = kind == InvokeKind::Special && pool.name_and_type(index).0 == b"<init>";
                self.call(frame, kind, index, initialized)?
            }
            New(_) => {
                let new = Type::Uninitialized(self.bci as u16);
                if frame.stack.contains(&new) {
                    reject!("Uninitialized object exists on backward branch");
                }
                frame.locals.iter_mut().filter(|local| **local == new).for_each(|local| *local = Type::Top);
                Some(new)
            }
            NewPrimitiveArray(bottom) => {
                self.pop(frame, Type::Int).map(|_| Some(Type::Reference(Named { dimensions: 1, bottom, name: b"" })))?
            }
            NewReferenceArray(index) => {
                self.pop(frame, Type::Int)?;
                Some(Type::Reference(Named { dimensions: named(index).dimensions + 1, ..named(index) }))
            }
            NewMultiArray(index, count) => {
                (0..count).try_for_each(|_| self.pop(frame, Type::Int).map(drop))?;
                Some(Type::Reference(named(index)))
            }
            ArrayLength => self.pop_array(frame).map(|_| Some(Type::Int))?,
            Throw => self.pop(frame, self.caught(0)).map(|_| None)?,
            CheckCast(index) => self.pop(frame, object).map(|_| Some(Type::Reference(named(index))))?,
            InstanceOf(_) => self.pop(frame, object).map(|_| Some(Type::Int))?,
        };
        if let Some(pushed) = pushed {
            self.push(frame, pushed);
        }
        if frame.stack.len() > self.code.max_stack.into() {
            reject!("Operand stack overflow");
        }
        Ok(initialized)
    }

    fn constant_type(&self, index: u16) -> Type<'a> {
        let pool = &self.file.pool;
        match pool.get(index) {
            Constant::String(_) => Type::class(b"java/lang/String"),
            Constant::Class(_) => Type::class(b"java/lang/Class"),
            Constant::MethodType(_) => Type::class(b"java/lang/invoke/MethodType"),
            Constant::MethodHandle { .. } => Type::class(b"java/lang/invoke/MethodHandle"),
            Constant::Dynamic { .. } => Type::descriptor(pool.name_and_type(index).1).expect("not void"),
            _ => Type::of_kind(constant_kind(pool, index)),
        }
    }

    fn load(&self, frame: &Frame<'a>, kind: Kind, index: u16) -> Checked<Type<'a>> {
        let found = frame.local(index.into());
        let matches = if kind == Kind::Reference { found.is_reference() } else { found == Type::of_kind(kind) };
        if !matches || found.is_wide() && frame.local(usize::from(index) + 1) != Type::Second {
            reject!("Bad local variable type: {found} in local {index}");
        }
        Ok(found)
    }

    fn store(&self, frame: &mut Frame<'a>, kind: Kind, index: usize) -> Checked<()> {
        let (stored, end) = (self.pop_kind(frame, kind)?, index + kind.slots() as usize);
        if frame.locals.len() < end {
            frame.locals.resize(end, Type::Top);
        }
        // What is left of a wide value that is partly overwritten is of no use.
        if index > 0 && frame.locals[index - 1].is_wide() {
            frame.locals[index - 1] = Type::Top;
        }
        if frame.local(end) == Type::Second {
            frame.locals[end] = Type::Top;
        }
        frame.locals[index..end].iter_mut().zip(stored.slots()).for_each(|(local, slot)| *local = slot);
        Ok(())
    }

    fn leave(&self, frame: &mut Frame<'a>, kind: Option<Kind>) -> Checked<()> {
        match (kind, self.result) {
            (None, None) if self.is_constructor && frame.this_is_uninitialized => {
                reject!("Constructor must call super() or this() before return")
            }
            (None, None) => Ok(()),
            (Some(kind), Some(result))
                if result == Type::of_kind(kind) || kind == Kind::Reference && result.is_reference() =>
            {
                self.pop(frame, result).map(drop)
            }
            _ => reject!("Wrong return type in function"),
        }
    }

    fn access_field(&self, frame: &mut Frame<'a>, instruction: &Instruction, index: u16) -> Checked<Option<Type<'a>>> {
        let (pool, field) = (&self.file.pool, self.file.pool.member(index));
        let (class, value) = (pool.class_name(field.class), Type::descriptor(field.descriptor).expect("not void"));
        let is_load = matches!(instruction, Instruction::GetField(_));
        if !is_load {
            self.pop(frame, value)?;
        }
        let own = || self.own_field(field.name, field.descriptor).filter(|_| class == self.file.name());
        let is_fixed = |own: u16| self.is_strict(own) && self.file.fields[usize::from(own)].flags & access::FINAL != 0;
        match instruction {
            Instruction::PutStatic(_) => {}
            // A constructor may set its own class's fields before it calls another.
            _ if !is_load && frame.stack.last() == Some(&Type::UninitializedThis) && own().is_some() => {
                let own = own();
                frame.unset.retain(|&unset| Some(unset) != own);
                frame.stack.pop();
            }
            _ if !is_load && self.file.knows_values() && own().is_some_and(is_fixed) => {
                reject!("Illegal use of putfield on a strict field")
            }
            _ => self.check_protected(self.pop(frame, Type::class(class))?, index)?,
        }
        Ok(is_load.then_some(value))
    }

    /// A protected member of a superclass in another package may be used only on this class's own kind.
    fn check_protected(&self, receiver: Type<'a>, index: u16) -> Checked<()> {
        let (member, own) = (self.file.pool.member(index), Type::class(self.file.name()));
        let is_array_clone =
            member.name == b"clone" && matches!(receiver, Type::Reference(named) if named.dimensions > 0);
        if receiver != own
            && !is_array_clone
            && self.classes.is_protected(self.file.pool.class_name(member.class), member.name, member.descriptor)
            && !receiver.is_assignable_to(own, self.classes)?
        {
            reject!("Bad access to protected data");
        }
        Ok(())
    }

    fn call(
        &self,
        frame: &mut Frame<'a>,
        kind: InvokeKind,
        index: u16,
        is_constructor: bool,
    ) -> Checked<Option<Type<'a>>> {
        let (pool, own) = (&self.file.pool, self.file.name());
        let (parameters, result) = field_types(pool.name_and_type(index).1);
        for parameter in parameters.into_iter().rev().filter_map(Type::descriptor) {
            self.pop(frame, parameter)?;
        }
        if kind.has_receiver() {
            let member = pool.member(index);
            let class = pool.class_name(member.class);
            match kind {
                _ if is_constructor => self.initialize(frame, class, index)?,
                InvokeKind::Special => {
                    let is_direct =
                        class == own || self.file.interfaces().any(|direct| pool.class_name(direct) == class);
                    if !is_direct
                        && (member.interface || !Type::class(own).is_assignable_to(Type::class(class), self.classes)?)
                    {
                        reject!("Bad invokespecial instruction: current class isn't assignable to reference class");
                    }
                    self.pop(frame, Type::class(own))?;
                }
                InvokeKind::Virtual => self.check_protected(self.pop(frame, Type::class(class))?, index)?,
                _ => _ = self.pop(frame, Type::class(class))?,
            }
        }
        Ok(Type::descriptor(result))
    }

    fn initialize(&self, frame: &mut Frame<'a>, class: &'a [u8], index: u16) -> Checked<()> {
        let (pool, receiver) = (&self.file.pool, self.pop_slot(frame)?);
        let is_super = || self.file.super_class != 0 && class == pool.class_name(self.file.super_class);
        let initialized = match receiver {
            Type::UninitializedThis if class == self.file.name() || is_super() => {
                if !std::mem::take(&mut frame.unset).is_empty() && class != self.file.name() {
                    reject!("All strict final fields must be initialized before super()");
                }
                frame.this_is_uninitialized = false;
                Type::class(self.file.name())
            }
            Type::Uninitialized(bci) if matches!(decode(self.code.bytes, bci.into()).0, Instruction::New(new) if pool.class_name(new) == class) =>
            {
                self.check_protected(Type::class(class), index)?;
                Type::class(class)
            }
            _ => reject!("Bad <init> method call on {receiver}"),
        };
        frame
            .locals
            .iter_mut()
            .chain(&mut frame.stack)
            .filter(|slot| **slot == receiver)
            .for_each(|slot| *slot = initialized);
        Ok(())
    }
}
