//! Register allocation, in one forward scan of the blocks that tracks what each register holds.
//!
//! A value is stored to its stack slot only where it must leave its register, so a rare call costs nothing on the paths
//! around it. A merge takes the assignment of its most frequent predecessor, and a loop keeps in registers what it uses
//! most; moves on the other edges make up the difference. As the scan knows every place of every live value at each
//! instruction, stack maps are exact. Constants take a register only for the instruction that needs one.

mod blocks;
mod check;
mod liveness;
mod moves;
mod scan;

use smallvec::SmallVec;

pub use self::check::check;
pub use self::scan::run;
use crate::analysis::Cfg;
use crate::ir::{Block, Table, Type, Value};
use crate::masm::{FReg, Reg};

/// Where a value is.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Place {
    Integer(Reg),
    Float(FReg),
    /// This many words below `fp`.
    Slot(u16),
    /// A word of the arguments for a callee, or from the caller.
    Outgoing(u16),
    Incoming(u16),
    Constant(Value),
}

pub enum Step {
    Move { to: Place, from: Place, ty: Type },
    Node(Instruction),
}

pub struct Instruction {
    pub value: Value,
    pub args: SmallVec<[Place; 4]>,
    pub result: Option<Place>,
    pub temps: SmallVec<[Reg; 4]>,
    /// The places of the values in its frame state, in the order of `Graph::for_each_state_use`.
    pub state: Vec<Place>,
    /// If it has a frame state, every place that holds a live reference.
    pub references: Vec<Place>,
}

pub struct Allocation {
    pub cfg: Cfg,
    /// A block's last step is its terminator.
    pub steps: Table<Block, Vec<Step>>,
    /// Where each phi is on entry to its block.
    pub phis: Table<Value, Option<Place>>,
    /// `fp - sp`
    pub frame_bytes: u32,
    pub uses_stack: bool,
}

/// A register of either class as one number: general registers first.
type Register = usize;
const FIRST_FLOAT: Register = 32;
const REGISTERS: usize = 64;

impl Place {
    fn of(register: Register) -> Place {
        match register.checked_sub(FIRST_FLOAT) {
            None => Place::Integer(Reg(register as u8)),
            Some(number) => Place::Float(FReg(number as u8)),
        }
    }

    fn register(self) -> Option<Register> {
        match self {
            Place::Integer(Reg(number)) => Some(number.into()),
            Place::Float(FReg(number)) => Some(FIRST_FLOAT + Register::from(number)),
            _ => None,
        }
    }
}

fn members(set: u64) -> impl Iterator<Item = Register> {
    let rest = |bits: u64| (bits != 0).then_some(bits);
    std::iter::successors(rest(set), move |bits| rest(bits & (bits - 1))).map(|bits| bits.trailing_zeros() as Register)
}
