//! Loop distribution: cuts a long kernel into parts, each of which runs over a whole strip of trips before the next.
//!
//! A part needs fewer registers for a step, so more of its steps can overlap. A value that crosses a cut is made again
//! where that is cheap, and else goes through a *cell* of a record on the stack; there is a record for each step of a
//! strip. The cuts are chosen by the pipeliner's own estimate, of parts that include those loads and stores.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::kernel::{Binary, Id, Kernel, Node, Op, Place, Role, Stream, Variable};
use crate::masm::Size;

/// The most instructions that make a value again, as storing and loading it takes two.
/// A load is never made again, since another thread may have changed its value.
const REMADE: u32 = 2;
/// The search takes the best place for a cut in each run of at most so many nodes. A part spans so many runs.
const LONGEST_RUN: usize = 8;
const SPANS: [usize; 9] = [1, 2, 3, 4, 5, 6, 8, 10, 12];

pub struct Splitter<'a> {
    kernel: &'a Kernel,
    /// Whether each part that uses a node makes it for itself.
    is_remade: Vec<bool>,
    last_user: Vec<Id>,
    /// The nodes before which there may be a cut, each with the number of values that would cross it.
    places: Vec<(Id, i32)>,
}

impl<'a> Splitter<'a> {
    pub fn new(kernel: &'a Kernel) -> Splitter<'a> {
        let (nodes, mut sizes) = (&kernel.nodes, Vec::<u32>::new());
        let is_counter = |variable: &Variable| matches!(variable.role, Role::Counter { .. });
        for (id, node) in nodes.iter().enumerate() {
            sizes.push(match (node.op, kernel.variables.iter().find(|variable| variable.next == id)) {
                (_, Some(variable)) if is_counter(variable) => 0,
                (Op::Variable(number), _) if !is_counter(&kernel.variables[number]) => u32::MAX,
                (op, next) if next.is_some() || !op.has_result() || op.place().is_some() => u32::MAX,
                _ if node.args.is_empty() => 0,
                _ => node.args.iter().fold(1u32, |size, &arg| size.saturating_add(sizes[arg])),
            });
        }
        let mut is_remade: Vec<_> =
            nodes.iter().zip(sizes).map(|(node, size)| size <= REMADE || matches!(node.op, Op::Variable(_))).collect();
        let mut users: Vec<Range<Id>> = vec![Range { start: Id::MAX, end: 0 }; nodes.len()];
        for (id, node) in nodes.iter().enumerate().filter(|pair| !is_remade[pair.0]) {
            node.args.iter().for_each(|&arg| users[arg] = users[arg].start.min(id)..id);
        }
        // So is a quick operation on values that live longer anyway.
        let is_free = is_remade.clone();
        for (id, node) in nodes.iter().enumerate() {
            let is_at_hand = |&arg: &Id| match nodes[arg].op {
                Op::Variable(number) => is_counter(&kernel.variables[number]),
                _ => is_free[arg] || !is_remade[arg] && users[arg].end > users[id].end,
            };
            let is_quick =
                matches!(node.op, Op::Binary(op) if op != Binary::Div) || matches!(node.op, Op::Shift(..) | Op::Fma);
            let is_next = kernel.variables.iter().any(|variable| variable.next == id);
            is_remade[id] |= is_quick && !is_next && node.args.iter().all(is_at_hand);
        }

        // By place, the change in the number of values that cross, and in the number of reasons against a cut.
        let mut changes = vec![[0; 2]; nodes.len() + 1];
        let mut span = |from: Id, to: Id, what: usize| {
            if from < to {
                (changes[from + 1][what], changes[to + 1][what]) =
                    (changes[from + 1][what] + 1, changes[to + 1][what] - 1);
            }
        };
        for (id, node) in nodes.iter().enumerate() {
            match node.op {
                Op::Variable(number) if !is_counter(&kernel.variables[number]) => {
                    span(users[id].start, kernel.variables[number].next, 1);
                }
                _ if !is_remade[id] => span(id, users[id].end, node.is_mask.into()),
                _ => {}
            }
        }
        // The stores stay in the last part, where they follow all loads.
        let first_store = nodes.iter().position(|node| node.op.is_store()).unwrap_or(nodes.len());
        let (mut places, mut sums, first) = (Vec::new(), [0; 2], is_remade.iter().position(|remade| !remade));
        for id in 0..first_store {
            sums = [0, 1].map(|what| sums[what] + changes[id][what]);
            places.extend((sums[1] == 0 && !is_remade[id] && Some(id) != first).then_some((id, sums[0])));
        }
        Splitter { kernel, is_remade, last_user: users.iter().map(|users| users.end).collect(), places }
    }

    /// A cut wherever there can be one.
    pub fn everywhere(&self) -> Vec<Id> {
        self.places.iter().map(|place| place.0).collect()
    }

    /// For each of the two measures that `cycles` gives of a part, the cuts with the least total. Takes linear time.
    pub fn search(&self, cycles: impl Fn(&Kernel) -> [f32; 2]) -> [Vec<Id>; 2] {
        let runs = self.places.chunks((self.places.len() / SPANS[SPANS.len() - 1]).clamp(1, LONGEST_RUN));
        let inner = runs.filter_map(|run| run.iter().rev().min_by_key(|place| place.1)).map(|place| place.0);
        let places: Vec<_> = [0].into_iter().chain(inner).chain([self.kernel.nodes.len()]).collect();
        // For each place and measure, the least total up to there, and the place before.
        let mut best = vec![[(0.0, 0); 2]];
        for end in 1..places.len() {
            let mut own = [(f32::MAX, end - 1); 2];
            for start in SPANS.iter().filter_map(|&span| end.checked_sub(span)) {
                let cycles = cycles(&self.part(places[start]..places[end], 1, &|_| 0).in_order());
                for (measure, own) in own.iter_mut().enumerate() {
                    let total = best[start][measure].0 + cycles[measure];
                    *own = if total < own.0 { (total, start) } else { *own };
                }
            }
            best.push(own);
        }
        [0, 1].map(|measure| {
            let back =
                std::iter::successors(Some(places.len() - 1), |&at| Some(best[at][measure].1).filter(|&at| at > 0));
            let mut cuts: Vec<_> = back.skip(1).map(|at| places[at]).collect();
            cuts.reverse();
            cuts
        })
    }

    /// The parts between the cuts, and the cells of a record.
    pub fn split(&self, cuts: &[Id]) -> (Vec<Kernel>, u32) {
        let bounds: Vec<_> = [0].iter().chain(cuts).copied().chain([self.kernel.nodes.len()]).collect();
        // A cell is free again once the part that last reads it is over.
        let (mut cells, mut needed_until) = (FxHashMap::default(), Vec::<Id>::new());
        for pair in bounds.windows(2) {
            for id in (pair[0]..pair[1]).filter(|&id| self.crosses(id, pair[1])) {
                let cell = needed_until.iter().position(|&last| last < pair[0]).unwrap_or(needed_until.len());
                needed_until.resize(needed_until.len().max(cell + 1), 0);
                needed_until[cell] = self.last_user[id];
                cells.insert(id, cell as i32);
            }
        }
        let count = needed_until.len() as u32;
        (bounds.windows(2).map(|pair| self.part(pair[0]..pair[1], count, &|id| cells[&id]).in_order()).collect(), count)
    }

    fn crosses(&self, id: Id, cut: Id) -> bool {
        !self.is_remade[id] && self.last_user[id] >= cut
    }

    fn part(&self, range: Range<Id>, cells: u32, cell: &dyn Fn(Id) -> i32) -> Kernel {
        let whole = self.kernel;
        let records = Stream { start: None, bytes_per_trip: (cells * whole.widest.bytes()) as i32 };
        let streams = whole.streams.iter().copied().chain([records]).collect();
        let kernel =
            Kernel { nodes: Vec::new(), variables: Vec::new(), streams, tables: whole.tables.clone(), ..*whole };
        let mut part =
            Part { splitter: self, start: range.start, cell, kernel, ids: FxHashMap::default(), variables: Vec::new() };
        for id in range.clone().filter(|&id| !self.is_remade[id]) {
            let own = part.copy(id);
            if self.crosses(id, range.end) {
                part.transfer(Op::Store(part.place(id), whole.widest.log2()), Some(own));
            }
        }
        let unread = (0..whole.variables.len()).filter(|&number| part.ids.contains_key(&whole.variables[number].next));
        for number in unread.collect::<Vec<_>>() {
            part.variable(number);
        }
        for number in part.variables.clone() {
            let next = part.copy(whole.variables[number].next);
            part.kernel.variables.push(Variable { next, ..whole.variables[number] });
        }
        part.kernel
    }
}

/// A part that is being made.
struct Part<'a> {
    splitter: &'a Splitter<'a>,
    start: Id,
    cell: &'a dyn Fn(Id) -> i32,
    kernel: Kernel,
    /// Its nodes by those of the whole, and the numbers that its variables have there.
    ids: FxHashMap<Id, Id>,
    variables: Vec<usize>,
}

