//! `java.lang.management`: the table of functions that `libmanagement` and `libmanagement_ext` call, as `jmm.h` has it.

pub mod dump;
mod flags;
mod memory;
mod notify;
mod snapshot;
mod threads;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use vela_vm::memory::unload::unloaded_classes;
use vela_vm::thread::counters;
use vela_vm::{Handle, Loader, throw, vm};

use super::strings;
use super::system::JVM_CurrentTimeMillis;
use crate::boundary::{Env, Function, Local, Unused};

/// The version of the interface that moved one function.
const VERSION_4: i32 = 0x2004_0000;

static TABLE: OnceLock<(i32, Vec<Function>)> = OnceLock::new();

#[unsafe(no_mangle)]
extern "C" fn JVM_GetManagement(version: i32) -> *const Function {
    TABLE.get_or_init(|| (version, table(version))).1.as_ptr()
}

fn table(version: i32) -> Vec<Function> {
    let (none, total) = (Function(std::ptr::null()), address!(threads::total_allocated));
    let mut table = vec![none, none];
    macro_rules! add {
        ($($function:expr),*) => { table.extend([$(address!($function)),*]) };
    }
    add!(interface_version, optional_support, threads::info, memory::pools, memory::managers, memory::pool_usage);
    add!(memory::peak_usage);
    table.extend((version >= VERSION_4).then_some(total));
    add!(
        threads::allocated,
        threads::allocated_by_each,
        memory::usage,
        long_attribute,
        bool_attribute,
        set_bool_attribute
    );
    add!(
        unsupported,
        threads::monitor_deadlocks,
        unsupported,
        flags::names,
        flags::values,
        unsupported,
        reset_statistic
    );
    add!(
        notify::set_sensor,
        notify::set_threshold,
        memory::usage_after_collection,
        memory::extra_attributes,
        memory::last_collection
    );
    add!(threads::cpu_time, threads::cpu_time_of_each, unsupported, threads::deadlocks, flags::set);
    table.push(total);
    add!(threads::dump, notify::enable, commands, no_commands, unsupported, unsupported, no_commands);
    table
}

extern "C" fn interface_version() -> i32 {
    TABLE.get().map_or(0, |&(version, _)| version)
}

/// The bits of `jmmOptionalSupport`: thresholds, processor time of any thread, held monitors and synchronizers, allocated bytes.
extern "C" fn optional_support(_: Env, bits: &mut u32) -> i32 {
    *bits = 0b1111_1001;
    0
}

/// There are no diagnostic commands to describe or to tell of.
extern "C" fn no_commands() {}

fn uptime_millis() -> i64 {
    vm().started.elapsed().as_millis() as i64
}

natives! {
    fn unsupported(t) -> usize {
        if true {
            throw!(t, UnsupportedOperationException, "Vela does not implement this management operation");
        }
        0usize
    }

    fn commands(t) -> Local {
        strings(t, std::iter::empty::<&str>())?
    }

    /// The numbers are those of `jmmLongAttribute`. -1 means that there is no such figure.
    fn long_attribute(t, bean: Option<Handle>, attribute: i32) -> i64 {
        static START_TIME: OnceLock<i64> = OnceLock::new();
        match attribute {
            1 => Loader::all().iter().map(|loader| loader.defined_classes().len() as i64).sum::<i64>() + unloaded_classes() as i64,
            2 => unloaded_classes() as i64,
            3 => counters::STARTED.load(Relaxed) as i64,
            4 => counters::ALIVE.load(Relaxed) as i64,
            5 => counters::PEAK.load(Relaxed) as i64,
            6 => threads::daemon_count(t),
            7 => *START_TIME.get_or_init(|| JVM_CurrentTimeMillis() - uptime_millis()),
            9 => memory::collections(t, t.non_null(bean)?).time.as_millis() as i64,
            10 => memory::collections(t, t.non_null(bean)?).count as i64,
            11 => uptime_millis(),
            104 => flags::count() as i64,
            201 => std::process::id().into(),
            202 => vela_gc::available_memory() as i64,
            401 => 1,
            _ => -1,
        }
    }

    /// The numbers are those of `jmmBoolAttribute`.
    fn bool_attribute(_t, attribute: i32) -> bool {
        match attribute {
            21 => vm().heap.logs().load(Relaxed),
            22 => vm().options.verbose_class,
            _ => threads::measurement(attribute).is_some_and(|enabled| enabled.load(Relaxed)),
        }
    }

    fn set_bool_attribute(t, attribute: i32, value: bool) -> bool {
        match threads::measurement(attribute) {
            _ if attribute == 21 => vm().heap.logs().swap(value, Relaxed),
            Some(enabled) => enabled.swap(value, Relaxed),
            None if attribute == 22 && value == vm().options.verbose_class => value,
            None => throw!(t, UnsupportedOperationException, "Vela cannot change this setting while it runs"),
        }
    }

    /// The numbers are those of `jmmStatisticType`.
    fn reset_statistic(_t, _subject: Unused, statistic: i32) -> bool {
        match statistic {
            801 => counters::PEAK.store(counters::ALIVE.load(Relaxed), Relaxed),
            805 => vm().heap.reset_peak(),
            _ => return Ok(false),
        }
        true
    }
}
