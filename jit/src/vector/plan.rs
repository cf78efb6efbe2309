//! Chooses how a kernel runs, by the model of the machine: in how many parts, and each interleaved or pipelined.

use std::fmt;

use super::body::{Extent, Fixed, Home};
use super::distribute::Splitter;
use super::isa::Isa;
use super::kernel::{Id, Kernel, Op, Place, Role};
use super::model;
use super::modulo::{Dependences, Estimate};
use super::schedule::{Schedule, schedule};
use super::{Passes, Policy};

/// The registers that variables may take, which scalar instructions must be able to name.
const MOST_VARIABLES: usize = 10;
pub const MOST_COPIES: u32 = 8;
const FEWEST_FREE: usize = 4;
/// The stack that slots and records may take. The records are to stay in the first cache.
const MOST_STACK_BYTES: u32 = 16 << 10;
const MOST_RECORD_BYTES: u32 = 12 << 10;
const LONGEST_STRIP: u32 = 512;
/// The instructions that unrolling, and the steps for the rest, may each add.
const CODE_BUDGET: usize = 260;
const TAIL_BUDGET: usize = 150;
/// What more code must gain.
const SMALL_GAIN: f32 = 1.03;
const LARGE_GAIN: f32 = 1.05;
/// The cycles that the branch back takes beyond its slot, and that it takes to start a part.
const BRANCH: f32 = 0.4;
const PART_OVERHEAD: f32 = 25.0;
/// The vectors from which on aligning a loop pays.
pub const ALIGNED_FROM: u32 = 24;

/// What a plan has to keep to.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// The trips that may be under way at once, and those that the loop is expected to make.
    pub most_lanes: u32,
    pub trips: f32,
}

/// One loop of a plan.
#[derive(Clone)]
pub struct Part {
    pub kernel: Kernel,
    pub fixed: Fixed,
    /// Those for whole vectors repeat, and the others run at most once.
    pub schedules: Vec<Schedule>,
    /// The modelled cycles of one vector, and the fewest that its use of the machine allows.
    cycles: f32,
    least: f32,
}

/// A vector loop, ready to emit.
pub struct Plan {
    pub(super) isa: Isa,
    pub(super) parts: Vec<Part>,
    /// If there are several parts: the trips that each makes before the next, and the bytes of their records.
    pub(super) strip: u32,
    pub(super) record_bytes: u32,
    /// The access that a first, partial step aligns.
    pub(super) aligned: Option<Place>,
}

impl Part {
    fn new(kernel: &Kernel, isa: Isa, fixed: Fixed, main: Schedule) -> Part {
        let ((cycles, least), vectors) = (model::cycles(kernel, isa, &main.steps), main.vectors() as f32);
        // Values that come back from the stack just after they went there take longer than the tables say.
        let spilling = 1.0 + main.spills() as f32 / main.steps.len() as f32;
        let (kernel, cycles) = (kernel.clone(), (cycles * spilling + BRANCH) / vectors);
        Part { kernel, fixed, schedules: vec![main], cycles, least: least / vectors }
    }

    /// The best number of copies of the step, with their instructions in turn.
    fn interleaved(kernel: &Kernel, isa: Isa, bounds: Bounds) -> Option<Part> {
        let mut best: Option<Part> = None;
        for copies in [1, 2, 4, 6, MOST_COPIES] {
            let lanes = copies * kernel.lanes;
            let is_waiting = best.as_ref().is_some_and(|best| best.cycles > 1.3 * best.least);
            let is_worth_trying = lanes as f32 <= bounds.trips
                && kernel.size() * copies as usize <= CODE_BUDGET
                && (copies <= 4 || is_waiting || kernel.has_masked_access())
                && !kernel.has_recurrence();
            if lanes > bounds.most_lanes || copies > 1 && !is_worth_trying {
                break;
            }
            let attempt = || {
                let trial = assign(kernel, isa, copies, None)?;
                let needed = schedule(kernel, isa, &trial, Extent::Vectors(copies))?.registers;
                let fixed = assign(kernel, isa, copies, Some(needed))?;
                let main = schedule(kernel, isa, &fixed, Extent::Vectors(copies))?;
                (main.slots * isa.bytes <= MOST_STACK_BYTES).then(|| Part::new(kernel, isa, fixed, main))
            };
            let Some(part) = attempt() else { break };
            if best.as_ref().is_none_or(|best| part.cycles * SMALL_GAIN < best.cycles) {
                best = Some(part);
            }
        }
        best
    }

