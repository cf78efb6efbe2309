//! Choosing the vector instructions, and keeping every thread at one SVE vector length.
//!
//! The length belongs to each thread, and new threads inherit it. Compiled code assumes one length for good, so it is
//! pinned before any thread starts, set on threads that attach, and checked wherever native code returns or calls into Java.

use vela_jit::target::{Cpu, Target, VectorSet};

use crate::boot::StartError;
use crate::{Method, Mutator, Options, vm};

const PR_SVE_SET_VL: i32 = 50;
const PR_SVE_GET_VL: i32 = 51;
const LENGTH_MASK: i32 = 0xffff;
const NEON_BYTES: u32 = 16;

/// The length that results, which the kernel rounds down to one that it supports; `None` if it refuses.
fn prctl(option: i32, bytes: u32) -> Option<u32> {
    // SAFETY: no vector register is live across a call.
    let result = unsafe { libc::prctl(option, libc::c_ulong::from(bytes), 0, 0, 0) };
    (result > 0).then_some((result & LENGTH_MASK) as u32)
}

/// Pins the calling thread's length at no more than `limit`, and at a power of two.
fn pin(limit: Option<u32>) -> Option<u32> {
    let mut length = prctl(PR_SVE_SET_VL, limit.or_else(|| prctl(PR_SVE_GET_VL, 0))?.min(256))?;
    while !length.is_power_of_two() {
        length = prctl(PR_SVE_SET_VL, 1 << length.ilog2()).filter(|&shorter| shorter < length)?;
    }
    // A processor's shortest length may be above the limit.
    Some(length).filter(|&length| limit.is_none_or(|limit| length <= limit))
}

pub(crate) fn choose_target(options: &Options) -> Result<Target, StartError> {
    let mut target = Target::host().map_err(StartError::Processor)?;
    let limit = options.max_vector_size;
    if let Some(size) = limit.filter(|size| *size != 0 && !size.is_power_of_two()) {
        return Err(StartError::Option(format!("MaxVectorSize must be a power of two, not {size}")));
    }
    if target.has_sve() {
        match (options.use_sve != Some(0) && limit.is_none_or(|limit| limit >= NEON_BYTES))
            .then(|| pin(limit))
            .flatten()
        {
            Some(length) => target.vector_bytes = length,
            None => target.vectors = VectorSet::Neon,
        }
    }
    Ok(limit_target(target, options))
}

/// A target without the vectors that the options rule out.
pub(crate) fn limit_target(mut target: Target, options: &Options) -> Target {
    let longest = options.max_vector_size.unwrap_or(u32::MAX);
    target = match target.cpu {
        Cpu::X64 if options.use_avx.is_some_and(|level| level < 3) || longest < target.vector_bytes => Target::AVX2,
        Cpu::Aarch64 if options.use_sve == Some(0) || longest < NEON_BYTES => {
            Target { lse: target.lse, ..Target::NEON }
        }
        _ if options.use_sve == Some(1) && target.has_sve() => Target { vectors: VectorSet::Sve, ..target },
        _ => target,
    };
    Target { vector_bytes: if longest < NEON_BYTES { 0 } else { target.vector_bytes.min(longest) }, ..target }
}

/// Gives the calling thread the VM's length.
pub(super) fn adopt() {
    let target = vm().target;
    if target.has_sve() && prctl(PR_SVE_SET_VL, target.vector_bytes) != Some(target.vector_bytes) {
        crate::fatal(format_args!("cannot set a thread's SVE vector length to {} bytes", target.vector_bytes));
    }
}

pub(crate) fn changed(t: &Mutator, bytes: u32) -> ! {
    let place = match t.native_frames().next().map(|frame| frame.method()) {
        Some(method) if method.role().is_none() => format!("native method {method:?}"),
        Some(_) => {
            let is_users = |method: &&Method| !method.is_hidden() && !method.holder().loader.is_boot();
            let caller = t.activations().into_iter().map(|activation| activation.method).find(is_users);
            format!("a foreign function{}", caller.map_or_else(String::new, |caller| format!(" that {caller} called")))
        }
        None => "a thread of native code".into(),
    };
    let pinned = vm().target.vector_bytes;
    crate::fatal(format_args!("the SVE vector length changed from {pinned} to {bytes} bytes in {place}"))
}
