//! Arrays and direct buffers. A critical section pins the array's region, and collections go on around it.

use std::ffi::c_void;
use std::sync::OnceLock;

use vela_vm::{Class, Handle, Mutator, Throws, library, throw};

use crate::boundary::{Local, Scalar, Unused};

const COMMIT: i32 = 1;
const ABORT: i32 = 2;

/// Tells native code whether it got a copy, if it asked.
pub(super) unsafe fn report_copy(is_copy: *mut u8, copied: bool) {
    if !is_copy.is_null() {
        // SAFETY: JNI has it null or valid.
        unsafe { *is_copy = copied.into() };
    }
}

/// Memory for `count` elements, which native code gives back to be freed.
pub(super) fn buffer<'a, T>(t: &Mutator, count: usize) -> Throws<&'a mut [T]> {
    // SAFETY: the elements are numbers, which the caller writes before anybody reads them.
    unsafe {
        match libc::malloc((count * size_of::<T>()).max(1)).cast::<T>() {
            memory if memory.is_null() => throw!(t, OutOfMemoryError, "no native memory for a copy"),
            memory => Ok(std::slice::from_raw_parts_mut(memory, count)),
        }
    }
}

#[inline]
fn check_region(t: &Mutator, array: Handle, start: i32, count: i32) -> Throws<()> {
    let (end, length) = (i64::from(start) + i64::from(count), array.length(t));
    if count < 0 {
        throw!(t, ArrayIndexOutOfBoundsException, "Length {count} is negative");
    } else if start < 0 || end > length as i64 {
        throw!(t, ArrayIndexOutOfBoundsException, "Array region {start}..{end} out of bounds for length {length}");
    }
    Ok(())
}

pub fn check_index(t: &Mutator, array: Handle, index: i32) -> Throws<usize> {
    match array.length(t) {
        length if index as u32 as usize >= length => {
            throw!(t, ArrayIndexOutOfBoundsException, "Index {index} out of bounds for length {length}")
        }
        _ => Ok(index as usize),
    }
}

/// `java.nio.Buffer`'s `address` and `capacity`, if the object is a direct buffer.
fn direct_buffer(t: &Mutator, object: Option<Handle>) -> Throws<Option<(usize, i32)>> {
    static LAYOUT: OnceLock<(&Class, u32, u32)> = OnceLock::new();
    let &(direct, address, capacity) = match LAYOUT.get() {
        Some(layout) => layout,
        None => {
            let (direct, buffer) = (t.boot_class("sun/nio/ch/DirectBuffer")?, t.boot_class("java/nio/Buffer")?);
            LAYOUT.get_or_init(|| (direct, buffer.offset_of("address"), buffer.offset_of("capacity")))
        }
    };
    Ok(object
        .filter(|object| object.is_instance_of(t, direct))
        .map(|buffer| (buffer.get(t, address), buffer.get(t, capacity))))
}

pub fn wrap_memory(t: &Mutator, address: usize, capacity: i64) -> Throws<Handle<'_>> {
    let (class, address) = (t.boot_class("java/nio/DirectByteBuffer")?, (address as i64).into());
    if class.declared_method("<init>", "(JJ)V").is_some() {
        t.construct(class, "(JJ)V", &[address, capacity.into()])
    } else {
        t.construct(class, "(JI)V", &[address, (capacity as i32).into()])
    }
}

natives! {
    pub fn length(t, array: Handle) -> i32 {
        array.length(t) as i32
    }

    pub fn new_of_objects(t, length: i32, element: &'static Class, initial: Option<Handle>) -> Local {
        element.initialize(t)?;
        let array = t.new_array(element.array_class(t)?, length)?;
        initial.map_or(Ok(()), |initial| array.fill(t, initial))?;
        array
    }

    pub fn element(t, array: Handle, index: i32) -> Local {
        array.load_element(t, check_index(t, array, index)?)?
    }

    pub fn set_element(t, array: Handle, index: i32, value: Option<Handle>) {
        let (index, class) = (check_index(t, array, index)?, array.class(t));
        if let Some(value) = value.filter(|value| !class.component().is_some_and(|of| value.is_instance_of(t, of))) {
            let place = format!("{}[{index}]{}", class.bottom(), "[]".repeat(class.dimensions() - 1));
            throw!(t, ArrayStoreException, "type mismatch: can not store {} to {place}", value.class(t));
        }
        array.store_element(t, index, value)?
    }

    pub fn new<T: Scalar>(t, length: i32) -> Local {
        t.new_array(library().primitive_array(T::TYPE), length)?
    }

    pub fn elements<T: Scalar>(t, array: Handle, is_copy: *mut u8) -> *mut T {
        let copy = buffer::<T>(t, array.length(t))?;
        array.read(t, 0, copy);
        report_copy(is_copy, true);
        copy.as_mut_ptr()
    }

    pub fn release_elements<T: Scalar>(t, array: Handle, copy: *mut T, mode: i32) {
        if mode != ABORT {
            array.write(t, 0, std::slice::from_raw_parts(copy, array.length(t)));
        }
        if mode != COMMIT {
            libc::free(copy.cast());
        }
    }

    pub fn region<T: Scalar>(t, array: Handle, start: i32, count: i32, into: *mut T) {
        check_region(t, array, start, count)?;
        if count > 0 {
            array.read(t, start as usize, std::slice::from_raw_parts_mut(into, count as usize));
        }
    }

    pub fn set_region<T: Scalar>(t, array: Handle, start: i32, count: i32, from: *const T) {
        check_region(t, array, start, count)?;
        if count > 0 {
            array.write(t, start as usize, std::slice::from_raw_parts(from, count as usize));
        }
    }

    pub fn critical(t, array: Handle, is_copy: *mut u8) -> usize {
        report_copy(is_copy, false);
        t.pin(array.object(t));
        array.object(t).elements()
    }

    pub fn release_critical(t, array: Handle, _elements: Unused, _mode: i32) {
        t.unpin(array.object(t))
    }

    pub fn new_direct_buffer(t, address: *mut c_void, capacity: i64) -> Local {
        wrap_memory(t, address as usize, capacity)?
    }

    pub fn direct_buffer_address(t, buffer: Option<Handle>) -> usize {
        direct_buffer(t, buffer)?.map_or(0, |(address, _)| address)
    }

    pub fn direct_buffer_capacity(t, buffer: Option<Handle>) -> i64 {
        direct_buffer(t, buffer)?.map_or(-1, |(_, capacity)| capacity)
    }
}
