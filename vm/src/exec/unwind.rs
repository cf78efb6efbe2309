//! Finding the handler for an exception (JVMS 2.10), and leaving the runtime for somewhere other than the caller.

use std::sync::atomic::Ordering::Relaxed;

use vela_classfile::Handler;
use vela_jit::abi::frame;

use super::frame::{Frame, FrameKind};
use crate::{Class, Handle, Method, Mutator, Thrown, Throws, optimizer, vm};

impl Mutator {
    /// Makes the current runtime call go on at `pc`, in the frame at `fp` that takes `bytes`.
    pub(crate) fn resume_at(&self, pc: usize, fp: usize, bytes: u32) {
        let resume = &self.state.resume;
        resume.pc.set(pc);
        resume.fp.set(fp);
        resume.sp.set(fp - bytes as usize);
    }
}

/// Sends the pending exception to its handler, or out to the Rust code that called Java. Frames stay in place, and
/// may be scanned, until the runtime call returns.
pub(crate) fn unwind(t: &Mutator, thrown: Thrown) {
    let mut exception = t.catch(thrown);
    for frame in t.frames() {
        match frame.kind {
            FrameKind::Exit(_) => {}
            FrameKind::Entry => {
                t.throw(exception);
                return t.resume_at(frame.pc, frame.fp, frame::ENTRY_BYTES);
            }
            FrameKind::Optimized(..) => {
                if optimizer::unwind(t, &frame, &mut exception) {
                    return;
                }
            }
            FrameKind::Interpreted | FrameKind::Baseline(_) => {
                if let Some(handler) = find_handler(t, frame.method(), frame.bci(), &mut exception) {
                    return enter_handler(t, &frame, handler, exception);
                }
                if frame.method().is_synchronized() {
                    // SAFETY: the slot is a root while the frame is in place.
                    let locked = unsafe { Handle::at(frame.slot(frame::LOCK) as usize) };
                    if let Err(thrown) = t.unlock(locked) {
                        exception = t.catch(thrown);
                    }
                }
            }
        }
    }
    unreachable!("Java frames lie under an entry frame");
}

/// The bci of the handler in `method`. An error in resolving a handler's class replaces the exception.
pub(crate) fn find_handler<'t>(
    t: &'t Mutator,
    method: &'static Method,
    bci: u32,
    exception: &mut Handle<'t>,
) -> Option<u32> {
    let mut covering = method.body().code?.handlers().filter(|handler| handler.covers(bci));
    let found = covering.find(|handler| {
        catches(t, method.holder(), handler, exception.class(t)).unwrap_or_else(|thrown| {
            *exception = t.catch(thrown);
            false
        })
    });
    found.map(|handler| handler.target)
}

/// Loads a class only if its name leaves the answer open, since there may be no stack or heap for that.
fn catches(t: &Mutator, holder: &'static Class, handler: &Handler, thrown: &'static Class) -> Throws<bool> {
    if handler.catch_type == 0 {
        return Ok(true);
    }
    if let Some(caught) = holder.resolved_class(handler.catch_type) {
        return Ok(thrown.is_subtype_of(caught));
    }
    let name = holder.pool().class_name(handler.catch_type);
    match thrown.chain().find(|class| class.name.0 == name) {
        None => Ok(false),
        Some(_) if name.starts_with(b"java/") => Ok(true),
        Some(_) => Ok(thrown.is_subtype_of(holder.resolve_class(t, handler.catch_type)?)),
    }
}

fn enter_handler(t: &Mutator, frame: &Frame, bci: u32, exception: Handle) {
    let header = &frame.method().header;
    frame.set_word(frame::slot(header.max_locals), exception.object(t).address());
    let pc = if let FrameKind::Baseline(blob) = frame.kind {
        blob.entry_at(bci).expect("a reachable handler")
    } else {
        frame.set_word(frame::INSTRUCTION, header.bytecode.load(Relaxed) + bci as usize);
        frame.set_word(frame::TOP, frame::slot(header.max_locals + 1) as usize);
        vm().shared.generator.interpreter.resume as usize
    };
    t.resume_at(pc, frame.fp, header.frame_bytes);
}
