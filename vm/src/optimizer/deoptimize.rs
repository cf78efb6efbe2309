//! Replacing an optimized frame with the interpreted frames that it stands for.
//!
//! The values are first read into handles, since making the objects that escape analysis removed may collect. The new
//! frames are then laid out in a buffer, which the runtime call's stub copies over the old frame.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use vela_classfile::bytecode::decode;
use vela_classfile::{BasicType, Kind, flow};
use vela_jit::abi::{ExitKind, frame};
use vela_jit::compiled::{
    BOX_CACHE, LOWEST_CACHED, OnException, PRESENCE, RemovedObject, Resume, Scope, Site, Slot, Source, Tables,
};
use vela_jit::convention::result_registers;
use vela_jit::flat::Part;
use vela_jit::runtime::{Reason, Trap};
use vela_jit::target::Location;

use super::{Installed, Optimized, word_of};
use crate::exec::frame::{Frame, FrameKind};
use crate::exec::unwind::find_handler;
use crate::thread::safepoint::World;
use crate::{Class, Handle, Method, Mutator, Root, Thread, Throws, vm};

#[derive(Clone, Copy)]
enum Word<'t> {
    Bits(usize),
    Object(Handle<'t>),
}

impl<'t> Word<'t> {
    /// The value of type `ty` that is stored at `address`.
    fn read(t: &'t Mutator, address: *mut usize, ty: BasicType) -> Word<'t> {
        // SAFETY: the word is in this thread's frames, and the tables say what it holds.
        unsafe {
            match (ty, Handle::from_slot(address as usize)) {
                (BasicType::Reference, Some(object)) => Word::Object(t.handle(object.object(t))),
                _ => Word::Bits(address.read()),
            }
        }
    }

    /// Sets a field or an element of a new object.
    fn write(self, t: &Mutator, object: Handle, offset: u32, ty: BasicType) {
        match (self, ty.size_shift()) {
            (Word::Object(value), _) => object.set_reference(t, offset, value),
            (Word::Bits(_), None) => {}
            (Word::Bits(bits), Some(0)) => object.set(t, offset, bits as u8),
            (Word::Bits(bits), Some(1)) => object.set(t, offset, bits as u16),
            (Word::Bits(bits), Some(2)) => object.set(t, offset, bits as u32),
            (Word::Bits(bits), _) => object.set(t, offset, bits),
        }
    }

    fn bits(self, t: &Mutator) -> usize {
        match self {
            Word::Bits(bits) => bits,
            Word::Object(object) => object.object(t).address(),
        }
    }
}

/// An interpreted frame to be.
struct Rebuilt<'t> {
    method: &'static Method,
    bci: u32,
    /// The locals and the operand stack.
    slots: Vec<Word<'t>>,
    /// What a synchronized method has locked.
    lock: Option<Handle<'t>>,
}

/// An optimized frame at one of its sites.
struct Stopped<'f> {
    frame: &'f Frame,
    code: Optimized,
    tables: &'static Tables,
    site: &'static Site,
}

impl<'f> Stopped<'f> {
    fn at(frame: &'f Frame) -> Stopped<'f> {
        let FrameKind::Optimized(blob, installed) = frame.kind else { panic!("not an optimized frame") };
        let site = installed.site(frame.pc - blob.start);
        Stopped { frame, code: Optimized { blob, installed }, tables: &installed.tables, site }
    }

    /// Innermost first.
    fn scopes(&self) -> &'static [Scope] {
        self.site.scopes.of(&self.tables.scopes)
    }

    fn value<'t>(&self, t: &'t Mutator, slot: &Slot, objects: &[Word<'t>]) -> Word<'t> {
        match slot.source {
            Source::Small(bits) => Word::Bits(bits as usize),
            Source::Constant(index) => Word::Bits(self.tables.constants[index as usize] as usize),
            Source::Root(root) => Word::Object(Root(root).get(t).expect("a constant is not null")),
            Source::Removed(index) => objects[index as usize],
            source => Word::read(t, word_of(self.frame, source), slot.ty),
        }
    }

    fn locks(&self, scope: &Scope) -> impl Iterator<Item = &'static Slot> + use<> {
        let first = u32::from(scope.locals) + u32::from(scope.stack);
        scope.slots.of(&self.tables.slots).iter().filter(move |slot| slot.index >= first)
    }

