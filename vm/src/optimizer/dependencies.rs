//! What optimized code assumes of classes and call sites, and the changes that invalidate it.
//!
//! A change is made visible first and looks for dependents second, while installation checks its assumptions and
//! registers them under one lock. So either the check sees the change, or the change sees the code. A dependent stays
//! listed until no frame can go on in it, so that a thread which races to make the same change waits for that too.

use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use vela_jit::abi::{ClassId, MethodId};
use vela_jit::runtime::{Assumption, Feature};

use super::{Optimized, deoptimize};
use crate::{Class, Handle, Method, Mutator, Root};

/// The most classes that are searched for a sole target.
const MOST_SUBCLASSES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Class(ClassId),
    /// By its identity hash.
    CallSite(u32),
    Feature(Feature),
    Native(MethodId),
}

type Dependents = FxHashMap<Subject, Vec<(Assumption, Optimized)>>;

static DEPENDENTS: LazyLock<Mutex<Dependents>> = LazyLock::new(Mutex::default);

/// What instances of exactly `class` run for `method`, unless the call throws.
pub(super) fn select(class: &'static Class, method: &'static Method) -> Option<&'static Method> {
    let selected = (class.is_linked() && class.is_subtype_of(method.holder())).then(|| class.select(method));
    selected.filter(|selected| !selected.is_abstract() && selected.role().is_none())
}

pub(super) fn sole_target(class: &'static Class, method: &'static Method) -> Option<&'static Method> {
    let (mut work, mut sole) = (vec![class], None);
    for _ in 0..MOST_SUBCLASSES {
        let Some(class) = work.pop() else { return sole };
        if !class.is_abstract() || class.is_array() {
            let selected = select(class, method)?;
            if *sole.get_or_insert(selected) != selected {
                return None;
            }
        }
        work.extend(class.subtypes.lock().iter().filter(|subtype| !subtype.is_interface()));
    }
    None
}

pub(super) fn call_site_target<'t>(t: &'t Mutator, site: Handle) -> Option<Handle<'t>> {
    site.reference(t, target_offset(t, site))
}

fn target_offset(t: &Mutator, site: Handle) -> u32 {
    let base = site.class(t).chain().find(|class| class.name == "java/lang/invoke/CallSite");
    base.expect("a call site").offset_of("target")
}

/// The subject of an assumption, if that still holds.
fn check(t: &Mutator, assumption: Assumption) -> Option<Subject> {
    match assumption {
        Assumption::SoleTarget { class, method, target } => {
            (sole_target(Class::from_id(class), Method::from_id(method))?.id() == target)
                .then_some(Subject::Class(class))
        }
        Assumption::Absent(feature) => (!has(feature)).then_some(Subject::Feature(feature)),
        Assumption::CallSiteTarget { site, target } => {
            let site = Root(site).get(t)?;
            call_site_target(t, site)?
                .is_same(t, Root(target).get(t)?)
                .then(|| Subject::CallSite(site.identity_hash(t)))
        }
        Assumption::Bound(method) => Method::from_id(method).is_bound().then_some(Subject::Native(method)),
    }
}

/// If all the assumptions still hold, runs `install`, which reaches no safepoint, and registers the code that it gives.
pub(super) fn install_if_valid(
    t: &Mutator,
    assumptions: &[Assumption],
    install: impl FnOnce() -> Option<Optimized>,
) -> Option<Optimized> {
    let mut dependents = DEPENDENTS.lock();
    let subjects: Vec<Subject> = assumptions.iter().map(|&assumption| check(t, assumption)).collect::<Option<_>>()?;
    let code = install()?;
    for (subject, &assumption) in subjects.into_iter().zip(assumptions) {
        dependents.entry(subject).or_default().push((assumption, code));
    }
    Some(code)
}

fn invalidate(t: &Mutator, subjects: impl Iterator<Item = Subject> + Clone, is_broken: impl Fn(Assumption) -> bool) {
    let dependents = DEPENDENTS.lock();
    let listed = subjects.clone().filter_map(|subject| dependents.get(&subject)).flatten();
    let broken: Vec<_> =
        listed.filter(|entry| !entry.1.is_abandoned() && is_broken(entry.0)).map(|entry| entry.1).collect();
    broken.iter().for_each(|code: &Optimized| code.installed.hold());
    drop(dependents);
    if !broken.is_empty() {
        deoptimize::abandon(t, &broken);
        let mut dependents = DEPENDENTS.lock();
        for subject in subjects {
            dependents.entry(subject).and_modify(|list| list.retain(|entry| !entry.1.is_abandoned()));
        }
        broken.iter().for_each(|code| code.installed.release());
    }
}

/// Forgets code that is about to be freed.
pub(super) fn forget(is_freed: impl Fn(&Optimized) -> bool) {
    DEPENDENTS.lock().retain(|_, list| {
        list.retain(|entry| !is_freed(&entry.1));
        !list.is_empty()
    });
}

/// Follows a class's entry into its parents' lists of subtypes, and precedes its first instance.
pub(crate) fn class_linked(t: &Mutator, class: &'static Class) {
    if class.is_abstract() {
        return;
    }
    invalidate(t, class.chain().map(|ancestor| Subject::Class(ancestor.id())), |assumption| match assumption {
        Assumption::SoleTarget { method, target, .. } => class.select(Method::from_id(method)).id() != target,
        _ => false,
    });
}

/// Follows `UnregisterNatives`.
pub(crate) fn native_unbound(t: &Mutator, method: &Method) {
    invalidate(t, [Subject::Native(method.id())].into_iter(), |_| true);
}

/// Gives a `CallSite` a new target.
pub fn set_call_site_target(t: &Mutator, site: Handle, target: Option<Handle>) {
    site.set_reference(t, target_offset(t, site), target);
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    invalidate(t, [Subject::CallSite(site.identity_hash(t))].into_iter(), |assumption| check(t, assumption).is_none());
}

/// For each [`Feature`], whether the program has it or is about to, and whether all code allows for it.
static FEATURES: [[AtomicBool; 2]; 3] = [const { [AtomicBool::new(false), AtomicBool::new(false)] }; 3];

#[inline]
pub(crate) fn has(feature: Feature) -> bool {
    FEATURES[feature as usize][0].load(Relaxed)
}

/// Goes before each use of a feature. The first ends all code that assumes it absent.
#[inline]
pub(crate) fn introduce(t: &Mutator, feature: Feature) {
    let [is_present, is_allowed_for] = &FEATURES[feature as usize];
    // Acquire pairs with the release below, after which no frame goes on in such code.
    if !is_allowed_for.load(Acquire) {
        is_present.store(true, Relaxed);
        invalidate(t, [Subject::Feature(feature)].into_iter(), |_| true);
        is_allowed_for.store(true, Release);
    }
}
