//! `jdk.internal.misc.Unsafe`. A place is an offset in an object, or an address if the object is null.
//!
//! Volatile accesses and atomic updates are sequentially consistent, and pair with each other and with compiled code's.
//! The class library checks the arguments, as far as they can be.

use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

use vela_gc::access::copy_elements;
use vela_gc::layout::ELEMENTS_OFFSET;
use vela_vm::{Class, Handle, Mutator, Throws, throw, vm};

use crate::boundary::{Function, Local, Scalar, Unused};
use crate::jvm::member::field_of;

#[inline]
pub(super) fn place(t: &Mutator, base: Option<Handle>, offset: usize) -> usize {
    base.map_or(0, |base| base.object(t).address()).wrapping_add(offset)
}

/// The widest unit, up to 8 bytes, to which all these addresses and sizes are aligned.
fn common_unit(values: &[usize]) -> usize {
    1 << values.iter().fold(8, |bits, value| bits | value).trailing_zeros()
}

/// One access if the place is aligned, which is all that Java can rely on.
unsafe fn read<T>(address: usize) -> T {
    let place = address as *const T;
    // SAFETY: passed on to the caller.
    unsafe { if place.is_aligned() { place.read_volatile() } else { place.read_unaligned() } }
}

unsafe fn write<T>(address: usize, value: T) {
    let place = address as *mut T;
    // SAFETY: passed on to the caller.
    unsafe { if place.is_aligned() { place.write_volatile(value) } else { place.write_unaligned(value) } }
}

unsafe fn exchange_int(address: usize, expected: i32, value: i32) -> i32 {
    // SAFETY: passed on to the caller.
    let outcome = unsafe { AtomicU32::from_ptr(address as *mut u32) }.compare_exchange(
        expected as u32,
        value as u32,
        SeqCst,
        SeqCst,
    );
    outcome.unwrap_or_else(|found| found) as i32
}

unsafe fn exchange_long(address: usize, expected: u64, value: u64) -> u64 {
    // SAFETY: passed on to the caller.
    let outcome = unsafe { AtomicU64::from_ptr(address as *mut u64) }.compare_exchange(expected, value, SeqCst, SeqCst);
    outcome.unwrap_or_else(|found| found)
}

fn array_shift(t: &Mutator, class: &Class) -> Throws<u8> {
    if !class.is_array() {
        throw!(t, IllegalArgumentException, "not an array class: {class}");
    }
    Ok(if class.elements.is_some() {
        vm().heap.access().encoding().element_shift()
    } else {
        class.header.shape.element_shift()
    })
}

natives! {
    fn get<T: Scalar>(t, _this: Unused, base: Option<Handle>, offset: usize) -> T {
        read::<T>(place(t, base, offset))
    }

    fn put<T: Scalar>(t, _this: Unused, base: Option<Handle>, offset: usize, value: T) {
        write(place(t, base, offset), value)
    }

    fn get_volatile<T: Scalar>(t, _this: Unused, base: Option<Handle>, offset: usize) -> T {
        // The first fence keeps an earlier volatile store, which on AArch64 is only a release, before this load.
        if cfg!(target_arch = "aarch64") {
            fence(SeqCst);
        }
        let value = read::<T>(place(t, base, offset));
        fence(Acquire);
        value
    }

    fn put_volatile<T: Scalar>(t, _this: Unused, base: Option<Handle>, offset: usize, value: T) {
        fence(Ordering::Release);
        write(place(t, base, offset), value);
        fence(SeqCst)
    }

    fn set_int_if(t, _this: Unused, base: Option<Handle>, offset: usize, old: i32, new: i32) -> bool {
        exchange_int(place(t, base, offset), old, new) == old
    }

    fn exchange_int_if(t, _this: Unused, base: Option<Handle>, offset: usize, old: i32, new: i32) -> i32 {
        exchange_int(place(t, base, offset), old, new)
    }

    fn set_long_if(t, _this: Unused, base: Option<Handle>, offset: usize, old: u64, new: u64) -> bool {
        exchange_long(place(t, base, offset), old, new) == old
    }

    fn exchange_long_if(t, _this: Unused, base: Option<Handle>, offset: usize, old: u64, new: u64) -> u64 {
        exchange_long(place(t, base, offset), old, new)
    }

    fn full_fence(_t, _this: Unused) {
        fence(SeqCst)
    }

    fn allocate(_t, _this: Unused, bytes: usize) -> usize {
        libc::malloc(bytes) as usize
    }

    fn reallocate(_t, _this: Unused, address: usize, bytes: usize) -> usize {
        libc::realloc(address as *mut _, bytes) as usize
    }

    fn free(_t, _this: Unused, address: usize) {
        libc::free(address as *mut _)
    }

    fn fill(t, _this: Unused, base: Option<Handle>, offset: usize, bytes: usize, value: u8) {
        (place(t, base, offset) as *mut u8).write_bytes(value, bytes)
    }

    fn copy(t, _this: Unused, from: Option<Handle>, from_offset: usize, to: Option<Handle>, to_offset: usize, bytes: usize) {
        let (from, to) = (place(t, from, from_offset), place(t, to, to_offset));
        copy_elements(from, to, bytes, common_unit(&[from, to, bytes]))
    }

    fn copy_swapping(
        t, _this: Unused, from: Option<Handle>, from_offset: usize, to: Option<Handle>, to_offset: usize,
        bytes: usize, width: usize,
    ) {
        let to = place(t, to, to_offset);
        copy_elements(place(t, from, from_offset), to, bytes, 1);
        let swap = |at: usize| match width {
            2 => write(at, read::<u16>(at).swap_bytes()),
            4 => write(at, read::<u32>(at).swap_bytes()),
            _ => write(at, read::<u64>(at).swap_bytes()),
        };
        (to..to + bytes).step_by(width).for_each(swap)
    }

    fn field_offset(t, _this: Unused, field: Handle) -> i64 {
        instance_or_static(t, field, false)?.unsafe_offset()
    }

    fn static_field_offset(t, _this: Unused, field: Handle) -> i64 {
        instance_or_static(t, field, true)?.offset
    }

    fn static_field_base(t, _this: Unused, field: Handle) -> Local {
        instance_or_static(t, field, true)?.holder().mirror()
    }

    fn named_field_offset(t, _this: Unused, class: &'static Class, name: Handle) -> i64 {
        let name = name.to_utf8(t);
        match class.declared_fields().iter().find(|field| field.name.0 == name) {
            Some(field) => field.unsafe_offset(),
            None => throw!(t, InternalError),
        }
    }

    fn array_base(t, _this: Unused, class: &'static Class) -> i32 {
        array_shift(t, class).map(|_| ELEMENTS_OFFSET)?
    }

    fn array_scale(t, _this: Unused, class: &'static Class) -> i32 {
        1i32 << array_shift(t, class)?
    }

    fn needs_initialization(_t, _this: Unused, class: &'static Class) -> bool {
        !class.is_initialized()
    }

    fn initialize(t, _this: Unused, class: &'static Class) {
        class.initialize(t)?
    }

    fn allocate_instance(t, _this: Unused, class: &'static Class) -> Local {
        t.new_instance(class)?
    }

    fn define_class(
        t, _this: Unused, name: Option<Handle>, bytes: Handle, start: i32, length: i32, loader: Option<Handle>,
        domain: Option<Handle>,
    ) -> Local {
        let bytes = bytes.to_vec::<u8>(t);
        let Some(bytes) = bytes.get(start as u32 as usize..).and_then(|rest| rest.get(..length as u32 as usize)) else {
            throw!(t, ArrayIndexOutOfBoundsException)
        };
        let name = name.map(|name| name.to_internal_name(t));
        crate::jvm::loader::define(t, loader, name.as_deref(), bytes, domain, None)?.mirror()
    }

    fn throw_exception(t, _this: Unused, exception: Handle) {
        Err::<(), _>(t.throw(exception))?
    }

    fn park(t, _this: Unused, is_absolute: bool, time: i64) {
        crate::jvm::thread::park(t, is_absolute, time)
    }

    fn unpark(t, _this: Unused, thread: Option<Handle>) {
        crate::jvm::thread::unpark(t, thread)
    }

    fn load_average(t, _this: Unused, into: Handle, count: i32) -> i32 {
        let mut averages = [0.0; 3];
        let found = libc::getloadavg(averages.as_mut_ptr(), count.min(3));
        into.write(t, 0, &averages[..found.max(0) as usize]);
        found
    }
}

