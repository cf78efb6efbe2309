//! What baseline code counts for the optimizer.
//!
//! A profile is an array of 32-bit words below 2 GB, zero at first. Threads update it without locks, so a count may
//! be low, but one that is not zero stands for something that happened. The interpreter counts nothing.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;
use vela_classfile::bytecode::{Instruction, InvokeKind, instructions};
use vela_classfile::flow::Flow;
use vela_classfile::{BasicType, field_types};

use crate::abi::ClassId;
use crate::masm::{Binary, Cond, Masm, Mem, Reg, Test, Width};

/// A type record is this many pairs of a class and its count, then the count of other classes, then that of nulls.
const CLASSES: usize = 4;
const OTHERS: usize = 2 * CLASSES;
const NULLS: usize = OTHERS + 1;
/// A saved profile stands for about so many entries.
const SAVED_ENTRIES: u32 = 4_000;

/// The classes that an instruction has met, most frequent first.
#[derive(Clone, Default, Debug)]
pub struct TypeProfile {
    pub classes: SmallVec<[(ClassId, u32); CLASSES]>,
    pub others: u32,
    pub saw_null: bool,
}

impl TypeProfile {
    pub fn sole_class(&self) -> Option<ClassId> {
        (self.classes.len() == 1 && self.others == 0).then(|| self.classes[0].0)
    }
}

/// The argument whose classes a call records, counting any receiver: the first that may well be of several.
pub(crate) fn watched_argument(kind: InvokeKind, descriptor: &[u8]) -> Option<usize> {
    let is_open = |ty: &&[u8]| *ty == b"Ljava/lang/Object;" || ty.starts_with(b"L") && !ty.starts_with(b"Ljava/lang/");
    let at = field_types(descriptor).0.iter().position(is_open).filter(|_| kind != InvokeKind::Dynamic)?;
    Some(at + usize::from(kind.has_receiver()))
}

/// What stands for a bci in the record of that argument. No instruction starts there.
pub(crate) fn argument_key(bci: u32) -> u32 {
    bci + 1
}

pub struct Profile {
    /// The bci and the first word of each record. Word 0 counts entries.
    records: Box<[(u32, u32)]>,
    /// The first word of each type record.
    typed: Box<[u32]>,
    words: &'static [AtomicU32],
}

/// How many plain counters an instruction has.
fn counters(instruction: &Instruction) -> usize {
    match instruction {
        Instruction::IfZero(..) | Instruction::IfCompare(..) => 2,
        Instruction::Switch(switch) => switch.cases().len() + 1,
        _ => 0,
    }
}

fn records_types(instruction: &Instruction) -> bool {
    matches!(
        instruction,
        Instruction::Invoke(InvokeKind::Virtual | InvokeKind::Interface, _)
            | Instruction::CheckCast(_)
            | Instruction::InstanceOf(_)
            | Instruction::ArrayLoad(BasicType::Reference)
            | Instruction::ArrayStore(BasicType::Reference)
    )
}

fn add_class(record: &[AtomicU32], class: ClassId, count: u32) {
    let pair = record[..OTHERS].chunks(2).find(|pair| [0, class.0].contains(&pair[0].load(Relaxed)));
    let counter = pair.inspect(|pair| pair[0].store(class.0, Relaxed)).map_or(&record[OTHERS], |pair| &pair[1]);
    counter.store(counter.load(Relaxed).saturating_add(count), Relaxed);
}

impl Profile {
    /// An empty profile for a method. `allocate` gives so many zeroed words, below 2 GB.
    pub fn new(flow: &Flow, allocate: impl FnOnce(usize) -> &'static [AtomicU32]) -> Profile {
        let (mut records, mut typed, mut next) = (Vec::new(), Vec::new(), 1);
        for (bci, instruction) in instructions(flow.code.bytes, 0) {
            let watches = matches!(instruction, Instruction::Invoke(kind, index)
                if watched_argument(kind, flow.pool.name_and_type(index).1).is_some());
            if let words @ 1.. = counters(&instruction) {
                records.push((bci, next as u32));
                next += words;
            }
            for key in records_types(&instruction).then_some(bci).into_iter().chain(watches.then(|| argument_key(bci)))
            {
                records.push((key, next as u32));
                typed.push(next as u32);
                next += NULLS + 1;
            }
        }
        Profile { records: records.into(), typed: typed.into(), words: allocate(next) }
    }

    fn record(&self, bci: u32) -> &[AtomicU32] {
        let Ok(index) = self.records.binary_search_by_key(&bci, |record| record.0) else { return &[] };
        let end = self.records.get(index + 1).map_or(self.words.len(), |next| next.1 as usize);
        &self.words[self.records[index].1 as usize..end]
    }

    /// How often baseline code was entered.
    pub fn invocations(&self) -> u32 {
        self.words[0].load(Relaxed)
    }

