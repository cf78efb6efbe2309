//! Control flow: parsing a method's blocks in order, merging frames, loops and returns.

use std::rc::Rc;

use smallvec::SmallVec;
use vela_classfile::Kind;
use vela_classfile::bytecode::{Instruction, decode};

use super::Builder;
use super::order::BlockOrder;
use super::scope::{Arrival, Frame, Header, Scope};
use crate::ir::{Block, Cond, Fence, Op, RefType, Resume, Type, Value};
use crate::opt::fold::{Decision, decide};
use crate::opt::values::stored_form;
use crate::runtime::MethodInfo;

/// The chance given to what is not expected to happen.
pub const RARE: f32 = 0.0005;
/// A block that has no terminator yet, and how often it runs.
#[derive(Clone, Copy)]
pub struct Path(pub Block, pub f32);

/// Paths that will meet, each with a value or [`Value::NONE`].
#[derive(Default)]
pub struct Join(pub SmallVec<[(Path, Value); 2]>);

impl<'a> Builder<'a> {
    /// Leaves the current block, to go on with it later.
    pub(super) fn suspend(&mut self) -> Path {
        Path(std::mem::replace(&mut self.e.block, Block::NONE), self.frequency)
    }

    /// Goes on with a path, and returns whether it can be reached.
    pub(super) fn resume(&mut self, path: Path) -> bool {
        Path(self.e.block, self.frequency) = path;
        self.is_reachable()
    }

    /// Goes on where the test holds, and returns the path where it fails. Either may be unreachable.
    pub(super) fn fork(&mut self, cond: Cond, a: Value, b: Value, chance: f32) -> Path {
        if !self.is_reachable() {
            return self.suspend();
        }
        match decide(&mut self.e, cond, a, b) {
            Decision::Known(true) => Path(Block::NONE, 0.0),
            Decision::Known(false) => self.suspend(),
            Decision::Test(cond, a, b) => {
                let (yes, no) = (self.e.graph.new_block(), self.e.graph.new_block());
                let chance = chance.clamp(RARE, 1.0 - RARE);
                self.e.graph.branch(self.e.block, cond, [a, b], [yes, no], chance);
                self.e.enter(no);
                self.e.enter(yes);
                let otherwise = Path(no, self.frequency * (1.0 - chance));
                self.frequency *= chance;
                otherwise
            }
        }
    }

    /// Adds the current path to a join.
    pub(super) fn arrive(&mut self, join: &mut Join, value: Value) {
        if self.is_reachable() {
            join.0.push((self.suspend(), value));
        }
    }

    /// Goes on where the paths meet. Returns their value, or `None` if there is no path.
    pub(super) fn join(&mut self, join: Join) -> Option<Value> {
        let (paths, values): (SmallVec<[Path; 4]>, SmallVec<[Value; 4]>) = join.0.into_iter().unzip();
        self.meet(&paths).then(|| self.merge_values(&values))
    }

    fn meet(&mut self, paths: &[Path]) -> bool {
        match *paths {
            [] => self.resume(Path(Block::NONE, 0.0)),
            [only] => self.resume(only),
            _ => {
                let block = self.e.graph.new_block();
                paths.iter().for_each(|path| self.e.graph.goto(path.0, block));
                self.e.enter(block);
                self.merges.insert(block, paths.into());
                self.resume(Path(block, paths.iter().map(|path| path.1).sum()))
            }
        }
    }

    /// One value for each predecessor of the current block becomes one value here.
    fn merge_values(&mut self, values: &[Value]) -> Value {
        if values.iter().all(|&value| value == values[0]) {
            return values[0];
        }
        if !values.iter().all(|&value| value.is_some() && self.ty(value) == self.ty(values[0])) {
            return Value::NONE;
        }
        let block = self.e.block;
        let phi = self.e.graph.add_phi(block, self.ty(values[0]), values);
        if self.ty(phi) == Type::Ref {
            values.iter().for_each(|&value| self.e.expose(value));
            let mut known = None;
            let mut may_be_null = false;
            for (index, &value) in values.iter().enumerate() {
                self.e.block = self.e.graph[block].preds[index];
                let own = self.e.ref_type(value);
                may_be_null |= !own.non_null;
                if self.e.graph.as_constant(value).is_none() {
                    known = Some(known.map_or(own, |known| self.common_type(known, own)));
                }
            }
            self.e.block = block;
            self.e.graph[phi].known = RefType { non_null: !may_be_null, ..known.unwrap_or_default() };
        }
        phi
    }

