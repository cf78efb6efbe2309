//! The figures of each processor, rounded from its maker's optimization guide. Divisions and roots are of doubles.

use super::Work::{self, *};
use super::{Machine, Pipes, Timing};
use crate::target::{Target, VectorSet};

pub const MACHINES: [&Machine; 10] =
    [&ZEN3, &ZEN4, &ZEN5, &SKYLAKE, &SAPPHIRE_RAPIDS, &NEOVERSE_N1, &NEOVERSE_N2, &NEOVERSE_V1, &NEOVERSE_V2, &A64FX];

/// Vector pipes, memory pipes, dividers, a pipe for predicates, and integer pipes.
const V0: Pipes = 1;
const V1: Pipes = 1 << 1;
const V2: Pipes = 1 << 2;
const V3: Pipes = 1 << 3;
const V01: Pipes = V0 | V1;
const V0123: Pipes = V01 | V2 | V3;
const M01: Pipes = 0b11 << 4;
const M012: Pipes = 0b111 << 4;
const STORE: Pipes = 1 << 7;
const DIVIDER: Pipes = 1 << 8;
const DIVIDERS: Pipes = 0b11 << 8;
const PREDICATES: Pipes = 1 << 10;
const I0: Pipes = 1 << 11;
const I01: Pipes = 0b11 << 11;
const I012: Pipes = 0b111 << 11;
const I0123: Pipes = 0b1111 << 11;

const fn on(pipes: Pipes, latency: u32) -> Timing {
    Timing { pipes, also: 0, busy: 1, latency }
}

impl Timing {
    const fn busy(self, busy: u32) -> Timing {
        Timing { busy, ..self }
    }

    const fn and(self, also: Pipes) -> Timing {
        Timing { also, ..self }
    }
}

pub static ZEN3: Machine = Machine {
    name: "znver3",
    target: Target::AVX2,
    width: 6,
    window: 64,
    pipe_bytes: 32,
    quick_shift: 3,
    misprediction: 14,
    timings: zen3,
};

fn zen3(work: Work) -> Timing {
    match work {
        Integer => on(I0123, 1),
        Shift => on(I01, 1),
        ShiftedAdd => on(I0123, 2),
        Multiply => on(I0, 3),
        VectorInteger => on(V0123, 1),
        VectorShift | Shuffle => on(V1 | V2, 1),
        VectorMultiply | VectorMultiplyLong => on(V0 | V3, 3),
        Select => on(V01, 1),
        Compare => on(V01, 3),
        Predicate => on(V2 | V3, 1),
        Transfer => on(STORE, 4),
        FloatAdd | Convert => on(V2 | V3, 3),
        FloatMultiply => on(V01, 3),
        Fma => on(V01, 4),
        Divide => on(DIVIDER, 13).busy(5).and(V1),
        Sqrt => on(DIVIDER, 20).busy(8).and(V1),
        Load => on(M01, 8),
        Store => on(STORE, 1),
        MaskedStore => on(STORE, 18).busy(12),
        Gather => on(STORE, 26).busy(2),
    }
}

pub static ZEN4: Machine = Machine { name: "znver4", target: Target::AVX512, ..ZEN3 };

pub static ZEN5: Machine = Machine { name: "znver5", width: 8, window: 114, pipe_bytes: 64, timings: zen5, ..ZEN4 };

fn zen5(work: Work) -> Timing {
    match work {
        ShiftedAdd => on(I0123, 1),
        Multiply => on(I012, 3),
        VectorInteger | VectorShift | Shuffle | Select | FloatAdd => Timing { latency: 2, ..zen3(work) },
        _ => zen3(work),
    }
}

pub static SKYLAKE: Machine = Machine { name: "skylake", width: 4, window: 58, timings: skylake, ..ZEN3 };

fn skylake(work: Work) -> Timing {
    match work {
        Integer => on(I0123, 1),
        Shift | ShiftedAdd => on(I01, 1),
        Multiply => on(I0, 3),
        VectorInteger => on(V01 | V2, 1),
        VectorShift => on(V01, 1),
        VectorMultiply => on(V01, 10).busy(2),
        VectorMultiplyLong => on(V01, 15).busy(3),
        Shuffle => on(V2, 1),
        Select => on(V01 | V2, 2).busy(2),
        Compare => on(V2, 3),
        Predicate => on(V0, 1),
        Transfer => on(V0, 3),
        FloatAdd | FloatMultiply | Fma | Convert => on(V01, 4),
        Divide => on(DIVIDER, 14).busy(8).and(V0),
        Sqrt => on(DIVIDER, 18).busy(12).and(V0),
        Load => on(M01, 7),
        Store => on(STORE, 1),
        MaskedStore => on(STORE, 6).and(V0),
        Gather => on(M01, 22).busy(2),
    }
}

