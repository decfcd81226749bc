//! The policy's rules about paths: `deny_read`, `deny_write` and `require_write`.
//!
//! A pattern covers each path that it matches and everything below that path. Matching does no I/O.

use serde::{Deserialize, Serialize};

use crate::SandboxPath;

use std::fmt;
use std::str::FromStr;

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PathRules {
    pub deny_read: DenyList,
    pub deny_write: DenyList,
    pub require_write: Vec<PathPattern>,
}

impl PathRules {
    pub fn is_empty(&self) -> bool {
        self.deny_read.denied.is_empty() && self.deny_write.denied.is_empty() && self.require_write.is_empty()
    }
}

/// What `~` and `./` stand for in the sandbox.
#[derive(Clone, Copy, Debug, Default)]
pub struct Anchors<'a> {
    pub homes: &'a [SandboxPath],
    pub workspace: Option<&'a SandboxPath>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DenyList {
    pub denied: Vec<PathPattern>,
    /// The entries that start with `!`.
    pub exceptions: Vec<PathPattern>,
}

impl DenyList {
    /// The entry that denies this absolute path, if one does.
    ///
    /// The entry that matches nearest to the path decides, and an exception wins a tie. So `/home` with
    /// `!./` leaves the workspace open, and `./**/.env` still denies that file inside it.
    pub fn denial(&self, path: &SandboxPath, anchors: Anchors) -> Option<&PathPattern> {
        let excepted = self.exceptions.iter().filter_map(|pattern| pattern.depth(path, anchors)).max();
        let depths = self.denied.iter().filter_map(|pattern| Some((pattern.depth(path, anchors)?, pattern)));
        let (depth, pattern) = depths.max_by_key(|(depth, _)| *depth)?;
        (Some(depth) > excepted).then_some(pattern)
    }

    /// The entries as a policy writes them.
    pub fn entries(&self) -> impl Iterator<Item = String> {
        let exceptions = self.exceptions.iter().map(|pattern| format!("!{pattern}"));
        self.denied.iter().map(ToString::to_string).chain(exceptions)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Anchor {
    Root,
    Home,
    Workspace,
}

/// A path or a glob. `*`, `?`, `[…]` and `{…,…}` stay within one name, and `**` is any number of names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathPattern {
    pub anchor: Anchor,
    /// The names before the first wildcard.
    literal: Vec<String>,
    /// The names from the first wildcard on.
    globs: Vec<String>,
}

impl PathPattern {
    pub const WORKSPACE: Self = Self { anchor: Anchor::Workspace, literal: Vec::new(), globs: Vec::new() };

    /// The text of a pattern that matches this path and no other.
    pub fn escape(path: &str) -> String {
        path.chars().map(|c| if "*?[]{}".contains(c) { format!("[{c}]") } else { c.into() }).collect()
    }

    pub fn is_glob(&self) -> bool {
        !self.globs.is_empty()
    }

    /// The pattern from its first wildcard on.
    pub fn glob(&self) -> String {
        self.globs.join("/")
    }

    /// The names of a path below the base that the glob is likely to match.
    pub fn example(&self) -> Vec<String> {
        let last = self.globs.len().saturating_sub(1);
        let needed = self.globs.iter().enumerate().filter(|(index, glob)| *glob != "**" || *index == last);
        needed.map(|(_, glob)| example_name(glob)).collect()
    }

    /// The path itself, or for a glob the folder where a search starts. There is one for each home, and
    /// none if `anchors` lacks what the pattern starts from.
    pub fn bases(&self, anchors: Anchors) -> Vec<SandboxPath> {
        let starts: Vec<SandboxPath> = match self.anchor {
            Anchor::Root => vec![SandboxPath::new("/")],
            // A user with no entry in /etc/passwd gets / for a home, which must not make `~` everything.
            Anchor::Home => anchors
                .homes
                .iter()
                .filter(|home| home.is_absolute() && home.parent().is_some())
                .cloned()
                .collect(),
            Anchor::Workspace => anchors.workspace.into_iter().cloned().collect(),
        };
        let join = |start: SandboxPath| self.literal.iter().fold(start, |path, name| path.join(name));
        starts.into_iter().map(join).collect()
    }

    /// Whether the pattern matches this path itself.
    pub fn matches(&self, path: &SandboxPath, anchors: Anchors) -> bool {
        self.depth(path, anchors) == Some(path.iter().count())
    }

