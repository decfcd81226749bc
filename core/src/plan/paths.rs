//! The policy's rules about paths: `deny_read`, `deny_write` and `require_write`.
//!
//! A pattern covers each path that it matches and everything below that path. Matching does no I/O.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::SandboxPath;
use crate::glob::{self, Glob, PathGlob};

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

/// A path or a glob. The syntax is that of [`crate::glob`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathPattern {
    pub anchor: Anchor,
    /// The names before the first wildcard.
    literal: Vec<String>,
    /// The names from the first wildcard on.
    globs: PathGlob,
}

impl PathPattern {
    pub const WORKSPACE: Self =
        Self { anchor: Anchor::Workspace, literal: Vec::new(), globs: PathGlob::EMPTY };

    /// The text of a pattern that matches this path and no other.
    pub fn escape(path: &str) -> String {
        glob::escape(path)
    }

    pub fn is_glob(&self) -> bool {
        !self.globs.names().is_empty()
    }

    /// The pattern from its first wildcard on.
    pub fn glob(&self) -> String {
        self.globs.names().iter().map(Glob::as_str).collect::<Vec<_>>().join("/")
    }

    /// The names of a path below the base that the glob is likely to match.
    pub fn example(&self) -> Vec<String> {
        let Some((last, before)) = self.globs.names().split_last() else { return Vec::new() };
        before.iter().filter(|glob| !glob.is_recursive()).chain([last]).map(Glob::example).collect()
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
                rest.iter().fold(self.globs.start(), |progress, name| progress.step(name)).may_match_below()
            }
            Err(_) => base.starts_with(folder),
        })
    }

    /// The number of components in the longest start of `path` that the pattern matches.
    fn depth(&self, path: &SandboxPath, anchors: Anchors) -> Option<usize> {
        let below = |base: &SandboxPath| {
            let (mut progress, mut depth) = (self.globs.start(), base.iter().count());
            let mut deepest = progress.is_match().then_some(depth);
            for name in path.strip_prefix(base).ok()?.iter() {
                (progress, depth) = (progress.step(name), depth + 1);
                if progress.is_match() {
                    deepest = Some(depth);
                }
            }
            deepest
        };
        self.bases(anchors).iter().filter_map(below).max()
    }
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
        let first_glob = literal.iter().position(|name| glob::has_wildcard(name));
        let mut globs = literal.split_off(first_glob.unwrap_or(literal.len()));
        // A folder covers all below it anyway.
        if globs == ["**"] {
            globs.clear();
        }
        if globs.iter().any(|glob| glob.contains("**") && glob != "**") {
            return Err(format!("`{text}`: `**` must stand alone between slashes, as in ./**/*.pem"));
        }
        let globs = PathGlob::from_names(globs.iter().map(String::as_str))
            .map_err(|error| format!("`{text}` is not a valid glob: {error}"))?;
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
        let names =
            self.literal.iter().map(String::as_str).chain(self.globs.names().iter().map(Glob::as_str));
        write!(out, "{start}{}", names.collect::<Vec<_>>().join("/"))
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
