//! `-Xcheck:jni`: a second table of functions, each of which looks at its arguments and then goes on to the real one.

use std::sync::LazyLock;

use vela_classfile::BasicType;
use vela_vm::object::exception::summary;
use vela_vm::{Class, Field, Handle, Method, Mutator, Root, Thread, fault, library};

use crate::boundary::{Function, local};

/// The functions in the order of the specification, each with a letter for its parameters after the `JNIEnv`.
///
/// `*` in a name stands for each primitive type; `&` for `Object` and those; `#` for those and `Void`, each in the three
/// forms of a call. `!` marks a function that may be called while an exception is pending.
///
/// `o` an object, `O` that or null, `c` a class, `s` a string, `t` a throwable, `a` an array, `r` one of references,
/// `p` one of primitives, `e` one of the name's type, `m` an instance method, `M` a static one, `f` an instance field,
/// `F` a static one, `l` `g` `w` a local, global or weak reference, `-` anything.
const FUNCTIONS: &str = "- - - - GetVersion DefineClass:-O FindClass FromReflectedMethod:o FromReflectedField:o \
    ToReflectedMethod:c GetSuperclass:c IsAssignableFrom:cc ToReflectedField:c Throw:t ThrowNew:c !ExceptionOccurred \
    !ExceptionDescribe !ExceptionClear !FatalError !PushLocalFrame !PopLocalFrame:O NewGlobalRef:O !DeleteGlobalRef:g \
    !DeleteLocalRef:l !IsSameObject:OO NewLocalRef:O EnsureLocalCapacity AllocObject:c NewObject:cm NewObjectV:cm \
    NewObjectA:cm GetObjectClass:o IsInstanceOf:Oc GetMethodID:c Call#Method:om CallNonvirtual#Method:ocm GetFieldID:c \
    Get&Field:of Set&Field:of GetStaticMethodID:c CallStatic#Method:cM GetStaticFieldID:c GetStatic&Field:cF \
    SetStatic&Field:cF NewString GetStringLength:s GetStringChars:s !ReleaseStringChars:s NewStringUTF \
    GetStringUTFLength:s GetStringUTFChars:s !ReleaseStringUTFChars:s GetArrayLength:a NewObjectArray:-cO \
    GetObjectArrayElement:r SetObjectArrayElement:r-O New*Array Get*ArrayElements:e !Release*ArrayElements:e \
    Get*ArrayRegion:e Set*ArrayRegion:e RegisterNatives:c UnregisterNatives:c MonitorEnter:o !MonitorExit:o GetJavaVM \
    GetStringRegion:s GetStringUTFRegion:s GetPrimitiveArrayCritical:p !ReleasePrimitiveArrayCritical:p \
    GetStringCritical:s !ReleaseStringCritical:s NewWeakGlobalRef:O !DeleteWeakGlobalRef:w !ExceptionCheck \
    NewDirectByteBuffer GetDirectBufferAddress:O GetDirectBufferCapacity:O GetObjectRefType GetModule:c IsVirtualThread:O \
    GetStringUTFLengthAsLong:s";
const COUNT: usize = 236;
const TRAMPOLINE_BYTES: usize = 16;

struct Rule {
    name: String,
    parameters: &'static str,
    allows_exception: bool,
    /// The type in the name.
    of: Option<BasicType>,
    function: Function,
}

fn type_name(of: BasicType) -> String {
    if of == BasicType::Reference { "Object".into() } else { format!("{of:?}") }
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    use BasicType::*;
    const TYPES: [BasicType; 10] = [Reference, Boolean, Byte, Char, Short, Int, Long, Float, Double, Void];
    let (mut functions, mut rules) = (super::table().into_iter(), Vec::new());
    for entry in FUNCTIONS.split_whitespace() {
        let (name, parameters) = entry.trim_start_matches('!').split_once(':').unwrap_or((entry, ""));
        let (types, forms): (&[_], &[_]) = match name.chars().find(|letter| "*&#".contains(*letter)) {
            Some('*') => (&TYPES[1..9], &[""]),
            Some('&') => (&TYPES[..9], &[""]),
            Some(_) => (&TYPES, &["", "V", "A"]),
            None => (&[], &[""]),
        };
        for of in types.iter().copied().map(Some).chain(types.is_empty().then_some(None)) {
            let name = name.trim_start_matches('!').replace(['*', '&', '#'], &of.map(type_name).unwrap_or_default());
            for (form, function) in forms.iter().zip(&mut functions) {
                let (name, allows_exception) = (format!("{name}{form}"), entry.starts_with('!'));
                rules.push(Rule { name, parameters, allows_exception, of, function });
            }
        }
    }
    rules
});

