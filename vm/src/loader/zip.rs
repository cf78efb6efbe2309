//! Jars on the boot class path, read by the JDK's own `libzip`.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;
use std::sync::OnceLock;

use libloading::os::unix::Library;

use crate::jdk;

/// A function of `libzip`, which the caller types.
unsafe fn function<F: Copy>(home: &Path, name: &CStr) -> F {
    static ZIP: OnceLock<Library> = OnceLock::new();
    let zip = ZIP.get_or_init(|| jdk::open_library(home, "zip").unwrap_or_else(|error| crate::fatal(error)));
    // SAFETY: the caller gives the function's type.
    *unsafe { zip.get::<F>(name.to_bytes_with_nul()) }.unwrap_or_else(|error| crate::fatal(error))
}

pub struct Archive(usize);

impl Archive {
    pub fn open(home: &Path, path: &Path) -> Option<Archive> {
        type Open = unsafe extern "C" fn(*const c_char, *mut *const c_char) -> usize;
        // SAFETY: that is the function's type, and the path ends in a zero.
        let zip = unsafe { function::<Open>(home, c"ZIP_Open")(jdk::c_path(path)?.as_ptr(), &mut std::ptr::null()) };
        (zip != 0).then_some(Archive(zip))
    }

    pub fn read(&self, home: &Path, name: &[u8]) -> Option<Vec<u8>> {
        type Find = unsafe extern "C" fn(usize, *const c_char, *mut i32, *mut i32) -> *mut c_void;
        type Read = unsafe extern "C" fn(usize, *mut c_void, *mut u8, *mut u8) -> u8;
        let (name, mut size, mut name_length) = (CString::new(name).ok()?, 0, 0);
        // SAFETY: those are the functions' types, and the buffers have the sizes that the first one gives.
        unsafe {
            let entry = function::<Find>(home, c"ZIP_FindEntry")(self.0, name.as_ptr(), &mut size, &mut name_length);
            let mut bytes = vec![0; usize::try_from(size).ok().filter(|_| !entry.is_null())?];
            let mut found_name = vec![0; name_length as usize + 1];
            let read = function::<Read>(home, c"ZIP_ReadEntry");
            (read(self.0, entry, bytes.as_mut_ptr(), found_name.as_mut_ptr()) != 0).then_some(bytes)
        }
    }
}

/// Inflates a zlib stream to its known size.
pub fn inflate(home: &Path, packed: &[u8], size: usize) -> Option<Vec<u8>> {
    type Inflate = unsafe extern "C" fn(*const u8, i64, *mut u8, i64, *mut *const c_char) -> u8;
    let mut bytes = vec![0; size];
    // SAFETY: that is the function's type, and the lengths are those of the buffers.
    let inflated = unsafe {
        let inflate = function::<Inflate>(home, c"ZIP_InflateFully");
        inflate(packed.as_ptr(), packed.len() as i64, bytes.as_mut_ptr(), size as i64, &mut std::ptr::null())
    };
    (inflated != 0).then_some(bytes)
}
