//! The table of options as `--help` and as a page of the manual.

use std::fmt::Write;

use super::table::{Form, HINTS, REFUSED, SECTIONS, Spec};

const USAGE: &str = "\
vela [OPTIONS] CLASS [ARGUMENTS]
vela [OPTIONS] -jar FILE.jar [ARGUMENTS]
vela [OPTIONS] -m MODULE[/CLASS] [ARGUMENTS]
vela [OPTIONS] FILE.java [ARGUMENTS]";

const SOURCES: &str = "\
The class library is that of the JDK in `JAVA_HOME`, else that of `java` on `PATH`.
Options are read from `JAVA_TOOL_OPTIONS`, then `JDK_JAVA_OPTIONS`, then the command line,
where `@FILE` stands for the arguments in a file. A size is in bytes, or ends in k, m, g or t.";

fn spellings(spec: &Spec) -> impl Iterator<Item = String> {
    spec.names.iter().enumerate().map(|(index, name)| match spec.form {
        Form::Joined(value) => format!("{name}{value}"),
        Form::Separate(value) if index + 1 == spec.names.len() => format!("{name} {value}"),
        Form::Switch => format!("-XX:[+|-]{name}"),
        _ => (*name).into(),
    })
}

pub fn help() -> String {
    let mut text = format!("Usage: {}\n\n{}\n", USAGE.replace('\n', "\n       "), SOURCES.replace('`', ""));
    for (title, specs) in SECTIONS {
        _ = writeln!(text, "\n{title}");
        for spec in *specs {
            let names = spellings(spec).collect::<Vec<_>>().join(", ");
            let gap = if names.len() > 34 { "\n                                    " } else { "" };
            _ = writeln!(text, "  {names:34}{gap}  {}", spec.help);
        }
    }
    text + "\nHotSpot's common tuning hints are accepted and ignored; docs/options.md lists them.\n"
}

/// The text of `docs/options.md`.
pub fn manual() -> String {
    let quoted =
        |names: &mut dyn Iterator<Item = String>| names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    let mut text = format!("# Options\n\n```text\n{USAGE}\n```\n\n{SOURCES}\n");
    for (title, specs) in SECTIONS {
        _ = writeln!(text, "\n## {title}\n\n| Option | Effect |\n| --- | --- |");
        for spec in *specs {
            _ = writeln!(text, "| {} | {} |", quoted(&mut spellings(spec)).replace('|', "\\|"), spec.help);
        }
    }
    let hints = quoted(&mut HINTS.split_whitespace().map(String::from));
    _ = writeln!(
        text,
        "\n## Ignored\n\nThese tune HotSpot and are accepted without effect. A bare name is an `-XX` option.\n\n{hints}"
    );
    text += "\n## Refused\n\nSo is any option not on this page, with the nearest spelling.\n\n| Options | What Vela lacks |\n| --- | --- |\n";
    for (starts, what) in REFUSED {
        _ = writeln!(text, "| {} | {what} |", quoted(&mut starts.iter().map(|start| start.to_string())));
    }
    text
}
