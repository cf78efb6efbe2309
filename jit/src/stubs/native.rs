//! The wrapper by which Java calls a JNI function.
//!
//! Neither transition takes a fence: whoever asks for a safepoint raises `poll` and then runs `membarrier`, so it
//! either sees this thread `MANAGED`, or this thread sees `poll`.

use vela_classfile::{BasicType, Kind, Signature};

use super::Generator;
use crate::abi::{ExitKind, MethodHeader, MethodId, RootId, RuntimeCall, frame, status};
use crate::masm::Binary::{Add, And};
use crate::masm::Precision::Double;
use crate::masm::Width::{W32, W64};
use crate::masm::{Callee, Code, Cond, Fence, Label, Masm, Mem, Operand, Order, Size, Test};
use crate::snippets::{self, thread_field};
use crate::target::{Arguments, Location};

pub struct NativeMethod<'a> {
    pub id: MethodId,
    pub signature: &'a Signature,
    /// The holder's mirror, if the method is static.
    pub mirror: Option<RootId>,
    pub is_synchronized: bool,
}

/// Where the wrapper keeps the result, and the register arguments while it waits for a lock.
const RESULT: i32 = -24;
const SPILLS: i32 = -32;

impl Generator {
    /// The entry of a native method, which calls [`MethodHeader::native`].
    pub fn native_wrapper(&self, method: &NativeMethod) -> Code {
        let m = &mut *self.environment.target.assembler();
        let registers = m.registers();
        // The first local reference, which is the receiver or the class. C preserves its register.
        let handles = registers.c_preserved[1];
        let [a, ..] = registers.spare();
        let leading = 1 + usize::from(method.mirror.is_some());
        let floats = std::iter::repeat_n(false, leading).chain(method.signature.kinds().map(Kind::is_floating));
        let outgoing = self.environment.target.c_arguments(floats);
        let spills = if method.is_synchronized { outgoing.locations.len() as u32 } else { 0 };
        let [overflow, slow, returned, thrown, changed] = [(); 5].map(|()| m.label());

        snippets::check_stack(m, registers.sp, overflow);
        m.enter((SPILLS.unsigned_abs() + 8 * spills).next_multiple_of(16) + outgoing.stack_bytes());
        m.store64(m.frame(frame::EXIT_KIND), ExitKind::Native as i64);
        m.store64(m.frame(frame::EXIT_METHOD), method.id.0);
        m.store64(thread_field!(m, exit_frame), registers.fp);
        m.mov64(handles, thread_field!(m, handles_top));
        self.pass_arguments(m, method, &outgoing.locations[1..]);
        if method.is_synchronized {
            around_arguments(m, &outgoing, |m| {
                self.call_from_native(m, RuntimeCall::NativeLock, handles.into(), thrown)
            });
        }
        m.mov64(registers.c_arguments[0], registers.thread);
        // Releases the frame and the local references to the thread that finds this one safe.
        m.store(Size::U32, Order::Ordered, thread_field!(m, status), status::SAFE.into());
        let function = Mem::absolute(method.id.0).plus(std::mem::offset_of!(MethodHeader, native) as i32);
        m.call_c(Callee::Mem(function), Some(registers.result));

        if m.target().has_sve() {
            m.vector_length(a);
            m.branch32(Cond::Ne, a, m.target().vector_bytes, changed);
        }
        m.store(Size::U32, Order::Ordered, thread_field!(m, status), status::MANAGED.into());
        if self.environment.fenced_transitions {
            m.fence(Fence::Full);
        }
        if method.is_synchronized {
            m.jump(slow);
        }
        // Acquires what a collector did, which clears `poll` with release order when it is done.
        m.load(Size::U32, Order::Ordered, a, thread_field!(m, poll));
        m.binary(crate::masm::Binary::Or, W64, a, a, thread_field!(m, exception).into());
        m.branch(Test::nonzero(W64, a), slow);
        m.bind(returned);
        take_result(m, method.signature.result);
        m.store64(thread_field!(m, handles_top), handles);
        m.leave();
        m.ret();

        m.bind(slow);
        let floating = method.signature.result.kind().is_some_and(Kind::is_floating);
        if floating {
            m.float_to_bits(Double, registers.result, registers.float_result);
        }
        m.store64(m.frame(RESULT), registers.result);
        let locked = if method.is_synchronized { handles.into() } else { Operand::Imm(0) };
        self.call_from_native(m, RuntimeCall::NativeReturn, locked, thrown);
        m.mov64(registers.result, m.frame(RESULT));
        m.bits_to_float(Double, registers.float_result, registers.result);
        m.jump(returned);
        if m.target().has_sve() {
            m.bind(changed);
            self.call_from_native(m, RuntimeCall::VectorLengthChanged, a.into(), thrown);
        }
        m.bind(thrown);
        m.store64(thread_field!(m, handles_top), handles);
        m.jump_to(Callee::Code(self.stubs.resume));
        m.bind(overflow);
        m.jump_to(Callee::Code(self.stubs.method_entry));
        m.finish()
    }

