//! Basic blocks, the kind of value in each slot, and liveness: what collectors and compilers ask of a method.
//!
//! The code must be verified, and free of `jsr` and `ret`.

use smallvec::SmallVec;

use crate::bytecode::{Instruction, decode, instructions};
use crate::{BasicType, Code, Constant, ConstantPool, Kind, Signature};

/// A question about an instruction takes a pass over its block, so blocks are cut soon after so many bytes.
const LONG_BLOCK: u32 = 512;

/// What a slot holds: `None` if nothing usable, or the second half of a `long` or `double`.
pub type Slot = Option<Kind>;

/// The locals and the operand stack before an instruction.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct State {
    pub locals: Vec<Slot>,
    pub stack: Vec<Slot>,
}

/// A set of locals.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Locals(SmallVec<[u64; 2]>);

impl Locals {
    fn empty(count: u16) -> Locals {
        Locals(SmallVec::from_elem(0, usize::from(count).div_ceil(64)))
    }

    pub fn contains(&self, local: usize) -> bool {
        self.0[local / 64] >> (local % 64) & 1 != 0
    }

    fn set(&mut self, local: u16, present: bool) {
        let word = &mut self.0[usize::from(local / 64)];
        *word = *word & !(1 << (local % 64)) | u64::from(present) << (local % 64);
    }

    fn add_all(&mut self, other: &Locals) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }
}

/// A run of instructions, `start..end`, that one set of handlers covers.
#[derive(Debug)]
pub struct Block {
    pub start: u32,
    pub end: u32,
    /// The bci of the last instruction.
    pub last: u32,
    /// Block indices, each once.
    pub successors: SmallVec<[u32; 2]>,
    /// The block indices of the handlers that cover this block, each once, in the exception table's order.
    pub handlers: SmallVec<[u32; 2]>,
    /// Whether a branch at or after `start` leads here.
    pub is_loop_head: bool,
    pub is_handler: bool,
    /// `None` if the block cannot be reached.
    pub entry: Option<State>,
    pub live_in: Locals,
}

pub struct Flow<'a> {
    pub code: Code<'a>,
    pub pool: &'a ConstantPool<'a>,
    /// In bytecode order.
    pub blocks: Vec<Block>,
}

