//! The VM as one compilation sees it.
//!
//! The compiling thread is safe, so that it never delays a collection, and becomes managed only to read an object.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use vela_classfile::bytecode::InvokeKind;
use vela_classfile::flow::Flow;
use vela_classfile::{BasicType, field_types};
use vela_gc::Barriers;
use vela_jit::abi::{ClassId, Dispatch, ExitKind, MethodId, RootId, RuntimeCall, Site, ready};
use vela_jit::convention::Convention;
use vela_jit::runtime::{
    Assumed, Assumption, CallDispatch, CallInfo, ClassInfo, ClassUse, Constant, Feature, FieldInfo, Injected, Inlining,
    KnownClass, Leaf, Linker, MethodInfo, Reason, Runtime, Trap, TypeProfile,
};
use vela_jit::stubs::NativeCall;

use super::reclaim::Ties;
use super::{dependencies, leaves};
use crate::class::{Annotations, Role};
use crate::exec::{foreign, native};
use crate::link::{invoke, is_ready, member_name};
use crate::memory::arena::Pin;
use crate::options::Directive;
use crate::{Class, Field, Handle, Loader, Method, Mutator, Root, Thread, library, vm};

/// The boot packages whose final fields nothing changes behind the compiler's back.
const TRUSTED_PACKAGES: [&[u8]; 7] = [
    b"java/lang",
    b"java/lang/invoke",
    b"sun/invoke",
    b"jdk/internal/reflect",
    b"jdk/internal/foreign",
    b"jdk/internal/foreign/layout",
    b"java/util/concurrent/atomic",
];

type Cache<K, V> = RefCell<FxHashMap<K, V>>;

pub(super) struct View {
    thread: &'static Thread,
    /// Whether to compile the branches that were never taken.
    is_cautious: bool,
    /// The objects that the compiler has met, but for mirrors.
    roots: RefCell<Vec<Root>>,
    /// The arenas that it has met other than through a class that keeps them alive.
    pins: RefCell<Vec<Pin>>,
    classes: Cache<RootId, ClassId>,
    methods: Cache<MethodId, Rc<MethodInfo<'static>>>,
    fields: Cache<(ClassId, i32, bool), FieldInfo>,
    /// The declared classes of a method's arguments, then that of its result.
    declared: Cache<MethodId, Vec<Option<ClassId>>>,
}

/// The class that a descriptor names for `holder`, if it is loaded and the verifier checks assignments to it.
fn declared_class(holder: &Class, descriptor: &[u8]) -> Option<ClassId> {
    let name = match descriptor {
        [b'L', name @ .., b';'] => name,
        [b'[', ..] => descriptor,
        _ => return None,
    };
    holder.loader.loaded(name).filter(|class| !class.bottom().is_interface()).map(Class::id)
}

fn describe_field(field: &Field) -> FieldInfo {
    let holder = field.holder();
    let is = |class: &str, name: &str| holder.loader.is_boot() && holder.name == class && field.name == name;
    let is_call_site_target = is("java/lang/invoke/CallSite", "target");
    let is_stream = ["in", "out", "err"].into_iter().any(|name| is("java/lang/System", name));
    let is_final = field.is_final() && !is_stream && !is_call_site_target;
    let in_trusted_package = || holder.loader.is_boot() && TRUSTED_PACKAGES.contains(&holder.package());
    FieldInfo {
        holder: holder.id(),
        offset: field.offset as i32,
        ty: field.basic_type(),
        class: declared_class(holder, &field.descriptor),
        is_volatile: field.is_volatile(),
        is_final,
        is_trusted: is_final && (field.is_trusted_final() || in_trusted_package()),
        is_stable: field.is_stable(),
        is_referent: field.is_referent(),
        layout: field.layout,
        name: std::ptr::from_ref(field) as u64,
        is_call_site_target,
    }
}

