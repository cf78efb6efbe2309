//! Native methods that no library of the JDK has, because a VM is expected to supply them.

mod continuation;
mod invoke;
mod memory;
mod process;
pub(crate) mod references;

use std::ops::ControlFlow::{Break, Continue};

use vela_vm::class::Annotations;
use vela_vm::exec::contents::{Content, Contents};
use vela_vm::exec::frame::Activation;
use vela_vm::{Handle, Method, Mutator, Thread};

use crate::boundary::{Function, Local, Unused};
use crate::jni::array::wrap_memory;
use crate::jvm::{object, system, thread};

const FOREIGN: &str = "jdk/internal/foreign/abi/";

pub fn find(method: &'static Method) -> Option<usize> {
    let (class, name) = (method.holder().name.0, std::str::from_utf8(method.name().0).ok()?);
    let function: Function = match (std::str::from_utf8(class).ok()?, name) {
        ("java/lang/Object", "hashCode") => address!(object::JVM_IHashCode),
        ("java/lang/Object", "clone") => address!(object::JVM_Clone),
        ("java/lang/Object", "wait" | "wait0") => address!(thread::JVM_MonitorWait),
        ("java/lang/Object", "notify") => address!(thread::JVM_MonitorNotify),
        ("java/lang/Object", "notifyAll") => address!(thread::JVM_MonitorNotifyAll),
        (
            "jdk/internal/misc/Unsafe"
            | "jdk/internal/misc/ScopedMemoryAccess"
            | "jdk/internal/perf/Perf"
            | "jdk/internal/vm/vector/VectorSupport"
            | "java/lang/invoke/MethodHandleNatives",
            "registerNatives",
        ) => address!(registered_already),
        ("java/lang/invoke/MethodHandleNatives", _) => invoke::find(name)?,
        ("jdk/internal/vm/Continuation", _) => continuation::find(name)?,
        ("java/lang/ProcessImpl", "forkAndExec") if !vela_vm::vm().options.keeps_child_jvms => {
            address!(process::fork_and_exec)
        }
        (class, "registerNatives") if class.starts_with(FOREIGN) => address!(registered_already),
        (class, _) if class.starts_with(FOREIGN) => crate::foreign::find(name)?,
        ("jdk/internal/misc/Unsafe", _) => memory::find(name)?,
        ("jdk/internal/misc/ScopedMemoryAccess", "closeScope0") => address!(close_scope),
        ("jdk/internal/vm/vector/VectorSupport", "getMaxLaneCount") => address!(lane_count),
        ("jdk/internal/vm/vector/VectorSupport", "getCPUFeatures") => address!(vector_features),
        ("jdk/internal/perf/Perf", "createLong") => address!(create_counter),
        ("jdk/internal/perf/Perf", "createByteArray") => address!(create_bytes),
        ("jdk/internal/perf/Perf", "highResCounter") => address!(system::JVM_NanoTime),
        ("jdk/internal/perf/Perf", "highResFrequency") => address!(nanos_per_second),
        _ => return None,
    };
    Some(function.0 as usize)
}

extern "C" fn registered_already() {}

extern "C" fn nanos_per_second() -> i64 {
    1_000_000_000
}

/// Whether a thread is between checking the memory scope `session` and accessing its memory. Optimized loops that may
/// have checked it once for all their iterations are sent to the interpreter.
fn is_access_under_way(t: &Mutator, session: Handle) -> bool {
    /// An access is at most this many calls deep in the method that checked.
    const DEPTH: usize = 10;
    let is_session = |local: &Content| matches!(local, Content::Reference(Some(object)) if object.is_same(t, session));
    let is_scoped = |activation: &Activation| activation.method.annotations().has(Annotations::SCOPED);
    let accesses = |thread: &Thread| {
        let (mut depth, mut found) = (0, false);
        thread.walk(|activation| {
            (depth, found) = (depth + 1, is_scoped(&activation));
            if found || depth == DEPTH { Break(()) } else { Continue(()) }
        });
        let uses_session = |frame: &Contents| is_scoped(&frame.activation) && frame.locals.iter().any(is_session);
        found && thread.contents(t, false).iter().any(uses_session)
    };
    t.stop_world(|world| {
        world.threads().for_each(|thread| thread.forget_checked_scopes(world));
        world.threads().any(accesses)
    })
}

natives! {
    /// The scope is marked as closed already, so accesses that start later fail, and it is enough to outwait the rest.
    fn close_scope(t, _this: Unused, session: Handle) -> bool {
        while t.scope(|t| is_access_under_way(t, session)) {
            t.blocking(|| std::thread::sleep(std::time::Duration::from_micros(50)));
        }
        true
    }

    fn lane_count(_t, _class: Unused, element: &'static vela_vm::Class) -> i32 {
        element.basic_type().size_shift().map_or(-1, |shift| vela_vm::vm().target.vector_bytes as i32 >> shift)
    }

    /// Those that Vela needs, and no more: the Vector API has no intrinsics to use others with.
    fn vector_features(t) -> Local {
        t.new_string(if cfg!(target_arch = "x86_64") { "avx, avx2" } else { "asimd" })?
    }

    /// The library's counters get memory, which no monitoring tool reads.
    fn create_counter(t, _this: Unused, _name: Unused, _variability: i32, _units: i32, value: i64) -> Local {
        wrap_memory(t, Box::into_raw(Box::new(value)) as usize, 8)?
    }

    fn create_bytes(t, _this: Unused, _name: Unused, _variability: i32, _units: i32, value: Handle, capacity: i32) -> Local {
        let mut bytes = value.to_vec::<u8>(t);
        bytes.resize(capacity.max(0) as usize, 0);
        wrap_memory(t, bytes.leak().as_mut_ptr() as usize, capacity.into())?
    }
}
