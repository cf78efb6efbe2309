//! Entries without a frame for the library's smallest and hottest methods. All tiers may call them.

use vela_classfile::{BasicType, Signature};
use vela_gc::barrier::Load;
use vela_gc::layout::class;

use super::Generator;
use super::native::{restore, save};
use crate::abi::frame;
use crate::masm::Binary::Add;
use crate::masm::Precision::{Double, Single};
use crate::masm::Width::{W32, W64};
use crate::masm::{Callee, Code, Cond, FUnary, Fence, Label, Masm, Mem, Order, Precision, Test};
use crate::snippets::{self, Wanted, thread_field};
use crate::target::Location;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Intrinsic {
    GetClass,
    /// `Object.hashCode` and `System.identityHashCode`.
    IdentityHash,
    IsInstance,
    CurrentThread,
    CurrentCarrierThread,
    ScopedValueCache,
    ReferenceGet,
    RefersTo,
    ArrayCopy,
    FloatToBits(Precision),
    BitsToFloat(Precision),
    Math(FUnary),
    FusedMultiplyAdd(Precision),
    UnsafeGet(BasicType, Order),
    UnsafePut(BasicType, Order),
    UnsafeCompareAndSet(BasicType),
    UnsafeCompareAndExchange(BasicType),
    UnsafeFence(Fence),
}

/// What intrinsic entries must know of the VM.
#[derive(Clone, Copy)]
pub struct Library {
    /// In a `java.lang.Class`: its 32-bit class id, which is 0 for a primitive.
    pub mirrored_class: i32,
    /// In a `java.lang.ref.Reference`.
    pub referent: i32,
    /// `System.arraycopy` without a safepoint. It gives 1, or else 0 having done nothing.
    pub try_array_copy: unsafe extern "C" fn(usize, i32, usize, i32, i32) -> u32,
}

impl Intrinsic {
    /// The intrinsic for a method of the boot loader.
    pub fn find(class: &[u8], name: &[u8], descriptor: &[u8]) -> Option<Intrinsic> {
        use Intrinsic::*;
        if class == b"jdk/internal/misc/Unsafe" {
            return Intrinsic::find_unsafe(name, descriptor);
        }
        Some(match (class.strip_prefix(b"java/lang/")?, name) {
            (b"Object", b"getClass") => GetClass,
            (b"Object", b"hashCode") | (b"System", b"identityHashCode") => IdentityHash,
            (b"Class", b"isInstance") => IsInstance,
            (b"Thread", b"currentThread") => CurrentThread,
            (b"Thread", b"currentCarrierThread") => CurrentCarrierThread,
            (b"Thread", b"scopedValueCache") => ScopedValueCache,
            (b"ref/Reference", b"get" | b"get0") => ReferenceGet,
            (b"ref/Reference" | b"ref/PhantomReference", b"refersTo0") => RefersTo,
            (b"System", b"arraycopy") => ArrayCopy,
            (b"Float", b"floatToRawIntBits") => FloatToBits(Single),
            (b"Double", b"doubleToRawLongBits") => FloatToBits(Double),
            (b"Float", b"intBitsToFloat") => BitsToFloat(Single),
            (b"Double", b"longBitsToDouble") => BitsToFloat(Double),
            (b"Math" | b"StrictMath", b"sqrt") => Math(FUnary::Sqrt),
            (b"Math", b"floor") => Math(FUnary::Floor),
            (b"Math", b"ceil") => Math(FUnary::Ceil),
            (b"Math", b"rint") => Math(FUnary::Rint),
            (b"Math", b"fma") => FusedMultiplyAdd(if descriptor.ends_with(b"F") { Single } else { Double }),
            _ => return None,
        })
    }

    fn find_unsafe(name: &[u8], descriptor: &[u8]) -> Option<Intrinsic> {
        use BasicType as T;
        match name {
            b"loadFence" => return Some(Intrinsic::UnsafeFence(Fence::Acquire)),
            b"storeFence" => return Some(Intrinsic::UnsafeFence(Fence::Release)),
            b"fullFence" => return Some(Intrinsic::UnsafeFence(Fence::Full)),
            _ if !descriptor.starts_with(b"(Ljava/lang/Object;J") => return None,
            _ if descriptor.starts_with(b"(Ljava/lang/Object;JLjava/lang/Class;") => return None,
            _ => {}
        }
        let verbs = ["get", "put", "compareAndSet", "compareAndExchange"];
        let (verb, rest) = verbs.iter().find_map(|&verb| Some((verb, name.strip_prefix(verb.as_bytes())?)))?;
        let nouns = ["Boolean", "Char", "Float", "Double", "Byte", "Short", "Int", "Long", "Reference"];
        let mut typed = nouns.iter().zip(T::ALL);
        let (ty, suffix) = typed.find_map(|(noun, ty)| Some((ty, rest.strip_prefix(noun.as_bytes())?)))?;
        let order = match suffix {
            b"" => Order::Plain,
            // With references these have no native entry to fall back on.
            b"Acquire" | b"Release" | b"Opaque" if ty != T::Reference => Order::Ordered,
            b"Volatile" => Order::Volatile,
            _ => return None,
        };
        match (verb, ty) {
            ("get", _) => Some(Intrinsic::UnsafeGet(ty, order)),
            ("put", _) => Some(Intrinsic::UnsafePut(ty, order)),
            ("compareAndSet", T::Int | T::Long | T::Reference) => Some(Intrinsic::UnsafeCompareAndSet(ty)),
            (_, T::Int | T::Long | T::Reference) => Some(Intrinsic::UnsafeCompareAndExchange(ty)),
            _ => None,
        }
    }

