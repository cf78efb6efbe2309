//! What native code asks of the VM: JNI, the `JVM_*` entry points of the JDK's own libraries, and the native methods
//! that the class library expects the VM itself to supply.

#[macro_use]
mod boundary;
#[macro_use]
mod variadic;

mod builtin;
mod foreign;
mod jni;
mod jvm;

pub use jni::{invocation, is_version as is_jni_version};

/// What a VM is created with.
pub fn natives(options: &vela_vm::Options) -> vela_vm::Natives {
    vela_vm::Natives { jni_functions: jni::functions(options.checks_jni), builtin: builtin::find }
}
