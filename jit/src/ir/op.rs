//! Types, conditions and opcodes, with the one table of what each opcode does.

use vela_classfile::BasicType;

use super::{Access, AliasSet, Atomic, Fence, Order, Ranged};
use crate::abi::{ClassId, MethodId, RootId, RuntimeCall};
use crate::runtime::Trap;
use crate::target::Location;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Type {
    Void,
    I32,
    I64,
    F32,
    F64,
    Ref,
}

impl Type {
    /// The type in which values of `ty` are computed.
    pub fn of(ty: BasicType) -> Type {
        match ty {
            BasicType::Void => Type::Void,
            BasicType::Long => Type::I64,
            BasicType::Float => Type::F32,
            BasicType::Double => Type::F64,
            BasicType::Reference => Type::Ref,
            _ => Type::I32,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Type::I32 | Type::I64)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }

    /// Whether it takes two slots of an interpreted frame.
    pub fn is_double_slot(self) -> bool {
        matches!(self, Type::I64 | Type::F64)
    }

    /// The width of a scalar.
    pub fn bits(self) -> u32 {
        if matches!(self, Type::I32 | Type::F32) { 32 } else { 64 }
    }

    /// The form in which a constant of this type is kept: 32-bit ones are sign-extended.
    pub fn normalize(self, bits: i64) -> i64 {
        if self.bits() == 32 { bits as i32 as i64 } else { bits }
    }

    pub fn unsigned(self, bits: i64) -> u64 {
        if self.bits() == 32 { bits as u32 as u64 } else { bits as u64 }
    }
}

/// A test of two operands of one type.
///
/// For floats, `Eq`, `Lt`, `Le`, `Gt` and `Ge` fail on NaN, while `Ne` and the four unsigned ones hold on it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Cond {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    Below,
    BelowEq,
    Above,
    AboveEq,
    /// `a & b == 0`. Only lowering makes this and the next.
    NoBits,
    AnyBits,
    /// Of two class ids.
    Subtype,
    NotSubtype,
}

impl Cond {
    /// The test that holds exactly when this one fails on operands of type `ty`.
    pub fn negate(self, ty: Type) -> Cond {
        use Cond::*;
        let pick = |integer, float| if ty.is_float() { float } else { integer };
        match self {
            Eq => Ne,
            Ne => Eq,
            Lt => pick(Ge, AboveEq),
            Le => pick(Gt, Above),
            Gt => pick(Le, BelowEq),
            Ge => pick(Lt, Below),
            Below => pick(AboveEq, Ge),
            BelowEq => pick(Above, Gt),
            Above => pick(BelowEq, Le),
            AboveEq => pick(Below, Lt),
            NoBits => AnyBits,
            AnyBits => NoBits,
            Subtype => NotSubtype,
            NotSubtype => Subtype,
        }
    }

    /// The same test with its operands exchanged, if there is one.
    pub fn mirror(self) -> Option<Cond> {
        use Cond::*;
        Some(match self {
            Lt => Gt,
            Le => Ge,
            Gt => Lt,
            Ge => Le,
            Below => Above,
            BelowEq => AboveEq,
            Above => Below,
            AboveEq => BelowEq,
            Eq | Ne | NoBits | AnyBits => self,
            Subtype | NotSubtype => return None,
        })
    }

    pub fn is_subtype_test(self) -> bool {
        matches!(self, Cond::Subtype | Cond::NotSubtype)
    }
}

/// Java's arithmetic, on the node's type. A shift count is an `I32`, taken modulo the width.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    /// An integer divisor must not be zero.
    Div,
    /// Integers only.
    Rem,
    /// The upper half of an `I64` product.
    MulHigh,
    UnsignedMulHigh,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Ushr,
    RotateRight,
    Min,
    Max,
}

impl BinaryOp {
    pub fn is_commutative(self) -> bool {
        use BinaryOp::*;
        matches!(self, Add | Mul | MulHigh | UnsignedMulHigh | And | Or | Xor | Min | Max)
    }

