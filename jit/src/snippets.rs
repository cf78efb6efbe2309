//! Inline sequences that every tier needs, written once over the portable assembler.
//!
//! A snippet falls through on success. It changes only its result and the temporaries that it is given, which
//! differ from each other and from its inputs.

use std::mem::offset_of;

use vela_classfile::BasicType;
use vela_gc::barrier::{Hook, Load};
use vela_gc::layout::{self, state};
use vela_gc::{Barriers, Encoding, Machine};

use crate::abi::{ClassHeader, ClassId, DISPLAY, HookStubs, MethodHeader, Supertype};
use crate::masm::Binary::{Add, And, Or, RotateRight, Shl, Shr, Sub, Xor};
use crate::masm::Width::{W32, W64};
use crate::masm::{Callee, Cond, Fence, Label, Masm, Mem, Operand, Order, Reg, Size, Test};

/// `field!(register, Type, name)` is that field of the structure that the register points at.
macro_rules! field {
    ($base:expr, $type:ty, $($name:ident).+) => {
        $crate::masm::Mem::at($base, std::mem::offset_of!($type, $($name).+) as i32)
    };
}

/// `thread_field!(masm, name)` is that field of the current thread.
macro_rules! thread_field {
    ($masm:expr, $($name:ident).+) => {
        $masm.thread(std::mem::offset_of!($crate::abi::ThreadState, $($name).+))
    };
}

pub(crate) use {field, thread_field};

/// The class that a subtype check or an interface lookup is about.
#[derive(Clone, Copy, Debug)]
pub enum Wanted {
    /// With those fields of its [`ClassHeader`].
    Known { id: ClassId, depth: u32, hash: u32 },
    /// A zero-extended class id.
    Reg(Reg),
}

impl Wanted {
    pub fn operand(self) -> Operand {
        match self {
            Wanted::Known { id, .. } => id.0.into(),
            Wanted::Reg(register) => register.into(),
        }
    }
}

/// Calls a runtime stub of any kind, and gives the return address.
pub fn call_runtime(m: &mut dyn Masm, stub: u32, arguments: &[Operand]) -> Label {
    set_runtime_arguments(m, arguments);
    m.call(Callee::Code(stub));
    m.here()
}

pub(crate) fn set_runtime_arguments(m: &mut dyn Masm, arguments: &[Operand]) {
    for (i, &argument) in arguments.iter().enumerate() {
        m.store64(thread_field!(m, arguments).plus(8 * i as i32), argument);
    }
}

/// Calls a `Saving` stub, and gives the return address. An argument in memory is read as 64 bits.
pub fn call_saving(m: &mut dyn Masm, stub: u32, arguments: &[Operand], result: Option<Reg>) -> Label {
    let returned = call_runtime(m, stub, arguments);
    if let Some(result) = result {
        m.mov64(result, thread_field!(m, arguments));
    }
    returned
}

/// Where a call to the method in the method register goes.
pub fn method_entry(m: &dyn Masm) -> Callee {
    Callee::Mem(field!(m.registers().method, MethodHeader, entry))
}

pub fn poll(m: &mut dyn Masm, due: Label) {
    m.branch(Test::nonzero(W32, thread_field!(m, poll)), due);
}

/// Branches if `lowest`, the bottom of a frame, is at or below the stack limit.
pub fn check_stack(m: &mut dyn Masm, lowest: Reg, due: Label) {
    m.branch64(Cond::BelowEq, lowest, thread_field!(m, stack_limit), due);
}

pub fn load_class(m: &mut dyn Masm, to: Reg, object: Reg) {
    m.mov32(to, Mem::at(object, layout::CLASS_OFFSET));
}

/// Whether an object, not null, has one of the [bits](layout::class) of the class word.
pub fn has_class_bit(object: Reg, bit: u32) -> Test {
    Test::any_bits(W32, Mem::at(object, layout::CLASS_OFFSET), bit)
}

/// The `java.lang.Class` of a class id.
pub fn load_mirror(m: &mut dyn Masm, to: Reg, class: Reg) {
    m.mov32(to, field!(class, ClassHeader, mirror));
    m.mov64(to, Mem::at(to, 0));
}

/// Leaves in `entry` the address of the [`Supertype`] of `class` that names `wanted`.
fn probe(m: &mut dyn Masm, entry: Reg, class: Reg, wanted: Wanted, missing: Label) {
    find_entry(m, entry, class, wanted);
    m.branch32(Cond::Ne, field!(entry, Supertype, class), wanted.operand(), missing);
}

