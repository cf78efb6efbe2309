//! Memory pools and their managers. A bean is recognized by its name.

use std::ffi::c_char;
use std::sync::OnceLock;

use vela_gc::{Collections, Collector, Usage};
use vela_vm::exec::code;
use vela_vm::memory::low;
use vela_vm::{Handle, Mutator, Root, Throws, Value, vm};

use crate::boundary::{Local, Unused};

const POOLS: [&str; 4] = ["Young Generation", "Old Generation", "Metaspace", "CodeCache"];
/// The first two pools are the heap, and belong to the first two managers, which are collectors.
const HEAP: usize = 2;
/// Monitoring tools know a young and a full parallel collection by these names.
const MANAGERS: [&str; 3] = ["PS Scavenge", "PS MarkSweep", "Metadata and Code"];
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

fn index_of(t: &Mutator, bean: Handle, names: &[&str]) -> usize {
    let name = bean.reference(t, bean.class(t).offset_of("name")).map(|name| name.to_text(t));
    names.iter().position(|&known| name.as_deref() == Some(known)).expect("a bean that the VM made")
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
    let arguments = [t.new_string(POOLS[index])?.into(), (index < HEAP).into(), UNDEFINED, UNDEFINED];
    t.construct(t.boot_class("sun/management/MemoryPoolImpl")?, "(Ljava/lang/String;ZJJ)V", &arguments).map(Some)
}

fn make_manager(t: &Mutator, index: usize) -> Throws<Option<Handle<'_>>> {
    let extended = vela_vm::Loader::boot().find(t, b"com/sun/management/internal/GarbageCollectorExtImpl")?;
    let class = match extended {
        _ if index >= HEAP => t.boot_class("sun/management/MemoryManagerImpl")?,
        Some(extended) => extended,
        None => t.boot_class("sun/management/GarbageCollectorImpl")?,
    };
    let name =
        if vm().heap.collector() == Collector::Epsilon && index < HEAP { EPSILON[index] } else { MANAGERS[index] };
    t.construct(class, "(Ljava/lang/String;)V", &[t.new_string(name)?.into()]).map(Some)
}

const EPSILON: [&str; 2] = ["Epsilon Young", "Epsilon Full"];

fn manager_index(t: &Mutator, manager: Handle) -> usize {
    index_of(t, manager, &[MANAGERS.as_slice(), &EPSILON].concat()) % MANAGERS.len()
}

pub fn collections(t: &Mutator, collector: Handle) -> Collections {
    let statistics = vm().heap.statistics();
    if manager_index(t, collector) == 0 { statistics.young } else { statistics.full }
}

/// A `MemoryUsage`.
fn describe(t: &Mutator, initial: usize, used: usize, committed: usize, max: Option<usize>) -> Throws<Handle<'_>> {
    let [initial, used, committed] = [initial, used, committed.max(used)].map(|bytes| Value::Long(bytes as i64));
    let max = max.map_or(UNDEFINED, |bytes| Value::Long(bytes as i64));
    t.construct(t.boot_class("java/lang/management/MemoryUsage")?, "(JJJJ)V", &[initial, used, committed, max])
}

/// Either generation may take the whole heap, and spare committed memory counts as the old one's.
fn describe_pool(t: &Mutator, index: usize, heap: Usage) -> Throws<Handle<'_>> {
    let used = [heap.young, heap.old, low::used_bytes(), code::used_bytes()][index];
    let committed = if index == 1 { vm().heap.committed_bytes().saturating_sub(heap.young) } else { used };
    describe(t, 0, used, committed, (index == 1).then(|| vm().heap.max_bytes()))
}

natives! {
    pub fn pools(t, manager: Option<Handle>) -> Local {
        static MADE: [OnceLock<Root>; POOLS.len()] = [const { OnceLock::new() }; _];
        let is_heap = manager.map(|manager| manager_index(t, manager) < HEAP);
        let indices = (0..POOLS.len()).filter(|&index| is_heap.is_none_or(|is_heap| is_heap == (index < HEAP)));
        beans(t, "java/lang/management/MemoryPoolMXBean", &MADE, indices, make_pool)?
    }

    pub fn managers(t, pool: Option<Handle>) -> Local {
        static MADE: [OnceLock<Root>; MANAGERS.len()] = [const { OnceLock::new() }; _];
        let is_heap = pool.map(|pool| index_of(t, pool, &POOLS) < HEAP);
        let indices = (0..MANAGERS.len()).filter(|&index| is_heap.is_none_or(|is_heap| is_heap == (index < HEAP)));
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
        describe_pool(t, index_of(t, pool, &POOLS), vm().heap.usage())?
    }

    pub fn peak_usage(t, pool: Handle) -> Local {
        describe_pool(t, index_of(t, pool, &POOLS), vm().heap.statistics().peak.max(vm().heap.usage()))?
    }

    pub fn usage_after_collection(t, pool: Handle) -> Local {
        let (index, statistics) = (index_of(t, pool, &POOLS), vm().heap.statistics());
        let last = [statistics.young.last, statistics.full.last].into_iter().flatten().max_by_key(|record| record.start);
        (index < HEAP).then(|| describe_pool(t, index, last.map(|record| record.after).unwrap_or_default())).transpose()?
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
            for index in 0..POOLS.len().min(array.length(t)) {
                array.set_element(t, index, describe_pool(t, index, usage)?);
            }
        }
    }
}
