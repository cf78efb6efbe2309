//! All that the optimizer knows of the VM. It holds ids, never heap pointers, and nothing here loads a class.

use std::rc::Rc;
use std::sync::Arc;

use vela_classfile::bytecode::InvokeKind;
use vela_classfile::flow::Flow;
use vela_classfile::{BasicType, Signature};
use vela_gc::Barriers;

use crate::abi::{ClassId, MethodId, RootId, RuntimeCall};
use crate::convention::Convention;
use crate::flat::{Layout, ValueType};
pub use crate::profile::TypeProfile;
use crate::stubs::NativeCall;

/// Why compiled code gave up. Each is recorded at its place, and the next compilation does not speculate there.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Reason {
    /// A branch went a way that it had not gone before.
    Unreached,
    /// An instruction had not been resolved.
    Unresolved,
    /// An instruction was about to throw.
    Null,
    Bounds,
    ZeroDivisor,
    Cast,
    /// An object's class was not one of those seen before.
    Class,
    /// An argument was not of the one class that its call had passed.
    Argument,
    /// An array's layout was not one of those seen before, or a value to be stored needed a mark.
    Layout,
    /// An object that was taken to have identity was a value.
    Identity,
    /// An intrinsic met a case that it leaves to the method's own code.
    Intrinsic,
    /// A check that was moved out of the loop at this place failed.
    Hoisted,
    /// The range of the counter of the loop at this place did not show that its indices are in bounds.
    Predicate,
    /// An exception had to reach a handler or lock of the method. It is recorded at bci 0.
    Exception,
    /// Nothing went wrong: the guard is there to test deoptimization.
    Stress,
}

/// A reason, and a place in the innermost method of the frame state.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Trap {
    pub reason: Reason,
    pub bci: u16,
}

/// What costs code a test, which it leaves out until the program first has one.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Feature {
    ValueClasses,
    FlatArrays,
    /// A flat value whose [mark](crate::flat::Tag::Keyed) is set.
    Marks,
}

/// Something true now, whose change must invalidate the code.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Assumption {
    /// Every instance of `class` selects `target` for `method`.
    SoleTarget {
        class: ClassId,
        method: MethodId,
        target: MethodId,
    },
    CallSiteTarget {
        site: RootId,
        target: RootId,
    },
    Absent(Feature),
    /// The native method has a function.
    Bound(MethodId),
}

/// An answer that may be used only by recording its assumption.
pub struct Assumed<T>(T, Assumption);

impl<T> Assumed<T> {
    pub fn new(value: T, assumption: Assumption) -> Self {
        Assumed(value, assumption)
    }

