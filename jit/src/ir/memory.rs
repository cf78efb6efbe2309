//! How the IR describes memory: accesses, their ordering, and which of them may overlap.

use std::ops::{BitOr, BitOrAssign};

use vela_classfile::BasicType;

/// A class of locations. Accesses of different classes never overlap, unless one is [raw](Alias::is_raw).
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Alias(u8);

impl Alias {
    pub const COUNT: usize = 64;
    const FIRST_FIELD: u8 = 8;
    const FIRST_FINAL: u8 = 56;
    /// In an array of primitives of any type, or outside the heap, at an offset that the library keeps within bounds.
    pub const BUFFER: Alias = Alias(61);
    /// An address of which nothing is known, as with `Unsafe`.
    pub const ANY: Alias = Alias(62);
    /// Never written once it can be read.
    pub const IMMUTABLE: Alias = Alias(63);

    pub fn element(ty: BasicType) -> Alias {
        Alias(match ty {
            BasicType::Boolean | BasicType::Byte => 0,
            BasicType::Char => 1,
            BasicType::Short => 2,
            BasicType::Int => 3,
            BasicType::Long => 4,
            BasicType::Float => 5,
            BasicType::Double => 6,
            _ => 7,
        })
    }

    /// The class of the `number`th field met. Fields share classes when there are many.
    pub fn field(number: usize) -> Alias {
        Alias(Self::FIRST_FIELD + (number % usize::from(Self::FIRST_FINAL - Self::FIRST_FIELD)) as u8)
    }

    /// The same for a field that only its constructor writes, and so no call does once it has been read.
    pub fn final_field(number: usize) -> Alias {
        Alias(Self::FIRST_FINAL + (number % usize::from(Self::BUFFER.0 - Self::FIRST_FINAL)) as u8)
    }

    /// Whether it stands for several classes.
    pub fn is_raw(self) -> bool {
        matches!(self, Alias::ANY | Alias::BUFFER)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct AliasSet(u64);

impl AliasSet {
    pub const EMPTY: AliasSet = AliasSet(0);
    /// What a call or another thread may write.
    pub const SHARED: AliasSet = AliasSet((1 << Alias::FIRST_FINAL) - 1);
    pub const ELEMENTS: AliasSet = AliasSet((1 << Alias::FIRST_FIELD) - 1);
    pub const ALL: AliasSet = AliasSet((1 << Alias::BUFFER.0) - 1);

    pub fn of(alias: Alias) -> AliasSet {
        match alias {
            Alias::ANY => Self::ALL,
            Alias::BUFFER => AliasSet((1 << Alias::element(BasicType::Reference).0) - 1),
            Alias::IMMUTABLE => Self::EMPTY,
            _ => AliasSet(1 << alias.0),
        }
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn overlaps(self, other: AliasSet) -> bool {
        self.0 & other.0 != 0
    }

    /// The [`Alias::index`] of each member.
    pub fn indices(self) -> impl Iterator<Item = usize> {
        let rest = |bits: u64| (bits != 0).then_some(bits);
        std::iter::successors(rest(self.0), move |bits| rest(bits & (bits - 1)))
            .map(|bits| bits.trailing_zeros() as usize)
    }
}

impl BitOr for AliasSet {
    type Output = AliasSet;

    fn bitor(self, other: AliasSet) -> AliasSet {
        AliasSet(self.0 | other.0)
    }
}

impl BitOrAssign for AliasSet {
    fn bitor_assign(&mut self, other: AliasSet) {
        self.0 |= other.0;
    }
}

/// The access modes of `VarHandle`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Order {
    Plain,
    /// Happens exactly once, where it stands.
    Opaque,
    /// A store that follows all earlier accesses.
    Release,
    Volatile,
}

/// Read-modify-write operations. All are volatile.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Atomic {
    /// `(expected, new) -> 1 or 0`
    CompareAndSet,
    /// `(expected, new) -> old`
    CompareAndExchange,
    Swap,
    Add,
}

/// What an access to a reference needs of the barriers that come before it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Hooks {
    Ordinary,
    /// The slot may be the referent of a `java.lang.ref.Reference`.
    Referent,
    /// None: the slot has had them since the last safepoint.
    Covered,
}

/// The accesses that a range barrier stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Ranged {
    Loads,
    Stores,
}

/// The location `base + (index << scale) + offset`. The index is absent, a non-negative `I32`, or an `I64`.
///
/// A reference in the heap has the type `BasicType::Reference`; a plain one outside it is a `Long` with a `Ref` value.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Access {
    pub ty: BasicType,
    pub alias: Alias,
    pub order: Order,
    pub hooks: Hooks,
    pub scale: u8,
    pub offset: i32,
    /// If not 0, this is a cell of a flat element of so many bytes, by which the index is multiplied in place of the
    /// scale. Lowering does that.
    pub stride: u32,
}

impl Access {
    /// Where an array's elements start.
    pub const ELEMENTS: i32 = vela_gc::layout::ELEMENTS_OFFSET;

    pub fn field(ty: BasicType, alias: Alias, offset: i32) -> Access {
        Access { ty, alias, order: Order::Plain, hooks: Hooks::Ordinary, scale: 0, offset, stride: 0 }
    }

    /// An element of `1 << scale` bytes.
    pub fn element(ty: BasicType, scale: u8) -> Access {
        Access { scale, ..Access::field(ty, Alias::element(ty), Self::ELEMENTS) }
    }

    /// The cell of `1 << scale` bytes at `offset` in a flat element of `stride` bytes.
    pub fn cell(ty: BasicType, scale: u8, offset: u32, stride: u32) -> Access {
        if stride == 1 << scale {
            return Access::element(ty, scale);
        }
        let alias = Alias::element(if ty == BasicType::Reference { ty } else { BasicType::Long });
        Access { alias, offset: Self::ELEMENTS + offset as i32, stride, ..Access::element(ty, scale) }
    }

    /// Metadata that never changes.
    pub fn immutable(ty: BasicType, offset: usize) -> Access {
        Access::field(ty, Alias::IMMUTABLE, offset as i32)
    }

    /// What the index is multiplied by.
    pub fn element_bytes(self) -> i32 {
        if self.stride == 0 { 1 << self.scale } else { self.stride as i32 }
    }

    pub fn ordered(self, order: Order) -> Access {
        Access { order, ..self }
    }

    /// Whether two such loads with no store between them may be made one.
    pub fn is_plain(self) -> bool {
        self.order == Order::Plain && !self.alias.is_raw()
    }
}
