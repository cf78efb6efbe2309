//! Loading native libraries, and the raw monitors that they use.

use std::ffi::{CStr, c_char, c_void};

use parking_lot::lock_api::RawReentrantMutex;
use parking_lot::{RawMutex, RawThreadId};
use vela_vm::vm;

use crate::jni::invocation::on_this_thread;

type RawMonitor = RawReentrantMutex<RawMutex, RawThreadId>;

unsafe extern "C" {
    fn fegetenv(environment: *mut [u64; 8]) -> i32;
    fn fesetenv(environment: *const [u64; 8]) -> i32;
}

#[link(name = "m")]
unsafe extern "C" {}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_LoadLibrary(path: *const c_char, throws: u8) -> *mut c_void {
    // SAFETY: the path is a C string, and the buffer is larger than either CPU's `fenv_t`.
    unsafe {
        // A library built with -ffast-math flushes subnormals to zero as it loads, which would change Java's results.
        let mut floating_point = [0; 8];
        fegetenv(&mut floating_point);
        let library = libc::dlopen(path, libc::RTLD_LAZY);
        fesetenv(&floating_point);
        if library.is_null() && throws != 0 {
            let message = format!(
                "{}: {}",
                CStr::from_ptr(path).to_string_lossy(),
                CStr::from_ptr(libc::dlerror()).to_string_lossy()
            );
            on_this_thread(|t| _ = t.raise("java/lang/UnsatisfiedLinkError", Some(&message)));
        }
        library
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_UnloadLibrary(library: *mut c_void) {
    // SAFETY: it came from `JVM_LoadLibrary`.
    unsafe { libc::dlclose(library) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_FindLibraryEntry(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the library is open, and the name is a C string.
    unsafe { libc::dlsym(library, name) }
}

#[unsafe(no_mangle)]
extern "C" fn JVM_LoadZipLibrary() -> *mut c_void {
    vela_vm::jdk::open_library(&vm().jdk.home, "zip").map_or(std::ptr::null_mut(), |library| library.into_raw())
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsSupportedJNIVersion(version: i32) -> bool {
    crate::jni::supports(version)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorCreate() -> Box<RawMonitor> {
    Box::new(RawMonitor::INIT)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorDestroy(_monitor: Box<RawMonitor>) {}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorEnter(monitor: &RawMonitor) -> i32 {
    monitor.lock();
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_RawMonitorExit(monitor: &RawMonitor) {
    // SAFETY: the caller holds it.
    unsafe { monitor.unlock() }
}
