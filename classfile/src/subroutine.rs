//! Inlining `jsr` subroutines, so that nothing after this has to know of them.
//!
//! Each call gets a copy of the subroutine, with null for a return address. An instruction that several subroutines
//! can reach, such as an outer handler, belongs to the outermost of them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::bytecode::{Instruction, instructions, op, try_decode};
use crate::{Code, ConstantPool};

const MAX_BYTES: usize = 65535;
const TOO_LARGE: &str = "The method is too large once its subroutines are inlined";

/// The main code, or one copy of a subroutine.
struct Copy {
    /// The copy that calls this one, and the bci after its `jsr`.
    caller: Option<(usize, u32)>,
    entry: u32,
    members: Rc<BTreeSet<u32>>,
    /// Where each instruction that it owns now starts and ends.
    placed: BTreeMap<u32, (u32, u32)>,
}

/// A branch offset of `width` bytes at `at`, from the instruction at `from` to a bci as a copy sees it.
struct Branch {
    at: usize,
    width: usize,
    from: usize,
    copy: usize,
    target: u32,
}

struct Inliner<'a> {
    code: Code<'a>,
    copies: Vec<Copy>,
    members: BTreeMap<u32, Rc<BTreeSet<u32>>>,
    bytes: Vec<u8>,
    branches: Vec<Branch>,
}

type Inlined<T> = Result<T, &'static str>;

/// The body of a `Code` attribute that does what `code` does without subroutines; `None` if it has none.
pub fn inline(code: Code, pool: &ConstantPool) -> Inlined<Option<Vec<u8>>> {
    let is_call = |(_, instruction)| matches!(instruction, Instruction::Jsr(_));
    if !instructions(code.bytes, 0).any(is_call) {
        return Ok(None);
    }
    let mut inliner =
        Inliner { code, copies: Vec::new(), members: BTreeMap::new(), bytes: Vec::new(), branches: Vec::new() };
    inliner.add_copy(None, 0)?;
    let mut next = 0;
    while next < inliner.copies.len() {
        inliner.emit(next)?;
        next += 1;
    }
    inliner.finish(pool).map(Some)
}

impl<'a> Inliner<'a> {
    fn decode(&self, bci: u32) -> Inlined<(Instruction<'a>, u32)> {
        try_decode(self.code.bytes, bci).ok_or("Bad instruction or branch target")
    }

    /// The instructions that control reaches from `entry` without entering a subroutine.
    fn reach(&self, entry: u32) -> Inlined<BTreeSet<u32>> {
        let (mut members, mut pending) = (BTreeSet::new(), vec![entry]);
        while let Some(bci) = pending.pop() {
            if members.insert(bci) {
                match self.decode(bci)? {
                    (Instruction::Jsr(_), length) => {
                        pending.extend(self.decode(bci + length).ok().map(|_| bci + length))
                    }
                    (instruction, length) => {
                        instruction.for_each_target(|target| pending.push(target));
                        pending.extend(instruction.falls_through().then_some(bci + length));
                    }
                }
                pending.extend(
                    self.code.handlers().filter(|h| h.covers(bci) && !members.contains(&h.target)).map(|h| h.target),
                );
            }
        }
        Ok(members)
    }