pub(super) fn table() -> Vec<Function> {
    let first = trampolines as *const u8;
    (0..COUNT).map(|index| Function(first.wrapping_add(index * TRAMPOLINE_BYTES).cast())).collect()
}

/// For each function: calls [`check`] with its index and its integer registers, and jumps to where that says.
#[unsafe(naked)]
unsafe extern "C" fn trampolines() {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        ".set vela_index, 0; .rept {count}",
        "3: mov r11d, vela_index; .byte 0xe9; .long 2f - . - 4; .fill 5, 1, 0xcc; .set vela_index, vela_index + 1",
        ".endr",
        "2: push rax; push r9; push r8; push rcx; push rdx; push rsi; push rdi; mov rsi, rsp; sub rsp, 64",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movq [rsp + 8 * \\n], xmm\\n; .endr",
        "mov edi, r11d; call {check}; mov r11, rax",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movq xmm\\n, [rsp + 8 * \\n]; .endr",
        "add rsp, 64; pop rdi; pop rsi; pop rdx; pop rcx; pop r8; pop r9; pop rax; jmp r11",
        count = const COUNT,
        check = sym check,
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        ".set vela_index, 0; .rept {count}",
        "mov x16, vela_index; b 2f; nop; nop; .set vela_index, vela_index + 1",
        ".endr",
        "2: stp x29, x30, [sp, -144]!; mov x29, sp",
        "stp x0, x1, [sp, 16]; stp x2, x3, [sp, 32]; stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]",
        "stp d0, d1, [sp, 80]; stp d2, d3, [sp, 96]; stp d4, d5, [sp, 112]; stp d6, d7, [sp, 128]",
        "mov x0, x16; add x1, sp, 16; bl {check}; mov x16, x0",
        "ldp x0, x1, [sp, 16]; ldp x2, x3, [sp, 32]; ldp x4, x5, [sp, 48]; ldp x6, x7, [sp, 64]",
        "ldp d0, d1, [sp, 80]; ldp d2, d3, [sp, 96]; ldp d4, d5, [sp, 112]; ldp d6, d7, [sp, 128]",
        "ldp x29, x30, [sp], 144; br x16",
        count = const COUNT,
        check = sym check,
    );
}

fn report(severity: &str, call: &str, misuse: &str) {
    eprintln!("vela: JNI {severity} in {call}: {misuse}");
    fault::print_own_java_frames();
}

fn fail(call: &str, misuse: &str) -> ! {
    report("error", call, misuse);
    std::process::abort()
}

extern "C" fn check(index: u32, &[env, ref arguments @ ..]: &[usize; 6]) -> Function {
    let rule = &RULES[index as usize];
    let Some(thread) = Thread::current().filter(|thread| thread.env() == env) else {
        fail(&rule.name, "the JNIEnv belongs to another thread")
    };
    thread.enter(|t| {
        t.scope(|t| {
            if let Err(misuse) = rule.check(t, arguments) {
                fail(&rule.name, &misuse);
            }
            if let Some(pending) = t.pending_exception().filter(|_| !rule.allows_exception) {
                report("warning", &rule.name, &format!("an exception is pending: {}", summary(t, pending)));
            }
        })
    });
    rule.function
}

/// Checks a reference among the arguments that a Java method is called with.
pub(super) fn passed_on(t: &Mutator, method: &Method, reference: usize) {
    if let Err(misuse) = live(t, reference) {
        fail(&format!("a call of {method}"), &format!("an argument {misuse}"));
    }
}

/// The object of a reference that may still be used.
fn live(t: &Mutator, reference: usize) -> Result<Option<Handle<'_>>, &'static str> {
    const STALE: &str =
        "is a stale local reference: its native method has returned, it was deleted, or another thread made it";
    let root = Root::from_address(reference).filter(|_| !t.is_local_reference(reference));
    if reference != 0 && root.is_none() && !t.is_local_reference(reference) {
        return Err(STALE);
    }
    // SAFETY: it is null or the address of a root slot.
    match (unsafe { local(t, reference) }, root) {
        (None, Some(root)) if !root.is_weak() => Err("is a global reference that was deleted"),
        (None, None) if reference != 0 => Err(STALE),
        // A static native method gets its class's own root.
        (Some(object), Some(root)) if mirrored(t, object).is_some_and(|class| class.mirror_root() == root) => {
            Err(STALE)
        }
        (object, _) => Ok(object),
    }
}

