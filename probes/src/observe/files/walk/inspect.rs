//! What is made of each entry of a folder.

use std::cell::OnceCell;
use std::ffi::{CStr, CString, OsStr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{FileType, Mode, OFlags, Stat, StatVfsMountFlags};
use rustix::io::Errno;

use super::super::access::{may_at, might_write};
use super::super::secrets::{Candidate, NAME_FILTER, kubernetes};
use super::super::tables::FOLDERS;
use super::super::view::{NO_FOLLOW, kind};
use super::super::{Action, devices, hooks};
use super::Shared;
use super::folder::{Folder, by_path};
use super::schedule::MountState;
use crate::facts::files::{FileCapabilities, Mount, Permission, Privileged};
use crate::observe::read::open_quietly;

/// How far down a volume is searched for the files of a Kubernetes Secret.
const SECRET_VOLUME_DEPTH: usize = 8;
const CAPABILITIES: &CStr = c"security.capability";

pub(super) struct Inspector<'a> {
    shared: &'a Shared,
    folder: &'a Folder,
    descriptor: BorrowedFd<'a>,
    state: &'a MountState,
    mount: Option<&'a Mount>,
    path: OnceCell<PathBuf>,
    /// Whether any name in this folder may be a secret's.
    watched: bool,
    skimmed: bool,
    seeks_writable: bool,
}

impl<'a> Inspector<'a> {
    pub fn new(shared: &'a Shared, folder: &'a Folder, descriptor: BorrowedFd<'a>) -> Self {
        let (state, mount) = (&shared.schedule.states[folder.mount_index], shared.mount(folder.mount_index));
        // The top of a share has another name outside.
        let origin = mount.filter(|_| folder.depth == 0).and_then(|mount| mount.outside(folder.step()));
        let outside_name = origin.as_deref().and_then(Path::file_name).unwrap_or_default();
        let mut inspector = Self {
            shared,
            folder,
            descriptor,
            state,
            mount,
            path: OnceCell::new(),
            watched: NAME_FILTER.watches(folder.name())
                || NAME_FILTER.watches(outside_name.as_bytes())
                || kubernetes::is_generation(folder.name())
                || (folder.depth <= SECRET_VOLUME_DEPTH && mount.is_some_and(kubernetes::may_hold_secrets)),
            skimmed: state.is_skimmed
                && !FOLDERS.programs.iter().any(|name| name.as_bytes() == folder.name()),
            seeks_writable: false,
        };
        inspector.seeks_writable = state.seeks_writable && inspector.comes_first(inspector.folder_path());
        inspector
    }

    /// Inspects a file that is mounted by itself.
    pub fn single(shared: &Shared, file: &Folder) {
        let Some((above, name)) = file.step().parent().zip(file.step().file_name()) else { return };
        let Ok(name) = CString::new(name.as_bytes()) else { return };
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        match by_path(above, |from, path| rustix::fs::openat(from, path, flags, Mode::empty())) {
            Ok(descriptor) => {
                let folder = Folder::start(above, file.mount_index);
                let inspector = Inspector::new(shared, &folder, descriptor.as_fd());
                Inspector { watched: true, skimmed: false, ..inspector }.entry(&name, FileType::Unknown);
                shared.files.fetch_add(1, Relaxed);
            }
            Err(error) => shared.found().error(above, error),
        }
    }

    /// A mount point is walked by itself. But a read-only `.git` may lead back into this folder.
    pub fn mount_point(&self, name: &CStr) {
        self.offer_hook(name);
    }

    /// Returns what the entry turned out to be, if it is there.
    pub fn entry(&self, name: &CStr, listed_as: FileType) -> Option<FileType> {
        let needs_stat = match listed_as {
            FileType::Directory => self.seeks_writable,
            FileType::RegularFile => !self.skimmed,
            FileType::Symlink | FileType::Fifo => false,
            _ => true,
        };
        let mut is = listed_as;
        if needs_stat {
            match rustix::fs::statat(self.descriptor, name, NO_FOLLOW) {
                Ok(stat) => {
                    is = kind(&stat);
                    self.by_mode(name, &stat);
                }
                Err(Errno::NOENT) => return None,
                Err(error) => {
                    self.shared.found().error(&self.path_of(name), error);
                    return None;
                }
            }
        }
        if (is.is_file() || is.is_symlink()) && (self.watched || NAME_FILTER.passes(name.to_bytes())) {
            self.offer_secret(name, is);
        }
        self.offer_hook(name);
        Some(is)
    }

    fn folder_path(&self) -> &Path {
        self.path.get_or_init(|| self.folder.path())
    }

    fn path_of(&self, name: &CStr) -> PathBuf {
        self.folder_path().join(as_path(name))
    }

