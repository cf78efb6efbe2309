//! One template for each instruction, which yields both the interpreter and the baseline compiler.
//!
//! A template works on a virtual operand [`stack`], and asks its [`Tier`] for what the instruction's bytes say. The
//! baseline compiler answers with constants, and the interpreter with code that reads them. Both use the frames of
//! [`frame`], so a method moves between them by a jump.

mod arithmetic;
mod baseline;
mod calls;
mod interpreter;
mod objects;
mod site;
mod stack;

use smallvec::SmallVec;
use vela_classfile::bytecode::{Instruction, InvokeKind, Switch};
use vela_classfile::{BasicType, Kind};

pub use self::baseline::{Baseline, Method};
pub use self::interpreter::Interpreter;
pub use self::site::Metadata;
use self::site::SiteRef;
use self::stack::{Stack, Value};
use crate::abi::{ExitKind, RuntimeCall, frame};
use crate::masm::{Binary, Label, Masm, Mem, Operand, Reg, Test, Width};
use crate::snippets;
use crate::stubs::{Environment, Stubs};
use crate::target::Registers;

/// Two registers that templates leave to their tier. Runtime calls preserve them, and Java calls do not.
pub(crate) fn reserved(registers: &Registers) -> [Reg; 2] {
    *registers.c_preserved.last_chunk().expect("C preserves two registers")
}

