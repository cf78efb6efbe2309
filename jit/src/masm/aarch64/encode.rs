//! AArch64 immediates, addressing and comparison.
//!
//! Registers are plain numbers here, and 31 is `sp` or zero as the instruction has it. A helper that is given a
//! scratch register overwrites no other.

use super::{Aarch64, SP, V31, X16, X17, ZR, cc};
use crate::masm::Width::{W32, W64};
use crate::masm::{Cond, FOperand, Masm, Mem, Operand, Precision, Reg, Size, Test, Width};

pub(super) const ADD: u32 = 0;
pub(super) const SUB: u32 = 1 << 30;
pub(super) const FLAGS: u32 = 1 << 29;

pub(super) fn sf(width: Width) -> u32 {
    (width as u32) << 31
}

/// The field that says whether a floating-point instruction is single or double.
pub(super) fn ftype(precision: Precision) -> u32 {
    (precision as u32) << 22
}

/// The `N:immr:imms` bits for a repeated, rotated run of ones.
fn logical_immediate(width: Width, value: i64) -> Option<u32> {
    let value = if width == W32 { u64::from(value as u32) * 0x1_0000_0001 } else { value as u64 };
    if value == 0 || value == u64::MAX {
        return None;
    }
    let size = [2, 4, 8, 16, 32].into_iter().find(|&size| value.rotate_right(size) == value).unwrap_or(64);
    let start = (value & !value.rotate_left(1)).trailing_zeros();
    let element = value.rotate_right(start) & u64::MAX >> (64 - size);
    let ones = element.trailing_ones();
    let sizes = !(2 * size - 1) & 63;
    (element >> ones == 0).then_some(u32::from(size == 64) << 12 | ((size - start) % size) << 6 | sizes | (ones - 1))
}

/// The `sh:imm12` bits of an addition.
fn arithmetic_immediate(value: i64) -> Option<u32> {
    match value {
        0..0x1000 => Some(value as u32),
        0x1000..0x100_0000 if value & 0xfff == 0 => Some(1 << 12 | (value >> 12) as u32),
        _ => None,
    }
}

/// The size, register file and direction bits of a load or store.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub bits: u32,
    pub log2: u8,
}

impl Transfer {
    pub fn store(size: Size) -> Transfer {
        Transfer { bits: u32::from(size.log2()) << 30, log2: size.log2() }
    }

    pub fn load(size: Size) -> Transfer {
        let direction = match size {
            Size::I8 | Size::I16 => 3,
            Size::I32 => 2,
            _ => 1,
        };
        Transfer { bits: Transfer::store(size).bits | direction << 22, log2: size.log2() }
    }

    /// The instruction with an immediate offset, if one reaches.
    pub fn near(self, offset: i32) -> Option<u32> {
        if offset & ((1 << self.log2) - 1) == 0 && (0..4096).contains(&(offset >> self.log2)) {
            return Some(self.bits | 0x3900_0000 | (offset as u32 >> self.log2) << 10);
        }
        (-256..256).contains(&offset).then_some(self.bits | 0x3800_0000 | (offset as u32 & 0x1ff) << 12)
    }

    /// Of `1 << log2` bytes, up to 16, in a vector register.
    pub fn vector(load: bool, log2: u8) -> Transfer {
        Transfer {
            bits: u32::from(log2 & 3) << 30 | 1 << 26 | u32::from(log2 >> 2) << 23 | u32::from(load) << 22,
            log2,
        }
    }
}

impl Aarch64 {
    /// The common layout: a destination at bit 0 and sources at 5 and 16.
    pub(super) fn put(&mut self, bits: u32, d: u8, n: u8, m: u8) {
        self.buffer.word(bits | u32::from(d) | u32::from(n) << 5 | u32::from(m) << 16);
    }

    pub(super) fn constant(&mut self, width: Width, to: u8, value: i64) {
        let width = if u32::try_from(value).is_ok() { W32 } else { width };
        let halves = || (0..width.bits() / 16).map(|i| (i, u32::from((value >> (16 * i)) as u16)));
        let needed = |blank| halves().filter(|&(_, half)| half != blank).count();
        let blank = if needed(0xffff) < needed(0) { 0xffff } else { 0 };
        if needed(blank) > 1
            && let Some(bits) = logical_immediate(width, value)
        {
            return self.put(sf(width) | 0x3200_0000 | bits << 10, to, ZR, 0);
        }
        let mut rest = halves().filter(|&(_, half)| half != blank);
        let (i, half) = rest.next().unwrap_or((0, blank));
        let first = if blank == 0 { 0x5280_0000 } else { 0x1280_0000 };
        self.put(sf(width) | first | i << 21 | (half ^ blank) << 5, to, 0, 0);
        for (i, half) in rest {
            self.put(sf(width) | 0x7280_0000 | i << 21 | half << 5, to, 0, 0);
        }
    }

