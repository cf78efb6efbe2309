//! Time, memory, properties, and the end of the process.

use std::ffi::c_char;
use std::sync::Mutex;
use std::time::Instant;

use vela_gc::Cause;
use vela_vm::memory::collect;
use vela_vm::options::Mode;
use vela_vm::{Handle, Mutator, Throws, library, vm};

use super::strings;
use crate::boundary::{Env, Local, Unused};

/// Tools such as JMH pass their compiler hints only to a VM whose name mentions OpenJDK.
const VM_NAME: &str = "Vela 64-Bit Server VM for OpenJDK";
const NANOS: i64 = 1_000_000_000;

static LAST_EXPLICIT_COLLECTION: Mutex<Option<Instant>> = Mutex::new(None);

/// Seconds and nanoseconds.
fn now(clock: libc::clockid_t) -> (i64, i64) {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid.
    unsafe { libc::clock_gettime(clock, &mut time) };
    (time.tv_sec, time.tv_nsec)
}

#[unsafe(no_mangle)]
pub extern "C" fn JVM_CurrentTimeMillis() -> i64 {
    let (seconds, nanos) = now(libc::CLOCK_REALTIME);
    seconds * 1000 + nanos / 1_000_000
}

#[unsafe(no_mangle)]
pub extern "C" fn JVM_NanoTime() -> i64 {
    let (seconds, nanos) = now(libc::CLOCK_MONOTONIC);
    seconds * NANOS + nanos
}

/// The nanoseconds since `base` seconds, or -1 if that is too far off.
#[unsafe(no_mangle)]
extern "C" fn JVM_GetNanoTimeAdjustment(_: Env, _class: Unused, base: i64) -> i64 {
    let (seconds, nanos) = now(libc::CLOCK_REALTIME);
    seconds.checked_sub(base).filter(|apart| apart.unsigned_abs() < 1 << 32).map_or(-1, |apart| apart * NANOS + nanos)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_Halt(status: i32) -> ! {
    vela_vm::boot::finish();
    // SAFETY: C's exit handlers run, as they do under `java`; other threads go on meanwhile, as they may in C.
    unsafe { libc::exit(status) }
}

#[unsafe(no_mangle)]
extern "C" fn JVM_GC() {
    if !vm().options.no_explicit_collection {
        crate::jni::invocation::on_this_thread(|t| collect::collect(t, Cause::Explicit));
        *LAST_EXPLICIT_COLLECTION.lock().expect("no panic") = Some(Instant::now());
    }
}

#[unsafe(no_mangle)]
extern "C" fn JVM_MaxObjectInspectionAge() -> i64 {
    LAST_EXPLICIT_COLLECTION.lock().expect("no panic").unwrap_or(vm().started).elapsed().as_millis() as i64
}

#[unsafe(no_mangle)]
extern "C" fn JVM_TotalMemory() -> usize {
    vm().heap.committed_bytes()
}

#[unsafe(no_mangle)]
extern "C" fn JVM_FreeMemory() -> usize {
    vm().heap.committed_bytes().saturating_sub(vm().heap.used_bytes())
}

#[unsafe(no_mangle)]
extern "C" fn JVM_MaxMemory() -> usize {
    vm().heap.max_bytes()
}

#[unsafe(no_mangle)]
pub extern "C" fn JVM_ActiveProcessorCount() -> i32 {
    static COUNT: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    vm().options.processors.unwrap_or_else(|| *COUNT) as i32
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsContainerized() -> bool {
    ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| std::path::Path::new(marker).exists())
        || std::fs::read_to_string("/sys/fs/cgroup/memory.max").is_ok_and(|limit| limit.trim() != "max")
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsPreviewEnabled() -> bool {
    vm().options.enable_preview
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsFinalizationEnabled() -> bool {
    !vm().options.no_finalization
}

#[unsafe(no_mangle)]
extern "C" fn JVM_NativePath(path: *mut c_char) -> *mut c_char {
    path
}

fn properties() -> Vec<(String, String)> {
    let (options, jdk) = (&vm().options, &vm().jdk);
    let home = jdk.home.to_string_lossy();
    let user_libraries = std::env::var("LD_LIBRARY_PATH").map_or(String::new(), |path| path + ":");
    let multiarch = format!("{}-linux-gnu", std::env::consts::ARCH);
    let mode = match options.mode {
        Mode::Mixed => "mixed mode",
        Mode::Interpret => "interpreted mode",
        Mode::Compile => "compiled mode",
    };
    let own = [
        ("java.home", &*home),
        ("java.vm.specification.name", "Java Virtual Machine Specification"),
        ("java.vm.specification.vendor", "Oracle Corporation"),
        ("java.vm.specification.version", &jdk.version.to_string()),
        ("java.vm.name", VM_NAME),
        ("java.vm.vendor", "Vela"),
        ("java.vm.version", env!("CARGO_PKG_VERSION")),
        ("java.vm.info", mode),
        ("jdk.debug", "release"),
        ("sun.management.compiler", "Vela tiered compilers"),
        ("sun.boot.library.path", &format!("{home}/lib")),
        (
            "java.library.path",
            &format!(
                "{user_libraries}/usr/java/packages/lib:/usr/lib/{multiarch}/jni:/usr/lib/{multiarch}:/usr/lib64:/lib64:/lib:/usr/lib"
            ),
        ),
    ];
    own.map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into_iter()
        .chain(options.properties.iter().cloned())
        .collect()
}

/// Names and values in turn, then a null.
fn property_array(t: &Mutator) -> Throws<Handle<'_>> {
    let texts: Vec<_> =
        properties().into_iter().flat_map(|(name, value)| [Some(name), Some(value)]).chain([None, None]).collect();
    t.new_array_from(library().string.class, texts, |t, text| text.map(|text| t.new_string(&text)).transpose())
}

exports! {
    fn JVM_GetProperties(t) -> Local {
        property_array(t)?
    }

    fn JVM_GetVmArguments(t) -> Local {
        strings(t, vm().options.arguments.iter())?
    }

    fn JVM_GetTemporaryDirectory(t) -> Local {
        t.new_string("/tmp")?
    }

    fn JVM_InitAgentProperties(_t, properties: Option<Handle>) -> Local {
        properties
    }
}
