//! The intrinsics of `jdk.internal.misc.Unsafe`, which is what `VarHandle`s and atomics come down to.

use vela_classfile::BasicType;

use super::Builder;
use super::flat::Storage;
use crate::ir::{Access, Alias, Atomic, Cond, Fence, Hooks, Op, Order, Type, Value};
use crate::opt::values::stored_form;
use crate::runtime::{FieldInfo, MethodInfo};

const TYPES: [(&str, BasicType); 9] = [
    ("Reference", BasicType::Reference),
    ("Int", BasicType::Int),
    ("Long", BasicType::Long),
    ("Byte", BasicType::Byte),
    ("Short", BasicType::Short),
    ("Char", BasicType::Char),
    ("Float", BasicType::Float),
    ("Double", BasicType::Double),
    ("Boolean", BasicType::Boolean),
];

/// Splits a name such as `getIntVolatile` into its verb, type and mode.
fn parse(name: &str) -> Option<(&str, BasicType, &str)> {
    TYPES.iter().find_map(|&(word, ty)| name.split_once(word).map(|(verb, mode)| (verb, ty, mode)))
}

impl Builder<'_> {
    /// `args` has no receiver.
    pub(super) fn unsafe_operation(&mut self, info: &MethodInfo, name: &str, args: &[Value]) -> Option<Value> {
        let fence = match (name, args) {
            ("loadFence", []) => Fence::Acquire,
            ("storeFence", []) => Fence::Release,
            ("storeStoreFence", []) => Fence::StoreStore,
            ("fullFence", []) => Fence::Full,
            ("allocateInstance", &[mirror]) => {
                let class = self.mirrored(mirror)?;
                return self.runtime.class(class).instance_bytes.map(|_| self.new_instance(class));
            }
            _ if info.descriptor.starts_with(b"(Ljava/lang/Object;J") => return self.unsafe_access(parse(name)?, args),
            _ => return None,
        };
        self.e.append(Op::Fence(fence), Type::Void, &[]);
        Some(Value::NONE)
    }

    fn may_be_referent(&mut self, object: Value, offset: Value) -> bool {
        let is_array = self.e.ref_type(object).class.is_some_and(|class| self.runtime.class(class).element.is_some());
        !is_array
            && self.e.graph.as_constant(offset).is_none_or(|offset| offset == self.runtime.injected().referent.into())
    }

    /// Method handles, and so records' own methods, reach flat fields this way.
    fn flat_field_access(&mut self, field: &FieldInfo, how: (&str, Order), args: &[Value]) -> Option<Value> {
        let (storage, layout, null) = (Storage::Field { base: args[0], field }, field.layout?, self.e.graph.null());
        self.assume(Cond::Ne, args[0], null)?;
        match (how, args) {
            (("get", Order::Plain), [_, _]) => self.load_flat(storage, layout),
            (("put", Order::Plain), &[_, _, value]) if !field.is_final && self.e.is_instance(value, layout.value?.class) == Some(true) => {
                self.store_flat(storage, layout, value)
            }
            _ => None,
        }
    }

    fn unsafe_access(&mut self, (verb, ty, mode): (&str, BasicType, &str), args: &[Value]) -> Option<Value> {
        let access = Access::field(ty, Alias::ANY, 0);
        let is_word = matches!(ty, BasicType::Int | BasicType::Long | BasicType::Reference);
        let order = match mode {
            "" | "Unaligned" | "Plain" => Order::Plain,
            "Opaque" => Order::Opaque,
            "Release" => Order::Release,
            "Volatile" | "Acquire" => Order::Volatile,
            _ => return None,
        };
        if ty == BasicType::Reference {
            let known = self.e.ref_type(args[0]).class.zip(self.e.graph.as_constant(args[1]).filter(|offset| offset & 1 != 0));
            if let Some(field) = known.and_then(|(class, offset)| self.runtime.flat_field(class, offset)) {
                return self.flat_field_access(&field, (verb, order), args);
            }
            self.assume_reference(args[0], args[1], (args.len() == 4).then(|| args[2]))?;
        }
        let (atomic, result) = match (verb, args.len()) {
            ("get", 2) if ty == BasicType::Boolean => {
                let byte = Access { ty: BasicType::Byte, order, ..access };
                let (byte, zero) = (self.e.append(Op::Load(byte), Type::I32, args), self.int(0));
                return Some(self.boolean(Cond::Ne, byte, zero));
            }
            ("get", 2) if ty == BasicType::Reference && self.may_be_referent(args[0], args[1]) => {
                let access = Access { hooks: Hooks::Referent, order, ..access };
                return Some(self.e.append(Op::Load(access), Type::Ref, args));
            }
            ("get", 2) => return Some(self.e.append(Op::Load(access.ordered(order)), Type::of(ty), args)),
            ("put", 3) => {
                let value = if ty == BasicType::Boolean { stored_form(&mut self.e, ty, args[2]) } else { args[2] };
                self.e.append(Op::Store(access.ordered(order)), Type::Void, &[args[0], args[1], value]);
                return Some(Value::NONE);
            }
            ("compareAndSet" | "weakCompareAndSet", 4) if is_word => (Atomic::CompareAndSet, Type::I32),
            ("compareAndExchange", 4) if is_word => (Atomic::CompareAndExchange, Type::of(ty)),
            ("getAndSet", 3) if is_word => (Atomic::Swap, Type::of(ty)),
            ("getAndAdd", 3) if is_word => (Atomic::Add, Type::of(ty)),
            _ => return None,
        };
        Some(self.e.append(Op::Atomic(atomic, access.ordered(Order::Volatile)), result, args))
    }
}
