//! Walking a thread's frames, by their chain of frame pointers.
//!
//! A thread that is being walked is the current one, inside the runtime, or is stopped. Either way its innermost frame
//! is an exit frame. An entry frame leads to the exit frame before it, past the Rust and C frames in between.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use vela_classfile::Kind;
use vela_gc::Roots;
use vela_jit::abi::{ExitKind, MethodId, frame};
use vela_jit::target::Location;

use super::code::{self, Blob, Owner};
use crate::class::Annotations;
use crate::thread::safepoint::World;
use crate::{Class, Method, Mutator, Thread, optimizer, vm};

/// A method that is running, as Java code sees it.
#[derive(Clone, Copy, Debug)]
pub struct Activation {
    pub method: &'static Method,
    pub bci: u32,
}

#[derive(Clone, Copy)]
pub enum FrameKind {
    Exit(ExitKind),
    Interpreted,
    Baseline(&'static Blob),
    Optimized(&'static Blob, &'static optimizer::Installed),
    /// Rust's call of the frame below.
    Entry,
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub kind: FrameKind,
    pub fp: usize,
    /// The true return address into this frame; 0 for an exit frame.
    pub pc: usize,
    /// The frame below, which holds the return address; 0 for an exit frame.
    pub callee_fp: usize,
    /// Its kind, if it is an exit frame.
    pub callee_exit: Option<ExitKind>,
}

impl Frame {
    /// By their numbers.
    pub(crate) const EXIT_KINDS: [ExitKind; 4] =
        [ExitKind::Runtime, ExitKind::Saving, ExitKind::Arguments, ExitKind::Native];

    fn exit(fp: usize) -> Option<Frame> {
        let mut exit = Frame { kind: FrameKind::Entry, fp, pc: 0, callee_fp: 0, callee_exit: None };
        exit.kind = FrameKind::Exit(
            Frame::EXIT_KINDS[(fp != 0).then(|| exit.word(frame::EXIT_KIND))?.min(ExitKind::Native as usize)],
        );
        Some(exit)
    }

    /// The frames from the exit frame at `fp` outward. None is looked at before it is asked for.
    pub(crate) fn chain(fp: usize) -> impl Iterator<Item = Frame> {
        let mut last: Option<Frame> = None;
        std::iter::from_fn(move || {
            last = last.map_or_else(|| Frame::exit(fp), |frame| frame.caller());
            last
        })
        .fuse()
    }

    pub(crate) fn collect_activations(&self, all: &mut Vec<Activation>) {
        let _ = self.activations(&mut |activation| {
            all.push(activation);
            ControlFlow::Continue(())
        });
    }

    #[inline]
    pub fn slot(&self, offset: i32) -> *mut usize {
        self.fp.wrapping_add_signed(offset as isize) as *mut usize
    }

    #[inline]
    pub fn word(&self, offset: i32) -> usize {
        // SAFETY: the frame is on a stack that stands still, and the offset is one of its kind's.
        unsafe { self.slot(offset).read() }
    }

    #[inline]
    pub fn set_word(&self, offset: i32, value: usize) {
        // SAFETY: as for `word`.
        unsafe { self.slot(offset).write(value) }
    }

    #[inline]
    pub fn caller(&self) -> Option<Frame> {
        let callee_exit = match self.kind {
            FrameKind::Entry => return Frame::exit(self.word(frame::PREVIOUS_EXIT)),
            FrameKind::Exit(kind) => Some(kind),
            _ => None,
        };
        let (fp, pc, generator) = (self.word(0), self.word(frame::RETURN_ADDRESS), &vm().shared.generator);
        let mut caller = Frame { kind: FrameKind::Entry, fp, pc, callee_fp: self.fp, callee_exit };
        if pc == generator.stubs.diverted_return as usize {
            caller.pc = caller.word(frame::DIVERTED_RETURN);
        }
        if generator.interpreter.code.contains(&(pc as u32)) {
            caller.kind = FrameKind::Interpreted;
        } else if pc != generator.stubs.java_return as usize {
            let blob = code::blob_at(caller.pc).unwrap_or_else(|| panic!("a frame returns to {pc:#x}"));
            caller.kind = match &blob.owner {
                Owner::Baseline(_) => FrameKind::Baseline(blob),
                Owner::Optimized(installed) => FrameKind::Optimized(blob, installed),
            };
        }
        Some(caller)
    }

