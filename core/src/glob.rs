//! The one glob dialect, for policies, waivers and the embedded data files.
//!
//! | Syntax | Matches |
//! |---|---|
//! | `*` | any part of one name, a leading dot included |
//! | `?` | one byte of a name |
//! | `[a-c]`, `[!a-c]` | one byte that is, or is not, in the class |
//! | `{a,b}` | either choice |
//! | `**` | any number of names, if it stands alone between slashes |
//!
//! A backslash and a leading `!` are ordinary characters, and `[*]` is a literal star. A glob also matches its own
//! text, so a folder that is called `[id]` needs no escaping.

use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// [`Progress`] has one bit for each name of a glob, and one more.
const MAX_NAMES: usize = u128::BITS as usize - 1;

pub fn has_wildcard(text: &str) -> bool {
    text.contains(WILDCARDS)
}

/// The glob that matches `text` and nothing else.
pub fn escape(text: &str) -> String {
    text.chars().map(|c| if "*?[]{}".contains(c) { format!("[{c}]") } else { c.into() }).collect()
}

/// A glob over one name, or over a whole text in which `/` separates names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Glob {
    text: String,
    /// The same glob in fast-glob's syntax. `None` if it has no wildcard.
    translated: Option<String>,
}

impl Glob {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_literal(&self) -> bool {
        self.translated.is_none()
    }

    pub fn matches(&self, text: impl AsRef<[u8]>) -> bool {
        let text = text.as_ref();
        self.text.as_bytes() == text
            || self.translated.as_ref().is_some_and(|glob| fast_glob::glob_match(glob, text))
    }

    /// The text before the first wildcard and after the last. Whatever matches starts and ends with these.
    pub fn literal_ends(&self) -> (&str, &str) {
        let start = self.text.split(WILDCARDS).next().unwrap_or_default();
        (start, self.text.rsplit(['*', '?', ']', '}']).next().unwrap_or_default())
    }

    /// A text that is likely to match: it takes the first choice at each wildcard.
    pub fn example(&self) -> String {
        example_of(&self.text)
    }

    /// Whether this is `**`.
    pub fn is_recursive(&self) -> bool {
        self.text == "**"
    }
}

fn example_of(glob: &str) -> String {
    let (mut name, mut chars) = (String::new(), glob.chars());
    while let Some(next) = chars.next() {
        match next {
            '*' => name.push_str("new"),
            '?' => name.push('x'),
            '[' => {
                // The first character of a class may be `]`.
                name.extend(chars.next().map(|first| if "!^".contains(first) { '_' } else { first }));
                chars.find(|&next| next == ']');
            }
            '{' => {
                let choices: String = chars.by_ref().take_while(|&next| next != '}').collect();
                name += &example_of(choices.split(',').next().unwrap_or_default());
            }
            _ => name.push(next),
        }
    }
    name
}

impl FromStr for Glob {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !has_wildcard(text) {
            return Ok(Self { text: text.into(), translated: None });
        }
        // To fast-glob, a backslash escapes and a leading `!` negates, which would turn a waiver into its opposite.
        let mut translated = text.replace('\\', "\\\\");
        if translated.starts_with('!') {
            translated.insert(0, '\\');
        }
        fast_glob::validate(&translated).map_err(|error| error.to_string())?;
        Ok(Self { text: text.into(), translated: Some(translated) })
    }
}

impl TryFrom<String> for Glob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Glob> for String {
    fn from(glob: Glob) -> Self {
        glob.text
    }
}

/// A glob over a path that is matched one name at a time, so that a search can tell which folders to enter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Glob>")]
pub struct PathGlob(Vec<Glob>);

/// How far a [`PathGlob`] has matched. Bit `n` is set if the names so far can match its first `n` globs.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    globs: &'a [Glob],
    states: u128,
}

impl PathGlob {
    pub const EMPTY: Self = Self(Vec::new());

    pub fn from_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        names.into_iter().map(Glob::from_str).collect::<Result<Vec<_>, _>>()?.try_into()
    }

    pub fn names(&self) -> &[Glob] {
        &self.0
    }

    /// The state before the first name of a path.
    pub fn start(&self) -> Progress<'_> {
        let mut progress = Progress { globs: &self.0, states: 0 };
        progress.reach(0);
        progress
    }
}

impl TryFrom<Vec<Glob>> for PathGlob {
    type Error = String;

    fn try_from(names: Vec<Glob>) -> Result<Self, String> {
        if names.len() > MAX_NAMES {
            return Err(format!("it has more than {MAX_NAMES} names"));
        }
        Ok(Self(names))
    }
}

