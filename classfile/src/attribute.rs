//! Attributes (JVMS 4.7), read in place when they are asked for.

use crate::reader::{Parsed, Reader, malformed, records, u16_at};
use crate::{Constant, ConstantPool};

/// A table of attributes whose lengths are known to add up.
#[derive(Clone, Copy, Default)]
pub struct Attributes<'a>(&'a [u8]);

/// An entry of `InnerClasses`; indices are 0 where absent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct InnerClass {
    pub inner: u16,
    pub outer: u16,
    pub name: u16,
    pub flags: u16,
}

/// An entry of `BootstrapMethods`.
#[derive(Clone, Copy)]
pub struct Bootstrap<'a> {
    pub method_handle: u16,
    arguments: &'a [u8],
}

impl<'a> Bootstrap<'a> {
    pub fn arguments(self) -> impl ExactSizeIterator<Item = u16> + 'a {
        records(self.arguments).map(|[index]| index)
    }
}

/// An entry of `Record`.
#[derive(Clone, Copy)]
pub struct RecordComponent<'a> {
    pub name: u16,
    pub descriptor: u16,
    pub attributes: Attributes<'a>,
}

impl<'a> Attributes<'a> {
    pub(crate) fn parse(reader: &mut Reader<'a>) -> Parsed<Self> {
        let count = reader.u16()?;
        let start = reader.0;
        for _ in 0..count {
            reader.u16()?;
            let length = reader.u32()?;
            reader.take(length as usize)?;
        }
        Ok(Attributes(&start[..start.len() - reader.0.len()]))
    }

    /// The name's index and the body of each attribute.
    pub fn iter(self) -> impl Iterator<Item = (u16, &'a [u8])> {
        let mut reader = Reader(self.0);
        std::iter::from_fn(move || {
            if reader.0.is_empty() {
                return None;
            }
            let (name, length) = (reader.u16().ok()?, reader.u32().ok()?);
            Some((name, reader.take(length as usize).ok()?))
        })
    }

    pub fn all(self, pool: &ConstantPool, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.iter().filter(move |&(index, _)| pool.try_utf8(index) == Some(name.as_bytes())).map(|(_, body)| body)
    }

    pub fn find(self, pool: &ConstantPool, name: &str) -> Option<&'a [u8]> {
        self.all(pool, name).next()
    }

    /// The constant pool index that an attribute such as `SourceFile` or `NestHost` consists of.
    pub fn index(self, pool: &ConstantPool, name: &str) -> Option<u16> {
        Reader(self.find(pool, name)?).u16().ok()
    }

    /// The indices that an attribute such as `Exceptions` or `NestMembers` lists.
    pub fn indices(self, pool: &ConstantPool, name: &str) -> Option<Vec<u16>> {
        Some(records(self.find(pool, name)?.get(2..)?).map(|[index]| index).collect())
    }

    pub fn code(self, pool: &ConstantPool) -> Option<Code<'a>> {
        Code::parse(self.find(pool, "Code")?).ok()
    }

    pub fn inner_classes(self, pool: &ConstantPool) -> impl Iterator<Item = InnerClass> + use<'a> {
        let table = self.find(pool, "InnerClasses").and_then(|body| Reader(body).table(8).ok()).unwrap_or_default();
        records(table).map(|[inner, outer, name, flags]| InnerClass { inner, outer, name, flags })
    }

    /// The class and the `NameAndType` (or 0) of `EnclosingMethod`.
    pub fn enclosing_method(self, pool: &ConstantPool) -> Option<[u16; 2]> {
        records(self.find(pool, "EnclosingMethod")?).next()
    }

    /// The name (or 0) and the flags of each of `MethodParameters`.
    pub fn parameters(self, pool: &ConstantPool) -> Option<Vec<[u16; 2]>> {
        Some(records(self.find(pool, "MethodParameters")?.get(1..)?).collect())
    }

    pub fn bootstraps(self, pool: &ConstantPool) -> Parsed<Vec<Bootstrap<'a>>> {
        let Some(body) = self.find(pool, "BootstrapMethods") else { return Ok(Vec::new()) };
        list(body, |reader| Ok(Bootstrap { method_handle: reader.u16()?, arguments: reader.table(2)? }))
    }

    pub fn record_components(self, pool: &ConstantPool) -> Parsed<Option<Vec<RecordComponent<'a>>>> {
        let component = |reader: &mut Reader<'a>| {
            Ok(RecordComponent { name: reader.u16()?, descriptor: reader.u16()?, attributes: Self::parse(reader)? })
        };
        self.find(pool, "Record").map(|body| list(body, component)).transpose()
    }

    /// The descriptors of the run-time visible annotations, up to the first malformed one.
    pub fn annotations<'p>(self, pool: &ConstantPool<'p>) -> impl Iterator<Item = &'p [u8]> {
        let body = self.find(pool, "RuntimeVisibleAnnotations");
        let mut reader = Reader(body.and_then(|body| body.get(2..)).unwrap_or_default());
        std::iter::from_fn(
            move || if reader.0.is_empty() { None } else { pool.try_utf8(annotation(&mut reader, 0).ok()?) },
        )
    }

    /// The value that a run-time visible annotation gives its boolean `element`, if it gives one.
    pub fn annotated_boolean(self, pool: &ConstantPool, descriptor: &[u8], element: &[u8]) -> Option<bool> {
        let reader = &mut Reader(self.find(pool, "RuntimeVisibleAnnotations")?.get(2..)?);
        while pool.try_utf8(Reader(reader.0).u16().ok()?)? != descriptor {
            annotation(reader, 0).ok()?;
        }
        reader.u16().ok()?;
        for _ in 0..reader.u16().ok()? {
            if let (true, &[b'Z', high, low, ..]) = (pool.try_utf8(reader.u16().ok()?)? == element, reader.0) {
                let Constant::Integer(value) = pool.get(u16::from_be_bytes([high, low])) else { return None };
                return Some(value != 0);
            }
            element_value(reader, 0).ok()?;
        }
        None
    }
}

