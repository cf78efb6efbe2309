//! Flat elements and fields: finding an array's layout, and moving a value's parts to and from its cells.

use vela_gc::layout::class;

use super::Builder;
use super::control::{Join, RARE};
use super::values::MOST_PARTS;
use crate::abi::{ClassId, RuntimeCall};
use crate::flat::{self, Cell, Layout, Tag};
use crate::ir::{Access, BinaryOp, Cond, Op, Resume, Type, UnaryOp, Value};
use crate::opt::values::stored_form;
use crate::runtime::{Feature, FieldInfo, Reason};

/// An element, which is in bounds, or a field.
#[derive(Clone, Copy)]
pub enum Storage<'f> {
    Element { array: Value, index: Value },
    Field { base: Value, field: &'f FieldInfo },
}

/// What is known of how an array holds its objects.
#[derive(Clone, Copy)]
pub enum Elements {
    Plain,
    Flat(&'static Layout),
    /// Flat, in some layout.
    Other,
}

impl FieldInfo {
    fn cell(&self, cell: Cell) -> FieldInfo {
        let class = self.class.filter(|_| self.layout.is_some_and(|layout| layout.value.is_none()));
        FieldInfo { offset: self.offset + cell.offset as i32, ty: cell.ty, class, layout: None, ..*self }
    }
}

impl Builder<'_> {
    /// The layout of an array of objects, if its type says, or if no array is flat.
    fn known_elements(&mut self, array: Value) -> Option<Elements> {
        let known = self.e.ref_type(array);
        let info = known.class.map(|class| self.runtime.class(class));
        if let Some(info) = info.filter(|info| known.exact || info.is_final) {
            return Some(info.elements.map_or(Elements::Plain, Elements::Flat));
        }
        let may_hold_values = |info: crate::runtime::ClassInfo| match info.element {
            Some((_, component)) => component.is_some_and(|component| self.runtime.class(component).may_be_value),
            None => info.may_be_value,
        };
        (!info.is_none_or(may_hold_values) || self.lacks(Feature::FlatArrays)).then_some(Elements::Plain)
    }

    /// For an intrinsic: goes on only if the object is not a flat array.
    pub(super) fn assume_plain(&mut self, array: Value) -> Option<()> {
        match self.known_elements(array) {
            Some(elements) => matches!(elements, Elements::Plain).then_some(()),
            None => {
                let (bit, zero) = (self.class_bit(array, class::FLAT), self.int(0));
                self.assume(Cond::Eq, bit, zero)
            }
        }
    }

    /// For `Unsafe`: goes on where the place is a plain reference, and `expected` is not a value.
    pub(super) fn require_reference(
        &mut self,
        [base, offset]: [Value; 2],
        expected: Option<Value>,
        otherwise: &mut Join,
    ) -> Option<()> {
        if self.lacks(Feature::ValueClasses) {
            return Some(());
        }
        let mut require_zero = |this: &mut Self, bit| {
            let zero = this.e.graph.constant(this.ty(bit), 0);
            this.require((Cond::Eq, bit, zero), Reason::Layout, otherwise)
        };
        let is_flat_field = self.e.with_constant(BinaryOp::And, offset, 1);
        require_zero(self, is_flat_field)?;
        if !matches!(self.known_elements(base), Some(Elements::Plain)) {
            let is_flat_array = self.class_bit(base, class::FLAT);
            require_zero(self, is_flat_array)?;
        }
        let Some(expected) = expected.filter(|&expected| self.may_be_value(expected)) else { return Some(()) };
        let is_value = self.class_bit(expected, class::VALUE);
        require_zero(self, is_value)
    }