    fn common_type(&self, a: RefType, b: RefType) -> RefType {
        let covers = |wide, narrow| self.runtime.is_subtype(narrow, wide).then_some(wide);
        let class = a.class.zip(b.class).and_then(|(a, b)| covers(a, b).or_else(|| covers(b, a)));
        RefType { class, exact: a.exact && b.exact && a.class == b.class, non_null: false }
    }

    /// Parses a method from its start. Returns its result, or `None` if it never returns.
    pub(super) fn parse_call(
        &mut self,
        info: Rc<MethodInfo<'a>>,
        order: Rc<BlockOrder>,
        args: &[Value],
    ) -> Option<Value> {
        let flow = self.runtime.flow(info.id);
        let mut frame = Frame::default();
        for &argument in args {
            frame.locals.push(argument);
            frame.locals.extend(self.ty(argument).is_double_slot().then_some(Value::NONE));
        }
        frame.locals.resize(flow.code.max_locals.into(), Value::NONE);
        let lock = info.is_synchronized.then(|| if info.is_static { self.mirror(info.holder) } else { args[0] });
        frame.locks.extend(lock);
        self.scopes.push(Scope::new(info, flow, order, frame, Path(self.e.block, self.frequency)));
        if self.scopes.len() == 1 {
            args.iter().for_each(|&arg| _ = self.boxed(arg));
        }
        if let Some(lock) = lock {
            self.append_with_state(Op::Lock, Type::Void, &[lock], Resume::Before);
        }
        self.parse_scope()
    }

    /// Parses the innermost scope from its first step, and pops it.
    pub(super) fn parse_scope(&mut self) -> Option<Value> {
        let order = self.scope().order.clone();
        let (Path(block, frequency), frame) = (self.suspend(), std::mem::take(&mut self.scope_mut().frame));
        self.scope_mut().arrivals[0].push(Arrival { block, frame, frequency });
        for (number, step) in order.steps.iter().enumerate() {
            if !self.begin_step(number) || step.walk.as_ref().is_some_and(|walk| !self.peel(walk)) {
                continue;
            }
            if let Some(writes) = &step.loop_writes {
                self.begin_loop(writes);
            }
            self.parse_step();
        }
        let scope = self.scopes.pop().expect("the scope was pushed");
        scope.headers.iter().flatten().for_each(|header| self.drop_unused_loop(header.block));
        self.failure.is_none().then(|| self.join(scope.returns))?
    }

    pub(super) fn parse_step(&mut self) {
        let scope = self.scope();
        let (flow, block) = (scope.flow, scope.order.steps[scope.step].block);
        for (bci, instruction) in flow.instructions(block) {
            self.scope_mut().move_to(bci);
            self.stress();
            self.instruction(instruction);
            if !self.is_reachable() {
                break;
            }
        }
        self.jump(flow.blocks[block].end);
    }

    /// Merges the frames that arrive at a step. Returns whether there are any.
    pub(super) fn begin_step(&mut self, number: usize) -> bool {
        self.check_size();
        if self.failure.is_some() {
            return false;
        }
        let scope = self.scope_mut();
        let mut arrivals = std::mem::take(&mut scope.arrivals[number]);
        let (flow, block) = (scope.flow, scope.order.steps[number].block);
        scope.step = number;
        scope.move_to(flow.blocks[block].start);
        let paths: SmallVec<[Path; 4]> =
            arrivals.iter().map(|arrival| Path(arrival.block, arrival.frequency)).collect();
        if !self.meet(&paths) {
            return false;
        }
        let mut frame = std::mem::take(&mut arrivals[0].frame);
        if arrivals[1..].iter().any(|other| other.frame.locks.len() != frame.locks.len()) {
            self.fail("unbalanced monitors");
            return false;
        }
        let locals = frame.locals.len();
        let mut others: SmallVec<[_; 2]> = arrivals[1..].iter().map(|other| other.frame.slots()).collect();
        for (index, slot) in frame.slots_mut().enumerate() {
            let values: SmallVec<[Value; 4]> =
                [*slot].into_iter().chain(others.iter_mut().flat_map(|o| o.next())).collect();
            let is_live = index >= locals || flow.blocks[block].live_in.contains(index);
            *slot = if is_live { self.merge_values(&values) } else { Value::NONE };
        }
        self.scope_mut().frame = frame;
        self.anchor();
        true
    }

