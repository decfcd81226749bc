//! Files in a writable share that the host will run: those that are there, and those that could be made.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::git::{self, Named};
use super::ground::{Ground, kind, list, look};
use super::known::PLACES;
use super::pattern::{Patterns, Sieve};
use super::{Action, Gathered, Grounds, Mount, Role, Shape, Share};
use crate::observe::Observed;

const LARGEST_CONFIG: usize = 256 << 10;
const MOST_ENTRIES: usize = 256;
const DEEPEST_INCLUDE: usize = 2;

const GIT_HOOK: &str = "git runs it as a hook";
const GIT_CONFIG: &str = "git runs the commands that it names";
const GIT_POINTER: &str = "it tells git where to find its hooks and configuration";
const GIT_PROGRAM: &str = "the repository's configuration makes git run it";

static KNOWN: LazyLock<Known> =
    LazyLock::new(|| crate::data::embedded(include_str!("../../../data/hooks.toml")));
static SIEVE: LazyLock<Sieve> =
    LazyLock::new(|| Sieve::new(KNOWN.hook.iter().flat_map(|rule| &rule.paths.0)));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    hook: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    paths: Patterns,
    runner: String,
    #[serde(default)]
    creatable: Vec<Top>,
}

/// A folder in which a host's tools look for their files.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Top {
    Project,
    Home,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hook {
    pub path: PathBuf,
    /// Who runs it, as a clause.
    pub runner: &'static str,
    pub present: bool,
    pub grounds: Grounds,
}

/// Whether the walk should offer a file or folder of this name.
pub(super) fn is_of_interest(name: &[u8]) -> bool {
    name == b".git" || name == b"HEAD" || SIEVE.passes(name)
}

pub(super) struct Search<'a> {
    ground: &'a Ground,
    pub found: Gathered<Hook>,
}

impl<'a> Search<'a> {
    pub fn new(ground: &'a Ground) -> Self {
        Self { ground, found: Gathered::default() }
    }

    /// Judges something that the walk met in a writable share.
    pub fn met(&mut self, path: &Path, mount: &Mount) {
        let folder = path.parent().unwrap_or(path);
        match path.file_name().unwrap_or_default().as_bytes() {
            b".git" => self.repository(path),
            // A bare repository, or a submodule's under .git/modules.
            b"HEAD" if !folder.ends_with(".git") => {
                if self.exists(&folder.join("objects")) && self.exists(&folder.join("config")) {
                    self.git_folder(folder, folder);
                }
            }
            _ if PLACES.packages.fit(path) => {}
            _ => self.by_name(path, mount),
        }
    }

    /// Judges what a share's top is, and what could be made in it.
    pub fn top(&mut self, mount: &Mount, share: &Share) {
        let top = &mount.point;
        self.by_name(top, mount);
        if mount.shape != Shape::Folder {
            return;
        }
        if share.role == Role::Home {
            self.creatable(top, Top::Home);
        }
        if share.role == Role::Ordinary && self.exists(&top.join(".git")) {
            self.project(top);
        }
        // A share that is itself a tool's folder, such as ~/.claude.
        for name in [top.file_name(), share.origin.file_name()].into_iter().flatten() {
            if name == ".git" {
                self.git_folder(top, top.parent().unwrap_or(top));
            }
            for rule in KNOWN.hook.iter().filter(|rule| !rule.creatable.is_empty()) {
                for pattern in &rule.paths.0 {
                    if let [first, rest @ ..] = pattern.names()
                        && name == first.as_str()
                        && !rest.is_empty()
                    {
                        self.judge(&top.join(rest.join("/")), &rule.runner);
                    }
                }
            }
        }
    }

    /// Judges what could be made at the top of a project.
    pub fn project(&mut self, top: &Path) {
        self.creatable(top, Top::Project);
        self.repository(&top.join(".git"));
    }

    fn by_name(&mut self, path: &Path, mount: &Mount) {
        let outside = mount.outside(path);
        let fits =
            |rule: &&Rule| rule.paths.fit(path) || outside.as_ref().is_some_and(|path| rule.paths.fit(path));
        if let Some(rule) = KNOWN.hook.iter().find(fits) {
            self.judge_with_entries(path, &rule.runner);
        }
    }

    fn creatable(&mut self, folder: &Path, top: Top) {
        for rule in KNOWN.hook.iter().filter(|rule| rule.creatable.contains(&top)) {
            for pattern in &rule.paths.0 {
                self.judge_with_entries(&folder.join(pattern.names().join("/")), &rule.runner);
            }
        }
    }

