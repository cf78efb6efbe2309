//! The constant pool (JVMS 4.4), read in place.

use crate::reader::{Parsed, Reader, malformed, u16_at, u32_at};

/// An entry, with the indices that it holds.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Constant<'a> {
    /// Index 0, the index after a `long` or `double`, or one past the end.
    Invalid,
    Utf8(&'a [u8]),
    Integer(i32),
    Float(u32),
    Long(i64),
    Double(u64),
    Class(u16),
    String(u16),
    Field {
        class: u16,
        name_and_type: u16,
    },
    Method {
        class: u16,
        name_and_type: u16,
        interface: bool,
    },
    NameAndType {
        name: u16,
        descriptor: u16,
    },
    MethodHandle {
        kind: u8,
        member: u16,
    },
    MethodType(u16),
    Dynamic {
        bootstrap: u16,
        name_and_type: u16,
    },
    InvokeDynamic {
        bootstrap: u16,
        name_and_type: u16,
    },
}

/// A field or method reference.
#[derive(Clone, Copy, Debug)]
pub struct MemberRef<'a> {
    /// The index of the class.
    pub class: u16,
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
    pub interface: bool,
}

pub struct ConstantPool<'a> {
    file: &'a [u8],
    /// Where each entry's tag is in the file, or 0.
    offsets: Box<[u32]>,
}

impl<'a> ConstantPool<'a> {
    /// The whole class file.
    pub fn file(&self) -> &'a [u8] {
        self.file
    }

    pub(crate) fn parse(file: &'a [u8], reader: &mut Reader<'a>) -> Parsed<Self> {
        let count = usize::from(reader.u16()?);
        if count == 0 {
            malformed!("Illegal constant pool size 0");
        }
        let mut offsets = vec![0; count].into_boxed_slice();
        let mut index = 1;
        while index < count {
            offsets[index] = (file.len() - reader.0.len()) as u32;
            let (size, entries) = match reader.u8()? {
                1 => (reader.u16()?.into(), 1),
                7 | 8 | 16 | 19 | 20 => (2, 1),
                15 => (3, 1),
                3 | 4 | 9..=12 | 17 | 18 => (4, 1),
                5 | 6 if index + 1 < count => (8, 2),
                5 | 6 => malformed!("Invalid constant pool entry {index}"),
                tag => malformed!("Unknown constant tag {tag}"),
            };
            reader.take(size)?;
            index += entries;
        }
        Ok(ConstantPool { file, offsets })
    }

    /// One more than the highest index.
    pub fn count(&self) -> u16 {
        self.offsets.len() as u16
    }

    /// The tag of an entry, or 0 for none.
    pub fn tag(&self, index: u16) -> u8 {
        self.entry(index).map_or(0, |entry| entry[0])
    }

    #[inline]
    fn entry(&self, index: u16) -> Option<&'a [u8]> {
        self.offsets.get(usize::from(index)).filter(|&&offset| offset != 0).map(|&offset| &self.file[offset as usize..])
    }

    #[inline]
    pub fn get(&self, index: u16) -> Constant<'a> {
        let Some(entry) = self.entry(index) else { return Constant::Invalid };
        let first = u16_at(entry, 1);
        let second = || u16_at(entry, 3);
        let wide = || u64::from(u32_at(entry, 1)) << 32 | u64::from(u32_at(entry, 5));
        match entry[0] {
            1 => Constant::Utf8(&entry[3..3 + usize::from(first)]),
            3 => Constant::Integer(u32_at(entry, 1) as i32),
            4 => Constant::Float(u32_at(entry, 1)),
            5 => Constant::Long(wide() as i64),
            6 => Constant::Double(wide()),
            7 => Constant::Class(first),
            8 => Constant::String(first),
            9 => Constant::Field { class: first, name_and_type: second() },
            tag @ (10 | 11) => Constant::Method { class: first, name_and_type: second(), interface: tag == 11 },
            12 => Constant::NameAndType { name: first, descriptor: second() },
            15 => Constant::MethodHandle { kind: entry[1], member: u16_at(entry, 2) },
            16 => Constant::MethodType(first),
            17 => Constant::Dynamic { bootstrap: first, name_and_type: second() },
            18 => Constant::InvokeDynamic { bootstrap: first, name_and_type: second() },
            _ => Constant::Invalid,
        }
    }

    #[inline]
    pub fn try_utf8(&self, index: u16) -> Option<&'a [u8]> {
        let entry = self.entry(index).filter(|entry| entry[0] == 1)?;
        Some(&entry[3..3 + usize::from(u16_at(entry, 1))])
    }

    #[inline]
    pub fn utf8(&self, index: u16) -> &'a [u8] {
        self.try_utf8(index).expect("a Utf8 constant")
    }

    pub fn class_name(&self, index: u16) -> &'a [u8] {
        let Constant::Class(name) = self.get(index) else { panic!("constant {index} is not a class") };
        self.utf8(name)
    }

    /// The name and descriptor of a `NameAndType`, or of any entry that refers to one.
    pub fn name_and_type(&self, index: u16) -> (&'a [u8], &'a [u8]) {
        match self.get(index) {
            Constant::NameAndType { name, descriptor } => (self.utf8(name), self.utf8(descriptor)),
            Constant::Field { name_and_type, .. }
            | Constant::Method { name_and_type, .. }
            | Constant::Dynamic { name_and_type, .. }
            | Constant::InvokeDynamic { name_and_type, .. } => self.name_and_type(name_and_type),
            _ => panic!("constant {index} has no name and type"),
        }
    }

    pub fn member(&self, index: u16) -> MemberRef<'a> {
        let (class, name_and_type, interface) = match self.get(index) {
            Constant::Field { class, name_and_type } => (class, name_and_type, false),
            Constant::Method { class, name_and_type, interface } => (class, name_and_type, interface),
            _ => panic!("constant {index} is not a member"),
        };
        let (name, descriptor) = self.name_and_type(name_and_type);
        MemberRef { class, name, descriptor, interface }
    }
}
