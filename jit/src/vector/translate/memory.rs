//! Loads and stores: contiguous, masked, gathered, and those that go backward or by strides.
//!
//! The last two kinds move whole runs of memory and shuffle their bytes, 16 at a time.

use smallvec::{SmallVec, smallvec};
use vela_classfile::BasicType;

use super::builder::{Built, Mask, UNSUPPORTED};
use super::{TOO_NARROW, Translator};
use crate::ir::{self, Alias, BinaryOp, Block, UnaryOp, Value};
use crate::masm::Size;
use crate::vector::Refusal;
use crate::vector::kernel::{Binary, Id, Lane, Op, Pieces, Place, Stream};
use crate::vector::shape::Touch;

const STRIDED: Refusal = "the vector instructions cannot follow its strides";
const MOST_RUNS: usize = 8;
const NO_BYTE: u8 = 0x80;

pub type PendingStore = (Op, Lane, SmallVec<[Id; 2]>);

/// The stores to one element, as one.
struct Write {
    touch: Touch,
    lane: Lane,
    value: Id,
    mask: Option<Mask>,
    blocks: Vec<Block>,
}

impl Translator<'_> {
    pub(super) fn declare_streams(&mut self) {
        for stream in &self.shape.streams {
            let (array, index) = (self.input(stream.array), self.input(stream.index.unwrap_or(Value::NONE)));
            self.b.kernel.streams.push(Stream {
                array,
                index,
                scale: stream.scale,
                bytes_per_trip: stream.step << stream.scale,
            });
        }
    }

    /// Whether a mask for `lane` has no lanes to spare, whose bits would be arbitrary.
    fn has_exact_masks(&self, lane: Lane) -> bool {
        self.b.isa.has_predicates() || lane.bytes() * self.b.kernel.lanes >= 16
    }

    fn place(&self, touch: Touch) -> Place {
        Place { stream: touch.stream, offset: touch.offset << self.shape.streams[touch.stream].scale }
    }

    /// The runs of memory that hold the elements `lowest..=highest` of the trips in 16 bytes of lanes, and those trips.
    fn runs(&self, stream: usize, lane: Lane, lowest: i32, highest: i32) -> Result<(Vec<Place>, Pieces, i32), Refusal> {
        let (shape, lanes) = (&self.shape.streams[stream], self.b.kernel.lanes);
        let trips = (16 / lane.bytes()).min(lanes) as i32;
        let last = (trips - 1) * shape.step;
        let (start, end) = ((lowest + last.min(0)) << shape.scale, (highest + last.max(0) + 1) << shape.scale);
        let bytes = 1 << (end - start).min(16).ilog2();
        // The last run overlaps the one before, so that nothing beyond the elements is touched.
        let places: Vec<_> = (start..end)
            .step_by(bytes as usize)
            .map(|offset| Place { stream, offset: offset.min(end - bytes) })
            .collect();
        let pieces = Pieces {
            count: (lanes / trips as u32) as u8,
            bytes: bytes as u8,
            stride: (trips * shape.step) << shape.scale,
        };
        let is_possible = places.len() <= MOST_RUNS && self.b.isa.supports(Op::LoadPieces(places[0], pieces), lane);
        is_possible.then_some((places, pieces, trips)).ok_or(STRIDED)
    }

    /// Each byte of an access within a run, with its place in the register; those lie `skipped` bytes up in a lane.
    fn bytes(
        &self,
        touch: Touch,
        lane: Lane,
        trips: i32,
        run: (Place, Pieces),
        skipped: i32,
    ) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (step, scale) = (self.shape.streams[touch.stream].step, self.shape.streams[touch.stream].scale);
        let all = (0..trips).flat_map(move |trip| (0..1 << scale).map(move |byte| (trip, byte)));
        all.map(move |(trip, byte)| {
            (((touch.offset + trip * step) << scale) + byte - run.0.offset, trip * lane.bytes() as i32 + skipped + byte)
        })
        .filter(move |pair| (0..run.1.bytes.into()).contains(&pair.0))
        .map(|(in_run, in_register)| (in_run as usize, in_register as usize))
    }

    /// `sum | shuffle(source, table)`
    fn merge(&mut self, sum: &mut Option<Id>, source: Id, table: [u8; 16]) -> Result<(), Refusal> {
        if table != [NO_BYTE; 16] {
            let table = self.b.table(table);
            let part = self.b.binary(Binary::Shuffle, self.widest, source, table)?;
            *sum = Some(sum.map_or(Ok(part), |sum| self.b.binary(Binary::Or, self.widest, sum, part))?);
        }
        Ok(())
    }

    pub(super) fn load(&mut self, node: Value, lane: Lane, is_unsigned: bool) -> Built {
        let shape = self.shape;
        let touch = *shape.touches.iter().find(|touch| touch.node == node).expect("every load is listed");
        let (stream, place) = (&shape.streams[touch.stream], self.place(touch));
        let spare = lane
            .log2()
            .checked_sub(stream.scale)
            .map(|_| lane.bytes() as i32 - (1 << stream.scale))
            .ok_or(TOO_NARROW)?;
        let is_signed = matches!(stream.element, BasicType::Byte | BasicType::Short) && !is_unsigned && spare > 0;
        let sizes = if is_signed { &[Size::I8, Size::I16][..] } else { &[Size::U8, Size::U16, Size::U32, Size::U64] };
        let size = sizes[usize::from(stream.scale)];
        match (stream.index, stream.step) {
            (None, _) if stream.scale < 2 => Err("it looks up bytes or shorts by computed indices"),
            (None, _) if !self.has_exact_masks(lane) => Err(UNSUPPORTED),
            (None, _) => {
                let (mask, indices) =
                    (self.block_mask(shape.graph[node].block)?, self.value(shape.graph[node].args[1])?);
                let mask = self.b.governing(mask, lane);
                self.b.node(Op::Gather(place), lane, &[mask, indices])
            }
            (_, 0) => self.b.node(Op::LoadSplat(place, size), lane, &[]),
            (_, 1) => {
                let active = self.b.governing(None, lane);
                self.b.node(Op::Load(place, size), lane, &[active])
            }
            (_, step) => {
                // The loads of one trip share their runs.
                let loads = || {
                    shape
                        .touches
                        .iter()
                        .filter(|other| other.stream == touch.stream && !other.is_store)
                        .map(|other| other.offset)
                };
                let first = loads().min().unwrap_or(touch.offset);
                let group = || loads().filter(|offset| (offset - first) / step == (touch.offset - first) / step);
                let (lowest, highest) = (group().min().unwrap_or(first), group().max().unwrap_or(first));
                let (places, pieces, trips) = self.runs(touch.stream, lane, lowest, highest)?;
                let (mut value, skipped) = (None, if is_signed { spare } else { 0 });
                for place in places {
                    let mut table = [NO_BYTE; 16];
                    self.bytes(touch, lane, trips, (place, pieces), skipped)
                        .for_each(|(from, to)| table[to] = from as u8);
                    let run = self.b.node(Op::LoadPieces(place, pieces), lane, &[])?;
                    self.merge(&mut value, run, table)?;
                }
                self.b.shift(Binary::Sar, lane, value.expect("some run has the element"), 8 * skipped as u8)
            }
        }
    }

    /// What is stored, without a narrowing that the store does anyway.
    fn stored(&mut self, touch: Touch) -> Result<(Lane, Id), Refusal> {
        let (graph, scale) = (self.shape.graph, self.shape.streams[touch.stream].scale);
        let mut value = graph[touch.node].args[2];
        let kept = match (graph[value].op, graph[value].args.get(1).and_then(|&mask| graph.as_constant(mask))) {
            (ir::Op::Unary(UnaryOp::ToByte), _) => 8,
            (ir::Op::Unary(UnaryOp::ToShort), _) => 16,
            (ir::Op::Binary(BinaryOp::And), Some(mask)) => mask.trailing_ones(),
            _ => 0,
        };
        if kept >= 8 << scale && !self.shape.cfg.is_invariant(graph, self.shape.of, value) {
            value = graph[value].args[0];
        }
        let lane = self.lane_of(graph[value].ty)?;
        if lane.log2() < scale { Err(TOO_NARROW) } else { Ok((lane, self.value(value)?)) }
    }

    fn writes(&mut self) -> Result<Vec<Write>, Refusal> {
        let (shape, mut writes) = (self.shape, Vec::<Write>::new());
        for &touch in shape.touches.iter().filter(|touch| touch.is_store) {
            let ((lane, mut value), block) = (self.stored(touch)?, shape.graph[touch.node].block);
            let (mut mask, mut blocks) = (self.block_mask(block)?, vec![block]);
            // An earlier store joins this one unless another that may conflict lies between them.
            let alias = |touch: Touch| Alias::element(shape.streams[touch.stream].element);
            let is_beside = |other: Touch| {
                other.stream == touch.stream && other.offset != touch.offset && shape.streams[touch.stream].step != 1
            };
            let last = writes.iter().rposition(|write| alias(write.touch) == alias(touch) && !is_beside(write.touch));
            if let Some(last) = last
                .filter(|&last| (writes[last].touch.stream, writes[last].touch.offset) == (touch.stream, touch.offset))
            {
                let earlier = writes.remove(last);
                blocks.extend(earlier.blocks);
                if let Some(own) = mask {
                    value = self.b.select(own, lane, value, earlier.value)?;
                    mask =
                        earlier.mask.filter(|_| !shape.always_passes(&blocks)).map(|other| !self.b.both(!own, !other));
                }
            }
            writes.push(Write { touch, lane, value, mask, blocks });
        }
        Ok(writes)
    }

    /// Computes all that the stores need, and gives them.
    pub(super) fn stored_values(&mut self) -> Result<Vec<PendingStore>, Refusal> {
        let (writes, mut stores) = (self.writes()?, Vec::new());
        for (position, write) in writes.iter().enumerate() {
            let (stream, lane) = (&self.shape.streams[write.touch.stream], write.lane);
            let can_mask =
                stream.step == 1 && self.b.isa.masks_stores(stream.scale, lane) && self.has_exact_masks(lane);
            if write.mask.is_some() && !can_mask {
                return Err("the vector instructions cannot mask its conditional store");
            }
            let is_member = |other: &&Write| other.touch.stream == write.touch.stream;
            if stream.step == 1 {
                let mask = self.b.governing(write.mask, lane);
                stores.push((Op::Store(self.place(write.touch), stream.scale), lane, smallvec![mask, write.value]));
            } else if !writes[..position].iter().any(|other| is_member(&other)) {
                stores.extend(self.interleave(&writes.iter().filter(is_member).collect::<Vec<_>>())?);
            }
        }
        Ok(stores)
    }

    /// The stores of a stream that goes backward or by strides, which must leave no gap.
    fn interleave(&mut self, group: &[&Write]) -> Result<Vec<PendingStore>, Refusal> {
        let (stream, lane) = (group[0].touch.stream, group[0].lane);
        let mut offsets: Vec<_> = group.iter().map(|write| write.touch.offset).collect();
        offsets.sort_unstable();
        if group.len() != self.shape.streams[stream].step.unsigned_abs() as usize
            || offsets.windows(2).any(|pair| pair[0] + 1 != pair[1])
        {
            return Err("its stores leave gaps");
        }
        let (places, pieces, trips) = self.runs(stream, lane, offsets[0], offsets[group.len() - 1])?;
        let store = |place| {
            let mut run = None;
            for write in group {
                let mut table = [NO_BYTE; 16];
                self.bytes(write.touch, lane, trips, (place, pieces), 0).for_each(|(to, from)| table[to] = from as u8);
                self.merge(&mut run, write.value, table)?;
            }
            Ok((Op::StorePieces(place, pieces), lane, smallvec![run.expect("a run holds some element")]))
        };
        places.into_iter().map(store).collect()
    }
}
