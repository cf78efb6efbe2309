//! Which values are live where, and where each is used. Positions count nodes in the order of [`Cfg::order`].

use crate::analysis::Cfg;
use crate::ir::{Block, Graph, Op, Table, Value};

/// A use in a block this much rarer than the value's definition does not hold it in a register.
const RARE_USE: f32 = 0.02;

/// A set of values that can be cleared and listed in time proportional to its size.
pub struct ValueSet {
    list: Vec<Value>,
    places: Table<Value, u32>,
}

impl ValueSet {
    pub fn new(graph: &Graph) -> ValueSet {
        ValueSet { list: Vec::new(), places: graph.nodes.side(0) }
    }

    pub fn contains(&self, value: Value) -> bool {
        self.list.get(self.places[value] as usize) == Some(&value)
    }

    pub fn insert(&mut self, value: Value) -> bool {
        let is_new = !self.contains(value);
        if is_new {
            self.places[value] = self.list.len() as u32;
            self.list.push(value);
        }
        is_new
    }

    pub fn remove(&mut self, value: Value) -> bool {
        let was_there = self.contains(value);
        if was_there {
            let place = self.places[value];
            self.places[self.list[self.list.len() - 1]] = place;
            self.list.swap_remove(place as usize);
        }
        was_there
    }

    pub fn reset(&mut self, values: &[Value]) {
        self.list.clear();
        values.iter().for_each(|&value| _ = self.insert(value));
    }

    pub fn values(&self) -> &[Value] {
        &self.list
    }
}

pub struct Liveness {
    /// Without the block's own phis.
    pub live_in: Table<Block, Vec<Value>>,
    /// The position of a block's phis, and that of its terminator.
    pub spans: Table<Block, (u32, u32)>,
    /// A range of positions outside which the value is dead.
    pub extents: Table<Value, (u32, u32)>,
    /// The positions at which each value is an operand, in order, with their frequencies.
    pub uses: Table<Value, Vec<(u32, f32)>>,
    /// For blocks in loops, the most values of each register class that are live at once.
    pub pressure: Table<Block, [u32; 2]>,
}

/// Calls `visit` with each value that a node needs, in its operands or its frame state.
pub fn for_each_use(graph: &Graph, node: Value, mut visit: impl FnMut(Value)) {
    let mut variable = |value: Value| {
        if !graph[value].op.is_constant() && !matches!(graph[value].op, Op::VectorLoop(_)) {
            visit(value);
        }
    };
    graph[node].args.iter().copied().for_each(&mut variable);
    graph.for_each_state_use(node, variable);
}

/// What a block passes to the phis of its successors.
pub fn phi_inputs(graph: &Graph, block: Block) -> impl Iterator<Item = (Value, Value)> {
    graph[block].succs.iter().filter(|&&succ| !graph[succ].phis.is_empty()).flat_map(move |&succ| {
        let index = graph.pred_index(succ, block);
        graph[succ].phis.iter().map(move |&phi| (phi, graph[phi].args[index]))
    })
}

impl Liveness {
    pub fn of(graph: &Graph, cfg: &Cfg) -> Liveness {
        let mut this = Liveness {
            live_in: graph.blocks.side(Vec::new()),
            spans: graph.blocks.side((0, 0)),
            extents: graph.nodes.side((0, 0)),
            uses: graph.nodes.side(Vec::new()),
            pressure: graph.blocks.side([0, 0]),
        };
        let mut live = ValueSet::new(graph);
        for &block in cfg.order.iter().rev() {
            this.walk_back(graph, block, &mut live);
            this.live_in[block] = live.values().to_vec();
        }
        // What is live into a loop is live all through it.
        for &block in &cfg.order {
            let around = cfg.loop_headed_by(block).map_or(cfg.loop_of[block], |index| cfg.loops[index].parent);
            if let Some(index) = around {
                live.reset(&this.live_in[cfg.loops[index].header]);
                this.live_in[block].iter().for_each(|&value| _ = live.insert(value));
                this.live_in[block] = live.values().to_vec();
            }
        }
        for &block in cfg.order.iter().filter(|&&block| cfg.loop_of[block].is_some()) {
            this.pressure[block] = this.walk_back(graph, block, &mut live);
        }
        this.number(graph, cfg);
        this
    }

    pub fn live_out(&self, graph: &Graph, block: Block) -> impl Iterator<Item = Value> {
        let inputs = phi_inputs(graph, block).map(|pair| pair.1).filter(|&input| !graph[input].op.is_constant());
        graph[block].succs.iter().flat_map(|&succ| self.live_in[succ].iter().copied()).chain(inputs)
    }

    /// Leaves in `live` what is live into the block, and returns the block's pressure.
    fn walk_back(&self, graph: &Graph, block: Block, live: &mut ValueSet) -> [u32; 2] {
        let class = |value: Value| usize::from(graph[value].ty.is_float());
        let mut count = [0, 0];
        live.reset(&[]);
        self.live_out(graph, block).for_each(|value| count[class(value)] += u32::from(live.insert(value)));
        let mut most = count;
        for node in graph.contents(block).rev() {
            count[class(node)] -= u32::from(live.remove(node));
            if graph[node].op != Op::Phi {
                for_each_use(graph, node, |value| count[class(value)] += u32::from(live.insert(value)));
                most = [most[0].max(count[0]), most[1].max(count[1])];
            }
        }
        most
    }

    fn number(&mut self, graph: &Graph, cfg: &Cfg) {
        let mut position = 0;
        for &block in &cfg.order {
            let (start, end) = (position, position + graph[block].nodes.len() as u32 + 1);
            self.spans[block] = (start, end);
            let frequency = cfg.frequency[block];
            let mut note = |value: Value, position| {
                let defined = graph[value].block;
                if defined.is_some() && (frequency >= RARE_USE * cfg.frequency[defined]) {
                    self.uses[value].push((position, frequency));
                }
            };
            for node in graph.contents(block).skip(graph[block].phis.len()) {
                position += 1;
                self.extents[node] = (position, position);
                graph[node].args.iter().for_each(|&arg| note(arg, position));
                for_each_use(graph, node, |value| self.extents[value].1 = position);
            }
            for (phi, input) in phi_inputs(graph, block) {
                note(input, end);
                self.extents[input].1 = end;
                let extent = &mut self.extents[phi];
                *extent = (if extent.1 == 0 { end } else { extent.0 }, end);
            }
            for &succ in &graph[block].succs {
                self.live_in[succ].iter().for_each(|&value| self.extents[value].1 = end);
            }
            position += 1;
        }
    }

    /// The uses of a value from `start` to `end` inclusive.
    pub fn uses_in(&self, value: Value, start: u32, end: u32) -> &[(u32, f32)] {
        let uses = &self.uses[value];
        let from = &uses[uses.partition_point(|at| at.0 < start)..];
        &from[..from.partition_point(|at| at.0 <= end)]
    }
}
