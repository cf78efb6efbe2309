//! Classes and their members. A `jmethodID` is the address of a [`Method`].

use std::ffi::{CStr, c_char};
use std::ops::ControlFlow::Break;

use vela_classfile::mutf8;
use vela_vm::{Class, Field, Handle, Loader, Method, Mutator, Throws, library, throw};

use crate::boundary::{Local, Status, Unused};
use crate::jvm::loader::{self, class_file};
use crate::jvm::member::{field_of, method_of, reflect_field, reflect_method};

/// `JNINativeMethod`
#[repr(C)]
pub struct Registration {
    name: *const c_char,
    descriptor: *const c_char,
    function: usize,
}

/// The loader of the native method's class; of the class that loads the library in `JNI_OnLoad`; else the system's.
fn context(t: &Mutator) -> Throws<&'static Loader> {
    let mut caller = None;
    t.walk(|activation| {
        caller = Some(activation.method.holder());
        Break(())
    });
    Ok(match caller {
        Some(class) if class.name == "jdk/internal/loader/NativeLibraries" => {
            let mirror = t.call_static(class, "getFromClass", "()Ljava/lang/Class;", &[])?.reference();
            mirror.map_or(class, |mirror| Class::of_mirror(t, mirror)).loader
        }
        Some(class) => class.loader,
        None => {
            let class = library().class_loader.class;
            Loader::of(t, t.call_static(class, "getSystemClassLoader", "()Ljava/lang/ClassLoader;", &[])?.reference())
        }
    })
}

fn find_method(
    t: &Mutator,
    class: &'static Class,
    name: &CStr,
    descriptor: &CStr,
    is_static: bool,
) -> Throws<&'static Method> {
    class.initialize(t)?;
    let (name, descriptor) = (name.to_bytes(), descriptor.to_bytes());
    let found = if name.starts_with(b"<") {
        class.declared_method(name, descriptor)
    } else {
        class.find_method(name, descriptor)
    };
    let Some(method) = found.filter(|method| method.is_static() == is_static) else {
        let [class, name, descriptor] = [&class.descriptor(), name, descriptor].map(mutf8::to_string);
        throw!(t, NoSuchMethodError, "{}{class}.{name}{descriptor}", if is_static { "static " } else { "" })
    };
    Ok(method)
}

natives! {
    pub fn define(t, name: Option<&CStr>, loader: Option<Handle>, bytes: *const u8, length: i32) -> Local {
        loader::define(t, loader, name.map(CStr::to_bytes), class_file(bytes, length), None, None)?.mirror()
    }

    pub fn find(t, name: &CStr) -> Local {
        let name = match name.to_bytes() {
            [b'L', name @ .., b';'] | name => name,
        };
        let class = context(t)?.load(t, name)?;
        class.initialize(t)?;
        class.mirror()
    }

    pub fn from_reflected_method(t, executable: Handle) -> &'static Method {
        let method = method_of(t, executable);
        method.holder().initialize(t).map(|()| method)?
    }

    pub fn from_reflected_field(t, field: Handle) -> &'static Field {
        let field = field_of(t, field);
        field.holder().initialize(t).map(|()| field)?
    }

    pub fn to_reflected_method(t, _class: Unused, method: &'static Method) -> Local {
        reflect_method(t, method)?
    }

    pub fn to_reflected_field(t, _class: Unused, field: &'static Field) -> Local {
        reflect_field(t, field)?
    }

    pub fn superclass(_t, class: &'static Class) -> Local {
        class.superclass.filter(|_| !class.is_interface()).map(Class::mirror)
    }

    pub fn is_assignable(_t, from: &'static Class, to: &'static Class) -> bool {
        from.is_subtype_of(to)
    }

    pub fn allocate(t, class: &'static Class) -> Local {
        t.new_instance(class)?
    }

    pub fn of(t, object: Handle) -> Local {
        object.class(t).mirror()
    }

    pub fn is_instance(t, object: Option<Handle>, class: &'static Class) -> bool {
        object.is_none_or(|object| object.is_instance_of(t, class))
    }

    pub fn method_id(t, class: &'static Class, name: &CStr, descriptor: &CStr) -> &'static Method {
        find_method(t, class, name, descriptor, false)?
    }

    pub fn static_method_id(t, class: &'static Class, name: &CStr, descriptor: &CStr) -> &'static Method {
        find_method(t, class, name, descriptor, true)?
    }

    pub fn register_natives(t, class: &'static Class, registrations: *const Registration, count: i32) -> Status {
        for registration in (0..count.max(0) as usize).map(|index| &*registrations.add(index)) {
            let [name, descriptor] = [registration.name, registration.descriptor].map(|text| CStr::from_ptr(text).to_bytes());
            match class.chain().find_map(|class| class.declared_method(name, descriptor)) {
                Some(method) if method.is_native() && registration.function == 0 => method.unbind_native(t),
                Some(method) if method.is_native() => method.bind_native(registration.function),
                Some(method) => throw!(t, NoSuchMethodError, "Method '{}' is not declared as native", method.source_form()),
                None => {
                    let [name, descriptor] = [name, descriptor].map(mutf8::to_string);
                    throw!(t, NoSuchMethodError, "Method {class}.{name}{descriptor} name or signature does not match")
                }
            }
        }
    }

    pub fn unregister_natives(t, class: &'static Class) -> Status {
        class.methods.iter().filter(|method| method.is_native()).for_each(|method| method.unbind_native(t))
    }

    pub fn module(t, class: &'static Class) -> Local {
        class.module().object(t)
    }

    pub fn is_virtual_thread(t, object: Option<Handle>) -> bool {
        object.is_some_and(|object| object.class(t).chain().any(|class| class.name == "java/lang/BaseVirtualThread"))
    }
}
