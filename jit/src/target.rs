//! The machine that code is generated for: its features, registers and calling conventions.
//!
//! A [`Target`] is plain data, so code for either CPU can be generated and tested on any host.

use smallvec::SmallVec;

use crate::masm::{FReg, Masm, Reg, aarch64::Aarch64, x64::X64};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Cpu {
    X64,
    Aarch64,
}

/// The instructions that vector loops use.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum VectorSet {
    Avx2,
    /// With the BW, CD, DQ and VL extensions.
    Avx512,
    Neon,
    Sve,
    Sve2,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Target {
    pub cpu: Cpu,
    pub vectors: VectorSet,
    /// The size of a vector, or 0 for no vector loops. Under SVE it is the length that every thread has.
    pub vector_bytes: u32,
    /// Whether AArch64 has the atomic instructions of Armv8.1.
    pub lse: bool,
}

/// The fixed roles of registers. None of `sp`, `fp`, `thread` and the scratch registers is allocatable.
pub struct Registers {
    pub sp: Reg,
    pub fp: Reg,
    pub thread: Reg,
    /// Any [`Masm`] operation may overwrite these two, so they are not valid operands.
    pub scratch: Reg,
    pub float_scratch: FReg,
    /// Holds the callee's `MethodId`, zero-extended, at a Java call. It carries no argument.
    pub method: Reg,
    pub result: Reg,
    pub float_result: FReg,
    /// In order of preference.
    pub allocatable: &'static [Reg],
    pub float_allocatable: &'static [FReg],
    /// The first three are also the second to fourth of `c_arguments`, and carry the arguments of runtime calls.
    pub arguments: &'static [Reg],
    /// For both Java and C.
    pub float_arguments: &'static [FReg],
    pub c_arguments: &'static [Reg],
    /// The allocatable registers that C functions preserve.
    pub c_preserved: &'static [Reg],
}

impl Registers {
    /// Registers that hold nothing at a method's entry, and that carry no C argument.
    pub fn spare(&self) -> [Reg; 5] {
        [10, 11, 12, 13, 14].map(Reg)
    }
}

macro_rules! list {
    ($class:ident: $($number:literal)*) => { &[$($class($number)),*] };
}

/// The scratch register is `rax`, which division and compare-and-swap need, so no operation has fixed operands.
const X64_REGISTERS: Registers = Registers {
    sp: Reg(4),
    fp: Reg(5),
    thread: Reg(15),
    scratch: Reg(0),
    float_scratch: FReg(15),
    method: Reg(3),
    result: Reg(6),
    float_result: FReg(0),
    allocatable: list![Reg: 6 1 7 3 8 9 10 11 14 13 12 2],
    float_allocatable: list![FReg: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14],
    arguments: list![Reg: 6 2 1 8 9 7],
    float_arguments: list![FReg: 0 1 2 3 4 5 6 7],
    c_arguments: list![Reg: 7 6 2 1 8 9],
    c_preserved: list![Reg: 3 12 13 14],
};

/// `x17` is a second scratch register. `Reg(31)` is always `sp`, never the zero register.
const AARCH64_REGISTERS: Registers = Registers {
    sp: Reg(31),
    fp: Reg(29),
    thread: Reg(28),
    scratch: Reg(16),
    float_scratch: FReg(31),
    method: Reg(19),
    result: Reg(1),
    float_result: FReg(0),
    allocatable: list![Reg: 1 2 3 4 5 6 7 0 8 9 10 11 12 13 14 15 18 19 20 21 22 23 24 25 26 27],
    float_allocatable: list![FReg: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30],
    arguments: list![Reg: 1 2 3 4 5 6 7 0],
    float_arguments: list![FReg: 0 1 2 3 4 5 6 7],
    c_arguments: list![Reg: 0 1 2 3 4 5 6 7],
    c_preserved: list![Reg: 19 20 21 22 23 24 25 26 27],
};

/// Where an argument is passed.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Location {
    Integer(Reg),
    Float(FReg),
    /// The index of an 8-byte word, upward from the caller's `sp`.
    Stack(u32),
}

/// The places of a call's arguments.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    pub locations: SmallVec<[Location; 8]>,
    pub stack_words: u32,
}

