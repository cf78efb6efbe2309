//! The foreign linker of `java.lang.foreign`, on JDK 21 and later.
//!
//! The library works out which register or stack word each value belongs in. The VM only moves values between those
//! [`Place`]s and Java's arguments, through an image of the registers that a few lines of assembly load or save.

mod downcall;
mod machine;
mod upcall;

use vela_vm::{Handle, Method, Mutator};

use crate::boundary::Function;
use machine::Registers;

/// A `VMStorage`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Integer(usize),
    Float(usize),
    /// A byte offset among the stack arguments.
    Stack(usize),
    Target,
    /// Where a result of several registers is passed, each in its full size.
    ResultBuffer,
    /// Where `errno` is to be kept.
    CallState,
    /// The offset into the heap object that is the previous argument.
    Offset,
}

impl Place {
    fn of(t: &Mutator, storage: Option<Handle>) -> Place {
        let Some(storage) = storage else { return Place::Offset };
        let class = storage.class(t);
        let index = storage.get::<i32>(t, class.offset_of("indexOrOffset")) as usize;
        match storage.get::<u8>(t, class.offset_of("type")) {
            0 => Place::Integer(index),
            1 => Place::Float(index),
            machine::STACK_STORAGE => Place::Stack(index),
            _ => [Place::Target, Place::ResultBuffer, Place::CallState][index],
        }
    }

    fn all(t: &Mutator, storages: Handle) -> Vec<Place> {
        (0..storages.length(t)).map(|index| Place::of(t, storages.element(t, index))).collect()
    }

    fn register(self, registers: &mut Registers) -> &mut u64 {
        match self {
            Place::Integer(number) => &mut registers.integers[number],
            Place::Float(number) => &mut registers.floats[number],
            _ => unreachable!("results are in registers"),
        }
    }

    /// Each result register with its address in the buffer.
    fn in_buffer(results: &[Place], mut buffer: usize) -> impl Iterator<Item = (Place, *mut u64)> {
        results.iter().map(move |&place| {
            let size = if let Place::Float(_) = place { 16 } else { 8 };
            buffer += size;
            (place, (buffer - size) as *mut u64)
        })
    }
}

pub fn find(method: &Method, name: &str) -> Option<Function> {
    Some(match name {
        "makeDowncallStub" => address!(downcall::make),
        "freeDowncallStub0" => address!(downcall::free),
        "makeUpcallStub" => address!(upcall::make),
        "freeUpcallStub0" => address!(upcall::free),
        "linkToNative" if method.result_type().kind().is_some_and(|kind| kind.is_floating()) => {
            address!(downcall::for_float)
        }
        "linkToNative" => address!(downcall::for_integer),
        _ => return None,
    })
}
