//! The scan of one block's instructions.

use smallvec::SmallVec;

use super::liveness::{Liveness, ValueSet, for_each_use, phi_inputs};
use super::moves::{self, Move};
use super::{Allocation, FIRST_FLOAT, Instruction, Place, REGISTERS, Register, Step, members};
use crate::abi::frame;
use crate::analysis::Cfg;
use crate::compiled::Bailout;
use crate::ir::{Block, Graph, Op, Table, Type, Value};
use crate::lower::{Clobbers, Needs, Use, needs};
use crate::masm::Reg;
use crate::pipeline::Unit;

/// The word below `fp` is [`frame::DIVERTED_RETURN`].
const FIRST_SLOT: u16 = 2;
const NO_REGISTER: u8 = u8::MAX;

/// What the registers hold. A live value that is in none is in its slot.
#[derive(Clone)]
pub(super) struct Holdings {
    pub values: [Value; REGISTERS],
    pub occupied: u64,
    /// The registers whose values are in their slots too.
    pub stored: u64,
}

impl Holdings {
    pub const EMPTY: Holdings = Holdings { values: [Value::NONE; REGISTERS], occupied: 0, stored: 0 };

    pub fn find(&self, value: Value) -> Option<Register> {
        members(self.occupied).find(|&register| self.values[register] == value)
    }

    pub fn is_stored(&self, value: Value) -> bool {
        self.find(value).is_none_or(|register| self.stored >> register & 1 != 0)
    }

    pub fn put(&mut self, register: Register, value: Value, stored: bool) {
        self.values[register] = value;
        self.occupied |= 1 << register;
        self.stored = self.stored & !(1 << register) | u64::from(stored) << register;
    }

    pub fn clear(&mut self, register: Register) {
        self.values[register] = Value::NONE;
        self.occupied &= !(1 << register);
        self.stored &= !(1 << register);
    }
}

pub(super) struct Scan<'a> {
    unit: &'a Unit<'a>,
    pub graph: &'a Graph,
    pub cfg: &'a Cfg,
    pub liveness: &'a Liveness,
    /// The allocatable registers of each class, in order of preference.
    pub classes: [Vec<Register>; 2],
    pub now: Holdings,
    pub at_start: Table<Block, Option<Box<Holdings>>>,
    pub at_end: Table<Block, Option<Box<Holdings>>>,
    pub live: ValueSet,
    /// The position of each live value's last use in this block, or `u32::MAX` if it outlives the block.
    last_use: Table<Value, u32>,
    /// The register that a value last had, or is wanted in.
    preferred: Table<Value, u8>,
    /// A phi to which the value flows.
    feeds: Table<Value, Value>,
    slots: Table<Value, u16>,
    /// For each slot, the last position at which it is in use.
    slot_ends: Vec<u32>,
    spare_slot: Option<u16>,
    outgoing_words: u32,
    block: Block,
    position: u32,
    /// The registers that the current instruction has taken.
    pinned: u64,
    pub steps: Table<Block, Vec<Step>>,
}

pub fn run(unit: &Unit) -> Result<Allocation, Bailout> {
    let (graph, registers) = (&unit.graph, unit.target.registers());
    let cfg = Cfg::of(graph);
    let liveness = Liveness::of(graph, &cfg);
    let mut steps = Table::default();
    graph.blocks.keys().for_each(|_| _ = steps.push(Vec::new()));
    let mut scan = Scan {
        unit,
        graph,
        cfg: &cfg,
        liveness: &liveness,
        classes: [
            registers.allocatable.iter().map(|register| register.0.into()).collect(),
            registers.float_allocatable.iter().map(|register| FIRST_FLOAT + Register::from(register.0)).collect(),
        ],
        now: Holdings::EMPTY,
        at_start: graph.blocks.side(None),
        at_end: graph.blocks.side(None),
        live: ValueSet::new(graph),
        last_use: graph.nodes.side(0),
        preferred: graph.nodes.side(NO_REGISTER),
        feeds: graph.nodes.side(Value::NONE),
        slots: graph.nodes.side(0),
        slot_ends: Vec::new(),
        spare_slot: None,
        outgoing_words: 0,
        block: Block::NONE,
        position: 0,
        pinned: 0,
        steps,
    };
    scan.find_preferences();
    cfg.order.iter().for_each(|&block| scan.block(block));
    let phis = scan.connect_blocks();
    let words = scan.slot_ends.len() as u32 + scan.outgoing_words;
    let frame_bytes = (8 * (words + u32::from(FIRST_SLOT) - 1)).next_multiple_of(16);
    if frame_bytes > frame::UNCHECKED {
        return Err(Bailout("frame too large"));
    }
    let steps = scan.steps;
    Ok(Allocation { cfg, steps, phis, frame_bytes, uses_stack: words > 0 })
}

