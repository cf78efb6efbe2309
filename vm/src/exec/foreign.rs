//! The generated code of the foreign linker. It is made once for each convention, and kept.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use vela_jit::abi::MethodId;
pub use vela_jit::masm::{FReg, Reg};
use vela_jit::stubs::NativeCall;
pub use vela_jit::stubs::{Convention, Place};

use super::code;
use crate::{Class, Handle, Method, Mutator, vm};

#[derive(Default)]
struct Made {
    downcalls: FxHashMap<(MethodId, Convention), u32>,
    /// By the address of the wrapper.
    calls: FxHashMap<u32, Arc<NativeCall>>,
    upcalls: FxHashMap<Convention, u32>,
}

static MADE: LazyLock<Mutex<Made>> = LazyLock::new(Mutex::default);

/// The class of the last argument of `linkToNative`, and its field that says where the linker goes on.
pub(crate) const ENTRY_POINT: &str = "jdk/internal/foreign/abi/NativeEntryPoint";

pub(crate) fn wrapper_offset(entry_point: &'static Class) -> u32 {
    entry_point.offset_of("downcallStubAddress")
}

/// The wrapper at which `linker` goes on for functions of the convention.
pub fn downcall_wrapper(linker: &'static Method, convention: Convention) -> u32 {
    let (generator, Made { downcalls, calls, .. }) = (&vm().shared.generator, &mut *MADE.lock());
    *downcalls.entry((linker.id(), convention)).or_insert_with_key(|(_, convention)| {
        let call = generator.foreign_call(linker.id(), linker.signature(), convention.clone());
        let wrapper = code::install_stub(&generator.native_wrapper(&call));
        calls.insert(wrapper, call.into());
        wrapper
    })
}

/// What the wrapper of a `NativeEntryPoint` does, for optimized code to do in line.
pub(crate) fn downcall(t: &Mutator, entry_point: Handle) -> Option<Arc<NativeCall>> {
    let class = Some(entry_point.class(t)).filter(|class| class.loader.is_boot() && class.name == ENTRY_POINT)?;
    MADE.lock().calls.get(&(entry_point.get::<u64>(t, wrapper_offset(class)) as u32)).cloned()
}

/// See [`Generator::upcall_stub`](vela_jit::stubs::Generator::upcall_stub). `receive` is always the same.
pub fn upcall_stub(convention: Convention, receive: usize) -> u32 {
    let generate = |convention: &_| code::install_stub(&vm().shared.generator.upcall_stub(convention, receive));
    *MADE.lock().upcalls.entry(convention).or_insert_with_key(generate)
}
