//! The contract between generated code and the VM: the structures that both read, frames, and runtime calls.
//!
//! Metadata, roots and code all lie below 2 GB, so a 32-bit id is also an address, and fits any immediate.
//!
//! Every tier uses one calling convention. Arguments go in registers, then in 8-byte stack words upward from the
//! caller's `sp`; the upper half of a 32-bit value is undefined, and references are plain 64-bit addresses. The
//! callee's [`MethodId`] is in the method register, and the call goes through [`MethodHeader::entry`], so code is
//! never patched. No register survives a call but the thread register and `fp`. A callee copies its stack
//! arguments before its first safepoint, so nobody scans the caller's outgoing words but an
//! [`ExitKind::Arguments`] frame.

use std::cell::Cell;
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, AtomicUsize};

use vela_gc::{Shape, Tlab};

/// The address of a [`ClassHeader`]. It is also the class word of the class's instances.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
#[repr(transparent)]
pub struct ClassId(pub u32);

/// The address of a [`MethodHeader`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
#[repr(transparent)]
pub struct MethodId(pub u32);

/// The address of a 64-bit slot that the collector keeps pointing at one object.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
#[repr(transparent)]
pub struct RootId(pub u32);

/// How many superclasses a class lists in its [`ClassHeader::display`].
pub const DISPLAY: usize = 8;

/// The start of a class's metadata. The vtable, of [`MethodId`]s, lies just below it.
///
/// `S` is a subtype of `T` if `S.display[T.depth] == T` where `T.depth < DISPLAY`. Other supertypes (interfaces,
/// their arrays and deep classes, including `S` itself if it is one) are in a collision-free table: the
/// [`Supertype`] at `S.supertypes + ((T.hash >> S.supertype_shift) & S.supertype_mask)` names `T`.
#[repr(C)]
pub struct ClassHeader {
    pub shape: Shape,
    pub display: [u32; DISPLAY],
    /// This class's index in the display of its subclasses, or `DISPLAY` if it is in their tables instead.
    pub depth: u32,
    pub hash: u32,
    pub supertypes: u32,
    pub supertype_shift: u32,
    /// A multiple of the size of a [`Supertype`], so that masking gives a byte offset.
    pub supertype_mask: u32,
    /// The element class of an array of references.
    pub element: u32,
    /// The [`RootId`] of the `java.lang.Class` object, which also holds the static fields.
    pub mirror: u32,
    /// The size of an instance if it may be allocated inline, else more than any TLAB holds (`i32::MAX`).
    pub allocation_bytes: AtomicU32,
}

/// An entry of a class's table of supertypes.
#[repr(C)]
pub struct Supertype {
    pub class: u32,
    /// For an interface, the address of the selected [`MethodId`]s, at [`MethodHeader::dispatch_offset`].
    pub methods: AtomicU32,
}

/// The start of a method's metadata.
#[repr(C)]
pub struct MethodHeader {
    /// Where calls go. It starts as the stub that calls [`RuntimeCall::MethodEntry`].
    pub entry: AtomicUsize,
    /// The bytecode to interpret. The four operand bytes of `invokedynamic` hold a native-endian site index.
    pub bytecode: AtomicUsize,
    /// The C function of a native method.
    pub native: AtomicUsize,
    /// The holder's [`Site`]s, by constant pool index.
    pub sites: AtomicU32,
    pub holder: ClassId,
    /// Where this method's selection is: from the receiver's class id (negative), or from [`Supertype::methods`].
    pub dispatch_offset: AtomicI32,
    /// Counted down by each entry to interpreted or baseline code; below zero, [`RuntimeCall::MethodEntry`] is due.
    pub entries_left: AtomicI32,
    /// Counted down by each backward branch there; below zero, [`RuntimeCall::HotLoop`] is due.
    pub loops_left: AtomicI32,
    /// [`frame::bytes`] of this method.
    pub frame_bytes: u32,
    pub max_locals: u32,
    /// Optimized code that passes values [by their parts](crate::convention), or 0.
    pub parts_entry: AtomicU32,
    /// [`method_flags`].
    pub flags: u32,
}

pub mod method_flags {
    pub const STATIC: u32 = 0x08;
    pub const SYNCHRONIZED: u32 = 0x20;
    /// For a method that returns a boolean, byte, char or short, the bits from here up hold that `BasicType`.
    pub const NARROW_RESULT_SHIFT: u32 = 16;
}

