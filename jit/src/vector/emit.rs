//! Emits a vector loop: the same skeleton for every instruction set.
//!
//! ```text
//! set up pointers, invariants and variables
//! while a step of all copies is left: run it      then combine the copies
//! while a vector is left: run it
//! run a masked step, or steps of half a vector, a quarter and so on
//! reduce the variables
//! ```

use smallvec::SmallVec;

use super::isa::{ALL, Encoder, Instruction, Source, TAIL};
use super::kernel::{Binary, Lane, Op, Place, Role};
use super::plan::Plan;
use super::schedule::{Extent, Home, Schedule, Step};
use crate::ir::Access;
use crate::masm::Binary::{Add, And, Sub};
use crate::masm::Width::W64;
use crate::masm::{Cond, FBinary, FReg, Label, Masm, Mem, Operand, Order, Precision, Reg, Size};

struct Emitter<'a> {
    m: &'a mut dyn Masm,
    plan: &'a Plan,
    encoder: &'a dyn Encoder,
    inputs: &'a [Operand],
    /// The trips still to make.
    left: Reg,
    /// The streams' pointers, and then that of the slots.
    pointers: &'a [Reg],
    /// A vector register that is free between steps.
    temp: u8,
}

impl Plan {
    /// Overwrites `temps`, which hold no input, and every floating-point register.
    pub fn emit(&self, m: &mut dyn Masm, inputs: &[Operand], temps: &[Reg]) {
        let (encoder, sp) = (&*self.isa.encoder(self.kernel.lanes), m.registers().sp);
        let mut e =
            Emitter { m, plan: self, encoder, inputs, left: temps[0], pointers: &temps[1..], temp: self.fixed.free[0] };
        let (done, stack_bytes) = (e.m.label(), (self.slots() * self.isa.bytes).next_multiple_of(64) + 64);
        if self.slots() > 0 {
            let slots = e.pointers[self.kernel.streams.len()];
            e.m.op64(Sub, sp, sp, stack_bytes);
            e.m.lea(W64, slots, Mem::at(sp, 63));
            e.m.op64(And, slots, slots, -64);
        }
        e.set_up();
        self.schedules.iter().for_each(|schedule| e.phase(schedule, done));
        e.m.bind(done);
        if self.slots() > 0 {
            e.m.op64(Add, sp, sp, stack_bytes);
        }
        e.m.store64(Mem::at(sp, 0), e.left);
        for ((number, variable), word) in self.kernel.results().zip(1..) {
            e.finish(number, variable.role, variable.lane, Mem::at(sp, 8 * word));
        }
        encoder.leave(e.m);
    }
}

