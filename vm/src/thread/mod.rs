//! Threads as the VM sees them, and the right to touch objects.
//!
//! A thread is either managed, when a safepoint must wait for it, or safe, when it touches no object. A [`Mutator`]
//! is the current thread while it is managed. [`Thread`]s are never freed, only reused, so a stale reference to one
//! can at worst wake a stranger early, which every wait allows for.

pub(crate) mod continuation;
pub mod counters;
pub mod java;
pub mod monitor;
pub mod park;
mod request;
pub mod safepoint;
pub(crate) mod vector_length;

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use memmap2::{MmapMut, MmapOptions};
use parking_lot::Mutex;
use vela_gc::layout::state::HASH_SHIFT;
use vela_gc::{Object, Roots};
use vela_jit::abi::{Site, ThreadState, status};

use self::park::Parker;
use self::safepoint::World;
use crate::{Handle, Throws, exec, vm};

/// Stack below the limit for Java frames, for the VM and native code to use.
const RESERVED_STACK: usize = 192 << 10;
const DEFAULT_STACK: usize = 2 << 20;
const HANDLE_BYTES: usize = 64 << 20;
/// Generated code pushes a native method's arguments without a check.
const UNCHECKED_HANDLE_BYTES: usize = 1 << 20;

#[repr(C)]
pub struct Thread {
    pub state: ThreadState,
    /// [`safepoint::STOP`] where `membarrier` is refused, so that becoming managed takes the path with a fence.
    needs_fence: u32,
    id: Cell<u64>,
    /// What `state.stack_limit` is when no safepoint is due.
    stack_limit: AtomicUsize,
    handles: MmapMut,
    /// The memory of the lock stack.
    locks: RefCell<Vec<usize>>,
    /// The object that the thread is waiting for or on, or 0. A root.
    blocked_on: Cell<usize>,
    /// What `Thread.stop` has sent, or 0. A root.
    sent_exception: Cell<usize>,
    pub parker: Parker,
    pub counters: counters::Counters,
    is_daemon: Cell<bool>,
    hash_state: Cell<u64>,
    /// What `Resolve` returns while a class is being initialized.
    pub(crate) temporary_site: Site,
    /// The continuations that are running, outermost first.
    mounts: RefCell<Vec<continuation::Mount>>,
    /// How the intercepted method that is about to be entered again froze.
    thawed: Cell<Option<continuation::Stop>>,
    /// Frames on their way to another tier, or to or from the heap. Generated code takes them before anything else runs.
    pub(crate) frame_image: RefCell<Vec<usize>>,
    /// Where `PushLocalFrame` left the handles.
    pub local_frames: RefCell<Vec<usize>>,
    /// The objects whose addresses native code has. Roots.
    pinned: RefCell<Vec<usize>>,
}

// SAFETY: the cells belong to the thread itself; others use them only while it is stopped at a safepoint, or blocked
// in a monitor's line, under the lock of that line.
unsafe impl Sync for Thread {}

/// The current thread, while it is managed. A reference's lifetime is the scope of the handles made through it.
#[repr(transparent)]
pub struct Mutator(Thread, PhantomData<*const ()>);

impl std::ops::Deref for Mutator {
    type Target = Thread;

    fn deref(&self) -> &Thread {
        &self.0
    }
}

thread_local! {
    static CURRENT: Cell<Option<&'static Thread>> = const { Cell::new(None) };
}

static SPARE: Mutex<Vec<&'static Thread>> = Mutex::new(Vec::new());

/// The size of OS stack that gives Java code `requested` bytes, or by default as many as `-Xss` says.
pub fn stack_bytes(requested: Option<usize>) -> usize {
    requested.or(vm().options.stack_bytes).unwrap_or(DEFAULT_STACK).max(128 << 10).saturating_add(RESERVED_STACK)
}

