//! Reading a command line into the VM's options and what to run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;

use vela_gc::Collector;

use super::Options;
use super::table::{Form, HINTS, REFUSED, SECTIONS, Spec};

/// `Err` says what value was expected.
pub(super) type Outcome<T = ()> = Result<T, &'static str>;

#[derive(Clone, PartialEq, Eq, Debug, Default)]
pub enum Action {
    #[default]
    Run,
    DryRun,
    /// Start the class library, which does the work.
    StartOnly,
    Version {
        to_stderr: bool,
    },
    Help,
    ListModules,
    DescribeModule(String),
    MakeHome(PathBuf),
    ExtractApi(PathBuf),
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Main {
    Class(String),
    Jar(String),
    Module(String),
    Source(String),
}

#[derive(Debug, Default)]
pub struct Command {
    pub options: Options,
    pub action: Action,
    pub main: Option<Main>,
    /// The program's own arguments.
    pub arguments: Vec<OsString>,
    pub class_path: Option<String>,
    pub show_version_to_stderr: Option<bool>,
    pub show_settings: Option<String>,
    pub(super) expects_jar: bool,
    pub(super) expects_source: bool,
    pub ignores_unknown: bool,
    pub(super) heap_percentage: Option<f64>,
    /// `-XX` options that nothing matched, which a later option may still excuse.
    unknown: Vec<String>,
}

pub(super) fn specs() -> impl Iterator<Item = &'static Spec> {
    SECTIONS.iter().flat_map(|(_, specs)| *specs)
}

impl Spec {
    /// If `argument` is this option, the value in it; `Some(None)` if the next argument is the value.
    fn value_in<'a>(&self, argument: &'a str) -> Option<Option<&'a str>> {
        self.names.iter().find_map(|name| match self.form {
            Form::Bare => (argument == *name).then_some(Some("")),
            Form::Joined(value) => {
                let optional = value.starts_with("[:");
                argument
                    .strip_prefix(name)
                    .filter(|rest| !optional || rest.is_empty() || rest.starts_with(':'))
                    .map(Some)
            }
            Form::Separate(_) if argument == *name => Some(None),
            Form::Separate(_) => {
                argument.strip_prefix(name)?.strip_prefix('=').filter(|_| name.starts_with("--")).map(Some)
            }
            Form::Switch => {
                argument.strip_prefix("-XX:")?.strip_suffix(name).filter(|sign| matches!(*sign, "+" | "-")).map(Some)
            }
        })
    }
}

impl Command {
    /// Takes the next argument, and the one after it if that is its value. The error is a line for the user.
    pub fn take(&mut self, argument: OsString, rest: &mut dyn Iterator<Item = OsString>) -> Result<(), String> {
        if self.main.is_some() {
            self.arguments.push(argument);
            return Ok(());
        }
        let argument = argument.to_string_lossy().into_owned();
        if !argument.starts_with('-') {
            let is_source = self.expects_source || argument.ends_with(".java") && PathBuf::from(&argument).exists();
            let main = if self.expects_jar {
                Main::Jar
            } else if is_source {
                Main::Source
            } else {
                Main::Class
            };
            self.main = Some(main(argument));
            return Ok(());
        }
        let Some((spec, value)) = specs().find_map(|spec| Some((spec, spec.value_in(&argument)?))) else {
            return self.take_unlisted(argument);
        };
        let next = || rest.next().map(|value| value.to_string_lossy().into_owned());
        let value = value.map(String::from).or_else(next).ok_or_else(|| format!("{argument} needs a value"))?;
        (spec.apply)(self, &value)
            .map_err(|expected| format!("bad value '{value}' in {argument}: expected {expected}"))?;
        let is_for_the_launcher = SECTIONS[0].1.iter().any(|launch| launch.names == spec.names) && spec.names != ["-D"];
        if !is_for_the_launcher {
            let long_form = || format!("{}={value}", spec.names[spec.names.len() - 1]);
            self.options.arguments.push(if matches!(spec.form, Form::Separate(_)) { long_form() } else { argument });
        }
        Ok(())
    }

    fn take_unlisted(&mut self, argument: String) -> Result<(), String> {
        let name = argument.strip_prefix("-XX:").and_then(|rest| rest.trim_start_matches(['+', '-']).split('=').next());
        let is_hint = |hint: &str| if hint.starts_with('-') { argument.starts_with(hint) } else { name == Some(hint) };
        if !HINTS.split_whitespace().any(is_hint) {
            if let Some((_, what)) =
                REFUSED.iter().find(|(starts, _)| starts.iter().any(|start| argument.starts_with(start)))
            {
                return Err(format!("{argument}: Vela does not support {what}"));
            } else if name.is_none() {
                return Err(unknown(&argument));
            }
            self.unknown.push(argument.clone());
        }
        self.options.arguments.push(argument);
        Ok(())
    }

