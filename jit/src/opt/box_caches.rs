//! `Integer.valueOf` and `Long.valueOf` stay single nodes until escape analysis has seen them. This pass writes out those
//! that are left, as a look in the library's cache or else an allocation, and drops the anchors that the analysis used.

use vela_classfile::BasicType;

use crate::abi::ClassId;
use crate::analysis::reverse_postorder;
use crate::compiled::LOWEST_CACHED;
use crate::ir::{Args, BinaryOp, Block, Cond, Fence, Graph, Op, RefType, Type, UnaryOp, Value};
use crate::opt::clean;
use crate::pipeline::Unit;
use crate::runtime::{Constant, Runtime};

pub fn run(unit: &mut Unit) {
    let graph = &mut unit.graph;
    if !graph.nodes.keys().any(|value| matches!(graph[value].op, Op::Box(_) | Op::Anchor)) {
        return;
    }
    for mut block in reverse_postorder(graph) {
        for value in std::mem::take(&mut graph[block].nodes) {
            match graph[value].op {
                Op::Anchor => {}
                Op::Box(class) => match cached_constant(graph, unit.runtime, class, value) {
                    Some(object) => graph.replace(value, object),
                    None => block = expand(graph, block, class, value),
                },
                _ => graph.place(block, value),
            }
        }
    }
    clean::all(graph);
}

fn cached_constant(graph: &mut Graph, runtime: &dyn Runtime, class: ClassId, boxed: Value) -> Option<Value> {
    let cache = graph.box_caches[&class];
    let index = graph.as_constant(graph[boxed].args[0])?.wrapping_sub(LOWEST_CACHED);
    let offset =
        (0..cache.length).contains(&index).then(|| cache.element.offset + ((index as i32) << cache.element.scale));
    match runtime.read(graph.as_object(cache.array)?, offset?, BasicType::Reference) {
        Constant::Object(root) => Some(graph.object(root, class)),
        _ => None,
    }
}

/// The operands of the unsigned test whether the cache has a number: its index there, and the cache's length.
fn index_and_length(graph: &mut Graph, block: Block, class: ClassId, number: Value) -> [Value; 2] {
    let ty = graph[number].ty;
    let [shift, length] = [-LOWEST_CACHED, graph.box_caches[&class].length].map(|bits| graph.constant(ty, bits));
    [graph.append(block, Op::Binary(BinaryOp::Add), ty, &[number, shift]), length]
}

fn load(graph: &mut Graph, block: Block, class: ClassId, mut index: Value) -> Value {
    if graph[index].ty == Type::I64 {
        index = graph.append(block, Op::Unary(UnaryOp::Convert), Type::I32, &[index]);
    }
    let cache = graph.box_caches[&class];
    graph.append(block, Op::Load(cache.element), Type::Ref, &[cache.array, index])
}

/// What a removed box is compared as: the cache's box if there is one, and else an object that equals no other.
pub fn identity(graph: &mut Graph, runtime: &dyn Runtime, block: Block, class: ClassId, number: Value) -> Value {
    let (ty, other) = (graph[number].ty, runtime.stand_in());
    let (zero, other) = (graph.constant(ty, 0), graph.object(other, runtime.class_of(other)));
    let [index, length] = index_and_length(graph, block, class, number);
    let safe = graph.append(block, Op::Select(Cond::Below), ty, &[index, length, index, zero]);
    let cached = load(graph, block, class, safe);
    graph.append(block, Op::Select(Cond::Below), Type::Ref, &[index, length, cached, other])
}

/// Returns the block that goes on from there, with the first one's terminator.
fn expand(graph: &mut Graph, block: Block, class: ClassId, boxed: Value) -> Block {
    let (cache, number) = (graph.box_caches[&class], graph[boxed].args[0]);
    let [hit, miss, rest] = [(); 3].map(|()| graph.new_block());
    graph.move_terminator(block, rest);
    let test = index_and_length(graph, block, class, number);
    graph.branch(block, Cond::Below, test, [hit, miss], cache.chance);
    let cached = load(graph, hit, class, test[0]);
    let new = graph.copy_node(boxed, &|same| same);
    (graph[new].op, graph[new].args) = (Op::New { class, bytes: cache.bytes }, Args::new());
    graph.place(miss, new);
    graph.append(miss, Op::Store(cache.field), Type::Void, &[new, number]);
    graph.append(miss, Op::Fence(Fence::StoreStore), Type::Void, &[new]);
    graph.goto(hit, rest);
    graph.goto(miss, rest);
    let either = graph.add_phi(rest, Type::Ref, &[cached, new]);
    graph[either].known = RefType::instance_of(class);
    graph.replace(boxed, either);
    rest
}
