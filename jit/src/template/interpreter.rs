//! The interpreter: each template once, ending in a jump through a table of them all.
//!
//! Between instructions every value is in its slot. Two registers hold the address of the current instruction and
//! that of the first free slot, and neither changes until a template ends.

use std::ops::Range;

use vela_classfile::bytecode::{Instruction, InvokeKind, Switch, op, try_decode};
use vela_classfile::{BasicType, Kind, Signature};

use super::calls::{argument_places, pass, prologue, ready_bit};
use super::site::SiteRef;
use super::{Rest, Template, Tier, reserved};
use crate::abi::{MethodHeader, Site, frame};
use crate::masm::Binary::{Add, And, Sar, Shl, Shr, Sub};
use crate::masm::Width::{W32, W64};
use crate::masm::{Callee, Code, Cond, Label, Mem, Operand, Order, Precision, Reg, Size, Test, Unary};
use crate::snippets::{self, field};
use crate::stubs::{Environment, Generator, Stubs};

/// How many slots a template may pop.
const VISIBLE: usize = 4;
const SITE_SHIFT: u32 = size_of::<Site>().ilog2();
const RESULTS: usize = Kind::ALL.len() + 1;

/// The addresses of the interpreter. A frame is interpreted if its return address lies in `code`.
pub struct Interpreter {
    pub code: Range<u32>,
    /// Runs the instruction at [`frame::INSTRUCTION`], with the operand stack that [`frame::TOP`] says.
    pub resume: u32,
    start: u32,
    /// For each kind of result, the call and its return address.
    calls: [[u32; 2]; RESULTS],
}

fn result_index(result: Option<Kind>) -> usize {
    result.map_or(RESULTS - 1, |kind| kind as usize)
}

struct Interpreting {
    pc: Reg,
    top: Reg,
    table: Label,
    /// Where a backward branch goes.
    looped: Label,
    opcode: u8,
    is_wide: bool,
    length: u32,
    has_ended: bool,
}

type T<'a> = Template<'a, Interpreting>;

impl Interpreter {
    /// Where a callee returns to an interpreted frame, which then pushes the result and goes on after the call.
    pub fn return_point(&self, result: Option<Kind>) -> u32 {
        self.calls[result_index(result)][1]
    }

    pub(crate) fn generate(
        environment: &Environment,
        stubs: &Stubs,
        install: &mut dyn FnMut(&Code) -> u32,
    ) -> Interpreter {
        let mut m = environment.target.assembler();
        let ([pc, top], entries) = (reserved(m.registers()), [(); 256].map(|()| m.label()));
        let (table, looped) = (m.buffer().address_table(&entries), m.label());
        let tier =
            Interpreting { pc, top, table, looped, opcode: op::NOP, is_wide: false, length: 0, has_ended: false };
        let t = &mut Template { m, ..Template::new(environment, stubs, tier) };

        let start = t.start();
        let resume = t.m.here();
        t.reload();
        t.dispatch();
        t.m.bind(looped);
        t.restart();
        let counter = t.method_field(|method| field!(method, MethodHeader, loops_left));
        t.loop_head(counter);
        t.dispatch();
        let calls: [_; RESULTS] = std::array::from_fn(|i| t.call_point(Kind::ALL.get(i).copied()));

        for (opcode, entry) in (0..=u8::MAX).zip(entries) {
            if opcode <= op::GOTO_W {
                t.m.align(16);
            }
            t.m.bind(entry);
            match opcode {
                op::WIDE => t.wide(),
                _ => t.template(opcode, false),
            }
        }
        t.emit_slow_paths();

        let code = t.m.finish();
        let base = install(&code);
        let at = |label| base + code.offset(label);
        let calls = calls.map(|labels| labels.map(at));
        Interpreter { code: base..base + code.size() as u32, resume: at(resume), start: at(start), calls }
    }
}

