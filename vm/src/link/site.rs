//! Resolving an instruction: filling in the [`Site`] that generated code reads.

use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;
use vela_classfile::Signature;
use vela_classfile::bytecode::{Instruction, InvokeKind, decode, instructions};
use vela_jit::abi::{Dispatch, Site, field_flags, ready};

use super::invoke::{self, Linked};
use super::is_ready;
use crate::{Class, Method, Mutator, Throws, throw, vm};

/// The site of the instruction at `bci`, resolved. It is the thread's temporary one while a class that the
/// instruction needs is being initialized, so that other threads still come here and wait.
pub(crate) fn resolve<'t>(t: &'t Mutator, method: &'static Method, bci: u32) -> Throws<&'t Site> {
    let (body, class) = (method.body(), method.holder());
    let (instruction, _) = decode(body.code.expect("a method with code").bytes, bci);
    let site = |index: u16| class.site(index.into());
    match instruction {
        Instruction::Ldc(index) | Instruction::Ldc2(index) => class.resolve_constant(t, index),
        Instruction::CheckCast(index) | Instruction::InstanceOf(index) | Instruction::NewMultiArray(index, _) => {
            class.resolve_class(t, index).map(|_| site(index))
        }
        Instruction::NewReferenceArray(index) => {
            let array = class.resolve_class(t, index)?.array_class(t)?;
            Ok(publish(t, class, site(index), ready::ARRAY, true, |site| site.special.store(array.id().0, Relaxed)))
        }
        Instruction::New(index) => {
            let new = class.resolve_class(t, index)?;
            if !new.is_instantiable() {
                throw!(t, InstantiationError, "{new}");
            }
            new.initialize(t)?;
            Ok(publish(t, class, site(index), ready::NEW, new.is_initialized(), |site| {
                site.target.store(new.id().0, Relaxed)
            }))
        }
        Instruction::GetField(index) => field(t, method, index, ready::GET),
        Instruction::PutField(index) => field(t, method, index, ready::PUT),
        Instruction::GetStatic(index) => field(t, method, index, ready::GET_STATIC),
        Instruction::PutStatic(index) => field(t, method, index, ready::PUT_STATIC),
        Instruction::Invoke(InvokeKind::Dynamic, index) => {
            let site = method.dynamic_site(bci);
            if !is_ready(site, ready::INVOKE) {
                let linked = class.resolving(t, site, || invoke::link_dynamic(t, class, index))?;
                publish_linked(t, class, site, Signature::new(class.pool().name_and_type(index).1, false), linked);
            }
            Ok(site)
        }
        Instruction::Invoke(kind, index) => call(t, class, kind, index),
        _ => unreachable!("{instruction:?} has no site"),
    }
}

fn publish<'t>(
    t: &'t Mutator,
    class: &Class,
    site: &'t Site,
    bit: u8,
    lasting: bool,
    fill: impl FnOnce(&Site),
) -> &'t Site {
    if lasting {
        class.publish_site(site, bit, || fill(site));
        return site;
    }
    fill(&t.temporary_site);
    &t.temporary_site
}

fn field<'t>(t: &'t Mutator, method: &'static Method, index: u16, bit: u8) -> Throws<&'t Site> {
    let (class, is_static) = (method.holder(), bit & (ready::GET_STATIC | ready::PUT_STATIC) != 0);
    let field = class.reference(t, index)?.field(t, is_static)?;
    let holder = field.holder();
    let mut lasting = true;
    if field.is_final() && bit & (ready::PUT | ready::PUT_STATIC) != 0 {
        lasting = !class.late_stores().contains(&index);
        let (sort, initializer) = if is_static { ("static", "<clinit>") } else { ("non-static", "<init>") };
        let update = || format!("Update to {sort} final field {holder}.{} attempted from a different", field.name);
        if holder != class {
            throw!(t, IllegalAccessError, "{} class ({class}) than the field's declaring class", update());
        }
        if method.name() != initializer && class.file().is_some_and(|file| file.major >= 53) {
            throw!(
                t,
                IllegalAccessError,
                "{} method ({}) than the initializer method {initializer} ",
                update(),
                method.name()
            );
        }
    }
    if is_static {
        holder.initialize(t)?;
        field.note_static_access(t, bit == ready::PUT_STATIC)?;
    }
    let flags = [
        (field.is_volatile(), field_flags::VOLATILE),
        (field.flat_layout().is_some(), field_flags::RUNTIME_LOADS),
        (field.layout.is_some() || field.is_referent(), field_flags::RUNTIME_STORES),
    ];
    Ok(publish(t, class, class.site(index.into()), bit, lasting && (!is_static || holder.is_initialized()), |site| {
        site.kind.store(field.basic_type() as u8, Relaxed);
        site.dispatch.store(flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum(), Relaxed);
        site.bits.store(std::ptr::from_ref(field) as u64, Relaxed);
        site.offset.store(field.offset as i32, Relaxed);
        site.root.store(holder.header.mirror, Relaxed);
        site.target.store(holder.id().0, Relaxed);
    }))
}

