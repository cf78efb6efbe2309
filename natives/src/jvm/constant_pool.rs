//! `jdk.internal.reflect.ConstantPool`, through which annotations are read. Its `constantPoolOop` is the class's mirror.

use vela_classfile::Constant;
use vela_vm::{Class, Handle, Mutator, Throws, library, throw};

use super::class::class_at;
use super::member::{member_field, reflect_field, reflect_method};
use crate::boundary::{Local, Unused};

const HOLDER: &str = "constantPoolOop";

fn holder(t: &Mutator, pool: Handle) -> &'static Class {
    Class::of_mirror(t, pool.reference(t, member_field(t, pool, HOLDER)).expect("a pool made by the VM"))
}

fn entry(t: &Mutator, pool: Handle, index: i32) -> Throws<(&'static Class, Constant<'static>)> {
    let holder = holder(t, pool);
    if !(1..holder.pool().count().into()).contains(&index) {
        throw!(t, IllegalArgumentException, "Constant pool index out of bounds");
    }
    Ok((holder, holder.pool().get(index as u16)))
}

/// The holder of the pool, and `$value`, if the entry matches `$pattern`.
macro_rules! expect {
    ($t:ident, $pool:ident, $index:ident, $pattern:pat => $value:expr) => {
        match entry($t, $pool, $index)? {
            (holder, $pattern) => (holder, $value),
            _ => throw!($t, IllegalArgumentException, "Wrong type at constant pool index"),
        }
    };
}

/// The class at `index`; unless `load`, only if its loader has it already.
fn class(t: &Mutator, holder: &'static Class, index: u16, load: bool) -> Throws<Option<&'static Class>> {
    if load { class_at(t, holder, index).map(Some) } else { Ok(holder.loader.loaded(holder.pool().class_name(index))) }
}

fn class_entry<'t>(t: &'t Mutator, pool: Handle, index: i32, load: bool) -> Throws<Option<Handle<'t>>> {
    let (holder, ()) = expect!(t, pool, index, Constant::Class(_) => ());
    Ok(class(t, holder, index as u16, load)?.map(Class::mirror))
}

fn method_entry<'t>(t: &'t Mutator, pool: Handle, index: i32, load: bool) -> Throws<Option<Handle<'t>>> {
    let (holder, ()) = expect!(t, pool, index, Constant::Method { .. } => ());
    let member = holder.pool().member(index as u16);
    let Some(class) = class(t, holder, member.class, load)? else { return Ok(None) };
    match class.declared_method(member.name, member.descriptor) {
        Some(method) => reflect_method(t, method).map(Some),
        None => throw!(t, RuntimeException, "Unable to look up method in target class"),
    }
}

fn field_entry<'t>(t: &'t Mutator, pool: Handle, index: i32, load: bool) -> Throws<Option<Handle<'t>>> {
    let (holder, ()) = expect!(t, pool, index, Constant::Field { .. } => ());
    let member = holder.pool().member(index as u16);
    let Some(class) = class(t, holder, member.class, load)? else { return Ok(None) };
    match class.find_field(member.name, member.descriptor) {
        Some(field) => reflect_field(t, field).map(Some),
        None => throw!(t, RuntimeException, "Unable to look up field in target class"),
    }
}

fn texts<'t, const N: usize>(t: &'t Mutator, texts: [&[u8]; N]) -> Throws<Handle<'t>> {
    t.new_array_from(library().string.class, texts, |t, text| t.new_string_utf8(text).map(Some))
}

/// The index among a function's arguments. Where the library declares the field, that is passed first.
fn index(t: &Mutator, pool: Handle, first: usize, second: i32) -> i32 {
    if pool.class(t).field_named(HOLDER).is_some_and(|field| field.is_injected) { first as i32 } else { second }
}