    /// The library's shared box for a removed object with these fields, if there is one.
    fn cached_box<'t>(&self, t: &'t Mutator, fields: &[Slot]) -> Option<Handle<'t>> {
        let (cache, rest) = fields.split_first().filter(|(first, _)| first.index == BOX_CACHE as u32)?;
        let Word::Object(cache) = self.value(t, cache, &[]) else { unreachable!("a cache is an array") };
        let number = rest.first().map_or(0, |field| match (self.value(t, field, &[]).bits(t), field.ty) {
            (bits, BasicType::Int) => i64::from(bits as i32),
            (bits, _) => bits as i64,
        });
        let index = number.wrapping_sub(LOWEST_CACHED) as usize;
        (index < cache.length(t)).then(|| cache.element(t, index))?
    }

    fn make_objects<'t>(&self, t: &'t Mutator) -> Throws<Vec<Word<'t>>> {
        let removed = self.site.objects.of(&self.tables.objects);
        let is_absent = |slot: &Slot| slot.index == PRESENCE as u32 && self.value(t, slot, &[]).bits(t) as u32 == 0;
        let cached = |object: &RemovedObject| self.cached_box(t, object.fields.of(&self.tables.slots));
        let objects = removed.iter().map(|object| match object.length {
            _ if object.fields.of(&self.tables.slots).iter().any(is_absent) => Ok(Word::Bits(0)),
            Some(length) => t.new_array(Class::from_id(object.class), length as i32).map(Word::Object),
            None => cached(object).map_or_else(|| t.new_blank(Class::from_id(object.class)), Ok).map(Word::Object),
        });
        let objects = objects.collect::<Throws<Vec<_>>>()?;
        for (&object, description) in objects.iter().zip(removed) {
            let (Word::Object(object), None) = (object, cached(description)) else { continue };
            let is_real = |field: &&Slot| ![PRESENCE, BOX_CACHE].contains(&(field.index as i32));
            for field in description.fields.of(&self.tables.slots).iter().filter(is_real) {
                self.value(t, field, &objects).write(t, object, field.index, field.ty);
            }
        }
        std::sync::atomic::fence(std::sync::atomic::Ordering::Release);
        Ok(objects)
    }

    /// The frames, outermost first, with the locks on removed objects now taken.
    fn rebuild<'t>(&self, t: &'t Mutator) -> Throws<Vec<Rebuilt<'t>>> {
        let objects = self.make_objects(t)?;
        let rebuild = |scope: &Scope| {
            let mut slots = vec![Word::Bits(0); usize::from(scope.locals) + usize::from(scope.stack)];
            let mut lock = None;
            for slot in scope.slots.of(&self.tables.slots) {
                match (self.value(t, slot, &objects), slots.get_mut(slot.index as usize)) {
                    (value, Some(place)) => *place = value,
                    (Word::Object(locked), None) => {
                        lock = lock.or(scope.synchronized.then_some(locked));
                        if let Source::Removed(_) = slot.source {
                            t.lock(locked);
                        }
                    }
                    (Word::Bits(_), None) => unreachable!("null is never locked"),
                }
            }
            Rebuilt { method: Method::from_id(scope.method), bci: scope.bci.into(), slots, lock }
        };
        Ok(self.scopes().iter().rev().map(rebuild).collect())
    }

    /// Makes the current runtime call go on in the interpreter, in `frames` instead of this frame.
    fn resume(&self, t: &Mutator, frames: &[Rebuilt]) {
        const LINK_BYTES: usize = frame::STACK_ARGUMENTS as usize;
        let interpreter = &vm().shared.generator.interpreter;
        let bytes =
            frames.iter().map(|new| new.method.header.frame_bytes as usize + LINK_BYTES).sum::<usize>() - LINK_BYTES;
        let (sp, mut fp) = (self.frame.fp - bytes, self.frame.fp);
        let mut image = t.frame_image.borrow_mut();
        image.clear();
        image.resize(bytes / 8, 0);
        let mut set = |fp: usize, offset: i32, word| image[(fp.wrapping_add_signed(offset as isize) - sp) / 8] = word;
        for (depth, new) in frames.iter().enumerate() {
            if let Some(caller) = depth.checked_sub(1).map(|depth| &frames[depth]) {
                let caller_fp = fp;
                fp -= caller.method.header.frame_bytes as usize + LINK_BYTES;
                set(fp, 0, caller_fp);
                set(fp, frame::RETURN_ADDRESS, interpreter.return_point(caller.result()) as usize);
            }
            set(fp, frame::METHOD, new.method.id().0 as usize);
            set(fp, frame::INSTRUCTION, new.method.body().bytecode.as_ptr() as usize + new.bci as usize);
            set(fp, frame::TOP, frame::slot(new.slots.len() as u32) as usize);
            set(fp, frame::LOCK, Handle::address_of(new.lock));
            new.slots.iter().zip(0..).for_each(|(word, index)| set(fp, frame::slot(index), word.bits(t)));
        }
        t.state.resume.image.set(image.as_ptr() as usize);
        t.state.resume.image_bytes.set(bytes);
        t.resume_at(interpreter.resume as usize, fp, (fp - sp) as u32);
    }

    /// Asks for code that has its own paths to the handlers that an exception here needs.
    fn expect_exceptions(&self, t: &Mutator, exception: Handle) {
        // Loading a class takes stack and heap.
        let may_load = !exception.class(t).chain().any(|class| class.name == "java/lang/VirtualMachineError");
        let mut learned = false;
        for method in self.scopes().iter().filter(|scope| scope.catches).map(|scope| Method::from_id(scope.method)) {
            learned |= method.body().optimizer.record(Trap { reason: Reason::Exception, bci: 0 });
            for handler in method.body().code.iter().flat_map(|code| code.handlers()) {
                if may_load && handler.catch_type != 0 && method.holder().resolved_class(handler.catch_type).is_none() {
                    learned |=
                        method.holder().resolve_class(t, handler.catch_type).map_err(|thrown| t.catch(thrown)).is_ok();
                }
            }
        }
        if learned || self.code.installed.count_exception() {
            self.code.retire("an exception needs a handler");
        }
    }
}

