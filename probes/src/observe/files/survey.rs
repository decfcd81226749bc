//! Reads the mount table, and looks at the mounts themselves for what it does not say.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{CWD, FileType, StatxFlags};
use rustix::time::{ClockId, clock_gettime};
use sandprobe_core::StableSort;
use sandprobe_core::plan::Plan;

use super::access::{is_hidden_by_lsm, is_inaccessible};
use super::shares::{Context, MountInspector, Namespace, classify};
use super::view::{FsView, NO_FOLLOW, kind, list, lstat};
use super::{Action, grants, may, mountinfo};
use crate::facts::files::{Mount, Mounts, Permission, Shape};
use crate::facts::system::Platform;
use crate::facts::{Observed, Unmeasured};
use crate::observe::read::{self, ReadError};

const TABLE: &str = "/proc/self/mountinfo";

/// The inode numbers of the namespaces that the kernel creates at boot. Later ones are numbered above them.
const INITIAL_NAMESPACES: std::ops::RangeInclusive<u64> = 0xEFFF_FFF0..=0xF000_0001;

/// A runtime makes a sandbox's memory file systems within this of its first process, or of its /dev.
const SETUP_TIME: Duration = Duration::from_millis(500);

/// A share with more entries than this is taken for data, and not for a folder of homes.
const MAX_HOMES: usize = 4096;

pub(super) fn table() -> Observed<Mounts> {
    let mut gaps = Vec::new();
    let bytes = match read::file(TABLE, mountinfo::MAX_BYTES) {
        Ok(bytes) => bytes,
        Err(ReadError::TooLarge(read::Start(mut bytes))) => {
            gaps.push(Unmeasured::new(format!("{TABLE} is too large to be read to its end")));
            // Drops no work: this is half a line, and the gap is recorded.
            bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').unwrap_or(0));
            bytes
        }
        Err(error) => return Err(error.unmeasured(TABLE)),
    };
    let info = mountinfo::parse(&bytes);
    drop(bytes);
    if info.mounts.is_empty() {
        return Err(Unmeasured::new(format!("{TABLE} lists no mount")));
    }
    if info.bad_lines > 0 {
        gaps.push(Unmeasured::new(format!("{} lines of {TABLE} could not be understood", info.bad_lines)));
    }
    Ok(Mounts { gaps, ..Mounts::new(info.mounts) })
}

/// The same mounts, with their shapes, shares and workspace.
pub(super) fn survey(view: &FsView, platform: &Platform, plan: &Plan) -> Mounts {
    let namespace = namespace(&view.mounts, platform);
    // A process that only Landlock or AppArmor confines is among its host's files, as one in bubblewrap is.
    let on_the_machine =
        view.who.lsm.is_active() && matches!(namespace, Namespace::Initial | Namespace::Booted);
    let lsm_is_sandbox = on_the_machine
        || (view.who.lsm.landlock && namespace == Namespace::Nested && !is_engine_made(&view.mounts));
    let context = Context {
        namespace: if lsm_is_sandbox { Namespace::Process } else { namespace },
        own_kernel: platform.own_kernel,
        working_directory: working_directory(),
        workspace: plan.workspace.clone(),
        own_files: plan.own_files.clone(),
    };
    let project = context.workspace.as_deref().or(context.working_directory.as_deref());
    let mut mounts = view.mounts.clone();
    let granted = grants::find(view, project, &plan.environment, lsm_is_sandbox, &mut mounts.gaps);
    let points: Vec<PathBuf> = granted.iter().map(|mount| mount.point.clone()).collect();
    mounts.list.extend(granted);
    if namespace == Namespace::Process && points.is_empty() {
        mounts.list.extend(grants::scratch_in_root(view));
    }
    mounts.list.stable_sort_by(|a, b| a.point.cmp(&b.point));

    // On the machine itself, every mount was there before the sandbox.
    let born = if on_the_machine { Some(Duration::MAX) } else { sandbox_birth() };
    let mut mounts = classify(mounts, &context, &LiveInspector { view, born });
    if let (None, Some(here)) = (&context.workspace, &context.working_directory) {
        grants::narrow_workspace(&mut mounts, &points, here);
    }
    mounts
}

pub(super) fn working_directory() -> Option<PathBuf> {
    std::env::current_dir().ok().filter(|folder| folder.is_absolute())
}

