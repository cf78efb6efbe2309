//! Damaged class files: each is refused with a Java error, or is one that HotSpot does not refuse for its code.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::harness::{JDKS, Jvm, javac, scratch, source};

fn corpus(label: &str) -> PathBuf {
    let folder = scratch(label);
    javac(&folder, ["Mutations.java", "Language.java", "Unloading.java"].map(source));
    folder
}

/// What became of each mutant, by its number.
fn outcomes(jvm: &Jvm, folder: &Path) -> HashMap<String, String> {
    let output = jvm.run(folder, &[], &["Mutations", folder.to_str().unwrap(), "1", "4000"]);
    assert_eq!(output.status, 0, "{}", output.stderr);
    let lines = output.stdout.lines().filter(|line| !line.starts_with('{')).filter_map(|line| line.split_once(' '));
    lines.map(|(number, outcome)| (number.into(), outcome.into())).collect()
}

#[test]
fn mutants_meet_the_same_fate_as_on_hotspot() {
    let (folder, home) = (corpus("damage"), JDKS.last().unwrap());
    let (ours, theirs) = (outcomes(&Jvm::vela(home), &folder), outcomes(&Jvm::hotspot(home), &folder));
    assert_eq!((ours.len(), theirs.len()), (4000, 4000));
    let differences: Vec<_> = ours.iter().filter(|(number, outcome)| theirs[*number] != **outcome).collect();
    for (number, outcome) in &differences {
        let verdicts = (outcome.as_str(), theirs[*number].as_str());
        assert!(!matches!(verdicts, ("linked", "VerifyError") | ("VerifyError", "linked")), "{number}: {verdicts:?}");
    }
    // A file with two faults may be refused for either, and tables for debuggers are checked less strictly.
    assert!(differences.len() < 40, "{differences:?}");
}
