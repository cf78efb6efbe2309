//! Stores: contiguous, masked, interleaved, and lane by lane.
//!
//! No store writes back what it found, since another thread may own the elements that the loop leaves alone.

use smallvec::{SmallVec, smallvec};

use super::builder::Mask;
use super::{TOO_NARROW, Translator};
use crate::ir::{self, BinaryOp, UnaryOp};
use crate::vector::Refusal;
use crate::vector::kernel::{Id, Lane, Op, Place, Sparse};
use crate::vector::shape::Touch;

/// The stores to one element, as one.
pub struct Write {
    touches: SmallVec<[Touch; 2]>,
    /// The nodes that are to follow all loads, and whether they are scalar.
    pub stores: Vec<(Op, Lane, SmallVec<[Id; 2]>, bool)>,
}

/// What a write stores, and in which lanes.
struct Written {
    lane: Lane,
    value: Id,
    mask: Option<Mask>,
}

impl Translator<'_> {
    /// The loop's writes, in order. A store joins an earlier one unless another that may conflict lies between them.
    pub(super) fn writes(&self) -> Vec<Write> {
        let (shape, mut writes) = (self.shape, Vec::<Write>::new());
        for &touch in shape.touches.iter().filter(|touch| touch.is_store) {
            let step = shape.streams[touch.stream].step.unwrap_or(0).abs();
            let is_beside = |other: Touch| {
                let apart = (other.offset - touch.offset).rem_euclid(step);
                other.stream == touch.stream && apart >= touch.bytes() && apart + other.bytes() <= step
            };
            let last =
                writes.iter().rposition(|it| it.touches[0].alias.overlaps(touch.alias) && !is_beside(it.touches[0]));
            let kind = |it: Touch| (it.place(), it.log2, shape.graph[shape.stored(it.node)].ty);
            let same = last.filter(|&last| kind(writes[last].touches[0]) == kind(touch));
            let mut touches = same.map_or(SmallVec::new(), |same| writes.remove(same).touches);
            touches.push(touch);
            writes.push(Write { touches, stores: Vec::new() });
        }
        writes
    }

    /// What is stored, without a narrowing that the store does anyway.
    fn stored(&mut self, touch: Touch) -> Result<(Lane, Id), Refusal> {
        let (graph, mut value) = (self.shape.graph, self.shape.stored(touch.node));
        let kept = match (graph[value].op, graph[value].args.get(1).and_then(|&mask| graph.as_constant(mask))) {
            (ir::Op::Unary(UnaryOp::ToByte), _) => 8,
            (ir::Op::Unary(UnaryOp::ToShort), _) => 16,
            (ir::Op::Binary(BinaryOp::And), Some(mask)) => mask.trailing_ones(),
            _ => 0,
        };
        if kept >= 8 << touch.log2 && !self.shape.is_uniform(value) {
            value = graph[value].args[0];
        }
        let lane = self.lane_of(graph[value].ty)?;
        if lane.log2() < touch.log2 { Err(TOO_NARROW) } else { Ok((lane, self.value(value)?)) }
    }

    fn written(&mut self, write: &Write) -> Result<Written, Refusal> {
        let (mut written, mut blocks) = (None::<Written>, Vec::new());
        for &touch in &write.touches {
            blocks.push(self.shape.graph[touch.node].block);
            let ((lane, mut value), mut mask) = (self.stored(touch)?, self.block_mask(blocks[blocks.len() - 1])?);
            if let Some((earlier, own)) = written.zip(mask) {
                value = self.b.select(own, lane, value, earlier.value)?;
                mask =
                    earlier.mask.filter(|_| !self.shape.always_passes(&blocks)).map(|other| !self.b.both(!own, !other));
            }
            written = Some(Written { lane, value, mask });
        }
        Ok(written.expect("a write has a store"))
    }

    /// Computes all that the writes need: those of the current trip that a recurrence feeds, or else the others.
    pub(super) fn prepare_stores(&mut self, writes: &mut [Write]) -> Result<(), Refusal> {
        let is_serial = |write: &Write| write.touches.iter().any(|touch| self.carried.is_serial(touch.node));
        let mut waiting: Vec<_> =
            (0..writes.len()).filter(|&at| is_serial(&writes[at]) == self.trip.is_some()).collect();
        while let Some(&at) = waiting.first() {
            let stream = writes[at].touches[0].stream;
            let group: Vec<_> = (0..writes.len()).filter(|&other| writes[other].touches[0].stream == stream).collect();
            let is_whole = group.iter().all(|other| waiting.contains(other));
            if is_whole && self.interleave(writes, &group)? {
                waiting.retain(|other| !group.contains(other));
            } else {
                self.store(&mut writes[waiting.remove(0)])?;
            }
        }
        Ok(())
    }

    fn store(&mut self, write: &mut Write) -> Result<(), Refusal> {
        let (Written { lane, value, mask }, touch, lanes) = (self.written(write)?, write.touches[0], self.b.lanes());
        let step = self.b.kernel.streams[touch.stream].bytes_per_trip;
        let place = Place { offset: touch.offset + self.trip.unwrap_or(0) as i32 * step, ..touch.place() };
        let share: f32 = write.touches.iter().map(|touch| self.shape.share(self.shape.graph[touch.node].block)).sum();
        let sparse = Sparse { percent: (100.0 * share).ceil().min(100.0) as u8, copy: 0, copies: 4 };
        let can_mask = self.b.isa.masks_stores(touch.log2, lane) && self.has_exact_masks(lane);
        let is_plain = (step == touch.bytes() || lanes == 1) && (mask.is_none() || can_mask);
        let ways = [is_plain.then_some(Op::Store(place, touch.log2)), Some(Op::StoreLanes(place, touch.log2, sparse))];
        let costed = ways.into_iter().flatten().filter_map(|op| Some((op, self.b.interval(op, lane, mask.is_some())?)));
        let (op, _) =
            costed.min_by(|a, b| a.1.total_cmp(&b.1)).ok_or("the vector instructions cannot follow its strides")?;
        write.stores.push((op, lane, smallvec![self.b.governing(mask, lane), value], lanes == 1));
        Ok(())
    }

    /// Makes all the writes of a stream that goes backward or by strides as one, if together they leave no gap.
    fn interleave(&mut self, writes: &mut [Write], group: &[usize]) -> Result<bool, Refusal> {
        let mut touches: Vec<_> = group.iter().map(|&at| writes[at].touches[0]).collect();
        touches.sort_unstable_by_key(|touch| touch.offset);
        let (first, last) = (touches[0], touches[touches.len() - 1]);
        let (bytes, step) =
            (first.offset..last.offset + last.bytes(), self.b.kernel.streams[first.stream].bytes_per_trip);
        let is_tiled = touches.windows(2).all(|pair| pair[0].offset + pair[0].bytes() == pair[1].offset);
        if self.b.lanes() == 1 || step == first.bytes() || !is_tiled || bytes.len() != step.unsigned_abs() as usize {
            return Ok(false);
        }
        let all = group.iter().map(|&at| self.written(&writes[at])).collect::<Result<Vec<_>, _>>()?;
        let lane = all[0].lane;
        let are_alike = all.iter().all(|it| it.mask.is_none() && it.lane.log2() == lane.log2());
        let Some(runs) = self.runs(lane, &touches).filter(|_| are_alike) else { return Ok(false) };
        for &place in &runs.places {
            let parts = group.iter().zip(&all).map(|(&at, written)| {
                let bytes = self.bytes(writes[at].touches[0], lane, (&runs, place), 0);
                (written.value, bytes.iter().map(|&[to, from]| [from, to]).collect())
            });
            let mut parts: Vec<(Id, Vec<_>)> = parts.collect();
            parts.sort_by_key(|part| part.1.first().map(|pair| pair[1]));
            let args = smallvec![self.merged(&parts)?];
            writes[group[0]].stores.push((Op::StorePieces(place, runs.pieces), lane, args, false));
        }
        Ok(true)
    }
}
