//! Throwing from Rust. An exception is pending in its thread, and [`Thrown`] is the proof that one is.

use std::cell::Cell;

use parking_lot::Mutex;
use vela_classfile::{BasicType, mutf8};
use vela_gc::Object;

use super::backtrace;
use crate::{Class, Handle, Mutator, Root, library};

/// Says that the thread has a pending exception.
#[derive(Debug)]
pub struct Thrown(());

pub type Throws<T> = Result<T, Thrown>;

/// Returns with a new exception: of a `java.lang` class given bare, or of any boot class named by a string.
#[macro_export]
macro_rules! throw {
    ($t:expr, $class:ident $($rest:tt)*) => { $crate::throw!($t, (concat!("java/lang/", stringify!($class))) $($rest)*) };
    ($t:expr, $class:expr) => { return Err($t.raise($class, None)) };
    ($t:expr, $class:expr, $($message:tt)+) => { return Err($t.raise($class, Some(&format!($($message)+)))) };
}

/// Errors to throw when there is no room for another. Each is used once, with a stack trace; the first has none, and
/// is used again and again after that.
static SPARE_OUT_OF_MEMORY: Mutex<Vec<Root>> = Mutex::new(Vec::new());
const SPARES: usize = 4;
const SPARE_DEPTH: i32 = 64;
const HEAP_FULL: &str = "Java heap space";

thread_local! {
    static RAISING_OUT_OF_MEMORY: Cell<bool> = const { Cell::new(false) };
}

impl Mutator {
    pub fn throw(&self, exception: Handle) -> Thrown {
        self.state.exception.set(exception.object(self).address());
        Thrown(())
    }

    /// Throws a new instance of the boot class `class`, or else whatever making it throws.
    #[cold]
    pub fn raise(&self, class: &str, message: Option<&str>) -> Thrown {
        self.raise_caused(class, message, None)
    }

    #[cold]
    pub fn raise_caused(&self, class: &str, message: Option<&str>, cause: Option<Handle>) -> Thrown {
        if !crate::boot::can_throw() {
            crate::fatal(format_args!("cannot start the class library: {class}: {}", message.unwrap_or_default()));
        }
        self.state.exception.set(0);
        let made = self.scope(|t| {
            let message = message.map(|message| t.new_string(message)).transpose()?;
            let exception = t.new_exception(t.boot_class(class)?, message)?;
            if cause.is_some() {
                exception.set_reference(t, library().throwable.cause, cause);
            }
            Err::<std::convert::Infallible, _>(t.throw(exception))
        });
        let Err(thrown) = made;
        thrown
    }

    pub fn new_exception(&self, class: &'static Class, message: Option<Handle>) -> Throws<Handle<'_>> {
        match message {
            Some(message) => self.construct(class, "(Ljava/lang/String;)V", &[message.into()]),
            None => self.construct(class, "()V", &[]),
        }
    }

    /// `Err` if an exception is pending.
    #[inline]
    pub fn check(&self) -> Throws<()> {
        if self.state.exception.get() == 0 { Ok(()) } else { Err(Thrown(())) }
    }

    pub fn pending_exception(&self) -> Option<Handle<'_>> {
        // SAFETY: the cell is a root.
        unsafe { Object::from_address(self.state.exception.get()) }.map(|object| self.handle(object))
    }

    /// Takes the pending exception.
    pub fn catch(&self, _: Thrown) -> Handle<'_> {
        let exception = self.pending_exception().expect("a pending exception");
        self.state.exception.set(0);
        exception
    }

    /// Whether the pending exception is an instance of the boot class `class`.
    pub fn is_throwing(&self, class: &str) -> bool {
        let pending = self.pending_exception();
        pending.is_some_and(|exception| exception.class(self).chain().any(|c| c.name == class && c.loader.is_boot()))
    }

    /// The receiver of a call or access, or a `NullPointerException`.
    #[inline]
    pub fn non_null<'s>(&self, object: Option<Handle<'s>>) -> Throws<Handle<'s>> {
        object.ok_or_else(|| self.raise("java/lang/NullPointerException", None))
    }

    /// Makes an error without running Java code, for which there may be no stack or heap.
    fn new_error(&self, class: &'static Class, message: Option<&str>) -> Throws<Handle<'_>> {
        let (error, layout) = (self.new_blank(class)?, &library().throwable);
        let statics = layout.class.mirror();
        error.set_reference(self, layout.message, message.map(|message| self.interned(message)).transpose()?);
        error.set_reference(self, layout.cause, error);
        error.set_reference(self, layout.stack_trace, statics.reference(self, layout.unassigned_stack));
        error.set_reference(self, layout.suppressed, statics.reference(self, layout.no_suppressed));
        Ok(error)
    }

    fn raise_error(&self, class: &'static Class, message: Option<&str>) -> Thrown {
        let (Ok(thrown) | Err(thrown)) = self.scope(|t| {
            let error = t.new_error(class, message)?;
            backtrace::fill(t, error).map(|()| t.throw(error))
        });
        thrown
    }

    #[cold]
    pub fn raise_stack_overflow(&self) -> Thrown {
        self.raise_error(library().stack_overflow, None)
    }

    #[cold]
    pub fn raise_out_of_memory(&self) -> Thrown {
        let mut spares = SPARE_OUT_OF_MEMORY.lock();
        let Some(spare) = spares.last().and_then(|root| root.get(self)) else {
            crate::fatal("the heap is too small to start the class library")
        };
        if RAISING_OUT_OF_MEMORY.replace(true) {
            if spares.len() > 1 {
                spares.pop().expect("not empty").free(self);
                backtrace::refill(self, spare);
            }
            return self.throw(spare);
        }
        drop(spares);
        let thrown = self.raise_error(spare.class(self), Some(HEAP_FULL));
        RAISING_OUT_OF_MEMORY.set(false);
        thrown
    }
}

pub(crate) fn prepare(t: &Mutator) -> Throws<()> {
    library().stack_overflow.initialize(t)?;
    let (class, layout) = (t.boot_class("java/lang/OutOfMemoryError")?, &library().throwable);
    class.initialize(t)?;
    for index in 0..=SPARES {
        let spare = t.new_error(class, Some(HEAP_FULL))?;
        if index == 0 {
            // The library takes null in these to mean that the error is shared, and must not change.
            [layout.cause, layout.stack_trace, layout.suppressed]
                .iter()
                .for_each(|&at| spare.set_reference(t, at, None));
        } else {
            spare.set_reference(
                t,
                layout.backtrace,
                t.new_array(library().primitive_array(BasicType::Long), SPARE_DEPTH)?,
            );
        }
        SPARE_OUT_OF_MEMORY.lock().push(Root::strong(t, Some(spare)));
    }
    Ok(())
}

/// An exception's class and message, read without running Java code.
pub fn summary(t: &Mutator, exception: Handle) -> String {
    let class = exception.class(t);
    match exception.reference(t, library().throwable.message) {
        Some(message) => format!("{class}: {}", mutf8::to_string(&message.to_utf8(t))),
        None => class.to_string(),
    }
}
