//! `StackWalker`. The library asks for frames in batches, while the call that began the walk is still under way.
//!
//! The entry points gained arguments in JDK 21 and changed again in 22, so they take plain words.

use vela_jit::abi::MethodId;
use vela_vm::class::Annotations;
use vela_vm::exec::contents::{Content, Contents};
use vela_vm::exec::frame::Activation;
use vela_vm::link::member_name;
use vela_vm::object::backtrace;
use vela_vm::{Class, Handle, Method, Mutator, Throws, Value, library, throw, vm};

use crate::boundary::{Local, local};

const CLASSES_ONLY: i32 = 0x2;
const CALLER_CLASS: i32 = 0x4;
const SHOW_HIDDEN: i32 = 0x20;
const LIVE_FRAMES: i32 = 0x100;
/// The field that holds a frame's class or method from JDK 22 on.
const CLASS_OR_METHOD: &str = "classOrMemberName";

/// The frames still to be handed over. Its address is the walk's anchor.
type Cursor<'t> = std::vec::IntoIter<(Activation, Option<Box<Contents<'t>>>)>;

/// Whether a batch's size counts the buffer's reserved elements, and a batch's result is its number of frames.
fn counts_frames() -> bool {
    vm().jdk.version >= 22
}

/// Fills `frames` from `start` on, and gives how many it filled.
fn fill(t: &Mutator, cursor: &mut Cursor, mode: i32, size: i32, start: i32, frames: Handle) -> Throws<i32> {
    let room = if counts_frames() { size - start } else { size };
    let shows_hidden = mode & (SHOW_HIDDEN | CALLER_CLASS) == SHOW_HIDDEN;
    let shown = cursor.filter(|(frame, _)| shows_hidden || !frame.method.is_hidden());
    let batch: Vec<_> = shown.take(room as usize).collect();
    if let Some((first, _)) = batch.first().filter(|(first, _)| mode & CALLER_CLASS != 0 && is_sensitive(first.method))
    {
        let method = first.method.source_form();
        throw!(
            t,
            UnsupportedOperationException,
            "StackWalker::getCallerClass called from @CallerSensitive '{method}' method"
        );
    }
    for (index, &(activation, ref contents)) in (start as usize..).zip(&batch) {
        if let Some(contents) = contents {
            describe_contents(t, t.non_null(frames.element(t, index))?, contents)?;
        }
        t.scope(|t| match frames.element(t, index).filter(|frame| frame.class(t) != library().class.class) {
            Some(frame) => describe(t, frame, activation, mode),
            None => {
                frames.set_element(t, index, activation.method.holder().mirror());
                Ok(())
            }
        })?;
    }
    Ok(batch.len() as i32)
}

fn is_sensitive(method: &Method) -> bool {
    method.annotations().has(Annotations::CALLER_SENSITIVE)
}

fn describe(t: &Mutator, frame: Handle, Activation { method, bci }: Activation, mode: i32) -> Throws<()> {
    let (class, holder) = (frame.class(t), method.holder());
    if mode & CLASSES_ONLY == 0 {
        frame.set(t, class.offset_of("bci"), bci);
    }
    let Some(field) = class.field_named(CLASS_OR_METHOD) else {
        let member = t.non_null(frame.reference(t, class.offset_of("memberName")))?;
        for unknown in ["name", "type"] {
            member.set_reference(t, member.class(t).offset_of(unknown), None);
        }
        return member_name::set_method(t, member, method, holder, true);
    };
    let hidden = if method.is_hidden() { member_name::HIDDEN_MEMBER } else { 0 };
    let sensitive = if is_sensitive(method) { member_name::CALLER_SENSITIVE } else { 0 };
    let flags = class.offset_of("flags");
    frame.set(t, flags, frame.get::<i32>(t, flags) | i32::from(method.flags) | hidden | sensitive);
    let mut named = holder.mirror();
    if mode & CLASSES_ONLY == 0 {
        let resolved = t.boot_class("java/lang/invoke/ResolvedMethodName")?;
        named = t.new_instance(resolved)?;
        named.set(t, resolved.offset_of("vmtarget"), method.id().0);
        named.set_reference(t, resolved.offset_of("vmholder"), holder.mirror());
    }
    frame.set_reference(t, field.offset, named);
    Ok(())
}

