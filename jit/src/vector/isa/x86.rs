//! AVX2 and AVX-512, which share their opcodes and differ in how they treat masks.

use super::{Encoder, Instruction, Source, add_in_order, reduce_by_halves};
use crate::masm::x64::cc;
use crate::masm::x64::encode::{Evex, Rm, Vex};
use crate::masm::{FReg, Label, Masm, Mem, Operand, Order, Reg, Size, Test, Width};
use crate::vector::kernel::{Binary, Lane, Op, Pieces, Unary};

pub const SCRATCH: u8 = 15;
const SCRATCH_MASK: u8 = 7;
const RAX: Reg = Reg(0);
/// `kmovq` into a predicate register. The next opcode stores one.
const MOVE_MASK: Vex = Vex::new(0, 1, 0x90).wide(true);

/// An opcode with the prefix 66, by its map and byte. Bit 12 marks those that only AVX-512 has, and 0 is none.
type Opcode = u16;
const NEW: Opcode = 0x1000;

/// By lane: `I8`, `I16`, `I32`, `I64`, and then floats.
fn opcodes(op: Op) -> [Opcode; 5] {
    use Binary::*;
    match op {
        Op::Binary(op) => match op {
            Add => [0x1fc, 0x1fd, 0x1fe, 0x1d4, 0x158],
            Sub => [0x1f8, 0x1f9, 0x1fa, 0x1fb, 0x15c],
            Mul => [0, 0x1d5, 0x240, 0x240 | NEW, 0x159],
            Div => [0, 0, 0, 0, 0x15e],
            And => [0x1db, 0x1db, 0x1db, 0x1db, 0x154],
            Or => [0x1eb, 0x1eb, 0x1eb, 0x1eb, 0x156],
            Xor => [0x1ef, 0x1ef, 0x1ef, 0x1ef, 0x157],
            AndNot => [0x1df, 0x1df, 0x1df, 0x1df, 0x155],
            Min => [0x238, 0x1ea, 0x239, 0x239 | NEW, 0],
            Max => [0x23c, 0x1ee, 0x23d, 0x23d | NEW, 0],
            Lesser => [0, 0, 0, 0, 0x15d],
            Greater => [0, 0, 0, 0, 0x15f],
            UnsignedMin => [0x1da, 0x23a, 0x23b, 0, 0],
            UnsignedMax => [0x1de, 0x23e, 0x23f, 0, 0],
            Shl => [0, 0, 0x247, 0x247, 0],
            Shr => [0, 0, 0x245, 0x245, 0],
            Sar => [0, 0, 0x246, 0x246 | NEW, 0],
            MulHigh => [0, 0x1e5, 0, 0, 0],
            MulLow => [0, 0, 0, 0x228, 0],
            UnsignedMulLow => [0, 0, 0, 0x1f4, 0],
            Shuffle => [0x200; 5],
            ZipLow => [0, 0, 0, 0x16c, 0],
            ZipHigh => [0, 0, 0, 0x16d, 0],
            SumBytes => [0, 0, 0x1f6, 0x1f6, 0],
            SumPairs => [0, 0, 0x1f5, 0, 0],
            Eq => [0x174, 0x175, 0x176, 0x229, 0x1c2],
            Gt => [0x164, 0x165, 0x166, 0x237, 0x1c2],
            Ge | Unordered => [0, 0, 0, 0, 0x1c2],
        },
        Op::Shift(Sar, _) => [0, 0x171, 0x172, 0x172 | NEW, 0],
        Op::Shift(..) => [0, 0x171, 0x172, 0x173, 0],
        Op::Unary(Unary::Abs) => [0x21c, 0x21d, 0x21e, 0x21f | NEW, 0],
        Op::Unary(Unary::LeadingZeros) => [0, 0, 0x244 | NEW, 0x244 | NEW, 0],
        Op::Unary(Unary::Sqrt) => [0, 0, 0, 0, 0x151],
        Op::Unary(Unary::Floor | Unary::Ceil | Unary::Rint | Unary::Truncate) => [0, 0, 0, 0, 0x308],
        _ => [0; 5],
    }
}

