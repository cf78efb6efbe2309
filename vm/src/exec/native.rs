//! Binding a native method to its JNI function.

use std::ffi::CString;
use std::fmt::Write;
use std::sync::atomic::Ordering::{Acquire, Release};

use vela_classfile::mutf8;
use vela_jit::stubs::NativeMethod;

use super::code;
use crate::{Method, Mutator, Throws, Value, jdk, library, throw, vm};

impl Method {
    /// `RegisterNatives`; or with `None`, has the function looked up again at the next call.
    pub fn bind_native(&self, function: Option<usize>) {
        match function {
            Some(function) => self.header.native.store(function, Release),
            None => {
                self.header.entry.store(vm().shared.method_entry(), Release);
                self.header.native.store(0, Release);
            }
        }
    }
}

/// The wrapper of a native method, which is bound first.
pub(super) fn entry(t: &Mutator, method: &'static Method) -> Throws<u32> {
    if method.header.native.load(Acquire) == 0 {
        method.bind_native(Some(look_up(t, method)?));
    }
    let native = NativeMethod {
        id: method.id(),
        signature: &method.signature(),
        mirror: method.is_static().then(|| method.holder().mirror_root().0),
        is_synchronized: method.is_synchronized(),
    };
    Ok(code::install_stub_in(method.holder().arena, &vm().shared.generator.native_wrapper(&native)))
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
    for name in [short, long] {
        if let function @ 1.. = ask_library(t, method, &name)? {
            return Ok(function);
        }
    }
    throw!(t, UnsatisfiedLinkError, "'{}'", method.source_form())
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
