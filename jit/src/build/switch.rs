//! Switches, as trees of tests balanced by frequency, with jump tables where the keys are dense.

use vela_classfile::bytecode::Switch;

use super::Builder;
use super::branches::ENOUGH_RUNS;
use super::control::Path;
use crate::ir::{BinaryOp, Block, Cond, Op, Value};
use crate::runtime::Reason;

const FEWEST_TABLE_RANGES: usize = 5;
const TABLE_ENTRIES_PER_RANGE: i64 = 8;
/// A range taken more often than this is tested for before all others.
const DOMINANT: f32 = 0.6;

/// Consecutive keys with one target.
#[derive(Clone, Copy)]
struct Keys {
    low: i64,
    high: i64,
    target: u32,
    /// How often the target was taken, by any key.
    count: u32,
    weight: f32,
}

fn weight(ranges: &[Keys]) -> f32 {
    ranges.iter().map(|keys| keys.weight).sum()
}

/// Covers all ints.
fn ranges(switch: Switch, counts: &[u32]) -> Vec<Keys> {
    let count = |index: usize| counts.get(index).copied().unwrap_or(0);
    let default_count = count(switch.cases().len());
    let mut ranges: Vec<Keys> = Vec::new();
    let mut add = |low: i64, high: i64, target: u32, count: u32, weight: f32| match ranges.last_mut() {
        _ if low > high => {}
        Some(last) if last.target == target => {
            (last.high, last.count, last.weight) = (high, last.count.max(count), last.weight + weight);
        }
        _ => ranges.push(Keys { low, high, target, count, weight: weight + 0.01 }),
    };
    let gap_weight = default_count as f32 / (switch.cases().len() + 1) as f32;
    let mut next = i64::from(i32::MIN);
    for (index, (key, target)) in switch.cases().enumerate() {
        add(next, i64::from(key) - 1, switch.default, default_count, gap_weight);
        add(key.into(), key.into(), target, count(index), count(index) as f32);
        next = i64::from(key) + 1;
    }
    add(next, i32::MAX.into(), switch.default, default_count, gap_weight);
    ranges
}

impl Builder<'_> {
    pub(super) fn switch(&mut self, switch: Switch, key: Value) {
        let info = &self.scope().info;
        let profile = self.runtime.switch_profile(info.id, self.scope().bci).filter(|_| !info.is_shared_adapter);
        let counts = profile.unwrap_or_default();
        let runs = counts.iter().fold(0, |sum: u32, &count| sum.saturating_add(count));
        let ranges = ranges(switch, &counts);
        if let Some(key) = self.e.graph.as_constant(key) {
            return self.jump(ranges[ranges.partition_point(|keys| keys.high < key)].target);
        }
        let prune = runs >= ENOUGH_RUNS && self.may_assume(Reason::Unreached);
        self.choose(key, &ranges, prune, true);
    }

    fn choose(&mut self, key: Value, ranges: &[Keys], prune: bool, may_peel: bool) {
        if !self.is_reachable() {
            return;
        }
        if let [only] = ranges {
            return self.follow_edge(only.target, only.count, prune);
        }
        let total = weight(ranges);
        let inner = &ranges[1..ranges.len() - 1];
        let dominant = inner.iter().find(|keys| may_peel && keys.weight > DOMINANT * total);
        if let Some(keys) = dominant {
            let (_, otherwise) = self.fork_on_keys(key, keys.low, keys.high, keys.weight / total);
            self.follow_edge(keys.target, keys.count, prune);
            self.resume(otherwise);
            return self.choose(key, ranges, prune, false);
        }
        if inner.len() >= FEWEST_TABLE_RANGES
            && let (low, high) = (inner[0].low, inner[inner.len() - 1].high)
            && high - low < TABLE_ENTRIES_PER_RANGE * inner.len() as i64
        {
            let (index, outside) = self.fork_on_keys(key, low, high, weight(inner) / total);
            if self.is_reachable() {
                self.table(index, inner, prune);
            }
            self.resume(outside);
            return self.choose(key, &[ranges[0], ranges[ranges.len() - 1]], prune, false);
        }
        let mut below = 0.0;
        let reaches_half = |keys: &Keys| {
            below += keys.weight;
            below >= total / 2.0
        };
        let split = (ranges.iter().position(reaches_half).unwrap_or(0) + 1).min(ranges.len() - 1);
        let pivot = self.int(ranges[split].low as i32);
        let otherwise = self.fork(Cond::Lt, key, pivot, weight(&ranges[..split]) / total);
        self.choose(key, &ranges[..split], prune, true);
        self.resume(otherwise);
        self.choose(key, &ranges[split..], prune, true);
    }

    /// Goes on where the key is from `low` to `high`. Returns its distance from `low`, and the other path.
    fn fork_on_keys(&mut self, key: Value, low: i64, high: i64, chance: f32) -> (Value, Path) {
        let index = self.e.with_constant(BinaryOp::Sub, key, low);
        let (cond, value, bound) = if low == high { (Cond::Eq, key, low) } else { (Cond::BelowEq, index, high - low) };
        let bound = self.int(bound as i32);
        (index, self.fork(cond, value, bound, chance))
    }

    fn table(&mut self, index: Value, ranges: &[Keys], prune: bool) {
        let (mut table, mut succs) = (Vec::new(), Vec::<(Block, f32)>::new());
        let mut targets: Vec<Keys> = Vec::new();
        let mut numbers = rustc_hash::FxHashMap::default();
        let total = weight(ranges);
        for keys in ranges {
            let number = *numbers.entry(keys.target).or_insert_with(|| {
                targets.push(*keys);
                succs.push((self.e.graph.new_block(), 0.0));
                succs.len() - 1
            });
            succs[number].1 += keys.weight / total;
            targets[number].count = targets[number].count.max(keys.count);
            table.extend((keys.low..=keys.high).map(|_| number as u32));
        }
        let Path(block, frequency) = self.suspend();
        let graph = &mut self.e.graph;
        graph.terminate(block, Op::Switch(graph.switches.len() as u32), &[index], &succs);
        graph.switches.push(table);
        for (keys, (succ, chance)) in targets.into_iter().zip(succs) {
            self.e.enter(succ);
            self.frequency = frequency * chance;
            self.follow_edge(keys.target, keys.count, prune);
        }
    }
}
