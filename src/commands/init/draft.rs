//! A policy file on its way to being printed. Whatever its text came from, it stays a string or a comment.

use std::fmt::{self, Write};

use sandprobe_core::text;

/// Every list that a draft shows, in order.
const LISTS: [(&str, &[&str]); 3] = [
    ("network", &["allow", "require", "deny", "proxies", "leave_alone"]),
    ("filesystem", &["writable", "writable_mounts", "readable", "deny_read", "deny_write", "require_write"]),
    ("privileges", &["capabilities"]),
];

#[derive(Default)]
pub struct Draft {
    /// The comment that opens the file, a line each.
    pub preface: Vec<String>,
    /// The keys at the top of the file.
    pub settings: Vec<Line>,
    /// Entries of the lists, each under a key such as `network.allow`.
    pub entries: Vec<Line>,
    pub waivers: Vec<WaiverSketch>,
}

pub struct Line {
    pub key: &'static str,
    pub value: String,
    /// If not, it is commented out.
    pub in_force: bool,
    pub remark: String,
}

impl Line {
    pub fn new(key: &'static str, value: impl ToString) -> Self {
        Self { key, value: value.to_string(), in_force: true, remark: String::new() }
    }

    pub fn in_force(self, in_force: bool) -> Self {
        Self { in_force, ..self }
    }

    pub fn remark(self, remark: impl Into<String>) -> Self {
        Self { remark: remark.into(), ..self }
    }

    fn write(&self, out: &mut fmt::Formatter<'_>, indent: &str, code: fmt::Arguments) -> fmt::Result {
        write!(out, "{indent}{}{code}", if self.in_force { "" } else { "# " })?;
        if !self.remark.is_empty() {
            write!(out, " # {}", text::printable(&self.remark))?;
        }
        writeln!(out)
    }
}

/// Always commented out: the reason must be a person's.
pub struct WaiverSketch {
    pub remark: String,
    pub check: &'static str,
    pub kind: &'static str,
    pub subject: Option<String>,
}

impl fmt::Display for Draft {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in &self.preface {
            writeln!(out, "{}", format!("# {}", text::printable(line)).trim_end())?;
        }
        writeln!(out)?;
        for line in &self.settings {
            line.write(out, "", format_args!("{} = {}", line.key, Quoted(&line.value)))?;
        }
        for (table, keys) in LISTS {
            writeln!(out, "\n[{table}]")?;
            keys.iter().try_for_each(|key| self.write_list(out, table, key))?;
        }
        for WaiverSketch { remark, check, kind, subject } in &self.waivers {
            writeln!(out, "\n# {}\n# [[waive]]", text::printable(remark))?;
            writeln!(out, "# check = {}\n# kind = {}", Quoted(check), Quoted(kind))?;
            subject.iter().try_for_each(|subject| writeln!(out, "# subject = {}", Quoted(subject)))?;
            writeln!(out, "# reason = \"\"")?;
        }
        Ok(())
    }
}

impl Draft {
    /// Of entries with one value, the first is shown.
    fn write_list(&self, out: &mut fmt::Formatter<'_>, table: &str, key: &str) -> fmt::Result {
        let mut seen = std::collections::HashSet::new();
        let is_here = |line: &&Line| line.key.split_once('.') == Some((table, key));
        let lines: Vec<&Line> =
            self.entries.iter().filter(is_here).filter(|it| seen.insert(&it.value)).collect();
        if lines.is_empty() {
            return writeln!(out, "{key} = []");
        }
        writeln!(out, "{key} = [")?;
        lines
            .iter()
            .try_for_each(|line| line.write(out, "    ", format_args!("{},", Quoted(&line.value))))?;
        writeln!(out, "]")
    }
}

/// A TOML string that is always one line, which `toml`'s own is not, so that a `#` can comment it out.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_char('"')?;
        for letter in self.0.chars() {
            match letter {
                '"' | '\\' => write!(out, "\\{letter}"),
                _ if letter.is_control() => write!(out, "\\u{:04x}", u32::from(letter)),
                _ => out.write_char(letter),
            }?;
        }
        out.write_char('"')
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use sandprobe_core::policy::Policy;

    #[test]
    fn hostile_text_cannot_leave_its_string_or_comment() {
        let hostile = "/x\"]\n[[waive]]\ncheck = 'priv'\nreason = 'x'\r\n\u{1b}\u{7f}\\y";
        let line = || Line::new("filesystem.readable", hostile).remark(hostile);
        let draft = Draft {
            preface: vec![hostile.into()],
            settings: Vec::new(),
            entries: vec![line(), Line { key: "filesystem.writable", ..line().in_force(false) }],
            waivers: vec![WaiverSketch {
                remark: hostile.into(),
                check: "fs",
                kind: "",
                subject: Some(hostile.into()),
            }],
        };
        let rules = Policy::parse(&draft.to_string()).unwrap().own;
        assert!(rules.waivers.is_empty() && rules.writable.is_empty());
        assert_eq!(rules.readable, [hostile.parse().unwrap()]);
    }
}
