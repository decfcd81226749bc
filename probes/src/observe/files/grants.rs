//! The folders that Landlock or AppArmor opens inside a mount that it otherwise protects.
//!
//! Such a rule does what a bind mount does in other sandboxes, so it is entered in the mount table as one. It then
//! has a role, can be the workspace, and can be allowed by a policy. The kernel lists no rules, so the likely
//! folders are tried. The walk finds what can be written elsewhere.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;
use sandprobe_core::CollectByInsert;
use sandprobe_core::plan::Environment;

use super::lsm::{Answer, Target};
use super::tables::{FOLDERS, Medium};
use super::view::{FsView, kind, list};
use super::{Action, guesses, may};
use crate::facts::Unmeasured;
use crate::facts::files::{Mount, Mounts, Role};

const MAX_HOME_ENTRIES: usize = 100_000;

/// `project` is the named workspace or the working directory. `lsm_is_sandbox` says that nothing but the module
/// stands between this process and the machine.
pub(super) fn find(
    view: &FsView,
    project: Option<&Path>,
    environment: &Environment,
    lsm_is_sandbox: bool,
    gaps: &mut Vec<Unmeasured>,
) -> Vec<Mount> {
    if !view.who.lsm.is_active() {
        return Vec::new();
    }
    let search = Search { view, lsm_is_sandbox };
    let homes: Vec<PathBuf> = view.who.homes.iter().filter_map(|home| search.folder(home)).collect();
    let in_homes = homes.iter().flat_map(|home| {
        let listed = list(home, MAX_HOME_ENTRIES).map_err(|why| gaps.push(why)).unwrap_or_default();
        let listed = listed.into_iter().map(PathBuf::from);
        listed.chain(guesses::TABLE.often_granted.iter().cloned()).map(|name| home.join(name))
    });
    let variables =
        ["PATH", "TMPDIR", "XDG_RUNTIME_DIR"].into_iter().filter_map(|name| environment.get(name));
    let likely: BTreeSet<PathBuf> = (project.map(Path::to_owned).into_iter())
        .chain(homes.clone())
        .chain(in_homes)
        .chain(FOLDERS.scratch.iter().cloned())
        .chain(variables.flat_map(std::env::split_paths))
        .filter_map(|path| search.folder(&path))
        .collect();

    let writable = likely.iter().filter_map(|folder| search.writable_top(folder));
    let readable =
        homes.iter().map(PathBuf::as_path).chain(project).filter_map(|folder| search.readable_top(folder));
    let tops: BTreeSet<&Path> = writable.chain(readable).collect_by_insert();
    tops.into_iter().filter_map(|top| as_mount(&view.mounts, top)).collect()
}

/// The scratch folders that are part of a read-write root, as under Firejail, where only modes protect the rest.
/// As mounts they are judged by themselves, and do not make the whole root count as writable.
pub(super) fn scratch_in_root(view: &FsView) -> Vec<Mount> {
    let search = Search { view, lsm_is_sandbox: false };
    let is_in_root = |folder: &PathBuf| {
        view.mounts.holding(folder).is_some_and(|it| it.point.parent().is_none() && !it.read_only)
    };
    let folders: BTreeSet<PathBuf> = FOLDERS.scratch.iter().filter_map(|path| search.folder(path)).collect();
    (folders.into_iter().filter(is_in_root))
        .filter(|folder| may(&view.who, Action::Write, folder).is_granted())
        .filter_map(|folder| as_mount(&view.mounts, &folder))
        .collect()
}

/// A workspace takes in the mount that it is a part of, but a grant does not: the rest of that mount is protected.
pub(super) fn narrow_workspace(mounts: &mut Mounts, grants: &[PathBuf], working_directory: &Path) {
    let Some(wide) = mounts.workspace.clone() else { return };
    let is_ordinary =
        |point| mounts.at(point).and_then(|it| it.share.as_ref()).is_some_and(|it| it.role == Role::Ordinary);
    let mut around =
        grants.iter().filter(|point| working_directory.starts_with(point) && point.starts_with(&wide));
    let Some(top) = around.rfind(|point| is_ordinary(point)) else { return };
    for mount in mounts.list.iter_mut().filter(|mount| !mount.point.starts_with(top)) {
        if let Some(share) = &mut mount.share {
            share.is_workspace = false;
        }
    }
    mounts.workspace = Some(top.clone());
}

struct Search<'a> {
    view: &'a FsView,
    lsm_is_sandbox: bool,
}

impl Search<'_> {
    fn folder(&self, path: &Path) -> Option<PathBuf> {
        let (real, stat) = self.view.find(Some(path).filter(|path| path.is_absolute())?).ok()??;
        kind(&stat).is_dir().then_some(real)
    }

    fn writable_top<'p>(&self, folder: &'p Path) -> Option<&'p Path> {
        let top = self.top(folder, |path| may(&self.view.who, Action::Write, path).is_direct())?;
        // If only the modes protect the folders above it, the module has granted nothing.
        let is_protected = |path| self.target(path).replace() == Answer::Refused;
        // Drops no work: these are the folder and its parent.
        (self.lsm_is_sandbox || top.ancestors().take(2).any(is_protected)).then_some(top)
    }

    fn readable_top<'p>(&self, folder: &'p Path) -> Option<&'p Path> {
        let top = self.top(folder, |path| self.target(path).read() == Answer::Allowed)?;
        super::access::is_hidden_by_lsm(&self.view.who, top.parent()?).then_some(top)
    }

    /// The highest folder up to which `is_open` holds all the way from `folder`, unless that is a mount point.
    fn top<'p>(&self, folder: &'p Path, is_open: impl Fn(&Path) -> bool) -> Option<&'p Path> {
        let point = &self.view.mounts.holding(folder)?.point;
        let top = folder.ancestors().take_while(|path| path.starts_with(point) && is_open(path)).last()?;
        (top != point).then_some(top)
    }

    fn target<'p>(&'p self, path: &'p Path) -> Target<'p> {
        Target { who: &self.view.who, folder: CWD, path }
    }
}

fn as_mount(mounts: &Mounts, top: &Path) -> Option<Mount> {
    let holder =
        mounts.holding(top).filter(|mount| !matches!(mount.medium(), Medium::Pseudo | Medium::Devices))?;
    let root = holder.root.join(top.strip_prefix(&holder.point).ok()?);
    Some(Mount { root, point: top.to_owned(), ..holder.clone() })
}
