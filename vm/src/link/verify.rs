//! Verifying a class as it is linked, with its loader to answer for other classes.

use std::cell::RefCell;

use vela_classfile::verify::{self, Checked, Failure, Hierarchy};
use vela_classfile::{Code, access, subroutine};

use super::access::is_reflection_accessor;
use crate::options::Verify;
use crate::{Class, Method, Mutator, Throws, cache, throw, vm};

/// The last class file version that may have subroutines.
const SUBROUTINE_VERSION: u16 = 50;
const YES: &[u8] = b"yes";
/// A question is not noted again if it is among so many of the last.
const RECENT: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Question {
    IsInterface,
    IsSubclass,
    Superclass,
}

/// A question with the names that it is about, and its answer: a name, [`YES`] or nothing.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Answered(Question, [Vec<u8>; 2], Vec<u8>);

struct Classes<'t> {
    t: &'t Mutator,
    verified: &'static Class,
    asked: RefCell<Vec<Answered>>,
}

impl Classes<'_> {
    fn load(&self, name: &[u8]) -> Checked<&'static Class> {
        if self.verified.file().is_some_and(|file| file.name() == name) {
            return Ok(self.verified);
        }
        self.verified.loader.load(self.t, name).map_err(|_| Failure::Hierarchy)
    }

    fn answer(&self, question: Question, [class, other]: [&[u8]; 2]) -> Checked<&'static [u8]> {
        let (class, truth) = (self.load(class)?, |holds| if holds { YES } else { b"" });
        Ok(match question {
            Question::IsInterface => truth(class.is_interface()),
            Question::IsSubclass => truth(class.is_subtype_of(self.load(other)?)),
            Question::Superclass => class.superclass.expect("not Object").name.0,
        })
    }

    fn ask(&self, question: Question, names: [&[u8]; 2]) -> Checked<&'static [u8]> {
        let (answer, mut asked) = (self.answer(question, names)?, self.asked.borrow_mut());
        if !asked.iter().rev().take(RECENT).any(|known| known.0 == question && known.1 == names) {
            asked.push(Answered(question, names.map(Vec::from), answer.into()));
        }
        Ok(answer)
    }

    /// Whether the class passed in an earlier run, on answers that are still right. It loads what the verifier would.
    fn passed_before(&self) -> Checked<bool> {
        let Some(asked) = self.verified.linkage.questions.get() else { return Ok(false) };
        for Answered(question, [class, other], answer) in asked {
            if self.answer(*question, [class, other])? != answer {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Hierarchy<'static> for Classes<'_> {
    fn is_interface(&self, class: &[u8]) -> Checked<bool> {
        Ok(self.ask(Question::IsInterface, [class, b""])? == YES)
    }

    fn is_subclass(&self, class: &[u8], ancestor: &[u8]) -> Checked<bool> {
        Ok(self.ask(Question::IsSubclass, [class, ancestor])? == YES)
    }

    fn superclass(&self, class: &[u8]) -> Checked<&'static [u8]> {
        self.ask(Question::Superclass, [class, b""])
    }

    fn is_protected(&self, class: &[u8], name: &[u8], descriptor: &[u8]) -> bool {
        let member = self.verified.chain().skip(1).find(|parent| parent.name.0 == class).and_then(|parent| {
            match descriptor[0] {
                b'(' => parent.find_method(name, descriptor).map(|method| (method.flags, method.holder())),
                _ => parent.find_field(name, descriptor).map(|field| (field.flags, field.holder())),
            }
        });
        member
            .is_some_and(|(flags, holder)| flags & access::PROTECTED != 0 && !holder.shares_package_with(self.verified))
    }
}

impl Method {
    /// The code to verify and run, in which subroutines are inlined; or why they cannot be.
    pub(crate) fn runnable_code(&self) -> Result<Option<Code<'static>>, &'static str> {
        let code = self.declared_code();
        let (Some(old), Some(file)) = (code, self.holder().file().filter(|file| file.major <= SUBROUTINE_VERSION))
        else {
            return Ok(code);
        };
        Ok(subroutine::inline(old, &file.pool)?
            .map(|body| Code::parse(self.holder().arena.own_bytes(body)).expect("well formed"))
            .or(code))
    }
}

pub(crate) fn verify(t: &Mutator, class: &'static Class) -> Throws<()> {
    let Some(file) = class.file() else { return Ok(()) };
    let wanted = match vm().options.verify {
        Verify::None => false,
        Verify::Remote => !class.loader.is_boot(),
        Verify::All => crate::boot::can_throw(),
    };
    let (wanted, classes) =
        (wanted && !is_reflection_accessor(class), Classes { t, verified: class, asked: RefCell::default() });
    if wanted && classes.passed_before().or_else(|_| t.check().map(|()| false))? {
        return Ok(());
    }
    for (method, member) in
        class.methods.iter().zip(&file.methods).filter(|_| wanted || file.major <= SUBROUTINE_VERSION)
    {
        let verdict = match method.runnable_code() {
            Ok(Some(code)) if wanted => verify::method(file, member, code, &classes),
            Ok(_) => Ok(()),
            Err(reason) => Err(Failure::Rejected(format!("{reason} in method {method:?}"))),
        };
        match verdict {
            Ok(()) => {}
            Err(Failure::Rejected(message)) => throw!(t, VerifyError, "{message}"),
            Err(Failure::Malformed(error)) => throw!(t, ClassFormatError, "{error} in method {method:?}"),
            Err(Failure::Hierarchy) => t.check()?,
        }
    }
    if wanted && class.arena.is_permanent() && cache::is_on() {
        class.linkage.questions.get_or_init(|| classes.asked.take());
    }
    Ok(())
}
