//! Whether a path in the sandbox is a file of the host user's home.

use std::path::{Path, PathBuf};

use sandprobe_core::home::is_home;

use super::view::FsView;
use crate::facts::files::Role;

/// Whether `path` is, or lies below, one of these relative `names` at the top of the host user's home.
pub(super) fn lies_at_top_of_home(
    view: &FsView,
    path: &Path,
    mut names: impl Iterator<Item = PathBuf>,
) -> bool {
    !view.mounts.is_in_workspace(path) && names.any(|name| is_in_home_as(view, path, &name))
}

fn is_in_home_as(view: &FsView, path: &Path, name: &Path) -> bool {
    let here = folder_holding(path, name);
    let is_own_home = view.who.homes.iter().any(|home| Some(&**home) == here);
    if is_own_home && view.mounts.has_host_paths {
        return true;
    }
    let Some(mount) = view.mounts.holding(path) else { return false };
    let (Some(share), Some(outside)) = (&mount.share, mount.outside(path)) else { return false };
    let there = folder_holding(&outside, name);
    if there.is_some_and(is_home) {
        return true;
    }
    if share.role == Role::Home {
        return is_own_home || here == Some(&mount.point);
    }
    // One file or folder that is shared into this user's home under its own name. The table may give its path from
    // the top of a partition, so it counts unless it is known to come from elsewhere in a home.
    is_own_home
        && here.is_some_and(|home| !home.starts_with(&mount.point))
        && there.is_some_and(|folder| !folder.ancestors().any(is_home))
}

/// The folder in which `name` is `path`, or a folder above `path`.
fn folder_holding<'a>(path: &'a Path, name: &Path) -> Option<&'a Path> {
    path.ancestors().find(|step| step.ends_with(name))?.ancestors().nth(name.components().count())
}
