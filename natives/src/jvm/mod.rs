//! The `JVM_*` functions: the union of what the libraries of JDK 17 to 25 import from `libjvm.so`.
#![allow(non_snake_case, reason = "the names are the JDK's")]

mod absent;
mod archive;
mod array;
mod caller;
mod class;
mod constant_pool;
mod dynamic;
mod invoke;
pub mod loader;
mod management;
pub mod member;
mod module;
pub mod object;
mod signal;
mod stack_walk;
mod stdio;
pub mod system;
pub mod thread;
mod throwable;
pub mod value;

use vela_vm::{Handle, Mutator, Throws, library};

/// A `String[]`.
fn strings<'t>(t: &'t Mutator, texts: impl ExactSizeIterator<Item = impl AsRef<str> + Send>) -> Throws<Handle<'t>> {
    t.new_array_from(library().string.class, texts, |t, text| t.new_string(text.as_ref()).map(Some))
}
