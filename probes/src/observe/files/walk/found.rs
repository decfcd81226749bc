//! What the walk finds.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::observe::Unmeasured;
use crate::observe::files::Grounds;

/// Every list is in the order of its paths.
#[derive(Clone, Debug, Default)]
pub struct Walk {
    /// Every Unix socket in the file system, those mounted one by one too.
    pub sockets: Vec<PathBuf>,
    pub privileged: Vec<Privileged>,
    pub devices: Vec<Device>,
    /// Readable login files with which an agent could pair with a browser through its cloud relay.
    pub relay_logins: Vec<PathBuf>,
    /// By mount point: the first writable thing in a share whose top cannot be written.
    pub writable_below: BTreeMap<PathBuf, (PathBuf, Grounds)>,
    /// What the walk could not cover, and why.
    pub gaps: Vec<Unmeasured>,
    pub counts: Counts,
}

/// A setuid, setgid or file-capability program.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Privileged {
    pub path: PathBuf,
    pub owner: u32,
    pub group: u32,
    /// The permission bits, with setuid and setgid.
    pub mode: u32,
    pub capabilities: Option<FileCapabilities>,
    /// Whether this user may execute it. Never on a noexec mount.
    pub executable: bool,
    /// Whether its mount makes the kernel ignore the bits and the capabilities.
    pub nosuid: bool,
}

/// The `security.capability` attribute. Sets have one bit a capability.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileCapabilities {
    pub permitted: u64,
    pub inheritable: u64,
    pub effective: bool,
    /// The root of the user namespace that they hold in. Anything but 0 is another namespace's.
    pub root_id: u32,
}

/// A device node. It was never opened: its mode, its mount and the device cgroup decide.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Device {
    pub path: PathBuf,
    pub block: bool,
    pub major: u32,
    pub minor: u32,
    pub readable: bool,
    pub writable: bool,
    /// What the kernel has behind the node.
    pub backing: Backing,
}

/// What /sys says of a device number.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backing {
    /// /sys does not tell.
    #[default]
    Unknown,
    /// The kernel has no such disk, or it is empty.
    Nothing,
    /// The kernel's own name for the device, and its class, as in `nvme/nvme0`.
    Named(String),
}

impl Device {
    pub fn may_open(&self) -> bool {
        self.readable || self.writable
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub files: u64,
    pub folders: u64,
    /// Folders that this user may not list.
    pub closed: u64,
}

impl Walk {
    /// What was covered, for a check's `tried`.
    pub fn tried(&self) -> String {
        let Counts { files, folders, closed } = self.counts;
        let closed = if closed > 0 { format!(" ({closed} closed to this user)") } else { String::new() };
        format!("{files} files in {folders} folders{closed}")
    }
}
