//! `ThreadMXBean`. A thread is named by its Java id, where 0 is the current one.
//!
//! A `ThreadInfo` lists, of held synchronizers, only those that someone waits for.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use vela_classfile::BasicType;
use vela_vm::object::backtrace;
use vela_vm::thread::counters;
use vela_vm::thread::java::platform_fields;
use vela_vm::{Class, Handle, Mutator, Thread, Throws, Value, library};

use super::dump::{Snapshot, deadlocked, snapshots};
use crate::boundary::Local;

/// Whether processor time or allocation is reported, by the number of its `jmmBoolAttribute`.
pub fn measurement(attribute: i32) -> Option<&'static AtomicBool> {
    static ENABLED: [AtomicBool; 2] = [const { AtomicBool::new(true) }; 2];
    ENABLED.get(usize::try_from(attribute - 24).ok()?)
}

pub fn daemon_count(t: &Mutator) -> i64 {
    let fields = t.java_threads().into_iter().filter_map(|thread| platform_fields(t, thread));
    fields.filter(|fields| fields.get::<u8>(t, library().platform_thread.daemon) != 0).count() as i64
}

fn id_of(t: &Mutator, thread: Handle) -> i64 {
    thread.get(t, library().thread.id)
}

/// A figure for each thread, or -1 for one that is not alive.
fn measure(t: &Mutator, ids: &[i64], figure: impl Fn(&Thread) -> i64) -> Vec<i64> {
    let has_id = |thread: &Thread, id| thread.java_object(t).is_some_and(|object| id_of(t, object) == id);
    if let [id] = *ids
        && (id == 0 || has_id(t, id))
    {
        return vec![figure(t)];
    }
    t.stop_world(|world| {
        ids.iter().map(|&id| world.threads().find(|thread| has_id(thread, id)).map_or(-1, &figure)).collect()
    })
}

fn allocated_bytes(thread: &Thread) -> i64 {
    thread.state.tlab.allocated_bytes() as i64
}

fn array_of<'t>(t: &'t Mutator, element: &'static Class, objects: &[Option<Handle>]) -> Throws<Handle<'t>> {
    let array = t.new_array(element.array_class(t)?, objects.len() as i32)?;
    objects.iter().enumerate().for_each(|(index, &object)| array.set_element(t, index, object));
    Ok(array)
}

/// Which locks a `ThreadInfo` lists, and how much of the stack.
#[derive(Clone, Copy)]
struct Detail {
    monitors: bool,
    synchronizers: bool,
    depth: i32,
}

fn thread_info<'t>(t: &'t Mutator, all: &[Snapshot], index: usize, detail: Detail) -> Throws<Handle<'t>> {
    const CONSTRUCTOR: &str = "(Ljava/lang/Thread;ILjava/lang/Object;Ljava/lang/Thread;JJJJ[Ljava/lang/StackTraceElement;\
                               [Ljava/lang/Object;[I[Ljava/lang/Object;)V";
    let thread = &all[index];
    let stack: Vec<_> = thread.stack.iter().take(detail.depth as u32 as usize).copied().collect();
    let shown = thread.monitors.iter().filter(|&&(_, depth)| detail.monitors && depth < stack.len() as i32);
    let (monitors, depths): (Vec<_>, Vec<_>) = shown.map(|&(monitor, depth)| (Some(monitor), depth)).unzip();
    let waiters = all.iter().filter(|other| detail.synchronizers && other.is_parked() && other.owner == Some(index));
    let mut synchronizers: Vec<_> = waiters.map(|waiter| waiter.awaited).collect();
    synchronizers.sort_by_key(|lock| lock.map(|lock| lock.object(t).address()));
    synchronizers.dedup_by_key(|lock| lock.map(|lock| lock.object(t)));
    let arguments: [Value; 12] = [
        thread.object.into(),
        thread.status.into(),
        thread.awaited.into(),
        thread.owner.map(|owner| all[owner].object).into(),
        (thread.blocks as i64).into(),
        Value::Long(-1),
        (thread.waits as i64).into(),
        Value::Long(-1),
        backtrace::elements(t, &stack)?.into(),
        array_of(t, library().object, &monitors)?.into(),
        t.new_primitive_array(BasicType::Int, &depths)?.into(),
        array_of(t, library().object, &synchronizers)?.into(),
    ];
    t.construct(t.boot_class("java/lang/management/ThreadInfo")?, CONSTRUCTOR, &arguments)
}

/// A `ThreadInfo`, or null, for each of `ids`; or one for every thread.
fn infos<'t>(t: &'t Mutator, ids: Option<Handle>, detail: Detail) -> Throws<Vec<Option<Handle<'t>>>> {
    let all = snapshots(t);
    let find = |id| all.iter().position(|thread| id_of(t, thread.object) == id);
    let indices: Vec<_> = match ids {
        Some(ids) => ids.to_vec(t).into_iter().map(find).collect(),
        None => (0..all.len()).map(Some).collect(),
    };
    indices.into_iter().map(|index| index.map(|index| thread_info(t, &all, index, detail)).transpose()).collect()
}

fn deadlocked_threads(t: &Mutator, monitors_only: bool) -> Throws<Option<Handle<'_>>> {
    let all = snapshots(t);
    let threads: Vec<_> = deadlocked(&all, monitors_only).into_iter().map(|index| Some(all[index].object)).collect();
    (!threads.is_empty()).then(|| array_of(t, library().thread.class, &threads)).transpose()
}

natives! {
    pub fn info(t, ids: Handle, depth: i32, into: Handle) -> i32 {
        let infos = infos(t, Some(ids), Detail { monitors: false, synchronizers: false, depth })?;
        infos.into_iter().enumerate().for_each(|(index, info)| into.set_element(t, index, info));
        0
    }

    pub fn dump(t, ids: Option<Handle>, monitors: bool, synchronizers: bool, depth: i32) -> Local {
        let infos = infos(t, ids, Detail { monitors, synchronizers, depth })?;
        array_of(t, t.boot_class("java/lang/management/ThreadInfo")?, &infos)?
    }

    pub fn monitor_deadlocks(t) -> Local {
        deadlocked_threads(t, true)?
    }

    pub fn deadlocks(t, monitors_only: bool) -> Local {
        deadlocked_threads(t, monitors_only)?
    }

    pub fn allocated(t, id: i64) -> i64 {
        measure(t, &[id], allocated_bytes)[0]
    }

    pub fn allocated_by_each(t, ids: Handle, into: Handle) {
        into.write(t, 0, &measure(t, &ids.to_vec(t), allocated_bytes))
    }

    pub fn total_allocated(t) -> i64 {
        t.stop_world(|world| world.threads().map(allocated_bytes).sum::<i64>() + counters::BYTES_OF_ENDED.load(Relaxed) as i64)
    }

    pub fn cpu_time(t, id: i64, with_system_time: bool) -> i64 {
        measure(t, &[id], |thread| thread.counters.cpu_nanos(with_system_time))[0]
    }

    pub fn cpu_time_of_each(t, ids: Handle, into: Handle, with_system_time: bool) {
        into.write(t, 0, &measure(t, &ids.to_vec(t), |thread| thread.counters.cpu_nanos(with_system_time)))
    }
}
