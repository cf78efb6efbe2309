//! Stack traces. A throwable's `backtrace` is a `long[]` of methods and bcis, turned into elements only on request.
//! If a class among them could be unloaded, it is an `Object[]` of that and of mirrors that keep the classes.

use std::ops::ControlFlow;

use vela_classfile::BasicType;
use vela_jit::abi::MethodId;

use crate::exec::frame::Activation;
use crate::{Class, Handle, Method, Mutator, Throws, library};

const MAX_DEPTH: usize = 1024;
/// Marks an entry that has hidden frames just above it.
const UNDER_HIDDEN: u32 = 1 << 31;

/// The entries for a new instance of `class`, and a class of each arena among them that could die.
fn capture(t: &Mutator, class: &Class) -> (Vec<u64>, Vec<&'static Class>) {
    let mut entries = Vec::with_capacity(32);
    // The frames that are making the throwable are left out.
    let mut skipped: &[&str] = &["fillInStackTrace", "<init>"];
    let (mut mark, mut unloadable) = (0, Vec::new());
    t.walk(|Activation { method, bci }| {
        if let Some(at) = skipped.iter().position(|&name| method.name() == name && class.is_subtype_of(method.holder()))
        {
            skipped = &skipped[at..];
        } else {
            skipped = &[];
            if method.is_hidden() {
                mark = UNDER_HIDDEN;
            } else {
                let holder = method.holder();
                if !holder.arena.is_permanent() && unloadable.iter().all(|kept: &&Class| kept.arena != holder.arena) {
                    unloadable.push(holder);
                }
                entries.push(u64::from(method.id().0) << 32 | u64::from(bci | std::mem::take(&mut mark)));
            }
        }
        if entries.len() < MAX_DEPTH { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    (entries, unloadable)
}

/// Fills as much of an existing `long[]` backtrace as takes no allocation.
pub(super) fn refill(t: &Mutator, throwable: Handle) {
    let (layout, (mut entries, _)) = (&library().throwable, capture(t, throwable.class(t)));
    let Some(backtrace) = throwable.reference(t, layout.backtrace) else { return };
    entries.retain(|&entry| unpack(entry).method.holder().arena.is_permanent());
    entries.truncate(backtrace.length(t));
    backtrace.write(t, 0, &entries);
    throwable.set(t, layout.depth, entries.len() as i32);
}

/// `Throwable.fillInStackTrace`.
pub fn fill(t: &Mutator, throwable: Handle) -> Throws<()> {
    let (layout, (entries, unloadable)) = (&library().throwable, capture(t, throwable.class(t)));
    let mut backtrace = t.new_primitive_array(BasicType::Long, &entries)?;
    if !unloadable.is_empty() {
        let parts: Vec<_> =
            std::iter::once(backtrace).chain(unloadable.into_iter().map(|class| class.mirror())).collect();
        backtrace = t.new_array_from(library().object, parts, |t, part| Ok(Some(t.handle(part.object(t)))))?;
    }
    throwable.set_reference(t, layout.backtrace, backtrace);
    throwable.set(t, layout.depth, entries.len() as i32);
    Ok(())
}

fn entries(t: &Mutator, backtrace: Handle) -> Vec<u64> {
    let is_bare = backtrace.class(t) == library().primitive_array(BasicType::Long);
    if is_bare { backtrace } else { backtrace.element(t, 0).expect("the entries") }.to_vec(t)
}

fn unpack(entry: u64) -> Activation {
    Activation { method: Method::from_id(MethodId((entry >> 32) as u32)), bci: entry as u32 & !UNDER_HIDDEN }
}

/// The frames in a `backtrace`, innermost first.
pub fn activations(t: &Mutator, backtrace: Handle) -> Vec<Activation> {
    entries(t, backtrace).into_iter().take_while(|&entry| entry != 0).map(unpack).collect()
}

/// Where the throwable was made, unless that was in a hidden frame.
pub fn origin(t: &Mutator, backtrace: Handle) -> Option<Activation> {
    entries(t, backtrace).first().filter(|&&entry| entry as u32 & UNDER_HIDDEN == 0).map(|&entry| unpack(entry))
}

/// Fills in a `StackTraceElement`.
pub fn describe(t: &Mutator, element: Handle, Activation { method, bci }: Activation) -> Throws<()> {
    let class = method.holder();
    let loader_name = class.loader.object(t).and_then(|loader| loader.reference(t, library().class_loader.name));
    let text = |text: Option<&[u8]>| text.map(|text| t.interned(text)).transpose();
    let module = class.module();
    let fields = [
        ("declaringClassObject", Some(class.mirror())),
        ("declaringClass", Some(class.java_name(t)?)),
        ("methodName", text(Some(&method.name()))?),
        ("fileName", text(class.source_file().as_deref())?),
        ("classLoaderName", loader_name),
        ("moduleName", text(module.name.as_deref())?),
        ("moduleVersion", text(module.version.get().map(|version| version.0))?),
    ];
    let layout = element.class(t);
    for (name, value) in fields {
        element.set_reference(t, layout.offset_of(name), value);
    }
    let line = if method.is_native() { -2 } else { method.line(bci).map_or(-1, i32::from) };
    element.set(t, layout.offset_of("lineNumber"), line);
    Ok(())
}

/// A `StackTraceElement[]` of the frames that are not hidden.
pub fn elements<'t>(t: &'t Mutator, activations: &[Activation]) -> Throws<Handle<'t>> {
    let class = t.boot_class("java/lang/StackTraceElement")?;
    let visible: Vec<_> = activations.iter().filter(|activation| !activation.method.is_hidden()).collect();
    t.new_array_from(class, visible, |t, &activation| {
        let element = t.new_instance(class)?;
        describe(t, element, activation).map(|()| Some(element))
    })
}
