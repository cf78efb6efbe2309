//! What a loop does, whatever the machine: its counters, the tests that limit its trips, its exits and its accesses.
//!
//! A vector loop makes only whole trips that pass every test, and the scalar loop does the rest. So the loop may have
//! any form: a test of values that move steadily, wherever it stands, just limits the number of those trips.

mod linear;
mod memory;
mod scalar;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::linear::{Limit, Term};
pub use self::memory::{Conflict, Overlap, Stream, Touch};
use super::Refusal;
use crate::analysis::{Cfg, Loop};
use crate::ir::{BinaryOp, Block, Cond, Graph, Op, Type, Value};

/// A test on which the vector loop gives up a step.
#[derive(Clone, Copy)]
pub struct Exit {
    pub test: Value,
    /// Whether it leaves if the test holds.
    pub when: bool,
}

pub struct Shape<'a> {
    pub graph: &'a Graph,
    pub cfg: &'a Cfg,
    pub of: &'a Loop,
    pub latch: Block,
    /// The blocks that the vector loop runs, in order, and whether every trip that stays among them passes each.
    pub blocks: Vec<Block>,
    is_certain: FxHashMap<Block, bool>,
    /// For each value that changes by a constant on each trip, that constant.
    steps: FxHashMap<Value, i64>,
    /// The values whose steps the limits make exact.
    relied_on: FxHashSet<Value>,
    /// The header's phis that have a step, and the others.
    pub counters: Vec<Value>,
    pub carried: Vec<Value>,
    pub limits: Vec<Limit>,
    pub exits: Vec<Exit>,
    /// The share of trips that turn aside into a block that is left to the scalar loop.
    pub detours: f32,
    /// Whether it may stop early, for a reason that a few scalar trips would pass.
    pub resumes: bool,
    pub streams: Vec<Stream>,
    /// In the program's order.
    pub touches: Vec<Touch>,
    /// The stores to fields, which are made once, after the last trip.
    pub last_stores: Vec<Value>,
    /// The loads of what the trip before stored, each with that value.
    pub forwarded: Vec<(Touch, Value)>,
    pub overlaps: Vec<Overlap>,
    /// How many trips may be under way at once.
    pub most_lanes: u32,
}

impl<'a> Shape<'a> {
    /// The loop without the blocks that run on less than the share `rare` of its trips.
    pub fn of(graph: &'a Graph, cfg: &'a Cfg, of: &'a Loop, rare: f32) -> Result<Shape<'a>, Refusal> {
        let &[_, latch] = &graph[of.header].preds[..] else { return Err("it repeats from several places") };
        let (blocks, is_certain, steps, relied_on, counters, carried, limits, exits) = Default::default();
        let (streams, touches, last_stores, forwarded, overlaps) = Default::default();
        let mut shape = Shape {
            graph,
            cfg,
            of,
            latch,
            blocks,
            is_certain,
            steps,
            relied_on,
            counters,
            carried,
            limits,
            exits,
            detours: 0.0,
            resumes: false,
            streams,
            touches,
            last_stores,
            forwarded,
            overlaps,
            most_lanes: u32::MAX,
        };
        shape.choose_blocks(rare)?;
        for &phi in &graph[of.header].phis {
            match shape.counter_step(phi) {
                Some(step) => {
                    shape.steps.insert(phi, step);
                    shape.counters.push(phi);
                }
                None => shape.carried.push(phi),
            }
        }
        shape.scan()?;
        shape.find_dependences()?;
        Ok(shape)
    }

    /// The share of trips on which a block runs.
    pub fn share(&self, block: Block) -> f32 {
        self.cfg.frequency[block] / self.cfg.frequency[self.of.header].max(f32::MIN_POSITIVE)
    }

    fn choose_blocks(&mut self, rare: f32) -> Result<(), Refusal> {
        let (graph, cfg) = (self.graph, self.cfg);
        for &block in cfg.blocks(self.of) {
            let is_reached = graph[block].preds.iter().any(|&pred| self.runs(pred));
            if block == self.of.header || is_reached && self.share(block) >= rare {
                self.blocks.push(block);
                self.is_certain.insert(block, false);
            } else if is_reached {
                self.detours += self.share(block);
                self.resumes = true;
            }
        }
        // A trip cannot miss a block unless some edge leads past it.
        let mut furthest = 0;
        for block in self.blocks.clone() {
            self.is_certain.insert(block, furthest <= cfg.position[block]);
            let onward = self.successors(block).map(|succ| cfg.position[succ]).max();
            furthest = furthest.max(onward.ok_or("its branches are irregular")?);
        }
        Ok(())
    }

    fn runs(&self, block: Block) -> bool {
        self.is_certain.contains_key(&block)
    }

    pub fn is_on_every_trip(&self, block: Block) -> bool {
        self.is_certain[&block]
    }

    pub fn successors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.graph[block].succs.iter().copied().filter(|&succ| self.runs(succ))
    }

