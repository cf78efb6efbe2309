//! The operands and operation names of the portable assembler.

/// A general register, by its number in the instruction set.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Reg(pub u8);

/// A floating-point and vector register.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct FReg(pub u8);

/// The width of an integer operation. A `W32` one ignores the upper halves of its inputs and clears its result's.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Width {
    W32,
    W64,
}

impl Width {
    pub fn bits(self) -> u32 {
        match self {
            Width::W32 => 32,
            Width::W64 => 64,
        }
    }

    pub fn size(self) -> Size {
        match self {
            Width::W32 => Size::U32,
            Width::W64 => Size::U64,
        }
    }

    /// `value` as this width sees it.
    pub fn wrap(self, value: i64) -> i64 {
        match self {
            Width::W32 => i64::from(value as i32),
            Width::W64 => value,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Precision {
    Single,
    Double,
}

impl Precision {
    pub fn width(self) -> Width {
        match self {
            Precision::Single => Width::W32,
            Precision::Double => Width::W64,
        }
    }
}

/// The size of an integer in memory. `I8` and `I16` extend their sign to 32 bits and `I32` to 64; the rest is zero.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Size {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    U64,
}

impl Size {
    pub fn unsigned(log2: u8) -> Size {
        [Size::U8, Size::U16, Size::U32, Size::U64][usize::from(log2)]
    }

    pub fn log2(self) -> u8 {
        match self {
            Size::I8 | Size::U8 => 0,
            Size::I16 | Size::U16 => 1,
            Size::I32 | Size::U32 => 2,
            Size::U64 => 3,
        }
    }
}

/// The address `base + (index << scale) + offset`. All 64 bits of the index count, and `scale` is at most 3.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Mem {
    pub base: Option<Reg>,
    pub index: Option<Reg>,
    pub scale: u8,
    pub offset: i32,
}

impl Mem {
    pub const fn at(base: Reg, offset: i32) -> Mem {
        Mem { base: Some(base), index: None, scale: 0, offset }
    }

    pub const fn indexed(base: Reg, index: Reg, scale: u8, offset: i32) -> Mem {
        Mem { base: Some(base), index: Some(index), scale, offset }
    }

    /// An address below 2 GB.
    pub const fn absolute(address: u32) -> Mem {
        debug_assert!(address <= i32::MAX as u32);
        Mem { base: None, index: None, scale: 0, offset: address as i32 }
    }

    pub const fn plus(self, bytes: i32) -> Mem {
        Mem { offset: self.offset + bytes, ..self }
    }

    pub fn uses(self, register: Reg) -> bool {
        self.base == Some(register) || self.index == Some(register)
    }
}

/// An integer input. One in memory has the width of the operation; any immediate is allowed.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Operand {
    Reg(Reg),
    Imm(i64),
    Mem(Mem),
}

impl Operand {
    pub fn uses(self, register: Reg) -> bool {
        match self {
            Operand::Reg(own) => own == register,
            Operand::Imm(_) => false,
            Operand::Mem(address) => address.uses(register),
        }
    }
}

impl From<Reg> for Operand {
    fn from(register: Reg) -> Operand {
        Operand::Reg(register)
    }
}

impl From<Mem> for Operand {
    fn from(address: Mem) -> Operand {
        Operand::Mem(address)
    }
}

impl From<i64> for Operand {
    fn from(value: i64) -> Operand {
        Operand::Imm(value)
    }
}

impl From<i32> for Operand {
    fn from(value: i32) -> Operand {
        Operand::Imm(value.into())
    }
}

impl From<u32> for Operand {
    fn from(value: u32) -> Operand {
        Operand::Imm(value.into())
    }
}

/// A floating-point input.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum FOperand {
    Reg(FReg),
    /// A constant, by its bits in the precision of the operation.
    Bits(u64),
    Mem(Mem),
}

impl From<FReg> for FOperand {
    fn from(register: FReg) -> FOperand {
        FOperand::Reg(register)
    }
}

impl From<Mem> for FOperand {
    fn from(address: Mem) -> FOperand {
        FOperand::Mem(address)
    }
}

