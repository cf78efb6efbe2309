//! Turns a kernel into the instructions of one step: interleaves its copies and gives out registers.
//!
//! When registers run out, the value whose next use is furthest goes to the stack (Belady's rule).

use smallvec::SmallVec;

use super::isa::{ALL, Isa, PREDICATES, TAIL};
use super::kernel::{Binary, Id, Kernel, Lane, Op, Place, Role};

/// The lanes that a step is for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Extent {
    /// Those of so many vectors.
    Vectors(u32),
    /// The first so many.
    First(u32),
    /// Those of the predicate [`TAIL`].
    Masked,
}

/// Where a vector is.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Home {
    Reg(u8),
    Slot(u32),
    Const(Lane, i64),
    Table(usize),
    /// The mask of the first so many lanes.
    Prefix(Lane, u32),
    Stream(Place),
    Unmasked,
}

pub enum Step {
    Load(u8, Home),
    Spill(u32, u8),
    /// A node's operation, with its place moved to that of the copy.
    Run {
        node: Id,
        op: Op,
        to: u8,
        args: SmallVec<[Home; 3]>,
    },
}

pub struct Schedule {
    pub extent: Extent,
    pub steps: Vec<Step>,
    /// The most registers in use at once, and the end of the slots.
    pub registers: usize,
    pub slots: u32,
}

/// What has the same place in all steps of a loop.
#[derive(Clone, Default)]
pub struct Fixed {
    /// Each variable's register for each copy.
    pub variables: Vec<SmallVec<[u8; 4]>>,
    /// By node, the home of each invariant.
    pub invariants: Vec<Option<Home>>,
    pub free: Vec<u8>,
    pub slots: u32,
}

/// The value of a node in one copy.
#[derive(Clone, Default)]
struct Value {
    register: Option<u8>,
    home: Option<Home>,
    /// The positions of its uses to come, the next last.
    uses: SmallVec<[usize; 4]>,
}

struct Scheduler<'a> {
    kernel: &'a Kernel,
    isa: Isa,
    fixed: &'a Fixed,
    values: Vec<Value>,
    /// For vectors and for predicates: the free registers, and the values that are in the others.
    free: [Vec<u8>; 2],
    held: [Vec<usize>; 2],
    free_slots: Vec<u32>,
    schedule: Schedule,
}

/// `None` if there are too few registers.
pub fn schedule(kernel: &Kernel, isa: Isa, fixed: &Fixed, extent: Extent) -> Option<Schedule> {
    let (copies, count) = (if let Extent::Vectors(copies) = extent { copies as usize } else { 1 }, kernel.nodes.len());
    let mut scheduler = Scheduler {
        kernel,
        isa,
        fixed,
        values: vec![Value::default(); copies * count],
        free: [fixed.free.iter().rev().copied().collect(), PREDICATES.to_vec()],
        held: Default::default(),
        free_slots: Vec::new(),
        schedule: Schedule { extent, steps: Vec::new(), registers: 0, slots: fixed.slots },
    };
    let (args, needed) = simplify(kernel, extent);
    let is_shared = |node: Id| {
        kernel.nodes[node].args.is_empty()
            && kernel.nodes[node].op.clone().place_mut().is_none()
            && !matches!(kernel.nodes[node].op, Op::Variable(_))
    };
    let instance = |node: Id, copy: usize| if is_shared(node) { node } else { copy * count + node };
    let order: Vec<_> =
        (0..count).filter(|&node| needed[node]).flat_map(|node| (0..copies).map(move |copy| (node, copy))).collect();
    for (position, &(node, copy)) in order.iter().enumerate().rev() {
        args[node].iter().for_each(|&arg| scheduler.values[instance(arg, copy)].uses.push(position));
    }
    for &(node, copy) in &order {
        match scheduler.home(node, copy, copies) {
            Some(home) => scheduler.values[instance(node, copy)].home = Some(home),
            None => scheduler.run(node, copy, copies, args[node].iter().map(|&arg| instance(arg, copy)).collect())?,
        }
    }
    Some(scheduler.schedule)
}

