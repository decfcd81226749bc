//! The volumes that a kubelet fills. A Secret's files have any name, so they are known by their volume.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use sandprobe_core::glob::Patterns;
use serde::Deserialize;

use super::super::tables::Medium;
use super::SECRETS;
use super::fixtures::in_file_system;
use crate::facts::files::Mount;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rules {
    secret_volumes: Patterns,
    other_volumes: Patterns,
    pod_facts: Patterns,
}

/// A kubelet keeps a volume's files in a folder named after the time, and links to them from above it.
pub(in super::super) fn is_generation(name: &[u8]) -> bool {
    matches!(name, [b'.', b'.', b'0'..=b'9', ..])
}

pub(super) fn without_generation(path: &Path) -> PathBuf {
    path.iter().filter(|name| !is_generation(name.as_encoded_bytes())).collect()
}

/// Whether the walk must offer every file of this mount.
pub(in super::super) fn may_hold_secrets(mount: &Mount) -> bool {
    (mount.read_only && mount.medium() == Medium::Memory && mount.share.is_none())
        || SECRETS.kubernetes.secret_volumes.matches(&mount.root)
}

/// Of the volumes with generations, ConfigMaps are kept on disk and Secrets in memory.
pub(super) fn is_in_secret(mount: &Mount, path: &Path) -> bool {
    let rules = &SECRETS.kubernetes;
    let Some(inner) = in_file_system(mount, path) else { return false };
    let has_generation = inner.iter().map(OsStr::as_encoded_bytes).any(is_generation);
    let is_named = |volumes: &Patterns| volumes.matches(&inner) || volumes.matches(path);
    is_named(&rules.secret_volumes)
        || (has_generation
            && mount.medium() == Medium::Memory
            && !is_named(&rules.other_volumes)
            && !rules.pod_facts.matches(&inner))
}
