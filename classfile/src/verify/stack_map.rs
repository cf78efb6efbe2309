//! Reading the `StackMapTable` attribute (JVMS 4.7.4).

use super::types::{Frame, Type};
use super::{Checked, MAX_SLOTS, Method, reject};
use crate::bytecode::op;
use crate::reader::malformed;
use crate::{Constant, Reader};

/// The kind of frame that lists unset strict fields, and wraps a frame of another kind.
const EARLY_LARVAL: u8 = 246;

impl<'a> Method<'a, '_> {
    /// Each frame with its bci, in ascending order. `entry` is the method's first frame.
    pub(super) fn stack_map(&self, entry: &Frame<'a>) -> Checked<Vec<(u32, Frame<'a>)>> {
        let Some(body) = self.code.attributes.find(&self.file.pool, "StackMapTable") else { return Ok(Vec::new()) };
        let reader = &mut Reader(body);
        let (mut frames, mut locals, mut next, mut slots) = (Vec::new(), entry.locals.clone(), 0, 0);
        let mut unset = entry.unset.clone();
        for _ in 0..reader.u16()? {
            let mut kind = reader.u8()?;
            let is_early_larval = kind == EARLY_LARVAL && self.file.knows_values();
            if is_early_larval {
                (unset, kind) = (self.read_unset_fields(reader)?, reader.u8()?);
            }
            let delta = match kind {
                ..128 => u16::from(kind % 64),
                128..247 => malformed!("reserved frame type {kind}"),
                _ => reader.u16()?,
            };
            let mut stack = Vec::new();
            match kind {
                64..128 | 247 => self.read_types(reader, 1, &mut stack)?,
                248..=250 => {
                    for _ in kind..251 {
                        match locals.pop() {
                            None => malformed!("it chops too many locals"),
                            Some(Type::Second) => _ = locals.pop(),
                            Some(_) => {}
                        }
                    }
                }
                252..255 => self.read_types(reader, u16::from(kind - 251), &mut locals)?,
                255 => {
                    locals.clear();
                    for types in [&mut locals, &mut stack] {
                        let count = reader.u16()?;
                        self.read_types(reader, count, types)?;
                    }
                }
                _ => {}
            }
            let bci = next + u32::from(delta);
            slots += locals.len() + stack.len() + unset.len();
            if !self.is_start(bci) {
                reject!("StackMapTable error: bad offset {bci}");
            }
            if locals.len() > self.code.max_locals.into()
                || stack.len() > self.code.max_stack.into()
                || slots > MAX_SLOTS
            {
                malformed!("the frame at {bci} is too large");
            }
            let this_is_uninitialized = locals.contains(&Type::UninitializedThis);
            if !this_is_uninitialized && !std::mem::take(&mut unset).is_empty() && is_early_larval {
                reject!("StackMapTable error: unset fields at {bci}, where this is initialized");
            }
            frames.push((bci, Frame { locals: locals.clone(), stack, this_is_uninitialized, unset: unset.clone() }));
            next = bci + 1;
        }
        if !reader.0.is_empty() {
            malformed!("wrong attribute size");
        }
        Ok(frames)
    }

    fn read_unset_fields(&self, reader: &mut Reader) -> Checked<Vec<u16>> {
        let (pool, mut unset) = (&self.file.pool, Vec::new());
        for _ in 0..reader.u16()? {
            let Constant::NameAndType { name, descriptor } = pool.get(reader.u16()?) else {
                malformed!("bad index of an unset field")
            };
            match self.own_field(pool.utf8(name), pool.utf8(descriptor)) {
                Some(field) if self.is_strict(field) => unset.push(field),
                _ => reject!("StackMapTable error: an unset field is not a strict field of this class"),
            }
        }
        unset.sort_unstable();
        Ok(unset)
    }

    fn read_types(&self, reader: &mut Reader, count: u16, into: &mut Vec<Type<'a>>) -> Checked<()> {
        const PLAIN: [Type; 7] =
            [Type::Top, Type::Int, Type::Float, Type::Double, Type::Long, Type::Null, Type::UninitializedThis];
        for _ in 0..count {
            let read = match reader.u8()? {
                tag @ ..7 => PLAIN[usize::from(tag)],
                7 => match self.file.pool.get(reader.u16()?) {
                    Constant::Class(name) => Type::class(self.file.pool.utf8(name)),
                    _ => malformed!("bad class index"),
                },
                8 => match reader.u16()? {
                    bci if self.is_start(bci.into()) && self.code.bytes[usize::from(bci)] == op::NEW => {
                        Type::Uninitialized(bci)
                    }
                    _ => malformed!("bad offset for Uninitialized"),
                },
                _ => malformed!("bad verification type"),
            };
            into.extend(read.slots());
        }
        Ok(())
    }
}
