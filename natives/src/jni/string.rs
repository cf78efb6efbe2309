//! Strings, as UTF-16 and as modified UTF-8. Native code always gets a copy.

use std::ffi::{CStr, c_void};

use vela_classfile::mutf8;
use vela_vm::{Handle, Mutator, Throws, throw};

use super::array::{buffer, report_copy};
use crate::boundary::{Env, Local, Unused};

/// A string's characters in place, until the next collection.
enum Characters<'t> {
    Latin1(&'t [u8]),
    Utf16(&'t [u16]),
}

impl<'t> Characters<'t> {
    #[inline]
    fn of(t: &'t Mutator, string: Handle) -> Characters<'t> {
        let (value, wide) = string.string_value(t);
        let (start, bytes) = (value.object(t).elements(), value.length(t));
        // SAFETY: a string's bytes never change, and no caller allocates in the heap while it holds these.
        unsafe {
            if wide {
                Characters::Utf16(std::slice::from_raw_parts(start as *const u16, bytes / 2))
            } else {
                Characters::Latin1(std::slice::from_raw_parts(start as *const u8, bytes))
            }
        }
    }

    fn region(t: &'t Mutator, string: Handle, start: i32, count: i32) -> Throws<Characters<'t>> {
        let range = start as u32 as usize..start as u32 as usize + count as u32 as usize;
        let region = match Characters::of(t, string) {
            Characters::Latin1(bytes) => bytes.get(range).map(Characters::Latin1),
            Characters::Utf16(units) => units.get(range).map(Characters::Utf16),
        };
        let Some(region) = region else { throw!(t, StringIndexOutOfBoundsException) };
        Ok(region)
    }

    fn len(&self) -> usize {
        match self {
            Characters::Latin1(bytes) => bytes.len(),
            Characters::Utf16(units) => units.len(),
        }
    }

    fn units(&self) -> impl Iterator<Item = u16> {
        let (bytes, units): (&[u8], &[u16]) = match *self {
            Characters::Latin1(bytes) => (bytes, &[]),
            Characters::Utf16(units) => (&[], units),
        };
        bytes.iter().map(|&byte| byte.into()).chain(units.iter().copied())
    }

    #[inline]
    fn utf8(&self) -> std::borrow::Cow<'t, [u8]> {
        match *self {
            Characters::Latin1(bytes) if bytes.iter().fold(true, |plain, &byte| plain & (byte as i8 > 0)) => {
                bytes.into()
            }
            _ => mutf8::encode(self.units()).into(),
        }
    }

    fn utf8_length(&self) -> usize {
        self.units().map(mutf8::encoded_length).sum()
    }
}

natives! {
    pub fn new(t, units: *const u16, length: i32) -> Local {
        t.new_string_utf16(if length > 0 { std::slice::from_raw_parts(units, length as usize) } else { &[] })?
    }

    pub fn new_utf8(t, text: Option<&CStr>) -> Local {
        text.map(|text| t.new_string_utf8(text.to_bytes())).transpose()?
    }

    pub fn length(t, string: Handle) -> i32 {
        Characters::of(t, string).len() as i32
    }

    pub fn utf8_length(t, string: Handle) -> i32 {
        Characters::of(t, string).utf8_length().min(i32::MAX as usize - 1) as i32
    }

    pub fn long_utf8_length(t, string: Handle) -> usize {
        Characters::of(t, string).utf8_length()
    }

    pub fn chars(t, string: Handle, is_copy: *mut u8) -> *mut u16 {
        let copy = buffer::<u16>(t, string.string_length(t) + 1)?;
        copy.iter_mut().zip(Characters::of(t, string).units().chain([0])).for_each(|(to, unit)| *to = unit);
        report_copy(is_copy, true);
        copy.as_mut_ptr()
    }

    pub fn utf8_chars(t, string: Handle, is_copy: *mut u8) -> *mut u8 {
        let text = Characters::of(t, string).utf8();
        let copy = buffer::<u8>(t, text.len() + 1)?;
        copy[..text.len()].copy_from_slice(&text);
        copy[text.len()] = 0;
        report_copy(is_copy, true);
        copy.as_mut_ptr()
    }

    pub fn region(t, string: Handle, start: i32, count: i32, into: *mut u16) {
        Characters::region(t, string, start, count)?.units().enumerate().for_each(|(at, unit)| into.add(at).write(unit))
    }

    pub fn utf8_region(t, string: Handle, start: i32, count: i32, into: *mut u8) {
        let text = Characters::region(t, string, start, count)?.utf8();
        if !into.is_null() {
            into.copy_from_nonoverlapping(text.as_ptr(), text.len());
            into.add(text.len()).write(0);
        }
    }
}

/// # Safety
/// `copy` came from [`chars`] or [`utf8_chars`].
pub unsafe extern "C" fn release(_: Env, _string: Unused, copy: *mut c_void) {
    // SAFETY: passed on to the caller.
    unsafe { libc::free(copy) }
}
