//! `Method.invoke` and `Constructor.newInstance`, where the library does not use method handles for them.

use vela_classfile::BasicType::{self, Boolean, Byte, Char, Double, Float, Int, Long, Short};
use vela_vm::{Class, Handle, Method, Mutator, Throws, Value, throw};

use super::member::{member_field, method_of};
use crate::boundary::Local;

const MISMATCH: &str = "argument type mismatch";

/// A widening primitive conversion (JLS 5.1.2), or none.
pub fn widen<'t>(t: &Mutator, value: Value<'t>, from: BasicType, to: BasicType) -> Throws<Value<'t>> {
    Ok(match (from, to, value) {
        _ if from == to => value,
        (Boolean, ..) => throw!(t, IllegalArgumentException, "{MISMATCH}"),
        (Byte, Short, _) | (Byte | Short | Char, Int, _) => value,
        (_, Long, Value::Int(number)) => Value::Long(number.into()),
        (_, Float, Value::Int(_) | Value::Long(_)) => Value::Float(value.integer() as f32),
        (_, Double, Value::Int(_) | Value::Long(_)) => Value::Double(value.integer() as f64),
        (_, Double, Value::Float(number)) => Value::Double(number.into()),
        _ => throw!(t, IllegalArgumentException, "{MISMATCH}"),
    })
}

pub fn unbox_as<'t>(t: &'t Mutator, object: Option<Handle>, of: BasicType) -> Throws<Value<'t>> {
    let Some(object) = object else { throw!(t, IllegalArgumentException) };
    let Some((boxed, value)) = object.unbox(t) else { throw!(t, IllegalArgumentException, "{MISMATCH}") };
    widen(t, value, boxed, of)
}

/// Calls `method`, for the `Method` or `Constructor` object `executable`.
fn invoke<'t>(
    t: &'t Mutator,
    executable: Handle,
    method: &'static Method,
    receiver: Option<Handle<'t>>,
    arguments: Option<Handle>,
) -> Throws<Value<'t>> {
    let types = executable.reference(t, member_field(t, executable, "parameterTypes")).expect("parameter types");
    let (given, wanted) = (arguments.map_or(0, |arguments| arguments.length(t)), types.length(t));
    if given != wanted {
        throw!(t, IllegalArgumentException, "wrong number of arguments: {given} expected: {wanted}");
    }
    let mut values: Vec<_> = receiver.map(Value::from).into_iter().collect();
    for index in 0..wanted {
        let class = Class::of_mirror(t, types.element(t, index).expect("a parameter type"));
        let argument = arguments.map_or(Ok(None), |arguments| arguments.load_element(t, index))?;
        values.push(match argument {
            _ if class.is_primitive() => unbox_as(t, argument, class.basic_type())?,
            Some(object) if !object.is_instance_of(t, class) => throw!(t, IllegalArgumentException, "{MISMATCH}"),
            _ => argument.into(),
        });
    }
    t.call(method, &values).or_else(|thrown| {
        let (cause, wrapper) = (t.catch(thrown), t.boot_class("java/lang/reflect/InvocationTargetException")?);
        Err(t.throw(t.construct(wrapper, "(Ljava/lang/Throwable;)V", &[cause.into()])?))
    })
}

exports! {
    fn JVM_InvokeMethod(t, executable: Handle, receiver: Option<Handle>, arguments: Option<Handle>) -> Local {
        let declared = method_of(t, executable);
        declared.holder().initialize(t)?;
        let receiver = if declared.is_static() { None } else { Some(t.non_null(receiver)?) };
        let method = match receiver.map(|receiver| receiver.class(t)) {
            Some(class) if class.is_subtype_of(declared.holder()) => class.select(declared),
            Some(_) => throw!(t, IllegalArgumentException, "object is not an instance of declaring class"),
            None => declared,
        };
        invoke(t, executable, method, receiver, arguments)?.boxed(t, declared.result_type())?
    }

    fn JVM_NewInstanceFromConstructor(t, executable: Handle, arguments: Option<Handle>) -> Local {
        let constructor = method_of(t, executable);
        let object = t.new_instance(constructor.holder())?;
        invoke(t, executable, constructor, Some(object), arguments)?;
        object
    }
}
