//! What an instruction's constant pool entry resolved to, whether that is known now or only when the code runs.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use vela_classfile::{BasicType, Kind};

use super::stack::Value;
use super::{Template, Tier};
use crate::abi::{ClassHeader, ClassId, MethodHeader, MethodId, RuntimeCall, Site, ready};
use crate::masm::Width::{W32, W64};
use crate::masm::{Cond, Mem, Operand, Order, Reg, Size, Test};
use crate::snippets::{Wanted, field};

/// The structures that ids stand for.
pub trait Metadata {
    fn class(&self, class: ClassId) -> &ClassHeader;
    fn method(&self, method: MethodId) -> &MethodHeader;
}

#[derive(Clone, Copy)]
pub(super) enum SiteRef<'a> {
    /// Its ready bit was read with acquire order, so its fields may be read with none.
    Known(&'a Site, &'a dyn Metadata),
    At(Reg),
}

/// The 32-bit fields of a [`Site`].
#[derive(Clone, Copy)]
pub(super) enum Word {
    Offset,
    Target,
    Special,
    Root,
    /// The low half.
    Bits,
}

impl SiteRef<'_> {
    pub fn get(self, word: Word) -> Operand {
        match self {
            SiteRef::Known(site, _) => match word {
                Word::Offset => site.offset.load(Relaxed).into(),
                Word::Target => site.target.load(Relaxed).into(),
                Word::Special => site.special.load(Relaxed).into(),
                Word::Root => site.root.load(Relaxed).into(),
                Word::Bits => (site.bits.load(Relaxed) as u32).into(),
            },
            SiteRef::At(site) => {
                let offsets = [
                    offset_of!(Site, offset),
                    offset_of!(Site, target),
                    offset_of!(Site, special),
                    offset_of!(Site, root),
                    offset_of!(Site, bits),
                ];
                Mem::at(site, offsets[word as usize] as i32).into()
            }
        }
    }

    /// A class that is known if this site is, and else in a register.
    pub fn wanted(self, class: Operand) -> Wanted {
        match (self, class) {
            (SiteRef::Known(_, metadata), Operand::Imm(id)) => {
                let (id, header) = (ClassId(id as u32), metadata.class(ClassId(id as u32)));
                Wanted::Known { id, depth: header.depth, hash: header.hash }
            }
            (_, Operand::Reg(register)) => Wanted::Reg(register),
            _ => unreachable!("a class is a constant or in a register"),
        }
    }
}

impl<'a, T: Tier<'a>> Template<'a, T> {
    /// The instruction's site, resolved. This comes before the template takes any register.
    pub(super) fn site(&mut self, index: u16, ready: u8) -> SiteRef<'a> {
        T::known_site(self, index, ready).unwrap_or_else(|| {
            self.synchronize();
            self.spill_registers();
            let site = T::site_address(self, index);
            self.fast_or(RuntimeCall::Resolve, &[], Some(site), |t, slow| {
                let bits = t.m.registers().method;
                // Acquires the site's other fields from the thread that resolved it.
                t.m.load(Size::U8, Order::Ordered, bits, field!(site, Site, ready));
                t.m.branch(Test::no_bits(W32, bits, u32::from(ready)), slow);
            });
            SiteRef::At(site)
        })
    }

    /// A field of a site, as a constant or in a register.
    pub(super) fn site_word(&mut self, site: SiteRef, word: Word) -> Operand {
        match site.get(word) {
            constant @ Operand::Imm(_) => constant,
            field => self.in_register(W32, field).into(),
        }
    }

    /// The byte that holds a call's dispatch, or a field's flags.
    pub(super) fn site_dispatch(&mut self, site: SiteRef) -> Operand {
        match site {
            SiteRef::Known(site, _) => u32::from(site.dispatch.load(Relaxed)).into(),
            SiteRef::At(site) => {
                let dispatch = self.temp();
                self.m.load(Size::U8, Order::Plain, dispatch, field!(site, Site, dispatch));
                dispatch.into()
            }
        }
    }

    /// The object in the site's root.
    pub(super) fn site_object(&mut self, site: SiteRef) -> Reg {
        let (object, root) = match self.site_word(site, Word::Root) {
            Operand::Imm(root) => (self.temp(), Mem::absolute(root as u32)),
            root => (self.in_register(W32, root), Mem::at(self.in_register(W32, root), 0)),
        };
        self.m.mov64(object, root);
        object
    }

    pub(super) fn site_class(&mut self, site: SiteRef, word: Word) -> Wanted {
        site.wanted(self.site_word(site, word))
    }

    /// Emits `body` for when `value` compares so with `other`: under a branch, unless that is known now.
    pub(super) fn when(&mut self, value: Operand, cond: Cond, other: u32, body: impl FnOnce(&mut Self)) {
        debug_assert!(matches!(cond, Cond::Eq | Cond::Ne));
        if let Operand::Imm(value) = value {
            if (value as u32 == other) == (cond == Cond::Eq) {
                body(self);
            }
            return;
        }
        let skip = self.m.label();
        self.m.branch32(cond.negated(), value, other, skip);
        self.branch_off(body);
        self.m.bind(skip);
    }

    pub(super) fn constant(&mut self, index: u16) {
        let kind = T::constant_kind(self, index);
        match self.site(index, ready::CONSTANT) {
            SiteRef::Known(site, _) if kind == Kind::Reference => {
                self.push_operand(kind, Mem::absolute(site.bits.load(Relaxed) as u32).into());
            }
            SiteRef::Known(site, _) => self.push(kind, Value::Const(site.bits.load(Relaxed) as i64)),
            SiteRef::At(site) => {
                let value = self.in_register(W64, field!(site, Site, bits).into());
                self.m.load(Size::U8, Order::Plain, site, field!(site, Site, kind));
                self.when(site.into(), Cond::Eq, BasicType::Reference as u32, |t| t.m.mov64(value, Mem::at(value, 0)));
                self.push(kind, Value::Reg(value));
            }
        }
    }
}
