//! Fields, array elements and allocation. A load from a constant object folds if its location can no longer change.

use vela_classfile::flow::field_kind;
use vela_classfile::{BasicType, Kind};

use super::Builder;
use super::flat::{Elements, Storage};
use crate::abi::{ClassId, RootId, RuntimeCall};
use crate::ir::{Access, Alias, BinaryOp, Cond, Hooks, Op, Order, RefType, Resume, Type, Value};
use crate::opt::values::stored_form;
use crate::runtime::{ClassUse, Constant, FieldInfo, KnownClass};

fn is_default(constant: Constant) -> bool {
    matches!(constant, Constant::Null | Constant::Bits(0))
}

impl Builder<'_> {
    pub(super) fn object(&mut self, root: RootId) -> Value {
        self.e.graph.object(root, self.runtime.class_of(root))
    }

    pub(super) fn mirror(&mut self, class: ClassId) -> Value {
        self.object(self.runtime.mirror(class))
    }

    /// Notes the declared class of a new node.
    pub(super) fn declare(&mut self, value: Value, class: Option<ClassId>) -> Value {
        let exact = class.is_some_and(|class| self.runtime.class(class).is_final);
        self.e.graph[value].known = RefType { class, exact, non_null: false };
        value
    }

    /// The same for a value that stands for a load.
    fn found(&mut self, value: Value, class: Option<ClassId>) -> Value {
        let is_news = |_: &ClassId| self.e.ref_type(value).class.is_none() && !self.e.graph[value].op.is_constant();
        if let Some(class) = class.filter(is_news) {
            let exact = self.runtime.class(class).is_final;
            self.e.learn_type(value, RefType { class: Some(class), exact, non_null: false });
        }
        value
    }

    pub(super) fn field_access(&mut self, field: &FieldInfo) -> Access {
        let number = self.aliases.len();
        let new = || if field.is_trusted { Alias::final_field(number) } else { Alias::field(number) };
        let alias = *self.aliases.entry((field.holder, field.offset)).or_insert_with(new);
        let order = match field {
            FieldInfo { is_volatile: true, .. } => Order::Volatile,
            FieldInfo { is_referent: true, .. } => Order::Opaque,
            _ => Order::Plain,
        };
        let hooks = if field.is_referent { Hooks::Referent } else { Hooks::Ordinary };
        Access { hooks, ..Access::field(field.ty, alias, field.offset).ordered(order) }
    }

    /// Pops any receiver, and gives the object that holds the field.
    fn field_base(&mut self, field: &FieldInfo, is_static: bool) -> Option<Value> {
        if is_static {
            return Some(self.mirror(field.holder));
        }
        let object = self.pop(Kind::Reference);
        self.check_not_null(object).map(|()| object)
    }

    pub(super) fn get_field(&mut self, index: u16, is_static: bool) -> Option<Value> {
        let field = self.resolved(self.runtime.field_at(self.scope().info.id, index, is_static, false))?;
        let base = self.field_base(&field, is_static)?;
        match field.layout.filter(|layout| layout.value.is_some()) {
            Some(layout) => self.load_flat(Storage::Field { base, field: &field }, layout),
            None => Some(self.load_field(base, &field, is_static)),
        }
    }

    /// Loads a primitive or a plain reference.
    pub(super) fn load_field(&mut self, base: Value, field: &FieldInfo, is_static: bool) -> Value {
        if let Some(value) = self.fold_field(base, field, is_static) {
            return self.found(value, field.class);
        }
        let access = self.field_access(field);
        if let Some(value) = self.e.content(access, &[base]) {
            return self.found(value, field.class);
        }
        let value = self.e.append(Op::Load(access), Type::of(field.ty), &[base]);
        self.declare(value, field.class);
        // Later loads of a final field are this one, so they keep what is learned of it.
        if field.is_trusted && !self.written_once.contains_key(&(base, field.offset)) {
            self.finals.insert((base, field.offset), self.e.block, value);
        }
        value
    }

    fn fold_field(&mut self, base: Value, field: &FieldInfo, is_static: bool) -> Option<Value> {
        let Some(root) = self.e.graph.as_object(base) else {
            let key = (base, field.offset);
            let value = self.finals.get(&key, &self.e.dominators, self.e.block).next();
            return value.filter(|_| field.is_final && self.written_once.get(&key) != Some(&false));
        };
        if !is_static && !self.runtime.is_subtype(self.runtime.class_of(root), field.holder) {
            return None;
        }
        if field.is_call_site_target {
            let target = self.runtime.call_site_target(root)?.open(&mut self.assumptions);
            return Some(self.object(target));
        }
        let is_fixed = field.is_trusted || is_static && field.is_final;
        let constant = (is_fixed || field.is_stable).then(|| self.runtime.read(root, field.offset, field.ty))?;
        if !is_fixed && is_default(constant) {
            return None;
        }
        let value = self.constant(Type::of(field.ty), constant);
        if field.is_stable {
            self.stable_arrays.insert(value);
        }
        Some(value)
    }

    pub(super) fn put_field(&mut self, index: u16, is_static: bool) -> Option<()> {
        let field = self.resolved(self.runtime.field_at(self.scope().info.id, index, is_static, true))?;
        let value = self.pop(field_kind(self.scope().flow.pool, index));
        let base = self.field_base(&field, is_static)?;
        if let Some(layout) = field.layout {
            return self.store_flat(Storage::Field { base, field: &field }, layout, value).map(drop);
        }
        if field.is_referent && self.may_be_value(value) {
            return self.store_referent(base, &field, value).map(drop);
        }
        let value =
            if field.ty == BasicType::Boolean { stored_form(&mut self.e, field.ty, value) } else { self.boxed(value) };
        self.store_field(base, &field, value);
        Some(())
    }

    /// Stores a primitive or a plain reference.
    pub(super) fn store_field(&mut self, base: Value, field: &FieldInfo, value: Value) {
        let access = self.field_access(field);
        self.e.append(Op::Store(access), Type::Void, &[base, value]);
        if field.is_final && self.e.graph.as_object(base).is_none() {
            let (key, is_new) = ((base, field.offset), matches!(self.e.graph[base].op, Op::New { .. }));
            self.written_once.entry(key).and_modify(|once| *once = false).or_insert(is_new);
            let loaded = stored_form(&mut self.e, field.ty, value);
            self.finals.insert(key, self.e.block, loaded);
        }
        let scope = self.scope_mut();
        if field.is_final || field.is_stable && scope.info.name == b"<init>" {
            scope.wrote_final = true;
            scope.constructed.take_if(|own| *own != base);
        }
    }

    pub(super) fn load_element(&mut self, ty: BasicType) -> Option<Value> {
        let (index, array) = (self.pop(Kind::Int), self.pop(Kind::Reference));
        self.check_index(array, index)?;
        if ty != BasicType::Reference {
            return Some(self.load_plain_element(ty, array, index));
        }
        self.for_each_layout(array, |this, elements| match elements {
            Elements::Plain => Some(this.load_plain_element(ty, array, index)),
            Elements::Flat(layout) => this.load_flat(Storage::Element { array, index }, layout),
            Elements::Other => Some(this.access_by_runtime(Storage::Element { array, index }, None)),
        })
    }

    pub(super) fn load_plain_element(&mut self, ty: BasicType, array: Value, index: Value) -> Value {
        let access = Access::element(ty, self.element_scale(ty));
        let element = self.e.ref_type(array).class.and_then(|class| self.runtime.class(class).element);
        if let (Some(root), Some(index)) = (self.e.graph.as_object(array), self.e.graph.as_constant(index))
            && self.stable_arrays.contains(&array)
            && element.is_some_and(|(own, _)| own == ty)
            && let Ok(offset) = i32::try_from(i64::from(access.offset) + (index << access.scale))
            && let constant = self.runtime.read(root, offset, ty)
            && !is_default(constant)
        {
            let value = self.constant(Type::of(ty), constant);
            self.stable_arrays.insert(value);
            return value;
        }
        let class = element.and_then(|(_, class)| class);
        if let Some(value) = self.e.content(access, &[array, index]) {
            return self.found(value, class);
        }
        let value = self.e.append(Op::Load(access), Type::of(ty), &[array, index]);
        self.declare(value, class)
    }

    pub(super) fn store_element(&mut self, ty: BasicType) -> Option<()> {
        let mut value = self.pop(ty.kind().expect("no element is void"));
        let (index, array) = (self.pop(Kind::Int), self.pop(Kind::Reference));
        self.check_index(array, index)?;
        if ty == BasicType::Reference {
            return self.store_object(array, index, value).map(drop);
        }
        if ty == BasicType::Byte && !self.e.range(value).within(0, 1) {
            // The same instruction stores booleans, which keep one bit.
            let booleans = self.e.graph.class(self.runtime.known_class(KnownClass::PrimitiveArray(BasicType::Boolean)));
            let test = [self.class_of(array), booleans, self.int(1), self.int(-1)];
            let mask = self.e.compute(Op::Select(Cond::Eq), Type::I32, &test);
            value = self.e.binary(BinaryOp::And, value, mask);
        }
        self.e.append(Op::Store(Access::element(ty, self.element_scale(ty))), Type::Void, &[array, index, value]);
        Some(())
    }

    fn store_object(&mut self, array: Value, index: Value, value: Value) -> Option<Value> {
        self.for_each_layout(array, |this, elements| match elements {
            Elements::Plain => {
                this.check_store(array, value)?;
                let (ty, boxed) = (BasicType::Reference, this.boxed(value));
                this.e.append(
                    Op::Store(Access::element(ty, this.element_scale(ty))),
                    Type::Void,
                    &[array, index, boxed],
                );
                Some(Value::NONE)
            }
            Elements::Flat(layout) => this.store_flat(Storage::Element { array, index }, layout, value),
            Elements::Other => Some(this.access_by_runtime(Storage::Element { array, index }, Some(value))),
        })
    }

    pub(super) fn new_instance(&mut self, class: ClassId) -> Value {
        let object = match self.runtime.class(class).instance_bytes {
            Some(bytes) => self.allocate(Op::New { class, bytes }, &[]),
            None => {
                let id = self.e.graph.class(class);
                self.call_node(Op::Runtime(RuntimeCall::New), Type::Ref, &[id], Resume::During)
            }
        };
        self.e.graph[object].known = RefType::instance_of(class);
        object
    }

    pub(super) fn new_array(&mut self, class: ClassId, length: Value) -> Value {
        let (element, _) = self.runtime.class(class).element.expect("an array class has elements");
        let id = self.e.graph.class(class);
        if self.runtime.class(class).elements.is_none() {
            return self.new_array_of(id, element, length);
        }
        let array = self.call_node(Op::Runtime(RuntimeCall::NewArray), Type::Ref, &[id, length], Resume::During);
        self.e.graph[array].known = RefType::instance_of(class);
        array
    }

    /// `class` is the id of an array class, which need not be constant.
    pub(super) fn new_array_of(&mut self, class: Value, element: BasicType, length: Value) -> Value {
        let op = Op::NewArray { scale: self.element_scale(element) };
        let array = self.allocate(op, &[class, length]);
        if self.e.graph.as_constant(length).is_none() {
            self.let_escape(array);
        }
        self.e.graph[array].known = self.e.graph.as_class(class).map_or(RefType::NON_NULL, RefType::instance_of);
        let zero = self.int(0);
        self.e.learn(Cond::Ge, length, zero);
        array
    }

    pub(super) fn new_multi_array(&mut self, index: u16, dimensions: u8) -> Option<Value> {
        let class = self.named_class(index, ClassUse::Test)?;
        let mut args: Vec<Value> = (0..dimensions).map(|_| self.pop(Kind::Int)).collect();
        args.push(self.e.graph.class(class));
        args.reverse();
        let array = self.call_node(Op::NewMultiArray, Type::Ref, &args, Resume::During);
        self.e.graph[array].known = RefType::instance_of(class);
        Some(array)
    }
}
