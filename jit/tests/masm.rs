//! Runs single operations with random registers, operand forms and values, and checks every register afterwards.

mod machine;

use machine::{Pages, Random};
use vela_jit::masm::Precision::{Double, Single};
use vela_jit::masm::Width::{W32, W64};
use vela_jit::masm::*;
use vela_jit::target::Target;

const CASES: usize = 3000;

#[derive(Clone, PartialEq, Debug, Default)]
#[repr(C)]
struct State {
    integers: [i64; 32],
    floats: [u64; 32],
    memory: i64,
}

/// One operation: the state before it, and the state that it should leave.
struct Case<'a> {
    m: &'a mut dyn Masm,
    random: &'a mut Random,
    before: State,
    /// Few, so that operands often coincide.
    registers: [Reg; 4],
    floats: [FReg; 4],
    address: Mem,
}

enum Outcome {
    Integer(Reg, i64),
    Float(FReg, Precision, f64),
    Memory(i64),
    Both(Reg, i64, i64),
}

fn zero_extend(width: Width, value: i64) -> i64 {
    if width == W32 { value as u32 as i64 } else { value }
}

fn to_bits(precision: Precision, value: f64) -> u64 {
    if precision == Single { (value as f32).to_bits().into() } else { value.to_bits() }
}

fn from_bits(precision: Precision, bits: u64) -> f64 {
    if precision == Single { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

fn extended(size: Size, value: i64) -> i64 {
    match size {
        Size::I8 => value as i8 as u32 as i64,
        Size::I16 => value as i16 as u32 as i64,
        Size::I32 => value as i32 as i64,
        _ => value & (u64::MAX >> (64 - (8 << size.log2()))) as i64,
    }
}

fn merged(size: Size, old: i64, new: i64) -> i64 {
    old ^ (old ^ new) & (u64::MAX >> (64 - (8 << size.log2()))) as i64
}

impl Case<'_> {
    fn width(&mut self) -> Width {
        self.random.pick(&[W32, W64])
    }

    fn size(&mut self) -> Size {
        self.random.pick(&[Size::I8, Size::U8, Size::I16, Size::U16, Size::I32, Size::U32, Size::U64])
    }

    /// Any register, those of the address too.
    fn result(&mut self) -> Reg {
        self.random.pick(&self.registers)
    }

    fn register(&mut self) -> (Reg, i64) {
        let register = self.result();
        (register, self.before.integers[usize::from(register.0)])
    }

    fn operand(&mut self) -> (Operand, i64) {
        let (constant, (register, value)) = (self.random.integer(), self.register());
        self.random.pick(&[
            (constant.into(), constant),
            (register.into(), value),
            (self.address.into(), self.before.memory),
        ])
    }

    fn float(&mut self, precision: Precision) -> (FReg, f64) {
        let register = self.random.pick(&self.floats);
        (register, from_bits(precision, self.before.floats[usize::from(register.0)]))
    }

    fn float_operand(&mut self, precision: Precision) -> (FOperand, f64) {
        let (bits, (register, value)) = (to_bits(precision, self.random.float()), self.float(precision));
        let memory = (self.address.into(), from_bits(precision, self.before.memory as u64));
        self.random.pick(&[(FOperand::Bits(bits), from_bits(precision, bits)), (register.into(), value), memory])
    }

    fn test(&mut self, precision: Precision) -> (Test, bool) {
        let (width, (a, x), (b, y)) = (self.width(), self.operand(), self.operand());
        let (x, y, (f, p), (g, q)) =
            (width.wrap(x), width.wrap(y), self.float(precision), self.float_operand(precision));
        let int = |cond, holds| (Test::Int(cond, width, a, b), holds);
        let float = |cond, holds| (Test::Float(cond, precision, f, g), holds);
        let (test, holds) = self.random.pick(&[
            int(Cond::Eq, x == y),
            int(Cond::Lt, x < y),
            int(Cond::Gt, x > y),
            int(Cond::Below, (x as u64) < y as u64),
            int(Cond::Above, x as u64 > y as u64),
            (Test::NoBits(width, a, b), x & y == 0),
            float(FCond::Eq, p == q),
            float(FCond::Lt, p < q),
            float(FCond::Le, p <= q),
            float(FCond::Gt, p > q),
            float(FCond::Ge, p >= q),
        ]);
        self.random.pick(&[(test, holds), (test.negated(), !holds)])
    }

    /// Sets `to` to whether `emit` branches, over a distance that may need a long branch.
    fn branches(&mut self, to: Reg, emit: impl FnOnce(&mut dyn Masm, Label)) {
        let (taken, done) = (self.m.label(), self.m.label());
        emit(self.m, taken);
        self.m.mov32(to, 0);
        self.m.jump(done);
        (0..self.random.pick(&[0, 0, 0, 60, 64, 9000])).for_each(|_| self.m.trap());
        self.m.bind(taken);
        self.m.mov32(to, 1);
        self.m.bind(done);
    }
}

fn check(seed: u64, operation: impl Fn(&mut Case, Precision) -> Outcome) {
    let (mut pages, random, mut state) = (Pages::new(), &mut Random(seed), State::default());
    for number in 0..CASES {
        let target = Target { lse: number % 2 == 0 && machine::host().lse, ..machine::host() };
        let (m, registers, precision) = (&mut *target.assembler(), target.registers(), random.pick(&[Single, Double]));
        let all: Vec<_> = registers.allocatable.to_vec();
        let first = random.below(all.len());
        let chosen = [0, 1, 2, 5].map(|i| all[(first + i) % all.len()]);
        state.integers = std::array::from_fn(|_| random.integer());
        state.floats = std::array::from_fn(|_| to_bits(precision, random.float()));
        state.memory = if number % 3 == 0 { to_bits(precision, random.float()) as i64 } else { random.integer() };
        let offset = random.pick(&[0, 8, -8, 3, 127, 128, -256, -257, 4096, 32760, -70000, 1 << 24]);
        let address =
            random.pick(&[Mem::at(chosen[0], offset), Mem::indexed(chosen[0], chosen[1], number as u8 & 3, offset)]);
        let scaled = address.index.map_or(0, |index| state.integers[usize::from(index.0)] << address.scale);
        state.integers[usize::from(chosen[0].0)] =
            (&raw mut state.memory as i64 - i64::from(offset)).wrapping_sub(scaled);

        let integer = |register: Reg| Mem::at(registers.thread, 8 * i32::from(register.0));
        let float = |register: FReg| Mem::at(registers.thread, 256 + 8 * i32::from(register.0));
        let preserved = || {
            registers.c_preserved.iter().chain([&registers.thread]).zip((1..).map(|i| Mem::at(registers.fp, -8 * i)))
        };
        let floats = registers
            .float_allocatable
            .iter()
            .filter(|register| target.cpu == vela_jit::target::Cpu::X64 || !(8..16).contains(&register.0));
        let floats: Vec<_> = floats.copied().collect();
        m.enter(96);
        preserved().for_each(|(&register, slot)| m.store64(slot, register));
        m.mov64(registers.thread, registers.c_arguments[0]);
        all.iter().for_each(|&register| m.mov64(register, integer(register)));
        floats.iter().for_each(|&register| m.fmov(Double, register, float(register).into()));
        let few = [(); 4].map(|()| random.pick(&floats));
        let outcome = operation(
            &mut Case { m, random, before: state.clone(), registers: chosen, floats: few, address },
            precision,
        );
        all.iter().for_each(|&register| m.store64(integer(register), register));
        floats.iter().for_each(|&register| m.fstore(Double, float(register), register));
        preserved().for_each(|(&register, slot)| m.mov64(register, slot));
        m.leave();
        m.ret();

        let (code, mut expected) = (m.finish(), state.clone());
        // SAFETY: the code restores what C needs, and reaches only `state`.
        unsafe { pages.run(&code, &mut state) };
        match outcome {
            Outcome::Integer(to, value) => expected.integers[usize::from(to.0)] = value,
            Outcome::Memory(value) => expected.memory = value,
            Outcome::Both(to, value, memory) => {
                (expected.integers[usize::from(to.0)], expected.memory) = (value, memory)
            }
            Outcome::Float(to, precision, value) => {
                let bits = state.floats[usize::from(to.0)];
                let (found, value) = (from_bits(precision, bits), from_bits(precision, to_bits(precision, value)));
                assert!(
                    found.to_bits() == value.to_bits() || found.is_nan() && value.is_nan(),
                    "case {number}: {found}, not {value}"
                );
                expected.floats[usize::from(to.0)] = bits;
            }
        }
        assert_eq!(state, expected, "case {number}");
    }
}

#[test]
fn integer_operations_give_javas_results() {
    use Binary::*;
    check(1, |case, _| {
        let (width, to, (a, x), (b, y)) = (case.width(), case.result(), case.register(), case.operand());
        let (x, y, bits) = (width.wrap(x), width.wrap(y), width.bits());
        let (u, v, count) = (zero_extend(width, x) as u64, zero_extend(width, y) as u64, y as u32 % bits);
        let rotated = |count: u32| (u >> count | u.checked_shl(bits - count).unwrap_or(0)) as i64;
        let mut choices = vec![
            (Add, x.wrapping_add(y)),
            (Sub, x.wrapping_sub(y)),
            (Mul, x.wrapping_mul(y)),
            (And, x & y),
            (Or, x | y),
            (Xor, x ^ y),
            (AndNot, x & !y),
            (Shl, x << count),
            (Shr, (u >> count) as i64),
            (Sar, x >> count),
            (RotateLeft, rotated((bits - count) % bits)),
            (RotateRight, rotated(count)),
            (MulHigh, ((i128::from(x) * i128::from(y)) >> bits) as i64),
            (UnsignedMulHigh, ((u128::from(u) * u128::from(v)) >> bits) as i64),
            (Min, x.min(y)),
            (Max, x.max(y)),
            (Compare, zero_extend(W32, x.cmp(&y) as i64)),
            (UnsignedCompare, zero_extend(W32, u.cmp(&v) as i64)),
        ];
        if y != 0 {
            choices.extend([(Div, x.wrapping_div(y)), (Rem, x.wrapping_rem(y))]);
            choices.extend([(UnsignedDiv, (u / v) as i64), (UnsignedRem, (u % v) as i64)]);
        }
        let (op, value) = case.random.pick(&choices);
        case.m.binary(op, width, to, a, b);
        Outcome::Integer(to, zero_extend(width, value))
    });
}

#[test]
fn operations_of_one_input_and_shifted_sums() {
    use Unary::*;
    check(2, |case, _| {
        let (width, to, (a, x), (b, y)) = (case.width(), case.result(), case.register(), case.register());
        let (u, unused, shift) = (zero_extend(width, x), 64 - width.bits(), case.random.below(8) as u8);
        let (op, mut value) = case.random.pick(&[
            (Neg, x.wrapping_neg()),
            (Not, !x),
            (Abs, width.wrap(x).wrapping_abs()),
            (LeadingZeros, (u.leading_zeros() - unused).into()),
            (TrailingZeros, u.trailing_zeros().min(width.bits()).into()),
            (BitCount, u.count_ones().into()),
            (ReverseBytes, u.swap_bytes() >> unused),
        ]);
        match case.random.below(4) {
            0 => {
                let (op, sum) = case
                    .random
                    .pick(&[(Binary::Add, x.wrapping_add(y << shift)), (Binary::Sub, x.wrapping_sub(y << shift))]);
                case.m.shifted(op, width, to, a, b, shift);
                value = sum;
            }
            _ => case.m.unary(op, width, to, a),
        }
        Outcome::Integer(to, zero_extend(width, value))
    });
}

#[test]
fn overflow_is_seen() {
    check(3, |case, _| {
        let (width, to, (a, x), (b, y)) = (case.width(), case.result(), case.register(), case.operand());
        let (x, y) = (i128::from(width.wrap(x)), i128::from(width.wrap(y)));
        let (op, exact) = case.random.pick(&[(Binary::Add, x + y), (Binary::Sub, x - y), (Binary::Mul, x * y)]);
        case.branches(to, |m, overflow| m.checked(op, width, to, a, b, overflow));
        Outcome::Integer(to, (i128::from(width.wrap(exact as i64)) != exact).into())
    });
}

#[test]
fn tests_branch_set_and_select() {
    check(4, |case, precision| {
        let ((test, holds), to, width) = (case.test(precision), case.result(), case.width());
        match case.random.below(4) {
            0 => case.branches(to, |m, label| m.branch(test, label)),
            1 => case.m.set(test, to),
            2 => {
                let ((a, x), (b, y)) = (case.operand(), case.operand());
                case.m.select(test, width, to, a, b);
                return Outcome::Integer(to, zero_extend(width, if holds { x } else { y }));
            }
            _ => {
                let [(to, _), (a, x), (b, y)] = [(); 3].map(|()| case.float(precision));
                case.m.fselect(test, precision, to, a, b);
                return Outcome::Float(to, precision, if holds { x } else { y });
            }
        }
        Outcome::Integer(to, holds.into())
    });
}

#[test]
fn memory_operations_touch_only_their_size() {
    check(5, |case, _| {
        let (size, to, address, old) = (case.size(), case.result(), case.address, case.before.memory);
        let (order, (operand, y), (register, x)) =
            (case.random.pick(&[Order::Plain, Order::Ordered, Order::Volatile]), case.operand(), case.register());
        let swapped = merged(size, 0, old) == merged(size, 0, y);
        let after_swap = if swapped { merged(size, old, x) } else { old };
        match case.random.below(7) {
            0 => case.m.load(size, order, to, address),
            1 => {
                case.m.store(size, order, address, operand);
                return Outcome::Memory(merged(size, old, y));
            }
            2 => {
                let (width, (op, new)) =
                    (case.width(), case.random.pick(&[(Binary::Sub, old.wrapping_sub(y)), (Binary::Xor, old ^ y)]));
                case.m.update(op, width, address, operand);
                return Outcome::Memory(merged(width.size(), old, new));
            }
            3 => {
                case.m.compare_and_exchange(size, to, address, operand, register);
                return Outcome::Both(to, extended(size, old), after_swap);
            }
            4 => {
                case.branches(to, |m, failed| m.compare_and_swap(size, address, operand, register, failed));
                return Outcome::Both(to, (!swapped).into(), after_swap);
            }
            5 => {
                let (op, new) = case.random.pick(&[(Atomic::Swap, x), (Atomic::Add, old.wrapping_add(x))]);
                case.m.atomic(op, size, to, address, register);
                return Outcome::Both(to, extended(size, old), merged(size, old, new));
            }
            _ => {
                case.m.extend(size, to, register);
                return Outcome::Integer(to, extended(size, x));
            }
        }
        Outcome::Integer(to, extended(size, old))
    });
}

#[test]
fn floating_point_gives_javas_results() {
    check(6, |case, precision| {
        let ([(to, _), (a, x), (c, z)], (b, y)) =
            ([(); 3].map(|()| case.float(precision)), case.float_operand(precision));
        let (width, (integer, n), unordered) = (case.width(), case.register(), case.random.pick(&[-1, 1]));
        let extreme = |least: bool| {
            if x.is_nan() || y.is_nan() {
                f64::NAN
            } else if x.total_cmp(&y).is_lt() == least {
                x
            } else {
                y
            }
        };
        let value = match case.random.below(7) {
            0 | 1 => {
                use FBinary::*;
                let choices = [
                    (Add, x + y),
                    (Sub, x - y),
                    (Mul, x * y),
                    (Div, x / y),
                    (Min, extreme(true)),
                    (Max, extreme(false)),
                ];
                let (op, value) = case.random.pick(&choices);
                case.m.fbinary(op, precision, to, a, b);
                value
            }
            2 => {
                use FUnary::*;
                let choices = [
                    (Neg, -x),
                    (Abs, x.abs()),
                    (Sqrt, x.sqrt()),
                    (Floor, x.floor()),
                    (Ceil, x.ceil()),
                    (Rint, x.round_ties_even()),
                    (Convert, x),
                ];
                let (op, value) = case.random.pick(&choices);
                case.m.funary(op, precision, to, a);
                return Outcome::Float(
                    to,
                    if (op == Convert) == (precision == Single) { Double } else { Single },
                    value,
                );
            }
            3 => {
                let (b, y) = case.float(precision);
                case.m.fma(precision, to, a, b, c);
                if precision == Single { (x as f32).mul_add(y as f32, z as f32).into() } else { x.mul_add(y, z) }
            }
            4 => {
                case.m.int_to_float(precision, to, width, integer);
                if precision == Single { (width.wrap(n) as f32).into() } else { width.wrap(n) as f64 }
            }
            5 => {
                case.m.float_to_int(width, integer, precision, a);
                return Outcome::Integer(
                    integer,
                    if width == W32 { zero_extend(W32, (x as i32).into()) } else { x as i64 },
                );
            }
            _ => {
                case.m.fcompare(precision, integer, a, c, unordered);
                return Outcome::Integer(
                    integer,
                    zero_extend(W32, x.partial_cmp(&z).map_or(unordered.into(), |order| order as i64)),
                );
            }
        };
        Outcome::Float(to, precision, value)
    });
}

#[test]
fn a_jump_table_reaches_each_label() {
    check(7, |case, _| {
        let (to, chosen) = (case.result(), case.random.below(5) as i64);
        let (labels, done) = ([(); 5].map(|()| case.m.label()), case.m.label());
        case.m.mov64(to, chosen);
        case.m.jump_table(to, &labels);
        for (value, label) in (10..).zip(labels) {
            case.m.align(16);
            case.m.bind(label);
            case.m.mov32(to, value);
            case.m.jump(done);
        }
        case.m.bind(done);
        Outcome::Integer(to, 10 + chosen)
    });
}