/// The same for the one entry that may name it.
fn find_entry(m: &mut dyn Masm, entry: Reg, class: Reg, wanted: Wanted) {
    match wanted {
        Wanted::Known { hash, .. } => m.mov32(entry, hash),
        Wanted::Reg(wanted) => m.mov32(entry, field!(wanted, ClassHeader, hash)),
    }
    m.op32(Shr, entry, entry, field!(class, ClassHeader, supertype_shift));
    m.op32(And, entry, entry, field!(class, ClassHeader, supertype_mask));
    m.op32(Add, entry, entry, field!(class, ClassHeader, supertypes));
}

/// Branches unless the class id in `class` is that of a subtype of `wanted`.
pub fn check_subtype(m: &mut dyn Masm, class: Reg, wanted: Wanted, temp: Reg, failed: Label) {
    let display = offset_of!(ClassHeader, display) as i32;
    match wanted {
        Wanted::Known { id, depth, .. } if (depth as usize) < DISPLAY => {
            m.branch32(Cond::Ne, Mem::at(class, display + 4 * depth as i32), id.0, failed);
        }
        Wanted::Known { .. } => probe(m, temp, class, wanted, failed),
        Wanted::Reg(id) => {
            let (shallow, done) = (m.label(), m.label());
            m.mov32(temp, field!(id, ClassHeader, depth));
            m.branch32(Cond::Ne, temp, DISPLAY as u32, shallow);
            probe(m, temp, class, wanted, failed);
            m.jump(done);
            m.bind(shallow);
            m.branch32(Cond::Ne, Mem::indexed(class, temp, 2, display), id, failed);
            m.bind(done);
        }
    }
}

/// Loads the method id at a signed 32-bit `offset` from `table`. `to` differs from `table` unless that is constant.
fn select_at(m: &mut dyn Masm, to: Reg, table: Reg, offset: Operand) {
    if let Operand::Imm(offset) = offset {
        return m.mov32(to, Mem::at(table, offset as i32));
    }
    m.op32(Add, to, table, offset);
    m.mov32(to, Mem::at(to, 0));
}

/// The method that instances of `class` select at a vtable offset. `to` may be an input.
pub fn select_virtual(m: &mut dyn Masm, to: Reg, class: Reg, offset: Operand) {
    select_at(m, to, class, offset);
}

/// The same for a method of an interface; branches if `class` does not implement it.
pub fn select_interface(m: &mut dyn Masm, to: Reg, class: Reg, interface: Wanted, offset: Operand, missing: Label) {
    probe(m, to, class, interface, missing);
    m.mov32(to, field!(to, Supertype, methods));
    select_at(m, to, to, offset);
}

/// The address of the methods that `class` selects for an interface, or 0 if it does not implement it.
pub fn interface_table(m: &mut dyn Masm, to: Reg, class: Reg, interface: Wanted) {
    find_entry(m, to, class, interface);
    let found = Test::int(Cond::Eq, W32, field!(to, Supertype, class), interface.operand());
    m.select(found, W32, to, field!(to, Supertype, methods).into(), 0.into());
}

/// Takes the memory from the buffer's top, which is in `to`, up to `end`.
fn claim(m: &mut dyn Masm, to: Reg, end: Reg, class: Operand, full: Label) {
    m.branch64(Cond::Above, end, thread_field!(m, tlab.end), full);
    m.store64(thread_field!(m, tlab.top), end);
    m.prefetch_for_write(Mem::at(end, layout::ZEROED_AHEAD as i32));
    m.store32(Mem::at(to, layout::CLASS_OFFSET), class);
}

/// A zeroed instance of `bytes`, a zero-extended register or a constant. A store-store fence must follow before the
/// object is shared.
pub fn allocate(m: &mut dyn Masm, to: Reg, class: Operand, bytes: Operand, temp: Reg, full: Label) {
    m.mov64(to, thread_field!(m, tlab.top));
    m.op64(Add, temp, to, bytes);
    claim(m, to, temp, class, full);
}

/// The same for an array, with elements of `1 << shift` bytes. Negative and large lengths branch too.
pub fn allocate_array(m: &mut dyn Masm, to: Reg, class: Operand, length: Operand, shift: u8, temp: Reg, slow: Label) {
    let limit = (layout::ALIGNED_ARRAY_BYTES as u32 - layout::ELEMENTS_OFFSET as u32) >> shift;
    match length {
        Operand::Imm(length) if length as u32 >= limit => return m.jump(slow),
        Operand::Imm(length) => {
            allocate(m, to, class, (layout::array_bytes(length as usize, shift) as u32).into(), temp, slow)
        }
        _ => {
            m.mov32(temp, length);
            m.branch32(Cond::AboveEq, temp, limit, slow);
            m.mov64(to, thread_field!(m, tlab.top));
            let slack = if shift == 3 { 0 } else { layout::OBJECT_ALIGNMENT as i32 - 1 };
            m.lea(W64, temp, Mem::indexed(to, temp, shift, layout::ELEMENTS_OFFSET + slack));
            if slack != 0 {
                m.op64(And, temp, temp, !slack);
            }
            claim(m, to, temp, class, slow);
        }
    }
    m.store32(Mem::at(to, layout::LENGTH_OFFSET), length);
}

