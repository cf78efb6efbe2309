//! The collectors against a mock VM: random graphs checked against a model, and the special cases one by one.

mod mock;

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use mock::{Kind, REFERENCE, Vm, id, object};
use vela_gc::barrier::Hook;
use vela_gc::layout::state;
use vela_gc::{Cause, Collector, Config, Strength, World};

const YOUNG: Cause = Cause::Allocation(0);

const COLLECTORS: [Collector; 3] = [Collector::Parallel, Collector::G1, Collector::Z];

/// Each way to collect everything, and a young collection where there is one.
fn collections() -> impl Iterator<Item = (Collector, Cause)> {
    let all = COLLECTORS
        .into_iter()
        .flat_map(|collector| [YOUNG, Cause::Explicit, Cause::LastDitch].map(|cause| (collector, cause)));
    all.filter(|&pair| pair != (Collector::Z, YOUNG))
}

fn config(megabytes: usize) -> Config {
    Config { max_bytes: Some(megabytes << 20), verify: true, ..Config::default() }
}

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

/// The graph as it should be: for each id, its kind and the ids in its slots. Id 0 is null.
struct Model {
    nodes: Vec<(Kind, Vec<u32>)>,
    roots: Vec<u32>,
}

impl Model {
    fn check(&self, vm: &Vm) {
        let mut seen = HashMap::new();
        let mut work: Vec<_> = vm.strong.iter().map(|root| root.get()).zip(self.roots.iter().copied()).collect();
        while let Some((address, expected)) = work.pop() {
            assert_eq!(if address == 0 { 0 } else { id(address) }, expected);
            if address == 0 || seen.insert(expected, address).inspect(|&first| assert_eq!(first, address)).is_some() {
                continue;
            }
            assert_eq!(object(address).state().load(Relaxed) >> state::HASH_SHIFT, expected);
            let (kind, edges) = &self.nodes[expected as usize];
            if let Kind::Bytes(length @ 1..) = *kind {
                // SAFETY: the last element of a live array.
                assert_eq!(unsafe { *((object(address).elements() + length - 1) as *const u8) }, expected as u8);
            }
            work.extend(edges.iter().enumerate().map(|(index, &edge)| (vm.load(vm.slot(address, index)), edge)));
        }
    }
}

