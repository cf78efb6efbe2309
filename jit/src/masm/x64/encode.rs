//! The three instruction formats of x86-64: legacy, VEX and EVEX.

use crate::masm::buffer::Patch;
use crate::masm::{Buffer, FReg, Label, Mem, Reg};

/// The operand that the `r/m` field names.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Rm {
    Reg(u8),
    Mem(Mem),
    Constant(Label),
}

impl From<Reg> for Rm {
    fn from(register: Reg) -> Rm {
        Rm::Reg(register.0)
    }
}

impl From<FReg> for Rm {
    fn from(register: FReg) -> Rm {
        Rm::Reg(register.0)
    }
}

impl From<Mem> for Rm {
    fn from(address: Mem) -> Rm {
        Rm::Mem(address)
    }
}

impl Rm {
    /// The X and B bits, which extend register numbers.
    fn extensions(self) -> u8 {
        let high = |register: Option<Reg>| register.map_or(0, |register| register.0 >> 3 & 1);
        match self {
            Rm::Reg(number) => number >> 3,
            Rm::Mem(address) => high(address.index) << 1 | high(address.base),
            Rm::Constant(_) => 0,
        }
    }
}

/// A VEX or EVEX opcode. `prefix` is 0 to 3 for none, 66, F3 and F2; `map` is 1 to 3 for 0F, 0F38 and 0F3A.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Vex {
    pub prefix: u8,
    pub map: u8,
    pub opcode: u8,
    pub wide: bool,
}

impl Vex {
    pub const fn new(prefix: u8, map: u8, opcode: u8) -> Vex {
        Vex { prefix, map, opcode, wide: false }
    }

    pub const fn wide(self, wide: bool) -> Vex {
        Vex { wide, ..self }
    }
}

/// What EVEX adds to VEX.
#[derive(Clone, Copy, Default)]
pub(crate) struct Evex {
    /// 0 to 2 for 16, 32 and 64 bytes.
    pub length: u8,
    pub mask: u8,
    pub zeroing: bool,
    /// The size of the memory operand, by which a one-byte displacement is multiplied.
    pub memory_bytes: u8,
}

impl Buffer {
    /// `rex` is 0x48 for 64 bits, 0x40 where the low byte of `rsi` or `rdi` may be meant, else 0.
    pub(crate) fn legacy(&mut self, rex: u8, opcode: &[u8], reg: u8, rm: Rm) {
        let rex = rex | (reg >> 3) << 2 | rm.extensions();
        if rex != 0 {
            self.byte(0x40 | rex);
        }
        for &byte in opcode {
            self.byte(byte);
        }
        self.operands(reg, rm, 1, None);
    }

    pub(crate) fn vex(&mut self, op: Vex, long: bool, reg: u8, other: u8, rm: Rm, immediate: Option<u8>) {
        let extensions = (reg >> 3) << 2 | rm.extensions();
        let last = (!other & 15) << 3 | u8::from(long) << 2 | op.prefix;
        if op.map == 1 && !op.wide && extensions & 3 == 0 {
            self.put(&[0xc5, (!extensions & 4) << 5 | last, op.opcode]);
        } else {
            self.put(&[0xc4, !extensions << 5 | op.map, u8::from(op.wide) << 7 | last, op.opcode]);
        }
        self.operands(reg, rm, 1, immediate);
    }

    pub(crate) fn evex(&mut self, op: Vex, more: Evex, reg: u8, other: u8, rm: Rm, immediate: Option<u8>) {
        let extensions = (reg >> 3 & 1) << 3 | rm.extensions() << 1 | reg >> 4;
        self.put(&[
            0x62,
            !extensions << 4 | op.map,
            u8::from(op.wide) << 7 | (!other & 15) << 3 | 4 | op.prefix,
            u8::from(more.zeroing) << 7 | more.length << 5 | (!other >> 4 & 1) << 3 | more.mask,
            op.opcode,
        ]);
        self.operands(reg, rm, more.memory_bytes.max(1).into(), immediate);
    }

    fn operands(&mut self, reg: u8, rm: Rm, unit: i32, immediate: Option<u8>) {
        let reg = (reg & 7) << 3;
        match rm {
            Rm::Reg(number) => self.byte(0xc0 | reg | number & 7),
            Rm::Constant(label) => {
                self.byte(reg | 5);
                self.patch(Patch::Relative32(immediate.is_some().into()), label);
                self.word(0);
            }
            Rm::Mem(Mem { base, index, scale, offset }) => {
                let scaled = index.map_or(4 << 3, |index| scale << 6 | (index.0 & 7) << 3);
                let short = i8::try_from(offset / unit).ok().filter(|_| offset % unit == 0);
                let mode = match base {
                    None => 0,
                    Some(base) if offset == 0 && base.0 & 7 != 5 => 0,
                    Some(_) if short.is_some() => 0x40,
                    Some(_) => 0x80,
                };
                match base {
                    Some(base) if index.is_none() && base.0 & 7 != 4 => self.byte(mode | reg | base.0 & 7),
                    _ => self.put(&[mode | reg | 4, scaled | base.map_or(5, |base| base.0 & 7)]),
                }
                match (mode, short) {
                    (0x40, Some(short)) => self.byte(short as u8),
                    (0, _) if base.is_some() => {}
                    _ => self.word(offset as u32),
                }
            }
        }
        if let Some(immediate) = immediate {
            self.byte(immediate);
        }
    }
}
