//! What JDK 28's library asks about values: `jdk.internal.value.ValueClass`, and the parts of `Unsafe` for flat storage.
//!
//! To `Unsafe`, a flat array has the offsets of an array of references, and a flat field has an odd offset. Neither is
//! a place in the object, so only the accessors for references and for flat values can use them.

use vela_classfile::BasicType;
use vela_gc::layout::{ELEMENTS_OFFSET, HEADER_BYTES};
use vela_jit::flat::{self, Layout, Tag};
use vela_vm::class::SpecialArray;
use vela_vm::object::identity::are_same;
use vela_vm::{Class, Handle, Mutator, Throws, throw, vm};

use super::member::field_of;
use crate::boundary::{Function, Local, Unused};
use crate::builtin::references;

// The library's numbers for layouts.
const REFERENCE: i32 = 0;
const RESTRICTED_LOOSE: i32 = 2;
const RESTRICTED_ATOMIC: i32 = 3;
const NULLABLE_ATOMIC: i32 = 4;
const NULLABLE_LOOSE: i32 = 5;

fn number(layout: Option<&Layout>) -> i32 {
    match layout
        .filter(|layout| layout.value.is_some())
        .map(|flat| (flat.tag == Tag::Restricted, flat.cells.len() == 1))
    {
        None => REFERENCE,
        Some((true, false)) => RESTRICTED_LOOSE,
        Some((true, true)) => RESTRICTED_ATOMIC,
        Some((false, true)) => NULLABLE_ATOMIC,
        Some((false, false)) => NULLABLE_LOOSE,
    }
}

fn is_restricted(class: &Class) -> bool {
    class.elements.is_some_and(|layout| layout.tag == Tag::Restricted)
}

fn new_array<'t>(
    t: &'t Mutator,
    element: &'static Class,
    special: Option<SpecialArray>,
    length: i32,
) -> Throws<Handle<'t>> {
    element.initialize(t)?;
    t.new_array(
        special.map_or_else(|| element.array_class(t), |special| element.special_array_class(t, special))?,
        length,
    )
}

fn new_filled<'t>(
    t: &'t Mutator,
    element: &'static Class,
    special: SpecialArray,
    length: i32,
    initial: Handle,
) -> Throws<Handle<'t>> {
    let array = new_array(t, element, Some(special), length)?;
    array.fill(t, initial).map(|()| array)
}

exports! {
    fn JVM_NewNullRestrictedAtomicArray(t, element: &'static Class, length: i32, initial: Handle) -> Local {
        new_filled(t, element, SpecialArray::RestrictedAtomic, length, initial)?
    }

    fn JVM_NewNullRestrictedNonAtomicArray(t, element: &'static Class, length: i32, initial: Handle) -> Local {
        new_filled(t, element, SpecialArray::RestrictedLoose, length, initial)?
    }

    fn JVM_NewNullableAtomicArray(t, element: &'static Class, length: i32) -> Local {
        let may_tear = number(element.array_class(t)?.elements) == NULLABLE_LOOSE;
        new_array(t, element, may_tear.then_some(SpecialArray::Reference), length)?
    }

    fn JVM_NewReferenceArray(t, element: &'static Class, length: i32) -> Local {
        new_array(t, element, Some(SpecialArray::Reference), length)?
    }

    fn JVM_CopyOfSpecialArray(t, original: Handle, from: i32, to: i32) -> Local {
        let (class, length) = (original.class(t), original.length(t) as i32);
        if is_restricted(class) && to > length {
            throw!(t, IllegalArgumentException, "Copying of null-free array with uninitialized elements");
        }
        let copy = t.new_array(class, to - from)?;
        super::array::copy(t, original, from, copy, 0, to.min(length) - from)?;
        copy
    }

    fn JVM_IsFlatArray(t, array: Handle) -> bool {
        number(array.class(t).elements) != REFERENCE
    }

    fn JVM_IsNullRestrictedArray(t, array: Handle) -> bool {
        is_restricted(array.class(t))
    }

    fn JVM_IsAtomicArray(t, array: Handle) -> bool {
        array.class(t).elements.is_none_or(|layout| layout.cells.len() == 1)
    }
}

