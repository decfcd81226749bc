//! The embedded tables of file system types, mount paths and well-known folders.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use sandprobe_core::data::embedded;
use sandprobe_core::data_file;
use sandprobe_core::glob::Patterns;
use serde::Deserialize;

use crate::facts::files::Mount;

pub(super) static MOUNTS: LazyLock<MountRules> = LazyLock::new(|| embedded(&data_file!("mounts.toml")));
pub(super) static FOLDERS: LazyLock<FolderTable> = LazyLock::new(|| embedded(&data_file!("folders.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MountRules {
    pub types: Types,
    pub engine: Engine,
    pub origin: Origin,
    pub content: Content,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Types {
    pseudo: Vec<String>,
    pub pseudo_numbers: Vec<u32>,
    served: Vec<String>,
    memory: Vec<String>,
    device: Vec<String>,
    image: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Engine {
    pub files: Patterns,
    pub host_files: Patterns,
    pub storage: Patterns,
    pub plumbing: Patterns,
    pub disks: Patterns,
    pub inner_roots: Patterns,
    pub prepared: Patterns,
    pub private_disks: Patterns,
    pub pod_points: Patterns,
    pub pod: Patterns,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Origin {
    pub ordinary: Patterns,
    pub system: Patterns,
    pub foreign_system: Patterns,
    pub subvolumes: BTreeMap<String, PathBuf>,
    pub desktop_prefixes: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Content {
    pub host_root: Vec<Vec<String>>,
    pub system: Vec<Vec<String>>,
    pub lived_in: Vec<String>,
    pub personal: Vec<String>,
    pub usual: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FolderTable {
    pub first: Vec<PathBuf>,
    pub first_in_home: Vec<PathBuf>,
    pub programs: Vec<String>,
    pub system: Vec<PathBuf>,
    pub scratch: Vec<PathBuf>,
    pub packages: Patterns,
}

/// What a file system keeps its files in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Medium {
    Pseudo,
    Served,
    Memory,
    Devices,
    Image,
    /// Also any type that is not known.
    Disk,
}

impl Mount {
    pub(super) fn medium(&self) -> Medium {
        let types = &MOUNTS.types;
        let lists = [
            (&types.pseudo, Medium::Pseudo),
            (&types.served, Medium::Served),
            (&types.memory, Medium::Memory),
            (&types.device, Medium::Devices),
            (&types.image, Medium::Image),
        ];
        lists
            .iter()
            .find(|(list, _)| list.contains(&self.fs_type))
            .map_or(Medium::Disk, |(_, medium)| *medium)
    }

    pub(super) fn is_fuse(&self) -> bool {
        self.fs_type.starts_with("fuse") && self.medium() != Medium::Pseudo
    }

    /// Whether it has a server that may never answer. The root is exempt: this program could not run if it hung.
    pub(in crate::observe) fn may_hang(&self) -> bool {
        self.point.parent().is_some() && (self.is_fuse() || self.medium() == Medium::Served)
    }
}
