//! Block order, loops and frequencies (Wu and Larus, "Static branch frequency and program profile analysis").

use super::Dominators;
use crate::ir::{AliasSet, Block, Graph, Op, Table, Value};

/// The most trips that a loop is thought to make for each entry.
const MOST_TRIPS: f32 = 1000.0;

/// The reachable blocks, each after its forward predecessors. First successors come first.
pub fn reverse_postorder(graph: &Graph) -> Vec<Block> {
    let mut seen = graph.blocks.side(false);
    let mut order = Vec::new();
    let mut stack = vec![(graph.entry(), graph[graph.entry()].succs.len())];
    while let Some((block, left)) = stack.last_mut() {
        if *left == 0 {
            order.push(*block);
            stack.pop();
        } else {
            *left -= 1;
            let succ = graph[*block].succs[*left];
            if !std::mem::replace(&mut seen[succ], true) {
                stack.push((succ, graph[succ].succs.len()));
            }
        }
    }
    order.reverse();
    order
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub header: Block,
    pub parent: Option<usize>,
    pub is_innermost: bool,
    /// Its blocks, with those of inner loops, as positions in [`Cfg::order`].
    pub span: std::ops::Range<usize>,
    /// How often the header runs for each entry.
    pub trips: f32,
}

impl Loop {
    /// The one block outside the loop that leads to the header.
    pub fn preheader(&self, graph: &Graph) -> Block {
        graph[self.header].preds[0]
    }

    /// The [`Op::LoopEntry`] of the preheader.
    pub fn entry(&self, graph: &Graph) -> Option<Value> {
        graph[self.preheader(graph)].nodes.iter().rev().copied().find(|&node| graph[node].op == Op::LoopEntry)
    }
}

pub struct Cfg {
    /// The reachable blocks, each after its forward predecessors, with the blocks of each loop together.
    pub order: Vec<Block>,
    pub position: Table<Block, usize>,
    pub dominators: Dominators,
    /// Inner loops come before the loops around them.
    pub loops: Vec<Loop>,
    /// The innermost loop of each block.
    pub loop_of: Table<Block, Option<usize>>,
    /// How often each block runs for each entry to the method.
    pub frequency: Table<Block, f32>,
}

impl Cfg {
    pub fn of(graph: &Graph) -> Cfg {
        let order = reverse_postorder(graph);
        let mut cfg = Cfg {
            dominators: Dominators::of(graph, &order),
            order,
            position: graph.blocks.side(usize::MAX),
            loops: Vec::new(),
            loop_of: graph.blocks.side(None),
            frequency: graph.blocks.side(0.0),
        };
        cfg.number();
        cfg.find_loops(graph);
        if !cfg.loops.is_empty() {
            cfg.gather_loops();
        }
        for index in 0..cfg.loops.len() {
            let repeats = cfg.propagate(graph, cfg.loops[index].span.clone());
            cfg.loops[index].trips = 1.0 / (1.0 - repeats).max(1.0 / MOST_TRIPS);
        }
        cfg.propagate(graph, 0..cfg.order.len());
        cfg
    }

    fn number(&mut self) {
        for (position, &block) in self.order.iter().enumerate() {
            self.position[block] = position;
        }
    }

    fn find_loops(&mut self, graph: &Graph) {
        for &header in self.order.iter().rev() {
            let is_latch = |pred: &Block| self.position[*pred] >= self.position[header];
            let mut work: Vec<Block> = graph[header].preds.iter().copied().filter(is_latch).collect();
            if work.is_empty() {
                continue;
            }
            let index = self.loops.len();
            self.loops.push(Loop { header, parent: None, is_innermost: true, span: 0..0, trips: 1.0 });
            self.loop_of[header] = Some(index);
            while let Some(block) = work.pop() {
                let Some(mut outermost) = self.loop_of[block] else {
                    self.loop_of[block] = Some(index);
                    work.extend(&graph[block].preds);
                    continue;
                };
                while let Some(parent) = self.loops[outermost].parent {
                    outermost = parent;
                }
                if outermost != index {
                    self.loops[outermost].parent = Some(index);
                    self.loops[index].is_innermost = false;
                    work.extend(&graph[self.loops[outermost].header].preds);
                }
            }
        }
    }

