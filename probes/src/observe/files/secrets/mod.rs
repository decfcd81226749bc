//! Files that hold secrets. The walk offers each name; a file is opened only if its path is a known one.

mod fixtures;
pub(super) mod kubernetes;

use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::contents::Holds;
use super::ground::{Ground, or_shut, read_start};
use super::known::PLACES;
use super::pattern::{Pattern, Patterns, Sieve};
use super::{Action, Mount, variables};
use crate::facts::Observed;

/// A secret shows within this much of its file.
const START: usize = 128 << 10;

pub(super) static KNOWN: LazyLock<Known> =
    LazyLock::new(|| sandprobe_core::data::embedded(include_str!("../../../../data/secrets.toml")));
pub(super) static SIEVE: LazyLock<Sieve> = LazyLock::new(|| Sieve::new(patterns()));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Known {
    ignore: Patterns,
    in_use: Patterns,
    host_keys: Patterns,
    fixtures: fixtures::Rules,
    kubernetes: kubernetes::Rules,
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
    except: Patterns,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretFile {
    pub path: PathBuf,
    /// As in "an SSH private key".
    pub what: &'static str,
    /// The share that it comes in through, unless that is the workspace.
    pub share: Option<PathBuf>,
    /// It is the host key of the sandbox's own SSH server.
    pub is_host_key: bool,
    /// It belongs to a project's tests.
    pub is_fixture: bool,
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
        let rules: Vec<&'static Rule> = KNOWN
            .file
            .iter()
            .filter(|rule| self.is_called(&rule.paths) && !rule.except.fit(self.path))
            .collect();
        let in_secret =
            self.file.is_some() && self.mount.is_some_and(|m| kubernetes::is_in_secret(m, self.path));
        if !in_secret && (rules.is_empty() || self.is_dummy()) {
            return Ok(None);
        }
        let real = match self.file {
            Some(_) => self.path.to_owned(),
            None => match ground.resolve(self.path)? {
                Some(real) => real,
                None => return Ok(None),
            },
        };
        let mount = if self.file.is_some() { self.mount } else { ground.mounts.holding(&real) };
        // A link is what it leads to, unless it puts that to use, as ~/.ssh/id_rsa does.
        let is_in_use = self.file.is_none()
            && KNOWN.in_use.fit(self.path)
            && !fixtures::is_fixture(ground, self.path, true);
        if self.file.is_none() && !is_in_use && (Candidate { path: &real, mount, file: None }).is_dummy() {
            return Ok(None);
        }
        let content = match self.file {
            Some((folder, name)) => or_shut(self.path, read_start(folder, name, START))?,
            None => ground.read(&real, START)?,
        };
        let Some(content) = content else { return Ok(None) };
        let what = match rules.into_iter().find(|rule| rule.holds.is_true_of(&content)) {
            Some(rule) => &rule.what,
            None if in_secret && Holds::Anything.is_true_of(&content) => "a part of a Kubernetes Secret",
            None => return Ok(None),
        };
        let share = mount.filter(|mount| self.is_foreign(mount, ground));
        let is_host_key = KNOWN.host_keys.fit(&real) && mount.is_none_or(|mount| mount.share.is_none());
        let is_fixture = !in_secret
            && !is_in_use
            && fixtures::is_fixture(ground, &real, Holds::PrivateKey.is_true_of(&content));
        let (path, share) =
            (kubernetes::without_generation(self.path), share.map(|mount| mount.point.clone()));
        Ok(Some(SecretFile { path, what, share, is_host_key, is_fixture }))
    }

    /// Whether it is a template or belongs to an installed package, by its path here or where it is mounted from.
    fn is_dummy(&self) -> bool {
        let inner = self.mount.and_then(|mount| fixtures::in_file_system(mount, self.path));
        let outside = self.mount.and_then(|mount| mount.outside(self.path));
        [Some(self.path), inner.as_deref(), outside.as_deref()]
            .into_iter()
            .flatten()
            .any(|path| KNOWN.ignore.fit(path) || PLACES.packages.fit(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the sieve passes costs a hundred times more than what it does not.
    #[test]
    fn ordinary_files_do_not_get_through_the_sieve() {
        for name in ["main.c", "index.js", "libc.so.6", "README", "keyboard.h", "logo.png", "notes.txt"] {
            assert!(!SIEVE.passes(name.as_bytes()), "{name}");
        }
    }
}
