//! The passes that do not depend on the target. [`crate::pipeline`] lists them in order.

pub mod barriers;
pub mod box_caches;
pub mod boxes;
pub mod branches;
pub mod clean;
pub mod constants;
pub mod editor;
pub mod escape;
mod facts;
pub mod fold;
pub mod invariants;
pub mod latches;
mod private;
pub mod range_checks;
pub mod selects;
pub mod short_loops;
pub mod strip_mine;
pub mod unroll;
pub mod unswitch;
pub mod values;
