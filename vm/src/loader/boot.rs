//! Where the boot loader finds classes: a module's patches, then the image; or else `-Xbootclasspath/a`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use vela_classfile::mutf8;

use super::zip::Archive;
use super::{Loader, module};
use crate::object::identity;
use crate::symbol::{self, Symbol};
use crate::{cache, vm};

/// A folder or a jar.
struct Entry {
    path: PathBuf,
    archive: Option<Archive>,
}

impl Entry {
    fn open(path: &Path) -> Entry {
        Entry { path: path.into(), archive: path.is_file().then(|| Archive::open(&vm().jdk.home, path)).flatten() }
    }

    fn read(&self, name: &[u8]) -> Option<(&'static [u8], String)> {
        let file = mutf8::to_string(name) + ".class";
        let bytes = match &self.archive {
            Some(archive) => archive.read(&vm().jdk.home, file.as_bytes()),
            None => std::fs::read(self.path.join(file)).ok(),
        };
        Some((bytes?.leak(), self.path.display().to_string()))
    }
}

fn open_all(paths: &[PathBuf]) -> Vec<Entry> {
    paths.iter().map(|path| Entry::open(path)).collect()
}

static APPENDED: LazyLock<Vec<Entry>> = LazyLock::new(|| open_all(&vm().options.boot_append));
static PATCHES: LazyLock<Vec<(&str, Vec<Entry>)>> =
    LazyLock::new(|| vm().options.patches.iter().map(|(module, paths)| (module.as_str(), open_all(paths))).collect());
/// Where the first class of each package came from.
static PACKAGES: LazyLock<Mutex<FxHashMap<Symbol, String>>> = LazyLock::new(Mutex::default);

/// With preview features on, the image's preview form of a class comes before its ordinary one.
fn in_image(module: &[u8], name: &[u8]) -> Option<&'static [u8]> {
    let class = |name: &[u8]| vm().jdk.image.class(&vm().jdk.home, module, name);
    let preview = vm().has_preview_values().then(|| class(&[b"META-INF/preview/", name].concat())).flatten();
    let supplied =
        || (name == identity::IDENTITY_EXCEPTION.as_bytes()).then(|| &*identity::identity_exception_file().leak());
    preview.or_else(|| class(name)).or_else(supplied)
}

/// A class file, and where it came from.
pub(super) fn find(name: &[u8]) -> Option<(&'static [u8], String)> {
    let appended = || APPENDED.iter().find_map(|entry| entry.read(name));
    let Some(module) = Loader::boot().module_of(symbol::package_of(name)).name else { return appended() };
    let mut patches = PATCHES.iter().filter(|(patched, _)| module == *patched).flat_map(|(_, entries)| entries);
    let in_image = || {
        Some((cache::classes::image_bytes(module, name).or_else(|| in_image(&module, name))?, format!("jrt:/{module}")))
    };
    let found = patches.find_map(|entry| entry.read(name)).or_else(in_image);
    found.or_else(|| module::is_provisional().then(appended).flatten())
}

pub(super) fn note_package(package: Symbol, source: &str) {
    PACKAGES.lock().entry(package).or_insert_with(|| source.into());
}

/// The packages in which the boot loader has loaded a class.
pub fn packages() -> Vec<Symbol> {
    PACKAGES.lock().keys().copied().filter(|package| !package.is_empty()).collect()
}

/// The module's location or the class path entry from which such a package came.
pub fn package_source(package: &[u8]) -> Option<String> {
    PACKAGES.lock().get(package).cloned()
}
