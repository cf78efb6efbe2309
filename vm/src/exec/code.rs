//! The code cache, with an index that says in constant time whose code an address is in.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::Mutex;
use vela_jit::masm::Code;

use crate::memory::arena::Arena;
use crate::memory::low;
use crate::memory::ranges::{GRAIN, Ranges};
use crate::thread::safepoint;
use crate::{Method, optimizer, vm};

const _: () = assert!(GRAIN == Code::ALIGNMENT as usize);
/// Compilers leave this much for stubs, without which a method cannot run at all.
const STUB_RESERVE: usize = 16 << 20;

static FREE: Mutex<Ranges> = Mutex::new(Ranges::new(low::CODE));

/// A method's baseline code.
pub struct Baseline {
    pub method: &'static Method,
    /// The offset of each return address with its bci.
    pub(super) returns: Box<[(u32, u32)]>,
    /// The bci of each handler and loop head with its offset.
    pub(super) entries: Box<[(u32, u32)]>,
}

pub enum Owner {
    Baseline(Baseline),
    Optimized(Box<optimizer::Installed>),
}

/// Compiled code that has frames.
pub struct Blob {
    pub start: usize,
    pub size: usize,
    pub owner: Owner,
}

/// Copies the code into the cache, if that leaves `spare` bytes.
fn place(code: &Code, spare: usize) -> Option<Range<usize>> {
    let mut free = FREE.lock();
    // One byte more, so that a return address at the very end is still inside.
    let range = (free.used() + code.size() + spare < low::CODE.len()).then(|| free.take(code.size() + 1))??;
    drop(free);
    let (start, size) = (range.start, range.len());
    // SAFETY: the range is mapped, and nobody else has it.
    code.copy_to(unsafe { std::slice::from_raw_parts_mut(start as *mut u8, size) }, start as u32);
    publish(range.clone());
    Some(range)
}

/// Makes freshly written code fit to run on every processor.
#[cfg_attr(target_arch = "x86_64", allow(unused_variables))]
pub fn publish(range: Range<usize>) {
    #[cfg(target_arch = "aarch64")]
    {
        unsafe extern "C" {
            fn __clear_cache(start: usize, end: usize);
        }
        // SAFETY: the range is mapped.
        unsafe { __clear_cache(range.start, range.end) };
    }
    safepoint::synchronize_instructions();
}

/// Installs code that no stack walk needs to identify.
pub fn install_stub(code: &Code) -> u32 {
    install_stub_in(Arena::permanent(), code)
}

pub fn install_stub_in(arena: &Arena, code: &Code) -> u32 {
    let range = place(code, 0).unwrap_or_else(|| crate::fatal("the code cache is full"));
    arena.record(|contents| contents.stubs.push(range.clone()));
    range.start as u32
}

/// # Safety
/// Nothing runs the code or will.
pub(crate) unsafe fn free_stub(range: Range<usize>) {
    FREE.lock().give_back(range);
}

/// # Safety
/// Nothing runs the code or will, and nothing refers to the blob.
pub(crate) unsafe fn free(blob: &'static Blob) {
    let (range, address) =
        (blob.start..blob.start + (blob.size + 1).next_multiple_of(GRAIN), low::address(blob) as usize);
    range.clone().step_by(GRAIN).for_each(|at| index_entry(at).store(0, Relaxed));
    // SAFETY: `install` took both ranges, and put the blob in one.
    unsafe {
        (address as *mut Blob).drop_in_place();
        low::give_back(address..address + size_of::<Blob>().next_multiple_of(GRAIN));
        free_stub(range);
    }
}

fn index_entry(address: usize) -> &'static AtomicU32 {
    // SAFETY: the index is mapped, and has an entry for each grain of the cache.
    unsafe { AtomicU32::from_ptr((low::CODE_INDEX.start as *mut u32).add((address - low::CODE.start) / GRAIN)) }
}

/// Installs compiled code, unless the cache is full.
pub fn install(code: &Code, owner: Owner) -> Option<&'static Blob> {
    let start = place(code, STUB_RESERVE)?.start;
    let place = low::take(size_of::<Blob>()).start as *mut Blob;
    // SAFETY: the memory is fresh and aligned, and stays until `free`.
    let blob = unsafe {
        place.write(Blob { start, size: code.size(), owner });
        &*place
    };
    list_for_perf(blob);
    // Release pairs with the acquire in `blob_at`.
    (start..=start + blob.size).step_by(GRAIN).for_each(|at| index_entry(at).store(low::address(blob), Release));
    Some(blob)
}

/// Names the code in the file where `perf` looks for it, if that was asked for.
fn list_for_perf(blob: &Blob) {
    static MAP: LazyLock<Option<File>> = LazyLock::new(|| {
        let path = vm().options.optimizer.perf_map.then(|| format!("/tmp/perf-{}.map", std::process::id()))?;
        let mut map = File::create(&path).unwrap_or_else(|error| crate::fatal(format_args!("{path}: {error}")));
        let generator = &vm().shared.generator;
        for (name, code) in [("interpreter", &generator.interpreter.code), ("stubs", &generator.stubs.code)] {
            let _ = writeln!(map, "{:x} {:x} {name}", code.start, code.len());
        }
        Some(map)
    });
    if let Some(mut map) = MAP.as_ref() {
        let (tier, method) = match &blob.owner {
            Owner::Baseline(baseline) => ("baseline", baseline.method),
            Owner::Optimized(installed) => ("optimized", installed.method),
        };
        let _ = map.write_all(format!("{:x} {:x} {tier} {method}\n", blob.start, blob.size).as_bytes());
    }
}

pub fn blob_at(pc: usize) -> Option<&'static Blob> {
    let address = low::CODE.contains(&pc).then(|| index_entry(pc).load(Acquire))?;
    // SAFETY: an entry is 0 or the address of a blob, which stays while a frame runs it.
    unsafe { (address as usize as *const Blob).as_ref() }
}

/// How many bytes of the cache are taken.
pub fn used_bytes() -> usize {
    FREE.lock().used()
}

fn look_up(table: &[(u32, u32)], key: u32) -> Option<u32> {
    table.binary_search_by_key(&key, |&(key, _)| key).ok().map(|index| table[index].1)
}

impl Blob {
    fn baseline(&self) -> &Baseline {
        let Owner::Baseline(baseline) = &self.owner else { panic!("not baseline code") };
        baseline
    }

    /// The bci of a return address in baseline code.
    pub fn bci_at(&self, pc: usize) -> u32 {
        look_up(&self.baseline().returns, (pc - self.start) as u32).expect("a return address")
    }

    /// Where baseline code goes on at a handler or a loop head.
    pub fn entry_at(&self, bci: u32) -> Option<usize> {
        look_up(&self.baseline().entries, bci).map(|offset| self.start + offset as usize)
    }
}
