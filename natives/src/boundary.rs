//! Functions that C code calls with a `JNIEnv`: how they are declared, and how values cross.
//!
//! [`natives!`] wraps a body in the thread's transition to managed code and a scope for its handles. Arguments arrive
//! as Rust types, and a null where the type allows none throws `NullPointerException`. A body that throws returns zero.

use std::ffi::{CStr, c_char};

use vela_classfile::BasicType;
use vela_gc::Object;
use vela_vm::{Class, Field, Handle, Method, Mutator, Root, Thread, Throws, Value};

/// A `JNIEnv*`.
pub type Env = usize;

/// Declares JNI functions. A body may use `?` and `throw!`, and its value is converted with `into`.
macro_rules! natives {
    ($($(#[$meta:meta])* $vis:vis fn $name:ident $(<$generic:ident: $bound:path>)?
        ($t:ident $(, $argument:ident: $type:ty)* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        $(#[$meta])*
        #[inline(never)]
        #[allow(unused_parens, unused_braces, unreachable_code, clippy::diverging_sub_expression, clippy::useless_conversion)]
        #[allow(clippy::unit_arg, clippy::let_unit_value, clippy::double_parens)]
        $vis unsafe extern "C" fn $name $(<$generic: $bound>)? (
            env: $crate::boundary::Env,
            $($argument: <$type as $crate::boundary::Passed>::Raw),*
        ) -> <($($result)?) as $crate::boundary::Output>::Raw {
            // SAFETY: the caller passes its own `JNIEnv`, and arguments of the declared types.
            unsafe {
                $crate::boundary::serve::<($($result)?)>(env, |$t| {
                    $(let $argument: $type = $crate::boundary::Input::receive($t, $argument)?;)*
                    let value = $body;
                    Ok(value.into())
                })
            }
        }
    )*};
}

/// The same, for functions that the JDK's libraries link to by name.
macro_rules! exports {
    ($($(#[$meta:meta])* fn $name:ident $arguments:tt $(-> $result:ty)? $body:block)*) => {
        natives! { $($(#[$meta])* #[unsafe(no_mangle)] pub fn $name $arguments $(-> $result)? $body)* }
    };
}

/// # Safety
/// `env` is the calling thread's, which is in native code.
#[inline(always)]
pub unsafe fn serve<R: Output>(env: Env, body: impl for<'t> FnOnce(&'t Mutator) -> Throws<R::Value<'t>>) -> R::Raw {
    // SAFETY: passed on to the caller.
    unsafe {
        Thread::from_env(env).enter(|t| {
            let top = t.state.handles_top.get();
            let result = body(t).map(|value| R::settle(t, value));
            t.state.handles_top.set(top);
            result.map_or(R::FAILED, |settled| R::send(t, settled))
        })
    }
}

/// A parameter's type in C.
pub trait Passed {
    type Raw;
}

pub trait Input<'t>: Passed + Sized {
    /// # Safety
    /// `raw` is what JNI says a value of this type is.
    unsafe fn receive(t: &'t Mutator, raw: Self::Raw) -> Throws<Self>;
}

pub trait Output {
    type Raw;
    /// What a body gives.
    type Value<'t>;
    /// The value while the body's handles are released, during which nothing is collected.
    type Settled;
    const FAILED: Self::Raw;

    fn settle(t: &Mutator, value: Self::Value<'_>) -> Self::Settled;
    fn send(t: &Mutator, settled: Self::Settled) -> Self::Raw;
}

/// A `jobject` that is not looked at.
pub type Unused = usize;

/// As a result: a new local reference, or null.
pub enum Local {}

/// As a result: 0, or -1 after a throw.
pub enum Status {}

impl Output for Local {
    type Raw = usize;
    type Value<'t> = Option<Handle<'t>>;
    type Settled = Option<Object>;
    const FAILED: usize = 0;

    #[inline]
    fn settle(t: &Mutator, value: Option<Handle>) -> Option<Object> {
        value.map(|handle| handle.object(t))
    }

    #[inline]
    fn send(t: &Mutator, object: Option<Object>) -> usize {
        object.map_or(0, |object| t.handle(object).slot())
    }
}

macro_rules! outputs {
    ($($(<$generic:ident>)? [$type:ty] $value:ty => $raw:ty, $failed:expr, $convert:expr;)*) => {$(
        impl$(<$generic>)? Output for $type {
            type Raw = $raw;
            type Value<'t> = $value;
            type Settled = $raw;
            const FAILED: $raw = $failed;

            #[inline]
            fn settle(_: &Mutator, value: $value) -> $raw {
                $convert(value)
            }

            #[inline]
            fn send(_: &Mutator, raw: $raw) -> $raw {
                raw
            }
        }
    )*};
}

outputs! {
    [()] () => (), (), std::convert::identity;
    [Status] () => i32, -1, |()| 0;
    [bool] bool => u8, 0, u8::from;
    <T> [*mut T] *mut T => *mut T, std::ptr::null_mut(), std::convert::identity;
    [&'static Method] &'static Method => *const Method, std::ptr::null(), std::ptr::from_ref;
    [&'static Field] &'static Field => *const Field, std::ptr::null(), std::ptr::from_ref;
}

macro_rules! inputs {
    ($t:ident, $value:ident; $($(<$generic:ident>)? [$type:ty] $raw:ty => $convert:expr;)*) => {$(
        #[allow(clippy::extra_unused_lifetimes)]
        impl<'t $(, $generic)?> Passed for $type {
            type Raw = $raw;
        }

        impl<'t $(, $generic)?> Input<'t> for $type {
            #[inline(always)]
            #[allow(unused_variables, unused_unsafe)]
            unsafe fn receive($t: &'t Mutator, $value: $raw) -> Throws<Self> {
                // SAFETY: the caller vouches for the value.
                Ok(unsafe { $convert })
            }
        }
    )*};
}

inputs! { t, raw;
    [bool] u8 => raw != 0;
    <T> [*mut T] *mut T => raw;
    <T> [*const T] *const T => raw;
    [Option<Handle<'t>>] usize => local(t, raw);
    [Handle<'t>] usize => t.non_null(local(t, raw))?;
    [Option<&'static Class>] usize => local(t, raw).map(|mirror| Class::of_mirror(t, mirror));
    [&'static Class] usize => Class::of_mirror(t, t.non_null(local(t, raw))?);
    [&'static Method] *const Method => &*raw;
    [&'static Field] *const Field => &*raw;
    [Option<&'t CStr>] *const c_char => (!raw.is_null()).then(|| CStr::from_ptr(raw));
    [&'t CStr] *const c_char => if raw.is_null() { c"" } else { CStr::from_ptr(raw) };
}

/// The object of any kind of `jobject`. A weak one gets a strong handle, so that it stays for the whole call.
///
/// # Safety
/// `reference` is null or a live `jobject`.
#[inline(always)]
pub unsafe fn local(t: &Mutator, reference: usize) -> Option<Handle<'_>> {
    #[cold]
    fn strengthen(t: &Mutator, root: Root) -> Option<Handle<'_>> {
        root.get(t)
    }
    match Root::from_address(reference).filter(|root| root.is_weak()) {
        Some(root) => strengthen(t, root),
        // SAFETY: passed on to the caller.
        None => unsafe { Handle::from_slot(reference) },
    }
}

/// A result that a Java method or field can have.
pub trait Java: Output {
    const TYPE: BasicType;

    fn of_value(value: Value<'_>) -> Self::Value<'_>;
}

/// A primitive Java type, with `u8` for boolean and `u16` for char.
pub trait Scalar:
    vela_vm::object::Primitive + for<'t> Java<Raw = Self, Value<'t> = Self> + for<'t> Input<'t, Raw = Self> + 'static
{
    /// What a field keeps of the value.
    fn stored(self) -> Self;
}

impl Java for () {
    const TYPE: BasicType = BasicType::Void;

    fn of_value(_: Value) {}
}

impl Java for Local {
    const TYPE: BasicType = BasicType::Reference;

    fn of_value(value: Value<'_>) -> Option<Handle<'_>> {
        if let Value::Reference(handle) = value { handle } else { None }
    }
}

macro_rules! numbers {
    ($($type:ty $(: $basic:ident from $variant:ident $(& $mask:literal)?)?),*) => {$(
        outputs! { [$type] $type => $type, 0 as $type, std::convert::identity; }
        inputs! { t, raw; [$type] $type => raw; }
        $(impl Java for $type {
            const TYPE: BasicType = BasicType::$basic;

            /// Zero if native code asked for the wrong type.
            #[inline]
            fn of_value(value: Value) -> $type {
                if let Value::$variant(number) = value { number as $type } else { 0 as $type }
            }
        }

        impl Scalar for $type {
            #[inline]
            fn stored(self) -> $type {
                self $(& $mask)?
            }
        })?
    )*};
}

numbers!(u8: Boolean from Int & 1, i8: Byte from Int, u16: Char from Int, i16: Short from Int, i32: Int from Int);
numbers!(i64: Long from Long, f32: Float from Float, f64: Double from Double, usize, u64);

/// The address of a function, for a table that C reads.
macro_rules! address {
    ($function:expr) => {
        $crate::boundary::Function($function as *const ())
    };
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Function(pub *const ());

// SAFETY: it points at code.
unsafe impl Sync for Function {}
// SAFETY: as above.
unsafe impl Send for Function {}
