//! Loading constraints (JVMS 5.3.4): sets of loaders that must agree on what a name means.

use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Loader;
use crate::Class;
use crate::symbol::Symbol;

struct Agreement {
    loaders: Vec<&'static Loader>,
    /// The class, once one of the loaders has it.
    class: Option<&'static Class>,
}

type ByName = FxHashMap<Box<[u8]>, Vec<Agreement>>;

static AGREEMENTS: LazyLock<Mutex<ByName>> = LazyLock::new(Mutex::default);

/// Whether `loader` may give `class` for its name. If so, the loaders that agree with it are now bound to that.
pub(super) fn admit(loader: &Loader, class: &'static Class) -> bool {
    let mut all = AGREEMENTS.lock();
    let mut agreements = all.get_mut(class.name.0).into_iter().flatten();
    let agreement = agreements.find(|agreement| agreement.loaders.contains(&loader));
    agreement.is_none_or(|agreement| *agreement.class.get_or_insert(class) == class)
}

/// Binds two loaders to agree on each class in a field or method descriptor, or names one on which they differ.
pub fn impose(descriptor: Symbol, first: &'static Loader, second: &'static Loader) -> Result<(), Symbol> {
    let mut rest = if first == second { &[] } else { descriptor.0 };
    while let Some(start) = rest.iter().position(|&byte| byte == b'L') {
        let length = rest[start..].iter().position(|&byte| byte == b';').expect("a checked descriptor");
        let name = Symbol(&rest[start + 1..start + length]);
        rest = &rest[start + length..];
        // Only the JDK's own loaders define classes in these packages, and each name only once.
        if !name.starts_with(b"java/") && !agree(name, [first, second]) {
            return Err(name);
        }
    }
    Ok(())
}

fn agree(name: Symbol, loaders: [&'static Loader; 2]) -> bool {
    let mut all = AGREEMENTS.lock();
    let agreements = all.entry(name.0.into()).or_default();
    let concerned = |agreement: &Agreement| loaders.iter().any(|loader| agreement.loaders.contains(loader));
    let bound = agreements.iter().filter(|agreement| concerned(agreement)).filter_map(|agreement| agreement.class);
    let classes: Vec<_> = loaders.iter().filter_map(|loader| loader.loaded(&name)).chain(bound).collect();
    if classes.iter().any(|&class| class != classes[0]) {
        return false;
    }
    let mut merged: Vec<_> = agreements.extract_if(.., |a| concerned(a)).flat_map(|a| a.loaders).collect();
    for loader in loaders {
        if !merged.contains(&loader) {
            merged.push(loader);
        }
    }
    agreements.push(Agreement { loaders: merged, class: classes.first().copied() });
    true
}

pub(super) fn forget_dead() {
    AGREEMENTS.lock().retain(|_, agreements| {
        agreements.retain_mut(|agreement| {
            agreement.loaders.retain(|loader| !loader.arena.is_dead());
            agreement.class.take_if(|class| class.arena.is_dead());
            agreement.loaders.len() > 1
        });
        !agreements.is_empty()
    });
}