    pub fn is_shift(self) -> bool {
        matches!(self, BinaryOp::Shl | BinaryOp::Shr | BinaryOp::Ushr | BinaryOp::RotateRight)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum UnaryOp {
    Neg,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Rint,
    /// Java's cast from the operand's type to the node's.
    Convert,
    /// `I32` to `I64`.
    ZeroExtend,
    /// The same bits, between an integer and a float.
    Reinterpret,
    /// `(byte)` and `(short)`. `(char)` is an `And`.
    ToByte,
    ToShort,
    /// The three counts are `I32` for either width of operand.
    LeadingZeros,
    TrailingZeros,
    BitCount,
    ReverseBytes,
}

/// What a node does. The comments give its operands.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Op {
    /// A primitive's bits, or null.
    Const(i64),
    /// An object known while compiling. Different roots hold different objects.
    Object(RootId),
    /// An object whose allocation was removed. Only frame states name it.
    Virtual,
    Param(u16),
    /// The exception that a landing pad receives. First in its block.
    Exception,
    /// The word at this offset in the `ThreadState`, which may be another after any call.
    Thread(u16),
    /// One operand for each predecessor.
    Phi,
    /// `(object)`: the same, so that a constant can stay in a register; or as an `I64` its address, until a safepoint.
    Hold,
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// `(a, b, c)`: `a * b + c`, rounded once.
    Fma,
    /// `(a, b)`: `a + (b << shift)`. Only lowering makes it and the next.
    AddShifted(u8),
    SubShifted(u8),
    /// `(a, b)`: -1, 0 or 1; the given one if either is NaN.
    Compare(i8),
    /// `(a, b, if true, if false)`
    Select(Cond),
    /// `(object)`, not null: its class id.
    ClassOf,
    /// `(array)`, not null.
    Length,
    /// `(class)`: the address of its methods for the interface, or 0 if it lacks the interface.
    InterfaceTable(ClassId),
    /// `(a, b)`, byte arrays that do not change, not null: 1 if they have the same length and contents, else 0.
    SameBytes,
    /// `(base, [index])`
    Load(Access),
    /// `(base, [index], value)`
    Store(Access),
    /// The same, with no barrier: since the last safepoint, the object was allocated or had an [`Op::RangeBarrier`].
    Initialize(Access),
    /// `(array, first, last)`: the barriers for accesses to those elements, by `I64` indices; nothing if `first > last`.
    RangeBarrier(Ranged),
    /// `(base, index, operands..)`
    Atomic(Atomic, Access),
    /// `([object])`: with an object, it is needed only if that is allocated.
    Fence(Fence),
    /// `(parts..)`: a value, not null, that has no object yet. An [`Op::Boxed`] of it follows in its block.
    Pack(ClassId),
    /// `(reference)`: the same, in an object if it is a value that has none. The first pass removes this and the last.
    Boxed,
    /// `(number)`: the box that the class's `valueOf` gives, from the graph's cache for it or new.
    Box(ClassId),
    New {
        class: ClassId,
        bytes: u32,
    },
    /// `(array class, length)`, with elements of `1 << scale` bytes. Throws for a negative length.
    NewArray {
        scale: u8,
    },
    /// `(array class, lengths..)`
    NewMultiArray,
    /// `(object)`, not null. Its frame state has the lock held.
    Lock,
    Unlock,
    /// `(method id, arguments..)`
    Call,
    /// `(arguments..)`: makes the graph's call of C code of that number.
    Native(u32),
    /// The address of the method's code that takes values [by parts](crate::convention); or 0 if it has none, or if
    /// the stack check would fail. It lasts until the next safepoint.
    PartsEntry(MethodId),
    /// `(address, arguments..)`: calls such code, which may return a value of that class by its parts.
    CallByParts(Option<ClassId>),
    /// What the call before it left in a register. These follow it at once.
    Returned(Location),
    /// `(arguments..)`
    Runtime(RuntimeCall),
    /// `(address, arguments..)`: a C function that reaches no safepoint.
    Leaf(Writes),
    Poll,
    /// Last in the block before a loop: holds the frame state for guards moved out of the loop.
    LoopEntry,
    /// First in a block that runs less often than some allocation: holds the frame state for moving that here.
    Anchor,
    /// `(a, b)`: deoptimizes unless the test holds.
    Guard(Cond, Trap),
    /// `(array, index)`: deoptimizes unless the index is in bounds and the array is not flat. Only lowering makes it.
    PlainIndex(Trap),
    /// `(value)`: keeps it alive up to here.
    KeepAlive,
    /// `(value)`: does nothing, but the value must have been computed, or allocated.
    Consume,
    /// `(inputs..)`: runs the graph's vector loop of that number. Keeps no floating-point register.
    VectorLoop(u32),
    /// `(vector loop)`: one of its results. These follow it at once.
    Result(u8),

    Goto,
    /// `(a, b)`: to the first successor if the test holds.
    If(Cond),
    /// `(index)`, within the bounds of the graph's table of that number, which lists successors.
    Switch(u32),
    /// Follows a node that may throw: to the second successor, a landing pad, if it did.
    Unwind,
    /// `([value], parts..)`
    Return,
    Deoptimize(Trap),
    /// Follows a call that never returns.
    Unreachable,
}

/// What an [`Op::Leaf`] writes: nothing, or one class of locations.
pub type Writes = Option<super::Alias>;

/// The kinds of effect, from the most movable to the least.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Constant,
    /// Depends on its operands alone and cannot fault.
    Speculable,
    /// Has no effect, but is safe only after the checks before it.
    Checked,
    /// Has no effect, but cannot move.
    Pinned,
    /// Must happen. Needs no frame state.
    Ordered,
    /// May deoptimize, but does not return to this code if it does.
    Exits,
    /// May stop for a collection, with every register kept.
    Safepoint,
    /// The same, and may throw.
    Throws,
    /// May do anything, and keeps no register.
    Calls,
    Terminator,
}

