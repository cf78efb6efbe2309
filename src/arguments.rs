//! Gathers arguments from the environment, the command line and `@files`, as `java` does.

use std::ffi::OsString;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::{env, fs};

use vela_vm::options::{Command, Main};

pub fn read(command_line: impl Iterator<Item = OsString>) -> Result<Command, String> {
    let mut reader = Reader { command: Command::default(), files_allowed: true };
    reader.take_variable("JAVA_TOOL_OPTIONS", "")?;
    reader.take_variable("JDK_JAVA_OPTIONS", "NOTE: ")?;
    reader.take_all(command_line)?;
    let mut command = reader.command;
    command.finish()?;
    describe_launch(&mut command);
    Ok(command)
}

/// The options of `JNI_CreateJavaVM`. The host may ask that those which JNI leaves to each VM be skipped if unknown.
pub fn read_for_host(options: Vec<OsString>, ignores_unknown: bool) -> Result<Command, String> {
    let mut reader = Reader { command: Command::default(), files_allowed: false };
    reader.take_variable("JAVA_TOOL_OPTIONS", "")?;
    let mut command = reader.command;
    command.ignores_unknown |= ignores_unknown;
    for option in options {
        let may_skip = ignores_unknown && [&b"-X"[..], b"_"].iter().any(|start| option.as_bytes().starts_with(start));
        let taken = match option.as_bytes() {
            [b'-', ..] => command.take(option, &mut std::iter::empty()),
            _ => Err(format!("JNI_CreateJavaVM: Vela does not support the option {}", option.display())),
        };
        taken.or_else(|message| if may_skip && message.contains("option") { Ok(()) } else { Err(message) })?;
    }
    command.finish()?;
    let class_path = command.class_path.take().or_else(|| env::var("CLASSPATH").ok());
    command.set("java.class.path", &class_path.unwrap_or_default());
    Ok(command)
}

struct Reader {
    command: Command,
    files_allowed: bool,
}

impl Reader {
    fn take_variable(&mut self, variable: &str, prefix: &str) -> Result<(), String> {
        let Some(value) = env::var_os(variable).filter(|value| !value.is_empty()) else { return Ok(()) };
        eprintln!("{prefix}Picked up {variable}: {}", value.display());
        self.take_all(split(value.as_bytes(), false).into_iter())?;
        self.command.main.as_ref().map_or(Ok(()), |_| Err(format!("{variable} may hold only options, not what to run")))
    }

    fn take_all(&mut self, mut given: impl Iterator<Item = OsString>) -> Result<(), String> {
        let mut from_file = Vec::new().into_iter();
        loop {
            let expand = self.files_allowed && self.command.main.is_none();
            let mut failure = None;
            let mut arguments = std::iter::from_fn(|| {
                loop {
                    if let Some(argument) = from_file.next() {
                        return Some(argument);
                    }
                    let argument = given.next()?;
                    match argument.as_bytes() {
                        [b'@', rest @ ..] if expand && rest.starts_with(b"@") => {
                            return Some(OsString::from_vec(rest.into()));
                        }
                        [b'@', path @ ..] if expand && !path.is_empty() => {
                            match fs::read(OsString::from_vec(path.into())) {
                                Ok(text) => from_file = split(&text, true).into_iter(),
                                Err(error) => failure = Some(format!("cannot read {}: {error}", argument.display())),
                            }
                        }
                        _ => return Some(argument),
                    }
                }
            });
            let outcome = match arguments.next() {
                None => Ok(false),
                Some(argument) if expand && argument == "--disable-@files" => {
                    self.files_allowed = false;
                    Ok(true)
                }
                Some(argument) => self.command.take(argument, &mut arguments).map(|()| true),
            };
            if !failure.map_or(outcome, Err)? {
                return Ok(());
            }
        }
    }
}

