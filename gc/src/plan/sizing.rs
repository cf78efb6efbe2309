//! How large eden is, how long objects stay young, and when the old generation is collected. Sizes are in regions.
//!
//! Eden starts small enough to stay in the last-level cache, where allocation is fastest, and grows only while young
//! collections take a noticeable share of the time. The old generation may grow in proportion to what is alive in it.

use std::time::{Duration, Instant};

use super::young::{AGES, Tenuring};
use crate::config::Config;
use crate::heap::Cause;
use crate::space::REGION_BYTES;

const MEGABYTE: usize = (1 << 20) / REGION_BYTES;
const MIN_EDEN: usize = 16 * MEGABYTE;
/// Only long pauses make eden larger than this and so many times what is in use after a collection.
const ROOMY_EDEN: usize = 64 * MEGABYTE;
const ROOMY_EDEN_FACTOR: usize = 4;
/// The least that a pause goal may leave of eden.
const TINY_EDEN: usize = MEGABYTE;
pub(super) const MIN_OLD_HEADROOM: usize = 96 * MEGABYTE;
/// Large objects cost nothing to keep young, but the scan of their slots.
const LARGE_TENURE: usize = 2;
/// Below this much copying, starting other workers costs more than it saves.
const SHARED_COPY_BYTES: usize = 768 * 1024;
/// Likewise for the cards of this many old regions.
const SHARED_CARD_REGIONS: usize = 1024 * MEGABYTE;

/// How many free regions a collection must leave.
pub(super) fn regions_wanted(cause: Cause) -> usize {
    if let Cause::Allocation(bytes) = cause { bytes / REGION_BYTES + 1 } else { 0 }
}

pub(super) struct Sizing {
    limit: usize,
    initial: usize,
    eden: usize,
    eden_is_fixed: bool,
    tenure_age: usize,
    last_copied: usize,
    /// Recent young pauses and the time between them, decaying.
    paused: Duration,
    ran: Duration,
    resumed: Instant,
    /// A full collection is due when more than this is in use after a young one.
    full_at: usize,
}

impl Sizing {
    pub fn new(limit: usize, config: &Config) -> Sizing {
        let initial = config.initial_bytes.unwrap_or(0) / REGION_BYTES;
        Sizing {
            limit,
            initial,
            eden: config.young_bytes.map_or(2 * MIN_EDEN, |bytes| bytes.div_ceil(REGION_BYTES)),
            eden_is_fixed: config.young_bytes.is_some(),
            tenure_age: 2,
            last_copied: SHARED_COPY_BYTES,
            paused: Duration::ZERO,
            ran: Duration::ZERO,
            resumed: Instant::now(),
            full_at: MIN_OLD_HEADROOM.max(initial / 3 * 2),
        }
    }

    /// How many regions may be allocated before the next collection. The rest is left for survivors.
    pub fn eden_budget(&self, used: usize) -> usize {
        self.eden.min((self.limit - used) * 2 / 3).max(1)
    }

    pub fn eden(&self) -> usize {
        self.eden
    }

    pub fn limit_eden(&mut self, most: usize) {
        if !self.eden_is_fixed {
            self.eden = self.eden.min(most.max(TINY_EDEN));
        }
    }

    pub fn full_at(&self) -> usize {
        self.full_at
    }

    /// The program goes on.
    pub fn resume(&mut self) {
        self.resumed = Instant::now();
    }

    pub fn tenuring(&self) -> Tenuring {
        Tenuring { age: self.tenure_age, large_age: LARGE_TENURE, regions: self.eden.min(self.limit / 3).div_ceil(3) }
    }

    pub fn young_is_worth_sharing(&self, used: usize) -> bool {
        self.last_copied >= SHARED_COPY_BYTES || used >= SHARED_CARD_REGIONS + self.eden
    }

    /// Whether a young collection that left `used` must be followed by a full one, for `wanted` more regions.
    pub fn full_is_due(&self, used: usize, wanted: usize) -> bool {
        used > self.full_at || used + wanted.max(self.limit / 8) > self.limit
    }

    pub fn after_young(&mut self, pause: Duration, copied: &[usize; AGES], used: usize) {
        let interval = self.resumed.elapsed().saturating_sub(pause);
        self.last_copied = copied.iter().sum();
        // Objects may be copied again as long as that is little beside eden.
        let cheap = self.eden * REGION_BYTES / 32;
        self.tenure_age = (1..AGES - 1).take_while(|&age| copied[..age - 1].iter().sum::<usize>() <= cheap).count();
        (self.paused, self.ran) = (self.paused / 2 + pause, self.ran / 2 + interval);
        if !self.eden_is_fixed {
            let share = |paused: Duration, ran: Duration| paused.as_secs_f64() / (paused + ran).as_secs_f64();
            let (now, lately) = (share(pause, interval), share(self.paused, self.ran));
            // Where a share of all objects survives, as finalizable ones do, a larger eden only makes longer pauses.
            let roomy = self.eden.max(ROOMY_EDEN + ROOMY_EDEN_FACTOR * used);
            let eden = match now.min(lately) {
                0.2.. => self.eden * 3,
                0.12.. => self.eden * 2,
                0.06.. => roomy.min(self.eden * 2),
                0.03.. => roomy.min(self.eden * 5 / 4),
                _ if lately < 0.01 => self.eden * 7 / 8,
                _ => self.eden,
            };
            self.eden = eden.min(self.limit / 3).max(MIN_EDEN);
        }
    }

    pub fn after_full(&mut self, before: usize, live: usize) {
        // A heap that is still growing gets more room, since collecting it again soon would find as little.
        let growth = if live > before / 4 * 3 { 2 * live } else { live };
        self.full_at = (live + growth.max(MIN_OLD_HEADROOM).max(self.eden / 2)).max(self.initial / 3 * 2);
    }

    /// How many regions are worth keeping committed while `used` are in use.
    pub fn working_set(&self, used: usize) -> usize {
        (used.max(self.full_at) + self.eden + self.tenuring().regions).max(self.initial)
    }
}
