//! Conditional branches, with what the profile says of them.

use vela_classfile::bytecode::{Instruction, decode};

use super::Builder;
use crate::ir::{Cond, Op, Resume, State, Type, Value};
use crate::opt::fold::{Decision, decide};
use crate::runtime::Reason;

/// How many trips a loop is taken to make if no profile says.
const TRIPS: f32 = 8.0;
/// A branch must have run this often for its untaken way to be left out.
pub const ENOUGH_RUNS: u32 = 20;
/// The most copies of a test that are made so that other paths need none.
const MOST_COPIES: usize = 2;

impl Builder<'_> {
    fn branch_profile(&self, bci: u32) -> [u32; 2] {
        let info = &self.scope().info;
        self.runtime.branch_profile(info.id, bci).filter(|_| !info.is_shared_adapter).unwrap_or_default()
    }

    /// How often the header of the loop that starts here runs.
    pub(super) fn loop_frequency(&self) -> f32 {
        let (scope, flow) = (self.scope(), self.scope().flow);
        let last = flow.blocks[flow.block_at(scope.bci)].last;
        let is_branch = matches!(decode(flow.code.bytes, last).0, Instruction::IfZero(..) | Instruction::IfCompare(..));
        match if is_branch { self.branch_profile(last) } else { [0, 0] } {
            [0, 0] => self.frequency * TRIPS,
            [taken, skipped] => self.frequency.max(self.observed_frequency(taken.saturating_add(skipped))),
        }
    }

    /// If control has just merged, and some of its paths decide the test, undoes the merge and branches on each path.
    fn branch_before_merge(&mut self, cond: Cond, a: Value, b: Value, target: u32) -> Option<()> {
        let (graph, merge) = (&self.e.graph, self.e.block);
        let is_own_phi = graph[a].op == Op::Phi && graph[a].block == merge && merge > self.scope().entry_block;
        (is_own_phi && graph[merge].nodes.is_empty() && graph[b].op.is_constant()).then_some(())?;
        let paths = self.merges.get(&merge)?.clone();
        let mut undecided = 0;
        for (path, &input) in paths.iter().zip(&self.e.graph[a].args) {
            self.e.block = path.0;
            let may_split = self.e.graph[input].op == Op::Phi
                && self.e.graph[input].block == path.0
                && self.e.graph[path.0].nodes.is_empty();
            undecided += usize::from(!may_split && self.e.implies(cond, input, b).is_none());
        }
        self.e.block = merge;
        (undecided < paths.len() && undecided <= MOST_COPIES).then_some(())?;

        let (frame, bci) = (self.scope().frame.clone(), self.scope().bci);
        self.e.graph[merge].preds.clear();
        for (index, path) in paths.into_iter().enumerate() {
            let graph = &mut self.e.graph;
            graph[path.0].succs.clear();
            graph[path.0].chances.clear();
            let on_path = |value: Value| match graph.nodes.get(value) {
                Some(node) if node.op == Op::Phi && node.block == merge => node.args[index],
                _ => value,
            };
            let (a, mut frame) = (on_path(a), frame.clone());
            frame.slots_mut().for_each(|slot| *slot = on_path(*slot));
            self.scope_mut().frame = frame;
            self.scope_mut().move_to(bci);
            self.resume(path);
            self.branch_on_path(cond, a, b, target, true);
        }
        Some(())
    }

    /// How often the current method's profile says that something it counted `count` times happens here.
    pub(super) fn observed_frequency(&self, count: u32) -> f32 {
        let scope = self.scope();
        scope.entry_frequency * count as f32 / scope.info.invocations.max(1) as f32
    }

    /// A conditional branch to `target`, which otherwise goes on to the next instruction.
    pub(super) fn branch(&mut self, cond: Cond, a: Value, b: Value, target: u32) {
        self.branch_on_path(cond, a, b, target, false);
    }

    /// `is_one_of_several` says that other paths reach the branch too, so that the profile may never have seen this one.
    fn branch_on_path(&mut self, cond: Cond, a: Value, b: Value, target: u32, is_one_of_several: bool) {
        if self.branch_before_merge(cond, a, b, target).is_some() {
            return;
        }
        let scope = self.scope();
        let (bci, is_header) = (scope.bci, scope.order.steps[scope.step].loop_writes.is_some());
        let next = bci + decode(scope.flow.code.bytes, bci).1;
        let [taken, skipped] = self.branch_profile(bci);
        let total = taken.saturating_add(skipped);
        let prune = total >= ENOUGH_RUNS && taken.min(skipped) == 0 && self.may_assume(Reason::Unreached);
        let (cond, a, b) = match decide(&mut self.e, cond, a, b) {
            Decision::Known(holds) => {
                let (onward, count) = if holds { (target, taken) } else { (next, skipped) };
                return self.follow_edge(onward, count.min(1), prune && is_one_of_several);
            }
            Decision::Test(cond, a, b) => (cond, a, b),
        };
        // A loop's test stays a branch, so that the loop can be seen to be counted.
        if prune && !(is_header && self.ty(a) == Type::I32) {
            let (cond, seen, unseen) =
                if taken > 0 { (cond, target, next) } else { (cond.negate(self.ty(a)), next, target) };
            let guard = self.e.append(Op::Guard(cond, self.trap(Reason::Unreached)), Type::Void, &[a, b]);
            self.e.graph[guard].state = self.state_at(unseen);
            self.e.learn(cond, a, b);
            return self.jump(seen);
        }
        let chance = match total {
            1.. => taken as f32 / total as f32,
            0 if target <= bci => 1.0 - 1.0 / TRIPS,
            0 if is_header => 1.0 / TRIPS,
            0 => 0.5,
        };
        let otherwise = self.fork(cond, a, b, chance);
        let share = |count: u32| if is_one_of_several { count.min(1) } else { count };
        self.follow_edge(target, share(taken), prune);
        self.resume(otherwise);
        self.follow_edge(next, share(skipped), prune);
    }

    /// Takes an edge of the current instruction, or deoptimizes at its end if it was never taken and `prune` is set.
    pub(super) fn follow_edge(&mut self, target: u32, count: u32, prune: bool) {
        if prune && count == 0 && self.is_reachable() {
            let exit = self.stop(Op::Deoptimize(self.trap(Reason::Unreached)), &[]);
            self.e.graph[exit].state = self.state_at(target);
        }
        self.frequency = self.frequency.max(self.observed_frequency(count));
        self.jump(target);
    }

    /// The state in which the current branch, having popped its operands, would reach `bci`.
    fn state_at(&mut self, bci: u32) -> State {
        let from = self.scope().bci;
        self.scope_mut().move_to(bci);
        let state = self.state(Resume::Before);
        self.scope_mut().move_to(from);
        state
    }
}
