//! Where a call of a method goes: its first entry, and the moves from the interpreter to baseline and optimized code.
//!
//! The lower tiers count entries and loop iterations down to zero, and then come here for the next step.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU32};

use vela_classfile::Constant;
use vela_classfile::bytecode::{self, Instruction, InvokeKind};
use vela_jit::abi::{ClassHeader, ClassId, MethodHeader, MethodId};
use vela_jit::profile::Profile;
use vela_jit::stubs::{self, Intrinsic};
use vela_jit::template::{self, Metadata};

use super::code::{self, Baseline, Blob, Owner};
use super::frame::{Frame, FrameKind};
use super::{array_copy, foreign, native};
use crate::class::Role;
use crate::link::invoke::{Linker, polymorphic};
use crate::link::site;
use crate::options::{Mode, Tier};
use crate::thread::continuation;
use crate::{Class, Handle, Method, Mutator, Throws, boot, library, optimizer, routines, vm};

/// How many entries and loop iterations a method gets in a tier before it moves on.
struct Budget {
    entries: i32,
    loops: i32,
}

/// About what it takes for interpreting to cost as much as compiling.
const INTERPRETED: Budget = Budget { entries: 300, loops: 1_500 };
const PROFILED: Budget = Budget { entries: 3_000, loops: 30_000 };
/// With a profile from an earlier run.
const KNOWN: Budget = Budget { entries: 1_000, loops: 10_000 };
/// While the optimizer is at work, or once the method has optimized code for its other callers.
const WAITING: Budget = Budget { entries: 2_000, loops: 2_000 };
const AT_ONCE: Budget = Budget { entries: 10, loops: 1_000 };
const UNLIMITED: Budget = Budget { entries: i32::MAX, loops: i32::MAX };
/// A method that has been entered less often than this owes its heat to a loop that is still running.
const FEW_ENTRIES: u32 = 50;

fn highest_tier() -> Tier {
    if vm().options.mode == Mode::Interpret { Tier::Interpreter } else { vm().options.highest_tier }
}

fn refill(counter: &AtomicI32, count: i32) {
    counter.store((f64::from(count) * vm().options.threshold_scale.unwrap_or(1.0)).max(1.0) as i32, Relaxed);
}

/// Gives the method `budget` if there is a `next` tier to move to.
fn grant(method: &Method, budget: &Budget, next: Tier) {
    let budget = if next <= highest_tier() { budget } else { &UNLIMITED };
    refill(&method.header.entries_left, budget.entries);
    refill(&method.header.loops_left, budget.loops);
}

/// Sends calls to `new` if they still go to `old`. Release publishes the code and the header to callers.
fn redirect(method: &Method, old: usize, new: usize) {
    let _ = method.header.entry.compare_exchange(old, new, Release, Relaxed);
}

/// [`RuntimeCall::MethodEntry`](vela_jit::abi::RuntimeCall::MethodEntry).
pub(super) fn enter(t: &Mutator, method: &'static Method, frame: &Frame) -> Throws<()> {
    if method.is_intercepted() {
        return continuation::intercept(t, method, frame);
    }
    if t.stack_is_full(frame.fp, method.header.frame_bytes as usize) {
        return Err(t.raise_stack_overflow());
    }
    t.poll_for_requests()?;
    let unprepared = vm().shared.method_entry();
    if method.header.entry.load(Acquire) == unprepared {
        redirect(method, unprepared, first_entry(t, method, frame)?);
        if vm().options.mode == Mode::Compile && method.header.entry.load(Relaxed) == interpreter_entry(method) {
            compile_baseline(method);
            optimize(t, method, None);
        }
    } else if method.header.entries_left.load(Relaxed) < 0 {
        if method.body().baseline.get().is_none() {
            compile_baseline(method);
        } else {
            grant(method, &WAITING, Tier::Optimizer);
            optimize(t, method, None);
        }
    }
    Ok(())
}

fn optimize(t: &Mutator, method: &'static Method, loop_head: Option<u32>) {
    // Waking the optimizer costs more than it could save of the library's start.
    if highest_tier() == Tier::Optimizer && (boot::has_started() || vm().options.mode == Mode::Compile) {
        optimizer::request(t, method, loop_head);
    }
}

fn interpreter_entry(method: &Method) -> usize {
    vm().shared.interpreter_entry(&method.signature()) as usize
}

pub(super) fn intrinsic_of(method: &Method) -> Option<Intrinsic> {
    let holder = Some(method.holder()).filter(|holder| holder.loader.is_boot())?;
    Intrinsic::find(&holder.name, &method.name(), &method.descriptor())
}

