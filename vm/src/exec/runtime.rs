//! The functions that generated code calls: one for each [`RuntimeCall`].

use vela_gc::Object;
use vela_jit::abi::{ClassId, MethodId, RuntimeCall, RuntimeFunction, ThreadState, frame};
use vela_jit::runtime::{Reason, Trap};

use super::frame::{Frame, FrameKind};
use super::{tiering, unwind};
use crate::link::site;
use crate::object::identity;
use crate::thread::vector_length;
use crate::{Class, Field, Handle, Method, Mutator, Root, Thread, Throws, optimizer, throw};

/// Makes a [`RuntimeFunction`] of a body that may throw, and whose handles end with it.
macro_rules! entry {
    (|$t:ident $(, $argument:ident)*| $body:expr) => {{
        unsafe extern "C" fn function(thread: *const ThreadState, a: u64, b: u64, c: u64) -> u64 {
            fn body($t: &Mutator, [$($argument,)* ..]: [u64; 3]) -> Throws<u64> {
                $body
            }
            // SAFETY: generated code passes its thread register, and is managed.
            let t = unsafe { Thread::from_env(thread as usize).assume_managed() };
            t.scope(|t| {
                body(t, [a, b, c]).unwrap_or_else(|thrown| {
                    unwind::unwind(t, thrown);
                    0
                })
            })
        }
        function
    }};
}

fn class(id: u64) -> &'static Class {
    Class::from_id(ClassId(id as u32))
}

fn object(t: &Mutator, address: u64) -> Handle<'_> {
    // SAFETY: generated code passes an object, and there has been no safepoint since.
    t.handle(unsafe { Object::at(address as usize) })
}

fn nullable(t: &Mutator, address: u64) -> Option<Handle<'_>> {
    (address != 0).then(|| object(t, address))
}

fn field(address: u64) -> &'static Field {
    // SAFETY: generated code passes what the instruction's site holds.
    unsafe { &*(address as *const Field) }
}

/// Baseline code counts nothing at an access of a flat array, which it leaves to the runtime.
fn profile_flat_array(t: &Mutator, array: Handle, met_null: bool) {
    let frame = calling_frame(t);
    if let FrameKind::Baseline(_) = frame.kind
        && let Some(profile) = frame.method().body().profile.get()
    {
        profile.record_flat_array(frame.bci(), array.class(t).id(), met_null);
    }
}

fn address(t: &Mutator, object: Handle) -> u64 {
    object.object(t).address() as u64
}

fn exit_frame(t: &Mutator) -> Frame {
    t.frames().next().expect("an exit frame")
}

fn calling_frame(t: &Mutator) -> Frame {
    exit_frame(t).caller().expect("a Java frame")
}

fn method_lock(t: &Mutator) -> Handle<'_> {
    object(t, calling_frame(t).word(frame::LOCK) as u64)
}

fn lock(t: &Mutator, object: Handle) -> Throws<u64> {
    t.lock_or_freeze(object);
    Ok(0)
}

