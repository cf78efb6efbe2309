//! Fields, and where they lie in instances and mirrors.

use std::cmp::Reverse;
use std::sync::atomic::AtomicU8;

use vela_classfile::{Attributes, BasicType, ClassFile, access};
use vela_jit::abi::ClassId;
use vela_jit::flat::{self, Layout, Tag};

use super::Class;
use crate::symbol::Symbol;
use crate::vm;

pub(super) const STABLE: &[u8] = b"Ljdk/internal/vm/annotation/Stable;";

pub struct Field {
    pub name: Symbol,
    pub descriptor: Symbol,
    pub attributes: Attributes<'static>,
    pub flags: u16,
    /// From the start of an instance, or of the holder's mirror if static.
    pub offset: u32,
    /// Whether the VM added it; reflection and resolution do not see such a field.
    pub is_injected: bool,
    /// How it holds a value, unless that is as a plain reference.
    pub layout: Option<&'static Layout>,
    /// Why it is not flat, if its type is a value class.
    pub(super) not_flat: Option<&'static str>,
    /// For a strict static field, how the class's initializer has used it so far.
    pub(super) uses: AtomicU8,
    holder: ClassId,
}

impl Field {
    pub fn holder(&self) -> &'static Class {
        Class::from_id(self.holder)
    }

    pub fn basic_type(&self) -> BasicType {
        BasicType::from_letter(self.descriptor[0])
    }

    pub fn is_static(&self) -> bool {
        self.flags & access::STATIC != 0
    }

    pub fn is_final(&self) -> bool {
        self.flags & access::FINAL != 0
    }

    pub fn is_volatile(&self) -> bool {
        self.flags & access::VOLATILE != 0
    }

    /// Whether not even reflection may change it.
    pub fn is_trusted_final(&self) -> bool {
        let holder = self.holder();
        self.is_final()
            && (self.is_static() || self.is_strict() || holder.is_hidden || holder.is_value || holder.is_record())
    }

    /// Whether it must be set before it can be read.
    pub fn is_strict(&self) -> bool {
        self.flags & access::STRICT_INIT != 0
    }

    pub fn is_null_restricted(&self) -> bool {
        self.layout.is_some_and(|layout| layout.tag == Tag::Restricted)
    }

    /// Its layout, if it holds the parts of a value.
    pub fn flat_layout(&self) -> Option<&'static Layout> {
        self.layout.filter(|layout| layout.value.is_some())
    }

    /// Whether it is the referent of `java.lang.ref.Reference`.
    pub fn is_referent(&self) -> bool {
        self.name == "referent" && self.holder().name == "java/lang/ref/Reference"
    }

    /// The offset that `Unsafe` knows it by. That of a flat field is odd, as no reference's is, and is no place in
    /// the object.
    pub fn unsafe_offset(&self) -> u32 {
        if self.flat_layout().is_some() { self.offset << 1 | 1 } else { self.offset }
    }

    /// The offset and type of each primitive or reference that it consists of.
    pub(super) fn cells(&self) -> impl Iterator<Item = (u32, BasicType)> {
        let cells =
            self.layout.into_iter().flat_map(|layout| &layout.cells).map(|cell| (self.offset + cell.offset, cell.ty));
        cells.chain(self.layout.is_none().then(|| (self.offset, self.basic_type())))
    }

    /// Whether it is marked `@Stable` in a class that may say so.
    pub fn is_stable(&self) -> bool {
        let holder = self.holder();
        holder.loader.is_privileged() && self.attributes.annotations(holder.pool()).any(|name| name == STABLE)
    }

    fn alignment(&self) -> u32 {
        self.layout
            .map_or_else(|| flat::size_of(self.basic_type(), vm().heap.access().encoding()), |flat| flat.alignment)
    }

    fn bytes(&self) -> u32 {
        self.layout.map_or_else(|| self.alignment(), |flat| flat.bytes + u32::from(flat.has_marks()))
    }
}

