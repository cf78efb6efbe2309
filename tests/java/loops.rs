//! Seeded random loops, which must give the interpreter's results when they are vectorized, pipelined and distributed.

use std::path::Path;
use std::{env, fs};

use crate::harness::{JDKS, Jvm, assert_agrees, build, javac, oldest_java, scratch, source, version};

const LOOPS_PER_LAUNCH: u32 = 2000;
const HOT: &[&str] = &["-Xbatch", "-XX:CompileThresholdScaling=0.02", "-XX:+PrintLoops", "-XX:OptimizeOnly=LoopCases"];
const FORCED: [&str; 2] = ["-XX:LoopPipelining=always", "-XX:LoopDistribution=always"];

/// A VM, its options, and what a fair share of its reports on loops must say.
type Mode<'a> = (Jvm, Vec<&'a str>, &'a str);

/// Compares `count` loops in every mode. The environment may ask for a campaign, whose launches take the modes in turn.
fn compare(label: &str, count: u32, modes: &[Mode]) {
    let setting = |name| env::var(name).ok().map(|value| value.parse::<u32>().expect("a number"));
    let (start, campaign) = (setting("VELA_RANDOM_SEED").unwrap_or(0), setting("VELA_RANDOM_COUNT"));
    let (end, hotspot) = (start + campaign.unwrap_or(count), Jvm::hotspot(&JDKS[0]));
    let per_launch = campaign.map_or(count, |count| count.div_ceil(modes.len() as u32).min(LOOPS_PER_LAUNCH));
    let writer = build("LoopWriter", &format!("{label}-writer"), "cc");
    for (launch, first) in (start..end).step_by(per_launch as usize).enumerate() {
        let (folder, count) = (scratch(label), per_launch.min(end - first));
        let (seed, size, cases) = (first.to_string(), count.to_string(), folder.join("LoopCases.java"));
        fs::write(&cases, hotspot.run(&writer, &["-XX:TieredStopAtLevel=1"], &["LoopWriter", &seed, &size]).stdout)
            .unwrap();
        javac(&folder, [cases, source("Loops.java")]);
        let arguments = ["Loops", &seed, &size];
        let expected = Jvm::vela(&JDKS[0]).run(&folder, &["-Xint"], &arguments);
        assert_eq!(expected.stdout.lines().count(), count as usize, "{}", expected.stderr);
        if launch == 0 {
            assert_agrees(
                &expected,
                &hotspot.run(&folder, &["-XX:TieredStopAtLevel=1"], &arguments),
                "the interpreter",
            );
        }
        for (vela, options, wanted) in if campaign.is_some() { &modes[launch % modes.len()..][..1] } else { modes } {
            let mut actual = vela.run(&folder, &[HOT, options].concat(), &arguments);
            let is_result = |line: &&str| line.starts_with(|first: char| first.is_ascii_digit());
            let found = actual.stdout.lines().filter(|line| line.contains(wanted)).count();
            actual.stdout = actual.stdout.lines().filter(is_result).flat_map(|line| [line, "\n"]).collect();
            assert_agrees(&actual, &expected, (first, options));
            assert!(found >= count as usize / 5, "{options:?}: only {found} reports say {wanted}");
            println!(
                "seeds {first} to {}: agreed with {options:?}, and {found} reports say {wanted}",
                first + count - 1
            );
        }
    }
}

#[test]
fn each_kind_is_vectorized() {
    if version(&JDKS[0]) < oldest_java("LoopKinds") {
        return;
    }
    let (vela, folder) = (Jvm::vela(&JDKS[0]), build("LoopKinds", "loop-kinds", "cc"));
    let expected = Jvm::hotspot(&JDKS[0]).run(&folder, &[], &["LoopKinds"]);
    let options = ["-Xbatch", "-XX:CompileThresholdScaling=0.1", "-XX:+PrintLoops", "-XX:OptimizeOnly=LoopKinds"];
    let actual = vela.run(&folder, &options, &["LoopKinds"]);
    assert_eq!((actual.status, expected.status), (0, 0), "{}", actual.stderr);
    for line in expected.stdout.lines() {
        let start = format!("loop in LoopKinds::{},", line.split(' ').next().unwrap());
        let report = actual.stdout.lines().rfind(|report| report.starts_with(&start));
        assert!(report.is_some_and(|report| report.contains(": vectorized")), "{line}: {report:?}");
        assert!(actual.stdout.lines().any(|own| own == line), "not {line}");
    }
}