    fn pipelined(kernel: &Kernel, isa: Isa, bounds: Bounds) -> Option<Part> {
        let vectors = bounds.trips / kernel.lanes as f32;
        let fixed = assign_for_pipeline(kernel, isa)?;
        let most_stages = (bounds.most_lanes / kernel.lanes).min((vectors / 3.0).max(2.0) as u32);
        let main = Dependences::of(kernel, isa, &fixed).pipeline(most_stages)?;
        // The core overlaps some of the filling and draining, and of the vectors that are left over.
        let lost = main.ramps.as_ref().map_or(0, |ramps| ramps.stages) as f32 / 2.0;
        let part = Part::new(kernel, isa, fixed, main);
        Some(Part { cycles: part.cycles * (1.0 + lost / vectors), ..part })
    }

    fn is_waiting(&self) -> bool {
        self.cycles > LARGE_GAIN * self.least + BRANCH || self.schedules[0].spills() > 0
    }

    /// This part, or a pipeline of it.
    fn improved(self, isa: Isa, bounds: Bounds, policy: Policy) -> Part {
        let is_forced = policy >= Policy::Always;
        let is_wanted = is_forced || policy == Policy::Auto && self.is_waiting();
        let pipelined =
            (is_wanted && !self.kernel.has_exit()).then(|| Part::pipelined(&self.kernel, isa, bounds)).flatten();
        pipelined.filter(|it| is_forced || it.cycles * SMALL_GAIN + BRANCH / 2.0 < self.cycles).unwrap_or(self)
    }

    /// Adds the steps for what the main one leaves.
    fn add_tails(&mut self, isa: Isa, is_alone: bool) -> Option<()> {
        let (kernel, main) = (&self.kernel, &self.schedules[0]);
        let mut extents = Vec::from_iter((main.vectors() > 1).then_some(Extent::Vectors(1)));
        let is_partial = is_alone && kernel.allows_partial_steps();
        if is_partial && isa.has_predicates() {
            extents.push(Extent::Masked);
        } else if is_partial && !kernel.has_masked_access() {
            // A masked access would cost as much for a few lanes as for all.
            let halves = (0..kernel.lanes.ilog2()).rev().map(|log2| Extent::First(1 << log2));
            extents.extend(halves.take((TAIL_BUDGET / kernel.nodes.len()).min(3)));
        }
        for extent in extents {
            self.schedules.push(schedule(kernel, isa, &self.fixed, extent)?);
        }
        Some(())
    }

    /// How many trips are under way at once.
    fn window(&self) -> u32 {
        let main = &self.schedules[0];
        self.kernel.lanes * main.ramps.as_ref().map_or(main.vectors(), |ramps| ramps.stages)
    }

    pub fn slots(&self) -> u32 {
        self.schedules.iter().map(|schedule| schedule.slots).max().unwrap_or(0)
    }
}

fn estimate(kernel: &Kernel, isa: Isa) -> Option<Estimate> {
    Some(Dependences::of(kernel, isa, &assign_for_pipeline(kernel, isa)?).estimate())
}

impl Plan {
    /// The best plan that neither distributes nor pipelines.
    pub(super) fn interleaved(kernel: &Kernel, isa: Isa, bounds: Bounds) -> Option<Plan> {
        let parts = vec![Part::interleaved(&kernel.clone().in_order(), isa, bounds)?];
        Some(Plan { isa, parts, strip: 0, record_bytes: 0, aligned: None })
    }

    /// Pipelines and distributes the plan of `kernel` as far as that pays, and completes it.
    pub(super) fn improved(mut self, kernel: &Kernel, bounds: Bounds, passes: Passes) -> Option<Plan> {
        let (isa, whole) = (self.isa, self.parts.pop()?.improved(self.isa, bounds, passes.pipelining));
        let is_forced = passes.distribution >= Policy::Always;
        let may_split = !kernel.has_exit() && (is_forced || passes.distribution == Policy::Auto && whole.is_waiting());
        self.parts.push(whole);
        let mut to_beat = if is_forced { f32::MAX } else { self.cycles() / LARGE_GAIN };
        if may_split {
            let splitter = Splitter::new(kernel);
            for cuts in choose_cuts(&splitter, isa, passes.distribution) {
                let plan = Plan::distributed(splitter.split(&cuts), isa, bounds, passes.pipelining);
                if let Some(plan) = plan.filter(|plan| plan.cycles() < to_beat) {
                    (to_beat, self) = (plan.cycles(), plan);
                }
            }
        }
        let is_alone = self.parts.len() == 1;
        self.parts.iter_mut().try_for_each(|part| part.add_tails(isa, is_alone))?;
        self.aligned = self.worth_aligning().filter(|_| bounds.trips >= (ALIGNED_FROM * self.lanes()) as f32);
        Some(self)
    }

