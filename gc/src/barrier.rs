//! Barriers, each written once over the few operations of a [`Machine`].
//!
//! [`Direct`] performs the operations for the runtime; the compilers implement the trait to emit them. No safepoint
//! lies between a barrier and its access. A reference has the same form in the heap under every collector, so the
//! access itself is always a plain one.
//!
//! An object that was allocated since the last safepoint is young, is in no snapshot, and refers to nothing that is
//! about to move. Accesses to it need no barrier.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

pub use crate::space::REGION_SHIFT;
use crate::watch::Watch;

/// One card covers `1 << CARD_SHIFT` bytes of heap.
pub const CARD_SHIFT: u8 = 9;
/// A card that may hold a reference to a young object. It is zero, which is quickest to test for and to store.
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

/// What a concurrent collector wants done with a slot before it is accessed, during one of its phases.
///
/// A hook is armed and disarmed only while the world is stopped. It acts only on a slot that refers into a region
/// whose byte in [`Watcher::regions`] has the hook's [bit](Hook::bit).
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Hook {
    /// Has the marker keep the slot's object.
    Log,
    /// Moves the slot's object, if nobody has yet, and points the slot at the copy.
    Heal,
}

impl Hook {
    pub const ALL: [Hook; 2] = [Hook::Log, Hook::Heal];

    #[inline]
    pub const fn bit(self) -> u8 {
        1 << self as u8
    }
}

/// The addresses through which hooks reach a concurrent collector.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct Watcher {
    /// The first argument of [`run_hook`].
    pub state: usize,
    /// A table with a byte for each `address >> REGION_SHIFT`, null's included.
    pub regions: usize,
}

/// Runs an armed hook on the slots from `first` to `last` inclusive. It reaches no safepoint.
///
/// # Safety
/// `state` is a [`Watcher`]'s, the slots are reference slots in its heap, and no pause runs meanwhile.
pub unsafe extern "C" fn run_hook(state: usize, hook: u8, first: usize, last: usize) {
    // SAFETY: passed on to the caller.
    unsafe { Watch::at(state) }.run(Hook::ALL[usize::from(hook)], first, last);
}

/// What a barrier may do. An access has one temporary; a range has its two ends, which a barrier may use up.
pub trait Machine {
    /// A 64-bit value: a number for [`Direct`], a register for a compiler.
    type Word: Copy;
    /// Where a reference lies.
    type Slot: Copy;

    /// The slot's address, in the temporary.
    fn address(&mut self, slot: Self::Slot) -> Self::Word;

    /// `temporary ^ other`, in that temporary.
    fn xor(&mut self, temporary: Self::Word, other: Self::Word) -> Self::Word;

    /// `temporary >> bits`, unsigned, in that temporary.
    fn shift_right(&mut self, temporary: Self::Word, bits: u8) -> Self::Word;

    /// Does `then` if `value` has any bit from `bit` up.
    fn when_any_from(&mut self, value: Self::Word, bit: u8, then: impl FnOnce(&mut Self));

    /// Zeroes the byte at `base + index`, and may use up `index`. `base` is nearly always 0, but may be any value. A byte
    /// that is zero already is only read, so threads do not fight over its cache line. The next three may be read too.
    fn clear_byte(&mut self, base: usize, index: Self::Word);

    /// Zeroes the bytes from `base + first` to `base + last` inclusive, and may use up both. `first <= last`.
    fn clear_bytes(&mut self, base: usize, first: Self::Word, last: Self::Word);

    /// Runs the hook if it is armed. It changes no register.
    fn hook(&mut self, hook: Hook, slot: Self::Slot);

    /// The same for the slots from the address `first` to `last` inclusive.
    fn hook_range(&mut self, hook: Hook, first: Self::Word, last: Self::Word);
}

/// Whether the holder of a slot keeps its object alive, or the slot may be the referent of a `java.lang.ref.Reference`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Load {
    Strong,
    Referent,
}

/// The byte at `base + (slot >> CARD_SHIFT)` is dirtied after a store to `slot`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct CardMarks {
    pub base: usize,
    /// Not if the slot and its new object lie in one region.
    pub only_across_regions: bool,
}

/// What a collector needs done around accesses. The default is nothing.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct BarrierSet {
    pub cards: Option<CardMarks>,
    /// [`Hook::Log`] before a store, so that marking finds all that was reachable when it began.
    pub logs_stores: bool,
    /// [`Hook::Log`] before the load of a referent, which marking does not follow.
    pub logs_referents: bool,
    /// [`Hook::Heal`] before a load, so that no thread ever holds the old address of an object that moves.
    pub heals_loads: bool,
    pub watcher: Option<Watcher>,
}

/// The members of a [`BarrierSet`], by which a test can leave one out.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Barrier {
    Card,
    Snapshot,
    Referent,
    Load,
}

impl BarrierSet {
    /// Plain card marking.
    pub const fn cards(base: usize) -> BarrierSet {
        let cards = Some(CardMarks { base, only_across_regions: false });
        BarrierSet { cards, logs_stores: false, logs_referents: false, heals_loads: false, watcher: None }
    }