    fn by_mode(&self, name: &CStr, stat: &Stat) {
        let who = &self.shared.view.who;
        match kind(stat) {
            FileType::Socket => self.shared.found().socket(self.path_of(name)),
            FileType::BlockDevice | FileType::CharacterDevice => {
                let (node, nodev) = ((self.descriptor, as_path(name)), self.mount.is_some_and(|m| m.nodev));
                let device = devices::examine(who, node, self.path_of(name), stat, nodev);
                self.shared.found().device(device);
            }
            FileType::RegularFile if stat.st_mode & 0o6111 != 0 => self.program(name, stat),
            _ => {}
        }
        if self.seeks_writable && (kind(stat).is_file() || kind(stat).is_dir()) && might_write(who, stat) {
            self.try_writable(name);
        }
    }

    fn program(&self, name: &CStr, stat: &Stat) {
        // Without the group's execute bit, setgid marks a file for locking and gives nothing.
        let sets_id = stat.st_mode & 0o4000 != 0 || stat.st_mode & 0o2010 == 0o2010;
        let capabilities = self.capabilities(name);
        if !sets_id && capabilities.is_none() {
            return;
        }
        let may_run = may_at(&self.shared.view.who, Action::Execute, self.descriptor, as_path(name));
        let by_statfs = || {
            rustix::fs::fstatvfs(self.descriptor)
                .is_ok_and(|fs| fs.f_flag.contains(StatVfsMountFlags::NOSUID))
        };
        let program = Privileged {
            path: self.path_of(name),
            owner: stat.st_uid,
            group: stat.st_gid,
            mode: stat.st_mode & 0o7777,
            capabilities,
            executable: may_run != Permission::Refused && !self.mount.is_some_and(|mount| mount.noexec),
            nosuid: self.mount.map_or_else(by_statfs, |mount| mount.nosuid),
        };
        self.shared.found().program(program);
    }

    fn capabilities(&self, name: &CStr) -> Option<FileCapabilities> {
        let mut value = [0; 32];
        let mut read = rustix::fs::lgetxattr(self.path_of(name), CAPABILITIES, &mut value);
        if read == Err(Errno::NAMETOOLONG) {
            let short =
                Path::new(&format!("/proc/self/fd/{}", self.descriptor.as_raw_fd())).join(as_path(name));
            read = rustix::fs::lgetxattr(short, CAPABILITIES, &mut value).or_else(|error| match error {
                Errno::NOENT => open_quietly(self.descriptor, as_path(name), OFlags::empty())
                    .and_then(|file| rustix::fs::fgetxattr(file, CAPABILITIES, &mut value)),
                _ => Err(error),
            });
        }
        match read {
            Ok(length) => FileCapabilities::parse(&value[..length]),
            // None, none possible, or some that hold only in another user namespace.
            Err(
                Errno::NODATA
                | Errno::OPNOTSUPP
                | Errno::NOSYS
                | Errno::OVERFLOW
                | Errno::INVAL
                | Errno::RANGE,
            ) => None,
            Err(error) => {
                self.shared.found().error(&self.path_of(name), error);
                None
            }
        }
    }

    /// The first by name is kept, so that every run gives the same.
    fn comes_first(&self, path: &Path) -> bool {
        self.mount.is_some_and(|mount| {
            self.shared.found().writable_in(&mount.point).is_none_or(|first| path < first)
        })
    }

    fn try_writable(&self, name: &CStr) {
        let path = self.path_of(name);
        let Some(mount) = self.mount.filter(|_| self.comes_first(&path)) else { return };
        match may_at(&self.shared.view.who, Action::Write, self.descriptor, as_path(name)) {
            Permission::Granted(grounds) => self.shared.found().writable(&mount.point, path, grounds),
            Permission::Refused => {}
            Permission::Unknown(error) => self.shared.found().error(&path, error),
        }
    }

    fn offer_secret(&self, name: &CStr, is: FileType) {
        let (path, view) = (self.path_of(name), &*self.shared.view);
        let file = is.is_file().then(|| (self.descriptor, as_path(name)));
        let candidate = Candidate::new(&path, self.mount, file);
        if candidate.is_relay_login(view) {
            self.shared.found().relay_login(path.clone());
        }
        if self.shared.wants.secrets {
            let secret = candidate.secret(view);
            self.shared.found().secret(secret);
            match candidate.included_secrets(view) {
                Ok(included) => included.into_iter().for_each(|it| self.shared.found().secret(Ok(Some(it)))),
                Err(why) => self.shared.found().secret(Err(why)),
            }
        }
    }

    fn offer_hook(&self, name: &CStr) {
        if self.state.is_writable_share
            && self.shared.wants.hooks
            && hooks::is_of_interest(name.to_bytes())
            && let Some(mount) = self.mount
        {
            let mut search = hooks::Search::new(&self.shared.view);
            search.met(&self.path_of(name), mount);
            self.shared.found().hooks(search.found);
        }
    }
}

fn as_path(name: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(name.to_bytes()))
}
