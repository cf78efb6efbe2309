//! Instructions (JVMS chapter 6), decoded so that an operation has one form whatever its type or width.

pub mod op;

use crate::reader::{u16_at, u32_at};
use crate::{BasicType, Kind};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    UShr,
    And,
    Or,
    Xor,
}

impl BinaryOp {
    /// The right operand of a shift is an int, whatever the left one is.
    pub fn is_shift(self) -> bool {
        matches!(self, Self::Shl | Self::Shr | Self::UShr)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Condition {
    Eq,
    Ne,
    Lt,
    Ge,
    Gt,
    Le,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum InvokeKind {
    Virtual,
    Special,
    Static,
    Interface,
    Dynamic,
}

impl InvokeKind {
    pub fn has_receiver(self) -> bool {
        !matches!(self, Self::Static | Self::Dynamic)
    }
}

/// A `tableswitch` or `lookupswitch`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Switch<'a> {
    bci: u32,
    pub default: u32,
    /// The first key of a `tableswitch`.
    pub low: Option<i32>,
    table: &'a [u8],
}

impl<'a> Switch<'a> {
    /// Each key with its target, in ascending order of keys.
    pub fn cases(self) -> impl ExactSizeIterator<Item = (i32, u32)> + Clone + 'a {
        let size = if self.low.is_some() { 4 } else { 8 };
        self.table.chunks_exact(size).enumerate().map(move |(index, entry)| {
            let key = self.low.map_or_else(|| u32_at(entry, 0) as i32, |low| low + index as i32);
            (key, self.bci.wrapping_add(u32_at(entry, size - 4)))
        })
    }
}

/// An instruction. Branch targets are absolute, and a bare `u16` is a constant pool index.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Instruction<'a> {
    Nop,
    /// A constant by its bits, with an int sign-extended; the only reference is null.
    Const(Kind, i64),
    /// `ldc` and `ldc_w`.
    Ldc(u16),
    Ldc2(u16),
    Load(Kind, u16),
    Store(Kind, u16),
    Increment(u16, i32),
    /// `Byte` also stands for boolean.
    ArrayLoad(BasicType),
    ArrayStore(BasicType),
    /// Drops that many slots.
    Pop(u8),
    /// Copies the top `count` slots to below the `under` slots beneath them.
    Dup {
        count: u8,
        under: u8,
    },
    Swap,
    Binary(BinaryOp, Kind),
    Negate(Kind),
    Convert(Kind, BasicType),
    /// Pushes -1, 0 or 1; `unordered` if either is NaN.
    Compare {
        kind: Kind,
        unordered: i8,
    },
    /// Compares an int with zero, or a reference with null.
    IfZero(Condition, Kind, u32),
    IfCompare(Condition, Kind, u32),
    Goto(u32),
    Jsr(u32),
    Ret(u16),
    Switch(Switch<'a>),
    Return(Option<Kind>),
    GetStatic(u16),
    PutStatic(u16),
    GetField(u16),
    PutField(u16),
    Invoke(InvokeKind, u16),
    New(u16),
    NewPrimitiveArray(BasicType),
    NewReferenceArray(u16),
    NewMultiArray(u16, u8),
    ArrayLength,
    Throw,
    CheckCast(u16),
    InstanceOf(u16),
    MonitorEnter,
    MonitorExit,
}

impl Instruction<'_> {
    pub fn falls_through(&self) -> bool {
        !matches!(self, Self::Goto(_) | Self::Jsr(_) | Self::Ret(_) | Self::Switch(_) | Self::Return(_) | Self::Throw)
    }

    /// Calls `visit` with each branch target, which may repeat.
    pub fn for_each_target(&self, mut visit: impl FnMut(u32)) {
        match *self {
            Self::IfZero(.., target) | Self::IfCompare(.., target) | Self::Goto(target) | Self::Jsr(target) => {
                visit(target)
            }
            Self::Switch(switch) => {
                switch.cases().for_each(|(_, target)| visit(target));
                visit(switch.default);
            }
            _ => {}
        }
    }
}

/// The instruction at `bci` of verified code, and its length.
#[inline]
pub fn decode(code: &[u8], bci: u32) -> (Instruction<'_>, u32) {
    try_decode(code, bci).expect("a verified instruction")
}

