//! Where a vector loop keeps things: its general registers, and the stack that it takes while it runs.
//!
//! ```text
//! room for work lane by lane | the slots of a part | the parts' variables | records | pointers with no register
//! ```

use crate::masm::Binary::{Add, And, Sub};
use crate::masm::Width::W64;
use crate::masm::{Masm, Mem, Operand, Reg};
use crate::vector::kernel::{Op, Place, Start};
use crate::vector::plan::{MOST_COPIES, Part, Plan};

const ALIGNMENT: u32 = 64;

pub struct Frame {
    /// The trips that the running part has still to make.
    pub left: Reg,
    /// For a distributed loop, the trips of the strip, and all that are left.
    pub strip: Option<[Reg; 2]>,
    pub aligning: [Reg; 2],
    /// For work lane by lane.
    pub spare: [Reg; 3],
    stack: Reg,
    /// The pointers that have a register; if some have none, the one through which those pass.
    pointers: Vec<Reg>,
    passing: Reg,
    /// How many have none.
    homeless: usize,
    /// The streams that have no pointer, but share an index: each with its address.
    shared: Vec<(usize, Mem)>,
    layout: Layout,
    bytes: u32,
    vector_bytes: u32,
}

/// Offsets in the stack.
#[derive(Clone, Copy)]
struct Layout {
    slots: u32,
    variables: u32,
    records: u32,
    pointers: u32,
}

/// How many general registers a plan needs for each purpose.
struct Needs {
    strip: usize,
    spare: usize,
    aligning: usize,
    stack: usize,
    passing: usize,
    pointers: usize,
}

impl Plan {
    fn has(&self, is_wanted: impl Fn(Op) -> bool) -> bool {
        self.parts.iter().any(|part| part.kernel.has(&is_wanted))
    }

    fn works_by_lanes(&self) -> bool {
        self.has(|op| matches!(op, Op::LoadLanes(..) | Op::StoreLanes(..)))
    }

    fn layout(&self) -> Layout {
        let (bytes, is_distributed) = (self.isa.bytes, self.parts.len() > 1);
        let slots = if self.works_by_lanes() { (MOST_COPIES + 1) * bytes } else { 0 };
        let variables = slots + bytes * self.parts.iter().map(Part::slots).max().unwrap_or(0);
        let saved = self.parts.iter().filter(|_| is_distributed).map(|part| part.kernel.variables.len() as u32);
        let records = variables + bytes * saved.sum::<u32>();
        Layout { slots, variables, records, pointers: records + self.record_bytes }
    }

    /// Without the pointers that have no register.
    pub(in crate::vector) fn stack_bytes(&self) -> u32 {
        self.layout().pointers
    }

    fn needs(&self) -> Needs {
        let (strip, aligning) = (2 * usize::from(self.parts.len() > 1), 2 * usize::from(self.aligned.is_some()));
        let spare = 3 * usize::from(self.works_by_lanes());
        let (streams, most) =
            (self.parts[0].kernel.streams.len(), self.isa.machine.target.registers().allocatable.len());
        let room = most - 2 - strip - spare - aligning;
        let (passing, pointers) = if streams > room { (1, room - 1) } else { (0, streams) };
        Needs {
            strip,
            spare,
            aligning,
            stack: (self.stack_bytes() > 0 || passing > 0 || strip > 0).into(),
            passing,
            pointers,
        }
    }

    /// The general registers that it needs.
    pub fn temps(&self) -> usize {
        let Needs { strip, spare, aligning, stack, passing, pointers } = self.needs();
        1 + strip + spare + aligning + stack + passing + pointers
    }

    /// The words at `sp` in which it leaves its results.
    pub fn results(&self) -> usize {
        1 + self
            .parts
            .iter()
            .flat_map(|part| &part.kernel.variables)
            .filter(|variable| variable.result.is_some())
            .count()
    }
}

/// x86 adds a scaled index to a base for free, so arrays that are walked alike need only one register to move. That is
/// the pointer of the first.
fn share_index(plan: &Plan, inputs: &[Operand], pointers: &[Reg]) -> Vec<(usize, Mem)> {
    let (mut shared, mut common) = (Vec::new(), None);
    let is_possible = plan.isa.is_x86() && plan.parts.len() == 1 && !plan.works_by_lanes();
    for (number, stream) in plan.parts[0].kernel.streams.iter().enumerate().filter(|_| is_possible) {
        if let Some(Start { base, index: Some((index, _)), stride: stride @ (1 | 2 | 4 | 8), offset }) = stream.start
            && let Operand::Reg(base) = inputs[base]
            && stream.bytes_per_trip == stride
            && let (first, register) = *common.get_or_insert((index, pointers[number]))
            && first == index
        {
            shared.push((number, Mem::indexed(base, register, stride.ilog2() as u8, offset)));
        }
    }
    // Some cores take an instruction with an index apart, so one stream alone keeps its pointer.
    if shared.len() > 1 { shared } else { Vec::new() }
}

