//! The AArch64 build under qemu, and its handling of the SVE vector length.

use crate::harness::{JDKS, Jvm, TIERS, assert_agrees, assert_has, build, compile_c, javac, scratch, source, succeed};
use crate::random::{self, signatures};

const CROSS_CC: &str = "aarch64-linux-gnu-gcc";

/// The options of the three tiers. Under emulation there is no time to optimize the class library too.
fn tiers(only: &str) -> [Vec<&str>; 3] {
    [TIERS[0].into(), TIERS[1].into(), [TIERS[2], &[only]].concat()]
}

#[test]
fn programs_agree_with_hotspot() {
    let Some(vela) = Jvm::arm64(32) else { return };
    for name in ["Language", "Speculation", "Jni", "Memory", "Foreign", "Routines"] {
        let expected = Jvm::hotspot(&JDKS[0]).run(&build(name, "arm64-oracle", "cc"), &["-Xmx48m"], &[name]);
        let folder = build(name, "arm64-programs", CROSS_CC);
        for options in tiers(&format!("-XX:OptimizeOnly={name}")) {
            let options = [vec!["-Xmx48m"], options].concat();
            assert_agrees(&vela.run(&folder, &options, &[name]), &expected, (name, &options));
        }
    }
}

#[test]
fn pitfalls_are_avoided() {
    let Some(vela) = Jvm::arm64(32) else { return };
    let folder = build("Pitfalls", "arm64-pitfalls", CROSS_CC);
    let expected = Jvm::hotspot(&JDKS[0]).run(&folder, &[], &["Pitfalls"]);
    let options = ["-Xbatch", "-XX:CompileThresholdScaling=0.02", "-XX:OptimizeOnly=Pitfalls"];
    assert_agrees(&vela.run(&folder, &options, &["Pitfalls"]), &expected, options);
}

#[test]
fn random_programs_agree_with_hotspot() {
    let Some(vela) = Jvm::arm64(32) else { return };
    let [interpreted, baseline, sve] = tiers("-XX:OptimizeOnly=::m");
    let neon = [sve.clone(), vec!["-XX:UseSVE=0"]].concat();
    random::compare(&vela, "arm64-random", 10, &[&interpreted, &baseline, &sve, &neon]);
}

#[test]
fn every_thread_has_the_length_asked_for() {
    let Some(vela) = Jvm::arm64(64) else { return };
    let folder = build("Sve", "sve-lengths", CROSS_CC);
    assert_eq!(vela.run(&folder, &[], &["Sve", "lengths"]).stdout, "64\n64\n64\n");
    assert_eq!(vela.run(&folder, &["-XX:MaxVectorSize=32"], &["Sve", "lengths"]).stdout, "32\n32\n32\n");
}

#[test]
fn neon_serves_if_prctl_is_refused() {
    let Some(vela) = Jvm::arm64(64) else { return };
    let folder = build("Sve", "sve-refused", CROSS_CC);
    compile_c(CROSS_CC, &source("NoPrctl.c"), &folder.join("refusal.so"), &["-shared"]);
    let mut command = vela.command();
    command.current_dir(&folder).env("QEMU_SET_ENV", "LD_PRELOAD=./refusal.so");
    command.args(&tiers("-XX:OptimizeOnly=Sve")[2]).args(["-XX:+PrintLoops", "-Djava.library.path=.", "Sve", "add"]);
    let printed = succeed(&mut command);
    assert!(
        printed.contains("with NEON") && !printed.contains("with SVE") && printed.ends_with("216000\n"),
        "{printed}"
    );
}

/// Emulation on x86-64 hides a missing fence, so this reads the code.
#[test]
fn ordered_accesses_have_their_instructions() {
    let Some(vela) = Jvm::arm64(16) else { return };
    let options = [&tiers("-XX:OptimizeOnly=Orders::")[2][..], &["-XX:+PrintAssembly"]].concat();
    let (folder, annotation) =
        (scratch("arm64-orders"), concat!(env!("CARGO_MANIFEST_DIR"), "/api/vela/ValueClass.java"));
    javac(&folder, [source("Orders.java"), annotation.into()]);
    let listing = vela.run(&folder, &options, &["Orders"]).stdout;
    // An object's fields are followed by a fence, and only then is its compressed reference stored.
    let publication = &["str w", "dmb ishst", "str w", "dmb ishst", "str w"][..];
    for (method, in_order) in [
        ("dekker", &["stlr w", "ldar w"][..]),
        ("publish", publication),
        ("publishValue", publication),
        ("lock", &["casal w", "str wzr", "casal w"]),
    ] {
        let code = listing.split("code of Orders::").find(|code| code.starts_with(&format!("{method},"))).unwrap();
        let mut lines = code.lines().take_while(|line| !line.contains("slow paths"));
        assert!(in_order.iter().all(|wanted| lines.any(|line| line.contains(wanted))), "{in_order:?} in {code}");
    }
}

#[test]
fn a_change_of_the_length_is_caught_at_every_door() {
    let Some(vela) = Jvm::arm64(64) else { return };
    let (folder, tiers) = (build("Sve", "sve-change", CROSS_CC), tiers("-XX:OptimizeOnly=Sve"));
    let caught = |options: &[&str], arguments: &[&str], place, stdout| {
        let output = vela.run(&folder, options, &[&["Sve"], arguments].concat());
        assert_has(&output.stderr, &["SVE vector length changed from 64 to 16 bytes", place]);
        assert!(output.status != 0 && output.stdout == stdout, "{options:?}: {output:?}");
    };
    tiers.iter().for_each(|options| caught(options, &["change", "return"], "Sve::change", ""));
    caught(&tiers[2], &["change", "upcall"], "Sve::changeAndCall", "");
    for (options, door) in
        [(&tiers[0], "foreign"), (&tiers[2], "foreign"), (&tiers[2], "critical"), (&tiers[0], "back")]
    {
        caught(options, &["change", door], "a foreign function that Sve::caller called", "");
    }
    caught(&tiers[0], &["attach"], "a thread of native code", "64\n");
}

#[test]
fn generated_signatures_agree_with_hotspot() {
    let Some(vela) = Jvm::arm64(32) else { return };
    let expected =
        Jvm::hotspot(&JDKS[0]).run(&signatures::build("arm64-signatures-oracle", "cc"), &[], &["Signatures"]);
    let options = [signatures::STRESS, &["-XX:GCStressInterval=2000", "-XX:OptimizeOnly=Signatures::call"]].concat();
    assert_agrees(
        &vela.run(&signatures::build("arm64-signatures", CROSS_CC), &options, &["Signatures"]),
        &expected,
        options,
    );
}

#[test]
fn a_vector_loop_is_right_at_every_length_and_after_its_registers_are_wiped() {
    let mut folder = None;
    for bytes in [16, 32, 48, 64, 256] {
        let Some(vela) = Jvm::arm64(bytes) else { return };
        let folder = folder.get_or_insert_with(|| build("Sve", "sve-add", CROSS_CC));
        assert_eq!(
            vela.run(folder, &tiers("-XX:OptimizeOnly=Sve")[2], &["Sve", "add"]).stdout,
            "216000\n",
            "{bytes} bytes"
        );
    }
}
