//! C's variable arguments, which stable Rust can neither define nor read.
//!
//! On both CPUs a `va_list` parameter is the address of the structure below. A variadic function is a shim that saves
//! the argument registers, builds that structure, and calls the function's `va_list` form.

/// System V AMD64 ABI, section 3.5.7.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
#[repr(C)]
pub struct VaList {
    integer_offset: u32,
    float_offset: u32,
    stack: usize,
    registers: usize,
}

/// AAPCS64, appendix on variable argument lists. The offsets count up to zero.
#[cfg(target_arch = "aarch64")]
#[derive(Clone, Copy)]
#[repr(C)]
pub struct VaList {
    stack: usize,
    integers_end: usize,
    floats_end: usize,
    integer_offset: i32,
    float_offset: i32,
}

impl VaList {
    /// The next argument's 64 bits: a `double` if `is_float`, else an integer or pointer in the low bits.
    ///
    /// # Safety
    /// There is such an argument.
    #[inline]
    pub unsafe fn next(&mut self, is_float: bool) -> u64 {
        let address = self.next_register(is_float).unwrap_or_else(|| {
            self.stack += 8;
            self.stack - 8
        });
        // SAFETY: passed on to the caller.
        unsafe { *(address as *const u64) }
    }

    #[cfg(target_arch = "x86_64")]
    fn next_register(&mut self, is_float: bool) -> Option<usize> {
        let (offset, step, end) =
            if is_float { (&mut self.float_offset, 16, 176) } else { (&mut self.integer_offset, 8, 48) };
        (*offset < end).then(|| self.registers + std::mem::replace(offset, *offset + step) as usize)
    }

    #[cfg(target_arch = "aarch64")]
    fn next_register(&mut self, is_float: bool) -> Option<usize> {
        let (offset, step, end) = if is_float {
            (&mut self.float_offset, 16, self.floats_end)
        } else {
            (&mut self.integer_offset, 8, self.integers_end)
        };
        (*offset < 0).then(|| end.wrapping_add_signed(std::mem::replace(offset, *offset + step) as isize))
    }
}

/// The body of a naked variadic function with `$named` (2 to 4) integer parameters.
#[cfg(target_arch = "x86_64")]
macro_rules! forward_variadic {
    ($named:literal, $target:path) => {
        std::arch::naked_asm!(
            "push rbp; mov rbp, rsp; sub rsp, 208",
            "mov [rsp + 48], rdx; mov [rsp + 56], rcx; mov [rsp + 64], r8; mov [rsp + 72], r9",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
            "movaps [rsp + 80 + 16 * \\n], xmm\\n",
            ".endr",
            "mov dword ptr [rsp], 8 * {named}; mov dword ptr [rsp + 4], 48",
            "lea rax, [rbp + 16]; mov [rsp + 8], rax",
            "lea rax, [rsp + 32]; mov [rsp + 16], rax",
            ".if {named} == 2; mov rdx, rsp; .elseif {named} == 3; mov rcx, rsp; .else; mov r8, rsp; .endif",
            "call {target}",
            "leave; ret",
            named = const $named,
            target = sym $target,
        )
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! forward_variadic {
    ($named:literal, $target:path) => {
        std::arch::naked_asm!(
            "stp x29, x30, [sp, -240]!; mov x29, sp",
            "stp x2, x3, [sp, 64]; stp x4, x5, [sp, 80]; stp x6, x7, [sp, 96]",
            "stp q0, q1, [sp, 112]; stp q2, q3, [sp, 144]; stp q4, q5, [sp, 176]; stp q6, q7, [sp, 208]",
            "add x9, sp, 240; add x10, sp, 112; stp x9, x10, [sp, 16]; str x9, [sp, 32]",
            "mov w9, 8 * {named} - 64; mov w10, -128; stp w9, w10, [sp, 40]",
            "add x{named}, sp, 16",
            "bl {target}",
            "ldp x29, x30, [sp], 240; ret",
            named = const $named,
            target = sym $target,
        )
    };
}