    fn ancestry(&self, copy: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(copy), |&copy| self.copies[copy].caller.map(|(caller, _)| caller))
    }

    fn add_copy(&mut self, caller: Option<(usize, u32)>, entry: u32) -> Inlined<usize> {
        if caller
            .is_some_and(|(caller, _)| self.ancestry(caller).any(|copy| copy > 0 && self.copies[copy].entry == entry))
        {
            return Err("Recursive call to jsr entry");
        }
        let members = match self.members.get(&entry) {
            Some(members) => members.clone(),
            None => Rc::new(self.reach(entry)?),
        };
        self.members.insert(entry, members.clone());
        self.copies.push(Copy { caller, entry, members, placed: BTreeMap::new() });
        Ok(self.copies.len() - 1)
    }

    fn owner(&self, copy: usize, bci: u32) -> Option<usize> {
        self.ancestry(copy).filter(|&copy| self.copies[copy].members.contains(&bci)).last()
    }

    fn address(&self, copy: usize, bci: u32) -> Inlined<u32> {
        self.owner(copy, bci).map(|owner| self.copies[owner].placed[&bci].0).ok_or("Falling off the end of the code")
    }

    fn offset(&mut self, width: usize, from: usize, copy: usize, target: u32) {
        self.branches.push(Branch { at: self.bytes.len(), width, from, copy, target });
        self.bytes.resize(self.bytes.len() + width, 0);
    }

    fn jump(&mut self, copy: usize, target: u32) {
        self.bytes.push(op::GOTO_W);
        self.offset(4, self.bytes.len() - 1, copy, target);
    }

    fn emit(&mut self, copy: usize) -> Inlined<()> {
        let owned: Vec<u32> =
            self.copies[copy].members.iter().copied().filter(|&bci| self.owner(copy, bci) == Some(copy)).collect();
        for (index, &bci) in owned.iter().enumerate() {
            let ((instruction, length), start) = (self.decode(bci)?, self.bytes.len());
            let original = &self.code.bytes[bci as usize..][..length as usize];
            match instruction {
                Instruction::Jsr(entry) => {
                    let callee = self.add_copy(Some((copy, bci + length)), entry)?;
                    self.bytes.push(op::ACONST_NULL);
                    self.jump(callee, entry);
                }
                Instruction::Ret(_) => {
                    let (caller, next) = self.copies[copy].caller.ok_or("ret outside a subroutine")?;
                    self.jump(caller, next);
                }
                Instruction::Goto(target) => self.jump(copy, target),
                Instruction::IfZero(.., target) | Instruction::IfCompare(.., target) => {
                    self.bytes.push(original[0]);
                    self.offset(2, start, copy, target);
                }
                Instruction::Switch(switch) => {
                    self.bytes.push(op::LOOKUPSWITCH);
                    self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
                    self.offset(4, start, copy, switch.default);
                    self.bytes.extend((switch.cases().len() as u32).to_be_bytes());
                    for (key, target) in switch.cases() {
                        self.bytes.extend(key.to_be_bytes());
                        self.offset(4, start, copy, target);
                    }
                }
                _ => self.bytes.extend(original),
            }
            if instruction.falls_through() && owned.get(index + 1) != Some(&(bci + length)) {
                self.jump(copy, bci + length);
            }
            self.copies[copy].placed.insert(bci, (start as u32, self.bytes.len() as u32));
            if self.bytes.len() > MAX_BYTES {
                return Err(TOO_LARGE);
            }
        }
        Ok(())
    }

    fn finish(mut self, pool: &ConstantPool) -> Inlined<Vec<u8>> {
        for Branch { at, width, from, copy, target } in std::mem::take(&mut self.branches) {
            let offset = self.address(copy, target)? as i32 - from as i32;
            if width == 2 && i16::try_from(offset).is_err() {
                return Err(TOO_LARGE);
            }
            self.bytes[at..at + width].copy_from_slice(&offset.to_be_bytes()[4 - width..]);
        }
        let (mut handlers, mut lines) = (Vec::new(), Vec::new());
        for (index, copy) in self.copies.iter().enumerate() {
            for handler in self.code.handlers() {
                let mut covered = copy.placed.range(handler.start..handler.end).map(|(_, &range)| range);
                if let Some((start, end)) = covered.next() {
                    let end = covered.next_back().map_or(end, |(_, end)| end);
                    handlers.push([
                        start as u16,
                        end as u16,
                        self.address(index, handler.target)? as u16,
                        handler.catch_type,
                    ]);
                }
            }
            lines.extend(
                copy.placed.iter().filter_map(|(&bci, &(start, _))| Some([start as u16, self.code.line(pool, bci)?])),
            );
        }
        lines.dedup_by_key(|&mut [_, line]| line);
        let shorts = |values: &[u16]| values.iter().flat_map(|value| value.to_be_bytes()).collect::<Vec<u8>>();
        let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
        let handler_count = u16::try_from(handlers.len()).map_err(|_| TOO_LARGE)?;
        let mut body = [shorts(&[self.code.max_stack, self.code.max_locals]), sized(&self.bytes)].concat();
        body.extend([shorts(&[handler_count]), shorts(handlers.as_flattened())].concat());
        match self.code.attributes.iter().find(|&(name, _)| pool.try_utf8(name) == Some(b"LineNumberTable")) {
            Some((name, _)) => {
                let table = [shorts(&[lines.len() as u16]), shorts(lines.as_flattened())].concat();
                body.extend([shorts(&[1, name]), sized(&table)].concat())
            }
            None => body.extend([0, 0]),
        }
        Ok(body)
    }
}
