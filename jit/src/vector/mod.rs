//! The loop vectorizer and pipeliner. It works on whole loops with masks: it plans, costs, and only then edits the graph.
//!
//! [`shape`] finds what a loop does. For each instruction set of the target, [`translate`] makes a [`kernel`] of the
//! body, and [`plan`] interleaves, pipelines or distributes it as the [`model`] advises. [`rewrite`] puts the best plan
//! before the scalar loop as one instruction, so no vector is ever live at a safepoint, and the rest of the optimizer
//! knows only scalars. A loop that gains nothing from vectors may still be pipelined, as a kernel of one lane.
//!
//! A vector loop never throws or leaves in mid-trip: it stops before the step that would, and the scalar loop goes on.

mod body;
mod distribute;
mod emit;
mod isa;
mod kernel;
mod model;
mod modulo;
mod plan;
mod range;
mod references;
mod rewrite;
mod schedule;
mod shape;
mod translate;

use self::isa::Isa;
use self::kernel::{Kernel, Lane};
use self::plan::Bounds;
pub use self::plan::Plan;
use self::range::Ranges;
use self::references::Disguise;
use self::rewrite::{DETOUR, Rewrite};
use self::shape::Shape;
use self::translate::{Carried, Interface, LANES, translate};
use crate::abi::MethodId;
use crate::analysis::{Cfg, Loop};
use crate::ir::Op;
use crate::pipeline::Unit;

/// Why a loop stays scalar, as the end of a sentence about it.
type Refusal = &'static str;

const NO_GAIN: Refusal = "scalar code is modelled to be as fast";

/// The most trips between two safepoint polls.
const STRIP: u32 = 1 << 15;
/// The modelled cycles that it takes to get into a vector loop and out again, beyond those of a scalar one.
const OVERHEAD: f32 = 4.0;
const LEAST_GAIN: f32 = 1.15;
/// A block that runs on a smaller share of the trips may be left to the scalar loop.
const RARE: f32 = 0.02;
/// With fewer floating-point operations, any core overlaps a scalar loop's trips by itself.
const FEWEST_TO_PIPELINE: usize = 6;

/// When a loop pass is used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Debug)]
pub enum Policy {
    Off,
    /// Where the model predicts a gain.
    #[default]
    Auto,
    Always,
    /// For distribution, into the smallest parts that there can be.
    Maximal,
}

#[derive(Clone, Copy, Default, Debug)]
pub struct Passes {
    pub pipelining: Policy,
    pub distribution: Policy,
}

impl Passes {
    fn furthest(self) -> Policy {
        self.pipelining.max(self.distribution)
    }
}

/// What became of a loop, for users.
#[derive(Clone, Debug)]
pub struct Report {
    pub method: MethodId,
    pub bci: u32,
    pub outcome: String,
}

pub fn run(unit: &mut Unit) {
    let (cfg, before) = (Cfg::of(&unit.graph), unit.graph.vector_loops.len());
    for of in cfg.loops.iter().filter(|of| of.is_innermost) {
        let Some(&poll) = unit.graph[of.header].nodes.first().filter(|&&node| unit.graph[node].op == Op::Poll) else {
            continue;
        };
        let place = &unit.graph.states[unit.graph[poll].state];
        let (method, bci) = (place.method, place.bci);
        let disguise = Disguise::put_on(&mut unit.graph, &cfg, of, unit.runtime.barriers().encoding);
        let choice = choose(unit, &cfg, of, &disguise);
        disguise.take_off(&mut unit.graph, of);
        let outcome = match choice {
            Ok((rewrite, summary)) => {
                rewrite.apply(&mut unit.graph, &cfg, of);
                summary
            }
            Err(refusal) => format!("not vectorized: {refusal}"),
        };
        unit.note(|| format!("loop at {bci}: {outcome}"));
        unit.loops.push(Report { method, bci, outcome });
    }
    if unit.graph.vector_loops.len() > before {
        crate::opt::values::run(unit);
    }
}

fn choose(unit: &Unit, cfg: &Cfg, of: &Loop, disguise: &Disguise) -> Result<(Rewrite, String), Refusal> {
    if of.trips < 4.0 {
        return Err("it makes too few trips");
    }
    let attempt = |rare| {
        let shape = Shape::of(&unit.graph, cfg, of, rare)?;
        let mut planner = Planner::new(unit, &shape);
        let (plan, interface) = planner.vector().or_else(|refusal| planner.scalar().ok_or(refusal))?;
        let what = if plan.lanes() == 1 { "pipelined".into() } else { format!("vectorized with {}", plan.isa.name()) };
        let summary = format!("{what}, {:.2} modelled cycles a trip from {:.2}: {plan}", plan.cycles(), planner.scalar);
        let duties = disguise.duties(&shape, unit.runtime.barriers())?;
        Ok((Rewrite::new(shape, plan, interface, duties), summary))
    };
    let is_rare = |&block| cfg.frequency[block] < RARE * cfg.frequency[of.header];
    attempt(0.0).or_else(|refusal| if cfg.blocks(of).iter().any(is_rare) { attempt(RARE) } else { Err(refusal) })
}