    fn begin_loop(&mut self, writes: &[bool]) {
        self.append_with_state(Op::LoopEntry, Type::Void, &[], Resume::Before);
        let header = self.e.graph.new_block();
        self.e.graph.goto(self.e.block, header);
        self.e.enter(header);
        self.e.expose_all();
        self.frequency = self.loop_frequency();
        let scope = self.scopes.last_mut().expect("a method is being parsed");
        let written = scope.frame.locals.iter_mut().zip(writes).filter(|pair| *pair.1).map(|pair| pair.0);
        for slot in written.chain(&mut scope.frame.stack).filter(|slot| slot.is_some()) {
            *slot = self.e.graph.add_phi(header, self.e.graph[*slot].ty, &[*slot]);
        }
        scope.headers[scope.step] = Some(Header { block: header, frame: scope.frame.clone() });
        scope.move_to(scope.bci);
        self.append_with_state(Op::Poll, Type::Void, &[], Resume::Before);
    }

    /// A loop that never repeats needs no poll.
    fn drop_unused_loop(&mut self, header: Block) {
        let graph = &mut self.e.graph;
        if let [preheader] = graph[header].preds[..] {
            let entry = graph[preheader].nodes.pop().expect("a preheader ends with the loop's entry");
            graph[entry].op = Op::Unreachable;
            graph[header].nodes.remove(0);
        }
    }

    /// Goes to an instruction of the current method.
    pub(super) fn jump(&mut self, bci: u32) {
        if !self.is_reachable() {
            return;
        }
        let scope = self.scope();
        let frame = scope.frame.clone();
        // Each path gets its own return, so that a caller's test of the result sees one phi.
        if let (Instruction::Return(kind), _) = decode(scope.flow.code.bytes, bci)
            && frame.locks.is_empty()
            && self.scopes.len() > 1
        {
            let from = scope.bci;
            self.scope_mut().move_to(bci);
            self.leave(kind);
            self.scope_mut().frame = frame;
            return self.scope_mut().move_to(from);
        }
        self.jump_in(self.scopes.len() - 1, bci, frame);
    }

    /// Goes to an instruction of any scope, with the given frame.
    pub(super) fn jump_in(&mut self, scope: usize, bci: u32, frame: Frame) {
        let Path(block, frequency) = self.suspend();
        let scope = &mut self.scopes[scope];
        let target = scope.order.target(scope.step, scope.flow.block_at(bci));
        let Some(header) = &scope.headers[target] else {
            return scope.arrivals[target].push(Arrival { block, frame, frequency });
        };
        if header.frame.locks != frame.locks {
            return self.fail("unbalanced monitors");
        }
        let graph = &mut self.e.graph;
        graph.goto(block, header.block);
        for (phi, value) in header.frame.slots().zip(frame.slots()) {
            if phi.is_some() && graph[phi].op == Op::Phi && graph[phi].block == header.block {
                graph[phi].args.push(value);
            }
        }
    }

    /// A return instruction.
    pub(super) fn leave(&mut self, kind: Option<Kind>) {
        let info = self.scope().info.clone();
        let result =
            kind.map(|kind| self.pop(kind)).map(|value| stored_form(&mut self.e, info.signature.result, value));
        if self.scope().frame.locks.len() != usize::from(info.is_synchronized) {
            return self.fail("unbalanced monitors");
        }
        let needs_object =
            self.scopes.len() == 1 && self.convention.is_none_or(|convention| convention.result.is_none());
        let result = result.map(|value| if needs_object { self.boxed(value) } else { value });
        if self.scope().wrote_final {
            let constructed = self.scope().constructed;
            self.e.append(Op::Fence(Fence::StoreStore), Type::Void, constructed.as_slice());
        }
        if let [lock] = self.scope().frame.locks[..] {
            self.append_with_state(Op::Unlock, Type::Void, &[lock], Resume::Before);
        }
        if self.scopes.len() == 1 {
            match result {
                Some(value) => self.return_value(value),
                None => _ = self.stop(Op::Return, &[]),
            }
        } else {
            let path = self.suspend();
            self.scope_mut().returns.0.push((path, result.unwrap_or(Value::NONE)));
        }
    }
}