    /// Moves the Java arguments to their places, with local references for references.
    fn pass_arguments(&self, m: &mut dyn Masm, method: &NativeMethod, outgoing: &[Location]) {
        let registers = m.registers();
        let (handles, [a, b, ..]) = (registers.c_preserved[1], registers.spare());
        let incoming = self.environment.arguments(method.signature).locations;
        let first = usize::from(method.mirror.is_some());
        let references = first + method.signature.kinds().filter(|&kind| kind == Kind::Reference).count();
        let mut handle = references as i32;
        // Each argument stays in its register or moves to that of a later one, so the last goes first.
        for (i, &ty) in method.signature.arguments.iter().enumerate().rev() {
            let stack = |word: u32| Mem::at(registers.sp, 8 * word as i32);
            let mut value = match incoming[i] {
                Location::Float(_) => continue,
                Location::Integer(register) => Operand::Reg(register),
                Location::Stack(word) => m.frame(frame::STACK_ARGUMENTS + 8 * word as i32).into(),
            };
            if ty == BasicType::Reference {
                handle -= 1;
                m.store64(Mem::at(handles, 8 * handle), value);
                if handle == 0 {
                    value = handles.into();
                } else {
                    m.op64(Add, a, handles, 8 * handle);
                    m.select(Test::nonzero(W64, value), W64, b, a.into(), value);
                    value = b.into();
                }
            }
            match outgoing[first + i] {
                Location::Integer(register) => m.mov64(register, value),
                Location::Stack(word) => m.store64(stack(word), value),
                Location::Float(_) => unreachable!("both conventions have the same floating-point registers"),
            }
        }
        if let Some(mirror) = method.mirror {
            m.store64(Mem::at(handles, 0), Mem::absolute(mirror.0));
            m.mov64(registers.c_arguments[1], handles);
        }
        m.op64(Add, a, handles, 8 * references as i32);
        m.store64(thread_field!(m, handles_top), a);
    }

    fn call_from_native(&self, m: &mut dyn Masm, call: RuntimeCall, argument: Operand, thrown: Label) {
        let registers = m.registers();
        m.mov64(registers.c_arguments[1], argument);
        m.mov64(registers.c_arguments[0], registers.thread);
        m.call_c(Callee::Far((self.environment.runtime)(call) as usize), None);
        m.branch(Test::nonzero(W64, thread_field!(m, resume.pc)), thrown);
    }
}

/// Keeps the argument registers across `call`.
fn around_arguments(m: &mut dyn Masm, arguments: &Arguments, call: impl FnOnce(&mut dyn Masm)) {
    let fp = m.registers().fp;
    let spills = || arguments.locations.iter().zip((0..).map(move |i| Mem::at(fp, SPILLS - 8 * i)));
    for (&location, slot) in spills() {
        match location {
            Location::Integer(register) => m.store64(slot, register),
            Location::Float(register) => m.fstore(Double, slot, register),
            Location::Stack(_) => {}
        }
    }
    call(m);
    for (&location, slot) in spills() {
        match location {
            Location::Integer(register) => m.mov64(register, slot),
            Location::Float(register) => m.fmov(Double, register, slot.into()),
            Location::Stack(_) => {}
        }
    }
}

/// Turns a C result into a Java one. C defines only the bits of the declared type.
fn take_result(m: &mut dyn Masm, ty: BasicType) {
    let result = m.registers().result;
    match ty {
        BasicType::Boolean => m.set(Test::any_bits(W32, result, 0xff), result),
        BasicType::Byte | BasicType::Char | BasicType::Short => snippets::narrow(m, ty, result, result),
        BasicType::Reference => {
            let null = m.label();
            m.branch(Test::zero(W64, result), null);
            // The low bits of a JNI reference may say what kind it is.
            m.op64(And, result, result, -8);
            m.mov64(result, Mem::at(result, 0));
            m.bind(null);
        }
        _ => {}
    }
}
