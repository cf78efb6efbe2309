//! Builds the graph from bytecode by abstract interpretation, inlining as it goes.
//!
//! Blocks are parsed in reverse postorder, so every fact that dominates an instruction is known when it is reached.
//! What the profile never saw is not compiled: it deoptimizes, which records a trap, and a place that has trapped for
//! a reason is not speculated on again for that reason.

mod allocations;
mod arguments;
mod branches;
mod by_parts;
mod calls;
mod checks;
mod control;
mod exceptions;
mod flat;
mod instructions;
mod intrinsics;
mod objects;
mod order;
mod scope;
mod switch;
mod unsafe_access;
mod values;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use vela_classfile::{BasicType, Kind};

use self::control::Path;
use self::order::BlockOrder;
use self::scope::{Frame, Scope};
use crate::abi::{ClassId, MethodId};
use crate::compiled::Bailout;
use crate::convention::Convention;
use crate::ir::{Access, Alias, Block, Graph, Op, Order, RefType, Type, Value};
use crate::opt::clean;
use crate::opt::editor::{Editor, Scoped};
use crate::pipeline::{Request, Stress, Unit};
use crate::runtime::{Assumption, MethodInfo, Runtime};
use crate::target::Target;

/// The most nodes that building may make before it gives up.
const MOST_NODES: usize = 60_000;

struct Builder<'a> {
    /// Its block is [`Block::NONE`] while the code being parsed cannot be reached.
    e: Editor<'a>,
    runtime: &'a dyn Runtime,
    target: &'a Target,
    /// How the compiled method itself passes values by parts, if it does.
    convention: Option<&'static Convention>,
    assumptions: Vec<Assumption>,
    notes: Option<String>,
    may_inline: bool,
    stress: Option<Stress>,
    /// The method being parsed, after those into which it is inlined.
    scopes: Vec<Scope<'a>>,
    /// About how often the current block runs for each entry to the compiled code.
    frequency: f32,
    inlined_bytes: u32,
    /// Of the calls that are being built.
    offers: Vec<arguments::Offer>,
    /// The paths that meet in each block that merges any.
    merges: FxHashMap<Block, SmallVec<[Path; 2]>>,
    orders: FxHashMap<MethodId, Option<Rc<BlockOrder>>>,
    aliases: FxHashMap<(ClassId, i32), Alias>,
    /// What constructors have put in the final fields of new objects.
    finals: Scoped<(Value, i32), Value>,
    /// The fields in `finals`, with whether each was written only once.
    written_once: FxHashMap<(Value, i32), bool>,
    /// How often each allocation runs, until its object is passed to a call about as often.
    births: FxHashMap<Value, f32>,
    /// Constant arrays whose elements change at most once.
    stable_arrays: FxHashSet<Value>,
    failure: Option<Bailout>,
}

pub fn run(unit: &mut Unit, request: Request, may_inline: bool, stress: Option<Stress>) -> Result<(), Bailout> {
    let runtime = unit.runtime;
    let mut builder = Builder {
        e: Editor::new(Graph::default(), runtime),
        runtime,
        target: unit.target,
        convention: request.convention,
        assumptions: Vec::new(),
        notes: unit.notes.take(),
        may_inline,
        stress,
        scopes: Vec::new(),
        frequency: 1.0,
        inlined_bytes: 0,
        offers: Vec::new(),
        merges: FxHashMap::default(),
        orders: FxHashMap::default(),
        aliases: FxHashMap::default(),
        finals: Scoped::default(),
        written_once: FxHashMap::default(),
        births: FxHashMap::default(),
        stable_arrays: FxHashSet::default(),
        failure: None,
    };
    let entry = builder.e.graph.new_block();
    builder.e.enter(entry);
    let info = runtime.method(request.method);
    let order = BlockOrder::new(runtime.flow(info.id), request.osr_bci).ok_or(Bailout("irreducible loop"))?;
    match request.osr_bci {
        None => builder.method_entry(info, Rc::new(order)),
        Some(bci) => builder.loop_entry(info, Rc::new(order), bci),
    }
    if let Some(failure) = builder.failure {
        return Err(failure);
    }
    let mut seen = FxHashSet::default();
    builder.assumptions.retain(|&assumption| seen.insert(assumption));
    (unit.graph, unit.assumptions, unit.notes) = (builder.e.graph, builder.assumptions, builder.notes);
    clean::all(&mut unit.graph);
    Ok(())
}

