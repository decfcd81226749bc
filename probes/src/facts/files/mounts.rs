//! The mount table, without the mounts that others cover.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::{Mount, Share};
use crate::facts::Unmeasured;
use sandprobe_core::StableSort;

#[derive(Clone, Debug, Default)]
pub struct Mounts {
    /// In the order of their points, so a parent comes before its children. None is covered by another.
    pub list: Vec<Mount>,
    pub workspace: Option<PathBuf>,
    /// Whether the sandbox has the host user's home and PATH, at the paths that the host knows them by.
    pub has_host_paths: bool,
    /// What the table may lack, and why.
    pub gaps: Vec<Unmeasured>,
}

impl Mounts {
    /// Keeps the mounts of a table that no later one covers.
    pub fn new(mut list: Vec<Mount>) -> Self {
        let visible = visible(&list);
        // In place, as a table may have many thousands of entries.
        let mut indices = 0..;
        list.retain(|_| indices.next().is_some_and(|index| visible.contains(&index)));
        list.stable_sort_by(|a, b| a.point.cmp(&b.point));
        list.shrink_to_fit();
        Self { list, ..Self::default() }
    }

    /// The mount whose point is `path`.
    pub fn at(&self, path: &Path) -> Option<&Mount> {
        self.position(path).ok().map(|index| &self.list[index])
    }

    /// The mount that `path` lies in. The path is absolute and leads through no link.
    pub fn holding(&self, path: &Path) -> Option<&Mount> {
        self.index_holding(path).map(|index| &self.list[index])
    }

    /// Whether `path` is shared in from outside, by itself or with a folder above it.
    pub fn is_shared(&self, path: &Path) -> bool {
        self.holding(path).is_some_and(|mount| mount.share.is_some())
    }

    /// Whether `path` lies in a share that is the workspace, or a part of it.
    pub fn is_in_workspace(&self, path: &Path) -> bool {
        self.holding(path).and_then(|mount| mount.share.as_ref()).is_some_and(|share| share.is_workspace)
    }

    /// Whether the way to `path` leads through a mount that may block for ever.
    pub fn is_stalled(&self, path: &Path) -> bool {
        path.ancestors().any(|step| self.at(step).is_some_and(|mount| mount.stalled))
    }

    /// The shares, in the order of their points.
    pub fn shares(&self) -> impl Iterator<Item = (&Mount, &Share)> {
        self.list.iter().filter_map(|mount| Some((mount, mount.share.as_ref()?)))
    }

    pub fn index_holding(&self, path: &Path) -> Option<usize> {
        path.ancestors().find_map(|step| self.position(step).ok())
    }

    /// Whether something is mounted further down than `path`.
    pub fn has_mount_below(&self, path: &Path) -> bool {
        let next = self.position(path).map_or_else(|index| index, |index| index + 1);
        self.list.get(next).is_some_and(|mount| mount.point.starts_with(path))
    }

    fn position(&self, point: &Path) -> Result<usize, usize> {
        self.list.binary_search_by(|mount| mount.point.as_path().cmp(point))
    }
}

/// Follows each mount point down from the root as the kernel does, and returns the entries that it ends at.
fn visible(table: &[Mount]) -> HashSet<usize> {
    let ids: HashSet<u64> = table.iter().map(|mount| mount.id).collect();
    let listed_parent =
        |mount: &Mount| Some(mount.parent).filter(|parent| *parent != mount.id && ids.contains(parent));
    let mut mounted_on: HashMap<(Option<u64>, &Path), usize> = table
        .iter()
        .enumerate()
        .map(|(index, mount)| ((listed_parent(mount), &*mount.point), index))
        .collect();
    let mut points: Vec<&Path> = table.iter().map(|mount| &*mount.point).collect();
    points.stable_sort();
    points.dedup();

    let mut on_top: HashMap<&Path, usize> = HashMap::new();
    for point in points {
        let above = point.ancestors().find_map(|step| on_top.get(step)).map(|&index| table[index].id);
        let mut next = mounted_on.remove(&(above, point)).or_else(|| mounted_on.remove(&(None, point)));
        while let Some(index) = next {
            on_top.insert(point, index);
            next = mounted_on.remove(&(Some(table[index].id), point));
            // A process keeps its root when something is mounted over it, and with it the mounts below.
            let keeps_root = || table.iter().any(|m| m.parent == table[index].id && m.point != point);
            if point == Path::new("/") && next.is_some() && keeps_root() {
                break;
            }
        }
    }
    on_top.into_values().collect()
}
