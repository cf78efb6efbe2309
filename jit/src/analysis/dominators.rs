//! The dominator tree, built one block at a time.
//!
//! In a reducible graph back edges never change a dominator, so a block's place is known as soon as its forward
//! predecessors have theirs. Jump pointers (Myers, "An applicative random-access stack") make queries logarithmic.

use crate::ir::{Block, Graph, Table};

#[derive(Clone, Copy)]
struct Place {
    parent: Block,
    jump: Block,
    /// 1 for the entry, and 0 for a block that is not in the tree.
    depth: u32,
}

const ABSENT: Place = Place { parent: Block::NONE, jump: Block::NONE, depth: 0 };

#[derive(Default, Clone)]
pub struct Dominators(Table<Block, Place>);

impl Dominators {
    /// `order` must have each block after its forward predecessors.
    pub fn of(graph: &Graph, order: &[Block]) -> Dominators {
        let mut tree = Dominators::default();
        order.iter().for_each(|&block| tree.add(block, &graph[block].preds));
        tree
    }

    /// Adds a block. Predecessors that are not in the tree are ignored.
    pub fn add(&mut self, block: Block, preds: &[Block]) {
        let parent = preds.iter().copied().filter(|&pred| self.contains(pred)).reduce(|a, b| self.common(a, b));
        let place = match parent {
            None => Place { parent: Block::NONE, jump: block, depth: 1 },
            Some(parent) => {
                let above = self.0[parent];
                let far = self.0[above.jump];
                let even = above.depth - far.depth == far.depth - self.0[far.jump].depth;
                Place { parent, jump: if even { far.jump } else { parent }, depth: above.depth + 1 }
            }
        };
        *self.0.reach(block, ABSENT) = place;
    }

    pub fn contains(&self, block: Block) -> bool {
        self.0.get(block).is_some_and(|place| place.depth != 0)
    }

    /// The immediate dominator, or [`Block::NONE`] for the entry.
    pub fn parent(&self, block: Block) -> Block {
        self.0[block].parent
    }

    fn ancestor(&self, mut block: Block, depth: u32) -> Block {
        while self.0[block].depth > depth {
            let place = self.0[block];
            block = if self.0[place.jump].depth >= depth { place.jump } else { place.parent };
        }
        block
    }

    /// Whether every path to `b` passes `a`. A block dominates itself.
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        a == b || self.ancestor(b, self.0[a].depth) == a
    }

    /// The nearest block that dominates both.
    pub fn common(&self, a: Block, b: Block) -> Block {
        let (mut a, mut b) = (self.ancestor(a, self.0[b].depth), self.ancestor(b, self.0[a].depth));
        while a != b {
            let (x, y) = (self.0[a], self.0[b]);
            (a, b) = if x.jump == y.jump { (x.parent, y.parent) } else { (x.jump, y.jump) };
        }
        a
    }
}