pub(super) fn function(call: RuntimeCall) -> RuntimeFunction {
    match call {
        RuntimeCall::MethodEntry => entry!(|t, method| {
            tiering::enter(t, Method::from_id(MethodId(method as u32)), &exit_frame(t)).map(|()| 0)
        }),
        RuntimeCall::Poll => entry!(|t| {
            t.poll();
            // Optimized code expects no exception here.
            if t.has_request() {
                optimizer::leave(t, &calling_frame(t))?;
            }
            Ok(0)
        }),
        RuntimeCall::HotLoop => entry!(|t| {
            t.poll_for_requests()?;
            tiering::hot_loop(t, &calling_frame(t));
            Ok(0)
        }),
        RuntimeCall::Resolve => entry!(|t| {
            let frame = calling_frame(t);
            site::resolve(t, frame.method(), frame.bci()).map(|site| std::ptr::from_ref(site) as u64)
        }),
        RuntimeCall::New => entry!(|t, of| t.new_instance(class(of)).map(|new| address(t, new))),
        RuntimeCall::NewArray => {
            entry!(|t, of, length| t.new_array(class(of), length as i32).map(|new| address(t, new)))
        }
        RuntimeCall::NewMultiArray => entry!(|t, of, dimensions, first| {
            // SAFETY: the lengths lie there, in the caller's frame.
            let length = |index| unsafe { (first as *const u64).sub(index).cast::<i32>().read() };
            let lengths: Vec<_> = (0..usize::from(dimensions as u8)).map(length).collect();
            t.new_multi_array(class(of), &lengths).map(|new| address(t, new))
        }),
        RuntimeCall::Lock => entry!(|t, locked| lock(t, object(t, locked))),
        RuntimeCall::Unlock => entry!(|t, locked| t.unlock(object(t, locked)).map(|()| 0)),
        RuntimeCall::LockMethod => entry!(|t| lock(t, method_lock(t))),
        RuntimeCall::UnlockMethod => entry!(|t| t.unlock(method_lock(t)).map(|()| 0)),
        RuntimeCall::LoadElement => entry!(|t, array, index| {
            let array = object(t, array);
            let value = array.load_element(t, index as u32 as usize)?;
            profile_flat_array(t, array, value.is_none());
            Ok(Handle::address_of(value) as u64)
        }),
        RuntimeCall::StoreElement => entry!(|t, array, index, value| {
            let (array, value) = (object(t, array), nullable(t, value));
            profile_flat_array(t, array, value.is_none());
            let component = array.class(t).component().expect("an array");
            if let Some(unfit) = value.filter(|value| !value.is_instance_of(t, component)) {
                throw!(t, ArrayStoreException, "{}", unfit.class(t));
            }
            array.store_element(t, index as u32 as usize, value).map(|()| 0)
        }),
        RuntimeCall::LoadField => entry!(|t, of, holder| {
            object(t, holder).load_field(t, field(of)).map(|value| Handle::address_of(value) as u64)
        }),
        RuntimeCall::StoreField => entry!(|t, of, holder, value| {
            let (holder, value) = (object(t, holder), nullable(t, value));
            value.filter(|_| field(of).layout.is_none()).map_or(Ok(()), |referent| referent.require_identity(t))?;
            holder.store_field(t, field(of), value).map(|()| 0)
        }),
        RuntimeCall::AreSame => entry!(|t, a, b| {
            let frame = calling_frame(t);
            optimizer::expect(frame.method(), Trap { reason: Reason::Identity, bci: frame.bci() as u16 });
            Ok(identity::are_same(t, nullable(t, a), nullable(t, b)).into())
        }),
        RuntimeCall::ThrowLockedValue => entry!(|t, of| Err(t.raise_locked_value(class(of)))),
        RuntimeCall::Throw => entry!(|t, exception| {
            let thrown = t.throw(object(t, exception));
            // A loop may be closed by a handler alone.
            t.poll();
            Err(thrown)
        }),
        RuntimeCall::ThrowNullPointer => entry!(|t| throw!(t, NullPointerException)),
        RuntimeCall::ThrowDivisionByZero => entry!(|t| throw!(t, ArithmeticException, "/ by zero")),
        RuntimeCall::ThrowArrayIndex => entry!(|t, index, length| {
            throw!(
                t,
                ArrayIndexOutOfBoundsException,
                "Index {} out of bounds for length {}",
                index as i32,
                length as i32
            )
        }),
        RuntimeCall::ThrowClassCast => entry!(|t, found, wanted| {
            let (found, wanted) = (class(found), class(wanted));
            throw!(
                t,
                ClassCastException,
                "class {found} cannot be cast to class {wanted} ({})",
                found.locate_both(t, wanted)
            )
        }),
        RuntimeCall::ThrowArrayStore => entry!(|t, found| throw!(t, ArrayStoreException, "{}", class(found))),
        RuntimeCall::ThrowIncompatibleReceiver => entry!(|t, found, wanted| {
            let (found, wanted) = (class(found), class(wanted));
            throw!(t, IncompatibleClassChangeError, "Class {found} does not implement the requested interface {wanted}")
        }),
        RuntimeCall::Deoptimize => entry!(|t| optimizer::deoptimize(t, &calling_frame(t)).map(|()| 0)),
        RuntimeCall::DivertedReturn => entry!(|t| optimizer::diverted_return(t, &calling_frame(t)).map(|()| 0)),
        RuntimeCall::NativeLock => entry!(|t, locked| {
            // SAFETY: the wrapper passes a local reference.
            t.lock(unsafe { Handle::at(locked as usize) });
            Ok(0)
        }),
        RuntimeCall::NativeReturn => entry!(|t, locked, returned| {
            // SAFETY: the wrapper passes a local reference or 0.
            let locked = || unsafe { Handle::from_slot(locked as usize) };
            let polled = t.poll_for_requests();
            locked().map_or(Ok(()), |locked| t.unlock(locked))?;
            polled.and(t.check())?;
            // SAFETY: with no exception pending, the function has returned a reference or null.
            let unrooted = || unsafe { Handle::from_slot(returned as usize) };
            let returned = Root::from_address(returned as usize).map_or_else(unrooted, |root| root.get(t));
            Ok(Handle::address_of(returned) as u64)
        }),
        RuntimeCall::VectorLengthChanged => {
            entry!(|t, bytes| vector_length::changed(t, bytes as u32))
        }
    }
}