    /// How often a conditional branch was taken, and how often not.
    pub fn branch(&self, bci: u32) -> [u32; 2] {
        let record = self.record(bci);
        [record[0].load(Relaxed), record[1].load(Relaxed)]
    }

    /// The count of each case of a switch, then of its default.
    pub fn switch(&self, bci: u32) -> Vec<u32> {
        self.record(bci).iter().map(|count| count.load(Relaxed)).collect()
    }

    /// The receivers of a dispatched call, the objects that a type test saw, the arrays that `aastore` stored to, or the
    /// flat arrays that `aaload` met. With flat arrays, the nulls are among the elements.
    pub fn types(&self, bci: u32) -> Option<TypeProfile> {
        let record: &[AtomicU32; NULLS + 1] = self.record(bci).try_into().ok()?;
        let word = |index: usize| record[index].load(Relaxed);
        let pairs = (0..CLASSES).map(|i| (ClassId(word(2 * i)), word(2 * i + 1).max(1)));
        let mut classes: SmallVec<_> = pairs.filter(|(class, _)| class.0 != 0).collect();
        classes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        Some(TypeProfile { classes, others: word(OTHERS), saw_null: word(NULLS) != 0 })
    }

    /// Notes an access of a flat array by the instruction at `bci`.
    pub fn record_flat_array(&self, bci: u32, class: ClassId, met_null: bool) {
        let record = self.record(bci);
        add_class(record, class, 1);
        if met_null {
            record[NULLS].store(1, Relaxed);
        }
    }

    fn type_records(&self) -> impl Iterator<Item = usize> {
        self.typed.iter().map(|&start| start as usize)
    }

    /// The words for a later run, in which the classes have other ids. One that has none is left out.
    pub fn save(&self, later_id: impl Fn(ClassId) -> Option<ClassId>) -> Vec<u32> {
        // Counts shrink so that they cannot overflow from run to run, but none becomes zero.
        let shrink = (self.invocations() / SAVED_ENTRIES).max(1);
        let mut words: Vec<_> =
            self.words.iter().map(|word| word.load(Relaxed).div_ceil(shrink).min(1 << 28)).collect();
        for start in self.type_records() {
            for at in (start..start + OTHERS).step_by(2) {
                words[at] = later_id(ClassId(self.words[at].load(Relaxed))).map_or(0, |id| id.0);
            }
        }
        words
    }

    /// Adds words that were saved, with those of their classes that are `known`.
    pub fn add(&self, saved: &[u32], known: impl Fn(ClassId) -> Option<ClassId>) {
        let mut counts = saved.to_vec();
        for start in self.type_records() {
            for at in (start..start + OTHERS).step_by(2) {
                let [class, count] = [at, at + 1].map(|at| std::mem::take(&mut counts[at]));
                if let Some(class) = (class != 0).then(|| known(ClassId(class))).flatten() {
                    add_class(&self.words[start..], class, count);
                }
            }
        }
        self.words
            .iter()
            .zip(counts)
            .filter(|pair| pair.1 != 0)
            .for_each(|(word, count)| _ = word.fetch_add(count, Relaxed));
    }

    /// Removes the classes that `is_dead` picks.
    pub fn forget_classes(&self, is_dead: impl Fn(ClassId) -> bool) {
        for start in self.type_records() {
            for pair in self.words[start..][..OTHERS].chunks(2) {
                if matches!(pair[0].load(Relaxed), class @ 1.. if is_dead(ClassId(class))) {
                    pair.iter().for_each(|word| word.store(0, Relaxed));
                }
            }
        }
    }

    pub(crate) fn invocations_address(&self) -> u32 {
        self.words.as_ptr() as u32
    }

    pub(crate) fn address(&self, bci: u32) -> u32 {
        self.record(bci).as_ptr() as u32
    }
}

pub(crate) fn count(m: &mut dyn Masm, counter: Mem) {
    m.update(Binary::Add, Width::W32, counter, 1.into());
}

/// The routine that adds `object` to the type record at `record`. It changes no register but `object`.
pub(crate) fn type_recorder(m: &mut dyn Masm, record: Reg, object: Reg) {
    let word = |index: usize| Mem::at(record, 4 * index as i32);
    let null = m.label();
    m.branch(Test::zero(Width::W64, object), null);
    crate::snippets::load_class(m, object, object);
    for i in 0..CLASSES {
        let (different, same, next) = (m.label(), m.label(), m.label());
        m.branch32(Cond::Ne, word(2 * i), object, different);
        m.bind(same);
        count(m, word(2 * i + 1));
        m.ret();
        m.bind(different);
        m.branch(Test::nonzero(Width::W32, word(2 * i)), next);
        m.store32(word(2 * i), object);
        m.jump(same);
        m.bind(next);
    }
    count(m, word(OTHERS));
    m.ret();
    m.bind(null);
    m.store32(word(NULLS), 1);
    m.ret();
}
