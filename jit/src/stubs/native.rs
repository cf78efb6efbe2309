//! Calls from Java to C, for JNI and for the foreign linker. The lower tiers go through a wrapper; optimized code makes
//! the same call in line, with the exit frame among its outgoing words.
//!
//! Neither transition takes a fence: whoever asks for a safepoint raises `poll` and then runs `membarrier`, so it
//! either sees this thread `MANAGED`, or this thread sees `poll`.

use smallvec::SmallVec;
use vela_classfile::{BasicType, Kind, Signature};

use super::{Environment, Generator};
use crate::abi::{MethodHeader, MethodId, RootId, RuntimeCall, frame, status};
use crate::masm::Binary::Add;
use crate::masm::Precision::Double;
use crate::masm::Width::{W32, W64};
use crate::masm::{Callee, Code, Cond, FReg, Fence, Label, Masm, Mem, Operand, Order, Reg, Size, Test};
use crate::snippets::{self, thread_field};
use crate::target::{Location, Registers};

/// Where C has an argument or a result, or what else a foreign call does with a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Place {
    Integer(Reg),
    Float(FReg),
    /// Among the stack arguments. A small structure may come in pieces that share a word, in rising order.
    Stack {
        offset: u32,
        bytes: u8,
    },
    Function,
    /// The address of a result of several registers.
    ResultBuffer,
    /// The address at which `errno` is to be kept.
    CallState,
    /// The offset into the heap object that is the previous argument.
    Offset,
    Nowhere,
}

/// What the foreign linker has worked out for a function.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Convention {
    pub arguments: Vec<Place>,
    pub results: Vec<Place>,
    /// Whether the thread stays managed, so that it may pass addresses in the heap.
    pub is_critical: bool,
}

impl Convention {
    /// The registers of a result that has several, each with its offset in the buffer.
    pub(super) fn buffered(&self) -> impl Iterator<Item = (Place, i32)> {
        self.results.iter().filter(|_| self.results.len() > 1).scan(0, |end, &place| {
            Some((place, std::mem::replace(end, *end + if let Place::Float(_) = place { 16 } else { 8 })))
        })
    }
}

/// A method with a JNI function.
#[derive(Clone, Copy)]
pub struct JniMethod {
    /// The holder's mirror, if the method is static. Its root serves as the `jclass`.
    pub mirror: Option<RootId>,
    pub is_synchronized: bool,
}

/// One way of calling C: from where each argument goes, to what the result becomes.
pub struct NativeCall {
    environment: Environment,
    resume: u32,
    method: MethodId,
    signature: Signature,
    convention: Convention,
    jni: Option<JniMethod>,
    /// Where each argument is when the call begins. A stack word counts from `sp`.
    homes: SmallVec<[Location; 8]>,
    /// The word that keeps the result during a runtime call.
    result_word: u32,
    /// `sp` is so many words below the exit frame's `fp`.
    words: u32,
}

/// What is left to emit, out of line, after a call.
pub struct Tail {
    slow: Label,
    thrown: Label,
    changed: Label,
}

/// The register for the address of the function, and those that keep values across it.
fn function(registers: &Registers) -> Reg {
    registers.spare()[0]
}

fn kept(registers: &Registers) -> [Reg; 4] {
    registers.c_preserved[..4].try_into().expect("four registers")
}

/// C's first result register, which on x86-64 also tells a variadic function how many floats it gets.
const C_RESULT: Reg = Reg(0);

fn word(registers: &Registers, index: u32) -> Mem {
    Mem::at(registers.sp, 8 * index as i32)
}

impl Generator {
    pub fn jni_call(&self, method: MethodId, signature: Signature, jni: JniMethod) -> NativeCall {
        let leading = 1 + usize::from(jni.mirror.is_some());
        let floats = std::iter::repeat_n(false, leading).chain(signature.kinds().map(Kind::is_floating));
        let locations = self.environment.target.c_arguments(floats).locations;
        let arguments = locations[leading..].iter().map(|&location| match location {
            Location::Integer(register) => Place::Integer(register),
            Location::Float(register) => Place::Float(register),
            Location::Stack(word) => Place::Stack { offset: 8 * word, bytes: 8 },
        });
        let convention = Convention { arguments: arguments.collect(), results: Vec::new(), is_critical: false };
        NativeCall { jni: Some(jni), ..self.foreign_call(method, signature, convention) }
    }