/// A counted list that fills `body` exactly.
fn list<'a, T>(body: &'a [u8], item: impl Fn(&mut Reader<'a>) -> Parsed<T>) -> Parsed<Vec<T>> {
    let mut reader = Reader(body);
    let items = (0..reader.u16()?).map(|_| item(&mut reader)).collect::<Parsed<_>>()?;
    if !reader.0.is_empty() {
        malformed!("Wrong attribute length {}", body.len());
    }
    Ok(items)
}

/// Skips an annotation and returns the index of its type.
fn annotation(reader: &mut Reader, depth: u32) -> Parsed<u16> {
    let descriptor = reader.u16()?;
    for _ in 0..reader.u16()? {
        reader.u16()?;
        element_value(reader, depth)?;
    }
    Ok(descriptor)
}

fn element_value(reader: &mut Reader, depth: u32) -> Parsed<()> {
    match reader.u8()? {
        _ if depth > 64 => malformed!("Annotations are nested too deeply"),
        b'@' => annotation(reader, depth + 1).map(drop),
        b'[' => (0..reader.u16()?).try_for_each(|_| element_value(reader, depth + 1)),
        b'e' => reader.u32().map(drop),
        _ => reader.u16().map(drop),
    }
}

/// An entry of an exception table: `start..end` is covered.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Handler {
    pub start: u32,
    pub end: u32,
    pub target: u32,
    /// The index of the class caught, or 0 for any.
    pub catch_type: u16,
}

impl Handler {
    pub fn covers(&self, bci: u32) -> bool {
        (self.start..self.end).contains(&bci)
    }
}

/// A method's `Code` attribute.
#[derive(Clone, Copy, Default)]
pub struct Code<'a> {
    pub max_stack: u16,
    pub max_locals: u16,
    pub bytes: &'a [u8],
    pub(crate) handlers: &'a [u8],
    pub attributes: Attributes<'a>,
}

impl<'a> Code<'a> {
    pub fn parse(body: &'a [u8]) -> Parsed<Self> {
        let mut reader = Reader(body);
        let (max_stack, max_locals, length) = (reader.u16()?, reader.u16()?, reader.u32()?);
        if !(1..65536).contains(&length) {
            malformed!("Invalid method Code length {length}");
        }
        let (bytes, handlers) = (reader.take(length as usize)?, reader.table(8)?);
        let attributes = Attributes::parse(&mut reader)?;
        if !reader.0.is_empty() {
            malformed!("Code segment has wrong length");
        }
        Ok(Code { max_stack, max_locals, bytes, handlers, attributes })
    }

    pub fn handlers(&self) -> impl ExactSizeIterator<Item = Handler> + Clone + use<'a> {
        records(self.handlers).map(|[start, end, target, catch_type]| Handler {
            start: start.into(),
            end: end.into(),
            target: target.into(),
            catch_type,
        })
    }

    /// Each starting bci with its source line.
    pub fn lines(&self, pool: &ConstantPool) -> impl Iterator<Item = [u16; 2]> {
        self.attributes.all(pool, "LineNumberTable").flat_map(|body| records(body.get(2..).unwrap_or_default()))
    }

    pub fn line(&self, pool: &ConstantPool, bci: u32) -> Option<u16> {
        let exact = self.lines(pool).find(|&[start, _]| u32::from(start) == bci);
        let before = || self.lines(pool).filter(|&[start, _]| u32::from(start) < bci).max_by_key(|&[start, _]| start);
        exact.or_else(before).map(|[_, line]| line)
    }

    /// The index of the name that the source gives local `slot` at `bci`.
    pub fn local_name(&self, pool: &ConstantPool, slot: u16, bci: u32) -> Option<u16> {
        let entries = self.attributes.all(pool, "LocalVariableTable").flat_map(|body| body[2..].chunks_exact(10));
        let mut named = entries.filter(|entry| {
            let start = u32::from(u16_at(entry, 0));
            u16_at(entry, 8) == slot && (start..=start + u32::from(u16_at(entry, 2))).contains(&bci)
        });
        named.next().map(|entry| u16_at(entry, 4))
    }
}
