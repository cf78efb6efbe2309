//! What a loop does to memory, whatever the machine: its counters, its streams of accesses and their dependences.
//!
//! A step of a vector loop makes all its loads, and then its stores in the program's order.

use rustc_hash::FxHashMap;
use vela_classfile::BasicType;

use super::Refusal;
use crate::analysis::{Cfg, CountedLoop, Loop};
use crate::ir::{Access, Alias, BinaryOp, Block, Cond, Graph, Op, Type, UnaryOp, Value};

const MOST_NODES: usize = 1500;
const MOST_STREAMS: usize = 8;
/// The largest step and offset of an index, in elements.
const FURTHEST: i32 = 1 << 16;

/// Accesses of one array whose indices differ by constants.
pub struct Stream {
    pub array: Value,
    /// The index of its first access; `None` if the indices are computed lane by lane.
    pub index: Option<Value>,
    pub step: i32,
    pub element: BasicType,
    pub scale: u8,
    /// The index as a value plus a constant.
    origin: (Value, i32),
}

#[derive(Clone, Copy)]
pub struct Touch {
    pub node: Value,
    pub stream: usize,
    /// In elements, from the stream's index.
    pub offset: i32,
    pub is_store: bool,
}

/// The loop may run as vectors only for the trips on which `index` is below a bound.
pub struct Clamp {
    pub index: Value,
    pub step: i32,
    /// A length, or an array.
    pub bound: Value,
}

/// Two accesses that conflict if their arrays are the same.
pub struct Overlap {
    pub touches: [Touch; 2],
    /// If given, they conflict only when the second is at least this far ahead, and within the same step.
    pub nearest: Option<i32>,
}

pub struct Shape<'a> {
    pub graph: &'a Graph,
    pub cfg: &'a Cfg,
    pub of: &'a Loop,
    pub counted: CountedLoop,
    /// For each value that changes by a constant on each trip, that constant.
    steps: FxHashMap<Value, i64>,
    pub counters: Vec<Value>,
    pub reductions: Vec<Value>,
    pub streams: Vec<Stream>,
    /// In the program's order.
    pub touches: Vec<Touch>,
    pub clamps: Vec<Clamp>,
    pub overlaps: Vec<Overlap>,
    /// How many trips may be under way at once.
    pub most_lanes: u32,
}

