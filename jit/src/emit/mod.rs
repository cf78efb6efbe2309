//! Turns an allocated graph into machine code, through the portable assembler.
//!
//! What rarely runs (deoptimization, and the slow paths of polls, allocation and locks) follows all blocks.

mod fusion;
mod layout;
mod memory;
mod scalar;
mod sites;

use smallvec::SmallVec;

use self::sites::Sites;
use crate::abi::{MethodHeader, RuntimeCall, frame};
use crate::compiled::Tables;
use crate::ir::{Block, Graph, Op, Table, Type, Value};
use crate::masm::{Callee, Code, FOperand, FReg, Label, Masm, Mem, Operand, Order, Precision, Reg, Width};
use crate::pipeline::{Request, Unit};
use crate::regalloc::{Allocation, Instruction, Place, Step};
use crate::runtime::Runtime;
use crate::snippets;
use crate::stubs::{NativeCall, Tail};
use crate::target::Cpu;

/// A runtime call that keeps every register, out of line.
struct SlowPath<'a> {
    entry: Label,
    /// Where it goes on, unless it deoptimizes.
    back: Option<Label>,
    call: RuntimeCall,
    args: SmallVec<[Operand; 2]>,
    step: &'a Instruction,
}

pub(crate) struct Emitter<'a> {
    pub m: &'a mut dyn Masm,
    pub graph: &'a Graph,
    runtime: &'a dyn Runtime,
    labels: Table<Block, Option<Label>>,
    /// The ints whose upper halves matter.
    is_index: Table<Value, bool>,
    uses: Table<Value, u32>,
    /// A load that is left to the comparison after it.
    fused: Option<(Value, Mem)>,
    has_frame: bool,
    slow_paths: Vec<SlowPath<'a>>,
    native_tails: Vec<(&'a NativeCall, Tail)>,
    sites: Sites,
}

pub fn run(unit: &Unit, request: Request, allocation: &Allocation) -> (Code, Tables) {
    let (graph, mut m) = (&unit.graph, unit.target.assembler());
    let layout = layout::Layout::of(graph, allocation);
    let mut labels = graph.blocks.side(None);
    layout.order.iter().for_each(|&block| labels[block] = Some(m.label()));
    allocation.cfg.order.iter().for_each(|&block| labels[block] = labels[layout.destination(block)]);

    let nodes = || allocation.cfg.order.iter().flat_map(|&block| graph.contents(block)).map(|value| &graph[value]);
    let mut is_index = graph.nodes.side(false);
    let widens = |op| {
        matches!(
            op,
            Op::Phi
                | Op::PlainIndex(_)
                | Op::Load(_)
                | Op::Store(_)
                | Op::Initialize(_)
                | Op::Switch(_)
                | Op::VectorLoop(_)
        )
    };
    nodes().filter(|node| widens(node.op)).flat_map(|node| &node.args).for_each(|&arg| is_index[arg] = true);
    let calls = nodes().any(|node| matches!(node.op, Op::Call | Op::Native(_)));
    let has_frame = request.osr_bci.is_some()
        || unit.target.cpu != Cpu::X64
        || allocation.uses_stack
        || nodes().any(|node| node.state.is_some() || node.op.clobbers_registers());

    let (runtime, slow_paths, sites) = (unit.runtime, Vec::new(), Sites::default());
    let uses = crate::opt::branches::count_uses(graph, &allocation.cfg.order);
    let mut emitter = Emitter {
        m: &mut *m,
        graph,
        runtime,
        labels,
        is_index,
        uses,
        fused: None,
        has_frame,
        slow_paths,
        native_tails: Vec::new(),
        sites,
    };
    // A method that calls none cannot recurse, so the zone below the stack limit has room for it.
    let overflow = (calls && request.osr_bci.is_none() && request.convention.is_none()).then(|| emitter.m.label());
    if let Some(overflow) = overflow {
        let sp = emitter.m.registers().sp;
        snippets::check_stack(emitter.m, sp, overflow);
    }
    if has_frame && request.osr_bci.is_none() {
        emitter.m.enter(allocation.frame_bytes);
    }
    for (index, &block) in layout.order.iter().enumerate() {
        if layout.is_loop_top[block] {
            emitter.m.align(32);
            emitter.m.buffer().remark("loop");
        }
        emitter.block(block, &allocation.steps[block], layout.order.get(index + 1).copied());
    }
    let end = emitter.m.here();
    emitter.m.buffer().remark("slow paths");
    emitter.slow_paths();
    if let Some(overflow) = overflow {
        emitter.m.bind(overflow);
        emitter.m.jump_to(Callee::Code(runtime.method_entry()));
    }
    let sites = emitter.sites;
    let code = m.finish();
    let tables = Tables { frame_bytes: allocation.frame_bytes, main_bytes: code.offset(end), ..sites.finish(&code) };
    (code, tables)
}

