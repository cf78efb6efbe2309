//! What lives and dies together: the metadata, roots and code of one class loader, or of one weak hidden class.
//!
//! References into an arena are `'static`, but last only as long as it does. It is alive while any of these is: an
//! instance or mirror of one of its classes, its loader's object, a frame that runs one of its methods, or a [`Pin`].
//! Whoever keeps a class in some other way keeps its mirror too. The JDK's own loaders share an arena that never dies.

use std::any::Any;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::Mutex;
use vela_gc::Roots;

use super::low;
use super::roots::Root;
use crate::exec::code::{self, Blob};
use crate::{Class, Handle, Mutator};

/// How much the permanent arena takes at a time.
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Contents {
    /// What the permanent arena has left of its last chunk.
    chunk: Range<usize>,
    memory: Vec<Range<usize>>,
    roots: Vec<Root>,
    values: Vec<Box<dyn Any + Send>>,
    pub classes: Vec<&'static Class>,
    pub stubs: Vec<Range<usize>>,
    pub blobs: Vec<&'static Blob>,
}

#[derive(Default)]
pub struct Arena {
    /// Whether the current trace of the whole heap has found it alive, or has been told so.
    reached: AtomicBool,
    pins: AtomicU32,
    /// Its loader's object.
    key: OnceLock<Root>,
    contents: Mutex<Contents>,
}

static PERMANENT: std::sync::LazyLock<Arena> = std::sync::LazyLock::new(Arena::default);
/// The others.
static ARENAS: Mutex<Vec<&'static Arena>> = Mutex::new(Vec::new());

/// Keeps an arena alive. It is made while something else does, by a managed thread or from another pin.
pub struct Pin(&'static Arena);

impl Drop for Pin {
    fn drop(&mut self) {
        self.0.pins.fetch_sub(1, Relaxed);
    }
}

impl Pin {
    pub fn arena(&self) -> &'static Arena {
        self.0
    }
}

impl PartialEq for Arena {
    fn eq(&self, other: &Arena) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Arena {
    pub fn permanent() -> &'static Arena {
        &PERMANENT
    }

    pub(crate) fn create(_: &Mutator) -> Pin {
        let arena: &Arena = Box::leak(Box::default());
        ARENAS.lock().push(arena);
        arena.pin()
    }

    #[inline]
    pub fn is_permanent(&self) -> bool {
        *self == *PERMANENT
    }

    pub fn pin(&'static self) -> Pin {
        self.pins.fetch_add(1, Relaxed);
        self.reach();
        Pin(self)
    }

    /// What the shapes of its classes have the collector set.
    pub(crate) fn reached_flag(&'static self) -> Option<&'static AtomicBool> {
        (!self.is_permanent()).then_some(&self.reached)
    }

    /// Keeps it through the current trace. Whoever finds a class by a way that does not keep it alive calls this.
    pub(crate) fn reach(&self) {
        self.reached.store(true, Relaxed);
    }

    /// Whether the trace that is ending has found it dead.
    pub(crate) fn is_dead(&self) -> bool {
        !self.reached.load(Relaxed) && !self.is_permanent()
    }

    /// Notes something to release with the arena.
    pub(crate) fn record(&self, add: impl FnOnce(&mut Contents)) {
        if !self.is_permanent() {
            add(&mut self.contents.lock());
        }
    }

    /// The address of zeroed memory below 2 GB.
    pub fn allocate(&self, bytes: usize, alignment: usize) -> usize {
        if let Some(start) = crate::cache::redirected(bytes, alignment) {
            return start;
        }
        let mut contents = self.contents.lock();
        if !self.is_permanent() {
            contents.memory.push(low::take(bytes));
            return contents.memory[contents.memory.len() - 1].start;
        }
        if contents.chunk.start.next_multiple_of(alignment) + bytes >= contents.chunk.end {
            contents.chunk = low::take(bytes.max(CHUNK_BYTES));
            low::prepare_to_fill(contents.chunk.clone());
        }
        let start = contents.chunk.start.next_multiple_of(alignment);
        contents.chunk.start = start + bytes;
        start
    }

    /// Moves values to memory below 2 GB. They are not dropped with the arena.
    pub fn place_all<T>(&self, values: impl ExactSizeIterator<Item = T>) -> &'static [T] {
        let room = values.len();
        let start = self.allocate(room * size_of::<T>(), align_of::<T>()) as *mut T;
        // SAFETY: the memory is fresh and aligned, and exactly the counted elements are written.
        unsafe {
            let written = values.take(room).enumerate().map(|(index, value)| start.add(index).write(value)).count();
            std::slice::from_raw_parts(start, written)
        }
    }

