//! Class files (JVMS chapter 4): parsing, descriptors, bytecode and its analysis. This crate knows no VM.
//!
//! [`ClassFile::parse`] only finds where things are, which is all that the JDK's own classes need. Any other file
//! must pass [`ClassFile::check`] before its accessors are used, since those panic on a wrong constant.

#![forbid(unsafe_code)]

pub mod attribute;
pub mod bytecode;
mod check;
mod descriptor;
mod file;
pub mod flow;
pub mod mutf8;
mod pool;
mod reader;
pub mod subroutine;
pub mod verify;

pub use attribute::{Attributes, Code, Handler};
pub use descriptor::{BasicType, Kind, Signature, field_types};
pub use file::{ClassFile, Member, access};
pub use pool::{Constant, ConstantPool, MemberRef};
pub use reader::{FormatError, Reader};
