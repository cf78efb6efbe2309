//! `Object`, `String.intern` and `java.lang.ref`.

use std::sync::atomic::Ordering::Relaxed;

use vela_gc::Object;
use vela_vm::memory::collect;
use vela_vm::{Handle, Mutator, library, vm};

use crate::boundary::Local;

/// Only to be compared.
fn referent(t: &Mutator, reference: Handle) -> Option<Object> {
    // SAFETY: it is the referent slot of a live reference.
    unsafe { vm().heap.access().peek(reference.field_address(t, library().reference.referent)) }
}

exports! {
    fn JVM_IHashCode(t, object: Option<Handle>) -> i32 {
        object.map_or(0, |object| object.identity_hash(t) as i32)
    }

    fn JVM_Clone(t, object: Handle) -> Local {
        t.clone_object(object)?
    }

    fn JVM_InternString(t, string: Handle) -> Local {
        t.intern(string)
    }

    fn JVM_ReferenceGet(t, reference: Handle) -> Local {
        reference.reference(t, library().reference.referent)
    }

    fn JVM_ReferenceRefersTo(t, reference: Handle, object: Option<Handle>) -> bool {
        referent(t, reference) == object.map(|object| object.object(t))
    }

    fn JVM_PhantomReferenceRefersTo(t, reference: Handle, object: Option<Handle>) -> bool {
        referent(t, reference) == object.map(|object| object.object(t))
    }

    fn JVM_ReferenceClear(t, reference: Handle) {
        vm().heap.access().store(reference.field_address(t, library().reference.referent), None, Relaxed)
    }

    fn JVM_GetAndClearReferencePendingList(t) -> Local {
        collect::take_pending_references(t)
    }

    fn JVM_HasReferencePendingList(t) -> bool {
        collect::has_pending_references(t)
    }

    fn JVM_WaitForReferencePendingList(t) {
        collect::wait_for_pending_references(t)
    }
}