/// Splits at white space outside quotes. A file also has `#` comments, and backslash escapes inside quotes.
fn split(text: &[u8], is_file: bool) -> Vec<OsString> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    let mut bytes = text.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        let ends_line = is_file && matches!(byte, b'\n' | b'\r');
        match byte {
            _ if ends_line || quote.is_none() && byte.is_ascii_whitespace() => {
                quote = None;
                words.extend(word.take());
            }
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => (quote, _) = (Some(byte), word.get_or_insert_default()),
            b'#' if is_file && quote.is_none() => while bytes.next_if(|&byte| byte != b'\n').is_some() {},
            b'\\' if is_file && quote.is_some() => match bytes.next() {
                Some(b'\n' | b'\r') | None => while bytes.next_if(u8::is_ascii_whitespace).is_some() {},
                Some(escaped) => {
                    let control =
                        b"nrtf".iter().position(|&letter| letter == escaped).map(|index| b"\n\r\t\x0c"[index]);
                    word.get_or_insert_default().push(control.unwrap_or(escaped));
                }
            },
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.into_iter().chain(word).map(OsString::from_vec).collect()
}

/// Sets the properties through which the class library learns what is being run.
fn describe_launch(command: &mut Command) {
    let given = command.class_path.take().or_else(|| env::var("CLASSPATH").ok());
    let mut class_path = expand_wildcards(&given.unwrap_or_default());
    let mut words = Vec::new();
    match command.main.clone() {
        Some(Main::Class(class)) => words.push(class),
        Some(Main::Jar(jar)) => (class_path, words) = (jar.clone(), vec![jar]),
        Some(Main::Module(module)) => {
            command.set("jdk.module.main", module.split('/').next().unwrap_or_default());
            words.push(module);
        }
        Some(Main::Source(file)) => {
            command.append("jdk.module.addmods", "ALL-DEFAULT");
            command.options.arguments.push("--add-modules=ALL-DEFAULT".into());
            command.arguments.insert(0, file.into());
        }
        None => {}
    }
    words.extend(command.arguments.iter().map(|argument| argument.to_string_lossy().into_owned()));
    command.set("java.class.path", &class_path);
    command.set("sun.java.launcher", "SUN_STANDARD");
    command.set("sun.java.command", &words.join(" "));
}

/// Whether the file can be read and ends like a zip archive. The messages are those that scripts expect of `java`.
pub fn check_jar(path: &str) -> Result<(), &'static str> {
    /// The last record, which a comment may follow.
    const MOST_TAIL_BYTES: u64 = 22 + 0xffff;
    let mut file = fs::File::open(path).map_err(|_| "Unable to access jarfile")?;
    let (length, mut tail) = (file.metadata().map_or(0, |metadata| metadata.len()), Vec::new());
    _ = file.seek(SeekFrom::Start(length.saturating_sub(MOST_TAIL_BYTES))).and_then(|_| file.read_to_end(&mut tail));
    tail.windows(4).rev().any(|bytes| bytes == b"PK\x05\x06").then_some(()).ok_or("Invalid or corrupt jarfile")
}

fn expand_wildcards(path: &str) -> String {
    let expand = |entry: &str| {
        let folder = entry.strip_suffix('*').filter(|folder| folder.is_empty() || folder.ends_with('/'))?;
        let names =
            fs::read_dir(format!("{folder}.")).ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut jars: Vec<_> = names.filter(|name| name.ends_with(".jar") || name.ends_with(".JAR")).collect();
        jars.sort();
        (!jars.is_empty()).then(|| jars.iter().map(|jar| format!("{folder}{jar}")).collect::<Vec<_>>().join(":"))
    };
    path.split(':').map(|entry| expand(entry).unwrap_or_else(|| entry.into())).collect::<Vec<_>>().join(":")
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn files_have_quotes_comments_and_continued_lines() {
        let text = b"-cp 'a b'/c # not this\n\"x\\\n    y\\t\" \"\" d\\e";
        assert_eq!(split(text, true), ["-cp", "a b/c", "xy\t", "", "d\\e"]);
        assert_eq!(split(b" -Da='#\\n' #b", false), ["-Da=#\\n", "#b"]);
    }
}
