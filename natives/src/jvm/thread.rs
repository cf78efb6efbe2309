//! `java.lang.Thread`, and waiting on monitors.

use std::ffi::CString;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use vela_gc::Object;
use vela_vm::exec::frame::Activation;
use vela_vm::object::backtrace;
use vela_vm::thread::park::PERMIT;
use vela_vm::{Handle, Mutator, Thread, Throws, library, throw, vm};

use super::system::JVM_CurrentTimeMillis;
use crate::boundary::{Local, Unused};

/// The library counts thread ids here. It gives the first thread an id of its own choice, which is lower.
static NEXT_THREAD_ID: AtomicU64 = AtomicU64::new(4);

/// `Unsafe.park`: until a time in milliseconds, or for some nanoseconds, where 0 is for ever.
pub fn park(t: &Mutator, is_absolute: bool, time: i64) {
    t.park(match time {
        _ if is_absolute => Some(Duration::from_millis(time.saturating_sub(JVM_CurrentTimeMillis()).max(0) as u64)),
        0 => None,
        _ => Some(Duration::from_nanos(time.max(0) as u64)),
    })
}

pub fn unpark(t: &Mutator, thread: Option<Handle>) {
    if let Some(thread) = thread.and_then(|thread| Thread::of(t, thread)) {
        thread.parker.signal(PERMIT);
    }
}

fn duration(t: &Mutator, amount: i64, unit: fn(u64) -> Duration) -> Throws<Duration> {
    let Ok(amount) = u64::try_from(amount) else { throw!(t, IllegalArgumentException, "timeout value is negative") };
    Ok(unit(amount))
}

fn root<'t>(t: &'t Mutator, cell: &std::cell::Cell<usize>) -> Option<Handle<'t>> {
    // SAFETY: the cell is one of the thread's roots.
    unsafe { Object::from_address(cell.get()) }.map(|object| t.handle(object))
}

fn stacks(t: &Mutator, threads: &[Option<Handle>]) -> Vec<Option<Vec<Activation>>> {
    t.stop_world(|world| {
        let mounted = |object: Handle| {
            world.threads().find(|thread| thread.state.current_thread.get() == object.object(t).address())
        };
        let stack = |object| {
            Thread::of(t, object).map(Thread::carrier_activations).or_else(|| mounted(object).map(Thread::activations))
        };
        threads.iter().map(|&thread| stack(thread?).map(|stack| t.keep_all_loaded(stack))).collect()
    })
}

exports! {
    fn JVM_StartThread(t, thread: Handle) {
        t.start_thread(thread)?
    }

    /// A thread that is stopped before it starts never runs.
    fn JVM_StopThread(t, thread: Handle, exception: Handle) {
        if let (false, Some(stillborn)) = (t.send_exception(thread, exception), library().thread.stillborn) {
            thread.set(t, stillborn, 1u8);
        }
    }

    fn JVM_SuspendThread(t, thread: Handle) {
        t.suspend(thread)
    }

    fn JVM_ResumeThread(t, thread: Handle) {
        t.resume(thread)
    }

    fn JVM_IsThreadAlive(t, thread: Handle) -> bool {
        Thread::of(t, thread).is_some()
    }

    /// Priorities are recorded, and like HotSpot's by default are not passed to the kernel.
    fn JVM_SetThreadPriority(t, thread: Handle, priority: i32) {
        if let Some(fields) = vela_vm::thread::java::platform_fields(t, thread) {
            fields.set(t, library().platform_thread.priority, priority);
        }
    }

    /// Milliseconds in JDK 17, and nanoseconds in 21.
    fn JVM_Sleep(t, _class: Unused, time: i64) {
        t.sleep(duration(t, time, if vm().jdk.version >= 21 { Duration::from_nanos } else { Duration::from_millis })?)?
    }

    fn JVM_SleepNanos(t, _class: Unused, nanos: i64) {
        t.sleep(duration(t, nanos, Duration::from_nanos)?)?
    }

    fn JVM_CurrentThread(t) -> Local {
        root(t, &t.state.current_thread)
    }

    fn JVM_CurrentCarrierThread(t) -> Local {
        root(t, &t.state.carrier_thread)
    }

    fn JVM_SetCurrentThread(t, _carrier: Unused, thread: Handle) {
        t.state.current_thread.set(thread.object(t).address())
    }

    fn JVM_ScopedValueCache(t) -> Local {
        root(t, &t.state.scoped_value_cache)
    }

    fn JVM_SetScopedValueCache(t, _class: Unused, cache: Option<Handle>) {
        t.state.scoped_value_cache.set(Object::address_of(cache.map(|cache| cache.object(t))))
    }

    fn JVM_Interrupt(t, thread: Handle) {
        Thread::of(t, thread).into_iter().for_each(Thread::interrupt)
    }

    fn JVM_HoldsLock(t, _class: Unused, object: Handle) -> bool {
        t.holds_lock(object)
    }

    fn JVM_SetNativeThreadName(t, thread: Handle, name: Handle) {
        // The kernel keeps the first 15 bytes. A thread that attached itself keeps its name, as the process does.
        if let Ok(name) = CString::new(name.to_utf8(t))
            && t.java_object(t).is_some_and(|own| own.is_same(t, thread))
            && libc::gettid() != libc::getpid()
        {
            libc::prctl(libc::PR_SET_NAME, name.as_ptr());
        }
    }

    fn JVM_GetAllThreads(t) -> Local {
        let threads = t.java_threads();
        let array = t.new_array(library().thread.class.array_class(t)?, threads.len() as i32)?;
        threads.into_iter().enumerate().for_each(|(index, thread)| array.set_element(t, index, thread));
        array
    }

    fn JVM_DumpThreads(t, _class: Unused, threads: Handle) -> Local {
        let threads: Vec<_> = (0..threads.length(t)).map(|index| threads.element(t, index)).collect();
        let trace = t.boot_class("java/lang/StackTraceElement")?.array_class(t)?;
        t.new_array_from(trace, stacks(t, &threads), |t, stack| stack.map(|stack| backtrace::elements(t, &stack)).transpose())?
    }

    fn JVM_GetStackTrace(t, thread: Handle) -> Local {
        stacks(t, &[Some(thread)]).remove(0).map(|stack| backtrace::elements(t, &stack)).transpose()?
    }

    fn JVM_TakeVirtualThreadListToUnblock(t) -> Local {
        t.take_unblocked_threads()
    }

    fn JVM_MonitorWait(t, object: Handle, millis: i64) {
        t.wait(object, Some(duration(t, millis, Duration::from_millis)?).filter(|timeout| !timeout.is_zero()))?
    }

    fn JVM_MonitorNotify(t, object: Handle) {
        t.notify(object, 1)?
    }

    fn JVM_MonitorNotifyAll(t, object: Handle) {
        t.notify(object, usize::MAX)?
    }
}

#[unsafe(no_mangle)]
extern "C" fn JVM_Yield() {
    std::thread::yield_now();
}

#[unsafe(no_mangle)]
extern "C" fn JVM_GetNextThreadIdOffset() -> *mut u64 {
    NEXT_THREAD_ID.as_ptr()
}
