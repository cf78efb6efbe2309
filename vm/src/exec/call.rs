//! Calling Java from Rust.

use smallvec::SmallVec;
use vela_classfile::{BasicType, Signature};
use vela_jit::abi::{CallJava, JavaCall};

use crate::{Class, Handle, Method, Mutator, Throws, Value, throw, vm};

impl Method {
    pub fn result_type(&self) -> BasicType {
        match *self.descriptor() {
            [.., b')', letter] => BasicType::from_letter(letter),
            _ => BasicType::Reference,
        }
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
        let mut call = JavaCall { integers: [0; 16], floats: [0; 8], stack: std::ptr::null(), stack_words: 0 };
        let registers = vm().target.registers();
        let (mut integers, mut floats) = (registers.arguments.iter(), registers.float_arguments.iter());
        let mut stack = SmallVec::<[u64; 8]>::new();
        let mut pass = |of, bits| {
            let register = match of {
                BasicType::Float | BasicType::Double => {
                    floats.next().map(|register| &mut call.floats[usize::from(register.0)])
                }
                _ => integers.next().map(|register| &mut call.integers[usize::from(register.0)]),
            };
            match register {
                Some(register) => *register = bits,
                None => stack.push(bits),
            }
        };
        receiver.into_iter().for_each(|bits| pass(BasicType::Reference, bits));
        let result = Signature::scan(&method.descriptor(), |of| pass(of, argument(of)));
        (call.stack, call.stack_words) = (stack.as_ptr(), stack.len());
        // SAFETY: that is the stub's type; the thread is managed, and reaches no safepoint before the callee has the
        // arguments.
        let integer = unsafe {
            let stub = std::mem::transmute::<usize, CallJava>(vm().shared.generator.stubs.call_java as usize);
            stub(&self.state, method.id(), &mut call)
        };
        self.check()?;
        let bits = if result.kind().is_some_and(|kind| kind.is_floating()) { call.floats[0] } else { integer };
        // SAFETY: the method has just returned it.
        Ok(unsafe { Value::from_bits(self, bits, result) })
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