impl Frame {
    pub fn new(plan: &Plan, inputs: &[Operand], temps: &[Reg]) -> Frame {
        let (needs, left, mut rest) = (plan.needs(), temps[0], &temps[1..]);
        // One that is not needed is never used, so any register may stand for it.
        let mut take = |count: usize| -> [Reg; 3] {
            let taken = rest.split_off(..count).expect("there are enough");
            std::array::from_fn(|index| taken.get(index).copied().unwrap_or(left))
        };
        let ([strip, all, _], spare, [count, other, _]) = (take(needs.strip), take(needs.spare), take(needs.aligning));
        let aligning = [count, other];
        let ([stack, ..], [passing, ..]) = (take(needs.stack), take(needs.passing));
        let (strip, pointers) = ((needs.strip > 0).then_some([strip, all]), rest.to_vec());
        let (layout, homeless) = (plan.layout(), plan.parts[0].kernel.streams.len() - pointers.len());
        let bytes = if needs.stack > 0 {
            (layout.pointers + 8 * homeless as u32).next_multiple_of(ALIGNMENT) + ALIGNMENT
        } else {
            0
        };
        let shared = if homeless == 0 { share_index(plan, inputs, &pointers) } else { Vec::new() };
        Frame {
            shared,
            left,
            strip,
            spare,
            aligning,
            stack,
            pointers,
            passing,
            homeless,
            layout,
            bytes,
            vector_bytes: plan.isa.bytes,
        }
    }

    pub fn enter(&self, m: &mut dyn Masm) {
        let sp = m.registers().sp;
        if self.bytes > 0 {
            m.op64(Sub, sp, sp, self.bytes);
            m.lea(W64, self.stack, Mem::at(sp, ALIGNMENT as i32 - 1));
            m.op64(And, self.stack, self.stack, -(ALIGNMENT as i32));
        }
    }

    pub fn leave(&self, m: &mut dyn Masm) {
        let sp = m.registers().sp;
        if self.bytes > 0 {
            m.op64(Add, sp, sp, self.bytes);
        }
    }

    pub fn result(&self, m: &dyn Masm, word: usize) -> Mem {
        Mem::at(m.registers().sp, (self.bytes + 8 * word as u32) as i32)
    }

    fn at(&self, offset: u32) -> Mem {
        Mem::at(self.stack, offset as i32)
    }

    /// Where one operation and its copies may put vectors, to get at their lanes.
    pub fn lanes(&self) -> Mem {
        self.at(0)
    }

    pub fn slot(&self, slot: u32) -> Mem {
        self.at(self.layout.slots + slot * self.vector_bytes)
    }

    pub fn saved_variable(&self, number: u32) -> Mem {
        self.at(self.layout.variables + number * self.vector_bytes)
    }

    pub fn records(&self) -> Mem {
        self.at(self.layout.records)
    }

    /// The last stream, which may be that of the records, is the first to get a register.
    fn pointer(&self, stream: usize) -> Result<Reg, Mem> {
        let word = || self.at(self.layout.pointers + 8 * stream as u32);
        stream.checked_sub(self.homeless).map(|index| self.pointers[index]).ok_or_else(word)
    }

    /// If a stream shares an index, whether its register is the one that holds that.
    pub fn holds_index(&self, stream: usize) -> Option<bool> {
        self.shared.iter().position(|pair| pair.0 == stream).map(|position| position == 0)
    }

    /// By how much a stream's register moves on a trip.
    pub fn pace(&self, stream: usize, bytes_per_trip: i32) -> i32 {
        self.holds_index(stream).map_or(bytes_per_trip, i32::from)
    }

    /// Valid until the next call.
    pub fn address(&self, m: &mut dyn Masm, place: Place) -> Mem {
        if let Some((_, address)) = self.shared.iter().find(|pair| pair.0 == place.stream) {
            return address.plus(place.offset);
        }
        let pointer = self.pointer(place.stream).unwrap_or_else(|word| {
            m.mov64(self.passing, word);
            self.passing
        });
        Mem::at(pointer, place.offset)
    }

    pub fn set_pointer(&self, m: &mut dyn Masm, stream: usize, compute: impl FnOnce(&mut dyn Masm, Reg)) {
        compute(m, self.pointer(stream).unwrap_or(self.passing));
        if let Err(word) = self.pointer(stream) {
            m.store64(word, self.passing);
        }
    }

    pub fn move_pointer(&self, m: &mut dyn Masm, stream: usize, bytes: Operand) {
        match self.pointer(stream) {
            Ok(pointer) => m.op64(Add, pointer, pointer, bytes),
            Err(word) => m.update(Add, W64, word, bytes),
        }
    }
}
