//! The portable assembler, which serves the templates, the stubs and the optimizer.
//!
//! Operations are three-address. Unless one says otherwise, its result may be any of its inputs, and it changes no
//! other register but the target's scratch registers. `sp` may be a base, and an operand of `mov`, `lea`, comparison
//! (on the left), and addition or subtraction. On AArch64 with SVE, `p7` is all-true in all generated code.

pub mod aarch64;
mod buffer;
mod operand;
pub mod x64;

pub use buffer::{Buffer, Code, Label};
pub use operand::*;

use crate::target::{Registers, Target};

pub trait Masm {
    fn target(&self) -> &Target;
    fn buffer(&mut self) -> &mut Buffer;

    /// Moves, loads or makes a constant. A `W32` move of a register to itself clears its upper half.
    fn mov(&mut self, width: Width, to: Reg, from: Operand);
    fn load(&mut self, size: Size, order: Order, to: Reg, from: Mem);
    fn store(&mut self, size: Size, order: Order, to: Mem, from: Operand);
    /// Extends the low `size` of a register, as a load would.
    fn extend(&mut self, size: Size, to: Reg, from: Reg);
    fn lea(&mut self, width: Width, to: Reg, address: Mem);
    fn label_address(&mut self, to: Reg, label: Label);
    fn binary(&mut self, op: Binary, width: Width, to: Reg, a: Reg, b: Operand);
    /// `a op (b << shift)`, for `Add` and `Sub`.
    fn shifted(&mut self, op: Binary, width: Width, to: Reg, a: Reg, b: Reg, shift: u8);
    /// `Add`, `Sub` or `Mul`, which branches on signed overflow. `to` is then undefined.
    fn checked(&mut self, op: Binary, width: Width, to: Reg, a: Reg, b: Operand, overflow: Label);
    fn unary(&mut self, op: Unary, width: Width, to: Reg, from: Reg);
    /// `*address op= value`, not atomically, for `Add`, `Sub`, `And`, `Or` and `Xor`.
    fn update(&mut self, op: Binary, width: Width, address: Mem, value: Operand);
    /// Subtracts 1 from a 32-bit counter, not atomically, and branches if it is then negative.
    fn count_down(&mut self, counter: Mem, negative: Label);

    fn fmov(&mut self, precision: Precision, to: FReg, from: FOperand);
    fn fstore(&mut self, precision: Precision, to: Mem, from: FReg);
    fn fbinary(&mut self, op: FBinary, precision: Precision, to: FReg, a: FReg, b: FOperand);
    /// `precision` is that of `from`.
    fn funary(&mut self, op: FUnary, precision: Precision, to: FReg, from: FReg);
    /// `a * b + c`, rounded once.
    fn fma(&mut self, precision: Precision, to: FReg, a: FReg, b: FReg, c: FReg);
    /// -1, 0 or 1; `unordered` (-1 or 1) if either is NaN.
    fn fcompare(&mut self, precision: Precision, to: Reg, a: FReg, b: FReg, unordered: i32);
    fn int_to_float(&mut self, precision: Precision, to: FReg, width: Width, from: Reg);
    /// Truncates and saturates; NaN gives 0.
    fn float_to_int(&mut self, width: Width, to: Reg, precision: Precision, from: FReg);
    fn bits_to_float(&mut self, precision: Precision, to: FReg, from: Reg);
    fn float_to_bits(&mut self, precision: Precision, to: Reg, from: FReg);

    fn branch(&mut self, test: Test, label: Label);
    /// 1 if `test` holds, else 0.
    fn set(&mut self, test: Test, to: Reg);
    fn select(&mut self, test: Test, width: Width, to: Reg, then: Operand, otherwise: Operand);
    fn fselect(&mut self, test: Test, precision: Precision, to: FReg, then: FReg, otherwise: FReg);
    fn jump(&mut self, label: Label);
    /// Jumps to `labels[index]`. All 64 bits of `index` count, and it is in range.
    fn jump_table(&mut self, index: Reg, labels: &[Label]) {
        let table = self.buffer().address_table(labels);
        self.jump_through(table, index);
    }
    /// Jumps through entry `index` of a table made by [`Buffer::address_table`].
    fn jump_through(&mut self, table: Label, index: Reg);
    /// Leaves the return address where it is, so it serves as a tail call when no frame is pushed.
    fn jump_to(&mut self, callee: Callee);
    /// The return address is the position right after this operation.
    fn call(&mut self, callee: Callee);
    /// Calls the code whose address is at `stub`, with `address` in the scratch register. It needs no frame.
    fn call_with_address(&mut self, stub: Mem, address: Mem);
    /// Calls C, with its arguments in place, and moves the integer result to `result`. A floating-point result is
    /// in the float result register. Rebuilds `p7`.
    fn call_c(&mut self, callee: Callee, result: Option<Reg>);
    /// Pushes the return address and `fp`, points `fp` at them, and lowers `sp` by `bytes`, a multiple of 16.
    fn enter(&mut self, bytes: u32);
    /// Undoes `enter`, whatever `sp` is, so that `ret` or a tail call may follow.
    fn leave(&mut self);
    fn ret(&mut self);
    /// Returns to C with an integer result.
    fn ret_c(&mut self, result: Reg);
    /// An instruction that must not be reached.
    fn trap(&mut self);
    fn spin_hint(&mut self);
    fn prefetch_for_write(&mut self, address: Mem);

