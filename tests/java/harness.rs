//! Finding JDKs, compiling Java and C, and running a program on Vela or on HotSpot.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

/// The ways of running a method that must all agree.
pub const TIERS: &[&[&str]] = &[
    &["-Xint"],
    &["-Xcomp", "-XX:TieredStopAtLevel=1"],
    &["-Xbatch", "-XX:CompileThresholdScaling=0.002"],
    &["-Xcomp"],
    &[],
];

/// The JDKs of `VELA_TEST_JDKS`, newest first, or else the one that `vela` would find.
pub static JDKS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    if let Some(homes) = env::var_os("VELA_TEST_JDKS").or_else(|| env::var_os("JAVA_HOME")) {
        return env::split_paths(&homes).collect();
    }
    let java =
        env::split_paths(&env::var_os("PATH").unwrap()).find_map(|folder| folder.join("java").canonicalize().ok());
    vec![java.expect("the tests need a JDK").ancestors().nth(2).unwrap().into()]
});

#[derive(PartialEq, Eq, Debug)]
pub struct Output {
    /// 128 and up for a signal, and 124 for a run that took too long.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A command that starts a JVM.
#[derive(Clone, Debug)]
pub struct Jvm {
    words: Vec<PathBuf>,
    home: PathBuf,
}

impl Jvm {
    /// The build that goes with the tests, unless a campaign names a faster one.
    pub fn vela(home: &Path) -> Jvm {
        let vela = env::var_os("VELA_TEST_VM").unwrap_or(env!("CARGO_BIN_EXE_vela").into());
        Jvm { words: vec![vela.into()], home: home.into() }
    }

    pub fn hotspot(home: &Path) -> Jvm {
        Jvm::tool(home, "java")
    }

    pub fn tool(home: &Path, name: &str) -> Jvm {
        Jvm { words: vec![home.join("bin").join(name)], home: home.into() }
    }

    /// Vela under qemu, with SVE vectors of `bytes` by default. `None`, said loudly, without the cross tools.
    pub fn arm64(bytes: u32) -> Option<Jvm> {
        let tools = ["VELA_TEST_QEMU", "VELA_TEST_ARM64_ROOT", "VELA_TEST_ARM64_VM"].map(env::var_os);
        let [Some(qemu), Some(root), Some(vela)] = tools else {
            assert!(env::var_os("CI").is_none_or(|ci| ci != "true"), "the AArch64 tools are missing: use scripts/test");
            // Not `eprintln`, which the test runner hides.
            _ = writeln!(std::io::stderr(), "*** SKIPPED an AArch64 test: use scripts/test");
            return None;
        };
        let cpu = format!("max,pauth-impdef=on,sve-default-vector-length={bytes}");
        let home = Path::new(&root).join("usr/lib/jvm/java-25-openjdk-arm64");
        Some(Jvm { words: [qemu, "-L".into(), root, "-cpu".into(), cpu.into(), vela].map(PathBuf::from).into(), home })
    }

