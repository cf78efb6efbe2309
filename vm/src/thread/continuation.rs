//! Continuations, on which virtual threads run.
//!
//! A continuation's frames lie on its carrier's stack, below the entry frame that `enterSpecial` makes. To *freeze* it
//! is to copy them, down to the exit frame, into two ordinary arrays: one of words and one of the references among
//! them. The collector therefore needs to know nothing of frozen frames. To *thaw* it is to copy them back below a new
//! entry frame and finish the runtime call in which it froze. Its monitors move with it.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;
use vela_classfile::{BasicType, access};
use vela_gc::Object;
use vela_jit::abi::{ExitKind, frame};
use vela_jit::stubs::Stubs;

use super::{Mutator, Thread, monitor};
use crate::class::Role;
use crate::exec::code::{self, Blob, Owner};
use crate::exec::contents::Contents;
use crate::exec::frame::{Activation, Frame, FrameKind};
use crate::{Handle, Method, Symbol, Throws, library, optimizer, throw, vm};

/// Why a continuation cannot freeze, in the library's numbers.
#[derive(Clone, Copy)]
enum Pinned {
    CriticalSection = 2,
    Native = 3,
    Monitor = 4,
}

/// What a frozen continuation was doing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Yield,
    /// Entering a monitor.
    Lock,
    /// In `Object.wait`.
    Wait,
    /// In `Object.wait`, which ended without a notification.
    WaitCancelled,
}

/// A continuation that is running on a thread.
pub(super) struct Mount {
    /// The slot of its local reference.
    continuation: usize,
    /// The exit frame of `enterSpecial`, which is just above its frames.
    boundary: usize,
    /// How many entries of the lock stack are not its own.
    locks: usize,
    pins: u32,
    is_virtual: bool,
}

/// The start of a chunk's words. The frames follow, then the index of each reference among them, then each lock's tag, then
/// the start of each optimized frame's code, which is held until they thaw.
///
/// The references are those, then the locked objects, then the object of a [`Stop`], then what keeps classes loaded.
#[derive(Clone, Copy)]
struct Header {
    stop: Stop,
    frame_words: usize,
    /// The index of the exit frame's `fp`. Each saved `fp` is stored as a distance in bytes from the first word.
    top: usize,
    references: usize,
    locks: usize,
    optimized: usize,
    /// [`optimizer::abandonments`] when it froze.
    abandonments: usize,
}

const HEADER_WORDS: usize = 7;

impl Header {
    fn words(self) -> [usize; HEADER_WORDS] {
        [self.stop as usize, self.frame_words, self.top, self.references, self.locks, self.optimized, self.abandonments]
    }

    fn read(t: &Mutator, words: Handle) -> Header {
        let mut header = [0usize; HEADER_WORDS];
        words.read(t, 0, &mut header);
        let [stop, frame_words, top, references, locks, optimized, abandonments] = header;
        let stop = [Stop::Yield, Stop::Lock, Stop::Wait, Stop::WaitCancelled][stop];
        Header { stop, frame_words, top, references, locks, optimized, abandonments }
    }
}

fn installed_at(start: usize) -> &'static optimizer::Installed {
    let Some(Blob { owner: Owner::Optimized(installed), .. }) = code::blob_at(start) else {
        panic!("held code is gone")
    };
    installed
}

/// Adds `distance` to each saved `fp` in frames whose first word they take to be at `base`.
fn relocate(frames: &mut [usize], mut top: usize, base: usize, distance: usize) {
    while let Some(saved) = frames.get_mut(top) {
        top = saved.wrapping_sub(base) / 8;
        *saved = saved.wrapping_add(distance);
    }
}

/// A continuation's frozen frames.
#[derive(Clone, Copy)]
struct Chunk<'t> {
    object: Handle<'t>,
    words: Handle<'t>,
    references: Handle<'t>,
}

