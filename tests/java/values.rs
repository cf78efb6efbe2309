//! Value classes and flat storage. The programs are in `tests/programs/values`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use crate::harness::{JDKS, Jvm, Output, TIERS, assert_agrees, assert_has, compile_c, javac, scratch, source, succeed};

const EAGER: &[&str] = &["-Xbatch", "-XX:CompileThresholdScaling=0.01"];
const HEAPS: &[&[&str]] = &[
    &["-XX:+UseG1GC", "-XX:GCStressInterval=20000"],
    &["-XX:+UseZGC", "-XX:GCStressInterval=20000"],
    &["-XX:-UseCompressedOops", "-XX:+VerifyGC", "-Xmn2m"],
    &["-XX:+UseEpsilonGC", "-Xmx2g"],
];
/// The classes of the programs, which are all that is worth optimizing where time is short.
const OWN: &str = "-XX:OptimizeOnly=Scalars";
const PREVIEW: &[&str] = &[
    "--enable-preview",
    "--add-exports=java.base/jdk.internal.value=ALL-UNNAMED",
    "--add-exports=java.base/jdk.internal.vm.annotation=ALL-UNNAMED",
];

fn sources() -> impl Iterator<Item = PathBuf> {
    let all = fs::read_dir(source("values")).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| path.extension().is_some_and(|extension| extension == "java"))
}

fn build_library(folder: &Path, cc: &str) {
    compile_c(cc, &source("values/Storage.c"), &folder.join("libStorage.so"), &["-shared"]);
}

/// Compiles the annotated form of the programs, against the annotation that Vela gives out.
fn build_annotated(label: &str, cc: &str) -> PathBuf {
    let folder = scratch(label);
    succeed(Jvm::vela(&JDKS[0]).command().arg("--extract-api").arg(&folder));
    javac(
        &folder,
        sources().filter(|path| !path.ends_with("Preview.java")).chain([folder.join("vela/ValueClass.java")]),
    );
    build_library(&folder, cc);
    folder
}

static ANNOTATED: LazyLock<PathBuf> = LazyLock::new(|| build_annotated("values", "cc"));

/// What JDK 28's HotSpot prints for the JEP 401 form of the suite. Epsilon clears no weak reference.
fn expected(options: &[&str]) -> Output {
    let mut stdout = fs::read_to_string(source("values/Suite.out")).unwrap();
    if options.contains(&"-XX:+UseEpsilonGC") {
        stdout = stdout.replace("null lets go: true", "null lets go: false");
    }
    Output { status: 0, stdout, stderr: String::new() }
}

