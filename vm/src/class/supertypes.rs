//! Subtype checks in constant time: a display for shallow classes, and a perfect hash table for the rest.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use vela_gc::Shape;
use vela_jit::abi::{ClassHeader, ClassId, DISPLAY, Supertype};

use super::Class;
use crate::Mutator;
use crate::memory::arena::Arena;

const ENTRY_BYTES: u32 = size_of::<Supertype>() as u32;

/// From which the next secondary supertype gets its hash.
pub(crate) static SERIAL: AtomicU32 = AtomicU32::new(1);

/// Where a new class stands among the others.
pub(super) struct Position<'a> {
    pub id: ClassId,
    /// The class whose display this one extends.
    pub parent: Option<&'static Class>,
    /// Whether it must be in tables at any depth, as interfaces and their arrays are.
    pub is_secondary: bool,
    /// The other supertypes that go in its table.
    pub secondaries: &'a [&'static Class],
}

pub(super) fn header(t: &Mutator, arena: &'static Arena, position: Position, shape: Shape) -> ClassHeader {
    let Position { id, parent, is_secondary, secondaries } = position;
    let mut display = parent.map_or([0; DISPLAY], |parent| parent.header.display);
    let depth = display.iter().position(|&class| class == 0).filter(|_| !is_secondary).unwrap_or(DISPLAY);
    let mut entries: Vec<_> = secondaries.iter().map(|class| (class.header.hash, class.id())).collect();
    let mut hash = 0;
    if let Some(own) = display.get_mut(depth) {
        *own = id.0;
    } else {
        // An odd multiplier keeps the low bits of different serials apart, so some table size always works.
        hash = SERIAL.fetch_add(1, Relaxed).wrapping_mul(0x9e37_79b1).wrapping_mul(ENTRY_BYTES);
        entries.push((hash, id));
    }
    let (supertype_shift, supertype_mask) = perfect_hash(&entries);
    let table = arena.allocate((supertype_mask + ENTRY_BYTES) as usize, ENTRY_BYTES as usize);
    for (hash, class) in entries {
        let entry = (table + (hash >> supertype_shift & supertype_mask) as usize) as *mut Supertype;
        // SAFETY: the mask keeps the entry inside the fresh table.
        unsafe { entry.write(Supertype { class: class.0, methods: AtomicU32::new(0) }) };
    }
    ClassHeader {
        shape: shape.owned_by(arena.reached_flag()),
        display,
        depth: depth as u32,
        hash,
        supertypes: table as u32,
        supertype_shift,
        supertype_mask,
        element: 0,
        mirror: arena.root(t, None).address(),
        allocation_bytes: AtomicU32::new(i32::MAX as u32),
    }
}

/// The shift and mask of the smallest table in which no two hashes meet.
fn perfect_hash(entries: &[(u32, ClassId)]) -> (u32, u32) {
    let mut size = entries.len().next_power_of_two();
    loop {
        let mask = (size as u32 - 1) * ENTRY_BYTES;
        // An entry is taken if it holds the shift being tried.
        let mut taken = vec![u32::MAX; size];
        for shift in 0..=mask.leading_zeros().min(24) {
            let index = |hash: u32| ((hash >> shift & mask) / ENTRY_BYTES) as usize;
            if entries.iter().all(|&(hash, _)| std::mem::replace(&mut taken[index(hash)], shift) != shift) {
                return (shift, mask);
            }
        }
        size *= 2;
    }
}

/// Each of the given classes' secondary supertypes, once.
pub(super) fn inherited(supertypes: impl IntoIterator<Item = &'static Class>) -> Vec<&'static Class> {
    let mut seen = rustc_hash::FxHashSet::default();
    supertypes
        .into_iter()
        .flat_map(|class| &class.secondaries)
        .copied()
        .filter(|class| seen.insert(class.id()))
        .collect()
}

impl Class {
    #[inline]
    pub fn is_subtype_of(&self, other: &Class) -> bool {
        match self.header.display.get(other.header.depth as usize) {
            Some(&class) => class == other.id().0,
            None => self.supertype_entry(other).class == other.id().0,
        }
    }

    /// Whether subtypes list this class in their tables rather than their displays.
    pub fn is_secondary(&self) -> bool {
        self.header.depth as usize == DISPLAY
    }

    /// Where `other` is if it is a secondary supertype.
    #[inline]
    pub(super) fn supertype_entry(&self, other: &Class) -> &Supertype {
        let header = &self.header;
        let address = header.supertypes + (other.header.hash >> header.supertype_shift & header.supertype_mask);
        // SAFETY: the mask keeps the entry inside the table.
        unsafe { &*(address as usize as *const Supertype) }
    }
}
