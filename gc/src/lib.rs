//! The object model, barriers and collectors.
//!
//! Every collector works on one [`Heap`] of fixed-size regions, and sees the VM through [`Host`]. The VM allocates
//! from a [`Tlab`], reaches references through [`Access`], and emits the same [`Barriers`] into generated code.

pub mod access;
pub mod barrier;
mod config;
mod heap;
mod host;
pub mod layout;
mod log;
mod object;
mod plan;
mod shape;
mod space;
mod statistics;
mod tlab;
mod watch;

pub use access::Access;
pub use barrier::{Barriers, Encoding, Machine};
pub use config::{Collector, Config, available_memory};
pub use heap::{Cause, Heap, HeapError};
pub use host::{Host, ReferenceLayout, Roots, World};
pub use object::Object;
pub use shape::{Shape, ShapeKind, Strength};
pub use statistics::{Collections, Record, Statistics, Usage};
pub use tlab::Tlab;
