//! A runtime made of the classes of `Cases.java`, in which everything is resolved and nothing has run.
//!
//! A method whose name starts with `trapped` has met every trap, and one that starts with `opaque` is never inlined.
//! Only the class `Barriers` has a profile, in which loops are long.

use std::cell::RefCell;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::sync::LazyLock;

use vela_classfile::bytecode::InvokeKind;
use vela_classfile::flow::Flow;
use vela_classfile::{BasicType, ClassFile, Member, Signature, access};
use vela_gc::barrier::BarrierSet;
use vela_gc::{Barriers, Encoding};
use vela_jit::abi::{ClassId, MethodId, RootId, RuntimeCall};
use vela_jit::runtime::*;

type File = &'static ClassFile<'static>;

static FILES: LazyLock<Vec<ClassFile<'static>>> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("optimizer-cases");
    let _ = std::fs::remove_dir_all(&folder);
    let javac = std::env::var_os("JAVA_HOME").map_or("javac".into(), |home| Path::new(&home).join("bin/javac"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/optimizer/Cases.java");
    let status = Command::new(javac).args(["--release", "17", source, "-d"]).arg(&folder).status();
    assert!(status.expect("javac runs").success());
    let read = |entry: std::io::Result<std::fs::DirEntry>| std::fs::read(entry?.path());
    let files = std::fs::read_dir(folder).expect("javac made it").map(|entry| read(entry).expect("a class file"));
    let mut files: Vec<_> = files.map(|bytes| ClassFile::parse(bytes.leak()).expect("a class file")).collect();
    files.sort_by_key(|file| file.name());
    files
});

/// Ids are spaced like addresses: a class's methods follow it.
const FIRST_ID: u32 = 0x4000_0000;
const CLASS_STEP: u32 = 0x1000;
const OBJECT: &[u8] = b"java/lang/Object";

pub struct Fake {
    /// Those of the files first, then others as they are named.
    names: RefCell<Vec<Vec<u8>>>,
}

fn number(id: u32) -> usize {
    ((id - FIRST_ID) / CLASS_STEP) as usize
}

fn file(class: ClassId) -> Option<File> {
    FILES.get(number(class.0))
}

fn declaration(method: MethodId) -> (File, &'static Member<'static>) {
    let file = &FILES[number(method.0)];
    (file, &file.methods[(method.0 % CLASS_STEP) as usize])
}

impl Fake {
    pub fn new() -> Fake {
        Fake { names: RefCell::new(FILES.iter().map(|file| file.name().to_vec()).collect()) }
    }

    pub fn cases(&self, class: &str) -> impl Iterator<Item = MethodId> {
        let class = self.named(class.as_bytes());
        let methods =
            (0..file(class).expect("a class of cases").methods.len()).map(move |n| MethodId(class.0 + n as u32));
        methods.filter(|&method| self.method(method).is_static)
    }

    pub fn loop_heads(&self, method: MethodId) -> Vec<u32> {
        self.flow(method).blocks.iter().filter(|block| block.is_loop_head).map(|block| block.start).collect()
    }

    fn named(&self, name: &[u8]) -> ClassId {
        let mut names = self.names.borrow_mut();
        let index = names.iter().position(|known| known == name).unwrap_or_else(|| {
            names.push(name.to_vec());
            names.len() - 1
        });
        ClassId(FIRST_ID + CLASS_STEP * index as u32)
    }

    fn name(&self, class: ClassId) -> Vec<u8> {
        self.names.borrow()[number(class.0)].clone()
    }

    fn described(&self, descriptor: &[u8]) -> Option<ClassId> {
        match descriptor {
            [b'L', name @ .., b';'] => Some(self.named(name)),
            [b'[', ..] => Some(self.named(descriptor)),
            _ => None,
        }
    }

    fn chain(&self, class: ClassId) -> impl Iterator<Item = ClassId> {
        let parent = |class: &ClassId| file(*class).map(|file| self.named(file.pool.class_name(file.super_class)));
        std::iter::successors(Some(class), parent)
    }

    fn find(&self, class: ClassId, name: &[u8], descriptor: &[u8]) -> Option<MethodId> {
        self.chain(class).find_map(|class| {
            let file = file(class)?;
            let matches = |m: &Member| file.pool.utf8(m.name) == name && file.pool.utf8(m.descriptor) == descriptor;
            Some(MethodId(class.0 + file.methods.iter().position(matches)? as u32))
        })
    }
}