impl Scan<'_> {
    fn needs(&self, value: Value) -> Needs {
        needs(self.unit, value)
    }

    fn find_preferences(&mut self) {
        let (graph, cfg) = (self.graph, self.cfg);
        let mut weights = graph.nodes.side(0.0);
        for &block in &cfg.order {
            phi_inputs(graph, block).for_each(|(phi, input)| self.feeds[input] = phi);
            for value in
                graph.contents(block).filter(|&v| graph[v].op.clobbers_registers() || graph[v].op == Op::Return)
            {
                for (&arg, wanted) in graph[value].args.iter().zip(self.needs(value).uses) {
                    if let Use::Fixed(place) = wanted
                        && let Some(register) = place.register()
                        && cfg.frequency[block] > weights[arg]
                    {
                        (self.preferred[arg], weights[arg]) = (register as u8, cfg.frequency[block]);
                    }
                }
            }
        }
    }

    fn block(&mut self, block: Block) {
        let graph = self.graph;
        (self.block, self.position, self.pinned) = (block, self.liveness.spans[block].0, 0);
        self.live.reset(&self.liveness.live_in[block]);
        self.begin_block(block);
        graph[block].phis.iter().for_each(|&phi| _ = self.live.insert(phi));

        let nodes = || graph.contents(block).skip(graph[block].phis.len());
        for (node, position) in nodes().zip(self.position + 1..) {
            self.last_use[node] = position;
            for_each_use(graph, node, |value| self.last_use[value] = position);
        }
        self.liveness.live_out(graph, block).for_each(|value| self.last_use[value] = u32::MAX);
        for node in nodes() {
            self.position += 1;
            self.pinned = 0;
            self.instruction(node);
        }
        self.at_end[block] = Some(Box::new(self.now.clone()));
    }

    pub fn class_of(&self, value: Value) -> usize {
        self.graph[value].ty.is_float().into()
    }

    pub fn slot(&mut self, value: Value) -> Place {
        if self.slots[value] == 0 {
            let (start, end) = self.liveness.extents[value];
            let index = self.slot_ends.iter().position(|&busy_until| busy_until < start).unwrap_or_else(|| {
                self.slot_ends.push(0);
                self.slot_ends.len() - 1
            });
            self.slot_ends[index] = end;
            self.slots[value] = FIRST_SLOT + index as u16;
        }
        Place::Slot(self.slots[value])
    }

    pub fn place_in(&mut self, holdings: &Holdings, value: Value) -> Place {
        if self.graph[value].op.is_constant() {
            return Place::Constant(value);
        }
        holdings.find(value).map_or_else(|| self.slot(value), Place::of)
    }

    fn place(&mut self, value: Value) -> Place {
        if self.graph[value].op.is_constant() {
            return Place::Constant(value);
        }
        self.now.find(value).map_or_else(|| self.slot(value), Place::of)
    }

    fn emit_move(&mut self, to: Place, from: Place, value: Value) {
        self.steps[self.block].push(Step::Move { to, from, ty: self.graph[value].ty });
    }

    /// Adds moves that seem to happen at once. The registers in `busy` are not free to break cycles.
    pub fn emit_moves(&mut self, block: Block, moves: Vec<Move>, busy: u64) {
        let (classes, slot_ends, spare_slot) = (&self.classes, &mut self.slot_ends, &mut self.spare_slot);
        moves::sequence(moves, &mut self.steps[block], |ty| {
            let free = classes[usize::from(ty.is_float())].iter().find(|&&register| busy >> register & 1 == 0);
            free.map(|&register| Place::of(register)).unwrap_or_else(|| {
                Place::Slot(*spare_slot.get_or_insert_with(|| {
                    slot_ends.push(u32::MAX);
                    FIRST_SLOT + slot_ends.len() as u16 - 1
                }))
            })
        });
    }

    fn store(&mut self, register: Register) {
        if self.now.stored >> register & 1 == 0 {
            let value = self.now.values[register];
            let slot = self.slot(value);
            self.emit_move(slot, Place::of(register), value);
            self.now.stored |= 1 << register;
        }
    }

    fn evict(&mut self, register: Register) {
        self.store(register);
        self.now.clear(register);
    }

    /// How far off the value's next use is, going round the current loop if need be.
    fn next_use(&self, value: Value) -> u32 {
        let liveness = self.liveness;
        let first_in = |start, end| liveness.uses_in(value, start, end).first().map(|at| at.0);
        let Some(of) = self.cfg.loop_of[self.block].map(|index| &self.cfg.loops[index]) else {
            return first_in(self.position, u32::MAX).unwrap_or(u32::MAX);
        };
        let (start, end) = self.loop_span(of);
        let repeats = self.cfg.is_invariant(self.graph, of, value);
        first_in(self.position, end)
            .or_else(|| first_in(start, end).filter(|_| repeats).map(|at| end + (at - start)))
            .or_else(|| first_in(end, u32::MAX).map(|at| at + u32::MAX / 2))
            .unwrap_or(u32::MAX)
    }

    pub fn loop_span(&self, of: &crate::analysis::Loop) -> (u32, u32) {
        (self.liveness.spans[of.header].0, self.liveness.spans[self.cfg.order[of.span.end - 1]].1)
    }

    /// The registers in which the value would save a move, best first.
    pub fn wishes(&self, value: Value) -> impl Iterator<Item = Register> {
        let phis = std::iter::successors(Some(value), |&value| Some(self.feeds[value]).filter(|phi| phi.is_some()));
        let chain: SmallVec<[Value; 4]> = phis.take(4).collect();
        let wished = chain.into_iter().rev().map(|value| self.preferred[value]);
        wished.filter(|&register| register != NO_REGISTER).map(Register::from)
    }

    /// A register that is not in use, if there is one. It leaves alone those that the loop's next trip will want.
    pub fn free_register(&self, class: usize, wishes: impl IntoIterator<Item = Register>) -> Option<Register> {
        let taken = self.now.occupied | self.pinned;
        let header =
            self.cfg.loop_of[self.block].and_then(|index| self.at_start[self.cfg.loops[index].header].as_ref());
        let wanted = taken | header.map_or(0, |holdings| holdings.occupied);
        let first = |taken: u64| self.classes[class].iter().copied().find(|&register| taken >> register & 1 == 0);
        let fits = |&register: &Register| taken >> register & 1 == 0 && usize::from(register >= FIRST_FLOAT) == class;
        wishes.into_iter().find(fits).or_else(|| first(wanted)).or_else(|| first(taken))
    }

    /// Takes a register for the current instruction, evicting the value that is needed last if none is free.
    fn take_register(&mut self, class: usize, wishes: SmallVec<[Register; 6]>) -> Register {
        let register = self.free_register(class, wishes).unwrap_or_else(|| {
            let candidates = self.classes[class].iter().copied().filter(|&register| self.pinned >> register & 1 == 0);
            let cost =
                |&register: &Register| (self.next_use(self.now.values[register]), self.now.stored >> register & 1);
            let victim = candidates.max_by_key(cost).expect("no instruction needs every register");
            self.evict(victim);
            victim
        });
        self.pinned |= 1 << register;
        register
    }

    pub fn hold(&mut self, register: Register, value: Value, stored: bool) {
        self.now.put(register, value, stored);
        self.preferred[value] = register as u8;
        let phi = self.feeds[value];
        if phi.is_some() && self.preferred[phi] == NO_REGISTER {
            self.preferred[phi] = register as u8;
        }
    }

    fn load(&mut self, value: Value) -> Place {
        let from = self.place(value);
        if from.register().is_some() {
            return from;
        }
        let is_constant = matches!(from, Place::Constant(_));
        let wishes = if is_constant { SmallVec::new() } else { self.wishes(value).collect() };
        let register = self.take_register(self.class_of(value), wishes);
        self.emit_move(Place::of(register), from, value);
        if !is_constant {
            self.hold(register, value, true);
        }
        Place::of(register)
    }

    fn release(&mut self, value: Value) {
        if self.last_use[value] == self.position
            && self.live.remove(value)
            && let Some(register) = self.now.find(value)
        {
            self.now.clear(register);
        }
    }

    fn instruction(&mut self, value: Value) {
        let (graph, needs) = (self.graph, self.needs(value));
        let node = &graph[value];
        self.outgoing_words = self.outgoing_words.max(needs.stack_words);
        let (state, references, temps) = Default::default();
        let mut step = Instruction { value, args: SmallVec::new(), result: None, temps, state, references };
        if needs.clobbers == Clobbers::All {
            self.pass_arguments(&needs, &mut step);
        } else {
            self.load_operands(&needs, &mut step);
        }
        if node.state.is_some() {
            self.describe(&mut step);
        }
        for_each_use(graph, value, |used| self.release(used));
        if node.ty != Type::Void {
            self.define(&needs, &mut step);
            self.release(value);
        }
        self.steps[self.block].push(Step::Node(step));
    }

    /// Stores what outlives a call, and moves its arguments into place.
    fn pass_arguments(&mut self, needs: &Needs, step: &mut Instruction) {
        let (graph, call) = (self.graph, step.value);
        let mut needed = 0;
        graph.for_each_state_use(call, |value| needed |= self.now.find(value).map_or(0, |register| 1u64 << register));
        for register in members(self.now.occupied) {
            if needed >> register & 1 != 0 || self.last_use[self.now.values[register]] > self.position {
                self.store(register);
            }
        }
        let (mut moves, mut busy) = (Vec::new(), self.now.occupied);
        for (&arg, &wanted) in graph[call].args.iter().zip(&needs.uses) {
            let from = self.place(arg);
            let to = if let Use::Fixed(to) = wanted { to } else { from };
            debug_assert!(wanted != Use::Register && (wanted != Use::Any || from.register().is_none()));
            busy |= to.register().map_or(0, |register| 1 << register);
            moves.push(Move { to, from, ty: graph[arg].ty });
            step.args.push(to);
        }
        self.emit_moves(self.block, moves, busy);
        // An argument that dies here and that no state names has no slot, and must not be in the stack map.
        for register in members(self.now.occupied & !self.now.stored) {
            self.live.remove(self.now.values[register]);
        }
        self.now = Holdings::EMPTY;
    }

    fn load_operands(&mut self, needs: &Needs, step: &mut Instruction) {
        let args = &self.graph[step.value].args;
        if needs.clobbers == Clobbers::Floats {
            members(self.now.occupied >> FIRST_FLOAT).for_each(|number| self.evict(FIRST_FLOAT + number));
        }
        let wanted = || args.iter().copied().zip(needs.uses.iter().copied());
        for (arg, _) in wanted().filter(|pair| pair.1 == Use::Register) {
            self.pinned |= self.now.find(arg).map_or(0, |register| 1 << register);
        }
        for (arg, wanted) in wanted() {
            let is_worth_loading = |scan: &Self| {
                !scan.graph[arg].op.is_constant()
                    && scan.last_use[arg] > scan.position
                    && needs.temps == 0
                    && needs.clobbers == Clobbers::Nothing
                    && scan.next_use_after(arg).is_some()
                    && scan.free_register(scan.class_of(arg), []).is_some()
            };
            let loads = wanted == Use::Register || wanted == Use::Any && is_worth_loading(self);
            step.args.push(if loads { self.load(arg) } else { Place::Constant(arg) });
        }
        for _ in 0..needs.temps {
            step.temps.push(Reg(self.take_register(0, SmallVec::new()) as u8));
        }
        if needs.result_is_apart {
            let wishes = self.wishes(step.value).collect();
            step.result = Some(Place::of(self.take_register(self.class_of(step.value), wishes)));
        }
        for (index, (arg, _)) in wanted().enumerate().filter(|(_, pair)| pair.1 == Use::Any) {
            step.args[index] = self.place(arg);
        }
    }

    /// The position of the value's next use in this block, after the current instruction.
    fn next_use_after(&self, value: Value) -> Option<u32> {
        self.liveness.uses_in(value, self.position + 1, self.liveness.spans[self.block].1).first().map(|at| at.0)
    }

    fn describe(&mut self, step: &mut Instruction) {
        let graph = self.graph;
        graph.for_each_state_use(step.value, |value| step.state.push(self.place(value)));
        for index in 0..self.live.values().len() {
            let value = self.live.values()[index];
            if graph[value].ty == Type::Ref {
                step.references.extend(self.now.find(value).map(Place::of));
                if self.now.is_stored(value) {
                    step.references.push(self.slot(value));
                }
            }
        }
    }

    fn define(&mut self, needs: &Needs, step: &mut Instruction) {
        let value = step.value;
        self.live.insert(value);
        let place = step.result.or(needs.result).unwrap_or_else(|| {
            // The operands are read before the result is written, so it may take any of their registers.
            self.pinned = step.temps.iter().fold(0, |set, temp| set | 1 << temp.0);
            let operands = step.args.iter().take(2).filter_map(|place| place.register());
            let wishes = match self.feeds[value].is_some() {
                true => self.wishes(value).chain(operands).collect(),
                false => self.wishes(value).filter(|_| self.dies_soon(value)).chain(operands).collect(),
            };
            Place::of(self.take_register(self.class_of(value), wishes))
        });
        match place.register() {
            Some(register) => {
                self.hold(register, value, false);
                step.result = Some(place);
            }
            None => {
                let slot = self.slot(value);
                step.result = Some(slot);
                step.args.push(place);
            }
        }
    }

    /// Whether the register in which a call wants the value is worth having now.
    fn dies_soon(&self, value: Value) -> bool {
        self.liveness.uses[value].len() <= 2 || self.last_use[value] != u32::MAX
    }
}
