//! The stubs by which Rust calls Java, and Java calls Rust.

use std::ops::Range;

use vela_gc::barrier::Hook;

use super::{Environment, hook};
use crate::abi::{ExitKind, RuntimeCall, frame};
use crate::masm::Binary::Sub;
use crate::masm::Precision::Double;
use crate::masm::Width::W64;
use crate::masm::{Callee, Code, Label, Masm, Mem, Reg, Test};
use crate::snippets::{self, thread_field};
use crate::{profile, template};

const CALLS: usize = RuntimeCall::ALL.len();
const KINDS: [ExitKind; 3] = [ExitKind::Runtime, ExitKind::Saving, ExitKind::Arguments];
const EXIT_BYTES: u32 = frame::saved_float(31).unsigned_abs();

/// The addresses of the shared stubs.
pub struct Stubs {
    pub code: Range<u32>,
    /// Where a [caller](super::Generator::caller) goes on, with its entry frame made and the arguments in place.
    pub(super) call_java: u32,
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
        let (call_java, java_return) = super::entry::call_and_return(m);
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
