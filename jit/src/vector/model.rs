//! How long a loop's step takes on a modelled core, which runs instructions as they become ready within its window.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::body::Home;
use super::isa::Isa;
use super::kernel::Kernel;
use super::schedule::Step;
use crate::machine::{Cost, Machine, Pipes, Usage, Work};

/// How many windows of instructions are simulated to reach a steady state, and as many again to measure it.
const WINDOWS: usize = 4;

/// Which pipes are busy in each cycle, and how many instructions start in it.
pub struct Calendar {
    cycles: Vec<(Pipes, u32)>,
    /// If given, cycles that are this far apart are the same.
    period: Option<u32>,
    width: u32,
}

impl Calendar {
    pub fn new(machine: &Machine, period: Option<u32>) -> Calendar {
        Calendar { cycles: Vec::new(), period, width: machine.width }
    }

    fn cycle(&mut self, time: u32) -> &mut (Pipes, u32) {
        let index = self.period.map_or(time, |period| time % period) as usize;
        if index >= self.cycles.len() {
            self.cycles.resize(index + 64, (0, 0));
        }
        &mut self.cycles[index]
    }

    /// The first cycle from `time` on in which one of `pipes` is free, and in which an instruction can start if one must.
    fn first_free(&mut self, pipes: Pipes, time: u32, starts: bool) -> Option<u32> {
        let width = if starts { self.width } else { u32::MAX };
        (time..self.period.map_or(u32::MAX, |period| time + period)).find(|&time| {
            let (busy, started) = *self.cycle(time);
            pipes & !busy != 0 && started < width
        })
    }

    /// Books an operation as early as it can start, and gives that time; `None` if the period is full.
    pub fn book(&mut self, cost: &Cost, earliest: u32) -> Option<u32> {
        let start = self.first_free(cost.uses[0].0, earliest, true)?;
        self.cycle(start).1 += 1;
        for &(pipes, cycles) in &cost.uses {
            let mut time = start;
            for _ in 0..cycles {
                time = self.first_free(pipes, time, false)?;
                let busy = &mut self.cycle(time).0;
                // The low pipes can do the most, so they are taken last.
                *busy |= 1 << (pipes & !*busy).ilog2();
            }
        }
        Some(start)
    }
}

/// What going round takes: moving the pointers, counting, and the branch.
pub fn overhead(kernel: &Kernel, machine: &Machine) -> Cost {
    Cost::of(machine, &[(Work::Integer, kernel.moving_streams().count() as u32 + 2)], 1)
}

/// The cycles of `steps` in a loop, and the fewest that its use of the machine allows.
pub fn cycles(kernel: &Kernel, isa: Isa, steps: &[Step]) -> (f32, f32) {
    let (machine, overhead) = (isa.machine, overhead(kernel, isa.machine));
    let costs: Vec<_> = steps.iter().map(|step| isa.cost(&step.node, kernel.lanes, step.to)).collect();
    let mut usage = Usage::default();
    costs.iter().chain([&overhead]).for_each(|cost| usage.add(cost, 1.0));

    let (mut calendar, mut ready) = (Calendar::new(machine, None), FxHashMap::<Home, u32>::default());
    let (mut waiting, mut dispatched) = (BinaryHeap::new(), 0.0f32);
    let mut latest = 0;
    let mut run = |rounds: usize| {
        for (step, cost) in (0..rounds).flat_map(|_| steps.iter().zip(&costs)) {
            dispatched += usage.instructions / (steps.len() as u32 * machine.width) as f32;
            if waiting.len() == machine.window as usize
                && let Some(Reverse(oldest)) = waiting.pop()
            {
                dispatched = dispatched.max(oldest as f32);
            }
            let operands = step.node.args.iter().filter_map(|home| ready.get(home).copied());
            let start = calendar.book(cost, operands.fold(dispatched as u32, u32::max)).expect("time has no end");
            waiting.push(Reverse(start));
            latest = latest.max(start);
            ready.extend(step.to.map(|to| (to, start + cost.latency)));
        }
        latest as f32
    };
    let rounds = (WINDOWS * machine.window as usize).div_ceil(steps.len()).max(2);
    let (warm, least) = (run(rounds), usage.cycles(machine));
    (((run(rounds) - warm) / rounds as f32).max(least), least)
}