fn type_of(kind: Kind) -> Type {
    Type::of(basic_type_of(kind))
}

fn basic_type_of(kind: Kind) -> BasicType {
    [BasicType::Int, BasicType::Long, BasicType::Float, BasicType::Double, BasicType::Reference][kind as usize]
}

impl<'a> Builder<'a> {
    fn method_entry(&mut self, info: Rc<MethodInfo<'a>>, order: Rc<BlockOrder>) {
        let declared = &info.signature.arguments;
        let passed = self.convention.map_or_else(|| declared.to_vec(), |convention| convention.passed(declared));
        let parameters: Vec<_> =
            (0..).zip(passed).map(|(index, ty)| self.e.append(Op::Param(index), Type::of(ty), &[])).collect();
        let (mut parameters, mut arguments) = (parameters.into_iter(), Vec::new());
        for (index, &ty) in declared.iter().enumerate() {
            if let Some(of) = self.convention.and_then(|convention| convention.arguments[index]) {
                let parts: Vec<_> = parameters.by_ref().take(of.parts.len()).collect();
                arguments.push(self.pack(of, &parts));
                continue;
            }
            let value = parameters.next().expect("a parameter for each argument");
            if ty == BasicType::Reference {
                let class = self.runtime.declared_class(info.id, Some(index));
                self.e.graph[value].known = RefType { class, exact: false, non_null: index == 0 && !info.is_static };
            }
            arguments.push(value);
        }
        self.parse_call(info, order, &arguments);
    }

    /// Starts in the middle of the method, with the values of a running frame.
    fn loop_entry(&mut self, info: Rc<MethodInfo<'a>>, order: Rc<BlockOrder>, bci: u32) {
        let flow = self.runtime.flow(info.id);
        let (kinds, live) = (flow.state_at(bci), flow.live_at(bci));
        let buffer = self.e.append(Op::Param(0), Type::I64, &[]);
        let mut next = 0;
        let mut read = |kind: Option<Kind>| {
            next += 8;
            let Some(kind) = kind else { return Value::NONE };
            let ty = if kind == Kind::Reference { BasicType::Long } else { basic_type_of(kind) };
            let access = Access::field(ty, Alias::ANY, next - 8).ordered(Order::Opaque);
            self.e.append(Op::Load(access), type_of(kind), &[buffer])
        };
        let locals = kinds.locals.iter().enumerate().map(|(local, kind)| read(kind.filter(|_| live.contains(local))));
        let locals = locals.collect();
        let stack = kinds.stack.iter().map(|&kind| read(kind)).collect();
        let locks = info.is_synchronized.then(|| read(Some(Kind::Reference))).into_iter().collect();
        self.scopes.push(Scope::new(
            info,
            flow,
            order,
            Frame { locals, stack, locks },
            Path(self.e.block, self.frequency),
        ));
        self.parse_scope();
    }

    fn is_reachable(&self) -> bool {
        self.e.block.is_some()
    }

    /// Ends the current block with a terminator that has no successor.
    fn stop(&mut self, op: Op, args: &[Value]) -> Value {
        let block = std::mem::replace(&mut self.e.block, Block::NONE);
        self.e.graph.terminate(block, op, args, &[])
    }

    /// Abandons the compilation. Parsing winds down by itself.
    fn fail(&mut self, reason: &'static str) {
        self.failure.get_or_insert(Bailout(reason));
        self.e.block = Block::NONE;
    }

    fn check_size(&mut self) {
        if self.e.graph.nodes.len() > MOST_NODES {
            self.fail("too large");
        }
    }

    fn int(&mut self, value: i32) -> Value {
        self.e.graph.int(value)
    }

    fn ty(&self, value: Value) -> Type {
        self.e.graph[value].ty
    }
}