    /// The method of an interpreted or baseline frame, or that which an `Arguments` or `Native` frame calls.
    pub fn method(&self) -> &'static Method {
        let offset = match self.kind {
            FrameKind::Exit(ExitKind::Native) => frame::EXIT_KIND,
            FrameKind::Exit(_) => frame::EXIT_METHOD,
            _ => frame::METHOD,
        };
        Method::from_id(MethodId(self.word(offset) as u32))
    }

    /// That method, if the frame is of such a kind.
    pub(crate) fn own_method(&self) -> Option<&'static Method> {
        use {ExitKind::*, FrameKind::*};
        matches!(self.kind, Interpreted | Baseline(_) | Exit(Arguments | Native)).then(|| self.method())
    }

    /// The current instruction of an interpreted or baseline frame.
    pub fn bci(&self) -> u32 {
        match self.kind {
            FrameKind::Baseline(blob) => blob.bci_at(self.pc),
            _ => (self.word(frame::INSTRUCTION) - self.method().header.bytecode.load(Relaxed)) as u32,
        }
    }

    /// Visits the methods that are running in this frame, innermost first.
    #[inline]
    pub fn activations(&self, visit: &mut impl FnMut(Activation) -> ControlFlow<()>) -> ControlFlow<()> {
        match self.kind {
            FrameKind::Interpreted | FrameKind::Baseline(_) => {
                visit(Activation { method: self.method(), bci: self.bci() })
            }
            FrameKind::Exit(ExitKind::Native) => visit(Activation { method: self.method(), bci: 0 }),
            FrameKind::Exit(ExitKind::Arguments) if !self.method().is_static() && self.method().is_intercepted() => {
                visit(Activation { method: self.method(), bci: 0 })
            }
            FrameKind::Optimized(blob, installed) => installed.activations(self.pc - blob.start).try_for_each(visit),
            _ => ControlFlow::Continue(()),
        }
    }

    /// Where each argument of an `Arguments` frame is.
    pub fn arguments(&self) -> impl Iterator<Item = (Kind, *mut usize)> {
        let kinds: Vec<_> = self.method().signature().kinds().collect();
        let locations = vm().target.java_arguments(kinds.iter().map(|kind| kind.is_floating())).locations;
        kinds.into_iter().zip(locations.into_iter().map(|location| {
            self.slot(match location {
                Location::Integer(register) => frame::saved_integer(register.0),
                Location::Float(register) => frame::saved_float(register.0),
                Location::Stack(word) => frame::STACK_ARGUMENTS + 8 * word as i32,
            })
        }))
    }

    /// Visits each slot that holds a reference or null.
    pub fn for_each_reference(&self, mut visit: impl FnMut(*mut usize)) {
        match self.kind {
            FrameKind::Interpreted | FrameKind::Baseline(_) => {
                let (method, in_call) = (self.method(), self.callee_exit != Some(ExitKind::Runtime));
                method.for_each_reference(self.bci(), in_call, |index| visit(self.slot(frame::slot(index))));
                if method.is_synchronized() {
                    visit(self.slot(frame::LOCK));
                }
            }
            FrameKind::Optimized(blob, installed) => installed.for_each_reference(self, self.pc - blob.start, visit),
            FrameKind::Exit(ExitKind::Arguments) => {
                self.arguments().filter(|&(kind, _)| kind == Kind::Reference).for_each(|(_, slot)| visit(slot))
            }
            FrameKind::Exit(ExitKind::Native) => {
                let count = self.method().signature().kinds().filter(|&kind| kind == Kind::Reference).count();
                (0..count as u32).for_each(|index| visit(self.slot(frame::native_reference(index))))
            }
            _ => {}
        }
    }
}

impl Thread {
    /// The frames, innermost first. This is the current thread, or the world is stopped.
    pub fn frames(&self) -> impl Iterator<Item = Frame> + use<> {
        Frame::chain(self.state.exit_frame.get())
    }

    /// Visits the running methods, innermost first: those of the virtual thread, if one is mounted. This is the current thread, or the world is stopped.
    #[inline]
    pub fn walk(&self, mut visit: impl FnMut(Activation) -> ControlFlow<()>) {
        let boundary = self.virtual_boundary();
        let _ = self
            .frames()
            .take_while(|frame| Some(frame.fp) != boundary)
            .try_for_each(|frame| frame.activations(&mut visit));
    }