/// Allocates, links, copies, pins and drops at random, and compares the heap with the model now and then.
fn churn(config: Config, seed: u64, steps: usize) -> Vm {
    let (vm, mut random) = (Vm::new(config), Random(seed));
    let mut model = Model { nodes: vec![(Kind::Pair, Vec::new())], roots: vec![0; vm.strong.len()] };
    let mut pinned = 0;
    for step in 0..steps {
        let (kind, slots) = match random.below(2000) {
            0 => (Kind::Bytes(100_000 + random.below(600_000)), 0),
            1 if step % 4 == 0 => (Kind::Array(40_000), 40_000),
            2..20 => (Kind::Bytes(random.below(20_000)), 0),
            20..30 => (Kind::Array(700), 700),
            30..60 => (Kind::Mirror, 3),
            60..300 => (Kind::Bytes(random.below(100)), 0),
            300..600 => (Kind::Array(step % 9), step % 9),
            _ => (Kind::Pair, 2),
        };
        let new = model.nodes.len() as u32;
        let Some(address) = vm.allocate(kind, new) else {
            pinned = 0;
            vm.pinned.set(0);
            vm.strong.iter().for_each(|root| root.set(0));
            model.roots.fill(0);
            continue;
        };
        object(address).state().store(new << state::HASH_SHIFT, Relaxed);
        if let Kind::Bytes(length @ 1..) = kind {
            // SAFETY: the last element of a new array.
            unsafe { *((object(address).elements() + length - 1) as *mut u8) = new as u8 };
        }
        model.nodes.push((kind, vec![0; slots]));
        // Root 1 is for the pinned object.
        let (root, other) = (2 + random.below(vm.strong.len() - 2), 2 + random.below(vm.strong.len() - 2));
        let mut link = |from: (usize, u32), to: (usize, u32), choice: usize| {
            let edges = &mut model.nodes[from.1 as usize].1;
            if let Some(index) = choice.checked_rem(edges.len()) {
                edges[index] = to.1;
                vm.store(vm.slot(from.0, index), to.0);
            }
        };
        let [held, holder] = [root, other].map(|root| (vm.strong[root].get(), model.roots[root]));
        link((address, new), held, random.below(1 << 20));
        link(holder, (address, new), random.below(1 << 20));
        if slots > 0
            && random.below(4) == 0
            && (!matches!(model.nodes[held.1 as usize].0, Kind::Array(700..)) || step % 64 == 0)
        {
            vm.strong[root].set(address);
            model.roots[root] = new;
        }
        if let (Kind::Array(length @ 2..), edges) = &mut model.nodes[holder.1 as usize] {
            let count = random.below((*length).min(300));
            let (from, to) = (random.below(*length - count), random.below(*length - count));
            edges.copy_within(from..from + count, to);
            // SAFETY: both ranges are in the array.
            unsafe { vm.heap.access().copy(vm.slot(holder.0, from), vm.slot(holder.0, to), count) };
        }
        assert_eq!(vm.strong[1].get(), pinned, "a pinned object moved");
        if random.below(5000) == 0 {
            vm.pinned.set(address);
            (pinned, model.roots[1]) = (address, new);
            vm.strong[1].set(address);
        }
        if random.below(20_000) == 0 {
            vm.collect([Cause::Explicit, Cause::LastDitch][random.below(2)]);
            model.check(&vm);
        }
    }
    model.check(&vm);
    vm
}

#[test]
fn random_graphs_survive_in_every_configuration() {
    for (collector, seed) in COLLECTORS.into_iter().flat_map(|collector| (0..8).map(move |seed| (collector, seed))) {
        let workers = Some(if seed & 2 != 0 { 4 } else { 1 });
        let config = Config {
            collector,
            young_bytes: Some(1 << 20),
            wide_references: seed & 1 != 0,
            workers,
            concurrent_workers: workers,
            ..config(if seed & 4 != 0 { 3000 } else { 24 })
        };
        let statistics = churn(config, seed, 40_000).heap.statistics();
        assert!(collector == Collector::Z || statistics.young.count > 8, "{collector:?}, seed {seed}: {statistics:?}");
    }
}

#[test]
fn random_graphs_survive_in_a_heap_that_fills() {
    for (collector, seed) in COLLECTORS.into_iter().flat_map(|collector| (0..3).map(move |seed| (collector, seed))) {
        assert!(churn(Config { collector, ..config(3) }, seed, 40_000).heap.statistics().full.count > 1);
    }
}

#[test]
fn random_graphs_survive_stress() {
    for collector in COLLECTORS {
        let statistics = churn(Config { collector, stress_interval: 20, ..config(32) }, 1, 4000).heap.statistics();
        assert!(collector == Collector::Z || statistics.young.count + statistics.full.count >= 200);
    }
}

#[test]
fn a_full_heap_refuses_and_recovers() {
    for collector in COLLECTORS.into_iter().chain([Collector::Epsilon]) {
        let vm = Vm::new(Config { collector, workers: Some(2), ..config(16) });
        let mut count = 0;
        while let Some(pair) = vm.allocate(Kind::Pair, count) {
            vm.store(vm.slot(pair, 0), vm.strong[0].replace(pair));
            count += 1;
        }
        assert!(count as usize * 32 > 15 << 20, "{collector:?} held only {count} pairs");
        let list = std::iter::successors(Some(vm.strong[0].take()), |&pair| {
            Some(vm.load(vm.slot(pair, 0))).filter(|&next| next != 0)
        });
        assert!(list.map(id).eq((0..count).rev()));
        assert_eq!(vm.allocate(Kind::Bytes(12 << 20), 0).is_some(), collector != Collector::Epsilon);
        assert!(vm.heap.committed_bytes() <= vm.heap.max_bytes());
    }
}

