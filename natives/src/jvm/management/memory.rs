//! Memory pools and their managers. A bean is recognized by its name.

use std::ffi::c_char;
use std::sync::OnceLock;

use vela_gc::{Collections, Collector, Statistics, Usage};
use vela_vm::exec::code;
use vela_vm::memory::low;
use vela_vm::{Handle, Mutator, Root, Throws, Value, vm};

use crate::boundary::{Local, Unused};

/// A pool's name, and what it holds.
type Pool = (&'static str, Contents);
/// A collector's name, and which collections it counts. Monitoring tools know them by HotSpot's names.
type Manager = (&'static str, fn(Statistics) -> Collections);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    Young,
    Old,
    Heap,
    Metadata,
    Code,
}

impl Contents {
    fn is_heap(self) -> bool {
        !matches!(self, Contents::Metadata | Contents::Code)
    }
}

const OTHER_POOLS: [Pool; 2] = [("Metaspace", Contents::Metadata), ("CodeCache", Contents::Code)];
/// It follows the collectors, and manages the pools that they do not.
const OTHER_MANAGER: &str = "Metadata and Code";
/// No collector has more pools, or more managers.
const MOST_BEANS: usize = 4;

fn all_pools() -> Vec<Pool> {
    let heap: &[Pool] = match vm().heap.collector() {
        Collector::Parallel | Collector::G1 => {
            &[("Young Generation", Contents::Young), ("Old Generation", Contents::Old)]
        }
        Collector::Z => &[("ZHeap", Contents::Heap)],
        Collector::Epsilon => &[("Epsilon Heap", Contents::Heap)],
    };
    [heap, &OTHER_POOLS].concat()
}

fn collectors() -> &'static [Manager] {
    match vm().heap.collector() {
        Collector::Parallel => &[("PS Scavenge", |all| all.young), ("PS MarkSweep", |all| all.full)],
        Collector::G1 => &[
            ("G1 Young Generation", |all| all.young),
            ("G1 Concurrent GC", |all| all.cycle_pauses),
            ("G1 Old Generation", |all| all.full),
        ],
        Collector::Z => {
            &[("ZGC Cycles", |all| all.cycles), ("ZGC Pauses", |all| all.cycle_pauses), ("ZGC Full", |all| all.full)]
        }
        Collector::Epsilon => &[("Epsilon Heap", |all| all.full)],
    }
}

const UNDEFINED: Value = Value::Long(-1);

/// `jmmExtAttributeInfo`
#[repr(C)]
pub struct ExtraAttribute {
    name: *const c_char,
    kind: u8,
    description: *const c_char,
}

/// `jmmGCStat`
#[repr(C)]
pub struct CollectionInfo {
    number: i64,
    start: i64,
    end: i64,
    before: usize,
    after: usize,
    room: i32,
    extras: *mut i64,
    extra_count: i32,
}

fn has_name(t: &Mutator, bean: Handle, name: &str) -> bool {
    bean.reference(t, bean.class(t).offset_of("name")).is_some_and(|own| own.to_text(t) == name)
}

fn contents(t: &Mutator, pool: Handle) -> Contents {
    all_pools().into_iter().find(|(name, _)| has_name(t, pool, name)).expect("a bean that the VM made").1
}

/// The beans at `indices`, each made once.
fn beans<'t>(
    t: &'t Mutator,
    interface: &str,
    made: &[OnceLock<Root>],
    indices: impl Iterator<Item = usize>,
    make: impl Fn(&Mutator, usize) -> Throws<Option<Handle<'_>>> + Sync,
) -> Throws<Handle<'t>> {
    t.new_array_from(t.boot_class(interface)?, indices.collect::<Vec<_>>(), |t, index| {
        let bean = if made[index].get().is_none() { make(t, index)? } else { None };
        Ok(made[index].get_or_init(|| Root::strong(t, bean)).get(t))
    })
}

fn make_pool(t: &Mutator, index: usize) -> Throws<Option<Handle<'_>>> {
    let (name, contents) = all_pools()[index];
    // A threshold of 0 is one that is supported, and not set.
    let threshold = if matches!(contents, Contents::Old | Contents::Heap) { Value::Long(0) } else { UNDEFINED };
    let arguments = [t.new_string(name)?.into(), contents.is_heap().into(), threshold, threshold];
    t.construct(t.boot_class("sun/management/MemoryPoolImpl")?, "(Ljava/lang/String;ZJJ)V", &arguments).map(Some)
}

fn make_manager(t: &Mutator, index: usize) -> Throws<Option<Handle<'_>>> {
    let extended = vela_vm::Loader::boot().find(t, b"com/sun/management/internal/GarbageCollectorExtImpl")?;
    let class = match extended {
        _ if index == collectors().len() => t.boot_class("sun/management/MemoryManagerImpl")?,
        Some(extended) => extended,
        None => t.boot_class("sun/management/GarbageCollectorImpl")?,
    };
    let name = collectors().get(index).map_or(OTHER_MANAGER, |collector| collector.0);
    t.construct(class, "(Ljava/lang/String;)V", &[t.new_string(name)?.into()]).map(Some)
}

pub fn collections(t: &Mutator, collector: Handle) -> Collections {
    let (_, counted) =
        collectors().iter().find(|(name, _)| has_name(t, collector, name)).expect("a bean that the VM made");
    counted(vm().heap.statistics())
}