/// Fills in what a `LiveStackFrameInfo` has beyond a `StackFrameInfo`.
fn describe_contents(t: &Mutator, frame: Handle, contents: &Contents) -> Throws<()> {
    let class = frame.class(t);
    let monitors: Vec<_> = contents.monitors.iter().map(|&monitor| Content::Reference(Some(monitor))).collect();
    for (name, values) in [("monitors", &monitors), ("locals", &contents.locals), ("operands", &contents.operands)] {
        let array = t.new_array(library().object.array_class(t)?, values.len() as i32)?;
        for (index, &value) in values.iter().enumerate() {
            let boxing = "(J)Ljava/lang/LiveStackFrame$PrimitiveSlot;";
            let element = match value {
                Content::Bits(bits) => t.call_static(class, "asPrimitive", boxing, &[bits.into()])?.reference(),
                Content::Reference(object) => object,
            };
            array.set_element(t, index, element);
        }
        frame.set_reference(t, class.offset_of(name), array);
    }
    frame.set(t, class.offset_of("mode"), 1 + i32::from(contents.is_compiled));
    Ok(())
}

/// The frames of the current thread or of a frozen continuation, with their values if `is_live`.
fn frames_to_walk<'t>(t: &'t Mutator, frozen: Option<Handle>, is_live: bool) -> Throws<Cursor<'t>> {
    let all: Vec<_> = if is_live {
        let all =
            frozen.map_or_else(|| Ok(t.contents(t, false)), |frozen| t.frozen_contents(frozen).map(|all| all.0))?;
        all.into_iter().map(|contents| (contents.activation, Some(Box::new(contents)))).collect()
    } else {
        let all = frozen.map_or_else(|| Ok(t.activations()), |frozen| t.frozen_activations(frozen))?;
        all.into_iter().map(|activation| (activation, None)).collect()
    };
    Ok(all.into_iter())
}

/// What [`describe`] put in a `StackFrameInfo`.
fn activation_of(t: &Mutator, frame: Handle) -> Throws<Activation> {
    let class = frame.class(t);
    let field = class.field_named(CLASS_OR_METHOD).map_or_else(|| class.offset_of("memberName"), |field| field.offset);
    let named = t.non_null(frame.reference(t, field))?;
    let method = Method::from_id(MethodId(named.get(t, named.class(t).offset_of("vmtarget"))));
    Ok(Activation { method, bci: frame.get(t, class.offset_of("bci")) })
}

fn is_walker(class: &'static Class) -> bool {
    let names = ["java/lang/StackWalker", "java/lang/StackStreamFactory$AbstractStackWalker"];
    class.chain().any(|class| class.loader.is_boot() && names.iter().any(|name| class.name == *name))
}

exports! {
    fn JVM_CallStackWalk(t, walker: Handle, mode: i32, skip: i32, a: usize, b: usize, c: usize, d: usize, e: usize) -> Local {
        let [continuation, size, start, frames] = if vm().jdk.version < 21 { [0, a, b, c] } else { [b, c, d, e] };
        let (size, start, frames) = (size as i32, start as i32, t.non_null(local(t, frames))?);
        let mut cursor = frames_to_walk(t, local(t, continuation), mode & LIVE_FRAMES != 0)?;
        let own = cursor.as_slice().iter().take_while(|(frame, _)| is_walker(frame.method.holder())).count();
        cursor.by_ref().take(own + skip as usize).for_each(drop);
        let count = fill(t, &mut cursor, mode, size, start, frames)?;
        let anchor = Value::Long(&raw mut cursor as i64);
        let batch = if counts_frames() { count } else { size };
        let arguments = [anchor, skip.into(), batch.into(), start.into(), (start + count).into()];
        t.call_virtual(walker, "doStackWalk", "(JIIII)Ljava/lang/Object;", &arguments)?.reference()
    }

    fn JVM_MoreStackWalk(t, _walker: Handle, mode: i32, anchor: usize, a: usize, b: usize, c: usize, d: usize) -> i32 {
        let [size, start, frames] = if counts_frames() { [b, c, d] } else { [a, b, c] };
        // The library passes the anchor only while the call above holds the cursor, and on its thread.
        let count = fill(t, &mut *(anchor as *mut Cursor), mode, size as i32, start as i32, t.non_null(local(t, frames))?)?;
        if counts_frames() { count } else { start as i32 + count }
    }

    /// A walk already covers every frame of its thread.
    fn JVM_SetStackWalkContinuation(_t) {}

    fn JVM_InitStackTraceElement(t, element: Handle, frame: Handle) {
        backtrace::describe(t, element, activation_of(t, frame)?)?
    }

    fn JVM_ExpandStackFrameInfo(t, frame: Handle) {
        let method = activation_of(t, frame)?.method;
        for (field, text) in [("name", method.name()), ("type", method.descriptor())] {
            let offset = frame.class(t).offset_of(field);
            if frame.reference(t, offset).is_none() {
                frame.set_reference(t, offset, t.interned(text)?);
            }
        }
    }
}
