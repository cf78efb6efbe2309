//! What a collector asks of the VM.

use std::ops::Range;
use std::sync::atomic::AtomicBool;

/// The VM, as seen during a collection: the world is stopped and every [`Tlab`](crate::Tlab) is retired. Only the
/// thread that asked for the collection calls these methods.
pub trait Host {
    /// Reports every root slot, each once. Nothing moves until this returns.
    fn roots(&self, roots: &mut Roots);

    /// The slot that holds the head of the pending-reference list, which [`Host::roots`] also reports as strong. The
    /// collector prepends references, linked through `discovered`; the last one's is null.
    fn pending_references(&self) -> *mut usize;

    /// Sets `SoftReference.clock`, if that class is loaded. Called after objects have moved.
    fn set_soft_clock(&self, millis: i64);

    /// Ends a full collection. The heap holds no object, dead or alive, of a shape whose owner was not reached.
    fn unload(&self) {}
}

/// Field offsets in `java.lang.ref.Reference` and `SoftReference`.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReferenceLayout {
    pub referent: u32,
    pub discovered: u32,
    pub next: u32,
    pub timestamp: u32,
}

/// The root slots of one collection.
///
/// A slot holds 0 or an object's plain address; its low three bits are the VM's, and are kept. Each method requires
/// a slot that stays valid, and that nobody else touches, until the collection ends.
#[derive(Default)]
pub struct Roots {
    pub(crate) strong: Vec<usize>,
    pub(crate) weak: Vec<usize>,
    /// The addresses of objects that must not move.
    pub(crate) pinned: Vec<usize>,
    /// A slot, its base's slot, and the distance between their values.
    pub(crate) derived: Vec<(usize, usize, usize)>,
    pub(crate) groups: Vec<Group>,
    /// The slots of all groups.
    pub(crate) grouped: Vec<usize>,
    pub(crate) is_full: bool,
}

pub(crate) struct Group {
    pub reached: &'static AtomicBool,
    pub key: Option<usize>,
    /// Its part of [`Roots::grouped`].
    pub slots: Range<usize>,
}

#[allow(clippy::missing_safety_doc, reason = "the type states the contract once")]
impl Roots {
    /// Every slot that holds an object's address, or 0.
    pub(crate) fn all(&self) -> impl Iterator<Item = usize> {
        self.strong.iter().chain(&self.weak).chain(&self.grouped).copied()
    }

    /// Whether this collection is a full one, which is the only kind in which a group can die.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// Slots that live and die together, such as those of one class loader. `key` is one more of them.
    ///
    /// A young collection takes them as strong. A full one does so once `reached` is set: by the VM beforehand, by a live
    /// object whose shape is [owned by](crate::Shape::owned_by) it, or because the key's object is alive. If it never
    /// is, they are cleared. The VM clears `reached` before each full collection.
    pub unsafe fn group(
        &mut self,
        reached: &'static AtomicBool,
        key: Option<*mut usize>,
        slots: impl IntoIterator<Item = *mut usize>,
    ) {
        let (start, slots) = (self.grouped.len(), slots.into_iter().chain(key));
        if self.is_full {
            self.grouped.extend(slots.map(|slot| slot as usize));
            self.groups.push(Group { reached, key: key.map(|key| key as usize), slots: start..self.grouped.len() });
        } else {
            // SAFETY: the caller promises valid slots.
            slots.for_each(|slot| unsafe { self.strong(slot) });
        }
    }

    /// A slot that keeps its object alive.
    #[inline]
    pub unsafe fn strong(&mut self, slot: *mut usize) {
        // SAFETY: the caller promises a valid slot.
        if unsafe { *slot } != 0 {
            self.strong.push(slot as usize);
        }
    }

    /// A slot, not null, that keeps its object alive and where it is. The rest of the object's region stays with it.
    pub unsafe fn pinned(&mut self, slot: *mut usize) {
        self.strong.push(slot as usize);
        // SAFETY: the caller promises a valid slot.
        self.pinned.push(unsafe { *slot });
    }

    /// A slot that is cleared once its object is no more than phantom reachable.
    #[inline]
    pub unsafe fn weak(&mut self, slot: *mut usize) {
        // SAFETY: the caller promises a valid slot.
        if unsafe { *slot } != 0 {
            self.weak.push(slot as usize);
        }
    }

    /// A slot that keeps its distance from the address in `base`, which is also reported as strong.
    #[inline]
    pub unsafe fn derived(&mut self, slot: *mut usize, base: *mut usize) {
        // SAFETY: the caller promises valid slots.
        self.derived.push((slot as usize, base as usize, unsafe { (*slot).wrapping_sub(*base) }));
    }
}