impl Part<'_> {
    fn push(&mut self, node: Node) -> Id {
        self.kernel.nodes.push(node);
        self.kernel.nodes.len() - 1
    }

    fn place(&self, id: Id) -> Place {
        let bytes = self.kernel.lanes * self.kernel.widest.bytes();
        Place { stream: self.kernel.streams.len() - 1, offset: (self.cell)(id) * bytes as i32 }
    }

    /// Loads or stores all of a value's register.
    fn transfer(&mut self, op: Op, value: Option<Id>) -> Id {
        let (lane, is_scalar) = (self.kernel.widest, self.kernel.lanes == 1);
        let all = self.push(Node { op: Op::Active, lane, args: smallvec![], is_mask: true, is_scalar });
        self.push(Node { op, lane, args: [all].into_iter().chain(value).collect(), is_mask: false, is_scalar })
    }

    fn variable(&mut self, number: usize) -> usize {
        self.variables.iter().position(|&known| known == number).unwrap_or_else(|| {
            self.variables.push(number);
            self.variables.len() - 1
        })
    }

    fn copy(&mut self, id: Id) -> Id {
        if let Some(&own) = self.ids.get(&id) {
            return own;
        }
        let node = &self.splitter.kernel.nodes[id];
        let own = if id < self.start && !self.splitter.is_remade[id] {
            self.transfer(Op::Load(self.place(id), Size::unsigned(self.kernel.widest.log2())), None)
        } else {
            let op = if let Op::Variable(number) = node.op { Op::Variable(self.variable(number)) } else { node.op };
            let node = Node { op, ..node.map(|arg| self.copy(arg)) };
            self.push(node)
        };
        self.ids.insert(id, own);
        own
    }
}
