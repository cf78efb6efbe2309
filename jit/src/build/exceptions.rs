//! Throwing, and the paths from a throw to the handlers of the methods being parsed.
//!
//! A call gets a landing pad only once an exception has had to reach one of those methods. Until then its site says
//! that the frame must be deoptimized for the interpreter to handle it.

use vela_classfile::bytecode::{self, Instruction};

use super::Builder;
use super::control::{Path, RARE};
use super::scope::Frame;
use crate::abi::{ClassId, RuntimeCall};
use crate::ir::{Cond, FrameState, Op, RefType, Resume, Type, Value};
use crate::runtime::{ClassUse, Reason, Trap};

impl Builder<'_> {
    /// Appends a call that may throw.
    pub(super) fn call_node(&mut self, op: Op, ty: Type, args: &[Value], resume: Resume) -> Value {
        let call = self.append_with_state(op, ty, args, resume);
        let trap = Trap { reason: Reason::Exception, bci: 0 };
        if self.scopes.iter().any(|scope| scope.catches() && self.runtime.has_trapped(scope.info.id, trap)) {
            let Path(block, frequency) = self.suspend();
            let (normal, pad) = (self.e.graph.new_block(), self.e.graph.new_block());
            self.e.graph.terminate(block, Op::Unwind, &[], &[(normal, 1.0 - RARE), (pad, RARE)]);
            self.e.enter(pad);
            self.frequency = frequency * RARE;
            let exception = self.e.append(Op::Exception, Type::Ref, &[]);
            self.e.graph[exception].known = RefType::NON_NULL;
            self.dispatch(exception);
            self.e.enter(normal);
            self.frequency = frequency;
        }
        call
    }

    /// Makes a runtime call that always throws.
    pub(super) fn throw_by(&mut self, call: RuntimeCall, args: &[Value]) {
        if let Some((scope, handler)) = self.runtime.thrown_by(call).and_then(|class| self.blind_handler(class)) {
            let frame = Frame { stack: vec![self.e.graph.null()], ..self.scopes[scope].frame.clone() };
            return self.jump_in(scope, handler, frame);
        }
        self.call_node(Op::Runtime(call), Type::Void, args, Resume::During);
        self.stop(Op::Unreachable, &[]);
    }

    /// The scope and bci of the handler for an exception of `class`, if it never looks at that, so that none need be made.
    fn blind_handler(&self, class: ClassId) -> Option<(usize, u32)> {
        for (index, scope) in self.scopes.iter().enumerate().rev() {
            for handler in scope.flow.code.handlers().filter(|handler| handler.covers(scope.bci)) {
                let caught = || self.runtime.class_at(scope.info.id, handler.catch_type, ClassUse::Test);
                if handler.catch_type == 0 || self.runtime.is_subtype(class, caught()?) {
                    let is_blind = match bytecode::decode(scope.flow.code.bytes, handler.target) {
                        (Instruction::Store(_, local), bytes) => {
                            !scope.flow.live_at(handler.target + bytes).contains(local as usize)
                        }
                        _ => false,
                    };
                    return is_blind.then_some((index, handler.target));
                }
            }
            if !scope.frame.locks.is_empty() {
                break;
            }
        }
        None
    }

    /// Takes an exception, not null, from the current instruction to its handler.
    pub(super) fn dispatch(&mut self, exception: Value) {
        for index in (0..self.scopes.len()).rev() {
            let scope = &self.scopes[index];
            let (info, flow, bci) = (scope.info.clone(), scope.flow, scope.bci);
            for handler in flow.code.handlers().filter(|handler| handler.covers(bci)) {
                let uncaught = match handler.catch_type {
                    0 => Path(crate::ir::Block::NONE, 0.0),
                    catch_type => {
                        let Some(class) = self.runtime.class_at(info.id, catch_type, ClassUse::Test) else {
                            return self.rethrow(exception, index + 1, true);
                        };
                        let (own, class) = (self.class_of(exception), self.e.graph.class(class));
                        self.fork(Cond::Subtype, own, class, 0.5)
                    }
                };
                if self.is_reachable() {
                    let frame = Frame { stack: vec![exception], ..self.scopes[index].frame.clone() };
                    self.jump_in(index, handler.target, frame);
                }
                if !self.resume(uncaught) {
                    return;
                }
            }
            match self.scopes[index].frame.locks[..] {
                [] => {}
                [lock] if info.is_synchronized => {
                    let unlock = self.e.append(Op::Unlock, Type::Void, &[lock]);
                    self.e.graph[unlock].state = self.state_of(index + 1, Resume::During);
                }
                _ => return self.fail("unbalanced monitors"),
            }
        }
        self.rethrow(exception, 1, false);
    }

    /// Throws from the first `depth` scopes: to their interpreted frames if they must `catch`, else to the caller.
    fn rethrow(&mut self, exception: Value, depth: usize, catches: bool) {
        let state = self.state_of(depth, Resume::During);
        let graph = &mut self.e.graph;
        let mut frame = FrameState { catches, ..graph.states[state].clone() };
        if !catches {
            frame.values.fill(Value::NONE);
        }
        let throw = graph.append(self.e.block, Op::Runtime(RuntimeCall::Throw), Type::Void, &[exception]);
        graph[throw].state = graph.states.push(frame);
        self.stop(Op::Unreachable, &[]);
    }
}