    /// Vela on an emulated processor with AVX-512, and on JDK 17. It is slow.
    pub fn avx512() -> Jvm {
        let mut vela = Jvm::vela(&JDKS[0]);
        vela.words.insert(0, Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/avx512"));
        vela
    }

    /// Vela and HotSpot on JDK 28, whose libraries need the glibc that lies beside it. `None`, said loudly, without it.
    pub fn early_access() -> Option<(Jvm, Jvm)> {
        let Some(home) = env::var_os("VELA_TEST_JDK28").map(PathBuf::from) else {
            _ = writeln!(std::io::stderr(), "*** SKIPPED the test on JDK 28: use scripts/test");
            return None;
        };
        let libraries = home.join("../../x86_64-linux-gnu");
        let mut vela = Jvm::vela(&home);
        vela.words.splice(..0, [libraries.join("ld-linux-x86-64.so.2"), "--library-path".into(), libraries]);
        Some((vela, Jvm::hotspot(&home)))
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new("timeout");
        // A campaign's launches are long.
        let seconds = if env::var_os("VELA_RANDOM_COUNT").is_some() { "3600" } else { "300" };
        command.args(["--kill-after=5", seconds]).args(&self.words).env("JAVA_HOME", &self.home);
        command.env("XDG_CACHE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
        for variable in ["CLASSPATH", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"] {
            command.env_remove(variable);
        }
        command
    }

    /// Runs with the class path and library path set to `folder`, which is also the working directory.
    pub fn run(&self, folder: &Path, options: &[&str], arguments: &[&str]) -> Output {
        let library_path = format!("-Djava.library.path={}", folder.display());
        output(self.command().current_dir(folder).args(["-cp", ".", &library_path]).args(options).args(arguments))
    }
}

pub fn output(command: &mut Command) -> Output {
    use std::os::unix::process::ExitStatusExt;
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let status = output.status.code().or(output.status.signal().map(|signal| 128 + signal)).unwrap();
    Output { status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = output(command);
    assert_eq!(output.status, 0, "{command:?} failed:\n{}{}", output.stdout, output.stderr);
    output.stdout
}

/// Checks the exit status and standard output, and shows the first line that differs.
#[track_caller]
pub fn assert_agrees(actual: &Output, expected: &Output, what: impl std::fmt::Debug) {
    if (actual.status, &actual.stdout) != (expected.status, &expected.stdout) {
        let lines = actual.stdout.lines().chain(["(the end)"]).zip(expected.stdout.lines().chain(["(the end)"]));
        let differences: Vec<_> =
            lines.filter(|(a, b)| a != b).take(5).map(|(a, b)| format!("  got: {a}\n  not: {b}\n")).collect();
        panic!("{what:?}: status {} for {}\n{}{}", actual.status, expected.status, differences.concat(), actual.stderr);
    }
}

/// A new, empty folder under `target`, which is kept for inspection.
pub fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// A file in `tests/programs`.
pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(name)
}

/// Compiles for Java 17, so that every JDK can run the result.
pub fn javac(into: &Path, sources: impl IntoIterator<Item = impl AsRef<OsStr>>) {
    javac_for("17", into, sources);
}

pub fn javac_for(version: &str, into: &Path, sources: impl IntoIterator<Item = impl AsRef<OsStr>>) {
    let quick =
        ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-proc:none", "-nowarn", "-encoding", "UTF-8", "-g"];
    let mut command = Jvm::tool(&JDKS[0], "javac").command();
    succeed(command.args(quick).args(["-source", version, "-target", version, "-d"]).arg(into).args(sources));
}

pub fn version(home: &Path) -> u32 {
    let release = fs::read_to_string(home.join("release")).unwrap();
    release.split("JAVA_VERSION=\"").nth(1).unwrap().split(['.', '"', '-']).next().unwrap().parse().unwrap()
}

/// The oldest Java that `tests/programs/NAME.java` runs on, which its first line gives if that is not 17.
pub fn oldest_java(name: &str) -> u32 {
    let text = fs::read_to_string(source(&format!("{name}.java"))).unwrap();
    text.strip_prefix("// Java ").map_or(17, |rest| rest.lines().next().unwrap().parse().unwrap())
}

/// Compiles `tests/programs/NAME.java` into a folder named `label`, and `NAME.c` too, if there is one, with `cc`.
pub fn build(name: &str, label: &str, cc: &str) -> PathBuf {
    let folder = scratch(label);
    javac_for(&oldest_java(name).to_string(), &folder, [source(&format!("{name}.java"))]);
    let c = source(&format!("{name}.c"));
    if c.exists() {
        compile_c(cc, &c, &folder.join(format!("lib{name}.so")), &["-shared"]);
    }
    folder
}

pub fn compile_c(cc: &str, source: &Path, into: &Path, linking: &[&str]) {
    let (mut command, include) = (Command::new(cc), JDKS[0].join("include"));
    command
        .args(["-fPIC", "-pthread", "-O1", "-Wall", "-Werror", "-I"])
        .arg(&include)
        .arg("-I")
        .arg(include.join("linux"));
    succeed(command.arg(source).args(linking).arg("-o").arg(into));
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} in:\n{text}");
}
