//! The virtual operand stack, which delays moving a value to its slot for as long as it can.
//!
//! A register belongs to the entries that name it, or else to the current instruction, so it is never freed by hand.
//! Templates do not write to the registers that they pop. Slots are always written as 64 bits, since a load that is
//! wider than the store before it stalls.

use smallvec::SmallVec;
use vela_classfile::bytecode::Instruction;
use vela_classfile::{Kind, flow};

use super::{Template, Tier, reserved, width};
use crate::abi::RuntimeCall;
use crate::masm::{FOperand, FReg, Mem, Operand, Precision, Reg, Test, Width};
use crate::target::Registers;

/// How many general registers a template may take without calling [`Template::spill_registers`].
const TEMPORARIES: u32 = 5;
const FLOAT_TEMPORARIES: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Value {
    /// In its own slot.
    Slot,
    /// The second half of a `long` or `double`.
    Half,
    /// Of any kind, as bits.
    Reg(Reg),
    FReg(FReg),
    Const(i64),
    /// The same as a local that has not been written since.
    Local(Mem),
}

#[derive(Clone, Copy)]
struct Entry {
    value: Value,
    is_reference: bool,
}

pub(super) struct Stack {
    /// The slot of the first entry.
    base: Mem,
    entries: Vec<Entry>,
    /// Sets of registers, general then floating-point.
    all: [u32; 2],
    free: [u32; 2],
    /// The references that were not in their slots when the instruction began.
    unwritten: SmallVec<[Mem; 2]>,
    /// Locals that are known not to be null.
    pub not_null: SmallVec<[Mem; 4]>,
}

impl Stack {
    pub fn new(registers: &Registers) -> Stack {
        let usable = |register: &&Reg| **register != registers.method && !reserved(registers).contains(register);
        let integers = registers.allocatable.iter().filter(usable).map(|register| 1 << register.0).sum();
        let all = [integers, registers.float_allocatable.iter().map(|register| 1 << register.0).sum()];
        let (unwritten, not_null) = Default::default();
        Stack { base: Mem::absolute(0), entries: Vec::new(), all, free: all, unwritten, not_null }
    }

    /// Starts afresh, with every value in its slot.
    pub fn reset(&mut self, base: Mem, slots: &[flow::Slot]) {
        let entry = |slot: &flow::Slot| Entry {
            value: if slot.is_some() { Value::Slot } else { Value::Half },
            is_reference: *slot == Some(Kind::Reference),
        };
        self.base = base;
        self.entries.clear();
        self.entries.extend(slots.iter().map(entry));
        self.not_null.clear();
        self.free = self.all;
    }

    pub fn depth(&self) -> usize {
        self.entries.len()
    }

    pub fn slot(&self, index: usize) -> Mem {
        self.base.plus(-8 * index as i32)
    }

    pub fn drop(&mut self, slots: usize) {
        self.entries.truncate(self.depth() - slots);
    }

    pub fn unwritten_references(&self) -> SmallVec<[Mem; 2]> {
        self.unwritten.clone()
    }

    /// The values that are not in their slots, with those.
    pub fn unsaved(&self) -> SmallVec<[(Value, Mem); 4]> {
        let entries = self.entries.iter().enumerate().map(|(index, entry)| (entry.value, self.slot(index)));
        entries.filter(|(value, _)| !matches!(value, Value::Slot | Value::Half)).collect()
    }

    fn take(&mut self, class: usize) -> u8 {
        let number = self.free[class].trailing_zeros();
        assert!(number < 32, "a template ran out of registers");
        self.free[class] &= !(1 << number);
        number as u8
    }
}