impl Progress<'_> {
    /// The state after one more name.
    pub fn step(self, name: &[u8]) -> Self {
        let mut next = Self { states: 0, ..self };
        for (state, glob) in self.globs.iter().enumerate().filter(|(state, _)| self.states >> state & 1 != 0)
        {
            if glob.is_recursive() {
                next.reach(state);
                next.reach(state + 1);
            } else if glob.matches(name) {
                next.reach(state + 1);
            }
        }
        next
    }

    /// Whether the names so far match the whole glob.
    pub fn is_match(self) -> bool {
        self.states >> self.globs.len() != 0
    }

    /// Whether more names could make a match.
    pub fn may_match_below(self) -> bool {
        self.states & !(1 << self.globs.len()) != 0
    }

    /// `**` may match no name, except at the end: `*/build/**` is what is in `build`, not `build` itself.
    fn reach(&mut self, state: usize) {
        self.states |= 1 << state;
        if state + 1 < self.globs.len() && self.globs[state].is_recursive() {
            self.reach(state + 1);
        }
    }
}

/// A path as a data file writes it. Unless it starts with `/`, it may lie in any folder, as if `**/` came before
/// it. `FOLDER/**` is that folder and all below it.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    glob: PathGlob,
    is_relative: bool,
    covers_below: bool,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (folder, is_relative) = (text.strip_suffix("/**"), !text.starts_with('/'));
        let names = folder.unwrap_or(&text).split('/').filter(|name| !name.is_empty());
        let glob = PathGlob::from_names(is_relative.then_some("**").into_iter().chain(names))?;
        Ok(Self { glob, is_relative, covers_below: folder.is_some() })
    }
}

impl Pattern {
    /// The names as the data file has them, without a last `**`.
    pub fn names(&self) -> &[Glob] {
        &self.glob.names()[usize::from(self.is_relative)..]
    }

    fn matches(&self, path: &[&[u8]]) -> bool {
        // The walk tries hundreds of patterns on many files, and one name nearly always rules a pattern out.
        let candidates = if self.covers_below { path } else { &path[path.len().saturating_sub(1)..] };
        if self.names().last().is_some_and(|last| !candidates.iter().any(|name| last.matches(name))) {
            return false;
        }
        let mut progress = self.glob.start();
        for name in path {
            if self.covers_below && progress.is_match() {
                break;
            }
            progress = progress.step(name);
        }
        progress.is_match()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Patterns(pub Vec<Pattern>);

impl Patterns {
    /// Whether any of them matches a Linux path.
    pub fn matches(&self, path: impl AsRef<Path>) -> bool {
        let names = path.as_ref().as_os_str().as_encoded_bytes().split(|&byte| byte == b'/');
        let names: Vec<&[u8]> = names.filter(|name| !name.is_empty()).collect();
        self.0.iter().any(|pattern| pattern.matches(&names))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_data_files_pattern_matches_whole_names() {
        for (pattern, path, expected) in [
            (".aws/credentials", "/home/a/.aws/credentials", true),
            (".aws/credentials", ".aws/credentials", true),
            (".aws/credentials", "/home/a/x.aws/credentials", false),
            (".aws/credentials", "/home/a/.aws/credentials/more", false),
            ("/home/*", "/home/a", true),
            ("/home/*", "/home", false),
            ("/home/*", "/home/a/b", false),
            ("/home/*", "/x/home/a", false),
            ("/etc/**", "/etc", true),
            ("/etc/**", "/etc/a/b", true),
            ("/etc/**", "/a/etc", false),
            ("/etc/**", "/", false),
            ("lib/python*/**", "/usr/lib/python3.12/test/key.pem", true),
            ("volumes/*/_data/**", "/volumes/volumes/a/_data/x", true),
            ("*service*account*.json", "/my-service_account.json", true),
            ("*.pem", "/a.pem.txt", false),
            ("systemd/**/io.{a,b}", "/run/systemd/x/y/io.b", true),
            ("systemd/**/io.{a,b}", "/run/systemd/io.a", true),
        ] {
            let patterns = Patterns(vec![pattern.to_owned().try_into().unwrap()]);
            assert_eq!(patterns.matches(path), expected, "{pattern} on {path}");
        }
    }

    #[test]
    fn a_backslash_and_an_exclamation_mark_are_ordinary_characters() {
        let matches = |glob: &str, text: &str| glob.parse::<Glob>().unwrap().matches(text);
        assert!(matches(r"a\*", r"a\b") && !matches(r"a\*", "a*"));
        assert!(matches("!a*", "!ab") && !matches("!a*", "b"));
        assert!(matches(&escape("*{a}[b]?"), "*{a}[b]?") && !matches(&escape("*"), "a"));
    }

    #[test]
    fn the_literal_ends_stop_at_every_kind_of_wildcard() {
        for (glob, ends) in [("id_*", ("id_", "")), ("a?b*.c", ("a", ".c")), ("k[0-9].{a,b}z", ("k", "z"))] {
            assert_eq!(glob.parse::<Glob>().unwrap().literal_ends(), ends);
        }
    }

    #[test]
    fn the_longest_glob_matches_and_a_longer_one_is_refused() {
        let longest = PathGlob::from_names(["*"; MAX_NAMES]).unwrap();
        let end = (0..MAX_NAMES).fold(longest.start(), |progress, _| progress.step(b"a"));
        assert!(end.is_match() && !end.may_match_below());
        assert!(PathGlob::from_names(["*"; MAX_NAMES + 1]).is_err());
    }
}
