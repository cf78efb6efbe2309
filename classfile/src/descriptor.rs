//! Field and method descriptors (JVMS 4.3), and the types that they name.

use smallvec::SmallVec;

/// A type as fields and arrays store it. The numbers of the primitives are those of `newarray`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[repr(u8)]
pub enum BasicType {
    Boolean = 4,
    Char = 5,
    Float = 6,
    Double = 7,
    Byte = 8,
    Short = 9,
    Int = 10,
    Long = 11,
    Reference = 12,
    Void = 13,
}

/// A type as the operand stack holds it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[repr(u8)]
pub enum Kind {
    Int,
    Long,
    Float,
    Double,
    Reference,
}

impl Kind {
    /// In the order of the typed opcode families.
    pub const ALL: [Kind; 5] = [Kind::Int, Kind::Long, Kind::Float, Kind::Double, Kind::Reference];

    pub const fn slots(self) -> u32 {
        if matches!(self, Kind::Long | Kind::Double) { 2 } else { 1 }
    }

    pub const fn is_floating(self) -> bool {
        matches!(self, Kind::Float | Kind::Double)
    }
}

impl BasicType {
    /// In the order of their numbers.
    pub const ALL: [BasicType; 10] = {
        use BasicType::*;
        [Boolean, Char, Float, Double, Byte, Short, Int, Long, Reference, Void]
    };

    pub fn from_number(number: u8) -> Option<BasicType> {
        Self::ALL.get(usize::from(number).wrapping_sub(4)).copied()
    }

    /// The type whose descriptor starts with `letter`; anything but a primitive's letter or `V` is a reference.
    pub const fn from_letter(letter: u8) -> BasicType {
        match letter {
            b'Z' => Self::Boolean,
            b'C' => Self::Char,
            b'F' => Self::Float,
            b'D' => Self::Double,
            b'B' => Self::Byte,
            b'S' => Self::Short,
            b'I' => Self::Int,
            b'J' => Self::Long,
            b'V' => Self::Void,
            _ => Self::Reference,
        }
    }

    pub const fn letter(self) -> u8 {
        b"ZCFDBSIJLV"[self as usize - 4]
    }

    /// The Java keyword of a primitive.
    pub const fn name(self) -> &'static str {
        ["boolean", "char", "float", "double", "byte", "short", "int", "long", "object", "void"][self as usize - 4]
    }

    /// `None` for void.
    pub const fn kind(self) -> Option<Kind> {
        Some(match self {
            Self::Long => Kind::Long,
            Self::Float => Kind::Float,
            Self::Double => Kind::Double,
            Self::Reference => Kind::Reference,
            Self::Void => return None,
            _ => Kind::Int,
        })
    }

    /// The base-2 logarithm of a primitive's size. The collector decides that of a reference.
    pub const fn size_shift(self) -> Option<u8> {
        match self {
            Self::Boolean | Self::Byte => Some(0),
            Self::Char | Self::Short => Some(1),
            Self::Int | Self::Float => Some(2),
            Self::Long | Self::Double => Some(3),
            Self::Reference | Self::Void => None,
        }
    }
}

/// The length of the field descriptor that `bytes` start with, without looking inside a class name.
#[inline]
pub(crate) fn field_length(bytes: &[u8]) -> Option<usize> {
    let dimensions = bytes.iter().position(|&byte| byte != b'[')?;
    match bytes[dimensions] {
        b'L' => Some(bytes.iter().position(|&byte| byte == b';')? + 1),
        b'Z' | b'C' | b'F' | b'D' | b'B' | b'S' | b'I' | b'J' => Some(dimensions + 1),
        _ => None,
    }
}

/// Splits a well-formed method descriptor into those of its parameters and of its result.
pub fn field_types(descriptor: &[u8]) -> (SmallVec<[&[u8]; 8]>, &[u8]) {
    let mut parameters = SmallVec::new();
    let mut rest = descriptor.get(1..).unwrap_or_default();
    while let Some(length) = field_length(rest) {
        parameters.push(&rest[..length]);
        rest = &rest[length..];
    }
    (parameters, rest.get(1..).unwrap_or_default())
}

/// The basic types of a method's arguments and result.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Signature {
    /// With the receiver first, if there is one.
    pub arguments: SmallVec<[BasicType; 16]>,
    pub result: BasicType,
}

impl Signature {
    /// Reads a well-formed method descriptor.
    pub fn new(descriptor: &[u8], has_receiver: bool) -> Signature {
        let mut arguments = SmallVec::new();
        arguments.extend(has_receiver.then_some(BasicType::Reference));
        let mut rest = &descriptor[1..];
        while let Some(length) = field_length(rest) {
            arguments.push(BasicType::from_letter(rest[0]));
            rest = &rest[length..];
        }
        Signature { arguments, result: BasicType::from_letter(rest[1]) }
    }

    pub fn kinds(&self) -> impl DoubleEndedIterator<Item = Kind> + Clone + '_ {
        self.arguments.iter().filter_map(|argument| argument.kind())
    }

    /// How many locals the arguments fill.
    pub fn slots(&self) -> u32 {
        self.kinds().map(Kind::slots).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::{BasicType::*, *};

    #[test]
    fn a_signature_lists_the_receiver_and_counts_wide_slots() {
        let signature = Signature::new(b"(J[[DLa)b;Z)[I", true);
        assert_eq!(signature.arguments[..], [Reference, Long, Reference, Reference, Boolean]);
        assert_eq!((signature.slots(), signature.result), (6, Reference));
    }
}
