//! The functions that optimized code calls directly. None reaches a safepoint, so addresses of objects stay good.

use vela_gc::Object;
use vela_jit::runtime::Leaf;

use crate::object::identity::are_same_objects;
use crate::vm;

pub(super) fn address(leaf: Leaf) -> usize {
    let function = match leaf {
        Leaf::CopyPrimitives { scale: 0 } => copy_primitives::<1> as *const (),
        Leaf::CopyPrimitives { scale: 1 } => copy_primitives::<2> as *const (),
        Leaf::CopyPrimitives { scale: 2 } => copy_primitives::<4> as *const (),
        Leaf::CopyPrimitives { .. } => copy_primitives::<8> as *const (),
        Leaf::CopyReferences => copy_references as *const (),
        Leaf::Mismatch => mismatch as *const (),
        Leaf::AreSame => are_same as *const (),
        Leaf::FloatRemainder => float_remainder as *const (),
        Leaf::DoubleRemainder => double_remainder as *const (),
    };
    function as usize
}

unsafe extern "C" fn copy_primitives<const WIDTH: usize>(
    from: usize,
    at: usize,
    to: usize,
    to_at: usize,
    bytes: usize,
) {
    // SAFETY: the caller has checked both ranges.
    unsafe { vela_gc::access::copy_elements(from + at, to + to_at, bytes, WIDTH) }
}

unsafe extern "C" fn copy_references(from: usize, at: usize, to: usize, to_at: usize, bytes: usize) {
    let access = vm().heap.access();
    // SAFETY: the caller has checked both ranges, and that the target may hold the elements.
    unsafe { access.copy(from + at, to + to_at, bytes >> access.encoding().element_shift()) }
}

unsafe extern "C" fn mismatch(a: usize, a_at: usize, b: usize, b_at: usize, bytes: usize) -> i64 {
    let (a, b, mut at) = (a + a_at, b + b_at, 0);
    // SAFETY: the class library has checked both ranges.
    while at + 64 <= bytes && unsafe { ((a + at) as *const [u8; 32]).read() == ((b + at) as *const [u8; 32]).read() } {
        at += 32;
    }
    while at + 8 <= bytes {
        // SAFETY: the class library has checked both ranges.
        let difference =
            unsafe { ((a + at) as *const u64).read_unaligned() ^ ((b + at) as *const u64).read_unaligned() };
        if difference != 0 {
            return at as i64 + i64::from(difference.trailing_zeros() / 8);
        }
        at += 8;
    }
    // SAFETY: as above.
    let differs = |at: &usize| unsafe { ((a + at) as *const u8).read() != ((b + at) as *const u8).read() };
    (at..bytes).find(differs).map_or(-1, |at| at as i64)
}

unsafe extern "C" fn are_same(a: usize, b: usize) -> u32 {
    // SAFETY: the caller passes references.
    unsafe { are_same_objects(Object::from_address(a), Object::from_address(b)) }.into()
}

extern "C" fn float_remainder(a: f32, b: f32) -> f32 {
    a % b
}

extern "C" fn double_remainder(a: f64, b: f64) -> f64 {
    a % b
}
