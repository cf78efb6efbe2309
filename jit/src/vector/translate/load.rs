//! Loads: contiguous, by computed indices, and those that go backward or by strides.
//!
//! The last kind, like the stores of that kind, moves whole runs of memory and shuffles their bytes, a piece at a time.

use rustc_hash::FxHashSet;

use super::builder::{Built, UNSUPPORTED};
use super::{TOO_NARROW, Translator};
use crate::ir::{Cond, Value};
use crate::masm::Size;

use crate::vector::kernel::{Binary, Id, Lane, Op, Pieces, Place};
use crate::vector::range::Range;
use crate::vector::shape::{Limit, Term, Touch};

const MOST_RUNS: usize = 8;
const NO_BYTE: u8 = 0xff;
/// The longest array of bytes that is looked up by shuffles.
const LONGEST_TABLE: i128 = 64;

/// The runs of memory that hold the elements of as many trips as a piece has lanes.
pub struct Runs {
    pub places: Vec<Place>,
    pub pieces: Pieces,
    trips: i32,
}

impl Touch {
    pub fn place(self) -> Place {
        Place { stream: self.stream, offset: self.offset }
    }
}

impl Translator<'_> {
    /// Whether a mask for `lane` has no lanes to spare, whose bits would be arbitrary.
    pub(super) fn has_exact_masks(&self, lane: Lane) -> bool {
        self.b.isa.has_predicates() || lane.bytes() * self.b.lanes() >= 16
    }

    fn lane_stride(&self, lane: Lane) -> u32 {
        self.b.isa.lane_stride(lane, self.b.lanes())
    }

    /// For the `touches` of one trip. No element is divided between runs, which could tear it.
    pub(super) fn runs(&self, lane: Lane, touches: &[Touch]) -> Option<Runs> {
        let stream = touches[0].stream;
        let (step, piece, lanes) = (self.shape.streams[stream].step?, self.b.isa.piece_bytes(), self.b.lanes());
        let bytes = touches.iter().map(|it| it.offset).min()?..touches.iter().map(|it| it.offset + it.bytes()).max()?;
        let trips = (piece / self.lane_stride(lane)).min(lanes) as i32;
        let last = (trips - 1) * step;
        let (start, end) = (bytes.start + last.min(0), bytes.end + last.max(0));
        let bytes = 1 << (end - start).min(piece as i32).ilog2();
        // The last run overlaps the one before, so that nothing beyond the elements is touched.
        let offsets = (start..end).step_by(bytes as usize).take(MOST_RUNS + 1);
        let places: Vec<_> = offsets.map(|offset| Place { stream, offset: offset.min(end - bytes) }).collect();
        let pieces = Pieces { count: (lanes / trips as u32) as u8, bytes: bytes as u16, stride: trips * step };
        let is_possible = places.len() <= MOST_RUNS && self.b.isa.supports(Op::LoadPieces(places[0], pieces), lane);
        let elements = touches.iter().flat_map(|it| (0..trips).map(move |trip| (it.offset + trip * step, it.bytes())));
        let is_whole = |(start, size): (i32, i32)| {
            places
                .iter()
                .flat_map(|run| [run.offset, run.offset + bytes])
                .all(|edge| edge <= start || edge >= start + size)
        };
        (is_possible && elements.into_iter().all(is_whole)).then_some(Runs { places, pieces, trips })
    }

    /// Each byte of an access within a run, with its place in the register; those lie `skipped` bytes up in a lane.
    pub(super) fn bytes(&self, touch: Touch, lane: Lane, (runs, run): (&Runs, Place), skipped: i32) -> Vec<[usize; 2]> {
        let (step, stride) = (self.b.kernel.streams[touch.stream].bytes_per_trip, self.lane_stride(lane) as i32);
        let all = (0..runs.trips).flat_map(|trip| (0..touch.bytes()).map(move |byte| (trip, byte)));
        all.map(|(trip, byte)| [touch.offset + trip * step + byte - run.offset, trip * stride + skipped + byte])
            .filter(|pair| (0..runs.pieces.bytes.into()).contains(&pair[0]))
            .map(|pair| pair.map(|byte| byte as usize))
            .collect()
    }

    /// Moves bytes of each source from the first place of a pair to the second. The other bytes are zero.
    pub(super) fn merged(&mut self, parts: &[(Id, Vec<[usize; 2]>)]) -> Built {
        let is_half = |moves: &[[usize; 2]], from: usize, to: usize| {
            moves.iter().copied().eq((0..8).map(|at| [from + at, to + at]))
        };
        for (op, from) in [(Binary::ZipLow, 0), (Binary::ZipHigh, 8)] {
            if let [(a, low), (b, high)] = parts
                && is_half(low, from, 0)
                && is_half(high, from, 8)
                && self.widest == Lane::I64
                && self.b.isa.supports(Op::Binary(op), Lane::I64)
            {
                return self.b.binary(op, Lane::I64, *a, *b);
            }
        }
        let mut sum = None;
        for (source, moves) in parts.iter().filter(|part| !part.1.is_empty()) {
            let mut table = vec![NO_BYTE; self.b.isa.piece_bytes() as usize];
            moves.iter().for_each(|&[from, to]| table[to] = from as u8);
            let table = self.b.table(&table);
            let part = self.b.binary(Binary::Shuffle, self.widest, *source, table)?;
            sum = Some(sum.map_or(Ok(part), |sum| self.b.binary(Binary::Or, self.widest, sum, part))?);
        }
        Ok(sum.expect("some byte is moved"))
    }

    pub(super) fn load(&mut self, node: Value, lane: Lane, is_unsigned: bool) -> Built {
        if self.trip.is_some() {
            return Err("a recurrence gives the index of a load");
        }
        let touch = *self.shape.touches.iter().find(|touch| touch.node == node).expect("every load is listed");
        let spare = lane.bytes().checked_sub(touch.bytes() as u32).ok_or(TOO_NARROW)? as i32;
        let is_signed = touch.is_signed && !is_unsigned && spare > 0;
        let size = if is_signed { [Size::I8, Size::I16][usize::from(touch.log2)] } else { Size::unsigned(touch.log2) };
        match self.shape.streams[touch.stream].step {
            None => self.look_up(touch, lane, size),
            Some(0) => self.b.node(Op::LoadSplat(touch.place(), size), lane, &[]),
            Some(step) if step == touch.bytes() || self.b.lanes() == 1 => {
                let active = self.b.governing(None, lane);
                self.b.node(Op::Load(touch.place(), size), lane, &[active])
            }
            Some(step) => {
                // The loads of one trip share their runs.
                let loads =
                    || self.shape.touches.iter().filter(|other| other.stream == touch.stream && !other.is_store);
                let first = loads().map(|other| other.offset).min().unwrap_or(touch.offset);
                let group = loads().filter(|other| (other.offset - first) / step == (touch.offset - first) / step);
                let Some(runs) = self.runs(lane, &group.copied().collect::<Vec<_>>()) else {
                    return self.b.node(Op::LoadLanes(touch.place(), size), lane, &[]);
                };
                let (mut parts, skipped) = (Vec::new(), if is_signed { spare } else { 0 });
                let mut taken = FxHashSet::default();
                for &place in &runs.places {
                    let run = self.b.node(Op::LoadPieces(place, runs.pieces), lane, &[])?;
                    // Where two runs overlap, the first gives the bytes.
                    let mut moves = self.bytes(touch, lane, (&runs, place), skipped);
                    moves.retain(|pair| taken.insert(pair[1]));
                    parts.push((run, moves));
                }
                let value = self.merged(&parts)?;
                self.b.shift(Binary::Sar, lane, value, 8 * skipped as u8)
            }
        }
    }

    /// Lets the vector loop run only if a stream's array has an element of that index.
    fn require_element(&mut self, stream: usize, index: i32) {
        let terms = [Term::Int(index), Term::Length(self.shape.streams[stream].base)];
        let limit = Limit { cond: Cond::Lt, terms, steps: [0; 2] };
        if !self.interface.limits.contains(&limit) {
            self.interface.limits.push(limit);
        }
    }

    /// A load by computed indices.
    fn look_up(&mut self, touch: Touch, lane: Lane, size: Size) -> Built {
        let (node, stride) = (&self.shape.graph[touch.node], self.shape.streams[touch.stream].stride);
        let (Range(lowest, highest), indices) =
            (self.ranges.of(self.shape.graph, node.args[1]), self.value(node.args[1])?);
        let is_small_table = stride == 1 && lowest >= 0 && highest < LONGEST_TABLE && highest % 16 == 15;
        if is_small_table && self.b.isa.supports(Op::Binary(Binary::Shuffle), lane) {
            return self.shuffle_table(touch, lane, size, indices, highest as i32);
        }
        if self.int != Lane::I32 {
            return Err(TOO_NARROW);
        }
        // The checks of its indices are among the exits.
        if touch.exits_before > self.tested {
            return Err("whether it goes on depends on what the trip before looked up");
        }
        let mask = self.block_mask(node.block)?;
        self.take_exits()?;
        let (gather, lanes) = (Op::Gather(touch.place(), size), Op::LoadLanes(touch.place(), size));
        let can_gather = stride == touch.bytes() && self.has_exact_masks(lane);
        match (self.b.interval(gather, lane, true).filter(|_| can_gather), self.b.interval(lanes, lane, true)) {
            (Some(whole), single) if single.is_none_or(|single| whole < single) => {
                let mask = self.b.governing(mask, lane);
                self.b.node(gather, lane, &[mask, indices])
            }
            (_, Some(_)) => {
                let Some(mask) = mask else { return self.b.node(lanes, lane, &[indices]) };
                self.require_element(touch.stream, 0);
                let zero = self.b.constant(Lane::I32, 0);
                let safe = self.b.select(mask, Lane::I32, indices, zero)?;
                self.b.node(lanes, lane, &[safe])
            }
            _ => Err(UNSUPPORTED),
        }
    }

    fn shuffle_table(&mut self, touch: Touch, lane: Lane, size: Size, indices: Id, highest: i32) -> Built {
        self.require_element(touch.stream, highest);
        let pieces = Pieces { count: (self.b.isa.bytes / self.b.isa.piece_bytes()) as u8, bytes: 16, stride: 0 };
        let within = self.b.with_constant(Binary::And, lane, indices, if highest < 16 { -1 } else { 15 })?;
        let within = self.b.with_constant(Binary::Or, lane, within, if lane == Lane::I8 { 0 } else { !0xff })?;
        let mut found = None;
        for start in (0..highest).step_by(16) {
            let place = Place { offset: touch.offset + start, ..touch.place() };
            let table = self.b.node(Op::LoadPieces(place, pieces), lane, &[])?;
            let mut bytes = self.b.binary(Binary::Shuffle, self.widest, table, within)?;
            if let Some(lower) = found {
                let last_lower = self.b.constant(lane, (start - 1).into());
                let is_here = self.b.compare(Binary::Gt, lane, indices, last_lower)?;
                bytes = self.b.select(is_here, lane, bytes, lower)?;
            }
            found = Some(bytes);
        }
        let spare = if size == Size::I8 { lane.bits() as u8 - 8 } else { 0 };
        let top = self.b.shift(Binary::Shl, lane, found.expect("a table has a piece"), spare)?;
        self.b.shift(Binary::Sar, lane, top, spare)
    }
}
