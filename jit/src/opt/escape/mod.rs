//! Escape analysis: an object that is only read, written, compared and locked is not allocated. Its fields become values,
//! and frame states say how to make it if the code deoptimizes.
//!
//! Removing objects, or moving their allocation to rare paths, frees those that they hold, so the pass runs in rounds.

mod objects;
mod replace;
mod sink;

pub use sink::RARE_ESCAPE;

use super::values;
use crate::analysis::Cfg;
use crate::pipeline::Unit;

const ROUNDS: usize = 6;

pub fn run(unit: &mut Unit) {
    for _ in 0..ROUNDS {
        let graph = &mut unit.graph;
        if !graph.nodes.keys().any(|value| objects::allocation(graph, value).is_some()) {
            return;
        }
        let cfg = Cfg::of(graph);
        let (objects, types) = objects::find(graph, &cfg);
        if !objects.is_empty() {
            replace::run(graph, unit.runtime, &cfg, objects, types);
        } else if !sink::run(graph, &cfg) {
            return;
        }
        values::run(unit);
    }
}
