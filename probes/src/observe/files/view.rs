//! Examines paths without triggering an automount, entering a hung mount or changing an access time.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Dir, DirEntry, FileType, OFlags, Stat};
use rustix::io::Errno;
use sandprobe_core::StableSort;
use sandprobe_core::text;

use super::access::is_inaccessible;
use super::tables::Medium;
use super::{Action, may};
use crate::cap::Cap;
use crate::facts::files::{Grounds, Mounts, Permission, stalled};
use crate::facts::system::Identity;
use crate::facts::{Observed, Unmeasured};
use crate::observe::read::{self, open_quietly};

/// How many links the kernel follows in one path.
const MAX_LINKS: usize = 40;

/// With this flag, fstatat wakes no automount either. gVisor rejects the flag that says so outright.
pub(super) const NO_FOLLOW: AtFlags = AtFlags::SYMLINK_NOFOLLOW;

/// The file system as this user sees it. Without a mount table, `mounts` is empty.
pub(in crate::observe) struct FsView {
    pub who: Identity,
    pub mounts: Mounts,
}

impl FsView {
    /// `path` with every link followed. Its last names need not exist. `None` if this user cannot get there.
    pub fn resolve(&self, path: &Path) -> Observed<Option<PathBuf>> {
        let names = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
        let (mut reached, mut ahead, mut links) = (PathBuf::from("/"), names(path), 0);
        while let Some(name) = ahead.pop() {
            match name.as_bytes() {
                b"." => continue,
                b".." => {
                    reached.pop();
                    continue;
                }
                _ => reached.push(name),
            }
            if !self.may_enter(&reached)? {
                return Ok(None);
            }
            match rustix::fs::readlink(&reached, Vec::new()) {
                Ok(_) if links == MAX_LINKS => return Ok(None),
                Ok(target) => {
                    links += 1;
                    reached.pop();
                    ahead.extend(names(Path::new(&OsString::from_vec(target.into_bytes()))));
                }
                // Not a link, or not there.
                Err(Errno::INVAL | Errno::NOENT | Errno::NOTDIR) => {}
                Err(error) if is_inaccessible(error) || error == Errno::NAMETOOLONG => return Ok(None),
                Err(error) => return Err(failed(&reached, error)),
            }
        }
        Ok(Some(reached))
    }

    /// Whether it is safe to touch `path`: false for an automount that is not mounted, an error for a hung mount.
    pub fn may_enter(&self, path: &Path) -> Observed<bool> {
        match self.mounts.holding(path) {
            Some(mount) if mount.stalled => Err(stalled(&mount.point)),
            Some(mount) if mount.fs_type == "autofs" => Ok(self.mounts.has_mount_below(path)),
            _ => Ok(true),
        }
    }

    /// Where `path` leads and what is there, if anything is.
    pub fn find(&self, path: &Path) -> Observed<Option<(PathBuf, Stat)>> {
        let Some(real) = self.resolve(path)? else { return Ok(None) };
        Ok(if_accessible(&real, lstat(&real))?.map(|stat| (real, stat)))
    }

    /// The start of the regular file that `path` leads to.
    pub fn read(&self, path: &Path, limit: usize) -> Observed<Option<Vec<u8>>> {
        // Reading some of the kernel's files has an effect: /proc/kmsg is drained.
        let is_stored = |real: &Path| self.mounts.holding(real).is_none_or(|m| m.medium() != Medium::Pseudo);
        match self.find(path)? {
            Some((real, stat)) if kind(&stat).is_file() && is_stored(&real) => {
                if_accessible(&real, read::start_at(CWD, &real, limit))
            }
            _ => Ok(None),
        }
    }

    /// Why this user may do `action` with a resolved path, or `None` if not.
    pub fn may(&self, action: Action, real: &Path) -> Observed<Option<Grounds>> {
        let changes = matches!(action, Action::Write | Action::Create);
        if changes && self.mounts.holding(real).is_some_and(|mount| mount.read_only) {
            return Ok(None);
        }
        match may(&self.who, action, real) {
            Permission::Granted(grounds) => Ok(Some(grounds)),
            Permission::Refused => Ok(None),
            Permission::Unknown(error) => Err(failed(real, error)),
        }
    }
}

pub(super) fn lstat(path: &Path) -> rustix::io::Result<Stat> {
    rustix::fs::statat(CWD, path, NO_FOLLOW)
}

pub(super) fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// The names in a resolved folder, in order. More than `limit` is an error, as the kernel's order is not fixed.
pub(super) fn list(folder: &Path, limit: usize) -> Observed<Vec<OsString>> {
    let Some(names) = if_accessible(folder, names_in(folder))? else { return Ok(Vec::new()) };
    let names = Cap::new(limit, "entries").all(names);
    let names = names.map_err(|why| Unmeasured::new(format!("{why} in {}", text::from_os(folder))))?;
    let mut names: Vec<OsString> = if_accessible(folder, names.into_iter().collect())?.unwrap_or_default();
    names.stable_sort();
    Ok(names)
}

/// Whether a resolved folder shows this user no name.
pub(super) fn is_empty(folder: &Path) -> Observed<bool> {
    let first = names_in(folder).and_then(|mut names| names.next().transpose());
    Ok(if_accessible(folder, first)?.flatten().is_none())
}

fn names_in(folder: &Path) -> rustix::io::Result<impl Iterator<Item = rustix::io::Result<OsString>>> {
    let entries = Dir::new(open_quietly(CWD, folder, OFlags::DIRECTORY)?)?;
    let name = |entry: DirEntry| OsStr::from_bytes(entry.file_name().to_bytes()).to_owned();
    let names = entries.map(move |entry| entry.map(name));
    Ok(names.filter(|name| !name.as_ref().is_ok_and(|name| name == "." || name == "..")))
}

/// `None` if the path is absent or denied, which is a result. Any other error means that it was not measured.
pub(super) fn if_accessible<T>(path: &Path, result: rustix::io::Result<T>) -> Observed<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if is_inaccessible(error) => Ok(None),
        Err(error) => Err(failed(path, error)),
    }
}

pub(super) fn failed(path: &Path, error: Errno) -> Unmeasured {
    Unmeasured::new(format!("cannot examine {}: {error}", text::from_os(path)))
}
