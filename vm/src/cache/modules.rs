//! The JDK's modules, which the library asks for as it starts. They depend on the JDK and on the main module alone.
//!
//! With the whole boot *layer*, it defines none of them. Where an option adds to their rights, or the JDK is older, it
//! gets their resolved *graph*, and so neither describes nor resolves one.

use std::sync::OnceLock;

use super::contents;
use super::objects::Graph;
use crate::loader::module::{self, Snapshot};
use crate::options::Mode;
use crate::{Class, Handle, Mutator, Throws, Value, vm};

/// The last JDK that is known to use nothing but what is kept here, and the only one whose layer is.
pub const NEWEST_JDK: u16 = 25;

/// A field that holds a root.
enum Place {
    /// By class and name.
    Static(&'static str, &'static str),
    /// The table of modules of the loader in this static field of `ClassLoaders`.
    Modules(&'static str),
    /// The same for its services.
    Services(&'static str),
}

const GRAPH_HOLDER: &str = "jdk/internal/module/ArchivedModuleGraph";
const LAYER_HOLDER: &str = "jdk/internal/module/ArchivedBootLayer";
const GRAPH: [Place; 1] = [Place::Static(GRAPH_HOLDER, "archivedModuleGraph")];
/// With the tables that defining it fills.
const LAYER: [Place; 7] = [
    Place::Static(LAYER_HOLDER, "archivedBootLayer"),
    Place::Static("jdk/internal/loader/BuiltinClassLoader", "packageToModule"),
    Place::Modules("BOOT_LOADER"),
    Place::Modules("PLATFORM_LOADER"),
    Place::Modules("APP_LOADER"),
    Place::Services("BOOT_LOADER"),
    Place::Services("PLATFORM_LOADER"),
];

impl Place {
    /// The object that has the field, and the offset.
    fn find<'t>(&self, t: &'t Mutator) -> Throws<(Handle<'t>, u32)> {
        let loader = |name| Place::Static("jdk/internal/loader/ClassLoaders", name).get(t);
        let field = |object: Handle<'t>, name| (object, object.class(t).offset_of(name));
        match *self {
            Place::Static(class, name) => {
                let class = t.boot_class(class)?;
                class.initialize(t).map(|()| (class.mirror(), class.offset_of(name)))
            }
            Place::Modules(name) => Ok(field(loader(name)?, "nameToModule")),
            Place::Services(name) => {
                let class = t.boot_class("jdk/internal/module/ServicesCatalog")?;
                let descriptor = "(Ljava/lang/ClassLoader;)Ljdk/internal/module/ServicesCatalog;";
                let catalog = t.call_static(class, "getServicesCatalog", descriptor, &[loader(name)?.into()])?;
                Ok(field(t.non_null(catalog.reference())?, "map"))
            }
        }
    }

    fn get<'t>(&self, t: &'t Mutator) -> Throws<Handle<'t>> {
        self.find(t).and_then(|(object, offset)| t.non_null(object.reference(t, offset)))
    }

    fn set(&self, t: &Mutator, value: Handle) -> Throws<()> {
        self.find(t).map(|(object, offset)| object.set_reference(t, offset, value))
    }
}

/// What a run can use.
#[derive(Clone, PartialEq)]
struct Wanted {
    main_module: Option<String>,
    is_layer: bool,
}

#[derive(Clone)]
pub struct Saved {
    wanted: Wanted,
    /// The roots are what goes in [`GRAPH`], or else in [`LAYER`] and then the snapshot's modules.
    objects: Graph,
    snapshot: Snapshot,
}

static CAPTURED: OnceLock<Saved> = OnceLock::new();

/// `None` if an option changes which modules there are.
fn wanted() -> Option<Wanted> {
    let rights = ["addopens.", "addexports.", "addreads.", "enable.native.access.", "illegal.native.access"];
    // Optimized code would take the empty tables for constants.
    let is_layer = vm().jdk.version == NEWEST_JDK && vm().options.mode != Mode::Compile;
    let mut wanted = Wanted { main_module: None, is_layer };
    for (name, value) in &vm().options.properties {
        match name.strip_prefix("jdk.module.") {
            Some("main") => wanted.main_module = Some(value.clone()),
            Some(rest) if rights.iter().any(|start| rest.starts_with(start)) => wanted.is_layer = false,
            None if !name.starts_with("jdk.system.module") => {}
            _ => return None,
        }
    }
    (vm().jdk.version <= NEWEST_JDK).then_some(wanted)
}

fn saved(wanted: &Wanted) -> Option<&'static Saved> {
    contents()?.modules.iter().find(|saved| saved.wanted == *wanted)
}

