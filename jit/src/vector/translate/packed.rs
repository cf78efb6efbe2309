//! `int`s that are taken out of `long`s and put into others, as the fields of flat values are, computed where they lie.
//!
//! That saves narrowing and widening them, and one instruction serves all the fields of an element.

use super::Translator;
use super::builder::Built;
use crate::ir::{BinaryOp, Graph, Op, Type, UnaryOp, Value};
use crate::vector::Refusal;
use crate::vector::kernel::{self, Binary, Id, Lane};

/// The low bytes of a value or else of a constant, and the byte of a `long` at which they are wanted.
#[derive(Clone, Copy)]
struct Field {
    content: Result<Value, i64>,
    at: u32,
}

impl Field {
    fn new(value: Value, at: u32) -> Field {
        Field { content: Ok(value), at }
    }
}

/// The first operand of `value` if it is that operation with a constant, and the constant.
fn with_constant(graph: &Graph, value: Value, op: BinaryOp) -> Option<(Value, i64)> {
    let node = Some(&graph[value]).filter(|node| node.op == Op::Binary(op))?;
    Some((node.args[0], graph.as_constant(node.args[1])?))
}

/// What `value` is shifted from by whole bytes, and by how many.
fn shifted(graph: &Graph, value: Value, op: BinaryOp) -> (Value, u32) {
    let found = with_constant(graph, value, op).filter(|found| (0..64).contains(&found.1) && found.1 % 8 == 0);
    found.map_or((value, 0), |(from, bits)| (from, bits as u32 / 8))
}

/// Lists the fields of a `long` that is nothing but aligned fields of one size, which it gives.
fn find_fields(graph: &Graph, value: Value, fields: &mut Vec<Field>) -> Option<Lane> {
    if graph[value].op == Op::Binary(BinaryOp::Or) && fields.len() < 8 {
        let lane = find_fields(graph, graph[value].args[0], fields)?;
        return find_fields(graph, graph[value].args[1], fields).filter(|&other| other == lane);
    }
    let (extended, at) = shifted(graph, value, BinaryOp::Shl);
    let value = (graph[extended].op == Op::Unary(UnaryOp::ZeroExtend)).then(|| graph[extended].args[0])?;
    let lane = match with_constant(graph, value, BinaryOp::And) {
        Some((_, 0xff)) => Lane::I8,
        Some((_, 0xffff)) => Lane::I16,
        _ => Lane::I32,
    };
    let is_free = at.is_multiple_of(lane.bytes()) && fields.iter().all(|other| other.at != at);
    fields.push(Field::new(value, at));
    is_free.then_some(lane)
}

/// Skips the operations that leave the low bits of a value as they are.
fn essence(graph: &Graph, value: Value, lane: Lane) -> Value {
    let kept = match graph[value].op {
        Op::Unary(UnaryOp::ToByte) => 8,
        Op::Unary(UnaryOp::ToShort) => 16,
        _ => with_constant(graph, value, BinaryOp::And).map_or(0, |(_, mask)| mask.trailing_ones()),
    };
    if kept >= lane.bits() { essence(graph, graph[value].args[0], lane) } else { value }
}

/// The operation that gives a value, if its low bits need no others, and the operand with which it changes nothing.
fn modular(graph: &Graph, value: Value) -> Option<(Binary, i64)> {
    Some(match graph[value].op {
        Op::Binary(BinaryOp::Add) => (Binary::Add, 0),
        Op::Binary(BinaryOp::Sub) => (Binary::Sub, 0),
        Op::Binary(BinaryOp::Mul) => (Binary::Mul, 1),
        Op::Binary(BinaryOp::And) => (Binary::And, -1),
        Op::Binary(BinaryOp::Or) => (Binary::Or, 0),
        Op::Binary(BinaryOp::Xor) => (Binary::Xor, 0),
        _ => return None,
    })
}

/// The `long` that a value is taken from, and the byte at which it starts there.
fn origin(graph: &Graph, value: Value, lane: Lane) -> Option<(Value, u32)> {
    let node = &graph[value];
    let whole = (node.op == Op::Unary(UnaryOp::Convert)).then(|| node.args[0])?;
    let parts = [BinaryOp::Ushr, BinaryOp::Shr].map(|op| shifted(graph, whole, op));
    let part = parts.into_iter().find(|part| part.1 > 0 && part.1 + lane.bytes() <= 8);
    (graph[whole].ty == Type::I64).then_some(part.unwrap_or((whole, 0)))
}

fn placed(bits: i64, at: u32, lane: Lane) -> i64 {
    (bits & !(-1 << lane.bits())) << (8 * at)
}

