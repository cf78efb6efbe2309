//! Everything that generates machine code: the interpreter, the baseline compiler, stubs and the optimizer.

pub mod abi;
pub mod analysis;
mod build;
pub mod compiled;
pub mod convention;
pub mod disassembly;
mod emit;
pub mod flat;
pub mod ir;
mod lower;
pub mod machine;
pub mod masm;
mod opt;
pub mod pipeline;
pub mod profile;
mod regalloc;
pub mod runtime;
pub mod snippets;
pub mod stubs;
pub mod target;
pub mod template;
pub mod vector;
