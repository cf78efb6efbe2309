//! Checks an allocation by following values through its moves, with none of the allocator's own knowledge:
//!
//! - each operand, frame state value and phi is in the place given for it;
//! - each place in a stack map holds a reference, and a reference that the map leaves out is not used again.

use rustc_hash::FxHashSet;

use super::{Allocation, Instruction, Place, Step};
use crate::ir::{Block, Graph, Op, Type, Value};

/// Pairs of a place and a value that it is known to hold.
type Contents = FxHashSet<(Place, Value)>;

struct Checker<'a> {
    graph: &'a Graph,
    contents: Contents,
    problem: Option<String>,
}

pub fn check(graph: &Graph, allocation: &Allocation) -> Result<(), String> {
    let mut at_start = graph.blocks.side(None::<Contents>);
    let mut is_stale = graph.blocks.side(true);
    at_start[graph.entry()] = Some(Contents::default());
    // Knowledge only shrinks as loops are followed, so a problem seen on any round is real.
    while allocation.cfg.order.iter().any(|&block| is_stale[block]) {
        for &block in &allocation.cfg.order {
            if !std::mem::take(&mut is_stale[block]) {
                continue;
            }
            let contents = at_start[block].clone().expect("a block follows one of its predecessors");
            let mut checker = Checker { graph, contents, problem: None };
            allocation.steps[block].iter().for_each(|step| checker.step(step));
            for &succ in &graph[block].succs {
                let arriving = checker.enter(allocation, block, succ);
                let known = at_start[succ].get_or_insert_with(|| arriving.clone());
                let before = known.len();
                known.retain(|pair| arriving.contains(pair));
                is_stale[succ] |= known.len() != before;
            }
            checker.problem.map_or(Ok(()), Err)?;
        }
    }
    Ok(())
}

impl Checker<'_> {
    fn holds(&self, place: Place, value: Value) -> bool {
        place == Place::Constant(value) || self.contents.contains(&(place, value))
    }

    fn expect(&mut self, place: Place, value: Value, user: Value) {
        if !self.holds(place, value) {
            let (user, what) = (self.graph[user].op, self.graph[value].op);
            self.problem.get_or_insert_with(|| format!("{user:?} does not find its {what:?} in {place:?}"));
        }
    }

    fn step(&mut self, step: &Step) {
        match *step {
            Step::Move { to, from, .. } => {
                let mut values: Vec<Value> =
                    self.contents.iter().filter(|pair| pair.0 == from).map(|pair| pair.1).collect();
                if let Place::Constant(value) = from {
                    values.push(value);
                }
                self.contents.retain(|pair| pair.0 != to);
                self.contents.extend(values.into_iter().map(|value| (to, value)));
            }
            Step::Node(ref instruction) => self.instruction(instruction),
        }
    }

    fn instruction(&mut self, step: &Instruction) {
        let (graph, node) = (self.graph, &self.graph[step.value]);
        self.contents.retain(|pair| !step.temps.iter().any(|&temp| pair.0 == Place::Integer(temp)));
        for (&place, &arg) in step.args.iter().zip(&node.args) {
            self.expect(place, arg, step.value);
        }
        if node.op.clobbers_registers() {
            self.contents.retain(|pair| matches!(pair.0, Place::Slot(_)));
        } else if matches!(node.op, Op::VectorLoop(_)) {
            self.contents.retain(|pair| !matches!(pair.0, Place::Float(_)));
        }
        if node.state.is_some() {
            self.contents.retain(|pair| Some(pair.0) != step.result);
            for &place in &step.references {
                if !self.contents.iter().any(|pair| pair.0 == place && graph[pair.1].ty == Type::Ref) {
                    self.problem
                        .get_or_insert_with(|| format!("{:?} maps {place:?}, which holds no reference", node.op));
                }
            }
            if node.op.may_safepoint() {
                self.contents.retain(|pair| graph[pair.1].ty != Type::Ref || step.references.contains(&pair.0));
            }
            let mut places = step.state.iter();
            graph.for_each_state_use(step.value, |value| {
                self.expect(*places.next().expect("a place"), value, step.value)
            });
        }
        if let Some(result) = step.result {
            self.contents.retain(|pair| pair.0 != result && pair.1 != step.value);
            self.contents.insert((result, step.value));
        }
    }

    /// What is known after the edge, where the phis' inputs have become the phis.
    fn enter(&mut self, allocation: &Allocation, from: Block, to: Block) -> Contents {
        let (graph, mut arriving) = (self.graph, self.contents.clone());
        arriving.retain(|pair| graph[pair.1].op != Op::Phi || graph[pair.1].block != to);
        for &phi in &graph[to].phis {
            let place = allocation.phis[phi].expect("each phi has a place");
            self.expect(place, graph[phi].args[graph.pred_index(to, from)], phi);
            arriving.insert((place, phi));
        }
        arriving
    }
}
