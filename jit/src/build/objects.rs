//! Fields, array elements and allocation. A load from a constant object folds if its location can no longer change.

use vela_classfile::flow::field_kind;
use vela_classfile::{BasicType, Kind};

use super::Builder;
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

    fn field_access(&mut self, field: &FieldInfo) -> Access {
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
        if let Some(value) = self.fold_field(base, &field, is_static) {
            return Some(value);
        }
        let access = self.field_access(&field);
        let value = self.e.append(Op::Load(access), Type::of(field.ty), &[base]);
        self.declare(value, field.class);
        // Later loads of a final field are this one, so they keep what is learned of it.
        if field.is_trusted && !self.written_once.contains_key(&(base, field.offset)) {
            self.finals.insert((base, field.offset), self.e.block, value);
        }
        Some(value)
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
        let mut value = self.pop(field_kind(self.scope().flow.pool, index));
        let base = self.field_base(&field, is_static)?;
        if field.ty == BasicType::Boolean {
            value = stored_form(&mut self.e, field.ty, value);
        }
        let access = self.field_access(&field);
        self.e.append(Op::Store(access), Type::Void, &[base, value]);
        if field.is_final && !is_static {
            let (key, is_new) = ((base, field.offset), matches!(self.e.graph[base].op, Op::New { .. }));
            self.written_once.entry(key).and_modify(|once| *once = false).or_insert(is_new);
            let loaded = stored_form(&mut self.e, field.ty, value);
            self.finals.insert(key, self.e.block, loaded);
        }
        self.scope_mut().wrote_final |= field.is_final || field.is_stable && self.scope().info.name == b"<init>";
        Some(())
    }

    pub(super) fn load_element(&mut self, ty: BasicType) -> Option<Value> {
        let (index, array) = (self.pop(Kind::Int), self.pop(Kind::Reference));
        self.check_index(array, index)?;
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
            return Some(value);
        }
        let value = self.e.append(Op::Load(access), Type::of(ty), &[array, index]);
        Some(self.declare(value, element.and_then(|(_, class)| class)))
    }

    pub(super) fn store_element(&mut self, ty: BasicType) -> Option<()> {
        let mut value = self.pop(ty.kind().expect("no element is void"));
        let (index, array) = (self.pop(Kind::Int), self.pop(Kind::Reference));
        self.check_index(array, index)?;
        if ty == BasicType::Reference {
            self.check_store(array, value)?;
        } else if ty == BasicType::Byte && !self.e.range(value).within(0, 1) {
            // The same instruction stores booleans, which keep one bit.
            let booleans = self.e.graph.class(self.runtime.known_class(KnownClass::PrimitiveArray(BasicType::Boolean)));
            let test = [self.class_of(array), booleans, self.int(1), self.int(-1)];
            let mask = self.e.compute(Op::Select(Cond::Eq), Type::I32, &test);
            value = self.e.binary(BinaryOp::And, value, mask);
        }
        self.e.append(Op::Store(Access::element(ty, self.element_scale(ty))), Type::Void, &[array, index, value]);
        Some(())
    }

    pub(super) fn new_instance(&mut self, class: ClassId) -> Value {
        let object = match self.runtime.class(class).instance_bytes {
            Some(bytes) => self.append_with_state(Op::New { class, bytes }, Type::Ref, &[], Resume::Before),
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
        self.new_array_of(id, element, length)
    }

    /// `class` is the id of an array class, which need not be constant.
    pub(super) fn new_array_of(&mut self, class: Value, element: BasicType, length: Value) -> Value {
        let op = Op::NewArray { scale: self.element_scale(element) };
        let array = self.append_with_state(op, Type::Ref, &[class, length], Resume::Before);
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