#[test]
fn dead_large_objects_need_no_full_collection() {
    for collector in COLLECTORS {
        let vm = Vm::new(Config { collector, ..config(64) });
        (0..100).for_each(|_| vm.strong[0].set(vm.allocate(Kind::Bytes(3 << 20), 0).unwrap()));
        assert_eq!(vm.heap.statistics().full.count, 0, "{collector:?}");
    }
}

/// Replaces the entries of a table at random, so that old regions thin out but never empty.
#[test]
fn concurrent_collectors_empty_sparse_regions_with_no_full_collection() {
    const ENTRIES: usize = 20_000;
    for collector in [Collector::G1, Collector::Z] {
        let vm = Vm::new(Config { collector, young_bytes: Some(1 << 20), ..config(48) });
        let (mut random, mut model) = (Random(1), vec![0; ENTRIES]);
        vm.strong[0].set(vm.allocate(Kind::Array(ENTRIES), 0).unwrap());
        for new in 1..=400_000 {
            // One entry in ten is never replaced.
            let index = Some(random.below(ENTRIES)).filter(|&index| index % 10 != 0 || model[index] == 0).unwrap_or(1);
            let entry = vm.allocate(Kind::Bytes(300), new).unwrap();
            vm.store(vm.slot(vm.strong[0].get(), index), entry);
            model[index] = new;
            // However busy the machine is, marking keeps up.
            while collector == Collector::G1 && new % 1000 == 0 && vm.heap.is_armed(Hook::Log) {
                vm.wait(&std::thread::yield_now);
            }
        }
        assert!((0..ENTRIES).map(|index| id(vm.load(vm.slot(vm.strong[0].get(), index)))).eq(model));
        let statistics = vm.heap.statistics();
        assert!(statistics.full.count == 0 && statistics.cycles.count > 0, "{collector:?}: {statistics:?}");
    }
}

#[test]
fn memory_is_given_back() {
    for collector in COLLECTORS {
        let vm = Vm::new(Config { collector, verify: false, ..config(2000) });
        vm.strong[0].set(vm.allocate(Kind::Bytes(400 << 20), 0).unwrap());
        assert!(vm.heap.committed_bytes() > 400 << 20);
        vm.strong[0].set(0);
        vm.collect(Cause::Explicit);
        assert!(vm.heap.committed_bytes() < 300 << 20, "{collector:?} keeps {}", vm.heap.committed_bytes());
    }
}

#[test]
fn tags_derived_pointers_and_alignment_follow_a_move() {
    for (collector, cause) in collections() {
        let vm = Vm::new(Config { collector, ..config(16) });
        vm.allocate(Kind::Bytes(200), 0);
        let array = vm.allocate(Kind::Bytes(2000), 7).unwrap();
        vm.strong[0].set(array);
        vm.strong[1].set(array + 1);
        vm.derived.set(array + 5000);
        vm.collect(cause);
        let moved = vm.strong[0].get();
        assert_ne!(moved, array);
        assert_eq!((id(moved), vm.strong[1].get(), vm.derived.get()), (7, moved + 1, moved + 5000));
        assert_eq!([array, moved].map(|address| object(address).elements() % 64), [0, 0]);
    }
}

