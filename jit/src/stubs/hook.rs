//! The stubs by which a barrier reaches a concurrent collector: see [`HookStubs`](crate::abi::HookStubs).

use vela_classfile::BasicType;
use vela_gc::Encoding;
use vela_gc::barrier::{Hook, REGION_SHIFT, Watcher, run_hook};

use crate::compiled::NULL_PAGE_BYTES;
use crate::masm::Binary::{Add, And, Shr};
use crate::masm::Precision::Double;
use crate::masm::Width::{W32, W64};
use crate::masm::{Callee, Cond, Label, Masm, Mem, Order, Size, Test};
use crate::snippets::{self, thread_field};

/// Room for every register.
const FRAME_BYTES: u32 = 8 * 64;

/// The entries for one slot and for a range. The first looks at the slot with one register, and seldom needs more.
pub(super) fn stubs(m: &mut dyn Masm, encoding: Encoding, watcher: Watcher, hook: Hook) -> [Label; 2] {
    let registers = m.registers();
    let mut words = (1..).map(|index| Mem::at(registers.fp, -8 * index));
    let [first, last, saved] = std::array::from_fn(|_| words.next().expect("no end"));
    let (own, call, done) = (registers.result, m.label(), m.label());
    let open = |m: &mut dyn Masm| {
        m.align(16);
        let entry = m.here();
        m.enter(FRAME_BYTES);
        m.store64(first, registers.scratch);
        m.store64(saved, own);
        entry
    };

    let for_slot = open(m);
    m.mov64(own, first);
    // The access that follows may be a null check.
    m.branch64(Cond::Below, own, NULL_PAGE_BYTES, done);
    m.store64(last, own);
    m.load(snippets::size_of(BasicType::Reference, encoding), Order::Plain, own, Mem::at(own, 0));
    snippets::decode(m, encoding, own);
    m.op64(Shr, own, own, i32::from(REGION_SHIFT));
    m.op64(Add, own, own, watcher.regions as i64);
    m.load(Size::U8, Order::Plain, own, Mem::at(own, 0));
    m.branch(Test::any_bits(W32, own, u32::from(hook.bit())), call);
    m.bind(done);
    m.mov64(own, saved);
    m.leave();
    m.ret();

    let for_range = open(m);
    m.store64(last, thread_field!(m, arguments));
    m.bind(call);
    let unkept =
        registers.allocatable.iter().filter(|&&register| register != own && !registers.c_preserved.contains(&register));
    let integers: Vec<_> = unkept.zip(&mut words).collect();
    let floats: Vec<_> = registers.float_allocatable.iter().zip(words).collect();
    integers.iter().for_each(|&(&register, word)| m.store64(word, register));
    floats.iter().for_each(|&(&register, word)| m.fstore(Double, word, register));
    // Code with no frame leaves `sp` unaligned.
    m.mov64(own, registers.sp);
    m.op64(And, own, own, -16);
    m.mov64(registers.sp, own);
    let arguments = [(watcher.state as i64).into(), (hook as i64).into(), first.into(), last.into()];
    registers.c_arguments.iter().zip(arguments).for_each(|(&register, argument)| m.mov(W64, register, argument));
    m.call_c(Callee::Far(run_hook as *const () as usize), None);
    integers.iter().for_each(|&(&register, word)| m.mov64(register, word));
    floats.iter().for_each(|&(&register, word)| m.fmov(Double, register, word.into()));
    m.jump(done);
    [for_slot, for_range]
}