/// What a notification calls the end of one of its collections.
pub fn action(t: &Mutator, collector: Handle) -> &'static str {
    match collectors().iter().position(|(name, _)| has_name(t, collector, name)) {
        Some(index) if index == collectors().len() - 1 => "end of major GC",
        Some(0) if vm().heap.collector() == Collector::Z => "end of GC cycle",
        Some(0) => "end of minor GC",
        _ => "end of GC pause",
    }
}

/// How many collections have looked at the whole heap.
pub fn collections_of_old() -> u64 {
    let Statistics { full, cycles, .. } = vm().heap.statistics();
    full.count + cycles.count
}

/// A `MemoryUsage`.
fn describe(t: &Mutator, initial: usize, used: usize, committed: usize, max: Option<usize>) -> Throws<Handle<'_>> {
    let [initial, used, committed] = [initial, used, committed.max(used)].map(|bytes| Value::Long(bytes as i64));
    let max = max.map_or(UNDEFINED, |bytes| Value::Long(bytes as i64));
    t.construct(t.boot_class("java/lang/management/MemoryUsage")?, "(JJJJ)V", &[initial, used, committed, max])
}

/// Either generation may take the whole heap, and spare committed memory counts as the old one's.
fn describe_pool(t: &Mutator, contents: Contents, heap: Usage) -> Throws<Handle<'_>> {
    let (committed, max) = (vm().heap.committed_bytes(), Some(vm().heap.max_bytes()));
    match contents {
        Contents::Young => describe(t, 0, heap.young, 0, None),
        Contents::Old => describe(t, 0, heap.old, committed.saturating_sub(heap.young), max),
        Contents::Heap => describe(t, 0, heap.total(), committed, max),
        Contents::Metadata => describe(t, 0, low::used_bytes(), 0, None),
        Contents::Code => describe(t, 0, code::used_bytes(), 0, None),
    }
}

natives! {
    pub fn pools(t, manager: Option<Handle>) -> Local {
        static MADE: [OnceLock<Root>; MOST_BEANS] = [const { OnceLock::new() }; _];
        let (all, is_heap) = (all_pools(), manager.map(|manager| !has_name(t, manager, OTHER_MANAGER)));
        let indices = (0..all.len()).filter(|&index| is_heap.is_none_or(|is_heap| is_heap == all[index].1.is_heap()));
        beans(t, "java/lang/management/MemoryPoolMXBean", &MADE, indices, make_pool)?
    }

    pub fn managers(t, pool: Option<Handle>) -> Local {
        static MADE: [OnceLock<Root>; MOST_BEANS] = [const { OnceLock::new() }; _];
        let (count, is_heap) = (collectors().len(), pool.map(|pool| contents(t, pool).is_heap()));
        let indices = (0..=count).filter(|&index| is_heap.is_none_or(|is_heap| is_heap == (index < count)));
        beans(t, "java/lang/management/MemoryManagerMXBean", &MADE, indices, make_manager)?
    }

    pub fn usage(t, is_heap: bool) -> Local {
        let (heap, other) = (&vm().heap, low::used_bytes() + code::used_bytes());
        if is_heap {
            describe(t, vm().options.heap.initial_bytes.unwrap_or(0), heap.used_bytes(), heap.committed_bytes(), Some(heap.max_bytes()))?
        } else {
            describe(t, 0, other, other, None)?
        }
    }

    pub fn pool_usage(t, pool: Handle) -> Local {
        describe_pool(t, contents(t, pool), vm().heap.usage())?
    }

    pub fn peak_usage(t, pool: Handle) -> Local {
        describe_pool(t, contents(t, pool), vm().heap.statistics().peak.max(vm().heap.usage()))?
    }

    pub fn usage_after_collection(t, pool: Handle) -> Local {
        let (contents, Statistics { young, full, cycles, .. }) = (contents(t, pool), vm().heap.statistics());
        let last = [young, full, cycles].into_iter().filter_map(|kind| kind.last).max_by_key(|record| record.start + record.time);
        contents.is_heap().then(|| describe_pool(t, contents, last.map(|record| record.after).unwrap_or_default())).transpose()?
    }

    /// The library insists on at least one.
    pub fn extra_attributes(_t, _collector: Unused, into: *mut ExtraAttribute, room: i32) -> i32 {
        if room > 0 {
            into.write(ExtraAttribute { name: c"PauseNanos".as_ptr(), kind: b'J', description: c"The pause in nanoseconds".as_ptr() });
        }
        room.min(1)
    }

    pub fn last_collection(t, collector: Handle, info: *mut CollectionInfo) {
        let (info, collections) = (&mut *info, collections(t, collector));
        (info.number, info.extra_count) = (collections.count as i64, 1);
        let Some(record) = collections.last else { return Ok(()) };
        let start = record.start - vm().started;
        (info.start, info.end) = (start.as_millis() as i64, (start + record.time).as_millis() as i64);
        if info.room > 0 {
            info.extras.write(record.time.as_nanos() as i64);
        }
        for (array, usage) in [(info.before, record.before), (info.after, record.after)] {
            let array = t.non_null(crate::boundary::local(t, array))?;
            for (index, (_, contents)) in all_pools().into_iter().enumerate().take(array.length(t)) {
                array.set_element(t, index, describe_pool(t, contents, usage)?);
            }
        }
    }
}
