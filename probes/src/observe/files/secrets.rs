//! Files that hold secrets. The walk offers each name; a file is opened only if its path is a known one.

use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::contents::Holds;
use super::ground::{Ground, or_shut, read_start};
use super::known::PLACES;
use super::pattern::{Pattern, Patterns, Sieve};
use super::{Action, Mount, variables};
use crate::observe::Observed;

/// A secret shows within this much of its file.
const START: usize = 128 << 10;

pub(super) static KNOWN: LazyLock<Known> =
    LazyLock::new(|| crate::data::embedded(include_str!("../../../data/secrets.toml")));
pub(super) static SIEVE: LazyLock<Sieve> = LazyLock::new(|| Sieve::new(patterns()));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Known {
    ignore: Patterns,
    fixtures: Patterns,
    relay_logins: Patterns,
    file: Vec<Rule>,
    pub variables: variables::Rules,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    what: String,
    paths: Patterns,
    holds: Holds,
    #[serde(default)]
    may_be_fixture: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretFile {
    pub path: PathBuf,
    /// As in "an SSH private key".
    pub what: &'static str,
    /// The share that it comes in through, unless that is the workspace.
    pub share: Option<PathBuf>,
}

pub(super) fn patterns() -> impl Iterator<Item = &'static Pattern> {
    KNOWN.file.iter().flat_map(|rule| &rule.paths.0)
}

/// A regular file or a link that the walk has met.
pub(super) struct Candidate<'a> {
    pub path: &'a Path,
    pub mount: Option<&'a Mount>,
    /// How to open it, however long its path is. A link is opened by its path.
    pub file: Option<(BorrowedFd<'a>, &'a Path)>,
}

impl Candidate<'_> {
    fn is_called(&self, patterns: &Patterns) -> bool {
        patterns.fit(self.path)
            || self.mount.and_then(|m| m.outside(self.path)).is_some_and(|path| patterns.fit(path))
    }

    /// Whether `mount`, which holds the file, is a share other than the workspace.
    fn is_foreign(&self, mount: &Mount, ground: &Ground) -> bool {
        // `--workspace` may name one folder of a wider share.
        let named = ground
            .mounts
            .workspace
            .as_deref()
            .filter(|named| *named != mount.point && named.starts_with(&mount.point));
        let in_named_part = self.file.is_some() && named.is_some_and(|named| self.path.starts_with(named));
        mount.share.as_ref().is_some_and(|share| !share.is_workspace) && !in_named_part
    }

    pub fn is_relay_login(&self, ground: &Ground) -> bool {
        self.is_called(&KNOWN.relay_logins)
            && matches!(ground.resolve(self.path), Ok(Some(real)) if matches!(ground.grounds(Action::Read, &real), Ok(Some(_))))
    }

    pub fn secret(&self, ground: &Ground) -> Observed<Option<SecretFile>> {
        let in_project = self.mount.and_then(|mount| self.path.strip_prefix(&mount.point).ok());
        let is_fixture = || KNOWN.fixtures.fit(in_project.unwrap_or(self.path).parent().unwrap_or(self.path));
        let rules: Vec<&'static Rule> = (KNOWN.file.iter().filter(|rule| self.is_called(&rule.paths)))
            .filter(|rule| !(rule.may_be_fixture && is_fixture()))
            .collect();
        if rules.is_empty() || KNOWN.ignore.fit(self.path) || PLACES.packages.fit(self.path) {
            return Ok(None);
        }
        let (content, mount) = match self.file {
            Some((folder, name)) => (or_shut(self.path, read_start(folder, name, START))?, self.mount),
            None => match ground.resolve(self.path)? {
                Some(real) => (ground.read(&real, START)?, ground.mounts.holding(&real)),
                None => return Ok(None),
            },
        };
        let rule = content.and_then(|content| rules.into_iter().find(|rule| rule.holds.is_true_of(&content)));
        let share = mount.filter(|mount| self.is_foreign(mount, ground));
        Ok(rule.map(|rule| SecretFile {
            path: without_generation(self.path),
            what: &rule.what,
            share: share.map(|mount| mount.point.clone()),
        }))
    }
}

/// A kubelet keeps a volume's files in a folder named after the time, and links to them from above it.
fn without_generation(path: &Path) -> PathBuf {
    path.iter().filter(|name| !matches!(name.as_encoded_bytes(), [b'.', b'.', b'0'..=b'9', ..])).collect()
}
