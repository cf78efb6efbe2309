//! The order in which to parse a method's blocks, and its loops.
//!
//! On-stack replacement enters in the middle of a loop nest. To keep each loop's one entry, the rest of the current
//! trip of each enclosing loop is a copy of its own: taking that loop's backward branch leads to the next copy.

use rustc_hash::FxHashMap;
use vela_classfile::Kind;
use vela_classfile::bytecode::Instruction;
use vela_classfile::flow::Flow;

/// A copy of one of the flow's blocks.
pub struct Step {
    pub block: usize,
    copy: usize,
    /// For the header of a loop, which locals the loop writes.
    pub loop_writes: Option<Vec<bool>>,
    pub walk: Option<Walk>,
}

/// A small innermost loop that does `cursor = something.field`.
pub struct Walk {
    pub cursor: usize,
    /// In order, and so header first.
    pub steps: Vec<usize>,
}

const LONGEST_WALK_BYTES: u32 = 200;

pub struct BlockOrder {
    /// In reverse postorder.
    pub steps: Vec<Step>,
    numbers: FxHashMap<(usize, usize), usize>,
    /// The heads of the loops around the entry, innermost first.
    enclosing: Vec<usize>,
}

impl BlockOrder {
    /// `None` if a loop has two entries.
    pub fn new(flow: &Flow, osr_bci: Option<u32>) -> Option<BlockOrder> {
        let entry = flow.block_at(osr_bci.unwrap_or(0));
        let later = flow.blocks[entry..].iter().flat_map(|block| &block.successors);
        let mut enclosing: Vec<usize> = later.map(|&head| head as usize).filter(|&head| head < entry).collect();
        enclosing.sort_by(|a, b| b.cmp(a));
        enclosing.dedup();
        let mut order = BlockOrder { steps: Vec::new(), numbers: FxHashMap::default(), enclosing };
        order.search(flow, entry);
        order.find_loops(flow)?;
        Some(order)
    }

    fn follow(&self, copy: usize, block: usize) -> (usize, usize) {
        let level = self.enclosing.iter().position(|&head| head == block).map_or(0, |level| level + 1);
        (block, copy.max(level))
    }

    /// The step at which an edge from step `from` to a block arrives.
    pub fn target(&self, from: usize, block: usize) -> usize {
        self.numbers[&self.follow(self.steps[from].copy, block)]
    }

    fn search(&mut self, flow: &Flow, entry: usize) {
        let mut stack = vec![((entry, 0), 0)];
        self.numbers.insert((entry, 0), 0);
        while let Some(&mut ((block, copy), ref mut next)) = stack.last_mut() {
            let data = &flow.blocks[block];
            let successor = data.handlers.iter().chain(data.successors.iter().rev()).nth(*next);
            *next += 1;
            match successor.map(|&successor| self.follow(copy, successor as usize)) {
                Some(key) if self.numbers.insert(key, 0).is_none() => stack.push((key, 0)),
                Some(_) => {}
                None => {
                    self.steps.push(Step { block, copy, loop_writes: None, walk: None });
                    stack.pop();
                }
            }
        }
        self.steps.reverse();
        self.numbers.extend(self.steps.iter().enumerate().map(|(number, step)| ((step.block, step.copy), number)));
    }

    fn find_loops(&mut self, flow: &Flow) -> Option<()> {
        let mut preds = vec![Vec::new(); self.steps.len()];
        for (from, step) in self.steps.iter().enumerate() {
            let data = &flow.blocks[step.block];
            for &block in data.successors.iter().chain(&data.handlers) {
                preds[self.target(from, block as usize)].push(from);
            }
        }
        let mut last_loop = vec![usize::MAX; self.steps.len()];
        for header in 0..self.steps.len() {
            let mut work: Vec<usize> = preds[header].iter().copied().filter(|&pred| pred >= header).collect();
            if work.is_empty() {
                continue;
            }
            let mut writes = vec![false; flow.code.max_locals.into()];
            let (mut members, mut cursor, mut bytes) = (Vec::new(), None, 0);
            work.push(header);
            while let Some(step) = work.pop() {
                if step < header {
                    return None;
                }
                if std::mem::replace(&mut last_loop[step], header) == header {
                    continue;
                }
                let (block, mut after_field) = (self.steps[step].block, false);
                for (_, instruction) in flow.instructions(block) {
                    if let Instruction::Store(_, local) | Instruction::Increment(local, _) = instruction {
                        writes[usize::from(local)] = true;
                    }
                    if let (true, Instruction::Store(Kind::Reference, local)) = (after_field, &instruction)
                        && flow.blocks[self.steps[header].block].live_in.contains((*local).into())
                    {
                        cursor = Some(usize::from(*local));
                    }
                    after_field = matches!(instruction, Instruction::GetField(_));
                }
                members.push(step);
                bytes += flow.blocks[block].end - flow.blocks[block].start;
                if step != header {
                    work.extend(&preds[step]);
                }
            }
            members.sort_unstable();
            let is_innermost = members[1..].iter().all(|&step| preds[step].iter().all(|&pred| pred < step));
            let cursor = cursor.filter(|_| is_innermost && bytes <= LONGEST_WALK_BYTES);
            self.steps[header].walk = cursor.map(|cursor| Walk { cursor, steps: members });
            self.steps[header].loop_writes = Some(writes);
        }
        Some(())
    }
}
