//! Orders moves that must seem to happen at once.

use super::{Place, Step};
use crate::ir::Type;

#[derive(Clone, Copy)]
pub struct Move {
    pub to: Place,
    pub from: Place,
    pub ty: Type,
}

/// No two moves have the same target. `spare` gives a place that none of them uses, to break a cycle.
pub fn sequence(mut moves: Vec<Move>, steps: &mut Vec<Step>, mut spare: impl FnMut(Type) -> Place) {
    moves.retain(|step| step.to != step.from);
    while !moves.is_empty() {
        let before = moves.len();
        let mut index = 0;
        while let Some(&Move { to, from, ty }) = moves.get(index) {
            if moves.iter().any(|other| other.from == to) {
                index += 1;
            } else {
                steps.push(Step::Move { to, from, ty });
                moves.swap_remove(index);
            }
        }
        if moves.len() == before {
            let Move { from, ty, .. } = moves[0];
            let to = spare(ty);
            steps.push(Step::Move { to, from, ty });
            moves[0].from = to;
        }
    }
}
