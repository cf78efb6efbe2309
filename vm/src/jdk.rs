//! The JDK whose class library the VM runs: its image of classes, and its native libraries.

use std::ffi::{CStr, CString};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use vela_classfile::ClassFile;

use crate::boot::StartError;
use crate::loader::image::Image;

const SUPPORTED: RangeInclusive<u16> = 17..=28;
/// A JDK's class file version is its own version plus this.
const CLASS_VERSION_BASE: u16 = 44;

pub struct Jdk {
    pub home: PathBuf,
    /// The feature version, such as 25.
    pub version: u16,
    /// The newest class file version.
    pub class_version: u16,
    /// Whether it has JEP 401 as a preview feature.
    pub has_values: bool,
    pub(crate) image: Image,
    /// `libjava.so`
    pub java: Library,
}

impl Jdk {
    pub(crate) fn open(home: &Path) -> Result<Jdk, StartError> {
        let unusable = |reason: String| StartError::Jdk(home.into(), reason);
        let image =
            Image::open(&home.join("lib/modules")).map_err(|error| unusable(format!("lib/modules: {error}")))?;
        let object = image.class(home, b"java.base", b"java/lang/Object");
        let version = object.and_then(|bytes| ClassFile::version(bytes).ok());
        let (class_version, _) = version.ok_or_else(|| unusable("lib/modules has no java.lang.Object".into()))?;
        let version = class_version.saturating_sub(CLASS_VERSION_BASE);
        if !SUPPORTED.contains(&version) {
            return Err(unusable(format!(
                "it is JDK {version}, and Vela runs {} to {}",
                SUPPORTED.start(),
                SUPPORTED.end()
            )));
        }
        let java = open_library(home, "java").map_err(|error| unusable(error.to_string()))?;
        let has_values = image.class(home, b"java.base", b"jdk/internal/value/ValueClass").is_some();
        Ok(Jdk { home: home.into(), version, class_version, has_values, image, java })
    }
}

/// Opens one of the JDK's own libraries.
pub fn open_library(home: &Path, name: &str) -> Result<Library, libloading::Error> {
    // SAFETY: the JDK's libraries have no initializers that matter to Rust.
    unsafe { Library::open(Some(home.join(format!("lib/lib{name}.so"))), RTLD_LAZY | RTLD_GLOBAL) }
}

/// The address of a symbol in a library.
pub fn find_symbol(library: &Library, name: &CStr) -> Option<usize> {
    // SAFETY: the symbol is only used as an address.
    unsafe { library.get::<*mut ()>(name.to_bytes_with_nul()) }.ok().map(|symbol| symbol.into_raw() as usize)
}

pub(crate) fn c_path(path: &Path) -> Option<CString> {
    CString::new(path.as_os_str().as_bytes()).ok()
}
