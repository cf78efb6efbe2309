//! Running a phase on several threads, and balancing a trace between them.
//!
//! Each worker has a private stack, which costs no fence. One that runs dry waits at the [`Pool`], and a busy one then
//! hands over the older half of its stack, where the largest pieces of work lie.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use parking_lot::{Condvar, Mutex};

/// Runs `work` on this thread and on up to `workers - 1` others. Threads last for one phase: starting them costs
/// little beside a phase worth sharing, and a program that never needs them never has them.
pub(super) fn in_parallel<R: Send>(workers: usize, work: impl Fn() -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let start = |_| thread::Builder::new().name("GC worker".into()).spawn_scoped(scope, &work).ok();
        let helpers: Vec<_> = (1..workers).map_while(start).collect();
        let mut results = vec![work()];
        results.extend(helpers.into_iter().map(|helper| helper.join().expect("a GC worker panicked")));
        results
    })
}

/// Items that workers take one at a time, in order.
pub(super) struct Claims<T> {
    items: Vec<T>,
    next: AtomicUsize,
}

impl<T> Claims<T> {
    pub fn new(items: Vec<T>) -> Claims<T> {
        Claims { items, next: AtomicUsize::new(0) }
    }

    pub fn into_items(self) -> Vec<T> {
        self.items
    }

    pub fn claim(&self) -> Option<&T> {
        self.items.get(self.next.fetch_add(1, Relaxed))
    }
}

/// What a worker has still to do.
pub(super) enum Task {
    /// A slot or an object, as the trace has it.
    One(usize),
    /// A stretch of an array's slots.
    Slots(Range<usize>),
}

/// Tasks packed into words: a stretch has bit 0 set and its length in the top 16 bits.
#[derive(Default)]
pub(super) struct Stack {
    words: Vec<usize>,
    popped: usize,
}

impl Stack {
    const STRETCH_BYTES: usize = 2048;
    const LENGTH_SHIFT: u32 = 48;
    const POPS_PER_OFFER: usize = 256;

    #[inline(always)]
    pub fn push(&mut self, address: usize) {
        self.words.push(address);
    }

    /// Pushes the slots in stretches, so that workers can share a long array.
    #[inline(always)]
    pub fn push_slots(&mut self, slots: Range<usize>) {
        let mut end = slots.end;
        while end > slots.start {
            let start = slots.start.max(end - Stack::STRETCH_BYTES);
            self.words.push(start | 1 | (end - start) << Stack::LENGTH_SHIFT);
            end = start;
        }
    }

    /// The newest task, unless the trace must stop. Now and then it first offers older ones to idle workers.
    #[inline(always)]
    pub fn pop(&mut self, pool: &Pool) -> Option<Task> {
        self.popped += 1;
        if self.popped.is_multiple_of(Stack::POPS_PER_OFFER) && !pool.attend(&mut self.words) {
            self.popped -= 1;
            return None;
        }
        let word = self.words.pop()?;
        if word & 1 == 0 {
            return Some(Task::One(word));
        }
        // A stretch is as much work as many objects.
        self.popped |= Stack::POPS_PER_OFFER - 1;
        let start = word & ((1 << Stack::LENGTH_SHIFT) - 2);
        Some(Task::Slots(start..start + (word >> Stack::LENGTH_SHIFT)))
    }
}

/// Tells whether a trace must stop for now. Once it has said so, it goes on saying so.
pub(super) type Stop<'a> = &'a (dyn Fn() -> bool + Sync);

/// Where tasks change hands. Its lock orders a giver's writes to the heap before the taker's reads.
#[derive(Default)]
pub(super) struct Pool<'a> {
    stop: Option<Stop<'a>>,
    state: Mutex<PoolState>,
    changed: Condvar,
    wanted: AtomicBool,
}

#[derive(Default)]
struct PoolState {
    packets: Vec<Vec<usize>>,
    busy: usize,
    idle: usize,
    is_stopped: bool,
}

impl<'a> Pool<'a> {
    pub fn new(mut packets: Vec<Vec<usize>>, stop: Option<Stop<'a>>) -> Pool<'a> {
        packets.retain(|packet| !packet.is_empty());
        Pool { stop, state: Mutex::new(PoolState { packets, ..PoolState::default() }), ..Pool::default() }
    }

    /// The tasks that are left, if the trace was stopped.
    pub fn into_packets(self) -> Vec<Vec<usize>> {
        self.state.into_inner().packets
    }

    /// Counts the caller as busy. It must do so before it claims any work.
    pub fn join(&self) {
        self.state.lock().busy += 1;
    }

    /// Waits for tasks for a stack that gives none. `false` means that the trace is complete, or stopped.
    pub fn take(&self, stack: &mut Stack) -> bool {
        let mut state = self.state.lock();
        state.busy -= 1;
        if !stack.words.is_empty() {
            state.packets.push(std::mem::take(&mut stack.words));
            state.is_stopped = true;
        }
        loop {
            if !state.is_stopped
                && let Some(packet) = state.packets.pop()
            {
                stack.words = packet;
                state.busy += 1;
                return true;
            }
            if state.busy == 0 || state.is_stopped {
                self.wanted.store(false, Relaxed);
                self.changed.notify_all();
                return false;
            }
            state.idle += 1;
            self.wanted.store(true, Relaxed);
            self.changed.wait(&mut state);
            state.idle -= 1;
        }
    }

    /// Shares tasks if a worker is idle, and tells whether to go on.
    #[inline]
    fn attend(&self, words: &mut Vec<usize>) -> bool {
        if words.len() > 1 && self.wanted.load(Relaxed) {
            self.give(words);
        }
        self.stop.is_none_or(|stop| !stop())
    }

    #[cold]
    fn give(&self, words: &mut Vec<usize>) {
        let packet = words.drain(..words.len() / 2).collect();
        let mut state = self.state.lock();
        state.packets.push(packet);
        self.wanted.store(state.idle > state.packets.len(), Relaxed);
        self.changed.notify_one();
    }
}
