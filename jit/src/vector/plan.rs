//! Chooses how a kernel runs, by a model of the machine: how many copies to a step, and which steps for the rest.

use super::isa::Isa;
use super::kernel::{Kernel, Op, Role};
use super::schedule::{Extent, Fixed, Home, Schedule, Step, schedule};

/// The registers that variables may take, which scalar instructions must be able to name.
const MOST_VARIABLES: usize = 10;
const FEWEST_FREE: usize = 4;
const MOST_STACK_BYTES: u32 = 16 << 10;
/// The instructions that unrolling, and the steps for the rest, may each add.
const CODE_BUDGET: usize = 260;
const TAIL_BUDGET: usize = 90;

/// A vector loop, ready to emit.
pub struct Plan {
    pub isa: Isa,
    pub kernel: Kernel,
    pub(super) fixed: Fixed,
    /// Those for whole vectors repeat, and the others run at most once.
    pub(super) schedules: Vec<Schedule>,
    /// The modelled time of one trip.
    pub cycles: f32,
}

impl Plan {
    /// The best plan that has at most `most_lanes` trips under way at once, for a loop of about `trips`.
    pub fn best(kernel: Kernel, isa: Isa, most_lanes: u32, trips: f32) -> Option<Plan> {
        let mut best: Option<(Fixed, Schedule, f32)> = None;
        for copies in [1, 2, 4] {
            let lanes = copies * kernel.lanes;
            let too_many = lanes as f32 > trips || kernel.nodes.len() * copies as usize > CODE_BUDGET;
            if lanes > most_lanes || copies > 1 && too_many {
                break;
            }
            let Some(fixed) = assign(&kernel, isa, copies) else { break };
            let Some(main) = schedule(&kernel, isa, &fixed, Extent::Vectors(copies)) else { break };
            let cycles = cycles(&kernel, isa, &main) / lanes as f32;
            if main.slots * isa.bytes <= MOST_STACK_BYTES && best.as_ref().is_none_or(|best| cycles < 0.97 * best.2) {
                best = Some((fixed, main, cycles));
            }
        }
        let (fixed, main, cycles) = best?;
        let mut extents = if main.extent == Extent::Vectors(1) { vec![] } else { vec![Extent::Vectors(1)] };
        if kernel.allows_partial_steps() && isa.has_predicates() {
            extents.push(Extent::Masked);
        } else if kernel.allows_partial_steps() && !kernel.has_masked_access() {
            // A masked access would cost as much for a few lanes as for all.
            let halves = (1..kernel.lanes.ilog2()).rev().map(|log2| Extent::First(1 << log2));
            extents.extend(halves.take((TAIL_BUDGET / kernel.nodes.len()).min(3)));
        }
        let rest = extents.into_iter().map(|extent| schedule(&kernel, isa, &fixed, extent));
        let schedules = std::iter::once(Some(main)).chain(rest).collect::<Option<_>>()?;
        Some(Plan { isa, kernel, fixed, schedules, cycles })
    }

    pub fn copies(&self) -> u32 {
        if let Extent::Vectors(copies) = self.schedules[0].extent { copies } else { 1 }
    }

    pub(super) fn slots(&self) -> u32 {
        self.schedules.iter().map(|schedule| schedule.slots).max().unwrap_or(0)
    }

    /// The words at `sp` in which it leaves its results.
    pub fn results(&self) -> usize {
        1 + self.kernel.results().count()
    }

    /// The general registers that it needs.
    pub fn temps(&self) -> usize {
        1 + self.kernel.streams.len() + usize::from(self.slots() > 0)
    }
}

