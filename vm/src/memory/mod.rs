//! The VM's own memory, and its side of a collection.

pub mod collect;
pub mod low;
pub mod roots;