/// Each instruction of verified code from `bci` on, with its bci.
pub fn instructions(code: &[u8], mut bci: u32) -> impl Iterator<Item = (u32, Instruction<'_>)> {
    std::iter::from_fn(move || {
        let (instruction, length) = try_decode(code, bci)?;
        bci += length;
        Some((bci - length, instruction))
    })
}

/// The instruction at `bci` and its length, unless it is unknown or runs past the end.
pub fn try_decode(code: &[u8], bci: u32) -> Option<(Instruction<'_>, u32)> {
    use BasicType as T;
    use BinaryOp::*;
    use Instruction as I;
    use op::*;
    const ELEMENTS: [T; 8] = [T::Int, T::Long, T::Float, T::Double, T::Reference, T::Byte, T::Char, T::Short];
    const CONDITIONS: [Condition; 6] =
        [Condition::Eq, Condition::Ne, Condition::Lt, Condition::Ge, Condition::Gt, Condition::Le];

    let (&opcode, operands) = code.get(bci as usize..)?.split_first()?;
    let byte = |at: usize| operands.get(at).copied();
    let short = |at: usize| operands.get(at..at + 2).map(|bytes| u16_at(bytes, 0));
    let near = || Some(bci.wrapping_add(short(0)? as i16 as u32));
    let far = || Some(bci.wrapping_add(u32_at(operands.get(..4)?, 0)));
    let after = |first: u8| usize::from(opcode - first);
    Some(match opcode {
        NOP => (I::Nop, 1),
        ACONST_NULL => (I::Const(Kind::Reference, 0), 1),
        ICONST_M1..=ICONST_5 => (I::Const(Kind::Int, after(ICONST_M1) as i64 - 1), 1),
        LCONST_0..=LCONST_1 => (I::Const(Kind::Long, after(LCONST_0) as i64), 1),
        FCONST_0..=FCONST_2 => (I::Const(Kind::Float, (after(FCONST_0) as f32).to_bits().into()), 1),
        DCONST_0..=DCONST_1 => (I::Const(Kind::Double, (after(DCONST_0) as f64).to_bits() as i64), 1),
        BIPUSH => (I::Const(Kind::Int, (byte(0)? as i8).into()), 2),
        SIPUSH => (I::Const(Kind::Int, (short(0)? as i16).into()), 3),
        LDC => (I::Ldc(byte(0)?.into()), 2),
        LDC_W => (I::Ldc(short(0)?), 3),
        LDC2_W => (I::Ldc2(short(0)?), 3),
        ILOAD..=ALOAD => (I::Load(Kind::ALL[after(ILOAD)], byte(0)?.into()), 2),
        ILOAD_0..=ALOAD_3 => (I::Load(Kind::ALL[after(ILOAD_0) / 4], after(ILOAD_0) as u16 % 4), 1),
        IALOAD..=SALOAD => (I::ArrayLoad(ELEMENTS[after(IALOAD)]), 1),
        ISTORE..=ASTORE => (I::Store(Kind::ALL[after(ISTORE)], byte(0)?.into()), 2),
        ISTORE_0..=ASTORE_3 => (I::Store(Kind::ALL[after(ISTORE_0) / 4], after(ISTORE_0) as u16 % 4), 1),
        IASTORE..=SASTORE => (I::ArrayStore(ELEMENTS[after(IASTORE)]), 1),
        POP..=POP2 => (I::Pop(1 + after(POP) as u8), 1),
        DUP..=DUP2_X2 => (I::Dup { count: 1 + after(DUP) as u8 / 3, under: after(DUP) as u8 % 3 }, 1),
        SWAP => (I::Swap, 1),
        IADD..=DREM => (I::Binary([Add, Sub, Mul, Div, Rem][after(IADD) / 4], Kind::ALL[after(IADD) % 4]), 1),
        INEG..=DNEG => (I::Negate(Kind::ALL[after(INEG)]), 1),
        ISHL..=LXOR => (I::Binary([Shl, Shr, UShr, And, Or, Xor][after(ISHL) / 2], Kind::ALL[after(ISHL) % 2]), 1),
        IINC => (I::Increment(byte(0)?.into(), (byte(1)? as i8).into()), 3),
        I2L..=D2F => {
            let (from, other) = (after(I2L) / 3, after(I2L) % 3);
            (I::Convert(Kind::ALL[from], ELEMENTS[other + usize::from(other >= from)]), 1)
        }
        I2B..=I2S => (I::Convert(Kind::Int, ELEMENTS[5 + after(I2B)]), 1),
        LCMP => (I::Compare { kind: Kind::Long, unordered: 0 }, 1),
        FCMPL..=DCMPG => {
            (I::Compare { kind: Kind::ALL[2 + after(FCMPL) / 2], unordered: [-1, 1][after(FCMPL) % 2] }, 1)
        }
        IFEQ..=IFLE => (I::IfZero(CONDITIONS[after(IFEQ)], Kind::Int, near()?), 3),
        IF_ICMPEQ..=IF_ICMPLE => (I::IfCompare(CONDITIONS[after(IF_ICMPEQ)], Kind::Int, near()?), 3),
        IF_ACMPEQ..=IF_ACMPNE => (I::IfCompare(CONDITIONS[after(IF_ACMPEQ)], Kind::Reference, near()?), 3),
        IFNULL..=IFNONNULL => (I::IfZero(CONDITIONS[after(IFNULL)], Kind::Reference, near()?), 3),
        GOTO => (I::Goto(near()?), 3),
        GOTO_W => (I::Goto(far()?), 5),
        JSR => (I::Jsr(near()?), 3),
        JSR_W => (I::Jsr(far()?), 5),
        RET => (I::Ret(byte(0)?.into()), 2),
        TABLESWITCH | LOOKUPSWITCH => return switch(code, bci),
        IRETURN..=RETURN => (I::Return(Kind::ALL.get(after(IRETURN)).copied()), 1),
        GETSTATIC => (I::GetStatic(short(0)?), 3),
        PUTSTATIC => (I::PutStatic(short(0)?), 3),
        GETFIELD => (I::GetField(short(0)?), 3),
        PUTFIELD => (I::PutField(short(0)?), 3),
        INVOKEVIRTUAL => (I::Invoke(InvokeKind::Virtual, short(0)?), 3),
        INVOKESPECIAL => (I::Invoke(InvokeKind::Special, short(0)?), 3),
        INVOKESTATIC => (I::Invoke(InvokeKind::Static, short(0)?), 3),
        INVOKEINTERFACE => (I::Invoke(InvokeKind::Interface, short(2).and(short(0))?), 5),
        INVOKEDYNAMIC => (I::Invoke(InvokeKind::Dynamic, short(2).and(short(0))?), 5),
        NEW => (I::New(short(0)?), 3),
        NEWARRAY => (I::NewPrimitiveArray(T::from_number(byte(0)?).filter(|t| t.size_shift().is_some())?), 2),
        ANEWARRAY => (I::NewReferenceArray(short(0)?), 3),
        MULTIANEWARRAY => (I::NewMultiArray(short(0)?, byte(2)?), 4),
        ARRAYLENGTH => (I::ArrayLength, 1),
        ATHROW => (I::Throw, 1),
        CHECKCAST => (I::CheckCast(short(0)?), 3),
        INSTANCEOF => (I::InstanceOf(short(0)?), 3),
        MONITORENTER => (I::MonitorEnter, 1),
        MONITOREXIT => (I::MonitorExit, 1),
        WIDE => match byte(0)? {
            widened @ ILOAD..=ALOAD => (I::Load(Kind::ALL[usize::from(widened - ILOAD)], short(1)?), 4),
            widened @ ISTORE..=ASTORE => (I::Store(Kind::ALL[usize::from(widened - ISTORE)], short(1)?), 4),
            RET => (I::Ret(short(1)?), 4),
            IINC => (I::Increment(short(1)?, (short(3)? as i16).into()), 6),
            _ => return None,
        },
        _ => return None,
    })
}

fn switch(code: &[u8], bci: u32) -> Option<(Instruction<'_>, u32)> {
    let start = (bci as usize + 1).next_multiple_of(4);
    let word = |index: usize| Some(u32_at(code.get(start + 4 * index..start + 4 * index + 4)?, 0) as i32);
    let (low, table_start, size) = if code[bci as usize] == op::TABLESWITCH {
        (Some(word(1)?), start + 12, 4 * (usize::try_from(i64::from(word(2)?) - i64::from(word(1)?)).ok()? + 1))
    } else {
        (None, start + 8, 8 * usize::try_from(word(1)?).ok()?)
    };
    let table = code.get(table_start..table_start + size)?;
    let switch = Switch { bci, default: bci.wrapping_add(word(0)? as u32), low, table };
    Some((Instruction::Switch(switch), (table_start + size) as u32 - bci))
}
