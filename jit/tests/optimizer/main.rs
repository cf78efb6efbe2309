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

const CLASSES: [(&str, &str); 11] = [
    ("Build", "build"),
    ("Values", "values"),
    ("Branches", "branches"),
    ("Escape", "escape"),
    ("Invariants", "invariants"),
    ("RangeChecks", "values-after-loops"),
    ("StripMine", "strip-mine"),
    ("Barriers", "barriers"),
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
    let text = dump(
        runtime,
        &Target { vector_bytes: 0, ..Target::AVX2 },
        Request { method, osr_bci: None, convention: None },
        options,
    );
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
                    dump(&runtime, &target, Request { method, osr_bci, convention: None }, options);
                }
            }
        }
    }
}

#[test]
fn an_elementwise_loop_is_sve_code_with_no_ptrue() {
    let runtime = Fake::new();
    let compile = |method| {
        let (request, mut log) = (Request { method, osr_bci: None, convention: None }, Log::default());
        let code =
            compile(&runtime, &Target::sve(32), request, &Options::default(), &mut log).expect("it compiles").code;
        let words: Vec<_> = code.instructions().as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        (words, log.loops.remove(0).outcome)
    };
    let results: Vec<_> = runtime.cases("Vectorize").map(compile).collect();
    assert!(results[0].1.starts_with("vectorized with SVE"), "{}", results[0].1);
    let has = |mask: u32, bits: u32| results[0].0.iter().any(|word| word & mask == bits);
    assert!(has(0xfff0_fc00, 0xa540_bc00), "ld1w under p7");
    assert!(has(0xffe0_fc00, 0x04a0_0000), "add of z.s");
    assert!(has(0xfff0_fc00, 0xe540_fc00), "st1w under p7");
    assert!(has(0xffe0_fc10, 0x25a0_1400), "whilelt");
    assert!(!has(0xff3e_fc10, 0x2518_e000), "ptrue");
    assert_eq!(results[1].1, "not vectorized: each trip needs what the last one stored");
}
