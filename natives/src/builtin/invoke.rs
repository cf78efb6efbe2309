//! The native methods of `java.lang.invoke.MethodHandleNatives`.

use vela_vm::link::member_name;
use vela_vm::{Class, Handle, library, optimizer};

use crate::boundary::{Function, Local, Unused};
use crate::jvm::member::{field_of, method_of};

/// The lookup mode of `MethodHandles.publicLookup`.
const UNCONDITIONAL: i32 = 0x20;

pub fn find(name: &str) -> Option<Function> {
    Some(match name {
        "init" => address!(init),
        "expand" => address!(expand),
        "resolve" => address!(resolve),
        "objectFieldOffset" | "staticFieldOffset" => address!(field_offset),
        "staticFieldBase" => address!(field_base),
        "getMemberVMInfo" => address!(describe),
        "setCallSiteTargetNormal" | "setCallSiteTargetVolatile" => address!(set_target),
        // Compiled code that relies on a call site holds on to it, and the VM has no constants to compare.
        "clearCallSiteContext" | "getNamedCon" => address!(nothing),
        _ => return None,
    })
}

extern "C" fn nothing() -> i32 {
    0
}

natives! {
    /// Makes a member name stand for a reflected field, method or constructor.
    fn init(t, _class: Unused, member: Handle, reflected: Handle) {
        if reflected.class(t).name == "java/lang/reflect/Field" {
            member_name::set_field(t, member, field_of(t, reflected), false)?
        } else {
            let method = method_of(t, reflected);
            // The library has its own way to make a handle for a signature-polymorphic method.
            if vela_vm::link::invoke::polymorphic(method.holder(), &method.name()).is_none() {
                method.holder().link(t)?;
                member_name::set_method(t, member, method, method.holder(), true)?
            }
        }
    }

    fn expand(t, _class: Unused, member: Handle) {
        member_name::expand(t, member)?
    }

    fn resolve(t, _class: Unused, member: Handle, caller: Option<&'static Class>, mode: i32, speculative: bool) -> Local {
        // A public lookup has `Object` for its class, which says nothing of who asks.
        match member_name::resolve(t, member, caller.filter(|_| mode != UNCONDITIONAL)) {
            Err(thrown) if speculative && t.is_throwing("java/lang/LinkageError") => {
                t.catch(thrown);
                None
            }
            resolved => resolved.map(|()| Some(member))?,
        }
    }

    fn field_offset(t, _class: Unused, member: Handle) -> i64 {
        member_name::field(t, member)?.unsafe_offset()
    }

    fn field_base(t, _class: Unused, member: Handle) -> Local {
        member_name::field(t, member)?.holder().mirror()
    }

    /// What the library's assertions check: an index that is negative unless calls select, and the member or holder.
    fn describe(t, _class: Unused, member: Handle) -> Local {
        let (index, target) = member_name::describe(t, member)?;
        let index = vela_vm::Value::Long(index).boxed(t, vela_classfile::BasicType::Long)?;
        let pair = t.new_array(library().object.array_class(t)?, 2)?;
        pair.set_element(t, 0, index);
        pair.set_element(t, 1, target);
        pair
    }

    fn set_target(t, _class: Unused, site: Handle, target: Option<Handle>) {
        optimizer::set_call_site_target(t, site, target)
    }
}
