//! What the registers hold on entry to each block, and the moves on the edges that make it so.

use super::liveness::phi_inputs;
use super::moves::Move;
use super::scan::{Holdings, Scan};
use super::{Place, members};
use crate::analysis::Loop;
use crate::ir::{Block, Table, Value};

/// An edge, block or call with at least this share of the frequency of what it is compared with matters.
const SIGNIFICANT: f32 = 0.25;
/// The registers of each class that a loop leaves for temporaries and constants.
const SPARE: [u32; 2] = [2, 1];

impl Scan<'_> {
    fn end_of(&self, block: Block) -> &Holdings {
        self.at_end[block].as_ref().expect("forward predecessors are scanned first")
    }

    pub(super) fn begin_block(&mut self, block: Block) {
        match (&self.graph[block].preds[..], self.cfg.loop_headed_by(block)) {
            ([], _) => {}
            (&[pred], _) => return self.inherit(pred),
            (_, Some(index)) => self.begin_loop(&self.cfg.loops[index]),
            (_, None) => self.begin_merge(block),
        }
        self.at_start[block] = Some(Box::new(self.now.clone()));
    }

    fn inherit(&mut self, pred: Block) {
        self.now = self.end_of(pred).clone();
        for register in members(self.now.occupied) {
            if !self.live.contains(self.now.values[register]) {
                self.now.clear(register);
            }
        }
    }

    fn begin_merge(&mut self, block: Block) {
        let (preds, frequency) = (&self.graph[block].preds, &self.cfg.frequency);
        let main =
            *preds.iter().max_by(|a, b| frequency[**a].total_cmp(&frequency[**b])).expect("a merge has predecessors");
        self.inherit(main);
        for &pred in preds.iter().filter(|&&pred| pred != main && frequency[pred] >= SIGNIFICANT * frequency[main]) {
            for register in members(self.now.stored) {
                let (other, value) = (self.end_of(pred), self.now.values[register]);
                if other.find(value).is_none() {
                    self.now.clear(register);
                } else if !other.is_stored(value) {
                    self.now.stored &= !(1 << register);
                }
            }
        }
        self.place_phis(block, main, &self.graph[block].phis);
    }

    /// Gives phis the registers that their inputs from `main` leave, then others while any are free.
    fn place_phis(&mut self, block: Block, main: Block, phis: &[Value]) {
        let index = self.graph.pred_index(block, main);
        let mut rest = Vec::new();
        for &phi in phis {
            match self.end_of(main).find(self.graph[phi].args[index]) {
                Some(register) if self.now.occupied >> register & 1 == 0 => self.hold(register, phi, false),
                _ => rest.push(phi),
            }
        }
        for phi in rest {
            if let Some(register) = self.free_register(self.class_of(phi), self.wishes(phi)) {
                self.hold(register, phi, false);
            }
        }
    }

    fn begin_loop(&mut self, of: &Loop) {
        let (graph, cfg, liveness) = (self.graph, self.cfg, self.liveness);
        let preheader = of.preheader(graph);
        self.inherit(preheader);
        let often = SIGNIFICANT * cfg.frequency[of.header];
        let calls = |&block: &Block| graph[block].nodes.iter().any(|&node| graph[node].op.clobbers_registers());
        if cfg.blocks(of).iter().filter(|block| calls(block)).map(|&block| cfg.frequency[block]).sum::<f32>() >= often {
            self.now = Holdings::EMPTY;
            return self.place_phis(of.header, preheader, &graph[of.header].phis);
        }
        let (start, end) = self.loop_span(of);
        let weight = |value| liveness.uses_in(value, start, end).iter().map(|at| at.1).sum::<f32>();
        let mut wanted = Vec::new();
        for (class, spare) in SPARE.into_iter().enumerate() {
            let busy = cfg.blocks(of).iter().filter(|&&block| cfg.frequency[block] >= often);
            let pressure = busy.map(|&block| liveness.pressure[block][class]).max().unwrap_or(0);
            let excess = (pressure + spare).saturating_sub(self.classes[class].len() as u32) as usize;
            let invariants = liveness.live_in[of.header].iter().filter(|&&value| self.class_of(value) == class);
            let mut ranked: Vec<_> = invariants.map(|&value| (weight(value), self.now.find(value), value)).collect();
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            for (rank, (weight, register, value)) in ranked.into_iter().enumerate() {
                match register {
                    Some(register) if rank < excess => self.now.clear(register),
                    // If it has to leave its register within the loop, it need not be stored on every trip.
                    Some(register) if excess > 0 => self.now.stored |= 1 << register,
                    None if rank >= excess && weight >= often => wanted.push(value),
                    _ => {}
                }
            }
        }
        let mut phis = graph[of.header].phis.clone();
        phis.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
        self.place_phis(of.header, preheader, &phis);
        for value in wanted.into_iter().rev() {
            if let Some(register) = self.free_register(self.class_of(value), []) {
                self.hold(register, value, true);
            }
        }
    }

    /// Adds the moves on the edges into merges, and returns the place of each phi.
    pub(super) fn connect_blocks(&mut self) -> Table<Value, Option<Place>> {
        let (graph, mut places) = (self.graph, self.graph.nodes.side(None));
        for &block in self.cfg.order.iter().filter(|&&block| graph[block].preds.len() > 1) {
            let wanted = self.at_start[block].take().expect("a merge has been scanned");
            graph[block].phis.iter().for_each(|&phi| places[phi] = Some(self.place_in(&wanted, phi)));
            self.live.reset(&self.liveness.live_in[block]);
            for &pred in &graph[block].preds {
                let given = self.at_end[pred].take().expect("a predecessor of a merge has no other successor");
                let mut moves = Vec::new();
                let mut add = |to, from, value: Value| moves.push(Move { to, from, ty: graph[value].ty });
                for (phi, input) in phi_inputs(graph, pred) {
                    add(self.place_in(&wanted, phi), self.place_in(&given, input), phi);
                }
                for register in members(wanted.occupied) {
                    let value = wanted.values[register];
                    if self.live.contains(value) {
                        add(Place::of(register), self.place_in(&given, value), value);
                    }
                }
                for register in members(given.occupied & !given.stored) {
                    let value = given.values[register];
                    if self.live.contains(value) && wanted.is_stored(value) {
                        add(self.slot(value), Place::of(register), value);
                    }
                }
                let terminator = self.steps[pred].pop();
                self.emit_moves(pred, moves, given.occupied | wanted.occupied);
                self.steps[pred].extend(terminator);
            }
        }
        places
    }
}