    /// `method` is the linker, whose arguments beyond those of the convention are not passed on.
    pub fn foreign_call(&self, method: MethodId, signature: Signature, mut convention: Convention) -> NativeCall {
        let registers = self.environment.target.registers();
        convention.arguments.resize(signature.arguments.len(), Place::Nowhere);
        let ends = convention.arguments.iter().map(|&place| match place {
            Place::Stack { offset, .. } => offset / 8 + 1,
            _ => 0,
        });
        let result_word = ends.max().unwrap_or(0);
        let (mut words, mut homes) = (result_word + 1, SmallVec::<[Location; 8]>::new());
        for (&ty, &place) in signature.arguments.iter().zip(&convention.arguments) {
            homes.push(match destination(registers, place) {
                // Its word is settled below.
                _ if ty == BasicType::Reference => Location::Stack(0),
                Place::Integer(register) if register != registers.scratch => Location::Integer(register),
                Place::Float(register) => Location::Float(register),
                Place::Stack { offset, .. } if offset % 8 == 0 => Location::Stack(offset / 8),
                _ => {
                    words += 1;
                    Location::Stack(words - 1)
                }
            });
        }
        let references = || signature.arguments.iter().enumerate().filter(|(_, ty)| **ty == BasicType::Reference);
        let words = (words + references().count() as u32 + 1).next_multiple_of(2);
        for ((index, _), number) in references().zip(0..) {
            homes[index] = Location::Stack(words - frame::native_reference(number).unsigned_abs() / 8);
        }
        let (environment, resume) = (self.environment, self.stubs.resume);
        NativeCall { environment, resume, method, signature, convention, jni: None, homes, result_word, words }
    }

    /// The entry of a native method, or where the linker of a foreign call goes on.
    pub fn native_wrapper(&self, call: &NativeCall) -> Code {
        let m = &mut *self.environment.target.assembler();
        let (registers, overflow) = (m.registers(), m.label());
        let incoming = self.environment.arguments(&call.signature).locations;
        let is_synchronized = call.jni.is_some_and(|jni| jni.is_synchronized);
        // An argument that changes registers waits in a word of its own.
        let waits = |&(from, home): &(&Location, &Location)| {
            matches!(
                (from, home),
                (Location::Integer(_) | Location::Float(_), Location::Integer(_) | Location::Float(_))
            ) && (from != home || is_synchronized)
        };
        let moves = || incoming.iter().zip(&call.homes);
        let call = &call.with_spare_words(moves().filter(waits).count() as u32);
        let moves = || incoming.iter().zip(&call.homes);

        snippets::check_stack(m, registers.sp, overflow);
        m.enter(8 * call.words);
        let (mut spare, mut reloads) = (call.first_spare_word().., Vec::new());
        for (&from, &home) in moves() {
            let stacked = |word: u32| Mem::at(registers.fp, frame::STACK_ARGUMENTS + 8 * word as i32);
            match (from, home) {
                (Location::Stack(from), Location::Stack(to)) => m.store64(word(registers, to), stacked(from)),
                (Location::Stack(from), _) => reloads.push((home, stacked(from))),
                (_, Location::Stack(to)) => save(m, word(registers, to), from),
                _ if waits(&(&from, &home)) => {
                    let slot = word(registers, spare.next().expect("endless"));
                    save(m, slot, from);
                    reloads.push((home, slot));
                }
                _ => {}
            }
        }
        let tail = call.open(m, registers.fp);
        if is_synchronized {
            call.call_runtime(m, RuntimeCall::NativeLock, None, &tail);
        }
        reloads.into_iter().for_each(|(home, slot)| restore(m, home, slot));
        call.invoke(m, &tail);
        let leave = |m: &mut dyn Masm| {
            m.leave();
            m.ret();
        };
        call.take_result(m);
        leave(m);
        call.tail(m, tail, leave);
        m.bind(overflow);
        m.jump_to(Callee::Code(self.stubs.method_entry));
        m.finish()
    }
}

