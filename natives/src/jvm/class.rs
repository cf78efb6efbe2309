//! What `java.lang.Class` asks about a class.

use std::ffi::CStr;

use vela_classfile::attribute::InnerClass;
use vela_classfile::{BasicType, access};
use vela_vm::{Class, Handle, Mutator, Throws, library, throw, vm};

use super::member::{ANNOTATIONS, TYPE_ANNOTATIONS, attribute_bytes, generic_signature};
use super::strings;
use crate::boundary::{Local, Unused};

/// The class that a constant pool entry names, with no access check.
pub fn class_at(t: &Mutator, holder: &'static Class, index: u16) -> Throws<&'static Class> {
    let file = holder.file().expect("a declared class");
    match file.pool.class_name(index) {
        name if name == file.name() => Ok(holder),
        name => holder.loader.load(t, name),
    }
}

/// A `Class[]`.
pub fn classes(t: &Mutator, classes: impl Iterator<Item = Throws<&'static Class>>) -> Throws<Handle<'_>> {
    let classes = classes.collect::<Throws<Vec<_>>>()?;
    t.new_array_from(library().class.class, classes, |_, class| Ok(Some(class.mirror())))
}

fn inner_classes(class: &'static Class) -> impl Iterator<Item = InnerClass> {
    class.file().into_iter().flat_map(|file| file.attributes.inner_classes(&file.pool))
}

fn names_itself(class: &Class, index: u16) -> bool {
    index != 0 && class.file().is_some_and(|file| file.pool.class_name(index) == file.name())
}

/// The class's entry in its own `InnerClasses`.
fn own_entry(class: &'static Class) -> Option<InnerClass> {
    inner_classes(class).find(|entry| names_itself(class, entry.inner))
}

fn check_nesting(t: &Mutator, outer: &'static Class, inner: &'static Class) -> Throws<()> {
    let names = |index: u16, class: &Class| {
        index != 0 && class.file().is_some_and(|file| outer.pool().class_name(index) == file.name())
    };
    if !inner_classes(outer).any(|entry| names(entry.inner, inner) && names(entry.outer, outer)) {
        throw!(t, IncompatibleClassChangeError, "{outer} and {inner} disagree on InnerClasses attribute");
    }
    Ok(())
}

/// The classes that an attribute lists, leaving out those that cannot be loaded.
fn loadable(t: &Mutator, class: &'static Class, attribute: &str) -> Throws<Option<Vec<&'static Class>>> {
    let Some(indices) = class.file().and_then(|file| file.attributes.indices(&file.pool, attribute)) else {
        return Ok(None);
    };
    let mut found = Vec::new();
    for index in indices {
        match class_at(t, class, index) {
            Ok(listed) => found.push(listed),
            Err(thrown) if t.is_throwing("java/lang/VirtualMachineError") => return Err(thrown),
            Err(thrown) => _ = t.catch(thrown),
        }
    }
    Ok(Some(found))
}

fn class_attribute<'t>(t: &'t Mutator, class: &Class, name: &str) -> Throws<Option<Handle<'t>>> {
    class.file().map_or(Ok(None), |file| attribute_bytes(t, class, file.attributes, name))
}

exports! {
    fn JVM_FindPrimitiveClass(t, name: &CStr) -> Local {
        let is_named = |of: &BasicType| *of != BasicType::Reference && of.name().as_bytes() == name.to_bytes();
        match BasicType::ALL.into_iter().find(is_named) {
            Some(of) => library().primitive(of).mirror(),
            None => throw!(t, ClassNotFoundException, "{}", name.to_string_lossy()),
        }
    }

    fn JVM_InitClassName(t, class: &'static Class) -> Local {
        class.java_name(t)?
    }

    fn JVM_GetClassInterfaces(t, class: &'static Class) -> Local {
        classes(t, class.interfaces.iter().copied().map(Ok))?
    }

    fn JVM_IsInterface(_t, class: &'static Class) -> bool {
        class.is_interface()
    }

    fn JVM_IsArrayClass(_t, class: &'static Class) -> bool {
        class.is_array()
    }

    fn JVM_IsPrimitiveClass(_t, class: &'static Class) -> bool {
        class.is_primitive()
    }

    fn JVM_IsHiddenClass(_t, class: &'static Class) -> bool {
        class.is_hidden
    }

    fn JVM_IsRecord(_t, class: &'static Class) -> bool {
        class.is_record()
    }

    fn JVM_GetClassModifiers(_t, class: &'static Class) -> i32 {
        class.modifiers()
    }

    fn JVM_GetClassAccessFlags(_t, class: &'static Class) -> i32 {
        if class.is_array() { 0 } else { class.flags & access::OF_CLASS }
    }

    fn JVM_GetClassFileVersion(_t, class: &'static Class) -> i32 {
        class.file().map_or(vm().jdk.class_version.into(), |file| i32::from(file.minor) << 16 | i32::from(file.major))
    }

    fn JVM_GetClassSigners(t, class: &'static Class) -> Local {
        class.mirror().reference(t, library().class.signers).map(|signers| t.clone_object(signers)).transpose()?
    }

    fn JVM_SetClassSigners(t, class: &'static Class, signers: Option<Handle>) {
        if class.file().is_some() {
            class.mirror().set_reference(t, library().class.signers, signers);
        }
    }

    fn JVM_GetProtectionDomain(t, class: &'static Class) -> Local {
        class.bottom().mirror().reference(t, library().class.protection_domain)
    }

    fn JVM_GetDeclaredClasses(t, class: &'static Class) -> Local {
        let members = inner_classes(class).filter(|entry| entry.inner != 0 && names_itself(class, entry.outer));
        let load = |entry: InnerClass| class_at(t, class, entry.inner).and_then(|inner| check_nesting(t, class, inner).map(|()| inner));
        classes(t, members.map(load))?
    }

    fn JVM_GetDeclaringClass(t, class: &'static Class) -> Local {
        let Some(entry) = own_entry(class).filter(|entry| entry.outer != 0) else { return Ok(None) };
        let outer = class_at(t, class, entry.outer)?;
        if class.is_hidden {
            throw!(t, IncompatibleClassChangeError, "{outer} and {class} disagree on InnerClasses attribute");
        }
        check_nesting(t, outer, class)?;
        outer.mirror()
    }

    fn JVM_GetSimpleBinaryName(t, class: &'static Class) -> Local {
        own_entry(class).filter(|entry| entry.name != 0).map(|entry| t.interned(class.pool().utf8(entry.name))).transpose()?
    }

    fn JVM_GetEnclosingMethodInfo(t, class: &'static Class) -> Local {
        let enclosing = class.file().and_then(|file| file.attributes.enclosing_method(&file.pool));
        let Some([outer, method]) = enclosing else { return Ok(None) };
        let info = t.new_array(library().object.array_class(t)?, 3)?;
        info.set_element(t, 0, class_at(t, class, outer)?.mirror());
        if method != 0 {
            let (name, descriptor) = class.pool().name_and_type(method);
            info.set_element(t, 1, t.new_string_utf8(name)?);
            info.set_element(t, 2, t.new_string_utf8(descriptor)?);
        }
        info
    }

    fn JVM_GetClassSignature(t, class: &'static Class) -> Local {
        class.file().map_or(Ok(None), |file| generic_signature(t, class, file.attributes))?
    }

    fn JVM_GetClassAnnotations(t, class: &'static Class) -> Local {
        class_attribute(t, class, ANNOTATIONS)?
    }

    fn JVM_GetClassTypeAnnotations(t, class: &'static Class) -> Local {
        class_attribute(t, class, TYPE_ANNOTATIONS)?
    }

    fn JVM_GetNestHost(t, class: &'static Class) -> Local {
        class.nest_host(t)?.mirror()
    }

    fn JVM_AreNestMates(t, one: &'static Class, other: &'static Class) -> bool {
        one.nest_host(t)? == other.nest_host(t)?
    }

    fn JVM_GetNestMembers(t, class: &'static Class) -> Local {
        let host = class.nest_host(t)?;
        let members = loadable(t, host, "NestMembers")?.unwrap_or_default().into_iter();
        let confirmed = members.filter_map(|member| member.nest_host(t).map(|its| (its == host).then_some(member)).transpose());
        classes(t, [Ok(host)].into_iter().chain(confirmed))?
    }

    fn JVM_GetPermittedSubclasses(t, class: &'static Class) -> Local {
        loadable(t, class, "PermittedSubclasses")?.map(|permitted| classes(t, permitted.into_iter().map(Ok))).transpose()?
    }

    fn JVM_DesiredAssertionStatus(_t, _class: Unused, class: &'static Class) -> bool {
        class.file().is_some() && vm().options.assertions.are_enabled(&class.to_string(), class.loader.is_boot())
    }

    fn JVM_AssertionStatusDirectives(t, _class: Unused) -> Local {
        let (class, assertions) = (t.boot_class("java/lang/AssertionStatusDirectives")?, &vm().options.assertions);
        let directives = t.new_instance(class)?;
        let lists = [(&assertions.classes, "classes", "classEnabled"), (&assertions.packages, "packages", "packageEnabled")];
        for (list, names, enabled) in lists {
            let flags: Vec<u8> = list.iter().map(|&(_, enabled)| enabled.into()).collect();
            directives.set_reference(t, class.offset_of(names), strings(t, list.iter().map(|(name, _)| name))?);
            directives.set_reference(t, class.offset_of(enabled), t.new_primitive_array(BasicType::Boolean, &flags)?);
        }
        directives.set(t, class.offset_of("deflt"), u8::from(assertions.application));
        directives
    }
}
