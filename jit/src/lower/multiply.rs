//! Multiplication by a constant: the cheapest of the multiplication itself and the sequences two instructions deep.
//!
//! On a chain that a loop carries, cheapest is least latency. Elsewhere it is least use of pipes and issue slots.

use rustc_hash::FxHashSet;

use super::Lowering;
use crate::ir::{BinaryOp, Op, Type, UnaryOp, Value};
use crate::machine::{Machine, Work};

/// How many values a search for a chain looks at.
const LONGEST_CHAIN: usize = 256;

/// One instruction, on operands `a` and `b`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Step {
    /// `b` itself, which takes none.
    Same,
    Negate,
    Shift(u32),
    /// `a + (b << n)` and `a - (b << n)`
    Add(u32),
    Sub(u32),
}

impl Step {
    fn apply(self, a: i64, b: i64) -> i64 {
        match self {
            Step::Same => b,
            Step::Negate => b.wrapping_neg(),
            Step::Shift(count) => b << count,
            Step::Add(count) => a.wrapping_add(b << count),
            Step::Sub(count) => a.wrapping_sub(b << count),
        }
    }

    fn work(self) -> Option<Work> {
        match self {
            Step::Same => None,
            Step::Negate | Step::Add(0) | Step::Sub(0) => Some(Work::Integer),
            Step::Shift(_) => Some(Work::Shift),
            Step::Add(_) | Step::Sub(_) => Some(Work::ShiftedAdd),
        }
    }
}

/// `last(a(x, x), b(x, x))`
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
struct Sequence {
    a: Step,
    b: Step,
    last: Step,
}

/// The latency of `last` after the two of `first`, and the share of the machine that they take.
fn cost(machine: &Machine, first: [Option<Work>; 2], last: Option<Work>) -> (u32, f32) {
    let latency = |work: Option<Work>| work.map_or(0, |work| machine.timing(work).latency);
    let share = |work| machine.timing(work).interval() + 1.0 / machine.width as f32;
    (
        latency(first[0]).max(latency(first[1])) + latency(last),
        first.into_iter().chain([last]).flatten().map(share).sum(),
    )
}

/// `None` if the multiplication is best.
fn cheapest(machine: &Machine, ty: Type, factor: i64, is_on_chain: bool) -> Option<Sequence> {
    let subtracted = if machine.has_shifted_subtraction() { machine.quick_shift } else { 0 };
    let sums = || (0..=machine.quick_shift).map(Step::Add).chain((0..=subtracted).map(Step::Sub));
    let steps = || [Step::Same, Step::Negate].into_iter().chain(sums()).chain((1..ty.bits()).map(Step::Shift));
    let rank =
        |(latency, share): (u32, f32)| if is_on_chain { (latency as f32, share) } else { (share, latency as f32) };
    let mut best = (rank(cost(machine, [None; 2], Some(Work::Multiply))), None);
    let mut consider = |a: Step, b: Step, last: Step| {
        if ty.normalize(last.apply(a.apply(1, 1), b.apply(1, 1))) == factor {
            let own = rank(cost(machine, [a.work().filter(|_| a != b), b.work()], last.work()));
            if own < best.0 {
                best = (own, Some(Sequence { a, b, last }));
            }
        }
    };
    for b in steps() {
        let count = factor.trailing_zeros().saturating_sub(b.apply(1, 1).trailing_zeros()) % ty.bits();
        [Step::Same, Step::Negate, Step::Shift(count)].into_iter().for_each(|last| consider(Step::Same, b, last));
        for last in sums() {
            let rest = factor.wrapping_sub(last.apply(0, b.apply(1, 1)));
            let shift = Step::Shift(rest.trailing_zeros() % ty.bits());
            [Step::Same, Step::Negate, shift].into_iter().chain(sums()).for_each(|a| consider(a, b, last));
        }
    }
    best.1
}

impl Lowering<'_> {
    /// `x * factor`, in place of the node `value`, unless a multiplication is best.
    pub(super) fn multiply(&mut self, value: Value, x: Value, factor: i64) -> Option<Value> {
        let ty = self.graph[x].ty;
        if ty.unsigned(factor).is_power_of_two() {
            return Some(self.step(Step::Shift(factor.trailing_zeros()), x, x));
        }
        // Two sums of two terms have at most four runs of ones.
        if (factor ^ factor << 1).count_ones() > 8 {
            return None;
        }
        let Sequence { a, b, last } = cheapest(self.machine, ty, factor, self.is_on_chain(value))?;
        let second = self.step(b, x, x);
        let first = if a == b { second } else { self.step(a, x, x) };
        Some(self.step(last, first, second))
    }

    fn step(&mut self, step: Step, a: Value, b: Value) -> Value {
        let ty = self.graph[a].ty;
        match step {
            Step::Same => b,
            Step::Negate => self.unary(UnaryOp::Neg, ty, b),
            Step::Shift(count) => self.with_constant(BinaryOp::Shl, b, count.into()),
            Step::Add(0) => self.binary(BinaryOp::Add, a, b),
            Step::Sub(0) => self.binary(BinaryOp::Sub, a, b),
            Step::Add(count) => self.graph.append(self.block, Op::AddShifted(count as u8), ty, &[a, b]),
            Step::Sub(count) => self.graph.append(self.block, Op::SubShifted(count as u8), ty, &[a, b]),
        }
    }

    /// Whether a value depends on what it was on an earlier trip.
    fn is_on_chain(&self, value: Value) -> bool {
        let (mut seen, mut work) = (FxHashSet::default(), self.graph[value].args.to_vec());
        while let Some(next) = work.pop().filter(|_| seen.len() < LONGEST_CHAIN) {
            if next == value {
                return true;
            }
            let node = &self.graph[next];
            if (node.op == Op::Phi || node.op.is_repeatable()) && seen.insert(next) {
                work.extend(&node.args);
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::Step::*;
    use super::*;
    use crate::machine::MACHINES;

    #[test]
    fn every_sequence_gives_the_product() {
        for (machine, ty) in MACHINES.iter().flat_map(|machine| [(machine, Type::I32), (machine, Type::I64)]) {
            for factor in (-70..70).chain([i32::MIN.into(), i32::MAX.into(), i64::MIN + 1, 3 << 30, 1 << 40 | 1]) {
                let (factor, x) = (ty.normalize(factor), 0x1234_5678_9abc_def1);
                for Sequence { a, b, last } in [true, false].iter().flat_map(|&on| cheapest(machine, ty, factor, on)) {
                    let product = last.apply(a.apply(x, x), b.apply(x, x));
                    assert_eq!(ty.normalize(product), ty.normalize(x.wrapping_mul(factor)), "{factor}");
                }
            }
        }
    }

    #[test]
    fn the_choice_follows_the_machine_and_the_chain() {
        let choice = |name, factor, is_on_chain| {
            let found = cheapest(Machine::named(name).unwrap(), Type::I32, factor, is_on_chain);
            found.map(|it| [it.a, it.b, it.last].into_iter().filter(|&step| step != Same).collect::<Vec<_>>())
        };
        assert_eq!(choice("neoverse-v2", 17, true), Some(vec![Add(4)]));
        assert_eq!(choice("neoverse-v2", -7, true), Some(vec![Sub(3)]));
        assert_eq!(choice("neoverse-v2", -33, true), None);
        assert_eq!(choice("neoverse-v2", 33, true), None);
        assert_eq!(choice("znver5", 9, true), Some(vec![Add(3)]));
        assert_eq!(choice("znver5", -33, true), Some(vec![Negate, Shift(5), Sub(0)]));
        assert_eq!(choice("znver5", -33, false), None);
    }
}
