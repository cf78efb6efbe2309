//! What a method gains once it runs: bytecode ready to interpret, its analysis, its profile and its compiled code.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use vela_classfile::bytecode::{self, Instruction, InvokeKind, op};
use vela_classfile::flow::{self, Flow};
use vela_classfile::{Code, Kind};
use vela_jit::abi::Site;
use vela_jit::profile::Profile;

use super::code::Blob;
use crate::{Method, optimizer};

pub struct Body {
    /// The code that runs; `None` for a method that has none.
    pub code: Option<Code<'static>>,
    /// The bytes of `code`, with each `invokedynamic`'s site index for its operands.
    pub bytecode: &'static [u8],
    flow: OnceLock<Box<Flow<'static>>>,
    /// The slots that hold references, by bci and whether a call is under way.
    references: Mutex<FxHashMap<(u32, bool), Vec<u32>>>,
    pub profile: OnceLock<Profile>,
    /// `None` inside if the code cache had no room.
    pub baseline: OnceLock<Option<&'static Blob>>,
    pub(crate) optimizer: optimizer::MethodState,
}

impl Method {
    pub fn body(&self) -> &Body {
        self.body.get_or_init(|| {
            let code = self.runnable_code().expect("a linked class");
            let bytecode = code.map_or(&[][..], |code| self.number_dynamic_sites(code.bytes));
            self.header.bytecode.store(bytecode.as_ptr() as usize, Relaxed);
            Box::new(Body {
                code,
                bytecode,
                flow: OnceLock::new(),
                references: Mutex::default(),
                profile: OnceLock::new(),
                baseline: OnceLock::new(),
                optimizer: Default::default(),
            })
        })
    }

    /// Gives each `invokedynamic` a site of its own, in a copy of the code.
    fn number_dynamic_sites(&self, bytes: &'static [u8]) -> &'static [u8] {
        let sites = self.holder().sites();
        self.header.sites.store(sites, Relaxed);
        if !bytes.contains(&op::INVOKEDYNAMIC) {
            return bytes;
        }
        let mut copy = bytes.to_vec();
        for (bci, instruction) in bytecode::instructions(bytes, 0) {
            if let Instruction::Invoke(InvokeKind::Dynamic, _) = instruction {
                let index = self.holder().new_sites(1).wrapping_sub(sites) / size_of::<Site>() as u32;
                copy[bci as usize + 1..][..4].copy_from_slice(&index.to_ne_bytes());
            }
        }
        self.holder().arena.own_bytes(copy)
    }

    /// The site of the `invokedynamic` at `bci`.
    pub fn dynamic_site(&self, bci: u32) -> &'static Site {
        let operands = self.body().bytecode[bci as usize + 1..].first_chunk().expect("an invokedynamic");
        self.holder().site(u32::from_ne_bytes(*operands))
    }

    /// A fresh analysis of a method that has code.
    pub(super) fn analyse(&self) -> Flow<'static> {
        Flow::new(self.body().code.expect("a method with code"), self.holder().pool(), &self.signature())
    }

    /// The analysis of a method that has code, kept from now on.
    pub fn flow(&self) -> &Flow<'static> {
        self.body().flow.get_or_init(|| Box::new(self.analyse()))
    }

    /// The kind of each frame slot that is live before the instruction at `bci`. If that is a call which is under way,
    /// its arguments are left out.
    pub(super) fn live_slots(&self, bci: u32, in_call: bool) -> Vec<Option<Kind>> {
        let flow = self.flow();
        let (mut state, live) = (flow.state_at(bci), flow.live_at(bci));
        if in_call {
            let (popped, _) = flow::stack_effect(&bytecode::decode(flow.code.bytes, bci).0, flow.pool);
            state.stack.truncate(state.stack.len() - popped as usize);
        }
        let locals = state.locals.iter().enumerate().map(|(index, &slot)| slot.filter(|_| live.contains(index)));
        locals.chain(state.stack.iter().copied()).collect()
    }

    /// Visits the index of each of those that holds a reference.
    pub(super) fn for_each_reference(&self, bci: u32, in_call: bool, visit: impl FnMut(u32)) {
        let mut references = self.body().references.lock();
        let slots = references.entry((bci, in_call)).or_insert_with(|| {
            let slots = self.live_slots(bci, in_call).into_iter().zip(0..);
            slots.filter(|&(slot, _)| slot == Some(Kind::Reference)).map(|(_, index)| index).collect()
        });
        slots.iter().copied().for_each(visit);
    }
}
