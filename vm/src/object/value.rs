//! Java values of any type, as arguments, results and field contents.

use vela_classfile::BasicType;
use vela_gc::Object;

use crate::{Handle, Mutator, Throws, library};

#[derive(Clone, Copy, Debug)]
pub enum Value<'s> {
    Void,
    /// Also a boolean, byte, char or short.
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Reference(Option<Handle<'s>>),
}

macro_rules! conversions {
    ($($type:ty => $variant:ident),*) => {
        $(impl<'s> From<$type> for Value<'s> {
            fn from(value: $type) -> Self {
                Value::$variant(value.into())
            }
        })*
    };
}
conversions!(bool => Int, i32 => Int, i64 => Long, f32 => Float, f64 => Double);
conversions!(Handle<'s> => Reference, Option<Handle<'s>> => Reference);

impl<'s> Value<'s> {
    pub const NULL: Value<'static> = Value::Reference(None);

    /// Reads a value from the low bits of a register or slot.
    ///
    /// # Safety
    /// A reference is 0 or the current address of an object.
    #[inline]
    pub unsafe fn from_bits(t: &'s Mutator, bits: u64, of: BasicType) -> Value<'s> {
        match of {
            BasicType::Void => Value::Void,
            BasicType::Boolean => Value::Int((bits as u8).into()),
            BasicType::Byte => Value::Int((bits as i8).into()),
            BasicType::Char => Value::Int((bits as u16).into()),
            BasicType::Short => Value::Int((bits as i16).into()),
            BasicType::Int => Value::Int(bits as i32),
            BasicType::Long => Value::Long(bits as i64),
            BasicType::Float => Value::Float(f32::from_bits(bits as u32)),
            BasicType::Double => Value::Double(f64::from_bits(bits)),
            // SAFETY: the caller vouches for the address.
            BasicType::Reference => unsafe { Object::from_address(bits as usize) }.map(|o| t.handle(o)).into(),
        }
    }

    /// The value as a register holds it. A reference's bits last until the next collection.
    #[inline]
    pub fn bits(self, _: &Mutator) -> u64 {
        match self {
            Value::Void => 0,
            Value::Int(value) => u64::from(value as u32),
            Value::Long(value) => value as u64,
            Value::Float(value) => value.to_bits().into(),
            Value::Double(value) => value.to_bits(),
            Value::Reference(handle) => Handle::address_of(handle) as u64,
        }
    }

    pub fn reference(self) -> Option<Handle<'s>> {
        let Value::Reference(handle) = self else { panic!("{self:?} is not a reference") };
        handle
    }

    /// The value of an int or a long.
    pub fn integer(self) -> i64 {
        match self {
            Value::Int(value) => value.into(),
            Value::Long(value) => value,
            _ => panic!("{self:?} is not an integer"),
        }
    }

    /// A primitive of type `of` in a new box, a reference itself, and null for void.
    pub fn boxed<'t>(self, t: &'t Mutator, of: BasicType) -> Throws<Option<Handle<'t>>> {
        let Some((class, offset)) = library().box_of(of) else {
            return Ok(if let Value::Reference(Some(object)) = self { Some(t.handle(object.object(t))) } else { None });
        };
        let object = t.new_instance(class)?;
        object.set_value(t, offset, of, self);
        Ok(Some(object))
    }
}

impl Handle<'_> {
    pub fn value<'t>(self, t: &'t Mutator, offset: u32, of: BasicType) -> Value<'t> {
        let bits = match of.size_shift() {
            None => return self.reference(t, offset).into(),
            Some(0) => self.get::<u8>(t, offset).into(),
            Some(1) => self.get::<u16>(t, offset).into(),
            Some(2) => self.get::<u32>(t, offset).into(),
            Some(_) => self.get::<u64>(t, offset),
        };
        // SAFETY: it is not a reference.
        unsafe { Value::from_bits(t, bits, of) }
    }

    pub fn set_value(self, t: &Mutator, offset: u32, of: BasicType, value: Value) {
        let bits = value.bits(t);
        match of.size_shift() {
            None => self.set_reference(t, offset, value.reference()),
            Some(0) => self.set(t, offset, bits as u8 & if of == BasicType::Boolean { 1 } else { !0 }),
            Some(1) => self.set(t, offset, bits as u16),
            Some(2) => self.set(t, offset, bits as u32),
            Some(_) => self.set(t, offset, bits),
        }
    }

    /// The type and value in a box, or `None` for any other object.
    pub fn unbox<'t>(self, t: &'t Mutator) -> Option<(BasicType, Value<'t>)> {
        BasicType::ALL.into_iter().find_map(|of| {
            let (class, offset) = library().box_of(of)?;
            (class == self.class(t)).then(|| (of, self.value(t, offset, of)))
        })
    }
}
