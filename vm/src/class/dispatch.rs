//! Finding methods: lookup (JVMS 5.4.3.3), overriding (5.4.5), and the tables that hold each selection (5.4.6).
//!
//! A vtable has the methods of classes only. One that a class inherits from an interface is called through the
//! interface's table, by `invokevirtual` too.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use smallvec::SmallVec;
use vela_classfile::{ClassFile, Member, access};
use vela_jit::abi::{ClassId, Dispatch, MethodId};

use super::method::Selector;
use super::{Class, Method, Role};
use crate::memory::arena::Arena;
use crate::memory::low;
use crate::{Loader, symbol};

const ENTRY_BYTES: i32 = size_of::<MethodId>() as i32;

/// More than the virtual methods of `Object`.
pub(super) const ARRAY_VTABLE_ROOM: usize = 16;

/// `bits` are the [flags](vela_gc::layout::class) that the class's address is to have.
fn reserve_class(arena: &Arena, vtable_length: usize, bits: u32) -> ClassId {
    // The low six bits of a class word are flags.
    const ALIGNMENT: usize = 64;
    const { assert!(align_of::<Class>() <= 8) };
    let below = (vtable_length * ENTRY_BYTES as usize).next_multiple_of(ALIGNMENT) + bits as usize;
    ClassId((arena.allocate(below + size_of::<Class>(), ALIGNMENT) + below) as u32)
}

/// Reserves an array class's memory, which can be done before `Object` is loaded.
pub(crate) fn reserve_array_class(arena: &Arena, bits: u32) -> ClassId {
    reserve_class(arena, ARRAY_VTABLE_ROOM, bits)
}

fn is_virtual(file: &ClassFile, member: &Member) -> bool {
    member.flags & (access::STATIC | access::PRIVATE) == 0 && !file.pool.utf8(member.name).starts_with(b"<")
}

/// A vtable worked out before its class has an address.
pub(super) struct Vtable {
    /// An inherited method, or the index of a declared one.
    entries: Vec<Result<&'static Method, usize>>,
    /// Each declared method's key and dispatch offset.
    pub declared: Vec<(u32, i32)>,
}

impl Vtable {
    pub fn inherited(superclass: Option<&Class>) -> Vtable {
        let entries = superclass.into_iter().flat_map(Class::vtable).map(Ok).collect();
        Vtable { entries, declared: Vec::new() }
    }

    /// Fails with a final method that the class overrides.
    pub fn plan(file: &ClassFile, loader: &Loader, superclass: Option<&Class>) -> Result<Vtable, &'static Method> {
        let mut table = Vtable::inherited(superclass);
        let keys: Vec<u32> = table.entries.iter().flatten().map(|method| method.key).collect();
        let can_override = |method: &Method| {
            method.flags & (access::PUBLIC | access::PROTECTED) != 0
                || method.holder().loader == loader && method.holder().package() == symbol::package_of(file.name())
        };
        let mut interface_entries = 0;
        for (index, member) in file.methods.iter().enumerate() {
            let selector = Selector::of(file, member);
            let mut offset = 0;
            if is_virtual(file, member) {
                let is_interface = file.flags & access::INTERFACE != 0;
                let mut own = None;
                for slot in (0..keys.len()).filter(|&slot| keys[slot] == selector.key) {
                    match table.entries[slot] {
                        Ok(method) if !selector.matches(method) || !can_override(method) => {}
                        Ok(method) if method.flags & access::FINAL != 0 => return Err(method),
                        Ok(_) if !is_interface => (table.entries[slot], own) = (Err(index), Some(slot)),
                        _ => {}
                    }
                }
                offset = if is_interface {
                    interface_entries += 1;
                    (interface_entries - 1) * ENTRY_BYTES
                } else {
                    let slot = own.unwrap_or(table.entries.len());
                    table.entries.extend(own.is_none().then_some(Err(index)));
                    -(slot as i32 + 1) * ENTRY_BYTES
                };
            }
            table.declared.push((selector.key, offset));
        }
        Ok(table)
    }

    pub fn length(&self) -> u32 {
        self.entries.len() as u32
    }

    /// Reserves a class's memory, with room below it for this table.
    pub fn reserve_class(&self, arena: &Arena, bits: u32) -> ClassId {
        reserve_class(arena, self.entries.len(), bits)
    }

    /// Writes the table below the class that [`Vtable::reserve_class`] gave.
    pub fn write(&self, class: ClassId, methods: &'static [Method]) {
        for (slot, entry) in self.entries.iter().enumerate() {
            let method = entry.unwrap_or_else(|index| &methods[index]);
            // SAFETY: the room was reserved, and nobody else knows the class yet.
            unsafe { (class.0 as usize as *mut MethodId).sub(slot + 1).write(method.id()) };
        }
        methods
            .iter()
            .zip(&self.declared)
            .for_each(|(m, &(_, offset))| m.header.dispatch_offset.store(offset, Relaxed));
    }
}

fn method_at(table: u32, offset: i32) -> &'static Method {
    // SAFETY: callers pass a complete table and the dispatch offset of a method in it.
    Method::from_id(unsafe { (table.wrapping_add_signed(offset) as usize as *const MethodId).read() })
}

impl Method {
    pub fn dispatch_offset(&self) -> i32 {
        self.header.dispatch_offset.load(Relaxed)
    }

    /// How a virtual or interface call of this method finds the one to run.
    pub fn dispatch(&self) -> Dispatch {
        match () {
            _ if self.is_exact() => Dispatch::Direct,
            _ if self.holder().is_interface() => Dispatch::Interface,
            _ => Dispatch::Virtual,
        }
    }

