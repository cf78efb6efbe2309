//! The `java.lang.Thread` of a thread: starting, attaching, status, interrupts and ending.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use parking_lot::{Condvar, Mutex};
use vela_gc::Object;

use super::{Mutator, Thread, park, stack_bytes};
use crate::{Handle, Root, Throws, Value, library, throw};

/// The values of `threadStatus`, which are JVMTI's.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Status {
    Terminated = 0x002,
    Runnable = 0x005,
    Sleeping = 0x0e1,
    Waiting = 0x191,
    WaitingTimed = 0x1a1,
    Parked = 0x291,
    ParkedTimed = 0x2a1,
    Blocked = 0x401,
}

const NORMAL_PRIORITY: i32 = 5;

/// How many threads keep the VM alive.
static ESSENTIAL: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());
static MAIN_GROUP: OnceLock<Root> = OnceLock::new();

/// The object that holds a platform thread's status, priority and group.
pub fn platform_fields<'t>(t: &'t Mutator, thread: Handle<'t>) -> Option<Handle<'t>> {
    library().thread.holder.map_or(Some(thread), |holder| thread.reference(t, holder))
}

fn set_status(t: &Mutator, thread: Handle, status: Status) {
    if let Some(fields) = platform_fields(t, thread) {
        fields.set(t, library().platform_thread.status, status as i32);
    }
}

/// The group `main`, whose parent is the group `system`.
pub fn main_group(t: &Mutator) -> Option<Handle<'_>> {
    MAIN_GROUP.get()?.get(t)
}

impl Thread {
    /// The thread that runs a `java.lang.Thread`, if that is alive.
    pub fn of(t: &Mutator, object: Handle) -> Option<&'static Thread> {
        let env = object.get::<usize>(t, library().thread.handle);
        // SAFETY: the field holds 0 or a thread, and threads are never freed.
        (env != 0).then(|| unsafe { Thread::from_env(env) })
    }

    /// The platform thread's `java.lang.Thread`. This is the thread of `t`, or it cannot run meanwhile.
    pub fn java_object<'t>(&self, t: &'t Mutator) -> Option<Handle<'t>> {
        // SAFETY: the cell is a root.
        unsafe { Object::from_address(self.state.carrier_thread.get()) }.map(|object| t.handle(object))
    }

    pub fn java_name(&self, t: &Mutator) -> String {
        let name = self.java_object(t).and_then(|thread| thread.reference(t, library().thread.name));
        name.map_or_else(String::new, |name| name.to_text(t))
    }

    /// Wakes the thread after its `interrupted` field was set.
    pub fn interrupt(&self) {
        self.parker.signal(park::PERMIT | park::INTERRUPT);
    }

    pub(super) fn set_status(&self, t: &Mutator, status: Status) {
        self.counters.note(status);
        t.scope(|t| self.java_object(t).into_iter().for_each(|object| set_status(t, object, status)));
    }

    fn adopt(&self, t: &Mutator, object: Handle, is_daemon: bool) {
        let address = object.object(t).address();
        self.state.current_thread.set(address);
        self.state.carrier_thread.set(address);
        object.set(t, library().thread.handle, self.env());
        self.is_daemon.set(is_daemon);
        self.counters.start();
        *ESSENTIAL.0.lock() += usize::from(!is_daemon);
    }

    fn disown(&self) {
        let state = &self.state;
        self.forget_requests();
        self.counters.end(&state.tlab);
        for root in [&state.current_thread, &state.carrier_thread, &state.scoped_value_cache, &state.exception] {
            root.set(0);
        }
        *ESSENTIAL.0.lock() -= usize::from(!self.is_daemon.replace(true));
        ESSENTIAL.1.notify_all();
    }

    fn run(&'static self) {
        self.bind();
        self.enter(|t| {
            t.scope(|t| {
                let object = t.java_object(t).expect("a started thread");
                if library().thread.stillborn.is_none_or(|stillborn| object.get::<u8>(t, stillborn) == 0) {
                    // An exception stays pending for `detach` to report.
                    _ = t.call_virtual(object, "run", "()V", &[]);
                }
            })
        });
        self.detach();
    }
}

impl Mutator {
    /// `Thread.start0`.
    pub fn start_thread(&self, object: Handle) -> Throws<()> {
        let Some(fields) = platform_fields(self, object).filter(|_| Thread::of(self, object).is_none()) else {
            throw!(self, IllegalThreadStateException);
        };
        let is_daemon = fields.get::<u8>(self, library().platform_thread.daemon) != 0;
        let stack_size = fields.get::<i64>(self, fields.class(self).offset_of("stackSize"));
        let name = object.reference(self, library().thread.name).map(|name| name.to_text(self)).unwrap_or_default();
        let builder = std::thread::Builder::new()
            .name(name.replace('\0', " "))
            .stack_size(stack_bytes(usize::try_from(stack_size).ok().filter(|&size| size > 0)));
        let started = self.blocking(Thread::create).and_then(|thread| {
            thread.adopt(self, object, is_daemon);
            set_status(self, object, Status::Runnable);
            self.blocking(|| builder.spawn(|| thread.run())).inspect_err(|_| {
                object.set(self, library().thread.handle, 0usize);
                thread.disown();
                self.blocking(|| thread.discard());
            })
        });
        if started.is_err() {
            throw!(
                self,
                OutOfMemoryError,
                "unable to create native thread: possibly out of memory or process/resource limits reached"
            );
        }
        Ok(())
    }

