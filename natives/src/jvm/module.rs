//! The library's changes to the module graph.

use vela_vm::Handle;
use vela_vm::loader::module::{Module, Target};

use crate::boundary::Unused;

exports! {
    fn JVM_DefineModule(t, module: Handle, is_open: bool, version: Option<Handle>, _location: Unused, packages: Option<Handle>) {
        let count = packages.map_or(0, |packages| packages.length(t));
        let name = |index| t.scope(|t| Some(packages?.element(t, index)?.to_internal_name(t)));
        Module::define(t, module, is_open, version.map(|version| version.to_utf8(t)), (0..count).filter_map(name).collect())?
    }

    fn JVM_SetBootLoaderUnnamedModule(t, module: Handle) {
        Module::set_boot_unnamed(t, module)
    }

    fn JVM_AddReadsModule(t, from: Handle, to: Option<Handle>) {
        Module::of(t, from).add_reads(t, to.map_or(Target::AllUnnamed, Target::Module))
    }

    fn JVM_AddModuleExports(t, from: Handle, package: Handle, to: Handle) {
        Module::of(t, from).add_exports(t, &package.to_internal_name(t), Target::Module(to))?
    }

    fn JVM_AddModuleExportsToAll(t, from: Handle, package: Handle) {
        Module::of(t, from).add_exports(t, &package.to_internal_name(t), Target::Everyone)?
    }

    fn JVM_AddModuleExportsToAllUnnamed(t, from: Handle, package: Handle) {
        Module::of(t, from).add_exports(t, &package.to_internal_name(t), Target::AllUnnamed)?
    }
}
