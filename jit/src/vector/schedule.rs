//! Gives registers to a step's instructions, in the order in which they stand.
//!
//! When registers run out, the value whose next use is furthest goes to the stack (Belady's rule).

use smallvec::{SmallVec, smallvec};

use super::body::{Extent, Fixed, Home, Input, Operation, body};
use super::isa::{Isa, PREDICATES};
use super::kernel::{Kernel, Node, Op};

/// An instruction, with the register or slot that it writes.
#[derive(Clone)]
pub struct Step {
    pub node: Node<Home>,
    pub to: Option<Home>,
}

/// What comes before and after the repeating part of a software pipeline.
#[derive(Clone)]
pub struct Ramps {
    pub prologue: Vec<Step>,
    pub epilogue: Vec<Step>,
    /// The cycles from the start of one vector to that of the next, and over how many of those each is spread.
    pub interval: u32,
    pub stages: u32,
}

#[derive(Clone)]
pub struct Schedule {
    pub extent: Extent,
    pub steps: Vec<Step>,
    pub ramps: Option<Ramps>,
    /// The most registers in use at once, and the end of the slots.
    pub registers: usize,
    pub slots: u32,
}

impl Schedule {
    pub fn vectors(&self) -> u32 {
        if let Extent::Vectors(vectors) = self.extent { vectors } else { 1 }
    }

    pub fn spills(&self) -> usize {
        self.steps.iter().filter(|step| matches!(step.to, Some(Home::Slot(_)))).count()
    }
}

/// The registers that values may have: for vectors, and for predicates.
pub fn register_files(fixed: &Fixed) -> [Vec<Home>; 2] {
    [fixed.free.iter().map(|&number| Home::Reg(number)).collect(), PREDICATES.map(Home::Predicate).into()]
}

#[derive(Clone, Default)]
struct Value {
    register: Option<Home>,
    slot: Option<u32>,
    /// The positions of its uses to come, the next last.
    uses: SmallVec<[usize; 4]>,
}

struct Allocator<'a> {
    isa: Isa,
    body: &'a [Operation],
    values: Vec<Value>,
    /// For vectors and for predicates: the free registers, and the values that are in the others.
    free: [Vec<Home>; 2],
    held: [Vec<usize>; 2],
    free_slots: Vec<u32>,
    schedule: Schedule,
}

/// `None` if there are too few registers.
pub fn schedule(kernel: &Kernel, isa: Isa, fixed: &Fixed, extent: Extent) -> Option<Schedule> {
    let body = &body(kernel, isa, fixed, extent);
    let mut allocator = Allocator {
        isa,
        body,
        values: vec![Value::default(); body.len()],
        free: register_files(fixed).map(|file| file.into_iter().rev().collect()),
        held: Default::default(),
        free_slots: Vec::new(),
        schedule: Schedule { extent, steps: Vec::new(), ramps: None, registers: 0, slots: fixed.slots },
    };
    for (position, operation) in body.iter().enumerate().rev() {
        operation.values().for_each(|value| allocator.values[value].uses.push(position));
    }
    (0..body.len()).try_for_each(|position| allocator.run(position))?;
    Some(allocator.schedule)
}

impl Allocator<'_> {
    fn class(&self, value: usize) -> usize {
        self.isa.is_predicate(&self.body[value].node).into()
    }

    fn copy(&mut self, value: usize, to: Home, from: Home) {
        let node = Node::plain(Op::Copy, self.class(value) == 1, smallvec![from]);
        self.schedule.steps.push(Step { node, to: Some(to) });
    }

    /// Takes the register from the value that needs it last, and that is not an operand of `user`.
    fn evict(&mut self, class: usize, user: &Operation) -> Option<Home> {
        let others = self.held[class].iter().copied().filter(|&held| user.values().all(|kept| kept != held));
        let evicted = others.max_by_key(|&held| self.values[held].uses.last().copied())?;
        self.held[class].retain(|&held| held != evicted);
        let register = self.values[evicted].register.take()?;
        if self.values[evicted].slot.is_none() {
            let slot = self.free_slots.pop().unwrap_or(self.schedule.slots);
            self.schedule.slots = self.schedule.slots.max(slot + 1);
            self.values[evicted].slot = Some(slot);
            self.copy(evicted, Home::Slot(slot), register);
        }
        Some(register)
    }

    fn allocate(&mut self, value: usize, user: &Operation) -> Option<Home> {
        let class = self.class(value);
        let register = self.free[class].pop().or_else(|| self.evict(class, user))?;
        self.held[class].push(value);
        self.schedule.registers = self.schedule.registers.max(self.held[0].len());
        self.values[value].register = Some(register);
        Some(register)
    }

    /// Frees the registers of the operands that die, and gives their slots.
    fn release(&mut self, user: &Operation) -> SmallVec<[u32; 3]> {
        let mut slots = SmallVec::new();
        for value in user.values() {
            self.values[value].uses.pop();
            if self.values[value].uses.is_empty() {
                let class = self.class(value);
                self.held[class].retain(|&held| held != value);
                self.free[class].extend(self.values[value].register.take());
                slots.extend(self.values[value].slot);
            }
        }
        slots
    }

    fn run(&mut self, position: usize) -> Option<()> {
        let operation = &self.body[position];
        let node = &operation.node;
        let in_memory = self.isa.for_node(node).memory_operand(node.op, node.lane);
        let mut places = SmallVec::new();
        for (index, &input) in node.args.iter().enumerate() {
            places.push(match input {
                Input::At(home) => home,
                Input::Value(value) => match (self.values[value].register, self.values[value].slot.map(Home::Slot)) {
                    (Some(register), _) => register,
                    (None, slot) if in_memory == Some(index) && self.class(value) == 0 => slot?,
                    (None, slot) => {
                        let register = self.allocate(value, operation)?;
                        self.copy(value, register, slot?);
                        register
                    }
                },
            });
        }
        let early = (!node.op.overwrites_early()).then(|| self.release(operation));
        let to = if operation.makes_value() { Some(self.allocate(position, operation)?) } else { None };
        // An eviction for the result is stored before the instruction, so it must not take an operand's slot.
        let slots = early.unwrap_or_else(|| self.release(operation));
        self.free_slots.extend(slots);
        self.schedule.steps.push(Step { node: node.with(places), to: to.or(operation.variable.map(Home::Reg)) });
        Some(())
    }
}
