//! The assembly between an image of the registers and a real call, in either direction.

use std::arch::naked_asm;

/// Registers by their hardware numbers, of which only those that carry arguments and results mean anything.
#[derive(Default)]
#[repr(C)]
pub struct Registers {
    pub integers: [u64; 10],
    /// The low 64 bits.
    pub floats: [u64; 8],
}

/// The `type` of a `VMStorage` on the stack.
pub const STACK_STORAGE: u8 = if cfg!(target_arch = "x86_64") { 3 } else { 2 };

/// The code of every upcall stub. It points a scratch register just past itself, and jumps to the address that is there.
#[cfg(target_arch = "x86_64")]
pub const TRAMPOLINE: [u8; 16] = *b"\x4c\x8d\x15\x09\0\0\0\x41\xff\x22\xcc\xcc\xcc\xcc\xcc\xcc"; // lea r10; jmp [r10]
#[cfg(target_arch = "aarch64")]
pub const TRAMPOLINE: [u8; 16] = *b"\x90\0\0\x10\x11\x02\x40\xf9\x20\x02\x1f\xd6\0\0\0\0"; // adr x16; ldr x17, [x16]; br x17

/// Calls `target` with `registers` and the `bytes` (a multiple of 16) at `stack`, and updates the result registers.
#[unsafe(naked)]
pub unsafe extern "C" fn call(registers: &mut Registers, target: usize, stack: *const u64, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "push rbp; mov rbp, rsp; push rbx; push rbx; mov rbx, rdi; mov r11, rsi",
        "2: sub rcx, 8; js 3f; push [rdx + rcx]; jmp 2b; 3:",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movq xmm\\n, [rbx + 80 + 8 * \\n]",
        ".endr",
        "mov rax, [rbx]; mov rcx, [rbx + 8]; mov rdx, [rbx + 16]; mov rsi, [rbx + 48]; mov rdi, [rbx + 56]",
        "mov r8, [rbx + 64]; mov r9, [rbx + 72]",
        "call r11",
        "mov [rbx], rax; mov [rbx + 16], rdx; movq [rbx + 80], xmm0; movq [rbx + 88], xmm1",
        "mov rbx, [rbp - 8]; leave; ret",
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "stp x29, x30, [sp, -32]!; mov x29, sp; str x19, [sp, 16]; mov x19, x0; mov x16, x1",
        "add x2, x2, x3; 2: cbz x3, 3f; ldp x9, x10, [x2, -16]!; stp x9, x10, [sp, -16]!; sub x3, x3, 16; b 2b; 3:",
        "ldp x0, x1, [x19]; ldp x2, x3, [x19, 16]; ldp x4, x5, [x19, 32]; ldp x6, x7, [x19, 48]; ldr x8, [x19, 64]",
        "ldp d0, d1, [x19, 80]; ldp d2, d3, [x19, 96]; ldp d4, d5, [x19, 112]; ldp d6, d7, [x19, 128]",
        "blr x16",
        "stp x0, x1, [x19]; stp d0, d1, [x19, 80]; stp d2, d3, [x19, 96]",
        "mov sp, x29; ldr x19, [sp, 16]; ldp x29, x30, [sp], 32; ret",
    );
}

/// Where trampolines jump: calls [`upcall::receive`](super::upcall::receive) with the registers, the trampoline's
/// data and the stack arguments, and returns with the result registers that it left.
#[unsafe(naked)]
pub unsafe extern "C" fn enter() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "push rbp; mov rbp, rsp; sub rsp, 144",
        "mov [rsp + 8], rcx; mov [rsp + 16], rdx; mov [rsp + 48], rsi; mov [rsp + 56], rdi",
        "mov [rsp + 64], r8; mov [rsp + 72], r9",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movq [rsp + 80 + 8 * \\n], xmm\\n",
        ".endr",
        "mov rdi, rsp; mov rsi, r10; lea rdx, [rbp + 16]; call {}",
        "mov rax, [rsp]; mov rdx, [rsp + 16]; movq xmm0, [rsp + 80]; movq xmm1, [rsp + 88]",
        "leave; ret",
        sym super::upcall::receive,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "stp x29, x30, [sp, -160]!; mov x29, sp",
        "stp x0, x1, [sp, 16]; stp x2, x3, [sp, 32]; stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]; str x8, [sp, 80]",
        "stp d0, d1, [sp, 96]; stp d2, d3, [sp, 112]; stp d4, d5, [sp, 128]; stp d6, d7, [sp, 144]",
        "add x0, sp, 16; mov x1, x16; add x2, sp, 160; bl {}",
        "ldp x0, x1, [sp, 16]; ldp d0, d1, [sp, 96]; ldp d2, d3, [sp, 112]",
        "ldp x29, x30, [sp], 160; ret",
        sym super::upcall::receive,
    );
}