    /// Builds `access` for each layout that an array, not null, may have here.
    pub(super) fn for_each_layout(
        &mut self,
        array: Value,
        access: impl Fn(&mut Self, Elements) -> Option<Value>,
    ) -> Option<Value> {
        if let Some(elements) = self.known_elements(array) {
            return access(self, elements);
        }
        let (profile, own) = (self.type_profile().unwrap_or_default(), self.class_of(array));
        let layout_of = |class: ClassId| self.runtime.class(class).elements;
        let seen: Vec<_> = profile.classes.iter().map(|&(class, _)| (class, layout_of(class))).collect();
        if let (&[(class, layout)], 0, true) = (&seen[..], profile.others, self.may_assume(Reason::Class)) {
            let class = self.e.graph.class(class);
            self.guard(Cond::Eq, own, class, Reason::Class)?;
            return access(self, layout.map_or(Elements::Plain, Elements::Flat));
        }
        let (mut join, zero) = (Join::default(), self.int(0));
        let mut build = |this: &mut Self, elements| {
            if let Some(value) = this.reachable().and_then(|()| access(this, elements)) {
                this.arrive(&mut join, value);
            }
        };
        for (class, layout) in seen.into_iter().filter_map(|(class, layout)| Some((class, layout?))) {
            let class = self.e.graph.class(class);
            let otherwise = self.fork(Cond::Eq, own, class, 0.4);
            build(self, Elements::Flat(layout));
            self.resume(otherwise);
        }
        if self.is_reachable() {
            let (bit, mut others) = (self.class_bit(array, class::FLAT), Join::default());
            self.require((Cond::Eq, bit, zero), Reason::Layout, &mut others);
            build(self, Elements::Plain);
            self.join(others);
            build(self, Elements::Other);
        }
        self.join(join)
    }

    /// Goes on where the test holds. It is a guard until it has failed, and then a branch to `otherwise`.
    pub(super) fn require(
        &mut self,
        (cond, a, b): (Cond, Value, Value),
        reason: Reason,
        otherwise: &mut Join,
    ) -> Option<()> {
        if self.may_assume(reason) {
            return self.guard(cond, a, b, reason);
        }
        let failed = self.fork(cond, a, b, 1.0 - RARE);
        let passed = self.suspend();
        self.resume(failed);
        self.arrive(otherwise, Value::NONE);
        self.resume(passed).then_some(())
    }

    /// The same for a test that fails on null, which the profile may have seen.
    fn require_present(&mut self, (a, b): (Value, Value), is_profiled: bool, absent: &mut Join) -> Option<()> {
        let is_null = self.e.graph.as_constant(a) == Some(0);
        let has_seen_null = is_profiled && self.type_profile().is_some_and(|profile| profile.saw_null);
        if !is_null && !has_seen_null && self.may_assume(Reason::Null) {
            return self.guard(Cond::Ne, a, b, Reason::Null);
        }
        let present = self.fork(Cond::Eq, a, b, 0.25);
        self.arrive(absent, Value::NONE);
        self.resume(present).then_some(())
    }

    /// Has the runtime load, or store `value`.
    pub(super) fn access_by_runtime(&mut self, storage: Storage, value: Option<Value>) -> Value {
        let (calls, mut args) = match storage {
            Storage::Element { array, index } => {
                ([RuntimeCall::LoadElement, RuntimeCall::StoreElement], vec![array, index])
            }
            Storage::Field { base, field } => (
                [RuntimeCall::LoadField, RuntimeCall::StoreField],
                vec![self.e.graph.long(field.name as i64), self.boxed(base)],
            ),
        };
        let Some(value) = value else { return self.call_node(Op::Runtime(calls[0]), Type::Ref, &args, Resume::During) };
        args.push(self.boxed(value));
        self.call_node(Op::Runtime(calls[1]), Type::Void, &args, Resume::During);
        Value::NONE
    }

    fn cell_access(&self, cell: Cell, layout: &Layout) -> Access {
        Access::cell(cell.ty, self.element_scale(cell.ty), cell.offset, layout.bytes)
    }

