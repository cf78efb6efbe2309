//! The command line: the ways to name a program, exit codes, and bad input.

use std::fs;
use std::path::Path;

use crate::harness::{JDKS, Jvm, Output, assert_agrees, build, javac, output, scratch, source, succeed};

fn run(jvm: &Jvm, folder: &Path, line: &str) -> Output {
    output(jvm.command().current_dir(folder).args(line.split_whitespace()))
}

#[test]
fn launches_as_java_does() {
    let folder = build("Echo", "launch", "cc");
    fs::create_dir_all(folder.join("lib")).unwrap();
    succeed(Jvm::tool(&JDKS[0], "jar").command().current_dir(&folder).args([
        "cfe",
        "lib/echo.jar",
        "Echo",
        "Echo.class",
    ]));
    fs::create_dir_all(folder.join("source")).unwrap();
    fs::copy(source("Echo.java"), folder.join("source/Echo.java")).unwrap();
    fs::write(folder.join("module-info.java"), "module m {}").unwrap();
    fs::write(
        folder.join("App.java"),
        "package p; public class App { public static void main(String[] a) { System.exit(3); } }",
    )
    .unwrap();
    javac(&folder.join("modules/m"), ["module-info.java", "App.java"].map(|name| folder.join(name)));
    fs::write(folder.join("options"), "-Dp='a b' # a comment\n-ea Echo first").unwrap();
    fs::write(folder.join("Torn.class"), &fs::read(folder.join("Echo.class")).unwrap()[..200]).unwrap();
    let lines = [
        "-Dp=q -ea:Echo Echo a @b -c",
        "Echo exit",
        "Echo throw",
        "Echo linger",
        "-Xss256k Echo recurse",
        "-Xmx16m Echo hoard",
        "--add-opens java.base/java.lang=ALL-UNNAMED Echo open",
        "-jar lib/echo.jar x",
        "-cp lib/* Echo",
        "@options second",
        "-p modules -m m/p.App",
        "source/Echo.java exit",
        "--dry-run Echo",
        "--describe-module java.sql",
        "Absent",
        "Torn",
        "-jar absent.jar",
        "-jar options",
    ];
    for home in JDKS.iter() {
        for line in lines {
            let [actual, expected] = [Jvm::vela(home), Jvm::hotspot(home)].map(|jvm| run(&jvm, &folder, line));
            // A module's description comes in no fixed order.
            let sorted = |mut output: Output| {
                let mut lines: Vec<_> = output.stdout.lines().collect();
                lines.sort_by_key(|text| if line.contains("describe") { *text } else { "" });
                output.stdout = lines.join("\n");
                output
            };
            assert_eq!(actual.stderr.lines().next(), expected.stderr.lines().next(), "{line} on {home:?}");
            assert_agrees(&sorted(actual), &sorted(expected), (home, line));
        }
    }
    let mut command = Jvm::vela(&JDKS[0]).command();
    command.current_dir(&folder).env("JAVA_TOOL_OPTIONS", "-Dp=tool -ea").env("JDK_JAVA_OPTIONS", "-Dp='j d k'");
    assert_eq!(succeed(command.arg("Echo")), " j d k true\n");
}

#[test]
fn bad_input_gets_one_line() {
    let folder = scratch("bad-input");
    fs::create_dir_all(folder.join("old/lib")).unwrap();
    fs::write(folder.join("old/release"), "JAVA_VERSION=\"11.0.2\"\n").unwrap();
    fs::write(folder.join("old/lib/modules"), "").unwrap();
    let vela = Jvm::vela(&JDKS[0]);
    let cases = [
        (&Jvm::vela(&folder.join("none")), "Main", "no JDK"),
        (&Jvm::vela(&folder.join("old")), "Main", "JDK 11"),
        (&vela, "--frobnicate Main", "--frobnicate"),
        (&vela, "-XX:+UseParalelGC Main", "-XX:+UseParallelGC"),
        (&vela, "-Xmxlots Main", "a size"),
        (&vela, "-Xmx1k Main", "heap"),
        (&vela, "-Xms2g -Xmx1g Main", "heap"),
        (&vela, "-Xmx9000000t Main", "heap"),
        (&vela, "-Xss1k Main", "stack"),
        (&vela, "-javaagent:a.jar Main", "agents"),
        (&vela, "@absent Main", "@absent"),
        (&vela, "-jar", "-jar"),
    ];
    for (jvm, line, cause) in cases {
        let output = run(jvm, &folder, line);
        assert!(
            output.status == 1 && output.stderr.lines().count() == 1 && output.stderr.contains(cause),
            "{line}: {output:?}"
        );
    }
}

#[test]
fn describes_itself() {
    let vela = Jvm::vela(&JDKS[0]);
    assert!(succeed(vela.command().arg("--version")).contains("Vela"));
    assert!(succeed(vela.command().arg("--help")).contains("-Xmx"));
    assert_eq!(output(&mut vela.command()).status, 1);
}

#[test]
fn a_made_home_runs_its_tools_on_vela() {
    let folder = scratch("home");
    let home = folder.join("jdk");
    succeed(Jvm::vela(&JDKS[0]).command().arg("--make-home").arg(&home));
    let settings =
        output(Jvm::hotspot(&home).command().env_remove("JAVA_HOME").args(["-XshowSettings:properties", "-version"]))
            .stderr;
    assert!(settings.contains("Vela") && settings.contains(&format!("java.home = {}\n", home.display())), "{settings}");
    succeed(Jvm::tool(&home, "javac").command().args(["-J-Xmx200m", "-d"]).arg(&folder).arg(source("Echo.java")));
    assert!(folder.join("Echo.class").exists());
}

#[test]
fn the_manual_lists_the_options() {
    let (page, text) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/options.md"), vela_vm::options::manual());
    if std::env::var_os("VELA_REFRESH").is_some() {
        fs::write(&page, &text).unwrap();
    }
    assert!(
        fs::read_to_string(page).is_ok_and(|page| page == text),
        "docs/options.md is stale: run with VELA_REFRESH=1"
    );
}