/// A class's fields, not yet placed.
pub(super) fn declare(
    holder: ClassId,
    file: &ClassFile<'static>,
    injected: &[(&'static str, &'static str)],
) -> Vec<Field> {
    let field = |name, descriptor, flags, attributes, is_injected| Field {
        name: Symbol(name),
        descriptor: Symbol(descriptor),
        attributes,
        flags,
        offset: 0,
        is_injected,
        layout: None,
        not_flat: None,
        uses: AtomicU8::new(0),
        holder,
    };
    let declared = file.fields.iter();
    let mut fields: Vec<_> = declared
        .map(|member| {
            field(
                file.pool.utf8(member.name),
                file.pool.utf8(member.descriptor),
                file.field_flags(member),
                member.attributes,
                false,
            )
        })
        .collect();
    // A class in the start-up cache cannot point to a literal.
    let lasting = |text: &str| Symbol::leak(text).0;
    for &(name, descriptor) in injected {
        if !fields.iter().any(|field| field.name == name) {
            fields.push(field(lasting(name), lasting(descriptor), access::PRIVATE, Attributes::default(), true));
        }
    }
    fields
}

/// Gives offsets from `start` on to the static fields or to the others, and returns where they end.
///
/// Larger fields go first, except that a smaller one fills a gap which alignment would leave.
pub(super) fn place(fields: &mut [Field], statics: bool, start: u32) -> u32 {
    let mut waiting: Vec<_> = fields.iter_mut().filter(|field| field.is_static() == statics).collect();
    waiting.sort_by_key(|field| (Reverse(field.alignment()), field.basic_type() == BasicType::Reference));
    waiting.reverse();
    let mut end = start;
    while let Some(last) = waiting.len().checked_sub(1) {
        let aligned = waiting.iter().rposition(|field| end.is_multiple_of(field.alignment()));
        let field = waiting.remove(aligned.unwrap_or(last));
        field.offset = end.next_multiple_of(field.alignment());
        end = field.offset + field.bytes();
    }
    end
}

/// The offsets of the static reference fields, or of the others.
pub(super) fn references(fields: &[Field], statics: bool) -> impl Iterator<Item = u32> {
    let matching = fields.iter().filter(move |field| field.is_static() == statics);
    matching.flat_map(Field::cells).filter(|&(_, ty)| ty == BasicType::Reference).map(|(offset, _)| offset)
}

impl Class {
    /// The fields of the class file.
    pub fn declared_fields(&self) -> &[Field] {
        &self.fields[..self.file().map_or(0, |file| file.fields.len())]
    }

    /// Field lookup (JVMS 5.4.3.2).
    pub fn find_field(&'static self, name: &[u8], descriptor: &[u8]) -> Option<&'static Field> {
        let own = self.declared_fields().iter().find(|field| field.name.0 == name && field.descriptor.0 == descriptor);
        own.or_else(|| self.interfaces.iter().chain(&self.superclass).find_map(|c| c.find_field(name, descriptor)))
    }

    /// The field of this class or a superclass, injected or not, with the given name.
    pub fn field_named(&'static self, name: &str) -> Option<&'static Field> {
        self.chain().find_map(|class| class.fields.iter().find(|field| field.name == name))
    }

    /// The offset of a field that the VM relies on the class library to have.
    pub fn offset_of(&'static self, name: &str) -> u32 {
        match self.field_named(name) {
            Some(field) => field.offset,
            None => crate::fatal(format_args!("this JDK is not supported: {self} has no field {name}")),
        }
    }

    /// The flat field with that [offset for `Unsafe`](Field::unsafe_offset).
    pub fn flat_field_at(&'static self, offset: usize) -> Option<&'static Field> {
        let mut fields = self.chain().flat_map(|class| &class.fields);
        fields.find(|field| field.flat_layout().is_some() && field.unsafe_offset() as usize == offset)
    }

    /// The field at an offset in instances, or in the mirror if `is_static`.
    pub fn field_at(&'static self, offset: u32, is_static: bool) -> Option<&'static Field> {
        let classes = self.chain().take(if is_static { 1 } else { usize::MAX });
        classes.flat_map(|class| &class.fields).find(|field| field.offset == offset && field.is_static() == is_static)
    }
}