impl Runtime for Fake {
    fn barriers(&self) -> Barriers {
        Barriers { encoding: Encoding::Compressed { shift: 3 }, set: BarrierSet::cards(0) }
    }

    fn injected(&self) -> Injected {
        Injected::default()
    }

    fn stub(&self, _: RuntimeCall, _: bool) -> u32 {
        0x2000_0000
    }

    fn method_entry(&self) -> u32 {
        0x2000_0000
    }

    fn leaf(&self, _: Leaf) -> usize {
        0x1000
    }

    fn method(&self, id: MethodId) -> Rc<MethodInfo<'_>> {
        let (file, member) = declaration(id);
        let (name, descriptor) = (file.pool.utf8(member.name), file.pool.utf8(member.descriptor));
        let (code, is_static) = (member.attributes.code(&file.pool), member.flags & access::STATIC != 0);
        Rc::new(MethodInfo {
            id,
            holder: self.named(file.name()),
            boot_holder: None,
            name,
            descriptor,
            signature: Signature::new(descriptor, !is_static),
            is_static,
            is_synchronized: member.flags & access::SYNCHRONIZED != 0,
            is_ready: code.is_some(),
            is_shared_adapter: false,
            inlining: if name.starts_with(b"opaque") { Inlining::Never } else { Inlining::Default },
            linker: None,
            code_bytes: code.map_or(0, |code| code.bytes.len() as u32),
            optimized_bytes: 0,
            invocations: 0,
        })
    }

    fn flow(&self, method: MethodId) -> &Flow<'_> {
        let (file, member) = declaration(method);
        let code = member.attributes.code(&file.pool).expect("a method with code");
        Box::leak(Box::new(Flow::new(code, &file.pool, &self.method(method).signature)))
    }

    fn method_name(&self, method: MethodId) -> String {
        let info = self.method(method);
        format!("{}::{}", self.class_name(info.holder), String::from_utf8_lossy(info.name))
    }

    fn declared_class(&self, method: MethodId, argument: Option<usize>) -> Option<ClassId> {
        let info = self.method(method);
        let (parameters, result) = vela_classfile::field_types(info.descriptor);
        match argument.map(|index| index.checked_sub(usize::from(!info.is_static))) {
            None => self.described(result),
            Some(None) => Some(info.holder),
            Some(Some(index)) => self.described(parameters[index]),
        }
    }

    fn class(&self, class: ClassId) -> ClassInfo {
        let (name, flags) = (self.name(class), file(class).map_or(0, |file| file.flags));
        let element = name.strip_prefix(b"[").map(|rest| (BasicType::from_letter(rest[0]), self.described(rest)));
        ClassInfo {
            is_interface: flags & access::INTERFACE != 0,
            is_primitive: false,
            may_be_value: false,
            value: None,
            elements: None,
            is_final: flags & access::FINAL != 0 || matches!(element, Some((_, None))),
            element,
            instance_bytes: Some(64),
            depth: self.chain(class).count() as u32 - 1,
            hash: 0,
        }
    }

    fn class_name(&self, class: ClassId) -> String {
        String::from_utf8_lossy(&self.name(class)).into()
    }

    fn known_class(&self, which: KnownClass) -> ClassId {
        match which {
            KnownClass::Object => self.named(OBJECT),
            KnownClass::Class => self.named(b"java/lang/Class"),
            KnownClass::Thread => self.named(b"java/lang/Thread"),
            KnownClass::ObjectArray => self.named(b"[Ljava/lang/Object;"),
            KnownClass::PrimitiveArray(ty) => self.named(&[b'[', ty.letter()]),
        }
    }

    fn is_subtype(&self, class: ClassId, of: ClassId) -> bool {
        of == self.named(OBJECT) || self.chain(class).any(|ancestor| ancestor == of)
    }

    fn array_of(&self, class: ClassId) -> Option<ClassId> {
        Some(self.named(&[b"[L", &self.name(class)[..], b";"].concat()))
    }

    fn select(&self, class: ClassId, method: MethodId) -> Option<MethodId> {
        let info = self.method(method);
        self.find(class, info.name, info.descriptor)
    }

    fn sole_target(&self, class: ClassId, method: MethodId) -> Option<Assumed<MethodId>> {
        let target = self.select(class, method)?;
        let mut subclasses = FILES.iter().map(|file| self.named(file.name())).filter(|&it| self.is_subtype(it, class));
        let is_sole = subclasses.all(|subclass| self.select(subclass, method) == Some(target));
        is_sole.then(|| Assumed::new(target, Assumption::SoleTarget { class, method, target }))
    }

    fn absence(&self, feature: Feature) -> Option<Assumed<()>> {
        Some(Assumed::new((), Assumption::Absent(feature)))
    }

    fn convention(&self, _: MethodId) -> Option<&'static vela_jit::convention::Convention> {
        None
    }

    fn flat_field(&self, _: ClassId, _: i64) -> Option<FieldInfo> {
        None
    }

    fn has_special_arrays(&self) -> bool {
        false
    }

    fn stand_in(&self) -> RootId {
        unreachable!("there are no values")
    }

    fn field_at(&self, method: MethodId, index: u16, _: bool, _: bool) -> Option<FieldInfo> {
        let pool = &declaration(method).0.pool;
        let member = pool.member(index);
        let holder = self.named(pool.class_name(member.class));
        let file = file(holder)?;
        let position = file.fields.iter().position(|field| file.pool.utf8(field.name) == member.name)?;
        let flags = file.fields[position].flags;
        Some(FieldInfo {
            holder,
            layout: None,
            name: 0,
            offset: 8 + 8 * position as i32,
            ty: BasicType::from_letter(member.descriptor[0]),
            class: self.described(member.descriptor),
            is_volatile: flags & access::VOLATILE != 0,
            is_final: flags & access::FINAL != 0,
            is_trusted: false,
            is_stable: false,
            is_referent: false,
            is_call_site_target: false,
        })
    }

    fn call_at(&self, caller: MethodId, _: u32, kind: InvokeKind, index: u16) -> Option<CallInfo> {
        let pool = &declaration(caller).0.pool;
        let member = pool.member(index);
        let method = match pool.class_name(member.class) {
            OBJECT => self.find(self.named(b"Base"), b"constructor", b"()V")?,
            class => self.find(self.named(class), member.name, member.descriptor)?,
        };
        let dispatch = if kind == InvokeKind::Virtual { CallDispatch::Virtual(-4) } else { CallDispatch::Direct };
        Some(CallInfo { method, dispatch, receiver_check: None, named_class: None, appendix: None })
    }

    fn class_at(&self, method: MethodId, index: u16, purpose: ClassUse) -> Option<ClassId> {
        let class = self.named(declaration(method).0.pool.class_name(index));
        if purpose == ClassUse::Array { self.array_of(class) } else { Some(class) }
    }

    fn constant_at(&self, _: MethodId, _: u16) -> Option<Constant> {
        None
    }

    fn class_of(&self, _: RootId) -> ClassId {
        self.known_class(KnownClass::Class)
    }

    fn mirror(&self, class: ClassId) -> RootId {
        RootId(class.0)
    }

    fn mirrored(&self, mirror: RootId) -> Option<ClassId> {
        Some(ClassId(mirror.0))
    }

    fn array_length(&self, _: RootId) -> i32 {
        unreachable!("the only objects are mirrors")
    }

    fn read(&self, _: RootId, _: i32, ty: BasicType) -> Constant {
        if ty == BasicType::Reference { Constant::Null } else { Constant::Bits(0) }
    }

    fn call_site_target(&self, _: RootId) -> Option<Assumed<RootId>> {
        None
    }

    fn linked_call(&self, _: Linker, _: RootId) -> Option<CallInfo> {
        None
    }

    fn branch_profile(&self, method: MethodId, _: u32) -> Option<[u32; 2]> {
        (declaration(method).0.name() == b"Barriers").then_some([1, 100])
    }

    fn switch_profile(&self, _: MethodId, _: u32) -> Option<Vec<u32>> {
        None
    }

    fn type_profile(&self, _: MethodId, _: u32) -> Option<TypeProfile> {
        None
    }

    fn has_trapped(&self, method: MethodId, _: Trap) -> bool {
        self.method(method).name.starts_with(b"trapped")
    }
}
