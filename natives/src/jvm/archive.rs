//! What the library asks of a class archive, answered from the start-up cache.

use vela_vm::cache::lambdas::Site;
use vela_vm::cache::{self, modules};
use vela_vm::{Class, Handle};

use crate::boundary::Local;

/// Older libraries either look lambdas up or hand them in, and not both.
#[unsafe(no_mangle)]
extern "C" fn JVM_IsCDSDumpingEnabled() -> bool {
    cache::is_on() && !cache::is_warm()
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsSharingEnabled() -> bool {
    cache::is_on() && cache::is_warm()
}

/// The cache has defined them as it gave the layer.
#[unsafe(no_mangle)]
extern "C" fn JVM_DefineArchivedModules() {}

exports! {
    /// Called by the initializer of the class whose constants say what the bits are.
    fn JVM_GetCDSConfigStatus(t) -> i32 {
        let class = t.boot_class("jdk/internal/misc/CDS")?;
        let is_on = cache::is_on() && vela_vm::vm().jdk.version <= modules::NEWEST_JDK;
        let wanted = ["IS_DUMPING_ARCHIVE", "IS_USING_ARCHIVE"].into_iter().filter(|_| is_on);
        wanted.map(|name| class.mirror().get::<i32>(t, class.offset_of(name))).sum::<i32>()
    }

    fn JVM_InitializeFromArchive(t, class: &'static Class) {
        modules::restore(t, class)?
    }

    fn JVM_LookupLambdaProxyClassFromArchive(
        t, caller: &'static Class, name: Handle, factory: Handle, declared: Handle, target: Handle, dynamic: Handle,
    ) -> Local {
        Site { caller, name, types: [factory, declared, dynamic], target }.link(t)?.map(Class::mirror)
    }

    fn JVM_RegisterLambdaProxyClassForArchiving(
        t, caller: &'static Class, name: Handle, factory: Handle, declared: Handle, target: Handle, dynamic: Handle,
        spun: &'static Class,
    ) {
        Site { caller, name, types: [factory, declared, dynamic], target }.note(t, spun)?
    }
}