    pub fn place<T>(&self, value: T) -> &'static T {
        &self.place_all([value].into_iter())[0]
    }

    /// Keeps a value until the arena dies, and drops it then.
    pub fn own<T: Send + 'static>(&self, value: T) -> &'static T {
        let value = Box::new(value);
        let address: *const T = &*value;
        match self.is_permanent() {
            true => std::mem::forget(value),
            false => self.contents.lock().values.push(value),
        }
        // SAFETY: the box's contents stay where they are for as long as the arena lives.
        unsafe { &*address }
    }

    pub fn own_bytes(&self, bytes: Vec<u8>) -> &'static [u8] {
        self.own(bytes).as_slice()
    }

    /// A root that keeps its object alive only while the arena is.
    pub fn root(&self, _: &Mutator, value: Option<Handle>) -> Root {
        let root = Root::allocate(value);
        self.record(|contents| contents.roots.push(root.unlisted()));
        root
    }

    /// The root of the loader's object, whose life is the arena's.
    pub(crate) fn key(&self, t: &Mutator, loader: Handle) -> Root {
        let root = Root::strong(t, Some(loader));
        if self.is_permanent() { root } else { *self.key.get_or_init(|| root.unlisted()) }
    }

    /// Keeps `class` alive for as long as this arena is.
    pub(crate) fn depend_on(&self, t: &Mutator, class: &Class) {
        if !class.arena.is_permanent() && class.arena != self {
            self.root(t, Some(class.mirror()));
        }
    }
}

impl Mutator {
    /// Keeps `class` loaded for the current scope.
    pub fn keep_loaded(&self, class: &Class) -> Option<Handle<'_>> {
        (!class.arena.is_permanent()).then(|| {
            class.arena.reach();
            self.handle(class.mirror().object(self))
        })
    }
}

/// Reports each arena's roots as a group, with the world stopped. Frames say afterwards which they reach.
pub(super) fn report(roots: &mut Roots) {
    for arena in ARENAS.lock().iter() {
        if roots.starts_full_trace() {
            arena.reached.store(arena.pins.load(Relaxed) > 0, Relaxed);
        }
        let slot = |root: &Root| root.slot().as_ptr();
        // SAFETY: slots are written only by managed threads, and none runs.
        unsafe { roots.group(&arena.reached, arena.key.get().map(slot), arena.contents.lock().roots.iter().map(slot)) };
    }
}

/// Removes the arenas that a trace has found dead, with their classes.
pub(super) fn take_dead() -> Vec<(&'static Arena, Vec<&'static Class>)> {
    let dead: Vec<_> = ARENAS.lock().extract_if(.., |arena| arena.is_dead()).collect();
    dead.into_iter().map(|arena| (arena, std::mem::take(&mut arena.contents.lock().classes))).collect()
}

/// Frees all that an arena has but its classes' own parts.
///
/// # Safety
/// It is dead, and nothing refers to it or into it any more.
pub(super) unsafe fn free(t: &Mutator, arena: &'static Arena) {
    // SAFETY: `create` leaked the box.
    let arena = unsafe { Box::from_raw(std::ptr::from_ref(arena).cast_mut()) };
    let contents = arena.contents.into_inner();
    contents.roots.iter().chain(arena.key.get()).for_each(|root| root.free(t));
    // SAFETY: no frame runs the code, and nothing uses the memory.
    unsafe {
        contents.blobs.into_iter().for_each(|blob| code::free(blob));
        contents.stubs.into_iter().for_each(|stub| code::free_stub(stub));
        contents.memory.into_iter().for_each(|memory| low::give_back(memory));
    }
}
