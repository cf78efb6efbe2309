//! Methods of the class library that run as Rust, in every tier: checksums, digests, ciphers, Base64, large products
//! and elementary functions. Processors have instructions for these, or wider words, that Java cannot name.
//!
//! A routine reaches no safepoint. It gives `None`, before it has had any effect, to leave the call to the method's own
//! code, as it does wherever that would throw.

mod base64;
mod big_integer;
mod ciphers;
pub(crate) mod math;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use vela_gc::Object;
use vela_jit::abi::ClassId;

use crate::{Class, Method, vm};

/// A word for each argument, the receiver first.
#[derive(Clone, Copy)]
struct Arguments(*const u64);

impl Arguments {
    fn word(self, index: usize) -> u64 {
        // SAFETY: a routine asks only for what its descriptor has.
        unsafe { self.0.add(index).read() }
    }

    /// An int that is not negative.
    fn size(self, index: usize) -> Option<usize> {
        usize::try_from(self.word(index) as i32).ok()
    }

    fn double(self, index: usize) -> f64 {
        f64::from_bits(self.word(index))
    }

    fn object(self, index: usize) -> Option<Object> {
        // SAFETY: the argument is a reference.
        unsafe { Object::from_address(self.word(index) as usize) }
    }

    /// `count` elements of the array at `index`, from the offset that follows it.
    fn range<'a, T>(self, index: usize, count: usize) -> Option<&'a mut [T]> {
        elements(self.object(index)?).get_mut(self.size(index + 1)?..)?.get_mut(..count)
    }
}

/// The elements of an array of such primitives. No two views of one array may be in use at once, unless both are read.
fn elements<'a, T>(array: Object) -> &'a mut [T] {
    // SAFETY: the descriptor gives the type, and the array cannot move.
    unsafe { std::slice::from_raw_parts_mut(array.elements() as *mut T, array.length() as usize) }
}

fn class_of(object: Object) -> &'static Class {
    Class::from_id(ClassId(object.class_word()))
}

