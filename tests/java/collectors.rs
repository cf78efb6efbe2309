//! The collectors' barriers: under threads that change an object graph, and in vector loops.

use crate::harness::{JDKS, Jvm, TIERS, assert_agrees, build};

/// Each collector with the barriers that it has.
const COLLECTORS: [(&str, &[&str]); 3] = [
    ("-XX:+UseParallelGC", &["card"]),
    ("-XX:+UseG1GC", &["card", "snapshot", "referent"]),
    ("-XX:+UseZGC", &["snapshot", "referent", "load"]),
];
/// Unshifted, shifted and wide references.
const WIDTHS: [&str; 3] = ["-Xmx64m", "-Xmx3g", "-XX:-UseCompressedOops"];
/// It verifies the heap too.
const STRESS: &str = "-XX:GCStressInterval=3000";
const OPTIMIZED: &[&str] = &["-Xbatch", "-XX:CompileThresholdScaling=0.02", "-XX:OptimizeOnly=Graphs"];

fn the_graph_matches_its_model(vela: &Jvm, label: &str, steps: &str, tiers: &[&[&str]]) {
    let (folder, arguments) = (build("Graphs", label, "cc"), ["Graphs", "7", steps]);
    let expected = Jvm::hotspot(&JDKS[0]).run(&folder, &[], &arguments);
    let mut widths = WIDTHS.into_iter().cycle();
    for (collector, _) in COLLECTORS {
        for &tier in tiers {
            let options = [&[collector, STRESS, widths.next().unwrap()], tier].concat();
            assert_agrees(&vela.run(&folder, &options, &arguments), &expected, &options);
        }
        widths.next();
    }
}

/// The program has steps enough to run until it fails.
fn every_barrier_is_missed(vela: &Jvm, label: &str) {
    let folder = build("Graphs", label, "cc");
    for (collector, barriers) in COLLECTORS {
        for barrier in barriers {
            let omit = format!("-XX:OmitBarrier={barrier}");
            let output = vela.run(&folder, &[collector, STRESS, &omit], &["Graphs", "7", "20000000"]);
            let is_noticed = ["without a barrier", "AssertionError"].iter().any(|fault| output.stderr.contains(fault));
            assert!(output.status != 0 && is_noticed, "{collector} {omit}: {output:?}");
        }
    }
}

#[test]
fn graphs_match_their_model() {
    the_graph_matches_its_model(&Jvm::vela(&JDKS[0]), "graphs", "30000", &[TIERS[0], TIERS[1], OPTIMIZED]);
}

#[test]
fn graphs_match_their_model_on_arm64() {
    Jvm::arm64(32).inspect(|vela| the_graph_matches_its_model(vela, "arm64-graphs", "8000", &[OPTIMIZED]));
}

#[test]
fn graphs_need_every_barrier() {
    every_barrier_is_missed(&Jvm::vela(&JDKS[0]), "barriers");
}

#[test]
fn graphs_need_every_barrier_on_arm64() {
    Jvm::arm64(32).inspect(|vela| every_barrier_is_missed(vela, "arm64-barriers"));
}

/// `tests/programs/ReferenceLoops.java`, whose loops must be vectorized.
fn reference_loops_agree(vela: &Jvm, label: &str, rounds: &str) {
    let folder = build("ReferenceLoops", label, "cc");
    let expected = Jvm::hotspot(&JDKS[0]).run(&folder, &[rounds], &["ReferenceLoops"]);
    let hot = ["-Xbatch", "-XX:OptimizeOnly=ReferenceLoops", "-XX:CompileThresholdScaling=0.1", "-XX:+PrintLoops"];
    for ((collector, _), width) in COLLECTORS.into_iter().zip(WIDTHS) {
        let options = [&[collector, width, "-XX:GCStressInterval=10000", rounds][..], &hot].concat();
        let mut actual = vela.run(&folder, &options, &["ReferenceLoops"]);
        let (reports, results): (Vec<_>, Vec<_>) = actual.stdout.lines().partition(|line| line.starts_with(['l', ' ']));
        for method in ["fill", "copy", "count", "find"] {
            let is_vectorized = |line: &&str| line.contains(&format!("::{method},")) && line.contains(": vectorized");
            assert!(reports.iter().any(is_vectorized), "{options:?}: {method} stays scalar: {reports:#?}");
        }
        actual.stdout = results.iter().flat_map(|line| [line, "\n"]).collect();
        assert_agrees(&actual, &expected, &options);
    }
}

#[test]
fn reference_loops_are_vectorized() {
    reference_loops_agree(&Jvm::vela(&JDKS[0]), "reference-loops", "-Drounds=10000");
}

#[test]
fn reference_loops_are_vectorized_on_arm64() {
    Jvm::arm64(32).inspect(|vela| reference_loops_agree(vela, "arm64-reference-loops", "-Drounds=1500"));
}
