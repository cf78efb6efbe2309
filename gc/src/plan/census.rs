//! What follows concurrent marking: regions with nothing alive are freed, and the sparsest are picked to be emptied.

use super::engine::View;
use crate::heap::{Cause, Heap};
use crate::space::REGION_BYTES;

/// A region of ordinary objects, and how much of it is alive.
#[derive(Clone, Copy)]
pub(super) struct Liveness {
    pub index: usize,
    pub bytes: usize,
}

/// Frees a region of the snapshot if nothing in it was marked. Gives `None` for that, and for a large object.
pub(super) fn count(view: &View, index: usize) -> Option<Liveness> {
    let bytes = view.marks.marked_bytes(view.region(index));
    if bytes == 0 {
        view.cover(index, None);
        view.release(index);
    }
    (bytes != 0 && !view.space.kind(index).is_large()).then_some(Liveness { index, bytes })
}

/// Keeps the regions that are worth emptying, sparsest first. Emptying any costs a pass over all that is alive, so it
/// must free a fair share of that, unless memory is short.
pub(super) fn keep_sparse(heap: &Heap, cause: Cause, regions: &mut Vec<Liveness>) {
    let (space, all) = (&heap.space, regions.len());
    let is_short = space.free_regions() < space.limit / 5 || matches!(cause, Cause::Explicit);
    let (densest, least_share) = match heap.config.stress_interval {
        1.. => (REGION_BYTES, usize::MAX),
        0 if is_short => (REGION_BYTES / 8 * 7, 32),
        0 => (REGION_BYTES / 3 * 2, 8),
    };
    regions.retain(|region| region.bytes <= densest);
    regions.sort_unstable_by_key(|region| (region.bytes, region.index));
    let garbage: usize = regions.iter().map(|region| REGION_BYTES - region.bytes).sum();
    if garbage / REGION_BYTES < all / least_share {
        regions.clear();
    }
}
