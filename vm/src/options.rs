//! What a VM is started with.

mod command;
mod directives;
mod help;
mod table;

use std::path::PathBuf;

pub use self::command::{Action, Command, Main};
pub use self::directives::{Directive, Directives};
pub use self::help::{help, manual};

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

/// `-ea` and its kin. Among the classes and packages, later entries win.
#[derive(Clone, Debug, Default)]
pub struct Assertions {
    pub application: bool,
    pub system: bool,
    pub classes: Vec<(String, bool)>,
    pub packages: Vec<(String, bool)>,
}

impl Assertions {
    /// The class's own setting, else that of its nearest package that has one, else the default for its loader.
    pub fn are_enabled(&self, class: &str, is_system: bool) -> bool {
        let setting =
            |list: &[(String, bool)], name| list.iter().rfind(|(listed, _)| listed == name).map(|entry| entry.1);
        let enclosing = class.rmatch_indices('.').map(|(dot, _)| &class[..dot]);
        let mut packages = enclosing.chain((!class.contains('.')).then_some(""));
        let given =
            setting(&self.classes, class).or_else(|| packages.find_map(|package| setting(&self.packages, package)));
        given.unwrap_or(if is_system { self.system } else { self.application })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub directives: Directives,
    pub java_home: PathBuf,
    /// System properties, in order; they override the VM's own.
    pub properties: Vec<(String, String)>,
    /// The options as given, for `RuntimeMXBean.getInputArguments`.
    pub arguments: Vec<String>,
    pub heap: vela_gc::Config,
    /// `-XX:MaxMetaspaceSize`
    pub max_metadata_bytes: Option<usize>,
    /// `-Xss`
    pub stack_bytes: Option<usize>,
    /// `-Xbootclasspath/a`
    pub boot_append: Vec<PathBuf>,
    /// `--patch-module`
    pub patches: Vec<(String, Vec<PathBuf>)>,
    pub enable_preview: bool,
    pub assertions: Assertions,
    pub no_finalization: bool,
    pub no_explicit_collection: bool,
    /// `-XX:-RedirectChildJVMs`
    pub keeps_child_jvms: bool,
    /// The folder of `libjvm.so`, if another program has started the VM through it.
    pub embedded_from: Option<PathBuf>,
    /// `-XX:FlameGraph`
    pub flame_graph: Option<PathBuf>,
    /// `-Xshare:off`
    pub no_cache: bool,
    /// `-Xcheck:jni`
    pub checks_jni: bool,
    /// `-Xrs`
    pub reduce_signals: bool,
    /// `-XX:ActiveProcessorCount`
    pub processors: Option<usize>,
    pub verify: Verify,
    pub verbose_class: bool,
    pub print_field_layout: bool,
    pub no_array_flattening: bool,
    pub no_field_flattening: bool,
    pub mode: Mode,
    pub highest_tier: Tier,
    /// `-Xbatch`
    pub batch: bool,
    /// `-XX:CompileThresholdScaling`
    pub threshold_scale: Option<f64>,
    pub print_compilation: bool,
    pub optimizer: crate::optimizer::Settings,
    pub use_avx: Option<u32>,
    pub use_sve: Option<u32>,
    pub max_vector_size: Option<u32>,
}