    fn fence(&mut self, fence: Fence);
    /// Stores `new` if `expected` is there, and branches if it was not. Orders like a volatile load and store.
    fn compare_and_swap(&mut self, size: Size, address: Mem, expected: Operand, new: Reg, failed: Label);
    /// The same, giving the value that was there.
    fn compare_and_exchange(&mut self, size: Size, old: Reg, address: Mem, expected: Operand, new: Reg);
    fn atomic(&mut self, op: Atomic, size: Size, old: Reg, address: Mem, value: Reg);

    /// Restores what generated code assumes of vector state, on entry from C.
    fn reset_vector_state(&mut self);
    /// The size of a vector on this thread now, which under SVE may differ from the target's.
    fn vector_length(&mut self, to: Reg);
}

/// Shorthands, which take anything that converts to an operand.
impl dyn Masm + '_ {
    pub fn registers(&self) -> &'static Registers {
        self.target().registers()
    }

    pub fn label(&mut self) -> Label {
        self.buffer().label()
    }

    pub fn bind(&mut self, label: Label) {
        self.buffer().bind(label);
    }

    /// A new label, bound here. [`Code::offset`] gives its final place.
    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.bind(label);
        label
    }

    /// Pads with instructions that do nothing. Code is placed on [`Code::ALIGNMENT`], which is the most allowed.
    pub fn align(&mut self, bytes: u32) {
        self.buffer().align(bytes);
    }

    /// Does what `rare` assembles if the test holds. That lies after all other code.
    pub fn rarely(&mut self, test: Test, rare: impl FnOnce(&mut dyn Masm) + 'static) {
        let entry = self.label();
        self.branch(test, entry);
        let back = self.here();
        self.buffer().detours.push((entry, back, Box::new(rare)));
    }

    /// Takes the code, with the shortest branches that reach.
    pub fn finish(&mut self) -> Code {
        for (entry, back, rare) in std::mem::take(&mut self.buffer().detours) {
            self.bind(entry);
            rare(self);
            self.jump(back);
        }
        self.buffer().finish()
    }

    pub fn mov32(&mut self, to: Reg, from: impl Into<Operand>) {
        self.mov(Width::W32, to, from.into());
    }

    pub fn mov64(&mut self, to: Reg, from: impl Into<Operand>) {
        self.mov(Width::W64, to, from.into());
    }

    pub fn store32(&mut self, to: Mem, from: impl Into<Operand>) {
        self.store(Size::U32, Order::Plain, to, from.into());
    }

    pub fn store64(&mut self, to: Mem, from: impl Into<Operand>) {
        self.store(Size::U64, Order::Plain, to, from.into());
    }

    pub fn op32(&mut self, op: Binary, to: Reg, a: Reg, b: impl Into<Operand>) {
        self.binary(op, Width::W32, to, a, b.into());
    }

    pub fn op64(&mut self, op: Binary, to: Reg, a: Reg, b: impl Into<Operand>) {
        self.binary(op, Width::W64, to, a, b.into());
    }

    pub fn branch32(&mut self, cond: Cond, a: impl Into<Operand>, b: impl Into<Operand>, label: Label) {
        self.branch(Test::int(cond, Width::W32, a, b), label);
    }

    pub fn branch64(&mut self, cond: Cond, a: impl Into<Operand>, b: impl Into<Operand>, label: Label) {
        self.branch(Test::int(cond, Width::W64, a, b), label);
    }

    /// The field at `offset` in the current thread's [`ThreadState`](crate::abi::ThreadState).
    pub fn thread(&self, offset: usize) -> Mem {
        Mem::at(self.registers().thread, offset as i32)
    }

    /// The word at `offset` from `fp`.
    pub fn frame(&self, offset: i32) -> Mem {
        Mem::at(self.registers().fp, offset)
    }
}
