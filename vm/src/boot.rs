//! Creating the VM, taking the class library through its start-up phases, and shutting down.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use vela_gc::{Heap, HeapError};

use crate::exec::shared::Shared;
use crate::jdk::Jdk;
use crate::memory::low;
use crate::object::exception;
use crate::thread::{safepoint, vector_length};
use crate::{Mutator, Natives, Options, Throws, VM, Value, Vm, cache, library};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot use the JDK at {path}: {1}", path = .0.display())]
    Jdk(PathBuf, String),
    #[error("this processor lacks {0}")]
    Processor(&'static str),
    #[error("{0}")]
    Option(String),
    #[error(transparent)]
    Heap(#[from] HeapError),
    #[error("cannot reserve the address range for code and metadata: {0}")]
    Memory(std::io::Error),
    #[error("this process already has a VM")]
    Exists,
}

static CAN_THROW: AtomicBool = AtomicBool::new(false);

/// Whether the library is far enough along to construct exceptions.
pub(crate) fn can_throw() -> bool {
    CAN_THROW.load(Relaxed)
}

static HAS_STARTED: AtomicBool = AtomicBool::new(false);

/// Whether the library has been through its start-up phases.
pub(crate) fn has_started() -> bool {
    HAS_STARTED.load(Relaxed)
}

pub fn is_created() -> bool {
    VM.get().is_some()
}

/// Makes the VM, and runs no Java code. Call it before starting any thread: they inherit the SVE vector length.
pub fn create(options: Options, natives: fn(&Options) -> Natives) -> Result<&'static Vm, StartError> {
    if is_created() {
        return Err(StartError::Exists);
    }
    let started = std::time::Instant::now();
    print!("{}", options.directives.echo);
    let target = vector_length::choose_target(&options)?;
    let jdk = Jdk::open(&options.java_home)?;
    low::reserve().map_err(StartError::Memory)?;
    let heap = Heap::new(options.heap.clone())?;
    safepoint::prepare();
    crate::fault::install(options.embedded_from.is_some());
    let natives = natives(&options);
    let shared = Shared::generate(target, &heap);
    Ok(VM.get_or_init(|| Vm { options, heap, target, jdk, started, natives, shared }))
}

/// Starts the class library on the calling thread, which becomes `main`. It has been attached, and has no frames.
pub fn start(t: &Mutator) -> Throws<()> {
    cache::open();
    library::load(t)?;
    crate::memory::collect::start_collector();
    crate::object::flat::prepare(t)?;
    let initialize = |name| t.boot_class(name).and_then(|class| class.initialize(t).map(|()| class));
    initialize("java/lang/String")?;
    let system = initialize("java/lang/System")?;
    initialize("java/lang/Class")?;
    set_unsafe_constants(t)?;

    let groups = t.boot_class("java/lang/ThreadGroup")?;
    let arguments = [Value::NULL, t.construct(groups, "()V", &[])?.into(), t.new_string("main")?.into()];
    // The public constructor of older libraries needs a current thread, so they have another.
    let private = "(Ljava/lang/Void;Ljava/lang/ThreadGroup;Ljava/lang/String;)V";
    let main = match groups.declared_method("<init>", private) {
        Some(_) => t.construct(groups, private, &arguments)?,
        None => t.construct(groups, "(Ljava/lang/ThreadGroup;Ljava/lang/String;)V", &arguments[1..])?,
    };
    t.become_java_thread(Some("main"), Some(main), false)?;
    CAN_THROW.store(true, Relaxed);
    exception::prepare(t)?;

    for name in ["java/lang/Module", "java/lang/reflect/Method", "java/lang/ref/Finalizer"] {
        initialize(name)?;
    }
    t.call_static(system, "initPhase1", "()V", &[])?;
    // Reflection works through method handles, and only once this has been done.
    initialize("java/lang/invoke/MethodHandleNatives")?;
    // The library has said why on failure.
    if t.call_static(system, "initPhase2", "(ZZ)I", &[false.into(), false.into()])?.integer() != 0 {
        std::process::exit(1);
    }
    t.scope(cache::modules::capture)?;
    // What follows then gets the same identity hashes with the cache as without.
    t.restart_hashes();
    crate::sampler::start();
    t.call_static(system, "initPhase3", "()V", &[]).map(|_| HAS_STARTED.store(true, Relaxed))
}

fn set_unsafe_constants(t: &Mutator) -> Throws<()> {
    let class = t.boot_class("jdk/internal/misc/UnsafeConstants")?;
    class.initialize(t)?;
    // SAFETY: it has no preconditions.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
    class.mirror().set(t, class.offset_of("ADDRESS_SIZE0"), size_of::<usize>() as i32);
    class.mirror().set(t, class.offset_of("PAGE_SIZE"), page_size as i32);
    class.mirror().set(t, class.offset_of("UNALIGNED_ACCESS"), 1u8);
    if let Some(mask) = class.field_named("HASH_CODE_MASK") {
        class.mirror().set(t, mask.offset, u32::MAX >> vela_gc::layout::state::HASH_SHIFT);
    }
    Ok(())
}

/// `DestroyJavaVM`: waits until the calling thread is the last that is not a daemon, and runs the shutdown hooks.
pub fn shut_down(t: &Mutator) -> Throws<()> {
    t.wait_for_other_threads();
    t.call_static(t.boot_class("java/lang/Shutdown")?, "shutdown", "()V", &[]).map(drop)
}

/// Writes what the VM leaves behind, as the program ends in whichever way. The caller is not managed.
pub fn finish() {
    crate::sampler::finish();
    cache::save();
}
