//! Starts, combines and finishes the values that live from step to step.

use super::Emitter;
use crate::masm::{Cond, FReg, Operand, Precision};
use crate::vector::isa::{Source, binary};
use crate::vector::kernel::{Binary, Lane, Role, Variable};

impl<'a> Emitter<'a> {
    /// Each with the register of each copy.
    fn variables(&self) -> impl Iterator<Item = (&'a Variable, &'a [u8])> + use<'a> {
        self.part.kernel.variables.iter().zip(self.part.fixed.variables.iter().map(|registers| &registers[..]))
    }

    /// `register op= table`
    fn apply_table(&mut self, op: Binary, lane: Lane, register: u8, value: impl Fn(u32) -> i64) {
        let (table, temp) = (self.table(lane, value), self.temp());
        self.encoder.load(self.m, temp, table);
        binary(self.encoder, self.m, op, lane, [register, register, temp]);
    }

    pub(super) fn start_variables(&mut self, copies: std::ops::Range<u32>) {
        for (variable, registers) in self.variables() {
            for (copy, &register) in (0..).zip(registers).filter(|(copy, _)| copies.contains(copy)) {
                self.start(variable, copy, register);
            }
        }
    }

    fn start(&mut self, &Variable { role, lane, .. }: &Variable, copy: u32, register: u8) {
        let lanes = self.plan.lanes();
        match role {
            Role::Reduction { identity, .. } => self.encoder.splat(self.m, lane, register, lane.wrap(identity).into()),
            Role::Polynomial { .. } if copy > 0 => self.encoder.splat(self.m, lane, register, Operand::Imm(0)),
            Role::Polynomial { input, .. } => {
                self.encoder.splat(self.m, lane, register, self.inputs[input]);
                self.apply_table(Binary::And, lane, register, |index| -i64::from(index == lanes - 1));
            }
            // The first copy may have moved on already.
            Role::Counter { step, .. } if copy > 0 => {
                let first = self.variables().find(|pair| pair.1.contains(&register)).map_or(register, |pair| pair.1[0]);
                self.encoder.load(self.m, register, Source::Reg(first));
                self.apply_table(Binary::Add, lane, register, |_| step.wrapping_mul((copy * lanes).into()));
            }
            Role::Counter { input, step } => {
                self.encoder.splat(self.m, lane, register, self.inputs[input]);
                self.apply_table(Binary::Add, lane, register, |index| step.wrapping_mul(index.into()));
            }
            Role::InOrder { input } | Role::Previous { input } | Role::Recurrence { input } => {
                self.encoder.splat(self.m, lane, register, self.inputs[input]);
            }
            // The element may not be there unless a trip is made.
            Role::Forwarded(place) => {
                let skip = self.m.label();
                self.m.branch64(Cond::Le, self.frame.left, 0, skip);
                let address = self.frame.address(self.m, place);
                self.encoder.splat(self.m, lane, register, address.into());
                self.m.bind(skip);
            }
        }
    }

    /// Saves or restores the variables of a part, which follow `earlier` ones.
    pub(super) fn move_variables(&mut self, earlier: u32, saves: bool) {
        for (number, (_, registers)) in (earlier..).zip(self.variables()) {
            match (saves, self.frame.saved_variable(number)) {
                (true, slot) => self.encoder.store(self.m, slot, registers[0]),
                (false, slot) => self.encoder.load(self.m, registers[0], Source::Mem(slot)),
            }
        }
    }

    /// Leaves what all the copies have gathered in the first.
    pub(super) fn combine_variables(&mut self) {
        for (&Variable { role, lane, .. }, registers) in self.variables() {
            for (copy, &register) in registers.iter().enumerate().skip(1) {
                match role {
                    Role::Reduction { op, .. } => self.encoder.combine(self.m, op, lane, registers[0], register),
                    Role::Polynomial { factor, .. } => {
                        let later = (registers.len() - copy) as u32 * self.plan.lanes();
                        self.apply_table(Binary::Mul, lane, register, |_| factor.wrapping_pow(later));
                        self.encoder.combine(self.m, Binary::Add, lane, registers[0], register);
                    }
                    _ => {}
                }
            }
        }
    }

    pub(super) fn finish_variables(&mut self) {
        let (last, temp) = (self.plan.lanes() - 1, self.temp());
        for (&Variable { role, lane, result, .. }, registers) in self.variables() {
            let (Some(word), register) = (result, registers[0]) else { continue };
            match role {
                Role::Reduction { op, .. } => self.encoder.reduce(self.m, op, lane, register, temp),
                Role::Polynomial { factor, .. } => {
                    self.apply_table(Binary::Mul, lane, register, |index| {
                        factor.wrapping_pow(last.saturating_sub(index))
                    });
                    self.encoder.reduce(self.m, Binary::Add, lane, register, temp);
                }
                Role::Previous { .. } => {
                    self.encoder.element(self.m, register, register, last * self.plan.isa.lane_stride(lane, last + 1));
                }
                _ => {}
            }
            self.m.fstore(Precision::Double, self.frame.result(self.m, word), FReg(register));
        }
    }
}