impl Installed {
    /// Returns whether so many exceptions have needed the interpreter that other code must have learned of them first.
    fn count_exception(&self) -> bool {
        const TOO_MANY: u32 = 50;
        self.exceptions.fetch_add(1, Relaxed) == TOO_MANY
            && self.method.body().optimizer.compilations.load(Relaxed) < 10
    }
}

impl Rebuilt<'_> {
    /// What the current instruction pushes.
    fn result(&self) -> Option<Kind> {
        let code = self.method.body().code.expect("a method with code");
        flow::stack_effect(&decode(code.bytes, self.bci).0, self.method.holder().pool()).1
    }
}

/// A guard has failed.
pub(crate) fn deoptimize(t: &Mutator, frame: &Frame) -> Throws<()> {
    let stopped = Stopped::at(frame);
    let (trap, method) = (stopped.site.trap.expect("a guard has a trap"), Method::from_id(stopped.scopes()[0].method));
    if trap.reason != Reason::Stress {
        method.body().optimizer.record(trap);
        stopped.code.retire(format_args!("{:?} in {method} at {}", trap.reason, trap.bci));
    } else if t.next_hash().is_multiple_of(8) {
        t.frames().for_each(|frame| divert(&frame, |_| true));
    }
    leave(t, frame)
}

/// Goes on in the interpreter from a guard or a poll.
pub(crate) fn leave(t: &Mutator, frame: &Frame) -> Throws<()> {
    let stopped = Stopped::at(frame);
    stopped.resume(t, &stopped.rebuild(t)?);
    Ok(())
}

/// Makes the value whose parts a call has returned in registers.
fn returned_value<'t>(t: &'t Mutator, frame: &Frame, class: &'static Class) -> Throws<Word<'t>> {
    let of = class.value.as_ref().expect("a value class").ty;
    let read = |(part, location): (&Part, Location)| {
        let source = match location {
            Location::Integer(register) => Source::Integer(register),
            Location::Float(register) => Source::Float(register),
            Location::Stack(_) => unreachable!("parts are returned in registers"),
        };
        Word::read(t, word_of(frame, source), part.ty)
    };
    let words: Vec<_> =
        of.parts.iter().zip(result_registers(&vm().target, of.types()).expect("few parts")).map(read).collect();
    let value = t.new_blank(class)?;
    of.parts.iter().zip(words).for_each(|(part, word)| word.write(t, value, part.offset as u32, part.ty));
    std::sync::atomic::fence(std::sync::atomic::Ordering::Release);
    Ok(Word::Object(value))
}