/// A field of the one class that declares it.
struct Member(&'static str, OnceLock<Option<u32>>);

impl Member {
    const fn new(name: &'static str) -> Member {
        Member(name, OnceLock::new())
    }

    fn address(&self, object: Object) -> Option<usize> {
        let offset = self.1.get_or_init(|| class_of(object).field_named(self.0).map(|field| field.offset));
        Some(object.address() + (*offset)? as usize)
    }

    fn object(&self, holder: Object) -> Option<Object> {
        // SAFETY: the field is a reference.
        unsafe { vm().heap.access().load(self.address(holder)?, Relaxed) }
    }
}

/// `implCompress0` of a digest with that state and size of block.
macro_rules! digest {
    ($compress:path, $bytes:literal) => {
        |a| {
            static STATE: Member = Member::new("state");
            let block = &*a.range::<u8>(1, $bytes)?;
            $compress(elements(STATE.object(a.object(0)?)?).try_into().ok()?, std::slice::from_ref(block.into()));
            Some(0)
        }
    };
}

fn crc32(start: u64, bytes: &[u8]) -> Option<u64> {
    let mut hasher = crc32fast::Hasher::new_with_initial(start as u32);
    hasher.update(bytes);
    Some(hasher.finalize().into())
}

fn adler32(start: u64, bytes: &[u8]) -> Option<u64> {
    let mut hasher = simd_adler32::Adler32::from_checksum(start as u32);
    hasher.write(bytes);
    Some(hasher.finish().into())
}

/// `StringLatin1.indexOf`, for which a searcher is worth building only over a long text.
fn index_of(a: Arguments) -> Option<u64> {
    const LONG: usize = 256;
    let start = a.size(4)?;
    let (text, sought) =
        (elements::<u8>(a.object(0)?).get(start..a.size(1)?)?, elements::<u8>(a.object(2)?).get(..a.size(3)?)?);
    let found = match *sought {
        [] => return None,
        [first, ..] if text.len() < LONG => memchr::memchr_iter(first, text).find(|&at| text[at..].starts_with(sought)),
        _ => memchr::memmem::find(text, sought),
    };
    Some(found.map_or(u64::MAX, |at| (start + at) as u64))
}

/// The function for a method's entry, if it has one. It puts any result in the first word, and says whether it has run.
pub(crate) fn find(method: &Method) -> Option<usize> {
    macro_rules! routines {
        ($($class:literal { $($name:literal $descriptor:literal => $body:expr,)* })*) => {
            match method.holder().name.0 {
                $($class => match (method.name().0, method.descriptor().0) {
                    $(($name, $descriptor) => {
                        extern "C" fn run(words: &mut u64) -> bool {
                            let body: fn(Arguments) -> Option<u64> = $body;
                            body(Arguments(words)).map(|result| *words = result).is_some()
                        }
                        Some(run as *const () as usize)
                    })*
                    _ => None,
                },)*
                _ => None,
            }
        };
    }
    let routine = routines! {
        b"java/lang/Math" {
            b"exp" b"(D)D" => |a| Some(math::exp(a.double(0)).to_bits()),
            b"log" b"(D)D" => |a| Some(math::log(a.double(0)).to_bits()),
            b"pow" b"(DD)D" => |a| Some(math::pow(a.double(0), a.double(1)).to_bits()),
        }
        b"java/lang/StringLatin1" {
            b"indexOf" b"([BI[BII)I" => index_of,
        }
        b"java/util/Base64$Encoder" {
            b"encodeBlock" b"([BII[BIZ)V" => base64::encode,
        }
        b"java/util/Base64$Decoder" {
            b"decodeBlock" b"([BII[BIZZ)I" => base64::decode,
        }
        b"java/util/zip/CRC32" {
            b"updateBytes0" b"(I[BII)I" => |a| crc32(a.word(0), a.range(1, a.size(3)?)?),
        }
        b"java/util/zip/CRC32C" {
            b"updateBytes" b"(I[BII)I" => |a| {
                let bytes = a.range(1, a.size(3)?.checked_sub(a.size(2)?)?)?;
                Some((!crc32c::crc32c_append(!a.word(0) as u32, bytes)).into())
            },
        }
        b"java/util/zip/Adler32" {
            b"updateBytes" b"(I[BII)I" => |a| adler32(a.word(0), a.range(1, a.size(3)?)?),
        }
        b"sun/security/provider/SHA" {
            b"implCompress0" b"([BI)V" => digest!(sha1::compress, 64),
        }
        b"sun/security/provider/SHA2" {
            b"implCompress0" b"([BI)V" => digest!(sha2::compress256, 64),
        }
        b"sun/security/provider/SHA5" {
            b"implCompress0" b"([BI)V" => digest!(sha2::compress512, 128),
        }
        b"com/sun/crypto/provider/CounterMode" {
            b"implCrypt" b"([BII[BI)I" => ciphers::count,
        }
        b"com/sun/crypto/provider/CipherBlockChaining" {
            b"implEncrypt" b"([BII[BI)I" => ciphers::chain::<true>,
            b"implDecrypt" b"([BII[BI)I" => ciphers::chain::<false>,
        }
        b"com/sun/crypto/provider/GHASH" {
            b"processBlocks" b"([BII[J[J)V" => ciphers::ghash,
        }
        b"java/math/BigInteger" {
            b"implMultiplyToLen" b"([II[II[I)[I" => |a| big_integer::multiply(a, [0, 2], 4),
            b"implSquareToLen" b"([II[II)[I" => |a| big_integer::multiply(a, [0, 0], 2),
            b"implMontgomeryMultiply" b"([I[I[IIJ[I)[I" => |a| big_integer::montgomery(a, 1),
            b"implMontgomerySquare" b"([I[IIJ[I)[I" => |a| big_integer::montgomery(a, 0),
        }
    };
    routine.filter(|_| method.holder().loader.is_boot())
}
