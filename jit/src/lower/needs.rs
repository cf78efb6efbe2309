//! What each node needs of the register allocator. Emission relies on exactly this.

use smallvec::{SmallVec, smallvec};
use vela_classfile::BasicType;

use crate::convention::result_registers;
use crate::ir::{Access, Atomic, Op, Order, Type, Value};
use crate::pipeline::Unit;
use crate::regalloc::Place;
use crate::target::{Arguments, Location};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Use {
    Register,
    /// A register, a stack slot or a constant.
    Any,
    /// Only for nodes that keep no register.
    Fixed(Place),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Clobbers {
    #[default]
    Nothing,
    Floats,
    All,
}

#[derive(Default)]
pub struct Needs {
    pub uses: SmallVec<[Use; 4]>,
    /// General registers that differ from the operands' and the result's.
    pub temps: u8,
    pub result: Option<Place>,
    /// Whether the result is written while operands, or the frame state, may still be read.
    pub result_is_apart: bool,
    pub clobbers: Clobbers,
    /// The words at `sp` that it uses.
    pub stack_words: u32,
}

fn place_of(location: Location, on_stack: fn(u16) -> Place) -> Place {
    match location {
        Location::Integer(register) => Place::Integer(register),
        Location::Float(register) => Place::Float(register),
        Location::Stack(word) => on_stack(word as u16),
    }
}

pub fn needs(unit: &Unit, value: Value) -> Needs {
    use Use::{Any, Fixed, Register};
    let (graph, target) = (&unit.graph, unit.target);
    let (node, registers) = (&graph[value], target.registers());
    let args = &node.args[..];
    let result_of =
        |ty: Type| if ty.is_float() { Place::Float(registers.float_result) } else { Place::Integer(registers.result) };
    let plain = |uses: SmallVec<[Use; 4]>| Needs { uses, ..Needs::default() };
    let in_registers = || plain(smallvec![Register; args.len()]);
    let floats = |args: &[Value]| args.iter().map(|&arg| graph[arg].ty.is_float()).collect::<SmallVec<[bool; 8]>>();
    let call = |first: Option<Use>, arguments: Arguments| Needs {
        uses: first
            .into_iter()
            .chain(arguments.locations.iter().map(|&at| Fixed(place_of(at, Place::Outgoing))))
            .collect(),
        result: Some(result_of(node.ty)),
        clobbers: Clobbers::All,
        stack_words: arguments.stack_words,
        ..Needs::default()
    };
    let through_integer = |access: Access| Type::of(access.ty).is_float() && access.order != Order::Plain;
    match node.op {
        Op::Param(index) => Needs { result: Some(unit.parameters[usize::from(index)]), ..Needs::default() },
        Op::Exception => Needs { result: Some(result_of(Type::Ref)), ..Needs::default() },
        Op::Binary(_) => plain(smallvec![Register, Any]),
        Op::If(cond) | Op::Guard(cond, _) | Op::Select(cond) => {
            let choice = if node.ty.is_float() { Register } else { Any };
            let mut needs = plain(smallvec![choice; args.len()]);
            let is_known = graph.as_constant(args[1]).is_some();
            needs.uses[0] =
                if is_known && !graph[args[0]].ty.is_float() && !cond.is_subtype_test() { Any } else { Register };
            needs.uses[1] = if cond.is_subtype_test() && !is_known { Register } else { Any };
            Needs {
                temps: cond.is_subtype_test().into(),
                result_is_apart: cond.is_subtype_test() && args.len() == 4,
                ..needs
            }
        }
        Op::SameBytes => Needs { temps: 1, result_is_apart: true, ..in_registers() },
        Op::InterfaceTable(_) => Needs { result_is_apart: true, ..in_registers() },
        Op::Load(access) => Needs { temps: through_integer(access).into(), ..in_registers() },
        Op::Store(access) | Op::Initialize(access) => {
            let mut needs = in_registers();
            if graph.as_constant(args[args.len() - 1]).is_some() {
                needs.uses[args.len() - 1] = Any;
            }
            Needs { temps: (access.ty == BasicType::Reference || through_integer(access)).into(), ..needs }
        }
        Op::Atomic(kind, access) => {
            let temps = match kind {
                _ if access.ty != BasicType::Reference => 0,
                Atomic::CompareAndSet | Atomic::CompareAndExchange => 2,
                Atomic::Swap | Atomic::Add => 1,
            };
            Needs { temps, result_is_apart: true, ..in_registers() }
        }
        Op::New { .. } | Op::NewArray { .. } => {
            Needs { temps: 1, result_is_apart: true, ..plain(smallvec![Any; args.len()]) }
        }
        Op::Lock | Op::Unlock | Op::RangeBarrier(_) => Needs { temps: 2, ..in_registers() },
        Op::KeepAlive | Op::Consume | Op::Hold => plain(smallvec![Any]),
        Op::Returned(location) => Needs { result: Some(place_of(location, Place::Outgoing)), ..Needs::default() },
        Op::Call | Op::CallByParts(_) => {
            call(Some(Fixed(Place::Integer(registers.method))), target.java_arguments(floats(&args[1..])))
        }
        Op::Leaf(_) => call(Some(Any), target.c_arguments(floats(&args[1..]))),
        Op::Native(number) => {
            let native = &graph.native_calls[number as usize];
            call(None, Arguments { locations: native.homes().into(), stack_words: native.stack_words() })
        }
        Op::Runtime(_) => call(None, target.java_arguments(floats(args))),
        Op::NewMultiArray => {
            let dimensions = args.len() as u32 - 1;
            let locations = (0..dimensions).rev().map(Location::Stack).collect();
            call(Some(Any), Arguments { locations, stack_words: dimensions })
        }
        Op::Return => {
            let parts = result_registers(target, args.iter().skip(1).map(|&arg| graph[arg].ty)).expect("few parts");
            let parts = parts.into_iter().map(|location| place_of(location, Place::Outgoing));
            let uses = args.first().map(|&arg| result_of(graph[arg].ty)).into_iter().chain(parts).map(Fixed).collect();
            Needs { clobbers: Clobbers::All, ..plain(uses) }
        }
        Op::VectorLoop(number) => {
            let plan = &graph.vector_loops[number as usize];
            let (temps, stack_words) = (plan.temps() as u8, plan.results() as u32);
            Needs { temps, stack_words, clobbers: Clobbers::Floats, ..plain(smallvec![Any; args.len()]) }
        }
        Op::Result(word) => Needs { stack_words: u32::from(word) + 1, ..Needs::default() },
        _ => in_registers(),
    }
}

/// Where compiled code finds each [`Op::Param`].
pub fn parameters(arguments: &Arguments) -> Vec<Place> {
    arguments.locations.iter().map(|&location| place_of(location, Place::Incoming)).collect()
}
