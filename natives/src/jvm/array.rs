//! `System.arraycopy` and `java.lang.reflect.Array`.

use vela_classfile::BasicType;
use vela_gc::access::copy_elements;
use vela_gc::layout::ELEMENTS_OFFSET;
use vela_vm::exec::array_copy::try_copy;
use vela_vm::{Class, Handle, Mutator, Throws, Value, throw, vm};

use super::invoke::{unbox_as, widen};
use crate::boundary::{Local, Unused};

/// An array's type as `arraycopy`'s messages name it, before the brackets.
fn described(component: &Class) -> &'static str {
    if component.is_primitive() { component.basic_type().name() } else { "object array" }
}

pub(super) fn copy(t: &Mutator, from: Handle, from_index: i32, to: Handle, to_index: i32, count: i32) -> Throws<()> {
    let component = |array: Handle, role: &str| match array.class(t).component() {
        Some(component) => Ok(component),
        None => throw!(t, ArrayStoreException, "arraycopy: {role} type {} is not an array", array.class(t)),
    };
    let (source, target) = (component(from, "source")?, component(to, "destination")?);
    if source.basic_type() != target.basic_type() {
        let (source, target) = (described(source), described(target));
        throw!(t, ArrayStoreException, "arraycopy: type mismatch: can not copy {source}[] into {target}[]");
    }
    let ends = [("source", from, from_index), ("destination", to, to_index)];
    let bounds = |array: Handle| format!("out of bounds for {}[{}]", described(source), array.length(t));
    if let Some(&(role, array, index)) = ends.iter().find(|&&(_, _, index)| index < 0) {
        throw!(t, ArrayIndexOutOfBoundsException, "arraycopy: {role} index {index} {}", bounds(array));
    }
    let Ok(count) = usize::try_from(count) else {
        throw!(t, ArrayIndexOutOfBoundsException, "arraycopy: length {count} is negative")
    };
    if let Some(&(role, array, index)) =
        ends.iter().find(|&&(_, array, index)| index as usize + count > array.length(t))
    {
        throw!(
            t,
            ArrayIndexOutOfBoundsException,
            "arraycopy: last {role} index {} {}",
            index as usize + count,
            bounds(array)
        );
    }

    if from.class(t).elements.or(to.class(t).elements).is_some() {
        return copy_values(t, (from, from_index), (to, to_index), count);
    }
    let (access, shift) = (vm().heap.access(), from.object(t).shape().element_shift());
    let [from, to] = ends.map(|(_, array, index)| array.object(t).elements() + ((index as usize) << shift));
    // SAFETY: both ranges have been checked, and nothing is collected until a throw.
    unsafe {
        if source.is_primitive() {
            copy_elements(from, to, count << shift, 1 << shift);
        } else if source.is_subtype_of(target) {
            access.copy(from, to, count);
        } else {
            for offset in (0..count).map(|index| index << shift) {
                let element = access.load(from + offset, std::sync::atomic::Ordering::Relaxed);
                if element.is_some_and(|element| {
                    !Class::from_id(vela_jit::abi::ClassId(element.class_word())).is_subtype_of(target)
                }) {
                    return refuse_element(t, source, target);
                }
                access.store(to + offset, element, std::sync::atomic::Ordering::Relaxed);
            }
        }
    }
    Ok(())
}

/// Copies checked ranges between arrays of objects, one of which at least is flat.
fn copy_values(
    t: &Mutator,
    (from, from_index): (Handle, i32),
    (to, to_index): (Handle, i32),
    count: usize,
) -> Throws<()> {
    // SAFETY: the thread is managed, and both are objects.
    if unsafe { try_copy(from.object(t).address(), from_index, to.object(t).address(), to_index, count as i32) } != 0 {
        return Ok(());
    }
    let is_backward = from.is_same(t, to) && from_index < to_index;
    for step in (0..count).map(|step| if is_backward { count - 1 - step } else { step }) {
        if !t.scope(|t| from.copy_element(t, from_index as usize + step, to, to_index as usize + step))? {
            return refuse_element(t, component(t, from)?, component(t, to)?);
        }
    }
    Ok(())
}

fn refuse_element(t: &Mutator, source: &Class, target: &Class) -> Throws<()> {
    if !target.is_subtype_of(source) {
        throw!(t, ArrayStoreException, "arraycopy: type mismatch: can not copy {source}[] into {target}[]");
    }
    let cast = format!("can not cast one of the elements of {source}[] to the type of the destination array, {target}");
    throw!(t, ArrayStoreException, "arraycopy: element type mismatch: {cast}")
}

fn component(t: &Mutator, array: Handle) -> Throws<&'static Class> {
    let Some(component) = array.class(t).component() else {
        throw!(t, IllegalArgumentException, "Argument is not an array")
    };
    Ok(component)
}

