//! The stubs by which Rust calls Java, and Java calls Rust.

use std::ops::Range;

use vela_gc::barrier::Hook;

use super::{Environment, hook};
use crate::abi::{ExitKind, JavaCall, RuntimeCall, frame};
use crate::masm::Binary::{Add, And, Shl, Sub};
use crate::masm::Precision::Double;
use crate::masm::Width::W64;
use crate::masm::{Callee, Code, Cond, FReg, Label, Masm, Mem, Reg, Test};
use crate::snippets::{self, field, thread_field};
use crate::target::Cpu;
use crate::{profile, template};

const CALLS: usize = RuntimeCall::ALL.len();
const KINDS: [ExitKind; 3] = [ExitKind::Runtime, ExitKind::Saving, ExitKind::Arguments];
const EXIT_BYTES: u32 = frame::saved_float(31).unsigned_abs();

/// The addresses of the shared stubs.
pub struct Stubs {
    pub code: Range<u32>,
    /// A [`CallJava`](crate::abi::CallJava).
    pub call_java: u32,
    /// The return address into every entry frame. An exception resumes here too, with that frame's `fp`, and with
    /// `sp` at [`frame::ENTRY_BYTES`] below it.
    pub java_return: u32,
    /// The first [`entry`](crate::abi::MethodHeader::entry) of every method.
    pub method_entry: u32,
    /// What a return address into invalid optimized code is replaced with.
    pub diverted_return: u32,
    /// For each [`Hook`], the stubs for a slot and for a range; zeros if the collector has no hooks.
    pub hooks: [[u32; 2]; Hook::ALL.len()],
    /// Goes on as [`Resume`](crate::abi::Resume) says.
    pub(crate) resume: u32,
    pub(crate) record_type: u32,
    calls: [[u32; CALLS]; KINDS.len()],
    after_calls: [u32; KINDS.len()],
}

impl Stubs {
    /// `fp - sp` in an exit frame that a stub makes.
    pub const EXIT_BYTES: u32 = EXIT_BYTES;

    /// Where the stub of an exit frame of `kind` goes on once its function has returned.
    pub fn after_runtime_call(&self, kind: ExitKind) -> u32 {
        self.after_calls[kind as usize]
    }

    /// The stub that makes a runtime call from an exit frame of `kind`. Its arguments are in the thread. The result of
    /// a `Runtime` one is in the result register. An `Arguments` one is jumped to, with the method register set.
    pub fn runtime(&self, kind: ExitKind, call: RuntimeCall) -> u32 {
        self.calls[kind as usize][call as usize]
    }

    pub(super) fn generate(environment: &Environment, install: &mut dyn FnMut(&Code) -> u32) -> Stubs {
        let m = &mut *environment.target.assembler();
        let (call_java, java_return) = call_java(m);
        let resume = resume(m);
        let function = |call| (environment.runtime)(call) as usize;
        let (mut method_entry, mut after_calls) = (resume, [resume; KINDS.len()]);
        let calls = KINDS.map(|kind| {
            let common = m.label();
            let entries = RuntimeCall::ALL.map(|call| {
                let entry = m.here();
                if (kind, call) == (ExitKind::Arguments, RuntimeCall::MethodEntry) {
                    method_entry = entry;
                    m.store64(thread_field!(m, arguments), m.registers().method);
                }
                open_exit(m, function(call));
                m.jump(common);
                entry
            });
            m.bind(common);
            after_calls[kind as usize] = exit(m, kind, resume, |_| {});
            entries
        });

        // A walk of the stack may see this address as a return address, so it starts no other stub.
        let (diverted_return, as_callee) = (m.here(), m.label());
        m.call(Callee::Label(as_callee));
        m.bind(as_callee);
        open_exit(m, function(RuntimeCall::DivertedReturn));
        exit(m, ExitKind::Saving, resume, |m| {
            let caller = m.registers().result;
            m.mov64(caller, m.frame(0));
            m.store64(m.frame(frame::RETURN_ADDRESS), Mem::at(caller, frame::DIVERTED_RETURN));
        });

        m.align(32);
        let record_type = m.here();
        let [record, object] = template::reserved(m.registers());
        profile::type_recorder(m, record, object);

        let barriers = environment.barriers;
        let hooks =
            barriers.set.watcher.map(|watcher| Hook::ALL.map(|hook| hook::stubs(m, barriers.encoding, watcher, hook)));

        let code = m.finish();
        let base = install(&code);
        let at = |label| base + code.offset(label);
        Stubs {
            code: base..base + code.size() as u32,
            call_java: at(call_java),
            java_return: at(java_return),
            method_entry: at(method_entry),
            diverted_return: at(diverted_return),
            hooks: hooks.map(|hooks| hooks.map(|stubs| stubs.map(at))).unwrap_or_default(),
            resume: at(resume),
            record_type: at(record_type),
            calls: calls.map(|entries| entries.map(at)),
            after_calls: after_calls.map(at),
        }
    }
}

/// Where an exit frame keeps the function to call: the scratch register's slot is otherwise unused.
fn function_slot(m: &dyn Masm) -> Mem {
    m.frame(frame::saved_integer(m.registers().scratch.0))
}

fn open_exit(m: &mut dyn Masm, function: usize) {
    m.enter(EXIT_BYTES);
    m.store64(function_slot(m), function as i64);
}

