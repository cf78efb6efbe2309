//! Questions about who is calling.

use vela_vm::{Class, Handle, Method, Mutator, Throws, library};

use super::class::classes;
use crate::boundary::Local;

/// The thread's methods, innermost first.
fn methods(t: &Mutator) -> Vec<&'static Method> {
    t.activations().into_iter().map(|activation| activation.method).collect()
}

/// The protection domains of the callers, back to any `doPrivileged`, as an `AccessControlContext`.
fn stack_context(t: &Mutator) -> Throws<Option<Handle<'_>>> {
    let is_privileged = |method: &Method| method.shows_its_locals() && method.name() == "executePrivileged";
    let methods = methods(t);
    let end = methods.iter().position(|method| is_privileged(method));
    // Its arguments are the action, the context and the caller.
    let argument = |index| end.and_then(|_| t.reference_local(is_privileged, index));
    let caller = argument(2).map(|mirror| Class::of_mirror(t, mirror));
    let mut domains: Vec<Handle> = Vec::new();
    for class in methods[..end.unwrap_or(methods.len())].iter().map(|method| method.holder()).chain(caller) {
        let domain = class.mirror().reference(t, library().class.protection_domain);
        domains.extend(domain.filter(|domain| !domains.iter().any(|known| known.is_same(t, *domain))));
    }
    let privileged_context = argument(1);
    if domains.is_empty() && end.is_some() && privileged_context.is_none() {
        return Ok(None);
    }
    let class = t.boot_class("java/security/AccessControlContext")?;
    let context = t.new_instance(class)?;
    if !domains.is_empty() {
        let array =
            t.new_array(t.boot_class("java/security/ProtectionDomain")?.array_class(t)?, domains.len() as i32)?;
        domains.into_iter().enumerate().for_each(|(index, domain)| array.set_element(t, index, domain));
        context.set_reference(t, class.offset_of("context"), array);
    }
    context.set_reference(t, class.offset_of("privilegedContext"), privileged_context);
    context.set(t, class.offset_of("isPrivileged"), u8::from(end.is_some()));
    context.set(t, class.offset_of("isAuthorized"), 1u8);
    Ok(Some(context))
}

exports! {
    /// The innermost frame is `getCallerClass` itself, and the next is the method that asks.
    fn JVM_GetCallerClass(t) -> Local {
        t.caller(2).map(|method| method.holder().mirror())
    }

    fn JVM_GetClassContext(t) -> Local {
        let visible = methods(t).into_iter().filter(|method| !method.is_call_plumbing() && !method.is_native());
        classes(t, visible.map(|method| Ok(method.holder())))?
    }

    fn JVM_LatestUserDefinedLoader(t) -> Local {
        let is_generated = |class: &Class| class.loader.is_boot() && class.name == "jdk/internal/reflect/MagicAccessorImpl";
        let mut holders = methods(t).into_iter().map(Method::holder);
        holders.find(|class| !class.loader.is_privileged() && !class.chain().any(is_generated)).and_then(|class| class.loader.object(t))
    }

    fn JVM_GetStackAccessControlContext(t) -> Local {
        stack_context(t)?
    }

    fn JVM_GetInheritedAccessControlContext(t) -> Local {
        t.java_object(t).and_then(|thread| thread.reference(t, library().thread.class.offset_of("inheritedAccessControlContext")))
    }

    /// The bindings are the first argument of the innermost `runWith`.
    fn JVM_FindScopedValueBindings(t) -> Local {
        t.reference_local(|method| method.shows_its_locals() && method.name() == "runWith", 1)
    }
}
