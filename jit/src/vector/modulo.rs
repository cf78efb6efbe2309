//! Software pipelining by modulo scheduling (Rau, "Iterative modulo scheduling"; Lam, "Software pipelining").
//!
//! Each vector of trips starts an *interval* after the one before, and is spread over several of them, its *stages*.
//! The repeating part is unrolled until no value outlives it, so that each has one register and none is moved.
//! A pipeline has no exits and makes only trips that are known to be safe, so it needs no state to deoptimize to.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::body::{Extent, Fixed, Home, Input, Operation, body};
use super::isa::Isa;
use super::kernel::{Kernel, Node};
use super::model::{Calendar, overhead};
use super::schedule::{Ramps, Schedule, Step, register_files};
use crate::machine::{Cost, Usage};

/// The most instructions of a pipeline, with its prologue and epilogue.
const CODE_BUDGET: u32 = 1400;
/// How often the operations are placed again at one interval, and how many intervals are tried.
const PLACINGS: usize = 4;
const INTERVALS: usize = 14;

/// An operation that must start so many cycles before another.
#[derive(Clone, Copy)]
struct Edge {
    from: usize,
    latency: u32,
}

/// A step's operations and the order that they must keep.
pub struct Dependences<'a> {
    kernel: &'a Kernel,
    isa: Isa,
    fixed: &'a Fixed,
    body: Vec<Operation>,
    costs: Vec<Cost>,
    /// What each must follow within its step, and in the step before.
    before: Vec<SmallVec<[Edge; 3]>>,
    carried: Vec<(Edge, usize)>,
}

/// What can be said of a loop's interval without scheduling it.
#[derive(Clone, Copy)]
pub struct Estimate {
    /// By its use of the machine, and by its recurrences.
    pub minimum: f32,
    pub latency: f32,
    /// How many steps the registers have room for at once, and how many more the core overlaps by itself.
    in_registers: f32,
    in_window: f32,
}

impl Estimate {
    /// The latency over the number of steps that can overlap, or the minimum.
    pub fn interval(self, counts_on_window: bool) -> f32 {
        let overlapping = self.in_registers + if counts_on_window { self.in_window } else { 0.0 };
        self.minimum.max(self.latency / overlapping)
    }
}

