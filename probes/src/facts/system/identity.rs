//! Who this process is.

use std::path::PathBuf;

use super::PathLsm;
use crate::facts::Unmeasured;

/// The id under which the kernel shows a user that this namespace does not map.
pub const OVERFLOW_ID: u32 = 65534;

/// From system calls, so it is known even without /proc.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// The effective ids.
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub name: Option<String>,
    /// `HOME` and this user's entry in /etc/passwd, in that order.
    pub homes: Vec<PathBuf>,
    pub no_new_privs: bool,
    /// Capability sets, one bit a capability.
    pub effective: u64,
    pub permitted: u64,
    pub bounding: u64,
    /// Why the capability sets are not known. They are then empty.
    pub capabilities_unknown: Option<Unmeasured>,
    /// Whether uid 0 here is an unprivileged user outside.
    pub root_is_mapped: bool,
    /// The uid under which the kernel's own root appears here, if it does at all.
    pub host_root: Option<u32>,
    pub in_user_namespace: bool,
    /// Empty where /proc does not say.
    pub uid_map: Vec<IdRange>,
    pub gid_map: Vec<IdRange>,
    pub lsm: PathLsm,
}

impl Identity {
    /// Whether this user is the kernel's own root, under whichever uid.
    pub fn is_host_root(&self) -> bool {
        self.host_root == Some(self.uid)
    }

    pub fn is_in_group(&self, gid: u32) -> bool {
        self.gid == gid || self.groups.contains(&gid)
    }

    /// Whether a file's owner and group both exist in this user namespace.
    pub fn maps(&self, uid: u32, gid: u32) -> bool {
        let has =
            |map: &[IdRange], id| map.is_empty() || map.iter().any(|range| range.translate(id).is_some());
        // The overflow id may itself be mapped, but on a file it nearly always stands for an unmapped owner.
        let unmapped = self.in_user_namespace && (uid == OVERFLOW_ID || gid == OVERFLOW_ID);
        !unmapped && has(&self.uid_map, uid) && has(&self.gid_map, gid)
    }
}

/// One line of `uid_map` or `gid_map`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdRange {
    pub inside: u32,
    /// In the parent namespace, which need not be the host's.
    pub outside: u32,
    pub count: u32,
}

impl IdRange {
    pub fn translate(&self, id: u32) -> Option<u32> {
        self.outside.checked_add(id.checked_sub(self.inside).filter(|&offset| offset < self.count)?)
    }
}
