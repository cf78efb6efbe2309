//! The resolved graph of the JDK's modules, as Java objects. The library asks for it as it starts, and then neither
//! describes nor resolves a module. It depends on the JDK and on the main module alone.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use vela_gc::layout::{ELEMENTS_OFFSET, HEADER_BYTES, state};
use vela_gc::{Object, ShapeKind};

use super::contents;
use crate::{Class, Handle, Loader, Mutator, Throws, Value, library, vm};

/// The class that asks, and its static field that holds the graph.
const HOLDER: &str = "jdk/internal/module/ArchivedModuleGraph";
const FIELD: &str = "archivedModuleGraph";
/// The last JDK that is known to use nothing of the graph but what [`gather`] fills in.
pub const NEWEST_JDK: u16 = 25;

#[derive(Clone)]
enum Node {
    Text {
        utf8: Vec<u8>,
        is_interned: bool,
    },
    /// The library compares these by identity.
    SmallInteger(i32),
    /// A constant, such as that of an enum: what a class holds in its static field at that offset.
    Static {
        class: usize,
        offset: u32,
    },
    /// Its bytes after the header, and the offset and node of each reference among them.
    Made {
        class: usize,
        length: Option<i32>,
        bytes: Vec<u8>,
        references: Vec<(u32, u32)>,
    },
}

#[derive(Clone)]
pub struct Graph {
    main_module: Option<String>,
    classes: Vec<Vec<u8>>,
    /// The root is first. Each has its identity hash or 0, on which the tables among them depend.
    nodes: Vec<(Node, u32)>,
}

static CAPTURED: OnceLock<Graph> = OnceLock::new();

/// The main module, if any, unless an option changes which modules there are.
fn main_module() -> Option<Option<String>> {
    let harmless = ["main", "addopens.", "addexports.", "addreads.", "enable.native.access.", "illegal.native.access"];
    let changes = |name: &str| match name.strip_prefix("jdk.module.") {
        Some(rest) => !harmless.iter().any(|start| rest.starts_with(start)),
        None => name.starts_with("jdk.system.module"),
    };
    let properties = &vm().options.properties;
    let main = properties.iter().rfind(|(name, _)| name == "jdk.module.main").map(|(_, main)| main.clone());
    (vm().jdk.version <= NEWEST_JDK && !properties.iter().any(|(name, _)| changes(name))).then_some(main)
}

fn usable() -> Option<&'static Graph> {
    contents()?.modules.as_ref().filter(|graph| main_module().is_some_and(|main| main == graph.main_module))
}

fn hash_of(object: Object) -> u32 {
    object.state().load(Relaxed) >> state::HASH_SHIFT
}

fn payload_start(is_array: bool) -> u32 {
    (if is_array { ELEMENTS_OFFSET } else { HEADER_BYTES }) as u32
}

