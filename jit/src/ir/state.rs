//! Frame states: what the interpreter's frames would hold at a point in compiled code.

use vela_classfile::BasicType;

use super::{State, Value};
use crate::abi::{ClassId, MethodId};

/// Where an interpreted frame goes on.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Resume {
    /// Before the instruction, whose operands are on the stack.
    Before,
    /// Inside the instruction, whose operands are popped. Any result is pushed on the way out.
    During,
}

/// One frame. States are immutable once a node or another state names them; to change one, copy it.
#[derive(Clone, Debug)]
pub struct FrameState {
    /// The frame of the method into which this one is inlined.
    pub caller: State,
    pub method: MethodId,
    pub bci: u32,
    pub resume: Resume,
    pub locals: u16,
    pub stack: u16,
    /// The locals, the operand stack, then the objects that this frame has locked in compiled code, oldest first.
    /// Dead slots, and the second slots of longs and doubles, are [`Value::NONE`].
    pub values: Vec<Value>,
    /// Whether the first lock is that of a synchronized method.
    pub synchronized: bool,
    /// Whether the frame has handlers or locks that an exception here must reach, and the code lacks a path to them.
    pub catches: bool,
    /// The contents of the removed objects that this frame and its callers name. Only the innermost frame has any.
    pub objects: Vec<VirtualObject>,
}

/// An object that deoptimization must allocate. A lock on it was never taken.
#[derive(Clone, Debug)]
pub struct VirtualObject {
    /// The [`Op::Virtual`](super::Op::Virtual) that stands for it.
    pub name: Value,
    pub class: ClassId,
    /// For an array.
    pub length: Option<u32>,
    /// The fields not listed are zero.
    pub fields: Vec<VirtualField>,
}

#[derive(Clone, Copy, Debug)]
pub struct VirtualField {
    pub offset: i32,
    pub ty: BasicType,
    pub value: Value,
}

impl FrameState {
    pub fn locks(&self) -> &[Value] {
        &self.values[usize::from(self.locals) + usize::from(self.stack)..]
    }

    /// Every value that this frame names, without those of its callers.
    pub fn uses(&self) -> impl Iterator<Item = Value> {
        let fields = self.objects.iter().flat_map(|object| &object.fields).map(|field| field.value);
        self.values.iter().copied().filter(|value| value.is_some()).chain(fields)
    }

    pub fn uses_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let fields = self.objects.iter_mut().flat_map(|object| &mut object.fields).map(|field| &mut field.value);
        self.values.iter_mut().filter(|value| value.is_some()).chain(fields)
    }
}