/// Orders an object's initialization before whatever shares it.
pub fn publish(m: &mut dyn Masm) {
    m.fence(Fence::StoreStore);
}

/// Enters the monitor of an object that is free, or that is the last one this thread entered.
pub fn lock(m: &mut dyn Masm, object: Reg, [a, b]: [Reg; 2], slow: Label) {
    let (word, top) = (Mem::at(object, layout::STATE_OFFSET), thread_field!(m, locks_top));
    let (free, push) = (m.label(), m.label());
    m.mov64(b, top);
    m.branch64(Cond::AboveEq, b, thread_field!(m, locks_end), slow);
    m.mov32(a, word);
    m.branch(Test::no_bits(W32, a, state::LOCKED), free);
    m.op64(Xor, a, object, Mem::at(b, -8));
    m.branch64(Cond::Above, a, 1, slow);
    m.op64(Add, a, object, 1);
    m.jump(push);
    m.bind(free);
    m.op32(Or, b, a, state::LOCKED);
    m.compare_and_swap(Size::U32, word, a.into(), b, slow);
    m.mov64(a, object);
    m.mov64(b, top);
    m.bind(push);
    m.store64(Mem::at(b, 0), a);
    m.op64(Add, b, b, 8);
    m.store64(top, b);
}

/// Leaves the monitor that this thread entered last, unless another thread waits for it.
pub fn unlock(m: &mut dyn Masm, object: Reg, [a, b]: [Reg; 2], slow: Label) {
    let (word, top, pop) = (Mem::at(object, layout::STATE_OFFSET), thread_field!(m, locks_top), m.label());
    m.mov64(b, top);
    m.op64(Xor, a, object, Mem::at(b, -8));
    m.branch64(Cond::Eq, a, 1, pop);
    m.branch(Test::nonzero(W64, a), slow);
    m.mov32(a, word);
    m.op32(And, a, a, !state::CONTENDED as i32);
    m.op32(And, b, a, !state::LOCKED as i32);
    m.compare_and_swap(Size::U32, word, a.into(), b, slow);
    m.bind(pop);
    m.update(Sub, W64, top, Operand::Imm(8));
}

/// Emits a collector's barriers.
pub struct Emit<'a> {
    masm: &'a mut dyn Masm,
    /// Only the barrier after a store needs one.
    temp: Option<Reg>,
}

impl<'a> Emit<'a> {
    pub fn new(masm: &'a mut dyn Masm, temp: Option<Reg>) -> Emit<'a> {
        Emit { masm, temp }
    }

    fn stubs(&self, hook: Hook) -> Mem {
        self.masm.thread(HookStubs::offset(hook))
    }

    fn call_if_set(&mut self, stub: Mem, address: Mem) {
        self.masm.rarely(Test::nonzero(W32, stub), move |m| m.call_with_address(stub, address));
    }

    /// Adds to a temporary what of `base` does not fit an offset, and gives the rest.
    fn rebase(&mut self, base: usize, index: Reg) -> i32 {
        i32::try_from(base as i64).unwrap_or_else(|_| {
            self.masm.op64(Add, index, index, base as i64);
            0
        })
    }
}

impl Machine for Emit<'_> {
    type Word = Reg;
    type Slot = Mem;

    fn address(&mut self, slot: Mem) -> Reg {
        let temp = self.temp.expect("a temporary for the barrier");
        self.masm.lea(W64, temp, slot);
        temp
    }

    fn xor(&mut self, temporary: Reg, other: Reg) -> Reg {
        self.masm.op64(Xor, temporary, temporary, other);
        temporary
    }

    fn shift_right(&mut self, temporary: Reg, bits: u8) -> Reg {
        self.masm.op64(Shr, temporary, temporary, i32::from(bits));
        temporary
    }

    fn when_any_from(&mut self, value: Reg, bit: u8, then: impl FnOnce(&mut Self)) {
        let done = self.masm.label();
        self.masm.branch64(Cond::Below, value, 1i64 << bit, done);
        then(self);
        self.masm.bind(done);
    }

    fn hook(&mut self, hook: Hook, slot: Mem) {
        self.call_if_set(self.stubs(hook), slot);
    }

    fn hook_range(&mut self, hook: Hook, first: Reg, last: Reg) {
        set_runtime_arguments(self.masm, &[last.into()]);
        self.call_if_set(self.stubs(hook).plus(offset_of!(HookStubs, range) as i32), Mem::at(first, 0));
    }