    /// Whether the pattern matches this path or a folder above it.
    pub fn covers(&self, path: &SandboxPath, anchors: Anchors) -> bool {
        self.depth(path, anchors).is_some()
    }

    /// Whether the pattern could match something inside this folder, so that a search must enter it.
    pub fn may_match_below(&self, folder: &SandboxPath, anchors: Anchors) -> bool {
        self.bases(anchors).iter().any(|base| match folder.strip_prefix(base) {
            Ok(rest) => {
                let states = rest.iter().fold(self.start(), |states, name| self.step(&states, name));
                states[..self.globs.len()].contains(&true)
            }
            Err(_) => base.starts_with(folder),
        })
    }

    /// The number of components in the longest start of `path` that the pattern matches.
    fn depth(&self, path: &SandboxPath, anchors: Anchors) -> Option<usize> {
        let below = |base: &SandboxPath| {
            let (mut states, mut depth) = (self.start(), base.iter().count());
            let mut deepest = self.globs.is_empty().then_some(depth);
            for name in path.strip_prefix(base).ok()?.iter() {
                (states, depth) = (self.step(&states, name), depth + 1);
                if states[self.globs.len()] {
                    deepest = Some(depth);
                }
            }
            deepest
        };
        self.bases(anchors).iter().filter_map(below).max()
    }

    /// A state `n` is true if the names so far can match the first `n` globs.
    fn start(&self) -> Vec<bool> {
        self.skip_double_stars((0..=self.globs.len()).map(|state| state == 0).collect())
    }

    fn step(&self, states: &[bool], name: &[u8]) -> Vec<bool> {
        let mut next = vec![false; states.len()];
        for (state, glob) in self.globs.iter().enumerate().filter(|(state, _)| states[*state]) {
            next[state] |= glob == "**";
            // A name such as `[id]` also matches itself.
            next[state + 1] |= glob.as_bytes() == name || fast_glob::glob_match(plain(glob), name);
        }
        self.skip_double_stars(next)
    }

    /// `**` may match no name, except at the end: `*/build/**` is what is in `build`, not `build` itself.
    fn skip_double_stars(&self, mut states: Vec<bool>) -> Vec<bool> {
        for state in 1..self.globs.len() {
            states[state] |= states[state - 1] && self.globs[state - 1] == "**";
        }
        states
    }
}

/// Takes the first choice at each wildcard.
fn example_name(glob: &str) -> String {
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
                name += &example_name(choices.split(',').next().unwrap_or_default());
            }
            _ => name.push(next),
        }
    }
    name
}

/// A backslash and a leading `!` are ordinary characters in a name.
fn plain(glob: &str) -> String {
    let glob = glob.replace('\\', "\\\\");
    if glob.starts_with('!') { format!("\\{glob}") } else { glob }
}

/// What follows a leading `~`, `$HOME` or `${HOME}`, without its slash.
pub fn below_home(text: &str) -> Option<&str> {
    let rest = ["~", "$HOME", "${HOME}"].iter().find_map(|home| text.strip_prefix(home))?;
    (rest.is_empty() || rest.starts_with('/')).then(|| rest.trim_start_matches('/'))
}

