//! The templates for entering and leaving a method, and for finding a call's target.

use std::sync::atomic::Ordering::Relaxed;

use vela_classfile::bytecode::InvokeKind;
use vela_classfile::{BasicType, Kind, Signature};

use super::arithmetic::precision;
use super::site::{SiteRef, Word};
use super::{Template, Tier, width};
use crate::abi::{Dispatch, MethodHeader, MethodId, RuntimeCall, frame, method_flags, ready};
use crate::masm::Width::{W32, W64};
use crate::masm::{Binary, Cond, Label, Masm, Mem, Operand, Precision, Reg};
use crate::snippets::{self, Wanted, field};
use crate::stubs::Environment;
use crate::target::Location;

/// Each argument's place in a call, with the number of slots before it.
pub(super) fn argument_places(
    environment: &Environment,
    signature: &Signature,
) -> impl Iterator<Item = (Location, u32)> {
    let slots = signature.kinds().scan(0, |next, kind| Some(std::mem::replace(next, *next + kind.slots())));
    environment.arguments(signature).locations.into_iter().zip(slots)
}

/// Counts the entry, checks the stack, pushes a frame of `bytes` and fills the argument locals. Before the frame is
/// there, it may branch to `due`.
pub(super) fn prologue(
    m: &mut dyn Masm,
    environment: &Environment,
    signature: &Signature,
    bytes: Option<u32>,
    due: Label,
) {
    let registers = m.registers();
    let [lowest, size, ..] = registers.spare();
    m.count_down(field!(registers.method, MethodHeader, entries_left), due);
    if bytes.is_none() {
        m.mov32(size, field!(registers.method, MethodHeader, frame_bytes));
    }
    m.op64(Binary::Sub, lowest, registers.sp, bytes.map_or(size.into(), Operand::from));
    snippets::check_stack(m, lowest, due);
    m.enter(bytes.unwrap_or(0));
    if bytes.is_none() {
        m.op64(Binary::Sub, registers.sp, registers.sp, size);
    }
    m.store64(m.frame(frame::METHOD), registers.method);
    for (location, slot) in argument_places(environment, signature) {
        let local = m.frame(frame::slot(slot));
        match location {
            Location::Integer(register) => m.store64(local, register),
            Location::Float(register) => m.fstore(Precision::Double, local, register),
            Location::Stack(word) => m.store64(local, m.frame(frame::STACK_ARGUMENTS + 8 * word as i32)),
        }
    }
}

/// Moves an argument from memory or a constant to its place.
pub(super) fn pass(m: &mut dyn Masm, location: Location, value: Operand) {
    use crate::masm::FOperand;
    match (location, value) {
        (Location::Integer(register), _) => m.mov64(register, value),
        (Location::Stack(word), _) => m.store64(Mem::at(m.registers().sp, 8 * word as i32), value),
        (Location::Float(register), Operand::Imm(bits)) => {
            m.fmov(Precision::Double, register, FOperand::Bits(bits as u64))
        }
        (Location::Float(register), Operand::Mem(slot)) => m.fmov(Precision::Double, register, slot.into()),
        (Location::Float(register), Operand::Reg(bits)) => m.bits_to_float(Precision::Double, register, bits),
    }
}

pub(super) fn ready_bit(kind: InvokeKind) -> u8 {
    match kind {
        InvokeKind::Static => ready::STATIC,
        InvokeKind::Special => ready::SPECIAL,
        _ => ready::INVOKE,
    }
}