impl Class {
    /// The field references that are stored to outside their initializers, where a final field must fail to resolve.
    fn late_stores(&'static self) -> &'static FxHashSet<u16> {
        self.linkage.late_stores.get_or_init(|| {
            let is_checked = !self.loader.is_boot() && self.file().is_some_and(|file| file.major >= 53);
            let mut stores = FxHashSet::default();
            for method in self.methods.iter().filter(|_| is_checked) {
                for (_, instruction) in instructions(method.declared_code().unwrap_or_default().bytes, 0) {
                    match instruction {
                        Instruction::PutField(index) if method.name() != "<init>" => stores.insert(index),
                        Instruction::PutStatic(index) if method.name() != "<clinit>" => stores.insert(index),
                        _ => false,
                    };
                }
            }
            stores
        })
    }
}

fn call<'t>(t: &'t Mutator, class: &'static Class, kind: InvokeKind, index: u16) -> Throws<&'t Site> {
    let (site, reference) = (class.site(index.into()), class.reference(t, index)?);
    let signature = Signature::new(reference.descriptor, kind.has_receiver());
    if kind == InvokeKind::Virtual
        && let Some(linked) = invoke::link_polymorphic(t, class, &reference)?
    {
        publish_linked(t, class, site, signature, linked);
        return Ok(site);
    }
    let method = reference.method(t, kind, class.pool().member(index).interface)?;
    let (holder, adapter) = (method.holder(), vm().shared.call_adapter(&signature, false));
    let describe = |site: &Site| describe_call(site, &signature, adapter);
    Ok(match kind {
        InvokeKind::Static => {
            holder.initialize(t)?;
            publish(t, class, site, ready::STATIC, holder.is_initialized(), |site| {
                describe(site);
                site.target.store(method.id().0, Relaxed);
            })
        }
        InvokeKind::Special => {
            let special = reference.special(t, method)?;
            // The verifier lets any object pass for an interface.
            let receiver = if class.is_interface() && !method.is_constructor() { class.id().0 } else { 0 };
            publish(t, class, site, ready::SPECIAL, true, |site| {
                describe(site);
                site.special.store(special.id().0, Relaxed);
                site.bits.store(receiver.into(), Relaxed);
            })
        }
        _ => publish(t, class, site, ready::INVOKE, true, |site| {
            let implied =
                kind == InvokeKind::Virtual || method.dispatch() == Dispatch::Interface && holder == reference.class;
            describe(site);
            site.target.store(method.id().0, Relaxed);
            site.dispatch.store(method.dispatch() as u8, Relaxed);
            site.offset.store(method.dispatch_offset(), Relaxed);
            site.root.store(if implied { 0 } else { reference.class.id().0 }, Relaxed);
        }),
    })
}

fn describe_call(site: &Site, signature: &Signature, adapter: u32) {
    site.kind.store(signature.result as u8, Relaxed);
    site.slots.store(signature.slots() as u8, Relaxed);
    site.adapter.store(adapter, Relaxed);
}

fn publish_linked(t: &Mutator, class: &Class, site: &Site, signature: Signature, (method, appendix): Linked) {
    let adapter = vm().shared.call_adapter(&signature, appendix.is_some());
    class.publish_site(site, ready::INVOKE, || {
        class.arena.depend_on(t, method.holder());
        describe_call(site, &signature, adapter);
        site.target.store(method.id().0, Relaxed);
        site.dispatch.store(if appendix.is_some() { Dispatch::Appendix } else { Dispatch::Direct } as u8, Relaxed);
        site.root.store(appendix.map_or(0, |_| class.arena.root(t, appendix).address()), Relaxed);
    });
}
