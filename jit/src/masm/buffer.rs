//! The bytes being assembled, with labels, constants, and branches whose size is chosen at the end.
//!
//! A branch or an alignment is a *gap*: it takes no room until [`Buffer::finish`] has sized them all. Branches start
//! short and only grow, so sizing ends. A place is therefore a byte position plus the number of gaps before it.

use std::borrow::Cow;

use super::Masm;
use crate::target::Cpu;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Label(u32);

#[derive(Clone, Copy)]
struct Place {
    byte: u32,
    gaps: u32,
}

const UNBOUND: Place = Place { byte: u32::MAX, gaps: 0 };

#[derive(Clone, Copy)]
enum Gap {
    Align(u32),
    /// An x86 jump, with its condition code if it has one.
    Jump(Option<u8>, Label),
    /// An AArch64 conditional branch, with the bits of its offset. The long form is its opposite over a jump.
    Branch(u32, u8, Label),
}

/// How an instruction refers to a label or an address.
#[derive(Clone, Copy)]
pub(crate) enum Patch {
    /// 32 bits, relative to their own end plus so many bytes.
    Relative32(u8),
    /// The 26 bits of `b` and `bl`.
    Branch26,
    /// An `adr`, then an `add` of a shifted 12-bit immediate.
    Address,
    /// The low 32 bits of the final address.
    Absolute32,
}

enum Data {
    Bytes(Vec<u8>),
    Addresses(Vec<Label>),
}

/// Rare code that has yet to be assembled: where it starts, where it goes on, and what it does.
pub(super) type Detour = (Label, Label, Box<dyn FnOnce(&mut dyn Masm)>);

pub struct Buffer {
    pub(super) detours: Vec<Detour>,
    cpu: Cpu,
    bytes: Vec<u8>,
    labels: Vec<Place>,
    gaps: Vec<(u32, Gap)>,
    patches: Vec<(Place, Patch, Label)>,
    external: Vec<Place>,
    data: Vec<(Label, Data)>,
    remarks: Vec<(Place, Cow<'static, str>)>,
}

/// Finished code, which runs wherever [`Code::copy_to`] puts it.
#[derive(Clone, Default, Debug)]
pub struct Code {
    bytes: Vec<u8>,
    instruction_bytes: u32,
    labels: Vec<u32>,
    /// 32-bit fields to which the base is added, and from which it is subtracted.
    internal: Vec<u32>,
    external: Vec<u32>,
    remarks: Vec<(u32, Cow<'static, str>)>,
}

impl Code {
    pub const ALIGNMENT: u32 = 64;

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn offset(&self, label: Label) -> u32 {
        let offset = self.labels[label.0 as usize];
        debug_assert_ne!(offset, u32::MAX, "unbound label");
        offset
    }

    /// The instructions, without the constants that follow them, as if placed at address 0.
    pub fn instructions(&self) -> &[u8] {
        &self.bytes[..self.instruction_bytes as usize]
    }

    /// The instructions as text.
    pub fn listing(&self, cpu: Cpu) -> String {
        crate::disassembly::listing(cpu, self.instructions(), &self.remarks)
    }

    /// Writes the code as it must be to run at `base`, which is below 2 GB and a multiple of [`Code::ALIGNMENT`].
    pub fn copy_to(&self, memory: &mut [u8], base: u32) {
        memory[..self.bytes.len()].copy_from_slice(&self.bytes);
        for &at in &self.internal {
            change(memory, at, |word| word.wrapping_add(base));
        }
        for &at in &self.external {
            change(memory, at, |word| word.wrapping_sub(base));
        }
    }
}

fn change(bytes: &mut [u8], at: u32, new: impl FnOnce(u32) -> u32) {
    let field: &mut [u8; 4] = bytes[at as usize..].first_chunk_mut().expect("a patch lies inside the code");
    *field = new(u32::from_le_bytes(*field)).to_le_bytes();
}

fn fits(value: i64, bits: u8) -> bool {
    matches!(value >> (bits - 1), 0 | -1)
}

impl Buffer {
    pub fn new(cpu: Cpu) -> Buffer {
        let (detours, bytes, labels, gaps, patches, external, data, remarks) = Default::default();
        Buffer { detours, cpu, bytes, labels, gaps, patches, external, data, remarks }
    }

    fn place(&self) -> Place {
        Place { byte: self.bytes.len() as u32, gaps: self.gaps.len() as u32 }
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(UNBOUND);
        Label(self.labels.len() as u32 - 1)
    }

