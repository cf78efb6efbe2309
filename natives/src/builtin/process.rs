//! Child processes. A program that starts `${java.home}/bin/java` means "this JVM again", so it gets Vela.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use vela_classfile::BasicType;
use vela_vm::{Mutator, Thread, Throws, jdk, vm};

use crate::boundary::{Env, local};

/// `ProcessImpl.forkAndExec`. The program and each of its arguments are bytes that end in 0.
type ForkAndExec = unsafe extern "C" fn(
    env: Env,
    this: usize,
    mode: i32,
    helper: usize,
    program: usize,
    arguments: usize,
    count: i32,
    environment: usize,
    variables: i32,
    directory: usize,
    descriptors: usize,
    merges_output: u8,
) -> i32;

static LIBRARY: LazyLock<ForkAndExec> = LazyLock::new(|| {
    let function =
        jdk::find_symbol(&vm().jdk.java, c"Java_java_lang_ProcessImpl_forkAndExec").expect("a function of libjava");
    // SAFETY: that is its type in every supported JDK.
    unsafe { std::mem::transmute::<usize, ForkAndExec>(function) }
});

/// If the program is this JDK's launcher, Vela and the arguments that give it the same class library.
unsafe fn redirect(t: &Mutator, program: usize, arguments: usize) -> Throws<Option<[usize; 2]>> {
    // SAFETY: passed on to the caller, whose arguments these are.
    let [program, arguments] =
        [program, arguments].map(|array| unsafe { local(t, array) }.map_or(Vec::new(), |array| array.to_vec(t)));
    let (path, home) = (Path::new(OsStr::from_bytes(program.strip_suffix(&[0]).unwrap_or_default())), &vm().jdk.home);
    let is_launcher = path.ends_with("bin/java")
        && path.canonicalize().is_ok_and(|path| home.join("bin/java").canonicalize().is_ok_and(|java| java == path));
    let Some(own) = is_launcher.then(std::env::current_exe).and_then(Result::ok) else { return Ok(None) };
    let (vela, option) = match &vm().options.embedded_from {
        Some(folder) => (path, [&b"-XXaltjvm="[..], folder.as_os_str().as_bytes()]),
        None => (&*own, [&b"--java-home="[..], home.as_os_str().as_bytes()]),
    };
    let program = [vela.as_os_str().as_bytes(), &[0]].concat();
    let arguments = [&option.concat()[..], &[0], &arguments].concat();
    Ok(Some([
        t.new_primitive_array(BasicType::Byte, &program)?.slot(),
        t.new_primitive_array(BasicType::Byte, &arguments)?.slot(),
    ]))
}

/// # Safety
/// It is called as the native method.
pub unsafe extern "C" fn fork_and_exec(
    env: Env,
    this: usize,
    mode: i32,
    helper: usize,
    program: usize,
    arguments: usize,
    count: i32,
    environment: usize,
    variables: i32,
    directory: usize,
    descriptors: usize,
    merges_output: u8,
) -> i32 {
    // SAFETY: passed on to the caller.
    unsafe {
        let ([program, arguments], count) = match Thread::from_env(env).enter(|t| redirect(t, program, arguments)) {
            Ok(Some(redirected)) => (redirected, count + 1),
            Ok(None) => ([program, arguments], count),
            Err(_) => return -1,
        };
        LIBRARY(
            env,
            this,
            mode,
            helper,
            program,
            arguments,
            count,
            environment,
            variables,
            directory,
            descriptors,
            merges_output,
        )
    }
}
