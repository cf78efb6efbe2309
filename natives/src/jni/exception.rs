//! The pending exception.

use std::ffi::{CStr, c_char};
use std::ops::ControlFlow::Continue;

use vela_vm::{Class, Handle, Thread};

use crate::boundary::{Env, Local, Status};

natives! {
    pub fn throw(t, exception: Handle) -> Status {
        t.throw(exception);
    }

    pub fn throw_new(t, class: &'static Class, message: Option<&CStr>) -> Status {
        t.state.exception.set(0);
        let message = message.map(|message| t.new_string_utf8(message.to_bytes())).transpose()?;
        t.throw(t.new_exception(class, message)?);
    }

    pub fn occurred(t) -> Local {
        t.pending_exception()
    }

    pub fn describe(t) {
        if let Err(thrown) = t.check() {
            let exception = t.catch(thrown);
            eprint!("Exception in thread \"{}\" ", t.java_name(t));
            if let Err(thrown) = t.call_virtual(exception, "printStackTrace", "()V", &[]) {
                t.catch(thrown);
            }
        }
    }

    pub fn clear(t) {
        t.state.exception.set(0)
    }

    pub fn check(t) -> bool {
        t.check().is_err()
    }
}

/// # Safety
/// `env` is the calling thread's, and `message` is a C string.
pub unsafe extern "C" fn fatal(env: Env, message: *const c_char) -> ! {
    // SAFETY: passed on to the caller.
    let (thread, message) = unsafe { (Thread::from_env(env), CStr::from_ptr(message)) };
    eprintln!("FATAL ERROR in native method: {}", message.to_string_lossy());
    thread.enter(|t| {
        t.walk(|activation| {
            eprintln!("\tat {}", activation.method);
            Continue(())
        })
    });
    std::process::abort()
}
