//! Finding and defining classes.

use std::ffi::CStr;

use vela_classfile::mutf8;
use vela_vm::class::Definition;
use vela_vm::loader::boot;
use vela_vm::{Class, Handle, Loader, Mutator, Throws, library, throw};

use crate::boundary::Local;

/// The flags of `Lookup.ClassDefiner`.
const NESTMATE: i32 = 1;
const HIDDEN: i32 = 2;
const STRONG: i32 = 4;

pub fn define(
    t: &Mutator,
    loader: Option<Handle>,
    name: Option<&[u8]>,
    bytes: &[u8],
    protection_domain: Option<Handle>,
    source: Option<&str>,
) -> Throws<&'static Class> {
    Loader::of(t, loader).define(
        t,
        bytes.into(),
        Definition { name, protection_domain, source, ..Definition::default() },
    )
}

/// # Safety
/// There are `length` bytes at `start`.
pub unsafe fn class_file<'a>(start: *const u8, length: i32) -> &'a [u8] {
    // SAFETY: passed on to the caller.
    if length > 0 { unsafe { std::slice::from_raw_parts(start, length as usize) } } else { &[] }
}

fn for_name(t: &Mutator, name: &CStr, initialize: bool, loader: Option<Handle>) -> Throws<&'static Class> {
    let Some(class) = Loader::of(t, loader).find(t, name.to_bytes())? else {
        throw!(t, ClassNotFoundException, "{}", mutf8::to_string(name.to_bytes()))
    };
    if initialize {
        class.initialize(t)?;
    }
    Ok(class)
}

exports! {
    fn JVM_FindClassFromBootLoader(t, name: &CStr) -> Local {
        Loader::boot().find(t, name.to_bytes())?.map(Class::mirror)
    }

    fn JVM_FindClassFromCaller(t, name: &CStr, initialize: bool, loader: Option<Handle>) -> Local {
        for_name(t, name, initialize, loader)?.mirror()
    }

    fn JVM_FindClassFromLoader(t, name: &CStr, initialize: bool, loader: Option<Handle>) -> Local {
        for_name(t, name, initialize, loader)?.mirror()
    }

    fn JVM_FindLoadedClass(t, loader: Option<Handle>, name: Handle) -> Local {
        Loader::of(t, loader).loaded(&name.to_internal_name(t)).map(Class::mirror)
    }

    fn JVM_DefineClassWithSource(
        t, name: Option<&CStr>, loader: Option<Handle>, bytes: *const u8, length: i32, domain: Option<Handle>,
        source: Option<&CStr>,
    ) -> Local {
        let source = source.map(CStr::to_string_lossy);
        define(t, loader, name.map(CStr::to_bytes), class_file(bytes, length), domain, source.as_deref())?.mirror()
    }

    fn JVM_LookupDefineClass(
        t, lookup: &'static Class, name: Option<&CStr>, bytes: *const u8, length: i32, protection_domain: Option<Handle>,
        initialize: bool, flags: i32, class_data: Option<Handle>,
    ) -> Local {
        let how = Definition {
            name: name.map(CStr::to_bytes),
            protection_domain,
            source: Some("Lookup.defineClass"),
            is_hidden: flags & HIDDEN != 0,
            is_weak: flags & (HIDDEN | STRONG) == HIDDEN,
            nest_host: (flags & NESTMATE != 0).then(|| lookup.nest_host(t)).transpose()?,
            class_data,
        };
        let class = lookup.loader.define(t, class_file(bytes, length).into(), how)?;
        class_data.inspect(|data| vela_vm::cache::forms::note(class, data.class(t)));
        if initialize { class.initialize(t)? } else { class.link(t)? }
        class.mirror()
    }

    fn JVM_GetSystemPackage(t, name: Handle) -> Local {
        boot::package_source(&name.to_utf8(t)).map(|source| t.new_string(&source)).transpose()?
    }

    fn JVM_GetSystemPackages(t) -> Local {
        t.new_array_from(library().string.class, boot::packages(), |t, name| t.new_string_utf8(&name).map(Some))?
    }
}
