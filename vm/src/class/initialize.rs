//! Linking (JVMS 5.4) and initialization (JVMS 5.5).

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::{Condvar, Mutex};
use vela_jit::abi::ClassId;

use super::{Class, ClassKind, Field};
use crate::link::verify::verify;
use crate::loader::constraints;
use crate::object::exception;
use crate::symbol::dotted;
use crate::{Mutator, Throws, cache, library, optimizer, throw};

const LOADED: u8 = 0;
const LINKED: u8 = 1;
const INITIALIZING: u8 = 2;
const FAILED: u8 = 3;
const INITIALIZED: u8 = 4;

/// Each class that is being initialized, with its thread's id. It also guards every change of state from `LINKED` on.
static INITIALIZERS: Mutex<Vec<(ClassId, u64)>> = Mutex::new(Vec::new());
static FINISHED: Condvar = Condvar::new();

pub(super) fn first_state(kind: &ClassKind) -> u8 {
    if matches!(kind, ClassKind::Declared(_)) { LOADED } else { INITIALIZED }
}

impl Class {
    /// Acquire pairs with the release of each change, so that what led to the state is seen too.
    #[inline]
    fn state(&self) -> u8 {
        self.state.load(Acquire)
    }

    pub fn is_linked(&self) -> bool {
        self.state() != LOADED
    }

    #[inline]
    pub fn is_initialized(&self) -> bool {
        self.state() == INITIALIZED
    }

    /// Verifies and prepares the class. Threads may race to do so.
    pub fn link(&'static self, t: &Mutator) -> Throws<()> {
        if self.is_linked() {
            return Ok(());
        }
        t.check_stack()?;
        self.superclass.iter().chain(&self.interfaces).try_for_each(|parent| parent.link(t))?;
        verify(t, self)?;
        self.linkage.prepare(|| {
            if !cache::classes::is_revived(self) {
                self.fill_interface_tables();
            }
            self.superclass.iter().chain(&self.interfaces).for_each(|parent| parent.subtypes.lock().push(self));
        });
        optimizer::class_linked(t, self);
        for (named, selected) in if self.loader.is_boot() { Vec::new() } else { self.selections_across_loaders() } {
            if let Err(name) = constraints::impose(named.descriptor(), named.holder().loader, selected.holder().loader)
            {
                let (method, places) = (selected.source_form(), named.holder().locate_both(t, selected.holder()));
                throw!(
                    t,
                    LinkageError,
                    "loader constraint violation for class {self}: when selecting method '{method}', the class loaders \
                     have different Class objects for the type {} ({places})",
                    dotted(&name)
                );
            }
        }
        let _ = self.state.compare_exchange(LOADED, LINKED, Release, Relaxed);
        Ok(())
    }

    /// Returns once the class is initialized, or at once if this thread is initializing it.
    #[inline]
    pub fn initialize(&'static self, t: &Mutator) -> Throws<()> {
        if self.is_initialized() { Ok(()) } else { t.scope(|t| self.initialize_slowly(t)) }
    }

    fn initialize_slowly(&'static self, t: &Mutator) -> Throws<()> {
        self.link(t)?;
        let claim = (self.id(), t.id());
        loop {
            let mut initializers = INITIALIZERS.lock();
            match self.state() {
                LINKED => {
                    self.state.store(INITIALIZING, Release);
                    initializers.push(claim);
                    break;
                }
                INITIALIZING if !initializers.contains(&claim) => {
                    drop(initializers);
                    t.blocking(|| FINISHED.wait_while(&mut INITIALIZERS.lock(), |_| self.state() == INITIALIZING));
                }
                FAILED => {
                    drop(initializers);
                    let cause = self.failure.get().and_then(|root| root.get(t));
                    let message = format!("Could not initialize class {self}");
                    return Err(t.raise_caused("java/lang/NoClassDefFoundError", Some(&message), cause));
                }
                _ => return Ok(()),
            }
        }
        let outcome = self.run_initializers(t).map_err(|thrown| t.catch(thrown));
        match outcome {
            Ok(()) if !self.has_finalizer && self.is_instantiable() => {
                self.header.allocation_bytes.store(self.header.shape.instance_bytes(), Relaxed)
            }
            Ok(()) => {}
            Err(exception) => self.record_failure(t, exception),
        }
        let mut initializers = INITIALIZERS.lock();
        initializers.retain(|&other| other != claim);
        self.state.store(if outcome.is_ok() { INITIALIZED } else { FAILED }, Release);
        drop(initializers);
        FINISHED.notify_all();
        outcome.or_else(|exception| {
            if exception.is_instance_of(t, library().error) {
                return Err(t.throw(exception));
            }
            let wrapper = t.boot_class("java/lang/ExceptionInInitializerError")?;
            Err(t.throw(t.construct(wrapper, "(Ljava/lang/Throwable;)V", &[exception.into()])?))
        })
    }

