//! The classes that the library spins to link lambdas' call sites. They are a function of what the site names.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::classes::{self, Copies};
use super::contents;
use crate::class::Definition;
use crate::link::member_name;
use crate::{Class, Handle, Mutator, Throws};

/// What the library says of a call site.
pub struct Site<'t> {
    pub caller: &'static Class,
    pub name: Handle<'t>,
    /// The `MethodType`s of the factory, the interface's method and the lambda.
    pub types: [Handle<'t>; 3],
    /// The `MemberName` of the implementation.
    pub target: Handle<'t>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    /// The caller, the interface and the implementation's class. All are in the image, so none has changed.
    classes: [u32; 3],
    text: Vec<u8>,
}

/// The name that the library gave, and the class file.
pub type Table = FxHashMap<Key, [Vec<u8>; 2]>;

static SPUN: Mutex<Vec<(Key, [Vec<u8>; 2])>> = Mutex::new(Vec::new());

impl Site<'_> {
    /// A reference to a signature-polymorphic method has no one target, and so no key.
    fn key(&self, t: &Mutator) -> Throws<Option<Key>> {
        let field = |object: Handle, name| t.non_null(object.reference(t, object.class(t).offset_of(name)));
        let Some(target) = member_name::resolved_method(t, self.target)? else { return Ok(None) };
        let flags: u32 = self.target.get(t, self.target.class(t).offset_of("flags"));
        let named = Class::of_mirror(t, field(self.target, "clazz")?);
        let mut text =
            [&self.name.to_utf8(t), &b" "[..], &target.name(), &target.descriptor(), &flags.to_ne_bytes()].concat();
        for of_type in self.types {
            let parameters = field(of_type, "ptypes")?;
            let mirrors = (0..parameters.length(t)).filter_map(|index| parameters.element(t, index));
            mirrors
                .chain([field(of_type, "rtype")?])
                .for_each(|mirror| text.extend(Class::of_mirror(t, mirror).descriptor()));
            text.push(b' ');
        }
        let interface = Class::of_mirror(t, field(self.types[0], "rtype")?);
        Ok(Some(Key { classes: [self.caller, interface, named].map(|class| class.id().0), text }))
    }

    /// Defines the class that was spun for such a site before, if one was.
    pub fn link(&self, t: &Mutator) -> Throws<Option<&'static Class>> {
        let Some(contents) = contents().filter(|_| classes::is_revived(self.caller)) else { return Ok(None) };
        let Some([name, bytes]) = self.key(t)?.and_then(|key| contents.lambdas.get(&key)) else { return Ok(None) };
        let how = Definition {
            name: Some(name),
            protection_domain: self.caller.mirror().reference(t, crate::library().class.protection_domain),
            source: Some("the start-up cache"),
            is_hidden: true,
            nest_host: Some(self.caller.nest_host(t)?),
            ..Definition::default()
        };
        let class = self.caller.loader.define(t, bytes.clone(), how)?;
        class.initialize(t).map(|()| Some(class))
    }

    pub fn note(&self, t: &Mutator, spun: &'static Class) -> Throws<()> {
        if self.caller.arena.is_permanent()
            && let Some(key) = self.key(t)?
        {
            let suffix = spun.name.iter().rposition(|&byte| byte == b'+');
            super::miss(2);
            SPUN.lock().push((key, [spun.name[..suffix.expect("a hidden class")].into(), spun.pool().file().into()]));
        }
        Ok(())
    }
}

pub(super) fn copy(copies: &Copies) -> Table {
    let (spun, earlier) = (SPUN.lock(), contents().into_iter().flat_map(|contents| &contents.lambdas));
    let moved = |(key, class): (&Key, &[Vec<u8>; 2])| {
        let [caller, interface, named] =
            key.classes.map(|id| copies.get(&vela_jit::abi::ClassId(id)).map(|copy| copy.id().0));
        Some((Key { classes: [caller?, interface?, named?], text: key.text.clone() }, class.clone()))
    };
    super::table(spun.iter().map(|(key, class)| (key, class)).chain(earlier).filter_map(moved))
}
