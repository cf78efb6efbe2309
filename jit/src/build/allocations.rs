//! What the builder does so that new objects can be removed: boxes as single nodes, anchors, and peeled walks.

use vela_classfile::BasicType;
use vela_classfile::bytecode::{Instruction, instructions};
use vela_gc::layout::HEADER_BYTES;

use super::Builder;
use super::order::Walk;
use crate::ir::{Access, BoxCache, Op, RefType, Resume, Type, Value};
use crate::opt::escape::RARE_ESCAPE;
use crate::runtime::{Constant, MethodInfo};

/// The most trips that are peeled from a loop.
const MOST_PEELED: usize = 12;

impl Builder<'_> {
    pub(super) fn allocate(&mut self, op: Op, args: &[Value]) -> Value {
        let object = self.append_with_state(op, Type::Ref, args, Resume::Before);
        self.births.insert(object, self.frequency);
        object
    }

    /// Notes an argument of a real call.
    pub(super) fn let_escape(&mut self, value: Value) {
        if self.births.get(&value).is_some_and(|birth| self.frequency >= RARE_ESCAPE * birth) {
            self.births.remove(&value);
        }
    }

    /// Starts one way of a branch with an anchor, if an object in the frames was allocated more often than it runs.
    pub(super) fn anchor(&mut self) {
        let graph = &self.e.graph;
        let block = &graph[self.e.block];
        let is_branch = matches!(block.preds[..], [pred] if graph[pred].succs.len() > 1) && block.nodes.is_empty();
        let is_commoner = |slot| self.births.get(&slot).is_some_and(|birth| self.frequency < RARE_ESCAPE * birth);
        if is_branch && !self.births.is_empty() && self.scopes.iter().any(|scope| scope.frame.slots().any(is_commoner))
        {
            self.append_with_state(Op::Anchor, Type::Void, &[], Resume::Before);
        }
    }

    /// `Integer.valueOf` or `Long.valueOf`.
    pub(super) fn value_of(&mut self, info: &MethodInfo, number: Value) -> Option<Value> {
        let class = info.holder;
        if !self.e.graph.box_caches.contains_key(&class) {
            let cache = self.box_cache(info)?;
            self.e.graph.box_caches.insert(class, cache);
        }
        let boxed = self.allocate(Op::Box(class), &[number]);
        self.e.graph[boxed].known = RefType::instance_of(class);
        self.finals.insert((boxed, HEADER_BYTES), self.e.block, number);
        Some(boxed)
    }

    /// Finds the cache by the array that `valueOf` reads, once it has done so.
    fn box_cache(&mut self, info: &MethodInfo) -> Option<BoxCache> {
        let (runtime, class) = (self.runtime, self.runtime.class(info.holder));
        let bytes = class.instance_bytes.filter(|_| info.is_ready && !class.may_be_value)?;
        let (mut holder, mut hits) = (None, None);
        for (bci, instruction) in instructions(runtime.flow(info.id).code.bytes, 0) {
            match instruction {
                Instruction::IfZero(..) | Instruction::IfCompare(..) => hits = runtime.branch_profile(info.id, bci),
                Instruction::GetStatic(index) => holder = runtime.field_at(info.id, index, true, false),
                _ => {}
            }
        }
        let holder = holder.filter(|field| field.ty == BasicType::Reference)?;
        let Constant::Object(array) = runtime.read(runtime.mirror(holder.holder), holder.offset, holder.ty) else {
            return None;
        };
        let chance = hits.filter(|_| info.invocations > 0).map_or(0.5, |hits| hits[1] as f32 / info.invocations as f32);
        Some(BoxCache {
            array: self.object(array),
            length: runtime.array_length(array).into(),
            chance: chance.clamp(0.05, 0.95),
            element: Access::element(BasicType::Reference, self.element_scale(BasicType::Reference)),
            bytes,
            field: self.field_access(&runtime.plain_field(info.holder, HEADER_BYTES.into())?),
        })
    }

    /// Parses trips of a loop as straight code while it follows links between objects made here, as a stream does to put
    /// its stages together. Returns whether control is at the loop's header again.
    pub(super) fn peel(&mut self, walk: &Walk) -> bool {
        for _ in 0..MOST_PEELED {
            if !self.e.is_private(self.scope().frame.locals[walk.cursor]) {
                break;
            }
            self.parse_step();
            for &step in &walk.steps[1..] {
                if self.begin_step(step) {
                    self.parse_step();
                }
            }
            if !self.begin_step(walk.steps[0]) {
                return false;
            }
        }
        true
    }
}
