//! What a collector asks of the VM.

use std::ops::Range;
use std::sync::atomic::AtomicBool;

/// The VM, as seen by one thread between pauses.
pub trait World {
    /// Stops every other thread, retires every [`Tlab`](crate::Tlab), and runs `work`. Before the threads go on, they
    /// are told which hooks are [armed](crate::Heap::is_armed).
    fn pause(&self, work: &mut dyn FnMut(&dyn Host));

    /// Runs `wait`, which blocks, without holding up pauses.
    fn wait(&self, wait: &(dyn Fn() + Sync));
}

/// The VM, as seen during a pause. Only the thread that stopped the world calls these methods.
pub trait Host {
    /// Reports every root slot, each once. Nothing moves until this returns.
    fn roots(&self, roots: &mut Roots);

    /// The slot that holds the head of the pending-reference list, which [`Host::roots`] also reports as strong. The
    /// collector prepends references, linked through `discovered`; the last one's is null.
    fn pending_references(&self) -> *mut usize;

    /// Sets `SoftReference.clock`, if that class is loaded. Called after objects have moved.
    fn set_soft_clock(&self, millis: i64);

    /// Stops using the [cached](Roots::cached) slots whose objects are not alive, near the end of concurrent marking.
    /// Tells whether there were any, in which case another cycle may free more.
    fn drop_caches(&self, _is_alive: &dyn Fn(usize) -> bool) -> bool {
        false
    }

    /// Ends a trace of the whole heap. The collector never looks again at a shape whose owner was not reached.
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

/// What the roots are gathered for.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub(crate) enum Purpose {
    /// To move some objects.
    #[default]
    Partial,
    /// To trace the whole heap in this pause.
    Full,
    /// To start, and to finish, concurrent marking.
    Start,
    Finish,
}

/// The root slots of one pause.
///
/// A slot holds 0 or an object's plain address; its low three bits are the VM's, and are kept. Each method requires
/// a slot that stays valid, and that nobody else touches, until the pause ends.
#[derive(Default)]
pub struct Roots {
    pub(crate) strong: Vec<usize>,
    pub(crate) weak: Vec<usize>,
    /// Only for concurrent marking.
    pub(crate) cached: Vec<usize>,
    /// The addresses of objects that must not move.
    pub(crate) pinned: Vec<usize>,
    /// A slot, its base's slot, and the distance between their values.
    pub(crate) derived: Vec<(usize, usize, usize)>,
    pub(crate) groups: Vec<Group>,
    /// The slots of all groups.
    pub(crate) grouped: Vec<usize>,
    pub(crate) purpose: Purpose,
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
        self.strong.iter().chain(&self.weak).chain(&self.cached).chain(&self.grouped).copied()
    }

    /// Whether a trace of the whole heap starts now, which is the only kind in which a group can die.
    pub fn starts_full_trace(&self) -> bool {
        matches!(self.purpose, Purpose::Full | Purpose::Start)
    }

    /// Slots that live and die together, such as those of one class loader. `key` is one more of them.
    ///
    /// A young collection takes them as strong. A full trace does so once `reached` is set: by the VM, by a live object
    /// whose shape is [owned by](crate::Shape::owned_by) it, or because the key's object is alive. If it never is, they
    /// are cleared. The VM clears `reached` as a full trace starts, and sets it for a group that is made during one.
    pub unsafe fn group(
        &mut self,
        reached: &'static AtomicBool,
        key: Option<*mut usize>,
        slots: impl IntoIterator<Item = *mut usize>,
    ) {
        let (start, slots) = (self.grouped.len(), slots.into_iter().chain(key));
        if self.purpose != Purpose::Partial {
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

    /// A weak slot that is read with no barrier, such as a constant of compiled code. Concurrent marking cannot know
    /// where its object has been copied to, so it keeps that for one more cycle, after [`Host::drop_caches`].
    #[inline]
    pub unsafe fn cached(&mut self, slot: *mut usize) {
        // SAFETY: the caller promises a valid slot.
        if unsafe { *slot } != 0 {
            match self.purpose {
                Purpose::Partial => &mut self.strong,
                Purpose::Full => &mut self.weak,
                Purpose::Start | Purpose::Finish => &mut self.cached,
            }
            .push(slot as usize);
        }
    }

    /// A slot that is cleared once its object is no more than phantom reachable. Whoever reads it calls
    /// [`Heap::keep_alive`](crate::Heap::keep_alive).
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
