//! Calls: finding their targets, and deciding which to inline.

use std::fmt::Write;
use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;
use vela_classfile::bytecode::InvokeKind;
use vela_classfile::{BasicType, Signature};

use super::Builder;
use super::control::Join;
use super::order::BlockOrder;
use crate::abi::{ClassId, MethodId, RuntimeCall};
use crate::ir::{Access, Alias, Cond, Op, RefType, Resume, Type, Value};
use crate::profile::watched_argument;
use crate::runtime::{CallDispatch, CallInfo, Inlining, Leaf, Linker, MethodInfo, Reason};
use crate::stubs::NativeCall;

/// Bytecode sizes up to which a method is inlined: always, unless the call is cold, and if it is hot.
const TRIVIAL_BYTES: u32 = 10;
const SMALL_BYTES: u32 = 35;
const HOT_BYTES: u32 = 325;
/// Frequencies for each entry to the compiled code.
const COLD: f32 = 0.004;
const HOT: f32 = 0.15;
/// A call in a loop that runs this often may go on inlining for twice as long.
const VERY_HOT: f32 = 10.0;
/// A method whose own code is larger than this gains little from being inlined.
const LARGE_CODE_BYTES: u32 = 2500;
const MOST_INLINED_BYTES: u32 = 7000;
const DEEPEST: usize = 15;
const DEEPEST_FORCED: usize = 80;
/// How many copies of a method may be inlined into itself.
const RECURSIONS: usize = 1;
/// The same where each is called on an object made here, as the stages of a stream are.
const RECURSIONS_ON_NEW: usize = 5;
/// The share of a call's receivers that a class needs to be tested for when there are others too.
const COMMON_RECEIVER: f32 = 0.3;

impl<'a> Builder<'a> {
    pub(super) fn invoke(&mut self, kind: InvokeKind, index: u16) -> Option<Value> {
        let scope = self.scope();
        let descriptor = scope.flow.pool.name_and_type(index).1;
        let signature = Signature::new(descriptor, kind.has_receiver());
        let call = self.resolved(self.runtime.call_at(scope.info.id, scope.bci, kind, index))?;
        let mut args: SmallVec<[Value; 8]> = signature.kinds().rev().map(|kind| self.pop(kind)).collect();
        args.reverse();
        args.extend(call.appendix.map(|appendix| self.object(appendix)));
        let watched = watched_argument(kind, descriptor).map(|at| args[at]);
        let result =
            self.offering(watched, |b| b.call(call, &args, kind.has_receiver(), Type::of(signature.result)))?;
        if kind == InvokeKind::Special && self.scope().flow.pool.name_and_type(index).0 == b"<init>" {
            self.finish_construction(args[0]);
        }
        Some(if signature.result == BasicType::Void { Value::NONE } else { result })
    }

    fn call(&mut self, call: CallInfo, args: &[Value], has_receiver: bool, result: Type) -> Option<Value> {
        if has_receiver {
            self.check_not_null(args[0])?;
        }
        if let Some(required) = call.receiver_check {
            let (own, required) = (self.class_of(args[0]), self.e.graph.class(required));
            self.check(
                (Cond::Subtype, own, required),
                Reason::Cast,
                RuntimeCall::ThrowIncompatibleReceiver,
                &[own, required],
            )?;
        }
        if call.dispatch == CallDispatch::Direct {
            return self.call_direct(call.method, args, result);
        }
        let target = self.sole_target(&call, args[0]);
        match target.or_else(|| self.ask_callers(args[0]).then(|| self.sole_target(&call, args[0]))?) {
            Some(target) => self.call_direct(target, args, result),
            None => self.call_by_profile(&call, args, result),
        }
    }

    fn sole_target(&mut self, call: &CallInfo, receiver: Value) -> Option<MethodId> {
        let (runtime, known) = (self.runtime, self.e.ref_type(receiver));
        let named = call.named_class.unwrap_or_else(|| runtime.method(call.method).holder);
        let bound = known.class.filter(|&class| runtime.is_subtype(class, named));
        if known.exact {
            return runtime.select(bound?, call.method);
        }
        let class = bound.or(Some(named)).filter(|&class| !runtime.class(class).is_interface)?;
        Some(runtime.sole_target(class, call.method)?.open(&mut self.assumptions))
    }