exports! {
    fn JVM_GetClassConstantPool(t, class: &'static Class) -> Local {
        if class.file().is_none() {
            return Ok(None);
        }
        let pool = t.new_instance(t.boot_class("jdk/internal/reflect/ConstantPool")?)?;
        pool.set_reference(t, member_field(t, pool, HOLDER), class.mirror());
        pool
    }

    fn JVM_ConstantPoolGetSize(t, pool: Handle) -> i32 {
        holder(t, pool).pool().count()
    }

    fn JVM_ConstantPoolGetTagAt(t, pool: Handle, a: Unused, b: i32) -> u8 {
        let index = index(t, pool, a, b);
        entry(t, pool, index)?.0.pool().tag(index as u16)
    }

    fn JVM_ConstantPoolGetClassAt(t, pool: Handle, a: Unused, b: i32) -> Local {
        let index = index(t, pool, a, b);
        class_entry(t, pool, index, true)?
    }

    fn JVM_ConstantPoolGetClassAtIfLoaded(t, pool: Handle, a: Unused, b: i32) -> Local {
        let index = index(t, pool, a, b);
        class_entry(t, pool, index, false)?
    }

    fn JVM_ConstantPoolGetMethodAt(t, pool: Handle, a: Unused, b: i32) -> Local {
        let index = index(t, pool, a, b);
        method_entry(t, pool, index, true)?
    }

    fn JVM_ConstantPoolGetMethodAtIfLoaded(t, pool: Handle, a: Unused, b: i32) -> Local {
        let index = index(t, pool, a, b);
        method_entry(t, pool, index, false)?
    }

    fn JVM_ConstantPoolGetFieldAt(t, pool: Handle, a: Unused, b: i32) -> Local {
        let index = index(t, pool, a, b);
        field_entry(t, pool, index, true)?
    }

    fn JVM_ConstantPoolGetFieldAtIfLoaded(t, pool: Handle, a: Unused, b: i32) -> Local {
        let index = index(t, pool, a, b);
        field_entry(t, pool, index, false)?
    }

    fn JVM_ConstantPoolGetMemberRefInfoAt(t, pool: Handle, a: Unused, b: i32) -> Local {
        let index = index(t, pool, a, b);
        let pool = expect!(t, pool, index, Constant::Field { .. } | Constant::Method { .. } => ()).0.pool();
        let member = pool.member(index as u16);
        texts(t, [pool.class_name(member.class), member.name, member.descriptor])?
    }

    fn JVM_ConstantPoolGetClassRefIndexAt(t, pool: Handle, a: Unused, b: i32) -> i32 {
        let index = index(t, pool, a, b);
        expect!(t, pool, index, Constant::Field { class, .. } | Constant::Method { class, .. } => class).1
    }

    fn JVM_ConstantPoolGetNameAndTypeRefIndexAt(t, pool: Handle, a: Unused, b: i32) -> i32 {
        let index = index(t, pool, a, b);
        use Constant::{Field, InvokeDynamic, Method};
        expect!(t, pool, index, Field { name_and_type, .. } | Method { name_and_type, .. }
            | InvokeDynamic { name_and_type, .. } => name_and_type).1
    }

    fn JVM_ConstantPoolGetNameAndTypeRefInfoAt(t, pool: Handle, a: Unused, b: i32) -> Local {
        let index = index(t, pool, a, b);
        let (name, descriptor) = expect!(t, pool, index, Constant::NameAndType { .. } => ()).0.pool().name_and_type(index as u16);
        texts(t, [name, descriptor])?
    }

    fn JVM_ConstantPoolGetIntAt(t, pool: Handle, a: Unused, b: i32) -> i32 {
        let index = index(t, pool, a, b);
        expect!(t, pool, index, Constant::Integer(value) => value).1
    }

    fn JVM_ConstantPoolGetLongAt(t, pool: Handle, a: Unused, b: i32) -> i64 {
        let index = index(t, pool, a, b);
        expect!(t, pool, index, Constant::Long(value) => value).1
    }

    fn JVM_ConstantPoolGetFloatAt(t, pool: Handle, a: Unused, b: i32) -> f32 {
        let index = index(t, pool, a, b);
        expect!(t, pool, index, Constant::Float(bits) => f32::from_bits(bits)).1
    }

    fn JVM_ConstantPoolGetDoubleAt(t, pool: Handle, a: Unused, b: i32) -> f64 {
        let index = index(t, pool, a, b);
        expect!(t, pool, index, Constant::Double(bits) => f64::from_bits(bits)).1
    }

    fn JVM_ConstantPoolGetStringAt(t, pool: Handle, a: Unused, b: i32) -> Local {
        let index = index(t, pool, a, b);
        let (holder, text) = expect!(t, pool, index, Constant::String(text) => text);
        t.interned(holder.pool().utf8(text))?
    }

    fn JVM_ConstantPoolGetUTF8At(t, pool: Handle, a: Unused, b: i32) -> Local {
        let index = index(t, pool, a, b);
        t.new_string_utf8(expect!(t, pool, index, Constant::Utf8(text) => text).1)?
    }
}