/// `CDS.initializeFromArchive`. The library does the work itself if this leaves the field null.
pub fn restore(t: &Mutator, holder: &'static Class) -> Throws<()> {
    let is_asked = holder.name == GRAPH_HOLDER || holder.name == LAYER_HOLDER;
    let Some(saved) = is_asked.then(|| saved(&wanted()?)).flatten() else { return Ok(()) };
    let (asker, places) =
        if saved.snapshot.is_empty() { (GRAPH_HOLDER, &GRAPH[..]) } else { (LAYER_HOLDER, &LAYER[..]) };
    if holder.name == asker
        && let Some(objects) = saved.objects.restore(t)?
    {
        places.iter().zip(&objects).try_for_each(|(place, &root)| place.set(t, root))?;
        module::restore(t, &saved.snapshot, &objects[places.len()..]);
    }
    Ok(())
}

fn boot_layer(t: &Mutator) -> Throws<Handle<'_>> {
    Place::Static("java/lang/System", "bootLayer").get(t)
}

/// The graph of the boot layer, as the library would make for an archive. Nothing else ever sees it.
fn gather_graph<'t>(t: &'t Mutator, holder: &'static Class, main: Option<&str>) -> Throws<Handle<'t>> {
    let field = |object: Handle, name| t.non_null(object.reference(t, object.class(t).offset_of(name)));
    let call = |receiver, name, descriptor, arguments: &[Value]| {
        t.non_null(t.call_virtual(receiver, name, descriptor, arguments)?.reference())
    };
    let configuration = field(boot_layer(t)?, "cf")?;
    let modules = call(field(configuration, "modules")?, "toArray", "()[Ljava/lang/Object;", &[])?;
    let by_name = t.construct(t.boot_class("java/util/HashMap")?, "()V", &[])?;
    for index in 0..modules.length(t) {
        let reference = field(t.non_null(modules.element(t, index))?, "mref")?;
        let entry = [field(field(reference, "descriptor")?, "name")?.into(), reference.into()];
        t.call_virtual(by_name, "put", "(Ljava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;", &entry)?;
    }
    let (sets, references) =
        (t.boot_class("java/util/HashSet")?, call(by_name, "values", "()Ljava/util/Collection;", &[])?);
    let parts = [t.construct(sets, "(Ljava/util/Collection;)V", &[references.into()])?.into(), by_name.into()];
    let finders = t.boot_class("jdk/internal/module/SystemModuleFinders$SystemModuleFinder")?;
    let mapping = "(Ljava/lang/module/Configuration;)Ljava/util/function/Function;";
    let loaders = t.call_static(
        t.boot_class("jdk/internal/module/ModuleLoaderMap")?,
        "mappingFunction",
        mapping,
        &[configuration.into()],
    )?;
    let fields = [
        ("finder", Some(t.construct(finders, "(Ljava/util/Set;Ljava/util/Map;)V", &parts)?)),
        ("configuration", Some(configuration)),
        ("classLoaderFunction", loaders.reference()),
        ("mainModule", main.map(|main| t.new_string(main)).transpose()?),
        ("addModules", Some(t.construct(sets, "()V", &[])?)),
    ];
    let root = t.new_instance(holder)?;
    for (field, value) in fields.into_iter().filter_map(|(name, value)| Some((holder.field_named(name)?, value))) {
        root.set_reference(t, field.offset, value);
    }
    // The library then looks for itself.
    root.set(t, holder.offset_of("hasIncubatorModules"), 1u8);
    Ok(root)
}

/// Follows the start of the module system, before any code of the program can have touched its objects.
pub(crate) fn capture(t: &Mutator) -> Throws<()> {
    let Some(wanted) = wanted().filter(|wanted| super::is_on() && saved(wanted).is_none()) else { return Ok(()) };
    // The library warns of an incubating module as it defines that.
    let layer = wanted.is_layer.then(|| module::snapshot(t)).filter(|layer| !layer.0.has_incubating());
    let (snapshot, roots) = if let Some((snapshot, modules)) = layer {
        let root = t.construct(t.boot_class(LAYER_HOLDER)?, "(Ljava/lang/ModuleLayer;)V", &[boot_layer(t)?.into()]);
        let tables = LAYER[1..].iter().map(|place| place.get(t));
        (snapshot, [root].into_iter().chain(tables).chain(modules.into_iter().map(Ok)).collect::<Throws<_>>()?)
    } else {
        let (holder, main) = (t.boot_class(GRAPH_HOLDER)?, wanted.main_module.as_deref());
        if main.is_some() && holder.field_named("mainModule").is_none() {
            return Ok(());
        }
        (Snapshot::default(), vec![gather_graph(t, holder, main)?])
    };
    if let Some(objects) = Graph::describe(t, &roots) {
        super::miss(super::WORTH_WRITING);
        CAPTURED.get_or_init(|| Saved { wanted, objects, snapshot });
    }
    Ok(())
}

/// Those for another main module belong to the image of another application.
pub(super) fn copy() -> Vec<Saved> {
    let main_module = wanted().and_then(|wanted| wanted.main_module);
    let earlier = contents().into_iter().flat_map(|contents| &contents.modules);
    CAPTURED.get().into_iter().chain(earlier.filter(|saved| saved.wanted.main_module == main_module)).cloned().collect()
}
