//! Notifications of collections, and of usage above a pool's thresholds.
//!
//! A thread starts when the first is asked for, and looks after every pause. Of collections that follow each other
//! faster than the listeners take, it reports the last.

use std::sync::Once;
use std::time::Duration;

use parking_lot::Mutex;
use vela_vm::memory::collect;
use vela_vm::{Handle, Mutator, Root, Thread, Throws, Value, fatal};

use super::memory;

/// Usage changes between pauses too.
const PERIOD: Duration = Duration::from_millis(100);
/// `jmmThresholdType`: for usage at any time, and for what a collection leaves. Each has a low mark after it.
const USAGE: i32 = 901;
const COLLECTED_USAGE: i32 = 903;

#[derive(Clone, Copy)]
enum Watch {
    Collector {
        reported: u64,
    },
    /// `seen` is the number of collections when it last looked, or whether the usage was too high.
    Pool {
        kind: i32,
        sensor: Root,
        threshold: i64,
        seen: u64,
    },
}

/// With each bean, which lives as long as the VM.
static WATCHES: Mutex<Vec<(Root, Watch)>> = Mutex::new(Vec::new());

fn add(t: &Mutator, bean: Handle, watch: Watch) {
    static STARTED: Once = Once::new();
    WATCHES.lock().push((Root::strong(t, Some(bean)), watch));
    STARTED.call_once(|| {
        let builder = std::thread::Builder::new().stack_size(vela_vm::thread::stack_bytes(None));
        builder.spawn(serve).unwrap_or_else(|error| fatal(format_args!("no thread for notifications: {error}")));
    });
}

fn serve() {
    let Ok(thread) = Thread::attach() else { return };
    thread.enter(|t| {
        let mut outcome = t.scope(|t| t.become_java_thread(Some("Notification Thread"), None, true));
        loop {
            if let Err(thrown) = outcome {
                t.scope(|t| _ = t.catch(thrown));
            }
            collect::wait_for_pause(t, PERIOD);
            let count = WATCHES.lock().len();
            outcome = (0..count).try_for_each(|index| t.scope(|t| look(t, index)));
        }
    })
}

fn look(t: &Mutator, index: usize) -> Throws<()> {
    let (bean, watch) = WATCHES.lock()[index];
    let bean = t.non_null(bean.get(t))?;
    let note = |count| match &mut WATCHES.lock()[index].1 {
        Watch::Collector { reported: seen } | Watch::Pool { seen, .. } => std::mem::replace(seen, count) != count,
    };
    let Watch::Pool { kind, sensor, threshold, .. } = watch else {
        let collections = memory::collections(t, bean);
        let Some(last) = collections.last.filter(|_| note(collections.count)) else { return Ok(()) };
        let info = t.call_virtual(bean, "getLastGcInfo", "()Lcom/sun/management/GcInfo;", &[])?;
        let name = t.call_virtual(bean, "getName", "()Ljava/lang/String;", &[])?;
        let [action, cause] = [memory::action(t, bean), &last.cause.to_string()].map(|text| t.new_string(text));
        let now = crate::jvm::system::JVM_CurrentTimeMillis().into();
        let descriptor = "(JLjava/lang/String;Ljava/lang/String;Ljava/lang/String;Lcom/sun/management/GcInfo;)V";
        return t
            .call_virtual(bean, "createGCNotification", descriptor, &[now, name, action?.into(), cause?.into(), info])
            .map(drop);
    };
    let sensor = t.non_null(sensor.get(t))?;
    let getter = if kind == USAGE { "getUsage" } else { "getCollectionUsage" };
    let usage = t.call_virtual(bean, getter, "()Ljava/lang/management/MemoryUsage;", &[])?;
    let used = usage.reference().map_or(0, |usage| usage.get::<i64>(t, usage.class(t).offset_of("used")));
    let is_high = threshold > 0 && used >= threshold;
    match (note(if kind == USAGE { is_high.into() } else { memory::collections_of_old() }), is_high) {
        (true, true) => {
            t.call_virtual(sensor, "trigger", "(ILjava/lang/management/MemoryUsage;)V", &[Value::Int(1), usage])
        }
        (true, false) => t.call_virtual(sensor, "clear", "()V", &[]),
        _ => return Ok(()),
    }
    .map(drop)
}

natives! {
    /// The library sends a collector's notifications only while that has listeners.
    pub fn enable(t, collector: Handle, is_enabled: bool) {
        let is_known = WATCHES.lock().iter().any(|(bean, _)| bean.object(t) == Some(collector.object(t)));
        if is_enabled && !is_known {
            add(t, collector, Watch::Collector { reported: memory::collections(t, collector).count });
        }
    }

    pub fn set_sensor(t, pool: Handle, kind: i32, sensor: Handle) {
        let seen = if kind == COLLECTED_USAGE { memory::collections_of_old() } else { 0 };
        add(t, pool, Watch::Pool { kind, sensor: Root::strong(t, Some(sensor)), threshold: 0, seen })
    }

    pub fn set_threshold(t, pool: Handle, wanted: i32, bytes: i64) -> i64 {
        let mut watches = WATCHES.lock();
        let found = watches.iter_mut().find_map(|(bean, watch)| match watch {
            Watch::Pool { kind, threshold, .. } if *kind == wanted && bean.object(t) == Some(pool.object(t)) => Some(threshold),
            _ => None,
        });
        found.map_or(0, |threshold| std::mem::replace(threshold, bytes))
    }
}
