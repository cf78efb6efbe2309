//! Barriers, each written once over the few operations of a [`Machine`].
//!
//! [`Direct`] performs the operations for the runtime; the compilers implement the trait to emit them. Whoever
//! stores a reference calls [`Barriers::before_store`], stores, and calls [`Barriers::after_store`], with no safepoint
//! in between. Every object is born young, so a store needs no barrier if no safepoint lies between it and the
//! object's allocation.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// One card covers `1 << CARD_SHIFT` bytes of heap.
pub const CARD_SHIFT: u8 = 9;
/// A card that may hold a reference to a young object. It is zero because AArch64 has a register for that.
pub const DIRTY: u8 = 0;

/// How references are held in fields and elements. Null is 0 in both.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Encoding {
    /// 32 bits: the address shifted right by `shift`, which is 0 or 3.
    Compressed { shift: u8 },
    /// 64 bits: the address.
    Wide,
}

impl Encoding {
    /// The logarithm of a reference's size in the heap.
    #[inline]
    pub const fn element_shift(self) -> u8 {
        match self {
            Encoding::Compressed { .. } => 2,
            Encoding::Wide => 3,
        }
    }

    /// A reference's size in the heap.
    #[inline]
    pub const fn bytes(self) -> usize {
        1 << self.element_shift()
    }
}

/// What a barrier may do. No operation changes its operands.
pub trait Machine {
    /// A 64-bit value: a number for [`Direct`], a register or a node for a compiler.
    type Word: Copy;

    /// `value >> bits`, unsigned, in a temporary. A store barrier takes one temporary, a range barrier two.
    fn shift_right(&mut self, value: Self::Word, bits: u8) -> Self::Word;

    /// Stores `byte` at `base + index`. `base` is nearly always 0, but may be any 64-bit value.
    fn store_byte(&mut self, base: usize, index: Self::Word, byte: u8);

    /// Stores `byte` from `base + first` to `base + last` inclusive. `first <= last`; both are temporaries, which the
    /// machine may use up.
    fn fill_bytes(&mut self, base: usize, first: Self::Word, last: Self::Word, byte: u8);
}

/// Whether a load keeps its result alive by itself, or reads the referent of a `java.lang.ref.Reference`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Load {
    Strong,
    Referent,
}

/// What a collector needs done around accesses.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum BarrierSet {
    /// Nothing.
    None,
    /// The byte at `base + (slot >> CARD_SHIFT)` is dirtied after a store to `slot`.
    CardTable { base: usize },
}

/// All that code must know to reach references in one heap.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Barriers {
    pub encoding: Encoding,
    pub set: BarrierSet,
}

impl Barriers {
    /// Whether stores have any barrier, and so whether the slot's address is worth computing.
    #[inline]
    pub const fn watches_stores(&self) -> bool {
        !matches!(self.set, BarrierSet::None)
    }

    /// Whether [`Barriers::before_store`] does anything.
    #[inline]
    pub const fn acts_before_stores(&self) -> bool {
        match self.set {
            BarrierSet::None | BarrierSet::CardTable { .. } => false,
        }
    }

    /// Whether a store of null may go without barriers.
    #[inline]
    pub const fn ignores_null_stores(&self) -> bool {
        match self.set {
            BarrierSet::None | BarrierSet::CardTable { .. } => true,
        }
    }

    /// Runs on every decoded reference that was loaded from the heap, and gives the one to use.
    #[inline]
    pub fn after_load<M: Machine>(&self, _machine: &mut M, value: M::Word, _load: Load) -> M::Word {
        match self.set {
            BarrierSet::None | BarrierSet::CardTable { .. } => value,
        }
    }

    /// Runs before the reference at the address `slot` is overwritten.
    #[inline]
    pub fn before_store<M: Machine>(&self, _machine: &mut M, _slot: M::Word) {
        match self.set {
            BarrierSet::None | BarrierSet::CardTable { .. } => {}
        }
    }

    /// Runs after `value` was stored at the address `slot`.
    #[inline]
    pub fn after_store<M: Machine>(&self, machine: &mut M, slot: M::Word, _value: M::Word) {
        match self.set {
            BarrierSet::None => {}
            BarrierSet::CardTable { base } => {
                let card = machine.shift_right(slot, CARD_SHIFT);
                machine.store_byte(base, card, DIRTY);
            }
        }
    }

    /// Stands for [`Barriers::before_store`] on every slot from `first` to `last` inclusive.
    #[inline]
    pub fn before_range<M: Machine>(&self, _machine: &mut M, _first: M::Word, _last: M::Word) {
        match self.set {
            BarrierSet::None | BarrierSet::CardTable { .. } => {}
        }
    }

    /// Stands for [`Barriers::after_store`] on every slot from `first` to `last` inclusive. It may cover slots of the
    /// object that were not stored to, and may come before the stores if no safepoint lies between.
    #[inline]
    pub fn after_range<M: Machine>(&self, machine: &mut M, first: M::Word, last: M::Word) {
        match self.set {
            BarrierSet::None => {}
            BarrierSet::CardTable { base } => {
                let first = machine.shift_right(first, CARD_SHIFT);
                let last = machine.shift_right(last, CARD_SHIFT);
                machine.fill_bytes(base, first, last, DIRTY);
            }
        }
    }
}

/// Performs barriers at once. It is private to the crate because it trusts the addresses it is given.
pub(crate) struct Direct;

impl Machine for Direct {
    type Word = usize;

    #[inline]
    fn shift_right(&mut self, value: usize, bits: u8) -> usize {
        value >> bits
    }

    #[inline]
    fn store_byte(&mut self, base: usize, index: usize, byte: u8) {
        // SAFETY: barriers index their own tables, by slots of the heap. Collectors read them only after a safepoint.
        unsafe { AtomicU8::from_ptr(base.wrapping_add(index) as *mut u8) }.store(byte, Relaxed);
    }

    #[inline]
    fn fill_bytes(&mut self, base: usize, first: usize, last: usize, byte: u8) {
        (first..last + 1).for_each(|index| self.store_byte(base, index, byte));
    }
}
