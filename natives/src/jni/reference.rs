//! Local, global and weak references, and monitors.
//!
//! Local references are slots on the thread's stack of handles. Deleting one clears its slot, and cleared slots at the
//! top are taken back, so a loop that makes and deletes references runs in constant space.

use vela_vm::{Handle, Mutator, Root};

use crate::boundary::{Env, Local, Status, Unused};

/// The most that native code may ask to be sure of, which is HotSpot's.
const MAX_CAPACITY: i32 = 65536;

fn capacity_status(capacity: i32) -> i32 {
    if (0..=MAX_CAPACITY).contains(&capacity) { 0 } else { -1 }
}

/// Leaves no cleared slot at the top, so that a native method never takes back one of its caller's.
fn take_back_cleared(t: &Mutator) {
    let floor = t.local_frames.borrow().last().copied().unwrap_or(0);
    while let last = t.state.handles_top.get() - 8
        && t.owns_handle(last)
        && last + 8 != floor
        // SAFETY: the thread owns the slot.
        && unsafe { *(last as *const usize) } == 0
    {
        t.state.handles_top.set(last);
    }
}

pub extern "C" fn ensure_capacity(_: Env, capacity: i32) -> i32 {
    capacity_status(capacity)
}

/// # Safety
/// `env` is the calling thread's.
pub unsafe extern "C" fn push_frame(env: Env, capacity: i32) -> i32 {
    if capacity_status(capacity) == 0 {
        // SAFETY: passed on to the caller.
        let thread = unsafe { vela_vm::Thread::from_env(env) };
        let (top, mut frames) = (thread.state.handles_top.get(), thread.local_frames.borrow_mut());
        // Native methods may return with frames unpopped.
        while frames.pop_if(|&mut start| start > top).is_some() {}
        frames.push(top);
    }
    capacity_status(capacity)
}

/// # Safety
/// `env` is the calling thread's, and `result` is null or a live reference.
pub unsafe extern "C" fn pop_frame(env: Env, result: usize) -> usize {
    // SAFETY: passed on to the caller.
    unsafe {
        vela_vm::Thread::from_env(env).enter(|t| {
            let object = crate::boundary::local(t, result).map(|result| result.object(t));
            if let Some(start) = t.local_frames.borrow_mut().pop() {
                t.state.handles_top.set(start.min(t.state.handles_top.get()));
            }
            take_back_cleared(t);
            object.map_or(0, |object| t.handle(object).slot())
        })
    }
}

/// # Safety
/// `env` is the calling thread's, and `reference` is not used again.
pub unsafe extern "C" fn delete_local(env: Env, reference: usize) {
    let delete = |t: &Mutator| {
        if t.owns_handle(reference) {
            // SAFETY: the thread owns the slot.
            unsafe { *(reference as *mut usize) = 0 };
            take_back_cleared(t);
        }
    };
    // SAFETY: passed on to the caller.
    unsafe { vela_vm::Thread::from_env(env) }.enter(delete)
}

natives! {
    pub fn new_local(_t, object: Option<Handle>) -> Local {
        object
    }

    pub fn new_global(t, object: Option<Handle>) -> usize {
        object.map_or(0, |_| Root::strong(t, object).address() as usize)
    }

    pub fn new_weak(t, object: Option<Handle>) -> usize {
        object.map_or(Ok(()), |object| object.require_identity(t))?;
        object.map_or(0, |_| Root::weak(t, object).address() as usize)
    }

    pub fn delete_root(t, reference: Unused) {
        Root::from_address(reference).into_iter().for_each(|root| root.free(t))
    }

    pub fn is_same(t, one: Option<Handle>, other: Option<Handle>) -> bool {
        vela_vm::object::identity::are_same(t, one, other)
    }

    pub fn has_identity(t, object: Option<Handle>) -> bool {
        object.is_some_and(|object| !object.is_value(t))
    }

    /// `jobjectRefType`
    pub fn kind(t, reference: Unused) -> i32 {
        match Root::from_address(reference) {
            _ if t.is_local_reference(reference) => 1,
            root => root.map_or(0, |root| 2 + i32::from(root.is_weak())),
        }
    }

    pub fn lock(t, object: Handle) -> Status {
        if object.is_value(t) {
            return Err(t.raise_locked_value(object.class(t)));
        }
        t.lock(object)
    }

    pub fn unlock(t, object: Handle) -> Status {
        t.unlock(object)?
    }
}
