//! Loadable constants (JVMS 5.1), method types and handles (5.4.3.5), and dynamic constants (5.4.3.6).

use std::sync::atomic::Ordering::Relaxed;

use vela_classfile::{BasicType, Constant, field_types};
use vela_jit::abi::{RootId, Site, ready};

use super::{invoke, is_ready};
use crate::{Class, Handle, Mutator, Root, Throws, Value, library, throw};

impl Value<'static> {
    pub(crate) fn of_number(constant: Constant) -> Option<Self> {
        Some(match constant {
            Constant::Integer(value) => Value::Int(value),
            Constant::Float(bits) => Value::Float(f32::from_bits(bits)),
            Constant::Long(value) => Value::Long(value),
            Constant::Double(bits) => Value::Double(f64::from_bits(bits)),
            _ => return None,
        })
    }
}

impl Class {
    fn constant_type(&self, index: u16) -> BasicType {
        match self.pool().get(index) {
            Constant::Integer(_) => BasicType::Int,
            Constant::Float(_) => BasicType::Float,
            Constant::Long(_) => BasicType::Long,
            Constant::Double(_) => BasicType::Double,
            Constant::Dynamic { .. } => BasicType::from_letter(self.pool().name_and_type(index).1[0]),
            _ => BasicType::Reference,
        }
    }

    /// Resolves a loadable constant, and returns its site.
    pub fn resolve_constant(&'static self, t: &Mutator, index: u16) -> Throws<&'static Site> {
        let site = self.site(index.into());
        if !is_ready(site, ready::CONSTANT) {
            t.check_stack()?;
            t.scope(|t| {
                let value = self.resolving(t, site, || self.make_constant(t, index))?;
                self.publish_site(site, ready::CONSTANT, || {
                    let bits = match (value, self.resolved_class(index)) {
                        (_, Some(class)) => class.header.mirror.into(),
                        (Value::Reference(object), _) => self.arena.root(t, object).address().into(),
                        (primitive, _) => primitive.bits(t),
                    };
                    site.kind.store(self.constant_type(index) as u8, Relaxed);
                    site.bits.store(bits, Relaxed);
                });
                Ok(())
            })?;
        }
        Ok(site)
    }

    /// A loadable constant, boxed if it is a primitive.
    pub fn boxed_constant<'t>(&'static self, t: &'t Mutator, index: u16) -> Throws<Option<Handle<'t>>> {
        let bits = self.resolve_constant(t, index)?.bits.load(Relaxed);
        match self.constant_type(index) {
            BasicType::Reference => Ok(Root(RootId(bits as u32)).get(t)),
            // SAFETY: it is not a reference.
            of => unsafe { Value::from_bits(t, bits, of) }.boxed(t, of),
        }
    }

    fn make_constant<'t>(&'static self, t: &'t Mutator, index: u16) -> Throws<Value<'t>> {
        let pool = self.pool();
        Ok(match pool.get(index) {
            Constant::String(text) => t.interned(pool.utf8(text))?.into(),
            Constant::Class(_) => self.resolve_class(t, index)?.mirror().into(),
            Constant::MethodType(descriptor) => self.method_type(t, pool.utf8(descriptor))?.into(),
            Constant::MethodHandle { kind, member } => self.method_handle(t, kind, member)?,
            Constant::Dynamic { bootstrap, .. } => self.dynamic_constant(t, index, bootstrap)?,
            number => Value::of_number(number).expect("a verified constant"),
        })
    }

    fn accessible_type(&'static self, t: &Mutator, descriptor: &[u8]) -> Throws<Handle<'static>> {
        let class = self.loader.load_type(t, descriptor)?;
        self.check_class_access(t, class).map(|()| class.mirror())
    }

    /// The `MethodType` of a descriptor in this class.
    pub(super) fn method_type<'t>(&'static self, t: &'t Mutator, descriptor: &[u8]) -> Throws<Handle<'t>> {
        let (parameters, result) = field_types(descriptor);
        let parameters =
            t.new_array_from(library().class.class, parameters, |t, p| self.accessible_type(t, p).map(Some))?;
        let arguments = [self.accessible_type(t, result)?.into(), parameters.into()];
        t.non_null(invoke::upcall(t, "findMethodHandleType", &arguments)?)
    }

    fn method_handle<'t>(&'static self, t: &'t Mutator, kind: u8, member: u16) -> Throws<Value<'t>> {
        let reference = self.reference(t, member)?;
        let of_type = match kind {
            1..=4 => self.accessible_type(t, reference.descriptor)?,
            _ if reference.class.is_interface() != self.pool().member(member).interface => {
                throw!(t, IncompatibleClassChangeError, "Inconsistent constant pool data in classfile for class {self}")
            }
            _ => self.method_type(t, reference.descriptor)?,
        };
        let (class, name) = (reference.class.mirror(), t.interned(reference.name)?);
        let arguments = [self.mirror().into(), i32::from(kind).into(), class.into(), name.into(), of_type.into()];
        invoke::upcall(t, "linkMethodHandleConstant", &arguments).map(Value::from)
    }

    fn dynamic_constant<'t>(&'static self, t: &'t Mutator, index: u16, bootstrap: u16) -> Throws<Value<'t>> {
        let descriptor = self.pool().name_and_type(index).1;
        let of_type = || self.accessible_type(t, descriptor);
        let result = self.bootstrap(t, "linkDynamicConstant", index, bootstrap, of_type, None)?;
        if self.constant_type(index) == BasicType::Reference {
            return Ok(result.into());
        }
        match result.and_then(|result| result.unbox(t)) {
            Some((_, value)) => Ok(value),
            None => throw!(t, InternalError, "A primitive constant is not properly boxed"),
        }
    }

    /// Has the library's method `linker` run the bootstrap method of a dynamic constant or call site.
    pub(super) fn bootstrap<'t>(
        &'static self,
        t: &'t Mutator,
        linker: &str,
        index: u16,
        bootstrap: u16,
        of_type: impl FnOnce() -> Throws<Handle<'t>>,
        appendix: Option<Handle<'t>>,
    ) -> Throws<Option<Handle<'t>>> {
        let file = self.file().expect("a declared class");
        let bootstraps =
            self.linkage.bootstraps.get_or_init(|| file.attributes.bootstraps(&file.pool).expect("checked"));
        let bootstrap = bootstraps[usize::from(bootstrap)];
        let method = self.boxed_constant(t, bootstrap.method_handle)?;
        let (name, of_type) = (t.interned(file.pool.name_and_type(index).0)?, of_type()?);
        let constants =
            match bootstrap.arguments().len() {
                0 => None,
                _ => Some(t.new_array_from(library().object, bootstrap.arguments(), |t, index| {
                    self.boxed_constant(t, index)
                })?),
            };
        let mut arguments: Vec<Value> =
            vec![self.mirror().into(), method.into(), name.into(), of_type.into(), constants.into()];
        arguments.extend(appendix.map(Value::from));
        // Older libraries also take the constant pool index.
        if invoke::upcall_method(t, linker)?.signature().arguments[1] == BasicType::Int {
            arguments.insert(1, i32::from(index).into());
        }
        invoke::upcall(t, linker, &arguments)
    }
}
