//! The VM's side of the optimizing compiler. No method is optimized yet, so no optimized frame exists.

use crate::exec::code::Blob;
use crate::exec::frame::{Activation, Frame};
use crate::{Class, Handle, Method, Mutator, Throws};

/// What the optimizer keeps for each method that has run.
#[derive(Default)]
pub struct MethodState {}

/// The tables of one piece of optimized code.
pub enum Installed {}

impl Installed {
    /// The methods that run at the return address `offset`, innermost first.
    pub(crate) fn activations(&self, _offset: usize) -> impl Iterator<Item = Activation> {
        std::iter::empty()
    }

    pub(crate) fn for_each_reference(&self, _frame: &Frame, _offset: usize, _visit: impl FnMut(*mut usize)) {}
}

/// Called when `class` is in its supertypes' `subtypes`, before it can have instances. Threads may race to call it.
pub(crate) fn class_linked(_: &Mutator, _class: &'static Class) {}

/// Sets a call site's target.
pub fn set_call_site_target(t: &Mutator, site: Handle, target: Option<Handle>) {
    site.set_reference(t, site.class(t).offset_of("target"), target);
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}

/// Asks for a method, or its loop at a bci, to be compiled. It is asked again and again while the method stays hot.
pub(crate) fn request(_: &Mutator, _method: &'static Method, _loop_head: Option<u32>) {}

/// Moves a baseline frame at a loop head into optimized code, if there is some.
pub(crate) fn enter_loop(_: &Mutator, _frame: &Frame, _bci: u32) {}

/// Handles an exception in an optimized frame and says so, or leaves it to the caller.
pub(crate) fn unwind<'t>(
    _: &'t Mutator,
    _: &Frame,
    _: &'static Blob,
    installed: &Installed,
    _: &mut Handle<'t>,
) -> bool {
    match *installed {}
}

pub(crate) fn deoptimize(_: &Mutator, _frame: &Frame) -> Throws<()> {
    unreachable!("only optimized code deoptimizes")
}

pub(crate) fn diverted_return(_: &Mutator, _frame: &Frame) -> Throws<()> {
    unreachable!("only optimized code is invalidated")
}