impl<'t> Chunk<'t> {
    fn of(t: &'t Mutator, continuation: Handle) -> Throws<Option<Chunk<'t>>> {
        let known = library::continuations(t)?;
        let chunk = continuation.reference(t, known.continuation.tail).and_then(|object| {
            let (words, references) =
                (object.reference(t, known.chunk.words)?, object.reference(t, known.chunk.references)?);
            Some(Chunk { object, words, references })
        });
        Ok(chunk)
    }

    /// Visits the frames, in a copy that [`Frame`] can walk, and gives the copy back as it would be stored.
    fn with_frames(self, t: &Mutator, header: Header, copy: &mut Vec<usize>, visit: Option<&mut dyn FnMut(Frame)>) {
        copy.resize(header.frame_words, 0);
        self.words.read(t, HEADER_WORDS, copy);
        if let Some(visit) = visit {
            let base = copy.as_mut_ptr() as usize;
            relocate(copy, header.top, 0, base);
            Frame::chain(base + 8 * header.top)
                .take_while(|frame| !matches!(frame.kind, FrameKind::Entry))
                .for_each(visit);
            relocate(copy, header.top, base, base.wrapping_neg());
        }
    }
}

/// The running continuation, with room made to freeze it.
pub(super) struct Freezer<'t> {
    chunk: Chunk<'t>,
    exit: Frame,
    entry: Frame,
    start: usize,
    slots: SmallVec<[*mut usize; 32]>,
    /// The mirrors of the frames' classes that could be unloaded.
    keepers: SmallVec<[Handle<'t>; 4]>,
    optimized: SmallVec<[&'static Blob; 8]>,
    locks: usize,
}

impl<'t> Freezer<'t> {
    /// Freezes the continuation, and makes the runtime call return from its `enterSpecial`.
    pub fn freeze(self, t: &Mutator, stop: Stop, awaited: Option<Handle<'t>>) {
        let Freezer { chunk, exit, entry, start, slots, keepers, optimized, locks } = self;
        let frame_words = (entry.fp - frame::ENTRY_BYTES as usize - start) / 8;
        let (top, abandonments) = ((exit.fp - start) / 8, optimizer::abandonments());
        let held = t.take_locks(locks);
        let header = Header {
            stop,
            frame_words,
            top,
            references: slots.len(),
            locks: held.len(),
            optimized: optimized.len(),
            abandonments,
        };
        let mut words = t.frame_image.borrow_mut();
        words.clear();
        words.extend(header.words());
        // SAFETY: those are this thread's frames, from the exit frame up to the entry frame.
        words.extend(unsafe { std::slice::from_raw_parts(start as *const usize, frame_words) });
        relocate(&mut words[HEADER_WORDS..], top, start, start.wrapping_neg());
        words.extend(slots.iter().map(|&slot| (slot as usize - start) / 8));
        words.extend(held.iter().map(|entry| entry & monitor::RECURSIVE));
        words.extend(optimized.iter().map(|blob| blob.start));
        optimized.iter().for_each(|blob| installed_at(blob.start).hold());
        chunk.words.write(t, 0, &words);

        // SAFETY: each slot holds a current reference or null.
        let stacked = slots
            .iter()
            .map(|&slot| unsafe { slot.read() })
            .chain(held.iter().map(|entry| entry & !monitor::RECURSIVE));
        let others = std::iter::once(awaited).chain(keepers.into_iter().map(Some)).map(Handle::address_of);
        let (access, array) = (vm().heap.access(), chunk.references.object(t));
        for (index, address) in stacked.chain(others).enumerate() {
            // SAFETY: the array was made long enough, and there has been no safepoint since the addresses were read.
            unsafe { access.store(access.element(array, index), Object::from_address(address), Relaxed) };
        }
        chunk.object.set(t, library::continuations(t).expect("loaded").chunk.size, 1);
        t.resume_at(entry.pc, entry.fp, frame::ENTRY_BYTES);
    }
}

/// Whether a virtual thread that blocks on a monitor gives up its carrier, which the library supports from JDK 24 on.
fn preempts() -> bool {
    vm().jdk.version >= 24
}

impl Method {
    /// Whether [`intercept`] runs it, so that no Rust frame lies above its callers when they freeze.
    pub(crate) fn is_intercepted(&self) -> bool {
        let is = |class, name| self.name() == name && self.holder().name == class && self.holder().loader.is_boot();
        self.is_native()
            && (self.role() == Some(Role::Thaw)
                || is("jdk/internal/vm/Continuation", "doYield")
                || preempts() && is("java/lang/Object", "wait0"))
    }
}

/// Runs an intercepted method from its `Arguments` frame. One that freezes comes here again when it thaws.
pub(crate) fn intercept(t: &Mutator, method: &'static Method, exit: &Frame) -> Throws<()> {
    let mut result = 0;
    match t.thawed.take() {
        Some(Stop::WaitCancelled) if t.take_interrupt() => throw!(t, InterruptedException),
        Some(_) => {}
        None if method.role() == Some(Role::Thaw) => return t.thaw(exit),
        None if method.is_static() => match t.prepare_to_freeze()? {
            Ok(freezer) => {
                freezer.freeze(t, Stop::Yield, None);
                return Ok(());
            }
            Err(pinned) => result = pinned as u64,
        },
        None => {
            let slots: SmallVec<[_; 2]> = exit.arguments().map(|(_, slot)| slot).collect();
            // SAFETY: they are the receiver, which is a root while the frame is in place, and a long.
            let (object, millis) = unsafe { (Handle::at(slots[0] as usize), slots[1].read() as i64) };
            if t.wait_or_freeze(object, millis)? {
                return Ok(());
            }
        }
    }
    let (caller, sp) = (exit.word(0), exit.fp + frame::STACK_ARGUMENTS as usize);
    t.state.resume.value.set(result);
    t.resume_at(exit.word(frame::RETURN_ADDRESS), caller, (caller - sp) as u32);
    Ok(())
}

impl Thread {
    /// The exit frame that parts the frames of a mounted virtual thread from those of its carrier.
    pub(crate) fn virtual_boundary(&self) -> Option<usize> {
        self.mounts.borrow().iter().rfind(|mount| mount.is_virtual).map(|mount| mount.boundary)
    }
}

impl Mutator {
    /// `Continuation.enterSpecial`.
    pub fn enter_continuation(&self, continuation: Handle, is_started: bool, is_virtual: bool) -> Throws<()> {
        static THAW: OnceLock<&'static Method> = OnceLock::new();
        let class = library::continuations(self)?.continuation.class;
        let (boundary, locks) = (self.state.exit_frame.get(), self.lock_stack().len());
        self.mounts.borrow_mut().push(Mount {
            continuation: continuation.slot(),
            boundary,
            locks,
            pins: 0,
            is_virtual,
        });
        let outcome = if is_started {
            let flags = access::STATIC | access::NATIVE;
            self.call(THAW.get_or_init(|| Method::made(class, Symbol(b"thaw"), Symbol(b"()V"), flags, Role::Thaw)), &[])
        } else {
            self.call_static(class, "enter", "(Ljdk/internal/vm/Continuation;Z)V", &[continuation.into(), false.into()])
        };
        self.mounts.borrow_mut().pop();
        outcome.map(drop)
    }

    /// `Continuation.pin` with 1, and `unpin` with -1.
    pub fn pin_continuation(&self, change: i32) -> Throws<()> {
        let changed = self
            .mounts
            .borrow_mut()
            .last_mut()
            .map(|mount| mount.pins.checked_add_signed(change).map(|pins| mount.pins = pins));
        if changed == Some(None) {
            throw!(self, IllegalStateException, "Not pinned");
        }
        Ok(())
    }

    /// `Continuation.isPinned0`, for the innermost continuation: the library's number for the reason, or 0.
    pub fn continuation_pin(&self) -> i32 {
        let is_mounted = !self.mounts.borrow().is_empty();
        is_mounted.then(|| self.entry_frame().err()).flatten().map_or(0, |pinned| pinned as i32)
    }

    /// The entry frame of the running continuation, if nothing keeps that from freezing.
    fn entry_frame(&self) -> Result<Frame, Pinned> {
        let mounts = self.mounts.borrow();
        let mount = mounts.last().ok_or(Pinned::Native)?;
        let entry = self.frames().find(|frame| matches!(frame.kind, FrameKind::Entry));
        match entry.filter(|entry| entry.word(frame::PREVIOUS_EXIT) == mount.boundary) {
            _ if mount.pins > 0 => Err(Pinned::CriticalSection),
            None => Err(Pinned::Native),
            // Its carriers could all block on the monitor, and never mount it again.
            Some(_) if !preempts() && self.lock_stack().len() > mount.locks => Err(Pinned::Monitor),
            Some(entry) => Ok(entry),
        }
    }

    fn mounted(&self) -> (Handle<'_>, usize) {
        let mounts = self.mounts.borrow();
        let mount = mounts.last().expect("a running continuation");
        // SAFETY: the local reference lasts as long as the mount.
        (unsafe { Handle::at(mount.continuation) }, mount.locks)
    }

    fn prepare_to_freeze(&self) -> Throws<Result<Freezer<'_>, Pinned>> {
        let entry = match self.entry_frame() {
            Ok(entry) => entry,
            Err(pinned) => return Ok(Err(pinned)),
        };
        let exit = self.frames().next().expect("an exit frame");
        let (mut slots, mut keepers, mut optimized) = (SmallVec::new(), SmallVec::new(), SmallVec::new());
        for frame in self.frames().take_while(|frame| frame.fp != entry.fp) {
            frame.for_each_reference(|slot| slots.push(slot));
            keepers.extend(frame.own_method().and_then(|method| self.keep_loaded(method.holder())));
            if let FrameKind::Optimized(blob, _) = frame.kind {
                optimized.push(blob);
            }
        }
        // With no arguments, an exit frame has no registers worth keeping.
        let is_bare = matches!(exit.kind, FrameKind::Exit(ExitKind::Arguments)) && exit.method().is_static();
        let start = exit.fp - if is_bare { frame::EXIT_METHOD.unsigned_abs() } else { Stubs::EXIT_BYTES } as usize;
        let (continuation, locks) = self.mounted();
        let listed = slots.len() + self.lock_stack().len() - locks;
        let words = HEADER_WORDS + (entry.fp - frame::ENTRY_BYTES as usize - start) / 8 + listed + optimized.len();
        let chunk = self.chunk_with_room(continuation, words, listed + 1 + keepers.len())?;
        Ok(Ok(Freezer { chunk, exit, entry, start, slots, keepers, optimized, locks }))
    }

    fn chunk_with_room(&self, continuation: Handle, words: usize, references: usize) -> Throws<Chunk<'_>> {
        let roomy = |chunk: &Chunk| {
            (words..4 * words).contains(&chunk.words.length(self)) && chunk.references.length(self) >= references
        };
        if let Some(chunk) = Chunk::of(self, continuation)?.filter(roomy) {
            return Ok(chunk);
        }
        let known = library::continuations(self)?;
        let chunk = Chunk {
            object: self.new_instance(known.chunk.class)?,
            words: self.new_array(library().primitive_array(BasicType::Long), words as i32)?,
            references: self.new_array(library().object.array_class(self)?, references as i32)?,
        };
        chunk.object.set_reference(self, known.chunk.words, chunk.words);
        chunk.object.set_reference(self, known.chunk.references, chunk.references);
        continuation.set_reference(self, known.continuation.tail, chunk.object);
        Ok(chunk)
    }

