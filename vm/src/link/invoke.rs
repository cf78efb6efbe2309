//! Signature-polymorphic calls and `invokedynamic` (JVMS 2.9.3, 5.4.3.6).
//!
//! The library compiles method handles to `LambdaForm`s. The VM supplies only the linkers at their leaves, and asks
//! the library for the method and the appendix that each call site is to use.

use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use vela_classfile::{BasicType, Constant, Signature, access};

use super::member_name;
use super::resolve::Reference;
use crate::class::Role;
use crate::{Class, Handle, Method, Mutator, Symbol, Throws, Value, library, throw};

const REF_INVOKE_VIRTUAL: i32 = 5;

/// The signature-polymorphic methods that the VM implements.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Linker {
    /// `invokeBasic`: runs the receiver's `LambdaForm`.
    Basic,
    /// These run the method of their last argument, a `MemberName`.
    Static,
    Special,
    Virtual,
    Interface,
    /// Calls the foreign function of its last argument.
    Native,
}

const LINKERS: [(&str, Linker); 6] = [
    ("invokeBasic", Linker::Basic),
    ("linkToStatic", Linker::Static),
    ("linkToSpecial", Linker::Special),
    ("linkToVirtual", Linker::Virtual),
    ("linkToInterface", Linker::Interface),
    ("linkToNative", Linker::Native),
];

/// The method of `MethodHandleNatives` with the given name.
pub(super) fn upcall_method(t: &Mutator, name: &str) -> Throws<&'static Method> {
    let class = t.boot_class("java/lang/invoke/MethodHandleNatives")?;
    class.initialize(t)?;
    match class.methods.iter().find(|method| method.name() == name) {
        Some(method) => Ok(method),
        None => throw!(t, NoSuchMethodError, "{class}.{name}"),
    }
}

pub(super) fn upcall<'t>(t: &'t Mutator, name: &str, arguments: &[Value]) -> Throws<Option<Handle<'t>>> {
    Ok(t.call(upcall_method(t, name)?, arguments)?.reference())
}

/// The declaration of a signature-polymorphic method.
pub fn polymorphic(class: &'static Class, name: &[u8]) -> Option<&'static Method> {
    const FLAGS: u16 = access::NATIVE | access::VARARGS;
    let declares = class.loader.is_boot()
        && (class.name == "java/lang/invoke/MethodHandle" || class.name == "java/lang/invoke/VarHandle");
    declares.then(|| class.methods.iter().find(|method| method.flags & FLAGS == FLAGS && method.name().0 == name))?
}

/// The linker that a reference names, if it names one. There is one for each signature of basic types.
pub fn linker(class: &'static Class, name: &[u8], descriptor: &[u8]) -> Option<&'static Method> {
    type Made = FxHashMap<(Linker, Vec<u8>), &'static Method>;
    static MADE: LazyLock<Mutex<Made>> = LazyLock::new(Mutex::default);
    let declared = polymorphic(class, name)?;
    let &(_, linker) = LINKERS.iter().find(|(text, _)| text.as_bytes() == name)?;
    let basic = |of: BasicType| match of {
        BasicType::Reference => "Ljava/lang/Object;",
        BasicType::Long => "J",
        BasicType::Float => "F",
        BasicType::Double => "D",
        BasicType::Void => "V",
        _ => "I",
    };
    let signature = Signature::new(descriptor, false);
    let arguments: String = signature.arguments.iter().copied().map(basic).collect();
    let descriptor = format!("({arguments}){}", basic(signature.result)).into_bytes();
    let flags = declared.flags & !access::VARARGS | access::FINAL | access::SYNTHETIC;
    Some(MADE.lock().entry((linker, descriptor)).or_insert_with_key(|(_, descriptor)| {
        Method::made(class, declared.name(), Symbol::leak(descriptor.clone()), flags, Role::Linker(linker))
    }))
}

/// What a call site calls, and the further argument that it passes.
pub(super) type Linked<'t> = (&'static Method, Option<Handle<'t>>);

fn linked<'t>(t: &'t Mutator, link: impl FnOnce(Handle<'t>) -> Throws<Option<Handle<'t>>>) -> Throws<Linked<'t>> {
    let appendix = t.new_array(library().object.array_class(t)?, 1)?;
    let member = t.non_null(link(appendix)?)?;
    let method = member_name::target(t, member)?;
    method.holder().initialize(t)?;
    Ok((method, appendix.element(t, 0)))
}

/// Links a call of `invoke`, `invokeExact` or an access mode of `VarHandle`; `None` for any other reference.
pub(super) fn link_polymorphic<'t>(
    t: &'t Mutator,
    from: &'static Class,
    reference: &Reference,
) -> Throws<Option<Linked<'t>>> {
    if polymorphic(reference.class, reference.name).is_none_or(|method| !method.is_public()) {
        return Ok(None);
    }
    let (name, of_type) = (t.interned(reference.name)?, from.method_type(t, reference.descriptor)?);
    let (from, class) = (from.mirror(), reference.class.mirror());
    let arguments = [from.into(), REF_INVOKE_VIRTUAL.into(), class.into(), name.into(), of_type.into()];
    linked(t, |appendix| upcall(t, "linkMethod", &[&arguments[..], &[appendix.into()]].concat())).map(Some)
}

pub(super) fn link_dynamic<'t>(t: &'t Mutator, from: &'static Class, index: u16) -> Throws<Linked<'t>> {
    let Constant::InvokeDynamic { bootstrap, .. } = from.pool().get(index) else { unreachable!("verified") };
    let of_type = || from.method_type(t, from.pool().name_and_type(index).1);
    linked(t, |appendix| from.bootstrap(t, "linkCallSite", index, bootstrap, of_type, Some(appendix)))
}
