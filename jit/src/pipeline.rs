//! The optimizer's passes, and the driver that alone times, dumps, verifies and skips them.

use std::fmt::Write;
use std::time::{Duration, Instant};

use crate::abi::MethodId;
use crate::compiled::{Bailout, Compiled};
use crate::convention::Convention;
use crate::ir::{Graph, Op, Type, verify};
use crate::machine::Machine;
use crate::runtime::{Assumption, Runtime};
use crate::target::Target;
use crate::{build, emit, lower, opt, regalloc, vector};

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub method: MethodId,
    /// The loop head at which to enter a running frame.
    pub osr_bci: Option<u32>,
    /// If given, the code is for [`parts_entry`](crate::abi::MethodHeader::parts_entry).
    pub convention: Option<&'static Convention>,
}

#[derive(Clone, Default, Debug)]
pub struct Options {
    /// Whether to check the graph after each pass, and the register allocation.
    pub verify: bool,
    /// Whether to add the graph after each pass to [`Log::text`].
    pub dump: bool,
    /// How many optional steps to run. The first is inlining.
    pub pass_limit: Option<usize>,
    /// Optional passes to leave out.
    pub disabled: Vec<String>,
    /// The most copies of a scalar loop's body. With 1, no loop does several trips at a time.
    pub most_unrolled: Option<usize>,
    pub stress: Option<Stress>,
    /// The processor to tune for, if not the typical one of the target.
    pub machine: Option<&'static Machine>,
    pub loop_passes: vector::Passes,
}

/// Deoptimization at random places.
#[derive(Clone, Copy, Debug)]
pub struct Stress {
    pub seed: u64,
    /// The address of a 32-bit word for the code to count in.
    pub counter: u32,
}

/// What a compilation tells of itself.
#[derive(Default)]
pub struct Log {
    pub loops: Vec<vector::Report>,
    pub text: String,
    pub times: Vec<(&'static str, Duration)>,
}

/// What passes work on.
pub struct Unit<'a> {
    pub graph: Graph,
    pub runtime: &'a dyn Runtime,
    pub target: &'a Target,
    pub machine: &'static Machine,
    pub most_unrolled: usize,
    pub loop_passes: vector::Passes,
    pub assumptions: Vec<Assumption>,
    /// Where the code finds each parameter.
    pub(crate) parameters: Vec<regalloc::Place>,
    /// Remarks for the dump, such as why a loop was left alone. `None` unless dumping.
    pub notes: Option<String>,
    pub loops: Vec<vector::Report>,
}

impl Unit<'_> {
    pub fn note(&mut self, text: impl FnOnce() -> String) {
        if let Some(notes) = &mut self.notes {
            let _ = writeln!(notes, "; {}", text());
        }
    }
}

/// What a pass establishes for later ones.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Stage {
    /// The graph, as built, has loops.
    Loops,
    /// Loops compute nothing invariant that can be moved.
    Hoisted,
    /// The graph has only what emission knows, and no critical edge.
    Lowered,
}

pub struct Pass {
    pub name: &'static str,
    pub run: fn(&mut Unit),
    optional: bool,
    needs: Option<Stage>,
    makes: Option<Stage>,
}

impl Pass {
    const fn optional(name: &'static str, run: fn(&mut Unit)) -> Pass {
        Pass { name, run, optional: true, needs: None, makes: None }
    }

    const fn required(name: &'static str, run: fn(&mut Unit)) -> Pass {
        Pass { optional: false, ..Pass::optional(name, run) }
    }

    /// The pass is skipped if the stage was never reached.
    const fn needs(self, stage: Stage) -> Pass {
        Pass { needs: Some(stage), ..self }
    }

    const fn makes(self, stage: Stage) -> Pass {
        Pass { makes: Some(stage), ..self }
    }
}

/// Every pass leaves the graph committed, with no unreachable predecessor.
pub const PASSES: &[Pass] = &[
    Pass::required("boxes", opt::boxes::run),
    Pass::optional("values", opt::values::run),
    Pass::optional("branches", opt::branches::run),
    Pass::optional("latches", opt::latches::run).needs(Stage::Loops),
    Pass::optional("short-loops", opt::short_loops::run).needs(Stage::Loops),
    Pass::optional("escape", opt::escape::run),
    Pass::required("box-caches", opt::box_caches::run),
    Pass::optional("invariants", opt::invariants::run).needs(Stage::Loops).makes(Stage::Hoisted),
    Pass::optional("unswitch", opt::unswitch::run).needs(Stage::Hoisted),
    Pass::optional("range-checks", opt::range_checks::run).needs(Stage::Hoisted),
    Pass::optional("values-after-loops", opt::values::run).needs(Stage::Hoisted),
    Pass::optional("vectorize", vector::run).needs(Stage::Hoisted),
    Pass::optional("strip-mine", opt::strip_mine::run).needs(Stage::Hoisted),
    Pass::optional("barriers", opt::barriers::run).needs(Stage::Hoisted),
    Pass::optional("selects", opt::selects::run),
    Pass::optional("unroll", opt::unroll::run).needs(Stage::Hoisted),
    Pass::optional("constants", opt::constants::run).needs(Stage::Hoisted),
    Pass::required("lower", lower::run).makes(Stage::Lowered),
];