natives! {
    fn is_flat_field(t, _this: Unused, field: Handle) -> bool {
        field_of(t, field).flat_layout().is_some()
    }

    fn field_layout(t, _this: Unused, field: Handle) -> i32 {
        number(field_of(t, field).layout)
    }

    fn has_null_marker(t, _this: Unused, field: Handle) -> bool {
        field_of(t, field).flat_layout().is_some_and(|layout| layout.tag != Tag::Restricted)
    }

    fn null_marker_offset(t) -> i32 {
        Err::<i32, _>(t.raise("java/lang/UnsupportedOperationException", Some("Vela's null markers have no offsets")))?
    }

    fn array_layout(t, _this: Unused, array: Handle) -> i32 {
        number(array.class(t).elements)
    }

    fn array_base(_t) -> i32 {
        ELEMENTS_OFFSET
    }

    fn array_scale(_t) -> i32 {
        vm().heap.access().encoding().bytes() as i32
    }

    fn new_special_array(t, _this: Unused, element: &'static Class, length: i32, layout: i32) -> Local {
        let special = match layout {
            RESTRICTED_LOOSE => Some(SpecialArray::RestrictedLoose),
            RESTRICTED_ATOMIC => Some(SpecialArray::RestrictedAtomic),
            NULLABLE_ATOMIC | NULLABLE_LOOSE => None,
            _ => throw!(t, IllegalArgumentException, "Invalid layout kind"),
        };
        new_array(t, element, special, length)?
    }

    fn get_flat(t, _this: Unused, base: Handle, offset: usize) -> Local {
        references::load(t, Some(base), offset, false)?
    }

    fn put_flat(t, _this: Unused, base: Handle, offset: usize, _layout: i32, _class: Unused, value: Option<Handle>) {
        references::store(t, Some(base), offset, value, false)?
    }

    /// The library finds what was there in the first element of `witness`.
    fn set_flat_if(
        t, _this: Unused, witness: Handle, base: Handle, offset: usize, _layout: i32, _class: Unused,
        expected: Option<Handle>, value: Option<Handle>,
    ) -> bool {
        let found = references::compare_exchange(t, Some(base), offset, expected, value)?;
        witness.store_element(t, 0, found)?;
        are_same(t, found, expected)
    }

    fn value_header_size(_t) -> i64 {
        HEADER_BYTES
    }

    fn object_size(t, _this: Unused, object: Handle) -> i64 {
        object.object(t).size() as i64
    }

    /// The number of primitives, the offset and size of each, and then the offset of each reference.
    fn field_map(t, _this: Unused, class: &'static Class) -> Local {
        let Some(value) = &class.value else { throw!(t, IllegalArgumentException, "{class} is not a concrete value class") };
        let (references, primitives): (Vec<&flat::Part>, Vec<_>) = value.ty.parts.iter().partition(|part| part.ty == BasicType::Reference);
        let mut map = vec![primitives.len() as i32];
        map.extend(primitives.iter().flat_map(|part| [part.offset, flat::size_of(part.ty, vm().heap.access().encoding()) as i32]));
        map.extend(references.iter().map(|part| part.offset));
        t.new_primitive_array(BasicType::Int, &map)?
    }

    fn note_static_access(t, _this: Unused, class: &'static Class, offset: usize, is_write: bool) {
        class.field_at(offset as u32, true).map_or(Ok(()), |field| field.note_static_access(t, is_write))?
    }
}

/// A native method of `Unsafe`.
pub fn find(name: &str) -> Option<Function> {
    Some(match name {
        "isFlatField0" => address!(is_flat_field),
        "fieldLayout0" => address!(field_layout),
        "hasNullMarker0" => address!(has_null_marker),
        "nullMarkerOffset0" => address!(null_marker_offset),
        "arrayLayout0" => address!(array_layout),
        "arrayInstanceBaseOffset0" => address!(array_base),
        "arrayInstanceIndexScale0" => address!(array_scale),
        "newSpecialArray" => address!(new_special_array),
        "getFlatValue" => address!(get_flat),
        "putFlatValue" => address!(put_flat),
        "compareAndSetFlatValueAsBytes" => address!(set_flat_if),
        "valueHeaderSize" => address!(value_header_size),
        "getObjectSize0" => address!(object_size),
        "getFieldMap0" => address!(field_map),
        "notifyStrictStaticAccess0" => address!(note_static_access),
        _ => return None,
    })
}