/// The element's type, and its index once that is checked.
fn locate(t: &Mutator, array: Handle, index: i32) -> Throws<(BasicType, usize)> {
    let of = component(t, array)?.basic_type();
    if index as u32 as usize >= array.length(t) {
        throw!(t, ArrayIndexOutOfBoundsException);
    }
    Ok((of, index as usize))
}

/// The address of a primitive element, with its size.
fn element_bytes(t: &Mutator, array: Handle, index: usize) -> (*mut u8, usize) {
    let shift = array.object(t).shape().element_shift();
    ((array.field_address(t, ELEMENTS_OFFSET as u32) + (index << shift)) as *mut u8, 1 << shift)
}

fn get<'t>(t: &'t Mutator, array: Handle, index: i32) -> Throws<(BasicType, Value<'t>)> {
    let (of, index) = locate(t, array, index)?;
    if of == BasicType::Reference {
        return Ok((of, array.load_element(t, index)?.into()));
    }
    let ((element, size), mut bits) = (element_bytes(t, array, index), 0u64);
    // SAFETY: the index is checked, and the value is not a reference.
    unsafe {
        copy_elements(element as usize, &raw mut bits as usize, size, size);
        Ok((of, Value::from_bits(t, bits, of)))
    }
}

fn set_primitive(t: &Mutator, array: Handle, index: i32, value: Value) -> Throws<()> {
    let ((element, size), bits) = (element_bytes(t, array, locate(t, array, index)?.1), value.bits(t));
    // SAFETY: the index is checked.
    unsafe { copy_elements(&raw const bits as usize, element as usize, size, size) };
    Ok(())
}

fn primitive_component(t: &Mutator, array: Handle) -> Throws<BasicType> {
    match component(t, array)?.basic_type() {
        BasicType::Reference => throw!(t, IllegalArgumentException, "Argument is not an array of primitive type"),
        of => Ok(of),
    }
}

fn array_class(t: &Mutator, element: &'static Class, dimensions: usize) -> Throws<&'static Class> {
    if element.basic_type() == BasicType::Void || element.dimensions() + dimensions > 255 {
        throw!(t, IllegalArgumentException);
    }
    (0..dimensions).try_fold(element, |class, _| class.array_class(t))
}

exports! {
    fn JVM_ArrayCopy(t, _class: Unused, from: Handle, from_index: i32, to: Handle, to_index: i32, count: i32) {
        copy(t, from, from_index, to, to_index, count)?
    }

    fn JVM_GetArrayLength(t, array: Handle) -> i32 {
        component(t, array)?;
        array.length(t) as i32
    }

    fn JVM_GetArrayElement(t, array: Handle, index: i32) -> Local {
        let (of, value) = get(t, array, index)?;
        value.boxed(t, of)?
    }

    /// A `jvalue` is passed and returned as a 64-bit integer.
    fn JVM_GetPrimitiveArrayElement(t, array: Handle, index: i32, wanted: i32) -> u64 {
        primitive_component(t, array)?;
        let (of, value) = get(t, array, index)?;
        widen(t, value, of, BasicType::from_number(wanted as u8).expect("a primitive type"))?.bits(t)
    }

    fn JVM_SetArrayElement(t, array: Handle, index: i32, value: Option<Handle>) {
        let component = component(t, array)?;
        if component.is_primitive() {
            return set_primitive(t, array, index, unbox_as(t, value, component.basic_type())?);
        }
        let (_, index) = locate(t, array, index)?;
        if value.is_some_and(|value| !value.is_instance_of(t, component)) {
            throw!(t, IllegalArgumentException, "array element type mismatch");
        }
        array.store_element(t, index, value)?
    }

    fn JVM_SetPrimitiveArrayElement(t, array: Handle, index: i32, bits: u64, given: u8) {
        let (of, given) = (primitive_component(t, array)?, BasicType::from_number(given).expect("a primitive type"));
        locate(t, array, index)?;
        set_primitive(t, array, index, widen(t, Value::from_bits(t, bits, given), given, of)?)?
    }

    fn JVM_NewArray(t, element: &'static Class, length: i32) -> Local {
        if length < 0 {
            throw!(t, NegativeArraySizeException, "{length}");
        }
        t.new_array(array_class(t, element, 1)?, length)?
    }

    fn JVM_NewMultiArray(t, element: &'static Class, lengths: Handle) -> Local {
        let lengths = lengths.to_vec::<i32>(t);
        if !(1..=255).contains(&lengths.len()) {
            throw!(t, IllegalArgumentException, "Wrong number of dimensions");
        }
        t.new_multi_array(array_class(t, element, lengths.len())?, &lengths)?
    }
}