/// Integer operations, with Java's results: shift counts are masked, and `MIN / -1` is `MIN`. A divisor is not 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    /// `a & !b`
    AndNot,
    Shl,
    /// Logical.
    Shr,
    /// Arithmetic.
    Sar,
    RotateLeft,
    RotateRight,
    Div,
    Rem,
    UnsignedDiv,
    UnsignedRem,
    MulHigh,
    UnsignedMulHigh,
    Min,
    Max,
    /// -1, 0 or 1, as 32 bits.
    Compare,
    UnsignedCompare,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Unary {
    Neg,
    Not,
    Abs,
    LeadingZeros,
    TrailingZeros,
    BitCount,
    ReverseBytes,
}

/// Floating-point operations. `Min` and `Max` are Java's: they return NaN for NaN, and order -0.0 before 0.0.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum FBinary {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum FUnary {
    Neg,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    /// To the nearest integer, ties to even.
    Rint,
    /// To the other precision.
    Convert,
}

/// Integer comparisons; the last four are unsigned.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Cond {
    Eq,
    Ne,
    Lt,
    Ge,
    Gt,
    Le,
    Below,
    AboveEq,
    Above,
    BelowEq,
}

impl Cond {
    pub fn negated(self) -> Cond {
        use Cond::*;
        [Ne, Eq, Ge, Lt, Le, Gt, AboveEq, Below, BelowEq, Above][self as usize]
    }

    /// The same comparison with its operands exchanged.
    pub fn swapped(self) -> Cond {
        use Cond::*;
        [Eq, Ne, Gt, Le, Lt, Ge, Above, BelowEq, Below, AboveEq][self as usize]
    }
}

/// Floating-point comparisons. The first five fail on NaN, and their negations hold.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum FCond {
    Eq,
    Lt,
    Le,
    Gt,
    Ge,
    Ne,
    NotLt,
    NotLe,
    NotGt,
    NotGe,
}

impl FCond {
    pub fn negated(self) -> FCond {
        use FCond::*;
        [Ne, NotLt, NotLe, NotGt, NotGe, Eq, Lt, Le, Gt, Ge][self as usize]
    }
}

/// A condition, which is evaluated by the operation that uses it. No flags live between operations.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Test {
    Int(Cond, Width, Operand, Operand),
    /// `a & b == 0`
    NoBits(Width, Operand, Operand),
    /// `a & b != 0`
    AnyBits(Width, Operand, Operand),
    Float(FCond, Precision, FReg, FOperand),
}

impl Test {
    pub fn int(cond: Cond, width: Width, a: impl Into<Operand>, b: impl Into<Operand>) -> Test {
        Test::Int(cond, width, a.into(), b.into())
    }

    pub fn zero(width: Width, value: impl Into<Operand>) -> Test {
        Test::int(Cond::Eq, width, value, 0)
    }

    pub fn nonzero(width: Width, value: impl Into<Operand>) -> Test {
        Test::int(Cond::Ne, width, value, 0)
    }

    pub fn no_bits(width: Width, value: impl Into<Operand>, mask: impl Into<Operand>) -> Test {
        Test::NoBits(width, value.into(), mask.into())
    }

    pub fn any_bits(width: Width, value: impl Into<Operand>, mask: impl Into<Operand>) -> Test {
        Test::AnyBits(width, value.into(), mask.into())
    }

    pub fn negated(self) -> Test {
        match self {
            Test::Int(cond, width, a, b) => Test::Int(cond.negated(), width, a, b),
            Test::NoBits(width, a, b) => Test::AnyBits(width, a, b),
            Test::AnyBits(width, a, b) => Test::NoBits(width, a, b),
            Test::Float(cond, precision, a, b) => Test::Float(cond.negated(), precision, a, b),
        }
    }
}

/// The ordering of a memory access.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Order {
    Plain,
    /// Acquire for a load, release for a store.
    Ordered,
    /// Sequentially consistent with all other volatile accesses.
    Volatile,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Fence {
    /// Earlier loads before later loads and stores.
    Acquire,
    /// Earlier loads and stores before later stores.
    Release,
    /// Orders a constructor's stores before the store that publishes the object.
    StoreStore,
    Full,
}

/// Read-modify-write operations, which order like a volatile load and store.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Atomic {
    Swap,
    Add,
}

/// Where a call or jump goes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Callee {
    /// Generated code, below 2 GB.
    Code(u32),
    /// Any address, such as a Rust function's.
    Far(usize),
    Label(super::Label),
    Reg(Reg),
    /// The 64-bit address stored there.
    Mem(Mem),
}
