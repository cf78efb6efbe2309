//! Classes at run time. Metadata lies in low memory, so a class's address is its id and its instances' class word.

mod array;
pub(crate) mod define;
pub mod dispatch;
mod field;
mod initialize;
mod method;
pub(crate) mod mirror;
pub(crate) mod supertypes;
mod value;

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;

use parking_lot::Mutex;
use vela_classfile::{BasicType, ClassFile, ConstantPool, access};
use vela_jit::abi::{ClassHeader, ClassId};
use vela_jit::flat::Layout;

pub use self::define::Definition;
pub use self::field::Field;
pub use self::method::{Annotations, Method, Role};
pub use self::value::{SpecialArray, ValueClass};
use crate::link::Linkage;
use crate::loader::module::Module;
use crate::memory::arena::Arena;
use crate::memory::low;
use crate::symbol::{self, Symbol};
use crate::{Loader, library, vm};

#[allow(clippy::large_enum_variant, reason = "nearly every class is of the large kind")]
pub enum ClassKind {
    /// A class or an interface.
    Declared(ClassFile<'static>),
    /// An array of the given component.
    Array(&'static Class),
    /// A primitive type, or void.
    Primitive(BasicType),
}

#[repr(C)]
pub struct Class {
    pub header: ClassHeader,
    /// In internal form. A hidden class's ends in `+0x` and its address.
    pub name: Symbol,
    pub kind: ClassKind,
    pub loader: &'static Loader,
    /// Its loader's, unless it is a hidden class that can be unloaded alone, or an array of one.
    pub arena: &'static Arena,
    /// `Object` for interfaces and arrays.
    pub superclass: Option<&'static Class>,
    /// The direct superinterfaces.
    pub interfaces: Box<[&'static Class]>,
    /// The supertypes that are not in the display: every superinterface, and this class too if it is one.
    pub secondaries: Box<[&'static Class]>,
    /// The class file's flags.
    pub flags: u16,
    pub is_hidden: bool,
    pub has_finalizer: bool,
    /// Whether it is a value class, which may be abstract.
    pub is_value: bool,
    pub value: Option<Box<ValueClass>>,
    /// For an array of objects, how they are held unless that is as plain references.
    pub elements: Option<&'static Layout>,
    /// The declared fields in the file's order, then any that the VM adds.
    pub fields: Box<[Field]>,
    pub methods: &'static [Method],
    /// Part of each one's key, close together so that a search touches little memory.
    method_keys: Box<[u16]>,
    /// The linked classes and interfaces that directly extend or implement this one.
    pub subtypes: Mutex<Vec<&'static Class>>,
    pub(crate) linkage: Linkage,
    pub(crate) nest_host: OnceLock<&'static Class>,
    module: &'static Module,
    /// Where a subclass's fields may start.
    fields_end: u32,
    /// The size and references of the mirror.
    statics: OnceLock<&'static vela_gc::Shape>,
    vtable_length: u32,
    array: OnceLock<&'static Class>,
    state: AtomicU8,
    /// If initialization has failed, an `ExceptionInInitializerError` that says how.
    failure: OnceLock<crate::Root>,
}

impl Class {
    #[inline]
    pub fn id(&self) -> ClassId {
        ClassId(low::address(self))
    }

    #[inline]
    pub fn from_id(id: ClassId) -> &'static Class {
        // SAFETY: ids are only made from classes, and are forgotten before those are unloaded.
        unsafe { &*(id.0 as usize as *const Class) }
    }

    /// Drops the class and its methods in place.
    ///
    /// # Safety
    /// Nothing uses them again.
    pub(crate) unsafe fn destroy(&'static self) {
        // SAFETY: both lie in the arena's memory, which drops nothing itself.
        unsafe {
            std::ptr::from_ref(self.methods).cast_mut().drop_in_place();
            std::ptr::from_ref(self).cast_mut().drop_in_place();
        }
    }

    #[inline]
    pub fn file(&self) -> Option<&ClassFile<'static>> {
        if let ClassKind::Declared(file) = &self.kind { Some(file) } else { None }
    }

    /// The constant pool of a class or interface.
    #[inline]
    pub fn pool(&self) -> &ConstantPool<'static> {
        &self.file().expect("a declared class").pool
    }

    pub fn component(&self) -> Option<&'static Class> {
        if let ClassKind::Array(component) = self.kind { Some(component) } else { None }
    }