    /// Reorders the blocks so that no other block lies among those of a loop.
    fn gather_loops(&mut self) {
        let top = self.loops.len();
        let mut members = vec![Vec::new(); top + 1];
        for block in std::mem::take(&mut self.order) {
            if let Some(index) = self.loop_headed_by(block) {
                members[self.loops[index].parent.unwrap_or(top)].push(block);
            } else {
                members[self.loop_of[block].unwrap_or(top)].push(block);
            }
        }
        self.gather(&members, top);
        self.number();
    }

    fn gather(&mut self, members: &[Vec<Block>], level: usize) {
        for &block in &members[level] {
            let start = self.order.len();
            self.order.push(block);
            if let Some(index) = self.loop_headed_by(block) {
                self.gather(members, index);
                self.loops[index].span = start..self.order.len();
            }
        }
    }

    /// Sets frequencies for one run of the span's first block, and returns the chance of coming back to it.
    fn propagate(&mut self, graph: &Graph, span: std::ops::Range<usize>) -> f32 {
        let blocks = &self.order[span.clone()];
        blocks.iter().for_each(|&block| self.frequency[block] = 0.0);
        self.frequency[blocks[0]] = 1.0;
        let mut repeats = 0.0;
        for &block in blocks {
            if let Some(index) = self.loop_headed_by(block) {
                self.frequency[block] = (self.frequency[block] * self.loops[index].trips).min(1e18);
            }
            for (&succ, chance) in graph[block].succs.iter().zip(&graph[block].chances) {
                let flow = self.frequency[block] * chance;
                if succ == blocks[0] {
                    repeats += flow;
                } else if (self.position[block] + 1..span.end).contains(&self.position[succ]) {
                    self.frequency[succ] += flow;
                }
            }
        }
        repeats
    }

    pub fn loop_headed_by(&self, block: Block) -> Option<usize> {
        self.loop_of[block].filter(|&index| self.loops[index].header == block)
    }

    /// The loop's blocks, header first.
    pub fn blocks(&self, of: &Loop) -> &[Block] {
        &self.order[of.span.clone()]
    }

    /// Blocks made since this analysis are in no loop.
    pub fn contains(&self, of: &Loop, block: Block) -> bool {
        self.position.get(block).is_some_and(|position| of.span.contains(position))
    }

    pub fn is_invariant(&self, graph: &Graph, of: &Loop, value: Value) -> bool {
        !self.contains(of, graph[value].block)
    }

    /// The loop's nodes, without phis and terminators.
    pub fn nodes<'a>(&'a self, graph: &'a Graph, of: &Loop) -> impl Iterator<Item = Value> + use<'a> {
        self.order[of.span.clone()].iter().flat_map(|&block| graph[block].nodes.iter().copied())
    }

    pub fn writes(&self, graph: &Graph, of: &Loop) -> AliasSet {
        self.nodes(graph, of).fold(AliasSet::EMPTY, |set, node| set | graph[node].op.writes())
    }

    /// Whether every trip that goes round the loop passes `block`.
    pub fn is_on_every_trip(&self, graph: &Graph, of: &Loop, block: Block) -> bool {
        graph[of.header].preds[1..].iter().all(|&latch| self.dominators.dominates(block, latch))
    }

    pub fn edge_frequency(&self, graph: &Graph, from: Block, to: Block) -> f32 {
        let index = graph[from].succs.iter().position(|&succ| succ == to).expect("an edge is listed at both ends");
        self.frequency[from] * graph[from].chances[index]
    }
}
