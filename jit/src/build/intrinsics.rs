//! Methods of the class library that are built as nodes rather than called or parsed.
//!
//! Each gives `None` to decline, before it has had any effect, and [`Value::NONE`] if it has no result. One that handles
//! only the usual case guards with [`Reason::Intrinsic`], and declines once that has failed.

use std::mem::offset_of;

use vela_classfile::BasicType;
use vela_gc::layout::{STATE_OFFSET, state};

use super::Builder;
use super::branches::ENOUGH_RUNS;
use super::control::{Join, RARE};
use crate::abi::{ClassHeader, ClassId, ThreadState};
use crate::ir::BinaryOp::{self, *};
use crate::ir::{Access, Alias, Cond, Hooks, Op, Order, RefType, Type, UnaryOp, Value};
use crate::runtime::{Constant, KnownClass, Leaf, MethodInfo, Reason};

/// The most elements that are copied one by one.
const SHORT_COPY: i64 = 6;

static POWERS_OF_TEN: [u64; 20] = {
    let (mut powers, mut exponent) = ([1; 20], 1);
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

impl Builder<'_> {
    pub(super) fn intrinsic(&mut self, info: &MethodInfo, args: &[Value]) -> Option<Value> {
        let holder = std::str::from_utf8(info.boot_holder?).ok()?;
        let name = std::str::from_utf8(info.name).ok()?;
        let result = Type::of(info.signature.result);
        let class = holder.strip_prefix("java/lang/").unwrap_or(holder);
        match (class, name, args) {
            ("Math", "exp", [_]) => Some(self.leaf(Leaf::Exp, None, result, args)),
            ("Math", "log", [_]) => Some(self.leaf(Leaf::Log, None, result, args)),
            ("Math", "pow", [_, _]) => {
                self.math(name, result, args).or_else(|| Some(self.leaf(Leaf::Pow, None, result, args)))
            }
            ("Math" | "StrictMath", ..) => self.math(name, result, args),
            ("Integer" | "Long" | "jdk/internal/util/DecimalDigits", "stringSize", &[x]) => {
                Some(self.decimal_length(x))
            }
            ("Integer" | "Long", "valueOf", &[x]) if self.ty(x).is_integer() => self.value_of(info, x),
            ("Integer" | "Long" | "Float" | "Double", _, &[x]) if info.is_static => self.bit_operation(name, result, x),
            ("Object", "getClass", &[object]) => Some(self.get_class(object)),
            ("Object", "hashCode", &[object]) | ("System", "identityHashCode", &[object]) => {
                self.identity_hash(info, object)
            }
            ("jdk/internal/reflect/Reflection", "getCallerClass", []) => {
                let mut callers = self.scopes.iter().rev().skip(1).map(|scope| &scope.info);
                let holder = callers.find(|caller| !self.runtime.is_call_plumbing(caller.id))?.holder;
                Some(self.mirror(holder))
            }
            ("Object", "clone", &[object]) => self.clone_array(object),
            ("System", "arraycopy", &[from, at, to, to_at, count]) => self.copy_array([from, at], [to, to_at], count),
            ("Thread", "currentThread", []) => Some(self.thread(offset_of!(ThreadState, current_thread))),
            ("Thread", "currentCarrierThread", []) => Some(self.thread(offset_of!(ThreadState, carrier_thread))),
            ("Thread", "ensureMaterializedForStackWalk", &[object])
            | ("java/security/AccessController", "ensureMaterializedForStackWalk", &[object])
            | ("ref/Reference", "reachabilityFence", &[object]) => {
                self.e.append(Op::KeepAlive, Type::Void, &[object]);
                Some(Value::NONE)
            }
            ("ref/Reference", "get0", &[reference]) => Some(self.referent(reference, Hooks::Referent)),
            ("ref/Reference" | "ref/PhantomReference", "refersTo0", &[reference, object]) => {
                // A comparison does not keep the referent alive.
                let referent = self.referent(reference, Hooks::Ordinary);
                Some(self.boolean(Cond::Eq, referent, object))
            }
            ("Class", ..) if !info.is_static => self.class_query(name, args),
            ("reflect/Array", "newArray", &[element, length]) => {
                let class = self.runtime.array_of(self.mirrored(element)?)?;
                Some(self.new_array(class, length))
            }
            ("java/util/Arrays", "copyOf", &[original, length, class]) => self.copy_of(original, length, class),
            ("invoke/MethodHandleImpl", "isCompileConstant", &[object]) => {
                Some(self.int(self.e.graph[object].op.is_constant().into()))
            }
            ("invoke/MethodHandleImpl", "profileBoolean", &[outcome, counts]) => self.counted_test(outcome, counts),
            ("jdk/internal/util/Preconditions", "checkIndex", &[index, length, _]) => {
                let zero = self.e.graph.constant(result, 0);
                self.assume(Cond::Ge, length, zero)?;
                self.assume(Cond::Below, index, length).map(|()| index)
            }
            ("StringLatin1", "equals", &[a, b]) => {
                self.assume_not_null(a)?;
                self.assume_not_null(b)?;
                Some(self.e.append(Op::SameBytes, Type::I32, &[a, b]))
            }
            ("StringUTF16", "getChar", &[bytes, index]) => self.utf16(bytes, index, None),
            ("StringUTF16", "putChar", &[bytes, index, value]) => self.utf16(bytes, index, Some(value)),
            ("jdk/internal/util/ArraysSupport", "vectorizedMismatch", &[a, a_at, b, b_at, count, scale]) => {
                let count = self.e.unary(UnaryOp::Convert, Type::I64, count);
                let bytes = self.e.binary(Shl, count, scale);
                let found = self.leaf(Leaf::Mismatch, None, Type::I64, &[a, a_at, b, b_at, bytes]);
                let index = self.e.binary(Shr, found, scale);
                Some(self.e.unary(UnaryOp::Convert, Type::I32, index))
            }
            ("jdk/internal/value/ValueClass", "isFlatArray0" | "isNullRestrictedArray0", &[array]) => {
                self.assume_plain(array).map(|()| self.int(0))
            }
            ("jdk/internal/misc/Unsafe", ..) if !info.is_static => self.unsafe_operation(info, name, args),
            _ => None,
        }
    }

    pub(super) fn assume(&mut self, cond: Cond, a: Value, b: Value) -> Option<()> {
        self.may_assume(Reason::Intrinsic).then(|| self.guard(cond, a, b, Reason::Intrinsic))?
    }

    fn assume_not_null(&mut self, object: Value) -> Option<()> {
        let null = self.e.graph.null();
        self.assume(Cond::Ne, object, null)
    }

    fn math(&mut self, name: &str, ty: Type, args: &[Value]) -> Option<Value> {
        if args.iter().any(|&arg| self.ty(arg) != ty) {
            return None;
        }
        let op = match name {
            "abs" => Op::Unary(UnaryOp::Abs),
            "sqrt" => Op::Unary(UnaryOp::Sqrt),
            "floor" => Op::Unary(UnaryOp::Floor),
            "ceil" => Op::Unary(UnaryOp::Ceil),
            "rint" => Op::Unary(UnaryOp::Rint),
            "min" => Op::Binary(Min),
            "max" => Op::Binary(Max),
            "multiplyHigh" => Op::Binary(MulHigh),
            "unsignedMultiplyHigh" => Op::Binary(UnsignedMulHigh),
            "fma" => Op::Fma,
            "pow" if self.e.graph.as_constant(args[1]) == Some(2f64.to_bits() as i64) => {
                return Some(self.e.binary(Mul, args[0], args[0]));
            }
            _ => return None,
        };
        Some(self.e.compute(op, ty, args))
    }

    fn bit_operation(&mut self, name: &str, ty: Type, x: Value) -> Option<Value> {
        let op = match name {
            "numberOfLeadingZeros" => UnaryOp::LeadingZeros,
            "numberOfTrailingZeros" => UnaryOp::TrailingZeros,
            "bitCount" => UnaryOp::BitCount,
            "reverseBytes" => UnaryOp::ReverseBytes,
            "floatToRawIntBits" | "intBitsToFloat" | "doubleToRawLongBits" | "longBitsToDouble" => UnaryOp::Reinterpret,
            _ => return None,
        };
        Some(self.e.unary(op, ty, x))
    }

    /// The test of a `guardWithTest`, for which the library counts each outcome. One that never came deoptimizes, and is
    /// then counted.
    fn counted_test(&mut self, outcome: Value, counts: Value) -> Option<Value> {
        let count = |root, index| match self.runtime.read(root, Access::ELEMENTS + 4 * index, BasicType::Int) {
            Constant::Bits(count) => count,
            _ => unreachable!("an int is no reference"),
        };
        let (cond, only) = match self.e.graph.as_object(counts).map(|root| [0, 1].map(|index| count(root, index))) {
            Some([0, count]) if count >= ENOUGH_RUNS.into() => (Cond::Ne, 1),
            Some([count, 0]) if count >= ENOUGH_RUNS.into() => (Cond::Eq, 0),
            _ => return Some(outcome),
        };
        let zero = self.int(0);
        self.guard(cond, outcome, zero, Reason::Unreached).map(|()| self.int(only))
    }

    /// How many characters a number has, with no branch. Its bits times 1233 / 4096 are its digits, or one too few.
    fn decimal_length(&mut self, x: Value) -> Value {
        let wide = if self.ty(x) == Type::I32 { self.e.unary(UnaryOp::Convert, Type::I64, x) } else { x };
        let magnitude = self.e.unary(UnaryOp::Abs, Type::I64, wide);
        let magnitude = self.e.with_constant(Or, magnitude, 1);
        let (zeros, width) = (self.e.unary(UnaryOp::LeadingZeros, Type::I32, magnitude), self.int(64));
        let bits = self.e.binary(Sub, width, zeros);
        let scaled = self.e.with_constant(Mul, bits, 1233);
        let digits = self.e.with_constant(Ushr, scaled, 12);
        let (table, zero) = (self.e.graph.long(POWERS_OF_TEN.as_ptr() as i64), self.e.graph.long(0));
        let entry = Access { scale: 3, ..Access::immutable(BasicType::Long, 0) };
        let power = self.e.compute(Op::Load(entry), Type::I64, &[table, digits]);
        let (more, sign) = (self.boolean(Cond::AboveEq, magnitude, power), self.boolean(Cond::Lt, wide, zero));
        let digits = self.e.binary(Add, digits, more);
        self.e.binary(Add, digits, sign)
    }

    /// A reference outside the heap, which is never null and has the given class.
    fn root(&mut self, base: Value, offset: usize, class: KnownClass) -> Value {
        let value = self.e.compute(Op::Load(Access::immutable(BasicType::Long, offset)), Type::Ref, &[base]);
        let (exact, class) = (class == KnownClass::Class, Some(self.runtime.known_class(class)));
        self.e.graph[value].known = RefType { class, exact, non_null: true };
        value
    }

    fn thread(&mut self, offset: usize) -> Value {
        let thread = self.e.append(Op::Thread(offset as u16), Type::Ref, &[]);
        let class = Some(self.runtime.known_class(KnownClass::Thread));
        self.e.graph[thread].known = RefType { class, exact: false, non_null: true };
        thread
    }

    fn get_class(&mut self, object: Value) -> Value {
        let class = self.class_of(object);
        if let Some(class) = self.e.graph.as_class(class) {
            return self.mirror(class);
        }
        let slot = self.class_field(class, offset_of!(ClassHeader, mirror));
        self.root(slot, 0, KnownClass::Class)
    }

    fn referent(&mut self, reference: Value, hooks: Hooks) -> Value {
        let access =
            Access { hooks, ..Access::field(BasicType::Reference, Alias::ANY, self.runtime.injected().referent) };
        self.e.append(Op::Load(access.ordered(Order::Opaque)), Type::Ref, &[reference])
    }

    fn identity_hash(&mut self, info: &MethodInfo, object: Value) -> Option<Value> {
        let (mut join, zero, null) = (Join::default(), self.int(0), self.e.graph.null());
        let present = self.fork(Cond::Eq, object, null, RARE);
        self.arrive(&mut join, zero);
        if self.resume(present) {
            let word =
                self.e.append(Op::Load(Access::field(BasicType::Int, Alias::ANY, STATE_OFFSET)), Type::I32, &[object]);
            let hash = self.e.with_constant(Ushr, word, state::HASH_SHIFT.into());
            let unhashed = self.fork(Cond::Ne, hash, zero, 0.99);
            self.arrive(&mut join, hash);
            self.resume(unhashed);
            let hash = self.call_out_of_line(info.id, &[object], Type::I32);
            self.arrive(&mut join, hash);
        }
        self.join(join)
    }

    /// The class that a constant mirror stands for.
    pub(super) fn mirrored(&self, mirror: Value) -> Option<ClassId> {
        self.runtime.mirrored(self.e.graph.as_object(mirror)?)
    }

    /// The id of the class that a mirror, not null, stands for.
    fn class_id(&mut self, mirror: Value) -> Option<Value> {
        if let Some(class) = self.mirrored(mirror) {
            return Some(self.e.graph.class(class));
        }
        if let Some(class) = crate::opt::fold::mirrored_class(&self.e, mirror) {
            return Some(class);
        }
        Some(self.class_field(mirror, self.runtime.injected().mirrored_class as usize))
    }

    fn class_query(&mut self, name: &str, args: &[Value]) -> Option<Value> {
        match (name, args) {
            ("isInstance", &[mirror, object]) => {
                let class = self.class_id(mirror)?;
                self.instance_of(object, class)
            }
            ("cast", &[mirror, object]) if self.may_assume(Reason::Intrinsic) => {
                self.cast(object, self.mirrored(mirror)?, Reason::Intrinsic).map(|()| object)
            }
            ("isAssignableFrom", &[mirror, other]) => {
                self.assume_not_null(other)?;
                let (wanted, own) = (self.class_id(mirror)?, self.class_id(other)?);
                Some(self.boolean(Cond::Subtype, own, wanted))
            }
            ("isArray", &[mirror]) => {
                Some(self.int(self.runtime.class(self.mirrored(mirror)?).element.is_some().into()))
            }
            ("isInterface", &[mirror]) => {
                Some(self.int(self.runtime.class(self.mirrored(mirror)?).is_interface.into()))
            }
            ("isPrimitive", &[mirror]) => {
                Some(self.int(self.runtime.class(self.mirrored(mirror)?).is_primitive.into()))
            }
            _ => None,
        }
    }

    /// A character of a string's bytes, whose bounds the library has checked.
    fn utf16(&mut self, bytes: Value, index: Value, stored: Option<Value>) -> Option<Value> {
        self.assume_not_null(bytes)?;
        let access =
            Access { ty: BasicType::Char, alias: Alias::BUFFER, scale: 1, ..Access::element(BasicType::Byte, 0) };
        let Some(value) = stored else {
            return Some(self.e.append(Op::Load(access), Type::I32, &[bytes, index]));
        };
        self.e.append(Op::Store(access), Type::Void, &[bytes, index, value]);
        Some(Value::NONE)
    }

    /// The type of the elements, if the object is known to be an array.
    fn element_type(&self, object: Value) -> Option<BasicType> {
        Some(self.runtime.class(self.e.ref_type(object).class?).element?.0)
    }

    /// Copies elements between arrays and indices that have been checked.
    fn copy_elements(&mut self, ty: BasicType, from: [Value; 2], to: [Value; 2], count: Value) {
        let scale = self.element_scale(ty);
        if let Some(count) = self.e.graph.as_constant(count).filter(|&count| count <= SHORT_COPY) {
            let ty = if ty == BasicType::Boolean { BasicType::Byte } else { ty };
            let indices = (0..count).map(|i| [from[1], to[1]].map(|start| self.e.with_constant(Add, start, i)));
            let indices: Vec<_> = indices.collect();
            let elements: Vec<_> = indices.iter().map(|at| self.load_plain_element(ty, from[0], at[0])).collect();
            for (at, element) in indices.into_iter().zip(elements) {
                self.e.append(Op::Store(Access::element(ty, scale)), Type::Void, &[to[0], at[1], element]);
            }
            return;
        }
        let mut bytes = |count: Value, offset: i32| {
            let wide = self.e.unary(UnaryOp::ZeroExtend, Type::I64, count);
            let scaled = self.e.with_constant(BinaryOp::Shl, wide, scale.into());
            self.e.with_constant(Add, scaled, offset.into())
        };
        let args = [from[0], bytes(from[1], Access::ELEMENTS), to[0], bytes(to[1], Access::ELEMENTS), bytes(count, 0)];
        let leaf = if ty == BasicType::Reference { Leaf::CopyReferences } else { Leaf::CopyPrimitives { scale } };
        self.leaf(leaf, Some(Alias::element(ty)), Type::Void, &args);
    }

    fn copy_array(&mut self, from: [Value; 2], to: [Value; 2], count: Value) -> Option<Value> {
        let ty = self.element_type(from[0]).or_else(|| self.element_type(to[0]))?;
        self.assume_not_null(from[0])?;
        self.assume_not_null(to[0])?;
        let (from_class, to_class) = (self.class_of(from[0]), self.class_of(to[0]));
        if ty == BasicType::Reference && self.element_type(to[0]).is_none() {
            let arrays = self.e.graph.class(self.runtime.known_class(KnownClass::ObjectArray));
            self.assume(Cond::Subtype, to_class, arrays)?;
        }
        if ty == BasicType::Reference {
            self.assume_plain(from[0])?;
            self.assume_plain(to[0])?;
        }
        self.assume(if ty == BasicType::Reference { Cond::Subtype } else { Cond::Eq }, from_class, to_class)?;
        let zero = self.int(0);
        for value in [from[1], to[1], count] {
            self.assume(Cond::Ge, value, zero)?;
        }
        for [array, start] in [from, to] {
            let (end, length) = (self.e.binary(Add, start, count), self.length(array));
            self.assume(Cond::BelowEq, end, length)?;
        }
        self.copy_elements(ty, from, to, count);
        Some(Value::NONE)
    }

    /// A new array of the same class, with as many of the elements as fit.
    fn resized(&mut self, original: Value, ty: BasicType, length: Value) -> Value {
        let (class, old_length, zero) = (self.class_of(original), self.length(original), self.int(0));
        let copy = self.new_array_of(class, ty, length);
        self.e.learn_type(copy, self.e.ref_type(original));
        let count = self.e.binary(Min, length, old_length);
        self.copy_elements(ty, [original, zero], [copy, zero], count);
        copy
    }

    fn clone_array(&mut self, array: Value) -> Option<Value> {
        let ty = self.element_type(array)?;
        self.assume_plain(array)?;
        let length = self.length(array);
        let copy = self.resized(array, ty, length);
        self.e.append(Op::Fence(crate::ir::Fence::StoreStore), Type::Void, &[]);
        Some(copy)
    }

    fn copy_of(&mut self, original: Value, length: Value, mirror: Value) -> Option<Value> {
        self.assume_not_null(original)?;
        self.assume_plain(original)?;
        let (own, zero) = (self.get_class(original), self.int(0));
        self.assume(Cond::Eq, own, mirror)?;
        self.assume(Cond::Ge, length, zero)?;
        Some(self.resized(original, BasicType::Reference, length))
    }
}
