//! Everything that generates machine code: the interpreter, the baseline compiler, stubs and the optimizer.

pub mod abi;
pub mod masm;
pub mod target;
pub mod profile;
pub mod snippets;
pub mod stubs;
pub mod template;
