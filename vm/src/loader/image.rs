//! Reads classes in place from `lib/modules`, the JDK's image.
//!
//! After a header come two tables that form a perfect hash of resource paths, then the resources' attributes, their
//! strings and their contents.

use std::fs::File;
use std::io;
use std::path::Path;

use memmap2::Mmap;

use super::zip;

const MAGIC: u32 = 0xcafe_dada;
const COMPRESSED_MAGIC: u32 = 0xcafe_fafa;
const HEADER_BYTES: usize = 28;
const COMPRESSED_HEADER_BYTES: usize = 29;
const HASH_MULTIPLIER: u32 = 0x0100_0193;

// The kinds of a resource's attributes.
const MODULE: usize = 1;
const PARENT: usize = 2;
const BASE: usize = 3;
const OFFSET: usize = 5;
const COMPRESSED_SIZE: usize = 6;
const SIZE: usize = 7;

pub struct Image {
    redirects: &'static [u8],
    offsets: &'static [u8],
    locations: &'static [u8],
    strings: &'static [u8],
    contents: &'static [u8],
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(bytes.get(4 * index..4 * index + 4)?.try_into().ok()?))
}

impl Image {
    pub fn open(path: &Path) -> io::Result<Image> {
        // SAFETY: like any VM, this one relies on the JDK not being changed in place while it runs.
        let bytes: &'static [u8] = Box::leak(Box::new(unsafe { Mmap::map(&File::open(path)?)? }));
        Self::parse(bytes).ok_or_else(|| io::Error::other("not a JDK image"))
    }

    fn parse(bytes: &'static [u8]) -> Option<Image> {
        if word(bytes, 0)? != MAGIC || word(bytes, 1)? >> 16 != 1 {
            return None;
        }
        let table_bytes = 4 * word(bytes, 4)? as usize;
        let (redirects, rest) = bytes.get(HEADER_BYTES..)?.split_at_checked(table_bytes)?;
        let (offsets, rest) = rest.split_at_checked(table_bytes)?;
        let (locations, rest) = rest.split_at_checked(word(bytes, 5)? as usize)?;
        let (strings, contents) = rest.split_at_checked(word(bytes, 6)? as usize)?;
        Some(Image { redirects, offsets, locations, strings, contents })
    }

    /// The class file of `name` in `module`. The JDK at `home` inflates it if it is compressed.
    pub fn class(&self, home: &Path, module: &[u8], name: &[u8]) -> Option<&'static [u8]> {
        let index = |seed: u32| {
            let path = [b"/", module, b"/", name, b".class"].into_iter().flatten();
            let hash = path.fold(seed, |hash, &byte| hash.wrapping_mul(HASH_MULTIPLIER) ^ u32::from(byte));
            ((hash & 0x7fff_ffff) as usize).checked_rem(self.redirects.len() / 4)
        };
        let index = match word(self.redirects, index(HASH_MULTIPLIER)?)? as i32 {
            0 => return None,
            direct @ ..0 => !direct as usize,
            seed => index(seed as u32)?,
        };
        let location = self.location(word(self.offsets, index)? as usize)?;
        let [found_module, parent, base] = [MODULE, PARENT, BASE].map(|kind| self.string(location[kind]));
        if found_module? != module || name.strip_suffix(base?)?.strip_suffix(b"/").unwrap_or_default() != parent? {
            return None;
        }
        let contents = self.contents.get(location[OFFSET]..)?;
        match location[COMPRESSED_SIZE] {
            0 => contents.get(..location[SIZE]),
            size => self.decompress(home, contents.get(..size)?, location[SIZE]),
        }
    }

    fn location(&self, offset: usize) -> Option<[usize; 32]> {
        let mut attributes = [0; 32];
        let mut rest = self.locations.get(offset..)?;
        while let (&head @ 8.., tail) = rest.split_first()? {
            let (value, tail) = tail.split_at_checked(usize::from(head & 7) + 1)?;
            attributes[usize::from(head >> 3)] = value.iter().fold(0, |value, &byte| value << 8 | usize::from(byte));
            rest = tail;
        }
        Some(attributes)
    }

    fn string(&self, offset: usize) -> Option<&'static [u8]> {
        self.strings.get(offset..)?.split(|&byte| byte == 0).next()
    }

    fn decompress(&self, home: &Path, packed: &[u8], size: usize) -> Option<&'static [u8]> {
        if word(packed, 0)? != COMPRESSED_MAGIC || self.string(word(packed, 5)? as usize)? != b"zip" {
            crate::fatal("this JDK's image is compressed by string sharing, which is not supported");
        }
        Some(zip::inflate(home, packed.get(COMPRESSED_HEADER_BYTES..)?, size)?.leak())
    }
}