impl<'a, T: Tier<'a>> Template<'a, T> {
    /// The method's flags, masked.
    fn flag_bits(&mut self, mask: u32) -> Operand {
        match T::flags(self) {
            Operand::Imm(flags) => (flags as u32 & mask).into(),
            flags => {
                let bits = self.in_register(W32, flags);
                self.m.op32(Binary::And, bits, bits, mask);
                bits.into()
            }
        }
    }

    /// Follows the prologue, with the method register still set.
    pub(super) fn lock_method(&mut self) {
        let synchronized = self.flag_bits(method_flags::SYNCHRONIZED);
        self.when(synchronized, Cond::Ne, 0, |t| {
            let (is_static, object) = (t.flag_bits(method_flags::STATIC), t.temp());
            t.when(is_static, Cond::Eq, 0, |t| t.m.mov64(object, t.m.frame(frame::slot(0))));
            t.when(is_static, Cond::Ne, 0, |t| {
                t.m.mov32(object, field!(t.m.registers().method, MethodHeader, holder));
                snippets::load_mirror(&mut *t.m, object, object);
            });
            t.m.store64(t.m.frame(frame::LOCK), object);
            t.change_monitor(RuntimeCall::LockMethod, object);
        });
    }

    pub(super) fn leave_method(&mut self, kind: Option<Kind>) {
        let registers = self.m.registers();
        let synchronized = self.flag_bits(method_flags::SYNCHRONIZED);
        self.when(synchronized, Cond::Ne, 0, |t| {
            t.synchronize();
            let object = t.in_register(W64, t.m.frame(frame::LOCK).into());
            t.change_monitor(RuntimeCall::UnlockMethod, object);
        });
        match kind {
            // Final fields that a constructor set are seen by whoever sees the object.
            None => snippets::publish(&mut *self.m),
            Some(kind) if kind.is_floating() => {
                let value = self.pop_float(kind);
                self.m.fmov(precision(kind), registers.float_result, value);
            }
            Some(Kind::Int) => {
                let value = self.pop_register(Kind::Int);
                let narrow = self.flag_bits(u32::MAX << method_flags::NARROW_RESULT_SHIFT);
                self.when(narrow, Cond::Ne, 0, |t| {
                    for ty in [BasicType::Boolean, BasicType::Byte, BasicType::Char, BasicType::Short] {
                        let bits = (ty as u32) << method_flags::NARROW_RESULT_SHIFT;
                        t.when(narrow, Cond::Eq, bits, |t| snippets::narrow(&mut *t.m, ty, value, value));
                    }
                });
                self.m.mov64(registers.result, value);
            }
            Some(kind) => {
                let value = self.pop(kind);
                self.m.mov(width(kind), registers.result, value);
            }
        }
        self.m.leave();
        self.m.ret();
    }

    /// Throws unless `receiver` is of the class in the site's `word`, if there is one.
    fn check_receiver(&mut self, site: SiteRef, word: Word, receiver: Reg) {
        self.when(site.get(word), Cond::Ne, 0, |t| {
            let (wanted, class, temp) = (t.site_class(site, word), t.temp(), t.m.registers().method);
            let unfit = t.throw(RuntimeCall::ThrowIncompatibleReceiver, &[class.into(), wanted.operand()]);
            snippets::load_class(&mut *t.m, class, receiver);
            snippets::check_subtype(&mut *t.m, class, wanted, temp, unfit);
        });
    }

    /// Puts the callee in the method register, and any appendix in the first free slot.
    pub(super) fn select_callee(&mut self, kind: InvokeKind, site: SiteRef, receiver: Operand) {
        let method = self.m.registers().method;
        let receiver = kind.has_receiver().then(|| self.object(receiver));
        match (kind, receiver) {
            (InvokeKind::Static, _) => return self.m.mov32(method, site.get(Word::Target)),
            (InvokeKind::Special, Some(receiver)) => {
                self.check_receiver(site, Word::Bits, receiver);
                return self.m.mov32(method, site.get(Word::Special));
            }
            (InvokeKind::Interface, Some(receiver)) => self.check_receiver(site, Word::Root, receiver),
            _ => {}
        }
        let dispatch = self.site_dispatch(site);
        if !matches!(dispatch, Operand::Imm(way) if way == Dispatch::Virtual as i64 || way == Dispatch::Interface as i64)
        {
            self.m.mov32(method, site.get(Word::Target));
        }
        self.when(dispatch, Cond::Ne, Dispatch::Direct as u32, |t| {
            if kind != InvokeKind::Interface {
                t.when(dispatch, Cond::Eq, Dispatch::Appendix as u32, |t| {
                    let appendix = t.site_object(site);
                    t.m.store64(t.stack.slot(t.stack.depth()), appendix);
                });
            }
            if let Some(receiver) = receiver {
                t.dispatch_on(receiver, site, dispatch);
            }
        });
    }

    fn dispatch_on(&mut self, receiver: Reg, site: SiteRef, dispatch: Operand) {
        let (method, class, offset) = (self.m.registers().method, self.temp(), site.get(Word::Offset));
        T::record_type(self, receiver.into());
        snippets::load_class(&mut *self.m, class, receiver);
        self.when(dispatch, Cond::Eq, Dispatch::Virtual as u32, |t| {
            snippets::select_virtual(&mut *t.m, method, class, offset)
        });
        self.when(dispatch, Cond::Eq, Dispatch::Interface as u32, |t| {
            let interface = match site {
                SiteRef::Known(known, metadata) => {
                    site.wanted(metadata.method(MethodId(known.target.load(Relaxed))).holder.0.into())
                }
                SiteRef::At(_) => Wanted::Reg(t.in_register(W32, field!(method, MethodHeader, holder).into())),
            };
            let unfit = t.throw(RuntimeCall::ThrowIncompatibleReceiver, &[class.into(), interface.operand()]);
            snippets::select_interface(&mut *t.m, method, class, interface, offset, unfit);
        });
    }
}
