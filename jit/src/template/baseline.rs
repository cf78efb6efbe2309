//! The baseline compiler: one pass of templates over a method, which also counts for its [`Profile`].
//!
//! Every value is in its slot at the edges of a block, and below the arguments of a call.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use vela_classfile::bytecode::{Instruction, InvokeKind, Switch, op};
use vela_classfile::flow::{self, Flow};
use vela_classfile::{BasicType, Kind, Signature};

use super::calls::{argument_places, pass, prologue, ready_bit};
use super::site::{Metadata, SiteRef};
use super::stack::Value;
use super::{Rest, Template, Tier, reserved};
use crate::abi::{Dispatch, MethodHeader, MethodId, Site, frame, method_flags};
use crate::masm::{Binary, Callee, Code, Cond, Label, Mem, Operand, Reg, Test};
use crate::profile::{self, Profile};
use crate::snippets;
use crate::stubs::Generator;

/// A method to compile.
pub struct Method<'a> {
    pub id: MethodId,
    pub signature: &'a Signature,
    pub flow: &'a Flow<'a>,
    /// What [`MethodHeader::bytecode`] points at.
    pub bytecode: &'a [u8],
    /// The site at an index from [`MethodHeader::sites`].
    pub site: &'a dyn Fn(u32) -> &'static Site,
    pub profile: &'a Profile,
}

pub struct Baseline {
    pub code: Code,
    /// The offset of each return address with its bci, in ascending order of offsets.
    pub returns: Vec<(u32, u32)>,
    /// The bci of each reachable handler and loop head with its offset, in ascending order.
    pub entries: Vec<(u32, u32)>,
}

struct Compiling<'a> {
    method: &'a Method<'a>,
    metadata: &'a dyn Metadata,
    blocks: Vec<Label>,
    returns: Vec<(Label, u32)>,
}

type T<'a> = Template<'a, Compiling<'a>>;

impl Generator {
    pub fn baseline(&self, method: &Method, metadata: &dyn Metadata) -> Baseline {
        let (flow, header) = (method.flow, metadata.method(method.id));
        let tier = Compiling { method, metadata, blocks: Vec::new(), returns: Vec::new() };
        let t = &mut Template::new(&self.environment, &self.stubs, tier);
        t.tier.blocks = flow.blocks.iter().map(|_| t.m.label()).collect();
        let base = t.m.frame(frame::slot(flow.code.max_locals.into()));
        let overwrites_receiver = |(_, instruction)| matches!(instruction, Instruction::Store(_, 0));
        let keeps_receiver = header.flags & method_flags::STATIC == 0
            && !vela_classfile::bytecode::instructions(flow.code.bytes, 0).any(overwrites_receiver);

        let due = t.m.label();
        prologue(&mut *t.m, &self.environment, method.signature, Some(header.frame_bytes), due);
        profile::count(&mut *t.m, Mem::absolute(method.profile.invocations_address()));
        t.stack.reset(base, &[]);
        t.lock_method();
        let mut entries = Vec::new();
        for (index, block) in flow.blocks.iter().enumerate() {
            t.m.bind(t.tier.blocks[index]);
            let Some(state) = &block.entry else { continue };
            t.bci = block.start;
            t.stack.reset(base, &state.stack);
            t.stack.not_null.extend(keeps_receiver.then(|| t.m.frame(frame::slot(0))));
            if block.is_loop_head {
                t.loop_head(Mem::absolute(method.id.0).plus(offset_of!(MethodHeader, loops_left) as i32));
            }
            if block.is_loop_head || block.is_handler {
                entries.push((block.start, t.m.here()));
            }
            let mut falls_through = true;
            for (bci, instruction) in flow.instructions(index) {
                t.bci = bci;
                t.instruction(instruction);
                falls_through = instruction.falls_through();
            }
            if falls_through {
                t.synchronize();
            }
        }
        t.emit_slow_paths();
        t.m.bind(due);
        t.m.jump_to(Callee::Code(self.stubs.method_entry));

        let code = t.m.finish();
        let returns = t.tier.returns.iter().map(|&(label, bci)| (code.offset(label), bci)).collect();
        let entries = entries.into_iter().map(|(bci, label)| (bci, code.offset(label))).collect();
        Baseline { code, returns, entries }
    }
}

impl<'a> T<'a> {
    fn lasting_site(&self, index: u16) -> &'a Site {
        let method = self.tier.method;
        match method.bytecode[self.bci as usize..] {
            [op::INVOKEDYNAMIC, a, b, c, d, ..] => (method.site)(u32::from_ne_bytes([a, b, c, d])),
            _ => (method.site)(index.into()),
        }
    }

    fn descriptor(&self, index: u16) -> &'a [u8] {
        self.tier.method.flow.pool.name_and_type(index).1
    }

    /// Adds 1 to a word of the current instruction's record.
    fn count(&mut self, word: usize) {
        let record = Mem::absolute(self.tier.method.profile.address(self.bci));
        profile::count(&mut *self.m, record.plus(4 * word as i32));
    }

    fn record_type_at(&mut self, key: u32, object: Operand) {
        let [record, register] = reserved(self.m.registers());
        self.m.mov32(record, self.tier.method.profile.address(key));
        self.m.mov64(register, object);
        self.m.call(Callee::Code(self.stubs.record_type));
    }

    fn jump_to_bci(&mut self, bci: u32) {
        self.m.jump(self.tier.blocks[self.tier.method.flow.block_at(bci)]);
    }

    fn note_return(&mut self, bci: u32) {
        let label = self.m.here();
        self.tier.returns.push((label, bci));
    }

    fn search(&mut self, key: Reg, cases: &[(i32, Label)], default: Label) {
        if cases.len() <= 4 {
            cases.iter().for_each(|&(value, label)| self.m.branch32(Cond::Eq, key, value, label));
            return self.m.jump(default);
        }
        let ((lower, upper), above) = (cases.split_at(cases.len() / 2), self.m.label());
        self.m.branch32(Cond::Ge, key, upper[0].0, above);
        self.search(key, lower, default);
        self.m.bind(above);
        self.search(key, upper, default);
    }
}

