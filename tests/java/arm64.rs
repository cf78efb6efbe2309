//! The AArch64 build under qemu, and its handling of the SVE vector length.

use crate::harness::{JDKS, Jvm, TIERS, assert_agrees, assert_has, build};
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
fn random_programs_agree_with_hotspot() {
    let Some(vela) = Jvm::arm64(32) else { return };
    let [interpreted, baseline, sve] = tiers("-XX:OptimizeOnly=::m");
    let neon = [sve.clone(), vec!["-XX:UseSVE=0"]].concat();
    random::compare(&vela, "arm64-random", 20, &[&interpreted, &baseline, &sve, &neon]);
}

#[test]
fn every_thread_has_the_length_asked_for() {
    let Some(vela) = Jvm::arm64(64) else { return };
    let folder = build("Sve", "sve-lengths", CROSS_CC);
    assert_eq!(vela.run(&folder, &[], &["Sve", "lengths"]).stdout, "64\n64\n64\n");
    assert_eq!(vela.run(&folder, &["-XX:MaxVectorSize=32"], &["Sve", "lengths"]).stdout, "32\n32\n32\n");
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
    let options = [signatures::STRESS, &["-XX:OptimizeOnly=Signatures::call"]].concat();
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
