//! `java.lang.invoke.MemberName`: the library's reference to a resolved member.
//!
//! Its injected `vmtarget` holds a method's id, or a field's offset.

use vela_classfile::bytecode::InvokeKind;
use vela_jit::abi::{Dispatch, MethodId};

use super::resolve::Reference;
use crate::class::Annotations;
use crate::{Class, Field, Handle, Method, Mutator, Throws, library, throw};

const IS_METHOD: i32 = 0x1_0000;
const IS_CONSTRUCTOR: i32 = 0x2_0000;
const IS_FIELD: i32 = 0x4_0000;
pub const CALLER_SENSITIVE: i32 = 0x10_0000;
const TRUSTED_FINAL: i32 = 0x20_0000;
pub const HIDDEN_MEMBER: i32 = 0x40_0000;
const NULL_RESTRICTED: i32 = 0x80_0000;
const KIND_SHIFT: i32 = 24;

// The kinds of method handle (JVMS 5.4.3.5).
const GET_FIELD: i32 = 1;
const GET_STATIC: i32 = 2;
const PUT_FIELD: i32 = 3;
const PUT_STATIC: i32 = 4;
const INVOKE_VIRTUAL: i32 = 5;
const INVOKE_STATIC: i32 = 6;
const INVOKE_SPECIAL: i32 = 7;
const INVOKE_INTERFACE: i32 = 9;

pub(crate) fn resolved_method(t: &Mutator, member: Handle) -> Throws<Option<&'static Method>> {
    let layout = &library::invoke(t)?.member_name;
    let (id, flags) = (member.get(t, layout.target), member.get::<i32>(t, layout.flags));
    Ok((id != 0 && flags & IS_FIELD == 0).then(|| Method::from_id(MethodId(id))))
}

/// The method of a resolved member.
pub fn target(t: &Mutator, member: Handle) -> Throws<&'static Method> {
    let Some(method) = resolved_method(t, member)? else { throw!(t, InternalError, "not a resolved method") };
    Ok(method)
}

/// The field of a resolved member.
pub fn field(t: &Mutator, member: Handle) -> Throws<&'static Field> {
    let layout = &library::invoke(t)?.member_name;
    let (flags, holder) = (member.get::<i32>(t, layout.flags), t.non_null(member.reference(t, layout.holder))?);
    let is_static = flags & i32::from(vela_classfile::access::STATIC) != 0;
    match Class::of_mirror(t, holder).field_at(member.get(t, layout.target), is_static) {
        Some(field) if flags & IS_FIELD != 0 => Ok(field),
        _ => throw!(t, InternalError, "not a resolved field"),
    }
}

fn fill(t: &Mutator, member: Handle, holder: &Class, flags: i32, target: u32) -> Throws<()> {
    let layout = &library::invoke(t)?.member_name;
    member.set(t, layout.flags, flags);
    member.set(t, layout.target, target);
    member.set_reference(t, layout.holder, holder.mirror());
    Ok(())
}

pub fn set_field(t: &Mutator, member: Handle, field: &Field, is_setter: bool) -> Throws<()> {
    let kind =
        if field.is_static() { GET_STATIC } else { GET_FIELD } + if is_setter { PUT_FIELD - GET_FIELD } else { 0 };
    let trusted = if field.is_trusted_final() { TRUSTED_FINAL } else { 0 };
    let restricted = if field.is_null_restricted() { NULL_RESTRICTED } else { 0 };
    fill(
        t,
        member,
        field.holder(),
        i32::from(field.flags) | IS_FIELD | trusted | restricted | kind << KIND_SHIFT,
        field.offset,
    )
}

/// Makes `member` stand for `method`, which was found in the class `named`, and is `selected` at each call or not.
pub fn set_method(
    t: &Mutator,
    member: Handle,
    method: &'static Method,
    named: &'static Class,
    selected: bool,
) -> Throws<()> {
    let (holder, kind) = match method.dispatch() {
        _ if method.is_static() => (method.holder(), INVOKE_STATIC),
        Dispatch::Interface if selected && named.is_interface() => (method.holder(), INVOKE_INTERFACE),
        Dispatch::Interface if selected => (named, INVOKE_VIRTUAL),
        Dispatch::Virtual if selected => (method.holder(), INVOKE_VIRTUAL),
        _ => (method.holder(), INVOKE_SPECIAL),
    };
    let sort = if method.is_constructor() { IS_CONSTRUCTOR } else { IS_METHOD };
    let sensitive = if method.annotations().has(Annotations::CALLER_SENSITIVE) { CALLER_SENSITIVE } else { 0 };
    fill(t, member, holder, i32::from(method.flags) | sort | sensitive | kind << KIND_SHIFT, method.id().0)
}

