//! Where the walk starts, in which order, and what it wants of each mount.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use super::super::survey;
use super::super::tables::{FOLDERS, Medium};
use super::super::view::{FsView, kind};
use crate::facts::files::{Mount, Role, Shape};
use sandprobe_core::StableSort;

/// How often a folder that is mounted again and again in the same way is walked.
const MAX_COPIES: usize = 8;

/// What the walk does in one mount.
#[derive(Default)]
pub(super) struct MountState {
    /// Its top cannot be written, but something below may be.
    pub seeks_writable: bool,
    pub is_writable_share: bool,
    /// Its regular files are not examined one by one: they can give no privilege and cannot be changed, and
    /// there may be millions.
    pub is_skimmed: bool,
    pub hung: AtomicBool,
}

/// Why an entry is not entered from its parent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Mount,
    Start,
}

pub(super) struct Schedule {
    /// One for each mount, at that mount's index, and a last one for paths that the mount table does not cover.
    pub states: Vec<MountState>,
    /// The paths to start from with their mounts' indices. Those most likely to hold a finding come first.
    pub starts: Vec<(PathBuf, usize)>,
    /// For each folder above a start, its entries that are starts or are left out.
    pub stops: HashMap<PathBuf, HashMap<OsString, Stop>>,
}

impl Schedule {
    pub fn new(view: &FsView) -> Self {
        let mounts = &view.mounts;
        let unlisted = mounts.list.len();
        let states: Vec<MountState> =
            mounts.list.iter().map(state_of).chain([MountState::default()]).collect();
        let mut schedule = Self { states, starts: Vec::new(), stops: HashMap::new() };
        let walked = schedule.worth_walking(view);

        let homes = &view.who.homes;
        let in_homes = homes.iter().flat_map(|home| FOLDERS.first_in_home.iter().map(|name| home.join(name)));
        // A folder above these may be one that cannot be listed, so the walk might never come down to them.
        let here = survey::working_directory().unwrap_or_default();
        let around_here = here.ancestors().filter(|folder| folder.parent().is_some()).map(Path::to_owned);
        let first = FOLDERS.first.iter().cloned().chain(in_homes).chain(mounts.workspace.clone());
        let first = first.chain(homes.clone()).chain(around_here);
        let first = first.filter_map(|place| view.find(&place).ok()?).filter(|(_, stat)| kind(stat).is_dir());
        let first = first.map(|(place, _)| (mounts.index_holding(&place).unwrap_or(unlisted), place));

        // Single files come first, as they are quick. The root is large and a served mount may be slow, so those come last.
        let mut rest: Vec<usize> = walked.iter().copied().collect();
        rest.stable_sort_by_key(|&index| {
            let mount = &mounts.list[index];
            (mount.may_hang(), mount.point.parent().is_none(), index)
        });
        let (singles, rest): (Vec<_>, Vec<_>) =
            rest.iter().partition(|&&i| mounts.list[i].shape != Shape::Folder);
        let point = |index: usize| (index, mounts.list[index].point.clone());
        let root = mounts.at(Path::new("/")).is_none().then(|| (unlisted, "/".into()));

        let mut seen = HashSet::new();
        for (mount_index, path) in
            singles.into_iter().map(point).chain(first).chain(rest.into_iter().map(point)).chain(root)
        {
            if (mount_index == unlisted || walked.contains(&mount_index)) && seen.insert(path.clone()) {
                schedule.stop_at(&path, Stop::Start);
                schedule.starts.push((path, mount_index));
            }
        }
        for mount in &mounts.list {
            schedule.stop_at(&mount.point, Stop::Mount);
        }
        schedule
    }

    fn worth_walking(&self, view: &FsView) -> HashSet<usize> {
        let mut copies = HashMap::new();
        let mut is_another_copy = |mount: &'_ Mount| {
            let flags = [mount.read_only, mount.nosuid, mount.noexec, mount.nodev];
            let workspace = mount.share.as_ref().map(|share| share.is_workspace);
            let count = copies.entry((mount.device, mount.root.clone(), flags, workspace)).or_insert(0);
            let enough = *count >= MAX_COPIES;
            // A copy with mounts in it may hide what the next one shows.
            *count += usize::from(!view.mounts.has_mount_below(&mount.point));
            enough
        };
        (view.mounts.list.iter().enumerate())
            .filter(|(_, mount)| {
                !mount.stalled && mount.medium() != Medium::Pseudo && mount.shape != Shape::Closed
            })
            .filter(|(index, mount)| {
                mount.shape != Shape::Folder || self.states[*index].seeks_writable || !is_another_copy(mount)
            })
            .map(|(index, _)| index)
            .collect()
    }

    fn stop_at(&mut self, path: &Path, stop: Stop) {
        let Some((parent, name)) = path.parent().zip(path.file_name()) else { return };
        for above in parent.ancestors().skip(1) {
            if self.stops.contains_key(above) {
                break;
            }
            self.stops.insert(above.to_owned(), HashMap::new());
        }
        self.stops.entry(parent.to_owned()).or_default().insert(name.to_owned(), stop);
    }
}

fn state_of(mount: &Mount) -> MountState {
    let Some(share) = &mount.share else { return MountState::default() };
    MountState {
        seeks_writable: !mount.read_only && !share.write.is_granted(),
        is_writable_share: !mount.read_only,
        is_skimmed: mount.read_only && mount.nosuid && matches!(share.role, Role::HostRoot | Role::Home),
        hung: AtomicBool::new(false),
    }
}
