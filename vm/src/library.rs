//! What the VM knows of the class library: the classes and fields that it uses, and the fields that it adds.
//!
//! This is where JDK versions differ. An `Option` is a field that only some have.

use std::sync::OnceLock;

use vela_classfile::{BasicType, ClassFile, access};
use vela_gc::ReferenceLayout;

use crate::class::mirror;
use crate::{Class, Mutator, Throws, vm};

pub(crate) const MIRROR_SHAPE: &str = "vm.shape";

/// The fields that the VM adds to a boot class, unless it already has them.
pub(crate) fn injected_fields(class: &[u8]) -> &'static [(&'static str, &'static str)] {
    const OBJECT: &str = "Ljava/lang/Object;";
    match class {
        b"java/lang/Class" => &[("vm.id", "I"), (MIRROR_SHAPE, "I"), ("protectionDomain", OBJECT), ("signers", OBJECT)],
        b"java/lang/ClassLoader" | b"java/lang/Module" => &[("vm.index", "I")],
        b"java/lang/invoke/MemberName" | b"java/lang/invoke/ResolvedMethodName" => &[("vmtarget", "I")],
        b"jdk/internal/reflect/ConstantPool" => &[("constantPoolOop", OBJECT)],
        b"jdk/internal/vm/StackChunk" => &[("vm.words", OBJECT), ("vm.references", OBJECT)],
        _ => &[],
    }
}

/// Makes native the one method of a boot class that would read flat storage as bytes, so that the VM supplies it.
pub(crate) fn make_native(file: &mut ClassFile) {
    if vm().jdk.has_values && file.name() == b"jdk/internal/misc/Unsafe" {
        for method in file.methods.iter_mut().filter(|it| file.pool.utf8(it.name) == b"compareAndSetFlatValueAsBytes") {
            (method.flags, method.attributes) = (method.flags | access::NATIVE, Default::default());
        }
    }
}

/// Declares, for each class, a struct of its field offsets.
macro_rules! layouts {
    ($($layout:ident $class:literal { $($field:ident: $name:expr),* $(; $($optional:ident: $optional_name:expr),*)? })*) => {$(
        pub struct $layout {
            pub class: &'static Class,
            $(pub $field: u32,)*
            $($(pub $optional: Option<u32>,)*)?
        }

        impl $layout {
            fn load(t: &Mutator) -> Throws<Self> {
                let class = t.boot_class($class)?;
                Ok($layout {
                    class,
                    $($field: class.offset_of($name),)*
                    $($($optional: class.field_named($optional_name).map(|field| field.offset),)*)?
                })
            }
        }
    )*};
}

layouts! {
    ClassLayout "java/lang/Class" {
        id: "vm.id", shape: MIRROR_SHAPE, name: "name", module: "module", loader: "classLoader", data: "classData",
        component: "componentType", protection_domain: "protectionDomain", signers: "signers";
        modifiers: "modifiers", primitive: "primitive", file_flags: "classFileAccessFlags"
    }
    StringLayout "java/lang/String" { value: "value", coder: "coder" }
    LoaderLayout "java/lang/ClassLoader" {
        index: "vm.index", name: "name", name_and_id: "nameAndId", unnamed_module: "unnamedModule", parent: "parent",
        parallel_locks: "parallelLockMap"
    }
    ModuleLayout "java/lang/Module" { index: "vm.index", name: "name", loader: "loader" }
    ThrowableLayout "java/lang/Throwable" {
        backtrace: "backtrace", message: "detailMessage", cause: "cause", stack_trace: "stackTrace", depth: "depth",
        suppressed: "suppressedExceptions", unassigned_stack: "UNASSIGNED_STACK", no_suppressed: "SUPPRESSED_SENTINEL"
    }
    ThreadLayout "java/lang/Thread" {
        handle: "eetop", name: "name", id: "tid", interrupted: "interrupted", park_blocker: "parkBlocker";
        holder: "holder", stillborn: "stillborn"
    }
    RefLayout "java/lang/ref/Reference" { referent: "referent", discovered: "discovered", next: "next" }
    SoftLayout "java/lang/ref/SoftReference" { clock: "clock", timestamp: "timestamp" }
    MemberNameLayout "java/lang/invoke/MemberName" {
        holder: "clazz", name: "name", of_type: "type", flags: "flags", target: "vmtarget"
    }
    MethodHandleLayout "java/lang/invoke/MethodHandle" { of_type: "type", form: "form" }
    ContinuationLayout "jdk/internal/vm/Continuation" { tail: "tail" }
    // The library takes a chunk to be empty while `sp` is 0.
    ChunkLayout "jdk/internal/vm/StackChunk" { size: "sp", words: "vm.words", references: "vm.references" }
    VirtualThreadLayout "java/lang/VirtualThread" {
        state: "state", notified: "notified", timeout: "timeout", next: "next", is_listed: "onWaitingList";
        interruptible_wait: "interruptibleWait"
    }
    LambdaFormLayout "java/lang/invoke/LambdaForm" { entry: "vmentry" }
}

/// The fields of a platform thread that lie in its `holder` if it has one, and else in the thread itself.
pub struct PlatformThreadLayout {
    pub status: u32,
    pub priority: u32,
    pub daemon: u32,
    pub group: u32,
}

