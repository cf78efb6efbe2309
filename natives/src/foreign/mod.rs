//! The foreign linker of `java.lang.foreign`, on JDK 21 and later.
//!
//! The library works out which register or stack word each value belongs in, and the VM generates the code that moves
//! values between those places and Java's arguments.

mod upcall;

use vela_vm::exec::foreign::{self, Convention, FReg, Place, Reg};
use vela_vm::link::invoke::linker;
use vela_vm::{Handle, Method, Mutator, Throws, library};

use crate::boundary::{Function, Unused};

/// The `type` of a `VMStorage` on the stack.
const STACK_STORAGE: u8 = if cfg!(target_arch = "x86_64") { 3 } else { 2 };

/// What a `VMStorage[]` says.
fn places(t: &Mutator, storages: Handle) -> Vec<Place> {
    let place = |storage: Handle| {
        let class = storage.class(t);
        let index = storage.get::<u32>(t, class.offset_of("indexOrOffset"));
        match storage.get::<u8>(t, class.offset_of("type")) {
            0 => Place::Integer(Reg(index as u8)),
            1 => Place::Float(FReg(index as u8)),
            STACK_STORAGE => {
                Place::Stack { offset: index, bytes: storage.get(t, class.offset_of("segmentMaskOrSize")) }
            }
            _ => [Place::Function, Place::ResultBuffer, Place::CallState][index as usize],
        }
    };
    (0..storages.length(t)).map(|index| storages.element(t, index).map_or(Place::Offset, place)).collect()
}

/// The linker `name` for the arguments of a `MethodType`, with the descriptor of any further one.
fn linker_for(t: &Mutator, name: &str, of_type: Handle, further: &str) -> Throws<&'static Method> {
    let descriptor = t.call_virtual(of_type, "toMethodDescriptorString", "()Ljava/lang/String;", &[])?.reference();
    let descriptor = t.non_null(descriptor)?.to_text(t).replace(')', &format!("{further})"));
    let class = library::invoke(t)?.method_handle.class;
    Ok(linker(class, name.as_bytes(), descriptor.as_bytes()).expect("a linker of the library's"))
}

natives! {
    /// The buffer and the call state show among the arguments.
    fn make_downcall(
        t, _class: Unused, of_type: Handle, _abi: Unused, arguments: Handle, results: Handle,
        _has_buffer: bool, _captures: i32, needs_transition: bool,
    ) -> u64 {
        let convention =
            Convention { arguments: places(t, arguments), results: places(t, results), is_critical: !needs_transition };
        foreign::downcall_wrapper(linker_for(t, "linkToNative", of_type, "Ljava/lang/Object;")?, convention)
    }
}

extern "C" fn keep_downcall() -> bool {
    true
}

pub fn find(name: &str) -> Option<Function> {
    Some(match name {
        "makeDowncallStub" => address!(make_downcall),
        "freeDowncallStub0" => address!(keep_downcall),
        "makeUpcallStub" => address!(upcall::make),
        "freeUpcallStub0" => address!(upcall::free),
        _ => return None,
    })
}
