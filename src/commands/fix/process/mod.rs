//! What the rows for srt, Claude Code, Codex, bubblewrap and Firejail share. Each confines a process among the
//! host's own files.

pub mod proxy;
pub mod script;
pub mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use sandprobe_core::StableSort;
use sandprobe_core::catalog::remedies::{breaks_under, is_agent_login, remedy_for, secret_folder};
use sandprobe_core::digest::name_some;
use sandprobe_core::plan::below_home;
use sandprobe_core::{Launcher, Remedy, data, home};
use serde::Deserialize;

use super::row::{Case, Change, Open};

/// The most paths or names that one change lists.
const MAX_NAMED: usize = 8;
/// Each rule slows the sandbox's start. Past this many, only findings that fail get one.
const MAX_RULES: usize = 200;

pub const OWN_FOLDER_BREAKS: &str = "editing these files from inside the sandbox.";

/// The folders of the host that a sandbox is started with.
pub struct Folders {
    pub current: PathBuf,
    pub home: PathBuf,
}

#[derive(Deserialize)]
struct Programs {
    in_home: Vec<String>,
}

impl Folders {
    pub fn here() -> anyhow::Result<Self> {
        let home = PathBuf::from(std::env::var_os("HOME").context("HOME is not set")?);
        let current = std::env::current_dir().context("cannot find the working directory")?;
        ensure!(current.to_str().and(home.to_str()).is_some(), "HOME or the working directory is not UTF-8");
        Ok(Self { current, home: home.canonicalize().unwrap_or(home) })
    }

    /// The workspace that the first audit found, or else `start`, where the sandbox's commands start.
    pub fn workspace(&self, case: &Case, start: &Path) -> anyhow::Result<PathBuf> {
        let workspace = case.first().workspace.as_ref().map_or(start.into(), PathBuf::from);
        ensure!(
            !self.home.starts_with(&workspace) && !home::is_home_or_parent(&workspace),
            "the workspace would be {}, which holds a whole home: run fix in the project's folder",
            workspace.display()
        );
        Ok(workspace)
    }

    /// The path that a rule of a settings file names.
    pub fn resolve(&self, rule: &str) -> PathBuf {
        let rule = rule.strip_suffix("**").unwrap_or(rule);
        let path = below_home(rule).map_or_else(|| self.current.join(rule), |rest| self.home.join(rest));
        path.canonicalize().unwrap_or_else(|_| path.components().collect())
    }

    /// The path as a person writes it in a settings file.
    pub fn with_tilde(&self, path: &Path) -> String {
        match path.strip_prefix(&self.home) {
            Ok(rest) if rest != Path::new("") => format!("~/{}", rest.display()),
            _ => path.display().to_string(),
        }
    }

    /// What an empty home must still show, read-only, for the user's programs to run. None lies in another.
    pub fn programs(&self, workspace: &Path) -> Vec<PathBuf> {
        let Programs { in_home } = data::embedded(include_str!("programs.toml"));
        let on_path = std::env::var_os("PATH").unwrap_or_default();
        let mut all: Vec<PathBuf> = in_home.iter().map(|name| self.home.join(name)).collect();
        all.extend(std::env::split_paths(&on_path).filter(|folder| folder.starts_with(&self.home)));
        all.retain(|path| path.exists() && !workspace.starts_with(path) && !path.starts_with(workspace));
        all.retain(|path| *path != self.home);
        all.stable_sort();
        all.dedup_by(|later, earlier| later.starts_with(earlier));
        all
    }
}

/// Findings by the path or name that one rule is about.
#[derive(Default)]
pub struct Subjects<'a>(BTreeMap<&'a str, Vec<Open<'a>>>);

impl<'a> Subjects<'a> {
    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.0.keys().copied()
    }

    /// Those that lie in no other.
    pub fn paths(&self) -> Vec<&'a Path> {
        let mut paths: Vec<&Path> = self.names().map(Path::new).filter(|path| path.is_absolute()).collect();
        paths.stable_sort();
        paths.dedup_by(|later, earlier| later.starts_with(*earlier));
        paths
    }

    pub fn findings(&self) -> impl Iterator<Item = Open<'a>> {
        self.0.values().flatten().copied()
    }

    fn add(&mut self, name: &'a str, open: Open<'a>) {
        if open.fails || self.0.len() < MAX_RULES {
            self.0.entry(name).or_default().push(open);
        }
    }
}

