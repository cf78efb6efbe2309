//! The one door to references in the heap: every operation here decodes, encodes and runs the barriers.
//!
//! A `slot` is the address of a reference field or element. Orderings are the caller's, and so are their partners.

use std::sync::atomic::Ordering::{self, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use crate::barrier::{Barriers, Direct, Encoding, Load};
use crate::host::ReferenceLayout;
use crate::layout::HEADER_BYTES;
use crate::object::Object;
use crate::plan::scan::Slots;

/// Reference operations for one heap.
///
/// # Safety
/// Every method requires that its slots be reference slots of live objects in that heap, and that no collection run
/// meanwhile.
#[derive(Clone, Copy, Debug)]
pub struct Access(pub(crate) Barriers);

/// Evaluates `$body` with the slot as an atomic of the right width, and conversions to and from addresses.
macro_rules! with_slot {
    ($access:expr, $slot:expr, |$atomic:ident, $encode:ident, $decode:ident| $body:expr) => {
        match $access.0.encoding {
            Encoding::Compressed { shift } => {
                // SAFETY: the caller promises a reference slot, which is aligned.
                let $atomic = unsafe { AtomicU32::from_ptr($slot as *mut u32) };
                let $encode = |object: Option<Object>| (Object::address_of(object) >> shift) as u32;
                let $decode = |bits: u32| (bits as usize) << shift;
                $body
            }
            Encoding::Wide => {
                // SAFETY: as above.
                let $atomic = unsafe { AtomicUsize::from_ptr($slot as *mut usize) };
                let ($encode, $decode) = (Object::address_of, |bits: usize| bits);
                $body
            }
        }
    };
}

#[allow(clippy::missing_safety_doc, reason = "the type states the contract once")]
impl Access {
    #[inline]
    pub const fn encoding(self) -> Encoding {
        self.0.encoding
    }

    /// The slot of an element of an array of references.
    #[inline]
    pub const fn element(self, array: Object, index: usize) -> usize {
        array.elements() + (index << self.0.encoding.element_shift())
    }

    /// Loads from any slot, the referent of a `java.lang.ref.Reference` included.
    #[inline]
    pub unsafe fn load(self, slot: usize, order: Ordering) -> Option<Object> {
        self.loading(slot, Load::Referent, || {
            with_slot!(self, slot, |atomic, _encode, decode| decode(atomic.load(order)))
        })
    }

    /// Loads a referent only to compare it, which does not keep it alive.
    #[inline]
    pub unsafe fn peek(self, slot: usize) -> Option<Object> {
        self.loading(slot, Load::Strong, || {
            with_slot!(self, slot, |atomic, _encode, decode| decode(atomic.load(Relaxed)))
        })
    }

    #[inline]
    pub unsafe fn store(self, slot: usize, value: Option<Object>, order: Ordering) {
        self.storing(slot, value, || {
            with_slot!(self, slot, |atomic, encode, _decode| atomic.store(encode(value), order))
        })
    }

    #[inline]
    pub unsafe fn swap(self, slot: usize, value: Option<Object>, order: Ordering) -> Option<Object> {
        let swap = || with_slot!(self, slot, |atomic, encode, decode| decode(atomic.swap(encode(value), order)));
        self.loading(slot, Load::Strong, || self.storing(slot, value, swap))
    }

    /// Stores `value` if the slot holds `expected`, and returns what it held. Sequentially consistent.
    #[inline]
    pub unsafe fn compare_exchange(
        self,
        slot: usize,
        expected: Option<Object>,
        value: Option<Object>,
    ) -> Option<Object> {
        let exchange = || {
            with_slot!(self, slot, |atomic, encode, decode| {
                let (Ok(bits) | Err(bits)) =
                    atomic.compare_exchange(encode(expected), encode(value), Ordering::SeqCst, Ordering::SeqCst);
                decode(bits)
            })
        };
        self.loading(slot, Load::Strong, || self.storing(slot, value, exchange))
    }

    /// Copies `count` references from the slots at `from` to those at `to`. The ranges may overlap.
    #[inline]
    pub unsafe fn copy(self, from: usize, to: usize, count: usize) {
        if count == 0 {
            return;
        }
        let width = self.0.encoding.bytes();
        let last = (count - 1) * width;
        self.0.before_loads(&mut self.machine(), from, from + last);
        self.0.before_stores(&mut self.machine(), to, to + last);
        // SAFETY: the caller promises `count` slots at both addresses.
        unsafe { copy_elements(from, to, count * width, width) };
    }

    /// Makes a copy of `source`, unlocked and without its hash, in `source.size()` bytes fresh from the allocator.
    pub unsafe fn clone_into(self, source: Object, memory: usize) -> Object {
        const BODY: usize = HEADER_BYTES as usize;
        if self.0.watches_loads(Load::Strong) {
            let slots = Slots { encoding: self.0.encoding, layout: ReferenceLayout::default() };
            slots.each(source, |slot| self.0.before_load(&mut self.machine(), slot, Load::Strong));
        }
        // SAFETY: both objects have the same size. The copy is new, so stores to it need no barrier.
        unsafe {
            copy_elements(source.address() + BODY, memory + BODY, source.size() - BODY, 8);
            Object::initialize(memory, source.class_word())
        }
    }

    #[inline]
    fn machine(self) -> Direct {
        Direct(self.0.set.watcher)
    }

    #[inline]
    fn storing<T>(self, slot: usize, value: Option<Object>, store: impl FnOnce() -> T) -> T {
        self.0.before_store(&mut self.machine(), slot);
        let result = store();
        if let Some(value) = value {
            self.0.after_store(&mut self.machine(), slot, Some(value.address()));
        }
        result
    }

    #[inline]
    fn loading(self, slot: usize, load: Load, read: impl FnOnce() -> usize) -> Option<Object> {
        self.0.before_load(&mut self.machine(), slot, load);
        // SAFETY: a reference slot holds null or an object.
        unsafe { Object::from_address(read()) }
    }
}

/// Copies `bytes` between ranges that may overlap, never tearing an element of `width` bytes. It runs no barrier.
///
/// # Safety
/// Both ranges are valid, and they and `bytes` are aligned to `width`, which is 1, 2, 4 or 8.
#[inline]
pub unsafe fn copy_elements(from: usize, to: usize, bytes: usize, width: usize) {
    // SAFETY: passed on to the caller. `memmove` may copy single bytes, so it serves only for those.
    unsafe {
        match width {
            1 => std::ptr::copy(from as *const u8, to as *mut u8, bytes),
            2 => copy_units::<u16>(from, to, bytes),
            4 => copy_units::<u32>(from, to, bytes),
            _ => copy_units::<u64>(from, to, bytes),
        }
    }
}

#[cfg(target_arch = "x86_64")]
type Vector = std::arch::x86_64::__m128i;
#[cfg(target_arch = "aarch64")]
type Vector = std::arch::aarch64::uint64x2_t;

/// Copies by vectors, which both CPUs access without tearing their aligned elements, and the rest by `T`.
unsafe fn copy_units<T>(from: usize, to: usize, bytes: usize) {
    #[repr(C, packed)]
    struct Unaligned<U>(U);
    // Volatile, so that the loops stay loops of whole elements.
    unsafe fn unit<U>(from: usize, to: usize, offset: usize) {
        // SAFETY: the caller keeps `offset` inside both ranges.
        unsafe { ((to + offset) as *mut U).write_volatile(((from + offset) as *const U).read_volatile()) }
    }
    unsafe fn vector(from: usize, to: usize, offset: usize) {
        // SAFETY: as above. The barrier keeps the compiler from turning the loop into a call of `memmove`.
        unsafe {
            let value = ((from + offset) as *const Unaligned<Vector>).read();
            ((to + offset) as *mut Unaligned<Vector>).write(value);
            std::arch::asm!("", options(nostack, preserves_flags));
        }
    }
    let (step, width) = (size_of::<Vector>(), size_of::<T>());
    let (vectors, units) = (bytes / step, bytes % step / width);
    // SAFETY: every offset is below `bytes`; the direction reads each byte before it is overwritten.
    unsafe {
        if to.wrapping_sub(from) >= bytes {
            (0..vectors).for_each(|i| vector(from, to, i * step));
            (0..units).for_each(|i| unit::<T>(from, to, vectors * step + i * width));
        } else {
            (0..units).rev().for_each(|i| unit::<T>(from, to, vectors * step + i * width));
            (0..vectors).rev().for_each(|i| vector(from, to, i * step));
        }
    }
}