#[test]
fn references_are_settled_in_order_of_strength() {
    use Strength::{Final, Phantom, Soft, Weak};
    for (collector, cause) in collections() {
        let vm = Vm::new(Config { collector, ..config(16) });
        // Reference number n is in root n. Referent 100 has a finalizer, 101 is only softly held, 102 is alive.
        let cases = [(Weak, 100), (Final, 100), (Phantom, 100), (Soft, 101), (Weak, 102), (Phantom, 103)];
        let referents = [100, 101, 102, 103].map(|id| vm.allocate(Kind::Pair, id).unwrap());
        for (index, (strength, referent)) in cases.into_iter().enumerate() {
            vm.strong[index].set(vm.allocate(Kind::Reference(strength), index as u32).unwrap());
            vm.store(vm.strong[index].get() + REFERENCE.referent as usize, referents[referent - 100]);
        }
        vm.strong[10].set(referents[2]);
        referents.iter().zip(&vm.weak).for_each(|(&referent, root)| root.set(referent));
        vm.collect(cause);

        let id_or_null = |address| if address == 0 { 0 } else { id(address) };
        let soft = if cause == Cause::LastDitch { 0 } else { 101 };
        let held = (0..6).map(|index| id_or_null(vm.load(vm.strong[index].get() + REFERENCE.referent as usize)));
        assert_eq!(held.collect::<Vec<_>>(), [0, 100, 100, soft, 102, 0]);
        assert_eq!(vm.weak[..4].iter().map(|root| id_or_null(root.get())).collect::<Vec<_>>(), [100, soft, 102, 0]);
        // A second collection must find nothing more, and keep the list intact.
        vm.collect(cause);
        let next =
            |&reference: &usize| Some(vm.load(reference + REFERENCE.discovered as usize)).filter(|&next| next != 0);
        let mut pending: Vec<_> = std::iter::successors(Some(vm.pending.get()), next).map(id).collect();
        pending.sort_unstable();
        assert_eq!(pending, if soft == 0 { &[0, 1, 3, 5][..] } else { &[0, 1, 5] });
    }
}

#[test]
#[should_panic(expected = "without a barrier")]
fn verification_finds_a_missing_barrier() {
    let vm = Vm::new(Config { wide_references: true, ..config(16) });
    vm.strong[0].set(vm.allocate(Kind::Pair, 1).unwrap());
    vm.collect(Cause::Explicit);
    let young = vm.allocate(Kind::Pair, 2).unwrap();
    // SAFETY: a wide slot of a live object.
    unsafe { *(vm.slot(vm.strong[0].get(), 0) as *mut usize) = young };
    vm.collect(YOUNG);
}

#[test]
fn groups_live_while_their_keys_or_instances_do() {
    COLLECTORS.into_iter().for_each(check_groups);
}

fn check_groups(collector: Collector) {
    let vm = Vm::new(Config { collector, ..config(16) });
    // Group 0 holds an instance of group 1's class. Only an object awaiting finalization holds group 2's key.
    let kinds = [Kind::Pair, Kind::Owned, Kind::Pair, Kind::Pair, Kind::Pair, Kind::Pair];
    let objects: Vec<_> = kinds.into_iter().zip(1..).map(|(kind, id)| vm.allocate(kind, id).unwrap()).collect();
    let groups = vm.groups.get_or_init(|| objects.chunks(2).map(|pair| [pair[0].into(), pair[1].into()]).collect());
    vm.strong[0].set(objects[0]);
    vm.strong[1].set(vm.allocate(Kind::Reference(Strength::Final), 7).unwrap());
    vm.store(vm.strong[1].get() + REFERENCE.referent as usize, objects[4]);
    let ids =
        || groups.iter().flatten().map(|slot| if slot.get() == 0 { 0 } else { id(slot.get()) }).collect::<Vec<_>>();
    vm.collect(Cause::Explicit);
    assert_eq!(ids(), [1, 2, 3, 4, 5, 6]);
    vm.strong[0].set(0);
    if collector != Collector::Z {
        vm.collect(YOUNG);
        assert_eq!(ids(), [1, 2, 3, 4, 5, 6]);
    }
    vm.collect(Cause::Explicit);
    assert_eq!(ids(), [0, 0, 0, 0, 5, 6]);
}