impl T<'_> {
    /// Forgets all about the last template.
    fn restart(&mut self) {
        self.stack.reset(Mem::at(self.tier.top, 8 * VISIBLE as i32), &[Some(Kind::Int); VISIBLE]);
        self.tier.has_ended = false;
    }

    fn template(&mut self, opcode: u8, is_wide: bool) {
        // Operands that decode for every opcode: 4 is an array type, and a table from 0 to 0 has one case.
        let mut sample = [0; 24];
        sample[..2].copy_from_slice(&if is_wide { [op::WIDE, opcode] } else { [opcode, 4] });
        let decoded = try_decode(&sample, 0).filter(|(it, _)| !matches!(it, Instruction::Jsr(_) | Instruction::Ret(_)));
        let Some((instruction, length)) = decoded else { return self.m.trap() };
        self.restart();
        (self.tier.opcode, self.tier.is_wide, self.tier.length) = (opcode, is_wide, length);
        self.instruction(instruction);
        if instruction.falls_through() && !self.tier.has_ended {
            self.next();
        }
    }

    fn wide(&mut self) {
        for opcode in (op::ILOAD..=op::ALOAD).chain(op::ISTORE..=op::ASTORE).chain([op::IINC]) {
            self.restart();
            let (widened, other) = (self.read(Size::U8, 1), self.m.label());
            self.m.branch32(Cond::Ne, widened, u32::from(opcode), other);
            self.template(opcode, true);
            self.m.bind(other);
        }
        self.m.trap();
    }

    /// The big-endian operand at `offset` in the current instruction.
    fn read(&mut self, size: Size, offset: i32) -> Reg {
        let value = self.temp();
        self.read_at(size, value, Mem::at(self.tier.pc, offset));
        value
    }

    fn read_at(&mut self, size: Size, to: Reg, from: Mem) {
        self.m.load(size, Order::Plain, to, from);
        if size.log2() > 0 {
            self.m.unary(Unary::ReverseBytes, W32, to, to);
        }
        if size.log2() == 1 {
            self.m.op32(if size == Size::I16 { Sar } else { Shr }, to, to, 16);
        }
    }

    fn method_field(&mut self, field: impl FnOnce(Reg) -> Mem) -> Mem {
        field(self.in_register(W64, self.method_slot().into()))
    }

    fn dispatch(&mut self) {
        let opcode = self.m.registers().method;
        self.m.load(Size::U8, Order::Plain, opcode, Mem::at(self.tier.pc, 0));
        self.m.jump_through(self.tier.table, opcode);
    }

    fn settle_stack(&mut self) {
        self.synchronize();
        let moved = self.stack.slot(self.stack.depth()).offset;
        if moved != 0 {
            self.m.op64(Add, self.tier.top, self.tier.top, moved);
        }
    }

    fn next(&mut self) {
        self.settle_stack();
        self.m.op64(Add, self.tier.pc, self.tier.pc, self.tier.length);
        self.dispatch();
    }

    /// Branches by a 32-bit `offset`.
    fn go(&mut self, offset: Reg) {
        self.settle_stack();
        self.m.extend(Size::I32, offset, offset);
        self.m.op64(Add, self.tier.pc, self.tier.pc, offset);
        self.m.branch64(Cond::Le, offset, 0, self.tier.looped);
        self.dispatch();
    }

    /// Writes the two registers to the frame.
    fn save(&mut self, temp: Reg) {
        self.m.store64(self.m.frame(frame::INSTRUCTION), self.tier.pc);
        self.m.op64(Sub, temp, self.tier.top, self.m.registers().fp);
        self.m.store64(self.m.frame(frame::TOP), temp);
    }

    fn reload(&mut self) {
        self.m.mov64(self.tier.pc, self.m.frame(frame::INSTRUCTION));
        self.m.op64(Add, self.tier.top, self.m.registers().fp, self.m.frame(frame::TOP));
    }

    /// Follows the prologue of every interpreted method.
    fn start(&mut self) -> Label {
        let (entry, registers, Interpreting { pc, top, .. }) = (self.m.here(), self.m.registers(), &self.tier);
        let (pc, top) = (*pc, *top);
        self.m.mov64(pc, field!(registers.method, MethodHeader, bytecode));
        self.m.mov32(top, field!(registers.method, MethodHeader, max_locals));
        self.m.unary(Unary::Neg, W64, top, top);
        self.m.lea(W64, top, Mem::indexed(registers.fp, top, 3, frame::slot(0)));
        self.restart();
        self.lock_method();
        self.dispatch();
        entry
    }

    fn call_point(&mut self, result: Option<Kind>) -> [Label; 2] {
        let (call, registers, Interpreting { pc, top, .. }) = (self.m.here(), self.m.registers(), &self.tier);
        let (pc, top, [opcode, length, ..]) = (*pc, *top, registers.spare());
        self.m.call(snippets::method_entry(&*self.m));
        let returned = self.m.here();
        self.reload();
        if let Some(kind) = result {
            match kind.is_floating() {
                true => self.m.fstore(Precision::Double, Mem::at(top, 0), registers.float_result),
                false => self.m.store64(Mem::at(top, 0), registers.result),
            }
            self.m.op64(Sub, top, top, 8 * kind.slots());
        }
        self.m.load(Size::U8, Order::Plain, opcode, Mem::at(pc, 0));
        self.m.set(Test::int(Cond::AboveEq, W32, opcode, u32::from(op::INVOKEINTERFACE)), length);
        self.m.lea(W64, pc, Mem::indexed(pc, length, 1, 3));
        self.dispatch();
        [call, returned]
    }

    /// Ends the template once for each of `types`, which start at boolean, as `number` says.
    fn for_each_type<'a>(t: &mut T<'a>, number: Reg, types: &[BasicType], rest: Rest<'_, 'a, Interpreting>) {
        let labels = BasicType::ALL.map(|_| t.m.label());
        let label = |ty: BasicType| labels[ty as usize - BasicType::Boolean as usize];
        let unused = [label(types[0]); BasicType::Boolean as usize];
        t.m.jump_table(number, &unused.into_iter().chain(types.iter().map(|&ty| label(ty))).collect::<Vec<_>>());
        for ty in BasicType::ALL.into_iter().filter(|ty| types.contains(ty)) {
            t.m.bind(label(ty));
            t.branch_off(|t| {
                rest(t, ty);
                t.next();
            });
        }
        t.tier.has_ended = true;
    }
}

