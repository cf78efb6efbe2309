//! The stack traces of throwables.

use vela_vm::object::{backtrace, null_message};
use vela_vm::{Handle, library};

use crate::boundary::Local;

exports! {
    fn JVM_FillInStackTrace(t, throwable: Handle) {
        backtrace::fill(t, throwable)?
    }

    fn JVM_GetExtendedNPEMessage(t, throwable: Handle) -> Local {
        let place = throwable.reference(t, library().throwable.backtrace).and_then(|trace| backtrace::origin(t, trace));
        place.and_then(null_message::explain).map(|message| t.new_string(&message)).transpose()?
    }

    /// JDK 17 passes the throwable, and later ones its backtrace.
    fn JVM_InitStackTraceElementArray(t, elements: Handle, source: Handle) {
        let trace = if source.class(t).is_array() { Some(source) } else { source.reference(t, library().throwable.backtrace) };
        for (index, activation) in backtrace::activations(t, t.non_null(trace)?).into_iter().enumerate().take(elements.length(t)) {
            t.scope(|t| backtrace::describe(t, t.non_null(elements.element(t, index))?, activation))?;
        }
    }
}