fn opcode(evex: bool, op: Op, lane: Lane) -> Option<Vex> {
    let code = opcodes(op)[(lane as usize).min(4)];
    let (map, byte, wide) = ((code >> 8 & 3) as u8, code as u8, lane.log2() == 3);
    let form = match (lane.is_float(), map) {
        (true, 1) => Vex::new(wide.into(), map, byte),
        (true, 3) => Vex::new(1, map, byte + u8::from(wide)),
        _ => Vex::new(1, map, byte),
    };
    let needs_width = evex || matches!(op, Op::Binary(Binary::Shl | Binary::Shr));
    (code != 0 && (evex || code & NEW == 0)).then_some(form.wide(wide && needs_width))
}

fn conversion(evex: bool, from: Lane, to: Lane) -> Option<Vex> {
    use Lane::*;
    let (prefix, map, byte) = match (from, to) {
        (I32, I64) => (1, 2, 0x25),
        (I32, F32) => (0, 1, 0x5b),
        (F32, I32) => (2, 1, 0x5b),
        (I32, F64) => (2, 1, 0xe6),
        (F64, I32) => (1, 1, 0xe6),
        (F32, F64) => (0, 1, 0x5a),
        (F64, F32) => (1, 1, 0x5a),
        (I64, F64) if evex => (2, 1, 0xe6),
        (F64, I64) if evex => (1, 1, 0x7a),
        _ => return None,
    };
    Some(Vex::new(prefix, map, byte).wide(evex && from.log2() == 3))
}

pub fn supports(evex: bool, op: Op, lane: Lane) -> bool {
    match op {
        Op::Binary(Binary::Min | Binary::Max) => !lane.is_float(),
        Op::Binary(_) | Op::Shift(..) | Op::Unary(_) => opcode(evex, op, lane).is_some(),
        Op::Convert(from) => (from, lane) == (Lane::I64, Lane::I32) || conversion(evex, from, lane).is_some(),
        Op::Gather(_, element) => element.log2() >= 2 && element.log2() == lane.log2(),
        _ => true,
    }
}

pub fn memory_operand(evex: bool, op: Op, lane: Lane) -> Option<usize> {
    match op {
        Op::Binary(_) => opcode(evex, op, lane).map(|_| 1),
        Op::Fma => Some(2),
        _ => None,
    }
}

pub struct X86 {
    pub evex: bool,
    pub bytes: u32,
    pub lanes: u32,
}

fn rm(source: Source) -> Rm {
    match source {
        Source::Mem(address) => Rm::Mem(address),
        Source::Constant(label) => Rm::Constant(label),
        _ => Rm::Reg(source.register()),
    }
}

/// The size of an instruction's registers, with what AVX-512 adds.
fn sized(bytes: u32) -> Evex {
    let bytes = bytes.max(16);
    Evex { length: bytes.ilog2() as u8 - 4, memory_bytes: bytes as u8, ..Evex::default() }
}

impl X86 {
    fn size(&self, lane: Lane) -> u32 {
        (self.lanes * lane.bytes()).min(self.bytes)
    }

    fn put(&self, m: &mut dyn Masm, op: Vex, size: Evex, [reg, other]: [u8; 2], rm: Rm, immediate: Option<u8>) {
        match self.evex {
            true => m.buffer().evex(op, size, reg, other, rm, immediate),
            false => m.buffer().vex(op, size.length == 1, reg, other, rm, immediate),
        }
    }

    /// A single lane's arithmetic leaves the others alone, where a subnormal number might slow it down.
    fn form(&self, op: Op, lane: Lane) -> Vex {
        use Binary::*;
        let form = opcode(self.evex, op, lane).expect("the operation is supported");
        let is_arithmetic = matches!(op, Op::Binary(Add | Sub | Mul | Div) | Op::Unary(Unary::Sqrt));
        if self.lanes == 1 && lane.is_float() && is_arithmetic { Vex { prefix: form.prefix + 2, ..form } } else { form }
    }

