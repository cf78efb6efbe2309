//! The instructions of a step, and the accesses that are made lane by lane on any machine.

use smallvec::SmallVec;

use super::{Emitter, indexed};
use crate::masm::Binary::{And, Or, Shl, Shr};
use crate::masm::Width::W64;
use crate::masm::{Label, Mem, Order, Size, Test, Unary};
use crate::vector::body::Home;
use crate::vector::isa::{Instruction, Source};
use crate::vector::kernel::{Lane, Op, Place, Sparse};
use crate::vector::schedule::Step;

/// The loop over a mask's lanes is unrolled, since a branch that is taken costs as much as the rest of it.
const STORES_PER_ROUND: u32 = 4;

impl Emitter<'_> {
    /// A constant with a value for each lane that a register has room for.
    pub(super) fn table(&mut self, lane: Lane, value: impl Fn(u32) -> i64) -> Source {
        let stride = self.plan.isa.lane_stride(lane, self.plan.lanes());
        let lanes =
            (0..self.plan.isa.bytes / stride).map(|index| value(index).to_le_bytes().into_iter().take(stride as usize));
        Source::Constant(self.m.buffer().constant(&lanes.flatten().collect::<Vec<_>>()))
    }

    fn source(&mut self, home: Home) -> Source {
        match home {
            Home::Reg(register) | Home::Predicate(register) => Source::Reg(register),
            Home::Slot(slot) => Source::Mem(self.frame.slot(slot)),
            Home::Const(lane, bits) => self.table(lane, |_| bits),
            Home::Table(table) => Source::Constant(self.m.buffer().constant(&self.part.kernel.tables[table])),
            Home::Prefix(lane, lanes) => self.table(lane, |index| -i64::from(index < lanes)),
            Home::Stream(place) => Source::Mem(self.frame.address(self.m, place)),
            Home::Unmasked => Source::Unmasked,
        }
    }

    pub(super) fn load(&mut self, to: u8, home: Home) {
        if let Home::Const(lane, bits) = home {
            return self.encoder.splat(self.m, lane, to, lane.wrap(bits).into());
        }
        let source = self.source(home);
        self.encoder.load(self.m, to, source);
    }

    fn copy(&mut self, to: Home, from: Home) {
        match (to, from) {
            (Home::Reg(to), _) => self.load(to, from),
            (Home::Slot(slot), Home::Reg(from)) => self.encoder.store(self.m, self.frame.slot(slot), from),
            (Home::Slot(slot), Home::Predicate(from)) => {
                self.encoder.store_predicate(self.m, self.frame.slot(slot), from)
            }
            (Home::Predicate(to), Home::Slot(slot)) => self.encoder.load_predicate(self.m, to, self.frame.slot(slot)),
            _ => unreachable!("nothing is copied from {from:?} to {to:?}"),
        }
    }

    /// For so many lanes.
    pub(super) fn steps(&mut self, steps: &[Step], lanes: u32, exit: Label) {
        for Step { node, to } in steps {
            if let (Op::Copy, &Some(to)) = (node.op, to) {
                self.copy(to, node.args[0]);
                continue;
            }
            let (encoder, lanes) = if node.is_scalar { (self.scalar, 1) } else { (self.encoder, lanes) };
            let to = if let Some(Home::Reg(to) | Home::Predicate(to)) = *to { to } else { 0 };
            let args: &SmallVec<[Source; 3]> = &node.args.iter().map(|&home| self.source(home)).collect();
            let address = node.op.place().map_or(Mem::absolute(0), |place| self.frame.address(self.m, place));
            let it =
                Instruction { op: node.op, lane: node.lane, is_mask: node.is_mask, to, args, address, lanes, exit };
            match node.op {
                Op::Element(index) => {
                    let byte = index * self.plan.isa.lane_stride(node.lane, self.plan.lanes());
                    encoder.element(self.m, to, args[0].register(), byte);
                }
                Op::Parts(..) => {
                    let (op, lane, parts) = it.op.unpacked(it.lane);
                    let it = Instruction { op, lane, lanes: parts * lanes, ..it };
                    self.plan.isa.encoder(it.lanes).instruction(self.m, &it);
                }
                Op::LoadLanes(place, size) => self.load_lanes(&it, place, size),
                Op::StoreLanes(place, log2, sparse) => {
                    self.store_lanes(&it, node.is_scalar, place, Size::unsigned(log2), sparse)
                }
                _ => encoder.instruction(self.m, &it),
            }
        }
    }

    fn load_lanes(&mut self, it: &Instruction, place: Place, size: Size) {
        let (stream, [_, index, value]) = (self.part.kernel.streams[place.stream], self.frame.spare);
        it.args.iter().for_each(|indices| self.encoder.store(self.m, self.frame.lanes(), indices.register()));
        for lane in 0..it.lanes {
            let mut address = it.address.plus(lane as i32 * stream.bytes_per_trip);
            if let Some(start) = stream.start.filter(|_| !it.args.is_empty()) {
                self.m.load(Size::U32, Order::Plain, index, self.frame.lanes().plus(4 * lane as i32));
                address = indexed(self.m, address, index, start.stride);
            }
            let is_whole = size.log2() == it.lane.log2();
            if !is_whole {
                self.m.load(size, Order::Plain, value, address);
            }
            self.encoder.insert(
                self.m,
                it.lane,
                it.to,
                lane,
                it.lanes,
                if is_whole { address.into() } else { value.into() },
            );
        }
    }

    fn store_lanes(&mut self, it: &Instruction, is_scalar: bool, place: Place, size: Size, sparse: Sparse) {
        let (frame, step) = (self.frame, self.part.kernel.streams[place.stream].bytes_per_trip);
        let ([bits, index, value], encoder) = (frame.spare, if is_scalar { self.scalar } else { self.encoder });
        let (lanes, lane_bytes) = (it.lanes as i32, it.lane.bytes() as i32);
        let Source::Reg(mask) = it.args[0] else {
            encoder.store(self.m, frame.lanes(), it.args[1].register());
            for lane in 0..lanes {
                self.m.load(size, Order::Plain, value, frame.lanes().plus(lane * lane_bytes));
                self.m.store(size, Order::Plain, it.address.plus(lane * step), value.into());
            }
            return;
        };
        // As many copies as one register has bits for leave their masks there, and their values in the stack.
        let per_lane = encoder.mask_bits(self.m, it.lane, index, mask);
        let group = 64 / (it.lanes * per_lane) as i32;
        let earlier = i32::from(sparse.copy) % group;
        if per_lane > 1 || lanes * lane_bytes < self.plan.isa.bytes as i32 {
            self.m.op64(And, index, index, (0..it.lanes).fold(0i64, |kept, lane| kept | 1 << (lane * per_lane)));
        }
        if earlier == 0 {
            self.m.mov64(bits, index);
        } else {
            self.m.op64(Shl, index, index, earlier * lanes * per_lane as i32);
            self.m.op64(Or, bits, bits, index);
        }
        encoder.store(self.m, frame.lanes().plus(earlier * lanes * lane_bytes), it.args[1].register());
        if earlier + 1 < group && sparse.copy + 1 < sparse.copies {
            return;
        }
        let skip = self.m.label();
        self.m.branch(Test::zero(W64, bits), skip);
        let again = self.m.here();
        for round in 1..=STORES_PER_ROUND {
            self.m.unary(Unary::TrailingZeros, W64, index, bits);
            if per_lane > 1 {
                self.m.op64(Shr, index, index, per_lane.ilog2());
            }
            let from = indexed(self.m, frame.lanes(), index, lane_bytes);
            self.m.load(size, Order::Plain, value, from);
            let to = indexed(self.m, it.address.plus(-earlier * lanes * step), index, step);
            self.m.store(size, Order::Plain, to, value.into());
            let (if_any, label) = if round == STORES_PER_ROUND { (true, again) } else { (false, skip) };
            encoder.clear_lowest(self.m, [bits, index], if_any, label);
        }
        self.m.bind(skip);
    }
}
