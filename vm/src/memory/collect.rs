//! Pausing for the collector, its own thread, and handing pending references to the library's reference handler.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::{Condvar, Mutex};
use vela_gc::barrier::Hook;
use vela_gc::{Cause, Host, Roots};

use super::roots::{self, Root};
use super::{arena, unload};
use crate::thread::safepoint::World;
use crate::{Handle, Mutator, Thread, library, optimizer, vm};

static PENDING: LazyLock<Root> = LazyLock::new(|| Root::allocate(None));
static COLLECTED: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());
static PAUSED: Condvar = Condvar::new();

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

    fn drop_caches(&self, is_alive: &dyn Fn(usize) -> bool) -> bool {
        optimizer::retire_stale(self.0, is_alive)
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

impl vela_gc::World for Mutator {
    fn pause(&self, work: &mut dyn FnMut(&dyn Host)) {
        LazyLock::force(&PENDING);
        self.stop_world(|world| {
            world.threads().for_each(|thread| thread.state.tlab.retire());
            let host = Stopped(self, world, Cell::new(false));
            work(&host);
            if host.2.get() {
                optimizer::free_retired(self);
            }
            world.threads().for_each(Thread::arm_hooks);
        });
        PAUSED.notify_all();
        if has_pending_references(self) {
            let _guard = COLLECTED.0.lock();
            COLLECTED.1.notify_all();
        }
    }

    fn wait(&self, wait: &(dyn Fn() + Sync)) {
        self.blocking(wait);
    }
}

/// The thread of a concurrent collector. It is safe but in its own pauses.
struct Collector(&'static Thread);

impl vela_gc::World for Collector {
    fn pause(&self, work: &mut dyn FnMut(&dyn Host)) {
        self.0.enter(|t| t.pause(work));
    }

    fn wait(&self, wait: &(dyn Fn() + Sync)) {
        wait();
    }
}

/// Starts the collector's thread, if it needs one.
pub(crate) fn start_collector() {
    fn refused(error: std::io::Error) -> ! {
        crate::fatal(format_args!("no thread for the collector: {error}"))
    }
    if vm().heap.is_concurrent() {
        let serve = || vm().heap.serve(&Collector(Thread::attach().unwrap_or_else(|error| refused(error))));
        std::thread::Builder::new().name("vela collector".into()).spawn(serve).unwrap_or_else(|error| refused(error));
    }
}

impl Thread {
    /// Tells this thread's generated code which hooks are armed. No pause is under way, or it has just ended.
    pub(crate) fn arm_hooks(&self) {
        for ((hook, armed), stubs) in
            Hook::ALL.into_iter().zip(&self.state.hooks).zip(vm().shared.generator.stubs.hooks)
        {
            let [slot, range] = if vm().heap.is_armed(hook) { stubs } else { [0; 2] };
            armed.slot.set(slot as usize);
            armed.range.set(range as usize);
        }
    }
}

pub fn collect(t: &Mutator, cause: Cause) {
    vm().heap.collect(cause, t);
}

/// The address of zeroed memory, collecting if need be; `None` if the heap is full.
#[inline]
pub fn allocate(t: &Mutator, bytes: usize) -> Option<usize> {
    let (heap, tlab) = (&vm().heap, &t.state.tlab);
    heap.allocate(tlab, bytes).map_or_else(|cause| heap.collect_and_allocate(cause, t, tlab, bytes), Some)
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

/// Waits until a pause of the collector ends, or for `most`.
pub fn wait_for_pause(t: &Mutator, most: std::time::Duration) {
    t.blocking(|| PAUSED.wait_for(&mut COLLECTED.0.lock(), most));
}