/// The operands of each node once a whole step's tests of `Active` are gone, and whether the node is then needed.
fn simplify(kernel: &Kernel, extent: Extent) -> (Vec<SmallVec<[Id; 3]>>, Vec<bool>) {
    let (mut same, mut operands) = (Vec::new(), Vec::new());
    for (id, node) in kernel.nodes.iter().enumerate() {
        let args: SmallVec<[Id; 3]> = node.args.iter().map(|&arg| same[arg]).collect();
        let chooses = matches!(node.op, Op::Select | Op::Binary(Binary::And)) && kernel.nodes[args[0]].op == Op::Active;
        same.push(if chooses && matches!(extent, Extent::Vectors(_)) { args[1] } else { id });
        operands.push(args);
    }
    let mut needed: Vec<_> = kernel.nodes.iter().map(|node| !node.op.has_result()).collect();
    kernel.variables.iter().for_each(|variable| needed[variable.next] = true);
    for id in (0..needed.len()).rev() {
        if needed[id] {
            operands[id].iter().for_each(|&arg| needed[arg] = true);
        }
    }
    (operands, needed)
}

impl Scheduler<'_> {
    fn variable(&self, variable: usize, copy: usize, copies: usize) -> u8 {
        let registers = &self.fixed.variables[variable];
        match self.kernel.variables[variable].role {
            Role::InOrder { .. } => registers[0],
            // The first register has the value so far, which weighs as much as the last copy's terms.
            Role::Polynomial { .. } => registers[(copy + 1) % copies],
            _ => registers[copy],
        }
    }

    fn placed(&self, node: Id, copy: usize) -> Op {
        let mut op = self.kernel.nodes[node].op;
        if let Some(place) = op.place_mut() {
            place.offset += (copy as u32 * self.kernel.lanes) as i32 * self.kernel.streams[place.stream].bytes_per_trip;
        }
        op
    }

    /// Where a node's value is, if it takes no instruction.
    fn home(&self, id: Id, copy: usize, copies: usize) -> Option<Home> {
        let (node, extent) = (&self.kernel.nodes[id], self.schedule.extent);
        let trips = if let Extent::First(lanes) = extent { lanes } else { copies as u32 * self.kernel.lanes };
        Some(match self.placed(id, copy) {
            op if op.is_invariant() => self.fixed.invariants[id]?,
            Op::Times(step) => Home::Const(node.lane, step.wrapping_mul(trips.into())),
            Op::Power(factor) => Home::Const(node.lane, factor.wrapping_pow(trips)),
            Op::Variable(variable) => Home::Reg(self.variable(variable, copy, copies)),
            Op::Active if self.isa.has_predicates() => Home::Reg(if extent == Extent::Masked { TAIL } else { ALL }),
            Op::Active => Home::Prefix(node.lane, trips.min(self.kernel.lanes)),
            // A load that is used once waits for its use, where it may be an operand. No store comes in between.
            Op::Load(place, size)
                if self.isa.is_x86()
                    && matches!(extent, Extent::Vectors(_))
                    && self.kernel.lanes << size.log2() == self.isa.bytes
                    && self.values[copy * self.kernel.nodes.len() + id].uses.len() == 1
                    && !self.kernel.nodes.iter().any(|user| !user.op.has_result() && user.args.contains(&id)) =>
            {
                Home::Stream(place)
            }
            _ => return None,
        })
    }

    fn class(&self, value: usize) -> usize {
        usize::from(self.kernel.nodes[value % self.kernel.nodes.len()].is_mask && self.isa.has_predicates())
    }

    fn slot_of(&mut self, value: usize, register: u8) -> Home {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.schedule.slots += 1;
            self.schedule.slots - 1
        });
        self.schedule.steps.push(Step::Spill(slot, register));
        *self.values[value].home.insert(Home::Slot(slot))
    }

    /// A register for `value`, which none of `kept` has.
    fn allocate(&mut self, value: usize, kept: &[usize]) -> Option<u8> {
        let class = self.class(value);
        let register = match self.free[class].pop() {
            Some(register) => register,
            None if class == 1 => return None,
            None => {
                let others = self.held[0].iter().copied().filter(|held| !kept.contains(held));
                let evicted = others.max_by_key(|&held| self.values[held].uses.last().copied())?;
                self.held[0].retain(|&held| held != evicted);
                let register = self.values[evicted].register.take()?;
                if self.values[evicted].home.is_none() {
                    self.slot_of(evicted, register);
                }
                register
            }
        };
        self.held[class].push(value);
        self.schedule.registers = self.schedule.registers.max(self.held[0].len());
        self.values[value].register = Some(register);
        Some(register)
    }

    fn release(&mut self, args: &[usize]) {
        for &arg in args {
            self.values[arg].uses.pop();
            if !self.values[arg].uses.is_empty() {
                continue;
            }
            let class = self.class(arg);
            self.held[class].retain(|&held| held != arg);
            self.free[class].extend(self.values[arg].register.take());
            if let Some(Home::Slot(slot)) =
                self.values[arg].home.filter(|home| !self.fixed.invariants.contains(&Some(*home)))
            {
                self.free_slots.push(slot);
            }
        }
    }

    fn place(&self, value: usize) -> Home {
        let value = &self.values[value];
        value.register.map(Home::Reg).or(value.home).expect("a value is computed before its use")
    }

    fn run(&mut self, id: Id, copy: usize, copies: usize, mut args: SmallVec<[usize; 3]>) -> Option<()> {
        let (node, op, count) = (&self.kernel.nodes[id], self.placed(id, copy), self.kernel.nodes.len());
        let reads_memory = self.isa.reads_memory(op, node.lane);
        if reads_memory
            && matches!(op, Op::Binary(op) if op.is_commutative())
            && !matches!(self.place(args[0]), Home::Reg(_))
        {
            args.swap(0, 1);
        }
        let mut places = SmallVec::new();
        for (index, &arg) in args.iter().enumerate() {
            let is_active = self.kernel.nodes[arg % count].op == Op::Active;
            places.push(match (op, self.place(arg)) {
                (Op::Load(..) | Op::Store(..), _) if is_active && self.schedule.extent != Extent::Masked => {
                    Home::Unmasked
                }
                (Op::AddInOrder, home @ (Home::Slot(_) | Home::Stream(_))) => home,
                (_, home @ Home::Reg(_)) => home,
                (_, home) if reads_memory && index == 1 => home,
                (_, home) => {
                    let register = self.allocate(arg, &args)?;
                    self.schedule.steps.push(Step::Load(register, home));
                    Home::Reg(register)
                }
            });
        }
        if let (Op::AddInOrder, &[_, Home::Reg(terms)]) = (op, &places[..]) {
            // The terms are read from the stack, but their own home must outlast this.
            let home = self.values[args[1]].home;
            places[1] = self.slot_of(args[1], terms);
            self.values[args[1]].home = home;
        }
        let is_gather = matches!(op, Op::Gather(_));
        if !is_gather {
            self.release(&args);
        }
        let to = match self.kernel.variables.iter().position(|variable| variable.next == id) {
            Some(variable) => self.variable(variable, copy, copies),
            // An eviction here is stored before the instruction, so it must not take a slot that was just freed.
            None if op.has_result() => {
                let free_slots = std::mem::take(&mut self.free_slots);
                let register = self.allocate(copy * count + id, &args)?;
                self.free_slots = free_slots;
                register
            }
            None => 0,
        };
        if is_gather {
            self.release(&args);
        }
        self.schedule.steps.push(Step::Run { node: id, op, to, args: places });
        Some(())
    }
}
