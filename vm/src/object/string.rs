//! Making, reading and interning `java.lang.String`s.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use vela_classfile::{BasicType, mutf8};

use crate::{Handle, Mutator, Root, Throws, library};

const LATIN1: u8 = 0;
const UTF16: u8 = 1;

/// Weak roots, with the hashes of their strings' bytes.
static INTERNED: Mutex<HashTable<(u64, Root)>> = Mutex::new(HashTable::new());

impl Mutator {
    pub fn new_string(&self, text: &str) -> Throws<Handle<'_>> {
        if text.is_ascii() {
            return self.encoded_string(text.as_bytes(), LATIN1);
        }
        self.new_string_utf16(&text.encode_utf16().collect::<Vec<_>>())
    }

    /// A string from modified UTF-8.
    pub fn new_string_utf8(&self, text: &[u8]) -> Throws<Handle<'_>> {
        if text.is_ascii() {
            return self.encoded_string(text, LATIN1);
        }
        self.new_string_utf16(&mutf8::decode(text).collect::<Vec<_>>())
    }

    pub fn new_string_utf16(&self, units: &[u16]) -> Throws<Handle<'_>> {
        match units.iter().map(|&unit| u8::try_from(unit)).collect::<Result<Vec<_>, _>>() {
            Ok(bytes) => self.encoded_string(&bytes, LATIN1),
            Err(_) => self.encoded_string(&units.iter().flat_map(|unit| unit.to_ne_bytes()).collect::<Vec<_>>(), UTF16),
        }
    }

    fn encoded_string(&self, bytes: &[u8], coder: u8) -> Throws<Handle<'_>> {
        let layout = &library().string;
        let (value, string) = (self.new_primitive_array(BasicType::Byte, bytes)?, self.new_blank(layout.class)?);
        string.set(self, layout.coder, coder);
        string.set_reference(self, layout.value, value);
        Ok(string)
    }

    /// The interned string for modified UTF-8 text.
    pub fn interned(&self, text: impl AsRef<[u8]>) -> Throws<Handle<'_>> {
        Ok(self.intern(self.new_string_utf8(text.as_ref())?))
    }

    /// The interned string that equals `string`, or else the hash under which to enter that.
    fn find_interned(&self, table: &HashTable<(u64, Root)>, string: Handle) -> Result<Handle<'_>, u64> {
        // SAFETY: no safepoint comes while the bytes are in use.
        let contents = unsafe { string.borrow_bytes(self) };
        let hash = FxBuildHasher.hash_one(contents);
        let same = |&(other, root): &(u64, Root)| {
            // SAFETY: as above.
            other == hash && root.get(self).is_some_and(|interned| unsafe { interned.borrow_bytes(self) } == contents)
        };
        table.find(hash, same).and_then(|(_, root)| root.get(self)).ok_or(hash)
    }

    pub(crate) fn is_interned(&self, string: Handle) -> bool {
        self.find_interned(&INTERNED.lock(), string).is_ok_and(|interned| interned.is_same(self, string))
    }

    /// `String.intern`.
    pub fn intern(&self, string: Handle) -> Handle<'_> {
        let mut table = INTERNED.lock();
        let hash = match self.find_interned(&table, string) {
            Ok(interned) => return interned,
            Err(hash) => hash,
        };
        if table.len() == table.capacity() {
            table.retain(|(_, root)| {
                let alive = root.object(self).is_some();
                if !alive {
                    root.free(self);
                }
                alive
            });
            let room = table.len();
            table.reserve(room, |&(hash, _)| hash);
        }
        table.insert_unique(hash, (hash, Root::weak(self, Some(string))), |&(hash, _)| hash);
        self.handle(string.object(self))
    }
}

impl Handle<'_> {
    /// A string's `byte[]`, and whether it holds UTF-16 rather than Latin-1.
    pub fn string_value<'t>(self, t: &'t Mutator) -> (Handle<'t>, bool) {
        let layout = &library().string;
        (self.reference(t, layout.value).expect("a constructed string"), self.get::<u8>(t, layout.coder) == UTF16)
    }

    /// # Safety
    /// The bytes move at a safepoint.
    unsafe fn borrow_bytes<'a>(self, t: &Mutator) -> (&'a [u8], bool) {
        t.scope(|t| {
            let (value, wide) = self.string_value(t);
            // SAFETY: it is an array of so many bytes, which do not change.
            (unsafe { std::slice::from_raw_parts(value.object(t).elements() as *const u8, value.length(t)) }, wide)
        })
    }

    fn string_bytes(self, t: &Mutator) -> (Vec<u8>, bool) {
        // SAFETY: they are copied at once.
        let (bytes, wide) = unsafe { self.borrow_bytes(t) };
        (bytes.to_vec(), wide)
    }

    pub fn string_length(self, t: &Mutator) -> usize {
        t.scope(|t| {
            let (value, wide) = self.string_value(t);
            value.length(t) >> u8::from(wide)
        })
    }

    pub fn to_utf16(self, t: &Mutator) -> Vec<u16> {
        match self.string_bytes(t) {
            (bytes, false) => bytes.into_iter().map(u16::from).collect(),
            (bytes, true) => bytes.chunks_exact(2).map(|pair| u16::from_ne_bytes([pair[0], pair[1]])).collect(),
        }
    }

    /// A string as modified UTF-8.
    pub fn to_utf8(self, t: &Mutator) -> Vec<u8> {
        match self.string_bytes(t) {
            (bytes, false) if bytes.iter().all(|byte| (1..0x80).contains(byte)) => bytes,
            _ => mutf8::encode(self.to_utf16(t)),
        }
    }

    /// A class or package name with slashes for dots.
    pub fn to_internal_name(self, t: &Mutator) -> Vec<u8> {
        self.to_utf8(t).into_iter().map(|byte| if byte == b'.' { b'/' } else { byte }).collect()
    }

    pub fn to_text(self, t: &Mutator) -> String {
        String::from_utf16_lossy(&self.to_utf16(t))
    }
}