/// How a tier reads the current instruction and moves on from it. Each method is given what the decoded instruction
/// holds, which for the interpreter is a mere sample.
trait Tier<'a>: Sized {
    /// The signed or counting operand.
    fn immediate(t: &mut Template<'a, Self>, value: i64) -> Operand;
    fn local(t: &mut Template<'a, Self>, index: u16) -> Mem;
    /// The method's flags.
    fn flags(t: &mut Template<'a, Self>) -> Operand;
    /// The instruction's site, if it is known to have the `ready` bit.
    fn known_site(t: &Template<'a, Self>, index: u16, ready: u8) -> Option<SiteRef<'a>>;
    fn site_address(t: &mut Template<'a, Self>, index: u16) -> Reg;
    fn constant_kind(t: &Template<'a, Self>, index: u16) -> Kind;
    /// Ends the template with `rest`, for the type of the field.
    fn with_field_type(t: &mut Template<'a, Self>, site: SiteRef, index: u16, rest: Rest<'_, 'a, Self>);
    /// The same for the elements of `newarray`.
    fn with_element_type(t: &mut Template<'a, Self>, element: BasicType, rest: Rest<'_, 'a, Self>);
    fn record_type(t: &mut Template<'a, Self>, object: Operand);
    fn branch(t: &mut Template<'a, Self>, test: Option<Test>, target: u32);
    fn switch(t: &mut Template<'a, Self>, key: Reg, switch: Switch);
    fn invoke(t: &mut Template<'a, Self>, kind: InvokeKind, index: u16);
    /// Makes a runtime call such that the VM finds the frame before the instruction at `bci`.
    fn call_runtime(t: &mut Template<'a, Self>, stub: u32, bci: u32);
}

type Rest<'r, 'a, T> = &'r dyn Fn(&mut Template<'a, T>, BasicType);

/// A runtime call that is emitted out of line.
struct SlowPath {
    entry: Label,
    bci: u32,
    call: RuntimeCall,
    arguments: SmallVec<[Operand; 2]>,
    /// Slots that a collection would take for references, but that were never written.
    unwritten: SmallVec<[Mem; 2]>,
    /// Where to go on, and the register for the result.
    back: Option<(Label, Option<Reg>)>,
}

/// A runtime call, out of line, in place of an instruction that began with values outside their slots.
struct Detour {
    path: SlowPath,
    /// Each such value and its slot.
    unsaved: SmallVec<[(Value, Mem); 4]>,
}

struct Template<'a, T> {
    m: Box<dyn Masm>,
    environment: &'a Environment,
    stubs: &'a Stubs,
    stack: Stack,
    bci: u32,
    slow_paths: Vec<SlowPath>,
    detours: Vec<Detour>,
    tier: T,
}

fn width(kind: Kind) -> Width {
    if matches!(kind, Kind::Int | Kind::Float) { Width::W32 } else { Width::W64 }
}

impl<'a, T: Tier<'a>> Template<'a, T> {
    fn new(environment: &'a Environment, stubs: &'a Stubs, tier: T) -> Self {
        let (m, stack) = (environment.target.assembler(), Stack::new(environment.target.registers()));
        Template { m, environment, stubs, stack, bci: 0, slow_paths: Vec::new(), detours: Vec::new(), tier }
    }

    fn instruction(&mut self, instruction: Instruction) {
        use Instruction::*;
        self.begin_instruction();
        match instruction {
            Nop => {}
            Const(kind, bits) => {
                let value = T::immediate(self, bits);
                self.push_operand(kind, value);
            }
            Ldc(index) | Ldc2(index) => self.constant(index),
            Load(kind, index) => {
                let local = T::local(self, index);
                self.push(kind, Value::Local(local));
            }
            Store(kind, index) => {
                let local = T::local(self, index);
                self.pop_to_local(kind, local);
            }
            Increment(index, amount) => self.increment(index, amount),
            ArrayLoad(element) => self.array_load(element),
            ArrayStore(element) => self.array_store(element),
            Pop(count) => self.stack.drop(count.into()),
            Dup { .. } | Swap => self.shuffle(&instruction),
            Binary(op, kind) => self.binary(op, kind),
            Negate(kind) => self.negate(kind),
            Convert(from, to) => self.convert(from, to),
            Compare { kind, unordered } => self.compare(kind, unordered),
            IfZero(condition, kind, target) => self.branch_if(condition, kind, Operand::Imm(0), target),
            IfCompare(condition, Kind::Reference, target) => self.branch_if_same(condition, target),
            IfCompare(condition, kind, target) => {
                let right = self.pop(kind);
                self.branch_if(condition, kind, right, target);
            }
            Goto(target) => T::branch(self, None, target),
            Jsr(_) | Ret(_) => unreachable!("subroutines are inlined when a class is linked"),
            Switch(switch) => {
                let (value, key) = (self.pop(Kind::Int), self.temp());
                self.m.mov32(key, value);
                T::switch(self, key, switch);
            }
            Return(kind) => self.leave_method(kind),
            GetStatic(index) => self.get_field(index, true),
            PutStatic(index) => self.put_field(index, true),
            GetField(index) => self.get_field(index, false),
            PutField(index) => self.put_field(index, false),
            Invoke(kind, index) => T::invoke(self, kind, index),
            New(index) => self.new_instance(index),
            NewPrimitiveArray(element) => T::with_element_type(self, element, &|t, element| {
                t.new_array(t.environment.primitive_array(element).0.into(), element);
            }),
            NewReferenceArray(index) => self.new_reference_array(index),
            NewMultiArray(index, dimensions) => self.new_multi_array(index, dimensions),
            ArrayLength => self.array_length(),
            Throw => {
                let exception = self.pop_object();
                let throw = self.throw(RuntimeCall::Throw, &[exception.into()]);
                self.m.jump(throw);
            }
            CheckCast(index) => self.check_cast(index),
            InstanceOf(index) => self.instance_of(index),
            MonitorEnter => self.monitor(RuntimeCall::Lock),
            MonitorExit => self.monitor(RuntimeCall::Unlock),
        }
    }

    fn increment(&mut self, index: u16, amount: i32) {
        let (local, amount, sum) = (T::local(self, index), T::immediate(self, amount.into()), self.temp());
        self.before_writing(local);
        self.m.mov32(sum, local);
        self.m.op32(Binary::Add, sum, sum, amount);
        self.m.store64(local, sum);
    }

    fn slow_path(&mut self, call: RuntimeCall, arguments: &[Operand], back: Option<(Label, Option<Reg>)>) -> Label {
        let entry = self.m.label();
        let unwritten = if back.is_none() { self.stack.unwritten_references() } else { SmallVec::new() };
        self.slow_paths.push(SlowPath { entry, bci: self.bci, call, arguments: arguments.into(), unwritten, back });
        entry
    }

    /// Where to branch to throw. The operand stack may be in any state, since throwing discards it.
    fn throw(&mut self, call: RuntimeCall, arguments: &[Operand]) -> Label {
        self.slow_path(call, arguments, None)
    }

    /// Emits `fast`, and a runtime call in its stead for when it branches. The stack was synchronized when the
    /// instruction began, and no temporary but `result` outlives this.
    fn fast_or(
        &mut self,
        call: RuntimeCall,
        arguments: &[Operand],
        result: Option<Reg>,
        fast: impl FnOnce(&mut Self, Label),
    ) {
        let back = self.m.label();
        let slow = self.slow_path(call, arguments, Some((back, result)));
        fast(self, slow);
        self.m.bind(back);
    }

    /// Like [`Template::fast_or`], but the stack is synchronized only on the way to the call. `unsaved` is what
    /// [`Stack::unsaved`] gave before the instruction popped anything.
    fn fast_or_detour(
        &mut self,
        unsaved: SmallVec<[(Value, Mem); 4]>,
        (call, arguments): (RuntimeCall, &[Operand]),
        result: Option<Reg>,
        fast: impl FnOnce(&mut Self, Label),
    ) {
        let (entry, back) = (self.m.label(), self.m.label());
        let (arguments, unwritten) = (arguments.into(), SmallVec::new());
        let path = SlowPath { entry, bci: self.bci, call, arguments, unwritten, back: Some((back, result)) };
        self.detours.push(Detour { path, unsaved });
        fast(self, entry);
        self.m.bind(back);
    }

    fn runtime(&mut self, call: RuntimeCall, arguments: &[Operand], bci: u32) {
        snippets::set_runtime_arguments(&mut *self.m, arguments);
        T::call_runtime(self, self.stubs.runtime(ExitKind::Runtime, call), bci);
    }

    fn emit_slow_paths(&mut self) {
        let paths =
            std::mem::take(&mut self.slow_paths).into_iter().map(|path| Detour { path, unsaved: SmallVec::new() });
        for Detour { path, unsaved } in paths.chain(std::mem::take(&mut self.detours)) {
            self.m.bind(path.entry);
            unsaved.iter().for_each(|&(value, slot)| self.save_value(value, slot));
            for &slot in &path.unwritten {
                self.m.store64(slot, 0);
            }
            self.runtime(path.call, &path.arguments, path.bci);
            let Some((back, result)) = path.back else {
                self.m.trap();
                continue;
            };
            if let Some(result) = result {
                self.m.mov64(result, self.m.registers().result);
            }
            unsaved.iter().for_each(|&(value, slot)| self.restore_value(value, slot));
            self.m.jump(back);
        }
    }

    /// Counts an arrival at a loop's head, and polls. `counter` is the method's `loops_left`.
    fn loop_head(&mut self, counter: Mem) {
        self.fast_or(RuntimeCall::HotLoop, &[], None, |t, slow| {
            t.m.count_down(counter, slow);
            snippets::poll(&mut *t.m, slow);
        });
    }

    fn method_slot(&self) -> Mem {
        self.m.frame(frame::METHOD)
    }
}