    pub fn open(self, assumptions: &mut Vec<Assumption>) -> T {
        assumptions.push(self.1);
        self.0
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Constant {
    /// Ints are sign-extended.
    Bits(i64),
    Null,
    Object(RootId),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Inlining {
    Default,
    Force,
    Never,
    /// The method is empty, and a call of it only makes sure that its arguments are computed.
    Blackhole,
}

/// The methods by which method handles call. They have no bytecode.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Linker {
    InvokeBasic,
    Static,
    Special,
    Virtual,
    Interface,
    Native,
}

pub struct MethodInfo<'a> {
    pub id: MethodId,
    pub holder: ClassId,
    /// The holder's internal name, if it is of the boot loader.
    pub boot_holder: Option<&'a [u8]>,
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
    pub signature: Signature,
    pub is_static: bool,
    pub is_synchronized: bool,
    /// Whether a call may start it at once: it has bytecode, and its class needs no more initializing.
    pub is_ready: bool,
    /// Whether its profile mixes unrelated uses, as those of method handles do.
    pub is_shared_adapter: bool,
    pub inlining: Inlining,
    pub linker: Option<Linker>,
    pub code_bytes: u32,
    /// The size of its own optimized code, or 0.
    pub optimized_bytes: u32,
    /// How often its profile saw it entered; 0 if it has no profile.
    pub invocations: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct ClassInfo {
    pub is_interface: bool,
    pub is_primitive: bool,
    /// Whether it can have no subtype but itself.
    pub is_final: bool,
    /// The type of an array's elements, and their class if they are references.
    pub element: Option<(BasicType, Option<ClassId>)>,
    /// Whether an instance of it, or of a subtype, may be a value.
    pub may_be_value: bool,
    pub value: Option<&'static ValueType>,
    /// How arrays of exactly this class hold objects, unless as plain references.
    pub elements: Option<&'static Layout>,
    /// The size of an instance, if it may be allocated inline.
    pub instance_bytes: Option<u32>,
    /// As in [`ClassHeader`](crate::abi::ClassHeader).
    pub depth: u32,
    pub hash: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct FieldInfo {
    pub holder: ClassId,
    pub offset: i32,
    pub ty: BasicType,
    /// The declared class, if it is loaded and the verifier vouches for it.
    pub class: Option<ClassId>,
    pub is_volatile: bool,
    pub is_final: bool,
    /// Whether it is final, and not even reflection changes it.
    pub is_trusted: bool,
    /// Whether it changes at most once, from zero, as do the elements of its arrays.
    pub is_stable: bool,
    /// Whether the collector may clear it.
    pub is_referent: bool,
    pub is_call_site_target: bool,
    /// How it holds a value, unless as a plain reference.
    pub layout: Option<&'static Layout>,
    /// What names it to [`RuntimeCall::LoadField`] and [`RuntimeCall::StoreField`].
    pub name: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct CallInfo {
    pub method: MethodId,
    pub dispatch: CallDispatch,
    /// A class that the receiver must be shown to have.
    pub receiver_check: Option<ClassId>,
    /// The class that the instruction names, if the call is dispatched.
    pub named_class: Option<ClassId>,
    /// A further, last argument.
    pub appendix: Option<RootId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum CallDispatch {
    Direct,
    /// By the method at this offset from the receiver's class id.
    Virtual(i32),
    /// By the method at this offset in the receiver's table for the interface.
    Interface(ClassId, i32),
}

/// What an instruction needs of the class that it names.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum ClassUse {
    Test,
    New,
    /// The class of its arrays.
    Array,
}

/// C functions that reach no safepoint.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Leaf {
    /// `(source, source offset, target, target offset, bytes)`, for elements of `1 << scale` bytes.
    CopyPrimitives {
        scale: u8,
    },
    /// The same for references, with barriers.
    CopyReferences,
    /// `(a, a's offset, b, b's offset, bytes) -> long`: the first byte that differs, or -1.
    Mismatch,
    /// `(a, b) -> int`: 1 if the two references are the same object or the same value, else 0.
    AreSame,
    FloatRemainder,
    DoubleRemainder,
    /// These three give what the methods of `Math` give in the lower tiers.
    Exp,
    Log,
    Pow,
}

/// Classes that intrinsics need.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum KnownClass {
    Object,
    Class,
    Thread,
    ObjectArray,
    PrimitiveArray(BasicType),
}

/// Where generated code finds what the VM keeps in the library's objects.
#[derive(Clone, Copy, Default, Debug)]
pub struct Injected {
    /// In a `java.lang.Class`: its [`ClassId`].
    pub mirrored_class: i32,
    /// In a `java.lang.ref.Reference`.
    pub referent: i32,
}

pub trait Runtime {
    fn barriers(&self) -> Barriers;
    fn injected(&self) -> Injected;
    /// The stub for a runtime call, which keeps every register if `saving`.
    fn stub(&self, call: RuntimeCall, saving: bool) -> u32;
    /// The stub that a method enters if its stack check fails.
    fn method_entry(&self) -> u32;
    fn leaf(&self, leaf: Leaf) -> usize;

    fn method(&self, method: MethodId) -> Rc<MethodInfo<'_>>;
    /// The bytecode of a method that [`is_ready`](MethodInfo::is_ready).
    fn flow(&self, method: MethodId) -> &Flow<'_>;
    fn method_name(&self, method: MethodId) -> String;
    /// Whether it only carries a reflective or method handle call, and so is nobody's caller.
    fn is_call_plumbing(&self, _method: MethodId) -> bool {
        false
    }
    /// The declared class of an argument, or with `None` of the result, if the verifier vouches for it.
    fn declared_class(&self, method: MethodId, argument: Option<usize>) -> Option<ClassId>;

    fn class(&self, class: ClassId) -> ClassInfo;
    fn class_name(&self, class: ClassId) -> String;
    fn known_class(&self, which: KnownClass) -> ClassId;
    /// The class of the exception that a runtime call always throws, if it is loaded.
    fn thrown_by(&self, _call: RuntimeCall) -> Option<ClassId> {
        None
    }
    fn is_subtype(&self, class: ClassId, of: ClassId) -> bool;
    /// The class of arrays of `class`, if it exists.
    fn array_of(&self, class: ClassId) -> Option<ClassId>;
    /// The method that instances of exactly `class` run for `method`, unless the call would throw.
    fn select(&self, class: ClassId, method: MethodId) -> Option<MethodId>;
    fn sole_target(&self, class: ClassId, method: MethodId) -> Option<Assumed<MethodId>>;

    /// Says that the program has not had the feature so far, unless it has.
    fn absence(&self, feature: Feature) -> Option<Assumed<()>>;
    /// How the method takes values by their parts, if it can. Once there is an answer, it stays the same.
    fn convention(&self, method: MethodId) -> Option<&'static Convention>;
    /// Whether array classes of different layouts may share a mirror.
    fn has_special_arrays(&self) -> bool;
    /// The object of [`Tag::StandIn`](crate::flat::Tag::StandIn).
    fn stand_in(&self) -> RootId;

    // What the instructions of `method` have resolved to, if they have.
    fn field_at(&self, method: MethodId, index: u16, is_static: bool, is_store: bool) -> Option<FieldInfo>;
    /// The flat field of instances of `class` that `Unsafe` knows by `offset`.
    fn flat_field(&self, class: ClassId, offset: i64) -> Option<FieldInfo>;
    /// The same for a field that is not flat.
    fn plain_field(&self, _class: ClassId, _offset: i64) -> Option<FieldInfo> {
        None
    }
    fn call_at(&self, method: MethodId, bci: u32, kind: InvokeKind, index: u16) -> Option<CallInfo>;
    fn class_at(&self, method: MethodId, index: u16, purpose: ClassUse) -> Option<ClassId>;
    fn constant_at(&self, method: MethodId, index: u16) -> Option<Constant>;

    // Objects. Within a compilation, one object has one root.
    fn class_of(&self, object: RootId) -> ClassId;
    fn mirror(&self, class: ClassId) -> RootId;
    /// The class that a `java.lang.Class` stands for, if it is one.
    fn mirrored(&self, mirror: RootId) -> Option<ClassId>;
    fn array_length(&self, array: RootId) -> i32;
    /// What is now at an offset that the object is known to have.
    fn read(&self, object: RootId, offset: i32, ty: BasicType) -> Constant;
    fn call_site_target(&self, site: RootId) -> Option<Assumed<RootId>>;
    /// What a linker calls, given the method handle for [`Linker::InvokeBasic`] and else the member name.
    fn linked_call(&self, linker: Linker, object: RootId) -> Option<CallInfo>;
    /// The foreign call of the last argument of [`Linker::Native`].
    fn foreign_call(&self, _entry_point: RootId) -> Option<Arc<NativeCall>> {
        None
    }
    /// The call of a method's JNI function, if that is all that its entry does.
    fn jni_call(&self, _method: MethodId) -> Option<Assumed<Arc<NativeCall>>> {
        None
    }

    /// How often a branch was taken, and how often not.
    fn branch_profile(&self, method: MethodId, bci: u32) -> Option<[u32; 2]>;
    /// The count of each case of a switch, then of its default.
    fn switch_profile(&self, method: MethodId, bci: u32) -> Option<Vec<u32>>;
    fn type_profile(&self, method: MethodId, bci: u32) -> Option<TypeProfile>;
    fn has_trapped(&self, method: MethodId, trap: Trap) -> bool;
}