    /// Gives an attached thread a `java.lang.Thread`, by default in the group `main`.
    pub fn become_java_thread(&self, name: Option<&str>, group: Option<Handle>, is_daemon: bool) -> Throws<()> {
        MAIN_GROUP.get_or_init(|| Root::strong(self, group));
        let (layout, platform) = (&library().thread, &library().platform_thread);
        let (object, group) = (self.new_instance(layout.class)?, group.or_else(|| main_group(self)));
        self.adopt(self, object, is_daemon);
        if layout.holder.is_none() {
            // The constructor copies it from the current thread.
            object.set(self, platform.priority, NORMAL_PRIORITY);
        }
        let (descriptor, last) = match name {
            Some(name) => ("(Ljava/lang/ThreadGroup;Ljava/lang/String;)V", self.new_string(name)?.into()),
            None => ("(Ljava/lang/ThreadGroup;Ljava/lang/Runnable;)V", Value::NULL),
        };
        self.call(self.method(layout.class, "<init>", descriptor)?, &[object.into(), group.into(), last])?;
        let fields = platform_fields(self, object).expect("a constructed thread");
        fields.set(self, platform.daemon, u8::from(is_daemon));
        // Older libraries list each group's threads, and add the first one themselves.
        if let Some(group) = group.filter(|_| crate::boot::can_throw())
            && let Some(add) = group.class(self).find_method("add", "(Ljava/lang/Thread;)V")
        {
            self.call(add, &[group.into(), object.into()])?;
        }
        set_status(self, object, Status::Runnable);
        Ok(())
    }

    /// Hands any pending exception to the thread's handler, and ends the `java.lang.Thread` if there is one.
    pub fn end_java_thread(&self) {
        self.scope(|t| {
            let Some(object) = t.java_object(t) else { return };
            let call = |name, descriptor, arguments: &[Value]| {
                t.call(t.method(library().thread.class, name, descriptor)?, arguments)
            };
            if let Err(thrown) = t.check()
                && let uncaught = t.catch(thrown)
                && let Err(thrown) =
                    call("dispatchUncaughtException", "(Ljava/lang/Throwable;)V", &[object.into(), uncaught.into()])
            {
                let class = t.catch(thrown).class(t);
                eprintln!(
                    "\nException: {class} thrown from the UncaughtExceptionHandler in thread \"{}\"",
                    t.java_name(t)
                );
            }
            if let Err(thrown) = call("exit", "()V", &[object.into()]) {
                t.catch(thrown);
            }
            t.release_all_monitors();
            t.lock(object);
            set_status(t, object, Status::Terminated);
            fence(SeqCst);
            object.set(t, library().thread.handle, 0usize);
            t.notify(object, usize::MAX).and_then(|()| t.unlock(object)).expect("the monitor is held");
            t.disown();
        })
    }

    pub(crate) fn wait_for_other_threads(&self) {
        let own = usize::from(!self.is_daemon.get());
        self.blocking(|| ESSENTIAL.1.wait_while(&mut ESSENTIAL.0.lock(), |count| *count > own));
    }

    /// The `java.lang.Thread` of every live platform thread.
    pub fn java_threads(&self) -> Vec<Handle<'_>> {
        self.stop_world(|world| world.threads().filter_map(|thread| thread.java_object(self)).collect())
    }

    pub(super) fn with_status<R>(&self, status: Status, work: impl FnOnce() -> R) -> R {
        self.set_status(self, status);
        let result = work();
        self.set_status(self, Status::Runnable);
        result
    }

    pub(super) fn is_interrupted(&self) -> bool {
        // Pairs with the volatile store in `Thread.interrupt`.
        fence(SeqCst);
        self.scope(|t| t.java_object(t).is_some_and(|object| object.get::<u8>(t, library().thread.interrupted) != 0))
    }

    /// Clears the thread's interrupt status, and returns what it was.
    pub(super) fn take_interrupt(&self) -> bool {
        let interrupted = self.is_interrupted();
        if let Some(object) = interrupted.then(|| self.java_object(self)).flatten() {
            object.set(self, library().thread.interrupted, 0u8);
            fence(SeqCst);
        }
        interrupted
    }
}
