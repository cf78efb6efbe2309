//! Seeded signatures of up to 40 mixed arguments, called from Java to C and back, through JNI and the foreign linker.

use std::fs;
use std::path::PathBuf;

use super::Generator;
use crate::harness::{JDKS, Jvm, TIERS, assert_agrees, compile_c, javac_for, scratch, version};

const TYPES: [&str; 9] = ["boolean", "byte", "char", "short", "int", "long", "float", "double", "Object"];
const COUNT: usize = 20;
pub const STRESS: &[&str] = &["-XX:GCStressInterval=300", "-Xbatch", "-XX:CompileThresholdScaling=0.01"];

fn c_type(ty: &str) -> String {
    if ty == "void" { ty.into() } else { format!("j{}", ty.to_lowercase()) }
}

/// A value of the type, from a `long`.
fn value(ty: &str, bits: &str) -> String {
    match ty {
        "boolean" => format!("({bits}) % 3 == 0"),
        "Object" => format!("(({bits}) % 4 == 0 ? null : (Object) (\"o\" + ({bits})))"),
        _ => format!("({ty}) ({bits})"),
    }
}

fn list<'a>(types: &[&'a str], item: impl Fn(&'a str, usize) -> String) -> String {
    types.iter().enumerate().map(|(index, ty)| item(ty, index)).collect::<Vec<_>>().join(", ")
}

/// Java that calls `f{n}` in C, which passes its arguments on to `back{n}` and returns what that does.
fn function(g: &mut Generator, n: usize, is_foreign: bool) -> [String; 3] {
    let choices = &TYPES[..TYPES.len() - usize::from(is_foreign)];
    // Runs of one kind use up that kind's registers.
    let favourite = g.pick(choices);
    let types: Vec<_> = (0..[40, g.below(41), g.below(9)][n % 3])
        .map(|_| if g.one_in(3) { favourite } else { g.pick(choices) })
        .collect();
    let result = choices.get(n % (choices.len() + 1)).copied().unwrap_or("void");
    let (parameters, names) = (list(&types, |ty, i| format!("{ty} a{i}")), list(&types, |_, i| format!("a{i}")));
    let (c_parameters, comma) =
        (list(&types, |ty, i| format!("{} a{i}", c_type(ty))), if types.is_empty() { "" } else { ", " });
    let (c_result, returns) = (c_type(result), if result == "void" { "" } else { "return " });
    let answer = if result == "void" { String::new() } else { format!("return {};", value(result, "hash")) };
    let mut java = format!("static {result} back{n}({parameters}) {{ note(new Object[] {{{names}}}); {answer} }}\n");
    let arguments = list(&types, |ty, i| value(ty, &format!("hash * {}", 2 * i + 3)));
    let (c, call);
    if is_foreign {
        java += &format!("static final MethodHandle F{n} = link(\"f{n}\", \"back{n}\");\n");
        let pointer = format!("{c_result} (*back)({})", list(&types, |ty, _| c_type(ty)));
        c = format!("{c_result} f{n}({pointer}{comma}{c_parameters}) {{ {returns}back({names}); }}\n");
        call = format!(
            "{} F{n}.invokeExact({arguments})",
            if result == "void" { String::new() } else { format!("({result})") }
        );
    } else {
        java += &format!(
            "{} native {result} f{n}({parameters});\n",
            g.pick(&["static", "", "synchronized", "static synchronized"])
        );
        let letter = |ty: &str| match ty {
            "Object" => "Ljava/lang/Object;".into(),
            "boolean" | "long" => if ty == "long" { "J" } else { "Z" }.into(),
            _ => ty[..1].to_uppercase(),
        };
        let descriptor = format!("({}){}", types.iter().map(|ty| letter(ty)).collect::<String>(), letter(result));
        let kind = result[..1].to_uppercase() + &result[1..];
        c = format!(
            "{c_result} Java_Signatures_f{n}(JNIEnv *env, jobject self{comma}{c_parameters}) {{\n\
             jclass class = (*env)->FindClass(env, \"Signatures\");\n\
             jmethodID back = (*env)->GetStaticMethodID(env, class, \"back{n}\", \"{descriptor}\");\n\
             {returns}(*env)->CallStatic{kind}Method(env, class, back{comma}{names});\n}}\n"
        );
        call = format!("new Signatures().f{n}({arguments})");
    }
    let statement = if result == "void" { format!("{call};") } else { format!("note(new Object[] {{{call}}});") };
    java += &format!("static void call{n}() throws Throwable {{ {statement} }}\n");
    [java, c, format!("for (int i = 0; i < 150; i++) call{n}(); System.out.println(hash);\n")]
}

