//! Handing out parts of an address range, and taking them back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Every part starts and ends on a multiple of this.
pub const GRAIN: usize = 64;

pub struct Ranges {
    /// What has never been handed out.
    fresh: Range<usize>,
    /// What has come back, merged: the length at each start, and each length with its start.
    by_start: BTreeMap<usize, usize>,
    by_length: BTreeSet<(usize, usize)>,
    used: usize,
}

impl Ranges {
    pub const fn new(all: Range<usize>) -> Ranges {
        Ranges { fresh: all, by_start: BTreeMap::new(), by_length: BTreeSet::new(), used: 0 }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// The best fit among what has come back, or else fresh memory.
    pub fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        let bytes = bytes.max(1).next_multiple_of(GRAIN);
        let start = match self.by_length.range((bytes, 0)..).next() {
            Some(&(length, start)) => {
                self.unlist(start, length);
                self.list(start + bytes, length - bytes);
                start
            }
            None if bytes > self.fresh.len() => return None,
            None => {
                self.fresh.start += bytes;
                self.fresh.start - bytes
            }
        };
        self.used += bytes;
        Some(start..start + bytes)
    }

    pub fn give_back(&mut self, Range { mut start, mut end }: Range<usize>) {
        self.used -= end - start;
        if let Some((&before, &length)) =
            self.by_start.range(..start).next_back().filter(|&(at, length)| at + length == start)
        {
            self.unlist(before, length);
            start = before;
        }
        if let Some(&length) = self.by_start.get(&end) {
            self.unlist(end, length);
            end += length;
        }
        self.list(start, end - start);
    }

    fn list(&mut self, start: usize, length: usize) {
        if length > 0 {
            self.by_start.insert(start, length);
            self.by_length.insert((length, start));
        }
    }

    fn unlist(&mut self, start: usize, length: usize) {
        self.by_start.remove(&start);
        self.by_length.remove(&(length, start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_merge_so_that_a_full_range_can_be_taken_again() {
        let mut ranges = Ranges::new(0..4 * GRAIN);
        let parts: Vec<_> = std::iter::from_fn(|| ranges.take(1)).collect();
        assert_eq!(parts.len(), 4);
        [0, 2, 3].into_iter().for_each(|index| ranges.give_back(parts[index].clone()));
        assert_eq!(ranges.take(3 * GRAIN), None);
        ranges.give_back(parts[1].clone());
        assert_eq!((ranges.take(4 * GRAIN), ranges.used()), (Some(0..4 * GRAIN), 4 * GRAIN));
    }
}