/// What a constant pool entry, or one `invokedynamic`, resolved to.
///
/// | instruction | ready bit | fields |
/// | --- | --- | --- |
/// | `getfield`, `putfield` | `GET`, `PUT` | `kind`, `dispatch`, `offset`; `bits` names the field to the runtime |
/// | `getstatic`, `putstatic` | `GET_STATIC`, `PUT_STATIC` | the same, and `root`, the holder's mirror |
/// | `invokestatic` | `STATIC` | `kind`, `slots`, `adapter`, `target` |
/// | `invokespecial` | `SPECIAL` | the same, with the method in `special`; `bits` is 0 or a class that the receiver must have |
/// | `invokevirtual`, `invokeinterface`, `invokedynamic` | `INVOKE` | `kind`, `slots`, `adapter`, `target`, `dispatch`, `offset`, `root` |
/// | `new` | `NEW` | `target`, an initialized class |
/// | `checkcast`, `instanceof`, `multianewarray` | `CLASS` | `target` |
/// | `anewarray` | `ARRAY` | `special`, the array class |
/// | `ldc`, `ldc_w`, `ldc2_w` | `CONSTANT` | `kind`; `bits`, which for a reference is a [`RootId`] whose slot may be null |
#[repr(C, align(32))]
#[derive(Default)]
pub struct Site {
    /// [`ready`] bits. Set with release order after the fields are written, so read it with acquire order.
    pub ready: AtomicU8,
    /// The `BasicType` of the field, result or constant.
    pub kind: AtomicU8,
    /// Operand stack slots that a call pops, counting the receiver but no appendix.
    pub slots: AtomicU8,
    /// A [`Dispatch`] for calls; for fields, [`field_flags`].
    pub dispatch: AtomicU8,
    pub offset: AtomicI32,
    pub target: AtomicU32,
    pub special: AtomicU32,
    pub root: AtomicU32,
    /// The code that moves this call's arguments, with any appendix, from the interpreter's operand stack.
    pub adapter: AtomicU32,
    pub bits: std::sync::atomic::AtomicU64,
}

/// Bits of [`Site::dispatch`] for a field.
pub mod field_flags {
    pub const VOLATILE: u8 = 1;
    /// The lower tiers leave the access to [`LoadField`](super::RuntimeCall::LoadField) or
    /// [`StoreField`](super::RuntimeCall::StoreField).
    pub const RUNTIME_LOADS: u8 = 2;
    pub const RUNTIME_STORES: u8 = 4;
}

/// Bits of [`Site::ready`]. Those of different kinds of constant pool entry overlap.
pub mod ready {
    pub const GET: u8 = 1;
    pub const PUT: u8 = 2;
    pub const GET_STATIC: u8 = 4;
    pub const PUT_STATIC: u8 = 8;
    pub const STATIC: u8 = 1;
    pub const SPECIAL: u8 = 2;
    pub const INVOKE: u8 = 4;
    pub const NEW: u8 = 16;
    pub const CLASS: u8 = 32;
    pub const ARRAY: u8 = 64;
    pub const CONSTANT: u8 = 128;
}

/// How a [`ready::INVOKE`] site finds its callee. For `invokeinterface`, the receiver must also be a subtype of the
/// interface in [`Site::root`], unless that is 0 because the table lookup shows as much.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum Dispatch {
    /// `target` itself.
    Direct,
    /// The method at `offset` from the receiver's class id.
    Virtual,
    /// The method at `offset` in the receiver's table for the holder of `target`.
    Interface,
    /// `target`, with the object in `root` as a further, last argument.
    Appendix,
}

/// Values of [`ThreadState::status`].
pub mod status {
    /// Running Java or VM code: a safepoint must wait for this thread.
    pub const MANAGED: u32 = 0;
    /// In native code or blocked: the thread touches no object, and its frames are walkable.
    pub const SAFE: u32 = 1;
}

/// What the thread register points at. Its address is also the thread's `JNIEnv*`.
#[repr(C)]
pub struct ThreadState {
    pub jni_functions: Cell<usize>,
    /// Methods enter by [`RuntimeCall::MethodEntry`] if `sp` is at or below this. A safepoint request raises it.
    /// Interpreted and baseline code subtract the frame first; optimized frames are at most [`frame::UNCHECKED`].
    pub stack_limit: AtomicUsize,
    /// Nonzero when loops and native returns must call the runtime.
    pub poll: AtomicU32,
    /// Stored with release order; after storing `MANAGED`, `poll` is loaded with acquire order and no fence.
    pub status: AtomicU32,
    pub tlab: Tlab,
    /// For each [`Hook`](vela_gc::barrier::Hook), its [stubs](crate::stubs::Stubs::hooks) if it is armed, else zeros.
    pub hooks: [HookStubs; 2],
    /// The `fp` of the exit frame through which this thread last left Java code, or 0 if it has no Java frame.
    pub exit_frame: Cell<usize>,
    /// The pending exception, or 0.
    pub exception: Cell<usize>,
    /// The next free 64-bit slot for local references. It grows upward, in memory that needs no limit check.
    pub handles_top: Cell<usize>,
    /// The next free entry of the lock stack, which lists held monitors, oldest first, above one zero entry.
    /// An entry is the object's address, plus 1 if an older entry has the same object.
    pub locks_top: Cell<usize>,
    pub locks_end: Cell<usize>,
    /// `Thread.currentThread()` and `Thread.currentCarrierThread()`.
    pub current_thread: Cell<usize>,
    pub carrier_thread: Cell<usize>,
    pub scoped_value_cache: Cell<usize>,
    /// The address of C's `errno`.
    pub errno: Cell<usize>,
    pub resume: Resume,
    /// The arguments of a runtime call. The result of an [`ExitKind::Saving`] one replaces the first.
    pub arguments: [Cell<u64>; 3],
}

