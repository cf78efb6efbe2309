//! The entries of the methods by which method handles call.
//!
//! A linker finds its target and jumps to it with the arguments in place. A trailing member name stays where it is,
//! and the target ignores it.

use vela_classfile::{BasicType, Signature};

use super::Generator;
use crate::abi::{ExitKind, MethodHeader, RuntimeCall, frame};
use crate::masm::Width::W64;
use crate::masm::{Callee, Code, Cond, Mem, Order, Test};
use crate::snippets::{self, Wanted, field};
use crate::target::{Cpu, Location};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Linker {
    /// With the offsets of `MethodHandle.form` and `LambdaForm.vmentry`.
    InvokeBasic {
        form: i32,
        entry: i32,
    },
    Static,
    Special,
    /// `linkToVirtual` or `linkToInterface`: the target's `dispatch_offset` says which table to use.
    Dispatched,
    /// With the offset of the wrapper's address in the entry point, which stands where a member name would.
    Native(i32),
}

impl Generator {
    /// `vmtarget` is the offset of a member name's `MethodId`. A null or unfit receiver is thrown from an `Arguments`
    /// frame of the linker itself.
    pub fn linker(&self, linker: Linker, signature: &Signature, vmtarget: i32) -> Code {
        let environment = &self.environment;
        let m = &mut *environment.target.assembler();
        let registers = m.registers();
        let (receiver, [target, class, interface, selected, _]) = (registers.arguments[0], registers.spare());
        let (null, unfit) = (m.label(), m.label());
        match (linker, environment.arguments(signature).locations.last()) {
            (Linker::InvokeBasic { form, entry }, _) => {
                for (object, offset) in [(receiver, form), (target, entry)] {
                    let from = Mem::at(object, offset);
                    snippets::load_value(m, &environment.barriers, BasicType::Reference, Order::Plain, target, from);
                }
            }
            (_, Some(&Location::Integer(register))) => m.mov64(target, register),
            (_, Some(&Location::Stack(word))) => {
                let pushed = if environment.target.cpu == Cpu::X64 { frame::RETURN_ADDRESS } else { 0 };
                m.mov64(target, Mem::at(registers.sp, pushed + 8 * word as i32));
            }
            _ => panic!("a linker's last argument is a member name"),
        }
        if let Linker::Native(wrapper) = linker {
            m.jump_to(Callee::Mem(Mem::at(target, wrapper)));
            return m.finish();
        }
        if matches!(linker, Linker::Special | Linker::Dispatched) {
            m.branch(Test::zero(W64, receiver), null);
        }
        if linker == Linker::Dispatched {
            let (by_interface, offset) = (m.label(), field!(target, MethodHeader, dispatch_offset));
            m.mov32(target, Mem::at(target, vmtarget));
            snippets::load_class(m, class, receiver);
            m.branch32(Cond::Ge, offset, 0, by_interface);
            snippets::select_virtual(m, registers.method, class, offset.into());
            m.jump_to(snippets::method_entry(m));
            m.bind(by_interface);
            m.mov32(interface, field!(target, MethodHeader, holder));
            snippets::select_interface(m, selected, class, Wanted::Reg(interface), offset.into(), unfit);
            m.mov32(registers.method, selected);
        } else {
            m.mov32(registers.method, Mem::at(target, vmtarget));
        }
        m.jump_to(snippets::method_entry(m));

        let throw = |call| Callee::Code(self.stubs.runtime(ExitKind::Arguments, call));
        m.bind(null);
        m.jump_to(throw(RuntimeCall::ThrowNullPointer));
        m.bind(unfit);
        snippets::set_runtime_arguments(m, &[class.into(), interface.into()]);
        m.jump_to(throw(RuntimeCall::ThrowIncompatibleReceiver));
        m.finish()
    }
}