    /// The frames of the platform thread without those of a virtual thread that it carries, or else those of the
    /// current thread, whichever that is.
    pub(super) fn frames_of(&self, of_carrier: bool) -> impl Iterator<Item = Frame> {
        let boundary = self.virtual_boundary();
        let own = self.frames().skip_while(move |frame| of_carrier && boundary.is_some_and(|fp| frame.fp != fp));
        own.take_while(move |frame| of_carrier || Some(frame.fp) != boundary)
    }

    fn activations_of(&self, of_carrier: bool) -> Vec<Activation> {
        let mut all = Vec::new();
        self.frames_of(of_carrier).for_each(|frame| frame.collect_activations(&mut all));
        all
    }

    pub fn activations(&self) -> Vec<Activation> {
        self.activations_of(false)
    }

    /// The methods of the platform thread, without those of a virtual thread that it carries.
    pub fn carrier_activations(&self) -> Vec<Activation> {
        self.activations_of(true)
    }
}

impl Method {
    /// Whether it only carries a reflective or method handle call, and so is nobody's caller.
    pub fn is_call_plumbing(&self) -> bool {
        let is = |class: &Class, name| class.loader.is_boot() && class.name == name;
        is(self.holder(), "java/lang/reflect/Method") && self.name() == "invoke"
            || self.holder().chain().any(|class| is(class, "jdk/internal/reflect/MethodAccessorImpl"))
            || self.annotations().has(Annotations::LAMBDA_FORM)
    }
}

impl Method {
    /// Whether the library has the VM look for its arguments on the stack, so that it must keep a frame of slots.
    pub fn shows_its_locals(&self) -> bool {
        let holders: &[&str] = match self.name().0 {
            b"executePrivileged" => &["java/security/AccessController"],
            b"runWith" => &["java/lang/Thread", "java/lang/ScopedValue$Carrier"],
            _ => &[],
        };
        holders.iter().any(|&name| self.holder().name == name)
    }
}

impl Mutator {
    /// Keeps the classes of another thread's methods loaded for the current scope.
    pub fn keep_all_loaded(&self, stack: Vec<Activation>) -> Vec<Activation> {
        stack.iter().for_each(|activation| _ = self.keep_loaded(activation.method.holder()));
        stack
    }

    /// A live reference among the locals of the innermost `wanted` method, which [shows them](Method::shows_its_locals).
    pub fn reference_local(&self, wanted: impl Fn(&Method) -> bool, index: u32) -> Option<crate::Handle<'_>> {
        let has_slots = |frame: &Frame| matches!(frame.kind, FrameKind::Interpreted | FrameKind::Baseline(..));
        let found = self.frames().filter(has_slots).find(|frame| wanted(frame.method()))?;
        // SAFETY: the collector keeps a live reference current.
        unsafe { vela_gc::Object::from_address(found.word(frame::slot(index))) }.map(|object| self.handle(object))
    }

    /// Whether a `jobject` is one of this thread's handles, or was passed to a native method that it is running.
    pub fn is_local_reference(&self, reference: usize) -> bool {
        let was_passed = |frame: Frame| {
            let (method, mut found) = (frame.method(), false);
            frame.for_each_reference(|slot| found |= slot as usize == reference);
            found || method.is_static() && method.holder().mirror_root().address() as usize == reference
        };
        self.owns_handle(reference) || self.native_frames().any(was_passed)
    }

    pub fn native_frames(&self) -> impl Iterator<Item = Frame> {
        self.frames().filter(|frame| matches!(frame.kind, FrameKind::Exit(ExitKind::Native)))
    }

    /// The method `depth` calls up from the innermost, leaving out call plumbing above that.
    pub fn caller(&self, depth: usize) -> Option<&'static Method> {
        let (mut found, mut seen) = (None, 0);
        self.walk(|Activation { method, .. }| {
            if seen < depth {
                seen += 1;
            } else if !method.is_call_plumbing() {
                found = Some(method);
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });
        found
    }
}

pub(crate) fn report_roots(_: &World, thread: &Thread, roots: &mut Roots) {
    for frame in thread.frames() {
        // SAFETY: the thread is stopped, and its frames' maps are exact.
        frame.for_each_reference(|slot| unsafe { roots.strong(slot) });
        match frame.kind {
            FrameKind::Optimized(_, installed) => installed.reach(),
            _ => frame.own_method().into_iter().for_each(|method| method.holder().arena.reach()),
        }
    }
}