/// Code that runs a collector's hook and keeps every register. The slot's address is in the scratch register.
#[repr(C)]
#[derive(Default)]
pub struct HookStubs {
    pub slot: Cell<usize>,
    /// For the slots from there to the one in the first of [`ThreadState::arguments`].
    pub range: Cell<usize>,
}

impl HookStubs {
    /// Where a hook's are in the [`ThreadState`].
    pub const fn offset(hook: vela_gc::barrier::Hook) -> usize {
        std::mem::offset_of!(ThreadState, hooks) + hook as usize * size_of::<HookStubs>()
    }
}

/// Where to go on after a runtime call, if not at its return address. Unwinding, deoptimization and on-stack
/// replacement all end here: the stub sets `sp`, copies `image_bytes` from `image` to `sp` upward, sets `fp`, loads
/// `value` into the integer result register, clears `pc` and jumps to it.
#[repr(C)]
#[derive(Default)]
pub struct Resume {
    /// 0 for an ordinary return.
    pub pc: Cell<usize>,
    pub fp: Cell<usize>,
    pub sp: Cell<usize>,
    pub value: Cell<u64>,
    pub image: Cell<usize>,
    pub image_bytes: Cell<usize>,
}

/// Offsets from `fp`. Every frame has its caller's `fp` at 0 and the return address at 8, and no other pointer into
/// the stack.
pub mod frame {
    pub const RETURN_ADDRESS: i32 = 8;
    /// The callee's first stack argument.
    pub const STACK_ARGUMENTS: i32 = 16;
    /// The size of frame that may be pushed after checking `sp` alone.
    pub const UNCHECKED: u32 = 32 * 1024;

    /// Interpreted and baseline frames: the [`MethodId`](super::MethodId), as 64 bits.
    pub const METHOD: i32 = -8;
    /// Interpreted frames: the address of the current instruction, stored before any call.
    pub const INSTRUCTION: i32 = -16;
    /// Interpreted frames: the offset from `fp` of the first free slot, stored before any call. During a Java call
    /// the arguments count as popped.
    pub const TOP: i32 = -24;
    /// The object that a synchronized method has locked, stored before it is locked. Undefined in other methods.
    pub const LOCK: i32 = -32;

    /// Locals come first, then the operand stack. A `long` or `double` takes two slots and lies in the first.
    pub const fn slot(index: u32) -> i32 {
        -40 - 8 * index as i32
    }

    /// `fp - sp` in an interpreted or baseline frame, with one spare slot for an appendix.
    pub const fn bytes(max_locals: u32, max_stack: u32) -> u32 {
        (32 + 8 * (max_locals + max_stack + 1)).next_multiple_of(16)
    }

    /// Optimized frames: the true return address into the frame, once that is redirected for deoptimization.
    pub const DIVERTED_RETURN: i32 = -8;

    /// Entry frames, by which Rust calls Java: the previous [`exit_frame`](super::ThreadState::exit_frame).
    pub const PREVIOUS_EXIT: i32 = -8;
    /// `fp - sp` in an entry frame, leaving out stack arguments.
    pub const ENTRY_BYTES: u32 = 176;

    /// Exit frames: the [`ExitKind`](super::ExitKind), as 64 bits. A `Native` one has its method here instead.
    pub const EXIT_KIND: i32 = -8;
    /// `Arguments` exit frames: the method being called, as 64 bits.
    pub const EXIT_METHOD: i32 = -16;

    /// `Native` exit frames: each of the arguments that are references.
    pub const fn native_reference(index: u32) -> i32 {
        -16 - 8 * index as i32
    }

    /// `Saving` and `Arguments` exit frames: general register `number`, which is reloaded from here.
    pub const fn saved_integer(number: u8) -> i32 {
        -24 - 8 * number as i32
    }

    /// `Saving` and `Arguments` exit frames: the low 64 bits of floating-point register `number`, for reading.
    pub const fn saved_float(number: u8) -> i32 {
        saved_integer(32) - 8 * number as i32
    }
}

