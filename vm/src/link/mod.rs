//! Linking (JVMS 5.4): verifying classes, and resolving their symbolic references as they are first used.

pub mod access;
pub mod constant;
pub mod invoke;
pub mod member_name;
pub mod resolve;
pub(crate) mod site;
pub(crate) mod verify;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use vela_classfile::attribute::Bootstrap;
use vela_jit::abi::Site;

use crate::memory::low;
use crate::{Class, Mutator, Root, Throws, library};

/// What linking adds to a class.
#[derive(Default)]
pub(crate) struct Linkage {
    sites: OnceLock<u32>,
    prepared: OnceLock<()>,
    /// What the verifier asked about other classes, if it passed this one and the cache may keep that.
    pub questions: OnceLock<Vec<verify::Answered>>,
    bootstraps: OnceLock<Vec<Bootstrap<'static>>>,
    late_stores: OnceLock<FxHashSet<u16>>,
    /// The error of each site, by address, whose resolution has failed. It also orders the writing of sites.
    failures: Mutex<FxHashMap<u32, Root>>,
}

impl Linkage {
    pub fn with(questions: OnceLock<Vec<verify::Answered>>) -> Linkage {
        Linkage { questions, ..Linkage::default() }
    }

    /// Runs `work`, which must not reach a safepoint, once.
    pub fn prepare(&self, work: impl FnOnce()) {
        self.prepared.get_or_init(work);
    }
}

impl Class {
    /// The address of zeroed sites.
    pub(crate) fn new_sites(&self, count: usize) -> u32 {
        self.arena.allocate(count * size_of::<Site>(), align_of::<Site>()) as u32
    }

    /// The address of the constant pool's sites.
    pub(crate) fn sites(&self) -> u32 {
        // Compilers put most texts, which need no site, at the end.
        let last = || (1..self.pool().count()).rfind(|&index| self.pool().tag(index) > 1).unwrap_or(0);
        *self.linkage.sites.get_or_init(|| self.new_sites(usize::from(last()) + 1))
    }

    /// The site of a constant pool entry, or of an `invokedynamic` by the index in its operands.
    pub fn site(&self, index: u32) -> &'static Site {
        let address = self.sites().wrapping_add(index.wrapping_mul(size_of::<Site>() as u32));
        // SAFETY: the index is the distance to a site from the class's own, modulo 4 GB.
        unsafe { &*(address as usize as *const Site) }
    }

    /// Runs `resolve`, unless it has failed for this site with a `LinkageError`: that is thrown again (JVMS 5.4.3).
    fn resolving<R>(&self, t: &Mutator, site: &Site, resolve: impl FnOnce() -> Throws<R>) -> Throws<R> {
        let earlier = self.linkage.failures.lock().get(&low::address(site)).and_then(|root| root.get(t));
        if let Some(earlier) = earlier {
            let layout = &library().throwable;
            let again = t.new_exception(earlier.class(t), earlier.reference(t, layout.message))?;
            if let Some(cause) = earlier.reference(t, layout.cause).filter(|cause| !cause.is_same(t, earlier)) {
                again.set_reference(t, layout.cause, cause);
            }
            return Err(t.throw(again));
        }
        resolve().inspect_err(|_| {
            if t.is_throwing("java/lang/LinkageError") {
                let mut failures = self.linkage.failures.lock();
                failures.entry(low::address(site)).or_insert_with(|| self.arena.root(t, t.pending_exception()));
            }
        })
    }

    /// Fills in a site and marks it ready, unless another thread has been quicker.
    fn publish_site(&self, site: &Site, bit: u8, fill: impl FnOnce()) {
        let _writing = self.linkage.failures.lock();
        if !is_ready(site, bit) {
            fill();
            site.ready.fetch_or(bit, Release);
        }
    }
}

/// Acquire pairs with the release in `publish_site`.
pub fn is_ready(site: &Site, bit: u8) -> bool {
    site.ready.load(Acquire) & bit != 0
}
