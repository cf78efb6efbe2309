//! Bytecode verification (JVMS 4.10), of a file that has passed [`ClassFile::check`].
//!
//! One set of rules says what each instruction does to a frame. Type checking applies it once, against the frames of
//! `StackMapTable`; type inference, for old files, applies it until the frames that it merges stop changing.

mod rules;
mod stack_map;
mod types;

use std::collections::{BTreeMap, BTreeSet};

use self::types::{Frame, Type};
use crate::bytecode::{Instruction, decode, instructions, try_decode};
use crate::{ClassFile, Code, FormatError, Member, access, field_types, mutf8};

/// The most slots that the frames of one method may have together.
const MAX_SLOTS: usize = 1 << 23;
const TYPE_CHECKED_VERSION: u16 = 50;

/// What the verifier asks about other classes, by their internal names. Answering may load them.
pub trait Hierarchy<'a> {
    fn is_interface(&self, class: &[u8]) -> Checked<bool>;
    /// Whether `class` is `ancestor` or extends it.
    fn is_subclass(&self, class: &[u8], ancestor: &[u8]) -> Checked<bool>;
    /// The superclass of any class but `Object`.
    fn superclass(&self, class: &[u8]) -> Checked<&'a [u8]>;
    /// Whether `class` is a superclass of the one being verified, and the member found in it is protected and is
    /// declared in another run-time package.
    fn is_protected(&self, class: &[u8], name: &[u8], descriptor: &[u8]) -> bool;
}

#[derive(Debug)]
pub enum Failure {
    /// The message of a `VerifyError`.
    Rejected(String),
    /// The message of a `ClassFormatError`.
    Malformed(FormatError),
    /// Another class could not be loaded; the [`Hierarchy`] knows why.
    Hierarchy,
}

impl From<FormatError> for Failure {
    fn from(error: FormatError) -> Self {
        Failure::Malformed(FormatError(format!("StackMapTable format error: {error}")))
    }
}

pub type Checked<T> = Result<T, Failure>;

macro_rules! reject {
    ($($message:tt)*) => { return Err($crate::verify::Failure::Rejected(format!($($message)*))) };
}
use reject;

/// A method under verification.
struct Method<'a, 'f> {
    file: &'f ClassFile<'a>,
    classes: &'f dyn Hierarchy<'a>,
    code: Code<'f>,
    is_constructor: bool,
    result: Option<Type<'a>>,
    /// Whether an instruction starts at each bci.
    starts: Vec<bool>,
    /// The instruction being looked at, for messages.
    bci: u32,
}

/// Verifies a method that has `code`, in which any subroutines have been inlined.
pub fn method<'a>(file: &ClassFile<'a>, member: &Member, code: Code, classes: &dyn Hierarchy<'a>) -> Checked<()> {
    let (name, descriptor) = (file.pool.utf8(member.name), file.pool.utf8(member.descriptor));
    let (parameters, result) = field_types(descriptor);
    let (is_constructor, result) = (name == b"<init>", Type::descriptor(result));
    let mut method = Method { file, classes, code, is_constructor, result, starts: Vec::new(), bci: 0 };

    let this_is_uninitialized = is_constructor && file.super_class != 0;
    let this = if this_is_uninitialized { Type::UninitializedThis } else { Type::class(file.name()) };
    let receiver = (member.flags & access::STATIC == 0 && name != b"<clinit>").then_some(this);
    let arguments = receiver.into_iter().chain(parameters.into_iter().filter_map(Type::descriptor));
    let unset = (0..file.fields.len() as u16).take_while(|_| is_constructor && file.knows_values());
    let unset = unset.filter(|&field| method.is_strict(field)).collect();
    let entry =
        Frame { locals: arguments.flat_map(Type::slots).collect(), stack: Vec::new(), this_is_uninitialized, unset };

    let verdict = method.check_structure().and_then(|()| match file.major {
        ..TYPE_CHECKED_VERSION => method.infer(entry),
        TYPE_CHECKED_VERSION => method.check(entry.clone()).or_else(|failure| match failure {
            Failure::Rejected(_) | Failure::Malformed(_) => method.infer(entry),
            other => Err(other),
        }),
        _ => method.check(entry),
    });
    verdict.map_err(|failure| match failure {
        Failure::Rejected(reason) => {
            let [class, name, descriptor] = [file.name(), name, descriptor].map(mutf8::to_string);
            Failure::Rejected(format!("{reason} in method {class}.{name}{descriptor} at offset {}", method.bci))
        }
        other => other,
    })
}

