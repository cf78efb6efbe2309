//! The templates for fields, arrays, allocation, type tests and monitors.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use vela_classfile::{BasicType, Kind};
use vela_gc::layout::{CLASS_OFFSET, ELEMENTS_OFFSET, LENGTH_OFFSET, class};

use super::site::{SiteRef, Word};
use super::stack::Value;
use super::{Template, Tier};
use crate::abi::{ClassHeader, ClassId, RuntimeCall, Site, field_flags, ready};
use crate::masm::Width::{W32, W64};
use crate::masm::{Binary, Cond, Label, Mem, Operand, Order, Reg, Test};
use crate::snippets::{self, Wanted, field};

fn kind(ty: BasicType) -> Kind {
    ty.kind().expect("no value is void")
}

impl<'a, T: Tier<'a>> Template<'a, T> {
    fn shift(&self, element: BasicType) -> u8 {
        snippets::size_of(element, self.environment.barriers.encoding).log2()
    }

    fn field(&mut self, site: SiteRef, is_static: bool) -> Mem {
        let object = if is_static { self.site_object(site) } else { self.pop_object() };
        match self.site_word(site, Word::Offset) {
            Operand::Imm(offset) => Mem::at(object, offset as i32),
            offset => Mem::indexed(object, self.in_register(W32, offset), 0, 0),
        }
    }

    fn push_loaded(&mut self, ty: BasicType, order: Order, from: Mem) {
        let value = self.push_temp(kind(ty));
        snippets::load_value(&mut *self.m, &self.environment.barriers, ty, order, value, from);
    }

    /// Pops a value to be stored, as a constant or in a register.
    fn pop_stored(&mut self, ty: BasicType) -> Operand {
        match self.pop(kind(ty)) {
            Operand::Imm(bits) if ty == BasicType::Boolean => Operand::Imm(bits & 1),
            value if ty == BasicType::Boolean => {
                let bit = self.temp();
                self.m.mov32(bit, value);
                snippets::narrow(&mut *self.m, ty, bit, bit);
                bit.into()
            }
            constant @ Operand::Imm(_) => constant,
            value => self.in_register(W64, value).into(),
        }
    }

    fn store(&mut self, ty: BasicType, order: Order, to: Mem, value: Operand) {
        let barriers = &self.environment.barriers;
        if ty == BasicType::Reference {
            let temp = self.temp();
            snippets::store_reference(&mut *self.m, barriers, order, to, value, temp);
        } else {
            self.m.store(snippets::size_of(ty, barriers.encoding), order, to, value);
        }
    }

    /// The test for a field with one of the given flags and the operand that names it to the runtime, unless the
    /// field is known to have none.
    fn special_field(&mut self, site: SiteRef, flags: u8) -> Option<(Option<Test>, Operand)> {
        match site {
            SiteRef::Known(site, _) => {
                (site.dispatch.load(Relaxed) & flags != 0).then(|| (None, (site.bits.load(Relaxed) as i64).into()))
            }
            SiteRef::At(site) => {
                const DISPATCH: usize = offset_of!(Site, dispatch);
                let word = Mem::at(site, (DISPATCH / 4 * 4) as i32);
                let test = Test::any_bits(W32, word, u32::from(flags) << (8 * (DISPATCH % 4)));
                Some((Some(test), field!(site, Site, bits).into()))
            }
        }
    }

    fn branch_or_jump(&mut self, test: Option<Test>, label: Label) {
        match test {
            Some(test) => self.m.branch(test, label),
            None => self.m.jump(label),
        }
    }

    pub(super) fn get_field(&mut self, index: u16, is_static: bool) {
        let site = self.site(index, if is_static { ready::GET_STATIC } else { ready::GET });
        // A volatile load costs less than finding out whether one is needed.
        let plain = matches!(site, SiteRef::Known(site, _) if site.dispatch.load(Relaxed) & field_flags::VOLATILE == 0);
        let special = self.special_field(site, field_flags::RUNTIME_LOADS).filter(|_| !is_static);
        let unsaved = special.map(|_| self.stack.unsaved()).unwrap_or_default();
        let (field, order) = (self.field(site, is_static), if plain { Order::Plain } else { Order::Volatile });
        T::with_field_type(self, site, index, &|t, ty| {
            let Some((test, name)) = special.filter(|_| ty == BasicType::Reference) else {
                return t.push_loaded(ty, order, field);
            };
            let (holder, value) = (field.base.expect("a field has a holder"), t.push_temp(Kind::Reference));
            t.fast_or_detour(
                unsaved.clone(),
                (RuntimeCall::LoadField, &[name, holder.into()]),
                Some(value),
                |t, slow| {
                    t.branch_or_jump(test, slow);
                    snippets::load_value(&mut *t.m, &t.environment.barriers, ty, order, value, field);
                },
            );
        });
    }

    pub(super) fn put_field(&mut self, index: u16, is_static: bool) {
        let site = self.site(index, if is_static { ready::PUT_STATIC } else { ready::PUT });
        T::with_field_type(self, site, index, &|t, ty| {
            let special = t.special_field(site, field_flags::RUNTIME_STORES).filter(|_| ty == BasicType::Reference);
            let unsaved = special.map(|_| t.stack.unsaved()).unwrap_or_default();
            let (value, field) = (t.pop_stored(ty), t.field(site, is_static));
            let store = |t: &mut Self| {
                let volatile = t.site_dispatch(site);
                t.when(volatile, Cond::Eq, 0, |t| t.store(ty, Order::Plain, field, value));
                t.when(volatile, Cond::Ne, 0, |t| t.store(ty, Order::Volatile, field, value));
            };
            let Some((test, name)) = special else { return store(t) };
            let arguments = [name, field.base.expect("a field has a holder").into(), value];
            t.fast_or_detour(unsaved, (RuntimeCall::StoreField, &arguments), None, |t, slow| {
                t.branch_or_jump(test, slow);
                store(t);
            });
        });
    }

    /// Pops an index and an array, checks them, and gives the array and the element.
    fn element(&mut self, ty: BasicType) -> (Reg, Mem) {
        let (unchecked, array, index) = (self.pop(Kind::Int), self.pop_object(), self.temp());
        let length = Mem::at(array, LENGTH_OFFSET);
        let outside = self.throw(RuntimeCall::ThrowArrayIndex, &[index.into(), length.into()]);
        self.m.mov32(index, unchecked);
        self.m.branch32(Cond::AboveEq, index, length, outside);
        (array, Mem::indexed(array, index, self.shift(ty), ELEMENTS_OFFSET))
    }

    pub(super) fn array_load(&mut self, ty: BasicType) {
        if ty != BasicType::Reference {
            let (_, element) = self.element(ty);
            return self.push_loaded(ty, Order::Plain, element);
        }
        let unsaved = self.stack.unsaved();
        let ((array, element), value) = (self.element(ty), self.push_temp(Kind::Reference));
        let arguments = [array.into(), element.index.expect("an element has an index").into()];
        self.fast_or_detour(unsaved, (RuntimeCall::LoadElement, &arguments), Some(value), |t, flat| {
            t.m.branch(snippets::has_class_bit(array, class::FLAT), flat);
            snippets::load_value(&mut *t.m, &t.environment.barriers, ty, Order::Plain, value, element);
        });
    }

    pub(super) fn array_store(&mut self, ty: BasicType) {
        if ty == BasicType::Reference {
            return self.reference_store();
        }
        let (mut value, (array, element)) = (self.pop_stored(ty), self.element(ty));
        if ty == BasicType::Byte && !matches!(value, Operand::Imm(0 | 1)) {
            let (stored, booleans) = (self.temp(), self.environment.primitive_array(BasicType::Boolean));
            self.m.mov32(stored, value);
            self.when(Mem::at(array, CLASS_OFFSET).into(), Cond::Eq, booleans.0, |t| {
                snippets::narrow(&mut *t.m, BasicType::Boolean, stored, stored);
            });
            value = stored.into();
        }
        self.store(ty, Order::Plain, element, value);
    }

    fn reference_store(&mut self) {
        self.spill_registers();
        let (ty, unsaved) = (BasicType::Reference, self.stack.unsaved());
        let (value, (array, element)) = (self.pop_stored(ty), self.element(ty));
        let arguments = [array.into(), element.index.expect("an element has an index").into(), value];
        self.fast_or_detour(unsaved, (RuntimeCall::StoreElement, &arguments), None, |t, flat| {
            t.m.branch(snippets::has_class_bit(array, class::FLAT), flat);
            if let Operand::Reg(value) = value {
                let (class, wanted, temp, fits) = (t.temp(), t.temp(), t.temp(), t.m.label());
                let unfit = t.throw(RuntimeCall::ThrowArrayStore, &[class.into()]);
                T::record_type(t, array.into());
                let m = &mut *t.m;
                m.branch(Test::zero(W64, value), fits);
                snippets::load_class(m, class, value);
                snippets::load_class(m, wanted, array);
                m.mov32(wanted, field!(wanted, ClassHeader, element));
                snippets::check_subtype(m, class, Wanted::Reg(wanted), temp, unfit);
                m.bind(fits);
            }
            t.store(ty, Order::Plain, element, value);
        });
    }

    pub(super) fn array_length(&mut self) {
        let array = self.pop_object();
        self.push_loaded(BasicType::Int, Order::Plain, Mem::at(array, LENGTH_OFFSET));
    }

    pub(super) fn new_instance(&mut self, index: u16) {
        self.synchronize();
        let site = self.site(index, ready::NEW);
        let (class, object, temp) = (self.site_word(site, Word::Target), self.temp(), self.temp());
        let bytes = match (site, class) {
            (SiteRef::Known(_, metadata), Operand::Imm(id)) => {
                metadata.class(ClassId(id as u32)).allocation_bytes.load(Relaxed).into()
            }
            _ => {
                let class = self.in_register(W32, class);
                self.m.mov32(temp, field!(class, ClassHeader, allocation_bytes));
                temp.into()
            }
        };
        self.fast_or(RuntimeCall::New, &[class], Some(object), |t, slow| {
            snippets::allocate(&mut *t.m, object, class, bytes, temp, slow);
        });
        snippets::publish(&mut *self.m);
        self.push(Kind::Reference, Value::Reg(object));
    }

    pub(super) fn new_array(&mut self, class: Operand, element: BasicType) {
        self.synchronize();
        let (length, array, temp, shift) = (self.pop(Kind::Int), self.temp(), self.temp(), self.shift(element));
        self.fast_or(RuntimeCall::NewArray, &[class, length], Some(array), |t, slow| {
            match class {
                Operand::Imm(id) if id as u32 & class::FLAT != 0 => return t.m.jump(slow),
                Operand::Imm(_) => {}
                _ => t.m.branch(Test::any_bits(W32, class, class::FLAT), slow),
            }
            snippets::allocate_array(&mut *t.m, array, class, length, shift, temp, slow);
        });
        snippets::publish(&mut *self.m);
        self.push(Kind::Reference, Value::Reg(array));
    }

    pub(super) fn new_reference_array(&mut self, index: u16) {
        let site = self.site(index, ready::ARRAY);
        let class = self.site_word(site, Word::Special);
        self.new_array(class, BasicType::Reference);
    }

    pub(super) fn new_multi_array(&mut self, index: u16, dimensions: u8) {
        self.synchronize();
        let site = self.site(index, ready::CLASS);
        let (class, count) = (self.site_word(site, Word::Target), T::immediate(self, dimensions.into()));
        let (free, first) = (self.stack.slot(self.stack.depth()), self.temp());
        self.m.mov32(first, count);
        self.m.lea(W64, first, Mem { index: Some(first), scale: 3, ..free });
        self.runtime(RuntimeCall::NewMultiArray, &[class, count, first.into()], self.bci);
        self.spill_registers();
        let array = self.temp();
        self.m.mov64(array, self.m.registers().result);
        match (T::immediate(self, dimensions.into()), free.base) {
            (Operand::Reg(count), Some(top)) => self.m.shifted(Binary::Add, W64, top, top, count, 3),
            _ => self.stack.drop(dimensions.into()),
        }
        self.push(Kind::Reference, Value::Reg(array));
    }

    /// Tests the top of the stack. Null goes to `null` without resolving the class. `failed` is given both classes.
    fn type_test(&mut self, index: u16, null: Label, failed: impl FnOnce(&mut Self, [Operand; 2]) -> Label) {
        if T::known_site(self, index, ready::CLASS).is_none() {
            self.synchronize();
        }
        let object = self.peek(Kind::Reference);
        T::record_type(self, object);
        self.m.branch(Test::zero(W64, object), null);
        let site = self.site(index, ready::CLASS);
        let (wanted, class, temp) = (self.site_class(site, Word::Target), self.temp(), self.temp());
        let failed = failed(self, [class.into(), wanted.operand()]);
        self.m.mov64(class, object);
        snippets::load_class(&mut *self.m, class, class);
        snippets::check_subtype(&mut *self.m, class, wanted, temp, failed);
    }

    pub(super) fn check_cast(&mut self, index: u16) {
        let done = self.m.label();
        self.type_test(index, done, |t, classes| t.throw(RuntimeCall::ThrowClassCast, &classes));
        self.m.bind(done);
    }

    pub(super) fn instance_of(&mut self, index: u16) {
        let (no, done) = (self.m.label(), self.m.label());
        self.type_test(index, no, |_, _| no);
        self.stack.drop(1);
        let result = self.push_temp(Kind::Int);
        self.m.mov32(result, 1);
        self.m.jump(done);
        self.m.bind(no);
        self.m.mov32(result, 0);
        self.m.bind(done);
    }

    /// Enters or leaves the monitor of `object`, with `call` as the slow path.
    pub(super) fn change_monitor(&mut self, call: RuntimeCall, object: Reg) {
        let temps = [self.temp(), self.temp()];
        self.fast_or(call, &[object.into()], None, |t, slow| match call {
            RuntimeCall::Lock | RuntimeCall::LockMethod => snippets::lock(&mut *t.m, object, temps, slow),
            _ => snippets::unlock(&mut *t.m, object, temps, slow),
        });
    }

    pub(super) fn monitor(&mut self, call: RuntimeCall) {
        self.synchronize();
        let object = self.pop_object();
        if call == RuntimeCall::Lock {
            let value = self.throw(RuntimeCall::ThrowLockedValue, &[Mem::at(object, CLASS_OFFSET).into()]);
            self.m.branch(snippets::has_class_bit(object, class::VALUE), value);
        }
        self.change_monitor(call, object);
    }
}
