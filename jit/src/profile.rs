//! What baseline code counts for the optimizer.
//!
//! A profile is an array of 32-bit words below 2 GB, zero at first. Threads update it without locks, so a count may
//! be low, but one that is not zero stands for something that happened. The interpreter counts nothing.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;
use vela_classfile::BasicType;
use vela_classfile::bytecode::{Instruction, InvokeKind, instructions};

use crate::abi::ClassId;
use crate::masm::{Binary, Cond, Masm, Mem, Reg, Test, Width};

/// A type record is this many pairs of a class and its count, then the count of other classes, then that of nulls.
const CLASSES: usize = 2;
const OTHERS: usize = 2 * CLASSES;
const NULLS: usize = OTHERS + 1;

/// The classes that an instruction has met, most frequent first.
#[derive(Clone, Default, Debug)]
pub struct TypeProfile {
    pub classes: SmallVec<[(ClassId, u32); 2]>,
    pub others: u32,
    pub saw_null: bool,
}

pub struct Profile {
    /// The bci and the first word of each record. Word 0 counts entries.
    records: Box<[(u32, u32)]>,
    words: &'static [AtomicU32],
}

fn record_words(instruction: &Instruction) -> usize {
    match instruction {
        Instruction::IfZero(..) | Instruction::IfCompare(..) => 2,
        Instruction::Switch(switch) => switch.cases().len() + 1,
        Instruction::Invoke(InvokeKind::Virtual | InvokeKind::Interface, _)
        | Instruction::CheckCast(_)
        | Instruction::InstanceOf(_)
        | Instruction::ArrayLoad(BasicType::Reference)
        | Instruction::ArrayStore(BasicType::Reference) => NULLS + 1,
        _ => 0,
    }
}

impl Profile {
    /// An empty profile for a method's bytecode. `allocate` gives so many zeroed words, below 2 GB.
    pub fn new(bytecode: &[u8], allocate: impl FnOnce(usize) -> &'static [AtomicU32]) -> Profile {
        let (mut records, mut next) = (Vec::new(), 1);
        for (bci, instruction) in instructions(bytecode, 0) {
            if let words @ 1.. = record_words(&instruction) {
                records.push((bci, next as u32));
                next += words;
            }
        }
        Profile { records: records.into(), words: allocate(next) }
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
        let pair = record[..OTHERS].chunks(2).find(|pair| [0, class.0].contains(&pair[0].load(Relaxed)));
        let counter = pair.inspect(|pair| pair[0].store(class.0, Relaxed)).map_or(&record[OTHERS], |pair| &pair[1]);
        counter.store(counter.load(Relaxed).saturating_add(1), Relaxed);
        if met_null {
            record[NULLS].store(1, Relaxed);
        }
    }

    /// Removes the classes that `is_dead` picks. `bytecode` is that which the profile was made for.
    pub fn forget_classes(&self, bytecode: &[u8], is_dead: impl Fn(ClassId) -> bool) {
        let is_typed = |bci| !matches!(vela_classfile::bytecode::decode(bytecode, bci).0, Instruction::Switch(_));
        for &(bci, _) in self.records.iter().filter(|&&(bci, _)| self.record(bci).len() == NULLS + 1 && is_typed(bci)) {
            for pair in self.record(bci)[..OTHERS].chunks(2) {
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
