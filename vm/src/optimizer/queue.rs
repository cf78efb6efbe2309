//! The compiler threads, and the queue from which they take the method that is asked for most.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use parking_lot::{Condvar, Mutex};
use vela_jit::compiled::{Bailout, Compiled};
use vela_jit::pipeline::{self, Log, Options, Request, Stress};
use vela_jit::runtime::Assumption;

use super::view::View;
use super::{Installed, Optimized, Start, dependencies, listing, reclaim};
use crate::cache::profiles;
use crate::exec::code::{self, Owner};
use crate::exec::tiering;
use crate::memory::arena::{Arena, Pin};
use crate::memory::low;
use crate::options::{Mode, Tier};
use crate::{Method, Mutator, Thread, library, vm};

/// After so many compilations of a method, branches that were never taken are compiled too; after more, none is made.
const CAUTIOUS_AFTER: u32 = 8;
const MOST_COMPILATIONS: u32 = 60;
const STACK_BYTES: usize = 64 << 20;

struct Task {
    method: &'static Method,
    start: Start,
    requests: u32,
    is_running: bool,
    _loaded: Pin,
}

struct Queue {
    tasks: Vec<Task>,
    threads: usize,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { tasks: Vec::new(), threads: 0 });
static ADDED: Condvar = Condvar::new();
static FINISHED: Condvar = Condvar::new();

impl Queue {
    fn find(&self, method: &Method, start: Start) -> Option<usize> {
        self.tasks.iter().position(|task| task.method == method && task.start == start)
    }

    /// Starts another thread if there is work for one, and a processor to spare.
    fn grow(&mut self) {
        static MOST: LazyLock<usize> = LazyLock::new(|| {
            let processors = std::thread::available_parallelism().map_or(1, usize::from);
            vm().options.optimizer.threads.unwrap_or((processors / 2).min(8)).max(1)
        });
        if self.tasks.len() > 4 * self.threads && self.threads < *MOST {
            let thread = std::thread::Builder::new().name("vela compiler".into()).stack_size(STACK_BYTES);
            self.threads += usize::from(thread.spawn(serve).is_ok());
        }
    }
}

/// Asks for a method, or its loop at a bci, to be compiled. It is asked again and again while the method stays hot.
pub(crate) fn request(t: &Mutator, method: &'static Method, loop_head: Option<u32>) {
    let (options, state) = (&vm().options, &method.body().optimizer);
    let is_first = !state.is_requested.swap(true, Relaxed);
    let saved = profiles::of(method).filter(|_| is_first);
    if let Some(saved) = saved {
        saved.add_to(method);
        saved.traps.iter().for_each(|&trap| _ = state.record(trap));
    } else if is_first {
        profiles::note(method);
    }
    if options.mode == Mode::Compile || saved.is_some() {
        tiering::resolve_loaded(t, method);
    }
    enqueue(method, loop_head.map_or(Start::Method, Start::Loop));
    if options.batch || options.mode == Mode::Compile {
        t.blocking(|| {
            FINISHED.wait_while(&mut QUEUE.lock(), |queue| {
                queue.threads > 0 && queue.tasks.iter().any(|task| task.method == method)
            })
        });
    }
}

fn enqueue(method: &'static Method, start: Start) {
    let (options, state) = (&vm().options, &method.body().optimizer);
    if state.is_refused.load(Relaxed) || state.code_at(start).is_some() {
        return;
    }
    if method.shows_its_locals()
        || options.optimizer.only.as_ref().is_some_and(|part| !method.to_string().contains(part))
    {
        return state.is_refused.store(true, Relaxed);
    }
    let mut queue = QUEUE.lock();
    match queue.find(method, start) {
        Some(index) => queue.tasks[index].requests += 1,
        None => {
            queue.tasks.push(Task {
                method,
                start,
                requests: 1,
                is_running: false,
                _loaded: method.holder().arena.pin(),
            });
            queue.grow();
            ADDED.notify_one();
        }
    }
}

fn serve() {
    let thread = Thread::attach().unwrap_or_else(|error| crate::fatal(format_args!("no compiler thread: {error}")));
    thread.enter(|t| library().object.array_class(t).is_ok());
    let mut queue = QUEUE.lock();
    loop {
        let waiting = queue.tasks.iter_mut().rev().filter(|task| !task.is_running);
        let Some(task) = waiting.max_by_key(|task| task.requests) else {
            ADDED.wait(&mut queue);
            continue;
        };
        task.is_running = true;
        let (method, start) = (task.method, task.start);
        drop(queue);
        if method.body().optimizer.code_at(start).is_none() {
            compile(thread, method, start);
        }
        queue = QUEUE.lock();
        let index = queue.find(method, start).expect("a running task stays listed");
        queue.tasks.remove(index);
        FINISHED.notify_all();
    }
}

