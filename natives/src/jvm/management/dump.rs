//! What every thread is doing, for the thread dump and for `ThreadMXBean`.

use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::atomic::Ordering::Relaxed;

use vela_vm::exec::contents::Contents;
use vela_vm::exec::frame::Activation;
use vela_vm::thread::java::{Status, platform_fields};
use vela_vm::{Handle, Mutator, Thread, library};

/// A monitor, with the index of the frame that entered it, or -1 if native code did.
pub type Held<'t> = (Handle<'t>, i32);

/// The frames that are not hidden, and the monitors that they have entered, newest first. `awaited` has been released.
pub fn stack_and_monitors<'t>(
    t: &Mutator,
    frames: Vec<Contents<'t>>,
    awaited: Option<Handle>,
) -> (Vec<Activation>, Vec<Held<'t>>) {
    let (mut stack, mut monitors) = (Vec::new(), Vec::new());
    for frame in frames {
        let kept = frame.monitors.iter().rev().filter(|own| !awaited.is_some_and(|awaited| awaited.is_same(t, **own)));
        monitors.extend(kept.map(|&monitor| (monitor, stack.len() as i32)));
        stack.extend(Some(frame.activation).filter(|activation| !activation.method.is_hidden()));
    }
    (stack, monitors)
}

/// The thread that holds a `java.util.concurrent` synchronizer.
pub fn exclusive_owner<'t>(t: &'t Mutator, blocker: Handle) -> Option<Handle<'t>> {
    blocker.reference(t, blocker.class(t).field_named("exclusiveOwnerThread")?.offset)
}

/// One thread at a safepoint.
pub struct Snapshot<'t> {
    pub object: Handle<'t>,
    pub status: i32,
    pub blocks: u64,
    pub waits: u64,
    pub stack: Vec<Activation>,
    pub monitors: Vec<Held<'t>>,
    /// The monitor or `java.util.concurrent` synchronizer that the thread waits for or on.
    pub awaited: Option<Handle<'t>>,
    /// The index of the thread that holds it.
    pub owner: Option<usize>,
}

impl<'t> Snapshot<'t> {
    fn of(t: &'t Mutator, thread: &Thread) -> Option<Snapshot<'t>> {
        let object = thread.java_object(t)?;
        let status = platform_fields(t, object)?.get(t, library().platform_thread.status);
        let is_parked = status == Status::Parked as i32 || status == Status::ParkedTimed as i32;
        let awaited =
            if is_parked { object.reference(t, library().thread.park_blocker) } else { thread.awaited_monitor(t) };
        let released = awaited.filter(|_| !is_parked);
        let (stack, mut monitors) = stack_and_monitors(t, thread.contents(t, true), released);
        for held in thread.held_monitors(t) {
            if !monitors.iter().map(|own| own.0).chain(released).any(|known| known.is_same(t, held)) {
                monitors.push((held, -1));
            }
        }
        let [blocks, waits] = [&thread.counters.blocks, &thread.counters.waits].map(|count| count.load(Relaxed));
        Some(Snapshot { object, status, blocks, waits, stack, monitors, awaited, owner: None })
    }

    pub fn is_parked(&self) -> bool {
        self.status == Status::Parked as i32 || self.status == Status::ParkedTimed as i32
    }
}

pub fn snapshots(t: &Mutator) -> Vec<Snapshot<'_>> {
    t.stop_world(|world| {
        let mut all: Vec<_> = world.threads().filter_map(|thread| Snapshot::of(t, thread)).collect();
        for index in 0..all.len() {
            let Some(awaited) = all[index].awaited else { continue };
            all[index].owner = if all[index].is_parked() {
                let owner = exclusive_owner(t, awaited);
                all.iter().position(|other| owner.is_some_and(|owner| owner.is_same(t, other.object)))
            } else {
                all.iter().position(|other| other.monitors.iter().any(|(monitor, _)| monitor.is_same(t, awaited)))
            };
        }
        all
    })
}

/// The indices of the threads that wait for each other in a cycle.
pub fn deadlocked(all: &[Snapshot], monitors_only: bool) -> Vec<usize> {
    let holder = |&index: &usize| {
        let waiter = &all[index];
        waiter.owner.filter(|_| waiter.status == Status::Blocked as i32 || waiter.is_parked() && !monitors_only)
    };
    (0..all.len())
        .filter(|&start| std::iter::successors(holder(&start), holder).take(all.len()).any(|index| index == start))
        .collect()
}

fn state_name(status: i32) -> &'static str {
    match status {
        _ if status & 0x400 != 0 => "BLOCKED",
        _ if status & 0x20 != 0 => "TIMED_WAITING",
        _ if status & 0x10 != 0 => "WAITING",
        _ => "RUNNABLE",
    }
}

/// Prints every thread's stack and locks to standard output, and then any deadlock.
pub fn print(t: &Mutator) {
    let (all, mut text) = (snapshots(t), String::from("Full thread dump Vela:\n"));
    let name = |thread: &Snapshot| {
        thread.object.reference(t, library().thread.name).map(|name| name.to_text(t)).unwrap_or_default()
    };
    let lock = |object: Handle| format!("<{:#x}> (a {})", object.identity_hash(t), object.class(t));
    for thread in &all {
        _ = writeln!(text, "\n\"{}\"\n   java.lang.Thread.State: {}", name(thread), state_name(thread.status));
        let locks = |text: &mut String, depth| {
            let held = thread.monitors.iter().filter(|held| held.1 == depth);
            held.for_each(|&(monitor, _)| _ = writeln!(text, "\t- locked {}", lock(monitor)))
        };
        for (&Activation { method, bci }, depth) in thread.stack.iter().zip(0..) {
            let place = match (method.holder().source_file(), method.line(bci)) {
                _ if method.is_native() => "Native Method".into(),
                (Some(file), Some(line)) => format!("{file}:{line}"),
                _ => "Unknown Source".into(),
            };
            _ = writeln!(text, "\tat {}.{}({place})", method.holder(), method.name());
            if let Some(awaited) = thread.awaited.filter(|_| depth == 0) {
                _ = writeln!(text, "\t- waiting for {}", lock(awaited));
            }
            locks(&mut text, depth);
        }
        locks(&mut text, -1);
    }
    let cycle = deadlocked(&all, false);
    if !cycle.is_empty() {
        text += "\nFound a Java-level deadlock:\n";
    }
    for thread in cycle.into_iter().map(|index| &all[index]) {
        if let Some((awaited, owner)) = thread.awaited.zip(thread.owner) {
            _ = writeln!(
                text,
                "\"{}\" waits for {}, which is held by \"{}\"",
                name(thread),
                lock(awaited),
                name(&all[owner])
            );
        }
    }
    t.blocking(|| _ = writeln!(std::io::stdout(), "{text}"));
}
