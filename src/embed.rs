//! The invocation API, by which a program that links `libjvm.so` starts the VM.

use std::ffi::{CStr, OsStr, OsString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use vela_natives::invocation::{BAD_VERSION, ERROR, EXISTS, INVALID, JavaVm, OK, THE_VM};
use vela_vm::boot::{self, StartError};

use crate::{arguments, home, launch};

/// The first version of JNI that has [`Arguments`] in this form.
const VERSION_1_2: i32 = 0x1_0002;

/// `JavaVMOption`
#[repr(C)]
struct VmOption {
    text: *const c_char,
    hook: *mut c_void,
}

/// `JavaVMInitArgs`
#[repr(C)]
struct Arguments {
    version: i32,
    count: i32,
    options: *const VmOption,
    ignores_unknown: u8,
}

fn is_known(version: i32) -> bool {
    version >= VERSION_1_2 && vela_natives::is_jni_version(version)
}

/// The folder that this library was loaded from.
fn own_folder() -> PathBuf {
    // SAFETY: the address is in a loaded object, so `dladdr` gives that object's name.
    let file = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(own_folder as *const c_void, &mut found);
        Path::new(OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()))
    };
    file.canonicalize().ok().and_then(|file| Some(file.parent()?.into())).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn JNI_GetDefaultJavaVMInitArgs(version: &i32) -> i32 {
    if is_known(*version) { OK } else { BAD_VERSION }
}

fn create(options: Vec<OsString>, ignores_unknown: bool) -> Result<usize, (i32, String)> {
    let mut command = arguments::read_for_host(options, ignores_unknown).map_err(|message| (INVALID, message))?;
    let options = &mut command.options;
    if let Some(index) = options.properties.iter().rposition(|(name, _)| name == "java.home") {
        options.java_home = options.properties.remove(index).1.into();
    }
    options.java_home = home::find(&options.java_home).map_err(|message| (ERROR, message))?;
    options.embedded_from = Some(own_folder());
    boot::create(command.options, vela_natives::natives)
        .map_err(|error| (if matches!(error, StartError::Exists) { EXISTS } else { ERROR }, error.to_string()))?;
    launch::start_library().map(|thread| thread.env()).map_err(|message| (ERROR, message))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JNI_CreateJavaVM(vm: &mut Option<JavaVm>, env: &mut usize, arguments: &Arguments) -> i32 {
    if !is_known(arguments.version) {
        return BAD_VERSION;
    }
    // SAFETY: the host passes so many options, each with a C string.
    let text = |index| unsafe { CStr::from_ptr((*arguments.options.add(index as usize)).text) }.to_bytes();
    match create(
        (0..arguments.count).map(|index| OsStr::from_bytes(text(index)).into()).collect(),
        arguments.ignores_unknown != 0,
    ) {
        Ok(own) => {
            (*vm, *env) = (Some(THE_VM), own);
            OK
        }
        Err((EXISTS, _)) => EXISTS,
        Err((status, message)) => {
            eprintln!("vela: {message}");
            status
        }
    }
}