struct Planner<'a> {
    unit: &'a Unit<'a>,
    shape: &'a Shape<'a>,
    ranges: Ranges,
    bounds: Bounds,
    /// The cycles of a scalar trip.
    scalar: f32,
    /// Whether the options ask for a plan whatever it costs.
    is_forced: bool,
}

impl<'a> Planner<'a> {
    fn new(unit: &'a Unit<'a>, shape: &'a Shape<'a>) -> Planner<'a> {
        let (bounds, scalar) =
            (Bounds { most_lanes: shape.most_lanes, trips: shape.of.trips }, shape.scalar_cycles(unit.machine));
        let is_forced = unit.loop_passes.furthest() >= Policy::Always;
        Planner { unit, shape, ranges: Ranges::default(), bounds, scalar, is_forced }
    }

    /// The cycles of a trip, with its share of those that are left to the scalar loop.
    fn cycles(&self, plan: &Plan) -> f32 {
        let (lanes, trips) = (plan.lanes() as f32, self.bounds.trips);
        let left =
            if plan.parts[0].kernel.allows_partial_steps() { 0.0 } else { ((lanes - 1.0) / 2.0 / trips).min(1.0) };
        let detour = 3.0 * self.unit.machine.misprediction as f32 + lanes.max(DETOUR as f32) * self.scalar;
        plan.cycles() + left * self.scalar + self.shape.detours * detour + OVERHEAD / trips
    }

    /// The plan with the narrowest lanes that will do, which are the most.
    fn narrowest(&mut self, carried: &Carried, isa: Isa) -> Result<(Plan, Kernel, Interface), Refusal> {
        let mut attempt = |lanes| {
            let (kernel, interface) = translate(self.shape, carried, &mut self.ranges, (isa, false), lanes)?;
            if kernel.nodes.is_empty() {
                return Err("it computes nothing but its counters");
            }
            if kernel.lanes > self.shape.most_lanes {
                return Err("it reads what it stored a few trips before");
            }
            let plan = Plan::interleaved(&kernel, isa, self.bounds).ok_or("it needs too many registers")?;
            Ok((plan, kernel, interface))
        };
        LANES[1..].iter().fold(attempt(LANES[0]), |found, &lanes| found.or_else(|_| attempt(lanes)))
    }

    fn vector(&mut self) -> Result<(Plan, Interface), Refusal> {
        let (carried, passes) = (Carried::of(self.shape, false)?, self.unit.loop_passes);
        if carried.has_recurrence() && passes.distribution == Policy::Off {
            return Err("it carries a value that is not a reduction");
        }
        let mut best = Err("vector loops are turned off");
        for isa in Isa::all(self.unit.target, self.unit.machine) {
            let attempt = self.narrowest(&carried, isa);
            let cycles =
                |choice: &Result<(Plan, _, _), _>| choice.as_ref().map_or(f32::MAX, |choice| self.cycles(&choice.0));
            if best.is_err() || cycles(&attempt) * LEAST_GAIN < cycles(&best) {
                best = attempt;
            }
        }
        let (plan, kernel, interface) = best?;
        let plan = plan.improved(&kernel, self.bounds, passes).ok_or("it needs too many registers")?;
        // The scalar loop has cheaper ways to branch and to handle integers than a vector's first lane has.
        let gain = if carried.has_recurrence() { 1.5 } else { LEAST_GAIN };
        match self.is_forced || self.cycles(&plan) * gain < self.scalar {
            true => Ok((plan, interface)),
            false if carried.has_recurrence() => Err("too much of it depends on a value that it carries"),
            false => Err(NO_GAIN),
        }
    }

    /// A plan of one lane, if overlapping its trips pays.
    fn scalar(&mut self) -> Option<(Plan, Interface)> {
        let (shape, target) = (self.shape, self.unit.target);
        let is_wanted = self.is_forced
            || self.unit.loop_passes.furthest() > Policy::Off && shape.float_operations() >= FEWEST_TO_PIPELINE;
        (is_wanted && shape.exits.is_empty()).then_some(())?;
        let isa = Isa { set: target.vectors, bytes: target.vector_bytes, machine: self.unit.machine }.scalar();
        let (carried, lanes) = (Carried::of(shape, true).ok()?, (Lane::I32, Lane::I64));
        let (kernel, interface) = translate(shape, &carried, &mut self.ranges, (isa, true), lanes).ok()?;
        (kernel.size() > 0).then_some(())?;
        let plain = Plan::interleaved(&kernel, isa, Bounds { most_lanes: 1, ..self.bounds })?.cycles();
        let plan =
            Plan::interleaved(&kernel, isa, self.bounds)?.improved(&kernel, self.bounds, self.unit.loop_passes)?;
        let gains = self.is_forced || self.cycles(&plan) * LEAST_GAIN < plain.min(LEAST_GAIN * self.scalar);
        gains.then_some((plan, interface))
    }
}