    /// An operation of the table.
    fn plain(&self, m: &mut dyn Masm, op: Binary, lane: Lane, to: u8, a: u8, b: Rm) {
        let form = self.form(Op::Binary(op), lane);
        let predicate = [(Binary::Eq, 0), (Binary::Gt, 0x1e), (Binary::Ge, 0x1d), (Binary::Unordered, 3)]
            .iter()
            .find(|pair| pair.0 == op);
        self.put(m, form, sized(self.size(lane)), [to, a], b, predicate.filter(|_| lane.is_float()).map(|pair| pair.1));
    }

    fn binary(&self, m: &mut dyn Masm, op: Binary, lane: Lane, to: u8, a: u8, b: Source) {
        use Binary::*;
        match op {
            Min | Max if lane == Lane::I64 && !self.evex => {
                self.plain(m, Gt, lane, SCRATCH, a, rm(b));
                let (greater, other) = if op == Max { (a, b.register()) } else { (b.register(), a) };
                self.select(m, lane, to, [SCRATCH, greater, other]);
            }
            SumBytes => {
                self.plain(m, Xor, Lane::I32, SCRATCH, SCRATCH, Rm::Reg(SCRATCH));
                self.plain(m, op, lane, to, a, Rm::Reg(SCRATCH));
            }
            _ => self.plain(m, op, lane, to, a, rm(b)),
        }
    }

    fn select(&self, m: &mut dyn Masm, lane: Lane, to: u8, [mask, then, otherwise]: [u8; 3]) {
        let (size, small) = (sized(self.size(lane)), lane.log2() < 2);
        if self.evex {
            let form = Vex::new(1, 2, if small { 0x66 } else { 0x64 }).wide(lane.log2() & 1 == 1);
            self.put(m, form, Evex { mask, ..size }, [to, otherwise], Rm::Reg(then), None);
        } else {
            let form = Vex::new(1, 3, if small { 0x4c } else { 0x4a });
            self.put(m, form, size, [to, otherwise], Rm::Reg(then), Some(mask << 4));
        }
    }

    /// Moves the first `bytes` of a register to or from memory.
    fn transfer(&self, m: &mut dyn Masm, is_store: bool, bytes: u32, register: u8, address: Mem) {
        let (form, other, immediate) = match (bytes, is_store) {
            (1, false) => (Vex::new(1, 3, 0x20), register, Some(0)),
            (2, false) => (Vex::new(1, 1, 0xc4), register, Some(0)),
            (1 | 2, true) => (Vex::new(1, 3, 0x13 + bytes as u8), 0, Some(0)),
            (4, _) => (Vex::new(2, 1, 0x10 + u8::from(is_store)), 0, None),
            (8, _) => (Vex::new(3, 1, 0x10 + u8::from(is_store)).wide(self.evex), 0, None),
            _ => (Vex::new(0, 1, 0x10 + u8::from(is_store)), 0, None),
        };
        self.put(
            m,
            form,
            Evex { memory_bytes: bytes as u8, ..sized(bytes) },
            [register, other],
            address.into(),
            immediate,
        );
    }

    /// The masked move of AVX-512 for elements of `1 << log2` bytes.
    fn masked_move(log2: u8, byte: u8) -> Vex {
        Vex::new(if log2 < 2 { 3 } else { 2 }, 1, byte).wide(log2 & 1 == 1)
    }

    /// The register size for `lane`, with a mask, and with `1 << log2` bytes in memory for each lane.
    fn access(&self, lane: Lane, log2: u8, mask: Source) -> Evex {
        let mask = if let Source::Reg(mask) = mask { mask } else { 0 };
        let size = sized(self.size(lane));
        Evex { mask, memory_bytes: size.memory_bytes >> (lane.log2() - log2), ..size }
    }

    fn load_lanes(&self, m: &mut dyn Masm, it: &Instruction, element: Size) {
        let (log2, signed) = (element.log2(), matches!(element, Size::I8 | Size::I16));
        let widen = (log2 < it.lane.log2())
            .then(|| Vex::new(1, 2, if signed { 0x20 } else { 0x30 } + 2 * log2 + it.lane.log2() - 1));
        if self.evex {
            let size = self.access(it.lane, log2, it.args[0]);
            let form = widen.unwrap_or(X86::masked_move(log2, 0x6f));
            return self.put(m, form, Evex { zeroing: size.mask != 0, ..size }, [it.to, 0], it.address.into(), None);
        }
        let size = self.size(it.lane);
        let is_whole = it.lanes == self.lanes && size >= 16;
        if widen.is_none() || !is_whole {
            self.transfer(m, false, it.lanes << log2, it.to, it.address);
        }
        if let Some(form) = widen {
            self.put(m, form, sized(size), [it.to, 0], if is_whole { it.address.into() } else { Rm::Reg(it.to) }, None);
        }
    }