impl<'a> Dependences<'a> {
    pub fn of(kernel: &'a Kernel, isa: Isa, fixed: &'a Fixed) -> Dependences<'a> {
        let body = body(kernel, isa, fixed, Extent::Vectors(1));
        let homes = |it: &Operation| it.node.map(|arg| if let Input::At(home) = arg { home } else { Home::Reg(0) });
        let costs: Vec<_> = body.iter().map(|it| isa.cost(&homes(it), kernel.lanes, None)).collect();
        let edge = |from: usize| Edge { from, latency: costs[from].latency };
        let order = |from| Edge { from, latency: 0 };
        let mut before: Vec<SmallVec<_>> = body.iter().map(|it| it.values().map(edge).collect()).collect();
        let (mut carried, mut accesses) = (Vec::new(), Vec::new());
        for (at, operation) in body.iter().enumerate() {
            // The stores follow the loads, and each other.
            if kernel.is_real_store(&operation.node) {
                before[at].extend(accesses.drain(..).map(order));
            }
            if places(&operation.node).any(|stream| kernel.streams[stream].start.is_some()) {
                accesses.push(at);
            }
            let Some(register) = operation.variable.map(|register| Input::At(Home::Reg(register))) else { continue };
            for reader in (0..body.len()).filter(|&reader| body[reader].node.args.contains(&register)) {
                if reader <= at {
                    carried.push((edge(at), reader));
                    before[at].extend((reader < at).then(|| order(reader)));
                } else {
                    carried.push((order(reader), at));
                    before[reader].push(edge(at));
                }
            }
        }
        Dependences { kernel, isa, fixed, body, costs, before, carried }
    }

    /// When an operation can start, given the times of those before it.
    fn ready(&self, at: usize, times: &[u32]) -> u32 {
        self.before[at].iter().map(|edge| times[edge.from] + edge.latency).max().unwrap_or(0)
    }

    /// When each result is last used.
    fn ends(&self, times: &[u32]) -> Vec<u32> {
        let mut ends = times.to_vec();
        for (operation, &time) in self.body.iter().zip(times) {
            operation.values().for_each(|value| ends[value] = ends[value].max(time));
        }
        ends
    }

    /// Moves each value's operation as late as its users allow, unless that keeps more registers busy.
    fn sink(&self, times: &mut [u32]) {
        let (mut ends, mut latest) = (self.ends(times), vec![u32::MAX; times.len()]);
        for (at, operation) in self.body.iter().enumerate().rev() {
            let prolonged = operation.values().filter(|&value| ends[value] < latest[at]).count();
            if operation.makes_value() && prolonged <= 1 && !self.carried.iter().any(|pair| pair.0.from == at) {
                times[at] = latest[at];
                operation.values().for_each(|value| ends[value] = ends[value].max(times[at]));
            }
            self.before[at].iter().for_each(|edge| latest[edge.from] = latest[edge.from].min(times[at] - edge.latency));
        }
    }

    /// The times that the operations would have with pipes to spare.
    fn ideal_times(&self) -> Vec<u32> {
        let mut times = Vec::new();
        (0..self.body.len()).for_each(|at| times.push(self.ready(at, &times)));
        self.sink(&mut times);
        times
    }

    /// The longest path from an operation round to itself in the next step.
    fn recurrence(&self) -> u32 {
        let cycle = |&(back, to): &(Edge, usize)| {
            let mut distance = vec![None; self.body.len()];
            distance[to] = Some(0);
            for at in to + 1..=back.from {
                distance[at] =
                    self.before[at].iter().filter_map(|edge| Some(distance[edge.from]? + edge.latency)).max();
            }
            Some(distance[back.from]? + back.latency)
        };
        self.carried.iter().filter_map(cycle).max().unwrap_or(0)
    }

    pub fn estimate(&self) -> Estimate {
        let (machine, times, mut usage) = (self.isa.machine, self.ideal_times(), Usage::default());
        self.costs.iter().for_each(|cost| usage.add(cost, 1.0));
        // Unrolling shares most of it.
        usage.add(&overhead(self.kernel, machine), 0.25);
        let latency = times.iter().zip(&self.costs).map(|(time, cost)| time + cost.latency).max().unwrap_or(1) as f32;
        let lifetimes: u32 = self.ends(&times).iter().zip(&times).map(|(end, start)| end - start).sum();
        let registers_per_step = lifetimes.max(1) as f32 / latency;
        Estimate {
            minimum: usage.cycles(machine).max(self.recurrence() as f32),
            latency,
            // Registers that rotate do not pack perfectly.
            in_registers: (self.fixed.free.len() as f32 - 2.0) / registers_per_step,
            in_window: machine.overlap(usage.instructions),
        }
    }

    /// The pipeline with the shortest interval that fits the registers and has at most `most_stages`.
    pub fn pipeline(&self, most_stages: u32) -> Option<Schedule> {
        let (estimate, ideal) = (self.estimate(), self.ideal_times());
        let stages = most_stages.min(CODE_BUDGET / (2 * self.body.len() as u32));
        let least = estimate.minimum.max(0.9 * estimate.interval(false)).max(estimate.latency / stages as f32);
        let intervals = std::iter::successors(Some(least.ceil() as u32), |interval| Some(interval + 1 + interval / 12));
        let fits = |interval| self.unroll(&self.place(interval, ideal.clone())?, interval, most_stages);
        (stages >= 2).then(|| intervals.take(INTERVALS).find_map(fits))?
    }

    /// Times at which no pipe is wanted twice in the same cycle of the interval, from those that are `wanted`.
    fn place(&self, interval: u32, mut wanted: Vec<u32>) -> Option<Vec<u32>> {
        let mut best: Option<(u32, Vec<u32>)> = None;
        for _ in 0..PLACINGS {
            let (mut calendar, mut times) = (Calendar::new(self.isa.machine, Some(interval)), Vec::new());
            for (at, cost) in self.costs.iter().enumerate() {
                times.push(calendar.book(cost, self.ready(at, &times).max(wanted[at]))?);
            }
            let due = |back: Edge| (times[back.from] + back.latency).saturating_sub(interval);
            let lifetimes = self.ends(&times).iter().zip(&times).map(|(end, start)| end - start).sum();
            wanted = times.clone();
            self.sink(&mut wanted);
            self.carried.iter().for_each(|&(back, to)| wanted[to] = wanted[to].max(due(back)));
            let is_valid = self.carried.iter().all(|&(back, to)| times[to] >= due(back));
            if is_valid && best.as_ref().is_none_or(|best| lifetimes < best.0) {
                best = Some((lifetimes, times));
            }
        }
        let (_, times) = best?;
        let first = times.iter().copied().min()?;
        Some(times.iter().map(|time| time - first).collect())
    }

    fn unroll(&self, times: &[u32], interval: u32, most_stages: u32) -> Option<Schedule> {
        let (count, stage) = (self.body.len(), |at: usize| times[at] / interval);
        let stages = (0..count).map(stage).max()? + 1;
        // A round has each operation once, for the step that is in its stage. In a cycle, older steps go first.
        let mut round: Vec<_> = (0..count).collect();
        round.sort_by_key(|&at| (times[at] % interval, Reverse(stage(at))));
        let mut starts = vec![0; count];
        round.iter().enumerate().for_each(|(place, &at)| starts[at] = stage(at) as usize * count + place);
        let mut lengths = vec![0; count];
        for (at, operation) in self.body.iter().enumerate() {
            let end = starts[at] + usize::from(operation.node.op.overwrites_early());
            operation.values().for_each(|value| lengths[value] = lengths[value].max(end - starts[value]));
        }
        let fewest = lengths.iter().max()?.div_ceil(count).max(2);
        let fits =
            |&copies: &usize| stages <= most_stages && (stages - 1 + copies as u32) * count as u32 <= CODE_BUDGET;
        let attempts = (fewest..fewest + 2).filter(fits).flat_map(|copies| [(copies, true), (copies, false)]);
        let registers =
            attempts.into_iter().find_map(|(copies, reuses)| self.colour(&starts, &lengths, copies, reuses))?;

        let (copies, filling) = (registers.len() as i32, stages as i32 - 1);
        let rounds = |rounds: std::ops::Range<i32>, steps: std::ops::Range<i32>, pointers_at: i32| {
            let all = rounds.flat_map(|number| round.iter().map(move |&at| (at, number - stage(at) as i32)));
            let all = all.filter(|pair| steps.contains(&pair.1));
            all.map(|(at, step)| self.step(at, &registers[(step % copies) as usize], step - pointers_at)).collect()
        };
        let end = filling + copies;
        let (prologue, epilogue) = (rounds(0..filling, 0..end, 0), rounds(end..end + filling, 0..end, copies));
        let used: std::collections::BTreeSet<_> = registers
            .iter()
            .flatten()
            .filter_map(|home| if let Some(Home::Reg(it)) = home { Some(it) } else { None })
            .collect();
        Some(Schedule {
            extent: Extent::Vectors(copies as u32),
            steps: rounds(filling..end, 0..end, 0),
            ramps: Some(Ramps { prologue, epilogue, interval, stages }),
            registers: used.len(),
            slots: self.fixed.slots,
        })
    }

    /// The register of each value in each of so many copies. Lifetimes are arcs of the circle of their instructions.
    /// If it `reuses`, a result takes the register of an operand that dies, which some instructions need.
    fn colour(
        &self,
        starts: &[usize],
        lengths: &[usize],
        copies: usize,
        reuses: bool,
    ) -> Option<Vec<Vec<Option<Home>>>> {
        let (count, circle) = (self.body.len(), copies * self.body.len());
        let values = (0..count).filter(|&at| self.body[at].makes_value());
        let mut arcs: Vec<_> = values
            .flat_map(|at| (0..copies).map(move |copy| ((starts[at] + copy * count) % circle, at, copy)))
            .collect();
        // Those that go round the back of the circle first, as each needs a register of its own.
        arcs.sort_unstable_by_key(|&(start, at, _)| (start + lengths[at] <= circle, start));
        // Each register, with the positions between which it is free.
        let mut files =
            register_files(self.fixed).map(|file| file.into_iter().map(|it| (it, 0..circle + 1)).collect::<Vec<_>>());
        let mut registers = vec![vec![None; count]; copies];
        for (start, at, copy) in arcs {
            let (file, end) =
                (&mut files[usize::from(self.isa.is_predicate(&self.body[at].node))], start + lengths[at]);
            if end > circle {
                let (register, free) = file.iter_mut().find(|it| it.1.end > circle)?;
                (*free, registers[copy][at]) = (end - circle..start, Some(*register));
                continue;
            }
            let last_operand = self.body[at].values().next_back().and_then(|value| registers[copy][value]);
            let fitting = file.iter_mut().filter(|it| it.1.start <= start && end <= it.1.end);
            let (register, free) = fitting.min_by_key(|it| (reuses && Some(it.0) != last_operand, it.1.end))?;
            (free.start, registers[copy][at]) = (end, Some(*register));
        }
        Some(registers)
    }

    /// An operation of the step that is so many vectors past the pointers.
    fn step(&self, at: usize, registers: &[Option<Home>], vectors: i32) -> Step {
        let operation = &self.body[at];
        let mut node = operation.node.map(|arg| match arg {
            Input::Value(value) => registers[value].expect("a value has a register"),
            Input::At(Home::Stream(place)) => Home::Stream(self.kernel.after(place, vectors)),
            Input::At(home) => home,
        });
        if let Some(place) = node.op.place_mut() {
            *place = self.kernel.after(*place, vectors);
        }
        Step { node, to: registers[at].or(operation.variable.map(Home::Reg)) }
    }
}

/// The streams that an operation touches.
fn places(node: &Node<Input>) -> impl Iterator<Item = usize> {
    let operands =
        node.args.iter().filter_map(|arg| if let Input::At(Home::Stream(it)) = arg { Some(*it) } else { None });
    operands.chain(node.op.place()).map(|place| place.stream)
}