    fn clear_byte(&mut self, base: usize, index: Reg) {
        let byte = Mem::at(index, self.rebase(base, index));
        self.masm.rarely(Test::any_bits(W32, byte, 0xff), move |m| m.store(Size::U8, Order::Plain, byte, 0.into()));
    }

    fn clear_bytes(&mut self, base: usize, first: Reg, last: Reg) {
        let (offset, _) = (self.rebase(base, first), self.rebase(base, last));
        let again = self.masm.here();
        self.masm.store(Size::U8, Order::Plain, Mem::at(first, offset), 0.into());
        self.masm.op64(Add, first, first, 1);
        self.masm.branch64(Cond::BelowEq, first, last, again);
    }
}

/// How a value is held in a field or an element, with a float as its bits.
pub fn size_of(ty: BasicType, encoding: Encoding) -> Size {
    match ty {
        BasicType::Boolean => Size::U8,
        BasicType::Byte => Size::I8,
        BasicType::Char => Size::U16,
        BasicType::Short => Size::I16,
        BasicType::Int | BasicType::Float => Size::U32,
        BasicType::Reference if encoding != Encoding::Wide => Size::U32,
        _ => Size::U64,
    }
}

/// A register with `reference` as the heap holds it: `temp`, or the reference's own.
pub fn encode(m: &mut dyn Masm, encoding: Encoding, reference: Reg, temp: Reg) -> Reg {
    let Encoding::Compressed { shift: shift @ 1.. } = encoding else { return reference };
    // The low bits are zero, and x86 can rotate into another register.
    m.op64(RotateRight, temp, reference, i32::from(shift));
    temp
}

/// Turns a reference as the heap holds it into its address.
pub fn decode(m: &mut dyn Masm, encoding: Encoding, value: Reg) {
    if let Encoding::Compressed { shift: shift @ 1.. } = encoding {
        m.op64(Shl, value, value, i32::from(shift));
    }
}

/// The barrier that comes before any read of a reference. It changes no register, and lets a null object pass.
pub fn before_load(m: &mut dyn Masm, barriers: &Barriers, slot: Mem, load: Load) {
    barriers.before_load(&mut Emit::new(m, None), slot, load);
}

/// Loads a reference. `to` may be part of the address.
pub fn load_reference(m: &mut dyn Masm, barriers: &Barriers, load: Load, order: Order, to: Reg, from: Mem) {
    before_load(m, barriers, from, load);
    m.load(size_of(BasicType::Reference, barriers.encoding), order, to, from);
    decode(m, barriers.encoding, to);
}

/// Loads a field or an element, with a float as its bits. `to` may be part of the address.
pub fn load_value(m: &mut dyn Masm, barriers: &Barriers, ty: BasicType, order: Order, to: Reg, from: Mem) {
    match ty {
        BasicType::Reference => load_reference(m, barriers, Load::Strong, order, to, from),
        _ => m.load(size_of(ty, barriers.encoding), order, to, from),
    }
}

/// Runs `write`, which stores `value` at `slot`, between the barriers. It may use the temporary until it is done.
pub fn with_store_barriers(
    m: &mut dyn Masm,
    barriers: &Barriers,
    (slot, value): (Mem, Reg),
    temp: Reg,
    write: impl FnOnce(&mut dyn Masm),
) {
    barriers.before_store(&mut Emit::new(m, None), slot);
    write(m);
    barriers.after_store(&mut Emit::new(m, Some(temp)), slot, Some(value));
}

/// Stores a reference, which is in a register or the constant 0.
pub fn store_reference(m: &mut dyn Masm, barriers: &Barriers, order: Order, slot: Mem, value: Operand, temp: Reg) {
    let size = size_of(BasicType::Reference, barriers.encoding);
    let Operand::Reg(value) = value else {
        barriers.before_store(&mut Emit::new(m, None), slot);
        return m.store(size, order, slot, value);
    };
    with_store_barriers(m, barriers, (slot, value), temp, |m| {
        let encoded = encode(m, barriers.encoding, value, temp);
        m.store(size, order, slot, encoded.into());
    });
}

/// Reduces an int to the values of a smaller type, as a return or a store does.
pub fn narrow(m: &mut dyn Masm, ty: BasicType, to: Reg, from: Reg) {
    match ty {
        BasicType::Boolean => m.op32(And, to, from, 1),
        _ => m.extend(size_of(ty, Encoding::Wide), to, from),
    }
}

/// An object's identity hash; branches if it has none yet.
pub fn identity_hash(m: &mut dyn Masm, to: Reg, object: Reg, missing: Label) {
    m.mov32(to, Mem::at(object, layout::STATE_OFFSET));
    m.op32(Shr, to, to, state::HASH_SHIFT);
    m.branch(Test::zero(W32, to), missing);
}