impl<'a> Flow<'a> {
    pub fn new(code: Code<'a>, pool: &'a ConstantPool<'a>, signature: &Signature) -> Flow<'a> {
        let mut flow = Flow { code, pool, blocks: Vec::new() };
        flow.find_blocks();
        flow.find_kinds(signature);
        flow.find_liveness();
        flow
    }

    /// The index of the block that holds `bci`.
    pub fn block_at(&self, bci: u32) -> usize {
        self.blocks.partition_point(|block| block.start <= bci) - 1
    }

    /// A block's instructions, with their bcis.
    pub fn instructions(&self, block: usize) -> impl Iterator<Item = (u32, Instruction<'a>)> + use<'a> {
        let Block { start, end, .. } = self.blocks[block];
        let mut next = start;
        let bytes = self.code.bytes;
        std::iter::from_fn(move || {
            let (instruction, length) = (next < end).then(|| decode(bytes, next))?;
            next += length;
            Some((next - length, instruction))
        })
    }

    /// The state before a reachable instruction. Dead locals keep their kinds; see [`Flow::live_at`].
    pub fn state_at(&self, bci: u32) -> State {
        let block = self.block_at(bci);
        let mut state = self.blocks[block].entry.clone().expect("a reachable instruction");
        self.instructions(block).take_while(|&(at, _)| at < bci).for_each(|(_, next)| state.step(&next, self.pool));
        state
    }

    /// The locals that may be read at or after `bci`, by a handler too. A wide value is listed by its first slot.
    pub fn live_at(&self, bci: u32) -> Locals {
        let index = self.block_at(bci);
        let block = &self.blocks[index];
        let mut live = Locals::empty(self.code.max_locals);
        block.successors.iter().for_each(|&next| live.add_all(&self.blocks[next as usize].live_in));
        let mut decided = Locals::empty(self.code.max_locals);
        for (_, instruction) in self.instructions(index).filter(|&(at, _)| at >= bci) {
            let (local, read) = match instruction {
                Instruction::Load(_, local) | Instruction::Increment(local, _) => (local, true),
                Instruction::Store(_, local) => (local, false),
                _ => continue,
            };
            if !decided.contains(local.into()) {
                decided.set(local, true);
                live.set(local, read);
            }
        }
        block.handlers.iter().for_each(|&handler| live.add_all(&self.blocks[handler as usize].live_in));
        live
    }

    fn find_blocks(&mut self) {
        use Instruction::{ArrayStore, Pop, PutField, PutStatic, Store};
        let bytes = self.code.bytes;
        let mut starts = vec![false; bytes.len() + 1];
        starts[0] = true;
        for handler in self.code.handlers() {
            [handler.start, handler.end, handler.target].iter().for_each(|&bci| starts[bci as usize] = true);
        }
        let (mut ended, mut start) = (false, 0);
        for (bci, instruction) in instructions(bytes, 0) {
            starts[bci as usize] |= ended;
            start = if starts[bci as usize] { bci } else { start };
            let ends_statement = matches!(instruction, Store(..) | ArrayStore(_) | PutField(_) | PutStatic(_) | Pop(_));
            ended = !instruction.falls_through() || ends_statement && bci - start > LONG_BLOCK;
            instruction.for_each_target(|target| (starts[target as usize], ended) = (true, true));
        }
        for (bci, _) in instructions(bytes, 0) {
            if starts[bci as usize] {
                if let Some(previous) = self.blocks.last_mut() {
                    previous.end = bci;
                }
                self.blocks.push(Block {
                    start: bci,
                    end: bytes.len() as u32,
                    last: bci,
                    successors: SmallVec::new(),
                    handlers: SmallVec::new(),
                    is_loop_head: false,
                    is_handler: false,
                    entry: None,
                    live_in: Locals::empty(self.code.max_locals),
                });
            }
            self.blocks.last_mut().expect("a block at bci 0").last = bci;
        }
        self.find_edges();
    }

    fn find_edges(&mut self) {
        for index in 0..self.blocks.len() {
            let (last, _) = decode(self.code.bytes, self.blocks[index].last);
            let mut successors = SmallVec::<[u32; 2]>::new();
            last.for_each_target(|target| successors.push(self.block_at(target) as u32));
            if last.falls_through() && index + 1 < self.blocks.len() {
                successors.push(index as u32 + 1);
            }
            successors.sort_unstable();
            successors.dedup();
            successors.iter().for_each(|&next| self.blocks[next as usize].is_loop_head |= next as usize <= index);
            self.blocks[index].successors = successors;
        }
        for handler in self.code.handlers() {
            let target = self.block_at(handler.target);
            self.blocks[target].is_handler = true;
            let covered = self.block_at(handler.start)..=self.block_at(handler.end - 1);
            for block in self.blocks[covered].iter_mut().filter(|block| !block.handlers.contains(&(target as u32))) {
                block.handlers.push(target as u32);
            }
        }
    }

    fn find_kinds(&mut self, signature: &Signature) {
        let mut entry = State { locals: Vec::new(), stack: Vec::new() };
        signature.kinds().for_each(|kind| entry.push(kind));
        std::mem::swap(&mut entry.locals, &mut entry.stack);
        entry.locals.resize(self.code.max_locals.into(), None);
        self.blocks[0].entry = Some(entry);

        let mut pending = std::collections::BTreeSet::from([0]);
        while let Some(index) = pending.pop_first() {
            let mut state = self.blocks[index].entry.clone().expect("pending blocks have a state");
            let mut locals_changed = true;
            for (_, instruction) in self.instructions(index) {
                for handler in if locals_changed { self.blocks[index].handlers.clone() } else { SmallVec::new() } {
                    if self.merge(handler as usize, &state.locals, &[Some(Kind::Reference)]) {
                        pending.insert(handler as usize);
                    }
                }
                state.step(&instruction, self.pool);
                locals_changed = matches!(instruction, Instruction::Store(..));
            }
            for next in self.blocks[index].successors.clone() {
                if self.merge(next as usize, &state.locals, &state.stack) {
                    pending.insert(next as usize);
                }
            }
        }
    }

    /// Merges a state into a block's, and says whether that changed.
    fn merge(&mut self, block: usize, locals: &[Slot], stack: &[Slot]) -> bool {
        let Some(entry) = &mut self.blocks[block].entry else {
            self.blocks[block].entry = Some(State { locals: locals.to_vec(), stack: stack.to_vec() });
            return true;
        };
        let slots = entry.locals.iter_mut().zip(locals).chain(entry.stack.iter_mut().zip(stack));
        slots.filter(|(old, new)| old.is_some() && *old != *new).map(|(old, _)| *old = None).count() > 0
    }

    fn find_liveness(&mut self) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for index in (0..self.blocks.len()).rev() {
                if self.blocks[index].entry.is_some() {
                    let live = self.live_at(self.blocks[index].start);
                    let block = &mut self.blocks[index];
                    changed |= live != block.live_in && (block.is_loop_head || block.is_handler);
                    block.live_in = live;
                }
            }
        }
    }
}