    /// Whether the entry leaves some cases to the method's ordinary one.
    pub fn falls_back(self) -> bool {
        use Intrinsic::*;
        match self {
            UnsafeGet(ty, _) | UnsafePut(ty, _) | UnsafeCompareAndSet(ty) | UnsafeCompareAndExchange(ty) => {
                ty == BasicType::Reference
            }
            _ => matches!(self, IdentityHash | ArrayCopy),
        }
    }
}

impl Generator {
    /// An entry that gives the C function `routine` a word for each argument. That leaves any result in the first word
    /// and returns true, or else the call goes on at `ordinary`.
    pub fn routine_entry(&self, signature: &Signature, routine: usize, ordinary: u32) -> Code {
        let m = &mut *self.environment.target.assembler();
        let (registers, declined, locations) =
            (m.registers(), m.label(), self.environment.arguments(signature).locations);
        let words = || locations.iter().copied().zip((0..).map(|index| Mem::at(registers.sp, 8 * index)));
        m.enter((8 * locations.len() as u32 + 8).next_multiple_of(16));
        for (argument, word) in words() {
            match argument {
                Location::Stack(index) => {
                    m.store64(word, Mem::at(registers.fp, frame::STACK_ARGUMENTS + 8 * index as i32))
                }
                _ => save(m, word, argument),
            }
        }
        let method = Mem::at(registers.sp, 8 * locations.len() as i32);
        m.store64(method, registers.method);
        m.mov64(registers.c_arguments[0], registers.sp);
        m.call_c(Callee::Far(routine), Some(registers.result));
        m.branch(Test::no_bits(W32, registers.result, 1), declined);
        m.mov64(registers.result, Mem::at(registers.sp, 0));
        m.fmov(Double, registers.float_result, Mem::at(registers.sp, 0).into());
        m.leave();
        m.ret();
        m.bind(declined);
        let in_registers = words().filter(|(argument, _)| !matches!(argument, Location::Stack(_)));
        in_registers.for_each(|(argument, word)| restore(m, argument, word));
        m.mov64(registers.method, method);
        m.leave();
        m.jump_to(Callee::Code(ordinary));
        m.finish()
    }

    /// `ordinary` is the entry to go on at, and matters only if the intrinsic [falls back](Intrinsic::falls_back).
    pub fn intrinsic_entry(&self, intrinsic: Intrinsic, library: &Library, ordinary: u32) -> Code {
        let m = &mut *self.environment.target.assembler();
        let slow = m.label();
        self.intrinsic(m, intrinsic, library, slow);
        m.ret();
        if intrinsic.falls_back() {
            m.bind(slow);
            m.jump_to(Callee::Code(ordinary));
        }
        m.finish()
    }