    /// Packs the low `1 << log2` bytes of each lane together. Not for AVX-512.
    fn truncate(&self, m: &mut dyn Masm, lane: Lane, log2: u8, to: u8, from: u8) {
        let (kept, size) = (1 << log2, sized(self.size(lane)));
        let source = |i: u32| (i % 16 / kept * lane.bytes() + i % kept) as u8 % 16;
        let table = m.buffer().constant(&(0..32).map(source).collect::<Vec<_>>());
        self.plain(m, Binary::Shuffle, lane, to, from, Rm::Constant(table));
        if size.length == 1 {
            self.put(m, Vex::new(1, 3, 0).wide(true), size, [to, 0], Rm::Reg(to), Some(8));
            if lane.log2() - log2 == 2 {
                self.put(m, Vex::new(1, 1, 0x70), sized(16), [to, 0], Rm::Reg(to), Some(8));
            }
        }
    }

    fn store_lanes(&self, m: &mut dyn Masm, it: &Instruction, log2: u8) {
        let (lane, value, address) = (it.lane, it.args[1].register(), Rm::Mem(it.address));
        let narrows = log2 < lane.log2();
        if self.evex {
            let form =
                if narrows { Vex::new(2, 2, 0x30 + 2 * log2 + lane.log2() - 1) } else { X86::masked_move(log2, 0x7f) };
            self.put(m, form, self.access(lane, log2, it.args[0]), [value, 0], address, None);
        } else if let Source::Reg(mask) = it.args[0] {
            self.put(m, Vex::new(1, 2, 0x8e).wide(log2 == 3), sized(self.size(lane)), [value, mask], address, None);
        } else {
            if narrows {
                self.truncate(m, lane, log2, SCRATCH, value);
            }
            self.transfer(m, true, it.lanes << log2, if narrows { SCRATCH } else { value }, it.address);
        }
    }

    /// Moves 16 bytes out of, or into, a later part of a register of `bytes`.
    fn move_piece(&self, m: &mut dyn Masm, is_out: bool, bytes: u32, (register, index): (u8, u8), piece: Rm) {
        let (form, size) = (Vex::new(1, 3, 0x38 + u8::from(is_out)), Evex { memory_bytes: 16, ..sized(bytes) });
        self.put(m, form, size, [register, if is_out { 0 } else { register }], piece, Some(index));
    }

    fn pieces(&self, m: &mut dyn Masm, is_store: bool, pieces: Pieces, register: u8, address: Mem) {
        self.transfer(m, is_store, pieces.bytes.into(), register, address);
        for index in 1..pieces.count {
            let (address, is_whole) = (address.plus(pieces.stride * i32::from(index)), pieces.bytes == 16);
            let piece = if is_whole { address.into() } else { Rm::Reg(SCRATCH) };
            if !is_whole && !is_store {
                self.transfer(m, false, pieces.bytes.into(), SCRATCH, address);
            }
            self.move_piece(m, is_store, 16 * u32::from(pieces.count), (register, index), piece);
            if !is_whole && is_store {
                self.transfer(m, true, pieces.bytes.into(), SCRATCH, address);
            }
        }
    }

