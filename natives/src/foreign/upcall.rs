//! Calls from C to a method handle. A thread that is not attached is attached as a daemon, until it ends.

use std::ffi::c_void;
use std::sync::LazyLock;

use parking_lot::Mutex;
use vela_vm::exec::foreign::{self, Convention};
use vela_vm::object::exception::summary;
use vela_vm::{Handle, Method, Mutator, Root, Thread, Thrown, fatal, library, throw};

use super::{linker_for, places};
use crate::boundary::Unused;

/// The code of every stub. It points a scratch register just past itself, and jumps to the address that is there.
#[cfg(target_arch = "x86_64")]
const TRAMPOLINE: [u8; 16] = *b"\x4c\x8d\x15\x09\0\0\0\x41\xff\x22\xcc\xcc\xcc\xcc\xcc\xcc"; // lea r10; jmp [r10]
#[cfg(target_arch = "aarch64")]
const TRAMPOLINE: [u8; 16] = *b"\x90\0\0\x10\x11\x02\x40\xf9\x20\x02\x1f\xd6\0\0\0\0"; // adr x16; ldr x17, [x16]; br x17

/// What C is given the address of.
#[repr(C)]
pub struct Stub {
    code: [u8; TRAMPOLINE.len()],
    data: Data,
}

#[repr(C)]
struct Data {
    /// The code for the convention.
    enter: usize,
    /// The method handle, and the linker that invokes it.
    target: Option<(Root, &'static Method)>,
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
            free.extend((start..=start + BLOCK_BYTES - size_of::<Stub>()).step_by(size_of::<Stub>()));
            for &stub in free.iter() {
                (stub as *mut Stub).write(Stub { code: TRAMPOLINE, data: Data { enter: 0, target: None } });
            }
            vela_vm::exec::code::publish(start..start + BLOCK_BYTES);
        }
    }
    free.pop().map(|stub| stub as *mut Stub)
}

natives! {
    pub fn make(t, _class: Unused, handle: Handle, _abi: Unused, convention: Handle) -> *mut Stub {
        let places = |name| t.non_null(convention.reference(t, convention.class(t).offset_of(name))).map(|array| places(t, array));
        let convention = Convention { arguments: places("argRegs")?, results: places("retRegs")?, is_critical: false };
        let of_type = t.non_null(handle.reference(t, library::invoke(t)?.method_handle.of_type))?;
        let linker = linker_for(t, "invokeBasic", of_type, "")?;
        // With a form of its own, the optimizer sees the whole chain of handles as constants.
        t.call_virtual(handle, "customize", "()V", &[])?;
        let Some(stub) = take_stub() else { throw!(t, OutOfMemoryError, "no memory for an upcall stub") };
        let enter = foreign::upcall_stub(convention, receive as *const () as usize) as usize;
        (*stub).data = Data { enter, target: Some((Root::strong(t, Some(handle)), linker)) };
        stub
    }

    pub fn free(t, _class: Unused, stub: *mut Stub) -> bool {
        let Some((handle, _)) = (*stub).data.target.take() else { return Ok(false) };
        handle.free(t);
        FREE.lock().push(stub as usize);
        true
    }
}

#[cold]
fn attach() -> &'static Thread {
    extern "C" fn detach(_: *mut c_void) {
        Thread::current().into_iter().for_each(Thread::detach);
    }
    static AT_EXIT: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
        let mut key = 0;
        // SAFETY: the pointer is valid.
        unsafe { libc::pthread_key_create(&mut key, Some(detach)) };
        key
    });
    let thread = Thread::attach().unwrap_or_else(|error| fatal(format_args!("cannot attach a thread: {error}")));
    thread.enter(|t| t.scope(|t| t.become_java_thread(None, None, true)).unwrap_or_else(|thrown| fail(t, thrown)));
    // SAFETY: the key exists. Its destructor runs for any value but null.
    unsafe { libc::pthread_setspecific(*AT_EXIT, std::ptr::dangling()) };
    thread
}

#[cold]
fn fail(t: &Mutator, thrown: Thrown) -> ! {
    fatal(format_args!("an upcall cannot return to native code with {}", summary(t, t.catch(thrown))))
}

/// `words` has room for the method handle, and then its arguments.
unsafe extern "C" fn receive(data: &Data, words: *mut u64) -> u64 {
    let Some((handle, linker)) = data.target else { fatal("native code called an upcall stub whose arena is closed") };
    // SAFETY: the stub has gathered the arguments, which are all primitives, as the linker's signature has them.
    Thread::current().unwrap_or_else(attach).enter(|t| unsafe {
        words.write(handle.object(t).map_or(0, |handle| handle.address() as u64));
        t.call_with_words(linker, words).unwrap_or_else(|thrown| fail(t, thrown))
    })
}
