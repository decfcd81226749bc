//! Device nodes, and what each one is by its number or name.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use sandprobe_core::data_file;
use sandprobe_core::glob::Patterns;
use serde::Deserialize;

pub const KERNEL_LOG: &str = "/dev/kmsg";

static DEVICES: LazyLock<DeviceTable> =
    LazyLock::new(|| sandprobe_core::data::embedded(&data_file!("devices.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DeviceTable {
    device: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    class: DeviceClass,
    what: String,
    numbers: Vec<String>,
    #[serde(default)]
    names: Patterns,
    /// The driver refuses whoever lacks CAP_SYS_RAWIO.
    #[serde(default)]
    raw_io: bool,
}

/// A device node. It was not opened: its mode, its mount and the device cgroup decide.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeviceClass {
    Harmless,
    Common,
    KernelLog,
    GuestChannel,
    Disk,
    Memory,
    Other,
}

impl Device {
    pub fn may_open(&self) -> bool {
        self.readable || self.writable
    }

    /// Whether its driver refuses a process that lacks CAP_SYS_RAWIO.
    pub fn needs_raw_io(&self) -> bool {
        self.rule().is_some_and(|rule| rule.raw_io)
    }

    /// Its class, and what it is in a phrase.
    pub fn class(&self) -> (DeviceClass, &'static str) {
        match self.rule() {
            Some(rule) => (rule.class, &rule.what),
            None if self.block && self.backing == Backing::Nothing => (DeviceClass::Other, "an empty drive"),
            None if self.block => (DeviceClass::Disk, "a disk"),
            None => (DeviceClass::Other, "a driver of the kernel"),
        }
    }

    fn rule(&self) -> Option<&'static Rule> {
        if self.block {
            return None;
        }
        let numbers = [self.major.to_string(), format!("{}:{}", self.major, self.minor)];
        let name = if let Backing::Named(name) = &self.backing { Path::new(name) } else { &self.path };
        let by_number =
            DEVICES.device.iter().find(|rule| numbers.iter().any(|each| rule.numbers.contains(each)));
        by_number.or_else(|| DEVICES.device.iter().find(|rule| rule.names.matches(name)))
    }
}