fn direct(method: MethodId) -> CallInfo {
    CallInfo { method, dispatch: CallDispatch::Direct, receiver_check: None, named_class: None, appendix: None }
}

fn dispatched(method: &Method) -> CallInfo {
    let dispatch = match method.dispatch() {
        Dispatch::Virtual => CallDispatch::Virtual(method.dispatch_offset()),
        Dispatch::Interface => CallDispatch::Interface(method.holder().id(), method.dispatch_offset()),
        Dispatch::Direct | Dispatch::Appendix => CallDispatch::Direct,
    };
    CallInfo { dispatch, ..direct(method.id()) }
}

fn ready_site(method: MethodId, index: u16, bit: u8) -> Option<&'static Site> {
    Some(Method::from_id(method).holder().site(index.into())).filter(|site| is_ready(site, bit))
}

impl View {
    pub fn new(thread: &'static Thread, is_cautious: bool) -> View {
        let (roots, pins, classes, methods, fields, declared) = Default::default();
        View { thread, is_cautious, roots, pins, classes, methods, fields, declared }
    }

    /// Frees the roots that were made for this compilation, but for those that are `kept`.
    pub fn release(self, t: &Mutator, kept: impl Fn(RootId) -> bool) {
        for root in self.roots.into_inner() {
            if kept(root.0) { _ = root.unlisted() } else { root.free(t) }
        }
    }

    /// What the code relies on, given the roots that it `uses`.
    pub fn ties(&self, uses: impl Fn(RootId) -> bool) -> Ties {
        let roots = self.roots.borrow().iter().copied().filter(|root| uses(root.0)).collect();
        Ties::new(roots, self.pins.borrow().iter().map(Pin::arena).collect())
    }

    /// Whether the code may access memory that another thread can close.
    pub fn has_met_scoped_access(&self) -> bool {
        self.methods.borrow().keys().any(|&id| Method::from_id(id).annotations().has(Annotations::SCOPED))
    }

    /// Keeps a class loaded while the compilation lasts. The thread is managed, or something else keeps it for now.
    pub fn meet(&self, class: &Class) {
        let mut pins = self.pins.borrow_mut();
        if !class.arena.is_permanent() && pins.iter().all(|pin| pin.arena() != class.arena) {
            pins.push(class.arena.pin());
        }
    }

    fn with<R>(&self, object: RootId, work: impl FnOnce(&Mutator, Option<Handle>) -> R) -> R {
        self.thread.enter(|t| {
            let handles = t.state.handles_top.get();
            let result = work(t, Root(object).get(t));
            t.state.handles_top.set(handles);
            result
        })
    }

    /// The one root by which this compilation knows an object.
    fn root(&self, t: &Mutator, object: Handle) -> RootId {
        let (class, mut roots) = (object.class(t), self.roots.borrow_mut());
        let root = if class == library().class.class {
            self.meet(Class::of_mirror(t, object));
            Class::of_mirror(t, object).mirror_root()
        } else {
            roots.iter().copied().find(|root| root.object(t) == Some(object.object(t))).unwrap_or_else(|| {
                roots.push(Root::strong(t, Some(object)));
                roots[roots.len() - 1]
            })
        };
        self.meet(class);
        self.classes.borrow_mut().insert(root.0, class.id());
        root.0
    }

    fn constant(&self, t: &Mutator, object: Option<Handle>) -> Constant {
        object.map_or(Constant::Null, |object| Constant::Object(self.root(t, object)))
    }

