//! The named modules as plain data, for the start-up cache.

use super::{Audience, Module, NAMED};
use crate::symbol::Symbol;
use crate::{Handle, Mutator};

/// It refers to others by their places in the snapshot.
#[derive(Clone)]
struct Described {
    name: Vec<u8>,
    version: Option<Vec<u8>>,
    is_open: bool,
    reads: Audience<u16>,
    packages: Vec<(Vec<u8>, Audience<u16>)>,
}

#[derive(Clone, Default)]
pub struct Snapshot(Vec<Described>);

impl Snapshot {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_incubating(&self) -> bool {
        self.0.iter().any(|module| module.name.starts_with(b"jdk.incubator."))
    }
}

/// Gives their objects too. None reads or exports to a particular unnamed module yet.
pub fn snapshot(t: &Mutator) -> (Snapshot, Vec<Handle<'_>>) {
    let all: Vec<&Module> = NAMED.lock().iter().map(|(_, &module)| module).collect();
    let place = |module: &&Module| all.iter().position(|each| each == module).expect("a named module") as u16;
    let describe = |&module: &&Module| {
        let packages = module.loader.packages.read();
        let own = packages.iter().filter(|(_, package)| package.module == module);
        Described {
            name: module.name.expect("a named module").to_vec(),
            version: module.version.get().map(|version| version.to_vec()),
            is_open: module.is_open,
            reads: module.reads.lock().map(place),
            packages: own.map(|(name, package)| (name.to_vec(), package.exports.lock().map(place))).collect(),
        }
    };
    (Snapshot(all.iter().map(describe).collect()), all.iter().filter_map(|module| module.object(t)).collect())
}

/// Defines them for objects that are as theirs were. No module has been defined yet.
pub fn restore(t: &Mutator, snapshot: &'static Snapshot, objects: &[Handle]) {
    let register = |(saved, &object): (&'static Described, _)| {
        Module::register(t, object, Symbol(&saved.name), saved.is_open, saved.version.as_deref().map(Symbol))
    };
    let all: Vec<_> = snapshot.0.iter().zip(objects).map(register).collect();
    let live = |audience: &Audience<u16>| audience.map(|&place| all[usize::from(place)]);
    for ((saved, &module), &object) in snapshot.0.iter().zip(&all).zip(objects) {
        *module.reads.lock() = live(&saved.reads);
        module.add_packages(saved.packages.iter().map(|(name, exports)| (Symbol(name), live(exports))));
        module.bind(t, object);
    }
}
