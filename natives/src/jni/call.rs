//! Calling methods and constructors, with arguments as `...`, a `va_list` or an array of `jvalue`.

use vela_classfile::BasicType;
use vela_vm::{Class, Handle, Method, Mutator, Throws, Value, throw, vm};

use crate::boundary::{Env, Java, Local, Unused, local, serve};
use crate::variadic::VaList;

/// Where arguments come from.
pub trait Arguments: Copy {
    /// Gives each argument's bits in turn, as a `jvalue` holds them.
    ///
    /// # Safety
    /// There are as many as are asked for, of the types asked for.
    unsafe fn reader(self) -> impl FnMut(BasicType) -> u64;
}

pub type List = *const VaList;
pub type Array = *const u64;

impl Arguments for List {
    #[inline]
    unsafe fn reader(self) -> impl FnMut(BasicType) -> u64 {
        // SAFETY: it is the address of a `va_list`.
        let mut list = unsafe { *self };
        move |of| {
            // SAFETY: the caller asks only for arguments that are there. C has promoted the small types.
            let bits = unsafe { list.next(matches!(of, BasicType::Float | BasicType::Double)) };
            match of {
                BasicType::Float => (f64::from_bits(bits) as f32).to_bits().into(),
                BasicType::Boolean => (bits as u32 != 0).into(),
                _ => bits,
            }
        }
    }
}

impl Arguments for Array {
    #[inline]
    unsafe fn reader(mut self) -> impl FnMut(BasicType) -> u64 {
        move |of| {
            // SAFETY: the caller asks only for elements that are there.
            let bits = unsafe { self.read() };
            self = self.wrapping_add(1);
            if of == BasicType::Boolean { (bits as u8 != 0).into() } else { bits }
        }
    }
}

#[inline]
unsafe fn invoke<'t>(
    t: &'t Mutator,
    method: &'static Method,
    receiver: Option<Handle<'t>>,
    arguments: impl Arguments,
) -> Throws<Value<'t>> {
    let receiver = receiver.map(|receiver| Value::from(receiver).bits(t));
    // SAFETY: JNI requires arguments that match the method's descriptor.
    unsafe {
        let mut read = arguments.reader();
        t.call_with(method, receiver, |of| match of {
            BasicType::Reference => {
                let reference = read(of) as usize;
                if vm().options.checks_jni {
                    super::check::passed_on(t, method, reference);
                }
                Value::from(local(t, reference)).bits(t)
            }
            BasicType::Int | BasicType::Long | BasicType::Float | BasicType::Double => read(of),
            _ => Value::from_bits(t, read(of), of).bits(t),
        })
    }
}

/// # Safety
/// As JNI has it, for these and the rest of the module's functions.
pub unsafe extern "C" fn virtual_call<R: Java, A: Arguments>(
    env: Env,
    object: usize,
    method: &'static Method,
    arguments: A,
) -> R::Raw {
    // SAFETY: see above.
    unsafe {
        serve::<R>(env, |t| {
            let receiver = t.non_null(local(t, object))?;
            let class = receiver.class(t);
            if method.is_static() || !class.is_subtype_of(method.holder()) {
                throw!(t, IncompatibleClassChangeError, "{class} has no instance method '{}'", method.source_form());
            }
            invoke(t, class.select(method), Some(receiver), arguments).map(R::of_value)
        })
    }
}

pub unsafe extern "C" fn direct_call<R: Java, A: Arguments>(
    env: Env,
    object: usize,
    _class: Unused,
    method: &'static Method,
    arguments: A,
) -> R::Raw {
    // SAFETY: see above.
    unsafe { serve::<R>(env, |t| invoke(t, method, Some(t.non_null(local(t, object))?), arguments).map(R::of_value)) }
}

pub unsafe extern "C" fn static_call<R: Java, A: Arguments>(
    env: Env,
    _class: Unused,
    method: &'static Method,
    arguments: A,
) -> R::Raw {
    // SAFETY: see above.
    unsafe {
        serve::<R>(env, |t| {
            method.holder().initialize(t)?;
            invoke(t, method, None, arguments).map(R::of_value)
        })
    }
}

pub unsafe extern "C" fn new_object<A: Arguments>(
    env: Env,
    class: usize,
    constructor: &'static Method,
    arguments: A,
) -> usize {
    // SAFETY: see above.
    unsafe {
        serve::<Local>(env, |t| {
            let object = t.new_instance(Class::of_mirror(t, t.non_null(local(t, class))?))?;
            invoke(t, constructor, Some(object), arguments).map(|_| Some(object))
        })
    }
}

#[unsafe(naked)]
pub unsafe extern "C" fn variadic_virtual_call<R: Java>() {
    forward_variadic!(3, virtual_call::<R, List>)
}

#[unsafe(naked)]
pub unsafe extern "C" fn variadic_direct_call<R: Java>() {
    forward_variadic!(4, direct_call::<R, List>)
}

#[unsafe(naked)]
pub unsafe extern "C" fn variadic_static_call<R: Java>() {
    forward_variadic!(3, static_call::<R, List>)
}

#[unsafe(naked)]
pub unsafe extern "C" fn variadic_new_object() {
    forward_variadic!(3, new_object::<List>)
}
