//! Compiles the methods of `Cases.java` against a fake runtime.
//!
//! Each class there is named after a pass, and its snapshot shows each static method after that pass. Run with
//! `UPDATE_SNAPSHOTS=1` to write the snapshots anew.

mod fake;

use std::path::Path;

use vela_jit::abi::MethodId;
use vela_jit::pipeline::{Log, Options, Request, Stress, compile, step_name};
use vela_jit::target::Target;

use self::fake::Fake;

const CLASSES: [(&str, &str); 10] = [
    ("Build", "build"),
    ("Values", "values"),
    ("Branches", "branches"),
    ("Escape", "escape"),
    ("Invariants", "invariants"),
    ("RangeChecks", "values-after-loops"),
    ("StripMine", "strip-mine"),
    ("Selects", "selects"),
    ("Unroll", "unroll"),
    ("Lower", "lower"),
];

fn dump(runtime: &Fake, target: &Target, request: Request, options: Options) -> String {
    let mut log = Log::default();
    let compiled = compile(runtime, target, request, &Options { verify: true, ..options }, &mut log);
    assert!(compiled.expect("no case bails out").code.size() > 0);
    log.text
}

fn after(runtime: &Fake, method: MethodId, pass: &str) -> String {
    let options = Options { dump: true, ..Options::default() };
    let text = dump(runtime, &Target { vector_bytes: 0, ..Target::AVX2 }, Request { method, osr_bci: None }, options);
    let is_wanted = |part: &&str| part.lines().next().is_some_and(|title| title.ends_with(&format!(" after {pass}")));
    format!("{}\n", text.split("\n\n").find(is_wanted).expect("the pass ran"))
}

#[test]
fn each_pass_gives_its_snapshot() {
    let runtime = Fake::new();
    let mut stale = Vec::new();
    for (class, pass) in CLASSES {
        let parts: Vec<String> = runtime.cases(class).map(|method| after(&runtime, method, pass)).collect();
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/optimizer/snapshots/{class}.txt"));
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            std::fs::write(&path, parts.join("\n")).expect("the snapshot can be written");
        } else if std::fs::read_to_string(&path).ok() != Some(parts.join("\n")) {
            eprintln!("{}", parts.join("\n"));
            stale.push(class);
        }
    }
    assert!(stale.is_empty(), "the IR above differs from the snapshots of {stale:?}");
}

/// The verifier and the allocation's checker make the assertions.
#[test]
fn every_case_compiles_for_both_cpus_from_every_loop_with_any_passes() {
    let runtime = Fake::new();
    for method in CLASSES.iter().flat_map(|(class, _)| runtime.cases(class)) {
        for osr_bci in runtime.loop_heads(method).into_iter().map(Some).chain([None]) {
            for limit in (0..).take_while(|&limit| limit == 0 || step_name(limit).is_some()) {
                let stress = (limit % 2 == 1).then_some(Stress { seed: limit as u64, counter: 0x4000_0000 });
                for target in [Target::AVX2, Target::sve(32)] {
                    let options = Options { pass_limit: Some(limit), stress, ..Options::default() };
                    dump(&runtime, &target, Request { method, osr_bci }, options);
                }
            }
        }
    }
}
