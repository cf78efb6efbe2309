//! Calling Java from Rust.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use vela_classfile::{BasicType, Signature};
use vela_jit::abi::CallJava;

use super::code;
use crate::{Class, Handle, Method, Mutator, Throws, Value, throw, vm};

/// How to call the methods of one signature.
pub(crate) struct Caller {
    stub: usize,
    signature: Signature,
}

impl Method {
    pub fn result_type(&self) -> BasicType {
        match *self.descriptor() {
            [.., b')', letter] => BasicType::from_letter(letter),
            _ => BasicType::Reference,
        }
    }

    #[inline]
    fn caller(&self) -> &'static Caller {
        // SAFETY: callers are never freed.
        unsafe { self.caller.load(Acquire).as_ref() }.unwrap_or_else(|| self.find_caller())
    }

    #[cold]
    fn find_caller(&self) -> &'static Caller {
        static MADE: LazyLock<Mutex<FxHashMap<Signature, &'static Caller>>> = LazyLock::new(Mutex::default);
        let caller = *MADE.lock().entry(self.signature()).or_insert_with_key(|signature| {
            let stub = code::install_stub(&vm().shared.generator.caller(signature)) as usize;
            Box::leak(Box::new(Caller { stub, signature: signature.clone() }))
        });
        self.caller.store(std::ptr::from_ref(caller).cast_mut(), Release);
        caller
    }
}

impl Mutator {
    /// Runs exactly `method`, with the receiver first if it has one. No exception may be pending.
    pub fn call(&self, method: &'static Method, arguments: &[Value]) -> Throws<Value<'_>> {
        debug_assert_eq!(method.signature().arguments.len(), arguments.len(), "{method:?}");
        let mut bits = arguments.iter().map(|argument| argument.bits(self));
        let receiver = if method.is_static() { None } else { bits.next() };
        // SAFETY: the values have the types of the parameters.
        unsafe { self.call_with(method, receiver, |_| bits.next().expect("an argument for each parameter")) }
    }

    /// The same, with each argument after the receiver asked for by its type, as a register holds it.
    ///
    /// # Safety
    /// References are current addresses or 0, and `argument` reaches no safepoint.
    #[inline]
    pub unsafe fn call_with(
        &self,
        method: &'static Method,
        receiver: Option<u64>,
        mut argument: impl FnMut(BasicType) -> u64,
    ) -> Throws<Value<'_>> {
        let Signature { arguments, result } = &method.caller().signature;
        let mut words = SmallVec::<[u64; 12]>::new();
        receiver.into_iter().for_each(|receiver| words.push(receiver));
        arguments[words.len()..].iter().for_each(|&of| words.push(argument(of)));
        // SAFETY: passed on to the caller; and the result is what the method has just returned.
        unsafe { Ok(Value::from_bits(self, self.call_with_words(method, words.as_ptr())?, *result)) }
    }

    /// The same, with a word for each argument. Gives the bits of the result.
    ///
    /// # Safety
    /// References are current addresses or 0.
    #[inline]
    pub unsafe fn call_with_words(&self, method: &'static Method, words: *const u64) -> Throws<u64> {
        use std::mem::transmute;
        let Caller { stub, signature } = method.caller();
        // SAFETY: that is the stub's type; the thread is managed, and reaches no safepoint before the callee has the
        // arguments.
        let bits = unsafe {
            if matches!(signature.result, BasicType::Float | BasicType::Double) {
                transmute::<usize, CallJava<f64>>(*stub)(&self.state, method.id(), words).to_bits()
            } else {
                transmute::<usize, CallJava<u64>>(*stub)(&self.state, method.id(), words)
            }
        };
        self.check().map(|()| bits)
    }

    /// A method that the VM relies on a class to have.
    pub fn method(&self, class: &'static Class, name: &str, descriptor: &str) -> Throws<&'static Method> {
        match class.find_method(name, descriptor) {
            Some(method) => Ok(method),
            None => throw!(self, NoSuchMethodError, "{class}.{name}{descriptor}"),
        }
    }

    pub fn call_static(
        &self,
        class: &'static Class,
        name: &str,
        descriptor: &str,
        arguments: &[Value],
    ) -> Throws<Value<'_>> {
        class.initialize(self)?;
        self.call(self.method(class, name, descriptor)?, arguments)
    }

    pub fn call_virtual(
        &self,
        receiver: Handle,
        name: &str,
        descriptor: &str,
        arguments: &[Value],
    ) -> Throws<Value<'_>> {
        let class = receiver.class(self);
        self.call_on(receiver, class.select(self.method(class, name, descriptor)?), arguments)
    }

    pub fn construct(&self, class: &'static Class, descriptor: &str, arguments: &[Value]) -> Throws<Handle<'_>> {
        let constructor = self.method(class, "<init>", descriptor)?;
        if constructor.holder() != class {
            throw!(self, NoSuchMethodError, "{class}.<init>{descriptor}");
        }
        let object = self.new_instance(class)?;
        self.call_on(object, constructor, arguments).map(|_| object)
    }

    fn call_on(&self, receiver: Handle, method: &'static Method, arguments: &[Value]) -> Throws<Value<'_>> {
        let all: SmallVec<[Value; 8]> = std::iter::once(receiver.into()).chain(arguments.iter().copied()).collect();
        self.call(method, &all)
    }
}