/// The place with its register, for those that are not C's own.
fn destination(registers: &Registers, place: Place) -> Place {
    let [buffer, _, _, state] = kept(registers);
    match place {
        Place::Function => Place::Integer(function(registers)),
        Place::ResultBuffer => Place::Integer(buffer),
        Place::CallState => Place::Integer(state),
        _ => place,
    }
}

pub(super) fn save(m: &mut dyn Masm, to: Mem, from: Location) {
    match from {
        Location::Integer(register) => m.store64(to, register),
        Location::Float(register) => m.fstore(Double, to, register),
        Location::Stack(_) => unreachable!("it is in a register"),
    }
}

pub(super) fn restore(m: &mut dyn Masm, to: Location, from: Mem) {
    match to {
        Location::Integer(register) => m.mov64(register, from),
        Location::Float(register) => m.fmov(Double, register, from.into()),
        Location::Stack(index) => m.store64(word(m.registers(), index), from),
    }
}

impl Place {
    pub(super) fn register(self) -> Location {
        match self {
            Place::Integer(register) => Location::Integer(register),
            Place::Float(register) => Location::Float(register),
            _ => unreachable!("{self:?} is not a register"),
        }
    }
}

impl NativeCall {
    pub fn method(&self) -> MethodId {
        self.method
    }

    pub fn homes(&self) -> &[Location] {
        &self.homes
    }

    /// The words at `sp` that a call in line takes.
    pub fn stack_words(&self) -> u32 {
        self.words + frame::STACK_ARGUMENTS as u32 / 8
    }

    fn is_reference(&self, index: usize) -> bool {
        self.signature.arguments[index] == BasicType::Reference
    }

    /// The same call with more words just below its references.
    fn with_spare_words(&self, count: u32) -> NativeCall {
        let (count, mut homes) = (count.next_multiple_of(2), self.homes.clone());
        for (index, home) in homes.iter_mut().enumerate() {
            if let (Location::Stack(word), true) = (home, self.is_reference(index)) {
                *word += count;
            }
        }
        let (signature, convention) = (self.signature.clone(), self.convention.clone());
        NativeCall { homes, words: self.words + count, signature, convention, ..*self }
    }

    fn first_spare_word(&self) -> u32 {
        let others = self.homes.iter().enumerate().filter(|&(index, _)| !self.is_reference(index));
        let taken = others.filter_map(|(_, &home)| if let Location::Stack(word) = home { Some(word) } else { None });
        taken.fold(self.result_word, u32::max) + 1
    }

    fn exit_word(&self, offset: i32) -> Mem {
        word(self.environment.target.registers(), self.words).plus(offset)
    }

    /// Makes the call, with the arguments at their homes. Gives the place that stands for its return address.
    pub fn emit_in_line(&self, m: &mut dyn Masm) -> (Label, Tail) {
        let (registers, returned) = (m.registers(), m.label());
        let ([_, _, address, _], temporary) = (kept(registers), registers.spare()[1]);
        let return_word = self.exit_word(frame::RETURN_ADDRESS);
        m.label_address(address, returned);
        m.store64(return_word, address);
        m.store64(self.exit_word(0), registers.fp);
        m.lea(W64, temporary, self.exit_word(0));
        let tail = self.open(m, temporary);
        self.invoke(m, &tail);
        if !self.convention.is_critical {
            // The return address has changed if this frame is to be deoptimized.
            m.branch64(Cond::Ne, address, return_word, tail.slow);
        }
        self.take_result(m);
        m.bind(returned);
        (returned, tail)
    }

