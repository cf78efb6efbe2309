//! Calls from C to a method handle. A thread that is not attached is attached for the call.

use parking_lot::Mutex;
use smallvec::SmallVec;
use vela_vm::link::member_name;
use vela_vm::object::exception::summary;
use vela_vm::{Handle, Mutator, Root, Thread, Throws, Value, fatal, library, throw};

use super::Place;
use super::machine::{self, Registers, TRAMPOLINE};
use crate::boundary::Unused;

struct Upcall {
    handle: Root,
    arguments: Vec<Place>,
    results: Vec<Place>,
}

/// What C is given the address of.
#[repr(C)]
pub struct Stub {
    code: [u8; TRAMPOLINE.len()],
    data: Data,
}

#[repr(C)]
pub struct Data {
    enter: unsafe extern "C" fn(),
    upcall: Option<Box<Upcall>>,
}

static FREE: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// A stub whose code is in place. Code is written once, a block at a time, and only data changes afterwards.
fn take_stub() -> Option<*mut Stub> {
    const BLOCK_BYTES: usize = 64 << 10;
    let mut free = FREE.lock();
    if free.is_empty() {
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        // SAFETY: a new mapping, which is filled with stubs before anything runs in it.
        unsafe {
            let block = libc::mmap(
                std::ptr::null_mut(),
                BLOCK_BYTES,
                protection,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                -1,
                0,
            );
            let start = Some(block).filter(|&block| block != libc::MAP_FAILED)? as usize;
            free.extend((start..start + BLOCK_BYTES).step_by(size_of::<Stub>()));
            free.iter().for_each(|&stub| {
                (stub as *mut Stub).write(Stub { code: TRAMPOLINE, data: Data { enter: machine::enter, upcall: None } })
            });
            vela_vm::exec::code::publish(start..start + BLOCK_BYTES);
        }
    }
    free.pop().map(|stub| stub as *mut Stub)
}

natives! {
    pub fn make(t, _class: Unused, handle: Handle, _abi: Unused, convention: Handle) -> *mut Stub {
        let places = |name| t.non_null(convention.reference(t, convention.class(t).offset_of(name))).map(|array| Place::all(t, array));
        let (arguments, results) = (places("argRegs")?, places("retRegs")?);
        let Some(stub) = take_stub() else { throw!(t, OutOfMemoryError, "no memory for an upcall stub") };
        (*stub).data.upcall = Some(Box::new(Upcall { handle: Root::strong(t, Some(handle)), arguments, results }));
        stub
    }

    pub fn free(t, _class: Unused, stub: *mut Stub) -> bool {
        let Some(upcall) = (*stub).data.upcall.take() else { return Ok(false) };
        upcall.handle.free(t);
        FREE.lock().push(stub as usize);
        true
    }
}

fn invoke(t: &Mutator, upcall: &Upcall, registers: &mut Registers, stack: usize) -> Throws<()> {
    let (layout, handle) = (library::invoke(t)?, t.non_null(upcall.handle.get(t))?);
    let form = t.non_null(handle.reference(t, layout.method_handle.form))?;
    let method = member_name::target(t, t.non_null(form.reference(t, layout.lambda_form.entry))?)?;
    let mut buffer = [0u64; 8];
    let mut values = SmallVec::<[Value; 8]>::from_elem(handle.into(), 1);
    for (&place, &of) in upcall.arguments.iter().zip(&method.signature().arguments[1..]) {
        // SAFETY: the library says that the caller put a value there, and passes only primitives.
        values.push(unsafe {
            let bits = match place {
                Place::Stack(offset) => ((stack + offset) as *const u64).read_unaligned(),
                Place::ResultBuffer => buffer.as_mut_ptr() as u64,
                _ => *place.register(registers),
            };
            Value::from_bits(t, bits, of)
        });
    }
    let result = t.call(method, &values)?;
    if let [place] = upcall.results[..] {
        *place.register(registers) = result.bits(t);
    } else {
        // SAFETY: the buffer has room for the four registers that a result can take.
        Place::in_buffer(&upcall.results, buffer.as_mut_ptr() as usize)
            .for_each(|(place, at)| *place.register(registers) = unsafe { *at });
    }
    Ok(())
}

pub extern "C" fn receive(registers: &mut Registers, data: &Data, stack: usize) {
    let Some(upcall) = &data.upcall else { fatal("native code called an upcall stub whose arena is closed") };
    let known = Thread::current();
    let thread = known.unwrap_or_else(|| {
        Thread::attach().unwrap_or_else(|error| fatal(format_args!("cannot attach a thread: {error}")))
    });
    thread.enter(|t| {
        t.scope(|t| {
            let attached = if known.is_none() { t.become_java_thread(None, None, true) } else { Ok(()) };
            if let Err(thrown) = attached.and_then(|()| invoke(t, upcall, registers, stack)) {
                fatal(format_args!("an upcall cannot return to native code with {}", summary(t, t.catch(thrown))));
            }
        })
    });
    if known.is_none() {
        thread.detach();
    }
}
