//! Seeded random programs, which must give HotSpot's results in every tier.
//!
//! A program is a class `P<seed>`. `Rounds.java` runs it many times on changing inputs, so that it is compiled on the
//! strength of early rounds and surprised by late ones, and prints a hash of all that it did.

mod expression;
pub mod signatures;
mod statement;

use std::fmt::Write;
use std::{env, fs};

use crate::harness::{JDKS, Jvm, TIERS, javac, scratch, source};
use expression::Type;

/// Few enough for an emulated interpreter to finish within the time limit.
const PROGRAMS_PER_LAUNCH: usize = 50;
/// A quick campaign compiles the library's part less often.
const PROGRAMS_PER_QUICK_LAUNCH: usize = 250;

struct Generator {
    state: u64,
    text: String,
    /// The int variables of the loops around this point.
    counters: Vec<String>,
    /// How many times this point may run in one call of its method.
    repeats: usize,
    /// The methods that this one may call.
    callees: usize,
    names: usize,
}

impl Generator {
    fn new(seed: u64) -> Generator {
        Generator { state: seed, text: String::new(), counters: Vec::new(), repeats: 1, callees: 0, names: 0 }
    }

    /// SplitMix64.
    fn next(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// One of the words of `choices`.
    fn word(&mut self, choices: &'static str) -> &'static str {
        self.pick(&choices.split(' ').collect::<Vec<_>>())
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn line(&mut self, line: impl std::fmt::Display) {
        _ = writeln!(self.text, "{line}");
    }

    fn method(&mut self) {
        let modifier = if self.one_in(8) { "synchronized " } else { "" };
        self.line(format!("static {modifier}long m{}(State s, int i0, long j0, double d0, Shape o0) {{", self.callees));
        self.line("int i1 = s.seed, i2 = s.round, n = s.n; long j1 = j0 * 31; float f0 = (float) d0, f1 = i2; double d1 = i0;");
        self.line("byte b0 = (byte) i0; short s0 = (short) i1; char c0 = (char) j0; Shape o1 = s.shape;");
        for of in Type::ALL {
            let (name, letter) = (of.name(), of.letter());
            self.line(format!("{name}[] {letter}a = s.{letter}a, {letter}b = s.{letter}b;"));
        }
        for _ in 0..2 + self.below(5) {
            self.guarded(3);
        }
        self.line("return s.mix(i0).mix(i1).mix(i2).mix(j0).mix(j1).mix(f0).mix(f1).mix(d0).mix(d1).mix(b0 + s0 + c0).mix(o1).hash;\n}");
        self.callees += 1;
    }
}

fn program(seed: u64) -> String {
    let mut generator = Generator::new(seed);
    generator
        .line(format!("final class P{seed} implements Rounds.Program {{\nstatic int si; static volatile long sj;"));
    for _ in 0..1 + generator.below(3) {
        generator.method();
    }
    for callee in 0..generator.callees {
        generator.line(format!("static void r{callee}(State s) {{ m{callee}(s, s.nextInt(), s.nextLong(), s.nextDouble(), s.nextShape()); }}"));
    }
    let calls: String = (0..generator.callees).map(|callee| format!("r{callee}(s); ")).collect();
    generator.line(format!("public void run(State s) {{ {calls}s.mix(si).mix(sj); }}\n}}"));
    generator.text
}

/// Compares `count` programs, unless the environment asks for others, under each set of options. In a quick campaign
/// the launches take turns among the sets with `-Xbatch`, which lead a program through every tier.
pub fn compare(vela: &Jvm, label: &str, count: u64, modes: &[&[&str]]) {
    let setting = |name, default| env::var(name).map_or(default, |value| value.parse().expect("a number"));
    let first = setting("VELA_RANDOM_SEED", 0);
    let seeds: Vec<u64> = (first..first + setting("VELA_RANDOM_COUNT", count)).collect();
    let mut failures = Vec::new();
    let is_quick = env::var_os("VELA_RANDOM_QUICK").is_some();
    let mut turns = modes.chunks(1).filter(|mode| mode[0].contains(&"-Xbatch")).cycle();
    for batch in seeds.chunks(if is_quick { PROGRAMS_PER_QUICK_LAUNCH } else { PROGRAMS_PER_LAUNCH }) {
        let folder = scratch(&format!("{label}-{}", batch[0]));
        let file = |seed| folder.join(format!("P{seed}.java"));
        batch.iter().for_each(|&seed| fs::write(file(seed), program(seed)).unwrap());
        javac(&folder, batch.iter().copied().map(file).chain([source("Rounds.java")]));
        let range = [batch[0], batch[batch.len() - 1]].map(|seed| seed.to_string());
        let arguments = ["Rounds", &range[0], &range[1]];
        let expected = Jvm::hotspot(&JDKS[0]).run(&folder, &["-XX:TieredStopAtLevel=1"], &arguments);
        assert_eq!((expected.status, expected.stdout.lines().count()), (0, batch.len()), "{}", expected.stderr);
        for options in if is_quick { turns.next().unwrap() } else { modes } {
            let actual = vela.run(&folder, &[*options, &["-XX:+VerifyIR"]].concat(), &arguments);
            let mut lines = actual.stdout.lines();
            let results = batch.iter().zip(expected.stdout.lines());
            let wrong: Vec<_> =
                results.filter(|&(_, line)| lines.next() != Some(line)).map(|(seed, _)| seed).take(10).collect();
            if !wrong.is_empty() {
                let command = format!("vela {0} -cp {1} Rounds {2} {2}", options.join(" "), folder.display(), wrong[0]);
                failures.push(format!("seeds {wrong:?}, status {}: {command}\n{}", actual.status, actual.stderr));
            }
        }
        println!("seeds {} to {}: {} failures so far", range[0], range[1], failures.len());
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn programs_agree_with_hotspot() {
    let small_eden: &[&str] = &["-Xbatch", "-XX:CompileThresholdScaling=0.002", "-Xmn256k", "-XX:-UseCompressedOops"];
    let deoptimizing: &[&str] = &["-Xbatch", "-XX:CompileThresholdScaling=0.01", "-XX:DeoptimizeRandomly=1"];
    compare(&Jvm::vela(&JDKS[0]), "random", 100, &[TIERS, &[small_eden, deoptimizing]].concat());
}