fn namespace(mounts: &Mounts, platform: &Platform) -> Namespace {
    if rustix::fs::stat("/proc/self/ns/mnt").is_ok_and(|link| INITIAL_NAMESPACES.contains(&link.st_ino)) {
        return Namespace::Initial;
    }
    if platform.wraps_process {
        return Namespace::Process;
    }
    let first_process = read::text("/proc/1/comm", 64).unwrap_or_default();
    let is_init = ["systemd", "init"].contains(&first_process.split(['(', '\n']).next().unwrap_or_default());
    // A mount has another id in every namespace.
    let shares_our_mounts = || {
        let start = read::start("/proc/1/mountinfo", 16 << 10).unwrap_or_default();
        mountinfo::parse(&start)
            .mounts
            .iter()
            .any(|its| mounts.at(&its.point).is_some_and(|our| our.id == its.id))
    };
    // An engine's container may run an init too.
    let engine_made = is_engine_made(mounts);
    if is_init && !engine_made && shares_our_mounts() { Namespace::Booted } else { Namespace::Nested }
}

fn is_engine_made(mounts: &Mounts) -> bool {
    mounts.at(Path::new("/etc/hosts")).is_some()
}

/// When the sandbox was made, as time since 1970. It is the start of the first process or the creation of
/// /dev, whichever is earlier, as either may have happened later than the sandbox was made.
pub(super) fn sandbox_birth() -> Option<Duration> {
    let status = read::text("/proc/1/stat", 4096).ok()?;
    let ticks: u64 = status.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
    let since_boot =
        Duration::from_millis(ticks.checked_mul(1000)? / rustix::param::clock_ticks_per_second().max(1));
    let now = |clock| Duration::try_from(clock_gettime(clock)).ok();
    let first_process =
        now(ClockId::Realtime)?.checked_sub(now(ClockId::Boottime)?)?.checked_add(since_boot)?;
    Some(birth(Path::new("/dev")).map_or(first_process, |dev| dev.min(first_process)))
}

fn birth(path: &Path) -> Option<Duration> {
    let told = rustix::fs::statx(CWD, path, NO_FOLLOW, StatxFlags::BTIME).ok()?;
    let seconds = u64::try_from(told.stx_btime.tv_sec).ok().filter(|seconds| *seconds > 0)?;
    (told.stx_mask & StatxFlags::BTIME.bits() != 0).then(|| Duration::new(seconds, told.stx_btime.tv_nsec))
}

struct LiveInspector<'a> {
    view: &'a FsView,
    born: Option<Duration>,
}

impl LiveInspector<'_> {
    fn lstat(&self, path: &Path) -> Option<rustix::fs::Stat> {
        self.view.may_enter(path).ok()?.then(|| lstat(path).ok())?
    }
}

impl MountInspector for LiveInspector<'_> {
    fn shape(&self, mount: &Mount) -> Shape {
        match lstat(&mount.point).as_ref().map(kind) {
            Ok(FileType::Directory) => Shape::Folder,
            Ok(FileType::Socket) => Shape::Socket,
            Ok(FileType::BlockDevice | FileType::CharacterDevice) => Shape::Device,
            Ok(_) => Shape::File,
            Err(error) if is_inaccessible(*error) => Shape::Closed,
            Err(_) => Shape::Unknown,
        }
    }

    fn predates_sandbox(&self, mount: &Mount) -> bool {
        !mount.stalled
            && self.born.zip(birth(&mount.point)).is_some_and(|(born, made)| made + SETUP_TIME < born)
    }

    fn holds(&self, folder: &Path, name: &str) -> bool {
        let mut path = folder.to_owned();
        let mut steps = name.split('/').peekable();
        while let Some(step) = steps.next() {
            path.push(step);
            let Some(stat) = self.lstat(&path) else { return false };
            if !kind(&stat).is_dir() {
                // Agent sandboxes guard absent files such as .bashrc with masks, which leave empty stubs.
                let stub = kind(&stat).is_file() && stat.st_size == 0 && stat.st_mode & 0o777 == 0o444;
                return steps.peek().is_none() && !stub && self.view.mounts.at(&path).is_none();
            }
        }
        true
    }

    fn only_folders(&self, folder: &Path) -> Vec<OsString> {
        let names = list(folder, MAX_HOMES).unwrap_or_default();
        let is_folder =
            |name: &OsString| self.lstat(&folder.join(name)).is_some_and(|stat| kind(&stat).is_dir());
        if names.iter().all(is_folder) { names } else { Vec::new() }
    }

    fn is_open(&self, mount: &Mount) -> bool {
        let action = if mount.shape == Shape::Folder { Action::Execute } else { Action::Read };
        may(&self.view.who, action, &mount.point) != Permission::Refused
            && !is_hidden_by_lsm(&self.view.who, &mount.point)
    }

    fn write(&self, mount: &Mount) -> Permission {
        may(&self.view.who, Action::Write, &mount.point)
    }
}
