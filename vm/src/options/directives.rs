//! `-XX:CompileCommand`: what the optimizer does with calls of certain methods. JMH relies on these.

use super::command::Outcome;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Directive {
    Inline,
    DontInline,
    /// A call of an empty static method does nothing, but its arguments must be computed.
    Blackhole,
}

const NAMES: [(&str, Directive); 3] =
    [("inline", Directive::Inline), ("dontinline", Directive::DontInline), ("blackhole", Directive::Blackhole)];

#[derive(Clone, Debug)]
struct Rule {
    directive: Directive,
    /// With slashes. It and the method's name may start or end with `*`.
    class: String,
    method: String,
    /// The start of a descriptor.
    descriptor: String,
}

#[derive(Clone, Debug, Default)]
pub struct Directives {
    rules: Vec<Rule>,
    is_quiet: bool,
    /// A line for each command that came before any `quiet`.
    pub echo: String,
}

fn matches(pattern: &str, name: &[u8]) -> bool {
    let part = pattern.trim_matches('*').as_bytes();
    match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (false, false) => name == part,
        (false, true) => name.starts_with(part),
        (true, false) => name.ends_with(part),
        (true, true) => part.is_empty() || name.windows(part.len()).any(|window| window == part),
    }
}

impl Directives {
    /// Takes a command such as `inline,java.lang.String::length` or `inline java/lang/String.length`. The other commands
    /// that HotSpot has change no results, and are ignored.
    pub(super) fn add(&mut self, command: &str) -> Outcome {
        let (name, pattern) = command.trim().split_once([',', ' ', '\t']).unwrap_or((command.trim(), ""));
        self.is_quiet |= name == "quiet";
        let Some(&(name, directive)) = NAMES.iter().find(|known| known.0.eq_ignore_ascii_case(name)) else {
            return Ok(());
        };
        let (names, descriptor) = pattern.split_at(pattern.find('(').unwrap_or(pattern.len()));
        let names = names.trim_matches([',', ' ', '\t']);
        let parts = names.split_once("::").or_else(|| names.split_once([',', ' '])).or_else(|| names.rsplit_once('.'));
        let (class, method) = parts.or((names == "*").then_some(("*", "*"))).ok_or("a command, then Class::method")?;
        let (class, method) = (class.replace('.', "/"), method.trim().to_owned());
        if !self.is_quiet {
            self.echo += &format!("CompileCommand: {name} {class}.{method}{descriptor}\n");
        }
        self.rules.push(Rule { directive, class, method, descriptor: descriptor.trim().into() });
        Ok(())
    }

    /// Takes a file with a command on each line.
    pub(super) fn add_file(&mut self, path: &str) -> Outcome {
        let text = std::fs::read_to_string(path).or(Err("a readable file"))?;
        text.lines().filter(|line| !line.trim_start().starts_with('#')).try_for_each(|line| self.add(line))
    }

    /// The directives for a method, the latest first.
    pub fn of(&self, class: &[u8], method: &[u8], descriptor: &[u8]) -> impl Iterator<Item = Directive> {
        let applies = move |rule: &&Rule| {
            matches(&rule.class, class)
                && matches(&rule.method, method)
                && descriptor.starts_with(rule.descriptor.as_bytes())
        };
        self.rules.iter().rev().filter(applies).map(|rule| rule.directive)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_pattern_is_understood() {
        let found = |command: &str| {
            let mut directives = Directives::default();
            directives.add(command).unwrap();
            directives.of(b"a/b/Sink", b"consume", b"(I)V").next()
        };
        for pattern in [
            "a.b.Sink::consume",
            "a/b/Sink.consume",
            "a/b/Sink consume",
            "a/b/Sink,consume,(I)V",
            "*Sink.con*",
            "*::*sum*",
            "*",
        ] {
            assert_eq!(found(&format!("dontinline,{pattern}")), Some(Directive::DontInline), "{pattern}");
        }
        for pattern in ["Sink::consume", "a/b/Sink.con", "a/b/Sink.consume(J)V"] {
            assert_eq!(found(&format!("inline {pattern}")), None, "{pattern}");
        }
        assert!(Directives::default().add("inline,Sink").is_err());
    }
}
