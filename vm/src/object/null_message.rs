//! The message of a `NullPointerException` that the VM threw (JEP 358), worked out from the bytecode alone.

use vela_classfile::bytecode::{Instruction, InvokeKind, decode};
use vela_classfile::flow::{self, Flow};
use vela_classfile::{BasicType, Kind, Signature, field_types, mutf8};

use crate::Method;
use crate::exec::frame::Activation;
use crate::symbol::{dotted, source_type};

/// How many fields and elements deep a description goes.
const MAX_DEPTH: u32 = 5;

/// What is known before an instruction.
#[derive(Clone, PartialEq)]
struct Origins {
    /// For each operand slot, the instruction that pushed it, if that is the same on every path.
    stack: Vec<Option<u32>>,
    /// A bit for each of the first locals that may have been stored to.
    written: u64,
}

struct Explainer {
    method: &'static Method,
    flow: &'static Flow<'static>,
    entries: Vec<Option<Origins>>,
}

impl Explainer {
    fn new(method: &'static Method) -> Explainer {
        let flow = method.flow();
        let mut this = Explainer { method, flow, entries: vec![None; flow.blocks.len()] };
        let handlers = flow.blocks.iter().enumerate().filter(|(_, block)| block.is_handler && block.entry.is_some());
        let mut pending: Vec<_> =
            handlers.map(|(index, _)| (index, Origins { stack: vec![None], written: 0 })).collect();
        pending.push((0, Origins { stack: Vec::new(), written: 0 }));
        while let Some((index, mut origins)) = pending.pop() {
            if let Some(known) = &this.entries[index] {
                origins.written |= known.written;
                origins.stack.iter_mut().zip(&known.stack).for_each(|(new, old)| *new = new.filter(|_| new == old));
            }
            if this.entries[index].replace(origins.clone()) != Some(origins) {
                let after = this.origins(index, u32::MAX);
                pending.extend(flow.blocks[index].successors.iter().map(|&next| (next as usize, after.clone())));
            }
        }
        this
    }

    /// The origins before `bci`, which is in the block or past it.
    fn origins(&self, block: usize, bci: u32) -> Origins {
        let mut origins = self.entries[block].clone().expect("a reachable block");
        for (at, instruction) in self.flow.instructions(block).take_while(|&(at, _)| at < bci) {
            match instruction {
                Instruction::CheckCast(_) => continue,
                Instruction::Store(_, local @ ..64) => origins.written |= 1 << local,
                _ => flow::shuffle(&mut origins.stack, &instruction),
            }
            let (popped, pushed) = flow::stack_effect(&instruction, self.flow.pool);
            origins.stack.truncate(origins.stack.len() - popped as usize);
            origins.stack.extend(std::iter::repeat_n(Some(at), pushed.map_or(0, Kind::slots) as usize));
        }
        origins
    }

    /// The instruction that pushed the operand that is `depth` slots from the top before `bci`.
    fn producer(&self, bci: u32, depth: u32) -> Option<(u32, Instruction<'static>)> {
        let stack = self.origins(self.flow.block_at(bci), bci).stack;
        stack[stack.len() - 1 - depth as usize].map(|at| (at, decode(self.flow.code.bytes, at).0))
    }

    /// The expression that gave that operand.
    fn expression(&self, bci: u32, depth: u32, budget: u32) -> Option<String> {
        let (at, instruction) = self.producer(bci, depth).filter(|_| budget > 0)?;
        let pool = self.flow.pool;
        let name = |index| mutf8::to_string(pool.member(index).name);
        Some(match instruction {
            Instruction::Load(Kind::Int | Kind::Reference, local) => self.local(local, at, bci),
            Instruction::Const(Kind::Reference, _) => "null".into(),
            Instruction::Const(Kind::Int, value) => value.to_string(),
            Instruction::ArrayLoad(BasicType::Int | BasicType::Reference) => {
                let [array, index] =
                    [(1, budget - 1), (0, budget)].map(|(depth, budget)| self.expression(at, depth, budget));
                format!("{}[{}]", array.as_deref().unwrap_or("..."), index.as_deref().unwrap_or("..."))
            }
            Instruction::GetStatic(index) => format!("{}.{}", self.class_name(index), name(index)),
            Instruction::GetField(index) => match self.expression(at, 0, budget - 1) {
                Some(object) => format!("{object}.{}", name(index)),
                None => name(index),
            },
            Instruction::Invoke(kind, index) if kind != InvokeKind::Dynamic => self.callee(index),
            _ => return None,
        })
    }

