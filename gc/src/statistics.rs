//! What the heap holds, and what collections have done.

use std::time::{Duration, Instant};

use crate::space::{REGION_BYTES, Space};

/// The bytes in use in each generation, in whole regions.
#[derive(Clone, Copy, Default, Debug)]
pub struct Usage {
    pub young: usize,
    pub old: usize,
}

impl Usage {
    pub(crate) fn of(space: &Space) -> Usage {
        let young = space.young_regions();
        Usage { young: young * REGION_BYTES, old: space.used_regions().saturating_sub(young) * REGION_BYTES }
    }

    pub fn total(self) -> usize {
        self.young + self.old
    }

    pub fn max(self, other: Usage) -> Usage {
        Usage { young: self.young.max(other.young), old: self.old.max(other.old) }
    }
}

/// One collection.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub cause: crate::Cause,
    pub start: Instant,
    pub time: Duration,
    pub before: Usage,
    pub after: Usage,
}

/// The collections of one kind.
#[derive(Clone, Copy, Default, Debug)]
pub struct Collections {
    pub count: u64,
    pub time: Duration,
    pub last: Option<Record>,
}

impl Collections {
    pub(crate) fn add(&mut self, record: Record) {
        *self = Collections { count: self.count + 1, time: self.time + record.time, last: Some(record) };
    }
}

#[derive(Clone, Copy, Default, Debug)]
pub struct Statistics {
    pub young: Collections,
    pub full: Collections,
    /// Concurrent cycles, from start to end, and the pauses that they make.
    pub cycles: Collections,
    pub cycle_pauses: Collections,
    /// The most that a collection has found in use.
    pub peak: Usage,
}