fn first_entry(t: &Mutator, method: &'static Method, frame: &Frame) -> Throws<usize> {
    let (generator, holder) = (&vm().shared.generator, method.holder());
    match method.role() {
        Some(Role::Linker(linker)) => return linker_entry(t, method, linker),
        Some(Role::Throw(error)) => {
            return Err(
                t.raise(error, Some(&format!("No public, unambiguous selection of '{}'", method.source_form())))
            );
        }
        Some(Role::Thaw) => unreachable!("it is intercepted"),
        None if method.is_abstract() => return Err(raise_abstract(t, method, frame)),
        None if crate::link::invoke::polymorphic(holder, &method.name()).is_some() => {
            crate::throw!(t, UnsupportedOperationException, "{holder}.{} cannot be invoked reflectively", method.name())
        }
        None => holder.link(t)?,
    }
    if let Some(intrinsic) = intrinsic_of(method) {
        let known = stubs::Library {
            mirrored_class: library().class.id as i32,
            referent: library().reference.referent as i32,
            try_array_copy: array_copy::try_copy,
        };
        let ordinary = if intrinsic.falls_back() { native::entry(t, method)? } else { 0 };
        return Ok(code::install_stub(&generator.intrinsic_entry(intrinsic, &known, ordinary)) as usize);
    }
    // Deoptimization may have run the method before any call did.
    if !method.is_native() && method.body().baseline.get().is_none() {
        grant(method, &INTERPRETED, Tier::Baseline);
    }
    let ordinary = if method.is_native() { native::entry(t, method)? as usize } else { unoptimized_entry(method) };
    let with_routine =
        |routine| code::install_stub(&generator.routine_entry(&method.signature(), routine, ordinary as u32));
    Ok(routines::find(method).map_or(ordinary, |routine| with_routine(routine) as usize))
}

fn raise_abstract(t: &Mutator, method: &Method, frame: &Frame) -> crate::Thrown {
    // SAFETY: the receiver's slot is a root while the frame is in place.
    let receiver = frame.arguments().next().and_then(|(_, slot)| unsafe { Handle::from_slot(slot as usize) });
    let (holder, class) = (method.holder(), receiver.map_or(method.holder(), |receiver| receiver.class(t)));
    let (sort, form) = (if holder.is_interface() { "interface" } else { "abstract class" }, method.name());
    let form = crate::symbol::source_method(form, &method.descriptor());
    let message = format!(
        "Receiver class {class} does not define or inherit an implementation of the resolved method 'abstract {form}' of {sort} {holder}."
    );
    t.raise("java/lang/AbstractMethodError", Some(&message))
}

fn linker_entry(t: &Mutator, method: &'static Method, linker: Linker) -> Throws<usize> {
    let invoke = library::invoke(t)?;
    let (form, entry) = (invoke.method_handle.form as i32, invoke.lambda_form.entry as i32);
    let linker = match linker {
        Linker::Basic => stubs::Linker::InvokeBasic { form, entry },
        Linker::Static => stubs::Linker::Static,
        Linker::Special => stubs::Linker::Special,
        Linker::Virtual | Linker::Interface => stubs::Linker::Dispatched,
        Linker::Native => stubs::Linker::Native(foreign::wrapper_offset(t.boot_class(foreign::ENTRY_POINT)?) as i32),
    };
    let code = vm().shared.generator.linker(linker, &method.signature(), invoke.member_name.target as i32);
    Ok(code::install_stub(&code) as usize)
}

struct Headers;

impl Metadata for Headers {
    fn class(&self, class: ClassId) -> &ClassHeader {
        &Class::from_id(class).header
    }

    fn method(&self, method: MethodId) -> &MethodHeader {
        &Method::from_id(method).header
    }
}