/// The name of the optional step that a [`Options::pass_limit`] of `limit` is the first to allow.
pub fn step_name(limit: usize) -> Option<&'static str> {
    let passes = PASSES.iter().filter(|pass| pass.optional).map(|pass| pass.name);
    ["inline"].into_iter().chain(passes).nth(limit.checked_sub(1)?)
}

struct Driver<'a> {
    request: Request,
    options: &'a Options,
    log: &'a mut Log,
    started: Instant,
    steps: usize,
}

impl Driver<'_> {
    fn allows(&mut self, name: &str) -> bool {
        self.steps += 1;
        self.options.pass_limit.is_none_or(|limit| self.steps <= limit)
            && (name != "vectorize" || self.options.most_unrolled.is_none_or(|most| most > 1))
            && !self.options.disabled.iter().any(|disabled| disabled == name)
    }

    fn time(&mut self, name: &'static str) {
        self.log.times.push((name, self.started.elapsed()));
        self.started = Instant::now();
    }

    fn fail(&self, name: &str, unit: &Unit, problem: &str) -> ! {
        let method = unit.runtime.method_name(self.request.method);
        panic!("{method} after {name}: {problem}\n{}", unit.graph.print(unit.runtime))
    }

    fn finish(&mut self, name: &'static str, unit: &mut Unit) {
        self.time(name);
        if let Some(notes) = unit.notes.as_mut().map(std::mem::take) {
            let method = unit.runtime.method_name(self.request.method);
            let _ = writeln!(self.log.text, "; {method} after {name}\n{notes}{}", unit.graph.print(unit.runtime));
        }
        if self.options.verify
            && let Err(problem) = verify(&unit.graph)
        {
            self.fail(name, unit, &problem);
        }
        self.started = Instant::now();
    }
}

pub fn compile(
    runtime: &dyn Runtime,
    target: &Target,
    request: Request,
    options: &Options,
    log: &mut Log,
) -> Result<Compiled, Bailout> {
    let mut driver = Driver { request, options, log, started: Instant::now(), steps: 0 };
    let notes = options.dump.then(String::new);
    let parameters = match request.osr_bci {
        Some(_) => vec![regalloc::Place::Integer(target.registers().result)],
        None => {
            let declared = &runtime.method(request.method).signature.arguments;
            let types = request.convention.map_or_else(|| declared.to_vec(), |convention| convention.passed(declared));
            lower::parameters(&target.java_arguments(types.into_iter().map(|ty| Type::of(ty).is_float())))
        }
    };
    let mut unit = Unit {
        graph: Graph::default(),
        runtime,
        target,
        machine: options.machine.unwrap_or_else(|| Machine::typical(target)),
        most_unrolled: options.most_unrolled.unwrap_or(usize::MAX),
        loop_passes: options.loop_passes,
        assumptions: Vec::new(),
        parameters,
        notes,
        loops: Vec::new(),
    };
    build::run(&mut unit, request, driver.allows("inline"), options.stress)?;
    driver.finish("build", &mut unit);
    let mut reached = Vec::from_iter(unit.graph.has_loops().then_some(Stage::Loops));
    for pass in PASSES {
        if (!pass.optional || driver.allows(pass.name)) && pass.needs.is_none_or(|stage| reached.contains(&stage)) {
            (pass.run)(&mut unit);
            reached.extend(pass.makes);
            driver.finish(pass.name, &mut unit);
        }
    }
    let allocation = regalloc::run(&unit)?;
    driver.time("registers");
    if options.verify
        && let Err(problem) = regalloc::check(&unit.graph, &allocation)
    {
        driver.fail("registers", &unit, &problem);
    }
    driver.started = Instant::now();
    let (code, tables) = emit::run(&unit, request, &allocation);
    driver.time("emit");
    let graph = &unit.graph;
    let mut roots = Vec::new();
    for value in allocation.cfg.order.iter().flat_map(|&block| graph.contents(block)) {
        roots.extend(graph[value].args.iter().filter_map(|&arg| graph.as_object(arg)));
        graph.for_each_state_use(value, |used| roots.extend(graph.as_object(used)));
    }
    roots.sort_unstable();
    roots.dedup();
    driver.log.loops = unit.loops;
    let entry_of =
        |value: crate::ir::Value| if let Op::PartsEntry(method) = graph[value].op { Some(method) } else { None };
    let called_by_parts =
        allocation.cfg.order.iter().flat_map(|&block| graph.contents(block)).filter_map(entry_of).collect();
    Ok(Compiled { code, tables, called_by_parts, assumptions: unit.assumptions, roots })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stage_is_made_before_it_is_needed() {
        for (index, pass) in PASSES.iter().enumerate() {
            let made =
                |stage| stage == Stage::Loops || PASSES[..index].iter().any(|earlier| earlier.makes == Some(stage));
            assert!(pass.needs.is_none_or(made), "{}", pass.name);
        }
        assert_eq!(PASSES.last().and_then(|pass| pass.makes), Some(Stage::Lowered));
    }
}