/// The kind that `ldc` pushes for a constant.
pub fn constant_kind(pool: &ConstantPool, index: u16) -> Kind {
    match pool.get(index) {
        Constant::Integer(_) => Kind::Int,
        Constant::Float(_) => Kind::Float,
        Constant::Long(_) => Kind::Long,
        Constant::Double(_) => Kind::Double,
        Constant::Dynamic { .. } => field_kind(pool, index),
        _ => Kind::Reference,
    }
}

/// The kind of the field that a constant refers to.
pub fn field_kind(pool: &ConstantPool, index: u16) -> Kind {
    BasicType::from_letter(pool.name_and_type(index).1[0]).kind().expect("no field is void")
}

/// How many slots an instruction pops and what it pushes. `Dup` and `Swap` count as doing neither.
pub fn stack_effect(instruction: &Instruction, pool: &ConstantPool) -> (u32, Option<Kind>) {
    use Instruction::*;
    let (int, reference) = (Some(Kind::Int), Some(Kind::Reference));
    match *instruction {
        Nop | Increment(..) | Goto(_) | Ret(_) | Return(None) | Dup { .. } | Swap => (0, None),
        Const(kind, _) | Load(kind, _) => (0, Some(kind)),
        Ldc(index) | Ldc2(index) => (0, Some(constant_kind(pool, index))),
        Store(kind, _) | Return(Some(kind)) => (kind.slots(), None),
        ArrayLoad(element) => (2, element.kind()),
        ArrayStore(element) => (2 + element.kind().map_or(0, Kind::slots), None),
        Pop(count) => (count.into(), None),
        Binary(op, kind) => (kind.slots() + if op.is_shift() { 1 } else { kind.slots() }, Some(kind)),
        Negate(kind) => (kind.slots(), Some(kind)),
        Convert(from, to) => (from.slots(), to.kind()),
        Compare { kind, .. } => (2 * kind.slots(), int),
        IfZero(..) | Switch(_) | Throw | MonitorEnter | MonitorExit => (1, None),
        IfCompare(..) => (2, None),
        Jsr(_) => (0, int),
        GetStatic(index) => (0, Some(field_kind(pool, index))),
        PutStatic(index) => (field_kind(pool, index).slots(), None),
        GetField(index) => (1, Some(field_kind(pool, index))),
        PutField(index) => (1 + field_kind(pool, index).slots(), None),
        Invoke(kind, index) => {
            let signature = Signature::new(pool.name_and_type(index).1, kind.has_receiver());
            (signature.slots(), signature.result.kind())
        }
        New(_) => (0, reference),
        NewPrimitiveArray(_) | NewReferenceArray(_) | CheckCast(_) => (1, reference),
        NewMultiArray(_, dimensions) => (dimensions.into(), reference),
        ArrayLength | InstanceOf(_) => (1, int),
    }
}

/// Performs a `Dup` or `Swap` on a stack of slots, and nothing for any other instruction.
pub fn shuffle<T: Clone>(stack: &mut Vec<T>, instruction: &Instruction) {
    let top = stack.len();
    match *instruction {
        Instruction::Dup { count, under } => {
            let (count, under) = (usize::from(count), usize::from(under));
            stack.extend_from_within(top - count..);
            stack[top - count - under..].rotate_right(count);
        }
        Instruction::Swap => stack.swap(top - 1, top - 2),
        _ => {}
    }
}

impl State {
    /// Moves the state past one instruction.
    pub fn step(&mut self, instruction: &Instruction, pool: &ConstantPool) {
        shuffle(&mut self.stack, instruction);
        if let Instruction::Store(kind, local) = *instruction {
            let local = usize::from(local);
            if local > 0 && self.locals[local - 1].is_some_and(|before| before.slots() == 2) {
                self.locals[local - 1] = None;
            }
            self.locals[local + kind.slots() as usize - 1] = None;
            self.locals[local] = Some(kind);
        }
        let (popped, pushed) = stack_effect(instruction, pool);
        self.stack.truncate(self.stack.len() - popped as usize);
        if let Some(kind) = pushed {
            self.push(kind);
        }
    }

    fn push(&mut self, kind: Kind) {
        self.stack.extend_from_slice(&[Some(kind), None][..kind.slots() as usize]);
    }
}