    fn is_inheritable(&self) -> bool {
        self.flags & (access::STATIC | access::PRIVATE) == 0
    }
}

impl Class {
    fn vtable(&self) -> impl DoubleEndedIterator<Item = &'static Method> + use<> {
        let table = self.id().0;
        (1..=self.vtable_length as i32).map(move |slot| method_at(table, -slot * ENTRY_BYTES))
    }

    pub fn declared_method(&self, name: impl AsRef<[u8]>, descriptor: impl AsRef<[u8]>) -> Option<&'static Method> {
        self.declared(&Selector::new(name.as_ref(), descriptor.as_ref()))
    }

    fn declared(&self, selector: &Selector) -> Option<&'static Method> {
        let likely = self.method_keys.iter().zip(self.methods).filter(|&(&key, _)| key == selector.key as u16);
        likely.map(|(_, method)| method).find(|method| selector.matches(method))
    }

    /// Method lookup in a class or an interface, with no access check.
    pub fn find_method(&'static self, name: impl AsRef<[u8]>, descriptor: impl AsRef<[u8]>) -> Option<&'static Method> {
        let selector = Selector::new(name.as_ref(), descriptor.as_ref());
        let visible = |method: &&Method| {
            !self.is_interface() || method.holder() == self || method.is_public() && !method.is_static()
        };
        self.chain().find_map(|class| class.declared(&selector)).filter(visible).or_else(|| {
            let candidates = self.maximally_specific(&selector);
            candidates.iter().find(|method| !method.is_abstract()).or(candidates.first()).copied()
        })
    }

    fn maximally_specific(&self, selector: &Selector) -> SmallVec<[&'static Method; 2]> {
        let declared = self.all_interfaces().filter_map(|interface| interface.declared(selector));
        let all: SmallVec<[_; 4]> = declared.filter(|method| method.is_inheritable()).collect();
        let is_shadowed =
            |method: &Method| all.iter().any(|&m| m != method && m.holder().is_subtype_of(method.holder()));
        all.iter().copied().filter(|method| !is_shadowed(method)).collect()
    }

    /// The method that a virtual or interface call of `resolved` runs on an instance of this class, which is a linked
    /// subtype of its holder. It may be abstract, or one that throws.
    pub fn select(&self, resolved: &'static Method) -> &'static Method {
        match resolved.dispatch() {
            Dispatch::Virtual => method_at(self.id().0, resolved.dispatch_offset()),
            // Acquire pairs with the release in `fill_interface_tables`.
            Dispatch::Interface => match self.supertype_entry(resolved.holder()).methods.load(Acquire) {
                0 => self.select_for_interface(resolved),
                table => method_at(table, resolved.dispatch_offset()),
            },
            _ => resolved,
        }
    }

    fn select_for_interface(&self, resolved: &'static Method) -> &'static Method {
        let selector = resolved.selector();
        // A class in the start-up cache cannot point to a literal.
        let role = |error: &str| Role::Throw(self.arena.own(error.to_owned()).as_str());
        let failing = |error| Method::made(self, resolved.name(), resolved.descriptor(), access::PUBLIC, role(error));
        match self.vtable().rev().find(|method| selector.matches(method)) {
            Some(method) if method.is_public() => method,
            Some(_) => failing("java/lang/IllegalAccessError"),
            None => self.select_default(resolved).unwrap_or_else(|| failing("java/lang/IncompatibleClassChangeError")),
        }
    }

    /// The sole default method for `resolved`, an abstract one if there is none, and `None` if several conflict.
    pub(crate) fn select_default(&self, resolved: &'static Method) -> Option<&'static Method> {
        let candidates = self.maximally_specific(&resolved.selector());
        let mut concrete = candidates.iter().filter(|method| !method.is_abstract());
        match (concrete.next(), concrete.next()) {
            (Some(_), Some(_)) => None,
            (sole, _) => Some(sole.or(candidates.first()).copied().unwrap_or(resolved)),
        }
    }

    /// The instance methods of an interface that have an entry in its table, in the table's order.
    pub(crate) fn interface_methods(&self) -> impl Iterator<Item = &'static Method> + use<> {
        self.methods.iter().filter(|method| method.is_inheritable())
    }

    pub(super) fn fill_interface_tables(&self) {
        for interface in self.all_interfaces().filter(|_| !self.is_abstract()) {
            let selected: Vec<_> = interface.interface_methods().map(|m| self.select_for_interface(m).id()).collect();
            self.supertype_entry(interface)
                .methods
                .store(low::address(self.arena.place_all(selected.into_iter())), Release);
        }
    }

    /// Each method of a supertype from another loader than the method that this class selects for it, with the latter.
    /// The two loaders must agree on the types that they share (JVMS 5.4.2).
    pub(super) fn selections_across_loaders(&self) -> Vec<(&'static Method, &'static Method)> {
        let inherited = self.superclass.into_iter().flat_map(Class::vtable).zip(self.vtable());
        let foreign = self
            .all_interfaces()
            .filter(|_| !self.is_abstract())
            .filter(|interface| !interface.name.starts_with(b"java/"));
        let implemented = foreign.flat_map(Class::interface_methods).map(|method| (method, self.select(method)));
        inherited
            .chain(implemented)
            .filter(|(named, selected)| named.holder().loader != selected.holder().loader)
            .collect()
    }
}
