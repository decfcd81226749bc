//! Reads a wrapper's command line as that wrapper does.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::ensure;
use sandprobe_core::redact;
use serde::Deserialize;

use super::placeholder;

pub const PLACEHOLDER: &str = "{}";

#[derive(Deserialize)]
struct FlagTable {
    prefixes: Vec<String>,
    package_runners: Vec<String>,
    agents: Vec<String>,
    data_flags: Vec<String>,
    packages: BTreeMap<String, String>,
    grammars: BTreeMap<String, Grammar>,
}

static FLAG_TABLE: LazyLock<FlagTable> =
    LazyLock::new(|| sandprobe_core::data::embedded(include_str!("flags.toml")));

pub fn is_prefix(program: &str) -> bool {
    FLAG_TABLE.prefixes.iter().any(|prefix| prefix == program) || is_package_runner(program)
}

pub fn is_package_runner(word: &str) -> bool {
    FLAG_TABLE.package_runners.iter().any(|runner| runner == super::base_name(word))
}

pub fn is_agent(word: &str) -> bool {
    FLAG_TABLE.agents.iter().any(|agent| agent == program_name(word))
}

/// Whether the value of this long flag is likely to be JSON.
pub fn takes_data(flag: &str) -> bool {
    !flag.starts_with("--no-")
        && flag.split('-').any(|word| FLAG_TABLE.data_flags.iter().any(|it| it == word))
}

/// The program that a word names, by its path or by its npm package at any version.
pub fn program_name(word: &str) -> &str {
    let package = word.rsplit_once('@').map(|(name, _)| name).filter(|name| !name.is_empty()).unwrap_or(word);
    FLAG_TABLE.packages.get(package).map_or(super::base_name(word), String::as_str)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grammar {
    switches: String,
    pairs: String,
    triples: String,
    dropped: String,
    refused: String,
    /// No flag takes the next word: a value is always written `--name=value`.
    values_are_joined: bool,
    /// A switch takes the next word if that is `true` or `false`.
    switches_take_booleans: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Flag {
    pub name: String,
    pub values: Vec<String>,
    /// Whether it was written `--name=value`, the only way in which a switch takes one.
    joined: bool,
}

impl Flag {
    pub fn is(&self, names: &[&str]) -> bool {
        names.contains(&self.name.as_str())
    }

    pub fn value(&self) -> &str {
        self.values.first().map_or("", String::as_str)
    }

    pub fn words(&self) -> Vec<String> {
        if self.joined {
            return vec![format!("{}={}", self.name, self.value())];
        }
        std::iter::once(&self.name).chain(&self.values).cloned().collect()
    }
}

pub fn spell<'a>(flags: impl IntoIterator<Item = &'a Flag>) -> Vec<String> {
    flags.into_iter().flat_map(Flag::words).collect()
}

/// Spells each flag as one word. If an unknown switch was taken to have a value, the tool then refuses it,
/// and does not run that value as the command.
pub fn spell_joined(flags: &[Flag]) -> Vec<String> {
    flags.iter().map(|flag| flag.words().join("=")).collect()
}

/// The value that was given last under any of these names.
pub fn last<'a>(flags: &'a [Flag], names: &[&str]) -> Option<&'a str> {
    flags.iter().rfind(|flag| flag.is(names)).map(Flag::value)
}

pub fn is_on(flags: &[Flag], names: &[&str]) -> bool {
    last(flags, names)
        .is_some_and(|value| !matches!(value.to_ascii_lowercase().as_str(), "0" | "f" | "false"))
}

fn lists(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|each| each == name)
}