    fn distributed((kernels, cells): (Vec<Kernel>, u32), isa: Isa, bounds: Bounds, policy: Policy) -> Option<Plan> {
        let (lanes, per_trip) = (kernels[0].lanes, cells * kernels[0].widest.bytes());
        let strip = (MOST_RECORD_BYTES / per_trip.max(1)).min(LONGEST_STRIP).min(bounds.most_lanes) / lanes * lanes;
        let bounds = Bounds { most_lanes: strip, trips: bounds.trips.min(strip as f32) };
        let part = |kernel| {
            let part = Part::interleaved(kernel, isa, bounds)?.improved(isa, bounds, policy);
            Some(Part { cycles: part.cycles + PART_OVERHEAD * lanes as f32 / bounds.trips, ..part })
        };
        let parts = kernels.iter().map(part).collect::<Option<_>>()?;
        let plan = Plan { isa, parts, strip, record_bytes: strip * per_trip, aligned: None };
        (plan.stack_bytes() <= MOST_STACK_BYTES).then_some(plan)
    }

    /// An access of whole vectors that would otherwise keep crossing cache lines.
    fn worth_aligning(&self) -> Option<Place> {
        let [part] = &self.parts[..] else { return None };
        let (kernel, last) = (&part.kernel, part.schedules.last()?.extent);
        let counts = kernel.variables.iter().any(|variable| matches!(variable.role, Role::Counter { .. }));
        let can_step = matches!(last, Extent::First(_)) || last == Extent::Masked && !counts;
        let is_whole =
            |place: &Place| kernel.streams[place.stream].bytes_per_trip * kernel.lanes as i32 == self.isa.bytes as i32;
        let accesses = kernel.nodes.iter().filter(|node| matches!(node.op, Op::Load(..) | Op::Store(..)));
        let whole: Vec<_> =
            accesses.filter_map(|node| Some((node.op.place().filter(is_whole)?, node.op.is_store()))).collect();
        // Arrays with the same index tend to be aligned together. A store counts for a little more than a load.
        let index = |place: Place| (kernel.streams[place.stream].start.and_then(|start| start.index), place.offset);
        let weight =
            |place| whole.iter().filter(|it| index(it.0) == index(place)).map(|it| 2 + u32::from(it.1)).sum::<u32>();
        let is_bound_by_memory = 4 * whole.len() >= kernel.size().saturating_sub(kernel.variables.len());
        let best = whole.iter().max_by_key(|it| (weight(it.0), it.1))?;
        (can_step && is_bound_by_memory && self.isa.bytes >= 32).then_some(best.0)
    }

    pub(super) fn lanes(&self) -> u32 {
        self.parts[0].kernel.lanes
    }

    /// The modelled time of one trip.
    pub(super) fn cycles(&self) -> f32 {
        self.parts.iter().map(|part| part.cycles).sum::<f32>() / self.lanes() as f32
    }

    /// How many trips are under way at once.
    pub(super) fn window(&self) -> u32 {
        self.parts[0].window().max(self.strip)
    }

    fn is_pipelined_or_distributed(&self) -> bool {
        self.parts.len() > 1 || self.parts[0].schedules[0].ramps.is_some()
    }

    fn describe(&self, part: &Part, f: &mut fmt::Formatter) -> fmt::Result {
        let (main, kernel) = (&part.schedules[0], &part.kernel);
        let is_record = |op: Op| op.place().is_some_and(|place| kernel.streams[place.stream].start.is_none());
        let passed = kernel.nodes.iter().filter(|node| node.op.is_store() && is_record(node.op)).count();
        write!(f, "{} operations, {passed} values passed on", kernel.size())?;
        if let Some(estimate) = estimate(kernel, self.isa) {
            write!(f, "; II minimum {:.1}, estimated {:.1}", estimate.minimum, estimate.interval(false))?;
        }
        match &main.ramps {
            Some(ramps) => write!(f, ", achieved {} in {} stages", ramps.interval, ramps.stages)?,
            None => write!(f, ", {} interleaved", main.vectors())?,
        }
        let registers = self.isa.registers(kernel).len() - part.fixed.free.len() + main.registers;
        write!(f, ", {:.1} out of order; {registers} registers, {} spills", part.cycles, main.spills())
    }
}