    pub fn bind(&mut self, label: Label) {
        debug_assert_eq!(self.labels[label.0 as usize].byte, UNBOUND.byte, "a label is bound once");
        self.labels[label.0 as usize] = self.place();
    }

    pub fn align(&mut self, bytes: u32) {
        debug_assert!(bytes.is_power_of_two() && bytes <= Code::ALIGNMENT);
        self.gap(Gap::Align(bytes));
    }

    /// Notes something for a listing to show here.
    pub fn remark(&mut self, text: impl Into<Cow<'static, str>>) {
        self.remarks.push((self.place(), text.into()));
    }

    /// Places bytes after the instructions, aligned to their size as far as that is possible.
    pub fn constant(&mut self, bytes: &[u8]) -> Label {
        let same = self.data.iter().find(|(_, data)| matches!(data, Data::Bytes(old) if old == bytes));
        same.map(|(label, _)| *label).unwrap_or_else(|| self.add_data(Data::Bytes(bytes.to_vec())))
    }

    /// Places the 64-bit addresses of `labels` after the instructions.
    pub fn address_table(&mut self, labels: &[Label]) -> Label {
        self.add_data(Data::Addresses(labels.to_vec()))
    }

    fn add_data(&mut self, data: Data) -> Label {
        let label = self.label();
        self.data.push((label, data));
        label
    }

    #[inline]
    pub(crate) fn byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    #[inline]
    pub(crate) fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    #[inline]
    pub(crate) fn word(&mut self, word: u32) {
        self.put(&word.to_le_bytes());
    }

    /// Notes that the bytes to come refer to `label`.
    pub(crate) fn patch(&mut self, patch: Patch, label: Label) {
        self.patches.push((self.place(), patch, label));
    }

    /// The 32-bit distance from the end of this field to `address`.
    pub(crate) fn distance_to(&mut self, address: u32) {
        self.external.push(self.place());
        self.word(address);
    }

    pub(crate) fn x64_jump(&mut self, condition: Option<u8>, label: Label) {
        self.gap(Gap::Jump(condition, label));
    }

    /// `b.cond` or `cbz` with 19 bits of offset, or `tbz` with 14.
    pub(crate) fn aarch64_branch(&mut self, word: u32, bits: u8, label: Label) {
        self.gap(Gap::Branch(word, bits, label));
    }

    fn gap(&mut self, gap: Gap) {
        self.gaps.push((self.bytes.len() as u32, gap));
    }

    /// The total size of the gaps before each gap, and after the last.
    fn size_gaps(&self) -> Vec<u32> {
        let mut long = vec![false; self.gaps.len()];
        let mut before = vec![0; self.gaps.len() + 1];
        loop {
            for (i, &(byte, gap)) in self.gaps.iter().enumerate() {
                before[i + 1] = before[i]
                    + match (gap, long[i]) {
                        (Gap::Align(bytes), _) => (byte + before[i]).wrapping_neg() & (bytes - 1),
                        (Gap::Jump(..), false) => 2,
                        (Gap::Jump(condition, _), true) => 5 + u32::from(condition.is_some()),
                        (Gap::Branch(..), long) => 4 << u32::from(long),
                    };
            }
            let mut grown = false;
            for (i, &(byte, gap)) in self.gaps.iter().enumerate() {
                let (label, from, bits) = match gap {
                    _ if long[i] => continue,
                    Gap::Align(_) => continue,
                    Gap::Jump(_, label) => (label, byte + before[i + 1], 8),
                    Gap::Branch(_, bits, label) => (label, byte + before[i], bits + 2),
                };
                let to = self.labels[label.0 as usize];
                assert_ne!(to.byte, UNBOUND.byte, "a branch to an unbound label");
                long[i] = !fits(i64::from(to.byte + before[to.gaps as usize]) - i64::from(from), bits);
                grown |= long[i];
            }
            if !grown {
                return before;
            }
        }
    }

    fn append_data(&mut self) {
        for (label, data) in std::mem::take(&mut self.data) {
            match data {
                Data::Bytes(bytes) => {
                    self.align((bytes.len() as u32).next_power_of_two().min(Code::ALIGNMENT));
                    self.bind(label);
                    self.put(&bytes);
                }
                Data::Addresses(labels) => {
                    self.align(8);
                    self.bind(label);
                    for target in labels {
                        self.patch(Patch::Absolute32, target);
                        self.put(&[0; 8]);
                    }
                }
            }
        }
    }