    /// The register that holds `operand`: its own, the zero register or `scratch`.
    pub(super) fn source(&mut self, width: Width, operand: Operand, scratch: u8) -> u8 {
        match operand {
            Operand::Reg(Reg(SP)) => self.put(0x9100_0000, scratch, SP, 0),
            Operand::Reg(register) => return register.0,
            Operand::Imm(0) => return ZR,
            Operand::Imm(value) => self.constant(width, scratch, value),
            Operand::Mem(address) => self.transfer(Transfer::load(width.size()), scratch, address, scratch),
        }
        scratch
    }

    /// `to = a ± (b << shift)`, where `a`, and `to` unless flags are set, may be `sp`.
    pub(super) fn add_shifted(&mut self, op: u32, width: Width, to: u8, a: u8, b: u8, shift: u8) {
        let stack = a == SP || to == SP && op & FLAGS == 0;
        let form = if stack { 0x0b20_6000 } else { 0x0b00_0000 };
        self.put(sf(width) | op | form | u32::from(shift) << 10, to, a, b);
    }

    pub(super) fn add(&mut self, op: u32, width: Width, to: u8, a: u8, b: Operand, scratch: u8) {
        if let Operand::Imm(value) = b {
            let value = width.wrap(value);
            let (op, value) = if value < 0 { (op ^ SUB, value.wrapping_neg()) } else { (op, value) };
            if let Some(bits) = arithmetic_immediate(value) {
                return self.put(sf(width) | op | 0x1100_0000 | bits << 10, to, a, 0);
            }
        }
        let b = self.source(width, b, scratch);
        self.add_shifted(op, width, to, a, b, 0);
    }

    /// `and`, `orr`, `eor` or `ands`, as `opc` is 0 to 3.
    pub(super) fn logical(&mut self, opc: u32, width: Width, to: u8, a: u8, b: Operand, scratch: u8) {
        if let Operand::Imm(value) = b
            && let Some(bits) = logical_immediate(width, value)
        {
            return self.put(sf(width) | opc << 29 | 0x1200_0000 | bits << 10, to, a, 0);
        }
        let b = self.source(width, b, scratch);
        self.put(sf(width) | opc << 29 | 0x0a00_0000, to, a, b);
    }

    /// `sbfm` or `ubfm`.
    pub(super) fn bit_field(&mut self, signed: bool, width: Width, to: u8, from: u8, rotate: u32, top: u32) {
        let op = if signed { 0x1300_0000 } else { 0x5300_0000 };
        self.put(sf(width) | op | (width as u32) << 22 | rotate << 16 | top << 10, to, from, 0);
    }

    pub(super) fn address_into(&mut self, width: Width, to: u8, address: Mem, scratch: u8) {
        let Mem { base, index, scale, offset } = address;
        let near = arithmetic_immediate(i64::from(offset).abs()).is_some();
        match (base, index) {
            (None, None) => self.constant(width, to, offset.into()),
            (Some(base), None) => self.add(ADD, width, to, base.0, offset.into(), scratch),
            (Some(base), Some(index)) if offset == 0 => self.add_shifted(ADD, width, to, base.0, index.0, scale),
            (Some(base), Some(index)) if near => {
                self.add_shifted(ADD, width, scratch, base.0, index.0, scale);
                self.add(ADD, width, to, scratch, offset.into(), scratch);
            }
            (_, Some(index)) => {
                self.address_into(width, scratch, Mem { index: None, ..address }, scratch);
                self.add_shifted(ADD, width, to, scratch, index.0, scale);
            }
        }
    }

    /// The whole address in one register, as ordered and atomic accesses need it.
    pub(super) fn pointer(&mut self, address: Mem) -> u8 {
        if let Mem { base: Some(base), index: None, offset: 0, .. } = address {
            return base.0;
        }
        self.address_into(W64, X16, address, X16);
        X16
    }

