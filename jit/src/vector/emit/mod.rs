//! Emits a vector loop: the same skeleton for every instruction set.
//!
//! ```text
//! set up pointers, invariants and variables, and perhaps run a partial step that aligns
//! while a step of all copies is left: run it      then combine the copies, or drain the pipeline
//! while a vector is left: run it
//! run a masked step, or steps of half a vector, a quarter and so on
//! reduce the variables
//! ```
//! A distributed loop runs the middle of this for each part in turn, strip by strip.

mod frame;
mod steps;
mod variables;

use self::frame::Frame;
use super::body::{Extent, Home};
use super::isa::{ALL, Encoder, TAIL};
use super::kernel::{Op, Place, Start};
use super::plan::{ALIGNED_FROM, Part, Plan};
use super::schedule::Schedule;
use crate::masm::Binary::{And, Min, Mul, Shr, Sub};
use crate::masm::Width::W64;
use crate::masm::{Cond, Label, Masm, Mem, Operand, Order, Reg, Size, Test, Unary};

struct Emitter<'a> {
    m: &'a mut dyn Masm,
    plan: &'a Plan,
    part: &'a Part,
    /// For vectors, and for scalar nodes.
    encoder: &'a dyn Encoder,
    scalar: &'a dyn Encoder,
    inputs: &'a [Operand],
    frame: &'a Frame,
}

impl Plan {
    /// Overwrites `temps`, which hold no input, and every floating-point register.
    pub fn emit(&self, m: &mut dyn Masm, inputs: &[Operand], temps: &[Reg]) {
        let (encoder, scalar) = (&*self.isa.encoder(self.lanes()), &*self.isa.scalar().encoder(1));
        let frame = &Frame::new(self, inputs, temps);
        let mut e = Emitter { m, plan: self, part: &self.parts[0], encoder, scalar, inputs, frame };
        frame.enter(e.m);
        e.start_pointers();
        e.m.mov64(frame.left, inputs[0]);
        if self.parts.iter().any(|part| self.needs_all_lanes(part)) {
            encoder.set_predicate(e.m, ALL, None);
        }
        match frame.strip {
            None => e.whole(),
            Some([strip, left]) => e.in_strips(strip, left),
        }
        frame.leave(e.m);
        encoder.leave(e.m);
    }

    fn needs_all_lanes(&self, part: &Part) -> bool {
        let mut steps = part.schedules.iter().flat_map(|schedule| &schedule.steps);
        let is_narrow = |bytes: u32| !self.isa.is_x86() && bytes * self.lanes() < self.isa.bytes;
        self.isa.has_predicates()
            && (part.kernel.nodes.iter().any(|node| !node.is_mask && is_narrow(node.lane.bytes()))
                || steps.any(|step| step.node.args.contains(&Home::Predicate(ALL))))
    }
}

impl<'a> Emitter<'a> {
    fn whole(&mut self) {
        let done = self.m.label();
        self.load_invariants();
        self.start_variables(0..1);
        if let Some(place) = self.plan.aligned {
            self.align(place, done);
        }
        self.part.schedules.iter().for_each(|schedule| self.phase(schedule, done));
        self.m.bind(done);
        self.m.store64(self.frame.result(self.m, 0), self.frame.left);
        self.finish_variables();
    }

    /// `all` has the trips that are left, and `strip` those of the current strip.
    fn in_strips(&mut self, strip: Reg, all: Reg) {
        let (plan, left, done) = (self.plan, self.frame.left, self.m.label());
        self.each_part(|e, saved| {
            e.start_variables(0..1);
            e.move_variables(saved, true);
        });
        self.m.mov64(all, left);
        let again = self.m.here();
        self.m.op64(Min, strip, all, plan.strip);
        self.m.op64(And, strip, strip, -(plan.lanes() as i32));
        self.m.branch64(Cond::Le, strip, 0, done);
        self.each_part(|e, saved| {
            e.m.mov64(left, strip);
            e.frame.set_pointer(e.m, e.part.kernel.streams.len() - 1, |m, to| m.lea(W64, to, e.frame.records()));
            e.load_invariants();
            e.move_variables(saved, false);
            e.part.schedules.iter().for_each(|schedule| e.phase(schedule, done));
            e.move_variables(saved, true);
            e.advance_by(e.part.kernel.moving_streams(), strip, -1, left);
        });
        self.advance_by(0..self.part.kernel.streams.len() - 1, strip, 1, left);
        self.m.op64(Sub, all, all, strip);
        self.m.jump(again);
        self.m.bind(done);
        self.m.store64(self.frame.result(self.m, 0), all);
        self.each_part(|e, saved| {
            e.move_variables(saved, false);
            e.finish_variables();
        });
    }

