//! Finding the JDK, and making a JDK home whose tools run on Vela.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const OLDEST_JDK: u32 = 17;

/// The JDK's tools, and the main classes that they start.
const TOOLS: &[(&str, &str)] = &[
    ("jar", "jdk.jartool/sun.tools.jar.Main"),
    ("jarsigner", "jdk.jartool/sun.security.tools.jarsigner.Main"),
    ("javac", "jdk.compiler/com.sun.tools.javac.Main"),
    ("javadoc", "jdk.javadoc/jdk.javadoc.internal.tool.Main"),
    ("javap", "jdk.jdeps/com.sun.tools.javap.Main"),
    ("jdeprscan", "jdk.jdeps/com.sun.tools.jdeprscan.Main"),
    ("jdeps", "jdk.jdeps/com.sun.tools.jdeps.Main"),
    ("jimage", "jdk.jlink/jdk.tools.jimage.Main"),
    ("jlink", "jdk.jlink/jdk.tools.jlink.internal.Main"),
    ("jmod", "jdk.jlink/jdk.tools.jmod.Main"),
    ("jpackage", "jdk.jpackage/jdk.jpackage.main.Main"),
    ("jshell", "jdk.jshell/jdk.internal.jshell.tool.JShellToolProvider"),
    ("jwebserver", "jdk.httpserver/sun.net.httpserver.simpleserver.JWebServer"),
    ("keytool", "java.base/sun.security.tools.keytool.Main"),
    ("rmiregistry", "java.rmi/sun.rmi.registry.RegistryImpl"),
    ("serialver", "jdk.compiler/sun.tools.serialver.SerialVer"),
];

/// The home that a program in its `bin` belongs to.
fn home_of(program: &Path) -> Option<PathBuf> {
    Some(program.ancestors().nth(2)?.to_owned()).filter(|home| home.join("lib/modules").is_file())
}

/// The home that was `given`, else the one that this executable is in, else `JAVA_HOME`, else that of `java` on `PATH`.
pub fn find(given: &Path) -> Result<PathBuf, String> {
    let own = env::current_exe().ok().and_then(|program| home_of(&program));
    let home = match (
        Some(given.into()).filter(|_| given != "").or(own),
        env::var_os("JAVA_HOME").filter(|home| !home.is_empty()),
    ) {
        (Some(own), _) => own,
        (None, Some(home)) => fs::canonicalize(&home).unwrap_or(home.into()),
        (None, None) => {
            let java = env::split_paths(&env::var_os("PATH").unwrap_or_default())
                .find_map(|folder| folder.join("java").canonicalize().ok());
            let home = java.and_then(|java| Some(java.ancestors().nth(2)?.to_owned()));
            home.ok_or("no JDK found: set JAVA_HOME, or put java on PATH")?
        }
    };
    let release = fs::read_to_string(home.join("release")).unwrap_or_default();
    let version = release
        .lines()
        .find_map(|line| line.strip_prefix("JAVA_VERSION=\""))
        .map(|rest| rest.strip_prefix("1.").unwrap_or(rest));
    match version.and_then(|version| version.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()) {
        Some(old @ ..OLDEST_JDK) => {
            Err(format!("{} is JDK {old}, and Vela needs {OLDEST_JDK} or later", home.display()))
        }
        _ if home.join("lib/modules").is_file() => Ok(home),
        _ => Err(format!("no JDK at {}: it has no lib/modules", home.display())),
    }
}

/// The command line as `java` would have it. Started under a tool's name, that runs the tool, with its `-J` options.
pub fn command_line() -> Vec<OsString> {
    let mut arguments = env::args_os();
    let program = PathBuf::from(arguments.next().unwrap_or_default());
    let Some((_, main)) = TOOLS.iter().find(|(tool, _)| program.file_name() == Some(OsStr::new(tool))) else {
        return arguments.collect();
    };
    let (options, rest): (Vec<_>, Vec<_>) =
        arguments.partition(|argument| argument.as_encoded_bytes().starts_with(b"-J"));
    let options = options.into_iter().map(|option| option.to_string_lossy()[2..].into());
    // A tool has no class path of its own, which tells javac to look at CLASSPATH.
    let user_path = env::var("CLASSPATH").ok().map(|path| format!("-Denv.class.path={path}").into());
    options
        .chain(user_path)
        .chain(["-Djava.class.path=", "--add-modules=ALL-DEFAULT", "-m", main].map(OsString::from))
        .chain(rest)
        .collect()
}

/// Fills the new or empty folder `target` with links into `jdk`, and a `bin` of copies of this executable.
pub fn make(jdk: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(target)?;
    if fs::read_dir(target)?.next().is_some() {
        return Err(io::ErrorKind::DirectoryNotEmpty.into());
    }
    for entry in fs::read_dir(jdk)? {
        let name = entry?.file_name();
        if name != "bin" {
            symlink(jdk.join(&name), target.join(&name))?;
        }
    }
    let bin = target.join("bin");
    fs::create_dir(&bin)?;
    fs::copy(env::current_exe()?, bin.join("java"))?;
    TOOLS
        .iter()
        .filter(|(tool, _)| jdk.join("bin").join(tool).exists())
        .try_for_each(|(tool, _)| symlink("java", bin.join(tool)))
}
