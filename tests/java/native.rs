//! Embedding, the checks of `-Xcheck:jni`, and the examples of native extensions.

use std::path::Path;
use std::process::Command;

use crate::harness::{JDKS, Jvm, assert_has, build, compile_c, output, source, succeed};

/// The folder of the `libjvm.so` that was built with the tests.
fn library_folder() -> String {
    Path::new(env!("CARGO_BIN_EXE_vela")).with_file_name("deps").display().to_string()
}

#[test]
fn a_c_program_embeds_the_vm() {
    let (folder, library) = (build("Guest", "embedding", "cc"), library_folder());
    let linking = ["-no-pie", "-L", &library, "-ljvm", &format!("-Wl,-rpath,{library}")];
    compile_c("cc", &source("Host.c"), &folder.join("host"), &linking);
    for home in JDKS.iter() {
        let run = |option| output(Command::new("./host").current_dir(&folder).env("JAVA_HOME", home).arg(option));
        let expected = "before 0, status 0\nafter 1, same 1\nagain -5\n6299999\nrecovered\nbye host\n";
        let (good, bad) = (run("-Xbatch"), run("-Xunheard"));
        assert_eq!((good.status, &*good.stdout), (0, expected), "{}", good.stderr);
        assert_has(&(bad.stdout + &bad.stderr), &["status -6", "unrecognized option -Xunheard"]);
    }
}

#[test]
fn the_stock_launcher_starts_the_vm() {
    let (folder, alternative) = (build("Trouble", "altjvm", "cc"), format!("-XXaltjvm={}", library_folder()));
    for home in JDKS.iter() {
        for what in ["name", "fork"] {
            assert_has(&Jvm::hotspot(home).run(&folder, &[&alternative], &["Trouble", what]).stdout, &["Vela"]);
        }
    }
}

#[test]
fn misuse_is_named() {
    let folder = build("Misuse", "misuse", "cc");
    let cases: [(_, _, &[_]); 6] = [
        ("stale", 134, &["error in GetObjectClass", "stale local reference", "Misuse::misuse"]),
        ("field", 134, &["error in GetIntField", "Misuse.wide", "wrong type: Long"]),
        ("array", 134, &["error in GetLongArrayRegion", "not an array of long"]),
        ("thread", 134, &["error in FindClass", "another thread"]),
        ("pending", 0, &["warning in GetArrayLength", "exception is pending: java.lang.NoClassDefFoundError"]),
        ("missing", 1, &["UnsatisfiedLinkError: 'void Misuse.missing()'", "Java_Misuse_missing", "libMisuse.so"]),
    ];
    for (how, status, parts) in cases {
        let output = Jvm::vela(&JDKS[0]).run(&folder, &["-Xcheck:jni"], &["Misuse", how]);
        assert_has(&output.stderr, parts);
        assert_eq!(output.status, status, "{how}");
    }
}

#[test]
fn the_examples_run() {
    for language in ["c", "rust"] {
        let mut run = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/native/run"));
        run.arg(language).env("VELA", env!("CARGO_BIN_EXE_vela")).env("JAVA_HOME", &JDKS[0]);
        assert_has(&succeed(&mut run), &["cbf43926"]);
    }
}