pub(crate) fn width(ty: Type) -> Width {
    if ty.bits() == 32 { Width::W32 } else { Width::W64 }
}

pub(crate) fn precision(ty: Type) -> Precision {
    if ty == Type::F32 { Precision::Single } else { Precision::Double }
}

impl Place {
    pub(crate) fn reg(self) -> Reg {
        let Place::Integer(register) = self else { unreachable!("{self:?} is not a general register") };
        register
    }

    pub(crate) fn freg(self) -> FReg {
        let Place::Float(register) = self else { unreachable!("{self:?} is not a floating-point register") };
        register
    }
}

impl Instruction {
    fn target(&self) -> Place {
        self.result.expect("the node has a result")
    }
}

impl<'a> Emitter<'a> {
    fn memory(&self, place: Place) -> Mem {
        match place {
            Place::Slot(words) => self.m.frame(-8 * i32::from(words)),
            Place::Outgoing(word) => Mem::at(self.m.registers().sp, 8 * i32::from(word)),
            Place::Incoming(word) => self.m.frame(frame::STACK_ARGUMENTS + 8 * i32::from(word)),
            _ => unreachable!("{place:?} is not in memory"),
        }
    }

    /// An integer, a reference, or the bits of a float that is not in a register.
    pub fn operand(&self, place: Place) -> Operand {
        match place {
            Place::Integer(register) => register.into(),
            Place::Constant(value) => match self.graph[value].op {
                Op::Const(bits) => bits.into(),
                Op::Object(root) => Mem::absolute(root.0).into(),
                op => unreachable!("{op:?} is not an operand"),
            },
            _ => self.memory(place).into(),
        }
    }

    pub fn float_operand(&self, place: Place) -> FOperand {
        match place {
            Place::Float(register) => register.into(),
            Place::Constant(value) => {
                let bits = self.graph.as_constant(value).expect("a float is not an object");
                FOperand::Bits(self.graph[value].ty.unsigned(bits))
            }
            _ => self.memory(place).into(),
        }
    }

    fn copy(&mut self, to: Place, from: Place, ty: Type) {
        match (to, from) {
            (Place::Integer(to), _) => self.m.mov(width(ty), to, self.operand(from)),
            (Place::Float(to), _) => self.m.fmov(precision(ty), to, self.float_operand(from)),
            (_, Place::Float(from)) => self.m.fstore(precision(ty), self.memory(to), from),
            _ => self.m.store(width(ty).size(), Order::Plain, self.memory(to), self.operand(from)),
        }
    }

    fn label(&self, block: Block) -> Label {
        self.labels[block].expect("every reachable block has a label")
    }

