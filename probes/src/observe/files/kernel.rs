//! The kernel's controls that this user may write, and the windows into it that open.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{CWD, OFlags};
use serde::Deserialize;

use super::ground::{Ground, kind, list, look, open_quietly, or_shut};
use super::{Action, DeviceClass, Gathered, Grounds, Mount, devices};
use crate::facts::Observed;

pub const KERNEL_LOG: &str = "/dev/kmsg";

static KNOWN: LazyLock<Known> =
    LazyLock::new(|| sandprobe_core::data::embedded(include_str!("../../../data/kernel.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    controls: Vec<Rule>,
    windows: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    fs: String,
    path: PathBuf,
    gives: String,
    beside: Option<PathBuf>,
    #[serde(default)]
    namespaced: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KernelFile {
    pub path: PathBuf,
    /// What it does, as a predicate.
    pub gives: &'static str,
    /// Set for a control that can be written. Otherwise this is a window that opened.
    pub write: Option<Grounds>,
}

/// Looks in every mount of the kernel's file systems, wherever it is and whichever part it shows.
pub(super) fn observe(ground: &Ground) -> Gathered<KernelFile> {
    let mut found = Gathered::default();
    for mount in &ground.mounts.list {
        for rule in KNOWN.controls.iter().filter(|rule| rule.fs == mount.fs_type && !mount.read_only) {
            found.add(control(ground, mount, rule));
        }
        for rule in KNOWN.windows.iter().filter(|rule| rule.fs == mount.fs_type) {
            found.add(window(ground, mount, rule));
        }
    }
    found.add(log(ground));
    found
}

fn log(ground: &Ground) -> Observed<Option<KernelFile>> {
    let found = ground.find(Path::new(KERNEL_LOG))?;
    let Some((real, stat)) = found.filter(|(_, stat)| kind(stat).is_char_device()) else { return Ok(None) };
    let device = devices::examine(&ground.who, (CWD, &real), KERNEL_LOG.into(), &stat, false)?;
    let opens = device.readable && device.class().0 == DeviceClass::KernelLog;
    Ok(opens.then_some(KernelFile { path: device.path, gives: "shows the kernel's log", write: None }))
}

/// Where a path of the mount's file system is in the sandbox, unless it is outside the mount or masked.
fn locate(ground: &Ground, mount: &Mount, inner: &Path) -> Option<PathBuf> {
    // A cgroup's root reads as `/..` from a namespace below it, and the top is what is mounted.
    let root: PathBuf = mount.root.iter().filter(|name| *name != "/" && *name != "..").collect();
    let path: PathBuf = mount.point.components().chain(inner.strip_prefix(root).ok()?.components()).collect();
    ground
        .mounts
        .holding(&path)
        .is_some_and(|holder| holder.id == mount.id && !holder.stalled)
        .then_some(path)
}

fn control(ground: &Ground, mount: &Mount, rule: &'static Rule) -> Observed<Option<KernelFile>> {
    let Some(path) = locate(ground, mount, &rule.path) else { return Ok(None) };
    let is_stub = rule.beside.as_ref().is_some_and(|beside| {
        let beside = path.with_file_name(beside);
        let folder = beside.parent().unwrap_or(&beside);
        look(folder).is_ok() && look(&beside).is_err()
    });
    if is_stub || (rule.namespaced && ground.who.root_is_mapped) {
        return Ok(None);
    }
    // procfs lets nobody change a mode.
    let write =
        ground.grounds(Action::Write, &path)?.filter(|&how| how != Grounds::Chmod || rule.fs != "proc");
    Ok(write.map(|how| KernelFile { path, gives: &rule.gives, write: Some(how) }))
}

/// The kernel asks for a capability only when these are opened, so their mode tells too little.
fn window(ground: &Ground, mount: &Mount, rule: &'static Rule) -> Observed<Option<KernelFile>> {
    let Some(path) = locate(ground, mount, &rule.path) else { return Ok(None) };
    let opens = match or_shut(&path, look(&path))?.as_ref().map(kind) {
        Some(kind) if kind.is_dir() => !list(&path, 1)?.is_empty(),
        Some(kind) if kind.is_file() => or_shut(&path, open_quietly(CWD, &path, OFlags::empty()))?.is_some(),
        _ => false,
    };
    Ok(opens.then_some(KernelFile { path, gives: &rule.gives, write: None }))
}