    pub fn predecessors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.graph[block].preds.iter().copied().filter(|&pred| self.runs(pred))
    }

    /// The operands of a phi that is not the header's, each with the block that it comes from.
    fn incoming(&self, phi: Value) -> impl Iterator<Item = (Block, Value)> {
        let node = &self.graph[phi];
        let all = self.graph[node.block].preds.iter().copied().zip(node.args.iter().copied());
        all.filter(|pair| self.runs(pair.0))
    }

    /// The edges that first settle which operand such a phi has, each with that. A trip that reaches it takes one.
    pub fn decisions(&self, phi: Value) -> Vec<([Block; 2], Value)> {
        let merge = self.graph[phi].block;
        let (mut settled, mut decisions) = (FxHashMap::<Block, Value>::default(), Vec::new());
        let place = self.blocks.partition_point(|&block| self.cfg.position[block] < self.cfg.position[merge]);
        for &block in self.blocks[..place].iter().rev() {
            let outcome = |succ: Block| match succ == merge {
                true => Some(self.graph[phi].args[self.graph.pred_index(merge, block)]),
                false => settled.get(&succ).copied(),
            };
            let edges: Vec<_> = self.successors(block).map(|succ| ([block, succ], outcome(succ))).collect();
            let is_last = self.cfg.dominators.dominates(block, merge);
            match edges[0].1.filter(|_| !is_last && edges.iter().all(|edge| edge.1 == edges[0].1)) {
                Some(value) => _ = settled.insert(block, value),
                None => decisions.extend(edges.iter().filter_map(|&(edge, value)| Some((edge, value?)))),
            }
            if is_last {
                break;
            }
        }
        decisions
    }

    /// A value, seen through the phis that have no other.
    pub fn resolve(&self, value: Value) -> Value {
        let node = &self.graph[value];
        if node.op != Op::Phi || node.block == self.of.header || !self.runs(node.block) {
            return value;
        }
        let mut inputs = self.incoming(value).map(|pair| pair.1);
        inputs.next().filter(|&first| inputs.all(|input| input == first)).map_or(value, |only| self.resolve(only))
    }

    /// What a phi of the header is on the next trip.
    pub fn next(&self, phi: Value) -> Value {
        self.resolve(self.graph[phi].args[1])
    }

    fn counter_step(&self, phi: Value) -> Option<i64> {
        let next = &self.graph[self.next(phi)];
        let adds = next.op == Op::Binary(BinaryOp::Add) && next.ty.is_integer() && self.resolve(next.args[0]) == phi;
        if adds { self.graph.as_constant(next.args[1]) } else { (self.next(phi) == phi).then_some(0) }
    }

    /// Whether every trip that goes round passes one of `blocks`.
    pub fn always_passes(&self, blocks: &[Block]) -> bool {
        let mut reached = FxHashSet::from_iter([self.of.header]);
        for &block in self.blocks.iter().filter(|block| !blocks.contains(block)) {
            if reached.contains(&block) {
                if block == self.latch {
                    return false;
                }
                reached.extend(self.successors(block));
            }
        }
        true
    }

    fn scan(&mut self) -> Result<(), Refusal> {
        let (graph, mut accesses) = (self.graph, Vec::new());
        for block in self.blocks.clone() {
            for value in graph.contents(block) {
                let node = &graph[value];
                // A test of an object may be all that makes its fields and its length safe to read early.
                if matches!(node.op, Op::If(_) | Op::Guard(..)) && graph[node.args[0]].ty == Type::Ref {
                    return Err("it tests an object");
                }
                match node.op {
                    Op::Poll | Op::Goto => {}
                    Op::Hold => _ = self.steps.insert(value, 0),
                    Op::Phi => self.steps.extend(self.step(self.resolve(value)).map(|step| (value, step))),
                    Op::KeepAlive if self.is_uniform(node.args[0]) => {}
                    Op::Guard(..) => self.leave(Exit { test: value, when: false }),
                    Op::If(_) if self.successors(block).count() == 2 => {}
                    Op::If(_) => self.leave(Exit { test: value, when: !self.runs(graph[block].succs[0]) }),
                    Op::Load(access) | Op::Store(access) => accesses.push((value, access, self.exits.len())),
                    Op::ClassOf => return Err("it tests an object"),
                    Op::Switch(_) => return Err("it has a switch"),
                    op if op.clobbers_registers() => return Err("it makes a call"),
                    Op::New { .. } | Op::NewArray { .. } | Op::NewMultiArray => return Err("it allocates"),
                    op if !op.is_repeatable() => return Err("it synchronizes"),
                    _ => self.note_step(value),
                }
            }
        }
        accesses.into_iter().try_for_each(|(node, access, exits_before)| self.access(node, access, exits_before))
    }

    /// Makes a test a limit if it can be one, and else an exit.
    fn leave(&mut self, exit: Exit) {
        let node = &self.graph[exit.test];
        let (cond, is_certain) = (node.op.condition().expect("it is a test"), self.is_on_every_trip(node.block));
        let stays = if exit.when { cond.negate(self.graph[node.args[0]].ty) } else { cond };
        // A bounds check is a limit even in a branch, since every lane is loaded.
        let is_bounds_check = matches!(node.op, Op::Guard(Cond::Below, _));
        if (is_certain || is_bounds_check) && self.limit(stays, node.args[0], Term::Value(node.args[1])) {
            self.resumes |= !is_certain;
        } else {
            self.exits.push(exit);
        }
    }
}