impl FromStr for PathPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (anchor, rest) = match below_home(text) {
            Some(rest) => (Anchor::Home, rest),
            None if text.starts_with('/') => (Anchor::Root, text),
            None if text == "." || text.starts_with("./") => (Anchor::Workspace, text),
            None => return Err(format!("`{text}` must start with /, with ~/, or with ./ for the workspace")),
        };
        let names = rest.split('/').filter(|name| !matches!(*name, "" | "."));
        let mut literal: Vec<String> = names.map(String::from).collect();
        if literal.iter().any(|name| name == "..") {
            return Err(format!("`{text}`: write the path without `..`"));
        }
        literal.dedup_by(|name, previous| name == "**" && previous == "**");
        let first_glob = literal.iter().position(|name| name.contains(WILDCARDS));
        let mut globs = literal.split_off(first_glob.unwrap_or(literal.len()));
        // A folder covers all below it anyway.
        if globs == ["**"] {
            globs.clear();
        }
        for glob in &globs {
            if glob.contains("**") && glob != "**" {
                return Err(format!("`{text}`: `**` must stand alone between slashes, as in ./**/*.pem"));
            }
            fast_glob::validate(plain(glob))
                .map_err(|error| format!("`{text}` is not a valid glob: {error}"))?;
        }
        Ok(Self { anchor, literal, globs })
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = match self.anchor {
            Anchor::Root => "/",
            Anchor::Home => "~/",
            Anchor::Workspace => "./",
        };
        write!(out, "{start}{}", [&self.literal[..], &self.globs].concat().join("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> PathPattern {
        text.parse().unwrap()
    }

    fn on_a_workstation<T>(ask: impl FnOnce(Anchors) -> T) -> T {
        ask(Anchors { homes: &["/home/a".into()], workspace: Some(&SandboxPath::new("/home/a/w[1]")) })
    }

    #[test]
    fn a_pattern_covers_what_it_matches_and_all_below() {
        for (text, path, expected) in [
            ("/", "/etc", true),
            ("~/.ssh/", "/home/a/.ssh/id", true),
            ("~/.ssh", "/home/a/.ssh2", false),
            ("$HOME/.ssh/**", "/home/a/.ssh", true),
            (".", "/home/a/w[1]/x", true),
            ("./*.csv", "/home/a/w1/x.csv", false),
            ("./*.csv", "/home/a/w[1]/.x.csv", true),
            ("./*.csv", "/home/a/w[1]/d/x.csv", false),
            ("./**/*.csv", "/home/a/w[1]/x.csv", true),
            ("./**/*.csv", "/home/a/w[1]/d/e/x.csv/part", true),
            ("./**/*.csv", "/home/a/x.csv", false),
            ("/**/build/**", "/a/build", false),
            ("/**/build/**", "/a/build/x", true),
            ("/etc/{a,b}.[ch]", "/etc/b.h", true),
            ("/app/[id]/page", "/app/[id]/page", true),
            ("/etc/!*", "/etc/passwd", false),
            (&PathPattern::escape("/a/*{b}[c]"), "/a/*{b}[c]", true),
            (&PathPattern::escape("/a/*{b}[c]"), "/a/xbc", false),
        ] {
            let covered = on_a_workstation(|anchors| pattern(text).covers(&SandboxPath::new(path), anchors));
            assert_eq!(covered, expected, "{text} on {path}");
        }
    }

    #[test]
    fn the_nearest_entry_decides_and_an_exception_wins_a_tie() {
        let list = DenyList {
            denied: ["/home", "./**/.env*"].map(pattern).into(),
            exceptions: ["./", "./**/*.example"].map(pattern).into(),
        };
        let denial =
            |path| on_a_workstation(|it| list.denial(&SandboxPath::new(path), it).map(ToString::to_string));
        assert_eq!(denial("/home/a/.ssh/id").as_deref(), Some("/home"));
        assert_eq!(denial("/home/a/w[1]/d/.env").as_deref(), Some("./**/.env*"));
        for open in ["/etc", "/home/a/w[1]", "/home/a/w[1]/main.c", "/home/a/w[1]/.env.example"] {
            assert_eq!(denial(open), None, "{open}");
        }
    }

    #[test]
    fn a_search_enters_only_folders_that_can_hold_a_match() {
        let enters = |folder| {
            pattern("/srv/*/keys/*.pem").may_match_below(&SandboxPath::new(folder), Anchors::default())
        };
        assert!(["/", "/srv", "/srv/a", "/srv/a/keys"].into_iter().all(enters));
        assert!(!["/etc", "/srv/a/logs", "/srv/a/keys/old"].into_iter().any(enters));
    }

    #[test]
    fn a_glob_matches_its_own_example() {
        for text in ["/**/*.pem", "/a/.env*", "/*/k?/[a-c][!0-9]", "/{*.a,b}.c", "/**/build/**", "/[[]x[]]"] {
            let (glob, anchors) = (pattern(text), Anchors::default());
            let example = glob.bases(anchors)[0].join(glob.example().join("/"));
            assert!(glob.matches(&example, anchors), "{text} on {example:?}");
        }
    }

    #[test]
    fn a_home_of_slash_is_no_home() {
        assert!(pattern("~").bases(Anchors { homes: &["/".into()], workspace: None }).is_empty());
    }

    #[test]
    fn a_pattern_with_two_readings_is_refused() {
        for unclear in ["", ".env", "**/*.pem", "~other/x", "./../x", "./**.pem", "/a/{b/c,d}", "/a/[b"] {
            assert!(unclear.parse::<PathPattern>().is_err(), "{unclear}");
        }
    }
}