    /// Tests for the classes that the profile has seen, and calls their methods directly.
    fn call_by_profile(&mut self, call: &CallInfo, args: &[Value], result: Type) -> Option<Value> {
        let profile = self.type_profile().unwrap_or_default();
        let mut left = profile.classes.iter().map(|seen| seen.1 as f32).sum::<f32>() + profile.others as f32;
        let is_complete = profile.others == 0
            && (profile.classes.len() <= 2 || self.frequency >= HOT)
            && self.may_assume(Reason::Class);
        let holder = call.named_class.unwrap_or_else(|| self.runtime.method(call.method).holder);
        let cases: SmallVec<[(ClassId, f32, MethodId); 2]> = (profile.classes.iter())
            .filter(|&&(class, count)| {
                (is_complete || count as f32 >= COMMON_RECEIVER * left) && self.runtime.is_subtype(class, holder)
            })
            .filter_map(|&(class, count)| Some((class, count as f32, self.runtime.select(class, call.method)?)))
            .collect();
        let (own, mut join) = (self.class_of(args[0]), Join::default());
        for (index, &(class, count, target)) in cases.iter().enumerate() {
            let class = self.e.graph.class(class);
            let otherwise = if is_complete && index == cases.len() - 1 {
                let _ = self.guard(Cond::Eq, own, class, Reason::Class);
                None
            } else {
                Some(self.fork(Cond::Eq, own, class, count / left.max(1.0)))
            };
            if let Some(value) = self.reachable().and_then(|()| self.call_direct(target, args, result)) {
                self.arrive(&mut join, value);
            }
            left -= count;
            if !otherwise.is_some_and(|path| self.resume(path)) {
                return self.join(join);
            }
        }
        if let Some(method) = self.look_up(call.dispatch, own) {
            let value = self.call_through(method, call.method, args, result);
            self.arrive(&mut join, value);
        }
        self.join(join)
    }

    /// The id of the method that a class selects.
    fn look_up(&mut self, dispatch: CallDispatch, class: Value) -> Option<Value> {
        let (table, offset) = match dispatch {
            CallDispatch::Virtual(offset) => (class, offset),
            CallDispatch::Interface(interface, offset) => {
                let table = self.e.compute(Op::InterfaceTable(interface), Type::I32, &[class]);
                let (none, args) = (self.int(0), [class, self.e.graph.class(interface)]);
                self.check((Cond::Ne, table, none), Reason::Cast, RuntimeCall::ThrowIncompatibleReceiver, &args)?;
                (table, offset)
            }
            CallDispatch::Direct => unreachable!("a direct call has its method"),
        };
        Some(self.e.compute(Op::Load(Access::field(BasicType::Int, Alias::IMMUTABLE, offset)), Type::I32, &[table]))
    }

    /// A real call of the method whose id is `method`, which is `declared` or overrides it.
    fn call_through(&mut self, method: Value, declared: MethodId, args: &[Value], result: Type) -> Value {
        self.call_as(Op::Call, declared, &[&[method], args].concat(), result)
    }

    fn call_native(&mut self, call: Arc<NativeCall>, args: &[Value], result: Type) -> Value {
        let (op, declared) = (Op::Native(self.e.graph.native_calls.len() as u32), call.method());
        self.e.graph.native_calls.push(call);
        self.call_as(op, declared, args, result)
    }

    fn call_as(&mut self, op: Op, declared: MethodId, args: &[Value], result: Type) -> Value {
        let operands: Vec<Value> = args.iter().map(|&arg| self.boxed(arg)).collect();
        args.iter().for_each(|&arg| self.let_escape(arg));
        let value = self.call_node(op, result, &operands, Resume::During);
        match result {
            Type::Void => Value::NONE,
            Type::Ref => self.declare(value, self.runtime.declared_class(declared, None)),
            _ => value,
        }
    }

    pub(super) fn call_out_of_line(&mut self, method: MethodId, args: &[Value], result: Type) -> Value {
        let id = self.int(method.0 as i32);
        self.call_through(id, method, args, result)
    }

    pub(super) fn leaf(&mut self, leaf: Leaf, writes: Option<Alias>, result: Type, args: &[Value]) -> Value {
        let address = self.e.graph.long(self.runtime.leaf(leaf) as i64);
        self.e.append(Op::Leaf(writes), result, &[&[address], args].concat())
    }

    fn call_direct(&mut self, method: MethodId, args: &[Value], result: Type) -> Option<Value> {
        let info = self.runtime.method(method);
        if let Some(linker) = info.linker {
            let (key, passed) = match linker {
                Linker::InvokeBasic => (args[0], args),
                _ => (args[args.len() - 1], &args[..args.len() - 1]),
            };
            let key = self.e.graph.as_object(key);
            if linker == Linker::Native {
                if let Some(call) = key.and_then(|key| self.runtime.foreign_call(key)) {
                    return Some(self.call_native(call, args, result));
                }
            } else if let Some(call) = key.and_then(|key| self.runtime.linked_call(linker, key)) {
                return self.call(call, passed, !matches!(linker, Linker::Static | Linker::InvokeBasic), result);
            }
        }
        if info.inlining == Inlining::Blackhole && info.is_ready {
            for &arg in args {
                // A value that has no object needs none to be used.
                let is_packed = matches!(self.e.graph[arg].op, Op::Pack(_));
                let parts = if is_packed { self.e.graph[arg].args.to_vec() } else { vec![arg] };
                parts.into_iter().for_each(|part| _ = self.e.append(Op::Consume, Type::Void, &[part]));
            }
            return Some(Value::NONE);
        }
        if self.may_inline {
            let value = self.intrinsic(&info, args);
            if value.is_some() || !self.is_reachable() {
                return value.filter(|_| self.is_reachable());
            }
            if let Some(call) = (self.frequency >= COLD).then(|| self.runtime.jni_call(method)).flatten() {
                let call = call.open(&mut self.assumptions);
                return Some(self.call_native(call, args, result));
            }
        }
        let verdict = self.consider(&info, args);
        if let Some(notes) = &mut self.notes {
            let (name, outcome) = (self.runtime.method_name(method), verdict.as_ref().err().unwrap_or(&"inlined"));
            let indent = 2 * self.scopes.len();
            let _ =
                writeln!(notes, ";{:indent$}{name} ({} bytes, {:.3}): {outcome}", "", info.code_bytes, self.frequency);
        }
        match verdict {
            Ok(order) => self.inline(info, order, args),
            Err(_) => match self.worthwhile_convention(method, args).filter(|_| self.frequency >= COLD) {
                Some(convention) => self.call_by_parts(method, convention, args, result),
                None => Some(self.call_out_of_line(method, args, result)),
            },
        }
    }