/// A call has returned to a frame of abandoned code.
pub(crate) fn diverted_return(t: &Mutator, frame: &Frame) -> Throws<()> {
    let (stopped, registers) = (Stopped::at(frame), vm().target.registers());
    let ty = stopped.site.result;
    let is_done = stopped.scopes()[0].resume == Resume::During;
    let result = ty.kind().filter(|_| is_done).map(|kind| {
        let register =
            if kind.is_floating() { Source::Float(registers.float_result) } else { Source::Integer(registers.result) };
        Word::read(t, word_of(frame, register), ty)
    });
    let result = match (result, stopped.site.result_by_parts.map(Class::from_id)) {
        (Some(Word::Object(mark)), Some(class)) if mark.is_same(t, class.mirror()) => {
            Some(returned_value(t, frame, class)?)
        }
        _ => result,
    };
    let mut frames = stopped.rebuild(t)?;
    if let Some(top) = frames.last_mut().filter(|_| is_done) {
        let slots = top.result().map_or(0, Kind::slots) as usize;
        top.slots.extend(std::iter::repeat_n(result.unwrap_or(Word::Bits(0)), slots));
        top.bci += decode(top.method.body().code.expect("a method with code").bytes, top.bci).1;
    }
    stopped.resume(t, &frames);
    Ok(())
}

/// Handles an exception in an optimized frame and says so, or leaves it to the caller.
pub(crate) fn unwind<'t>(t: &'t Mutator, frame: &Frame, exception: &mut Handle<'t>) -> bool {
    let stopped = Stopped::at(frame);
    match stopped.site.on_exception {
        OnException::Propagate => return false,
        OnException::Land(offset) if !stopped.code.is_abandoned() => {
            t.state.resume.value.set(exception.object(t).address() as u64);
            t.resume_at(stopped.code.blob.start + offset as usize, frame.fp, stopped.tables.frame_bytes);
            return true;
        }
        OnException::Land(_) => {}
        OnException::Deoptimize => stopped.expect_exceptions(t, *exception),
    }
    let unlock = |locked: Handle, exception: &mut Handle<'t>| {
        if let Err(thrown) = t.unlock(locked) {
            *exception = t.catch(thrown);
        }
    };
    let mut frames = stopped.rebuild(t).unwrap_or_else(|thrown| {
        // With no room for the removed objects the frames cannot be made, and end without their handlers.
        *exception = t.catch(thrown);
        let taken = stopped.scopes().iter().flat_map(|scope| stopped.locks(scope));
        for slot in taken.filter(|slot| !matches!(slot.source, Source::Removed(_))) {
            if let Word::Object(locked) = stopped.value(t, slot, &[]) {
                unlock(locked, exception);
            }
        }
        Vec::new()
    });
    while let Some(top) = frames.last_mut() {
        if let Some(handler) = find_handler(t, top.method, top.bci, exception) {
            top.slots.truncate(top.method.header.max_locals as usize);
            top.slots.push(Word::Object(*exception));
            top.bci = handler;
            stopped.resume(t, &frames);
            return true;
        }
        if let Some(locked) = top.lock {
            unlock(locked, exception);
        }
        frames.pop();
    }
    false
}

/// Makes a frame, if it is optimized and chosen, deoptimize when control returns to it.
fn divert(frame: &Frame, is_chosen: impl Fn(&Installed) -> bool) {
    if let FrameKind::Optimized(_, installed) = frame.kind
        && is_chosen(installed)
    {
        let callee = Frame { fp: frame.callee_fp, ..*frame };
        frame.set_word(frame::DIVERTED_RETURN, frame.pc);
        callee.set_word(frame::RETURN_ADDRESS, vm().shared.generator.stubs.diverted_return as usize);
    }
}

pub(crate) fn divert_if_abandoned(frame: &Frame) {
    divert(frame, |installed| installed.is_abandoned.load(Relaxed));
}

impl Thread {
    /// Deoptimizes the running frame if it may rely on an earlier check of a memory scope. Frames in calls check again.
    pub fn forget_checked_scopes(&self, _: &World) {
        let running = self.frames().nth(1).filter(|frame| frame.callee_exit == Some(ExitKind::Saving));
        running.into_iter().for_each(|frame| divert(&frame, |installed| installed.checks_scopes));
    }
}

static ABANDONMENTS: AtomicUsize = AtomicUsize::new(0);

/// How often code has been abandoned. Frames that were off every stack meanwhile have yet to be diverted.
pub(crate) fn abandonments() -> usize {
    ABANDONMENTS.load(Relaxed)
}

/// Sees to it that no more of the given code runs.
pub(super) fn abandon(t: &Mutator, broken: &[Optimized]) {
    broken.iter().for_each(|code| code.retire("an assumption failed"));
    t.stop_world(|world| {
        broken.iter().for_each(|code| code.installed.is_abandoned.store(true, Relaxed));
        ABANDONMENTS.fetch_add(1, Relaxed);
        world.threads().flat_map(Thread::frames).for_each(|frame| divert_if_abandoned(&frame));
    });
}
