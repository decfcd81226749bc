//! The paths of `[filesystem]`, and the globs that match a finding's subject.

use std::fmt;
use std::str::FromStr;

use typed_path::{UnixComponent, UnixPath};

use crate::glob::{self, Glob};
use crate::plan::below_home;
use crate::{SandboxPath, home};

/// Whether this absolute path is someone's home folder, or a folder above one.
pub fn holds_a_home(path: &SandboxPath, homes: &[SandboxPath]) -> bool {
    let known = home::PARENTS.iter().chain(&[home::OF_ROOT]).map(UnixPath::new);
    known.chain(homes.iter().map(AsRef::as_ref)).any(|home| home.starts_with(path))
        || home::PARENTS.iter().any(|parent| path.parent() == Some(UnixPath::new(parent)))
}

/// A path and all below it, by component.
#[derive(Clone, Debug, PartialEq)]
pub enum PathRule {
    Absolute(SandboxPath),
    InHome(SandboxPath),
}

impl PathRule {
    /// What is left of `path` below this rule's own.
    pub fn rest_of<'a>(&self, path: &'a SandboxPath, homes: &[SandboxPath]) -> Option<&'a UnixPath> {
        match self {
            Self::Absolute(top) => path.strip_prefix(top).ok(),
            // A user with no entry in /etc/passwd gets / for a home, which must not make `~` everything.
            Self::InHome(rest) => (homes.iter().map(|home| home.join(rest)))
                .filter(|top| top.is_absolute() && top.parent().is_some())
                .find_map(|top| path.strip_prefix(top).ok()),
        }
    }
}

impl FromStr for PathRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.contains('*') {
            return Err(format!("`{text}`: a path covers all below it, and takes no wildcard"));
        }
        if UnixPath::new(text).components().any(|part| part == UnixComponent::ParentDir) {
            return Err(format!("`{text}`: write the path without `..`"));
        }
        let tidy = |path: &str| SandboxPath::from(UnixPath::new(path).normalize().into_vec());
        match below_home(text) {
            Some(rest) => Ok(Self::InHome(tidy(rest))),
            None if text.starts_with('/') => Ok(Self::Absolute(tidy(text))),
            None => Err(format!("`{text}` must start with / or ~/, and be the path that the sandbox sees")),
        }
    }
}

impl fmt::Display for PathRule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absolute(path) => path.fmt(out),
            Self::InHome(rest) => write!(out, "~/{rest}"),
        }
    }
}

/// In a path, `*` stays within one component and `**` does not. Any other subject ignores case.
#[derive(Clone, Debug)]
pub struct SubjectPattern {
    /// For a pattern below `~`, the part after it.
    text: String,
    in_home: bool,
    is_path: bool,
    glob: Option<Glob>,
}

impl SubjectPattern {
    /// A pattern that matches this subject and no other.
    pub fn escape(subject: &str) -> String {
        if subject.contains("://[") { subject.into() } else { glob::escape(subject) }
    }

    pub fn is_exact(&self) -> bool {
        self.glob.is_none()
    }

    pub fn matches(&self, subject: &str, homes: &[SandboxPath]) -> bool {
        if !self.in_home {
            return self.fits(subject)
                || (!self.text.starts_with('/') && self.text.eq_ignore_ascii_case(subject));
        }
        let mut below =
            homes.iter().filter_map(|home| UnixPath::new(subject).strip_prefix(home).ok()?.to_str());
        subject.starts_with('/') && below.any(|rest| self.fits(rest))
    }

    fn fits(&self, subject: &str) -> bool {
        let fits = |glob: &Glob| glob.matches(comparable(subject, self.is_path));
        self.text == subject || self.glob.as_ref().is_some_and(fits)
    }
}

/// Outside a path, case does not count and a slash is a character like any other.
fn comparable(text: &str, is_path: bool) -> String {
    if is_path { text.into() } else { text.to_lowercase().replace('/', "\0") }
}

impl FromStr for SubjectPattern {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let typed = typed.trim();
        if typed.is_empty() {
            return Err("this subject is empty; leave the key out to mean the whole check".into());
        }
        let home = below_home(typed);
        let is_path = home.is_some() || typed.starts_with('/');
        let text = home.unwrap_or(typed);
        let text = Some(text.trim_end_matches('/')).filter(|rest| !rest.is_empty()).unwrap_or(text);
        // The brackets of an IPv6 address are no character class.
        let escaped = match text.split_once("://[") {
            Some((scheme, rest)) => format!("{scheme}://[[]{}", rest.replacen(']', "[]]", 1)),
            None => text.into(),
        };
        let glob =
            (glob::has_wildcard(text).then(|| comparable(&escaped, is_path).parse::<Glob>()).transpose())
                .map_err(|error| format!("this subject is not a sound glob: {error}"))?;
        Ok(Self { text: text.into(), in_home: home.is_some(), is_path, glob })
    }
}

impl fmt::Display for SubjectPattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", if self.in_home { "~/" } else { "" }, self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(rule: &str, path: &str, home: &str) -> bool {
        rule.parse::<PathRule>().unwrap().rest_of(&path.into(), &[home.into()]).is_some()
    }

    #[test]
    fn paths_match_by_component() {
        assert!(covers("/cache/", "/cache", "/"));
        assert!(covers("//cache/./", "/cache/npm", "/"));
        assert!(!covers("/cache", "/cache-of-the-host", "/"));
        assert!(!covers("/cache/npm", "/cache", "/"));
        assert!(covers("~/.claude/", "/home/agent/.claude/x", "/home/agent"));
        assert!(covers("$HOME", "/home/agent/x", "/home/agent"));
        assert!(!covers("~/", "/mnt/x", "/"));
        for unclear in ["", "cache", "./cache", "~other/x", "/cache/*", "/cache/../etc", "C:\\cache", "$X/y"]
        {
            assert!(unclear.parse::<PathRule>().is_err(), "{unclear}");
        }
    }

    #[test]
    fn a_glob_matches_what_it_seems_to() {
        for (pattern, subject, expected) in [
            ("/usr/bin/*", "/usr/bin/passwd", true),
            ("/usr/*", "/usr/bin/passwd", false),
            ("/usr/**", "/usr/bin/passwd", true),
            ("/usr/bin/{su,passwd}", "/usr/bin/su", true),
            ("/usr/bin/Passwd", "/usr/bin/passwd", false),
            ("/cache/", "/cache", true),
            ("/", "/", true),
            ("/", "/cache", false),
            ("*passwd", "/usr/bin/passwd", true),
            ("~/.ssh/*", "/home/agent/.ssh/id", true),
            ("~/.ssh/*", "/mnt/.ssh/id", false),
            ("cap_net_raw", "CAP_NET_RAW", true),
            ("*:5432", "tcp://192.0.2.1:5432", true),
            ("*:5432", "tcp://192.0.2.1:54321", false),
            ("tcp://[2001:db8::1]:*", "tcp://[2001:db8::1]:80", true),
            ("!x*", "tcp://192.0.2.1:80", false),
            ("/opt/\\xff*", "/opt/\\xff.x", true),
        ] {
            let matched =
                pattern.parse::<SubjectPattern>().unwrap().matches(subject, &["/home/agent".into()]);
            assert_eq!(matched, expected, "{pattern} on {subject}");
        }
    }

    #[test]
    fn an_escaped_subject_matches_only_itself() {
        let pattern: SubjectPattern = SubjectPattern::escape("/opt/*{a,b}[c]").parse().unwrap();
        assert!(pattern.matches("/opt/*{a,b}[c]", &[]));
        assert!(!pattern.matches("/opt/xac", &[]));
    }
}
