//! The optimizer's diagnostic options.

use vela_jit::machine::Machine;
use vela_jit::pipeline;
use vela_jit::vector::{Passes, Policy};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Print the IR after each pass for methods whose `Class::name` contains this.
    pub dump: Option<String>,
    /// Optimize only methods whose `Class::name` contains this.
    pub only: Option<String>,
    pub verify: bool,
    /// Optional passes to leave out.
    pub disabled: Vec<String>,
    /// Make only so many compilations.
    pub compilation_limit: Option<usize>,
    /// Run only so many optional steps in the last of those, or in all if there is no such limit.
    pub pass_limit: Option<usize>,
    /// The seed for deoptimizing at random places.
    pub random_deoptimization: Option<u64>,
    /// List code in `/tmp/perf-PID.map`.
    pub perf_map: bool,
    /// Add the time of each pass to the lines of `-XX:+PrintCompilation`.
    pub times: bool,
    /// Print what became of each innermost loop.
    pub loops: bool,
    /// Print the code of each compilation.
    pub assembly: bool,
    /// The processor to tune for, if not this one.
    pub machine: Option<&'static Machine>,
    /// The most copies of a loop's body.
    pub most_unrolled: Option<usize>,
    pub loop_passes: Passes,
    pub threads: Option<usize>,
}

impl Settings {
    /// The policy of that name, if it goes no further than `furthest`.
    pub fn policy(name: &str, furthest: Policy) -> Option<Policy> {
        let all =
            [("off", Policy::Off), ("auto", Policy::Auto), ("always", Policy::Always), ("maximal", Policy::Maximal)];
        all.into_iter().find(|pair| pair.0 == name && pair.1 <= furthest).map(|pair| pair.1)
    }

    /// Whether a name is that of a step that can be left out.
    pub fn is_optional_step(name: &str) -> bool {
        (1..).map_while(pipeline::step_name).any(|step| step == name)
    }
}
