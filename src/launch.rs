//! Doing what the command asks, through the library's own `sun.launcher.LauncherHelper`.

use std::ffi::OsStr;

use vela_classfile::BasicType;
use vela_vm::object::exception::summary;
use vela_vm::options::{Action, Command, Main};
use vela_vm::{Class, Handle, Mutator, Thread, Throws, Value, boot, library, vm};

const TO_STDERR: Value = Value::Int(1);

/// Attaches the calling thread as `main`, and starts the class library on it.
pub fn start_library() -> Result<&'static Thread, String> {
    let thread = Thread::attach().map_err(|error| format!("cannot start the main thread: {error}"))?;
    thread.enter(|t| {
        t.scope(boot::start).map(|()| thread).map_err(|thrown| {
            let exception = t.catch(thrown);
            _ = t.call_virtual(exception, "printStackTrace", "()V", &[]);
            format!("cannot start the class library: {}", summary(t, exception))
        })
    })
}

pub fn run(t: &Mutator, command: &Command) -> Throws<()> {
    let helper = t.boot_class("sun/launcher/LauncherHelper")?;
    if let Some(category) = &command.show_settings {
        let sizes = [vm().options.heap.initial_bytes, vm().options.heap.max_bytes, vm().options.stack_bytes];
        let [initial, max, stack] = sizes.map(|bytes| Value::Long(bytes.unwrap_or(0) as i64));
        let option = t.new_string(&format!("-XshowSettings{category}"))?.into();
        t.call_static(helper, "showSettings", "(ZLjava/lang/String;JJJ)V", &[TO_STDERR, option, initial, max, stack])?;
    }
    if vm().options.properties.iter().any(|(name, _)| name == "jdk.module.showModuleResolution") {
        t.call_static(helper, "showResolvedModules", "()V", &[])?;
    }
    if let Some(to_stderr) = command.show_version_to_stderr {
        print_version(t, to_stderr)?;
    }
    match (&command.action, &command.main) {
        (Action::Version { to_stderr }, _) => print_version(t, *to_stderr)?,
        (Action::ListModules, _) => _ = t.call_static(helper, "listModules", "()V", &[])?,
        (Action::DescribeModule(name), _) => {
            _ = t.call_static(helper, "describeModule", "(Ljava/lang/String;)V", &[t.new_string(name)?.into()])?
        }
        (Action::DryRun, Some(main)) => _ = load_main(t, helper, main)?,
        (Action::Run, Some(main)) => {
            let class = load_main(t, helper, main)?;
            let arguments = t.new_array_from(library().string.class, &command.arguments, |t, argument| {
                platform_string(t, helper, argument)
            })?;
            call_main(t, helper, class, arguments)?;
        }
        _ => {}
    }
    Ok(())
}

fn print_version(t: &Mutator, to_stderr: bool) -> Throws<()> {
    let class = t.boot_class("java/lang/VersionProps")?;
    let name = if class.declared_method("println", "(Z)V").is_some() { "println" } else { "print" };
    t.call_static(class, name, "(Z)V", &[to_stderr.into()]).map(drop)
}

fn platform_string<'t>(t: &'t Mutator, helper: &'static Class, text: &OsStr) -> Throws<Option<Handle<'t>>> {
    if text.is_ascii() {
        return t.new_string_utf8(text.as_encoded_bytes()).map(Some);
    }
    let bytes = t.new_primitive_array(BasicType::Byte, text.as_encoded_bytes())?;
    Ok(t.call_static(helper, "makePlatformString", "(Z[B)Ljava/lang/String;", &[TO_STDERR, bytes.into()])?.reference())
}

/// The helper ends the process, with a message, if the class cannot be launched.
fn load_main(t: &Mutator, helper: &'static Class, main: &Main) -> Throws<&'static Class> {
    let (mode, name) = match main {
        Main::Class(name) => (1, name.as_str()),
        Main::Jar(file) => (2, file.as_str()),
        Main::Module(name) => (3, name.as_str()),
        Main::Source(_) if vm().jdk.version >= 22 => (4, "jdk.compiler/com.sun.tools.javac.launcher.SourceLauncher"),
        Main::Source(_) => (4, "jdk.compiler/com.sun.tools.javac.launcher.Main"),
    };
    let arguments = [TO_STDERR, mode.into(), t.new_string(name)?.into()];
    let mirror = t.call_static(helper, "checkAndLoadMain", "(ZILjava/lang/String;)Ljava/lang/Class;", &arguments)?;
    Ok(Class::of_mirror(t, t.non_null(mirror.reference())?))
}

/// Calls the `main` that the helper chose, which since JDK 21 need not be static or take arguments.
fn call_main(t: &Mutator, helper: &'static Class, class: &'static Class, arguments: Handle) -> Throws<()> {
    let flag = |name| helper.field_named(name).map(|field| helper.mirror().get::<u8>(t, field.offset));
    let kind = flag("mainType").unwrap_or(0);
    let is_static = flag("isStaticMain").map_or(kind & 2 == 0, |flag| flag != 0);
    let takes_arguments = flag("noArgMain").map_or(kind & 1 == 0, |flag| flag == 0);
    class.initialize(t)?;
    let main = class.find_method("main", if takes_arguments { "([Ljava/lang/String;)V" } else { "()V" });
    let main = main.ok_or_else(|| t.raise("java/lang/NoSuchMethodError", Some("main")))?;
    let receiver = if is_static { None } else { Some(t.construct(class, "()V", &[])?) };
    let values: Vec<Value> =
        receiver.into_iter().chain(takes_arguments.then_some(arguments)).map(Value::from).collect();
    t.call(main, &values).map(drop)
}
