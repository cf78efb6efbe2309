//! What the user sees when things go wrong, and which JVM a child process gets.

use crate::harness::{JDKS, Jvm, assert_has, build};

#[test]
fn a_fault_in_native_code_is_reported() {
    let (folder, vela) = (build("Trouble", "fault", "cc"), Jvm::vela(&JDKS[0]));
    let output = vela.run(&folder, &[], &["Trouble", "crash"]);
    assert_eq!(output.status, 134);
    assert_has(
        &output.stderr,
        &["SIGSEGV at address 0x0", "libTrouble.so+", "Java_Trouble_crash", "Trouble::main (line"],
    );
    assert_has(&vela.run(&folder, &[], &["Trouble", "recurse"]).stderr, &["overflowed the thread's stack"]);
}

#[test]
fn signals_dump_threads_and_run_hooks() {
    let output = Jvm::vela(&JDKS[0]).run(&build("Trouble", "signals", "cc"), &[], &["Trouble", "deadlock"]);
    assert_eq!(output.status, 143);
    assert_has(
        &output.stdout,
        &["BLOCKED", "(Trouble.java:", "deadlock", "held by \"left\"", "held by \"right\"", "hook"],
    );
}

#[test]
fn a_forked_java_is_vela_on_the_same_jdk() {
    let folder = build("Trouble", "fork", "cc");
    for home in JDKS.iter() {
        let run = |options: &[&str], what| Jvm::vela(home).run(&folder, options, &["Trouble", what]).stdout;
        assert_has(&run(&[], "fork"), &["Vela", &run(&[], "name")]);
        assert!(run(&["-XX:-RedirectChildJVMs"], "fork").starts_with("OpenJDK"));
    }
}

#[test]
fn the_flame_graph_shows_where_time_went() {
    let folder = build("Routines", "flame", "cc");
    assert_eq!(Jvm::vela(&JDKS[0]).run(&folder, &["-XX:FlameGraph=time.svg"], &["Routines"]).status, 0);
    let svg = std::fs::read_to_string(folder.join("time.svg")).unwrap();
    assert_has(&svg, &["<title>Routines::main (", "<title>Routines::cipher (", "::&lt;clinit>", "</svg>"]);
}