    fn load_cells(&mut self, storage: Storage, layout: &Layout) -> Vec<Value> {
        let load = |&cell: &Cell| match storage {
            Storage::Element { array, index } => {
                self.e.append(Op::Load(self.cell_access(cell, layout)), Type::of(cell.ty), &[array, index])
            }
            Storage::Field { base, field } => self.load_field(base, &field.cell(cell), false),
        };
        layout.cells.iter().map(load).collect()
    }

    fn store_cells(&mut self, storage: Storage, layout: &Layout, contents: &[Value]) {
        for (&cell, &content) in layout.cells.iter().zip(contents) {
            match storage {
                Storage::Element { array, index } => {
                    self.e.append(Op::Store(self.cell_access(cell, layout)), Type::Void, &[array, index, content]);
                }
                Storage::Field { base, field } => self.store_field(base, &field.cell(cell), content),
            }
        }
    }

    fn zeros(&mut self, layout: &Layout) -> Vec<Value> {
        layout.cells.iter().map(|cell| self.e.graph.constant(Type::of(cell.ty), 0)).collect()
    }

    /// Whether a first cell of zero needs the runtime, to look at the mark.
    fn needs_marks(&mut self, layout: &Layout) -> bool {
        layout.has_marks() && !self.lacks(Feature::Marks)
    }

    /// `a` for `b`, and any other reference as it is.
    fn exchanged(&mut self, reference: Value, a: Value, b: Value) -> Value {
        self.e.compute(Op::Select(Cond::Eq), Type::Ref, &[reference, b, a, reference])
    }

    fn decode(&mut self, layout: &Layout, mut cells: Vec<Value>) -> Vec<Value> {
        cells[0] = match layout.tag {
            Tag::Keyed => self.e.with_constant(BinaryOp::Xor, cells[0], flat::KEY as i64),
            Tag::StandIn => {
                let (null, stand_in) = (self.e.graph.null(), self.object(self.runtime.stand_in()));
                self.exchanged(cells[0], null, stand_in)
            }
            Tag::Restricted | Tag::Spare(_) => cells[0],
        };
        let part = |(part, cell, shift): (flat::Part, usize, u32)| {
            let (mut bits, ty) = (cells[cell], Type::of(part.ty));
            if part.ty == layout.cells[cell].ty {
                return bits;
            }
            bits = self.e.with_constant(BinaryOp::Ushr, bits, shift.into());
            if self.ty(bits).bits() > ty.bits() {
                bits = self.e.unary(UnaryOp::Convert, Type::I32, bits);
            }
            if ty.is_float() {
                self.e.unary(UnaryOp::Reinterpret, ty, bits)
            } else {
                stored_form(&mut self.e, part.ty, bits)
            }
        };
        layout.parts().map(part).collect()
    }

    fn encode(&mut self, layout: &Layout, parts: &[Value]) -> Vec<Value> {
        let mut cells = self.zeros(layout);
        for ((part, cell, shift), &content) in layout.parts().zip(parts) {
            if part.ty == layout.cells[cell].ty {
                cells[cell] = content;
                continue;
            }
            let mut bits = self.bits(content);
            if let Some(size @ ..2) = part.ty.size_shift() {
                bits = self.e.with_constant(BinaryOp::And, bits, (1 << (8 << size)) - 1);
            }
            bits = self.widened(bits, self.ty(cells[cell]));
            bits = self.e.with_constant(BinaryOp::Shl, bits, shift.into());
            cells[cell] = self.e.binary(BinaryOp::Or, cells[cell], bits);
        }
        cells[0] = match layout.tag {
            Tag::Keyed | Tag::Spare(_) => self.e.with_constant(BinaryOp::Xor, cells[0], layout.tag.key() as i64),
            Tag::StandIn => {
                let (null, stand_in) = (self.e.graph.null(), self.object(self.runtime.stand_in()));
                self.exchanged(cells[0], stand_in, null)
            }
            Tag::Restricted => cells[0],
        };
        cells
    }

