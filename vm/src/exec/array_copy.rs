//! The common case of `System.arraycopy`, which generated code calls without leaving Java.

use vela_gc::{Object, ShapeKind, access};
use vela_jit::abi::ClassId;
use vela_jit::flat::Layout;
use vela_jit::runtime::Feature;

use crate::{Class, optimizer, vm};

/// Copies if the ranges are in bounds and no element needs a store check, and gives 1; else 0, having done nothing.
///
/// # Safety
/// The thread is managed, and each address is that of an object or 0.
pub unsafe extern "C" fn try_copy(from: usize, from_index: i32, to: usize, to_index: i32, count: i32) -> u32 {
    // SAFETY: the caller vouches for both.
    let (Some(from), Some(to)) = (unsafe { (Object::from_address(from), Object::from_address(to)) }) else { return 0 };
    let (source, target) = (Class::from_id(ClassId(from.class_word())), Class::from_id(ClassId(to.class_word())));
    let shape = &target.header.shape;
    let fits = |array: Object, index: i32| index as u64 + count as u64 <= array.length().into();
    if !shape.is_array() || (from_index | to_index | count) < 0 || source != target && !source.is_subtype_of(target) {
        return 0;
    }
    if !fits(from, from_index) || !fits(to, to_index) {
        return 0;
    }
    let (bytes, count) = (shape.element_bytes(), count as usize);
    let [from, to] =
        [(from, from_index), (to, to_index)].map(|(array, index)| array.elements() + index as usize * bytes);
    let is_plain_data = |flat: &Layout| flat.references().next().is_none() && !optimizer::has(Feature::Marks);
    // SAFETY: both ranges are elements of one size, and there is no safepoint here.
    unsafe {
        match (source.elements, shape.kind()) {
            (Some(flat), _) if source == target && is_plain_data(flat) => {
                access::copy_elements(from, to, count * bytes, flat.alignment as usize)
            }
            (Some(_), _) | (_, ShapeKind::FlatArray) => return 0,
            (_, ShapeKind::ReferenceArray) => vm().heap.access().copy(from, to, count),
            _ => access::copy_elements(from, to, count * bytes, bytes),
        }
    }
    1
}
