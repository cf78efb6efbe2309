//! What a caller's profile knows of an argument, for a callee whose own profile is blurred by its other callers.
//!
//! If a call has passed only one class, guards for it go before the call. They stay only if inlined code asks.

use smallvec::SmallVec;

use super::Builder;
use crate::abi::ClassId;
use crate::ir::{Cond, Op, RefType, Resume, Type, Value};
use crate::profile;
use crate::runtime::Reason;

pub struct Offer {
    argument: Value,
    class: ClassId,
    /// Nothing is learned from these until the offer is taken.
    checks: SmallVec<[Value; 3]>,
    is_taken: bool,
}

impl Builder<'_> {
    /// Builds a call that passes `watched`.
    pub(super) fn offering<T>(&mut self, watched: Option<Value>, call: impl FnOnce(&mut Self) -> T) -> T {
        let Some(offer) = watched.and_then(|argument| self.offer(argument)) else { return call(self) };
        self.offers.push(offer);
        let result = call(self);
        for check in self.offers.pop().filter(|offer| !offer.is_taken).into_iter().flat_map(|offer| offer.checks) {
            let block = self.e.graph[check].block;
            self.e.graph[block].nodes.retain(|node| *node != check);
        }
        result
    }

    fn offer(&mut self, argument: Value) -> Option<Offer> {
        let (scope, known) = (self.scope(), self.e.ref_type(argument));
        let is_offered = self.offers.iter().any(|offer| offer.argument == argument);
        if known.exact || is_offered || scope.info.is_shared_adapter || self.e.graph[argument].op.is_constant() {
            return None;
        }
        let profile = self.runtime.type_profile(scope.info.id, profile::argument_key(scope.bci))?;
        let class = profile.sole_class().filter(|_| !profile.saw_null && self.may_assume(Reason::Argument))?;
        if known.class.is_some_and(|bound| !self.runtime.is_subtype(class, bound)) {
            return None;
        }
        let (trap, null, wanted) = (self.trap(Reason::Argument), self.e.graph.null(), self.e.graph.class(class));
        let mut checks = SmallVec::new();
        checks.push(self.append_with_state(Op::Guard(Cond::Ne, trap), Type::Void, &[argument, null], Resume::Before));
        let own = self.e.append(Op::ClassOf, Type::I32, &[argument]);
        checks.extend([
            own,
            self.append_with_state(Op::Guard(Cond::Eq, trap), Type::Void, &[own, wanted], Resume::Before),
        ]);
        Some(Offer { argument, class, checks, is_taken: false })
    }

    /// Learns the object's class from a caller, if the current instruction has met several. Returns whether it did.
    pub(super) fn ask_callers(&mut self, object: Value) -> bool {
        let Some(at) = self.offers.iter().position(|offer| offer.argument == object) else { return false };
        if !self.offers[at].is_taken && self.type_profile().is_some_and(|own| own.sole_class().is_some()) {
            return false;
        }
        self.offers[at].is_taken = true;
        self.e.learn_type(object, RefType { class: Some(self.offers[at].class), exact: true, non_null: true });
        true
    }
}
