//! The report of a fault in the VM, in generated code or in a native library.
//!
//! The process is lost by then, so the report does what a signal handler may not. Each part is printed as soon as it is
//! known, and a second fault ends the process at once.

use std::ffi::{CStr, c_void};
use std::ops::ControlFlow::{Break, Continue};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use vela_jit::disassembly::instruction_bytes;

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

/// The handlers that the program which embeds the VM had, in the order of [`SIGNALS`].
static HOST_HANDLERS: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

pub(crate) fn install(has_host: bool) {
    // Only an overflow of the stack needs the other one, which is too small to decode an instruction on.
    let stack = |signal| if signal == libc::SIGSEGV { libc::SA_ONSTACK } else { 0 };
    let previous = SIGNALS.map(|(signal, _)| set_handler(signal, triage, stack(signal)));
    if has_host {
        HOST_HANDLERS.get_or_init(|| previous);
        // The library expects an error from a write to a closed pipe.
        let pipe = set_handler(libc::SIGPIPE, ignore, libc::SA_RESTART);
        if pipe.sa_sigaction != libc::SIG_DFL {
            // SAFETY: it is the action that the host had.
            unsafe { libc::sigaction(libc::SIGPIPE, &pipe, std::ptr::null_mut()) };
        }
    }
    let print_message = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print_message(panic);
        print_own_java_frames();
        // No thread can be allowed to end alone, in a build that would unwind either.
        std::process::abort();
    }));
}

extern "C" fn ignore(_: i32, _: &libc::siginfo_t, _: &mut libc::ucontext_t) {}

/// Gives the action that it replaces.
fn set_handler(signal: i32, handler: Handler, flags: i32) -> libc::sigaction {
    // SAFETY: zero is a valid `sigaction`, and the handler has the type that `SA_SIGINFO` calls for.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as usize, flags | libc::SA_SIGINFO);
        libc::sigaction(signal, &action, &mut previous);
        previous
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

/// Where to go on after a fault that is how optimized code checks for null, or that is an access to a mapped file which
/// has shrunk. Such an access is skipped, and throws at the thread's next poll.
fn resumption(signal: i32, info: &libc::siginfo_t, pc: usize) -> Option<usize> {
    if signal != libc::SIGBUS {
        return optimizer::null_exit(pc, fault_address(info)).filter(|_| info.si_code > 0);
    }
    let thread = Thread::current().filter(|thread| info.si_code == libc::BUS_ADRERR && thread.is_managed())?;
    thread.note_access_fault();
    // SAFETY: the instruction has been fetched, and no code ends with one that accesses memory.
    Some(pc + instruction_bytes(vm().target.cpu, unsafe { std::slice::from_raw_parts(pc as *const u8, 15) }))
}

/// Whether the fault has been dealt with, here or by the host program.
fn handle(signal: i32, info: &libc::siginfo_t, context: &mut libc::ucontext_t) -> bool {
    let pc = registers(context)[0];
    if let Some(onward) = resumption(signal, info, pc) {
        #[cfg(target_arch = "x86_64")]
        let pc = &mut context.uc_mcontext.gregs[libc::REG_RIP as usize];
        #[cfg(target_arch = "aarch64")]
        let pc = &mut context.uc_mcontext.pc;
        *pc = onward as _;
        return true;
    }
    let mut handlers = HOST_HANDLERS.get().into_iter().flatten().zip(SIGNALS);
    let host = handlers.find_map(|(action, (own, _))| (own == signal).then_some(action.sa_sigaction));
    let host = host.filter(|&handler| handler > libc::SIG_IGN && !low::CODE.contains(&pc));
    // SAFETY: it is a handler for this signal, and one that takes a single argument ignores the others.
    host.map(|handler| unsafe { std::mem::transmute::<usize, Handler>(handler) }(signal, info, context)).is_some()
}

/// Runs on the small signal stack. Unless the thread's own stack is full, it lets the fault happen again there.
extern "C" fn triage(signal: i32, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    let was_sent = info.si_code <= 0;
    if handle(signal, info, context) {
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
    if handle(signal, info, context) {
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
        print_own_java_frames();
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

pub fn print_own_java_frames() {
    print_java_frames(Thread::current().and_then(|thread| thread.frames().next()));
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