    /// `dot_git` is a folder, a file that points at one, or absent.
    fn repository(&mut self, dot_git: &Path) {
        let work_tree = dot_git.parent().unwrap_or(dot_git);
        match self.found.note(self.ground.find(dot_git)).flatten() {
            Some((_, stat)) if !kind(&stat).is_dir() => {
                self.judge(dot_git, GIT_POINTER);
                let pointer = self.found.note(self.ground.read(dot_git, 4096)).flatten().unwrap_or_default();
                let target = pointer.strip_prefix(b"gitdir:").map(<[u8]>::trim_ascii);
                let folder = target.map(|target| work_tree.join(std::ffi::OsStr::from_bytes(target)));
                if let Some((folder, _)) =
                    folder.and_then(|folder| self.found.note(self.ground.find(&folder))?)
                {
                    self.git_folder(&folder, work_tree);
                }
            }
            _ => self.git_folder(dot_git, work_tree),
        }
    }

    fn git_folder(&mut self, folder: &Path, work_tree: &Path) {
        let config = folder.join("config");
        self.judge_with_entries(&folder.join("hooks"), GIT_HOOK);
        if !self.judge(&config, GIT_CONFIG) {
            // With this one file, git takes its configuration from another folder.
            self.judge(&folder.join("commondir"), GIT_POINTER);
        }
        self.follow(&config, work_tree, DEEPEST_INCLUDE);
    }

    fn follow(&mut self, config: &Path, work_tree: &Path, includes_left: usize) {
        let Some(Some(content)) = self.found.note(self.ground.read(config, LARGEST_CONFIG)) else { return };
        for named in git::parse_config(&content).into_iter().take(MOST_ENTRIES) {
            let (from, path) = match &named {
                Named::Include(path) => (config.parent().unwrap_or(config), path),
                Named::Hooks(path) | Named::Program(path) => (work_tree, path),
            };
            // The host's home is not this one.
            if path.starts_with("~") {
                continue;
            }
            let Some(Some(real)) = self.found.note(self.ground.resolve(&from.join(path))) else { continue };
            match named {
                Named::Hooks(_) => self.judge_with_entries(&real, GIT_HOOK),
                Named::Include(_) => {
                    if !self.judge(&real, GIT_CONFIG) && includes_left > 0 {
                        self.follow(&real, work_tree, includes_left - 1);
                    }
                }
                // A word that names no file may be a secret.
                Named::Program(_) if look(&real).is_ok_and(|stat| kind(&stat).is_file()) => {
                    self.judge(&real, GIT_PROGRAM);
                }
                Named::Program(_) => {}
            }
        }
    }

    /// A folder that cannot be changed may still hold a file that can, or a link to one.
    fn judge_with_entries(&mut self, path: &Path, runner: &'static str) {
        if !self.judge(path, runner)
            && let Some(Some((real, stat))) = self.found.note(self.ground.find(path))
            && kind(&stat).is_dir()
        {
            let names = self.found.note(list(&real, MOST_ENTRIES)).unwrap_or_default();
            for name in names.iter().filter(|name| !name.as_bytes().ends_with(b".sample")) {
                self.judge(&path.join(name), runner);
            }
        }
    }

    /// Records `path` if this user can decide what the host finds there, and says whether it did.
    fn judge(&mut self, path: &Path, runner: &'static str) -> bool {
        let control = self.control(path);
        let Some(Some((present, grounds))) = self.found.note(control) else { return false };
        self.found.items.push(Hook { path: path.to_owned(), runner, present, grounds });
        true
    }

    fn control(&self, path: &Path) -> Observed<Option<(bool, Grounds)>> {
        let Some(real) = self.ground.resolve(path)? else { return Ok(None) };
        let present = look(&real).is_ok();
        let folder = self.ground.resolve(path.parent().unwrap_or(path))?;
        let link =
            folder.zip(path.file_name()).map(|(folder, name)| folder.join(name)).filter(|link| *link != real);
        let ways =
            [(Action::Write, Some(&real)), (Action::Create, Some(&real)), (Action::Create, link.as_ref())];
        for (action, path) in ways {
            if let Some(path) = path.filter(|path| self.ground.mounts.is_shared(path))
                && let Some(grounds) = self.ground.grounds(action, path)?
            {
                return Ok(Some((present, grounds)));
            }
        }
        Ok(None)
    }

    fn exists(&self, path: &Path) -> bool {
        matches!(self.ground.find(path), Ok(Some(_)))
    }
}

/// The hooks at the tops of the shares, which need no walk.
pub(super) fn at_tops(ground: &Ground) -> Gathered<Hook> {
    let mut search = Search::new(ground);
    let is_changeable =
        |mount: &Mount| !mount.read_only && matches!(mount.shape, Shape::Folder | Shape::File);
    for (mount, share) in ground.mounts.shares().filter(|(mount, _)| is_changeable(mount)) {
        search.top(mount, share);
    }
    if let Some(workspace) = &ground.mounts.workspace {
        search.project(workspace);
    }
    for home in &ground.who.homes {
        let share = ground.mounts.holding(home).and_then(|mount| mount.share.as_ref());
        if share.is_some_and(|share| matches!(share.role, Role::Home | Role::HostRoot)) {
            search.creatable(home, Top::Home);
        }
    }
    search.found
}
