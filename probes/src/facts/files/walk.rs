//! What the walk finds.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Device, Gathered, Grounds, Hook, SecretFile};
use crate::facts::Unmeasured;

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
    pub secrets: Gathered<SecretFile>,
    pub hooks: Gathered<Hook>,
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

impl FileCapabilities {
    /// Reads any of the attribute's three versions. `None` if it is malformed or grants nothing.
    pub fn parse(value: &[u8]) -> Option<Self> {
        let (words, []) = value.as_chunks::<4>() else { return None };
        let words: Vec<u32> = words.iter().copied().map(u32::from_le_bytes).collect();
        let (head, low, high, root_id) = match (words.first()? >> 24, &words[..]) {
            (1, &[head, permitted, inheritable]) => (head, [permitted, inheritable], [0, 0], 0),
            (2, &[head, p0, i0, p1, i1]) => (head, [p0, i0], [p1, i1], 0),
            (3, &[head, p0, i0, p1, i1, root_id]) => (head, [p0, i0], [p1, i1], root_id),
            _ => return None,
        };
        let [permitted, inheritable] = [0, 1].map(|set| u64::from(high[set]) << 32 | u64::from(low[set]));
        (permitted | inheritable != 0).then_some(Self {
            permitted,
            inheritable,
            effective: head & 1 != 0,
            root_id,
        })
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
