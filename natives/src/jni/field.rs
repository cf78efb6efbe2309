//! Getting and setting fields. A `jfieldID` is the address of a [`Field`].

use std::ffi::CStr;

use vela_classfile::mutf8;
use vela_vm::{Class, Field, Handle, Mutator, Throws, throw};

use crate::boundary::{Local, Scalar, Unused};

fn find(t: &Mutator, class: &'static Class, name: &CStr, descriptor: &CStr, is_static: bool) -> Throws<&'static Field> {
    class.initialize(t)?;
    match class.find_field(name.to_bytes(), descriptor.to_bytes()) {
        Some(field) if field.is_static() == is_static => Ok(field),
        _ => throw!(
            t,
            NoSuchFieldError,
            "{class}.{} {}",
            mutf8::to_string(name.to_bytes()),
            mutf8::to_string(descriptor.to_bytes())
        ),
    }
}

natives! {
    pub fn id(t, class: &'static Class, name: &CStr, descriptor: &CStr) -> &'static Field {
        find(t, class, name, descriptor, false)?
    }

    pub fn static_id(t, class: &'static Class, name: &CStr, descriptor: &CStr) -> &'static Field {
        find(t, class, name, descriptor, true)?
    }

    pub fn get<T: Scalar>(t, object: Handle, field: &'static Field) -> T {
        object.get::<T>(t, field.offset)
    }

    pub fn set<T: Scalar>(t, object: Handle, field: &'static Field, value: T) {
        object.set(t, field.offset, value.stored())
    }

    pub fn get_object(t, object: Handle, field: &'static Field) -> Local { object.load_field(t, field)?
    }

    pub fn set_object(t, object: Handle, field: &'static Field, value: Option<Handle>) { object.store_field(t, field, value)?
    }

    pub fn get_static<T: Scalar>(t, _class: Unused, field: &'static Field) -> T {
        field.holder().mirror().get::<T>(t, field.offset)
    }

    pub fn set_static<T: Scalar>(t, _class: Unused, field: &'static Field, value: T) {
        field.holder().mirror().set(t, field.offset, value.stored())
    }

    pub fn get_static_object(t, _class: Unused, field: &'static Field) -> Local {
        field.holder().mirror().reference(t, field.offset)
    }

    pub fn set_static_object(t, _class: Unused, field: &'static Field, value: Option<Handle>) {
        field.holder().mirror().store_field(t, field, value)?
    }
}
