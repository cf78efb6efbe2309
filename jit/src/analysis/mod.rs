//! Facts about a graph, in side tables. An edit to the graph's shape makes them stale.

mod cfg;
mod counted;
mod dominators;

pub use cfg::{Cfg, Loop, reverse_postorder};
pub use counted::{CountedLoop, Linear};
pub use dominators::Dominators;
