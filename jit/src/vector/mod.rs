//! The loop vectorizer. It works on whole loops with masks: it plans, costs, and only then edits the graph.
//!
//! [`shape`] finds what a loop does to memory. For each instruction set of the target, [`translate`] makes a
//! [`kernel`] of the body, and [`plan`] schedules and costs it. [`rewrite`] puts the best plan before the scalar loop
//! as one instruction, so no vector is ever live at a safepoint, and the rest of the optimizer knows only scalars.
//!
//! A vector loop never throws or leaves in mid-trip: it stops before the step that would, and the scalar loop goes on.

mod emit;
mod isa;
mod kernel;
mod plan;
mod range;
mod rewrite;
mod schedule;
mod shape;
mod translate;

use self::isa::Isa;
pub use self::plan::Plan;
use self::range::Ranges;
use self::rewrite::Rewrite;
use self::shape::Shape;
use self::translate::{LANES, Reduction, Translation, translate};
use crate::abi::MethodId;
use crate::analysis::{Cfg, Loop};
use crate::ir::{Graph, Op};
use crate::pipeline::Unit;
use crate::target::Target;

/// Why a loop stays scalar, as the end of a sentence about it.
type Refusal = &'static str;

/// The most trips between two safepoint polls.
const STRIP: u32 = 1 << 15;
/// The modelled cycles that it takes to get into a vector loop and out again.
const OVERHEAD: f32 = 6.0;
const LEAST_GAIN: f32 = 1.15;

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
        let outcome = match choose(&unit.graph, &cfg, of, unit.target) {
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

fn choose(graph: &Graph, cfg: &Cfg, of: &Loop, target: &Target) -> Result<(Rewrite, String), Refusal> {
    let shape = Shape::of(graph, cfg, of)?;
    let scalar = shape.scalar_cycles();
    if of.trips * scalar < OVERHEAD || of.trips < 4.0 {
        return Err("it makes too few trips");
    }
    let reductions = shape.reductions.iter().map(|&phi| Reduction::of(&shape, phi)).collect::<Result<Vec<_>, _>>()?;
    let (mut ranges, mut best) = (Ranges::default(), Err("vector loops are turned off"));
    for isa in Isa::all(target) {
        // The narrowest lanes that will do are the most.
        let mut attempt = Err("");
        for lanes in LANES {
            attempt = attempt.or_else(|_| {
                let Translation { kernel, inputs, outcomes } = translate(&shape, &reductions, &mut ranges, isa, lanes)?;
                if kernel.nodes.is_empty() {
                    return Err("it computes nothing but its counters");
                }
                if kernel.lanes > shape.most_lanes {
                    return Err("it reads what it stored a few trips before");
                }
                let plan = Plan::best(kernel, isa, shape.most_lanes, of.trips).ok_or("it needs too many registers")?;
                Ok((plan, inputs, outcomes))
            });
        }
        let cycles = |choice: &Result<(Plan, _, _), _>| choice.as_ref().map_or(f32::MAX, |choice| choice.0.cycles);
        if best.is_err() || cycles(&attempt) * LEAST_GAIN < cycles(&best) {
            best = attempt;
        }
    }
    let (plan, inputs, outcomes) = best?;
    let shortest = if plan.kernel.allows_partial_steps() { 0.0 } else { plan.kernel.lanes as f32 };
    if plan.cycles * LEAST_GAIN > scalar || of.trips * (scalar - plan.cycles) < OVERHEAD || of.trips < shortest {
        return Err("scalar code is modelled to be as fast");
    }
    let (name, lanes, copies, cycles) = (plan.isa.name(), plan.kernel.lanes, plan.copies(), plan.cycles);
    let summary = format!(
        "vectorized with {name}, {copies} x {lanes} lanes: {cycles:.2} modelled cycles a trip, from {scalar:.2}"
    );
    Ok((Rewrite::new(shape, plan, inputs, outcomes), summary))
}
