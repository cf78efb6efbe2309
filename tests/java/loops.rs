//! Seeded random loops, which must give the interpreter's results when they are vectorized, pipelined and distributed.

use std::{env, fs};

use crate::harness::{JDKS, Jvm, assert_agrees, build, javac, scratch, source};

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
