//! The programs in `tests/programs`, on each JDK, in each tier and on each kind of heap.

use crate::harness::{JDKS, Jvm, TIERS, assert_agrees, build, javac, oldest_java, scratch, version};

const HEAPS: &[&[&str]] = &[
    &["-XX:-UseCompressedOops", "-XX:+VerifyGC", "-Xmn1m"],
    &["-XX:GCStressInterval=5000", "-Xbatch", "-XX:CompileThresholdScaling=0.01"],
];
const CONCURRENT: &[&[&str]] = &[
    &["-XX:+UseG1GC", "-XX:GCStressInterval=20000"],
    &["-XX:+UseZGC", "-XX:GCStressInterval=20000", "-Xbatch", "-XX:CompileThresholdScaling=0.01"],
];
const NO_COLLECTION: &[&[&str]] = &[&["-XX:+UseEpsilonGC"]];

/// `common` options go to HotSpot too.
fn agrees_with_hotspot(name: &str, common: &[&str], modes: &[&[&[&str]]]) {
    let mut folder = None;
    for home in JDKS.iter().filter(|home| version(home) >= oldest_java(name)) {
        let folder = folder.get_or_insert_with(|| build(name, name, "cc"));
        let expected = Jvm::hotspot(home).run(folder, common, &[name]);
        assert_eq!(expected.status, 0, "HotSpot fails {name}: {}", expected.stderr);
        for options in modes.concat() {
            assert_agrees(
                &Jvm::vela(home).run(folder, &[common, options].concat(), &[name]),
                &expected,
                (home, options),
            );
        }
    }
}

#[test]
fn language() {
    agrees_with_hotspot("Language", &[], &[TIERS, HEAPS, CONCURRENT, NO_COLLECTION]);
}

#[test]
fn speculation() {
    let others: &[&[&str]] =
        &[&["-Xbatch", "-Xmn8m", "-XX:+VerifyGC"], &["-Xbatch", "-XX:DeoptimizeRandomly=1", "-XX:-UseCompressedOops"]];
    agrees_with_hotspot("Speculation", &[], &[TIERS, others]);
}

#[test]
fn needless_objects_are_not_allocated() {
    agrees_with_hotspot(
        "Allocations",
        &[],
        &[&[&["-Xbatch"], &["-Xbatch", "-XX:DeoptimizeRandomly=1", "-XX:+UseZGC"]]],
    );
    let folder = build("Allocations", "allocated-bytes", "cc");
    let bytes = Jvm::vela(&JDKS[0]).run(&folder, &["-Xbatch", "-Xshare:off"], &["Allocations", "bytes"]).stdout;
    let cases = bytes.lines().filter_map(|line| line.split_once(' '));
    let allocating: Vec<_> = cases.filter(|&(_, bytes)| bytes != "0").map(|(name, _)| name).collect();
    assert_eq!(allocating, ["digits", "finalField"], "{bytes}");
}

#[test]
fn pitfalls() {
    let eager: &[&[&str]] = &[&["-Xbatch", "-XX:CompileThresholdScaling=0.02", "-XX:+UseZGC"]];
    agrees_with_hotspot("Pitfalls", &[], &[TIERS, eager]);
}

#[test]
fn hazards() {
    let collectors: &[&[&str]] = &[&["-Xbatch"], &["-Xbatch", "-XX:+UseG1GC"], &["-Xbatch", "-XX:+UseZGC"]];
    agrees_with_hotspot("Hazards", &["-Xmx64m"], &[&TIERS[..2], collectors]);
}

/// Each method is about 60 KB of one statement.
#[test]
fn the_largest_methods_compile() {
    let statements = [
        ("x = x * 31 + (x >>> 7);", 5900),
        ("if ((x & 4) == 0) x += 3; else y ^= x;", 4000),
        ("for (int i = 0; i < a.length; i++) a[i] += x;", 2700),
        ("x += new int[] {x, y}[1];", 3800),
    ];
    let (folder, mut text) = (scratch("largest"), String::from("public class Largest {\n"));
    for (number, (statement, count)) in statements.into_iter().enumerate() {
        text +=
            &format!("static int m{number}(int x, int y, int[] a) {{ {} return x + y; }}\n", statement.repeat(count));
    }
    text += "public static void main(String[] arguments) { int[] a = new int[9]; int r = 1;
        for (int i = 0; i < 40; i++) r += m0(i, r, a) + m1(i, r, a) + m2(i, r, a) + m3(i, r, a) + a[1];
        System.out.println(r); } }";
    std::fs::write(folder.join("Largest.java"), text).unwrap();
    javac(&folder, [folder.join("Largest.java")]);
    let expected = Jvm::hotspot(&JDKS[0]).run(&folder, &[], &["Largest"]);
    let options = [TIERS[2], &["-XX:OptimizeOnly=Largest::m"]].concat();
    assert_agrees(&Jvm::vela(&JDKS[0]).run(&folder, &options, &["Largest"]), &expected, options);
}

#[test]
fn jni() {
    agrees_with_hotspot("Jni", &[], &[TIERS, HEAPS, CONCURRENT, &[&["-Xcheck:jni"]]]);
}

#[test]
fn memory() {
    agrees_with_hotspot("Memory", &["-Xmx48m"], &[TIERS, HEAPS, &[&["-XX:+UseG1GC"], &["-XX:+UseZGC"]]]);
}

#[test]
fn routines() {
    agrees_with_hotspot("Routines", &[], &[&[&[], &["-XX:+UseZGC"], TIERS[2]]]);
}

#[test]
fn management() {
    agrees_with_hotspot("Management", &["-Xmx64m"], &[&[&[], &["-XX:+UseG1GC"], &["-XX:+UseZGC"]]]);
}

#[test]
fn frames() {
    let opened = ["--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-opens=java.base/jdk.internal.vm=ALL-UNNAMED"];
    agrees_with_hotspot("Frames", &opened, &[&TIERS[..3], &TIERS[4..], &HEAPS[..1]]);
}

#[test]
fn foreign() {
    agrees_with_hotspot("Foreign", &[], &[&TIERS[..3], HEAPS]);
}

#[test]
fn closing_shared_arenas() {
    agrees_with_hotspot("Closing", &[], &[&[&["-Xbatch"], &[]]]);
}

#[test]
fn unloading() {
    agrees_with_hotspot("Unloading", &[], &[&[&["-Xint"], &["-Xbatch", "-XX:+VerifyGC"], &[]], &CONCURRENT[1..]]);
}

#[test]
fn virtual_threads() {
    agrees_with_hotspot("VirtualThreads", &[], &[TIERS, &HEAPS[..1], CONCURRENT]);
}

#[test]
fn errors() {
    agrees_with_hotspot("Errors", &["-Xmx16m"], &[TIERS]);
}
