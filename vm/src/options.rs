//! What a VM is started with.

use std::path::PathBuf;

/// Which tiers run methods.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Mode {
    /// Methods move up as they get hot.
    #[default]
    Mixed,
    /// `-Xint`
    Interpret,
    /// `-Xcomp`: the highest tier compiles each method before it first runs.
    Compile,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Default)]
pub enum Tier {
    Interpreter,
    Baseline,
    #[default]
    Optimizer,
}

/// Whose classes are format-checked and verified.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Verify {
    None,
    /// Those of every loader but the boot loader.
    #[default]
    Remote,
    All,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub java_home: PathBuf,
    /// System properties, in order; they override the VM's own.
    pub properties: Vec<(String, String)>,
    /// The options as given, for `RuntimeMXBean.getInputArguments`.
    pub arguments: Vec<String>,
    pub heap: vela_gc::Config,
    /// `-Xss`
    pub stack_bytes: Option<usize>,
    /// `-Xbootclasspath/a`
    pub boot_append: Vec<PathBuf>,
    /// `--patch-module`
    pub patches: Vec<(String, Vec<PathBuf>)>,
    pub enable_preview: bool,
    pub verify: Verify,
    pub verbose_class: bool,
    pub mode: Mode,
    pub highest_tier: Tier,
    /// `-Xbatch`
    pub batch: bool,
    /// `-XX:CompileThresholdScaling`
    pub threshold_scale: Option<f64>,
    pub print_compilation: bool,
    pub use_avx: Option<u32>,
    pub use_sve: Option<u32>,
    pub max_vector_size: Option<u32>,
}