/// `CDS.initializeFromArchive`.
pub fn restore(t: &Mutator, holder: &'static Class) -> Throws<()> {
    let Some(graph) = usable().filter(|_| holder.name == HOLDER) else { return Ok(()) };
    let classes = graph.classes.iter().map(|name| Loader::boot().load(t, name)).collect::<Throws<Vec<_>>>()?;
    let (mut objects, integer) = (Vec::with_capacity(graph.nodes.len()), t.boot_class("java/lang/Integer")?);
    for (node, hash) in &graph.nodes {
        let object = match *node {
            Node::Text { ref utf8, is_interned } => {
                Some(if is_interned { t.interned(utf8)? } else { t.new_string_utf8(utf8)? })
            }
            Node::SmallInteger(value) => {
                t.call_static(integer, "valueOf", "(I)Ljava/lang/Integer;", &[value.into()])?.reference()
            }
            Node::Static { class, offset } => {
                classes[class].initialize(t).map(|()| classes[class].mirror().reference(t, offset))?
            }
            Node::Made { class, length, ref bytes, .. } => {
                let object = length
                    .map_or_else(|| t.new_instance(classes[class]), |length| t.new_array(classes[class], length))?;
                let payload = object.field_address(t, payload_start(length.is_some())) as *mut u8;
                // SAFETY: they are the bytes of such an object, with null for its references.
                unsafe { payload.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
                Some(object)
            }
        };
        // The library builds the graph itself if a constant is not as it was.
        let Some(object) = object.filter(|object| *hash == 0 || [0, *hash].contains(&hash_of(object.object(t)))) else {
            return Ok(());
        };
        if *hash != 0 {
            object.object(t).state().fetch_or(hash << state::HASH_SHIFT, Relaxed);
        }
        objects.push(object);
    }
    for ((node, _), object) in graph.nodes.iter().zip(&objects) {
        if let Node::Made { references, .. } = node {
            references.iter().for_each(|&(offset, target)| object.set_reference(t, offset, objects[target as usize]));
        }
    }
    holder.mirror().set_reference(t, holder.offset_of(FIELD), objects[0]);
    Ok(())
}

/// An instance of the holder for the boot layer, as the library would make for an archive. Nothing else ever sees it.
fn gather<'t>(t: &'t Mutator, holder: &'static Class, main: Option<&str>) -> Throws<Handle<'t>> {
    let field = |object: Handle, name| t.non_null(object.reference(t, object.class(t).offset_of(name)));
    let call = |receiver, name, descriptor, arguments: &[Value]| {
        t.non_null(t.call_virtual(receiver, name, descriptor, arguments)?.reference())
    };
    let system = t.boot_class("java/lang/System")?;
    let configuration = field(t.non_null(system.mirror().reference(t, system.offset_of("bootLayer")))?, "cf")?;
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

/// Describes all that `root` reaches, unless some of that cannot be made again. It reaches no safepoint.
fn describe(t: &Mutator, root: Handle, main_module: Option<String>) -> Option<Graph> {
    let mut constants = FxHashMap::default();
    for class in Loader::boot().defined_classes().into_iter().filter(|class| class.is_initialized()) {
        let is_constant = |field: &&crate::Field| {
            field.is_static()
                && (field.is_final() || field.is_stable())
                && field.basic_type() == vela_classfile::BasicType::Reference
        };
        for field in class.fields.iter().filter(is_constant) {
            constants.extend(
                class
                    .mirror()
                    .reference(t, field.offset)
                    .map(|value| (value.object(t).address(), (class, field.offset))),
            );
        }
    }
    let mut graph = Graph { main_module, classes: Vec::new(), nodes: Vec::new() };
    let (mut objects, mut numbers) = (vec![root], FxHashMap::from_iter([(root.object(t).address(), 0)]));
    let element_bytes = 1 << vm().heap.access().encoding().element_shift();
    while let Some(&object) = objects.get(graph.nodes.len()) {
        let (class, raw) = (object.class(t), object.object(t));
        let mut number_of = |class: &Class| {
            let known = graph.classes.iter().position(|name| *name == *class.name);
            graph.classes.extend(known.is_none().then(|| class.name.to_vec()));
            known.unwrap_or(graph.classes.len() - 1)
        };
        let node = match (object.unbox(t), constants.get(&raw.address())) {
            _ if class == library().string.class => {
                Node::Text { utf8: object.to_utf8(t), is_interned: t.is_interned(object) }
            }
            (Some((_, Value::Int(value @ -128..128))), _) if class.name == "java/lang/Integer" => {
                Node::SmallInteger(value)
            }
            (_, Some(&(holder, offset))) => Node::Static { class: number_of(holder), offset },
            _ if !class.loader.is_boot() || class.is_hidden => return None,
            _ => {
                let (start, length) =
                    (payload_start(class.is_array()), class.is_array().then(|| object.length(t) as u32));
                let offsets: Vec<u32> = match class.header.shape.kind() {
                    ShapeKind::Instance => class.header.shape.references().into(),
                    ShapeKind::ReferenceArray => (0..length?).map(|index| start + index * element_bytes).collect(),
                    ShapeKind::PrimitiveArray => Vec::new(),
                    _ => return None,
                };
                // SAFETY: the object has so many bytes.
                let mut bytes = unsafe { std::slice::from_raw_parts(raw.address() as *const u8, raw.size()) }
                    [start as usize..]
                    .to_vec();
                let mut references = Vec::new();
                for (offset, target) in
                    offsets.into_iter().filter_map(|offset| Some((offset, object.reference(t, offset)?)))
                {
                    bytes[(offset - start) as usize..][..element_bytes as usize].fill(0);
                    let number = numbers.entry(target.object(t).address()).or_insert_with(|| {
                        objects.push(target);
                        objects.len() as u32 - 1
                    });
                    references.push((offset, *number));
                }
                Node::Made { class: number_of(class), length: length.map(|length| length as i32), bytes, references }
            }
        };
        graph.nodes.push((node, hash_of(raw)));
    }
    Some(graph)
}

/// Follows the start of the module system, before any code of the program can have touched the graph.
pub(crate) fn capture(t: &Mutator) -> Throws<()> {
    let Some(main) = main_module().filter(|_| super::is_on() && usable().is_none()) else { return Ok(()) };
    let holder = t.boot_class(HOLDER)?;
    if (main.is_none() || holder.field_named("mainModule").is_some())
        && let Some(graph) = describe(t, gather(t, holder, main.as_deref())?, main)
    {
        super::miss(super::WORTH_WRITING);
        CAPTURED.get_or_init(|| graph);
    }
    Ok(())
}

pub(super) fn copy() -> Option<Graph> {
    CAPTURED.get().or(contents().and_then(|contents| contents.modules.as_ref())).cloned()
}