    fn block(&mut self, block: Block, steps: &'a [Step], next: Option<Block>) {
        self.m.bind(self.label(block));
        // The index of an access that stands for a null check, and where its fault leads.
        let mut faulting = None;
        let mut fault_range = None;
        let mut rest = steps.iter().enumerate();
        while let Some((index, step)) = rest.next() {
            if let Some((_, target)) = faulting.take_if(|(access, _)| *access == index) {
                fault_range = Some((self.m.here(), target));
            }
            match step {
                &Step::Move { to, from, ty } => self.copy(to, from, ty),
                Step::Node(step) if self.graph[step.value].op.is_terminator() => self.terminator(step, next),
                Step::Node(_) if self.update_in_place(&steps[index..]) => _ = rest.nth(1),
                Step::Node(step) => {
                    if let Some(address) = self.fused_load(step, steps.get(index + 1)) {
                        self.fused = Some((step.value, address));
                        continue;
                    }
                    match self.faulting_access(step, &steps[index + 1..]) {
                        Some(distance) => faulting = Some((index + 1 + distance, self.exit(step))),
                        None => self.node(step),
                    }
                }
            }
            self.fused = None;
            if let Some((start, target)) = fault_range.take() {
                self.sites.null_checks.push([start, self.m.here(), target]);
            }
        }
    }

    /// The label of a path that deoptimizes for a guard.
    fn exit(&mut self, step: &'a Instruction) -> Label {
        let entry = self.m.label();
        self.slow_paths.push(SlowPath {
            entry,
            back: None,
            call: RuntimeCall::Deoptimize,
            args: SmallVec::new(),
            step,
        });
        entry
    }

    fn terminator(&mut self, step: &'a Instruction, next: Option<Block>) {
        let node = &self.graph[step.value];
        let succs: SmallVec<[Label; 2]> = self.graph[node.block].succs.iter().map(|&succ| self.label(succ)).collect();
        let next = next.map(|next| self.label(next));
        let onward = match node.op {
            Op::Goto | Op::Unwind => succs[0],
            Op::If(cond) => {
                let likelier = usize::from(self.graph[node.block].chances[0] < 0.5);
                let falls = succs.iter().position(|&succ| Some(succ) == next).unwrap_or(1 - likelier);
                let stays = if falls == 0 { cond } else { cond.negate(self.graph[node.args[0]].ty) };
                self.branch_unless(stays, step, succs[1 - falls]);
                succs[falls]
            }
            Op::Switch(table) => {
                let labels: Vec<Label> =
                    self.graph.switches[table as usize].iter().map(|&n| succs[n as usize]).collect();
                return self.m.jump_table(step.args[0].reg(), &labels);
            }
            Op::Return => {
                if self.has_frame {
                    self.m.leave();
                }
                return self.m.ret();
            }
            Op::Deoptimize(_) => return self.saving_call(RuntimeCall::Deoptimize, &[], step),
            _ => return self.m.trap(),
        };
        if Some(onward) != next {
            self.m.jump(onward);
        }
    }

    fn node(&mut self, step: &'a Instruction) {
        let node = &self.graph[step.value];
        match node.op {
            Op::Param(_) => match step.args.first() {
                Some(&incoming) => self.copy(step.target(), incoming, node.ty),
                None => self.extend_result(step),
            },
            Op::Returned(_) => self.extend_result(step),
            Op::PartsEntry(method) => {
                let (to, sp, done) = (step.target().reg(), self.m.registers().sp, self.m.label());
                let entry = Mem::absolute(method.0).plus(std::mem::offset_of!(MethodHeader, parts_entry) as i32);
                self.m.mov32(to, 0);
                snippets::check_stack(self.m, sp, done);
                self.m.mov32(to, entry);
                self.m.bind(done);
            }
            Op::Exception | Op::KeepAlive | Op::Consume => {}
            Op::Hold => self.copy(step.target(), step.args[0], node.ty),
            Op::VectorLoop(number) => {
                let inputs: Vec<_> = step.args.iter().map(|&place| self.operand(place)).collect();
                self.graph.vector_loops[number as usize].emit(self.m, &inputs, &step.temps);
            }
            Op::Result(word) => self.copy(step.target(), Place::Outgoing(word.into()), node.ty),
            Op::Guard(cond, _) => {
                let failed = self.exit(step);
                self.branch_unless(cond, step, failed);
            }
            Op::PlainIndex(_) => {
                let (failed, length) = (self.exit(step), Mem::at(step.args[0].reg(), vela_gc::layout::LENGTH_OFFSET));
                self.m.branch64(crate::masm::Cond::Ge, step.args[1].reg(), length, failed);
            }

            Op::Poll => self.with_slow_path(RuntimeCall::Poll, &[], step, snippets::poll),
            op if op.clobbers_registers() => self.call(step),
            Op::Unary(_)
            | Op::Binary(_)
            | Op::Fma
            | Op::AddShifted(_)
            | Op::SubShifted(_)
            | Op::Compare(_)
            | Op::Select(_) => self.scalar(step),
            _ => self.access(step),
        }
    }

