//! What instructions take of a machine, alone and together.

use smallvec::SmallVec;

use super::{Machine, Pipes, Work};

/// What one operation takes, which may be several instructions.
#[derive(Clone, Default, Debug)]
pub struct Cost {
    /// So many cycles, each on any one of those pipes.
    pub uses: SmallVec<[(Pipes, u32); 4]>,
    pub instructions: u32,
    pub latency: u32,
}

impl Cost {
    /// Of so many instructions of each kind, where each kind waits for the one before. A vector takes `passes`.
    pub fn of(machine: &Machine, work: &[(Work, u32)], passes: u32) -> Cost {
        let mut cost = Cost::default();
        for &(work, count) in work.iter().filter(|pair| pair.1 > 0) {
            cost.add(machine, work, count, passes);
            cost.latency += machine.timing(work).latency;
        }
        cost
    }

    /// Adds instructions that nothing waits for.
    pub fn add(&mut self, machine: &Machine, work: Work, count: u32, passes: u32) {
        let timing = machine.timing(work);
        self.uses.push((timing.pipes, timing.busy * count * passes));
        self.uses.extend((timing.also != 0).then_some((timing.also, count * passes)));
        self.instructions += count;
    }

    /// The cycles from one such operation to the next, if they are independent.
    pub fn interval(&self, machine: &Machine) -> f32 {
        let mut usage = Usage::default();
        usage.add(self, 1.0);
        usage.cycles(machine)
    }
}

/// The sum of costs.
#[derive(Default)]
pub struct Usage {
    cycles: SmallVec<[(Pipes, f32); 12]>,
    pub instructions: f32,
}

impl Usage {
    pub fn add(&mut self, cost: &Cost, times: f32) {
        self.instructions += cost.instructions as f32 * times;
        for &(pipes, cycles) in &cost.uses {
            match self.cycles.iter_mut().find(|entry| entry.0 == pipes) {
                Some(entry) => entry.1 += cycles as f32 * times,
                None => self.cycles.push((pipes, cycles as f32 * times)),
            }
        }
    }

    /// The time of the busiest set of pipes, or of starting the instructions.
    pub fn cycles(&self, machine: &Machine) -> f32 {
        let sets = self.cycles.iter().enumerate().flat_map(|(i, a)| self.cycles[i..].iter().map(|b| a.0 | b.0));
        let within =
            |set: Pipes| self.cycles.iter().filter(|entry| entry.0 & !set == 0).map(|entry| entry.1).sum::<f32>();
        sets.map(|set| within(set) / set.count_ones() as f32).fold(self.instructions / machine.width as f32, f32::max)
    }
}

impl Machine {
    /// How many further trips of a loop of so many instructions it overlaps by itself. On average an instruction
    /// waits for half of its trip.
    pub fn overlap(&self, instructions: f32) -> f32 {
        2.0 * self.window as f32 / instructions.max(1.0)
    }
}
