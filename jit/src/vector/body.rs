//! A kernel's step as a list of instructions, before they have registers: its copies interleaved, and its invariants
//! and variables at their homes.

use smallvec::{SmallVec, smallvec};

use super::isa::{ALL, Isa, TAIL};
use super::kernel::{Binary, Id, Kernel, Lane, Node, Op, Place, Role};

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

/// Where a vector or a mask is.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Home {
    Reg(u8),
    Predicate(u8),
    Slot(u32),
    Const(Lane, i64),
    Table(usize),
    /// The mask of the first so many lanes.
    Prefix(Lane, u32),
    Stream(Place),
    Unmasked,
}

impl Home {
    pub fn is_in_memory(self) -> bool {
        !matches!(self, Home::Reg(_) | Home::Predicate(_) | Home::Unmasked)
    }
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

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Input {
    /// The result of the operation of that number.
    Value(usize),
    At(Home),
}

impl Input {
    fn is_in_memory(self) -> bool {
        matches!(self, Input::At(home) if home.is_in_memory())
    }
}

pub struct Operation {
    /// Its place is that of its copy. Only a [`Op::Copy`], or an operand that may be in memory, is not in a register.
    pub node: Node<Input>,
    /// The variable's register, if its result goes to one.
    pub variable: Option<u8>,
}

impl Operation {
    /// Whether its result needs a register of its own.
    pub fn makes_value(&self) -> bool {
        self.node.op.has_result() && self.variable.is_none()
    }

    /// The operations whose results it uses.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.node.args.iter().filter_map(|&arg| if let Input::Value(value) = arg { Some(value) } else { None })
    }
}

struct Expansion<'a> {
    kernel: &'a Kernel,
    isa: Isa,
    fixed: &'a Fixed,
    extent: Extent,
    copies: usize,
    /// By node and copy.
    inputs: Vec<SmallVec<[Input; 4]>>,
    /// What has been brought into a register for the copies of the current node.
    loaded: SmallVec<[(Home, Input); 4]>,
    body: Vec<Operation>,
}

pub fn body(kernel: &Kernel, isa: Isa, fixed: &Fixed, extent: Extent) -> Vec<Operation> {
    let copies = if let Extent::Vectors(copies) = extent { copies as usize } else { 1 };
    let (inputs, loaded, body) = Default::default();
    let mut it = Expansion { kernel, isa, fixed, extent, copies, inputs, loaded, body };
    let (operands, users) = simplify(kernel, extent);
    let first_store = kernel.nodes.iter().position(|node| kernel.is_real_store(node)).unwrap_or(usize::MAX);
    for (id, args) in operands.iter().enumerate() {
        it.loaded.clear();
        // A load that is used once waits for its use, where it may be an operand, unless a store comes between.
        let may_wait = matches!(users[id], Some((1, user)) if user < first_store);
        let results = match (users[id], kernel.nodes[id].op) {
            (None, _) => SmallVec::new(),
            (_, Op::Exit) => it.exit(id, args[0]),
            _ => (0..copies).map(|copy| it.expand(id, copy, args, may_wait)).collect(),
        };
        it.inputs.push(results);
    }
    it.body
}

/// If a node is needed: how often it is used, and by which node first.
type Users = Option<(u32, Id)>;

/// The operands and users of each node, once a whole step's tests of `Active` are gone.
fn simplify(kernel: &Kernel, extent: Extent) -> (Vec<SmallVec<[Id; 3]>>, Vec<Users>) {
    let (mut same, mut operands) = (Vec::new(), Vec::new());
    for (id, node) in kernel.nodes.iter().enumerate() {
        let args: SmallVec<[Id; 3]> = node.args.iter().map(|&arg| same[arg]).collect();
        let chooses = matches!(node.op, Op::Select | Op::Binary(Binary::And)) && kernel.nodes[args[0]].op == Op::Active;
        same.push(if chooses && matches!(extent, Extent::Vectors(_)) { args[1] } else { id });
        operands.push(args);
    }
    let mut users: Vec<Users> = kernel.nodes.iter().map(|node| (!node.op.has_result()).then_some((0, 0))).collect();
    kernel.variables.iter().for_each(|variable| users[variable.next] = Some((2, 0)));
    for id in (0..users.len()).rev() {
        if users[id].is_some() {
            operands[id].iter().for_each(|&arg| users[arg] = Some((users[arg].map_or(1, |old| old.0 + 1), id)));
        }
    }
    (operands, users)
}