    /// Other code leaves the upper half of an int undefined.
    fn extend_result(&mut self, step: &Instruction) {
        if self.graph[step.value].ty == Type::I32 && self.is_index[step.value] {
            self.m.mov32(step.target().reg(), step.target().reg());
        }
    }

    fn call(&mut self, step: &Instruction) {
        let (node, registers) = (&self.graph[step.value], self.m.registers());
        let returned = match node.op {
            Op::Leaf(_) => {
                let address = self.graph.as_constant(node.args[0]).expect("a leaf's address is constant");
                let result = matches!(node.ty, Type::I32 | Type::I64).then_some(registers.result);
                self.m.call_c(Callee::Far(address as usize), result);
                return self.extend_result(step);
            }
            Op::Call => {
                self.m.call(snippets::method_entry(self.m));
                self.m.here()
            }
            Op::Native(number) => {
                let call = &*self.graph.native_calls[number as usize];
                let (returned, tail) = call.emit_in_line(self.m);
                self.native_tails.push((call, tail));
                returned
            }
            Op::CallByParts(_) => {
                self.m.call(Callee::Reg(registers.method));
                self.m.here()
            }
            Op::Runtime(call) => {
                let args: SmallVec<[Operand; 3]> = step.args.iter().map(|&arg| self.operand(arg)).collect();
                snippets::call_runtime(self.m, self.runtime.stub(call, false), &args)
            }
            _ => {
                self.m.lea(Width::W64, registers.result, self.memory(step.args[1]));
                let args = [self.operand(step.args[0]), (step.args.len() as i32 - 1).into(), registers.result.into()];
                snippets::call_runtime(self.m, self.runtime.stub(RuntimeCall::NewMultiArray, false), &args)
            }
        };
        let block = &self.graph[node.block];
        let lands = self.graph[block.terminator].op == Op::Unwind && block.nodes.last() == Some(&step.value);
        let pad = lands.then(|| self.label(block.succs[1]));
        self.sites.add(self.graph, step, returned, pad);
        self.extend_result(step);
    }

    /// Emits `quick`, which branches to its label if the runtime call must do the work instead.
    fn with_slow_path(
        &mut self,
        call: RuntimeCall,
        args: &[Operand],
        step: &'a Instruction,
        quick: impl FnOnce(&mut dyn Masm, Label),
    ) {
        let entry = self.m.label();
        quick(self.m, entry);
        let back = Some(self.m.here());
        self.slow_paths.push(SlowPath { entry, back, call, args: args.into(), step });
    }

    fn saving_call(&mut self, call: RuntimeCall, args: &[Operand], step: &Instruction) {
        let returned = snippets::call_saving(self.m, self.runtime.stub(call, true), args, step.result.map(Place::reg));
        self.sites.add(self.graph, step, returned, None);
    }

    fn slow_paths(&mut self) {
        self.native_tails.drain(..).for_each(|(call, tail)| call.emit_tail(self.m, tail));
        for SlowPath { entry, back, call, args, step } in std::mem::take(&mut self.slow_paths) {
            self.m.bind(entry);
            self.saving_call(call, &args, step);
            if let Some(back) = back {
                self.m.jump(back);
            }
        }
        // The last return address must lie within the code.
        self.m.trap();
    }
}
