//! Machine code as text, by Capstone.

use std::borrow::Cow;
use std::fmt::Write;

use capstone::prelude::*;

use crate::target::Cpu;

fn disassembler(cpu: Cpu) -> Capstone {
    let built = match cpu {
        Cpu::X64 => Capstone::new().x86().mode(arch::x86::ArchMode::Mode64).build(),
        Cpu::Aarch64 => Capstone::new().arm64().mode(arch::arm64::ArchMode::Arm).build(),
    };
    built.expect("both instruction sets are built in")
}

/// The length and text of the instruction that `code` starts with. What is no instruction is shown as data.
fn first(disassembler: &Capstone, cpu: Cpu, code: &[u8], address: usize) -> (usize, String) {
    let found = disassembler.disasm_count(code, address as u64, 1).ok();
    match found.as_ref().and_then(|found| found.first()) {
        Some(it) => (it.len(), format!("{} {}", it.mnemonic().unwrap_or(""), it.op_str().unwrap_or(""))),
        None => {
            let bytes = &code[..code.len().min(if cpu == Cpu::X64 { 1 } else { 4 })];
            (bytes.len(), format!(".byte {}", bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(", ")))
        }
    }
}

/// The length of the instruction that `code` starts with. It allocates, with `malloc`.
pub fn instruction_bytes(cpu: Cpu, code: &[u8]) -> usize {
    first(&disassembler(cpu), cpu, code, 0).0
}

/// A line for each instruction, with its offset. Each remark comes before the instruction at its offset.
pub fn listing(cpu: Cpu, code: &[u8], remarks: &[(u32, Cow<str>)]) -> String {
    let (disassembler, mut text, mut offset) = (disassembler(cpu), String::new(), 0);
    while offset < code.len() {
        for (_, remark) in remarks.iter().filter(|remark| remark.0 as usize == offset) {
            _ = writeln!(text, "        ; {remark}");
        }
        let (bytes, instruction) = first(&disassembler, cpu, &code[offset..], offset);
        _ = writeln!(text, "{offset:#6x}  {}", instruction.trim_end());
        offset += bytes;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masked_vector_instructions_are_read() {
        let masked_load = [0x62, 0xf1, 0x7e, 0xc9, 0x6f, 0x46, 0x01, 0xc3];
        assert_eq!(instruction_bytes(Cpu::X64, &masked_load), 7);
        let text = listing(Cpu::X64, &masked_load, &[(7, "the end".into())]);
        assert_eq!(text, "   0x0  vmovdqu32 zmm0 {k1} {z}, zmmword ptr [rsi + 0x40]\n        ; the end\n   0x7  ret\n");
        assert_eq!(listing(Cpu::Aarch64, &0x25a9_17e1u32.to_le_bytes(), &[]), "   0x0  whilelt p1.s, xzr, x9\n");
    }
}
