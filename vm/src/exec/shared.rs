//! The generated code that all methods share: the interpreter, the stubs, and the glue for each signature.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use vela_classfile::{BasicType, Kind, Signature};
use vela_gc::Heap;
use vela_jit::abi::ClassId;
use vela_jit::masm::Code;
use vela_jit::stubs::{Environment, Generator};
use vela_jit::target::Target;

use super::{code, runtime};
use crate::class::dispatch;
use crate::memory::arena::Arena;
use crate::thread::safepoint;

type BySignature = Mutex<FxHashMap<SmallVec<[Kind; 16]>, u32>>;

pub(crate) struct Shared {
    pub generator: Generator,
    entries: BySignature,
    adapters: [BySignature; 6],
}

impl Shared {
    pub fn generate(target: Target, heap: &Heap) -> Shared {
        let environment = Environment {
            target,
            barriers: heap.barriers(),
            primitive_arrays: std::array::from_fn(|_| dispatch::reserve_array_class(Arena::permanent(), 0)),
            fenced_transitions: safepoint::is_fenced(),
            runtime: runtime::function,
        };
        let generator = Generator::new(environment, code::install_stub);
        Shared { generator, entries: Mutex::default(), adapters: Default::default() }
    }

    pub fn method_entry(&self) -> usize {
        self.generator.stubs.method_entry as usize
    }

    /// The address that the interpreter knows for the class of arrays of a primitive type.
    pub fn primitive_array(&self, of: BasicType) -> Option<ClassId> {
        self.generator.environment.primitive_arrays.get(of as usize - BasicType::ALL[0] as usize).copied()
    }

    pub fn interpreter_entry(&self, signature: &Signature) -> u32 {
        cached(&self.entries, signature, || self.generator.interpreter_entry(signature))
    }

    /// The code by which the interpreter makes a call.
    pub fn call_adapter(&self, signature: &Signature, has_appendix: bool) -> u32 {
        let mut passed = signature.clone();
        passed.arguments.extend(has_appendix.then_some(BasicType::Reference));
        let by_result = &self.adapters[signature.result.kind().map_or(Kind::ALL.len(), |kind| kind as usize)];
        cached(by_result, &passed, || self.generator.call_adapter(&passed))
    }
}

fn cached(cache: &BySignature, signature: &Signature, generate: impl FnOnce() -> Code) -> u32 {
    *cache.lock().entry(signature.kinds().collect()).or_insert_with(|| code::install_stub(&generate()))
}