    /// Prepares to freeze the current virtual thread, if it is one and may give up its carrier to block.
    pub(super) fn prepare_to_preempt(&self) -> Option<Freezer<'_>> {
        let is_virtual = self.mounts.borrow().last().is_some_and(|mount| mount.is_virtual);
        if !preempts() || !is_virtual || self.state.current_thread.get() == self.state.carrier_thread.get() {
            return None;
        }
        // With no room to freeze, it can still block its carrier.
        self.prepare_to_freeze().map_err(|thrown| self.catch(thrown)).ok()?.ok()
    }

    /// Brings the mounted continuation's frames back, unless it must go on waiting for a monitor.
    fn thaw(&self, exit: &Frame) -> Throws<()> {
        let entry = exit.caller().expect("an entry frame");
        let chunk = Chunk::of(self, self.mounted().0)?.expect("a frozen continuation");
        let mut header = Header::read(self, chunk.words);
        let base = entry.fp - frame::ENTRY_BYTES as usize - 8 * header.frame_words;
        if self.stack_is_full(base, 0) {
            return Err(self.raise_stack_overflow());
        }
        let listed = header.references + header.locks;
        let awaited = chunk.references.element(self, listed);
        if awaited.is_some_and(|object| !self.acquire_after_freezing(object, &mut header.stop)) {
            chunk.words.write(self, 0, &header.words());
            self.resume_at(entry.pc, entry.fp, frame::ENTRY_BYTES);
            return Ok(());
        }

        let mut image = self.frame_image.borrow_mut();
        let is_stale = header.abandonments != optimizer::abandonments();
        chunk.with_frames(
            self,
            header,
            &mut image,
            is_stale.then_some(&mut |frame| optimizer::divert_if_abandoned(&frame)),
        );
        relocate(&mut image, header.top, 0, base);
        let mut places = SmallVec::<[usize; 32]>::from_elem(0, listed + header.optimized);
        chunk.words.read(self, HEADER_WORDS + header.frame_words, &mut places);
        places.drain(listed..).for_each(|start| installed_at(start).release());
        let (access, array) = (vm().heap.access(), chunk.references.object(self));
        for index in 0..chunk.references.length(self) {
            // SAFETY: the index is in bounds. Nothing from here to the end of the runtime call is a safepoint.
            let address = Object::address_of(unsafe { access.load(access.element(array, index), Relaxed) });
            // SAFETY: as above.
            unsafe { access.store(access.element(array, index), None, Relaxed) };
            match places.get(index) {
                Some(&word) if index < header.references => image[word] = address,
                Some(&tag) => self.push_lock(address + tag),
                None if index == listed && header.stop == Stop::Lock => self.push_lock(address),
                None => {}
            }
        }
        chunk.object.set(self, library::continuations(self)?.chunk.size, 0);

        let kind = Frame::EXIT_KINDS[image[header.top - frame::EXIT_KIND.unsigned_abs() as usize / 8]];
        self.thawed.set((kind == ExitKind::Arguments).then_some(header.stop));
        self.state.resume.image.set(image.as_ptr() as usize);
        self.state.resume.image_bytes.set(8 * image.len());
        let finish = vm().shared.generator.stubs.after_runtime_call(kind);
        self.resume_at(finish as usize, base + 8 * header.top, 8 * header.top as u32);
        Ok(())
    }

    fn frozen_chunk(&self, continuation: Handle) -> Throws<Option<Chunk<'_>>> {
        let size = library::continuations(self)?.chunk.size;
        Ok(Chunk::of(self, continuation)?.filter(|chunk| chunk.object.get::<i32>(self, size) != 0))
    }

    /// The methods of a frozen continuation with their values, and the object whose monitor it waits for or on.
    pub fn frozen_contents(&self, continuation: Handle) -> Throws<(Vec<Contents<'_>>, Option<Handle<'_>>)> {
        let Some(chunk) = self.frozen_chunk(continuation)? else { return Ok((Vec::new(), None)) };
        let (header, mut all) = (Header::read(self, chunk.words), Vec::new());
        let mut references = (0..).map(|index| chunk.references.element(self, index));
        let mut visit = |frame: Frame| {
            // SAFETY: the slot is in the copy, and they come in the order in which they were frozen.
            frame.for_each_reference(|slot| unsafe { slot.write(Handle::address_of(references.next().flatten())) });
            frame.collect_contents(self, &mut all);
        };
        chunk.with_frames(self, header, &mut Vec::new(), Some(&mut visit));
        let held: Vec<_> = references.by_ref().take(header.locks).flatten().collect();
        Ok((Contents::settle(self, all, &held), references.next().flatten()))
    }

    /// The methods of a continuation that is frozen, innermost first.
    pub fn frozen_activations(&self, continuation: Handle) -> Throws<Vec<Activation>> {
        let mut all = Vec::new();
        if let Some(chunk) = self.frozen_chunk(continuation)? {
            let mut visit = |frame: Frame| frame.collect_activations(&mut all);
            chunk.with_frames(self, Header::read(self, chunk.words), &mut Vec::new(), Some(&mut visit));
        }
        Ok(self.keep_all_loaded(all))
    }
}
