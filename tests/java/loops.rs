//! Seeded random loops, which must give HotSpot's results when they are vectorized.

use std::{env, fs};

use crate::harness::{JDKS, Jvm, assert_agrees, build, javac, source};

const LOOPS_PER_LAUNCH: u32 = 400;
const HOT: &[&str] = &["-Xbatch", "-XX:CompileThresholdScaling=0.02", "-XX:+PrintLoops"];

/// Compares `count` loops, unless the environment asks for others, on each VM with its options.
fn compare(label: &str, count: u32, vms: &[(Jvm, &[&str])]) {
    let setting = |name, default| env::var(name).map_or(default, |value| value.parse().expect("a number"));
    let (first, hotspot) = (setting("VELA_RANDOM_SEED", 0), Jvm::hotspot(&JDKS[0]));
    let end = first + setting("VELA_RANDOM_COUNT", count);
    for first in (first..end).step_by(LOOPS_PER_LAUNCH as usize) {
        let (folder, count) = (build("Loops", label, "cc"), LOOPS_PER_LAUNCH.min(end - first));
        let (seed, size, cases) = (first.to_string(), count.to_string(), folder.join("LoopCases.java"));
        fs::write(&cases, hotspot.run(&folder, &[], &["Loops", "write", &seed, &size]).stdout).unwrap();
        javac(&folder, [cases, source("Loops.java")]);
        let arguments = ["Loops", "run", &seed, &size];
        let expected = hotspot.run(&folder, &["-XX:TieredStopAtLevel=1"], &arguments);
        for (vela, options) in vms {
            let mut actual = vela.run(&folder, &[HOT, options].concat(), &arguments);
            let (reports, results): (Vec<_>, Vec<_>) = actual.stdout.lines().partition(|line| line.starts_with("loop"));
            let vectorized = reports.iter().filter(|line| line.contains("LoopCases") && line.contains(": vectorized"));
            assert!(vectorized.count() >= count as usize / 4, "{options:?}: few loops were vectorized");
            actual.stdout = results.iter().flat_map(|line| [line, "\n"]).collect();
            assert_agrees(&actual, &expected, (first, options));
        }
    }
}

#[test]
fn agree_with_hotspot() {
    let options: [&[&str]; 2] = [&[], &["-XX:MaxVectorSize=16"]];
    compare("loops", 200, &options.map(|options| (Jvm::vela(&JDKS[0]), options)));
}

#[test]
fn agree_with_hotspot_on_arm64() {
    let machines: [(u32, &[&str]); 4] = [(16, &["-XX:UseSVE=0"]), (32, &[]), (48, &[]), (256, &[])];
    let vms: Option<Vec<_>> = machines.iter().map(|&(bytes, options)| Some((Jvm::arm64(bytes)?, options))).collect();
    if let Some(vms) = vms {
        compare("arm64-loops", 40, &vms);
    }
}