/// What the loop report says after the cycles.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let main = &self.parts[0].schedules[0];
        if !self.is_pipelined_or_distributed() {
            write!(f, "{} x {} lanes", main.vectors(), self.lanes())?;
            return if main.spills() > 0 { write!(f, ", {} spills", main.spills()) } else { Ok(()) };
        }
        write!(f, "{} {}", self.lanes(), if self.lanes() == 1 { "lane" } else { "lanes" })?;
        if self.parts.len() > 1 {
            write!(f, ", distributed over strips of {} trips", self.strip)?;
        }
        for (number, part) in (1..).zip(&self.parts) {
            write!(f, "\n    part {number}: ")?;
            self.describe(part, f)?;
        }
        Ok(())
    }
}

/// The sets of cuts that are worth planning.
fn choose_cuts(splitter: &Splitter, isa: Isa, policy: Policy) -> Vec<Vec<Id>> {
    let all = splitter.everywhere();
    let cycles = |part: &Kernel| {
        let vectors = (LONGEST_STRIP / part.lanes).clamp(1, 64) as f32;
        let with_ramps = |it: Estimate, window| it.interval(window) + (it.latency / 2.0 + PART_OVERHEAD) / vectors;
        estimate(part, isa).map_or([f32::MAX; 2], |it| [with_ramps(it, false), with_ramps(it, true)])
    };
    let mut choices = if policy == Policy::Maximal { vec![all.clone()] } else { splitter.search(cycles).into() };
    choices.extend(all.get(all.len() / 2).filter(|_| policy == Policy::Always).map(|&middle| vec![middle]));
    choices.retain(|cuts| !cuts.is_empty());
    choices.dedup();
    choices
}

/// A pipeline wants registers for its values. Where instructions read memory, invariants do well enough there.
fn assign_for_pipeline(kernel: &Kernel, isa: Isa) -> Option<Fixed> {
    let registers = isa.registers(kernel).len().saturating_sub(kernel.variables.len());
    assign(kernel, isa, 1, Some(if isa.is_x86() { registers * 7 / 8 } else { registers / 2 }))
}

/// Gives registers to the variables, and to as many invariants as leave the step the `needed` ones. Without that
/// number the invariants are taken to have registers elsewhere, which serves to find it.
fn assign(kernel: &Kernel, isa: Isa, copies: u32, needed: Option<usize>) -> Option<Fixed> {
    let (mut free, mut fixed) = (isa.registers(kernel), Fixed::default());
    let all = free.len();
    for variable in &kernel.variables {
        let count = if variable.role.has_copies() { copies as usize } else { 1 };
        (all - free.len() + count <= MOST_VARIABLES).then_some(())?;
        fixed.variables.push(free.drain(..count).collect());
    }
    fixed.invariants = kernel.nodes.iter().map(|node| node.op.is_invariant().then_some(Home::Reg(0))).collect();
    let Some(needed) = needed else { return Some(Fixed { free, ..fixed }) };

    let mut uses = vec![0; kernel.nodes.len()];
    kernel.nodes.iter().flat_map(|node| &node.args).for_each(|&arg| uses[arg] += 1);
    let mut invariants: Vec<_> = (0..kernel.nodes.len()).filter(|&id| kernel.nodes[id].op.is_invariant()).collect();
    // An input that has no register must also be stored, so inputs go first.
    invariants.sort_by_key(|&id| std::cmp::Reverse((matches!(kernel.nodes[id].op, Op::Splat(_)), uses[id])));
    let reloads = if needed + invariants.len() > free.len() { 2 } else { 0 };
    for id in invariants {
        let node = &kernel.nodes[id];
        fixed.invariants[id] = Some(match node.op {
            _ if free.len() > (needed + reloads).max(FEWEST_FREE) => Home::Reg(free.pop()?),
            Op::Const(bits) if isa.is_x86() || fixed.slots * isa.bytes > MOST_STACK_BYTES / 4 => {
                Home::Const(node.lane, bits)
            }
            Op::Table(table) if isa.is_x86() => Home::Table(table),
            _ => {
                fixed.slots += 1;
                Home::Slot(fixed.slots - 1)
            }
        });
    }
    Some(Fixed { free, ..fixed })
}
