//! Where the program's threads note objects for the marker. Each fills a buffer of its own, with no lock and no fence.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

const CAPACITY: usize = 256;

/// Only its thread uses it, but in a pause.
struct Buffer {
    length: AtomicUsize,
    addresses: [AtomicUsize; CAPACITY],
}

impl Buffer {
    fn take(&self) -> impl Iterator<Item = usize> {
        self.addresses[..self.length.swap(0, Relaxed)].iter().map(|address| address.load(Relaxed))
    }
}

thread_local! {
    /// This thread's buffer, and the number of the log that it belongs to.
    static OWN: RefCell<Option<(usize, Arc<Buffer>)>> = const { RefCell::new(None) };
}

pub(crate) struct Log {
    number: usize,
    buffers: Mutex<Vec<Arc<Buffer>>>,
    full: Mutex<Vec<Vec<usize>>>,
}

impl Log {
    pub fn new() -> Log {
        static NUMBERS: AtomicUsize = AtomicUsize::new(0);
        Log { number: NUMBERS.fetch_add(1, Relaxed), buffers: Mutex::default(), full: Mutex::default() }
    }

    /// Notes the objects. Those of a full buffer are passed on if they are `wanted`, which costs less to ask of many at once.
    #[inline]
    pub fn extend(&self, mut addresses: impl Iterator<Item = usize>, wanted: impl Fn(usize) -> bool) {
        let buffered = OWN.try_with(|own| {
            let own = &mut *own.borrow_mut();
            own.take_if(|own| own.0 != self.number);
            let (_, buffer) = own.get_or_insert_with(|| (self.number, self.new_buffer()));
            for address in &mut addresses {
                let length = buffer.length.load(Relaxed);
                buffer.addresses[length].store(address, Relaxed);
                buffer.length.store(length + 1, Relaxed);
                if length + 1 == CAPACITY {
                    self.pass_on(buffer.take().filter(|&address| wanted(address)).collect());
                }
            }
        });
        // A thread that is ending has no buffer any more.
        if buffered.is_err() {
            self.pass_on(addresses.collect());
        }
    }

    #[cold]
    fn new_buffer(&self) -> Arc<Buffer> {
        let buffer = Arc::new(Buffer { length: AtomicUsize::new(0), addresses: [const { AtomicUsize::new(0) }; _] });
        self.buffers.lock().push(buffer.clone());
        buffer
    }

    fn pass_on(&self, mut addresses: Vec<usize>) {
        addresses.dedup();
        if !addresses.is_empty() {
            self.full.lock().push(addresses);
        }
    }

    /// Takes what has been passed on.
    pub fn take(&self) -> Vec<Vec<usize>> {
        std::mem::take(&mut self.full.lock())
    }

    /// Takes everything that is `wanted`. The world is stopped.
    pub fn take_all(&self, wanted: impl Fn(usize) -> bool) -> Vec<Vec<usize>> {
        self.buffers.lock().retain(|buffer| {
            self.pass_on(buffer.take().filter(|&address| wanted(address)).collect());
            Arc::strong_count(buffer) > 1
        });
        self.take()
    }
}