impl<'a> Tier<'a> for Interpreting {
    fn immediate(t: &mut T<'a>, value: i64) -> Operand {
        match t.tier.opcode {
            op::BIPUSH => t.read(Size::I8, 1).into(),
            op::SIPUSH => t.read(Size::I16, 1).into(),
            op::IINC if t.tier.is_wide => t.read(Size::I16, 4).into(),
            op::IINC => t.read(Size::I8, 2).into(),
            op::MULTIANEWARRAY => t.read(Size::U8, 3).into(),
            _ => value.into(),
        }
    }

    fn local(t: &mut T<'a>, index: u16) -> Mem {
        if t.tier.length == 1 {
            return t.m.frame(frame::slot(index.into()));
        }
        let index = if t.tier.is_wide { t.read(Size::U16, 2) } else { t.read(Size::U8, 1) };
        t.m.unary(Unary::Neg, W64, index, index);
        Mem::indexed(t.m.registers().fp, index, 3, frame::slot(0))
    }

    fn flags(t: &mut T<'a>) -> Operand {
        let flags = t.method_field(|method| field!(method, MethodHeader, flags));
        let register = flags.base.expect("the method is in a register");
        t.m.mov32(register, flags);
        register.into()
    }

    fn known_site(_: &T<'a>, _: u16, _: u8) -> Option<SiteRef<'a>> {
        None
    }

    fn site_address(t: &mut T<'a>, _: u16) -> Reg {
        let (site, method) = (t.temp(), t.m.registers().method);
        let operand = Mem::at(t.tier.pc, 1);
        match t.tier.opcode {
            op::INVOKEDYNAMIC => t.m.mov32(site, operand),
            op::LDC => t.read_at(Size::U8, site, operand),
            _ => t.read_at(Size::U16, site, operand),
        }
        t.m.mov64(method, t.method_slot());
        t.m.op32(Shl, site, site, SITE_SHIFT);
        t.m.op32(Add, site, site, field!(method, MethodHeader, sites));
        site
    }

    fn constant_kind(t: &T<'a>, _: u16) -> Kind {
        if t.tier.opcode == op::LDC2_W { Kind::Long } else { Kind::Int }
    }

    fn with_field_type(t: &mut T<'a>, site: SiteRef, _: u16, rest: Rest<'_, 'a, Self>) {
        use BasicType::*;
        let SiteRef::At(site) = site else { unreachable!("the interpreter knows no site") };
        let number = t.m.registers().method;
        t.m.load(Size::U8, Order::Plain, number, field!(site, Site, kind));
        // Floating-point values are moved as integers.
        T::for_each_type(t, number, &[Boolean, Char, Int, Long, Byte, Short, Int, Long, Reference], rest);
    }

    fn with_element_type(t: &mut T<'a>, _: BasicType, rest: Rest<'_, 'a, Self>) {
        let number = t.read(Size::U8, 1);
        T::for_each_type(t, number, &BasicType::ALL[..8], rest);
    }

    fn record_type(_: &mut T<'a>, _: Operand) {}

    fn branch(t: &mut T<'a>, test: Option<Test>, _: u32) {
        let not_taken = t.m.label();
        if let Some(test) = test {
            t.m.branch(test.negated(), not_taken);
        }
        let offset = t.read(if t.tier.opcode == op::GOTO_W { Size::U32 } else { Size::I16 }, 1);
        t.go(offset);
        t.m.bind(not_taken);
    }

    fn switch(t: &mut T<'a>, key: Reg, switch: Switch) {
        let (table, a, found) = (t.temp(), t.temp(), t.m.label());
        // The table is aligned within the method, wherever that lies.
        let start = t.method_field(|method| field!(method, MethodHeader, bytecode));
        t.m.op64(Sub, table, t.tier.pc, start);
        t.m.op64(And, table, table, -4);
        t.m.op64(Add, table, table, start);
        let word = |index: i32| Mem::at(table, 4 + 4 * index);
        if switch.low.is_some() {
            t.read_at(Size::U32, a, word(2));
            t.m.branch32(Cond::Gt, key, a, found);
            t.read_at(Size::U32, a, word(1));
            t.m.branch32(Cond::Lt, key, a, found);
            t.m.op32(Sub, key, key, a);
            t.m.lea(W64, table, Mem::indexed(table, key, 2, 12));
        } else {
            t.read_at(Size::U32, a, word(1));
            t.m.unary(Unary::ReverseBytes, W32, key, key);
            let again = t.m.here();
            t.m.branch(Test::zero(W32, a), found);
            t.m.op32(Sub, a, a, 1);
            t.m.branch32(Cond::Ne, key, Mem::indexed(table, a, 3, word(2).offset), again);
            t.m.lea(W64, table, Mem::indexed(table, a, 3, 12));
        }
        t.m.bind(found);
        t.read_at(Size::U32, a, word(0));
        t.go(a);
    }

    fn invoke(t: &mut T<'a>, kind: InvokeKind, index: u16) {
        let site = t.site(index, ready_bit(kind));
        let SiteRef::At(address) = site else { unreachable!("the interpreter knows no site") };
        let (first, top) = (t.temp(), t.tier.top);
        t.m.load(Size::U8, Order::Plain, first, field!(address, Site, slots));
        t.m.shifted(Add, W64, first, top, first, 3);
        t.select_callee(kind, site, Mem::at(first, 0).into());
        t.m.mov64(top, first);
        t.save(first);
        t.m.mov32(first, field!(address, Site, adapter));
        t.m.jump_to(Callee::Reg(first));
        t.tier.has_ended = true;
    }

    fn call_runtime(t: &mut T<'a>, stub: u32, _: u32) {
        t.save(t.m.registers().method);
        t.m.call(Callee::Code(stub));
        // A virtual thread may return on another stack.
        t.reload();
    }
}

impl Generator {
    /// The entry of every interpreted method with these kinds of argument.
    pub fn interpreter_entry(&self, signature: &Signature) -> Code {
        let m = &mut *self.environment.target.assembler();
        let due = m.label();
        prologue(m, &self.environment, signature, None, due);
        m.jump_to(Callee::Code(self.interpreter.start));
        m.bind(due);
        m.jump_to(Callee::Code(self.stubs.method_entry));
        m.finish()
    }

    /// The [`Site::adapter`] for calls with these kinds of argument, any appendix last, and this kind of result.
    pub fn call_adapter(&self, signature: &Signature) -> Code {
        let m = &mut *self.environment.target.assembler();
        let registers = m.registers();
        let ([_, first], [bytes, ..]) = (reserved(registers), registers.spare());
        if let outgoing @ 1.. = self.environment.arguments(signature).stack_bytes() {
            // `sp` stays lowered after the call, which is harmless as it is set from `fp`.
            m.mov64(bytes, m.frame(frame::METHOD));
            m.mov32(bytes, field!(bytes, MethodHeader, frame_bytes));
            m.op64(Add, bytes, bytes, outgoing);
            m.op64(Sub, bytes, registers.fp, bytes);
            m.mov64(registers.sp, bytes);
        }
        for (location, slot) in argument_places(&self.environment, signature) {
            pass(m, location, Mem::at(first, -8 * slot as i32).into());
        }
        m.jump_to(Callee::Code(self.interpreter.calls[result_index(signature.result.kind())][0]));
        m.finish()
    }
}
