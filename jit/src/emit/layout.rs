//! The order of blocks in the code: likely successors fall through, loops end with their test, and rare blocks go last.

use std::ops::Range;

use crate::analysis::Cfg;
use crate::ir::{Block, Graph, Op, Table};
use crate::regalloc::Allocation;

/// A block is rare if it runs this much less often than its loop's header, or the method's entry.
const RARE: f32 = 0.004;

pub struct Layout {
    pub order: Vec<Block>,
    /// Where the backward branch of a busy innermost loop goes.
    pub is_loop_top: Table<Block, bool>,
    /// For a block that only jumps, where to.
    forwards: Table<Block, Block>,
}

struct Placer<'a> {
    graph: &'a Graph,
    cfg: &'a Cfg,
    is_done: Table<Block, bool>,
    layout: Layout,
}

impl Layout {
    pub fn of(graph: &Graph, allocation: &Allocation) -> Layout {
        let cfg = &allocation.cfg;
        let mut forwards = graph.blocks.side(Block::NONE);
        let (mut is_rare, mut rare) = (graph.blocks.side(false), Vec::new());
        for &block in &cfg.order[1..] {
            let only_jumps = allocation.steps[block].len() == 1 && graph.terminator(block).op == Op::Goto;
            if only_jumps && cfg.loop_headed_by(block).is_none() {
                forwards[block] = graph[block].succs[0];
            }
            let around = cfg.loop_headed_by(block).map_or(cfg.loop_of[block], |index| cfg.loops[index].parent);
            let header = around.map_or(graph.entry(), |index| cfg.loops[index].header);
            if is_rare[header] || cfg.frequency[block] < RARE * cfg.frequency[header] {
                is_rare[block] = true;
                rare.push(block);
            }
        }
        let layout = Layout { order: Vec::new(), is_loop_top: graph.blocks.side(false), forwards };
        let mut placer = Placer { graph, cfg, is_done: is_rare, layout };
        placer.place_span(0..cfg.order.len());
        let mut layout = placer.layout;
        layout.order.extend(rare.into_iter().filter(|&block| !layout.forwards[block].is_some()));
        layout
    }

    /// The first block with any code that control reaches from `block`.
    pub fn destination(&self, mut block: Block) -> Block {
        while self.forwards[block].is_some() {
            block = self.forwards[block];
        }
        block
    }
}

impl Placer<'_> {
    /// Places the blocks of the method or of one loop, in chains of likeliest successors.
    fn place_span(&mut self, span: Range<usize>) {
        let (graph, cfg) = (self.graph, self.cfg);
        for position in span.clone() {
            let mut next = Some(cfg.order[position]).filter(|&block| !self.is_done[block]);
            while let Some(mut block) = next {
                match cfg.loop_headed_by(block).filter(|_| cfg.position[block] != span.start) {
                    Some(index) => block = self.place_loop(index),
                    None => {
                        self.is_done[block] = true;
                        self.layout.order.extend(Some(block).filter(|&block| !self.layout.forwards[block].is_some()));
                    }
                }
                let is_ready = |succ: Block| {
                    let is_minor = |pred: Block| cfg.frequency[pred] < 0.25 * cfg.frequency[block];
                    let waits_for = |&pred: &Block| {
                        cfg.position[pred] < cfg.position[succ] && !self.is_done[pred] && !is_minor(pred)
                    };
                    !self.is_done[succ]
                        && span.contains(&cfg.position[succ])
                        && !graph[succ].preds.iter().any(waits_for)
                };
                let edges = graph[block].succs.iter().zip(&graph[block].chances).rev();
                next = edges.filter(|edge| is_ready(*edge.0)).max_by(|a, b| a.1.total_cmp(b.1)).map(|edge| *edge.0);
            }
        }
    }

    /// Returns the last block placed.
    fn place_loop(&mut self, index: usize) -> Block {
        let (graph, cfg) = (self.graph, self.cfg);
        let (of, start) = (&cfg.loops[index], self.layout.order.len());
        self.place_span(of.span.clone());
        let repeats = |&block: &Block| {
            graph.terminator(block).op == Op::Goto && self.layout.destination(graph[block].succs[0]) == of.header
        };
        let latch = self.layout.order[start..].iter().position(repeats);
        let exits = graph[of.header].succs.iter().any(|&succ| !cfg.contains(of, succ));
        let blocks = &mut self.layout.order[start..];
        if let Some(latch) = latch.filter(|_| exits) {
            // The header follows the latch, and blocks off the main path precede the body.
            blocks[..=latch].rotate_left(1);
            let aside = blocks.len() - 1 - latch;
            blocks.rotate_right(aside);
        }
        self.layout.is_loop_top[blocks[0]] = of.is_innermost && of.trips >= 8.0 && cfg.frequency[of.header] >= 4.0;
        blocks[blocks.len() - 1]
    }
}
