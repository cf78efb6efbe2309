//! The intrinsics of `jdk.internal.misc.Unsafe`, which is what `VarHandle`s and atomics come down to.

use vela_classfile::BasicType;

use super::Builder;
use super::control::Join;
use super::flat::Storage;
use crate::ir::{Access, Alias, Atomic, Cond, Fence, Hooks, Op, Order, Type, Value};
use crate::opt::values::stored_form;
use crate::runtime::{FieldInfo, MethodInfo, Reason};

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
    pub(super) fn unsafe_operation(&mut self, info: &MethodInfo, name: &str, args: &[Value]) -> Option<Value> {
        let fence = match (name, &args[1..]) {
            ("loadFence", []) => Fence::Acquire,
            ("storeFence", []) => Fence::Release,
            ("storeStoreFence", []) => Fence::StoreStore,
            ("fullFence", []) => Fence::Full,
            ("allocateInstance", &[mirror]) => {
                let class = self.mirrored(mirror)?;
                return self.runtime.class(class).instance_bytes.map(|_| self.new_instance(class));
            }
            _ if info.descriptor.starts_with(b"(Ljava/lang/Object;J") => {
                return match parse(name)? {
                    how @ (_, BasicType::Reference, _) if args.len() <= 5 => self.reference_access(info, how, args),
                    how => self.unsafe_access(how, &args[1..]),
                };
            }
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

    /// Calls the method where the place is flat, in a layout that is not known, or where a value is to be compared.
    fn reference_access(&mut self, info: &MethodInfo, how: (&str, BasicType, &str), all: &[Value]) -> Option<Value> {
        let (args, mut done, mut unusual) = (&all[1..], Join::default(), Join::default());
        let known = self.e.ref_type(args[0]).class.zip(self.e.graph.as_constant(args[1]).filter(|at| at & 1 != 0));
        let value = match known.and_then(|(class, offset)| self.runtime.flat_field(class, offset)) {
            Some(field) => self.flat_field_access(&field, (how.0, how.2), args, &mut unusual),
            None => self
                .require_reference([args[0], args[1]], (args.len() == 4).then(|| args[2]), &mut unusual)
                .and_then(|()| self.unsafe_access(how, args)),
        };
        if unusual.0.is_empty() {
            return value;
        }
        self.arrive(if value.is_some() { &mut done } else { &mut unusual }, value.unwrap_or(Value::NONE));
        self.join(unusual);
        let value = self.call_out_of_line(info.id, all, Type::of(info.signature.result));
        self.arrive(&mut done, value);
        self.join(done)
    }

    /// Method handles, and so records' own methods, reach flat fields this way.
    fn flat_field_access(
        &mut self,
        field: &FieldInfo,
        how: (&str, &str),
        args: &[Value],
        unusual: &mut Join,
    ) -> Option<Value> {
        let (storage, layout, null) = (Storage::Field { base: args[0], field }, field.layout?, self.e.graph.null());
        self.require((Cond::Ne, args[0], null), Reason::Null, unusual)?;
        match (how, args) {
            (("get", ""), [_, _]) => self.load_flat(storage, layout),
            (("put", ""), &[_, _, value])
                if !field.is_final && self.e.is_instance(value, layout.value?.class) == Some(true) =>
            {
                self.store_flat(storage, layout, value)
            }
            _ => None,
        }
    }

    /// Whether the access is made for a buffer, a memory segment or a view of a `byte[]`.
    fn is_in_buffer(&self) -> bool {
        let mut holders = self.scopes.iter().rev().map(|scope| scope.info.boot_holder.unwrap_or_default());
        holders.find(|&holder| holder != b"jdk/internal/misc/Unsafe").is_some_and(|holder| {
            holder == b"jdk/internal/misc/ScopedMemoryAccess"
                || holder.starts_with(b"java/lang/invoke/VarHandleByteArrayAs")
        })
    }

    /// The ordinary field that an access is known to reach, which then need not be taken to overlap all others.
    fn named_field(&self, base: Value, offset: Value, ty: BasicType) -> Option<FieldInfo> {
        let known = Some(self.e.ref_type(base)).filter(|known| known.non_null)?;
        let field = self.runtime.plain_field(known.class?, self.e.graph.as_constant(offset)?)?;
        (field.ty == ty && !field.is_referent && !field.is_call_site_target && !field.is_stable).then_some(field)
    }

    fn unsafe_access(&mut self, (verb, ty, mode): (&str, BasicType, &str), args: &[Value]) -> Option<Value> {
        let access = Access::field(
            ty,
            if ty != BasicType::Reference && self.is_in_buffer() { Alias::BUFFER } else { Alias::ANY },
            0,
        );
        let is_word = matches!(ty, BasicType::Int | BasicType::Long | BasicType::Reference);
        let order = match mode {
            "" | "Unaligned" | "Plain" => Order::Plain,
            "Opaque" => Order::Opaque,
            "Release" => Order::Release,
            "Volatile" | "Acquire" => Order::Volatile,
            _ => return None,
        };
        if let ("get", Order::Plain, &[base, offset]) = (verb, order, args)
            && let Some(part) = self.part_at(base, offset, ty)
        {
            return Some(part);
        }
        match (verb, self.named_field(args[0], args[1], ty), args) {
            // Reflection must see its own stores to a final field.
            ("get", Some(field), &[base, _])
                if order == Order::Plain && !field.is_volatile && field.is_final == field.is_trusted =>
            {
                return Some(self.load_field(base, &field, false));
            }
            ("get", Some(field), &[base, _]) if !field.is_trusted => {
                let access = self.field_access(&field).ordered(order);
                return Some(self.e.append(Op::Load(access), Type::of(ty), &[base]));
            }
            ("put", Some(field), &[base, _, value]) if !field.is_final && ty != BasicType::Boolean => {
                let access = self.field_access(&field).ordered(order);
                self.e.append(Op::Store(access), Type::Void, &[base, value]);
                return Some(Value::NONE);
            }
            _ => {}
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
