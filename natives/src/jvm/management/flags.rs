//! The options that `HotSpotDiagnosticMXBean` shows. Libraries read them to learn how objects are laid out.

use vela_gc::{Collector, Encoding};
use vela_vm::{Handle, vm};

use crate::boundary::{Env, Local};
use crate::jvm::strings;

/// `jmmVMGlobal`
#[repr(C)]
pub struct Flag {
    name: usize,
    value: i64,
    kind: i32,
    origin: i32,
    bits: u32,
    reserved: [usize; 2],
}

const BOOLEAN: i32 = 1;
const LONG: i32 = 3;
const ERGONOMIC: i32 = 6;

fn flags() -> [(&'static str, i32, i64); 10] {
    let (heap, options) = (&vm().heap, &vm().options);
    [
        ("UseCompressedOops", BOOLEAN, (heap.access().encoding() != Encoding::Wide).into()),
        ("UseCompressedClassPointers", BOOLEAN, 1),
        ("UseCompactObjectHeaders", BOOLEAN, 1),
        ("UseParallelGC", BOOLEAN, (heap.collector() == Collector::Parallel).into()),
        ("UseG1GC", BOOLEAN, (heap.collector() == Collector::G1).into()),
        ("UseZGC", BOOLEAN, (heap.collector() == Collector::Z).into()),
        ("UseEpsilonGC", BOOLEAN, (heap.collector() == Collector::Epsilon).into()),
        ("DisableExplicitGC", BOOLEAN, options.no_explicit_collection.into()),
        ("ObjectAlignmentInBytes", LONG, vela_gc::layout::OBJECT_ALIGNMENT as i64),
        ("MaxHeapSize", LONG, heap.max_bytes() as i64),
    ]
}

pub fn count() -> usize {
    flags().len()
}

/// Describes the flags that `names` lists, or all, and returns how many it knew. The names are left as local references.
///
/// # Safety
/// `env` is the calling thread's, `names` is null or a `String[]`, and there is room for `count` flags.
pub unsafe extern "C" fn values(env: Env, names: usize, into: *mut Flag, count: i32) -> i32 {
    // SAFETY: passed on to the caller.
    unsafe {
        vela_vm::Thread::from_env(env).enter(|t| {
            let (names, mut known) = (crate::boundary::local(t, names), 0);
            for index in 0..(count as usize).min(names.map_or(usize::MAX, |names| names.length(t))) {
                let wanted = names.map(|names| names.element(t, index).map(|name| name.to_text(t)));
                let found = match wanted {
                    Some(wanted) => flags().into_iter().find(|flag| wanted.as_deref() == Some(flag.0)),
                    None => flags().get(index).copied(),
                };
                if let Some((name, kind, value)) = found
                    && let Ok(name) = t.new_string(name)
                {
                    into.add(index).write(Flag {
                        name: name.slot(),
                        value,
                        kind,
                        origin: ERGONOMIC,
                        bits: 0,
                        reserved: [0; 2],
                    });
                    known += 1;
                }
            }
            known
        })
    }
}

natives! {
    pub fn names(t) -> Local {
        strings(t, flags().into_iter().map(|(name, ..)| name))?
    }

    pub fn set(t, name: Handle) {
        Err::<(), _>(t.raise("java/lang/IllegalArgumentException", Some(&format!("{} is not writeable", name.to_text(t)))))?
    }
}