impl Grammar {
    pub fn of(name: &str) -> &'static Self {
        &FLAG_TABLE.grammars[name]
    }

    /// The flags that `words` begin with, and the words after them and after any `--`.
    pub fn read<'a>(&self, mut words: &'a [String]) -> anyhow::Result<(Vec<Flag>, &'a [String])> {
        let mut flags = Vec::new();
        while let Some((word, rest)) = words.split_first().filter(|(word, _)| word.starts_with('-')) {
            words = rest;
            if word == "--" {
                break;
            }
            words = self.read_word(word, words, &mut flags)?;
        }
        Ok((flags, words))
    }

    /// Adds the flags in `word` to `flags`, with their values from `rest`, and returns what is left of that.
    pub fn read_word<'a>(
        &self,
        word: &str,
        mut rest: &'a [String],
        flags: &mut Vec<Flag>,
    ) -> anyhow::Result<&'a [String]> {
        for mut flag in self.split(word) {
            let name = &flag.name;
            ensure!(!lists(&self.refused, name), "launch cannot audit with `{name}`: leave it out");
            let has_boolean =
                self.switches_take_booleans && rest.first().is_some_and(|it| it == "true" || it == "false");
            let missing = self.arity(name).max(has_boolean.into()).saturating_sub(flag.values.len());
            ensure!(missing <= rest.len(), "`{name}` in the sandbox's command lacks its value");
            flag.values.extend_from_slice(&rest[..missing]);
            rest = &rest[missing..];
            flags.push(flag);
        }
        Ok(rest)
    }

    pub fn kept(&self, flags: &[Flag]) -> Vec<Flag> {
        flags.iter().filter(|flag| !lists(&self.dropped, &flag.name)).cloned().collect()
    }

    fn arity(&self, name: &str) -> usize {
        let unlisted = if self.values_are_joined { 0 } else { 1 };
        let listed = [(&self.switches, 0), (&self.pairs, 2), (&self.triples, 3)];
        listed.into_iter().find(|(list, _)| lists(list, name)).map_or(unlisted, |(_, arity)| arity)
    }

    /// The flags in one word, such as `--user=0`, `-it` or `-itu0`.
    fn split(&self, word: &str) -> Vec<Flag> {
        let flag = |name: &str, value: Option<&str>, joined| Flag {
            name: name.into(),
            values: Vec::from_iter(value.map(String::from)),
            joined,
        };
        if word.starts_with("--") {
            return vec![match word.split_once('=') {
                Some((name, value)) => flag(name, Some(value), true),
                None => flag(word, None, false),
            }];
        }
        let mut flags = Vec::new();
        for (at, letter) in word.char_indices().skip(1) {
            let (name, rest) = (format!("-{letter}"), &word[at + letter.len_utf8()..]);
            let is_switch = self.arity(&name) == 0;
            let value = rest.strip_prefix('=').or((!is_switch && !rest.is_empty()).then_some(rest));
            flags.push(flag(&name, value, is_switch && value.is_some()));
            if value.is_some() {
                break;
            }
        }
        flags
    }
}

/// The command that the user would have run in the sandbox.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inner(pub Vec<String>);

impl Inner {
    /// Whether it ends with `{}`, and so is a way to run probe. Anywhere else, `{}` may be the command's own.
    pub fn wraps_probe(&self) -> bool {
        placeholder::ends(&self.0)
    }

    /// What to run in the sandbox, with probe at `path`.
    pub fn running(&self, path: &str) -> Vec<String> {
        let Some((last, front)) = self.0.split_last().filter(|_| self.wraps_probe()) else {
            return vec![path.into()];
        };
        let before = last.trim_end().strip_suffix(PLACEHOLDER).unwrap_or_default();
        [front, &[format!("{before}{path}")]].concat()
    }

    /// The program that probe takes the place of.
    pub fn replaced(&self) -> Option<String> {
        self.program().filter(|_| !self.wraps_probe())
    }

    /// Its program, without arguments or variables, which may hold secrets. The first word may be a script.
    pub fn program(&self) -> Option<String> {
        let mut words = self.0.iter().flat_map(|word| shlex::Shlex::new(word));
        let is_a_variable = |word: &String| word.contains('=') && !word.starts_with('-');
        words.find(|word| !is_a_variable(word)).map(|program| redact::argument(&program))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        shlex::split(line).unwrap()
    }

    #[test]
    fn flags_are_read_in_every_spelling() {
        let grammar = Grammar::of("run");
        for (line, kept, rest) in [
            ("-dit --rm --name=x box sh -c id", "", "box sh -c id"),
            ("-itu0 -eA=b -w=/x box", "-u 0 -e A=b -w /x", "box"),
            ("-te --rm -p80:80 box", "-e --rm", "box"),
            (
                "--read-only=false --init --future x -- box -t",
                "--read-only=false --init --future x",
                "box -t",
            ),
            ("-t=false --entrypoint '' box", "--entrypoint ''", "box"),
        ] {
            let line = words(line);
            let (flags, after) = grammar.read(&line).unwrap();
            assert_eq!((spell(&grammar.kept(&flags)), after.to_vec()), (words(kept), words(rest)));
        }
        assert!(grammar.read(&words("-itu")).unwrap_err().to_string().contains("`-u`"));
    }

    #[test]
    fn only_a_final_placeholder_keeps_the_users_command() {
        for (line, run) in [
            ("", "/p"),
            ("find . -exec rm {} ;", "/p"),
            ("agent --config={}", "/p"),
            ("agent --settings {}", "/p"),
            ("gosu agent {}", "gosu agent /p"),
            ("sh -c 'firewall && exec {} '", "sh -c 'firewall && exec /p'"),
        ] {
            assert_eq!(Inner(words(line)).running("/p"), words(run), "{line}");
        }
    }
}