#[test]
fn the_longest_vectors_and_predicates_are_spilled() {
    let Some(vela) = Jvm::arm64(256) else { return };
    let folder = build("LoopKinds", "arm64-spills", "cc");
    let options =
        ["-Xbatch", "-XX:CompileThresholdScaling=0.1", "-XX:+PrintAssembly", "-XX:OptimizeOnly=LoopKinds::spills"];
    let (actual, expected) = (
        vela.run(&folder, &options, &["LoopKinds", "spills"]),
        Jvm::hotspot(&JDKS[0]).run(&folder, &[], &["LoopKinds", "spills"]),
    );
    assert!(actual.stdout.ends_with(&expected.stdout) && expected.stdout.starts_with("spills"), "{}", actual.stderr);
    assert!(actual.stdout.contains("st1b {z") && actual.stdout.contains("str p"), "{}", actual.stdout);
}

/// 23 dependent multiply-adds, whose first six results stay live to the end, as scalar code for a Neoverse N2.
#[test]
fn a_long_chain_is_pipelined_without_spills() {
    let (folder, benches) = (scratch("chain"), Path::new(env!("CARGO_MANIFEST_DIR")).join("benches"));
    javac(
        &folder,
        ["kernel-sources/Harness", "kernel-sources/Pipelines", "loops/Warm"]
            .map(|name| benches.join(format!("{name}.java"))),
    );
    let options =
        [&HOT[..3], &["-XX:OptimizeOnly=chainFused", "-XX:CPUModel=neoverse-n2", "-XX:MaxVectorSize=0"]].concat();
    let report = Jvm::vela(&JDKS[0]).run(&folder, &options, &["Warm", "Pipelines.chainFused(1000)"]).stdout;
    let last = report.rsplit_once(": pipelined, ").unwrap_or_else(|| panic!("{report}")).1;
    let cycles: f32 = last.split(' ').next().unwrap().parse().unwrap();
    assert!(cycles <= 16.0 && last.contains("achieved"), "{report}");
    assert_eq!(last.matches(" spills").count(), last.matches(" 0 spills").count(), "{report}");
}

#[test]
fn agree_with_the_interpreter() {
    let modes = [
        (vec![], ": vectorized"),
        (FORCED.into(), "achieved"),
        (vec!["-XX:MaxVectorSize=16"], ": vectorized"),
        (vec!["-XX:CPUModel=skylake", "-XX:UseAVX=2", "-XX:LoopDistribution=maximal"], "distributed"),
        ([&FORCED[..], &["-XX:MaxVectorSize=0"]].concat(), ": pipelined"),
    ];
    compare("loops", 200, &modes.map(|(options, wanted)| (Jvm::vela(&JDKS[0]), options, wanted)));
}

#[test]
fn agree_with_the_interpreter_on_arm64() {
    let modes = [
        (16, vec![], "with SVE2"),
        (32, FORCED.into(), "achieved"),
        (256, vec![], "with SVE"),
        (48, vec!["-XX:UseSVE=1"], "with SVE,"),
        (64, FORCED.into(), "distributed"),
        (16, vec!["-XX:UseSVE=0"], "with NEON"),
    ];
    let modes: Option<Vec<_>> =
        modes.into_iter().map(|(bytes, options, wanted)| Some((Jvm::arm64(bytes)?, options, wanted))).collect();
    if let Some(modes) = modes {
        compare("arm64-loops", 30, &modes);
    }
}

#[test]
#[ignore = "emulation takes minutes: use scripts/random-loops --avx512"]
fn agree_with_the_interpreter_on_avx512() {
    let modes = [
        (vec!["-XX:CPUModel=znver5"], "with AVX-512"),
        (vec!["-XX:CPUModel=sapphirerapids"], "with AVX-512"),
        ([&FORCED[..], &["-XX:CPUModel=znver4"]].concat(), "achieved"),
    ];
    compare("avx512-loops", 300, &modes.map(|(options, wanted)| (Jvm::avx512(), options, wanted)));
}
