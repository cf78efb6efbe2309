//! The start-up cache: whatever happens to it or around it, the output is that of a run without it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::harness::{JDKS, Jvm, assert_agrees, assert_has, javac, output, scratch, source, succeed, version};

struct Program {
    folder: PathBuf,
}

impl Program {
    fn new(label: &str) -> Program {
        let program = Program { folder: scratch(label) };
        program.pack(str::to_owned, &[]);
        program
    }

    /// Writes the jar in place, from the edited source, with `kept` classes as they were.
    fn pack(&self, edit: impl Fn(&str) -> String, kept: &[&str]) {
        let (classes, text) = (self.folder.join("classes"), fs::read_to_string(source("Cached.java")).unwrap());
        let before: Vec<_> =
            kept.iter().map(|name| (classes.join(name), fs::read(classes.join(name)).unwrap())).collect();
        fs::write(self.folder.join("Cached.java"), edit(&text)).unwrap();
        javac(&classes, [self.folder.join("Cached.java")]);
        before.into_iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
        succeed(
            Jvm::tool(&JDKS[0], "jar")
                .command()
                .current_dir(&self.folder)
                .args(["cf", "new.jar", "-C", "classes", "."]),
        );
        fs::copy(self.folder.join("new.jar"), self.folder.join("app.jar")).unwrap();
    }

    fn command(&self, mut command: Command, options: &[&str]) -> Command {
        command.current_dir(&self.folder).env("XDG_CACHE_HOME", self.folder.join("cache"));
        command.args(options).arg("-cp").arg(self.folder.join("app.jar")).arg("Cached");
        command
    }

    /// Gives the output, which is the same without the cache, from one that may be stale, and from one that is not.
    fn check(&self, home: &Path, options: &[&str], adjust: impl Fn(&mut Command) -> &mut Command) -> String {
        let run =
            |more: &[&str]| output(adjust(&mut self.command(Jvm::vela(home).command(), &[options, more].concat())));
        let expected = run(&["-Xshare:off"]);
        (0..2).for_each(|round| assert_agrees(&run(&[]), &expected, (options, round)));
        expected.stdout + &expected.stderr
    }

    fn files(&self) -> Vec<PathBuf> {
        fs::read_dir(self.folder.join("cache/vela")).unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}

#[test]
fn it_is_used_and_freezes_nothing() {
    let program = Program::new("cache-inputs");
    for home in JDKS.iter() {
        assert_has(
            &program.check(home, &["-Dwho=secret-one"], |run| run.env("WHO", "secret-two").arg("secret-three")),
            &["[first lambda one]"],
        );
        let loaded = succeed(&mut program.command(Jvm::vela(home).command(), &["-verbose:class"]));
        assert!(loaded.contains("source: the start-up cache") && !loaded.contains("SystemModules$"), "{loaded}");
        let has_forms = loaded.lines().any(|line| line.contains("LambdaForm$DMH") && line.ends_with("cache"));
        assert!(has_forms || version(home) < 21, "{loaded}");
        let german = ["-Duser.language=de", "-Duser.country=DE", "-Dwho=b"];
        let changed =
            program.check(home, &german, |run| run.env("TZ", "Asia/Tokyo").current_dir(program.folder.join("classes")));
        assert_has(&changed, &["1.234,5 de_DE Asia/Tokyo", "b null []", "\nclasses\n"]);
    }
    let rights =
        ["--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-exports=java.base/jdk.internal.misc=ALL-UNNAMED"];
    for options in
        [&["--limit-modules=java.base,java.sql"][..], &rights, &[], &["-XX:-UseCompressedOops"], &["-XX:+UseZGC"]]
    {
        program.check(&JDKS[0], options, |run| run);
    }
    for file in program.files() {
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        assert!(!fs::read(&file).unwrap().windows(7).any(|bytes| bytes == b"secret-"), "{file:?}");
    }
}

#[test]
fn a_jar_may_change_in_place() {
    let program = Program::new("cache-jar");
    let check = |parts: &[&str]| assert_has(&program.check(&JDKS[0], &[], |run| run), parts);
    check(&["[first lambda one]"]);
    program.pack(|text| text.replace("first", "later"), &["Cached.class", "Cached$Derived.class"]);
    check(&["[later lambda one]"]);
    // The main class is as it was, but no longer passes the verifier.
    program.pack(|text| text.replace(" extends Base", "").replace("new Derived()", "null"), &["Cached.class"]);
    check(&["VerifyError"]);
    program.pack(|text| text.replace("lambda one", "lambda two"), &[]);
    check(&["[first lambda two]"]);
}

#[test]
fn damage_means_a_cold_start() {
    let program = Program::new("cache-damage");
    let expected = program.check(&JDKS[0], &[], |run| run);
    let run = || program.command(Jvm::vela(&JDKS[0]).command(), &[]);
    let damages: [fn(&mut Vec<u8>); 5] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.truncate(3),
        |bytes| bytes[17] ^= 0x40,
        |bytes| bytes.iter_mut().skip(64).step_by(100_003).for_each(|byte| *byte ^= 1),
        |bytes| bytes[40..].fill(0xff),
    ];
    for damage in damages {
        for file in program.files() {
            let mut bytes = fs::read(&file).unwrap();
            damage(&mut bytes);
            fs::write(file, bytes).unwrap();
        }
        assert_eq!(succeed(&mut run()), expected);
    }
    assert_eq!(succeed(run().env("XDG_CACHE_HOME", program.folder.join("app.jar"))), expected, "no folder can be made");
    fs::remove_dir_all(program.folder.join("cache")).unwrap();
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -f 8; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_vela")]).env("JAVA_HOME", &JDKS[0]);
    assert_eq!(succeed(&mut program.command(limited, &[])), expected, "no file can be written");
}

#[test]
fn writers_may_race_or_be_killed() {
    let (program, vela) = (Program::new("cache-race"), || Command::new(env!("CARGO_BIN_EXE_vela")));
    let start = || program.command(vela(), &[]).env("JAVA_HOME", &JDKS[0]).stdout(Stdio::piped()).spawn().unwrap();
    let (mut victim, cache) = (start(), program.folder.join("cache/vela"));
    while victim.try_wait().unwrap().is_none() && fs::read_dir(&cache).map_or(true, |mut files| files.next().is_none())
    {
        std::thread::yield_now();
    }
    victim.kill().and_then(|()| victim.wait()).unwrap();
    let racers: Vec<_> = (0..20).map(|_| start()).collect();
    let outputs: Vec<_> = racers.into_iter().map(|racer| racer.wait_with_output().unwrap().stdout).collect();
    let expected = program.check(&JDKS[0], &[], |run| run);
    assert!(outputs.iter().all(|stdout| stdout == expected.as_bytes()));
}
