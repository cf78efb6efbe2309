//! Binding a native method to its JNI function.

use std::ffi::CString;
use std::fmt::Write;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use vela_classfile::mutf8;
use vela_jit::stubs::{JniMethod, NativeCall};

use super::{code, tiering};
use crate::{Class, Handle, Method, Mutator, Throws, Value, jdk, library, optimizer, throw, vm};

impl Method {
    /// `RegisterNatives`.
    pub fn bind_native(&self, function: usize) {
        self.header.native.store(function, Release);
        self.is_bound.store(true, Release);
    }

    /// Has the function looked up again at the next call. Calls that race with this still find the old one.
    pub fn unbind_native(&self, t: &Mutator) {
        self.is_bound.store(false, SeqCst);
        self.header.entry.store(vm().shared.method_entry(), Release);
        optimizer::native_unbound(t, self);
    }

    pub(crate) fn is_bound(&self) -> bool {
        self.is_bound.load(Acquire)
    }

    /// Whether optimized code may call its function without the wrapper.
    pub(crate) fn may_call_in_line(&self) -> bool {
        self.is_bound()
            && !self.is_synchronized()
            && !self.is_intercepted()
            && tiering::intrinsic_of(self).is_none()
            && crate::routines::find(self).is_none()
    }
}

pub(crate) fn call_of(method: &Method) -> NativeCall {
    let mirror = method.is_static().then(|| method.holder().mirror_root().0);
    let jni = JniMethod { mirror, is_synchronized: method.is_synchronized() };
    vm().shared.generator.jni_call(method.id(), method.signature(), jni)
}

/// The wrapper of a native method, which is bound first.
pub(super) fn entry(t: &Mutator, method: &'static Method) -> Throws<u32> {
    if !method.is_bound() {
        method.bind_native(look_up(t, method)?);
    }
    Ok(code::install_stub_in(method.holder().arena, &vm().shared.generator.native_wrapper(&call_of(method))))
}

/// Escapes a name as the JNI specification says.
fn mangle(text: &[u8]) -> String {
    mutf8::decode(text).fold(String::new(), |mut mangled, unit| {
        match u8::try_from(unit) {
            Ok(b'/') => mangled.push('_'),
            Ok(b'_') => mangled.push_str("_1"),
            Ok(b';') => mangled.push_str("_2"),
            Ok(b'[') => mangled.push_str("_3"),
            Ok(byte) if byte.is_ascii_alphanumeric() => mangled.push(byte.into()),
            _ => _ = write!(mangled, "_0{unit:04x}"),
        }
        mangled
    })
}

fn look_up(t: &Mutator, method: &'static Method) -> Throws<usize> {
    let (holder, descriptor) = (method.holder(), method.descriptor());
    if let Some(function) = holder.loader.is_boot().then(|| (vm().natives.builtin)(method)).flatten() {
        return Ok(function);
    }
    let short = format!("Java_{}_{}", mangle(&holder.name), mangle(&method.name()));
    let long = format!("{short}__{}", mangle(&vela_classfile::field_types(&descriptor).0.concat()));
    let in_libjava = |name: &str| jdk::find_symbol(&vm().jdk.java, &CString::new(name).ok()?);
    if let Some(function) = holder.loader.is_boot().then(|| in_libjava(&short).or_else(|| in_libjava(&long))).flatten()
    {
        return Ok(function);
    }
    for name in [&short, &long] {
        if let function @ 1.. = ask_library(t, method, name)? {
            return Ok(function);
        }
    }
    let (form, libraries) = (method.source_form(), library_paths(t, method)?);
    throw!(t, UnsatisfiedLinkError, "'{form}': no {short} or {long} in the libraries of its class loader, {libraries}")
}

/// The list of the libraries that the method's loader has loaded.
fn library_paths(t: &Mutator, method: &Method) -> Throws<String> {
    let inner =
        |object: Handle<'_>, class: &'static Class| t.non_null(object.reference(t, class.offset_of("libraries")));
    let Some(loader) = method.holder().loader.object(t) else { return Ok("the JDK's own".into()) };
    let libraries = inner(loader, library().class_loader.class)?;
    let paths = t.call_virtual(inner(libraries, libraries.class(t))?, "keySet", "()Ljava/util/Set;", &[])?.reference();
    let text = t.call_virtual(t.non_null(paths)?, "toString", "()Ljava/lang/String;", &[])?.reference();
    Ok(t.non_null(text)?.to_text(t))
}

/// Has `ClassLoader.findNative` search the libraries of the method's loader.
fn ask_library(t: &Mutator, method: &Method, name: &str) -> Throws<usize> {
    let (class, holder) = (library().class_loader.class, method.holder());
    let (loader, name): (Value, Value) = (holder.loader.object(t).into(), t.new_string(name)?.into());
    class.initialize(t)?;
    // Newer libraries check that the class may use native code.
    let checking = "(Ljava/lang/ClassLoader;Ljava/lang/Class;Ljava/lang/String;Ljava/lang/String;)J";
    let address = match class.declared_method("findNative", checking) {
        Some(find) => t.call(find, &[loader, holder.mirror().into(), name, t.new_string_utf8(&method.name())?.into()]),
        None => t.call_static(class, "findNative", "(Ljava/lang/ClassLoader;Ljava/lang/String;)J", &[loader, name]),
    };
    Ok(address?.integer() as usize)
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_escaped() {
        assert_eq!(super::mangle("a/B$é_[I;".as_bytes()), "a_B_00024_000e9_1_3I_2");
    }
}