/// The kinds of frame through which Java code reaches Rust or C.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u64)]
pub enum ExitKind {
    /// A runtime call that keeps no register. An interpreted or baseline caller is before its current instruction,
    /// with every local and operand in its slot.
    Runtime,
    /// A runtime call that keeps every allocatable register. Vectors and predicates live only inside vector loops,
    /// which make no calls.
    Saving,
    /// A method about to be entered, with its arguments in saved registers and the caller's stack words.
    Arguments,
    /// A native method or a foreign call. Optimized code keeps such a frame among its own outgoing words.
    Native,
}

/// A Rust function that generated code calls with an exit frame in place. Any may collect, throw or set [`Resume`].
pub type RuntimeFunction = unsafe extern "C" fn(thread: *const ThreadState, a: u64, b: u64, c: u64) -> u64;

/// The runtime functions, with their arguments. The upper half of a 32-bit argument is undefined.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum RuntimeCall {
    /// `(method)`, from an `Arguments` frame: checks the stack, polls, prepares the method and tiers it up. The stub
    /// then reloads the arguments and jumps through `entry` again.
    MethodEntry,
    /// `()`
    Poll,
    /// `()`, at the head of a loop in interpreted or baseline code: polls, and may move the frame to a higher tier.
    HotLoop,
    /// `() -> &Site`: resolves the current instruction. While a class is being initialized the result is a
    /// temporary site, and the lasting one stays unready; so go on with the result.
    Resolve,
    /// `(class) -> object`
    New,
    /// `(array class, length) -> array`; throws for a negative length.
    NewArray,
    /// `(array class, dimensions, address) -> array`: the lengths are ints at `address`, `address - 8` and so on.
    NewMultiArray,
    /// `(object)`, not null.
    Lock,
    /// `(object)`, not null.
    Unlock,
    /// `()`: locks [`frame::LOCK`] for a synchronized interpreted or baseline frame that is at its first instruction.
    LockMethod,
    /// `()`: unlocks it, at a return instruction whose result is still on the operand stack.
    UnlockMethod,
    /// `(array, index) -> object`, for a flat array and an index in bounds.
    LoadElement,
    /// `(array, index, object)`, likewise. It makes the store check.
    StoreElement,
    /// `(field, holder) -> object`
    LoadField,
    /// `(field, holder, object)`
    StoreField,
    /// `(a, b) -> 1 or 0`: compares a value with any reference.
    AreSame,
    /// `(the value's class)`
    ThrowLockedValue,
    /// `(exception)`, not null.
    Throw,
    /// `()`
    ThrowNullPointer,
    /// `()`
    ThrowDivisionByZero,
    /// `(index, length)`
    ThrowArrayIndex,
    /// `(the object's class, the class wanted)`
    ThrowClassCast,
    /// `(the value's class)`
    ThrowArrayStore,
    /// `(the receiver's class, the interface that it lacks)`
    ThrowIncompatibleReceiver,
    /// `(reason)`, from a `Saving` frame: replaces the optimized caller with interpreted frames.
    Deoptimize,
    /// `()`, from a `Saving` frame that stands in for a callee which has just returned to a redirected address. The
    /// frame has the true return address, and the result is in its saved registers, or in `arguments`.
    DivertedReturn,
    /// `(local reference)`, from a `Native` frame: locks for a synchronized native method.
    NativeLock,
    /// `(reference to unlock, reference returned) -> object`, each or 0, from a `Native` frame that is `MANAGED` again: polls, unlocks and throws
    /// any pending exception. The wrapper releases its local references afterwards, in every case.
    NativeReturn,
    /// `(bytes)`, from a `Native` frame or on the way from Rust to Java: the SVE vector length is now `bytes`. Does not return.
    VectorLengthChanged,
}

impl RuntimeCall {
    /// In the order of their numbers.
    pub const ALL: [RuntimeCall; 29] = {
        use RuntimeCall::*;
        [
            MethodEntry,
            Poll,
            HotLoop,
            Resolve,
            New,
            NewArray,
            NewMultiArray,
            Lock,
            Unlock,
            LockMethod,
            UnlockMethod,
            LoadElement,
            StoreElement,
            LoadField,
            StoreField,
            AreSame,
            ThrowLockedValue,
            Throw,
            ThrowNullPointer,
            ThrowDivisionByZero,
            ThrowArrayIndex,
            ThrowClassCast,
            ThrowArrayStore,
            ThrowIncompatibleReceiver,
            Deoptimize,
            DivertedReturn,
            NativeLock,
            NativeReturn,
            VectorLengthChanged,
        ]
    };
}

/// Calls a method with a word for each argument. `R` is `f64` for the bits of a `float` or `double`, and else `u64`.
pub type CallJava<R> = unsafe extern "C" fn(thread: *const ThreadState, method: MethodId, words: *const u64) -> R;