fn mirrored(t: &Mutator, object: Handle) -> Option<&'static Class> {
    (object.class(t) == library().class.class).then(|| Class::of_mirror(t, object))
}

impl Rule {
    fn check(&self, t: &Mutator, arguments: &[usize]) -> Result<(), String> {
        let mut subject = None;
        for ((letter, &raw), number) in self.parameters.bytes().zip(arguments).zip(2..) {
            let outcome = match letter {
                b'-' => Ok(()),
                b'm' | b'M' | b'f' | b'F' => {
                    self.check_member(letter, raw, subject.expect("an object or class is first"))
                }
                _ => self.check_reference(t, letter, raw).map(|class| subject = subject.or(class)),
            };
            outcome.map_err(|misuse| format!("argument {number} {misuse}"))?;
        }
        let stores_object = self.name.starts_with("Set") && self.name.ends_with("ObjectField");
        live(t, if stores_object { arguments[2] } else { 0 }).map(drop).map_err(|misuse| format!("argument 4 {misuse}"))
    }

    /// Gives the class whose members may follow.
    fn check_reference(&self, t: &Mutator, letter: u8, raw: usize) -> Result<Option<&'static Class>, String> {
        let (object, is_local) = (live(t, raw)?, t.is_local_reference(raw));
        let is_weak = Root::from_address(raw).is_some_and(Root::is_weak);
        let require = |holds: bool, misuse: &str| if holds { Ok(None) } else { Err(misuse.into()) };
        let object = match (letter, object) {
            (b'l', _) => return require(raw == 0 || is_local, "is not a local reference"),
            (b'g', _) => return require(!is_local && !is_weak, "is not a global reference"),
            (b'w', _) => return require(raw == 0 || is_weak, "is not a weak reference"),
            (_, None) => return require(letter == b'O', "is null"),
            (_, Some(object)) => object,
        };
        let class = object.class(t);
        let element = class.component().map(Class::basic_type);
        let (fits, wanted) = match letter {
            b'c' => (mirrored(t, object).is_some(), "a class".into()),
            b's' => (class == library().string.class, "a string".into()),
            b't' => (class.is_subtype_of(library().throwable.class), "a throwable".into()),
            b'a' => (element.is_some(), "an array".into()),
            b'r' => (element == Some(BasicType::Reference), "an array of objects".into()),
            b'p' => (element.is_some_and(|of| of != BasicType::Reference), "an array of primitives".into()),
            b'e' => (
                element == self.of,
                format!("an array of {}", self.of.map(type_name).unwrap_or_default().to_lowercase()),
            ),
            _ => (true, String::new()),
        };
        require(fits, &format!("has the wrong type: it is a {class}, not {wanted}"))?;
        Ok(if letter == b'c' { mirrored(t, object) } else { Some(class) })
    }

    fn check_member(&self, letter: u8, raw: usize, class: &'static Class) -> Result<(), String> {
        // SAFETY: an id that is not null is the address of such a member.
        let (name, holder, is_static, ty) =
            match unsafe { ((raw as *const Method).as_ref(), (raw as *const Field).as_ref()) } {
                (Some(method), _) if letter.eq_ignore_ascii_case(&b'm') => {
                    (method.name(), method.holder(), method.is_static(), method.result_type())
                }
                (_, Some(field)) => (field.name, field.holder(), field.is_static(), field.basic_type()),
                _ => return Err("is a null id".into()),
            };
        // A call may drop the result, as the JDK's own libraries do.
        let wrong_type = self.of.filter(|&of| of != ty && of != BasicType::Void);
        let misuse = match wrong_type {
            _ if is_static != letter.is_ascii_uppercase() => {
                format!("is {}static", if is_static { "" } else { "not " })
            }
            _ if !class.is_subtype_of(holder) => format!("is not a member of {class}"),
            Some(of) => format!("has the wrong type: {}, not {}", type_name(ty), type_name(of)),
            None => return Ok(()),
        };
        Err(format!("names {holder}.{name}, which {misuse}"))
    }
}

#[test]
fn every_function_has_a_rule() {
    let named = |index: usize| &RULES[index].name;
    assert_eq!([named(34), named(100), named(203)], ["CallObjectMethod", "GetIntField", "GetIntArrayRegion"]);
    assert_eq!(named(COUNT - 1), "GetStringUTFLengthAsLong");
}