    /// The class itself, or an array's element type.
    pub fn bottom(&'static self) -> &'static Class {
        self.component().map_or(self, Class::bottom)
    }

    pub fn basic_type(&self) -> BasicType {
        if let ClassKind::Primitive(of) = self.kind { of } else { BasicType::Reference }
    }

    pub fn is_array(&self) -> bool {
        self.component().is_some()
    }

    pub fn is_primitive(&self) -> bool {
        matches!(self.kind, ClassKind::Primitive(_))
    }

    pub fn is_interface(&self) -> bool {
        self.flags & access::INTERFACE != 0
    }

    pub fn is_abstract(&self) -> bool {
        self.flags & (access::ABSTRACT | access::INTERFACE) != 0
    }

    /// Arrays and primitive types count as final.
    pub fn is_final(&self) -> bool {
        self.flags & access::FINAL != 0
    }

    pub fn is_instantiable(&self) -> bool {
        !self.is_abstract() && self != library().class.class
    }

    pub fn is_record(&self) -> bool {
        self.is_final()
            && self.superclass.is_some_and(|parent| parent.name == "java/lang/Record")
            && self.file().is_some_and(|file| file.attributes.find(&file.pool, "Record").is_some())
    }

    /// This class, then its superclasses.
    pub fn chain(&'static self) -> impl Iterator<Item = &'static Class> + Clone {
        std::iter::successors(Some(self), |class| class.superclass)
    }

    /// Every interface that this class implements or extends, or is.
    pub fn all_interfaces(&self) -> impl Iterator<Item = &'static Class> + Clone {
        self.secondaries.iter().copied().filter(|class| class.is_interface())
    }

    pub fn module(&self) -> &'static Module {
        self.module
    }

    pub fn package(&'static self) -> &'static [u8] {
        symbol::package_of(self.bottom().name.0)
    }

    /// Whether the two are in one run-time package.
    pub fn shares_package_with(&'static self, other: &'static Class) -> bool {
        self.loader == other.loader && self.package() == other.package()
    }

    /// The field descriptor of this type.
    pub fn descriptor(&self) -> Vec<u8> {
        match self.kind {
            ClassKind::Declared(_) => [b"L", self.name.0, b";"].concat(),
            ClassKind::Array(_) => self.name.to_vec(),
            ClassKind::Primitive(of) => vec![of.letter()],
        }
    }

    /// `Class.getModifiers`, which for a nested class are those of its `InnerClasses` entry.
    pub fn modifiers(&self) -> u16 {
        let has_identity = vm().has_preview_values() && !self.is_value && !self.is_interface() && !self.is_primitive();
        let modifiers = match &self.kind {
            ClassKind::Declared(file) => {
                let mut entries = file.attributes.inner_classes(&file.pool);
                let own = entries.find(|entry| file.pool.class_name(entry.inner) == file.name());
                own.map_or(self.flags, |entry| entry.flags & 0x7fff) & !access::SUPER
            }
            ClassKind::Array(component) => component.modifiers() & 7 | access::ABSTRACT | access::FINAL,
            ClassKind::Primitive(_) => self.flags,
        };
        modifiers | if has_identity { access::IDENTITY } else { 0 }
    }

    pub fn source_file(&self) -> Option<Symbol> {
        let file = self.file()?;
        file.attributes.index(&file.pool, "SourceFile").map(|index| Symbol(file.pool.utf8(index)))
    }

    /// `Class.getName`, as modified UTF-8.
    pub fn binary_name(&self) -> Vec<u8> {
        let mut name: Vec<u8> = self.name.iter().map(|&byte| if byte == b'/' { b'.' } else { byte }).collect();
        if Class::from_id(self.id()).bottom().is_hidden {
            let plus = name.iter().rposition(|&byte| byte == b'+').expect("a hidden class's suffix");
            name[plus] = b'/';
        }
        name
    }
}

impl PartialEq for Class {
    fn eq(&self, other: &Class) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Class {}

/// As `Class.getName`.
impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&vela_classfile::mutf8::to_string(&self.binary_name()))
    }
}

impl fmt::Debug for Class {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
