//! Calls from Rust and C to Java, through code that is made for each signature.

use vela_classfile::Signature;

use super::Generator;
use super::native::{Convention, Place, restore, save};
use crate::abi::{RuntimeCall, frame};
use crate::masm::Precision::Double;
use crate::masm::Width::W64;
use crate::masm::{Callee, Code, Cond, FReg, Label, Masm, Mem, Reg};
use crate::snippets::{self, thread_field};
use crate::target::{Cpu, Location};

/// The registers that C expects to keep, each with its word in an entry frame.
fn preserved(m: &dyn Masm) -> impl Iterator<Item = (Location, Mem)> + use<> {
    let registers = m.registers();
    let integers = registers.c_preserved.iter().chain([&registers.thread]).copied().map(Location::Integer);
    let floats = if m.target().cpu == Cpu::Aarch64 { 8..16 } else { 0..0 }.map(FReg).map(Location::Float);
    integers.chain(floats).zip((1..).map(|i| Mem::at(registers.fp, frame::PREVIOUS_EXIT - 8 * i)))
}

/// The end that all [callers](Generator::caller) share, so that every entry frame has one return address. Gives its
/// start and that address.
pub(super) fn call_and_return(m: &mut dyn Masm) -> (Label, Label) {
    let start = m.here();
    m.call(snippets::method_entry(m));
    let returned = m.here();
    m.store64(thread_field!(m, exit_frame), m.frame(frame::PREVIOUS_EXIT));
    preserved(m).for_each(|(register, slot)| restore(m, register, slot));
    m.leave();
    m.ret_c(m.registers().result);
    (start, returned)
}

impl Generator {
    /// The register in which an upcall's trampoline passes its data.
    pub fn upcall_data(&self) -> Reg {
        if self.environment.target.cpu == Cpu::X64 { Reg(10) } else { Reg(16) }
    }

    /// A [`CallJava`](crate::abi::CallJava) for methods of the signature.
    pub fn caller(&self, signature: &Signature) -> Code {
        let m = &mut *self.environment.target.assembler();
        let (registers, arguments, changed) = (m.registers(), self.environment.arguments(signature), m.label());
        let [words, length, ..] = registers.spare();
        m.enter(frame::ENTRY_BYTES + arguments.stack_bytes());
        preserved(m).for_each(|(register, slot)| save(m, slot, register));
        if m.target().has_sve() {
            m.vector_length(length);
            m.branch32(Cond::Ne, length, m.target().vector_bytes, changed);
        }
        m.reset_vector_state();
        m.mov64(registers.thread, registers.c_arguments[0]);
        m.mov32(registers.method, registers.c_arguments[1]);
        m.mov64(words, registers.c_arguments[2]);
        m.store64(m.frame(frame::PREVIOUS_EXIT), thread_field!(m, exit_frame));
        arguments.locations.iter().zip(0..).for_each(|(&to, index)| restore(m, to, Mem::at(words, 8 * index)));
        m.jump_to(Callee::Code(self.stubs.call_java));
        if m.target().has_sve() {
            m.bind(changed);
            m.mov32(registers.c_arguments[1], length);
            m.call_c(Callee::Far((self.environment.runtime)(RuntimeCall::VectorLengthChanged) as usize), None);
            m.trap();
        }
        m.finish()
    }

    /// A C function of the convention, which is jumped to with [data](Generator::upcall_data). It calls `receive` with
    /// that and with a word for each argument, after one that is left free, and is given the bits of the result.
    pub fn upcall_stub(&self, convention: &Convention, receive: usize) -> Code {
        /// Four floating-point registers at most.
        const BUFFER_BYTES: i32 = 64;
        let m = &mut *self.environment.target.assembler();
        let (registers, temporary) = (m.registers(), m.registers().spare()[1]);
        let (data, buffer) = (registers.spare()[0], m.frame(-BUFFER_BYTES));
        m.mov64(data, self.upcall_data());
        m.enter(BUFFER_BYTES as u32 + (8 * (1 + convention.arguments.len() as u32)).next_multiple_of(16));
        for (&place, index) in convention.arguments.iter().zip(1..) {
            let word = Mem::at(registers.sp, 8 * index);
            match place {
                Place::Stack { offset, .. } => m.store64(word, m.frame(frame::STACK_ARGUMENTS + offset as i32)),
                Place::ResultBuffer => {
                    m.lea(W64, temporary, buffer);
                    m.store64(word, temporary);
                }
                _ => save(m, word, place.register()),
            }
        }
        m.mov64(registers.c_arguments[0], data);
        m.mov64(registers.c_arguments[1], registers.sp);
        m.call_c(Callee::Far(receive), None);
        if let [Place::Float(register)] = convention.results[..] {
            m.bits_to_float(Double, register, Reg(0));
        }
        convention.buffered().for_each(|(place, offset)| restore(m, place.register(), buffer.plus(offset)));
        m.leave();
        m.ret();
        m.finish()
    }
}
