//! Where the walk starts, in which order, and what it wants of each mount.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use super::super::ground::{Ground, kind};
use super::super::known::{Medium, PLACES};
use super::super::{Mount, Role, Shape, survey};

/// How often a folder that is mounted again and again in the same way is walked.
const MAX_COPIES: usize = 8;

/// One mount as the walk sees it. An area has its mount's index, and one more stands for what the table lacks.
#[derive(Default)]
pub(super) struct Area {
    /// Its top cannot be written, but something below may be.
    pub seeks_writable: bool,
    pub is_writable_share: bool,
    /// Its regular files can give no privilege and cannot be changed, and there may be millions.
    pub is_skimmed: bool,
    pub hung: AtomicBool,
}

/// Why an entry is not entered from its parent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Mount,
    FirstPlace,
}

pub(super) struct Route {
    pub areas: Vec<Area>,
    /// The paths to start from with their areas, the most telling first.
    pub starts: Vec<(PathBuf, usize)>,
    /// For each folder above a start, its entries that are starts or are left out.
    pub stops: HashMap<PathBuf, HashMap<OsString, Stop>>,
}

impl Route {
    pub fn new(ground: &Ground) -> Self {
        let mounts = &ground.mounts;
        let unlisted = mounts.list.len();
        let areas: Vec<Area> = mounts.list.iter().map(area).chain([Area::default()]).collect();
        let mut route = Self { areas, starts: Vec::new(), stops: HashMap::new() };
        let walked = route.worth_walking(ground);

        let homes = &ground.who.homes;
        let in_homes = homes.iter().flat_map(|home| PLACES.first_in_home.iter().map(|name| home.join(name)));
        // A folder above these may be one that cannot be listed, so the walk might never come down to them.
        let here = survey::working_directory().unwrap_or_default();
        let around_here = here.ancestors().filter(|folder| folder.parent().is_some()).map(Path::to_owned);
        let first = PLACES.first.iter().cloned().chain(in_homes).chain(mounts.workspace.clone());
        let first = first.chain(homes.clone()).chain(around_here);
        let first =
            first.filter_map(|place| ground.find(&place).ok()?).filter(|(_, stat)| kind(stat).is_dir());
        let first = first.map(|(place, _)| (mounts.index_holding(&place).unwrap_or(unlisted), place));

        // Single files are quick, the root is the bulk, and a server may be slow.
        let mut rest: Vec<usize> = walked.iter().copied().collect();
        rest.sort_by_key(|&index| {
            let mount = &mounts.list[index];
            (mount.may_hang(), mount.point.parent().is_none(), index)
        });
        let (singles, rest): (Vec<_>, Vec<_>) =
            rest.iter().partition(|&&i| mounts.list[i].shape != Shape::Folder);
        let point = |index: usize| (index, mounts.list[index].point.clone());
        let root = mounts.at(Path::new("/")).is_none().then(|| (unlisted, "/".into()));

        let mut seen = HashSet::new();
        for (area, path) in
            singles.into_iter().map(point).chain(first).chain(rest.into_iter().map(point)).chain(root)
        {
            if (area == unlisted || walked.contains(&area)) && seen.insert(path.clone()) {
                route.stop_at(&path, Stop::FirstPlace);
                route.starts.push((path, area));
            }
        }
        for mount in &mounts.list {
            route.stop_at(&mount.point, Stop::Mount);
        }
        route
    }

    fn worth_walking(&self, ground: &Ground) -> HashSet<usize> {
        let mut copies = HashMap::new();
        let mut is_another_copy = |mount: &'_ Mount| {
            let flags = [mount.read_only, mount.nosuid, mount.noexec, mount.nodev];
            let workspace = mount.share.as_ref().map(|share| share.is_workspace);
            let count = copies.entry((mount.device, mount.root.clone(), flags, workspace)).or_insert(0);
            let enough = *count >= MAX_COPIES;
            // A copy with mounts in it may hide what the next one shows.
            *count += usize::from(!ground.mounts.has_mount_below(&mount.point));
            enough
        };
        (ground.mounts.list.iter().enumerate())
            .filter(|(_, mount)| {
                !mount.stalled && mount.medium() != Medium::Pseudo && mount.shape != Shape::Closed
            })
            .filter(|(index, mount)| {
                mount.shape != Shape::Folder || self.areas[*index].seeks_writable || !is_another_copy(mount)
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

fn area(mount: &Mount) -> Area {
    let Some(share) = &mount.share else { return Area::default() };
    Area {
        seeks_writable: !mount.read_only && !share.write.is_granted(),
        is_writable_share: !mount.read_only,
        is_skimmed: mount.read_only && mount.nosuid && matches!(share.role, Role::HostRoot | Role::Home),
        hung: AtomicBool::new(false),
    }
}
