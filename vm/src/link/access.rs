//! Access control (JVMS 5.4.4).

use vela_classfile::access::{PRIVATE, PROTECTED, PUBLIC, STATIC};

use crate::{Class, Mutator, Throws};

/// Whether the library generated the class to implement reflection or serialization, and so exempts it from checks.
pub(crate) fn is_reflection_accessor(class: &'static Class) -> bool {
    (class.loader.is_reflective || class.loader.is_boot())
        && class.chain().any(|class| class.loader.is_boot() && class.name == "jdk/internal/reflect/MagicAccessorImpl")
}

/// Why code in `from` may not use `class`, if it may not.
pub fn class_access(from: &'static Class, class: &'static Class) -> Result<(), String> {
    let class = class.bottom();
    let verdict = match class.flags & PUBLIC {
        _ if from.shares_package_with(class) || class.is_primitive() => Ok(()),
        0 => Err(format!("{class} is not public")),
        _ => from.module().check_access(class),
    };
    verdict.or_else(|reason| if is_reflection_accessor(from) { Ok(()) } else { Err(reason) })
}

/// Whether code in `from` may use a member of `holder` with `flags`, having named it in the class `named`.
pub fn member_access(
    t: &Mutator,
    from: &'static Class,
    named: &'static Class,
    holder: &'static Class,
    flags: u16,
) -> Throws<bool> {
    if flags & PUBLIC != 0 || from == holder || is_reflection_accessor(from) {
        return Ok(true);
    }
    if flags & PRIVATE != 0 {
        return Ok(from.nest_host(t)? == holder.nest_host(t)?);
    }
    let as_subclass = flags & PROTECTED != 0
        && from.is_subtype_of(holder)
        && (flags & STATIC != 0 || named.is_subtype_of(from) || from.is_subtype_of(named));
    Ok(as_subclass || from.shares_package_with(holder))
}

/// The word for a member's access in error messages, with a space after it.
pub(super) fn describe(flags: u16) -> &'static str {
    match flags & (PRIVATE | PROTECTED) {
        0 => "",
        PRIVATE => "private ",
        _ => "protected ",
    }
}

impl Class {
    /// The host of the class's nest: itself if it names none, or one that does not list it.
    pub fn nest_host(&'static self, t: &Mutator) -> Throws<&'static Class> {
        if let Some(host) = self.nest_host.get() {
            return Ok(host);
        }
        let file = self.file().filter(|file| file.major >= 55 && !self.is_hidden);
        let host =
            match file.and_then(|file| file.attributes.index(&file.pool, "NestHost")).map(|i| self.resolve_class(t, i))
            {
                Some(Ok(host))
                    if host.shares_package_with(self) && host.nest_member_names().any(|name| name == self.name.0) =>
                {
                    host
                }
                Some(Err(thrown)) if t.is_throwing("java/lang/VirtualMachineError") => return Err(thrown),
                Some(Err(thrown)) => {
                    t.catch(thrown);
                    self
                }
                _ => self,
            };
        Ok(self.nest_host.get_or_init(|| host))
    }

    fn nest_member_names(&'static self) -> impl Iterator<Item = &'static [u8]> {
        let file = self.file().filter(|file| file.major >= 55);
        let indices = file.and_then(|file| file.attributes.indices(&file.pool, "NestMembers"));
        indices.into_iter().flatten().map(|index| self.pool().class_name(index))
    }
}
