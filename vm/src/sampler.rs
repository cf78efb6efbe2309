//! `-XX:FlameGraph`: samples the threads' stacks, and draws where their processor time went.
//!
//! A sample is taken at a safepoint, so it has every inlined method, but credits straight-line code to the next call or
//! loop head. Each stack weighs the processor time that its thread has used since the last sample.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{Mutator, Thread, vm};

const PERIOD: Duration = Duration::from_millis(5);
/// Of a deeper stack, only the outermost so many methods are drawn.
const DEEPEST: usize = 400;
const WIDTH: f64 = 1600.0;
const ROW: usize = 16;
const LETTER: f64 = 6.7;

/// A method at the end of one path of calls.
#[derive(Default)]
struct Node {
    nanos: u64,
    callees: BTreeMap<String, Node>,
}

static ROOT: Mutex<Node> = Mutex::new(Node { nanos: 0, callees: BTreeMap::new() });

pub(crate) fn start() {
    let serve = || {
        let (Ok(thread), mut used) = (Thread::attach(), FxHashMap::default()) else { return };
        loop {
            std::thread::sleep(PERIOD);
            thread.enter(|t| sample(t, &mut used));
        }
    };
    if vm().options.flame_graph.is_some() {
        let started = std::thread::Builder::new().name("vela sampler".into()).spawn(serve);
        started.unwrap_or_else(|error| crate::fatal(format_args!("no thread for the sampler: {error}")));
    }
}

/// `used` has the processor time of each thread at the last sample.
fn sample(t: &Mutator, used: &mut FxHashMap<u64, u64>) {
    t.stop_world(|world| {
        let now = world.threads().map(|thread| (thread.id(), thread.counters.cpu_nanos(true) as u64)).collect();
        let (before, mut root) = (std::mem::replace(used, now), ROOT.lock());
        for thread in world.threads() {
            let nanos = used[&thread.id()].saturating_sub(before.get(&thread.id()).copied().unwrap_or(0));
            let stack = if nanos > 0 { thread.activations() } else { Vec::new() };
            let names =
                stack.iter().rev().filter(|frame| !frame.method.is_hidden()).map(|frame| frame.method.to_string());
            root.nanos += if stack.is_empty() { 0 } else { nanos };
            names.take(DEEPEST).fold(&mut *root, |caller, name| {
                let node = caller.callees.entry(name).or_default();
                node.nanos += nanos;
                node
            });
        }
    })
}

impl Node {
    fn depth(&self) -> usize {
        1 + self.callees.values().map(Node::depth).max().unwrap_or(0)
    }

    /// Draws it from `start` nanoseconds of `total` on, with its callees in the rows above.
    fn draw(&self, name: &str, (mut start, total): (u64, f64), row: usize, svg: &mut String) {
        let (x, y, width) = (start as f64 / total * WIDTH, row * ROW, self.nanos as f64 / total * WIDTH);
        if width < 0.2 {
            return;
        }
        let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace(char::is_control, "?");
        let short: String =
            name.rsplit('.').next().unwrap_or(name).chars().take((width / LETTER - 1.0) as usize).collect();
        let (hue, share) = (name.bytes().map(usize::from).sum::<usize>() % 50, 100.0 * width / WIDTH);
        _ = writeln!(
            svg,
            "<g><title>{} ({:.0} ms, {share:.1}%)</title><rect x='{x:.1}' y='{y}' width='{width:.1}' height='{}' \
             fill='hsl({hue},85%,65%)'/><text x='{:.1}' y='{}'>{}</text></g>",
            escaped(name),
            self.nanos as f64 / 1e6,
            ROW - 1,
            x + 3.0,
            y + ROW - 4,
            escaped(&short)
        );
        for (name, callee) in &self.callees {
            callee.draw(name, (start, total), row - 1, svg);
            start += callee.nanos;
        }
    }
}

/// Writes the graph, as the VM ends.
pub(crate) fn finish() {
    let (Some(path), root) = (&vm().options.flame_graph, ROOT.lock()) else { return };
    let height = root.depth() * ROW;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' font-family='monospace' font-size='11'>\n"
    );
    root.draw("all", (0, root.nanos.max(1) as f64), root.depth() - 1, &mut svg);
    if let Err(error) = std::fs::write(path, svg + "</svg>\n") {
        eprintln!("vela: cannot write {}: {error}", path.display());
    }
}
