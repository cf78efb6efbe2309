//! The Parallel collector.
#![allow(dead_code, unused)]
use crate::barrier::BarrierSet;
use crate::space::{CARD_BYTES, Cards, Space};
use crate::{Cause, Config, Heap, Host};

pub(crate) struct Parallel {
    cards: Cards,
}

impl Parallel {
    pub fn new(space: &Space, _config: &Config) -> Option<Parallel> {
        Some(Parallel { cards: Cards::new(space.range())? })
    }
    pub fn barrier_set(&self) -> BarrierSet {
        BarrierSet::CardTable { base: self.cards.base }
    }
    pub fn eden_budget(&self, space: &Space) -> usize {
        space.limit
    }
    pub fn collect(&self, _heap: &Heap, _cause: Cause, _host: &dyn Host) {}
}