/// The options of the `number`th compilation, unless that is past the limit.
fn options(method: &Method, number: usize) -> Option<Options> {
    static STRESS_COUNTER: LazyLock<u32> = LazyLock::new(|| low::address(Arena::permanent().place(AtomicU32::new(0))));
    let settings = &vm().options.optimizer;
    let limit = settings.compilation_limit;
    limit.is_none_or(|limit| number <= limit).then(|| Options {
        verify: settings.verify || cfg!(debug_assertions),
        dump: settings.dump.as_ref().is_some_and(|part| method.to_string().contains(part)),
        pass_limit: settings.pass_limit.filter(|_| limit.is_none_or(|limit| number == limit)),
        machine: Some(listing::machine()),
        loop_passes: settings.loop_passes,
        disabled: settings.disabled.clone(),
        most_unrolled: settings.most_unrolled,
        stress: settings
            .random_deoptimization
            .map(|seed| Stress { seed: seed ^ (number as u64) << 32, counter: *STRESS_COUNTER }),
    })
}

fn compile(thread: &'static Thread, method: &'static Method, start: Start) {
    static COMPILATIONS: AtomicUsize = AtomicUsize::new(0);
    let (state, number) = (&method.body().optimizer, COMPILATIONS.fetch_add(1, Relaxed) + 1);
    let earlier = state.compilations.fetch_add(1, Relaxed);
    let Some(options) = options(method, number) else { return state.is_refused.store(true, Relaxed) };
    let (view, mut log) = (View::new(thread, earlier >= CAUTIOUS_AFTER), Log::default());
    view.meet(method.holder());
    let osr_bci = if let Start::Loop(bci) = start { Some(bci) } else { None };
    let request = Request {
        method: method.id(),
        osr_bci,
        convention: state.convention.get().filter(|_| start == Start::ByParts).map(|own| &**own),
    };
    let result = match earlier < MOST_COMPILATIONS {
        true => pipeline::compile(&view, &vm().target, request, &options, &mut log),
        false => Err(Bailout("compiled too often")),
    };
    listing::print(&view, request, &options, &log, result.as_ref().ok());
    let outcome = thread.enter(|t| {
        let handles = t.state.handles_top.get();
        let outcome = match result {
            Ok(compiled) => install(t, view, method, start, compiled),
            Err(Bailout(reason)) => {
                state.is_refused.store(true, Relaxed);
                view.release(t, |_| false);
                format!("refused: {reason}")
            }
        };
        t.state.handles_top.set(handles);
        outcome
    });
    let mut remark = match start {
        Start::Method => format!("#{number} {outcome}"),
        Start::ByParts => format!("#{number} by parts {outcome}"),
        Start::Loop(bci) => format!("#{number} at loop {bci} {outcome}"),
    };
    if let Some(step) = options.pass_limit.and_then(pipeline::step_name) {
        remark += &format!(", up to {step}");
    }
    if vm().options.optimizer.times {
        log.times.iter().for_each(|(name, time)| remark += &format!(" {name}={}us", time.as_micros()));
    }
    tiering::report(method, Tier::Optimizer, remark);
}

/// Returns what became of the code.
fn install(t: &Mutator, view: View, method: &'static Method, start: Start, compiled: Compiled) -> String {
    let Compiled { code, tables, assumptions, mut roots, called_by_parts } = compiled;
    for &assumption in &assumptions {
        if let Assumption::CallSiteTarget { site, target } = assumption {
            roots.extend([site, target]);
        }
    }
    let installed = dependencies::install_if_valid(t, &assumptions, || {
        let owner = Owner::Optimized(Box::new(Installed {
            method,
            tables,
            ties: view.ties(|root| roots.contains(&root)),
            is_abandoned: AtomicBool::new(false),
            exceptions: AtomicU32::new(0),
            checks_scopes: view.has_met_scoped_access(),
        }));
        let blob = code::install(&code, owner);
        method.body().optimizer.is_refused.store(blob.is_none(), Relaxed);
        blob.map(Optimized::of).inspect(|&code| {
            reclaim::register(code);
            code.activate(start)
        })
    });
    view.release(t, |root| installed.is_some() && roots.contains(&root));
    // A method gets code for passing parts once it has both ordinary code and a caller that wants to.
    for wanted in called_by_parts.into_iter().map(Method::from_id).chain([method]) {
        let state = &wanted.body().optimizer;
        if state.convention.get().is_some()
            && state.code_at(Start::Method).is_some()
            && (start, wanted) != (Start::ByParts, method)
        {
            enqueue(wanted, Start::ByParts);
        }
    }
    installed.map_or("discarded".into(), |code| format!("{} bytes of code", code.blob.size))
}