impl Emitter<'_> {
    fn address(&self, place: Place) -> Mem {
        Mem::at(self.pointers[place.stream], place.offset)
    }

    fn slot(&self, slot: u32) -> Mem {
        Mem::at(self.pointers[self.plan.kernel.streams.len()], (slot * self.plan.isa.bytes) as i32)
    }

    fn spill(&mut self, slot: u32, from: u8) {
        let to = self.slot(slot);
        self.encoder.store(self.m, to, from);
    }

    /// A constant with a value for each lane that a register has room for.
    fn table(&mut self, lane: Lane, value: impl Fn(u32) -> i64) -> Source {
        let stride = self.plan.isa.lane_stride(lane, self.plan.kernel.lanes);
        let lanes =
            (0..self.plan.isa.bytes / stride).map(|index| value(index).to_le_bytes().into_iter().take(stride as usize));
        Source::Constant(self.m.buffer().constant(&lanes.flatten().collect::<Vec<_>>()))
    }

    fn source(&mut self, home: Home) -> Source {
        match home {
            Home::Reg(register) => Source::Reg(register),
            Home::Slot(slot) => Source::Mem(self.slot(slot)),
            Home::Const(lane, bits) => self.table(lane, |_| bits),
            Home::Table(table) => Source::Constant(self.m.buffer().constant(&self.plan.kernel.tables[table])),
            Home::Prefix(lane, lanes) => self.table(lane, |index| -i64::from(index < lanes)),
            Home::Stream(place) => Source::Mem(self.address(place)),
            Home::Unmasked => Source::Unmasked,
        }
    }

    fn load(&mut self, to: u8, home: Home) {
        if let Home::Const(lane, bits) = home {
            return self.encoder.splat(self.m, lane, to, lane.wrap(bits).into());
        }
        let source = self.source(home);
        self.encoder.load(self.m, to, source);
    }

    /// `register op= table`
    fn apply_table(&mut self, op: Binary, lane: Lane, register: u8, value: impl Fn(u32) -> i64) {
        let table = self.table(lane, value);
        self.encoder.load(self.m, self.temp, table);
        self.encoder.binary(self.m, op, lane, register, register, self.temp);
    }

    fn set_up(&mut self) {
        let (kernel, fixed) = (&self.plan.kernel, &self.plan.fixed);
        for (stream, &pointer) in kernel.streams.iter().zip(self.pointers) {
            let array = match self.inputs[stream.array] {
                Operand::Reg(array) => array,
                array => {
                    self.m.mov64(self.left, array);
                    self.left
                }
            };
            match self.inputs[stream.index] {
                Operand::Imm(index @ -0x1000_0000..0x0800_0000) => {
                    self.m.lea(W64, pointer, Mem::at(array, Access::ELEMENTS + ((index as i32) << stream.scale)));
                    continue;
                }
                Operand::Imm(index) => self.m.mov64(pointer, index),
                Operand::Reg(index) => self.m.extend(Size::I32, pointer, index),
                Operand::Mem(index) => self.m.load(Size::I32, Order::Plain, pointer, index),
            }
            self.m.lea(W64, pointer, Mem::indexed(array, pointer, stream.scale, Access::ELEMENTS));
        }
        self.m.mov64(self.left, self.inputs[0]);
        if self.plan.needs_all_lanes() {
            self.encoder.set_predicate(self.m, ALL, None);
        }
        for (id, node) in
            kernel.nodes.iter().enumerate().filter(|&(id, _)| kernel.nodes.iter().any(|user| user.args.contains(&id)))
        {
            match (node.op, fixed.invariants[id]) {
                (Op::Const(bits), Some(Home::Reg(to))) => self.load(to, Home::Const(node.lane, bits)),
                (Op::Table(table), Some(Home::Reg(to))) => self.load(to, Home::Table(table)),
                (Op::Splat(input), Some(Home::Reg(to))) => {
                    self.encoder.splat(self.m, node.lane, to, self.inputs[input])
                }
                (Op::Splat(input), Some(Home::Slot(slot))) => {
                    self.encoder.splat(self.m, node.lane, self.temp, self.inputs[input]);
                    self.spill(slot, self.temp);
                }
                _ => {}
            }
        }
        self.start_variables(0..1);
    }

    fn start_variables(&mut self, copies: std::ops::Range<u32>) {
        let lanes = self.plan.kernel.lanes;
        for (variable, registers) in self.plan.kernel.variables.iter().zip(&self.plan.fixed.variables) {
            let lane = variable.lane;
            for (copy, &register) in (0..).zip(registers).filter(|(copy, _)| copies.contains(copy)) {
                let first = match variable.role {
                    Role::Reduction { identity, .. } => lane.wrap(identity).into(),
                    Role::Polynomial { .. } if copy > 0 => Operand::Imm(0),
                    Role::Counter { input, .. } | Role::Polynomial { input, .. } | Role::InOrder { input } => {
                        self.inputs[input]
                    }
                };
                self.encoder.splat(self.m, lane, register, first);
                match variable.role {
                    Role::Counter { step, .. } => {
                        self.apply_table(Binary::Add, lane, register, |index| {
                            step.wrapping_mul((copy * lanes + index).into())
                        });
                    }
                    Role::Polynomial { .. } if copy == 0 => {
                        self.apply_table(Binary::And, lane, register, |index| -i64::from(index == lanes - 1));
                    }
                    _ => {}
                }
            }
        }
    }

    /// Leaves what all the copies have gathered in the first.
    fn combine_variables(&mut self) {
        for (variable, registers) in self.plan.kernel.variables.iter().zip(&self.plan.fixed.variables) {
            let (lane, first) = (variable.lane, registers[0]);
            for (copy, &register) in registers.iter().enumerate().skip(1) {
                match variable.role {
                    Role::Reduction { op, .. } => self.encoder.binary(self.m, op, lane, first, first, register),
                    Role::Polynomial { factor, .. } => {
                        let later = (registers.len() - copy) as u32 * self.plan.kernel.lanes;
                        self.apply_table(Binary::Mul, lane, register, |_| factor.wrapping_pow(later));
                        self.encoder.binary(self.m, Binary::Add, lane, first, first, register);
                    }
                    Role::Counter { .. } | Role::InOrder { .. } => {}
                }
            }
        }
    }

    fn finish(&mut self, number: usize, role: Role, lane: Lane, result: Mem) {
        let (register, last) = (self.plan.fixed.variables[number][0], self.plan.kernel.lanes - 1);
        match role {
            Role::Reduction { op, .. } => self.encoder.reduce(self.m, op, lane, register, self.temp),
            Role::Polynomial { factor, .. } => {
                self.apply_table(Binary::Mul, lane, register, |index| factor.wrapping_pow(last.saturating_sub(index)));
                self.encoder.reduce(self.m, Binary::Add, lane, register, self.temp);
            }
            Role::Counter { .. } | Role::InOrder { .. } => {}
        }
        self.m.fstore(Precision::Double, result, FReg(register));
    }

    /// Runs one kind of step as often as it fits. A step that exits leaves the rest to a smaller one, or to `done`.
    fn phase(&mut self, schedule: &Schedule, done: Label) {
        let (lanes, skip) = (self.plan.kernel.lanes, self.m.label());
        let trips = match schedule.extent {
            Extent::Vectors(copies) => copies * lanes,
            Extent::First(trips) => trips,
            Extent::Masked => 1,
        };
        self.m.branch64(Cond::Lt, self.left, trips, skip);
        match schedule.extent {
            Extent::Masked => {
                self.encoder.set_predicate(self.m, TAIL, Some(self.left));
                self.steps(schedule, lanes, done);
                self.m.mov64(self.left, 0);
            }
            Extent::First(_) => {
                self.steps(schedule, trips, done);
                self.advance(trips);
            }
            Extent::Vectors(copies) => {
                let exit = if copies > 1 { self.m.label() } else { done };
                self.start_variables(1..copies);
                if copies == self.plan.copies() {
                    self.m.align(32);
                }
                let again = self.m.here();
                self.steps(schedule, lanes, exit);
                self.advance(trips);
                self.m.branch64(Cond::Ge, self.left, trips, again);
                if copies > 1 {
                    self.m.bind(exit);
                    self.combine_variables();
                }
            }
        }
        self.m.bind(skip);
    }

    fn advance(&mut self, trips: u32) {
        for (stream, &pointer) in
            self.plan.kernel.streams.iter().zip(self.pointers).filter(|pair| pair.0.bytes_per_trip != 0)
        {
            self.m.op64(Add, pointer, pointer, stream.bytes_per_trip * trips as i32);
        }
        self.m.op64(Sub, self.left, self.left, trips);
    }

    fn steps(&mut self, schedule: &Schedule, lanes: u32, exit: Label) {
        for step in &schedule.steps {
            match *step {
                Step::Load(to, home) => self.load(to, home),
                Step::Spill(slot, from) => self.spill(slot, from),
                Step::Run { node, mut op, to, ref args } => {
                    let (lane, is_mask) = (self.plan.kernel.nodes[node].lane, self.plan.kernel.nodes[node].is_mask);
                    let args: &SmallVec<[Source; 3]> = &args.iter().map(|&home| self.source(home)).collect();
                    if let (Op::AddInOrder, &[_, Source::Mem(terms)]) = (op, &args[..]) {
                        let stride = self.plan.isa.lane_stride(lane, self.plan.kernel.lanes);
                        for term in (0..lanes).map(|index| terms.plus((index * stride) as i32)) {
                            self.m.fbinary(FBinary::Add, lane.precision(), FReg(to), FReg(to), term.into());
                        }
                        continue;
                    }
                    let address = op.place_mut().map_or(Mem::absolute(0), |place| self.address(*place));
                    self.encoder
                        .instruction(self.m, &Instruction { op, lane, is_mask, to, args, address, lanes, exit });
                }
            }
        }
    }
}

impl Plan {
    fn needs_all_lanes(&self) -> bool {
        let names_it = |step: &Step| match step {
            Step::Run { node, args, .. } => {
                let masks = self.kernel.nodes[*node].args.iter().any(|&arg| self.kernel.nodes[arg].op == Op::Active);
                masks && args.contains(&Home::Reg(ALL))
            }
            _ => false,
        };
        let is_mixed = self
            .kernel
            .nodes
            .iter()
            .any(|node| !node.is_mask && node.lane.bytes() * self.kernel.lanes < self.isa.bytes);
        self.isa.has_predicates()
            && (is_mixed || self.schedules.iter().flat_map(|schedule| &schedule.steps).any(names_it))
    }
}