    fn describe_method(method: &'static Method) -> MethodInfo<'static> {
        let (holder, annotations, body) = (method.holder(), method.annotations(), method.body());
        let linker = match method.role() {
            Some(Role::Linker(invoke::Linker::Basic)) => Some(Linker::InvokeBasic),
            Some(Role::Linker(invoke::Linker::Static)) => Some(Linker::Static),
            Some(Role::Linker(invoke::Linker::Special)) => Some(Linker::Special),
            Some(Role::Linker(invoke::Linker::Virtual)) => Some(Linker::Virtual),
            Some(Role::Linker(invoke::Linker::Interface)) => Some(Linker::Interface),
            Some(Role::Linker(invoke::Linker::Native)) => Some(Linker::Native),
            _ => None,
        };
        let is_empty =
            method.is_static() && !method.is_synchronized() && body.code.is_some_and(|code| code.bytes.len() == 1);
        let directives = || vm().options.directives.of(holder.name.0, method.name().0, method.descriptor().0);
        let directive = directives().find(|&directive| directive != Directive::Blackhole);
        let is_lambda_form = annotations.has(Annotations::LAMBDA_FORM);
        MethodInfo {
            id: method.id(),
            holder: holder.id(),
            boot_holder: holder.loader.is_boot().then_some(holder.name.0),
            name: method.name().0,
            descriptor: method.descriptor().0,
            signature: method.signature(),
            is_static: method.is_static(),
            is_synchronized: method.is_synchronized(),
            is_ready: body.code.is_some() && holder.is_linked(),
            is_shared_adapter: is_lambda_form,
            inlining: match () {
                _ if method.shows_its_locals() || crate::routines::find(method).is_some() => Inlining::Never,
                _ if annotations.has(Annotations::DONT_INLINE | Annotations::CHANGES_CURRENT_THREAD) => Inlining::Never,
                _ if is_empty && directives().any(|directive| directive == Directive::Blackhole) => Inlining::Blackhole,
                _ if directive == Some(Directive::DontInline) => Inlining::Never,
                _ if directive == Some(Directive::Inline) => Inlining::Force,
                _ if annotations.has(Annotations::FORCE_INLINE) || is_lambda_form => Inlining::Force,
                _ => Inlining::Default,
            },
            linker,
            code_bytes: body.code.map_or(0, |code| code.bytes.len() as u32),
            optimized_bytes: body.optimizer.main_bytes(),
            invocations: body.profile.get().map_or(0, |profile| profile.invocations().max(1)),
        }
    }
}

impl Runtime for View {
    fn barriers(&self) -> Barriers {
        vm().heap.barriers()
    }

    fn injected(&self) -> Injected {
        Injected { mirrored_class: library().class.id as i32, referent: library().reference.referent as i32 }
    }

    fn stub(&self, call: RuntimeCall, saving: bool) -> u32 {
        vm().shared.generator.stubs.runtime(if saving { ExitKind::Saving } else { ExitKind::Runtime }, call)
    }

    fn method_entry(&self) -> u32 {
        vm().shared.generator.stubs.method_entry
    }

    fn leaf(&self, leaf: Leaf) -> usize {
        leaves::address(leaf)
    }

    fn method(&self, method: MethodId) -> Rc<MethodInfo<'_>> {
        self.methods
            .borrow_mut()
            .entry(method)
            .or_insert_with(|| Rc::new(View::describe_method(Method::from_id(method))))
            .clone()
    }

