//! Signals for `sun.misc.Signal` and the shutdown hooks, and the thread dump on SIGQUIT.
//!
//! A handler only writes the signal's number to a pipe. A thread reads it, attaches, and calls the library.

use std::ffi::{CStr, c_char};
use std::io::{PipeReader, Read};
use std::os::fd::IntoRawFd;
use std::sync::LazyLock;

use libc::{SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGQUIT, SIGSEGV, SIGTERM};
use vela_vm::{Mutator, Thread, Throws, vm};

use super::management::dump;

/// What `jdk.internal.misc.Signal` passes for a handler written in Java. 0 and 1 are `SIG_DFL` and `SIG_IGN`.
const JAVA_HANDLER: usize = 2;
const REFUSED: usize = usize::MAX;

/// In the order of their numbers, from 1.
const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP \
                     TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

/// The pipe's writing end, once the dispatcher runs.
static PIPE: LazyLock<Option<i32>> = LazyLock::new(|| {
    let (reader, writer) = std::io::pipe().ok()?;
    let builder =
        std::thread::Builder::new().name("Signal Dispatcher".into()).stack_size(vela_vm::thread::stack_bytes(None));
    builder.spawn(|| dispatch(reader)).ok().map(|_| writer.into_raw_fd())
});

extern "C" fn note(signal: i32) {
    if let Some(pipe) = *PIPE {
        // SAFETY: `write` may be called in a handler, and `errno` is this thread's.
        unsafe {
            let errno = *libc::__errno_location();
            libc::write(pipe, (&raw const signal).cast(), 1);
            *libc::__errno_location() = errno;
        }
    }
}

fn dispatch(pipe: PipeReader) {
    let handle = |t: &Mutator, signal: i32| -> Throws<()> {
        if t.java_object(t).is_none() {
            t.become_java_thread(Some("Signal Dispatcher"), None, true)?;
        }
        if signal == SIGQUIT {
            dump::print(t);
            return Ok(());
        }
        t.call_static(t.boot_class("jdk/internal/misc/Signal")?, "dispatch", "(I)V", &[signal.into()]).map(drop)
    };
    #[allow(clippy::unbuffered_bytes, reason = "signals are few")]
    for signal in pipe.bytes().map_while(Result::ok) {
        let Some(thread) = Thread::current().or_else(|| Thread::attach().ok()) else { continue };
        thread.enter(|t| {
            t.scope(|t| {
                if let Err(thrown) = handle(t, signal.into()) {
                    eprintln!("vela: cannot handle signal {signal}: {}", t.catch(thrown).class(t));
                }
            })
        });
    }
}

/// Sets a signal's handler, unless `handler` is `None`, and returns the one it had.
fn exchange(signal: i32, handler: Option<usize>) -> Option<usize> {
    // SAFETY: zero is a valid `sigaction`, and a handler is the default, ours, or one that native code installed.
    unsafe {
        let (mut new, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        (new.sa_sigaction, new.sa_flags) = (handler.unwrap_or_default(), libc::SA_RESTART);
        let new = if handler.is_some() { &raw const new } else { std::ptr::null() };
        (libc::sigaction(signal, new, &mut old) == 0).then_some(old.sa_sigaction)
    }
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RegisterSignal(signal: i32, handler: usize) -> usize {
    let ours = note as *const () as usize;
    let is_for_shutdown = matches!(signal, SIGHUP | SIGINT | SIGTERM);
    if matches!(signal, SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGQUIT)
        || is_for_shutdown && vm().options.reduce_signals
        || PIPE.is_none()
    {
        return REFUSED;
    }
    if is_for_shutdown {
        // The library asks for these as it starts, which is also the time to offer thread dumps.
        exchange(SIGQUIT, Some(ours));
        // A process started under nohup keeps ignoring them.
        if exchange(signal, None) == Some(libc::SIG_IGN) {
            return libc::SIG_IGN;
        }
    }
    match exchange(signal, Some(if handler == JAVA_HANDLER { ours } else { handler })) {
        Some(old) if old == ours => JAVA_HANDLER,
        old => old.unwrap_or(REFUSED),
    }
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RaiseSignal(signal: i32) -> bool {
    let is_left_alone = matches!(signal, SIGHUP | SIGINT | SIGTERM | SIGQUIT)
        && (vm().options.reduce_signals || exchange(signal, None) == Some(libc::SIG_IGN));
    // SAFETY: it has no preconditions.
    !is_left_alone && unsafe { libc::raise(signal) } == 0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_FindSignal(name: *const c_char) -> i32 {
    // SAFETY: the library passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    NAMES.split_whitespace().position(|known| known.as_bytes() == name).map_or(-1, |index| index as i32 + 1)
}