pub static SAPPHIRE_RAPIDS: Machine = Machine {
    name: "sapphirerapids",
    target: Target::AVX512,
    width: 6,
    window: 97,
    pipe_bytes: 64,
    timings: sapphire_rapids,
    ..SKYLAKE
};

fn sapphire_rapids(work: Work) -> Timing {
    match work {
        ShiftedAdd => on(I0123, 2),
        Divide => skylake(work).busy(16),
        Sqrt => skylake(work).busy(18),
        _ => skylake(work),
    }
}

pub static NEOVERSE_N1: Machine = Machine {
    name: "neoverse-n1",
    target: Target::NEON,
    width: 4,
    window: 32,
    pipe_bytes: 16,
    quick_shift: 4,
    misprediction: 11,
    timings: neoverse_n1,
};

fn neoverse_n1(work: Work) -> Timing {
    match work {
        Integer | Shift | ShiftedAdd => on(I012, 1),
        Multiply => on(I0, 2),
        Load => on(M01, 6),
        _ => neoverse_n2(work),
    }
}

const SVE2: Target = Target { vectors: VectorSet::Sve2, ..Target::sve(16) };

pub static NEOVERSE_N2: Machine =
    Machine { name: "neoverse-n2", target: SVE2, width: 5, window: 40, timings: neoverse_n2, ..NEOVERSE_N1 };

fn neoverse_n2(work: Work) -> Timing {
    match work {
        Integer | Shift | ShiftedAdd => on(I0123, 1),
        Multiply => on(I01, 2),
        VectorInteger | Shuffle | Select | FloatAdd => on(V01, 2),
        VectorShift => on(V1, 2),
        VectorMultiply | Convert => on(V0, 4),
        VectorMultiplyLong => on(V0, 5).busy(2),
        Compare => on(V0, 3),
        Predicate => on(PREDICATES, 1),
        Transfer => on(V01, 3),
        FloatMultiply => on(V01, 3),
        Fma => on(V01, 4),
        Divide => on(DIVIDER, 15).busy(10).and(V0),
        Sqrt => on(DIVIDER, 16).busy(12).and(V0),
        Load => on(M012, 6),
        Store | MaskedStore => on(M01, 1).and(V01),
        Gather => on(M01, 9).and(V01),
    }
}

pub static NEOVERSE_V1: Machine =
    Machine { name: "neoverse-v1", target: Target::sve(32), width: 8, window: 64, timings: neoverse_v, ..NEOVERSE_N2 };

pub static NEOVERSE_V2: Machine = Machine { name: "neoverse-v2", target: SVE2, window: 80, ..NEOVERSE_V1 };

/// Each vector pipe of the N2 is there twice.
fn neoverse_v(work: Work) -> Timing {
    let narrow = neoverse_n2(work);
    match work {
        Divide | Sqrt => Timing { pipes: DIVIDERS, ..narrow },
        Compare => narrow,
        _ => Timing { pipes: narrow.pipes | (narrow.pipes & V01) << 2, ..narrow },
    }
}

pub static A64FX: Machine = Machine {
    name: "a64fx",
    target: Target::sve(64),
    width: 4,
    window: 40,
    pipe_bytes: 64,
    quick_shift: 4,
    misprediction: 12,
    timings: a64fx,
};

fn a64fx(work: Work) -> Timing {
    match work {
        Integer | Shift => on(I01, 1),
        ShiftedAdd => on(I01, 2).busy(2),
        Multiply => on(I0, 5),
        VectorInteger | VectorShift | Select => on(V01, 4),
        VectorMultiply | VectorMultiplyLong | FloatAdd | FloatMultiply | Fma | Convert => on(V01, 9),
        Shuffle => on(V0, 6),
        Compare => on(V0, 4),
        Predicate => on(PREDICATES, 3),
        Transfer => on(V0, 13),
        Divide | Sqrt => on(V0, 154).busy(154),
        Load => on(M01, 11),
        Store | MaskedStore => on(M01, 1).busy(2).and(V0),
        Gather => on(M01, 19).busy(2),
    }
}
