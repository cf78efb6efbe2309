//! Loads, stores, atomics, allocation and locks.

use vela_classfile::BasicType;
use vela_gc::Barriers;
use vela_gc::barrier::Load;
use vela_gc::layout::LENGTH_OFFSET;

use super::{Emitter, precision};
use crate::abi::RuntimeCall;
use crate::ir::{Access, Atomic, Hooks, Op, Order, Ranged, Type};
use crate::masm::{self, Binary, Cond, Masm, Mem, Operand, Reg, Width};
use crate::regalloc::{Instruction, Place};
use crate::snippets;

pub(super) fn address(access: Access, operands: &[Place]) -> Mem {
    match *operands {
        [base] => Mem::at(base.reg(), access.offset),
        [base, index] => Mem::indexed(base.reg(), index.reg(), access.scale, access.offset),
        _ => unreachable!("an address has a base and at most an index"),
    }
}

fn order(access: Access) -> masm::Order {
    match access.order {
        Order::Plain | Order::Opaque => masm::Order::Plain,
        Order::Release => masm::Order::Ordered,
        Order::Volatile => masm::Order::Volatile,
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn access(&mut self, step: &'a Instruction) {
        let (args, temps) = (&step.args, &step.temps);
        let to = || step.target().reg();
        match self.graph[step.value].op {
            Op::Thread(offset) => self.m.mov64(to(), self.m.thread(offset.into())),
            Op::ClassOf => snippets::load_class(self.m, to(), args[0].reg()),
            Op::Length => self.m.mov32(to(), Mem::at(args[0].reg(), LENGTH_OFFSET)),
            Op::InterfaceTable(interface) => {
                let wanted = self.known_class(interface);
                snippets::interface_table(self.m, to(), args[0].reg(), wanted);
            }
            Op::SameBytes => self.same_bytes(to(), [args[0].reg(), args[1].reg()], temps[0]),
            Op::Load(access) => self.load(access, step),
            Op::Store(access) => self.store(access, step, true),
            Op::Initialize(access) => self.store(access, step, false),
            Op::RangeBarrier(of) => {
                self.range_barrier(of, args[0].reg(), [args[1].reg(), args[2].reg()], [temps[0], temps[1]])
            }
            Op::Atomic(kind, access) => self.atomic(kind, access, step),
            Op::Fence(fence) => self.m.fence(fence),
            Op::New { class, bytes } => {
                let quick =
                    |m: &mut dyn Masm, full| snippets::allocate(m, to(), class.0.into(), bytes.into(), temps[0], full);
                self.with_slow_path(RuntimeCall::New, &[class.0.into()], step, quick);
                snippets::publish(self.m);
            }
            Op::NewArray { scale } => {
                let (class, length) = (self.operand(args[0]), self.operand(args[1]));
                let quick =
                    |m: &mut dyn Masm, slow| snippets::allocate_array(m, to(), class, length, scale, temps[0], slow);
                self.with_slow_path(RuntimeCall::NewArray, &[class, length], step, quick);
                snippets::publish(self.m);
            }
            op @ (Op::Lock | Op::Unlock) => {
                let (object, temps) = (args[0].reg(), [temps[0], temps[1]]);
                let call = if op == Op::Lock { RuntimeCall::Lock } else { RuntimeCall::Unlock };
                let quick = if op == Op::Lock { snippets::lock } else { snippets::unlock };
                self.with_slow_path(call, &[object.into()], step, |m, slow| quick(m, object, temps, slow));
            }
            op => unreachable!("{op:?} cannot be emitted"),
        }
    }

    /// Compares whole words from the end, since the padding after an array's last element is zero.
    fn same_bytes(&mut self, to: Reg, [a, b]: [Reg; 2], left: Reg) {
        let m = &mut *self.m;
        let (again, test, different, done) = (m.label(), m.label(), m.label(), m.label());
        m.mov32(left, Mem::at(a, LENGTH_OFFSET));
        m.branch32(Cond::Ne, left, Mem::at(b, LENGTH_OFFSET), different);
        m.op32(Binary::Sub, left, left, 1);
        m.op32(Binary::Sar, left, left, 3);
        m.jump(test);
        m.bind(different);
        m.mov32(to, 0);
        m.jump(done);
        m.bind(again);
        m.mov64(to, Mem::indexed(a, left, 3, Access::ELEMENTS));
        m.branch64(Cond::Ne, to, Mem::indexed(b, left, 3, Access::ELEMENTS), different);
        m.op32(Binary::Sub, left, left, 1);
        m.bind(test);
        m.branch32(Cond::Ge, left, 0, again);
        m.mov32(to, 1);
        m.bind(done);
    }

    fn barriers(&self, access: Access) -> Barriers {
        let barriers = self.runtime.barriers();
        if access.hooks == Hooks::Covered { barriers.without_hooks() } else { barriers }
    }

    fn load(&mut self, access: Access, step: &Instruction) {
        let (barriers, from, ty) = (self.barriers(access), address(access, &step.args), Type::of(access.ty));
        match (step.target(), step.temps.first()) {
            (Place::Float(to), None) => self.m.fmov(precision(ty), to, from.into()),
            (Place::Float(to), Some(&bits)) => {
                snippets::load_value(self.m, &barriers, access.ty, order(access), bits, from);
                self.m.bits_to_float(precision(ty), to, bits);
            }
            (to, _) if access.hooks == Hooks::Referent => {
                snippets::load_reference(self.m, &barriers, Load::Referent, order(access), to.reg(), from)
            }
            (to, _) => snippets::load_value(self.m, &barriers, access.ty, order(access), to.reg(), from),
        }
    }

    fn store(&mut self, access: Access, step: &Instruction, has_barriers: bool) {
        let (&value, operands) = step.args.split_last().expect("a store has a value");
        let (barriers, to, ty) = (self.barriers(access), address(access, operands), Type::of(access.ty));
        let value: Operand = match (value, step.temps.first()) {
            (Place::Float(value), None) => return self.m.fstore(precision(ty), to, value),
            (Place::Float(value), Some(&bits)) => {
                self.m.float_to_bits(precision(ty), bits, value);
                bits.into()
            }
            (_, Some(&temp)) if ty == Type::Ref && has_barriers => {
                let value = self.operand(value);
                return snippets::store_reference(self.m, &barriers, order(access), to, value, temp);
            }
            (Place::Integer(value), Some(&temp)) if ty == Type::Ref => {
                snippets::encode(self.m, barriers.encoding, value, temp).into()
            }
            _ => self.operand(value),
        };
        self.m.store(snippets::size_of(access.ty, barriers.encoding), order(access), to, value);
    }

    fn range_barrier(&mut self, of: Ranged, array: Reg, [first, last]: [Reg; 2], temps: [Reg; 2]) {
        let (barriers, done) = (self.runtime.barriers(), self.m.label());
        self.m.branch64(Cond::Gt, first, last, done);
        for (temp, index) in temps.into_iter().zip([first, last]) {
            self.m.lea(
                Width::W64,
                temp,
                Mem::indexed(array, index, barriers.encoding.element_shift(), Access::ELEMENTS),
            );
        }
        let machine = &mut snippets::Emit::new(self.m, None);
        match of {
            Ranged::Loads => barriers.before_loads(machine, temps[0], temps[1]),
            Ranged::Stores => barriers.before_stores(machine, temps[0], temps[1]),
        }
        self.m.bind(done);
    }

    fn atomic(&mut self, kind: Atomic, access: Access, step: &Instruction) {
        let (barriers, to) = (self.runtime.barriers(), step.target().reg());
        let (slot, size) = (address(access, &step.args[..2]), snippets::size_of(access.ty, barriers.encoding));
        let operands = &step.args[2..];
        let perform = |m: &mut dyn Masm| {
            let mut encoded = |index: usize| -> Reg {
                let value = operands[index].reg();
                step.temps.get(index).map_or(value, |&temp| snippets::encode(m, barriers.encoding, value, temp))
            };
            let first = encoded(0);
            let second = if operands.len() > 1 { encoded(1) } else { first };
            match kind {
                Atomic::CompareAndSet => {
                    let failed = m.label();
                    m.mov32(to, 0);
                    m.compare_and_swap(size, slot, first.into(), second, failed);
                    m.mov32(to, 1);
                    m.bind(failed);
                }
                Atomic::CompareAndExchange => m.compare_and_exchange(size, to, slot, first.into(), second),
                Atomic::Swap => m.atomic(masm::Atomic::Swap, size, to, slot, first),
                Atomic::Add => m.atomic(masm::Atomic::Add, size, to, slot, first),
            }
        };
        if access.ty != BasicType::Reference {
            return perform(self.m);
        }
        snippets::before_load(self.m, &barriers, slot, Load::Strong);
        snippets::with_store_barriers(
            self.m,
            &barriers,
            (slot, operands[operands.len() - 1].reg()),
            step.temps[0],
            perform,
        );
        if kind != Atomic::CompareAndSet {
            snippets::decode(self.m, barriers.encoding, to);
        }
    }
}