impl<'a, T: Tier<'a>> Template<'a, T> {
    pub(super) fn begin_instruction(&mut self) {
        let stack = &mut self.stack;
        stack.free = stack.all;
        stack.unwritten.clear();
        for (index, entry) in stack.entries.iter().enumerate() {
            match entry.value {
                Value::Slot | Value::Half => continue,
                Value::Reg(register) => stack.free[0] &= !(1 << register.0),
                Value::FReg(register) => stack.free[1] &= !(1 << register.0),
                Value::Const(_) | Value::Local(_) => {}
            }
            if entry.is_reference {
                stack.unwritten.push(stack.slot(index));
            }
        }
        if stack.free[0].count_ones() < TEMPORARIES || stack.free[1].count_ones() < FLOAT_TEMPORARIES {
            self.spill_registers();
        }
    }

    pub(super) fn temp(&mut self) -> Reg {
        Reg(self.stack.take(0))
    }

    pub(super) fn float_temp(&mut self) -> FReg {
        FReg(self.stack.take(1))
    }

    pub(super) fn save_value(&mut self, value: Value, to: Mem) {
        match value {
            Value::FReg(register) => self.m.fstore(Precision::Double, to, register),
            Value::Reg(register) => self.m.store64(to, register),
            Value::Const(bits) => self.m.store64(to, bits),
            Value::Local(local) => self.m.store64(to, local),
            Value::Slot | Value::Half => unreachable!("it is in its slot"),
        }
    }

    /// Loads a register again after a call.
    pub(super) fn restore_value(&mut self, value: Value, from: Mem) {
        match value {
            Value::FReg(register) => self.m.fmov(Precision::Double, register, from.into()),
            Value::Reg(register) => self.m.mov64(register, from),
            _ => {}
        }
    }

    fn write(&mut self, index: usize, to: Mem) {
        match self.stack.entries[index].value {
            Value::Slot | Value::Half => self.m.store64(to, self.stack.slot(index)),
            value => self.save_value(value, to),
        }
    }

    /// Moves the chosen entries to their slots.
    fn spill(&mut self, chosen: impl Fn(usize, Value) -> bool) {
        for index in 0..self.stack.depth() {
            let value = self.stack.entries[index].value;
            if !matches!(value, Value::Slot | Value::Half) && chosen(index, value) {
                let slot = self.stack.slot(index);
                self.write(index, slot);
                self.stack.entries[index].value = Value::Slot;
                self.stack.unwritten.retain(|unwritten| *unwritten != slot);
            }
        }
    }

    /// Frees every register. The template has taken none yet, or is done with those it has.
    pub(super) fn spill_registers(&mut self) {
        self.spill(|_, value| matches!(value, Value::Reg(_) | Value::FReg(_)));
        self.stack.free = self.stack.all;
    }

    /// Puts every entry in its slot, but for the top `kept`.
    pub(super) fn synchronize_below(&mut self, kept: usize) {
        let end = self.stack.depth() - kept;
        self.spill(|index, _| index < end);
    }

    pub(super) fn synchronize(&mut self) {
        self.synchronize_below(0);
    }

    pub(super) fn before_writing(&mut self, local: Mem) {
        self.spill(|_, value| value == Value::Local(local));
        self.stack.not_null.retain(|known| *known != local);
    }

    pub(super) fn push(&mut self, kind: Kind, value: Value) {
        self.stack.entries.push(Entry { value, is_reference: kind == Kind::Reference });
        if kind.slots() == 2 {
            self.stack.entries.push(Entry { value: Value::Half, is_reference: false });
        }
    }

    pub(super) fn push_operand(&mut self, kind: Kind, operand: Operand) {
        let value = match operand {
            Operand::Imm(bits) => Value::Const(bits),
            _ => Value::Reg(self.in_register(Width::W64, operand)),
        };
        self.push(kind, value);
    }

    /// Pushes a new register, for the template to fill.
    pub(super) fn push_temp(&mut self, kind: Kind) -> Reg {
        let register = self.temp();
        self.push(kind, Value::Reg(register));
        register
    }

    pub(super) fn push_float_temp(&mut self, kind: Kind) -> FReg {
        let register = self.float_temp();
        self.push(kind, Value::FReg(register));
        register
    }

    /// The bits of the entry at `index`.
    pub(super) fn operand(&mut self, index: usize) -> Operand {
        match self.stack.entries[index].value {
            Value::Slot | Value::Half => self.stack.slot(index).into(),
            Value::Reg(register) => register.into(),
            Value::Const(bits) => bits.into(),
            Value::Local(local) => local.into(),
            Value::FReg(register) => {
                let bits = self.temp();
                self.m.float_to_bits(Precision::Double, bits, register);
                bits.into()
            }
        }
    }

    pub(super) fn float_operand(&mut self, index: usize) -> FOperand {
        if let Value::FReg(register) = self.stack.entries[index].value {
            return register.into();
        }
        match self.operand(index) {
            Operand::Mem(address) => address.into(),
            Operand::Imm(bits) => FOperand::Bits(bits as u64),
            Operand::Reg(bits) => {
                let register = self.float_temp();
                self.m.bits_to_float(Precision::Double, register, bits);
                register.into()
            }
        }
    }

    pub(super) fn in_register(&mut self, width: Width, operand: Operand) -> Reg {
        let Operand::Reg(register) = operand else {
            let register = self.temp();
            self.m.mov(width, register, operand);
            return register;
        };
        register
    }

    pub(super) fn peek(&mut self, kind: Kind) -> Operand {
        self.operand(self.stack.depth() - kind.slots() as usize)
    }

    pub(super) fn pop(&mut self, kind: Kind) -> Operand {
        let operand = self.peek(kind);
        self.stack.drop(kind.slots() as usize);
        operand
    }

    pub(super) fn pop_register(&mut self, kind: Kind) -> Reg {
        let operand = self.pop(kind);
        self.in_register(width(kind), operand)
    }

    pub(super) fn pop_float(&mut self, kind: Kind) -> FOperand {
        let operand = self.float_operand(self.stack.depth() - kind.slots() as usize);
        self.stack.drop(kind.slots() as usize);
        operand
    }

    /// The reference at `operand`, after throwing if it is null.
    pub(super) fn object(&mut self, operand: Operand) -> Reg {
        let object = self.in_register(Width::W64, operand);
        if let Operand::Mem(local) = operand {
            if self.stack.not_null.contains(&local) {
                return object;
            }
            if local.base == self.stack.base.base && local.offset > self.stack.base.offset {
                self.stack.not_null.push(local);
            }
        }
        let null = self.throw(RuntimeCall::ThrowNullPointer, &[]);
        self.m.branch(Test::zero(Width::W64, object), null);
        object
    }

    pub(super) fn pop_object(&mut self) -> Reg {
        let operand = self.pop(Kind::Reference);
        self.object(operand)
    }

    pub(super) fn pop_to_local(&mut self, kind: Kind, local: Mem) {
        self.before_writing(local);
        self.write(self.stack.depth() - kind.slots() as usize, local);
        self.stack.drop(kind.slots() as usize);
    }

    /// `Dup` or `Swap`. An entry that is in its slot cannot move, so it is loaded first.
    pub(super) fn shuffle(&mut self, instruction: &Instruction) {
        let (moved, stays) = match *instruction {
            Instruction::Dup { count, under } => (usize::from(count + under), under == 0),
            _ => (2, false),
        };
        let first = self.stack.depth() - moved;
        let before: SmallVec<[Entry; 4]> = self.stack.entries[first..].into();
        for index in first..first + moved {
            if self.stack.entries[index].value == Value::Slot {
                let register = self.in_register(Width::W64, self.stack.slot(index).into());
                self.stack.entries[index].value = Value::Reg(register);
            }
        }
        flow::shuffle(&mut self.stack.entries, instruction);
        if stays {
            self.stack.entries[first..first + moved].copy_from_slice(&before);
        }
    }

    /// Runs `body` on a copy of the stack and its registers.
    pub(super) fn branch_off(&mut self, body: impl FnOnce(&mut Self)) {
        let before = (self.stack.entries.clone(), self.stack.free);
        body(self);
        (self.stack.entries, self.stack.free) = before;
    }
}
