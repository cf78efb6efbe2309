//! Models of processors: how many instructions start in a cycle, on which pipes, and how long their results take.
//!
//! Every choice between ways of computing the same thing asks one of these. A model changes speed, never results.

mod tables;
mod usage;

pub use self::tables::MACHINES;
pub use self::usage::{Cost, Usage};
use crate::target::{Cpu, Target, VectorSet};

/// A set of execution pipes.
pub type Pipes = u16;

/// The kinds of instruction that a model tells apart.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Work {
    /// These four are on general registers.
    Integer,
    Shift,
    /// `a + (b << n)`, up to [`Machine::quick_shift`].
    ShiftedAdd,
    Multiply,
    VectorInteger,
    VectorShift,
    VectorMultiply,
    VectorMultiplyLong,
    Shuffle,
    Select,
    /// Into a predicate register, and logic on those.
    Compare,
    Predicate,
    /// Between a vector or predicate register and a general one, or the flags.
    Transfer,
    FloatAdd,
    FloatMultiply,
    Fma,
    Convert,
    Divide,
    Sqrt,
    Load,
    Store,
    /// Under a mask that is a vector.
    MaskedStore,
    /// One lane of it.
    Gather,
}

/// An instruction keeps one of `pipes` for `busy` cycles, and one of `also` for a cycle.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Timing {
    pub pipes: Pipes,
    pub also: Pipes,
    pub busy: u32,
    pub latency: u32,
}

impl Timing {
    /// The cycles from one such instruction to the next, if they are independent.
    pub fn interval(self) -> f32 {
        self.busy as f32 / self.pipes.count_ones() as f32
    }
}

#[derive(Debug)]
pub struct Machine {
    /// As LLVM spells it.
    pub name: &'static str,
    pub target: Target,
    /// The instructions that it starts in a cycle, and the vector instructions that may wait for their operands.
    pub width: u32,
    pub window: u32,
    /// A longer vector passes through a pipe in parts.
    pub pipe_bytes: u32,
    /// The longest shift that an addition takes in at the cost of [`Work::ShiftedAdd`].
    pub quick_shift: u32,
    /// The cycles lost to a branch that was predicted wrongly.
    pub misprediction: u32,
    timings: fn(Work) -> Timing,
}

impl Machine {
    pub fn named(name: &str) -> Option<&'static Machine> {
        MACHINES.iter().copied().find(|machine| machine.name == name)
    }

    /// The most usual processor with the features of `target`.
    pub fn typical(target: &Target) -> &'static Machine {
        match (target.vectors, target.vector_bytes) {
            (VectorSet::Avx2, _) => &tables::SKYLAKE,
            (VectorSet::Avx512, _) => &tables::SAPPHIRE_RAPIDS,
            (VectorSet::Neon, _) => &tables::NEOVERSE_N1,
            (_, ..=16) => &tables::NEOVERSE_V2,
            (_, 32) => &tables::NEOVERSE_V1,
            _ => &tables::A64FX,
        }
    }

    /// The model nearest to this machine, which runs code for `target`.
    #[cfg(target_arch = "x86_64")]
    pub fn host(target: &Target) -> &'static Machine {
        use std::arch::is_x86_feature_detected as has;
        // Only AMD has SSE4a.
        match (has!("sse4a"), has!("avx512f"), has!("avx512vp2intersect")) {
            (true, true, true) => &tables::ZEN5,
            (true, true, false) => &tables::ZEN4,
            (true, false, _) => &tables::ZEN3,
            (false, true, _) => &tables::SAPPHIRE_RAPIDS,
            (false, false, _) => Machine::typical(target),
        }
    }

    /// The model nearest to this machine, which runs code for `target`.
    #[cfg(target_arch = "aarch64")]
    pub fn host(target: &Target) -> &'static Machine {
        let id = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
        let id = id.ok().and_then(|text| u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok());
        // The implementer, and the part number.
        match id.map(|id| (id >> 24 & 0xff, id >> 4 & 0xfff)) {
            Some((0x41, 0xd40)) => &tables::NEOVERSE_V1,
            Some((0x41 | 0x6d, 0xd49 | 0xd8e)) => &tables::NEOVERSE_N2,
            Some((0x41, 0xd4f | 0xd84)) => &tables::NEOVERSE_V2,
            _ => Machine::typical(target),
        }
    }

    pub fn timing(&self, work: Work) -> Timing {
        (self.timings)(work)
    }

    /// Whether a subtraction takes in a shift as an addition does.
    pub fn has_shifted_subtraction(&self) -> bool {
        self.target.cpu == Cpu::Aarch64
    }
}
