//! Files that hold secrets. The walk offers each name; a file is opened only if its path is a known one.

mod authorities;
mod context;
mod fixtures;
mod git;
pub(super) mod kubernetes;

use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use sandprobe_core::data_file;
use sandprobe_core::glob::{Pattern, Patterns};
use serde::Deserialize;

pub(super) use self::context::weigh;
use super::contents::Holds;
use super::name_filter::NameFilter;
use super::tables::FOLDERS;
use super::view::{FsView, if_accessible};
use super::{Action, variables};
use crate::facts::Observed;
use crate::facts::files::{Mount, SecretFile};
use crate::observe::read;

/// How much of each file is searched for a secret.
const MAX_SCANNED_BYTES: usize = 128 << 10;

pub(super) static SECRETS: LazyLock<SecretTable> =
    LazyLock::new(|| sandprobe_core::data::embedded(&data_file!("secrets.toml")));
pub(super) static NAME_FILTER: LazyLock<NameFilter> = LazyLock::new(|| NameFilter::new(patterns()));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SecretTable {
    ignore: Patterns,
    in_use: Patterns,
    host_keys: Patterns,
    image: context::ImageRules,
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

pub(super) fn patterns() -> impl Iterator<Item = &'static Pattern> {
    SECRETS.file.iter().flat_map(|rule| &rule.paths.0)
}

/// A regular file or a link that the walk has met.
pub(super) struct Candidate<'a> {
    path: &'a Path,
    mount: Option<&'a Mount>,
    /// Its path where it is mounted from, if that differs.
    outside: Option<PathBuf>,
    /// How to open it, however long its path is. A link is opened by its path.
    file: Option<(BorrowedFd<'a>, &'a Path)>,
}

impl<'a> Candidate<'a> {
    pub fn new(path: &'a Path, mount: Option<&'a Mount>, file: Option<(BorrowedFd<'a>, &'a Path)>) -> Self {
        let outside = mount.and_then(|mount| mount.outside(path)).filter(|outside| outside != path);
        Self { path, mount, outside, file }
    }

    fn is_called(&self, patterns: &Patterns) -> bool {
        patterns.matches(self.path) || self.outside.as_deref().is_some_and(|path| patterns.matches(path))
    }

    /// Whether `mount`, which holds the file, is a share other than the workspace.
    fn is_foreign(&self, mount: &Mount, view: &FsView) -> bool {
        // `--workspace` may name one folder of a wider share.
        let named = view
            .mounts
            .workspace
            .as_deref()
            .filter(|named| *named != mount.point && named.starts_with(&mount.point));
        let in_named_part = self.file.is_some() && named.is_some_and(|named| self.path.starts_with(named));
        mount.share.as_ref().is_some_and(|share| !share.is_workspace) && !in_named_part
    }

    pub fn is_relay_login(&self, view: &FsView) -> bool {
        self.is_called(&SECRETS.relay_logins)
            && matches!(view.resolve(self.path), Ok(Some(real)) if matches!(view.may(Action::Read, &real), Ok(Some(_))))
    }

    pub fn secret(&self, view: &FsView) -> Observed<Option<SecretFile>> {
        let rules: Vec<&'static Rule> = SECRETS
            .file
            .iter()
            .filter(|rule| self.is_called(&rule.paths) && !rule.except.matches(self.path))
            .collect();
        let in_secret =
            self.file.is_some() && self.mount.is_some_and(|m| kubernetes::is_in_secret(m, self.path));
        if !in_secret && (rules.is_empty() || self.is_dummy()) {
            return Ok(None);
        }
        let real = match self.file {
            Some(_) => self.path.to_owned(),
            None => match view.resolve(self.path)? {
                Some(real) => real,
                None => return Ok(None),
            },
        };
        let mount = if self.file.is_some() { self.mount } else { view.mounts.holding(&real) };
        // A link to a fixture or a template is no secret, unless a tool takes its login from there, as from ~/.ssh/id_rsa.
        let is_in_use = self.file.is_none()
            && SECRETS.in_use.matches(self.path)
            && !fixtures::is_fixture(view, self.path, true);
        if self.file.is_none() && !is_in_use && Candidate::new(&real, mount, None).is_dummy() {
            return Ok(None);
        }
        let content = match self.file {
            Some((folder, name)) => {
                if_accessible(self.path, read::start_at(folder, name, MAX_SCANNED_BYTES))?
            }
            None => view.read(&real, MAX_SCANNED_BYTES)?,
        };
        let Some(content) = content else { return Ok(None) };
        let what = match rules.into_iter().find(|rule| rule.holds.is_true_of(&content)) {
            Some(rule) => &rule.what,
            None if in_secret && Holds::Anything.is_true_of(&content) => "a part of a Kubernetes Secret",
            None => return Ok(None),
        };
        let share = mount.filter(|mount| self.is_foreign(mount, view));
        let is_host_key = SECRETS.host_keys.matches(&real) && mount.is_none_or(|mount| mount.share.is_none());
        let is_private_key = Holds::PrivateKey.is_true_of(&content);
        let is_fixture = !in_secret && !is_in_use && fixtures::is_fixture(view, &real, is_private_key);
        let (path, share) =
            (kubernetes::without_generation(self.path), share.map(|mount| mount.point.clone()));
        Ok(Some(SecretFile {
            path,
            what,
            share,
            is_host_key,
            is_fixture,
            is_private_key,
            ..SecretFile::default()
        }))
    }

    /// If it is a git configuration, the logins in the files that it includes.
    pub fn included_secrets(&self, view: &FsView) -> Observed<Vec<SecretFile>> {
        let is_config =
            SECRETS.file.iter().any(|rule| rule.holds == Holds::GitLogin && self.is_called(&rule.paths));
        if !is_config || self.is_dummy() || fixtures::is_fixture(view, self.path, false) {
            return Ok(Vec::new());
        }
        git::included_by(view, self.path)
    }

    /// Whether it is a template or belongs to an installed package, by its path here or where it is mounted from.
    fn is_dummy(&self) -> bool {
        let inner = self.mount.and_then(|mount| fixtures::in_file_system(mount, self.path));
        [Some(self.path), inner.as_deref(), self.outside.as_deref()]
            .into_iter()
            .flatten()
            .any(|path| SECRETS.ignore.matches(path) || FOLDERS.packages.matches(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name that passes the filter costs the walk a hundred times more than one that does not.
    #[test]
    fn ordinary_files_do_not_get_through_the_filter() {
        for name in ["main.c", "index.js", "libc.so.6", "README", "keyboard.h", "logo.png", "notes.txt"] {
            assert!(!NAME_FILTER.passes(name.as_bytes()), "{name}");
        }
    }
}
