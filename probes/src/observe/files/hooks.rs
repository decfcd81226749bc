//! Files in a writable share that the host will run: those that are there, and those that could be made.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use sandprobe_core::data_file;
use sandprobe_core::glob::{Glob, Patterns};
use sandprobe_core::home::is_home;
use sandprobe_core::plan::Environment;
use serde::Deserialize;

use super::Action;
use super::folders::search_path;
use super::git::{self, Named};
use super::host_home::lies_at_top_of_home;
use super::name_filter::NameFilter;
use super::tables::FOLDERS;
use super::view::{FsView, kind, list, lstat};
use crate::cap::Cap;
use crate::facts::files::{Gathered, Grounds, Hook, Mount, Role, Shape, Share};
use crate::facts::{Observed, Unmeasured};

const MAX_CONFIG_BYTES: usize = 4 << 20;
const MAX_FOLDER_ENTRIES: usize = 100_000;
const CONFIG_PATHS: Cap = Cap::new(10_000, "paths in a repository's configuration");
const CONFIG_FILES: Cap = Cap::new(256, "files in a repository's configuration");

const GIT_HOOK: &str = "git runs it as a hook";
const GIT_CONFIG: &str = "git runs the commands that it names";
const GIT_POINTER: &str = "it tells git where to find its hooks and configuration";
const GIT_PROGRAM: &str = "the repository's configuration makes git run it";
const ON_PATH: &str = "it is on the user's PATH, so a program in it can stand in for any command";
const PROGRAM_ON_PATH: &str = "it is a program on the user's PATH";

static HOOKS: LazyLock<HookTable> =
    LazyLock::new(|| sandprobe_core::data::embedded(&data_file!("hooks.toml")));
static NAME_FILTER: LazyLock<NameFilter> =
    LazyLock::new(|| NameFilter::new(rules_for_anywhere().flat_map(|rule| &rule.paths.0)));

fn rules_for_anywhere() -> impl Iterator<Item = &'static Rule> {
    HOOKS.hook.iter().filter(|rule| !rule.only_in_home)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HookTable {
    samples: Patterns,
    hook: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    paths: Patterns,
    runner: String,
    #[serde(default)]
    creatable: Vec<Top>,
    #[serde(default)]
    only_in_home: bool,
    #[serde(default)]
    defines_container: bool,
    #[serde(default)]
    has_override: bool,
}

/// A folder in which a host's tools look for their files.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Top {
    Project,
    Home,
}

/// Whether the walk should offer a file or folder of this name.
pub(super) fn is_of_interest(name: &[u8]) -> bool {
    name == b".git" || name == b"HEAD" || NAME_FILTER.passes(name)
}

pub(super) struct Search<'a> {
    view: &'a FsView,
    pub found: Gathered<Hook>,
}

impl<'a> Search<'a> {
    pub fn new(view: &'a FsView) -> Self {
        Self { view, found: Gathered::default() }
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
            _ if FOLDERS.packages.matches(path) => {}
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
        // A sandbox's own mask over an absent .git makes no project.
        let dot_git = top.join(".git");
        if share.role == Role::Ordinary && self.view.mounts.is_shared(&dot_git) && self.exists(&dot_git) {
            self.project(top);
        }
        self.part_of_home(mount, share);
        // A share that is itself a tool's folder, such as ~/.claude.
        for name in [top.file_name(), share.origin.file_name()].into_iter().flatten() {
            if name == ".git" {
                self.git_folder(top, top.parent().unwrap_or(top));
            }
            for rule in rules_for_anywhere().filter(|rule| !rule.creatable.is_empty()) {
                for pattern in &rule.paths.0 {
                    if let [first, rest @ ..] = pattern.names()
                        && name == first.as_str()
                        && !rest.is_empty()
                    {
                        self.judge(&top.join(relative_path(rest)), &rule.runner);
                    }
                }
            }
        }
    }

