//! The Java Native Interface. A `JNIEnv*` is the thread itself, and a `jobject` is the address of a root slot.

pub mod array;
mod call;
mod check;
mod class;
mod exception;
mod field;
pub mod invocation;
mod quick;
mod reference;
mod string;

use vela_vm::vm;

use crate::boundary::{Function, Java, Local};
use call::{Array, List};

/// Each version of JNI, with the first JDK to have it.
const VERSIONS: &[(i32, u16)] = &[
    (0x1_0001, 1),
    (0x1_0002, 2),
    (0x1_0004, 4),
    (0x1_0006, 6),
    (0x1_0008, 8),
    (0x9_0000, 9),
    (0xa_0000, 10),
    (0x13_0000, 19),
    (0x14_0000, 20),
    (0x15_0000, 21),
    (0x18_0000, 24),
    (0x1c_0000, 28),
];

fn versions() -> impl Iterator<Item = i32> {
    VERSIONS.iter().filter(|&&(_, since)| since <= vm().jdk.version).map(|&(version, _)| version)
}

/// Whether any JDK has it.
pub fn is_version(version: i32) -> bool {
    VERSIONS.iter().any(|&(known, _)| known == version)
}

pub fn supports(version: i32) -> bool {
    versions().any(|known| known == version)
}

extern "C" fn version() -> i32 {
    versions().max().unwrap_or_default()
}

/// The address of the `JNINativeInterface`.
pub fn functions(are_checked: bool) -> usize {
    if are_checked { check::table() } else { table() }.leak().as_ptr() as usize
}

fn virtual_calls<R: Java>() -> [Function; 3] {
    [
        address!(call::variadic_virtual_call::<R>),
        address!(call::virtual_call::<R, List>),
        address!(call::virtual_call::<R, Array>),
    ]
}

fn direct_calls<R: Java>() -> [Function; 3] {
    [
        address!(call::variadic_direct_call::<R>),
        address!(call::direct_call::<R, List>),
        address!(call::direct_call::<R, Array>),
    ]
}

fn static_calls<R: Java>() -> [Function; 3] {
    [
        address!(call::variadic_static_call::<R>),
        address!(call::static_call::<R, List>),
        address!(call::static_call::<R, Array>),
    ]
}

/// The functions in the order of the specification.
fn table() -> Vec<Function> {
    let mut table = vec![Function(std::ptr::null()); 4];
    macro_rules! add {
        ($($function:expr),* $(,)?) => { table.extend([$(address!($function)),*]) };
    }
    macro_rules! add_for_primitives {
        ($($module:ident::$function:ident),*) => {$(add!(
            $module::$function::<u8>, $module::$function::<i8>, $module::$function::<u16>, $module::$function::<i16>,
            $module::$function::<i32>, $module::$function::<i64>, $module::$function::<f32>, $module::$function::<f64>,
        );)*};
    }
    macro_rules! add_calls {
        ($forms:ident) => {
            table.extend(
                [
                    $forms::<Local>(),
                    $forms::<u8>(),
                    $forms::<i8>(),
                    $forms::<u16>(),
                    $forms::<i16>(),
                    $forms::<i32>(),
                    $forms::<i64>(),
                    $forms::<f32>(),
                    $forms::<f64>(),
                    $forms::<()>(),
                ]
                .concat(),
            )
        };
    }
    add!(version, class::define, class::find, class::from_reflected_method, class::from_reflected_field);
    add!(class::to_reflected_method, class::superclass, class::is_assignable, class::to_reflected_field);
    add!(
        exception::throw,
        exception::throw_new,
        exception::occurred,
        exception::describe,
        exception::clear,
        exception::fatal
    );
    add!(
        reference::push_frame,
        reference::pop_frame,
        reference::new_global,
        reference::delete_root,
        reference::delete_local
    );
    add!(reference::is_same, reference::new_local, reference::ensure_capacity);
    add!(class::allocate, call::variadic_new_object, call::new_object::<List>, call::new_object::<Array>);
    add!(class::of, class::is_instance, class::method_id);
    add_calls!(virtual_calls);
    add_calls!(direct_calls);
    add!(field::id, field::get_object);
    add_for_primitives!(quick::get);
    add!(field::set_object);
    add_for_primitives!(quick::set);
    add!(class::static_method_id);
    add_calls!(static_calls);
    add!(field::static_id, field::get_static_object);
    add_for_primitives!(field::get_static);
    add!(field::set_static_object);
    add_for_primitives!(field::set_static);
    add!(string::new, string::length, string::chars, string::release);
    add!(string::new_utf8, string::utf8_length, string::utf8_chars, string::release);
    add!(quick::length, array::new_of_objects, array::element, array::set_element);
    add_for_primitives!(array::new, array::elements, array::release_elements, quick::region, quick::set_region);
    add!(class::register_natives, class::unregister_natives, reference::lock, reference::unlock, invocation::java_vm);
    add!(string::region, string::utf8_region, quick::critical, quick::release_critical, string::chars, string::release);
    add!(reference::new_weak, reference::delete_root, exception::check);
    add!(array::new_direct_buffer, array::direct_buffer_address, array::direct_buffer_capacity);
    add!(reference::kind, class::module, class::is_virtual_thread, string::long_utf8_length, reference::has_identity);
    table
}

#[test]
fn the_table_has_the_specified_length() {
    assert_eq!(table().len(), 237);
}