impl<'a> Shape<'a> {
    pub fn of(graph: &'a Graph, cfg: &'a Cfg, of: &'a Loop) -> Result<Shape<'a>, Refusal> {
        let counted = CountedLoop::of(graph, cfg, of).ok_or("it is not a counted loop")?;
        if cfg.nodes(graph, of).count() > MOST_NODES {
            return Err("its body is too large");
        }
        let (steps, counters, reductions, streams, touches, clamps, overlaps) = Default::default();
        let mut shape = Shape {
            graph,
            cfg,
            of,
            counted,
            steps,
            counters,
            reductions,
            streams,
            touches,
            clamps,
            overlaps,
            most_lanes: u32::MAX,
        };
        for &phi in &graph[of.header].phis {
            let next = &graph[graph[phi].args[1]];
            let adds = next.op == Op::Binary(BinaryOp::Add) && next.args[0] == phi && next.ty.is_integer();
            match adds.then(|| graph.as_constant(next.args[1])).flatten() {
                Some(step) => {
                    shape.steps.insert(phi, step);
                    shape.counters.push(phi);
                }
                None => shape.reductions.push(phi),
            }
        }
        shape.scan()?;
        shape.find_dependences()?;
        Ok(shape)
    }

    /// By how much a value changes on each trip.
    pub fn step(&self, value: Value) -> Option<i64> {
        if self.cfg.is_invariant(self.graph, self.of, value) { Some(0) } else { self.steps.get(&value).copied() }
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        self.step(value) == Some(0)
    }

    fn index_step(&self, index: Value) -> Option<i32> {
        self.step(index).filter(|step| step.abs() < FURTHEST.into()).map(|step| step as i32)
    }

    /// Whether a guard is one that a clamp makes needless.
    pub fn is_clamped(&self, guard: Value) -> bool {
        let node = &self.graph[guard];
        matches!(node.op, Op::Guard(Cond::Below, _))
            && self.graph[node.args[0]].ty == Type::I32
            && self.index_step(node.args[0]).is_some()
            && self.is_uniform(node.args[1])
    }

    /// The successor by which a block of the body leaves the loop.
    pub fn exit_of(&self, block: Block) -> Option<Block> {
        let outside = self.graph[block].succs.iter().copied().find(|&succ| !self.cfg.contains(self.of, succ));
        outside.filter(|_| block != self.of.header)
    }

    /// Whether every trip that goes round passes one of `blocks`.
    pub fn always_passes(&self, blocks: &[Block]) -> bool {
        let mut reached = vec![self.of.header];
        for &block in self.cfg.blocks(self.of).iter().filter(|block| !blocks.contains(block)) {
            if reached.contains(&block) {
                if block == self.counted.latch {
                    return false;
                }
                reached.extend(&self.graph[block].succs);
            }
        }
        true
    }

    fn step_from_operands(&self, value: Value) -> Option<i64> {
        let node = &self.graph[value];
        if node.args.iter().all(|&arg| self.is_uniform(arg)) {
            return (node.op.is_speculable() || node.op == Op::Length).then_some(0);
        }
        let (step, constant) = (|index: usize| self.step(node.args[index]), || self.graph.as_constant(node.args[1]));
        let step = match node.op {
            _ if !node.ty.is_integer() => return None,
            Op::Binary(BinaryOp::Add) => step(0)?.wrapping_add(step(1)?),
            Op::Binary(BinaryOp::Sub) => step(0)?.wrapping_sub(step(1)?),
            Op::Unary(UnaryOp::Neg) => step(0)?.wrapping_neg(),
            Op::Binary(BinaryOp::Mul) => step(0)?.wrapping_mul(constant()?),
            Op::Binary(BinaryOp::Shl) => step(0)? << (constant()? as u32 % node.ty.bits()),
            Op::Unary(UnaryOp::Convert) if self.graph[node.args[0]].ty == Type::I64 => step(0)?,
            _ => return None,
        };
        Some(node.ty.normalize(step))
    }

    fn scan(&mut self) -> Result<(), Refusal> {
        let (graph, mut may_have_left) = (self.graph, false);
        for &block in self.cfg.blocks(self.of) {
            for &value in &graph[block].nodes {
                let node = &graph[value];
                match node.op {
                    Op::Poll => {}
                    Op::Guard(..) if self.is_clamped(value) => self.clamp(node.args[0], node.args[1]),
                    Op::Guard(..) => may_have_left = true,
                    Op::Load(access) | Op::Store(access) => {
                        let touch = self.touch(value, access)?;
                        // Lanes that the scalar loop would not have loaded are loaded too.
                        let is_certain = !may_have_left && self.cfg.is_on_every_trip(graph, self.of, block);
                        if !touch.is_store && !is_certain && self.streams[touch.stream].index.is_some() {
                            self.clamp(node.args[1], node.args[0]);
                        }
                        self.touches.push(touch);
                    }
                    op if op.clobbers_registers() => return Err("it makes a call"),
                    Op::New { .. } | Op::NewArray { .. } | Op::NewMultiArray => return Err("it allocates"),
                    op if !op.is_repeatable() => return Err("it synchronizes"),
                    _ => self.steps.extend(self.step_from_operands(value).map(|step| (value, step))),
                }
                // A test of an object may be all that makes its length safe to read early.
                if node.op.condition().is_some() && graph[node.args[0]].ty == Type::Ref || node.op == Op::ClassOf {
                    return Err("it tests an object");
                }
            }
            match graph.terminator(block) {
                test if matches!(test.op, Op::If(_)) && graph[test.args[0]].ty != Type::Ref => {}
                jump if jump.op == Op::Goto => {}
                _ => return Err("it has a switch, or tests an object"),
            }
            may_have_left |= self.exit_of(block).is_some();
        }
        if self.streams.len() > MOST_STREAMS { Err("it walks too many arrays") } else { Ok(()) }
    }

    fn clamp(&mut self, index: Value, bound: Value) {
        let length = &self.graph[bound];
        let bound = if length.op == Op::Length { length.args[0] } else { bound };
        if !self.clamps.iter().any(|clamp| (clamp.index, clamp.bound) == (index, bound)) {
            self.clamps.push(Clamp { index, step: self.index_step(index).expect("the index is linear"), bound });
        }
    }

    fn touch(&mut self, node: Value, access: Access) -> Result<Touch, Refusal> {
        let (graph, is_store) = (self.graph, matches!(self.graph[node].op, Op::Store(_)));
        let args = &graph[node].args;
        if access.ty == BasicType::Reference {
            return Err("it loads or stores references");
        }
        let is_indexed = args.len() == 2 + usize::from(is_store) && graph[args[1]].ty == Type::I32;
        let Some(scale) =
            access.ty.size_shift().filter(|&scale| is_indexed && access == Access::element(access.ty, scale))
        else {
            return Err("it reaches memory that is not an array's elements");
        };
        let (array, index) = (args[0], args[1]);
        let step = self.index_step(index);
        if !self.is_uniform(array) || is_store && step.unwrap_or(0) == 0 {
            return Err("its stores do not move steadily through one array");
        }
        let origin = match (graph[index].op, graph[index].args.get(1).and_then(|&arg| graph.as_constant(arg))) {
            _ if step.is_none() => (Value::NONE, 0),
            (Op::Binary(BinaryOp::Add), Some(offset)) if offset.abs() < FURTHEST.into() => {
                (graph[index].args[0], offset as i32)
            }
            _ => (index, 0),
        };
        let known =
            self.streams.iter().position(|it| (it.array, it.origin.0, it.element) == (array, origin.0, access.ty));
        let stream = known.unwrap_or(self.streams.len());
        if known.is_none() {
            let (index, step) = (step.map(|_| index), step.unwrap_or(0));
            self.streams.push(Stream { array, index, step, element: access.ty, scale, origin });
        }
        Ok(Touch { node, stream, offset: origin.1 - self.streams[stream].origin.1, is_store })
    }

    fn find_dependences(&mut self) -> Result<(), Refusal> {
        for (position, &later) in self.touches.iter().enumerate() {
            for &earlier in self.touches[..position].iter().filter(|earlier| earlier.is_store || later.is_store) {
                // In the order of a vector step. A load that moves ahead of a store must not read what that writes.
                let (first, second, nearest) =
                    if earlier.is_store && !later.is_store { (later, earlier, 0) } else { (earlier, later, 1) };
                let (a, b) = (&self.streams[first.stream], &self.streams[second.stream]);
                if Alias::element(a.element) != Alias::element(b.element) {
                    continue;
                }
                if first.stream != second.stream {
                    let is_comparable = a.step == b.step && (a.step == 1 || !first.is_store);
                    if a.array == b.array && !is_comparable {
                        return Err("it may read and write the same elements in different orders");
                    }
                    self.overlaps.push(Overlap { touches: [first, second], nearest: is_comparable.then_some(nearest) });
                    continue;
                }
                let distance = second.offset - first.offset;
                if a.step != 1 && first.is_store && distance.abs() >= a.step.abs() {
                    return Err("its interleaved stores overlap");
                }
                if distance % a.step == 0 && distance / a.step >= nearest {
                    self.most_lanes = self.most_lanes.min((distance / a.step) as u32);
                }
            }
        }
        if self.most_lanes < 2 { Err("each trip needs what the last one stored") } else { Ok(()) }
    }

    /// The modelled cycles of one scalar trip.
    pub fn scalar_cycles(&self) -> f32 {
        const ISSUED: f32 = 3.5;
        const MISPREDICTION: f32 = 8.0;
        let (graph, mut cycles) = (self.graph, 0.0);
        for &block in self.cfg.blocks(self.of) {
            let instructions = |&value: &Value| match (graph[value].op, graph[value].ty.is_float()) {
                (Op::Poll, _) => 0.0,
                (Op::Binary(BinaryOp::Div), true) => 4.0 * ISSUED,
                (Op::Unary(UnaryOp::Sqrt), _) => 7.0 * ISSUED,
                (Op::Binary(BinaryOp::Div | BinaryOp::Rem), _) | (Op::Binary(BinaryOp::Min | BinaryOp::Max), true) => {
                    5.0
                }
                (Op::Select(_) | Op::Store(_), _) => 2.0,
                _ => 1.0,
            };
            let surprise = graph[block].chances.iter().map(|chance| chance.min(1.0 - chance)).fold(0.0, f32::max);
            let surprise = if block == self.of.header { 0.0 } else { surprise };
            let own = (graph[block].nodes.iter().map(instructions).sum::<f32>() + graph[block].succs.len() as f32
                - 1.0)
                / ISSUED;
            cycles += (own + surprise * MISPREDICTION) * self.cfg.frequency[block]
                / self.cfg.frequency[self.of.header].max(f32::MIN_POSITIVE);
        }
        let carried = if self.reductions.iter().any(|&phi| graph[phi].ty.is_float()) { 3.0 } else { 1.0 };
        cycles.max(carried)
    }
}
