//! Running a collection, and handing its pending references to the library's reference handler.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use parking_lot::{Condvar, Mutex};
use vela_gc::{Cause, Host, Roots};

use super::roots::{self, Root};
use super::{arena, unload};
use crate::thread::safepoint::World;
use crate::{Handle, Mutator, library, optimizer, vm};

static PENDING: LazyLock<Root> = LazyLock::new(|| Root::allocate(None));
static COLLECTIONS: AtomicU64 = AtomicU64::new(0);
static COLLECTED: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

/// The collecting thread, the stopped world, and whether its frames have been searched.
struct Stopped<'w>(&'w Mutator, &'w World<'w>, Cell<bool>);

impl Host for Stopped<'_> {
    fn roots(&self, roots: &mut Roots) {
        roots::report(roots);
        arena::report(roots);
        optimizer::forget_frames();
        self.1.threads().for_each(|thread| thread.report_roots(self.1, roots));
        optimizer::report_roots(roots);
        self.2.set(true);
    }

    fn unload(&self) {
        unload::run(self.0);
    }

    fn pending_references(&self) -> *mut usize {
        PENDING.slot().as_ptr()
    }

    fn set_soft_clock(&self, millis: i64) {
        if let Some(soft) = library::try_get().map(|library| &library.soft_reference) {
            soft.class.mirror().set(self.0, soft.clock, millis);
        }
    }
}

/// Stops the world for `work`, which may collect.
fn pause<R>(t: &Mutator, work: impl FnOnce(&Stopped) -> R) -> R {
    LazyLock::force(&PENDING);
    let result = t.stop_world(|world| {
        world.threads().for_each(|thread| thread.state.tlab.retire());
        let host = Stopped(t, world, Cell::new(false));
        let result = work(&host);
        if host.2.get() {
            optimizer::free_retired(t);
        }
        COLLECTIONS.fetch_add(1, Relaxed);
        result
    });
    if has_pending_references(t) {
        let _guard = COLLECTED.0.lock();
        COLLECTED.1.notify_all();
    }
    result
}

pub fn collect(t: &Mutator, cause: Cause) {
    pause(t, |host| vm().heap.collect(cause, host));
}

/// The address of zeroed memory, collecting if need be; `None` if the heap is full.
#[inline]
pub fn allocate(t: &Mutator, bytes: usize) -> Option<usize> {
    let (heap, tlab) = (&vm().heap, &t.state.tlab);
    let seen = COLLECTIONS.load(Relaxed);
    heap.allocate(tlab, bytes).map_or_else(
        |cause| {
            pause(t, |host| {
                // Another thread may have collected while this one waited its turn.
                let retried = (COLLECTIONS.load(Relaxed) != seen).then(|| heap.allocate(tlab, bytes).ok()).flatten();
                retried.or_else(|| {
                    tlab.retire();
                    heap.collect_and_allocate(cause, host, tlab, bytes)
                })
            })
        },
        Some,
    )
}

pub fn has_pending_references(t: &Mutator) -> bool {
    PENDING.object(t).is_some()
}

pub fn take_pending_references(t: &Mutator) -> Option<Handle<'_>> {
    let list = PENDING.get(t);
    PENDING.set(t, None);
    list
}

pub fn wait_for_pending_references(t: &Mutator) {
    let pending = PENDING.slot();
    // Only whether the slot is null is looked at, which a collection in progress can only make true later.
    t.blocking(|| COLLECTED.1.wait_while(&mut COLLECTED.0.lock(), |()| pending.load(SeqCst) == 0));
}