/// Some tiers and heaps; or with `VELA_TEST_LONG` set, every tier on every heap.
fn modes(quick: &[&[&'static str]]) -> Vec<Vec<&'static str>> {
    if env::var_os("VELA_TEST_LONG").is_none() {
        return quick.iter().map(|mode| mode.to_vec()).collect();
    }
    let heaps = || HEAPS.iter().copied().chain([&[][..]]);
    TIERS.iter().flat_map(|&tier| heaps().map(move |heap| [tier, heap].concat())).collect()
}

#[test]
fn annotated_classes_behave_as_value_classes_do() {
    let run = |home: &Path, options: &[&str]| {
        assert_agrees(&Jvm::vela(home).run(&ANNOTATED, options, &["Suite"]), &expected(options), (home, options));
    };
    let stressed = [EAGER, &["-XX:DeoptimizeRandomly=1"]].concat();
    modes(&[TIERS[0], TIERS[1], &stressed]).iter().for_each(|mode| run(&JDKS[0], mode));
    run(&JDKS[0], &[EAGER, &[OWN, "-XX:-UseArrayFlattening", "-XX:-UseFieldFlattening"]].concat());
    // The class library of the oldest JDK takes least time to optimize.
    let oldest = JDKS.last().unwrap();
    HEAPS[..3].iter().for_each(|heap| run(oldest, &[EAGER, heap].concat()));
}

#[test]
fn annotated_classes_do_so_on_arm64() {
    let Some(vela) = Jvm::arm64(32) else { return };
    let folder = build_annotated("values-arm64", "aarch64-linux-gnu-gcc");
    for mode in modes(&[EAGER]) {
        assert_agrees(&vela.run(&folder, &[&mode[..], &[OWN]].concat(), &["Suite"]), &expected(&mode), mode);
    }
}

#[test]
fn jep_401_programs_compile_on_vela_and_agree_with_hotspot() {
    let Some((vela, hotspot)) = Jvm::early_access() else { return };
    let folder = scratch("values-jep-401");
    let mut javac = vec!["-m", "jdk.compiler/com.sun.tools.javac.Main", "-source", "28", "-nowarn", "-d", "."];
    let names: Vec<String> = sources()
        .map(|path| path.file_name().unwrap().to_str().unwrap().into())
        .filter(|name| name != "Refused.java")
        .collect();
    for name in &names {
        let text = fs::read_to_string(source("values").join(name)).unwrap();
        let text = text
            .replace("@vela.ValueClass(atomic = false)", "@jdk.internal.vm.annotation.LooselyConsistentValue value");
        fs::write(folder.join(name), text.replace("@vela.ValueClass", "value")).unwrap();
    }
    javac.extend(PREVIEW.iter().copied().chain(names.iter().map(String::as_str)));
    let compiled = vela.run(&folder, &["--enable-preview"], &javac);
    assert_eq!(compiled.status, 0, "{}", compiled.stderr);
    build_library(&folder, "cc");
    assert_agrees(&hotspot.run(&folder, PREVIEW, &["Suite"]), &expected(&[]), "HotSpot");
    let preview = hotspot.run(&folder, PREVIEW, &["Preview"]);
    assert_eq!(preview.status, 0, "{}", preview.stderr);
    for mode in modes(&[EAGER]) {
        for (program, expected) in [("Suite", &expected(&mode)), ("Preview", &preview)] {
            assert_agrees(&vela.run(&folder, &[PREVIEW, &mode].concat(), &[program]), expected, (program, &mode));
        }
    }
}

#[test]
fn flat_storage_is_small_and_compiled_code_allocates_no_values() {
    let output = Jvm::vela(&JDKS[0]).run(&ANNOTATED, &["-Xbatch"], &["Footprint"]);
    let lines: Vec<_> = output.stdout.lines().collect();
    assert_eq!(lines[..2], ["pairs of doubles: 16.13 bytes each", "pairs of ints: 8.13 bytes each"], "{output:?}");
    assert!(output.status == 0 && lines[2..].iter().all(|line| line.ends_with(": 0 bytes")), "{}", output.stdout);
}

#[test]
fn atomic_values_do_not_tear() {
    let output = Jvm::vela(&JDKS[0]).run(&ANNOTATED, &["-Xbatch", "-XX:+PrintLoops"], &["Tearing", "atomic", "1500"]);
    assert!(output.stdout.ends_with("torn: 0\n"), "{output:?}");
    for method in ["writePairs", "stepPairs", "tornPairs"] {
        let is_vectorized = |line: &str| line.contains(method) && line.contains(": vectorized");
        assert!(output.stdout.lines().any(is_vectorized), "{method}: {output:?}");
    }
}

#[test]
fn a_class_that_cannot_be_a_value_says_why() {
    let reasons = [
        "Refused$Open cannot be a value class: it is not final",
        "Refused$Interface cannot be a value class: it is not final",
        "Refused$Mutable cannot be a value class: its field count is not final",
        "Refused$Locking cannot be a value class: its method lock is synchronized",
        "Refused$Choice cannot be a value class: it extends java.lang.Enum",
        "Refused$Derived cannot be a value class: it extends java.lang.Thread",
    ];
    assert_has(&Jvm::vela(&JDKS[0]).run(&ANNOTATED, &[], &["Refused"]).stdout, &reasons);
}

#[test]
fn layouts_are_printed_with_reasons() {
    let output = Jvm::vela(&JDKS[0]).run(&ANNOTATED, &["-XX:+PrintFieldLayout", "-Drounds=1"], &["Suite"]);
    let lines = [
        "value class Types$Point: 16 bytes\n     8 x I\n    12 y I\n  in arrays: flat, 8 bytes and a mark, one access",
        "in arrays: not flat, as it is atomic, and its fields take over 8 bytes",
        "from LTypes$Point;: flat, 12 bytes",
        "name LTypes$Name;: flat, 4 bytes, one access",
        "entry LTypes$Entry;: flat, 24 bytes and a mark, several accesses",
        "shared LTypes$Point;: not flat, as the field is volatile",
    ];
    assert_has(&output.stdout, &lines);
}
