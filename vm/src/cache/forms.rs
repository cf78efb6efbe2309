//! The classes that the library spins for the plain forms of direct method handles and of call sites.
//!
//! Such a form is a function of its method's name and type. Before it spins one, the library looks for that method among
//! those that come with the JDK, and the cache answers in their place.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::contents;
use crate::class::Definition;
use crate::{Class, Loader, Method, Mutator, Throws};

const HOLDERS: [&str; 2] = ["java/lang/invoke/DirectMethodHandle$Holder", "java/lang/invoke/Invokers$Holder"];
const PLAIN: [&str; 9] = [
    "invokeVirtual",
    "invokeStatic",
    "invokeStaticInit",
    "invokeSpecial",
    "invokeSpecialIFC",
    "invokeInterface",
    "newInvokeSpecial",
    "linkToTargetMethod",
    "linkToCallSite",
];

/// Class files, by the name and descriptor of their method.
pub type Table = FxHashMap<Vec<u8>, Vec<u8>>;

static SPUN: Mutex<Vec<(Vec<u8>, Vec<u8>)>> = Mutex::new(Vec::new());

/// Defines the form that the library asks `holder` for, if an earlier run had to spin it.
pub(crate) fn find(t: &Mutator, holder: &Class, name: &[u8], descriptor: &[u8]) -> Throws<Option<&'static Method>> {
    let is_asked = holder.loader.is_boot() && HOLDERS.iter().any(|&each| holder.name == each);
    let kept = contents().filter(|_| is_asked).and_then(|contents| contents.forms.get(&[name, descriptor].concat()));
    let Some(bytes) = kept else { return Ok(None) };
    let how =
        Definition { source: Some("the start-up cache"), is_hidden: true, is_weak: true, ..Definition::default() };
    let class = Loader::boot().define(t, bytes.clone(), how)?;
    class.initialize(t).map(|()| class.declared_method(name, descriptor))
}

/// Follows the definition of a class with `data`. A plain form has only itself for data, and its code does not use that.
pub fn note(class: &Class, data: &Class) {
    if data.name == "java/lang/invoke/LambdaForm"
        && super::is_on()
        && crate::vm().jdk.version <= super::modules::NEWEST_JDK
        && class.loader.is_boot()
        && class.name.starts_with(b"java/lang/invoke/LambdaForm$")
        && let Some(method) = class.methods.iter().find(|method| PLAIN.iter().any(|&name| method.name() == name))
    {
        super::miss(2);
        SPUN.lock().push(([method.name().0, method.descriptor().0].concat(), class.pool().file().into()));
    }
}

pub(super) fn copy() -> Table {
    let earlier =
        contents().into_iter().flat_map(|contents| &contents.forms).map(|(key, class)| (key.clone(), class.clone()));
    super::table(SPUN.lock().iter().cloned().chain(earlier))
}