pub struct Library {
    pub object: &'static Class,
    pub cloneable: &'static Class,
    pub error: &'static Class,
    pub stack_overflow: &'static Class,
    pub class: ClassLayout,
    pub string: StringLayout,
    pub class_loader: LoaderLayout,
    pub module: ModuleLayout,
    pub throwable: ThrowableLayout,
    pub thread: ThreadLayout,
    pub platform_thread: PlatformThreadLayout,
    pub reference: RefLayout,
    pub soft_reference: SoftLayout,
    /// By [`BasicType`], where a reference's place repeats void.
    pub(crate) primitives: [&'static Class; 10],
    arrays: Vec<&'static Class>,
    boxes: Vec<(&'static Class, u32)>,
}

/// The classes of `java.lang.invoke`, which many short programs never load.
pub struct InvokeLibrary {
    pub member_name: MemberNameLayout,
    pub method_handle: MethodHandleLayout,
    pub lambda_form: LambdaFormLayout,
}

pub(crate) struct ContinuationLibrary {
    pub continuation: ContinuationLayout,
    pub chunk: ChunkLayout,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();

#[inline]
pub fn get() -> &'static Library {
    try_get().expect("the class library is loaded")
}

#[inline]
pub(crate) fn try_get() -> Option<&'static Library> {
    LIBRARY.get()
}

/// What `load` gives, which is kept from the first call on.
fn lazily<T>(cell: &'static OnceLock<T>, load: impl FnOnce() -> Throws<T>) -> Throws<&'static T> {
    cell.get().map_or_else(|| load().map(|loaded| cell.get_or_init(|| loaded)), Ok)
}

pub fn invoke(t: &Mutator) -> Throws<&'static InvokeLibrary> {
    static LOADED: OnceLock<InvokeLibrary> = OnceLock::new();
    lazily(&LOADED, || {
        let (member_name, method_handle) = (MemberNameLayout::load(t)?, MethodHandleLayout::load(t)?);
        Ok(InvokeLibrary { member_name, method_handle, lambda_form: LambdaFormLayout::load(t)? })
    })
}

pub(crate) fn continuations(t: &Mutator) -> Throws<&'static ContinuationLibrary> {
    static LOADED: OnceLock<ContinuationLibrary> = OnceLock::new();
    lazily(&LOADED, || {
        Ok(ContinuationLibrary { continuation: ContinuationLayout::load(t)?, chunk: ChunkLayout::load(t)? })
    })
}

/// Only for libraries whose virtual threads block on monitors without a carrier.
pub(crate) fn virtual_thread(t: &Mutator) -> Throws<&'static VirtualThreadLayout> {
    static LOADED: OnceLock<VirtualThreadLayout> = OnceLock::new();
    lazily(&LOADED, || VirtualThreadLayout::load(t))
}

fn index(of: BasicType) -> usize {
    of as usize - BasicType::ALL[0] as usize
}

impl Library {
    /// The class of a primitive type, or of void.
    pub fn primitive(&self, of: BasicType) -> &'static Class {
        self.primitives[index(of)]
    }

    pub fn primitive_array(&self, of: BasicType) -> &'static Class {
        self.arrays[index(of)]
    }

    /// The class that boxes a primitive type, and the offset of its value.
    pub fn box_of(&self, of: BasicType) -> Option<(&'static Class, u32)> {
        self.boxes.get(index(of)).copied()
    }
}

/// Loads the classes above, and then makes the mirrors of all that were loaded on the way.
pub(crate) fn load(t: &Mutator) -> Throws<()> {
    let object = t.boot_class("java/lang/Object")?;
    let mut primitives = [Class::primitive(t, BasicType::Void)?; 10];
    let (mut arrays, mut boxes) = (Vec::new(), Vec::new());
    let box_names = ["Boolean", "Character", "Float", "Double", "Byte", "Short", "Integer", "Long"];
    for (of, name) in BasicType::ALL.into_iter().zip(box_names) {
        primitives[index(of)] = Class::primitive(t, of)?;
        arrays.push(primitives[index(of)].array_class(t)?);
        let class = t.boot_class(&format!("java/lang/{name}"))?;
        boxes.push((class, class.offset_of("value")));
    }
    let thread = ThreadLayout::load(t)?;
    let platform = if thread.holder.is_some() { t.boot_class("java/lang/Thread$FieldHolder")? } else { thread.class };
    let [status, priority, daemon, group] =
        ["threadStatus", "priority", "daemon", "group"].map(|f| platform.offset_of(f));
    let library = Library {
        object,
        cloneable: t.boot_class("java/lang/Cloneable")?,
        error: t.boot_class("java/lang/Error")?,
        stack_overflow: t.boot_class("java/lang/StackOverflowError")?,
        class: ClassLayout::load(t)?,
        string: StringLayout::load(t)?,
        class_loader: LoaderLayout::load(t)?,
        module: ModuleLayout::load(t)?,
        throwable: ThrowableLayout::load(t)?,
        thread,
        platform_thread: PlatformThreadLayout { status, priority, daemon, group },
        reference: RefLayout::load(t)?,
        soft_reference: SoftLayout::load(t)?,
        primitives,
        arrays,
        boxes,
    };
    let RefLayout { referent, discovered, next, .. } = library.reference;
    let timestamp = library.soft_reference.timestamp;
    vm().heap.set_reference_layout(ReferenceLayout { referent, discovered, next, timestamp });
    LIBRARY.get_or_init(|| library);
    mirror::create_waiting(t)
}
