//! What the optimizer hands to the VM: code, and tables that describe its frames. All of it is plain data.

use vela_classfile::BasicType;

use crate::abi::{ClassId, MethodId, RootId};
pub use crate::ir::Resume;
use crate::masm::{Code, FReg, Reg};
use crate::runtime::{Assumption, Trap};

/// No memory is mapped below this address.
pub const NULL_PAGE_BYTES: u32 = 4096;

/// The offset of a removed value's field that is none: an int that is 0 if there is null in place of the value.
pub const PRESENCE: i32 = 0;
/// The same for the first field of a removed box: the array that is to supply it, if that reaches its number.
pub const BOX_CACHE: i32 = 1;
/// The number in the first box of such an array.
pub const LOWEST_CACHED: i64 = -128;

/// Why a method was not compiled.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Bailout(pub &'static str);

pub struct Compiled {
    /// Entered at its start. For on-stack replacement, the frame is then in place and the integer result register
    /// points at 64-bit words: the locals, the operand stack, and the object that a synchronized method has locked.
    pub code: Code,
    pub tables: Tables,
    pub assumptions: Vec<Assumption>,
    /// The roots that the code or its tables name, sorted.
    pub roots: Vec<RootId>,
    /// The methods that it calls [by parts](crate::convention) once they have code for that.
    pub called_by_parts: Vec<MethodId>,
}

#[derive(Default)]
pub struct Tables {
    /// `fp - sp` at every site.
    pub frame_bytes: u32,
    /// The size of the code without its slow paths.
    pub main_bytes: u32,
    /// Sorted by offset.
    pub sites: Vec<Site>,
    /// For each access that may fault on null, in order: its start, its end, and where to go on if it does.
    pub null_checks: Vec<[u32; 3]>,
    pub scopes: Vec<Scope>,
    pub slots: Vec<Slot>,
    pub references: Vec<Source>,
    pub objects: Vec<RemovedObject>,
    pub constants: Vec<i64>,
}

/// A part of one of the lists in [`Tables`].
#[derive(Clone, Copy, Default, Debug)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn of<T>(self, list: &[T]) -> &[T] {
        &list[self.start as usize..self.end as usize]
    }
}

/// A return address in the code.
#[derive(Clone, Debug)]
pub struct Site {
    pub offset: u32,
    /// The frames that the interpreter would have, innermost first.
    pub scopes: Span,
    /// The stack words and saved registers that hold references.
    pub references: Span,
    pub objects: Span,
    pub on_exception: OnException,
    /// The type of what the call returns.
    pub result: BasicType,
    /// The class of a value that it may return [by its parts](crate::convention).
    pub result_by_parts: Option<ClassId>,
    /// Set if the call deoptimizes.
    pub trap: Option<Trap>,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum OnException {
    /// The frame has no handler and holds no lock.
    Propagate,
    /// Go on at this offset with the exception in the integer result register.
    Land(u32),
    /// Only interpreted frames can handle it.
    Deoptimize,
}

/// One method's frame at a site.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    pub method: MethodId,
    pub bci: u16,
    pub resume: Resume,
    /// Whether an exception here would be why the site says [`OnException::Deoptimize`].
    pub catches: bool,
    /// Whether the first lock is that of a synchronized method.
    pub synchronized: bool,
    pub locals: u16,
    pub stack: u16,
    /// The live ones among the locals, the operand stack and the locks taken by compiled code, numbered in that order.
    pub slots: Span,
}

#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// For a field of a removed object, its offset.
    pub index: u32,
    pub ty: BasicType,
    pub source: Source,
}

/// Where a value is at a site.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Source {
    /// This many words below `fp`.
    Stack(u16),
    /// In the `Saving` exit frame below.
    Integer(Reg),
    Float(FReg),
    Small(i32),
    /// An index into [`Tables::constants`].
    Constant(u32),
    Root(RootId),
    /// An index into the site's objects. A lock on one was never taken.
    Removed(u32),
}

/// An object that deoptimization must allocate.
#[derive(Clone, Copy, Debug)]
pub struct RemovedObject {
    pub class: ClassId,
    pub length: Option<u32>,
    pub fields: Span,
}

impl Tables {
    /// Where to go on if the instruction at `offset` has faulted on null.
    pub fn null_exit(&self, offset: u32) -> Option<u32> {
        let &[start, _, exit] = self.null_checks.get(self.null_checks.partition_point(|check| check[1] <= offset))?;
        (start <= offset).then_some(exit)
    }

    pub fn site_at(&self, offset: u32) -> Option<&Site> {
        self.sites.binary_search_by_key(&offset, |site| site.offset).ok().map(|index| &self.sites[index])
    }
}