    pub fn emit_tail(&self, m: &mut dyn Masm, tail: Tail) {
        self.tail(m, tail, |m| m.jump_to(Callee::Mem(self.exit_word(frame::RETURN_ADDRESS))));
    }

    /// Completes the exit frame at `fp`.
    fn open(&self, m: &mut dyn Masm, fp: Reg) -> Tail {
        m.store64(self.exit_word(frame::EXIT_KIND), self.method.0);
        m.store64(thread_field!(m, exit_frame), fp);
        if !self.convention.is_critical {
            m.mov64(kept(m.registers())[1], thread_field!(m, handles_top));
        }
        Tail { slow: m.label(), thrown: m.label(), changed: m.label() }
    }

    /// Passes what is not yet in its place. A JNI function gets a reference as the address of its word, or as null.
    fn pass_arguments(&self, m: &mut dyn Masm) {
        let (registers, places) = (m.registers(), &self.convention.arguments);
        let mut float_count = None;
        for (index, (&home, &place)) in self.homes.iter().zip(places).enumerate() {
            let Location::Stack(home) = home else { continue };
            let (place, home) = (destination(registers, place), word(registers, home));
            let value = match place {
                Place::Integer(register) if register == registers.scratch => {
                    float_count = Some(home);
                    continue;
                }
                Place::Integer(register) => register,
                Place::Stack { offset, .. } if offset % 8 != 0 || self.is_reference(index) => registers.spare()[1],
                _ => continue,
            };
            match (self.jni, self.homes.get(index + 1)) {
                (Some(jni), _) => {
                    m.lea(W64, value, home);
                    if index > 0 || jni.mirror.is_some() {
                        m.select(Test::nonzero(W64, home), W64, value, value.into(), home.into());
                    }
                }
                (_, Some(&Location::Stack(offset))) if places[index + 1] == Place::Offset => {
                    m.mov64(value, home);
                    m.op64(Add, value, value, word(registers, offset));
                }
                _ => m.mov64(value, home),
            }
            if let Place::Stack { offset, bytes } = place {
                let size = [Size::U8, Size::U16, Size::U32, Size::U64][bytes.next_power_of_two().ilog2() as usize];
                m.store(size, Order::Plain, word(registers, 0).plus(offset as i32), value.into());
            }
        }
        if let Some(jni) = self.jni {
            m.mov64(registers.c_arguments[0], registers.thread);
            jni.mirror.into_iter().for_each(|mirror| m.mov32(registers.c_arguments[1], mirror.0));
        }
        if !self.convention.is_critical {
            // Releases the frame and its references to the thread that finds this one safe.
            m.store(Size::U32, Order::Ordered, thread_field!(m, status), status::SAFE.into());
        }
        float_count.into_iter().for_each(|count| m.mov32(C_RESULT, count));
    }

    /// From the arguments at their homes to a thread that is managed again, with C's result in the result register.
    fn invoke(&self, m: &mut dyn Masm, tail: &Tail) {
        let registers = m.registers();
        let ([buffer, _, _, state], temporary) = (kept(registers), registers.spare()[1]);
        self.pass_arguments(m);
        let callee = match self.jni {
            Some(_) => {
                Callee::Mem(Mem::absolute(self.method.0).plus(std::mem::offset_of!(MethodHeader, native) as i32))
            }
            None => Callee::Reg(function(registers)),
        };
        let is_integer = self.signature.result.kind().is_some_and(|kind| !kind.is_floating());
        m.call_c(callee, is_integer.then_some(registers.result));
        self.convention.buffered().for_each(|(place, offset)| save(m, Mem::at(buffer, offset), place.register()));
        if self.convention.arguments.contains(&Place::CallState) {
            m.mov64(temporary, thread_field!(m, errno));
            m.store32(Mem::at(state, 0), Mem::at(temporary, 0));
        }
        if m.target().has_sve() {
            m.vector_length(temporary);
            m.branch32(Cond::Ne, temporary, m.target().vector_bytes, tail.changed);
        }
        if self.convention.is_critical {
            return;
        }
        m.store(Size::U32, Order::Ordered, thread_field!(m, status), status::MANAGED.into());
        if self.environment.fenced_transitions {
            m.fence(Fence::Full);
        }
        if self.jni.is_some_and(|jni| jni.is_synchronized) {
            m.jump(tail.slow);
        }
        // Acquires what a collector did, which clears `poll` with release order when it is done.
        m.load(Size::U32, Order::Ordered, temporary, thread_field!(m, poll));
        m.binary(crate::masm::Binary::Or, W64, temporary, temporary, thread_field!(m, exception).into());
        m.branch(Test::nonzero(W64, temporary), tail.slow);
        if self.signature.result == BasicType::Reference {
            // Global references lie below 2 GB. The collector must hear of a weak one that is read.
            m.op64(Add, temporary, registers.result, -1);
            m.branch64(Cond::Below, temporary, i32::MAX, tail.slow);
        }
    }

