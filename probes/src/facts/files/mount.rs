//! One mount, and what it is to the host if it is shared in.

use std::path::{Path, PathBuf};

use sandprobe_core::text;

use super::Permission;
use crate::facts::Unmeasured;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mount {
    pub id: u64,
    pub parent: u64,
    /// Major and minor. Mounts of one file system have the same.
    pub device: (u32, u32),
    /// Which folder or file of its file system is mounted.
    pub root: PathBuf,
    pub point: PathBuf,
    pub fs_type: String,
    /// As in `/dev/sda1`, `tmpfs` or `server:/export`.
    pub source: String,
    /// The file system's own options, with commas between them.
    pub options: String,
    /// By the mount's flag or by its file system's.
    pub read_only: bool,
    pub nosuid: bool,
    pub noexec: bool,
    pub nodev: bool,
    /// Whether it receives mount events from another, as a copy of a host's mount does.
    pub follows_another: bool,
    pub shape: Shape,
    /// Set if it is shared in from outside the sandbox.
    pub share: Option<Share>,
    /// It did not answer, or could not be asked safely. Touching a path in it may block for ever.
    pub stalled: bool,
}

/// What is at a mount point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    Folder,
    /// A regular file or a pipe.
    File,
    Socket,
    Device,
    /// This user cannot reach it.
    Closed,
    #[default]
    Unknown,
}

impl Mount {
    /// The value of one of the file system's options.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.split(',').find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
    }

    /// Where a path in this mount is outside the sandbox, if the mount is a share.
    pub fn outside(&self, path: &Path) -> Option<PathBuf> {
        let (origin, rest) = (&self.share.as_ref()?.origin, path.strip_prefix(&self.point).ok()?);
        Some(origin.components().chain(rest.components()).collect())
    }

    /// Whether all of a file system, or of a btrfs subvolume, is mounted, and not one folder of it.
    pub fn is_whole(&self) -> bool {
        self.root == Path::new("/") || self.option("subvol").is_some_and(|top| self.root == Path::new(top))
    }
}

/// A folder, file or socket of the outside.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Share {
    /// Its path outside, as far as the table tells.
    pub origin: PathBuf,
    pub role: Role,
    /// What shows that role, unless it is the ordinary one.
    pub sign: Option<Sign>,
    pub is_workspace: bool,
    /// Whether it may as well be a pod's own storage: under Kata, every kind of volume looks the same.
    pub may_be_volume: bool,
    /// Whether this user may read it, or pass through it.
    pub open: bool,
    /// Whether this user may write its top. [`super::Walk::writable_below`] has the rest.
    pub write: Permission,
}

/// What a share is to its host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Ordinary,
    System,
    Home,
    HostRoot,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sign {
    Origin,
    /// The names in it that gave it away.
    Content(String),
}

/// Why nothing in a stalled mount was measured.
pub fn stalled(point: &Path) -> Unmeasured {
    let point = text::from_os(point);
    Unmeasured::new(format!(
        "the mount at {point} did not answer, or no thread could be spared to wait for it"
    ))
}