impl Translator<'_> {
    fn may_pack(&self) -> bool {
        self.widest == Lane::I64
            && self.b.lanes() > 1
            && self.b.isa.supports(kernel::Op::Binary(Binary::Shuffle), Lane::I64)
    }

    /// Whether a value is best computed in place: it comes from `long`s, by operations that can be made there.
    fn is_in_place(&self, value: Value, lane: Lane, depth: u32) -> bool {
        let (graph, value) = (self.shape.graph, essence(self.shape.graph, value, lane));
        let can_do = |(op, _)| depth < 8 && self.b.isa.supports(kernel::Op::Binary(op), lane);
        self.shape.is_uniform(value)
            || origin(graph, value, lane).is_some()
            || modular(graph, value).is_some_and(can_do)
                && graph[value].args.iter().all(|&arg| self.is_in_place(arg, lane, depth + 1))
    }

    /// A `long` that is made of fields, unless it is not.
    pub(super) fn packed(&mut self, value: Value) -> Option<Built> {
        let mut fields = Vec::new();
        let lane = find_fields(self.shape.graph, value, &mut fields).filter(|_| self.may_pack())?;
        fields.iter().flat_map(|field| field.content).all(|value| self.is_in_place(value, lane, 0)).then(|| {
            let used = fields.iter().fold(0, |used, field| used | placed(-1, field.at, lane));
            let (id, is_clean) = self.fields(&fields, lane)?;
            if is_clean { Ok(id) } else { self.b.with_constant(Binary::And, Lane::I64, id, used) }
        })
    }

    /// `long`s whose low halves are an `int`, if that is best computed in place.
    pub(super) fn in_low_half(&mut self, value: Value) -> Option<Built> {
        let is_best = self.may_pack() && !self.shape.is_uniform(value) && self.is_in_place(value, Lane::I32, 0);
        is_best.then(|| Ok(self.fields(&[Field::new(value, 0)], Lane::I32)?.0))
    }

    /// `long`s that hold the fields, and whether their other bits are zero.
    fn fields(&mut self, fields: &[Field], lane: Lane) -> Result<(Id, bool), Refusal> {
        let (shape, graph) = (self.shape, self.shape.graph);
        let operation = |field: &Field| {
            let value = essence(graph, field.content.ok()?, lane);
            modular(graph, value).filter(|_| !shape.is_uniform(value)).map(|op| (op, &graph[value].args))
        };
        let Some(((op, identity), _)) = fields.iter().find_map(operation) else { return self.moved(fields, lane) };
        let operands = |field: &Field| match operation(field) {
            Some((own, args)) if own.0 == op => (Field::new(args[0], field.at), Field::new(args[1], field.at)),
            _ => (*field, Field { content: Err(identity), ..*field }),
        };
        let (left, right): (Vec<_>, Vec<_>) = fields.iter().map(operands).unzip();
        let (a, b) = (self.fields(&left, lane)?, self.fields(&right, lane)?);
        Ok((self.b.node(kernel::Op::Parts(op, lane), Lane::I64, &[a.0, b.0])?, a.1 && b.1))
    }

    /// The same for fields that need no arithmetic.
    fn moved(&mut self, fields: &[Field], lane: Lane) -> Result<(Id, bool), Refusal> {
        let (graph, mut constant, mut sources) = (self.shape.graph, 0, Vec::<(Value, Vec<[u32; 2]>)>::new());
        for &Field { content, at } in fields {
            let value = content.map(|value| essence(graph, value, lane));
            match value.and_then(|value| graph.as_constant(value).map_or(Ok(value), Err)) {
                Err(bits) => constant |= placed(bits, at, lane),
                Ok(value) => {
                    let (source, from) = origin(graph, value, lane).unwrap_or((value, 0));
                    match sources.iter_mut().find(|other| other.0 == source) {
                        Some(other) => other.1.push([from, at]),
                        None => sources.push((source, vec![[from, at]])),
                    }
                }
            }
        }
        if let [(source, moves)] = &sources[..]
            && moves.len() == fields.len()
            && moves.iter().all(|[from, to]| from == to)
        {
            return Ok((self.value(*source)?, moves.len() as u32 * lane.bytes() == 8));
        }
        if sources.is_empty() {
            return Ok((self.b.constant(Lane::I64, constant), true));
        }
        let mut parts = Vec::new();
        for (source, moves) in sources {
            let bytes = (0..self.b.isa.piece_bytes()).step_by(8).flat_map(|start| start..start + lane.bytes());
            let all = bytes.flat_map(|byte| moves.iter().map(move |pair| pair.map(|at| (at + byte) as usize)));
            parts.push((self.value(source)?, all.collect()));
        }
        let merged = self.merged(&parts)?;
        Ok((self.b.with_constant(Binary::Or, Lane::I64, merged, constant)?, true))
    }
}
