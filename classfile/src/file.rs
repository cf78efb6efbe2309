//! The outline of a class file (JVMS 4.1, 4.5, 4.6).

use crate::reader::{Parsed, Reader, malformed, records};
use crate::{Attributes, ConstantPool};

/// Access and property flags.
pub mod access {
    pub const PUBLIC: u16 = 0x0001;
    pub const PRIVATE: u16 = 0x0002;
    pub const PROTECTED: u16 = 0x0004;
    pub const STATIC: u16 = 0x0008;
    pub const FINAL: u16 = 0x0010;
    pub const SUPER: u16 = 0x0020;
    pub const IDENTITY: u16 = 0x0020;
    pub const SYNCHRONIZED: u16 = 0x0020;
    pub const VOLATILE: u16 = 0x0040;
    pub const BRIDGE: u16 = 0x0040;
    pub const TRANSIENT: u16 = 0x0080;
    pub const VARARGS: u16 = 0x0080;
    pub const NATIVE: u16 = 0x0100;
    pub const INTERFACE: u16 = 0x0200;
    pub const ABSTRACT: u16 = 0x0400;
    pub const STRICT: u16 = 0x0800;
    pub const STRICT_INIT: u16 = 0x0800;
    pub const SYNTHETIC: u16 = 0x1000;
    pub const ANNOTATION: u16 = 0x2000;
    pub const ENUM: u16 = 0x4000;
    pub const MODULE: u16 = 0x8000;

    /// The flags that have a meaning on a class, a field and a method.
    pub const OF_CLASS: u16 = 0x7631;
    pub const OF_FIELD: u16 = 0x50df;
    pub const OF_METHOD: u16 = 0x1dff;
}

/// The first major version whose preview features include JEP 401's value classes and strict fields.
const VALUES_VERSION: u16 = 72;
const PREVIEW: u16 = 65535;

/// A field or method.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub flags: u16,
    pub name: u16,
    pub descriptor: u16,
    pub attributes: Attributes<'a>,
}

pub struct ClassFile<'a> {
    pub minor: u16,
    pub major: u16,
    pub pool: ConstantPool<'a>,
    pub flags: u16,
    pub this_class: u16,
    /// 0 for none.
    pub super_class: u16,
    interfaces: &'a [u8],
    pub fields: Vec<Member<'a>>,
    pub methods: Vec<Member<'a>>,
    pub attributes: Attributes<'a>,
}

impl<'a> ClassFile<'a> {
    /// The major and minor version, which decide whether the rest can be read at all.
    pub fn version(bytes: &[u8]) -> Parsed<(u16, u16)> {
        let mut reader = Reader(bytes);
        let (magic, minor, major) = (reader.u32()?, reader.u16()?, reader.u16()?);
        if magic != 0xcafe_babe {
            malformed!("Incompatible magic value {magic}");
        }
        Ok((major, minor))
    }

    pub fn parse(bytes: &'a [u8]) -> Parsed<Self> {
        let (major, minor) = Self::version(bytes)?;
        let mut reader = Reader(&bytes[8..]);
        let file = ClassFile {
            minor,
            major,
            pool: ConstantPool::parse(bytes, &mut reader)?,
            flags: reader.u16()?,
            this_class: reader.u16()?,
            super_class: reader.u16()?,
            interfaces: reader.table(2)?,
            fields: members(&mut reader)?,
            methods: members(&mut reader)?,
            attributes: Attributes::parse(&mut reader)?,
        };
        if !reader.0.is_empty() {
            malformed!("Extra bytes at the end");
        }
        Ok(file)
    }

    pub fn name(&self) -> &'a [u8] {
        self.pool.class_name(self.this_class)
    }

    /// Whether the file is in the format of JEP 401.
    pub fn knows_values(&self) -> bool {
        self.major >= VALUES_VERSION && self.minor == PREVIEW
    }

    /// Whether its flags declare a value class, which may be abstract.
    pub fn is_value_class(&self) -> bool {
        self.knows_values() && self.flags & (access::IDENTITY | access::INTERFACE) == 0
    }

    /// The flags that have a meaning on a field of this file.
    pub fn field_flags(&self, field: &Member) -> u16 {
        field.flags & (access::OF_FIELD | if self.knows_values() { access::STRICT_INIT } else { 0 })
    }

    /// The constant pool indices of the direct superinterfaces.
    pub fn interfaces(&self) -> impl ExactSizeIterator<Item = u16> + use<'a> {
        records(self.interfaces).map(|[index]| index)
    }
}

fn members<'a>(reader: &mut Reader<'a>) -> Parsed<Vec<Member<'a>>> {
    let count = usize::from(reader.u16()?);
    let mut members = Vec::with_capacity(count.min(reader.0.len() / 8));
    for _ in 0..count {
        let (flags, name, descriptor) = (reader.u16()?, reader.u16()?, reader.u16()?);
        members.push(Member { flags, name, descriptor, attributes: Attributes::parse(reader)? });
    }
    Ok(members)
}