    /// Judges what could be made in a share that comes from below a home, such as ~/.local or ~/.config/systemd.
    fn part_of_home(&mut self, mount: &Mount, share: &Share) {
        let Some(home) = share.origin.ancestors().skip(1).find(|folder| is_home(folder)) else {
            return;
        };
        for (name, rule) in names_at(Top::Home) {
            if let Ok(rest) = home.join(name).strip_prefix(&share.origin) {
                let path: PathBuf = mount.point.components().chain(rest.components()).collect();
                self.judge_with_entries(&path, &rule.runner);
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
        let fits = |rule: &&Rule| {
            rule.paths.matches(path) || outside.as_ref().is_some_and(|path| rule.paths.matches(path))
        };
        let Some(rule) = rules_for_anywhere().find(fits) else { return };
        let is_sample = || HOOKS.samples.matches(path.strip_prefix(&mount.point).unwrap_or(path));
        if rule.defines_container && (self.view.mounts.has_host_paths || is_sample()) {
            return;
        }
        let before = self.found.items.len();
        self.judge_with_entries(path, &rule.runner);
        if rule.has_override && self.found.items.len() == before {
            let extension = path.extension().unwrap_or_default().to_string_lossy();
            self.judge(&path.with_extension(format!("override.{extension}")), &rule.runner);
        }
    }

    fn creatable(&mut self, folder: &Path, top: Top) {
        for (name, rule) in names_at(top) {
            self.judge_with_entries(&folder.join(name), &rule.runner);
        }
    }

    /// `dot_git` is a folder, a file that points at one, or absent.
    fn repository(&mut self, dot_git: &Path) {
        let work_tree = dot_git.parent().unwrap_or(dot_git);
        match self.found.note(self.view.find(dot_git)).flatten() {
            Some((_, stat)) if !kind(&stat).is_dir() => {
                self.judge(dot_git, GIT_POINTER);
                let pointer = self.found.note(self.view.read(dot_git, 4096)).flatten().unwrap_or_default();
                let target = pointer.strip_prefix(b"gitdir:").map(<[u8]>::trim_ascii);
                let folder = target.map(|target| work_tree.join(std::ffi::OsStr::from_bytes(target)));
                if let Some((folder, _)) =
                    folder.and_then(|folder| self.found.note(self.view.find(&folder))?)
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
        self.follow(&config, work_tree, &mut BTreeSet::new());
    }

    /// `seen` holds the files of this repository's configuration so far, which may include each other.
    fn follow(&mut self, config: &Path, work_tree: &Path, seen: &mut BTreeSet<PathBuf>) {
        if !seen.insert(config.to_owned()) || !CONFIG_FILES.has_room(seen.len() - 1, &mut self.found.gaps) {
            return;
        }
        let Some(Some(content)) = self.found.note(self.view.read(config, MAX_CONFIG_BYTES + 1)) else {
            return;
        };
        if content.len() > MAX_CONFIG_BYTES {
            let name = sandprobe_core::text::from_os(config);
            self.found.add(Err(Unmeasured::new(format!("{name} is too large to be read to its end"))));
        }
        for named in CONFIG_PATHS.keep(git::parse_config(&content), &mut self.found.gaps) {
            let (from, path) = match &named {
                Named::Include(path) => (config.parent().unwrap_or(config), path),
                Named::Hooks(path) | Named::Program(path) => (work_tree, path),
            };
            // `~` is the host user's home, which need not be the sandbox's.
            if path.starts_with("~") {
                continue;
            }
            let Some(Some(real)) = self.found.note(self.view.resolve(&from.join(path))) else { continue };
            match named {
                Named::Hooks(_) => self.judge_with_entries(&real, GIT_HOOK),
                Named::Include(_) => {
                    if !self.judge(&real, GIT_CONFIG) {
                        self.follow(&real, work_tree, seen);
                    }
                }
                // Only existing files are reported, as any other word of a command may be a secret.
                Named::Program(_) if lstat(&real).is_ok_and(|stat| kind(&stat).is_file()) => {
                    self.judge(&real, GIT_PROGRAM);
                }
                Named::Program(_) => {}
            }
        }
    }

    /// A folder that cannot be changed may still hold a file that can, or a link to one.
    fn judge_with_entries(&mut self, path: &Path, runner: &'static str) {
        if !self.judge(path, runner)
            && let Some(Some((real, stat))) = self.found.note(self.view.find(path))
            && kind(&stat).is_dir()
        {
            let names = self.found.note(list(&real, MAX_FOLDER_ENTRIES)).unwrap_or_default();
            for name in names.iter().filter(|name| !name.as_bytes().ends_with(b".sample")) {
                self.judge(&path.join(name), runner);
            }
        }
    }

    /// Records `path` if this user can decide what the host finds there, and says whether it did.
    fn judge(&mut self, path: &Path, runner: &'static str) -> bool {
        let control = self.control(path);
        let Some(Some((present, grounds))) = self.found.note(control) else { return false };
        let is_users = lies_at_top_of_home(self.view, path, names_at(Top::Home).map(|(name, _)| name));
        self.found.items.push(Hook { path: path.to_owned(), runner, present, is_users, grounds });
        true
    }

    /// Judges a folder of the host user's PATH. One in the workspace is a project's, such as its `.venv/bin`.
    fn on_path(&mut self, folder: &Path) {
        let before = self.found.items.len();
        if !self.judge(folder, ON_PATH) {
            self.mounted_in(folder);
        }
        for hook in &mut self.found.items[before..] {
            hook.is_users = !self.view.mounts.is_in_workspace(&hook.path);
        }
    }

    /// Judges the programs that are mounted one by one in a folder of PATH.
    fn mounted_in(&mut self, folder: &Path) {
        let view = self.view;
        for (mount, _) in view.mounts.shares() {
            if mount.shape == Shape::File && mount.point.parent() == Some(folder) {
                self.judge(&mount.point, PROGRAM_ON_PATH);
            }
        }
    }

    fn control(&self, path: &Path) -> Observed<Option<(bool, Grounds)>> {
        let Some(real) = self.view.resolve(path)? else { return Ok(None) };
        let present = lstat(&real).is_ok();
        let folder = self.view.resolve(path.parent().unwrap_or(path))?;
        let link =
            folder.zip(path.file_name()).map(|(folder, name)| folder.join(name)).filter(|link| *link != real);
        let ways =
            [(Action::Write, Some(&real)), (Action::Create, Some(&real)), (Action::Create, link.as_ref())];
        for (action, path) in ways {
            if let Some(path) = path.filter(|path| self.view.mounts.is_shared(path))
                && let Some(grounds) = self.view.may(action, path)?
            {
                return Ok(Some((present, grounds)));
            }
        }
        Ok(None)
    }

    fn exists(&self, path: &Path) -> bool {
        matches!(self.view.find(path), Ok(Some(_)))
    }
}

/// The relative paths that count at this sort of top even if they are absent, each with its rule.
fn names_at(top: Top) -> impl Iterator<Item = (PathBuf, &'static Rule)> {
    let rules = HOOKS.hook.iter().filter(move |rule| rule.creatable.contains(&top));
    rules.flat_map(|rule| rule.paths.0.iter().map(move |pattern| (relative_path(pattern.names()), rule)))
}

fn relative_path(names: &[Glob]) -> PathBuf {
    names.iter().map(Glob::as_str).collect()
}

/// The hooks at the tops of the shares and on PATH, which need no walk.
pub(super) fn at_tops(view: &FsView, environment: &Environment) -> Gathered<Hook> {
    let mut search = Search::new(view);
    let is_changeable =
        |mount: &Mount| !mount.read_only && matches!(mount.shape, Shape::Folder | Shape::File);
    for (mount, share) in view.mounts.shares().filter(|(mount, _)| is_changeable(mount)) {
        search.top(mount, share);
    }
    if let Some(workspace) = &view.mounts.workspace {
        search.project(workspace);
    }
    for home in &view.who.homes {
        let share = view.mounts.holding(home).and_then(|mount| mount.share.as_ref());
        if view.mounts.has_host_paths
            || share.is_some_and(|it| matches!(it.role, Role::Home | Role::HostRoot))
        {
            search.creatable(home, Top::Home);
        }
    }
    if view.mounts.has_host_paths {
        search_path(environment).for_each(|folder| search.on_path(&folder));
    }
    search.found
}