impl Arguments {
    /// The outgoing area, which keeps `sp` aligned.
    pub fn stack_bytes(&self) -> u32 {
        (self.stack_words * 8).next_multiple_of(16)
    }
}

impl Target {
    pub const AVX2: Target = Target { cpu: Cpu::X64, vectors: VectorSet::Avx2, vector_bytes: 32, lse: false };
    pub const AVX512: Target = Target { vectors: VectorSet::Avx512, vector_bytes: 64, ..Target::AVX2 };
    pub const NEON: Target = Target { cpu: Cpu::Aarch64, vectors: VectorSet::Neon, vector_bytes: 16, lse: true };

    /// AArch64 with SVE vectors of `bytes`.
    pub const fn sve(bytes: u32) -> Target {
        Target { vectors: VectorSet::Sve, vector_bytes: bytes, ..Target::NEON }
    }

    /// This machine, or the name of a feature that it lacks. If the result [`has_sve`](Self::has_sve), the caller
    /// must pin the length and set `vector_bytes` to it, or else fall back to [`VectorSet::Neon`].
    #[cfg(target_arch = "x86_64")]
    pub fn host() -> Result<Target, &'static str> {
        use std::arch::is_x86_feature_detected as has;
        let needed = [
            ("AVX2", has!("avx2")),
            ("BMI1", has!("bmi1")),
            ("BMI2", has!("bmi2")),
            ("FMA", has!("fma")),
            ("F16C", has!("f16c")),
            ("LZCNT", has!("lzcnt")),
            ("POPCNT", has!("popcnt")),
        ];
        if let Some((name, _)) = needed.iter().find(|(_, present)| !present) {
            return Err(name);
        }
        let wide = has!("avx512f") && has!("avx512bw") && has!("avx512cd") && has!("avx512dq") && has!("avx512vl");
        Ok(if wide { Target::AVX512 } else { Target::AVX2 })
    }

    /// This machine, or the name of a feature that it lacks. If the result [`has_sve`](Self::has_sve), the caller
    /// must pin the length and set `vector_bytes` to it, or else fall back to [`VectorSet::Neon`].
    #[cfg(target_arch = "aarch64")]
    pub fn host() -> Result<Target, &'static str> {
        // The standard library reads the kernel's hardware capabilities, which alone show that SVE may be used.
        use std::arch::is_aarch64_feature_detected as has;
        let vectors = match (has!("sve"), has!("sve2")) {
            (true, true) => VectorSet::Sve2,
            (true, false) => VectorSet::Sve,
            (false, _) => VectorSet::Neon,
        };
        Ok(Target { vectors, lse: has!("lse"), ..Target::NEON })
    }

    pub fn has_sve(&self) -> bool {
        matches!(self.vectors, VectorSet::Sve | VectorSet::Sve2)
    }

    pub fn registers(&self) -> &'static Registers {
        match self.cpu {
            Cpu::X64 => &X64_REGISTERS,
            Cpu::Aarch64 => &AARCH64_REGISTERS,
        }
    }

    /// An empty assembler for this machine.
    pub fn assembler(&self) -> Box<dyn Masm> {
        match self.cpu {
            Cpu::X64 => Box::new(X64::new(*self)),
            Cpu::Aarch64 => Box::new(Aarch64::new(*self)),
        }
    }

    /// The Java convention. Each item says whether an argument, the receiver first, is a `float` or `double`.
    pub fn java_arguments(&self, is_float: impl IntoIterator<Item = bool>) -> Arguments {
        self.assign(self.registers().arguments, is_float)
    }

    /// The C convention, for scalar arguments.
    pub fn c_arguments(&self, is_float: impl IntoIterator<Item = bool>) -> Arguments {
        self.assign(self.registers().c_arguments, is_float)
    }

    fn assign(&self, integers: &[Reg], is_float: impl IntoIterator<Item = bool>) -> Arguments {
        let (mut integers, mut floats) = (integers.iter(), self.registers().float_arguments.iter());
        let mut arguments = Arguments::default();
        for float in is_float {
            let register = match float {
                true => floats.next().copied().map(Location::Float),
                false => integers.next().copied().map(Location::Integer),
            };
            arguments.locations.push(register.unwrap_or(Location::Stack(arguments.stack_words)));
            arguments.stack_words += u32::from(register.is_none());
        }
        arguments
    }
}