/// The open findings, sorted by what closes them.
#[derive(Default)]
pub struct Wanted<'a> {
    /// The host's folders that must not be shared as they are.
    pub shares: Subjects<'a>,
    pub read_only: Subjects<'a>,
    pub hidden: Subjects<'a>,
    /// What the policy requires to be writable.
    pub writable: Subjects<'a>,
    pub variables: Subjects<'a>,
    pub network: Vec<Open<'a>>,
    /// What needs no rule of its own, as the share that it lies in is closed.
    pub gone: Vec<Open<'a>>,
}

impl<'a> Wanted<'a> {
    /// `is_gone` says whether a finding of the first audit goes with its share, given the path and its remedy.
    pub fn of(case: &Case<'a>, launcher: Launcher, is_gone: impl Fn(&Path, Remedy, Open) -> bool) -> Self {
        let mut wanted = Self::default();
        for (round, report) in case.reports.iter().enumerate() {
            for open in Open::of(report) {
                let (subject, kind) = (open.finding.subject.as_str(), open.finding.kind.as_str());
                match (open.check, remedy_for(launcher, open.check, kind, open.finding.remedy)) {
                    ("net.required", _) => {}
                    ("fs.mounts", _) => wanted.shares.add(subject, open),
                    ("fs.rules", _) if kind == "unwritable" => wanted.writable.add(subject, open),
                    (_, Some(Remedy::NoNetwork | Remedy::FilteredNetwork)) => wanted.network.push(open),
                    ("net.proxy", _) => wanted.network.push(open),
                    ("priv.namespaces", _) if subject == "network" => wanted.network.push(open),
                    // Only Claude Code and Codex are sure to keep the agent itself outside the sandbox.
                    (_, Some(Remedy::RemoveVariable))
                        if matches!(launcher, Launcher::ClaudeCode | Launcher::Codex)
                            || !is_agent_login(subject) =>
                    {
                        wanted.variables.add(subject, open)
                    }
                    // Packages are deleted and unpacked all the time, which a mount point would prevent.
                    _ if !open.fails && subject.contains("/node_modules/") => {}
                    (_, Some(remedy))
                        if round == 0
                            && subject.starts_with('/')
                            && matches!(remedy, Remedy::ReadOnlyMount | Remedy::HidePath)
                            && is_gone(Path::new(subject), remedy, open) =>
                    {
                        wanted.gone.push(open)
                    }
                    // The output folder is read-only as a whole, and an earlier run's files in it may be removed.
                    (_, Some(Remedy::ReadOnlyMount)) if Path::new(subject).starts_with(case.out) => {
                        wanted.gone.push(open)
                    }
                    (_, Some(Remedy::ReadOnlyMount)) => wanted.read_only.add(subject, open),
                    (_, Some(Remedy::HidePath)) => {
                        wanted.hidden.add(secret_folder(subject).unwrap_or(subject), open)
                    }
                    ("fs.hooks", _) => wanted.gone.push(open),
                    _ => {}
                }
            }
        }
        wanted
    }

    pub fn closed_with_shares(&self) -> impl Iterator<Item = Open<'a>> {
        self.shares.findings().chain(self.gone.iter().copied())
    }
}

/// A change, with what its remedy may break under this launcher.
pub fn change<'a>(
    launcher: Launcher,
    remedy: Remedy,
    what: impl Into<String>,
    closes: impl IntoIterator<Item = Open<'a>>,
) -> Change {
    Change::new(what, closes, breaks_under(remedy, launcher))
}

pub fn listed(names: impl IntoIterator<Item: AsRef<Path>>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| name.as_ref().display().to_string()).collect();
    name_some(names.iter().map(String::as_str), MAX_NAMED)
}