    fn flow(&self, method: MethodId) -> &Flow<'_> {
        Method::from_id(method).flow()
    }

    fn method_name(&self, method: MethodId) -> String {
        Method::from_id(method).to_string()
    }

    fn is_call_plumbing(&self, method: MethodId) -> bool {
        Method::from_id(method).is_call_plumbing()
    }

    fn declared_class(&self, id: MethodId, argument: Option<usize>) -> Option<ClassId> {
        let mut declared = self.declared.borrow_mut();
        let classes = declared.entry(id).or_insert_with(|| {
            let method = Method::from_id(id);
            let (holder, (parameters, result)) = (method.holder(), field_types(method.descriptor().0));
            let receiver = (!method.is_static()).then(|| (!holder.is_interface()).then(|| holder.id()));
            receiver
                .into_iter()
                .chain(parameters.into_iter().chain([result]).map(|part| declared_class(holder, part)))
                .collect()
        });
        classes[argument.unwrap_or(classes.len() - 1)]
    }

    fn class(&self, id: ClassId) -> ClassInfo {
        let class = Class::from_id(id);
        let bytes = class.header.allocation_bytes.load(Relaxed);
        ClassInfo {
            is_interface: class.is_interface(),
            is_primitive: class.is_primitive(),
            is_final: class.bottom().is_final()
                && !(class.is_array() && class.bottom().is_value && self.has_special_arrays()),
            may_be_value: class.is_value || class.superclass.is_none() || class.is_abstract() && class.file().is_some(),
            value: class.value.as_ref().map(|value| value.ty),
            elements: class.elements,
            element: class
                .component()
                .map(|element| (element.basic_type(), (!element.is_primitive()).then(|| element.id()))),
            instance_bytes: (bytes < i32::MAX as u32).then_some(bytes),
            depth: class.header.depth,
            hash: class.header.hash,
        }
    }

    fn class_name(&self, class: ClassId) -> String {
        Class::from_id(class).to_string()
    }

    fn known_class(&self, which: KnownClass) -> ClassId {
        let library = library();
        match which {
            KnownClass::Object => library.object.id(),
            KnownClass::Class => library.class.class.id(),
            KnownClass::Thread => library.thread.class.id(),
            KnownClass::ObjectArray => library.object.known_array_class().expect("booting makes an Object[]").id(),
            KnownClass::PrimitiveArray(of) => library.primitive_array(of).id(),
        }
    }

    fn thrown_by(&self, call: RuntimeCall) -> Option<ClassId> {
        let name: &[u8] = match call {
            RuntimeCall::ThrowNullPointer => b"java/lang/NullPointerException",
            RuntimeCall::ThrowDivisionByZero => b"java/lang/ArithmeticException",
            RuntimeCall::ThrowArrayIndex => b"java/lang/ArrayIndexOutOfBoundsException",
            RuntimeCall::ThrowClassCast => b"java/lang/ClassCastException",
            RuntimeCall::ThrowArrayStore => b"java/lang/ArrayStoreException",
            _ => return None,
        };
        Loader::boot().loaded(name).map(Class::id)
    }

    fn is_subtype(&self, class: ClassId, of: ClassId) -> bool {
        class == of || Class::from_id(class).is_subtype_of(Class::from_id(of))
    }

    fn array_of(&self, class: ClassId) -> Option<ClassId> {
        Class::from_id(class).known_array_class().map(Class::id)
    }

    fn select(&self, class: ClassId, method: MethodId) -> Option<MethodId> {
        dependencies::select(Class::from_id(class), Method::from_id(method)).map(Method::id)
    }

    fn sole_target(&self, class: ClassId, method: MethodId) -> Option<Assumed<MethodId>> {
        let find = || dependencies::sole_target(Class::from_id(class), Method::from_id(method));
        let target = self.thread.enter(|_| find().inspect(|target| self.meet(target.holder())))?.id();
        Some(Assumed::new(target, Assumption::SoleTarget { class, method, target }))
    }

    fn absence(&self, feature: Feature) -> Option<Assumed<()>> {
        (!dependencies::has(feature)).then(|| Assumed::new((), Assumption::Absent(feature)))
    }

    fn convention(&self, method: MethodId) -> Option<&'static Convention> {
        let known = &Method::from_id(method).body().optimizer.convention;
        let make = || Convention::of(self, &vm().target, method).map(|found| known.get_or_init(|| Box::new(found)));
        known.get().or_else(make).map(|own| &**own)
    }

    fn has_special_arrays(&self) -> bool {
        vm().has_preview_values()
    }

    fn stand_in(&self) -> RootId {
        self.with(crate::object::flat::stand_in().0, |t, object| self.root(t, object.expect("a strong root")))
    }

    fn field_at(&self, method: MethodId, index: u16, is_static: bool, is_store: bool) -> Option<FieldInfo> {
        let bit = [[ready::GET, ready::PUT], [ready::GET_STATIC, ready::PUT_STATIC]][usize::from(is_static)]
            [usize::from(is_store)];
        let site = ready_site(method, index, bit)?;
        let (holder, offset) = (ClassId(site.target.load(Relaxed)), site.offset.load(Relaxed));
        let find = || Class::from_id(holder).field_at(offset as u32, is_static).expect("a resolved field");
        Some(*self.fields.borrow_mut().entry((holder, offset, is_static)).or_insert_with(|| describe_field(find())))
    }

    fn flat_field(&self, class: ClassId, offset: i64) -> Option<FieldInfo> {
        Class::from_id(class).flat_field_at(offset as usize).map(describe_field)
    }

    fn plain_field(&self, class: ClassId, offset: i64) -> Option<FieldInfo> {
        let field = Class::from_id(class).field_at(offset.try_into().ok()?, false);
        field.filter(|field| field.layout.is_none()).map(describe_field)
    }

    fn call_at(&self, caller: MethodId, bci: u32, kind: InvokeKind, index: u16) -> Option<CallInfo> {
        let class = |id: u32| (id != 0).then_some(ClassId(id));
        let site = match kind {
            InvokeKind::Static => {
                return Some(direct(MethodId(ready_site(caller, index, ready::STATIC)?.target.load(Relaxed))));
            }
            InvokeKind::Special => {
                let site = ready_site(caller, index, ready::SPECIAL)?;
                let receiver_check = class(site.bits.load(Relaxed) as u32);
                return Some(CallInfo { receiver_check, ..direct(MethodId(site.special.load(Relaxed))) });
            }
            InvokeKind::Dynamic => {
                Some(Method::from_id(caller).dynamic_site(bci)).filter(|site| is_ready(site, ready::INVOKE))?
            }
            InvokeKind::Virtual | InvokeKind::Interface => ready_site(caller, index, ready::INVOKE)?,
        };
        let (method, root) = (Method::from_id(MethodId(site.target.load(Relaxed))), site.root.load(Relaxed));
        if site.dispatch.load(Relaxed) == Dispatch::Appendix as u8 {
            let appendix = self.with(RootId(root), |t, appendix| appendix.map(|appendix| self.root(t, appendix)));
            return Some(CallInfo { appendix, ..direct(method.id()) });
        }
        let holder = Method::from_id(caller).holder();
        let named =
            (kind != InvokeKind::Dynamic).then(|| holder.resolved_class(holder.pool().member(index).class)).flatten();
        Some(CallInfo { receiver_check: class(root), named_class: named.map(Class::id), ..dispatched(method) })
    }

    fn class_at(&self, method: MethodId, index: u16, purpose: ClassUse) -> Option<ClassId> {
        match purpose {
            ClassUse::Test => Method::from_id(method).holder().resolved_class(index).map(Class::id),
            ClassUse::New => Some(ClassId(ready_site(method, index, ready::NEW)?.target.load(Relaxed))),
            ClassUse::Array => Some(ClassId(ready_site(method, index, ready::ARRAY)?.special.load(Relaxed))),
        }
    }

    fn constant_at(&self, method: MethodId, index: u16) -> Option<Constant> {
        let site = ready_site(method, index, ready::CONSTANT)?;
        let bits = site.bits.load(Relaxed);
        Some(match site.kind.load(Relaxed) == BasicType::Reference as u8 {
            true => self.with(RootId(bits as u32), |t, object| self.constant(t, object)),
            false => Constant::Bits(bits as i64),
        })
    }

    fn class_of(&self, object: RootId) -> ClassId {
        self.classes.borrow().get(&object).copied().unwrap_or_else(|| library().class.class.id())
    }

    fn mirror(&self, class: ClassId) -> RootId {
        Class::from_id(class).mirror_root().0
    }

    fn mirrored(&self, mirror: RootId) -> Option<ClassId> {
        let is_mirror = self.class_of(mirror) == library().class.class.id();
        is_mirror.then(|| self.with(mirror, |t, mirror| Some(Class::of_mirror(t, mirror?).id())))?
    }

    fn array_length(&self, array: RootId) -> i32 {
        self.with(array, |t, array| array.map_or(0, |array| array.length(t) as i32))
    }

    fn read(&self, object: RootId, offset: i32, ty: BasicType) -> Constant {
        self.with(object, |t, object| {
            let (object, offset) = (object.expect("a constant is not null"), offset as u32);
            Constant::Bits(match ty {
                BasicType::Reference => return self.constant(t, object.reference(t, offset)),
                BasicType::Boolean | BasicType::Byte => object.get::<i8>(t, offset).into(),
                BasicType::Char => object.get::<u16>(t, offset).into(),
                BasicType::Short => object.get::<i16>(t, offset).into(),
                BasicType::Int | BasicType::Float => object.get::<i32>(t, offset).into(),
                BasicType::Long | BasicType::Double | BasicType::Void => object.get(t, offset),
            })
        })
    }

    fn call_site_target(&self, site: RootId) -> Option<Assumed<RootId>> {
        let target = self.with(site, |t, site| Some(self.root(t, dependencies::call_site_target(t, site?)?)))?;
        Some(Assumed::new(target, Assumption::CallSiteTarget { site, target }))
    }

    fn linked_call(&self, linker: Linker, object: RootId) -> Option<CallInfo> {
        let method = self.with(object, |t, object| {
            // A linker exists, so the classes of method handles are loaded and this cannot fail.
            let (layouts, mut member) = (library::invoke(t).ok()?, object?);
            if linker == Linker::InvokeBasic {
                let handle = Some(member).filter(|handle| handle.is_instance_of(t, layouts.method_handle.class))?;
                member = handle.reference(t, layouts.method_handle.form)?.reference(t, layouts.lambda_form.entry)?;
            }
            let is_resolved =
                member.class(t) == layouts.member_name.class && member.get::<u32>(t, layouts.member_name.target) != 0;
            is_resolved.then(|| member_name::target(t, member).ok().inspect(|method| self.meet(method.holder())))?
        })?;
        Some(if matches!(linker, Linker::Virtual | Linker::Interface) {
            dispatched(method)
        } else {
            direct(method.id())
        })
    }

    fn foreign_call(&self, entry_point: RootId) -> Option<Arc<NativeCall>> {
        self.with(entry_point, |t, entry_point| foreign::downcall(t, entry_point?))
    }

    fn jni_call(&self, id: MethodId) -> Option<Assumed<Arc<NativeCall>>> {
        let method = Some(Method::from_id(id)).filter(|method| method.may_call_in_line())?;
        Some(Assumed::new(native::call_of(method).into(), Assumption::Bound(id)))
    }

    fn branch_profile(&self, method: MethodId, bci: u32) -> Option<[u32; 2]> {
        Some(Method::from_id(method).body().profile.get()?.branch(bci))
    }

    fn switch_profile(&self, method: MethodId, bci: u32) -> Option<Vec<u32>> {
        Some(Method::from_id(method).body().profile.get()?.switch(bci))
    }

    fn type_profile(&self, method: MethodId, bci: u32) -> Option<TypeProfile> {
        let profile = Method::from_id(method).body().profile.get()?;
        let meet_all =
            |types: &TypeProfile| types.classes.iter().for_each(|&(class, _)| self.meet(Class::from_id(class)));
        self.thread.enter(|_| profile.types(bci).inspect(meet_all))
    }

    fn has_trapped(&self, method: MethodId, trap: Trap) -> bool {
        self.is_cautious && trap.reason == Reason::Unreached
            || Method::from_id(method).body().optimizer.has_trapped(trap)
    }
}