/// Compiles on the calling thread.
fn compile_baseline(method: &'static Method) -> Option<&'static Blob> {
    if highest_tier() < Tier::Baseline {
        grant(method, &UNLIMITED, Tier::Baseline);
        return None;
    }
    let body = method.body();
    *body.baseline.get_or_init(|| {
        let (flow, signature) = (method.analyse(), method.signature());
        let words = |count| method.holder().arena.place_all((0..count).map(|_| AtomicU32::new(0)));
        let profile = body.profile.get_or_init(|| Profile::new(&flow, words));
        let (id, bytecode) = (method.id(), body.bytecode);
        let site = |index| method.holder().site(index);
        let input = template::Method { id, signature: &signature, flow: &flow, bytecode, site: &site, profile };
        let output = vm().shared.generator.baseline(&input, &Headers);
        let baseline = Baseline { method, returns: output.returns.into(), entries: output.entries.into() };
        let blob = code::install(&output.code, Owner::Baseline(baseline));
        let budget = if crate::cache::profiles::of(method).is_some() { &KNOWN } else { &PROFILED };
        grant(method, if blob.is_some() { budget } else { &UNLIMITED }, Tier::Optimizer);
        blob.inspect(|blob| {
            method.holder().arena.record(|contents| contents.blobs.push(blob));
            PROFILED_METHODS.lock().push(method);
            redirect(method, interpreter_entry(method), blob.start);
            report(method, Tier::Baseline, "");
        })
    })
}

static PROFILED_METHODS: parking_lot::Mutex<Vec<&'static Method>> = parking_lot::Mutex::new(Vec::new());

/// Takes the classes that are about to be unloaded out of the profiles.
pub(crate) fn forget_dead() {
    let mut methods = PROFILED_METHODS.lock();
    methods.retain(|method| !method.holder().arena.is_dead());
    for profile in methods.iter().filter_map(|method| method.body().profile.get()) {
        profile.forget_classes(|class| Class::from_id(class).arena.is_dead());
    }
}

/// Prints a line of `-XX:+PrintCompilation`.
pub(crate) fn report(method: &Method, tier: Tier, remark: impl std::fmt::Display) {
    if vm().options.print_compilation {
        let (time, bytes) = (vm().started.elapsed().as_millis(), method.body().bytecode.len());
        let tier = if tier == Tier::Optimizer { "optimized" } else { "baseline" };
        crate::log(format!("{time:8} {tier:9} {method} ({bytes} bytes) {remark}").trim_end());
    }
}

/// Lets a method whose optimized code was retired add to its profile before it is compiled again. The wait doubles
/// with every other compilation, so that a passing trouble, such as its class being initialized, costs few.
pub(crate) fn profile_again(method: &Method, compilations: u32) {
    let first = if vm().options.mode == Mode::Compile { &AT_ONCE } else { &WAITING };
    let doublings = (compilations.saturating_sub(2) / 2).min(16);
    grant(method, &Budget { entries: first.entries << doublings, loops: first.loops << doublings }, Tier::Optimizer);
}

/// Resolves the instructions of a method that has not run, as far as that needs no loading and no Java code.
pub(crate) fn resolve_loaded(t: &Mutator, method: &'static Method) {
    let (holder, Some(code)) = (method.holder(), method.body().code) else { return };
    let class = |index: u16| holder.loader.loaded(holder.pool().class_name(index));
    let is_ready = |class: &'static Class| class.is_initialized() && class.all_interfaces().all(|it| it.is_linked());
    for (bci, instruction) in bytecode::instructions(code.bytes, 0) {
        use Instruction::*;
        let is_quiet = match instruction {
            Ldc(index) => matches!(holder.pool().get(index), Constant::String(_)),
            CheckCast(index) | InstanceOf(index) | NewReferenceArray(index) => class(index).is_some(),
            New(index) => class(index).is_some_and(is_ready),
            Invoke(InvokeKind::Dynamic, _) => false,
            GetStatic(index) | PutStatic(index) => class(holder.pool().member(index).class).is_some_and(|class| {
                let member = holder.pool().member(index);
                class.find_field(member.name, member.descriptor).is_some_and(|field| field.holder().is_initialized())
            }),
            GetField(index) | PutField(index) | Invoke(_, index) => {
                let member = holder.pool().member(index);
                class(member.class).is_some_and(|class| is_ready(class) && polymorphic(class, member.name).is_none())
            }
            _ => false,
        };
        if is_quiet {
            // The instruction throws the same error if it is ever run.
            t.scope(|t| site::resolve(t, method, bci).map_or_else(|thrown| _ = t.catch(thrown), drop));
        }
    }
}

/// The entry of the best code below the optimizer's.
pub(crate) fn unoptimized_entry(method: &Method) -> usize {
    method.body().baseline.get().copied().flatten().map_or_else(|| interpreter_entry(method), |blob| blob.start)
}

/// [`RuntimeCall::HotLoop`](vela_jit::abi::RuntimeCall::HotLoop), once it has polled.
pub(super) fn hot_loop(t: &Mutator, frame: &Frame) {
    let (method, bci) = (frame.method(), frame.bci());
    if method.header.loops_left.load(Relaxed) >= 0 {
        return;
    }
    if let FrameKind::Interpreted = frame.kind {
        refill(&method.header.loops_left, WAITING.loops);
        if let Some(pc) = compile_baseline(method).and_then(|blob| blob.entry_at(bci)) {
            t.resume_at(pc, frame.fp, method.header.frame_bytes);
        }
        return;
    }
    grant(method, &WAITING, Tier::Optimizer);
    let entries = method.body().profile.get().map_or(0, Profile::invocations);
    let is_optimized = method.header.entry.load(Relaxed) != unoptimized_entry(method);
    if entries < FEW_ENTRIES || is_optimized {
        optimize(t, method, Some(bci));
    }
    if entries > 1 && !is_optimized {
        optimize(t, method, None);
    }
    optimizer::enter_loop(t, frame, bci);
}