/// Gives registers to the variables, and to as many invariants as the step leaves room for.
fn assign(kernel: &Kernel, isa: Isa, copies: u32) -> Option<Fixed> {
    let mut free = isa.registers();
    let mut fixed = Fixed::default();
    for variable in &kernel.variables {
        let count = if matches!(variable.role, Role::InOrder { .. }) { 1 } else { copies as usize };
        (isa.registers().len() - free.len() + count <= MOST_VARIABLES).then_some(())?;
        fixed.variables.push(free.drain(..count).collect());
    }
    fixed.free = free.clone();
    fixed.invariants = kernel.nodes.iter().map(|node| node.op.is_invariant().then_some(Home::Reg(0))).collect();
    let needed = schedule(kernel, isa, &fixed, Extent::Vectors(copies))?.registers;

    let uses = |id| kernel.nodes.iter().filter(|node| node.args.contains(&id)).count();
    let mut invariants: Vec<_> =
        (0..kernel.nodes.len()).filter(|&id| kernel.nodes[id].op.is_invariant() && uses(id) > 0).collect();
    // An input that has no register must also be stored, so inputs go first.
    invariants.sort_by_key(|&id| std::cmp::Reverse((matches!(kernel.nodes[id].op, Op::Splat(_)), uses(id))));
    let reloads = if needed + invariants.len() > free.len() { 2 } else { 0 };
    for id in invariants {
        let node = &kernel.nodes[id];
        fixed.invariants[id] = Some(match node.op {
            _ if free.len() > (needed + reloads).max(FEWEST_FREE) => Home::Reg(free.pop()?),
            Op::Const(bits) => Home::Const(node.lane, bits),
            Op::Table(table) => Home::Table(table),
            _ => {
                fixed.slots += 1;
                Home::Slot(fixed.slots - 1)
            }
        });
    }
    Some(Fixed { free, ..fixed })
}

/// The time of one step: that of the busiest resource, or of the chains that cannot overlap.
fn cycles(kernel: &Kernel, isa: Isa, schedule: &Schedule) -> f32 {
    let core = isa.core();
    let (mut operations, mut loads, mut stores, mut in_order) = (0.0, 0.0, 0.0, 0.0f32);
    for step in &schedule.steps {
        match step {
            Step::Load(..) => loads += 1.0,
            Step::Spill(..) => stores += 1.0,
            Step::Run { node, op, args, .. } => {
                let cost = isa.cost(*op, kernel.nodes[*node].lane, kernel.lanes, args.first() != Some(&Home::Unmasked));
                loads += args.iter().filter(|home| !matches!(home, Home::Reg(_) | Home::Unmasked)).count() as f32;
                match op {
                    Op::Load(..) | Op::LoadSplat(..) | Op::LoadPieces(..) | Op::Gather(_) => loads += cost.slots,
                    Op::Store(..) | Op::StorePieces(..) => stores += cost.slots,
                    _ => operations += cost.slots,
                }
                in_order += if *op == Op::AddInOrder { cost.latency } else { 0.0 };
            }
        }
    }
    // The longest chain, and the longest from a variable.
    let mut chains: Vec<[f32; 2]> = Vec::new();
    for node in &kernel.nodes {
        let latency =
            if node.args.is_empty() { 0.0 } else { isa.cost(node.op, node.lane, kernel.lanes, false).latency };
        let start = [0.0, if matches!(node.op, Op::Variable(_)) { 0.0 } else { f32::MIN }];
        chains.push([0, 1].map(|i| node.args.iter().map(|&arg| chains[arg][i]).fold(start[i], f32::max) + latency));
    }
    let carried = kernel.variables.iter().map(|variable| chains[variable.next][1]).fold(in_order, f32::max);
    let instructions = (schedule.steps.len() + kernel.streams.len() + 1) as f32;
    let longest = chains.iter().map(|chain| chain[0]).fold(0.0, f32::max);
    let waiting = longest / (core.window / instructions).max(1.0);
    let busiest = [
        instructions / core.instructions,
        operations / core.vector_operations,
        loads / core.loads,
        stores / core.stores,
    ];
    // The branch back costs a little more than its slot.
    busiest.into_iter().fold(carried.max(waiting), f32::max) + 0.4
}