/// The descriptor that a member's `type` gives: a `MethodType`, a `Class` or a `String`.
fn descriptor(t: &Mutator, of_type: Handle) -> Vec<u8> {
    let class = of_type.class(t);
    let part = |mirror: Option<Handle>| Class::of_mirror(t, mirror.expect("a type")).descriptor();
    if class == library().string.class {
        of_type.to_utf8(t)
    } else if class == library().class.class {
        part(Some(of_type))
    } else {
        let parameters = of_type.reference(t, class.offset_of("ptypes")).expect("a method type");
        let parameters: Vec<u8> =
            (0..parameters.length(t)).flat_map(|index| part(parameters.element(t, index))).collect();
        [b"(", &parameters[..], b")", &part(of_type.reference(t, class.offset_of("rtype")))].concat()
    }
}

/// `MethodHandleNatives.resolve`.
pub fn resolve(t: &Mutator, member: Handle, caller: Option<&'static Class>) -> Throws<()> {
    let layout = &library::invoke(t)?.member_name;
    if member.get::<u32>(t, layout.target) != 0 {
        return Ok(());
    }
    let [Some(class), Some(name), Some(of_type)] =
        [layout.holder, layout.name, layout.of_type].map(|f| member.reference(t, f))
    else {
        throw!(t, IllegalArgumentException, "nothing to resolve");
    };
    let (class, name, descriptor) = (Class::of_mirror(t, class), name.to_utf8(t), descriptor(t, of_type));
    class.link(t)?;
    if let Some(form) = crate::cache::forms::find(t, class, &name, &descriptor)? {
        return set_method(t, member, form, form.holder(), false);
    }
    let flags = member.get::<i32>(t, layout.flags);
    let reference = Reference { from: caller, class, name: &name, descriptor: &descriptor };
    let kind = match flags >> KIND_SHIFT & 15 {
        kind if flags & IS_FIELD != 0 => {
            // The library itself checks access to fields, and that they are static or not.
            let is_static = class.find_field(&name, &descriptor).is_some_and(Field::is_static);
            let field = Reference { from: None, ..reference }.field(t, is_static)?;
            return set_field(t, member, field, matches!(kind, PUT_FIELD | PUT_STATIC));
        }
        _ if name == b"<clinit>" || (flags & IS_CONSTRUCTOR != 0) != (name == b"<init>") => {
            throw!(t, NoSuchMethodError, "method resolution failed")
        }
        INVOKE_STATIC => InvokeKind::Static,
        INVOKE_VIRTUAL => InvokeKind::Virtual,
        INVOKE_INTERFACE => InvokeKind::Interface,
        _ => InvokeKind::Special,
    };
    let names_interface = match kind {
        InvokeKind::Virtual | InvokeKind::Interface => kind == InvokeKind::Interface,
        _ => class.is_interface(),
    };
    let mut method = reference.method(t, kind, names_interface)?;
    if method.role().is_none() && super::invoke::polymorphic(class, &name).is_some() {
        throw!(t, NoSuchMethodError, "method resolution failed");
    }
    if kind == InvokeKind::Special {
        method = reference.special(t, method)?;
    }
    set_method(t, member, method, class, kind != InvokeKind::Special)
}

/// `MethodHandleNatives.expand`: fills in the name and type of a resolved member.
pub fn expand(t: &Mutator, member: Handle) -> Throws<()> {
    let layout = &library::invoke(t)?.member_name;
    let (name, descriptor) = match member.get::<i32>(t, layout.flags) & IS_FIELD {
        0 => target(t, member).map(|method| (method.name(), method.descriptor()))?,
        _ => field(t, member).map(|field| (field.name, field.descriptor))?,
    };
    for (offset, text) in [(layout.name, name), (layout.of_type, descriptor)] {
        if member.reference(t, offset).is_none() {
            member.set_reference(t, offset, t.interned(text)?);
        }
    }
    Ok(())
}

/// `MethodHandleNatives.getMemberVMInfo`: a field's offset and holder, or for a method an index that is negative unless
/// calls select, and the member itself.
pub fn describe<'t>(t: &'t Mutator, member: Handle<'t>) -> Throws<(i64, Handle<'t>)> {
    let flags = member.get::<i32>(t, library::invoke(t)?.member_name.flags);
    if flags & IS_FIELD != 0 {
        return field(t, member).map(|field| (field.unsafe_offset().into(), field.holder().mirror()));
    }
    Ok((if matches!(flags >> KIND_SHIFT & 15, INVOKE_VIRTUAL | INVOKE_INTERFACE) { 0 } else { -1 }, member))
}
