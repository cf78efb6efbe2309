//! The functions that optimized code calls directly. None reaches a safepoint, so addresses of objects stay good.

use vela_gc::Object;
use vela_jit::runtime::Leaf;

use crate::object::identity::are_same_objects;
use crate::routines::math;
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
        Leaf::Exp => math::exp as *const (),
        Leaf::Log => math::log as *const (),
        Leaf::Pow => math::pow as *const (),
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
    const FIRST_PIECE: usize = 512;
    const SMALLEST_PIECE: usize = 48;
    let (a, b, mut at) = (a + a_at, b + b_at, 0);
    // C compares with the widest vectors, but does not say where the difference is. So its pieces grow, and then halve.
    // SAFETY: the class library has checked both ranges.
    let are_equal = |at, size| unsafe { libc::memcmp((a + at) as _, (b + at) as _, size) == 0 };
    let mut size = bytes.min(FIRST_PIECE);
    while size >= SMALLEST_PIECE && are_equal(at, size) {
        at += size;
        size = (2 * size).min(bytes - at);
    }
    while size >= 2 * SMALLEST_PIECE {
        let half = size / 2;
        (at, size) = if are_equal(at, half) { (at + half, size - half) } else { (at, half) };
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