    /// `emit` is also given the number of variables that the earlier parts have.
    fn each_part(&mut self, mut emit: impl FnMut(&mut Emitter<'a>, u32)) {
        let mut saved = 0;
        for part in &self.plan.parts {
            self.part = part;
            emit(self, saved);
            saved += part.kernel.variables.len() as u32;
        }
    }

    fn start_pointers(&mut self) {
        let (inputs, spare) = (self.inputs, self.frame.left);
        for (number, stream) in self.part.kernel.streams.iter().enumerate() {
            let Some(Start { base, index, stride, offset }) = stream.start else { continue };
            let holds_index = self.frame.holds_index(number);
            if holds_index == Some(false) {
                continue;
            }
            self.frame.set_pointer(self.m, number, |m, pointer| {
                let base = if let Operand::Reg(base) = inputs[base] {
                    base
                } else {
                    m.mov64(spare, inputs[base]);
                    spare
                };
                match index.map(|(index, size)| (inputs[index], size)) {
                    None => return m.lea(W64, pointer, Mem::at(base, offset)),
                    Some((Operand::Reg(index), Size::I32)) => m.extend(Size::I32, pointer, index),
                    Some((Operand::Mem(index), size)) => m.load(size, Order::Plain, pointer, index),
                    Some((index, _)) => m.mov64(pointer, index),
                }
                if holds_index.is_none() {
                    let address = indexed(m, Mem::at(base, offset), pointer, stride);
                    m.lea(W64, pointer, address);
                }
            });
        }
    }

    fn load_invariants(&mut self) {
        let (part, temp) = (self.part, self.temp());
        for (node, &home) in part.kernel.nodes.iter().zip(&part.fixed.invariants) {
            let to = match home {
                Some(Home::Reg(to)) => to,
                Some(Home::Slot(_)) => temp,
                _ => continue,
            };
            match node.op {
                Op::Const(bits) => self.load(to, Home::Const(node.lane, bits)),
                Op::Table(table) => self.load(to, Home::Table(table)),
                Op::Splat(input) => self.encoder.splat(self.m, node.lane, to, self.inputs[input]),
                op => unreachable!("{op:?} is not invariant"),
            }
            if let Some(Home::Slot(slot)) = home {
                self.encoder.store(self.m, self.frame.slot(slot), to);
            }
        }
    }

    /// A vector register that is free between steps.
    fn temp(&self) -> u8 {
        self.part.fixed.free[0]
    }

    /// In a long loop, makes the trips before `place` reaches a multiple of the size of a vector.
    fn align(&mut self, place: Place, done: Label) {
        let (part, left, [count, spare], aligned) = (self.part, self.frame.left, self.frame.aligning, self.m.label());
        let (lanes, size) = (part.kernel.lanes, part.kernel.streams[place.stream].bytes_per_trip as u32);
        self.m.branch64(Cond::Lt, left, ALIGNED_FROM * lanes, aligned);
        let address = self.frame.address(self.m, place);
        self.m.lea(W64, count, address);
        self.m.unary(Unary::Neg, W64, count, count);
        for schedule in part.schedules.iter().rev() {
            match schedule.extent {
                Extent::Masked => {
                    self.m.op64(And, count, count, self.plan.isa.bytes - 1);
                    self.m.op64(Shr, count, count, size.ilog2());
                    self.encoder.set_predicate(self.m, TAIL, Some(count));
                    self.steps(&schedule.steps, lanes, done);
                    self.advance_by(0..part.kernel.streams.len(), count, 1, spare);
                    self.m.op64(Sub, left, left, count);
                }
                Extent::First(trips) => {
                    let skip = self.m.label();
                    self.m.branch(Test::no_bits(W64, count, trips * size), skip);
                    self.steps(&schedule.steps, trips, done);
                    self.advance(trips);
                    self.m.bind(skip);
                }
                Extent::Vectors(_) => {}
            }
        }
        self.m.bind(aligned);
    }

    /// Runs one kind of step as often as it fits. A step that exits leaves the rest to a smaller one, or to `done`.
    fn phase(&mut self, schedule: &Schedule, done: Label) {
        let (lanes, left, skip) = (self.plan.lanes(), self.frame.left, self.m.label());
        match (schedule.extent, &schedule.ramps) {
            (Extent::Masked, _) => {
                self.m.branch64(Cond::Le, left, 0, skip);
                self.encoder.set_predicate(self.m, TAIL, Some(left));
                self.steps(&schedule.steps, lanes, done);
                self.m.mov64(left, 0);
            }
            (Extent::First(trips), _) => {
                self.m.branch64(Cond::Lt, left, trips, skip);
                self.steps(&schedule.steps, trips, done);
                if trips == 1 { self.m.mov64(left, 0) } else { self.advance(trips) }
            }
            (Extent::Vectors(copies), Some(ramps)) => {
                let filling = (ramps.stages - 1) * lanes;
                self.m.branch64(Cond::Lt, left, filling + copies * lanes, skip);
                self.m.buffer().remark("prologue");
                self.steps(&ramps.prologue, lanes, done);
                self.repeat(schedule, filling, done);
                self.m.buffer().remark("epilogue");
                self.steps(&ramps.epilogue, lanes, done);
                self.advance(filling);
            }
            (Extent::Vectors(copies), None) => {
                self.m.branch64(Cond::Lt, left, copies * lanes, skip);
                let exit = if copies > 1 { self.m.label() } else { done };
                self.start_variables(1..copies);
                self.repeat(schedule, 0, exit);
                if copies > 1 {
                    self.m.bind(exit);
                    self.combine_variables();
                }
            }
        }
        self.m.bind(skip);
    }

    /// Repeats a step while it fits beside `reserved` trips.
    fn repeat(&mut self, schedule: &Schedule, reserved: u32, exit: Label) {
        let (lanes, is_main) = (self.plan.lanes(), std::ptr::eq(schedule, &self.part.schedules[0]));
        let trips = schedule.vectors() * lanes;
        if is_main {
            self.m.align(32);
        }
        self.m.buffer().remark(format!("{} loop, {trips} trips at a time", if is_main { "main" } else { "tail" }));
        let again = self.m.here();
        self.steps(&schedule.steps, lanes, exit);
        self.advance(trips);
        self.m.branch64(Cond::Ge, self.frame.left, trips + reserved, again);
        self.m.buffer().remark("end of loop");
    }

    /// The registers of those streams that move, each with its pace.
    fn paces(&self, streams: impl Iterator<Item = usize>) -> Vec<(usize, i32)> {
        let paces =
            streams.map(|stream| (stream, self.frame.pace(stream, self.part.kernel.streams[stream].bytes_per_trip)));
        paces.filter(|pair| pair.1 != 0).collect()
    }

    fn advance(&mut self, trips: u32) {
        // One that holds an index moves even if the kernel has no use for its own stream.
        let holders = (0..self.part.kernel.streams.len()).filter(|&stream| self.frame.holds_index(stream).is_some());
        let others = self.part.kernel.moving_streams().filter(|&stream| self.frame.holds_index(stream).is_none());
        for (stream, pace) in self.paces(holders.chain(others)) {
            self.frame.move_pointer(self.m, stream, (pace * trips as i32).into());
        }
        self.m.op64(Sub, self.frame.left, self.frame.left, trips);
    }

    /// Moves pointers on, or with a `sign` of -1 back, by the trips in a register.
    fn advance_by(&mut self, streams: impl Iterator<Item = usize>, trips: Reg, sign: i32, spare: Reg) {
        for (stream, pace) in self.paces(streams.filter(|&stream| self.part.kernel.streams[stream].start.is_some())) {
            self.m.op64(Mul, spare, trips, sign * pace);
            self.frame.move_pointer(self.m, stream, spare.into());
        }
    }
}

/// `address + index * stride`, for which `index` may be overwritten.
fn indexed(m: &mut dyn Masm, address: Mem, index: Reg, stride: i32) -> Mem {
    let fits = matches!(stride, 1 | 2 | 4 | 8);
    if !fits {
        m.op64(Mul, index, index, stride);
    }
    Mem { index: Some(index), scale: if fits { stride.ilog2() as u8 } else { 0 }, ..address }
}
