//! Names and descriptors. They point into class files, which outlive them, so nothing is interned.

use std::fmt;

use vela_classfile::{BasicType, field_types, mutf8};

/// Modified UTF-8 text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Symbol(pub &'static [u8]);

impl Symbol {
    pub fn leak(text: impl Into<Vec<u8>>) -> Symbol {
        Symbol(text.into().leak())
    }
}

impl std::ops::Deref for Symbol {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0
    }
}

impl AsRef<[u8]> for Symbol {
    fn as_ref(&self) -> &[u8] {
        self.0
    }
}

impl std::borrow::Borrow<[u8]> for Symbol {
    fn borrow(&self) -> &[u8] {
        self.0
    }
}

impl PartialEq<&str> for Symbol {
    fn eq(&self, other: &&str) -> bool {
        self.0 == other.as_bytes()
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&mutf8::to_string(self.0))
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An internal class name with dots for slashes.
pub fn dotted(name: &[u8]) -> String {
    mutf8::to_string(name).replace('/', ".")
}

/// The package of an internal class name, which is empty for the unnamed package.
pub fn package_of(name: &[u8]) -> &[u8] {
    &name[..name.iter().rposition(|&byte| byte == b'/').unwrap_or(0)]
}

/// A field descriptor as source code spells it.
pub fn source_type(descriptor: &[u8]) -> String {
    match descriptor {
        [b'[', component @ ..] => source_type(component) + "[]",
        [b'L', name @ .., b';'] => dotted(name),
        _ => BasicType::from_letter(descriptor[0]).name().into(),
    }
}

/// A method as error messages show it, such as `int a.B.c(long, java.lang.String)`.
pub fn source_method(qualified_name: impl fmt::Display, descriptor: &[u8]) -> String {
    let (parameters, result) = field_types(descriptor);
    let parameters: Vec<_> = parameters.into_iter().map(source_type).collect();
    format!("{} {qualified_name}({})", source_type(result), parameters.join(", "))
}
