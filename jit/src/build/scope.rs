//! One method being parsed: its abstract frame, and the frame states made from it.

use std::rc::Rc;

use smallvec::SmallVec;
use vela_classfile::Kind;
use vela_classfile::bytecode::decode;
use vela_classfile::flow::Flow;

use super::Builder;
use super::control::{Join, Path};
use super::order::BlockOrder;
use crate::ir::{Block, FrameState, Op, Resume, State, Type, Value};
use crate::runtime::{MethodInfo, Reason, Trap};

/// The second slot of a long or double is [`Value::NONE`].
#[derive(Clone, Default)]
pub struct Frame {
    pub locals: Vec<Value>,
    pub stack: Vec<Value>,
    pub locks: Vec<Value>,
}

impl Frame {
    pub fn slots(&self) -> impl Iterator<Item = Value> {
        self.locals.iter().chain(&self.stack).chain(&self.locks).copied()
    }

    pub fn slots_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.locals.iter_mut().chain(&mut self.stack).chain(&mut self.locks)
    }
}

/// A block with no terminator yet, on its way to a step that is still to be parsed.
pub struct Arrival {
    pub block: Block,
    pub frame: Frame,
    pub frequency: f32,
}

/// The header of a loop that is being parsed, with its phis in the frame.
pub struct Header {
    pub block: Block,
    pub frame: Frame,
}

pub struct Scope<'a> {
    pub info: Rc<MethodInfo<'a>>,
    pub flow: &'a Flow<'a>,
    pub order: Rc<BlockOrder>,
    pub frame: Frame,
    pub step: usize,
    pub bci: u32,
    pub entry_frequency: f32,
    /// The phis of this block and older ones may be in the callers' frames too.
    pub entry_block: Block,
    pub arrivals: Vec<Vec<Arrival>>,
    pub headers: Vec<Option<Header>>,
    pub returns: Join,
    pub wrote_final: bool,
    /// The receiver, as long as all the final fields written were its own.
    pub constructed: Option<Value>,
    /// What the current instruction has popped, topmost first.
    popped: SmallVec<[Value; 8]>,
    /// The states made at the current instruction, by [`Resume`].
    states: [State; 2],
}

impl<'a> Scope<'a> {
    pub fn new(info: Rc<MethodInfo<'a>>, flow: &'a Flow<'a>, order: Rc<BlockOrder>, frame: Frame, entry: Path) -> Self {
        Scope {
            arrivals: order.steps.iter().map(|_| Vec::new()).collect(),
            headers: order.steps.iter().map(|_| None).collect(),
            bci: flow.blocks[order.steps[0].block].start,
            constructed: frame.locals.first().copied().filter(|first| first.is_some()),
            info,
            flow,
            order,
            frame,
            step: 0,
            entry_frequency: entry.1,
            entry_block: entry.0,
            returns: Join::default(),
            wrote_final: false,
            popped: SmallVec::new(),
            states: [State::NONE; 2],
        }
    }

    /// Moves to an instruction, or notes that the frame has changed within one.
    pub fn move_to(&mut self, bci: u32) {
        (self.bci, self.states) = (bci, [State::NONE; 2]);
        self.popped.clear();
    }

    /// Whether an exception at the current instruction concerns this frame.
    pub fn catches(&self) -> bool {
        self.info.is_synchronized || !self.flow.blocks[self.flow.block_at(self.bci)].handlers.is_empty()
    }
}

impl<'a> Builder<'a> {
    pub(super) fn scope(&self) -> &Scope<'a> {
        self.scopes.last().expect("a method is being parsed")
    }

    pub(super) fn scope_mut(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("a method is being parsed")
    }

    pub(super) fn push(&mut self, value: Value) {
        let is_double = self.ty(value).is_double_slot();
        let stack = &mut self.scope_mut().frame.stack;
        stack.push(value);
        stack.extend(is_double.then_some(Value::NONE));
    }

    pub(super) fn pop_slot(&mut self) -> Value {
        let scope = self.scope_mut();
        let value = scope.frame.stack.pop().expect("verified code pops what it pushed");
        scope.popped.push(value);
        value
    }

    pub(super) fn pop(&mut self, kind: Kind) -> Value {
        if kind.slots() == 2 {
            self.pop_slot();
        }
        self.pop_slot()
    }

    /// The frames of the first `depth` scopes. An instruction pops all its operands before it asks for a state.
    pub(super) fn state_of(&mut self, depth: usize, resume: Resume) -> State {
        let Some(index) = depth.checked_sub(1) else { return State::NONE };
        if self.scopes[index].states[resume as usize].is_some() {
            return self.scopes[index].states[resume as usize];
        }
        let caller = self.state_of(index, Resume::During);
        let scope = &mut self.scopes[index];
        let Frame { locals, stack, locks } = &scope.frame;
        let live = scope.flow.live_at(scope.bci);
        let operands = if resume == Resume::Before { &scope.popped[..] } else { &[] };
        let mut values = Vec::with_capacity(locals.len() + stack.len() + operands.len() + locks.len());
        values
            .extend(locals.iter().enumerate().map(|(at, &value)| if live.contains(at) { value } else { Value::NONE }));
        values.extend(stack.iter().chain(operands.iter().rev()).chain(locks));
        let state = self.e.graph.states.push(FrameState {
            caller,
            method: scope.info.id,
            bci: scope.bci,
            resume,
            locals: locals.len() as u16,
            stack: (stack.len() + operands.len()) as u16,
            values,
            synchronized: scope.info.is_synchronized,
            catches: scope.catches(),
            objects: Vec::new(),
        });
        scope.states[resume as usize] = state;
        state
    }

    pub(super) fn state(&mut self, resume: Resume) -> State {
        self.state_of(self.scopes.len(), resume)
    }

    pub(super) fn append_with_state(&mut self, op: Op, ty: Type, args: &[Value], resume: Resume) -> Value {
        let value = self.e.append(op, ty, args);
        self.e.graph[value].state = self.state(resume);
        value
    }

    /// Runs `build` with the frame as it will be once the current instruction has pushed any `result`.
    pub(super) fn after_instruction(&mut self, result: Option<Value>, build: impl FnOnce(&mut Self) -> Value) {
        let scope = self.scope_mut();
        let (bci, depth, popped) = (scope.bci, scope.frame.stack.len(), scope.popped.clone());
        scope.frame.stack.extend(result);
        scope.move_to(bci + decode(scope.flow.code.bytes, bci).1);
        build(self);
        let scope = self.scope_mut();
        scope.frame.stack.truncate(depth);
        scope.move_to(bci);
        scope.popped = popped;
    }

    pub(super) fn trap(&self, reason: Reason) -> Trap {
        Trap { reason, bci: self.scope().bci as u16 }
    }

    /// Whether the current instruction may still speculate against `reason`.
    pub(super) fn may_assume(&self, reason: Reason) -> bool {
        !self.runtime.has_trapped(self.scope().info.id, self.trap(reason))
    }
}
