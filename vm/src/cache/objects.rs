//! Descriptions of Java objects of the boot loader's classes, from which a later run makes them again.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use vela_gc::layout::{ELEMENTS_OFFSET, HEADER_BYTES, state};
use vela_gc::{Object, ShapeKind};

use crate::{Class, Handle, Loader, Mutator, Throws, Value, library, vm};

/// A range is of [`Graph::bytes`].
#[derive(Clone)]
enum Node {
    Text {
        utf8: Range<u32>,
        is_interned: bool,
    },
    /// The library compares these by identity.
    SmallInteger(i32),
    /// A constant, such as that of an enum: what a class holds in its static field at that offset.
    Static {
        class: u16,
        offset: u32,
    },
    /// With what follows its header, but for references. The length counts for an array.
    Made {
        class: u16,
        length: i32,
        payload: Range<u32>,
    },
}

#[derive(Clone, Default)]
pub struct Graph {
    classes: Vec<Vec<u8>>,
    /// The roots are first. Each has its identity hash or 0, on which the tables among them depend.
    nodes: Vec<(Node, u32)>,
    bytes: Vec<u8>,
    /// A node, an offset in it, and the node that it refers to there.
    references: Vec<[u32; 3]>,
}

fn hash_of(object: Object) -> u32 {
    object.state().load(Relaxed) >> state::HASH_SHIFT
}

fn payload_start(is_array: bool) -> u32 {
    (if is_array { ELEMENTS_OFFSET } else { HEADER_BYTES }) as u32
}

/// The class and offset of the static field that holds each constant, by the constant's address.
fn constants(t: &Mutator) -> FxHashMap<usize, (&'static Class, u32)> {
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
    constants
}

impl Graph {
    fn add_bytes(&mut self, bytes: &[u8]) -> Range<u32> {
        self.bytes.extend(bytes);
        (self.bytes.len() - bytes.len()) as u32..self.bytes.len() as u32
    }

    fn number(&mut self, class: &Class) -> u16 {
        let known = self.classes.iter().position(|name| *name == *class.name);
        self.classes.extend(known.is_none().then(|| class.name.to_vec()));
        known.unwrap_or(self.classes.len() - 1) as u16
    }

    /// Describes all that the distinct `roots` reach, unless some of that cannot be made again. It reaches no safepoint.
    pub fn describe(t: &Mutator, roots: &[Handle]) -> Option<Graph> {
        let (mut graph, mut objects, constants) = (Graph::default(), roots.to_vec(), constants(t));
        let mut numbers: FxHashMap<_, _> = roots.iter().map(|root| root.object(t).address()).zip(0..).collect();
        let element_bytes = 1 << vm().heap.access().encoding().element_shift();
        while let Some(&object) = objects.get(graph.nodes.len()) {
            let (class, raw, own) = (object.class(t), object.object(t), graph.nodes.len());
            let node = match (object.unbox(t), constants.get(&raw.address()).filter(|_| own >= roots.len())) {
                _ if class == library().string.class => {
                    Node::Text { utf8: graph.add_bytes(&object.to_utf8(t)), is_interned: t.is_interned(object) }
                }
                (Some((_, Value::Int(value @ -128..128))), _) if class.name == "java/lang/Integer" => {
                    Node::SmallInteger(value)
                }
                (_, Some(&(holder, offset))) => Node::Static { class: graph.number(holder), offset },
                _ if !class.loader.is_boot() || class.is_hidden => return None,
                _ => {
                    let start = payload_start(class.is_array());
                    let length = if class.is_array() { object.length(t) as u32 } else { 0 };
                    let offsets: Vec<u32> = match class.header.shape.kind() {
                        ShapeKind::Instance => class.header.shape.references().into(),
                        ShapeKind::ReferenceArray => (0..length).map(|index| start + index * element_bytes).collect(),
                        ShapeKind::PrimitiveArray => Vec::new(),
                        _ => return None,
                    };
                    // SAFETY: the object has so many bytes.
                    let mut bytes =
                        unsafe { std::slice::from_raw_parts(raw.address() as *const u8, raw.size()) }.to_vec();
                    for (offset, target) in
                        offsets.into_iter().filter_map(|offset| Some((offset, object.reference(t, offset)?)))
                    {
                        bytes[offset as usize..][..element_bytes as usize].fill(0);
                        let number = numbers.entry(target.object(t).address()).or_insert_with(|| {
                            objects.push(target);
                            objects.len() as u32 - 1
                        });
                        graph.references.push([own as u32, offset, *number]);
                    }
                    let payload = &bytes[start as usize..];
                    let used = payload.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
                    Node::Made {
                        class: graph.number(class),
                        length: length as i32,
                        payload: graph.add_bytes(&payload[..used]),
                    }
                }
            };
            graph.nodes.push((node, hash_of(raw)));
        }
        Some(graph)
    }

    /// Makes the objects, with the roots first, unless a constant is not as it was.
    pub fn restore<'t>(&self, t: &'t Mutator) -> Throws<Option<Vec<Handle<'t>>>> {
        let classes = self.classes.iter().map(|name| Loader::boot().load(t, name)).collect::<Throws<Vec<_>>>()?;
        let (mut objects, integer) = (Vec::with_capacity(self.nodes.len()), t.boot_class("java/lang/Integer")?);
        let bytes = |range: &Range<u32>| &self.bytes[range.start as usize..range.end as usize];
        for (node, hash) in &self.nodes {
            let object = match *node {
                Node::Text { ref utf8, is_interned: true } => Some(t.interned(bytes(utf8))?),
                Node::Text { ref utf8, .. } => Some(t.new_string_utf8(bytes(utf8))?),
                Node::SmallInteger(value) => {
                    t.call_static(integer, "valueOf", "(I)Ljava/lang/Integer;", &[value.into()])?.reference()
                }
                Node::Static { class, offset } => {
                    let class = classes[usize::from(class)];
                    class.initialize(t).map(|()| class.mirror().reference(t, offset))?
                }
                Node::Made { class, length, ref payload } => {
                    let (class, payload) = (classes[usize::from(class)], bytes(payload));
                    let object = if class.is_array() { t.new_array(class, length) } else { t.new_instance(class) }?;
                    let start = object.field_address(t, payload_start(class.is_array())) as *mut u8;
                    // SAFETY: they are the first bytes of such an object, with null for its references.
                    unsafe { start.copy_from_nonoverlapping(payload.as_ptr(), payload.len()) };
                    Some(object)
                }
            };
            let Some(object) = object.filter(|object| *hash == 0 || [0, *hash].contains(&hash_of(object.object(t))))
            else {
                return Ok(None);
            };
            if *hash != 0 {
                object.object(t).state().fetch_or(hash << state::HASH_SHIFT, Relaxed);
            }
            objects.push(object);
        }
        for &[node, offset, target] in &self.references {
            objects[node as usize].set_reference(t, offset, objects[target as usize]);
        }
        Ok(Some(objects))
    }
}
