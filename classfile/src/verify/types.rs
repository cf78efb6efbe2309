//! Verification types and frames (JVMS 4.10.1.2), with assignability and merging.

use std::fmt;

use super::{Checked, Hierarchy, reject};
use crate::{BasicType, Kind, mutf8};

const OBJECT: &[u8] = b"java/lang/Object";

/// A class, or an array type.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) struct Named<'a> {
    pub dimensions: u8,
    /// The type of the innermost elements, whose name is empty unless they are references.
    pub bottom: BasicType,
    pub name: &'a [u8],
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Type<'a> {
    Top,
    Int,
    Float,
    Long,
    Double,
    /// The second slot of a `long` or `double`.
    Second,
    Null,
    UninitializedThis,
    /// What the `new` at this bci made.
    Uninitialized(u16),
    Reference(Named<'a>),
}

impl<'a> Named<'a> {
    pub const OBJECT: Named<'static> = Named { dimensions: 0, bottom: BasicType::Reference, name: OBJECT };

    /// The type that a `Class` constant names.
    pub fn class(name: &'a [u8]) -> Self {
        if name.starts_with(b"[") { Named::descriptor(name) } else { Named { name, ..Named::OBJECT } }
    }

    fn descriptor(descriptor: &'a [u8]) -> Self {
        let dimensions = descriptor.iter().take_while(|&&byte| byte == b'[').count();
        let name = descriptor.get(dimensions + 1..descriptor.len() - 1).unwrap_or_default();
        Named { dimensions: dimensions as u8, bottom: BasicType::from_letter(descriptor[dimensions]), name }
    }

    /// The type of the elements, if this is an array.
    pub fn element(self) -> Option<(BasicType, Type<'a>)> {
        let dimensions = self.dimensions.checked_sub(1)?;
        Some(match self.bottom.kind() {
            Some(kind) if dimensions == 0 && kind != Kind::Reference => (self.bottom, Type::of_kind(kind)),
            _ => (BasicType::Reference, Type::Reference(Named { dimensions, ..self })),
        })
    }

    /// How many dimensions this has as an array of references.
    fn reference_dimensions(self) -> u8 {
        self.dimensions - u8::from(self.bottom != BasicType::Reference)
    }

    fn is_assignable_to(self, to: Named<'a>, classes: &dyn Hierarchy<'a>) -> Checked<bool> {
        if self == to || to.bottom != BasicType::Reference || self.reference_dimensions() < to.dimensions {
            return Ok(self == to);
        }
        if to.name == OBJECT {
            return Ok(true);
        }
        if self.dimensions > to.dimensions {
            return Ok(to.name == b"java/lang/Cloneable" || to.name == b"java/io/Serializable");
        }
        Ok(classes.is_interface(to.name)? || classes.is_subclass(self.name, to.name)?)
    }

    fn merge(self, other: Named<'a>, classes: &dyn Hierarchy<'a>) -> Checked<Named<'a>> {
        if self.dimensions != other.dimensions || self.bottom != BasicType::Reference || other.bottom != self.bottom {
            return Ok(Named {
                dimensions: self.reference_dimensions().min(other.reference_dimensions()),
                ..Named::OBJECT
            });
        }
        let mut name = if other.name == OBJECT { OBJECT } else { self.name };
        while name != OBJECT && !classes.is_subclass(other.name, name)? {
            name = classes.superclass(name)?;
        }
        Ok(Named { name, ..self })
    }
}

impl<'a> Type<'a> {
    /// A reference's kind gives `Object`.
    pub fn of_kind(kind: Kind) -> Self {
        [Type::Int, Type::Long, Type::Float, Type::Double, Type::Reference(Named::OBJECT)][kind as usize]
    }

    pub fn class(name: &'a [u8]) -> Self {
        Type::Reference(Named::class(name))
    }

    /// The type of a field descriptor; `None` for `V`.
    pub fn descriptor(descriptor: &'a [u8]) -> Option<Self> {
        BasicType::from_letter(descriptor[0]).kind().map(|kind| match kind {
            Kind::Reference => Type::Reference(Named::descriptor(descriptor)),
            kind => Type::of_kind(kind),
        })
    }