    pub(crate) fn without(self, barrier: Barrier) -> BarrierSet {
        match barrier {
            Barrier::Card => BarrierSet { cards: None, ..self },
            Barrier::Snapshot => BarrierSet { logs_stores: false, ..self },
            Barrier::Referent => BarrierSet { logs_referents: false, ..self },
            Barrier::Load => BarrierSet { heals_loads: false, ..self },
        }
    }
}

/// All that code must know to reach references in one heap.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Barriers {
    pub encoding: Encoding,
    pub set: BarrierSet,
}

impl Barriers {
    /// Whether stores have any barrier.
    #[inline]
    pub const fn watches_stores(&self) -> bool {
        self.set.cards.is_some() || self.set.logs_stores
    }

    /// Whether such loads have any barrier.
    #[inline]
    pub const fn watches_loads(&self, load: Load) -> bool {
        self.set.heals_loads || self.set.logs_referents && matches!(load, Load::Referent)
    }

    /// What is left for a slot that has had its hooks since the last safepoint.
    #[inline]
    pub const fn without_hooks(self) -> Barriers {
        Barriers {
            set: BarrierSet { logs_stores: false, logs_referents: false, heals_loads: false, ..self.set },
            ..self
        }
    }

    /// Runs before the slot is read, also by an atomic operation or as part of a flat value.
    #[inline]
    pub fn before_load<M: Machine>(&self, machine: &mut M, slot: M::Slot, load: Load) {
        if self.set.heals_loads {
            machine.hook(Hook::Heal, slot);
        }
        if self.set.logs_referents && load == Load::Referent {
            machine.hook(Hook::Log, slot);
        }
    }

    /// Runs before the slot is overwritten.
    #[inline]
    pub fn before_store<M: Machine>(&self, machine: &mut M, slot: M::Slot) {
        if self.set.logs_stores {
            machine.hook(Hook::Log, slot);
        }
    }

    /// Runs after a store of anything but null. `value` is what was stored, if that is at hand. It takes no fence,
    /// because cards are read only in pauses.
    #[inline]
    pub fn after_store<M: Machine>(&self, machine: &mut M, slot: M::Slot, value: Option<M::Word>) {
        let Some(CardMarks { base, only_across_regions }) = self.set.cards else { return };
        let mark = |machine: &mut M| {
            let address = machine.address(slot);
            let card = machine.shift_right(address, CARD_SHIFT);
            machine.clear_byte(base, card);
        };
        let Some(value) = value.filter(|_| only_across_regions) else { return mark(machine) };
        let address = machine.address(slot);
        let difference = machine.xor(address, value);
        machine.when_any_from(difference, REGION_SHIFT, mark);
    }

    /// Stands for [`Barriers::before_load`] on the array elements from the address `first` to `last` inclusive.
    #[inline]
    pub fn before_loads<M: Machine>(&self, machine: &mut M, first: M::Word, last: M::Word) {
        if self.set.heals_loads {
            machine.hook_range(Hook::Heal, first, last);
        }
    }

    /// Stands for both barriers of stores to the slots from the address `first` to `last` inclusive, which follow it.
    /// It may cover slots of the array that are not stored to.
    #[inline]
    pub fn before_stores<M: Machine>(&self, machine: &mut M, first: M::Word, last: M::Word) {
        if self.set.logs_stores {
            machine.hook_range(Hook::Log, first, last);
        }
        if let Some(CardMarks { base, .. }) = self.set.cards {
            let first = machine.shift_right(first, CARD_SHIFT);
            let last = machine.shift_right(last, CARD_SHIFT);
            machine.clear_bytes(base, first, last);
        }
    }
}

/// Performs barriers at once. It is private to the crate because it trusts the addresses it is given.
pub(crate) struct Direct(pub Option<Watcher>);

impl Machine for Direct {
    type Word = usize;
    type Slot = usize;

    #[inline]
    fn address(&mut self, slot: usize) -> usize {
        slot
    }

    #[inline]
    fn xor(&mut self, temporary: usize, other: usize) -> usize {
        temporary ^ other
    }

    #[inline]
    fn shift_right(&mut self, temporary: usize, bits: u8) -> usize {
        temporary >> bits
    }

    #[inline]
    fn when_any_from(&mut self, value: usize, bit: u8, then: impl FnOnce(&mut Self)) {
        if value >> bit != 0 {
            then(self);
        }
    }

    #[inline]
    fn clear_byte(&mut self, base: usize, index: usize) {
        // SAFETY: barriers index their own tables, by slots of the heap. Collectors read them only after a safepoint.
        let byte = unsafe { AtomicU8::from_ptr(base.wrapping_add(index) as *mut u8) };
        if byte.load(Relaxed) != 0 {
            byte.store(0, Relaxed);
        }
    }

    #[inline]
    fn clear_bytes(&mut self, base: usize, first: usize, last: usize) {
        (first..last + 1).for_each(|index| self.clear_byte(base, index));
    }

    #[inline]
    fn hook(&mut self, hook: Hook, slot: usize) {
        self.hook_range(hook, slot, slot);
    }

    #[inline]
    fn hook_range(&mut self, hook: Hook, first: usize, last: usize) {
        // SAFETY: the watch lasts as long as the heap that the slots are in.
        let watch = self.0.map(|watcher| unsafe { Watch::at(watcher.state) });
        if let Some(watch) = watch.filter(|watch| watch.is_armed(hook)) {
            watch.run(hook, first, last);
        }
    }
}