    fn slide(&self, m: &mut dyn Masm, lane: Lane, to: u8, [before, value]: [u8; 2]) {
        // First each 16 bytes get those that come before them.
        let (bytes, size) = (self.size(lane), sized(self.size(lane)));
        match bytes {
            16 => {}
            ..16 => self.put(m, Vex::new(1, 1, 0x73), size, [7, SCRATCH], Rm::Reg(before), Some(16 - bytes as u8)),
            _ if self.evex => {
                let count = Some(bytes as u8 / 8 - 2);
                self.put(m, Vex::new(1, 3, 0x03).wide(true), size, [SCRATCH, value], Rm::Reg(before), count);
            }
            _ => self.put(m, Vex::new(1, 3, 0x46), size, [SCRATCH, before], Rm::Reg(value), Some(0x21)),
        }
        let lower = Rm::Reg(if bytes == 16 { before } else { SCRATCH });
        self.put(m, Vex::new(1, 3, 0x0f), size, [to, value], lower, Some(16 - lane.bytes() as u8));
    }

    fn fma(&self, m: &mut dyn Masm, lane: Lane, to: u8, [a, b]: [u8; 2], addend: Source) {
        let size = sized(self.size(lane));
        let fused = |byte: u8| Vex::new(1, 2, byte + u8::from(self.lanes == 1)).wide(lane == Lane::F64);
        if addend == Source::Reg(to) {
            return self.put(m, fused(0xb8), size, [to, a], Rm::Reg(b), None);
        }
        if to != b {
            self.load(m, to, Source::Reg(a));
        }
        self.put(m, fused(0xa8), size, [to, if to == b { a } else { b }], rm(addend), None);
    }

    fn gather(&self, m: &mut dyn Masm, it: &Instruction) {
        let (mask, index) = (it.args[0].register(), it.args[1].register());
        let (form, size) = (Vex::new(1, 2, 0x90).wide(it.lane.log2() == 3), sized(self.size(it.lane)));
        let address = Mem { index: Some(Reg(index)), scale: it.lane.log2(), ..it.address }.into();
        // The instruction merges into its result and clears its mask.
        self.plain(m, Binary::Xor, it.lane, it.to, it.to, Rm::Reg(it.to));
        if self.evex {
            m.buffer().vex(MOVE_MASK, false, SCRATCH_MASK, 0, Rm::Reg(mask), None);
            let size = Evex { mask: SCRATCH_MASK, memory_bytes: it.lane.bytes() as u8, ..size };
            self.put(m, form, size, [it.to, index & 16], address, None);
        } else {
            self.load(m, SCRATCH, Source::Reg(mask));
            self.put(m, form, size, [it.to, SCRATCH], address, None);
        }
    }
}

impl Encoder for X86 {
    fn instruction(&self, m: &mut dyn Masm, it: &Instruction) {
        let (lane, to, size) = (it.lane, it.to, sized(self.size(it.lane)));
        let arg = |index: usize| it.args[index].register();
        let form = || self.form(it.op, lane);
        match it.op {
            Op::Binary(op @ (Binary::And | Binary::AndNot | Binary::Or)) if it.is_mask && self.evex => {
                let byte = [(Binary::And, 0x41), (Binary::AndNot, 0x42)]
                    .iter()
                    .find(|pair| pair.0 == op)
                    .map_or(0x45, |pair| pair.1);
                m.buffer().vex(Vex::new(0, 1, byte).wide(true), true, to, arg(0), Rm::Reg(arg(1)), None);
            }
            Op::Binary(op) => self.binary(m, op, lane, to, arg(0), it.args[1]),
            Op::Shift(op, count) => {
                let digit = [6, 2, 4][op as usize - Binary::Shl as usize];
                self.put(m, form(), size, [digit, to], Rm::Reg(arg(0)), Some(count));
            }
            Op::Unary(op) => {
                let mode = [(Unary::Floor, 9), (Unary::Ceil, 10), (Unary::Rint, 8), (Unary::Truncate, 11)]
                    .iter()
                    .find(|pair| pair.0 == op);
                let upper = if self.lanes == 1 && op == Unary::Sqrt { arg(0) } else { 0 };
                self.put(m, form(), size, [to, upper], Rm::Reg(arg(0)), mode.map(|pair| pair.1));
            }
            Op::Fma => self.fma(m, lane, to, [arg(0), arg(1)], it.args[2]),
            Op::Slide => self.slide(m, lane, to, [arg(0), arg(1)]),
            Op::AddInOrder => add_in_order(self, m, it, SCRATCH),
            Op::Select => self.select(m, lane, to, [arg(0), arg(1), arg(2)]),
            Op::Convert(from) => {
                let size = sized(self.size(lane).max(self.size(from)));
                match conversion(self.evex, from, lane) {
                    Some(form) => self.put(m, form, size, [to, 0], Rm::Reg(arg(0)), None),
                    None if self.evex => self.put(m, Vex::new(2, 2, 0x35), size, [arg(0), 0], Rm::Reg(to), None),
                    None => self.truncate(m, from, lane.log2(), to, arg(0)),
                }
            }
            Op::Load(_, element) => self.load_lanes(m, it, element),
            Op::LoadSplat(_, element) if element.log2() == lane.log2() => self.splat(m, lane, to, it.address.into()),
            Op::LoadSplat(_, element) => {
                m.load(element, Order::Plain, RAX, it.address);
                self.splat(m, lane, to, RAX.into());
            }
            Op::LoadPieces(_, pieces) => self.pieces(m, false, pieces, to, it.address),
            Op::StorePieces(_, pieces) => self.pieces(m, true, pieces, arg(0), it.address),
            Op::Gather(..) => self.gather(m, it),
            Op::Store(_, log2) => self.store_lanes(m, it, log2),
            Op::Exit if self.evex => {
                m.buffer().vex(Vex::new(0, 1, 0x98).wide(true), false, arg(0), 0, Rm::Reg(arg(0)), None);
                m.buffer().x64_jump(Some(cc::NOT_EQUAL), it.exit);
            }
            Op::Exit => {
                self.mask_bits(m, lane, RAX, arg(0));
                m.branch(Test::nonzero(Width::W32, RAX), it.exit);
            }
            op => unreachable!("{op:?} is no instruction"),
        }
    }