    pub(super) fn transfer(&mut self, what: Transfer, register: u8, address: Mem, scratch: u8) {
        let Mem { base, index, scale, offset } = address;
        let near = what.near(offset);
        if let (Some(base), None, Some(word)) = (base, index, near) {
            return self.put(word, register, base.0, 0);
        }
        let indexable = scale == 0 || scale == what.log2;
        let (first, rest) = match (base, index) {
            (Some(base), Some(index)) if offset == 0 && indexable => {
                return self.put(what.bits | 0x3820_6800 | u32::from(scale != 0) << 12, register, base.0, index.0);
            }
            // The index comes last where it can, as it is more often what the access waits for.
            (_, Some(index)) if indexable => {
                (Mem { index: None, ..address }, Mem::indexed(Reg(scratch), index, scale, 0))
            }
            (Some(_), Some(_)) if near.is_some() => (Mem { offset: 0, ..address }, Mem::at(Reg(scratch), offset)),
            (None, None) if what.near(offset & 0xffff).is_some() => {
                (Mem { offset: offset & !0xffff, ..address }, Mem::at(Reg(scratch), offset & 0xffff))
            }
            _ => (address, Mem::at(Reg(scratch), 0)),
        };
        self.address_into(W64, scratch, first, scratch);
        self.transfer(what, register, rest, scratch);
    }

    pub(super) fn float_source(&mut self, precision: Precision, operand: FOperand) -> u8 {
        let FOperand::Reg(register) = operand else {
            self.fmov(precision, V31, operand);
            return V31.0;
        };
        register.0
    }

    /// Sets the flags, and gives the condition code that then stands for `test`.
    pub(super) fn flags(&mut self, test: Test) -> u32 {
        match test {
            Test::Int(cond, width, a @ Operand::Imm(_), b @ (Operand::Reg(_) | Operand::Mem(_))) => {
                self.flags(Test::Int(cond.swapped(), width, b, a))
            }
            Test::Int(cond, width, a, b) => {
                let a = match a {
                    Operand::Reg(a) => a,
                    _ => {
                        self.mov(width, Reg(X17), a);
                        Reg(X17)
                    }
                };
                self.add(SUB | FLAGS, width, ZR, a.0, b, X16);
                [0, 1, 11, 10, 12, 13, 3, 2, 8, 9][cond as usize]
            }
            Test::NoBits(width, a, b) | Test::AnyBits(width, a, b) => {
                let a = self.source(width, a, X17);
                self.logical(3, width, ZR, a, b, X16);
                if matches!(test, Test::NoBits(..)) { cc::EQ } else { cc::NE }
            }
            Test::Float(cond, precision, a, b) => {
                match b {
                    FOperand::Bits(0) => self.put(0x1e20_2008 | ftype(precision), 0, a.0, 0),
                    _ => {
                        let b = self.float_source(precision, b);
                        self.put(0x1e20_2000 | ftype(precision), 0, a.0, b);
                    }
                }
                [0, 4, 9, 12, 10, 1, 5, 8, 13, 11][cond as usize]
            }
        }
    }

    /// A branch that needs no flags, if there is one for `test`: its instruction and the bits of its offset.
    pub(super) fn flagless(&mut self, test: Test) -> Option<(u32, u8)> {
        let bit = |bit: u32, set: bool| (bit >> 5) << 31 | 0x3600_0000 | u32::from(set) << 24 | (bit & 31) << 19;
        let (word, bits, width, value) = match test {
            Test::Int(cond @ (Cond::Eq | Cond::Ne), width, value, Operand::Imm(0)) => {
                (sf(width) | 0x3400_0000 | u32::from(cond == Cond::Ne) << 24, 19, width, value)
            }
            Test::Int(cond @ (Cond::Lt | Cond::Ge), width, value, Operand::Imm(0)) => {
                (bit(width.bits() - 1, cond == Cond::Lt), 14, width, value)
            }
            Test::NoBits(width, value, Operand::Imm(mask)) | Test::AnyBits(width, value, Operand::Imm(mask))
                if mask.count_ones() == 1 && mask.trailing_zeros() < width.bits() =>
            {
                (bit(mask.trailing_zeros(), matches!(test, Test::AnyBits(..))), 14, width, value)
            }
            _ => return None,
        };
        Some((word | u32::from(self.source(width, value, X17)), bits))
    }
}