    pub(super) fn load_flat(&mut self, storage: Storage, layout: &Layout) -> Option<Value> {
        if layout.places.len() > MOST_PARTS {
            return Some(self.access_by_runtime(storage, None));
        }
        let cells = self.load_cells(storage, layout);
        let Some(of) = layout.value else { return Some(cells[0]) };
        let (mut join, mut absent, zero) = (Join::default(), Join::default(), self.zeros(layout)[0]);
        let is_profiled = matches!(storage, Storage::Element { .. });
        if layout.tag == Tag::Restricted || self.require_present((cells[0], zero), is_profiled, &mut absent).is_some() {
            let parts = self.decode(layout, cells);
            let value = self.pack(of, &parts);
            self.boxed(value);
            self.arrive(&mut join, value);
        }
        if self.join(absent).is_some() {
            let value =
                if self.needs_marks(layout) { self.access_by_runtime(storage, None) } else { self.e.graph.null() };
            self.arrive(&mut join, value);
        }
        self.join(join)
    }

    pub(super) fn store_flat(&mut self, storage: Storage, layout: &Layout, value: Value) -> Option<Value> {
        if layout.places.len() > MOST_PARTS {
            return Some(self.access_by_runtime(storage, Some(value)));
        }
        let [mut join, mut absent, mut unusual] = Default::default();
        let (null, is_profiled) = (self.e.graph.null(), matches!(storage, Storage::Element { .. }));
        if self.require_present((value, null), is_profiled, &mut absent).is_some()
            && let Some(cells) = self.cells_to_store(storage, layout, value, &mut unusual)
        {
            self.store_cells(storage, layout, &cells);
            self.arrive(&mut join, Value::NONE);
        }
        if self.join(absent).is_some() {
            if layout.tag == Tag::Restricted || self.needs_marks(layout) {
                self.arrive(&mut unusual, Value::NONE);
            } else {
                let zeros = self.zeros(layout);
                self.store_cells(storage, layout, &zeros);
                self.arrive(&mut join, Value::NONE);
            }
        }
        if self.join(unusual).is_some() {
            self.access_by_runtime(storage, Some(value));
            self.arrive(&mut join, Value::NONE);
        }
        self.join(join)
    }

    /// The cells for an object that is not null. One of the wrong class, or that needs a mark, goes to `unusual`.
    fn cells_to_store(
        &mut self,
        storage: Storage,
        layout: &Layout,
        value: Value,
        unusual: &mut Join,
    ) -> Option<Vec<Value>> {
        if let Storage::Element { array, .. } = storage {
            let array_class = self.runtime.class(self.e.ref_type(array).class.expect("its layout is known"));
            let component = array_class.element.and_then(|(_, component)| component).expect("an array of objects");
            let test = (Cond::Subtype, self.class_of(value), self.e.graph.class(component));
            self.require(test, Reason::Cast, unusual)?;
        }
        let Some(of) = layout.value else { return Some(vec![self.boxed(value)]) };
        let parts = self.parts(value, of);
        let cells = self.encode(layout, &parts);
        if layout.has_marks() {
            let zero = self.e.graph.long(0);
            self.require((Cond::Ne, cells[0], zero), Reason::Layout, unusual)?;
        }
        Some(cells)
    }

    /// Stores the referent of a `java.lang.ref.Reference`, which the runtime refuses if it is a value.
    pub(super) fn store_referent(&mut self, base: Value, field: &FieldInfo, value: Value) -> Option<Value> {
        let (mut join, mut refused) = (Join::default(), Join::default());
        let test = (Cond::Eq, self.class_bit(value, class::VALUE), self.int(0));
        if self.require(test, Reason::Identity, &mut refused).is_some() {
            self.store_field(base, field, value);
            self.arrive(&mut join, Value::NONE);
        }
        if self.join(refused).is_some() {
            self.access_by_runtime(Storage::Field { base, field }, Some(value));
            self.arrive(&mut join, Value::NONE);
        }
        self.join(join)
    }
}
