//! Methods: those that class files declare, and those that the VM makes up.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU8, AtomicU32, AtomicUsize};

use rustc_hash::FxBuildHasher;
use vela_classfile::{Attributes, BasicType, ClassFile, Code, Member, Signature, access};
use vela_jit::abi::{ClassId, MethodHeader, MethodId, frame, method_flags};

use super::Class;
use crate::exec::body::Body;
use crate::exec::call::Caller;
use crate::link::invoke::Linker;
use crate::memory::low;
use crate::symbol::{self, Symbol};
use crate::vm;

/// Why the VM made a method.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Role {
    /// A signature-polymorphic method that passes its arguments on, for one basic signature.
    Linker(Linker),
    /// Stands in an interface table where selection fails, and throws the named error.
    Throw(&'static str),
    /// Is called in place of a continuation's code to bring its frames back.
    Thaw,
}

enum Source {
    /// The index among the class file's methods.
    Declared(u16),
    Made(&'static (Symbol, Symbol, Role)),
}

/// What the JDK's own annotations say of a method.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Annotations(u8);

impl Annotations {
    pub const HIDDEN: u8 = 1;
    pub const CALLER_SENSITIVE: u8 = 2;
    pub const FORCE_INLINE: u8 = 4;
    pub const DONT_INLINE: u8 = 8;
    /// A compiled `LambdaForm`.
    pub const LAMBDA_FORM: u8 = 16;
    pub const CHANGES_CURRENT_THREAD: u8 = 32;
    /// Accesses memory that another thread may close.
    pub const SCOPED: u8 = 64;
    const READ: u8 = 128;

    pub fn has(self, annotation: u8) -> bool {
        self.0 & annotation != 0
    }
}

#[repr(C)]
pub struct Method {
    pub header: MethodHeader,
    pub flags: u16,
    annotations: AtomicU8,
    /// Whether a native method has its function.
    pub(crate) is_bound: AtomicBool,
    /// A hash of the name and descriptor.
    pub(super) key: u32,
    source: Source,
    pub(crate) body: OnceLock<Box<Body>>,
    /// Null until Rust first calls it.
    pub(crate) caller: AtomicPtr<Caller>,
}

/// A name and descriptor to look for.
#[derive(Clone, Copy)]
pub(super) struct Selector<'a> {
    name: &'a [u8],
    descriptor: &'a [u8],
    pub key: u32,
}

impl<'a> Selector<'a> {
    pub fn new(name: &'a [u8], descriptor: &'a [u8]) -> Self {
        Selector { name, descriptor, key: FxBuildHasher.hash_one((name, descriptor)) as u32 }
    }

    pub fn of(file: &ClassFile<'a>, member: &Member) -> Self {
        Selector::new(file.pool.utf8(member.name), file.pool.utf8(member.descriptor))
    }

    #[inline]
    pub fn matches(&self, method: &Method) -> bool {
        method.key == self.key && method.name().0 == self.name && method.descriptor().0 == self.descriptor
    }
}

impl Method {
    fn new(holder: ClassId, flags: u16, key: u32, source: Source, code: Code, descriptor: &[u8]) -> Method {
        let narrow_result = match *descriptor {
            [.., b')', letter @ (b'Z' | b'B' | b'C' | b'S')] => BasicType::from_letter(letter) as u32,
            _ => 0,
        };
        let header = MethodHeader {
            entry: AtomicUsize::new(vm().shared.method_entry()),
            bytecode: AtomicUsize::new(0),
            native: AtomicUsize::new(0),
            sites: AtomicU32::new(0),
            holder,
            dispatch_offset: AtomicI32::new(0),
            entries_left: AtomicI32::new(0),
            loops_left: AtomicI32::new(0),
            frame_bytes: frame::bytes(code.max_locals.into(), code.max_stack.into()),
            max_locals: code.max_locals.into(),
            parts_entry: AtomicU32::new(0),
            flags: u32::from(flags) | narrow_result << method_flags::NARROW_RESULT_SHIFT,
        };
        let (annotations, is_bound, body, caller) = Default::default();
        Method { header, flags, annotations, is_bound, key, source, body, caller }
    }

    pub(super) fn declared(holder: ClassId, file: &ClassFile<'static>, index: usize, key: u32) -> Method {
        let member = &file.methods[index];
        let is_initializer = file.pool.utf8(member.name) == b"<clinit>";
        let flags = if is_initializer { access::STATIC } else { member.flags & access::OF_METHOD };
        let code = member.attributes.code(&file.pool).unwrap_or_default();
        Method::new(holder, flags, key, Source::Declared(index as u16), code, file.pool.utf8(member.descriptor))
    }