fn instance_or_static(t: &Mutator, field: Handle, is_static: bool) -> Throws<&'static vela_vm::Field> {
    match field_of(t, field) {
        field if field.is_static() == is_static => Ok(field),
        _ => throw!(t, IllegalArgumentException),
    }
}

fn accessor<T: Scalar>(is_get: bool, is_volatile: bool) -> Function {
    match (is_get, is_volatile) {
        (true, false) => address!(get::<T>),
        (true, true) => address!(get_volatile::<T>),
        (false, false) => address!(put::<T>),
        (false, true) => address!(put_volatile::<T>),
    }
}

fn primitive_accessor(name: &str) -> Option<Function> {
    let (verb, rest) = name.split_at_checked(3).filter(|(verb, _)| matches!(*verb, "get" | "put"))?;
    let of = rest.strip_suffix("Volatile");
    let accessor = match of.unwrap_or(rest) {
        "Boolean" => accessor::<u8>,
        "Byte" => accessor::<i8>,
        "Char" => accessor::<u16>,
        "Short" => accessor::<i16>,
        "Int" => accessor::<i32>,
        "Long" => accessor::<i64>,
        "Float" => accessor::<f32>,
        "Double" => accessor::<f64>,
        _ => return None,
    };
    Some(accessor(verb == "get", of.is_some()))
}

pub fn find(name: &str) -> Option<Function> {
    Some(match name {
        "compareAndSetInt" => address!(set_int_if),
        "compareAndExchangeInt" => address!(exchange_int_if),
        "compareAndSetLong" => address!(set_long_if),
        "compareAndExchangeLong" => address!(exchange_long_if),
        "fullFence" | "loadFence" | "storeFence" => address!(full_fence),
        "allocateMemory0" => address!(allocate),
        "reallocateMemory0" => address!(reallocate),
        "freeMemory0" => address!(free),
        "setMemory0" => address!(fill),
        "copyMemory0" => address!(copy),
        "copySwapMemory0" => address!(copy_swapping),
        "objectFieldOffset0" => address!(field_offset),
        "objectFieldOffset1" | "knownObjectFieldOffset0" => address!(named_field_offset),
        "staticFieldOffset0" => address!(static_field_offset),
        "staticFieldBase0" => address!(static_field_base),
        "arrayBaseOffset0" => address!(array_base),
        "arrayIndexScale0" => address!(array_scale),
        "shouldBeInitialized0" => address!(needs_initialization),
        "ensureClassInitialized0" => address!(initialize),
        "allocateInstance" => address!(allocate_instance),
        "defineClass0" => address!(define_class),
        "throwException" => address!(throw_exception),
        "park" => address!(park),
        "unpark" => address!(unpark),
        "getLoadAverage0" => address!(load_average),
        _ => {
            return primitive_accessor(name)
                .or_else(|| super::references::find(name))
                .or_else(|| crate::jvm::value::find(name));
        }
    })
}
