//! Checks every vector encoding against LLVM's disassembler. `UPDATE_SNAPSHOTS=1` rewrites the listings.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Command, Stdio};

use super::*;
use crate::masm::Size;
use crate::vector::kernel::{Pieces, Place, Unary};

const LANES: [Lane; 6] = [Lane::I8, Lane::I16, Lane::I32, Lane::I64, Lane::F32, Lane::F64];

/// One line for each instruction; `None`, said loudly, without LLVM.
fn disassemble(target: &Target, bytes: &[u8]) -> Option<Vec<String>> {
    let options = match target.cpu {
        crate::target::Cpu::X64 => ["-triple=x86_64", "-output-asm-variant=1"],
        crate::target::Cpu::Aarch64 => ["-triple=aarch64", "-mattr=+sve2"],
    };
    let start = |name| {
        Command::new(name)
            .arg("-disassemble")
            .args(options)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    };
    let Ok(mut child) = start("llvm-mc-19").or_else(|_| start("llvm-mc")) else {
        assert!(std::env::var_os("CI").is_none(), "llvm-mc is needed");
        eprintln!("SKIPPED: the vector encodings, as llvm-mc is not installed");
        return None;
    };
    let text: String = bytes.iter().map(|byte| format!("{byte} ")).collect();
    child.stdin.take()?.write_all(text.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    let line = |line: &str| {
        line.split("  #").next().unwrap().split("//").next().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    Some(String::from_utf8(output.stdout).unwrap().lines().map(line).filter(|line| line != ".text").collect())
}

fn operations(isa: Isa, lane: Lane) -> Vec<Op> {
    use Binary::*;
    use Unary::*;
    let (place, pieces) = (Place { stream: 0, offset: 0 }, (isa.bytes / isa.piece_bytes()) as u8);
    let mut ops: Vec<_> = [Add, Sub, Mul, Div, Min, Max, Eq, Gt].map(Op::Binary).into();
    ops.extend([Op::Select, Op::Slide, Op::Unary(Abs)]);
    ops.extend(LANES.into_iter().filter(|&from| from != lane).map(Op::Convert));
    if lane.is_float() {
        ops.extend([Sqrt, Floor, Ceil, Rint, Truncate].map(Op::Unary).into_iter().chain([Op::Fma, Op::AddInOrder]));
        ops.extend([Ge, Unordered, Lesser, Greater].map(Op::Binary));
        return ops;
    }
    ops.extend([UnsignedMin, UnsignedMax, Shl, Shr, Sar, MulHigh, MulLow, UnsignedMulLow].map(Op::Binary));
    ops.extend(
        [Shl, Shr, Sar]
            .map(|op| Op::Shift(op, 3))
            .into_iter()
            .chain([BitCount, LeadingZeros, ReverseBytes].map(Op::Unary)),
    );
    let sizes = [Size::I8, Size::U8, Size::I16, Size::U16, Size::U32, Size::U64].into_iter();
    for size in sizes.filter(|size| size.log2() == lane.log2() || size.log2() < lane.log2() && lane != Lane::I64) {
        ops.extend([Op::Load(place, size), Op::Store(place, size.log2())]);
        ops.extend((lane.log2() >= 2).then_some(Op::Gather(place, size)));
    }
    ops.extend([SumBytes, ZipLow, ZipHigh].map(Op::Binary).into_iter().filter(|_| lane == Lane::I64));
    if lane == Lane::I32 {
        ops.extend([And, Or, Xor, AndNot, Shuffle, SumBytes, SumPairs].map(Op::Binary));
        ops.extend([Op::Exit, Op::LoadSplat(place, Size::U32)]);
        for pieces in [1, 2, 4, 8, 16].map(|bytes| Pieces { count: pieces, bytes, stride: 48 }) {
            ops.extend([Op::LoadPieces(place, pieces), Op::StorePieces(place, pieces)]);
        }
    }
    ops.dedup();
    ops
}

fn listing(target: Target) -> Option<String> {
    let (isa, m, mut names) = (Isa::all(&target, Machine::typical(&target))[0], &mut *target.assembler(), Vec::new());
    let (address, high) = (Mem::at(Reg(9), 2 * isa.bytes as i32), if isa.set == VectorSet::Avx2 { 13 } else { 29 });
    let mut case = |m: &mut dyn Masm, name: String| {
        m.spin_hint();
        names.push(name);
    };
    for lane in LANES {
        for op in operations(isa, lane).into_iter().filter(|&op| isa.supports(op, lane)) {
            let widest = if let Op::Convert(from) = op { from.bytes().max(lane.bytes()) } else { lane.bytes() };
            let (lanes, exit, is_mask) = (
                isa.bytes / widest,
                m.here(),
                matches!(op, Op::Binary(Binary::Eq | Binary::Gt | Binary::Ge | Binary::Unordered)),
            );
            let mut args = [2, high, 9].map(Source::Reg);
            if matches!(op, Op::Store(_, log2) if !isa.masks_stores(log2, lane)) {
                args[0] = Source::Unmasked;
            }
            isa.encoder(lanes)
                .instruction(m, &Instruction { op, lane, is_mask, to: 4, args: &args, address, lanes, exit });
            case(m, format!("{lane:?} {op:?}").replace("Place { stream: 0, offset: 0 }", "_"));
            let is_arithmetic = matches!(
                op,
                Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div) | Op::Fma | Op::Unary(Unary::Sqrt)
            );
            if lane.is_float() && is_arithmetic && !isa.has_predicates() {
                isa.encoder(1)
                    .instruction(m, &Instruction { op, lane, is_mask, to: 4, args: &args, address, lanes: 1, exit });
                case(m, format!("{lane:?} scalar {op:?}"));
            }
        }
        let encoder = isa.encoder(isa.bytes / lane.bytes());
        [Operand::Reg(Reg(9)), Operand::Mem(address)].into_iter().for_each(|from| encoder.splat(m, lane, high, from));
        case(m, format!("{lane:?} splat"));
        if lane.log2() >= 2 {
            encoder.reduce(m, Binary::Max, lane, 1, 2);
            case(m, format!("{lane:?} reduce"));
        }
        if !isa.has_predicates() {
            let lanes = isa.bytes / lane.bytes();
            [0, 1, lanes - 1].into_iter().for_each(|index| encoder.insert(m, lane, 4, index, lanes, address.into()));
            encoder.insert(m, lane, 4, 1, lanes, Reg(9).into());
            encoder.mask_bits(m, lane, Reg(9), high);
            let again = m.here();
            encoder.clear_lowest(m, [Reg(9), Reg(10)], true, again);
            case(m, format!("{lane:?} lanes"));
        }
    }
    let (encoder, args, exit) = (isa.encoder(isa.bytes / 4), &[2, 3].map(Source::Reg), m.here());
    for op in [Binary::And, Binary::AndNot, Binary::Or].map(Op::Binary) {
        encoder
            .instruction(m, &Instruction { op, lane: Lane::I32, is_mask: true, to: 4, args, address, lanes: 0, exit });
    }
    if isa.has_predicates() {
        encoder.set_predicate(m, ALL, None);
        encoder.set_predicate(m, TAIL, Some(Reg(9)));
        encoder.store_predicate(m, address, 3);
        encoder.load_predicate(m, 3, address);
    }
    case(m, "masks".into());
    (0..isa.bytes).step_by(8).for_each(|byte| encoder.element(m, 4, high, byte));
    case(m, "elements".into());
    encoder.load(m, high, Source::Mem(address));
    encoder.store(m, address, high);
    encoder.leave(m);
    case(m, "whole registers".into());

    let code = m.finish();
    assert!(!code.listing(target.cpu).contains(".byte"), "{}", code.listing(target.cpu));
    let lines = disassemble(&target, code.instructions())?;
    let mut text = String::new();
    for (name, lines) in names.iter().zip(lines.split(|line| line == "pause" || line == "yield")) {
        let lines = lines.iter().map(|line| line.split("[rip").next().unwrap().trim_end()).collect::<Vec<_>>();
        writeln!(text, "{name}: {}", lines.join("; ")).unwrap();
    }
    Some(text)
}

#[test]
fn llvm_reads_each_encoding_as_meant() {
    for (name, target) in [
        ("avx2", Target::AVX2),
        ("avx512", Target::AVX512),
        ("neon", Target::NEON),
        ("sve", Target::sve(32)),
        ("sve2", Target { vectors: VectorSet::Sve2, ..Target::sve(16) }),
    ] {
        let (Some(text), path) =
            (listing(target), format!("{}/tests/encodings/{name}.txt", env!("CARGO_MANIFEST_DIR")))
        else {
            return;
        };
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        let expected = std::fs::read_to_string(&path).unwrap();
        text.lines().zip(expected.lines()).for_each(|(found, expected)| assert_eq!(found, expected, "{name}"));
        assert_eq!(text.len(), expected.len(), "{name}");
    }
}
