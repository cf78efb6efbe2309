//! What stands in for identity where an object has none: comparing and hashing values by their contents.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::{FxBuildHasher, FxHashSet};
use smallvec::{SmallVec, smallvec};
use vela_classfile::BasicType;
use vela_gc::Object;
use vela_gc::layout::{class, state};
use vela_jit::abi::ClassId;
use vela_jit::flat::Part;

use super::flat::bits_at;
use crate::{Class, Handle, Mutator, Thrown, Throws, vm};

/// After so many nested values, a comparison remembers the pairs that it has met, and a hash takes no more.
const MANY: usize = 64;

fn is_value(object: Object) -> bool {
    object.class_word() & class::VALUE != 0
}

fn class_of(object: Object) -> &'static Class {
    Class::from_id(ClassId(object.class_word()))
}

fn parts(value: Object) -> &'static [Part] {
    &class_of(value).value.as_ref().expect("a value").ty.parts
}

fn bits(value: Object, part: &Part) -> u64 {
    bits_at(value.address() + part.offset as usize, part.ty)
}

fn reference(value: Object, part: &Part) -> Option<Object> {
    // SAFETY: the part is a reference, and callers reach no safepoint.
    unsafe { vm().heap.access().load(value.address() + part.offset as usize, Relaxed) }
}

/// Java's `==`. It takes no stack, reaches no safepoint, and ends even if values refer to themselves.
pub fn are_same_objects(a: Option<Object>, b: Option<Object>) -> bool {
    let (mut work, mut met, mut count): (SmallVec<[_; 8]>, _, _) = (smallvec![(a, b)], FxHashSet::default(), 0);
    while let Some(pair) = work.pop() {
        let (a, b) = match pair {
            (a, b) if a == b => continue,
            (Some(a), Some(b)) if is_value(a) && a.class_word() == b.class_word() => (a, b),
            _ => return false,
        };
        count += 1;
        if count > MANY && !met.insert((a, b)) {
            continue;
        }
        for part in parts(a) {
            if part.ty == BasicType::Reference {
                work.push((reference(a, part), reference(b, part)));
            } else if bits(a, part) != bits(b, part) {
                return false;
            }
        }
    }
    true
}

pub fn are_same(t: &Mutator, a: Option<Handle>, b: Option<Handle>) -> bool {
    are_same_objects(a.map(|a| a.object(t)), b.map(|b| b.object(t)))
}

/// The identity hash of a value, which is never 0.
pub(super) fn content_hash(t: &Mutator, value: Object) -> u32 {
    let (mut work, mut hash): (SmallVec<[Object; 8]>, u64) = (smallvec![value], 0);
    let mut mix = |word: u64| hash = (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    for _ in 0..MANY {
        let Some(value) = work.pop() else { break };
        mix(FxBuildHasher.hash_one(class_of(value).name.0));
        for part in parts(value) {
            match (part.ty == BasicType::Reference).then(|| reference(value, part)) {
                None => mix(bits(value, part)),
                Some(Some(nested)) if is_value(nested) => work.push(nested),
                Some(object) => mix(object.map_or(0, |object| t.handle(object).identity_hash(t).into())),
            }
        }
    }
    ((hash >> (32 + state::HASH_SHIFT)) as u32).max(1)
}

impl Handle<'_> {
    #[inline]
    pub fn is_value(self, t: &Mutator) -> bool {
        is_value(self.object(t))
    }

    /// Throws if the object is a value, and so can have no weak reference.
    pub fn require_identity(self, t: &Mutator) -> Throws<()> {
        let message = || format!("{} is not an identity class", self.class(t));
        if self.is_value(t) { Err(t.raise(IDENTITY_EXCEPTION, Some(&message()))) } else { Ok(()) }
    }
}

pub(crate) const IDENTITY_EXCEPTION: &str = "java/lang/IdentityException";

impl Mutator {
    #[cold]
    pub fn raise_locked_value(&self, class: &Class) -> Thrown {
        self.raise(IDENTITY_EXCEPTION, Some(&format!("Cannot synchronize on an instance of value class {class}")))
    }
}

/// The class file of `IdentityException`, for the libraries that lack it.
pub(crate) fn identity_exception_file() -> Vec<u8> {
    use vela_classfile::access::{PUBLIC, SUPER};
    use vela_classfile::bytecode::op::{ALOAD, INVOKESPECIAL, RETURN};
    let words = |words: &[u16]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<u8>>();
    let texts = [IDENTITY_EXCEPTION, "java/lang/RuntimeException", "<init>", "(Ljava/lang/String;)V", "Code"];
    let mut file = words(&[0xcafe, 0xbabe, 0, 52, 10]);
    file.extend(texts.iter().flat_map(|text| [&[1], &words(&[text.len() as u16])[..], text.as_bytes()].concat()));
    // Constants 6 to 9: the two classes, the constructor's name and type, and the superclass's constructor.
    file.extend([7, 0, 1, 7, 0, 2, 12, 0, 3, 0, 4, 10, 0, 7, 0, 8]);
    let code = [ALOAD, 0, ALOAD, 1, INVOKESPECIAL, 0, 9, RETURN];
    file.extend(words(&[PUBLIC | SUPER, 6, 7, 0, 0]));
    // One method with one attribute, for two slots of stack and of locals.
    file.extend(words(&[1, PUBLIC, 3, 4, 1, 5, 0, 12 + code.len() as u16, 2, 2, 0, code.len() as u16]));
    file.extend(code);
    file.extend(words(&[0, 0, 0]));
    file
}