    fn load(&self, m: &mut dyn Masm, to: u8, from: Source) {
        if from != Source::Reg(to) {
            self.put(m, Vex::new(0, 1, 0x10), sized(self.bytes), [to, 0], rm(from), None);
        }
    }

    fn store(&self, m: &mut dyn Masm, to: Mem, from: u8) {
        self.put(m, Vex::new(0, 1, 0x11), sized(self.bytes), [from, 0], to.into(), None);
    }

    fn splat(&self, m: &mut dyn Masm, lane: Lane, to: u8, from: Operand) {
        let from = match from {
            Operand::Imm(0) => return self.plain(m, Binary::Xor, Lane::I32, to, to, Rm::Reg(to)),
            Operand::Imm(bits) => Rm::Constant(m.buffer().constant(&bits.to_le_bytes())),
            Operand::Mem(address) => address.into(),
            Operand::Reg(register) => {
                m.bits_to_float(lane.precision(), FReg(SCRATCH), register);
                Rm::Reg(SCRATCH)
            }
        };
        let form =
            Vex::new(1, 2, [0x78, 0x79, 0x58, 0x59][usize::from(lane.log2())]).wide(self.evex && lane.log2() == 3);
        self.put(m, form, Evex { memory_bytes: lane.bytes() as u8, ..sized(self.bytes) }, [to, 0], from, None);
    }

    fn element(&self, m: &mut dyn Masm, to: u8, from: u8, byte: u32) {
        let (piece, within) = ((byte / 16) as u8, (byte % 16) as u8);
        match (piece, within) {
            (0, 0) => self.load(m, to, Source::Reg(from)),
            (0, _) => {}
            (2, 0) => self.put(m, Vex::new(1, 3, 0x3b).wide(true), sized(64), [from, 0], Rm::Reg(to), Some(1)),
            _ => self.move_piece(m, true, if piece == 1 { 32 } else { 64 }, (from, piece), Rm::Reg(to)),
        }
        if within != 0 {
            let from = Rm::Reg(if piece == 0 { from } else { to });
            self.put(m, Vex::new(1, 1, 0x73), sized(16), [3, to], from, Some(within));
        }
    }