fn lowest_stack_address() -> usize {
    let (mut start, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are filled in before they are read, and then destroyed.
    unsafe {
        let mut attributes = std::mem::zeroed();
        assert_eq!(libc::pthread_getattr_np(libc::pthread_self(), &mut attributes), 0, "a thread has a stack");
        libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
        libc::pthread_attr_destroy(&mut attributes);
    }
    start as usize
}

impl Thread {
    fn new() -> std::io::Result<&'static Thread> {
        if let Some(spare) = SPARE.lock().pop() {
            return Ok(spare);
        }
        // SAFETY: both are made of integers, for which zero is a value.
        let (state, temporary_site): (ThreadState, Site) = unsafe { std::mem::zeroed() };
        let handles = MmapOptions::new().len(HANDLE_BYTES).no_reserve_swap().map_anon()?;
        state.status.store(status::SAFE, Relaxed);
        state.jni_functions.set(vm().natives.jni_functions);
        Ok(Box::leak(Box::new(Thread {
            state,
            needs_fence: if safepoint::is_fenced() { safepoint::STOP } else { 0 },
            id: Cell::new(0),
            stack_limit: AtomicUsize::new(0),
            handles,
            locks: RefCell::new(vec![0; 16]),
            blocked_on: Cell::new(0),
            sent_exception: Cell::new(0),
            parker: Parker::default(),
            counters: Default::default(),
            is_daemon: Cell::new(true),
            hash_state: Cell::new(0),
            temporary_site,
            mounts: RefCell::default(),
            thawed: Cell::new(None),
            frame_image: RefCell::default(),
            local_frames: RefCell::default(),
            pinned: RefCell::default(),
        })))
    }

    /// Makes a thread known to safepoints. It is safe, and not yet bound to an OS thread.
    fn create() -> std::io::Result<&'static Thread> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let thread = Thread::new()?;
        thread.id.set(NEXT_ID.fetch_add(1, Relaxed));
        thread.hash_state.set(thread.id.get().wrapping_mul(0x9e37_79b9_7f4a_7c15));
        thread.state.handles_top.set(thread.handles.as_ptr() as usize);
        thread.reset_locks();
        safepoint::register(thread);
        Ok(thread)
    }

    fn bind(&'static self) {
        vector_length::adopt();
        self.counters.bind();
        // SAFETY: it has no preconditions.
        self.state.errno.set(unsafe { libc::__errno_location() } as usize);
        safepoint::set_stack_limit(self, lowest_stack_address() + RESERVED_STACK);
        CURRENT.set(Some(self));
    }

    /// Attaches the calling OS thread, which starts out safe and with no `java.lang.Thread`.
    pub fn attach() -> std::io::Result<&'static Thread> {
        Thread::create().inspect(|thread| thread.bind())
    }

    /// Ends the calling thread's `java.lang.Thread`, if it has one, and detaches it. It is safe, and has no frames.
    pub fn detach(&'static self) {
        self.enter(|t| {
            t.end_java_thread();
            t.pinned.take();
        });
        CURRENT.set(None);
        self.discard();
    }

    fn discard(&'static self) {
        safepoint::unregister(self);
        self.state.tlab.retire();
        self.local_frames.take();
        SPARE.lock().push(self);
    }

    /// The calling thread, if it is attached.
    pub fn current() -> Option<&'static Thread> {
        CURRENT.get()
    }

    /// The thread whose `JNIEnv*` or thread register is `env`.
    ///
    /// # Safety
    /// It is one.
    #[inline]
    pub unsafe fn from_env(env: usize) -> &'static Thread {
        // SAFETY: the state is the first field.
        unsafe { &*(env as *const Thread) }
    }

    pub fn env(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Unique for the life of the VM.
    pub fn id(&self) -> u64 {
        self.id.get()
    }

    /// Runs `work` managed, from safe code on this very thread. Handles made meanwhile are left as local references;
    /// use [`Mutator::scope`] to release them.
    #[inline]
    pub fn enter<'s, R>(&'s self, work: impl FnOnce(&'s Mutator) -> R) -> R {
        debug_assert!(Thread::current().is_some_and(|current| std::ptr::eq(current, self)));
        self.become_managed();
        // SAFETY: the thread is the current one, and is now managed.
        let result = work(unsafe { self.assume_managed() });
        self.become_safe();
        result
    }

    /// # Safety
    /// This is the current thread, and it stays managed while the result is used.
    #[inline]
    pub unsafe fn assume_managed(&self) -> &Mutator {
        // SAFETY: the wrapper is transparent.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }

    pub(crate) fn report_roots(&self, world: &World, roots: &mut Roots) {
        let state = &self.state;
        let cells = [
            &state.exception,
            &state.current_thread,
            &state.carrier_thread,
            &state.scoped_value_cache,
            &self.blocked_on,
            &self.sent_exception,
        ];
        let handles = (self.handles.as_ptr() as usize..state.handles_top.get()).step_by(8);
        let slots = cells.into_iter().map(Cell::as_ptr).chain(handles.map(|slot| slot as *mut usize));
        // SAFETY: the thread is stopped, and each of these holds a reference or null.
        slots.chain(self.lock_stack().iter().map(Cell::as_ptr)).for_each(|slot| unsafe { roots.strong(slot) });
        // SAFETY: the thread is stopped outside `pin` and `unpin`.
        self.pinned.borrow_mut().iter_mut().for_each(|slot| unsafe { roots.pinned(slot) });
        exec::frame::report_roots(world, self, roots);
    }
}

impl Mutator {
    /// The thread, for as long as others may refer to it.
    pub fn thread(&self) -> &'static Thread {
        // SAFETY: threads are never freed.
        unsafe { Thread::from_env(self.env()) }
    }

    /// A local reference to an object whose address is current.
    #[inline]
    pub fn handle(&self, object: Object) -> Handle<'_> {
        let slot = self.state.handles_top.get();
        if slot - self.handles.as_ptr() as usize >= HANDLE_BYTES - UNCHECKED_HANDLE_BYTES {
            crate::fatal("a thread has too many local references");
        }
        self.state.handles_top.set(slot + 8);
        // SAFETY: the slot is inside the thread's handles, which are roots up to the new top.
        unsafe {
            (slot as *mut usize).write(object.address());
            Handle::at(slot)
        }
    }

    /// Keeps the object alive and where it is, until this thread unpins it. Collections go on around it.
    #[inline]
    pub fn pin(&self, object: Object) {
        self.pinned.borrow_mut().push(object.address());
    }

    #[inline]
    pub fn unpin(&self, object: Object) {
        let mut pinned = self.pinned.borrow_mut();
        if let Some(index) = pinned.iter().rposition(|&address| address == object.address()) {
            pinned.swap_remove(index);
        }
    }

    /// Pins the object if there is room to note that.
    #[inline(always)]
    pub fn try_pin(&self, object: Object) -> Option<()> {
        // SAFETY: no borrow outlasts a call of this thread's.
        let pinned = unsafe { &mut *self.pinned.as_ptr() };
        (pinned.len() != pinned.capacity()).then(|| pinned.push(object.address()))
    }

    /// Unpins the object if it was the last to be pinned.
    #[inline(always)]
    pub fn try_unpin(&self, object: Object) -> Option<()> {
        // SAFETY: as above.
        unsafe { &mut *self.pinned.as_ptr() }.pop_if(|last| *last == object.address()).map(drop)
    }

    /// Whether `slot` is among this thread's local references.
    #[inline]
    pub fn owns_handle(&self, slot: usize) -> bool {
        (self.handles.as_ptr() as usize..self.state.handles_top.get()).contains(&slot)
    }

    /// Runs `work`, and releases the handles that it made. The `Send` bound keeps the outer mutator out of it.
    #[inline]
    pub fn scope<R>(&self, work: impl FnOnce(&Mutator) -> R + Send) -> R {
        let top = self.state.handles_top.get();
        let result = work(self);
        self.state.handles_top.set(top);
        result
    }

    /// Runs `work`, which may block, without holding up safepoints. The `Send` bound keeps the mutator out of it.
    #[inline]
    pub fn blocking<R>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.become_safe();
        let result = work();
        self.become_managed();
        result
    }

    /// Whether `bytes` more of stack, from `sp` down, would pass the limit for Java frames.
    #[inline]
    pub(crate) fn stack_is_full(&self, sp: usize, bytes: usize) -> bool {
        sp.saturating_sub(bytes) <= self.stack_limit.load(Relaxed)
    }

    /// Throws `StackOverflowError` if the stack is full, for Rust code that recurses.
    pub fn check_stack(&self) -> Throws<()> {
        let marker = 0u8;
        if self.stack_is_full(std::ptr::from_ref(&marker).addr() + RESERVED_STACK / 2, 0) {
            return Err(self.raise_stack_overflow());
        }
        Ok(())
    }

    pub(crate) fn restart_hashes(&self) {
        self.hash_state.set(0x2545_f491_4f6c_dd1d);
    }

    /// A fresh identity hash.
    pub(crate) fn next_hash(&self) -> u32 {
        let state =
            self.hash_state.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.hash_state.set(state);
        ((state >> (32 + HASH_SHIFT)) as u32).max(1)
    }
}
