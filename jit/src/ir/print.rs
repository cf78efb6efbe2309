//! The text form of a graph. Blocks and values are numbered in order, and ids are printed as names.

use std::fmt::Write;

use super::{Access, Block, Cond, Graph, Op, Order, Resume, State, Table, Type, Value};
use crate::abi::MethodId;
use crate::analysis::reverse_postorder;
use crate::runtime::Runtime;

struct Printer<'a> {
    graph: &'a Graph,
    runtime: &'a dyn Runtime,
    values: Table<Value, Option<usize>>,
    blocks: Table<Block, Option<usize>>,
}

impl Graph {
    pub fn print(&self, runtime: &dyn Runtime) -> String {
        let order = reverse_postorder(self);
        let (mut values, mut blocks) = (self.nodes.side(None), self.blocks.side(None));
        let results = order.iter().flat_map(|&block| self.contents(block)).filter(|&v| self[v].ty != Type::Void);
        results.enumerate().for_each(|(number, value)| values[value] = Some(number));
        order.iter().enumerate().for_each(|(number, &block)| blocks[block] = Some(number));
        let printer = Printer { graph: self, runtime, values, blocks };
        let mut text = String::new();
        for &block in &order {
            let preds = printer.blocks(&self[block].preds);
            let _ = writeln!(text, "{}:{}", printer.blocks(&[block]), prefixed(" <- ", &preds));
            for value in self.contents(block) {
                let _ = writeln!(text, "    {}", printer.node(value));
            }
        }
        text
    }
}

fn prefixed(prefix: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{prefix}{text}") }
}

fn lowercase(item: impl std::fmt::Debug) -> String {
    format!("{item:?}").to_lowercase()
}

fn access(access: Access) -> String {
    let mut text = lowercase(access.ty);
    if access.order != Order::Plain {
        text += &format!(".{}", lowercase(access.order));
    }
    if access.hooks != super::Hooks::Ordinary {
        text += &format!(".{}", lowercase(access.hooks));
    }
    if access.alias.is_raw() {
        text += ".raw";
    }
    format!("{text}{:+}", access.offset)
}

impl Printer<'_> {
    fn blocks(&self, blocks: &[Block]) -> String {
        let name = |&block: &Block| self.blocks[block].map_or("unreachable".into(), |number| format!("b{number}"));
        blocks.iter().map(name).collect::<Vec<_>>().join(", ")
    }

    fn value(&self, value: Value) -> String {
        let Some(node) = self.graph.nodes.get(value) else { return "_".into() };
        match (node.op, node.ty) {
            (Op::Const(_), Type::Ref) => "null".into(),
            (Op::Const(bits), Type::F32) => format!("{:?}f", f32::from_bits(bits as u32)),
            (Op::Const(bits), Type::F64) => format!("{:?}", f64::from_bits(bits as u64)),
            (Op::Const(bits), Type::I64) => format!("{bits}L"),
            (Op::Const(bits), _) => bits.to_string(),
            (Op::Object(root), _) => format!("<{}>", self.runtime.class_name(self.runtime.class_of(root))),
            (Op::Virtual, _) => format!("#{}", node.known.class.map_or("?".into(), |c| self.runtime.class_name(c))),
            _ => self.values[value].map_or(format!("undefined({:?})", node.op), |number| format!("v{number}")),
        }
    }

    fn list(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.value(value)).collect::<Vec<_>>().join(" ")
    }

    /// An operand, by name if it is the id of a class or method.
    fn operand(&self, user: Value, index: usize) -> String {
        let node = &self.graph[user];
        let arg = node.args[index];
        let Some(id) = self.graph.as_class(arg) else { return self.value(arg) };
        let is_class = match node.op.condition() {
            Some(Cond::NoBits | Cond::AnyBits) => false,
            Some(cond) => index < 2 && (cond.is_subtype_test() || self.graph[node.args[0]].op == Op::ClassOf),
            None => index == 0 && matches!(node.op, Op::NewArray { .. } | Op::NewMultiArray),
        };
        match node.op {
            Op::Call if index == 0 => self.runtime.method_name(MethodId(id.0)),
            _ if is_class => self.runtime.class_name(id),
            _ => self.value(arg),
        }
    }

    fn op(&self, op: Op) -> String {
        match op {
            Op::Unary(op) => lowercase(op),
            Op::Binary(op) => lowercase(op),
            Op::Select(cond) => format!("select.{}", lowercase(cond)),
            Op::If(cond) => format!("if.{}", lowercase(cond)),
            Op::Guard(cond, trap) => format!("guard({}).{}", lowercase(trap.reason), lowercase(cond)),
            Op::Deoptimize(trap) => format!("deoptimize({})", lowercase(trap.reason)),
            Op::Load(at) => format!("load.{}", access(at)),
            Op::Store(at) => format!("store.{}", access(at)),
            Op::Initialize(at) => format!("initialize.{}", access(at)),
            Op::Atomic(kind, at) => format!("{}.{}", lowercase(kind), access(at)),
            Op::New { class, .. } => format!("new {}", self.runtime.class_name(class)),
            Op::Box(class) => format!("box {}", self.runtime.class_name(class)),
            Op::Pack(class) => format!("pack {}", self.runtime.class_name(class)),
            Op::NewArray { .. } => "newarray".into(),
            Op::InterfaceTable(class) => format!("interfacetable({})", self.runtime.class_name(class)),
            Op::RangeBarrier(of) => format!("rangebarrier.{}", lowercase(of)),
            Op::Leaf(_) => "leaf".into(),
            Op::Native(call) => {
                format!("native {}", self.runtime.method_name(self.graph.native_calls[call as usize].method()))
            }
            _ => lowercase(op),
        }
    }

    fn state(&self, state: State) -> String {
        let mut text = String::new();
        for frame in self.graph.frames(state) {
            let mark = if frame.resume == Resume::During { "+" } else { "" };
            let _ = write!(text, " @{}{mark}[{}]", frame.bci, self.list(&frame.values));
            for object in &frame.objects {
                let fields: Vec<_> = object.fields.iter().map(|field| field.value).collect();
                let _ = write!(text, " {}{{{}}}", self.value(object.name), self.list(&fields));
            }
        }
        text
    }

    fn node(&self, value: Value) -> String {
        let node = &self.graph[value];
        let mut text = match node.ty {
            Type::Void => String::new(),
            ty => format!("{}: {} = ", self.value(value), lowercase(ty)),
        };
        let operands: Vec<_> = (0..node.args.len()).map(|index| self.operand(value, index)).collect();
        text += &self.op(node.op);
        text += &prefixed(" ", &operands.join(", "));
        if node.op.is_terminator() {
            text += &prefixed(" -> ", &self.blocks(&self.graph[node.block].succs));
        }
        text + &self.state(node.state)
    }
}
