//! What frames hold, for `LiveStackFrame` and for thread dumps.

use vela_classfile::Kind;
use vela_classfile::bytecode::{self, Instruction};
use vela_gc::Object;
use vela_jit::abi::{ExitKind, frame};

use super::frame::{Activation, Frame, FrameKind};
use crate::{Handle, Mutator, Thread};

/// A local variable or a slot of the operand stack. One that is dead is zero, and one whose object was never made is null.
#[derive(Clone, Copy)]
pub enum Content<'t> {
    Bits(i64),
    Reference(Option<Handle<'t>>),
}

/// A running method with its values.
pub struct Contents<'t> {
    pub activation: Activation,
    pub is_compiled: bool,
    /// A `long` or `double` is in the second of its two slots.
    pub locals: Vec<Content<'t>>,
    pub operands: Vec<Content<'t>>,
    /// The objects that it has locked, oldest first.
    pub monitors: Vec<Handle<'t>>,
}

impl<'t> Contents<'t> {
    /// `slots` has the kind and word of each live local and operand. `lock` is that of a synchronized method.
    pub(crate) fn new(
        t: &'t Mutator,
        activation: Activation,
        is_compiled: bool,
        slots: &[Option<(Kind, usize)>],
        lock: usize,
    ) -> Contents<'t> {
        // SAFETY: the words are current references or null.
        let reference = |word| unsafe { Object::from_address(word) }.map(|object| t.handle(object));
        let mut locals = vec![Content::Bits(0); slots.len()];
        for (index, (kind, word)) in slots.iter().enumerate().filter_map(|(index, slot)| Some((index, (*slot)?))) {
            match kind {
                Kind::Reference => locals[index] = Content::Reference(reference(word)),
                Kind::Long | Kind::Double => {
                    locals[index..][..2].copy_from_slice(&[Content::Bits(0), Content::Bits(word as i64)])
                }
                _ => locals[index] = Content::Bits((word as i32).into()),
            }
        }
        let operands = locals.split_off((activation.method.header.max_locals as usize).min(slots.len()));
        let blocks = monitor_locals(activation).into_iter().filter_map(|index| match locals.get(index) {
            Some(&Content::Reference(object)) => object,
            _ => None,
        });
        let monitors = reference(lock).into_iter().chain(blocks).collect();
        Contents { activation, is_compiled, locals, operands, monitors }
    }

    /// Keeps the methods loaded, and drops monitors that are not `held`: a local may have been used again.
    pub(crate) fn settle(t: &'t Mutator, mut all: Vec<Contents<'t>>, held: &[Handle]) -> Vec<Contents<'t>> {
        for contents in &mut all {
            contents.monitors.retain(|monitor| held.iter().any(|&held| monitor.is_same(t, held)));
            t.keep_loaded(contents.activation.method.holder());
        }
        all
    }

    fn of_slots(t: &'t Mutator, frame: &Frame) -> Contents<'t> {
        let (method, bci) = (frame.method(), frame.bci());
        let kinds = method.live_slots(bci, frame.callee_exit != Some(ExitKind::Runtime));
        let slot = |(kind, index): (Option<Kind>, u32)| Some((kind?, frame.word(frame::slot(index))));
        let slots: Vec<_> = kinds.into_iter().zip(0..).map(slot).collect();
        let lock = if method.is_synchronized() { frame.word(frame::LOCK) } else { 0 };
        Contents::new(t, Activation { method, bci }, matches!(frame.kind, FrameKind::Baseline(_)), &slots, lock)
    }
}

/// The locals from which the method releases monitors. Frames record no monitors, but compilers keep the object of a
/// `synchronized` block in a local that is live just as long as the block.
fn monitor_locals(Activation { method, .. }: Activation) -> Vec<usize> {
    let code: Vec<_> = method.body().code.iter().flat_map(|code| bytecode::instructions(code.bytes, 0)).collect();
    let released = code.windows(2).filter_map(|pair| match pair {
        &[(_, Instruction::Load(Kind::Reference, index)), (_, Instruction::MonitorExit)] => Some(index as usize),
        _ => None,
    });
    let mut locals: Vec<_> = released.collect();
    locals.sort_unstable();
    locals.dedup();
    locals
}

impl Frame {
    /// Adds the methods that run in this frame, innermost first.
    pub(crate) fn collect_contents<'t>(&self, t: &'t Mutator, all: &mut Vec<Contents<'t>>) {
        match self.kind {
            FrameKind::Interpreted | FrameKind::Baseline(_) => all.push(Contents::of_slots(t, self)),
            FrameKind::Optimized(blob, installed) => all.extend(installed.contents(t, self, self.pc - blob.start)),
            _ => {
                let mut natives = Vec::new();
                self.collect_activations(&mut natives);
                all.extend(natives.into_iter().map(|activation| Contents::new(t, activation, false, &[], 0)));
            }
        }
    }
}

impl Thread {
    /// [`Thread::activations`] with their values, or those of [`Thread::carrier_activations`].
    pub fn contents<'t>(&self, t: &'t Mutator, of_carrier: bool) -> Vec<Contents<'t>> {
        let mut all = Vec::new();
        self.frames_of(of_carrier).for_each(|frame| frame.collect_contents(t, &mut all));
        Contents::settle(t, all, &self.held_monitors(t))
    }
}
