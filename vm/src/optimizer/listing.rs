//! The processor that the optimizer tunes for, and what it shows of a compilation: its loops and its instructions.

use std::fmt::Write;
use std::sync::LazyLock;

use vela_jit::compiled::Compiled;
use vela_jit::machine::Machine;
use vela_jit::pipeline::{self, Log, Options, Request};
use vela_jit::target::Target;

use super::view::View;
use crate::thread::vector_length::limit_target;
use crate::{Method, vm};

/// The chosen processor with its target, if that is not the one that runs here.
fn foreign() -> Option<(&'static Machine, Target)> {
    let (machine, own) = (vm().options.optimizer.machine?, vm().target);
    let target = limit_target(machine.target, &vm().options);
    ((target.vectors, target.vector_bytes) != (own.vectors, own.vector_bytes)).then_some((machine, target))
}

/// The model for the code that runs.
pub(super) fn machine() -> &'static Machine {
    static MACHINE: LazyLock<&Machine> = LazyLock::new(|| {
        vm().options.optimizer.machine.filter(|_| foreign().is_none()).unwrap_or_else(|| Machine::host(&vm().target))
    });
    &MACHINE
}

/// Prints what the options ask for. For a foreign processor, that is of a second compilation, which never runs.
pub(super) fn print(view: &View, request: Request, options: &Options, log: &Log, compiled: Option<&Compiled>) {
    let settings = &vm().options.optimizer;
    match foreign().filter(|_| compiled.is_some() && (settings.loops || settings.assembly || options.dump)) {
        Some((machine, target)) => {
            let (options, mut log) = (Options { machine: Some(machine), ..options.clone() }, Log::default());
            let compiled = pipeline::compile(view, &target, request, &options, &mut log).ok();
            show(request, machine, &log, compiled.as_ref());
        }
        None => show(request, machine(), log, compiled),
    }
}

fn show(request: Request, machine: &Machine, log: &Log, compiled: Option<&Compiled>) {
    let (settings, mut text) = (&vm().options.optimizer, log.text.clone());
    for report in log.loops.iter().filter(|_| settings.loops) {
        let method = Method::from_id(report.method);
        let place =
            method.line(report.bci).map_or_else(|| format!("bci {}", report.bci), |line| format!("line {line}"));
        _ = writeln!(text, "loop in {method}, {place}: {}", report.outcome);
    }
    if let Some(compiled) = compiled.filter(|_| settings.assembly) {
        let entry = request.osr_bci.map_or(String::new(), |bci| format!(" from the loop at bci {bci}"));
        let (method, listing) = (Method::from_id(request.method), compiled.code.listing(machine.target.cpu));
        _ = writeln!(text, "code of {method}{entry}, for {}:\n{listing}", machine.name);
    }
    print!("{text}");
}
