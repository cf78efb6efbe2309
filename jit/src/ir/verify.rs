//! Checks a graph's invariants:
//!
//! - each edge is listed once at both ends, and each terminator has as many successors as it needs;
//! - each node knows its block, and each phi has one operand of its type for each predecessor;
//! - each operand, and each value in a frame state, is a constant or dominates its use;
//! - operands have the types that the operation needs;
//! - a node has a frame state exactly if it needs one, and that state describes each removed object that it names;
//! - a landing pad is reached only from the node that throws to it.

use super::{Block, Graph, Op, Table, Type, Value};
use crate::analysis::{Dominators, reverse_postorder};

type Outcome = Result<(), String>;

fn require(holds: bool, problem: &str) -> Outcome {
    if holds { Ok(()) } else { Err(problem.into()) }
}

struct Verifier<'a> {
    graph: &'a Graph,
    dominators: Dominators,
    /// The place of each node in its block, if it is in a reachable one.
    places: Table<Value, Option<usize>>,
}

pub fn verify(graph: &Graph) -> Outcome {
    let order = reverse_postorder(graph);
    let mut places = graph.nodes.side(None);
    for (number, &block) in order.iter().enumerate() {
        for (place, value) in graph.contents(block).enumerate() {
            if graph[value].block != block || places[value].replace(place).is_some() {
                return Err(format!("b{number}: {:?} is misplaced", graph[value].op));
            }
        }
    }
    let verifier = Verifier { graph, dominators: Dominators::of(graph, &order), places };
    for (number, &block) in order.iter().enumerate() {
        verifier.edges(block).map_err(|problem| format!("b{number}: {problem}"))?;
        for (place, value) in graph.contents(block).enumerate() {
            let op = graph[value].op;
            verifier.node(value).map_err(|problem| format!("b{number}, node {place} ({op:?}): {problem}"))?;
        }
    }
    Ok(())
}

impl Verifier<'_> {
    fn edges(&self, block: Block) -> Outcome {
        let graph = self.graph;
        let data = &graph[block];
        let once = |list: &[Block]| list.iter().filter(|&&other| other == block).count() == 1;
        require(data.succs.iter().all(|&succ| once(&graph[succ].preds)), "a successor does not list it once")?;
        require(data.preds.iter().all(|&pred| once(&graph[pred].succs)), "a predecessor does not list it once")?;
        require(data.preds.iter().all(|&pred| self.dominators.contains(pred)), "a predecessor is unreachable")?;
        require(data.chances.len() == data.succs.len(), "an edge has no chance")?;
        let op = graph.terminator(block).op;
        let wanted = match op {
            Op::Goto => 1,
            Op::If(_) | Op::Unwind => 2,
            Op::Switch(table) => graph.switches[table as usize].iter().max().map_or(0, |&last| last as usize + 1),
            _ => 0,
        };
        require(op.is_terminator() && data.succs.len() == wanted, "wrong number of successors")?;
        if op == Op::Unwind {
            require(data.nodes.last().is_some_and(|&last| graph[last].op.may_throw()), "nothing throws")?;
            require(graph[data.succs[1]].preds.len() == 1, "a landing pad is shared")?;
        }
        Ok(())
    }

    fn is_available(&self, value: Value, block: Block, place: usize) -> bool {
        let node = &self.graph[value];
        node.op.is_constant()
            || self.places[value].is_some_and(|defined| {
                if node.block == block { defined < place } else { self.dominators.dominates(node.block, block) }
            })
    }

    fn node(&self, value: Value) -> Outcome {
        let graph = self.graph;
        let node = &graph[value];
        let place = self.places[value].expect("only placed nodes are checked");
        require(node.args.iter().all(|&arg| graph[arg].op != Op::Virtual), "an operand is a removed object")?;
        if node.op == Op::Phi {
            let preds = &graph[node.block].preds;
            require(node.args.len() == preds.len(), "wrong number of operands")?;
            let available = |(&arg, &pred): (&Value, &Block)| self.is_available(arg, pred, usize::MAX);
            require(node.args.iter().zip(preds).all(available), "an operand does not dominate its edge")?;
        } else {
            let available = |&arg: &Value| self.is_available(arg, node.block, place);
            require(node.args.iter().all(available), "an operand does not dominate it")?;
        }
        if node.op == Op::Exception {
            let from_unwind = |&pred: &Block| graph.terminator(pred).op == Op::Unwind;
            require(place == 0 && graph[node.block].preds.iter().all(from_unwind), "not first in a landing pad")?;
        }
        require(node.op.needs_state() == node.state.is_some(), "a frame state is missing or needless")?;
        for used in graph.frames(node.state).flat_map(|frame| frame.uses()) {
            require(self.is_available(used, node.block, place), "a value in its state does not dominate it")?;
            let described = graph.states[node.state].objects.iter().any(|object| object.name == used);
            require(graph[used].op != Op::Virtual || described, "its state does not describe a removed object")?;
        }
        require(self.is_well_typed(value), "wrong types")
    }

    fn is_well_typed(&self, value: Value) -> bool {
        let node = &self.graph[value];
        let types: Vec<Type> = node.args.iter().map(|&arg| self.graph[arg].ty).collect();
        let ty = node.ty;
        match node.op {
            Op::Phi | Op::Fma | Op::AddShifted(_) | Op::SubShifted(_) => types.iter().all(|&arg| arg == ty),
            Op::Binary(op) if op.is_shift() => ty.is_integer() && types == [ty, Type::I32],
            Op::Binary(_) => types == [ty, ty],
            Op::Unary(_) => types.len() == 1 && types[0] != Type::Ref,
            Op::Compare(_) | Op::If(_) | Op::Guard(..) => types.len() == 2 && types[0] == types[1],
            Op::Select(_) => types.len() == 4 && types[0] == types[1] && types[2..] == [ty, ty],
            Op::ClassOf | Op::Length | Op::Lock | Op::Unlock => types == [Type::Ref],
            Op::Load(access) => ty == Type::of(access.ty) || ty == Type::Ref,
            Op::Store(access) => types.last() == Some(&Type::of(access.ty)),
            Op::NewArray { .. } => types == [Type::I32, Type::I32],
            Op::Call | Op::Switch(_) | Op::InterfaceTable(_) => types.first() == Some(&Type::I32),
            Op::Result(_) => matches!(self.graph[node.args[0]].op, Op::VectorLoop(_)),
            _ => types.iter().all(|&arg| arg != Type::Void),
        }
    }
}
