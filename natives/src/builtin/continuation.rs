//! The native methods of `jdk.internal.vm.Continuation`, but for `doYield`, which the VM intercepts.

use vela_vm::Handle;

use crate::boundary::{Function, Unused};

pub fn find(name: &str) -> Option<Function> {
    Some(match name {
        "enterSpecial" => address!(enter),
        "pin" => address!(pin),
        "unpin" => address!(unpin),
        "isPinned0" => address!(pin_reason),
        _ => return None,
    })
}

natives! {
    fn enter(t, _class: Unused, continuation: Handle, is_started: bool, is_virtual: bool) {
        t.enter_continuation(continuation, is_started, is_virtual)?
    }

    fn pin(t) {
        t.pin_continuation(1)?
    }

    fn unpin(t) {
        t.pin_continuation(-1)?
    }

    fn pin_reason(t) -> i32 {
        t.continuation_pin()
    }
}