const LINK: &str = "static MethodHandle link(String function, String callback) { try {
    var method = java.util.Arrays.stream(Signatures.class.getDeclaredMethods()).filter(m -> m.getName().equals(callback)).findAny();
    MethodHandle back = MethodHandles.lookup().unreflect(method.get());
    MemoryLayout[] layouts = back.type().parameterList().stream().map(Signatures::layout).toArray(MemoryLayout[]::new);
    Class<?> result = back.type().returnType();
    var type = result == void.class ? FunctionDescriptor.ofVoid(layouts) : FunctionDescriptor.of(layout(result), layouts);
    Linker linker = Linker.nativeLinker();
    return linker.downcallHandle(SymbolLookup.loaderLookup().find(function).get(), type.insertArgumentLayouts(0, ValueLayout.ADDRESS))
        .bindTo(linker.upcallStub(back, type, Arena.global()));
} catch (Exception e) { throw new AssertionError(e); } }
static MemoryLayout layout(Class<?> type) { try {
    return (MemoryLayout) ValueLayout.class.getField(\"JAVA_\" + type.getName().toUpperCase()).get(null);
} catch (Exception e) { throw new AssertionError(e); } }\n";

/// The folder of the compiled program `Signatures` and its library.
pub fn build(label: &str, cc: &str) -> PathBuf {
    let (folder, mut generator, has_foreign) = (scratch(label), Generator::new(9), version(&JDKS[0]) >= 22);
    let (mut java, mut c, mut main) = (String::new(), String::from("#include <jni.h>\n"), String::new());
    for n in 0..COUNT * (1 + usize::from(has_foreign)) {
        let parts = function(&mut generator, n, n >= COUNT);
        [&mut java, &mut c, &mut main].into_iter().zip(parts).for_each(|(text, part)| *text += &part);
    }
    let (import, link) = if has_foreign { ("import java.lang.foreign.*;", LINK) } else { ("", "") };
    let java = format!(
        "{import} import java.lang.invoke.*;\npublic class Signatures {{\nstatic {{ System.loadLibrary(\"Signatures\"); }}\n\
         static long hash = 1;\nstatic void note(Object[] values) {{ hash = hash * 1000003 + java.util.Arrays.hashCode(values); }}\n\
         {link}{java}public static void main(String[] args) throws Throwable {{\n{main}}}\n}}\n"
    );
    fs::write(folder.join("Signatures.java"), java).unwrap();
    fs::write(folder.join("Signatures.c"), c).unwrap();
    javac_for(if has_foreign { "22" } else { "17" }, &folder, [folder.join("Signatures.java")]);
    compile_c(cc, &folder.join("Signatures.c"), &folder.join("libSignatures.so"), &["-shared"]);
    folder
}

#[test]
fn calls_agree_with_hotspot() {
    let folder = build("signatures", "cc");
    let expected = Jvm::hotspot(&JDKS[0]).run(&folder, &[], &["Signatures"]);
    assert_eq!(expected.status, 0, "{}", expected.stderr);
    for options in [TIERS[0], STRESS, &["-Xcheck:jni"]] {
        assert_agrees(&Jvm::vela(&JDKS[0]).run(&folder, options, &["Signatures"]), &expected, options);
    }
}