    fn local(&self, local: u16, loaded_at: u32, used_at: u32) -> String {
        if let Some(name) = self.flow.code.local_name(self.flow.pool, local, loaded_at) {
            return mutf8::to_string(self.flow.pool.utf8(name));
        }
        let is_untouched = local < 64 && self.origins(self.flow.block_at(used_at), used_at).written >> local & 1 == 0;
        let signature = self.method.signature();
        let mut starts = signature.kinds().scan(0, |next, kind| Some(std::mem::replace(next, *next + kind.slots())));
        match starts.position(|start| start == local.into()).filter(|_| is_untouched) {
            Some(0) if !self.method.is_static() => "this".into(),
            Some(index) => format!("<parameter{}>", index + usize::from(self.method.is_static())),
            None => format!("<local{local}>"),
        }
    }

    fn class_name(&self, member: u16) -> String {
        abbreviate(dotted(self.flow.pool.class_name(self.flow.pool.member(member).class)))
    }

    fn callee(&self, index: u16) -> String {
        let member = self.flow.pool.member(index);
        let parameters: Vec<_> =
            field_types(member.descriptor).0.into_iter().map(source_type).map(abbreviate).collect();
        format!("{}.{}({})", self.class_name(index), mutf8::to_string(member.name), parameters.join(", "))
    }

    /// What the instruction could not do, and how deep its null operand lies.
    fn action(&self, instruction: Instruction) -> Option<(String, u32)> {
        let pool = self.flow.pool;
        let field = |index| mutf8::to_string(pool.member(index).name);
        let element = |of: BasicType| if of == BasicType::Byte { "byte/boolean" } else { of.name() };
        let action = match instruction {
            Instruction::ArrayLoad(of) => format!("load from {} array", element(of)),
            Instruction::ArrayStore(of) => format!("store to {} array", element(of)),
            Instruction::ArrayLength => "read the array length".into(),
            Instruction::Throw => "throw exception".into(),
            Instruction::MonitorEnter => "enter synchronized block".into(),
            Instruction::MonitorExit => "exit synchronized block".into(),
            Instruction::GetField(index) => format!("read field \"{}\"", field(index)),
            Instruction::PutField(index) => format!("assign field \"{}\"", field(index)),
            // An exception that the program constructed has no such message.
            Instruction::Invoke(kind, index) if kind.has_receiver() && pool.member(index).name != b"<init>" => {
                let depth = Signature::new(pool.member(index).descriptor, false).slots();
                return Some((format!("invoke \"{}\"", self.callee(index)), depth));
            }
            _ => return None,
        };
        Some((action, flow::stack_effect(&instruction, pool).0 - 1))
    }
}

fn abbreviate(name: String) -> String {
    let short = name.strip_prefix("java.lang.").filter(|rest| rest.starts_with("Object") || rest.starts_with("String"));
    short.map_or_else(|| name.clone(), String::from)
}

/// The message for an exception that was thrown at `place`.
pub fn explain(Activation { method, bci }: Activation) -> Option<String> {
    let code = method.body().code?;
    let explainer = Explainer::new(method);
    let (action, depth) = explainer.action(decode(code.bytes, bci).0)?;
    let is_call = matches!(explainer.producer(bci, depth), Some((_, Instruction::Invoke(..))));
    Some(match explainer.expression(bci, depth, MAX_DEPTH) {
        Some(call) if is_call => format!("Cannot {action} because the return value of \"{call}\" is null"),
        Some(expression) => format!("Cannot {action} because \"{expression}\" is null"),
        None => format!("Cannot {action}"),
    })
}