impl<'a> Tier<'a> for Compiling<'a> {
    fn immediate(_: &mut T<'a>, value: i64) -> Operand {
        value.into()
    }

    fn local(t: &mut T<'a>, index: u16) -> Mem {
        t.m.frame(frame::slot(index.into()))
    }

    fn flags(t: &mut T<'a>) -> Operand {
        t.tier.metadata.method(t.tier.method.id).flags.into()
    }

    fn known_site(t: &T<'a>, index: u16, ready: u8) -> Option<SiteRef<'a>> {
        let site = t.lasting_site(index);
        // Acquires the other fields from the thread that resolved the site.
        (site.ready.load(Acquire) & ready != 0).then_some(SiteRef::Known(site, t.tier.metadata))
    }

    fn site_address(t: &mut T<'a>, index: u16) -> Reg {
        let site = t.temp();
        t.m.mov32(site, std::ptr::from_ref(t.lasting_site(index)) as u32);
        site
    }

    fn constant_kind(t: &T<'a>, index: u16) -> Kind {
        flow::constant_kind(t.tier.method.flow.pool, index)
    }

    fn with_field_type(t: &mut T<'a>, _: SiteRef, index: u16, rest: Rest<'_, 'a, Self>) {
        rest(t, BasicType::from_letter(t.descriptor(index)[0]));
    }

    fn with_element_type(t: &mut T<'a>, element: BasicType, rest: Rest<'_, 'a, Self>) {
        rest(t, element);
    }

    fn record_type(t: &mut T<'a>, object: Operand) {
        t.record_type_at(t.bci, object);
    }

    fn branch(t: &mut T<'a>, test: Option<Test>, target: u32) {
        t.synchronize();
        let Some(test) = test else { return t.jump_to_bci(target) };
        let not_taken = t.m.label();
        t.m.branch(test.negated(), not_taken);
        t.count(0);
        t.jump_to_bci(target);
        t.m.bind(not_taken);
        t.count(1);
    }

    fn switch(t: &mut T<'a>, key: Reg, switch: Switch) {
        t.synchronize();
        let cases: Vec<_> = switch.cases().map(|(value, _)| (value, t.m.label())).collect();
        let default = t.m.label();
        if let Some(low) = switch.low {
            t.m.op32(Binary::Sub, key, key, low);
            t.m.branch32(Cond::AboveEq, key, cases.len() as u32, default);
            t.m.jump_table(key, &cases.iter().map(|case| case.1).collect::<Vec<_>>());
        } else {
            t.search(key, &cases, default);
        }
        let edges = cases.iter().zip(switch.cases()).map(|(case, (_, target))| (case.1, target));
        for (word, (label, target)) in edges.chain([(default, switch.default)]).enumerate() {
            t.m.bind(label);
            t.count(word);
            t.jump_to_bci(target);
        }
    }

    fn invoke(t: &mut T<'a>, kind: InvokeKind, index: u16) {
        let registers = t.m.registers();
        let mut signature = Signature::new(t.descriptor(index), kind.has_receiver());
        let slots = signature.slots() as usize;
        let first = t.stack.depth() - slots;
        t.synchronize_below(slots);
        t.spill_registers();
        let site = t.site(index, ready_bit(kind));
        if let Some(watched) = profile::watched_argument(kind, t.descriptor(index)) {
            let below: u32 = signature.kinds().take(watched).map(Kind::slots).sum();
            let argument = t.operand(first + below as usize);
            t.record_type_at(profile::argument_key(t.bci), argument);
        }
        let receiver = if kind.has_receiver() { t.operand(first) } else { Operand::Imm(0) };
        t.select_callee(kind, site, receiver);
        // A callee ignores an argument too many, so a site that may turn out to have an appendix always passes one.
        let has_appendix = matches!(kind, InvokeKind::Virtual | InvokeKind::Dynamic)
            && !matches!(site, SiteRef::Known(site, _) if site.dispatch.load(Relaxed) != Dispatch::Appendix as u8);
        if has_appendix {
            signature.arguments.push(BasicType::Reference);
            t.push(Kind::Reference, Value::Slot);
        }

        let outgoing = t.environment.arguments(&signature).stack_bytes();
        if outgoing != 0 {
            t.m.op64(Binary::Sub, registers.sp, registers.sp, outgoing);
        }
        for (location, slot) in argument_places(t.environment, &signature) {
            let value = t.operand(first + slot as usize);
            pass(&mut *t.m, location, value);
        }
        t.m.call(snippets::method_entry(&*t.m));
        t.note_return(t.bci);
        if outgoing != 0 {
            t.m.op64(Binary::Add, registers.sp, registers.sp, outgoing);
        }
        t.stack.drop(t.stack.depth() - first);
        match signature.result.kind() {
            Some(kind) if kind.is_floating() => t.push(kind, Value::FReg(registers.float_result)),
            Some(kind) => t.push(kind, Value::Reg(registers.result)),
            None => {}
        }
    }

    fn call_runtime(t: &mut T<'a>, stub: u32, bci: u32) {
        t.m.call(Callee::Code(stub));
        t.note_return(bci);
    }
}
