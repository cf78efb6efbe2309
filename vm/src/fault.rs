//! The report of a fault in the VM, in generated code or in a native library.
//!
//! The process is lost by then, so the report does what a signal handler may not. Each part is printed as soon as it is
//! known, and a second fault ends the process at once.

use std::ffi::{CStr, c_void};
use std::ops::ControlFlow::{Break, Continue};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::exec::code::{self, Owner};
use crate::exec::frame::{Activation, Frame, FrameKind};
use crate::memory::low;
use crate::{Thread, optimizer, vm};

const SIGNALS: [(i32, &str); 5] = [
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGTRAP, "SIGTRAP"),
];
const MOST_FRAMES: usize = 24;
/// A fault this near the stack pointer is an overflow.
const STACK_REACH: usize = 64 << 10;

type Handler = extern "C" fn(i32, &libc::siginfo_t, &mut libc::ucontext_t);

pub(crate) fn install() {
    SIGNALS.iter().for_each(|&(signal, _)| set_handler(signal, triage, libc::SA_ONSTACK));
    let print_message = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print_message(panic);
        print_java_frames(Thread::current().and_then(|thread| thread.frames().next()));
        // No thread can be allowed to end alone, in a build that would unwind either.
        std::process::abort();
    }));
}

fn set_handler(signal: i32, handler: Handler, flags: i32) {
    // SAFETY: zero is a valid `sigaction`, and the handler has the type that `SA_SIGINFO` calls for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as usize, flags | libc::SA_SIGINFO);
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

/// The program counter, the stack pointer and the frame pointer.
fn registers(context: &libc::ucontext_t) -> [usize; 3] {
    let machine = &context.uc_mcontext;
    #[cfg(target_arch = "x86_64")]
    return [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP].map(|register| machine.gregs[register as usize] as usize);
    #[cfg(target_arch = "aarch64")]
    return [machine.pc, machine.sp, machine.regs[29]].map(|register| register as usize);
}

fn fault_address(info: &libc::siginfo_t) -> usize {
    // SAFETY: the field is only printed and compared.
    unsafe { info.si_addr() as usize }
}

/// If the fault is how optimized code checks for null, sends it on to its exit.
fn resume_null_check(info: &libc::siginfo_t, context: &mut libc::ucontext_t) -> bool {
    let Some(exit) = optimizer::null_exit(registers(context)[0], fault_address(info)) else { return false };
    #[cfg(target_arch = "x86_64")]
    let pc = &mut context.uc_mcontext.gregs[libc::REG_RIP as usize];
    #[cfg(target_arch = "aarch64")]
    let pc = &mut context.uc_mcontext.pc;
    *pc = exit as _;
    true
}

/// Runs on the small signal stack. Unless the thread's own stack is full, it lets the fault happen again there.
extern "C" fn triage(signal: i32, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    let was_sent = info.si_code <= 0;
    if !was_sent && resume_null_check(info, context) {
        return;
    }
    if signal == libc::SIGSEGV && !was_sent && fault_address(info).abs_diff(registers(context)[1]) < STACK_REACH {
        eprintln!("vela: native code overflowed the thread's stack; -Xss makes it larger");
        std::process::abort();
    }
    set_handler(signal, report, 0);
    if was_sent {
        // SAFETY: it has no preconditions.
        unsafe { libc::raise(signal) };
    }
}

extern "C" fn report(signal: i32, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    static REPORTING: AtomicBool = AtomicBool::new(false);
    if info.si_code > 0 && resume_null_check(info, context) {
        return;
    }
    if REPORTING.swap(true, Relaxed) {
        // Another thread's report has a moment to finish.
        std::thread::sleep(std::time::Duration::from_secs(2));
        std::process::abort();
    }
    let ([pc, _, fp], name) =
        (registers(context), SIGNALS.iter().find(|entry| entry.0 == signal).map_or("", |entry| entry.1));
    let thread = std::thread::current();
    eprintln!("vela: {name} at address {:#x} in thread \"{}\"", fault_address(info), thread.name().unwrap_or_default());
    eprintln!("Native frames:");
    if low::CODE.contains(&pc) {
        eprintln!("  {pc:#x} {}", describe_code(pc));
        print_java_frames(Frame { kind: FrameKind::Interpreted, fp, pc, callee_fp: 0, callee_exit: None }.caller());
    } else {
        print_native_frames(pc);
        print_java_frames(Thread::current().and_then(|thread| thread.frames().next()));
    }
    std::process::abort();
}

fn describe_code(pc: usize) -> String {
    match code::blob_at(pc).map(|blob| (&blob.owner, pc - blob.start)) {
        Some((Owner::Baseline(code), offset)) => format!("baseline code of {}+{offset:#x}", code.method),
        Some((Owner::Optimized(code), offset)) => format!("optimized code of {}+{offset:#x}", code.method),
        None if vm().shared.generator.interpreter.code.contains(&(pc as u32)) => "the interpreter".into(),
        None => "a stub".into(),
    }
}

fn print_native_frames(pc: usize) {
    let mut frames = [std::ptr::null_mut::<c_void>(); MOST_FRAMES + 8];
    // SAFETY: the buffer has that length.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
    let callers = frames[..count as usize].iter().map(|&frame| frame as usize).skip_while(|&frame| frame != pc).skip(1);
    for address in [pc].into_iter().chain(callers.take_while(|frame| !low::CODE.contains(frame))) {
        // SAFETY: `dladdr` fills in the structure, whose names are null or C strings.
        unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(address as *const c_void, &mut found);
            let [file, symbol] = [found.dli_fname, found.dli_sname]
                .map(|name| if name.is_null() { c"" } else { CStr::from_ptr(name) }.to_string_lossy());
            eprintln!("  {file}+{:#x} {symbol}", address - found.dli_fbase as usize);
        }
    }
}

fn print_java_frames(innermost: Option<Frame>) {
    let mut count = 0;
    let mut print = |Activation { method, bci }| {
        if count == 0 {
            eprintln!("Java frames:");
        }
        count += 1;
        let line = if method.is_native() { None } else { method.line(bci) };
        eprintln!("  {method}{}", line.map_or(String::new(), |line| format!(" (line {line})")));
        if count < MOST_FRAMES { Continue(()) } else { Break(()) }
    };
    _ = std::iter::successors(innermost, Frame::caller).try_for_each(|frame| frame.activations(&mut print));
}
