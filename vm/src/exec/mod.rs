//! Running methods: the code cache, frames, calls in both directions, exceptions, and moving between tiers.

pub mod array_copy;
pub mod body;
pub(crate) mod call;
pub mod code;
pub mod contents;
pub mod foreign;
pub mod frame;
pub mod native;
mod runtime;
pub(crate) mod shared;
pub mod tiering;
pub(crate) mod unwind;
