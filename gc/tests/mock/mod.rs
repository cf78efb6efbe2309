//! A stand-in for the VM: a few classes, a table of roots, one thread, and the collector's own.

use std::cell::{Cell, OnceCell};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::thread::JoinHandle;

use parking_lot::RawMutex;
use parking_lot::lock_api::{RawMutex as _, RawMutexFair};
use vela_gc::layout::array_bytes;
use vela_gc::{Cause, Config, Encoding, Heap, Host, Object, ReferenceLayout, Roots, Shape, Strength, Tlab, World};

/// Every instance has a number here. In an array it follows the length.
const ID: usize = 12;
const MIRROR_SHAPE: u32 = 8;
pub const REFERENCE: ReferenceLayout = ReferenceLayout { referent: 16, discovered: 24, next: 32, timestamp: 40 };

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Kind {
    /// Two references.
    Pair,
    /// A pair that keeps group 1 alive.
    Owned,
    /// Three references, by a shape of its own.
    Mirror,
    Bytes(usize),
    Array(usize),
    Reference(Strength),
}

static REACHED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// The address of each shape, below 4 GB but out of the heaps' way.
static SHAPES: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let reference = |strength| Shape::reference(strength, 48, &[24, 32]);
    let shapes = [
        Shape::instance(32, &[16, 24]),
        Shape::mirror(MIRROR_SHAPE),
        Shape::instance(600, &[16, 24, 592]),
        Shape::primitive_array(0),
        Shape::reference_array(2),
        Shape::reference_array(3),
        reference(Strength::Soft),
        reference(Strength::Weak),
        reference(Strength::Final),
        reference(Strength::Phantom),
        Shape::instance(32, &[16, 24]).owned_by(Some(&REACHED[1])),
    ];
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping, with room for all the shapes.
    unsafe {
        let page = libc::mmap(0x4000_0000 as *mut _, 4096, protection, flags, -1, 0).cast::<Shape>();
        page.copy_from(shapes.as_ptr(), shapes.len());
        (0..shapes.len()).map(|index| u32::try_from(page.add(index) as usize).unwrap()).collect()
    }
});

/// The test's thread. The collector's can stop it whenever it allocates or waits.
pub struct Vm {
    state: Arc<State>,
    collector: Option<JoinHandle<()>>,
}

pub struct State {
    pub heap: Heap,
    /// Held by the test's thread while it runs, or by the collector's during a pause.
    turn: RawMutex,
    tlab: Tlab,
    pub strong: Vec<Cell<usize>>,
    pub weak: Vec<Cell<usize>>,
    /// Points into the object in `strong[0]`, if not 0.
    pub derived: Cell<usize>,
    pub pending: Cell<usize>,
    pub pinned: Cell<usize>,
    /// The key and the other slot of each group. Only one test may have any.
    pub groups: OnceCell<Vec<[Cell<usize>; 2]>>,
}

// SAFETY: only the holder of `turn` uses the cells.
unsafe impl Sync for State {}

impl std::ops::Deref for Vm {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl World for Vm {
    fn pause(&self, work: &mut dyn FnMut(&dyn Host)) {
        self.tlab.retire();
        work(&*self.state);
    }

    fn wait(&self, wait: &(dyn Fn() + Sync)) {
        // SAFETY: this thread holds it.
        unsafe { self.turn.unlock_fair() };
        wait();
        self.turn.lock();
    }
}

/// As the collector's thread sees it.
impl World for State {
    fn pause(&self, work: &mut dyn FnMut(&dyn Host)) {
        self.turn.lock();
        self.tlab.retire();
        // A failed check must not leave the test's thread waiting for ever.
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(self))).unwrap_or_else(|_| std::process::abort());
        // SAFETY: this thread holds it.
        unsafe { self.turn.unlock_fair() };
    }

    fn wait(&self, wait: &(dyn Fn() + Sync)) {
        wait();
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        self.heap.close();
        // SAFETY: this thread holds it.
        unsafe { self.turn.unlock() };
        self.collector.take().into_iter().for_each(|collector| collector.join().unwrap());
    }
}