    fn intrinsic(&self, m: &mut dyn Masm, intrinsic: Intrinsic, library: &Library, slow: Label) {
        let (registers, barriers) = (m.registers(), &self.environment.barriers);
        let (arguments, floats, [a, b, c, ..]) = (registers.arguments, registers.float_arguments, registers.spare());
        let (result, float_result) = (registers.result, registers.float_result);
        let referent = Mem::at(arguments[0], library.referent);
        match intrinsic {
            Intrinsic::GetClass => {
                snippets::load_class(m, a, arguments[0]);
                snippets::load_mirror(m, result, a);
            }
            Intrinsic::IdentityHash => {
                m.branch(Test::zero(W64, arguments[0]), slow);
                snippets::identity_hash(m, a, arguments[0], slow);
                m.mov32(result, a);
            }
            Intrinsic::IsInstance => {
                let no = m.label();
                m.mov32(a, Mem::at(arguments[0], library.mirrored_class));
                m.mov32(result, 0);
                m.branch(Test::zero(W32, a), no);
                m.branch(Test::zero(W64, arguments[1]), no);
                snippets::load_class(m, b, arguments[1]);
                snippets::check_subtype(m, b, Wanted::Reg(a), c, no);
                m.mov32(result, 1);
                m.bind(no);
            }
            Intrinsic::CurrentThread => m.mov64(result, thread_field!(m, current_thread)),
            Intrinsic::CurrentCarrierThread => m.mov64(result, thread_field!(m, carrier_thread)),
            Intrinsic::ScopedValueCache => m.mov64(result, thread_field!(m, scoped_value_cache)),
            Intrinsic::ReferenceGet => {
                snippets::load_reference(m, barriers, Load::Referent, Order::Plain, result, referent)
            }
            Intrinsic::RefersTo => {
                snippets::load_reference(m, barriers, Load::Strong, Order::Plain, a, referent);
                m.set(Test::int(Cond::Eq, W64, a, arguments[1]), result);
            }
            Intrinsic::ArrayCopy => {
                let saved = |i: usize| Mem::at(registers.sp, 8 * i as i32);
                let done = m.label();
                m.enter(48);
                for (i, &argument) in arguments[..5].iter().enumerate() {
                    m.store64(saved(i), argument);
                    m.mov64(registers.c_arguments[i], argument);
                }
                m.call_c(Callee::Far(library.try_array_copy as usize), Some(a));
                m.branch(Test::nonzero(W32, a), done);
                arguments[..5].iter().enumerate().for_each(|(i, &argument)| m.mov64(argument, saved(i)));
                m.leave();
                m.jump(slow);
                m.bind(done);
                m.leave();
            }
            Intrinsic::FloatToBits(precision) => m.float_to_bits(precision, result, floats[0]),
            Intrinsic::BitsToFloat(precision) => m.bits_to_float(precision, float_result, arguments[0]),
            Intrinsic::Math(op) => m.funary(op, Double, float_result, floats[0]),
            Intrinsic::FusedMultiplyAdd(precision) => m.fma(precision, float_result, floats[0], floats[1], floats[2]),
            Intrinsic::UnsafeFence(fence) => m.fence(fence),
            Intrinsic::UnsafeGet(ty, _)
            | Intrinsic::UnsafePut(ty, _)
            | Intrinsic::UnsafeCompareAndSet(ty)
            | Intrinsic::UnsafeCompareAndExchange(ty) => {
                if ty == BasicType::Reference {
                    Generator::leave_values_to(m, intrinsic, slow);
                }
                self.unsafe_access(m, intrinsic, ty)
            }
        }
    }

    /// Branches for a flat field, whose offset is odd, for a flat array, and for a comparison with a value.
    fn leave_values_to(m: &mut dyn Masm, intrinsic: Intrinsic, slow: Label) {
        let arguments = m.registers().arguments;
        let compares = matches!(intrinsic, Intrinsic::UnsafeCompareAndSet(_) | Intrinsic::UnsafeCompareAndExchange(_));
        m.branch(Test::any_bits(W32, arguments[2], 1), slow);
        for (object, bit) in
            [(arguments[1], class::FLAT)].into_iter().chain(compares.then(|| (arguments[3], class::VALUE)))
        {
            let null = m.label();
            m.branch(Test::zero(W64, object), null);
            m.branch(snippets::has_class_bit(object, bit), slow);
            m.bind(null);
        }
    }

    /// A null object makes the offset an address, which the sum gives without a test.
    fn unsafe_access(&self, m: &mut dyn Masm, intrinsic: Intrinsic, ty: BasicType) {
        let (registers, barriers) = (m.registers(), &self.environment.barriers);
        let (arguments, result, [address, a, b, ..]) = (registers.arguments, registers.result, registers.spare());
        let (slot, size) = (Mem::at(address, 0), snippets::size_of(ty, barriers.encoding));
        let floating = matches!(ty, BasicType::Float | BasicType::Double);
        m.op64(Add, address, arguments[1], arguments[2]);
        match intrinsic {
            Intrinsic::UnsafeGet(BasicType::Reference, order) => {
                snippets::load_reference(m, barriers, Load::Referent, order, result, slot);
            }
            Intrinsic::UnsafeGet(_, order) => {
                snippets::load_value(m, barriers, ty, order, result, slot);
                if floating {
                    m.bits_to_float(Double, registers.float_result, result);
                } else if ty == BasicType::Boolean {
                    m.set(Test::nonzero(W32, result), result);
                }
            }
            Intrinsic::UnsafePut(_, order) if ty == BasicType::Reference => {
                snippets::store_reference(m, barriers, order, slot, arguments[3].into(), a);
            }
            Intrinsic::UnsafePut(_, order) => {
                if floating {
                    m.float_to_bits(Double, arguments[3], registers.float_arguments[0]);
                }
                m.store(size, order, slot, arguments[3].into());
            }
            _ => {
                let (expected, new) = (arguments[3], arguments[4]);
                if ty == BasicType::Reference {
                    snippets::before_load(m, barriers, slot, Load::Strong);
                    snippets::with_store_barriers(m, barriers, (slot, new), a, |m| {
                        let expected = snippets::encode(m, barriers.encoding, expected, a);
                        let new = snippets::encode(m, barriers.encoding, new, b);
                        m.compare_and_exchange(size, result, slot, expected.into(), new);
                    });
                    snippets::decode(m, barriers.encoding, result);
                } else {
                    m.compare_and_exchange(size, result, slot, expected.into(), new);
                }
                if matches!(intrinsic, Intrinsic::UnsafeCompareAndSet(_)) {
                    m.set(Test::int(Cond::Eq, if ty == BasicType::Int { W32 } else { W64 }, result, expected), result);
                }
            }
        }
    }
}