/// The rest of an exit frame's life. `prepare` runs once registers are saved. Gives the place after the call.
fn exit(m: &mut dyn Masm, kind: ExitKind, resume: Label, prepare: impl FnOnce(&mut dyn Masm)) -> Label {
    let registers = m.registers();
    let (integers, floats) = match kind {
        ExitKind::Saving => (registers.allocatable, registers.float_allocatable),
        ExitKind::Arguments => (registers.arguments, registers.float_arguments),
        _ => (&[][..], &[][..]),
    };
    for &register in integers {
        m.store64(m.frame(frame::saved_integer(register.0)), register);
    }
    for &register in floats {
        m.fstore(Double, m.frame(frame::saved_float(register.0)), register);
    }
    prepare(m);
    m.store64(m.frame(frame::EXIT_KIND), kind as i64);
    if kind == ExitKind::Arguments {
        m.store64(m.frame(frame::EXIT_METHOD), registers.method);
    }
    m.store64(thread_field!(m, exit_frame), registers.fp);
    m.mov64(registers.c_arguments[0], registers.thread);
    for i in 0..3 {
        m.mov64(registers.c_arguments[1 + i], thread_field!(m, arguments).plus(8 * i as i32));
    }
    m.call_c(Callee::Mem(function_slot(m)), Some(registers.result));
    m.branch(Test::nonzero(W64, thread_field!(m, resume.pc)), resume);
    let after_call = m.here();
    if kind == ExitKind::Saving {
        m.store64(thread_field!(m, arguments), registers.result);
    }
    for &register in integers {
        m.mov64(register, m.frame(frame::saved_integer(register.0)));
    }
    for &register in floats {
        m.fmov(Double, register, m.frame(frame::saved_float(register.0)).into());
    }
    if kind == ExitKind::Arguments {
        m.mov64(registers.method, m.frame(frame::EXIT_METHOD));
        m.leave();
        m.jump_to(snippets::method_entry(m));
    } else {
        m.leave();
        m.ret();
    }
    after_call
}

/// Copies `bytes`, a multiple of 8 that is used up, from `from` to the stack.
fn copy_to_stack(m: &mut dyn Masm, from: Reg, bytes: Reg) {
    let (again, done) = (m.here(), m.label());
    m.branch(Test::zero(W64, bytes), done);
    m.op64(Sub, bytes, bytes, 8);
    m.store64(Mem::indexed(m.registers().sp, bytes, 0, 0), Mem::indexed(from, bytes, 0, 0));
    m.jump(again);
    m.bind(done);
}

fn resume(m: &mut dyn Masm) -> Label {
    let (entry, registers) = (m.here(), m.registers());
    let [a, b, ..] = registers.spare();
    m.mov64(registers.sp, thread_field!(m, resume.sp));
    m.mov64(a, thread_field!(m, resume.image));
    m.mov64(b, thread_field!(m, resume.image_bytes));
    copy_to_stack(m, a, b);
    m.store64(thread_field!(m, resume.image_bytes), 0);
    m.mov64(registers.fp, thread_field!(m, resume.fp));
    m.mov64(registers.result, thread_field!(m, resume.value));
    m.bits_to_float(Double, registers.float_result, registers.result);
    m.mov64(a, thread_field!(m, resume.pc));
    m.store64(thread_field!(m, resume.pc), 0);
    m.jump_to(Callee::Reg(a));
    entry
}

fn call_java(m: &mut dyn Masm) -> (Label, Label) {
    const CALL: i32 = -16;
    let (entry, registers) = (m.here(), m.registers());
    let [call, bytes, words, ..] = registers.spare();
    let preserved_floats = if m.target().cpu == Cpu::Aarch64 { 8..16 } else { 0..0 };
    let mut slots = (1..).map(|i| Mem::at(registers.fp, CALL - 8 * i));
    let integers: Vec<_> = registers.c_preserved.iter().chain([&registers.thread]).zip(&mut slots).collect();
    let floats: Vec<_> = preserved_floats.map(FReg).zip(slots).collect();

    m.enter(frame::ENTRY_BYTES);
    integers.iter().for_each(|&(&register, slot)| m.store64(slot, register));
    floats.iter().for_each(|&(register, slot)| m.fstore(Double, slot, register));
    m.reset_vector_state();
    m.mov64(registers.thread, registers.c_arguments[0]);
    m.mov32(registers.method, registers.c_arguments[1]);
    m.mov64(call, registers.c_arguments[2]);
    m.store64(m.frame(CALL), call);
    m.store64(m.frame(frame::PREVIOUS_EXIT), thread_field!(m, exit_frame));

    let in_registers = m.label();
    m.mov64(bytes, field!(call, JavaCall, stack_words));
    m.branch64(Cond::Eq, bytes, 0, in_registers);
    m.op64(Shl, bytes, bytes, 3);
    m.op64(Add, words, bytes, 15);
    m.op64(And, words, words, -16);
    m.op64(Sub, registers.sp, registers.sp, words);
    m.mov64(words, field!(call, JavaCall, stack));
    copy_to_stack(m, words, bytes);
    m.bind(in_registers);
    for &register in registers.arguments {
        m.mov64(register, field!(call, JavaCall, integers).plus(8 * i32::from(register.0)));
    }
    for &register in registers.float_arguments {
        m.fmov(Double, register, field!(call, JavaCall, floats).plus(8 * i32::from(register.0)).into());
    }
    m.call(snippets::method_entry(m));

    let returned = m.here();
    m.store64(thread_field!(m, exit_frame), m.frame(frame::PREVIOUS_EXIT));
    m.mov64(call, m.frame(CALL));
    m.fstore(Double, field!(call, JavaCall, floats), registers.float_result);
    integers.iter().for_each(|&(&register, slot)| m.mov64(register, slot));
    floats.iter().for_each(|&(register, slot)| m.fmov(Double, register, slot.into()));
    m.leave();
    m.ret_c(registers.result);
    (entry, returned)
}
