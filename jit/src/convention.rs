//! Passing values by their parts, in registers, between optimized methods.
//!
//! A method may have a second piece of optimized code, at [`parts_entry`](crate::abi::MethodHeader::parts_entry). That
//! takes each value, which is not null, as one argument for each part. It returns a reference as any code does, since
//! its frame may have become an interpreted one; or else the mirror of the result's class, with the parts in registers.
//! It has no stack check. A caller that finds no such code, a null argument or the stack limit makes an ordinary call.

use vela_classfile::BasicType;

use crate::abi::MethodId;
use crate::flat::ValueType;
use crate::ir::Type;
use crate::runtime::Runtime;
use crate::target::{Location, Target};

/// A value of more parts than this is passed as a reference.
const MOST_PARTS: usize = 12;

/// Which of a method's arguments, the receiver among them, are passed by parts, and whether its result is.
#[derive(Debug)]
pub struct Convention {
    pub arguments: Vec<Option<&'static ValueType>>,
    pub result: Option<&'static ValueType>,
}

/// The register in which each part is returned, if there are enough.
pub fn result_registers(target: &Target, types: impl Iterator<Item = Type>) -> Option<Vec<Location>> {
    // The result register is that of the first argument.
    let locations = target.java_arguments([false].into_iter().chain(types.map(Type::is_float))).locations;
    locations.iter().all(|location| !matches!(location, Location::Stack(_))).then(|| locations[1..].to_vec())
}

impl Convention {
    /// `None` if the method has no value to pass, as far as the classes loaded so far show.
    pub fn of(runtime: &dyn Runtime, target: &Target, method: MethodId) -> Option<Convention> {
        let info = runtime.method(method);
        if !info.is_ready || info.is_synchronized || info.name == b"<init>" {
            return None;
        }
        let value = |argument| {
            runtime
                .class(runtime.declared_class(method, argument)?)
                .value
                .filter(|value| value.parts.len() <= MOST_PARTS)
        };
        let arguments: Vec<_> = (0..info.signature.arguments.len()).map(|index| value(Some(index))).collect();
        let result = value(None).filter(|value| result_registers(target, value.types()).is_some());
        (result.is_some() || arguments.iter().any(Option::is_some)).then_some(Convention { arguments, result })
    }

    /// The type of each argument that is passed, given those that are declared.
    pub fn passed(&self, declared: &[BasicType]) -> Vec<BasicType> {
        let parts = |value: &ValueType| value.parts.iter().map(|part| part.ty).collect();
        declared.iter().zip(&self.arguments).flat_map(|(&ty, value)| value.map_or_else(|| vec![ty], parts)).collect()
    }
}