    /// The order in which to parse the method if it should be inlined here, or else why not.
    fn consider(&mut self, info: &MethodInfo, args: &[Value]) -> Result<Rc<BlockOrder>, &'static str> {
        let refuse = |condition: bool, reason| if condition { Err(reason) } else { Ok(()) };
        refuse(!self.may_inline || info.inlining == Inlining::Never, "not allowed")?;
        refuse(!info.is_ready, "no bytecode, or not initialized")?;
        refuse(
            self.scopes.len() > DEEPEST_FORCED || self.e.graph.nodes.len() > super::MOST_NODES / 3,
            "graph too large",
        )?;
        if info.inlining != Inlining::Force {
            let copies = self.scopes.iter().filter(|scope| scope.info.id == info.id).count();
            let is_on_new = args.first().is_some_and(|&first| matches!(self.e.graph[first].op, Op::New { .. }));
            let specializes = self.passes_function(info, args);
            let stretch = if self.frequency >= VERY_HOT { 2 } else { 1 };
            refuse(copies > if is_on_new { RECURSIONS_ON_NEW } else { RECURSIONS }, "recursive")?;
            if info.code_bytes > TRIVIAL_BYTES {
                let depth = self.scopes.iter().filter(|scope| scope.info.inlining != Inlining::Force).count();
                refuse(depth > DEEPEST && !is_on_new && !specializes, "too deep")?;
                refuse(self.frequency < COLD, "cold")?;
                refuse(self.inlined_bytes > stretch * MOST_INLINED_BYTES, "enough inlined")?;
            }
            if info.code_bytes > SMALL_BYTES {
                refuse(info.code_bytes > if specializes { stretch * HOT_BYTES } else { HOT_BYTES }, "too large")?;
                refuse(self.frequency < HOT, "not hot")?;
                refuse(info.invocations == 0, "no profile")?;
            }
            refuse(
                info.code_bytes > TRIVIAL_BYTES && info.optimized_bytes > LARGE_CODE_BYTES && !specializes,
                "compiled to large code",
            )?;
            self.inlined_bytes += info.code_bytes;
        }
        let order = || BlockOrder::new(self.runtime.flow(info.id), None).map(Rc::new);
        self.orders.entry(info.id).or_insert_with(order).clone().ok_or("irreducible loop")
    }

    /// Whether an argument of an interface type has a class that is known here, so that an inlined copy needs no dispatch
    /// where the method's own code, which all callers share, may.
    fn passes_function(&self, info: &MethodInfo, args: &[Value]) -> bool {
        args.iter().enumerate().any(|(index, &arg)| {
            matches!(self.e.graph[arg].op, Op::New { .. } | Op::Object(_))
                && self.runtime.declared_class(info.id, Some(index)).is_none()
        })
    }

    fn inline(&mut self, info: Rc<MethodInfo<'a>>, order: Rc<BlockOrder>, args: &[Value]) -> Option<Value> {
        for (index, &arg) in args.iter().enumerate() {
            if self.ty(arg) == Type::Ref && !self.e.graph[arg].op.is_constant() {
                self.learn_declared(arg, info.id, Some(index));
            }
        }
        let (method, frequency) = (info.id, self.frequency);
        let result = self.parse_call(info, order, args)?;
        self.frequency = frequency;
        if result.is_some() && self.ty(result) == Type::Ref {
            self.learn_declared(result, method, None);
        }
        Some(result)
    }

    fn learn_declared(&mut self, value: Value, method: MethodId, argument: Option<usize>) {
        if !self.e.ref_type(value).exact
            && let Some(class) = self.runtime.declared_class(method, argument)
            && self.e.is_instance(value, class).is_none()
        {
            let exact = self.runtime.class(class).is_final;
            self.e.learn_type(value, RefType { class: Some(class), exact, non_null: false });
        }
    }
}