impl Host for State {
    fn roots(&self, roots: &mut Roots) {
        // SAFETY: the cells outlive the collection.
        unsafe {
            self.strong.iter().chain([&self.pending]).for_each(|root| roots.strong(root.as_ptr()));
            self.weak.iter().for_each(|root| roots.weak(root.as_ptr()));
            for ([key, slot], reached) in self.groups.get().into_iter().flatten().zip(&REACHED) {
                if roots.starts_full_trace() {
                    reached.store(false, Relaxed);
                }
                roots.group(reached, Some(key.as_ptr()), [slot.as_ptr()]);
            }
            if self.pinned.get() != 0 {
                roots.pinned(self.pinned.as_ptr());
            }
            if self.derived.get() != 0 {
                roots.derived(self.derived.as_ptr(), self.strong[0].as_ptr());
            }
        }
    }

    fn pending_references(&self) -> *mut usize {
        self.pending.as_ptr()
    }

    fn set_soft_clock(&self, _millis: i64) {}
}

pub fn object(address: usize) -> Object {
    // SAFETY: tests pass addresses that they read from roots or slots since the last collection.
    unsafe { Object::from_address(address) }.expect("a null reference")
}

pub fn id(address: usize) -> u32 {
    // SAFETY: every mock object has this word.
    unsafe { *((address + ID) as *const u32) }
}

impl Vm {
    pub fn new(config: Config) -> Vm {
        let heap = Heap::new(config).unwrap();
        heap.set_reference_layout(REFERENCE);
        let cells = || vec![Cell::new(0); 64];
        let state = Arc::new(State {
            heap,
            turn: RawMutex::INIT,
            tlab: Tlab::default(),
            strong: cells(),
            weak: cells(),
            derived: Cell::new(0),
            pending: Cell::new(0),
            pinned: Cell::new(0),
            groups: OnceCell::new(),
        });
        state.turn.lock();
        let shared = state.clone();
        let collector = state.heap.is_concurrent().then(|| std::thread::spawn(move || shared.heap.serve(&*shared)));
        Vm { state, collector }
    }

    pub fn collect(&self, cause: Cause) {
        self.heap.collect(cause, self);
    }

    /// `None` if the heap is full.
    pub fn allocate(&self, kind: Kind, id: u32) -> Option<usize> {
        let encoding = self.heap.barriers().encoding;
        let (shape, bytes, length) = match kind {
            Kind::Pair => (0, 32, 0),
            Kind::Owned => (10, 32, 0),
            Kind::Mirror => (1, 600, SHAPES[2] as usize),
            Kind::Bytes(length) => (3, array_bytes(length, 0), length),
            Kind::Array(length) => {
                (4 + usize::from(encoding == Encoding::Wide), array_bytes(length, encoding.element_shift()), length)
            }
            Kind::Reference(strength) => (6 + strength as usize, 48, 0),
        };
        // SAFETY: this thread holds it.
        unsafe { self.turn.bump() };
        let collected = |cause| self.heap.collect_and_allocate(cause, self, &self.tlab, bytes);
        let address = self.heap.allocate(&self.tlab, bytes).map_or_else(collected, Some)?;
        // SAFETY: the memory is fresh. A mirror's shape field lies where an array's length does.
        unsafe {
            let words = std::slice::from_raw_parts(address as *const u64, bytes / 8);
            assert!(words.iter().all(|&word| word == 0), "fresh memory is not zero");
            Object::initialize_array(address, SHAPES[shape], length as u32);
            *((address + ID) as *mut u32) = id;
        }
        Some(address)
    }

    /// The slot of an object's reference number `index`.
    pub fn slot(&self, address: usize, index: usize) -> usize {
        if object(address).shape().is_array() {
            self.heap.access().element(object(address), index)
        } else {
            address + [16, 24, 592][index]
        }
    }

    pub fn load(&self, slot: usize) -> usize {
        // SAFETY: tests pass reference slots of live objects.
        Object::address_of(unsafe { self.heap.access().load(slot, Relaxed) })
    }

    pub fn store(&self, slot: usize, address: usize) {
        // SAFETY: as for `load`.
        unsafe { self.heap.access().store(slot, Object::from_address(address), Relaxed) }
    }
}
