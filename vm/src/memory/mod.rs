//! The VM's own memory, and its side of a collection.

pub mod arena;
pub mod collect;
pub mod low;
pub(crate) mod ranges;
pub mod roots;
pub mod unload;
