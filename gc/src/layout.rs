//! Where things lie in an object. Generated code and the runtime both use these constants.

/// The class word: 32 bits, the address of the class's [`Shape`](crate::Shape).
pub const CLASS_OFFSET: i32 = 0;
/// The state word: 32 bits of lock, age and hash.
pub const STATE_OFFSET: i32 = 4;
/// The first field of an instance.
pub const HEADER_BYTES: i32 = 8;
/// An array's 32-bit length. Read as 64 bits it is the same, but negative if the array is [flat](class::FLAT), so that
/// one comparison can check both an index and the layout.
pub const LENGTH_OFFSET: i32 = 8;
/// An array's first element.
pub const ELEMENTS_OFFSET: i32 = 16;
/// The alignment of every object's address and size.
pub const OBJECT_ALIGNMENT: usize = 8;

/// Arrays of at least this size are placed with their elements on a cache line, so that vector accesses never straddle
/// two. It is a matter of speed alone: generated code does well to leave them to the runtime, but need not.
pub const ALIGNED_ARRAY_BYTES: usize = 1024;
pub const CACHE_LINE: usize = 64;
/// An allocation buffer is zeroed in pieces of this size, which are still in the nearest caches when they are filled.
/// Generated code prefetches this far beyond each new object, so that zeroing the next piece does not wait for memory.
pub const ZEROED_AHEAD: usize = 16 * 1024;

/// Bits of the class word. A class's metadata is placed so that its address has them. The lowest three are the
/// collectors'.
pub mod class {
    /// An array whose elements are not plain references, though its type says that they are.
    pub const FLAT: u32 = 8;
    /// An object without identity.
    pub const VALUE: u32 = 16;
}

/// Bits of the state word.
pub mod state {
    pub const LOCKED: u32 = 1;
    pub const CONTENDED: u32 = 2;
    pub const AGE_SHIFT: u32 = 2;
    pub const AGE_MASK: u32 = 7 << AGE_SHIFT;
    /// The identity hash fills the bits from here up; 0 means that there is none yet.
    pub const HASH_SHIFT: u32 = 5;
}

/// The size of an array, with its header and padding.
#[inline]
pub const fn array_bytes(length: usize, element_shift: u8) -> usize {
    (ELEMENTS_OFFSET as usize + (length << element_shift)).next_multiple_of(OBJECT_ALIGNMENT)
}

/// The first address from `top` up at which an object of `bytes` is best placed.
#[inline]
pub(crate) const fn placement(top: usize, bytes: usize) -> usize {
    const ELEMENTS: usize = ELEMENTS_OFFSET as usize;
    if bytes < ALIGNED_ARRAY_BYTES { top } else { (top + ELEMENTS).next_multiple_of(CACHE_LINE) - ELEMENTS }
}