impl Op {
    fn effect(self) -> Effect {
        use Effect::*;
        match self {
            Op::Const(_) | Op::Object(_) | Op::Virtual => Constant,
            Op::Binary(BinaryOp::Div | BinaryOp::Rem) => Checked,
            Op::Select(cond) if cond.is_subtype_test() => Checked,
            Op::Unary(_) | Op::Binary(_) | Op::Fma | Op::AddShifted(_) | Op::SubShifted(_) | Op::Compare(_) => {
                Speculable
            }
            Op::Select(_) => Speculable,
            Op::ClassOf | Op::Length | Op::InterfaceTable(_) => Checked,
            Op::Load(access) if access.is_plain() => Checked,
            Op::Load(access) if access.order == Order::Plain => Pinned,
            Op::Param(_) | Op::SameBytes | Op::Thread(_) | Op::Exception | Op::Phi | Op::Pack(_) => Pinned,
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::Fence(_) | Op::Leaf(_) => Ordered,
            Op::KeepAlive | Op::Consume => Ordered,
            Op::Hold | Op::PartsEntry(_) | Op::Returned(_) => Pinned,
            Op::Guard(..) | Op::PlainIndex(_) | Op::LoopEntry | Op::Anchor | Op::Boxed => Exits,
            Op::Poll => Safepoint,
            Op::New { .. } | Op::NewArray { .. } | Op::Box(_) | Op::Lock | Op::Unlock => Throws,
            Op::Call | Op::CallByParts(_) | Op::Native(_) | Op::Runtime(_) | Op::NewMultiArray => Calls,
            Op::Initialize(_) | Op::RangeBarrier(_) | Op::VectorLoop(_) | Op::Result(_) => Ordered,
            Op::Goto | Op::If(_) | Op::Switch(_) | Op::Unwind | Op::Return | Op::Deoptimize(_) | Op::Unreachable => {
                Terminator
            }
        }
    }

    /// Whether it belongs to no block and takes no register of its own.
    pub fn is_constant(self) -> bool {
        self.effect() == Effect::Constant
    }

    /// Whether it may be computed anywhere that its operands are available.
    pub fn is_speculable(self) -> bool {
        self.effect() == Effect::Speculable
    }

    /// Whether an equal node that dominates it may replace it, given no write to what it [`reads`](Op::reads).
    pub fn is_repeatable(self) -> bool {
        matches!(self.effect(), Effect::Speculable | Effect::Checked)
    }

    /// Whether it may go if its result is unused.
    pub fn is_removable(self) -> bool {
        matches!(self.effect(), Effect::Constant | Effect::Speculable | Effect::Checked | Effect::Pinned)
    }

    pub fn is_terminator(self) -> bool {
        self.effect() == Effect::Terminator
    }

    pub fn may_safepoint(self) -> bool {
        matches!(self.effect(), Effect::Safepoint | Effect::Throws | Effect::Calls)
    }

    pub fn may_throw(self) -> bool {
        matches!(self.effect(), Effect::Throws | Effect::Calls)
    }

    pub fn needs_state(self) -> bool {
        self.may_safepoint() || self.effect() == Effect::Exits || matches!(self, Op::Deoptimize(_))
    }

    pub fn clobbers_registers(self) -> bool {
        self.effect() == Effect::Calls || matches!(self, Op::Leaf(_))
    }

    pub fn reads(self) -> AliasSet {
        match self {
            Op::Load(access) | Op::Atomic(_, access) => AliasSet::of(access.alias),
            Op::VectorLoop(_) => AliasSet::ELEMENTS,
            _ if self.clobbers_registers() => AliasSet::ALL,
            _ => AliasSet::EMPTY,
        }
    }

    /// The locations that may differ after it: those it writes, and those whose change it lets this thread see.
    pub fn writes(self) -> AliasSet {
        match self {
            Op::Load(access) if access.order == Order::Volatile => AliasSet::SHARED,
            Op::Store(access) if access.order == Order::Volatile => AliasSet::SHARED | AliasSet::of(access.alias),
            Op::Store(access) | Op::Initialize(access) => AliasSet::of(access.alias),
            Op::Leaf(Some(alias)) => AliasSet::of(alias),
            Op::Atomic(..) | Op::Fence(Fence::Acquire | Fence::Full) | Op::Lock => AliasSet::SHARED,
            Op::Call | Op::CallByParts(_) | Op::Native(_) | Op::Runtime(_) => AliasSet::SHARED,
            Op::VectorLoop(_) => AliasSet::ELEMENTS,
            _ => AliasSet::EMPTY,
        }
    }

    /// The test of its first two operands.
    pub fn condition(self) -> Option<Cond> {
        match self {
            Op::If(cond) | Op::Guard(cond, _) | Op::Select(cond) => Some(cond),
            _ => None,
        }
    }

    /// The same operation with another test.
    pub fn with_condition(self, cond: Cond) -> Op {
        match self {
            Op::If(_) => Op::If(cond),
            Op::Guard(_, trap) => Op::Guard(cond, trap),
            Op::Select(_) => Op::Select(cond),
            _ => unreachable!("{self:?} has no test"),
        }
    }
}