    fn run_initializers(&'static self, t: &Mutator) -> Throws<()> {
        self.set_constants(t)?;
        if !self.is_interface() {
            self.superclass.map_or(Ok(()), |parent| parent.initialize(t))?;
            self.initialize_interfaces(t)?;
        }
        self.declared_method("<clinit>", "()V").map_or(Ok(()), |initializer| t.call(initializer, &[]).map(drop))?;
        match self.fields.iter().find(|field| field.is_static() && field.is_strict() && !field.is_set()) {
            Some(field) => {
                throw!(
                    t,
                    IllegalStateException,
                    "Strict static \"{}\" is unset after initialization of {self}",
                    field.name
                )
            }
            None => Ok(()),
        }
    }

    /// Initializes the superinterfaces that declare a concrete instance method, depth first.
    fn initialize_interfaces(&self, t: &Mutator) -> Throws<()> {
        for interface in &self.interfaces {
            interface.initialize_interfaces(t)?;
            if !interface.is_initialized() && interface.methods.iter().any(|m| !m.is_abstract() && !m.is_static()) {
                interface.initialize(t)?;
            }
        }
        Ok(())
    }

    /// Keeps a description of `exception` rather than the exception, which could hold on to anything.
    fn record_failure(&self, t: &Mutator, exception: crate::Handle) {
        let describe = || {
            let message = format!("Exception {} [in thread \"{}\"]", exception::summary(t, exception), t.java_name(t));
            let class = t.boot_class("java/lang/ExceptionInInitializerError")?;
            let (record, layout) = (t.new_exception(class, Some(t.new_string(&message)?))?, &library().throwable);
            record.set_reference(t, layout.backtrace, exception.reference(t, layout.backtrace));
            record.set(t, layout.depth, exception.get::<i32>(t, layout.depth));
            Ok(record)
        };
        match describe() {
            Ok(record) => _ = self.failure.set(self.arena.root(t, Some(record))),
            Err(thrown) => _ = t.catch(thrown),
        }
    }
}

impl Field {
    const WRITTEN: u8 = 1;
    const READ: u8 = 2;

    fn is_set(&self) -> bool {
        self.uses.load(Relaxed) & Field::WRITTEN != 0
            || self.attributes.find(self.holder().pool(), "ConstantValue").is_some()
    }

    /// Checks an access of a static field, which matters if it is strict and this thread is initializing its class.
    pub fn note_static_access(&self, t: &Mutator, is_write: bool) -> Throws<()> {
        let (holder, name) = (self.holder(), self.name);
        if !self.is_strict() || holder.is_initialized() {
            return Ok(());
        }
        if !is_write && !self.is_set() {
            throw!(t, IllegalStateException, "Strict static \"{name}\" is unset before first read in {holder}");
        }
        let earlier = self.uses.fetch_or(if is_write { Field::WRITTEN } else { Field::READ }, Relaxed);
        if is_write && self.is_final() && earlier & Field::READ != 0 {
            throw!(t, IllegalStateException, "Strict static \"{name}\" is set after read (as final) in {holder}");
        }
        Ok(())
    }
}