impl Expansion<'_> {
    fn variable(&self, variable: usize, copy: usize) -> u8 {
        let registers = &self.fixed.variables[variable];
        // A polynomial's first register has the value so far, which weighs as much as the last copy's terms.
        let is_polynomial = matches!(self.kernel.variables[variable].role, Role::Polynomial { .. });
        registers[if is_polynomial { (copy + 1) % self.copies } else { copy % registers.len() }]
    }

    /// Where a node's value is, if it takes no instruction.
    fn home(&self, id: Id, op: Op, copy: usize, may_wait: bool) -> Option<Home> {
        let (node, lanes) = (&self.kernel.nodes[id], self.kernel.lanes);
        let trips = if let Extent::First(lanes) = self.extent { lanes } else { self.copies as u32 * lanes };
        Some(match op {
            op if op.is_invariant() => self.fixed.invariants[id]?,
            Op::Times(step) => Home::Const(node.lane, step.wrapping_mul(trips.into())),
            Op::Power(factor) => Home::Const(node.lane, factor.wrapping_pow(trips)),
            Op::Variable(variable) => Home::Reg(self.variable(variable, copy)),
            Op::Active if node.is_scalar => Home::Const(node.lane, -1),
            Op::Active if self.isa.has_predicates() => {
                Home::Predicate(if self.extent == Extent::Masked { TAIL } else { ALL })
            }
            Op::Active => Home::Prefix(node.lane, trips.min(lanes)),
            Op::Load(place, size)
                if may_wait
                    && self.isa.is_x86()
                    && matches!(self.extent, Extent::Vectors(_))
                    && lanes << size.log2() == self.isa.bytes =>
            {
                Home::Stream(place)
            }
            _ => return None,
        })
    }

    fn expand(&mut self, id: Id, copy: usize, args: &[Id], may_wait: bool) -> Input {
        let (kernel, node) = (self.kernel, &self.kernel.nodes[id]);
        let mut op = node.op;
        if let Some(place) = op.place_mut() {
            *place = kernel.after(*place, copy as i32);
        }
        if let Op::StoreLanes(_, _, sparse) = &mut op {
            (sparse.copy, sparse.copies) = (copy as u8, self.copies as u8);
        }
        if let Some(home) = self.home(id, op, copy, may_wait) {
            return Input::At(home);
        }
        let variable = kernel.variables.iter().position(|variable| variable.next == id);
        let mut inputs: SmallVec<[Input; 3]> = args.iter().map(|&arg| self.inputs[arg][copy]).collect();
        match op {
            Op::Load(..) | Op::Store(..) | Op::StoreLanes(..)
                if kernel.nodes[args[0]].op == Op::Active && self.extent != Extent::Masked =>
            {
                inputs[0] = Input::At(Home::Unmasked);
            }
            Op::Slide if copy > 0 => inputs[0] = self.inputs[args[1]][copy - 1],
            // Only the last copy's value is kept for the next step.
            Op::Copy if variable.is_some() && copy + 1 < self.copies => return inputs[0],
            _ => {}
        }
        self.push(Node { op, ..node.with(inputs) }, variable.map(|variable| self.variable(variable, copy)))
    }

    /// One exit for all the copies.
    fn exit(&mut self, id: Id, mask: Id) -> SmallVec<[Input; 4]> {
        let (node, mut any) = (&self.kernel.nodes[id], self.inputs[mask][0]);
        for copy in 1..self.copies {
            let args = smallvec![any, self.inputs[mask][copy]];
            any = self.push(Node { op: Op::Binary(Binary::Or), is_mask: true, ..node.with(args) }, None);
        }
        smallvec![self.push(node.with(smallvec![any]), None)]
    }

    fn push(&mut self, mut node: Node<Input>, variable: Option<u8>) -> Input {
        let operand = self.isa.for_node(&node).memory_operand(node.op, node.lane);
        if operand.is_some() && matches!(node.op, Op::Binary(op) if op.is_commutative()) && node.args[0].is_in_memory()
        {
            node.args.swap(0, 1);
        }
        for index in (0..node.args.len()).filter(|&index| Some(index) != operand) {
            if let Input::At(home) = node.args[index]
                && home.is_in_memory()
            {
                node.args[index] = self.load(home);
            }
        }
        self.body.push(Operation { node, variable });
        variable.map_or(Input::Value(self.body.len() - 1), |register| Input::At(Home::Reg(register)))
    }

    fn load(&mut self, home: Home) -> Input {
        self.loaded.iter().find(|pair| pair.0 == home).map(|pair| pair.1).unwrap_or_else(|| {
            let value = self.push(Node::plain(Op::Copy, false, smallvec![Input::At(home)]), None);
            self.loaded.push((home, value));
            value
        })
    }
}
