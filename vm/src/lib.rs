//! The virtual machine: loading, linking, threads, and running methods in tiers.
//!
//! There is one [`Vm`] in a process. Rust code reaches objects through [`Handle`]s, and only while it holds a
//! [`Mutator`], the proof that its thread is one that a collection must wait for. A Java exception is an `Err`
//! of [`Throws`].

pub mod boot;
pub mod cache;
pub mod class;
pub mod exec;
pub mod fault;
pub mod jdk;
pub mod library;
pub mod link;
pub mod loader;
pub mod memory;
pub mod object;
pub mod optimizer;
pub mod options;
mod routines;
mod sampler;
pub mod symbol;
pub mod thread;

use std::sync::OnceLock;

pub use class::{Class, ClassKind, Field, Method};
pub use library::get as library;
pub use loader::Loader;
pub use memory::roots::Root;
pub use object::exception::{Thrown, Throws};
pub use object::{Handle, Value};
pub use options::Options;
pub use symbol::Symbol;
pub use thread::{Mutator, Thread};

/// What the VM needs from the crate that implements JNI.
#[derive(Clone, Copy)]
pub struct Natives {
    /// The address of the `JNINativeInterface`.
    pub jni_functions: usize,
    /// The JNI function for a native method of the boot loader that the VM itself implements.
    pub builtin: fn(&'static Method) -> Option<usize>,
}

pub struct Vm {
    pub options: Options,
    pub heap: vela_gc::Heap,
    pub target: vela_jit::target::Target,
    pub jdk: jdk::Jdk,
    pub started: std::time::Instant,
    natives: Natives,
    shared: exec::shared::Shared,
}

impl Vm {
    /// Whether the class library runs with JEP 401's value classes.
    pub fn has_preview_values(&self) -> bool {
        self.options.enable_preview && self.jdk.has_values
    }
}

static VM: OnceLock<Vm> = OnceLock::new();

/// The VM, once [`boot::create`] has made it.
#[inline]
pub fn vm() -> &'static Vm {
    VM.get().expect("a VM")
}

/// Prints a line that an option asked for. A closed output does not stop the program.
pub(crate) fn log(line: impl std::fmt::Display) {
    use std::io::Write;
    _ = writeln!(std::io::stdout(), "{line}");
}

/// Ends the process over something that no Java exception can report.
#[cold]
pub fn fatal(message: impl std::fmt::Display) -> ! {
    eprintln!("vela: {message}");
    // SAFETY: it ends the process, without running handlers that could call back into the VM.
    unsafe { libc::_exit(1) }
}
