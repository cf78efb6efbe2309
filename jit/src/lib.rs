//! Everything that generates machine code: the interpreter, the baseline compiler, stubs and the optimizer.

pub mod abi;
pub mod masm;
pub mod target;
pub mod profile;
pub mod snippets;
pub mod stubs;
pub mod template;
pub mod analysis;
mod build;
pub mod compiled;
mod emit;
pub mod ir;
mod lower;
mod opt;
pub mod pipeline;
mod regalloc;
pub mod runtime;
pub mod vector;
