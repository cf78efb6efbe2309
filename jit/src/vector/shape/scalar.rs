//! The model of the scalar loop, which a plan has to beat.

use rustc_hash::FxHashMap;

use super::Shape;
use crate::ir::{BinaryOp, Op, UnaryOp, Value};
use crate::machine::{Cost, Machine, Usage, Work};

/// The share of a machine's width that ordinary code fills.
const FILLED: f32 = 0.7;
/// The share of a branch's rarer outcomes that are predicted wrongly.
const SURPRISING: f32 = 0.6;

impl Shape<'_> {
    fn work(&self, value: Value) -> &'static [(Work, u32)] {
        use BinaryOp::*;
        let node = &self.graph[value];
        match (node.op, node.ty.is_float()) {
            (Op::Poll | Op::Phi | Op::Goto | Op::KeepAlive, _) => &[],
            (Op::Load(_), _) => &[(Work::Load, 1)],
            (Op::Store(_), _) => &[(Work::Store, 1)],
            (Op::Binary(Div), true) => &[(Work::Divide, 1)],
            (Op::Unary(UnaryOp::Sqrt), _) => &[(Work::Sqrt, 1)],
            (Op::Fma, _) => &[(Work::Fma, 1)],
            (Op::Binary(Mul), true) => &[(Work::FloatMultiply, 1)],
            (Op::Binary(Min | Max), true) => &[(Work::FloatAdd, 1), (Work::Integer, 4)],
            (_, true) => &[(Work::FloatAdd, 1)],
            (Op::Binary(Div | Rem), _) => &[(Work::Multiply, 1), (Work::Integer, 4)],
            (Op::Binary(Mul), _) if self.step(value).is_none() => &[(Work::Multiply, 1)],
            (Op::Select(_) | Op::Binary(Min | Max), _) => &[(Work::Integer, 2)],
            _ => &[(Work::Integer, 1)],
        }
    }

    /// The cycles of one trip: those of the busiest resource, or of the chains that cannot overlap.
    pub fn scalar_cycles(&self, machine: &Machine) -> f32 {
        let (graph, mut usage, mut surprises) = (self.graph, Usage::default(), 0.0);
        // The longest chain to each value, and the longest from one that is carried.
        let mut chains: FxHashMap<Value, [f32; 2]> = self.carried.iter().map(|&phi| (phi, [0.0; 2])).collect();
        for &block in &self.blocks {
            let skipped = if block == self.of.header { graph[block].phis.len() } else { 0 };
            for value in graph.contents(block).skip(skipped) {
                let cost = Cost::of(machine, self.work(value), 1);
                usage.add(&cost, self.share(block));
                let before = || graph[value].args.iter().filter_map(|arg| chains.get(arg));
                let longest = |i: usize| before().map(|chain| chain[i]).fold([0.0, f32::MIN][i], f32::max);
                chains.insert(value, [0, 1].map(|i| longest(i) + cost.latency as f32));
            }
            if self.successors(block).count() == 2 {
                surprises += self.share(block) * graph[block].chances.iter().copied().fold(1.0, f32::min);
            }
        }
        let carried = self.carried.iter().filter_map(|&phi| chains.get(&self.next(phi))).map(|chain| chain[1]);
        let longest = chains.values().map(|chain| chain[0]).fold(0.0, f32::max);
        let bounds = [
            usage.cycles(machine),
            usage.instructions / (FILLED * machine.width as f32),
            longest / (1.0 + machine.overlap(usage.instructions)),
        ];
        carried.chain(bounds).fold(1.0, f32::max) + surprises * SURPRISING * machine.misprediction as f32
    }

    /// The floating-point operations of one trip.
    pub fn float_operations(&self) -> usize {
        let nodes = self.blocks.iter().flat_map(|&block| &self.graph[block].nodes).map(|&value| &self.graph[value]);
        nodes.filter(|node| node.ty.is_float() && !matches!(node.op, Op::Load(_))).count()
    }
}