    pub fn finish(&mut self) -> Code {
        let end = self.place();
        self.append_data();
        let before = self.size_gaps();
        let offset = |place: Place| place.byte + before[place.gaps as usize];
        let mut code = Code { instruction_bytes: offset(end), ..Code::default() };
        code.labels = self.labels.iter().map(|&place| offset(place)).collect();
        code.remarks = self.remarks.iter().map(|(place, text)| (offset(*place), text.clone())).collect();
        code.bytes.reserve_exact(offset(self.place()) as usize);
        let mut copied = 0;
        for (i, &(byte, gap)) in self.gaps.iter().enumerate() {
            code.bytes.extend_from_slice(&self.bytes[copied..byte as usize]);
            copied = byte as usize;
            code.fill(self.cpu, gap, before[i + 1] - before[i]);
        }
        code.bytes.extend_from_slice(&self.bytes[copied..]);
        for &(place, patch, label) in &self.patches {
            code.apply(offset(place), patch, label);
        }
        for &place in &self.external {
            let at = offset(place);
            change(&mut code.bytes, at, |address| address.wrapping_sub(at + 4));
            code.external.push(at);
        }
        *self = Buffer::new(self.cpu);
        code
    }
}

/// The recommended x86 encodings of `nop`, by length.
const X64_NOPS: [&[u8]; 8] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0],
    &[0x0f, 0x1f, 0x40, 0],
    &[0x0f, 0x1f, 0x44, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
    &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
    &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];

impl Code {
    fn fill(&mut self, cpu: Cpu, gap: Gap, size: u32) {
        let end = self.bytes.len() as u32 + size;
        match gap {
            Gap::Align(_) => {
                while let left @ 1.. = end as usize - self.bytes.len() {
                    self.bytes.extend_from_slice(match cpu {
                        Cpu::X64 => X64_NOPS[left.min(8) - 1],
                        Cpu::Aarch64 => &[0x1f, 0x20, 0x03, 0xd5][..left.min(4)],
                    });
                }
            }
            Gap::Jump(condition, label) => {
                let distance = self.offset(label).wrapping_sub(end);
                match (condition, size) {
                    (None, 2) => self.bytes.extend([0xeb, distance as u8]),
                    (Some(code), 2) => self.bytes.extend([0x70 | code, distance as u8]),
                    (None, _) => self.bytes.push(0xe9),
                    (Some(code), _) => self.bytes.extend([0x0f, 0x80 | code]),
                }
                if size > 2 {
                    self.bytes.extend(distance.to_le_bytes());
                }
            }
            Gap::Branch(word, bits, label) => {
                let distance = (self.offset(label).wrapping_sub(end - 4) as i32 >> 2) as u32;
                if size == 4 {
                    self.bytes.extend((word | (distance & ((1 << bits) - 1)) << 5).to_le_bytes());
                } else {
                    let opposite = if word >> 24 == 0x54 { word ^ 1 } else { word ^ 1 << 24 };
                    self.bytes.extend((opposite | 2 << 5).to_le_bytes());
                    self.bytes.extend((0x1400_0000 | distance & 0x03ff_ffff).to_le_bytes());
                }
            }
        }
    }

    fn apply(&mut self, at: u32, patch: Patch, label: Label) {
        let to = self.offset(label);
        let distance = to.wrapping_sub(at);
        match patch {
            Patch::Relative32(after) => change(&mut self.bytes, at, |_| distance.wrapping_sub(4 + u32::from(after))),
            Patch::Branch26 => change(&mut self.bytes, at, |word| word | (distance >> 2) & 0x03ff_ffff),
            Patch::Address => {
                // `adr` reaches a megabyte either way, and the `add` supplies the rest.
                let pages = (distance as i32 >> 12).max(0) as u32;
                let rest = distance.wrapping_sub(pages << 12);
                assert!(pages < 4096 && fits((rest as i32).into(), 21), "a label is out of reach");
                change(&mut self.bytes, at, |word| word | (rest & 3) << 29 | (rest >> 2 & 0x7ffff) << 5);
                change(&mut self.bytes, at + 4, |word| word | pages << 10);
            }
            Patch::Absolute32 => {
                change(&mut self.bytes, at, |_| to);
                self.internal.push(at);
            }
        }
    }
}
