//! Resolving references to classes, fields and methods (JVMS 5.4.3), for bytecode and method handles alike.

use std::sync::atomic::Ordering::Relaxed;

use vela_classfile::access::PUBLIC;
use vela_classfile::bytecode::InvokeKind;
use vela_jit::abi::{ClassId, ready};

use super::{access, invoke, is_ready};
use crate::loader::constraints;
use crate::symbol::{self, Symbol, dotted};
use crate::{Class, Field, Method, Mutator, Throws, throw};

/// A member as a class refers to it.
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    /// The class whose rights count, or `None` for all rights.
    pub from: Option<&'static Class>,
    pub class: &'static Class,
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
}

impl Class {
    /// The class of a constant pool entry, if it has been resolved.
    pub fn resolved_class(&self, index: u16) -> Option<&'static Class> {
        let site = self.site(index.into());
        is_ready(site, ready::CLASS).then(|| Class::from_id(ClassId(site.target.load(Relaxed))))
    }

    pub fn resolve_class(&'static self, t: &Mutator, index: u16) -> Throws<&'static Class> {
        if let Some(class) = self.resolved_class(index) {
            return Ok(class);
        }
        let (site, file) = (self.site(index.into()), self.file().expect("a declared class"));
        let class = self.resolving(t, site, || {
            // A hidden class knows itself by the name in its file.
            let name = file.pool.class_name(index);
            let class = if name == file.name() { self } else { self.loader.load(t, name)? };
            self.check_class_access(t, class).map(|()| class)
        })?;
        self.publish_site(site, ready::CLASS, || site.target.store(class.id().0, Relaxed));
        Ok(class)
    }

    pub(crate) fn check_class_access(&'static self, t: &Mutator, class: &'static Class) -> Throws<()> {
        let class = class.bottom();
        match access::class_access(self, class) {
            Ok(()) => Ok(()),
            Err(_) if class.flags & PUBLIC == 0 => {
                throw!(
                    t,
                    IllegalAccessError,
                    "failed to access class {class} from class {self} ({})",
                    class.locate_both(t, self)
                )
            }
            Err(reason) => {
                let (from, to) = (self.module(), class.module());
                throw!(
                    t,
                    IllegalAccessError,
                    "class {self} (in {from}) cannot access class {class} (in {to}) because {reason}"
                )
            }
        }
    }

    /// The field or method reference at a constant pool index, with its class resolved.
    pub fn reference(&'static self, t: &Mutator, index: u16) -> Throws<Reference<'static>> {
        let member = self.pool().member(index);
        let class = self.resolve_class(t, member.class)?;
        Ok(Reference { from: Some(self), class, name: member.name, descriptor: member.descriptor })
    }
}

impl Reference<'_> {
    pub fn field(&self, t: &Mutator, is_static: bool) -> Throws<&'static Field> {
        let class = self.class;
        let Some(field) = class.find_field(self.name, self.descriptor) else {
            let name = vela_classfile::mutf8::to_string(self.name);
            if crate::vm().jdk.version < 21 {
                throw!(t, NoSuchFieldError, "{name}");
            }
            throw!(
                t,
                NoSuchFieldError,
                "Class {class} does not have member field '{} {name}'",
                symbol::source_type(self.descriptor)
            );
        };
        let describe = || format!("field {}.{}", field.holder(), field.name);
        self.check_use(t, field.holder(), field.flags, field.descriptor, &describe)?;
        if field.is_static() != is_static {
            let expected = if is_static { "static" } else { "non-static" };
            throw!(t, IncompatibleClassChangeError, "Expected {expected} field {class}.{}", field.name);
        }
        Ok(field)
    }

    fn describe_method(&self) -> String {
        let name = format!("{}.{}", self.class, vela_classfile::mutf8::to_string(self.name));
        format!("'{}'", symbol::source_method(name, self.descriptor))
    }

    /// Resolves a method for a call of the given kind. `names_interface` is what the constant pool's tag says.
    pub fn method(&self, t: &Mutator, kind: InvokeKind, names_interface: bool) -> Throws<&'static Method> {
        let class = self.class;
        if class.is_interface() != names_interface {
            let [found, expected] = if names_interface { ["class", "interface"] } else { ["interface", "class"] };
            throw!(t, IncompatibleClassChangeError, "Found {found} {class}, but {expected} was expected");
        }
        let linker = invoke::linker(class, self.name, self.descriptor);
        let found = linker.or_else(|| class.find_method(self.name, self.descriptor));
        let Some(method) = found.filter(|method| !method.is_constructor() || method.holder() == class) else {
            throw!(t, NoSuchMethodError, "{}", self.describe_method());
        };
        let is_array_clone = class.is_array() && self.name == b"clone";
        let flags = if is_array_clone { PUBLIC } else { method.flags };
        self.check_use(t, method.holder(), flags, method.descriptor(), &|| {
            format!("method '{}'", method.source_form())
        })?;
        if method.is_static() != (kind == InvokeKind::Static) {
            let expected = if method.is_static() { "instance not static" } else { "static" };
            throw!(t, IncompatibleClassChangeError, "Expected {expected} method {}", self.describe_method());
        }
        Ok(method)
    }

    /// The method that `invokespecial` runs, given the one that it resolved to.
    pub fn special(&self, t: &Mutator, resolved: &'static Method) -> Throws<&'static Method> {
        let parent = self
            .from
            .filter(|&from| from != self.class && from.is_subtype_of(self.class))
            .and_then(|from| from.superclass);
        let start = parent.filter(|_| !self.class.is_interface() && !resolved.is_constructor()).unwrap_or(self.class);
        let declared =
            |class: &Class| class.declared_method(self.name, self.descriptor).filter(|method| !method.is_static());
        let mut method =
            if start == self.class { resolved } else { start.chain().find_map(declared).unwrap_or(resolved) };
        if method.holder().is_interface() && method.holder() != start {
            let Some(sole) = start.select_default(method) else {
                throw!(t, IncompatibleClassChangeError, "Conflicting default methods for {}", self.describe_method());
            };
            method = sole;
        }
        if method.is_abstract() {
            throw!(t, AbstractMethodError, "{}", self.describe_method());
        }
        Ok(method)
    }

    /// Checks access, and imposes loading constraints.
    fn check_use(
        &self,
        t: &Mutator,
        holder: &'static Class,
        flags: u16,
        descriptor: Symbol,
        member: &dyn Fn() -> String,
    ) -> Throws<()> {
        let Some(from) = self.from else { return Ok(()) };
        if !access::member_access(t, from, self.class, holder, flags)? {
            let (access, places) = (access::describe(flags), from.locate_both(t, holder));
            throw!(t, IllegalAccessError, "class {from} tried to access {access}{} ({places})", member());
        }
        if let Err(name) = constraints::impose(descriptor, from.loader, holder.loader) {
            throw!(
                t,
                LinkageError,
                "loader constraint violation: when resolving {}, the class loaders of {from} and {holder} have different \
                 Class objects for the type {} ({})",
                member(),
                dotted(&name),
                from.locate_both(t, holder)
            );
        }
        Ok(())
    }
}
