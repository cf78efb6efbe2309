//! Objects as Rust code sees them: handles, allocation, strings and exceptions.

mod allocate;
pub mod backtrace;
pub mod exception;
mod handle;
pub mod null_message;
pub mod string;
mod value;

pub use handle::{Handle, Primitive};
pub use value::Value;