    /// Turns a C result into a Java one, and releases the local references. C defines only the bits of the declared type.
    fn take_result(&self, m: &mut dyn Masm) {
        let (result, ty) = (m.registers().result, self.signature.result);
        match ty {
            BasicType::Boolean => m.set(Test::any_bits(W32, result, 0xff), result),
            BasicType::Byte | BasicType::Char | BasicType::Short => snippets::narrow(m, ty, result, result),
            BasicType::Reference => {
                let null = m.label();
                m.branch(Test::zero(W64, result), null);
                m.mov64(result, Mem::at(result, 0));
                m.bind(null);
            }
            _ => {}
        }
        self.release_handles(m);
    }

    fn release_handles(&self, m: &mut dyn Masm) {
        if !self.convention.is_critical {
            m.store64(thread_field!(m, handles_top), kept(m.registers())[1]);
        }
    }

    /// The paths on which the runtime is needed. `leave` returns to the caller.
    fn tail(&self, m: &mut dyn Masm, tail: Tail, leave: impl FnOnce(&mut dyn Masm)) {
        let registers = m.registers();
        if m.target().has_sve() {
            m.bind(tail.changed);
            self.call_runtime(m, RuntimeCall::VectorLengthChanged, Some(registers.spare()[1].into()), &tail);
        }
        if !self.convention.is_critical {
            let result = match self.signature.result.kind().is_some_and(Kind::is_floating) {
                true => Location::Float(registers.float_result),
                false => Location::Integer(registers.result),
            };
            m.bind(tail.slow);
            save(m, word(registers, self.result_word), result);
            let is_reference = self.signature.result == BasicType::Reference;
            m.mov64(registers.c_arguments[2], if is_reference { registers.result.into() } else { Operand::Imm(0) });
            self.call_runtime(m, RuntimeCall::NativeReturn, None, &tail);
            if is_reference {
                self.release_handles(m);
            } else {
                restore(m, result, word(registers, self.result_word));
                self.take_result(m);
            }
            leave(m);
        }
        m.bind(tail.thrown);
        self.release_handles(m);
        m.jump_to(Callee::Code(self.resume));
    }

    /// By default the argument is the reference that a synchronized method locks, or 0.
    fn call_runtime(&self, m: &mut dyn Masm, call: RuntimeCall, argument: Option<Operand>, tail: &Tail) {
        let (registers, to) = (m.registers(), m.registers().c_arguments[1]);
        match (argument, self.jni.filter(|jni| jni.is_synchronized)) {
            (Some(argument), _) => m.mov64(to, argument),
            (_, Some(JniMethod { mirror: Some(mirror), .. })) => m.mov32(to, mirror.0),
            (_, Some(_)) => m.lea(W64, to, self.exit_word(frame::native_reference(0))),
            _ => m.mov32(to, 0),
        }
        m.mov64(registers.c_arguments[0], registers.thread);
        m.call_c(Callee::Far((self.environment.runtime)(call) as usize), Some(registers.result));
        m.branch(Test::nonzero(W64, thread_field!(m, resume.pc)), tail.thrown);
    }
}