    fn combine(&self, m: &mut dyn Masm, op: Binary, lane: Lane, register: u8, other: u8) {
        use Binary::*;
        if !lane.is_float() {
            return self.binary(m, op, lane, register, register, Source::Reg(other));
        }
        // Where either is NaN, both become that NaN. Then only zeros make the two orders of the operands differ.
        let mask = if self.evex { SCRATCH_MASK } else { SCRATCH };
        for (from, to) in [(register, other), (other, register)] {
            self.plain(m, Unordered, lane, mask, from, Rm::Reg(from));
            self.select(m, lane, to, [mask, from, to]);
        }
        let (choose, merge) = if op == Min { (Lesser, Or) } else { (Greater, And) };
        self.plain(m, choose, lane, SCRATCH, register, Rm::Reg(other));
        self.plain(m, choose, lane, register, other, Rm::Reg(register));
        self.plain(m, merge, lane, register, register, Rm::Reg(SCRATCH));
    }

    fn reduce(&self, m: &mut dyn Masm, op: Binary, lane: Lane, register: u8, temp: u8) {
        let half = X86 { bytes: (self.bytes / 2).max(16), ..*self };
        reduce_by_halves([self, &half], m, (op, lane, self.size(lane)), [FReg(register), FReg(temp)]);
    }

    fn insert(&self, m: &mut dyn Masm, lane: Lane, to: u8, index: u32, lanes: u32, from: Operand) {
        let (per_piece, wide) = (16 / lane.bytes(), lane.log2() == 3);
        let (piece, index) = (if index < per_piece { to } else { SCRATCH }, index % per_piece);
        let from = match from {
            Operand::Reg(register) => register.into(),
            Operand::Mem(address) => address.into(),
            Operand::Imm(_) => unreachable!("lanes are loaded"),
        };
        let form = [Vex::new(1, 3, 0x20), Vex::new(1, 1, 0xc4), Vex::new(1, 3, 0x22)][usize::from(lane.log2().min(2))];
        match index == 0 && lane.log2() >= 2 {
            true => self.put(m, Vex::new(1, 1, 0x6e).wide(wide), sized(16), [piece, 0], from, None),
            false => self.put(m, form.wide(wide), sized(16), [piece, piece], from, Some(index as u8)),
        }
        if piece == SCRATCH && per_piece + index + 1 == lanes {
            self.move_piece(m, false, 32, (to, 1), Rm::Reg(SCRATCH));
        }
    }

    fn mask_bits(&self, m: &mut dyn Masm, lane: Lane, to: Reg, mask: u8) -> u32 {
        let form = if lane.log2() < 2 { Vex::new(1, 1, 0xd7) } else { Vex::new(lane.log2() - 2, 1, 0x50) };
        self.put(m, form, sized(self.size(lane)), [to.0, 0], Rm::Reg(mask), None);
        if lane == Lane::I16 { 2 } else { 1 }
    }

    fn clear_lowest(&self, m: &mut dyn Masm, [bits, _]: [Reg; 2], if_any: bool, label: Label) {
        m.buffer().vex(Vex::new(0, 2, 0xf3).wide(true), false, 1, bits.0, bits.into(), None);
        m.buffer().x64_jump(Some(cc::NOT_EQUAL ^ u8::from(!if_any)), label);
    }

    fn load_predicate(&self, m: &mut dyn Masm, to: u8, from: Mem) {
        m.buffer().vex(MOVE_MASK, false, to, 0, from.into(), None);
    }

    fn store_predicate(&self, m: &mut dyn Masm, to: Mem, from: u8) {
        m.buffer().vex(Vex { opcode: MOVE_MASK.opcode + 1, ..MOVE_MASK }, false, from, 0, to.into(), None);
    }

    fn set_predicate(&self, m: &mut dyn Masm, predicate: u8, count: Option<Reg>) {
        m.mov64(RAX, (u64::MAX >> (64 - self.lanes)) as i64);
        if let Some(count) = count {
            m.buffer().vex(Vex::new(0, 2, 0xf5).wide(true), false, RAX.0, count.0, RAX.into(), None);
        }
        m.buffer().vex(Vex::new(3, 1, 0x92).wide(true), false, predicate, 0, RAX.into(), None);
    }

    fn leave(&self, m: &mut dyn Masm) {
        // `vzeroupper`, without which the SSE code of C libraries runs slowly.
        m.buffer().put(&[0xc5, 0xf8, 0x77]);
    }
}