impl<'a> Method<'a, '_> {
    fn is_start(&self, bci: u32) -> bool {
        self.starts.get(bci as usize) == Some(&true)
    }

    /// The place of a field among those of the file.
    fn own_field(&self, name: &[u8], descriptor: &[u8]) -> Option<u16> {
        let pool = &self.file.pool;
        let is_same = |own: &Member| pool.utf8(own.name) == name && pool.utf8(own.descriptor) == descriptor;
        self.file.fields.iter().position(is_same).map(|place| place as u16)
    }

    /// Whether it is an instance field that must be set before the superclass's constructor is called.
    fn is_strict(&self, field: u16) -> bool {
        let flags = self.file.field_flags(&self.file.fields[usize::from(field)]);
        flags & (access::STRICT_INIT | access::STATIC) == access::STRICT_INIT
    }

    /// The checks that need no types, which hold for unreachable code too.
    fn check_structure(&mut self) -> Checked<()> {
        let length = self.code.bytes.len() as u32;
        self.starts = vec![false; length as usize];
        let mut targets = Vec::new();
        while self.bci < length {
            let Some((instruction, size)) = try_decode(self.code.bytes, self.bci) else { reject!("Bad instruction") };
            self.starts[self.bci as usize] = true;
            self.check_operands(&instruction)?;
            instruction.for_each_target(|target| targets.push((self.bci, target)));
            self.bci += size;
        }
        if let Some(&(bci, _)) = targets.iter().find(|&&(_, target)| !self.is_start(target)) {
            self.bci = bci;
            reject!("Illegal target of jump or branch");
        }
        for handler in self.code.handlers() {
            self.bci = handler.target;
            if !self.is_start(handler.start)
                || !self.is_start(handler.target)
                || handler.end < length && !self.is_start(handler.end)
            {
                reject!("Illegal exception table range");
            }
            if self.code.max_stack == 0
                || !self.caught(handler.catch_type).is_assignable_to(self.caught(0), self.classes)?
            {
                reject!("Catch type is not a subclass of Throwable");
            }
        }
        Ok(())
    }

    fn caught(&self, catch_type: u16) -> Type<'a> {
        Type::class(if catch_type == 0 { b"java/lang/Throwable" } else { self.file.pool.class_name(catch_type) })
    }

    /// Applies the instruction at `self.bci` to `frame`, and calls `flow` for each handler and branch target, with the
    /// operand stack there. `locals_changed` says whether handlers that have been checked must be checked again.
    fn step(
        &self,
        instruction: &Instruction,
        frame: &mut Frame<'a>,
        locals_changed: &mut bool,
        mut flow: impl FnMut(u32, &Frame<'a>, &[Type<'a>]) -> Checked<()>,
    ) -> Checked<()> {
        let mut to_handlers = |frame: &Frame<'a>, all: bool| {
            let mut due = self.code.handlers().filter(|h| h.start == self.bci || all && h.covers(self.bci));
            due.try_for_each(|handler| flow(handler.target, frame, &[self.caught(handler.catch_type)]))
        };
        to_handlers(frame, *locals_changed)?;
        let initialized = self.apply(instruction, frame)?;
        if initialized {
            // The constructor may have run, or not, when it throws.
            to_handlers(frame, true)?;
        }
        *locals_changed = initialized || matches!(instruction, Instruction::Store(..) | Instruction::New(_));
        let mut verdict = Ok(());
        instruction.for_each_target(|target| {
            if verdict.is_ok() {
                verdict = flow(target, frame, &frame.stack);
            }
        });
        verdict
    }

    fn check(&mut self, mut frame: Frame<'a>) -> Checked<()> {
        let frames = self.stack_map(&frame)?;
        let (mut upcoming, mut reachable, mut locals_changed) = (frames.iter().peekable(), true, true);
        for (bci, instruction) in instructions(self.code.bytes, 0) {
            self.bci = bci;
            if let Some((_, declared)) = upcoming.next_if(|(at, _)| *at == bci) {
                if reachable {
                    frame.check_assignable(&frame.stack, declared, self.classes)?;
                }
                frame.locals.clone_from(&declared.locals);
                frame.stack.clone_from(&declared.stack);
                frame.unset.clone_from(&declared.unset);
                (frame.this_is_uninitialized, locals_changed) = (declared.this_is_uninitialized, true);
            } else if !reachable {
                reject!("Expecting a stack map frame");
            }
            self.step(&instruction, &mut frame, &mut locals_changed, |target, frame, stack| {
                let Ok(index) = frames.binary_search_by_key(&target, |&(bci, _)| bci) else {
                    reject!("Expecting a stackmap frame at branch target {target}");
                };
                frame.check_assignable(stack, &frames[index].1, self.classes)
            })?;
            reachable = instruction.falls_through();
        }
        if reachable {
            reject!("Control flow falls through code end");
        }
        Ok(())
    }

    fn infer(&mut self, entry: Frame<'a>) -> Checked<()> {
        let mut joins: BTreeSet<u32> = self.code.handlers().map(|handler| handler.target).collect();
        instructions(self.code.bytes, 0)
            .for_each(|(_, instruction)| instruction.for_each_target(|target| _ = joins.insert(target)));
        if joins.len() * (usize::from(self.code.max_locals) + usize::from(self.code.max_stack)) > MAX_SLOTS {
            reject!("The frames are too large");
        }
        let (mut frames, mut pending) = (BTreeMap::from([(0, entry)]), BTreeSet::from([0]));
        while let Some(start) = pending.pop_first() {
            let (mut frame, mut locals_changed, classes) = (frames[&start].clone(), true, self.classes);
            let mut flow = |target, frame: &Frame<'a>, stack: &[Type<'a>]| {
                let changed = match frames.get_mut(&target) {
                    Some(known) => frame.merge_into(stack, known, classes)?,
                    None => frames.insert(target, Frame { stack: stack.to_vec(), ..frame.clone() }).is_none(),
                };
                pending.extend(changed.then_some(target));
                Ok(())
            };
            self.bci = start;
            loop {
                let (instruction, length) = decode(self.code.bytes, self.bci);
                self.step(&instruction, &mut frame, &mut locals_changed, &mut flow)?;
                if !instruction.falls_through() {
                    break;
                }
                self.bci += length;
                if !self.is_start(self.bci) {
                    reject!("Falling off the end of the code");
                }
                if joins.contains(&self.bci) {
                    flow(self.bci, &frame, &frame.stack)?;
                    break;
                }
            }
        }
        Ok(())
    }
}
