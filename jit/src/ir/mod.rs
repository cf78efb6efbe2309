//! The optimizer's intermediate form: SSA values in the blocks of a reducible control-flow graph.
//!
//! A node runs where it stands in its block. Nothing ties a load to the check that makes it safe but their order, so
//! a pass that moves a node which is not [`Op::is_speculable`] must show for itself that the new place is safe.
//! Constants belong to no block. There are no interior pointers: an access names its object and an index. An `I32`
//! in a register is zero-extended, so it may serve as an address or, if it is not negative, as an index.

mod entity;
mod graph;
mod memory;
mod op;
mod print;
mod state;
mod verify;

pub use entity::{Block, Entity, State, Table, Value};
pub use graph::{Args, BlockData, BoxCache, Graph, Node, RefType};
pub use memory::{Access, Alias, AliasSet, Atomic, Hooks, Order, Ranged};

pub use crate::masm::Fence;
pub use op::{BinaryOp, Cond, Op, Type, UnaryOp};
pub use state::{FrameState, Resume, VirtualField, VirtualObject};
pub use verify::verify;
