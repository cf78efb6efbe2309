//! The usual case of the accessors that extensions call most, as functions with no frame. Anything else, from a null
//! argument to a safepoint that is due, goes on to the general function.

use vela_vm::memory::low;
use vela_vm::{Field, Handle, Mutator, Thread};

use super::{array, field};
use crate::boundary::{Env, Scalar};

/// Declares functions whose second argument is an object. A body gives `None`, having done nothing, to go on at the
/// general function. It makes no handle and reaches no safepoint.
macro_rules! quick {
    ($(fn $name:ident $(<$generic:ident>)? ($t:ident, $object:ident $(, $argument:ident: $type:ty)*) $(-> $result:ty)?
        $body:block else $general:path;)*) => {$(
        pub unsafe extern "C" fn $name $(<$generic: Scalar>)? (env: Env, object: usize $(, $argument: $type)*) $(-> $result)? {
            // SAFETY: the caller passes its own `JNIEnv`, and arguments as JNI has them.
            unsafe {
                let body = |$t: &Mutator| {
                    let $object = Handle::from_slot(object).filter(|_| !low::WEAK_ROOTS.contains(&object))?;
                    $body
                };
                match Thread::from_env(env).try_enter(body) {
                    Some(result) => result,
                    None => $general(env, object $(, $argument)*),
                }
            }
        }
    )*};
}

/// The address of `count` elements from `start` on, if the array has them.
#[inline(always)]
fn elements<T>(t: &Mutator, array: Handle, start: i32, count: i32) -> Option<*mut T> {
    let (array, start) = (array.object(t), start as u32 as usize);
    (start + count as u32 as usize <= array.length() as usize).then(|| (array.elements() as *mut T).wrapping_add(start))
}

quick! {
    fn get<T>(t, object, field: *const Field) -> T {
        Some(object.get::<T>(t, (*field).offset))
    } else field::get::<T>;

    fn set<T>(t, object, field: *const Field, value: T) {
        object.set(t, (*field).offset, value.stored());
        Some(())
    } else field::set::<T>;

    fn length(t, array) -> i32 {
        Some(array.length(t) as i32)
    } else array::length;

    fn region<T>(t, array, start: i32, count: i32, into: *mut T) {
        elements::<T>(t, array, start, count).map(|from| into.copy_from_nonoverlapping(from, count as usize))
    } else array::region::<T>;

    fn set_region<T>(t, array, start: i32, count: i32, from: *const T) {
        elements::<T>(t, array, start, count).map(|into| into.copy_from_nonoverlapping(from, count as usize))
    } else array::set_region::<T>;

    fn critical(t, array, is_copy: *mut u8) -> usize {
        t.try_pin(array.object(t))?;
        array::report_copy(is_copy, false);
        Some(array.object(t).elements())
    } else array::critical;

    fn release_critical(t, array, _elements: usize, _mode: i32) {
        t.try_unpin(array.object(t))
    } else array::release_critical;
}
