//! Objects as Rust code sees them: handles, allocation, strings and exceptions.

mod allocate;
pub mod backtrace;
pub mod exception;
pub(crate) mod flat;
mod handle;
pub mod identity;
pub mod null_message;
pub mod string;
mod value;

pub use flat::Flat;
pub use handle::{Handle, Primitive};
pub use value::Value;