    pub fn is_wide(self) -> bool {
        matches!(self, Type::Long | Type::Double)
    }

    /// Whether it is a reference of any sort, initialized or not.
    pub fn is_reference(self) -> bool {
        matches!(self, Type::Null | Type::UninitializedThis | Type::Uninitialized(_) | Type::Reference(_))
    }

    /// The slots that a value of this type fills.
    pub fn slots(self) -> impl Iterator<Item = Type<'a>> {
        [self, Type::Second].into_iter().take(1 + usize::from(self.is_wide()))
    }

    #[inline]
    pub fn is_assignable_to(self, to: Type<'a>, classes: &dyn Hierarchy<'a>) -> Checked<bool> {
        match (self, to) {
            (_, Type::Top) | (Type::Null, Type::Reference(_)) => Ok(true),
            (Type::Reference(from), Type::Reference(to)) => from.is_assignable_to(to, classes),
            _ => Ok(self == to),
        }
    }

    fn merge(self, other: Type<'a>, classes: &dyn Hierarchy<'a>) -> Checked<Type<'a>> {
        Ok(match (self, other) {
            _ if self == other => self,
            (Type::Null, named @ Type::Reference(_)) | (named @ Type::Reference(_), Type::Null) => named,
            (Type::Reference(a), Type::Reference(b)) => Type::Reference(a.merge(b, classes)?),
            _ => Type::Top,
        })
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Type::Reference(Named { dimensions, bottom, name }) = *self else {
            return f.write_str(&format!("{self:?}").to_lowercase());
        };
        let name = if bottom == BasicType::Reference { mutf8::to_string(name) } else { bottom.name().into() };
        write!(f, "'{name}{}'", "[]".repeat(dimensions.into()))
    }
}

/// The types before an instruction. Locals past the end of the list are `Top`.
#[derive(Clone, Default)]
pub(super) struct Frame<'a> {
    pub locals: Vec<Type<'a>>,
    pub stack: Vec<Type<'a>>,
    /// Whether a constructor has yet to call another.
    pub this_is_uninitialized: bool,
    /// The strict fields that a constructor may have yet to set, by their places among the file's fields.
    pub unset: Vec<u16>,
}

impl<'a> Frame<'a> {
    pub fn local(&self, index: usize) -> Type<'a> {
        self.locals.get(index).copied().unwrap_or(Type::Top)
    }

    /// Checks that this frame, with `stack` for its stack, may flow into `target`.
    pub fn check_assignable(&self, stack: &[Type<'a>], target: &Frame<'a>, classes: &dyn Hierarchy<'a>) -> Checked<()> {
        if stack.len() != target.stack.len() || self.this_is_uninitialized && !target.this_is_uninitialized {
            reject!("Inconsistent stackmap frames");
        }
        if !self.unset.iter().all(|field| target.unset.binary_search(field).is_ok()) {
            reject!("Inconsistent stackmap frames: a strict field may be unset");
        }
        let locals = target.locals.iter().enumerate().map(|(index, &to)| (self.local(index), to));
        for (from, to) in locals.chain(stack.iter().copied().zip(target.stack.iter().copied())) {
            if !from.is_assignable_to(to, classes)? {
                reject!("Inconsistent stackmap frames: type {from} is not assignable to {to}");
            }
        }
        Ok(())
    }

    /// Widens `target` to take in this frame, with `stack` for its stack, and says whether it changed.
    pub fn merge_into(&self, stack: &[Type<'a>], target: &mut Frame<'a>, classes: &dyn Hierarchy<'a>) -> Checked<bool> {
        if stack.len() != target.stack.len() {
            reject!("Inconsistent stack height {} != {}", stack.len(), target.stack.len());
        }
        let mut changed = self.this_is_uninitialized && !std::mem::replace(&mut target.this_is_uninitialized, true);
        let locals = target.locals.iter_mut().enumerate().map(|(index, old)| (old, self.local(index)));
        for (old, new) in locals.chain(target.stack.iter_mut().zip(stack.iter().copied())) {
            let merged = old.merge(new, classes)?;
            changed |= std::mem::replace(old, merged) != merged;
        }
        if target.stack.contains(&Type::Top) {
            reject!("Mismatched stack types");
        }
        Ok(changed)
    }
}
