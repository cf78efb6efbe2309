//! The code that joins Java frames to each other, to Rust and to C.
//!
//! A [`Generator`] installs the shared stubs and the interpreter once, and then makes code for single signatures and
//! methods. All that it returns is entered at offset 0.

mod entry;
mod hook;
mod intrinsic;
mod linker;
mod native;
mod shared;

use vela_classfile::{BasicType, Kind, Signature};
use vela_gc::Barriers;

pub use self::intrinsic::{Intrinsic, Library};
pub use self::linker::Linker;
pub use self::native::{Convention, JniMethod, NativeCall, Place, Tail};
pub use self::shared::Stubs;
use crate::abi::{ClassId, RuntimeCall, RuntimeFunction};
use crate::masm::Code;
use crate::target::{Arguments, Target};
use crate::template::Interpreter;

/// What generated code must know of the VM.
#[derive(Clone, Copy)]
pub struct Environment {
    pub target: Target,
    pub barriers: Barriers,
    /// The array classes, in the order of [`BasicType::ALL`].
    pub primitive_arrays: [ClassId; 8],
    /// Whether a return from native code needs a fence, because safepoints cannot use `membarrier`.
    pub fenced_transitions: bool,
    pub runtime: fn(RuntimeCall) -> RuntimeFunction,
}

impl Environment {
    pub(crate) fn primitive_array(&self, element: BasicType) -> ClassId {
        self.primitive_arrays[element as usize - BasicType::Boolean as usize]
    }

    pub(crate) fn arguments(&self, signature: &Signature) -> Arguments {
        self.target.java_arguments(signature.kinds().map(Kind::is_floating))
    }
}

pub struct Generator {
    pub environment: Environment,
    pub stubs: Stubs,
    pub interpreter: Interpreter,
}

impl Generator {
    /// `install` copies code to executable memory, and gives its address.
    pub fn new(environment: Environment, mut install: impl FnMut(&Code) -> u32) -> Generator {
        let stubs = Stubs::generate(&environment, &mut install);
        let interpreter = Interpreter::generate(&environment, &stubs, &mut install);
        Generator { environment, stubs, interpreter }
    }
}
