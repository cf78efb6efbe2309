//! `jdk.internal.vm.ThreadSnapshot`, from which JDK 25 writes thread dumps that include virtual threads.

use vela_vm::exec::contents::Contents;
use vela_vm::object::backtrace;
use vela_vm::thread::java::Status;
use vela_vm::{Handle, Mutator, Thread, Throws, library};

use super::dump::{exclusive_owner, stack_and_monitors};
use crate::boundary::Local;

/// The status that stands for each `Thread.State` after `NEW`.
const STATES: [Status; 5] =
    [Status::Runnable, Status::Blocked, Status::Waiting, Status::WaitingTimed, Status::Terminated];

/// A thread's frames, the monitor that it waits for or on, and its carrier if it is a mounted virtual thread.
type Seen<'t> = (Vec<Contents<'t>>, Option<Handle<'t>>, Option<Handle<'t>>);

fn look_at<'t>(t: &'t Mutator, object: Handle) -> Throws<Seen<'t>> {
    let continuation = object.reference(t, library().thread.class.offset_of("cont"));
    let own = object.class(t).field_named("cont").and_then(|field| object.reference(t, field.offset));
    let frozen = own.filter(|own| continuation.is_none_or(|carried| !carried.is_same(t, *own)));
    // This loads what the call below needs, which it cannot do while the world is stopped.
    frozen.map(|frozen| t.frozen_activations(frozen)).transpose()?;
    t.stop_world(|world| {
        let is_current = |thread: &&Thread| thread.state.current_thread.get() == object.object(t).address();
        Ok(match (Thread::of(t, object), world.threads().find(is_current), frozen) {
            (Some(thread), current, _) => (thread.contents(t, true), current.and(thread.awaited_monitor(t)), None),
            (_, Some(carrier), _) => (carrier.contents(t, false), carrier.awaited_monitor(t), carrier.java_object(t)),
            (.., Some(frozen)) => t.frozen_contents(frozen).map(|(frames, awaited)| (frames, awaited, None))?,
            _ => Seen::default(),
        })
    })
}

exports! {
    fn JVM_CreateThreadSnapshot(t, thread: Handle) -> Local {
        let state = t.call_virtual(thread, "threadState", "()Ljava/lang/Thread$State;", &[])?.reference();
        let state = t.non_null(state)?;
        let status = STATES.get((state.get::<i32>(t, state.class(t).offset_of("ordinal")) - 1) as usize);
        let Some(&status) = status.filter(|&&status| status != Status::Terminated) else { return Ok(None) };
        let (frames, awaited, carrier) = look_at(t, thread)?;
        let (stack, monitors) = stack_and_monitors(t, frames, awaited);

        let lock_class = t.boot_class("jdk/internal/vm/ThreadSnapshot$ThreadLock")?;
        let locks = t.new_array(lock_class.array_class(t)?, monitors.len() as i32)?;
        for (index, (monitor, depth)) in monitors.into_iter().enumerate() {
            let lock = t.new_instance(lock_class)?;
            lock.set(t, lock_class.offset_of("depth"), depth);
            lock.set_reference(t, lock_class.offset_of("obj"), monitor);
            locks.set_element(t, index, lock);
        }
        let class = t.boot_class("jdk/internal/vm/ThreadSnapshot")?;
        let (snapshot, parked_on) = (t.new_instance(class)?, thread.reference(t, library().thread.park_blocker));
        let fields = [
            ("name", thread.reference(t, library().thread.name)),
            ("carrierThread", carrier),
            ("stackTrace", Some(backtrace::elements(t, &stack)?)),
            ("locks", Some(locks)),
            ("blockerObject", awaited.or(parked_on)),
            ("parkBlockerOwner", parked_on.and_then(|blocker| exclusive_owner(t, blocker))),
        ];
        // The first updates of JDK 25 have no field for the owner.
        for (field, value) in fields.into_iter().filter_map(|(name, value)| Some((class.field_named(name)?, value))) {
            snapshot.set_reference(t, field.offset, value);
        }
        // The ordinals of parking, waiting to lock, and `Object.wait`.
        let blocker = awaited.map_or(0, |_| if status == Status::Blocked { 1 } else { 2 });
        snapshot.set::<i32>(t, class.offset_of("blockerTypeOrdinal"), blocker);
        snapshot.set(t, class.offset_of("threadStatus"), status as i32);
        snapshot
    }
}