    /// Settles what depends on several options, once all have been taken.
    pub fn finish(&mut self) -> Result<(), String> {
        if let Some(argument) = self.unknown.first().filter(|_| !self.ignores_unknown) {
            return Err(unknown(argument));
        }
        if self.expects_jar && self.main.is_none() {
            return Err("-jar needs a jar file".into());
        }
        if let (None, Some(percentage)) = (self.options.heap.max_bytes, self.heap_percentage) {
            self.options.heap.max_bytes = Some((vela_gc::available_memory() as f64 * percentage / 100.0) as usize);
        }
        Ok(())
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.options.properties.push((name.into(), value.into()));
    }

    /// Sets the next of the properties `name.0`, `name.1` and so on.
    pub fn append(&mut self, name: &str, value: &str) {
        let prefix = format!("{name}.");
        let count = self.options.properties.iter().filter(|(other, _)| other.starts_with(&prefix)).count();
        self.set(&format!("{prefix}{count}"), value);
    }

    pub(super) fn define(&mut self, definition: &str) {
        match definition.split_once('=').unwrap_or((definition, "")) {
            ("java.class.path", path) => self.class_path = Some(path.into()),
            (name, value) => self.set(name, value),
        }
    }

    pub(super) fn assertions(&mut self, scope: &str, enabled: bool) -> Outcome {
        let assertions = &mut self.options.assertions;
        match scope.strip_prefix(':').map(|name| (name, name.strip_suffix("..."))) {
            None => assertions.application = enabled,
            Some(("", _)) => return Err("a class or a package"),
            Some((_, Some(package))) => assertions.packages.push((package.into(), enabled)),
            Some((class, None)) => assertions.classes.push((class.into(), enabled)),
        }
        Ok(())
    }

    pub(super) fn collector(&mut self, sign: &str, collector: Collector) {
        if sign == "+" {
            self.options.heap.collector = collector;
        }
    }
}

pub(super) fn number<T: FromStr>(text: &str) -> Outcome<T> {
    text.parse().map_err(|_| "a number")
}

pub(super) fn size(text: &str) -> Outcome<usize> {
    let unit = text.bytes().last().and_then(|last| b"kmgt".iter().position(|&unit| unit == last.to_ascii_lowercase()));
    let (digits, scale) = unit.map_or((text, 1), |unit| (&text[..text.len() - 1], 1024 << (10 * unit)));
    digits.parse::<usize>().ok().and_then(|count| count.checked_mul(scale)).ok_or("a size, such as 512m or 4g")
}

pub(super) fn paths(list: &str) -> Vec<PathBuf> {
    std::env::split_paths(list).collect()
}

fn unknown(argument: &str) -> String {
    let sign = if argument.starts_with("-XX:-") { '-' } else { '+' };
    let spellings = specs().flat_map(|spec| {
        spec.names
            .iter()
            .map(|name| if spec.form == Form::Switch { format!("-XX:{sign}{name}") } else { (*name).into() })
    });
    let name = |option: &str| option.split('=').next().unwrap_or_default().to_lowercase();
    let nearest = spellings.map(|spelling| (edit_distance(&name(argument), &name(&spelling)), spelling)).min();
    match nearest.filter(|&(distance, _)| distance <= name(argument).len() / 4) {
        Some((_, spelling)) => format!("unrecognized option {argument}; did you mean {spelling}?"),
        None => format!("unrecognized option {argument}; --help lists the options"),
    }
}

fn edit_distance(from: &str, to: &str) -> usize {
    let mut row: Vec<usize> = (0..=to.len()).collect();
    for (i, a) in from.bytes().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], i + 1);
        for (j, b) in to.bytes().enumerate() {
            let best = (diagonal + usize::from(a != b)).min(row[j] + 1).min(row[j + 1] + 1);
            diagonal = std::mem::replace(&mut row[j + 1], best);
        }
    }
    row[to.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Command, String> {
        let (mut command, mut arguments) = (Command::default(), line.split(' ').map(OsString::from));
        while let Some(argument) = arguments.next() {
            command.take(argument, &mut arguments)?;
        }
        command.finish().map(|()| command)
    }

    #[test]
    fn options_end_at_the_main_class() {
        let command = parse("-Xmx2g -p mods --add-opens a/b=c --add-opens=d/e=f -ea:x... Main -Xint").unwrap();
        assert_eq!(command.options.heap.max_bytes, Some(2 << 30));
        assert_eq!(command.options.properties[2], ("jdk.module.addopens.1".into(), "d/e=f".into()));
        assert_eq!(command.options.arguments[1..3], ["--module-path=mods", "--add-opens=a/b=c"]);
        assert_eq!(command.options.assertions.packages, [("x".into(), true)]);
        assert_eq!((command.main, command.arguments), (Some(Main::Class("Main".into())), vec!["-Xint".into()]));
    }

    #[test]
    fn mistakes_are_named() {
        let error = |line| parse(line).unwrap_err();
        assert!(error("-XX:+UseParalelGC").ends_with("did you mean -XX:+UseParallelGC?"));
        assert!(error("-Xmx99999999999t").contains("expected a size"));
        assert!(error("-javaagent:a.jar").ends_with("agents"));
        assert_eq!(error("-cp"), "-cp needs a value");
        assert!(parse("-XX:+Anything -XX:+IgnoreUnrecognizedVMOptions -XX:NewRatio=2 -Xshare:off").is_ok());
    }
}
