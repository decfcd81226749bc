//! Asks whether Landlock or AppArmor overrules the kernel's access check, which consults neither.
//!
//! Each question is a system call that passes the module's hook and then has no effect:
//!
//! | Call | Why nothing changes |
//! |---|---|
//! | `open` | nothing is read or written |
//! | `rename` of a path to itself | POSIX defines it to do nothing |
//! | `link` to a folder | no folder can have a hard link |
//! | `mknod` of a device | the thread lacks CAP_MKNOD |
//! | `open` with `O_TMPFILE` | the file has no name, and is gone once closed |

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::access::owns;
use super::view::{NO_FOLLOW, kind};
use crate::facts::system::Identity;

/// The name that is asked about when any new name in a folder will do. It is never created.
const ANY_NAME: &str = "probe-access-test";

const OVERLAYFS_MAGIC: u32 = 0x794c_7630;

/// Of several answers to one question, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Answer {
    Unknown,
    Refused,
    Allowed,
}

impl Answer {
    fn of<T>(result: rustix::io::Result<T>) -> Self {
        match result {
            Ok(_) => Self::Allowed,
            Err(Errno::ACCESS) => Self::Refused,
            Err(_) => Self::Unknown,
        }
    }

    /// Asks another question, unless this one got through.
    fn or(self, next: impl FnOnce() -> Self) -> Self {
        if self == Self::Allowed { self } else { self.max(next()) }
    }
}

/// A path that starts at `folder`. Links are followed.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub who: &'a Identity,
    pub folder: BorrowedFd<'a>,
    pub path: &'a Path,
}

impl Target<'_> {
    /// For a file, a folder, or a device that is safe to open.
    pub fn read(self) -> Answer {
        Answer::of(self.open(OFlags::RDONLY))
    }

    /// For a file or folder whose owner would have to change its mode before reading it.
    pub fn read_after_chmod(self) -> Answer {
        if self.who.lsm.apparmor {
            return self.rename();
        }
        // Landlock does not restrict chmod, and its rules on a folder hold for all below it.
        Target { path: parent_of(self.path), ..self }.read()
    }

    /// For a regular file.
    pub fn write(self) -> Answer {
        // Opening for writing wakes file watchers, and makes overlayfs copy the file up. So it comes second, when
        // it will nearly always be refused.
        if self.rename() == Answer::Allowed {
            return Answer::Allowed;
        }
        match self.open(OFlags::WRONLY | OFlags::APPEND) {
            // A running program is refused before the module is asked.
            Err(Errno::TXTBSY) => self.rename(),
            opened => Answer::of(opened),
        }
    }

    /// Whether the entry may be moved or replaced. The answer is the module's alone: modes are not looked at.
    pub fn replace(self) -> Answer {
        // Seccomp can answer with the same error, but then it does so for an empty path too.
        let is_blocked = || rustix::fs::renameat(self.folder, c"", self.folder, c"") != Err(Errno::NOENT);
        match Answer::of(rustix::fs::renameat(self.folder, self.path, self.folder, self.path)) {
            Answer::Refused if is_blocked() => Answer::Unknown,
            answer => answer,
        }
    }

    /// As [`Self::replace`], but unknown for a link, whose own folder says nothing about what it leads to.
    pub fn rename(self) -> Answer {
        match rustix::fs::statat(self.folder, self.path, NO_FOLLOW) {
            Ok(stat) if !kind(&stat).is_symlink() => self.replace(),
            _ => Answer::Unknown,
        }
    }

    /// For a folder whose mode lets this user add to it: whether `name`, or else any name, may be added.
    pub fn add(self, name: Option<&OsStr>) -> Answer {
        let Ok(folder) = self.open(OFlags::PATH | OFlags::DIRECTORY) else { return Answer::Unknown };
        let (folder, lsm) = (folder.as_fd(), self.who.lsm);
        let new = name.unwrap_or(OsStr::new(ANY_NAME));
        let by_apparmor = if lsm.apparmor { make_device(folder, new) } else { Answer::Unknown };
        if !lsm.landlock {
            return by_apparmor;
        }
        let answer = by_apparmor.or(|| self.link_folder(folder, new));
        // A rule may allow new files but no new folders. That is rare, and an unnamed file costs an inode, so the
        // walk does not ask this of every folder.
        if answer == Answer::Unknown || name.is_some() { answer.or(|| open_unnamed(folder)) } else { answer }
    }

    /// For a folder whose owner would have to change its mode before adding to it.
    pub fn add_after_chmod(self) -> Answer {
        self.rename().or(|| self.add(None))
    }

    /// Asks for Landlock's right to make a folder.
    fn link_folder(self, folder: BorrowedFd<'_>, name: &OsStr) -> Answer {
        match rustix::fs::linkat(folder, c".", folder, name, AtFlags::empty()) {
            // Only the right to link across folders is missing. The first version says so before it checks any other.
            Err(Errno::XDEV) if self.who.lsm.landlock_abi > 1 => Answer::Allowed,
            // For anyone but the owner, fs.protected_hardlinks gives this error before Landlock is asked.
            Err(Errno::PERM) if rustix::fs::fstat(folder).is_ok_and(|stat| owns(self.who, &stat)) => {
                Answer::Allowed
            }
            linked => Answer::of(linked),
        }
    }

    fn open(self, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        let flags = flags | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        rustix::fs::openat(self.folder, self.path, flags, Mode::empty())
    }
}

pub(super) fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Asks for AppArmor's right to create this name, which is the same for a device as for a file.
fn make_device(folder: BorrowedFd<'_>, name: &OsStr) -> Answer {
    let Ok(held) = rustix::thread::capabilities(None) else { return Answer::Unknown };
    let without = CapabilitySets { effective: held.effective - CapabilitySet::MKNOD, ..held };
    let must_drop = without.effective != held.effective;
    if must_drop {
        let _ = rustix::thread::set_capabilities(None, without);
    }
    let is_dropped = |now: CapabilitySets| !now.effective.contains(CapabilitySet::MKNOD);
    if must_drop && !rustix::thread::capabilities(None).is_ok_and(is_dropped) {
        return Answer::Unknown;
    }
    let null = rustix::fs::makedev(1, 3);
    let made = rustix::fs::mknodat(folder, name, FileType::CharacterDevice, Mode::empty(), null);
    if must_drop {
        let _ = rustix::thread::set_capabilities(None, held);
    }
    if made == Err(Errno::PERM) { Answer::Allowed } else { Answer::of(made) }
}

/// Asks for Landlock's right to write the files in a folder.
fn open_unnamed(folder: BorrowedFd<'_>) -> Answer {
    // Overlayfs would copy the folder up.
    if !rustix::fs::fstatfs(folder).is_ok_and(|found| found.f_type as u32 != OVERLAYFS_MAGIC) {
        return Answer::Unknown;
    }
    let flags = OFlags::TMPFILE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
    Answer::of(rustix::fs::openat(folder, c".", flags, Mode::empty()))
}
