//! The `JavaVM`: attaching and detaching threads.

use std::ffi::{CStr, c_char};

use vela_vm::{Mutator, Thread, boot};

use crate::boundary::{Env, Function, local};

pub const OK: i32 = 0;
pub const ERROR: i32 = -1;
const DETACHED: i32 = -2;
pub const BAD_VERSION: i32 = -3;
pub const EXISTS: i32 = -5;
pub const INVALID: i32 = -6;

pub type JavaVm = &'static &'static [Function; 8];

const RESERVED: Function = Function(std::ptr::null());
static FUNCTIONS: [Function; 8] = [
    RESERVED,
    RESERVED,
    RESERVED,
    address!(destroy),
    address!(attach::<false>),
    address!(detach),
    address!(get_env),
    address!(attach::<true>),
];
static JAVA_VM: &[Function; 8] = &FUNCTIONS;
pub static THE_VM: JavaVm = &JAVA_VM;

/// `JavaVMAttachArgs`
#[repr(C)]
struct Attachment {
    version: i32,
    name: *const c_char,
    group: usize,
}

/// Runs `work` managed, for an entry point that is called from a native method but is given no `JNIEnv`.
pub fn on_this_thread<R>(work: impl FnOnce(&Mutator) -> R + Send) -> R {
    Thread::current().expect("an attached thread").enter(|t| t.scope(work))
}

pub extern "C" fn java_vm(_: Env, result: &mut Option<JavaVm>) -> i32 {
    *result = Some(THE_VM);
    OK
}

#[unsafe(no_mangle)]
extern "C" fn JNI_GetCreatedJavaVMs(result: Option<&mut Option<JavaVm>>, room: i32, count: Option<&mut i32>) -> i32 {
    if let Some(result) = result.filter(|_| room > 0 && boot::is_created()) {
        *result = Some(THE_VM);
    }
    count.into_iter().for_each(|count| *count = boot::is_created().into());
    OK
}

extern "C" fn get_env(_: JavaVm, env: &mut Env, version: i32) -> i32 {
    let (status, found) = match Thread::current() {
        None => (DETACHED, 0),
        Some(_) if !super::supports(version) => (BAD_VERSION, 0),
        Some(thread) => (OK, thread.env()),
    };
    *env = found;
    status
}

unsafe extern "C" fn attach<const DAEMON: bool>(_: JavaVm, env: &mut Env, how: Option<&Attachment>) -> i32 {
    if let Some(thread) = Thread::current() {
        *env = thread.env();
        return OK;
    }
    let Ok(thread) = Thread::attach() else { return ERROR };
    let how = how.filter(|how| super::supports(how.version));
    // SAFETY: the name is null or a C string.
    let name = how.filter(|how| !how.name.is_null()).map(|how| unsafe { CStr::from_ptr(how.name) }.to_string_lossy());
    let group = how.map_or(0, |how| how.group);
    // SAFETY: the group is null or a global reference.
    if on_this_thread(|t| t.become_java_thread(name.as_deref(), unsafe { local(t, group) }, DAEMON)).is_err() {
        thread.detach();
        return ERROR;
    }
    *env = thread.env();
    OK
}

extern "C" fn detach(_: JavaVm) -> i32 {
    match Thread::current() {
        Some(thread) if thread.state.exit_frame.get() != 0 => return ERROR,
        Some(thread) => thread.detach(),
        None => {}
    }
    OK
}

extern "C" fn destroy(vm: JavaVm) -> i32 {
    if detach(vm) != OK {
        return ERROR;
    }
    let Ok(thread) = Thread::attach() else { return ERROR };
    let ended =
        thread.enter(|t| t.become_java_thread(Some("DestroyJavaVM"), None, false).and_then(|()| boot::shut_down(t)));
    boot::finish();
    if ended.is_ok() { OK } else { ERROR }
}

/// Ends the calling thread, waits for all others that are not daemons, and runs the shutdown hooks.
pub fn destroy_vm() {
    destroy(THE_VM);
}
