//! Runs generated code on this machine.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use vela_jit::masm::Code;
use vela_jit::target::Target;

/// This machine, with the vector length that the thread has.
pub fn host() -> Target {
    let mut target = Target::host().expect("a supported CPU");
    if target.has_sve() {
        // SAFETY: PR_SVE_GET_VL takes no pointer.
        target.vector_bytes = unsafe { libc::prctl(51) } as u32 & 0xffff;
    }
    target
}

/// Executable memory below 2 GB.
pub struct Pages(u32);

const BYTES: u32 = 1 << 20;

impl Pages {
    pub fn new() -> Pages {
        static NEXT: AtomicU32 = AtomicU32::new(0x3000_0000);
        let address = NEXT.fetch_add(BYTES, Relaxed);
        let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: the mapping replaces no other.
        let mapped = unsafe { libc::mmap(address as usize as *mut _, BYTES as usize, access, flags, -1, 0) };
        assert_eq!(mapped as usize, address as usize);
        Pages(address)
    }

    /// Calls `code` as a C function of one pointer.
    ///
    /// # Safety
    /// The code keeps C's convention, and reaches only memory that is the caller's.
    pub unsafe fn run<T>(&mut self, code: &Code, argument: &mut T) {
        let start = self.0 as usize as *mut u8;
        // SAFETY: the pages are this value's own, and the rest is the caller's promise.
        unsafe {
            code.copy_to(std::slice::from_raw_parts_mut(start, BYTES as usize), self.0);
            #[cfg(target_arch = "aarch64")]
            {
                unsafe extern "C" {
                    fn __clear_cache(start: *mut u8, end: *mut u8);
                }
                __clear_cache(start, start.add(code.size()));
            }
            std::mem::transmute::<*mut u8, extern "C" fn(&mut T)>(start)(argument);
        }
    }
}

/// A seeded source of numbers, many of them at the edges of a type.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.bits() % limit as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn integer(&mut self) -> i64 {
        match self.below(5) {
            0 => {
                self.pick(&[0, 1, -1, i64::MIN, i64::MAX, i32::MIN.into(), i32::MAX.into(), 0xff, 0xffff, 0xffff_ffff])
            }
            1 => self.bits() as i64 >> self.below(64),
            2 => ((1u64 << self.below(64)) - 1).rotate_left(self.below(64) as u32) as i64,
            3 => self.below(9) as i64 - 4,
            _ => self.bits() as i64,
        }
    }

    pub fn float(&mut self) -> f64 {
        match self.below(3) {
            0 => self.pick(&[0.0, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.5, -2.5, 3e9, -3e9, 1e30]),
            _ => self.integer() as f64 / 4.0,
        }
    }
}