    pub(crate) fn made(holder: &Class, name: Symbol, descriptor: Symbol, flags: u16, role: Role) -> &'static Method {
        let source = Source::Made(holder.arena.own((name, descriptor, role)));
        holder.arena.place(Method::new(
            holder.id(),
            flags,
            Selector::new(&name, &descriptor).key,
            source,
            Code::default(),
            &descriptor,
        ))
    }

    #[inline]
    pub fn id(&self) -> MethodId {
        MethodId(low::address(self))
    }

    #[inline]
    pub fn from_id(id: MethodId) -> &'static Method {
        // SAFETY: ids are only made from methods, and are forgotten before those are unloaded.
        unsafe { &*(id.0 as usize as *const Method) }
    }

    #[inline]
    pub fn holder(&self) -> &'static Class {
        Class::from_id(self.header.holder)
    }

    /// The index in the holder's `methods`, unless the VM made it.
    pub fn index(&self) -> Option<usize> {
        if let Source::Declared(index) = self.source { Some(index.into()) } else { None }
    }

    pub fn role(&self) -> Option<Role> {
        if let Source::Made(&(.., role)) = self.source { Some(role) } else { None }
    }

    #[inline]
    fn member(&self, index: u16) -> &'static Member<'static> {
        &self.holder().file().expect("a declared class").methods[usize::from(index)]
    }

    pub fn name(&self) -> Symbol {
        match self.source {
            Source::Declared(index) => Symbol(self.holder().pool().utf8(self.member(index).name)),
            Source::Made(&(name, ..)) => name,
        }
    }

    #[inline]
    pub fn descriptor(&self) -> Symbol {
        match self.source {
            Source::Declared(index) => Symbol(self.holder().pool().utf8(self.member(index).descriptor)),
            Source::Made(&(_, descriptor, _)) => descriptor,
        }
    }

    pub(super) fn selector(&self) -> Selector<'static> {
        Selector { name: self.name().0, descriptor: self.descriptor().0, key: self.key }
    }

    pub fn attributes(&self) -> Attributes<'static> {
        if let Source::Declared(index) = self.source { self.member(index).attributes } else { Attributes::default() }
    }

    pub fn signature(&self) -> Signature {
        Signature::new(&self.descriptor(), !self.is_static())
    }

    /// The code as the class file has it. What runs is [`Body::code`].
    pub fn declared_code(&self) -> Option<Code<'static>> {
        self.attributes().code(self.holder().pool())
    }

    pub fn line(&'static self, bci: u32) -> Option<u16> {
        self.body().code?.line(self.holder().pool(), bci)
    }

    #[inline]
    pub fn is_static(&self) -> bool {
        self.flags & access::STATIC != 0
    }

    pub fn is_public(&self) -> bool {
        self.flags & access::PUBLIC != 0
    }

    pub fn is_private(&self) -> bool {
        self.flags & access::PRIVATE != 0
    }

    pub fn is_abstract(&self) -> bool {
        self.flags & access::ABSTRACT != 0
    }

    pub fn is_native(&self) -> bool {
        self.flags & access::NATIVE != 0
    }

    pub fn is_synchronized(&self) -> bool {
        self.flags & access::SYNCHRONIZED != 0
    }

    pub fn is_constructor(&self) -> bool {
        self.name() == "<init>"
    }

    /// Whether calls need no selection, because nothing can override it.
    pub fn is_exact(&self) -> bool {
        self.flags & (access::STATIC | access::PRIVATE | access::FINAL) != 0
            || self.holder().is_final() && self.holder().file().is_some()
            || self.is_constructor()
    }

    /// Whether stack traces leave it out.
    pub fn is_hidden(&self) -> bool {
        self.holder().is_hidden || self.role().is_some() || self.annotations().has(Annotations::HIDDEN)
    }

    pub fn annotations(&self) -> Annotations {
        let mut bits = self.annotations.load(Relaxed);
        if bits == 0 {
            let holder = self.holder();
            let marked = self.attributes().annotations(holder.pool()).filter(|_| holder.loader.is_privileged());
            bits = marked.fold(Annotations::READ, |bits, name| {
                bits | match name {
                    b"Ljdk/internal/vm/annotation/Hidden;" => Annotations::HIDDEN,
                    b"Ljdk/internal/reflect/CallerSensitive;" => Annotations::CALLER_SENSITIVE,
                    b"Ljdk/internal/vm/annotation/ForceInline;" => Annotations::FORCE_INLINE,
                    b"Ljdk/internal/vm/annotation/DontInline;" => Annotations::DONT_INLINE,
                    b"Ljava/lang/invoke/LambdaForm$Compiled;" => Annotations::LAMBDA_FORM,
                    b"Ljdk/internal/vm/annotation/ChangesCurrentThread;" => Annotations::CHANGES_CURRENT_THREAD,
                    b"Ljdk/internal/misc/ScopedMemoryAccess$Scoped;" => Annotations::SCOPED,
                    _ => 0,
                }
            });
            self.annotations.store(bits, Relaxed);
        }
        Annotations(bits)
    }

    /// As error messages show it, such as `int a.B.c(long)`.
    pub fn source_form(&self) -> String {
        symbol::source_method(format_args!("{}.{}", self.holder(), self.name()), &self.descriptor())
    }
}

impl PartialEq for Method {
    fn eq(&self, other: &Method) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Method {}

/// As `a.B::c`.
impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}::{}", self.holder(), self.name())
    }
}

impl fmt::Debug for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}{}", self.descriptor())
    }
}
