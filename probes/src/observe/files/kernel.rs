//! The kernel's controls that this user may write, and the files that expose it and can be opened.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{CWD, OFlags};
use sandprobe_core::data_file;
use serde::Deserialize;

use super::view::{FsView, if_accessible, is_empty, kind, lstat};
use super::{Action, devices};
use crate::facts::Observed;
use crate::facts::files::{DeviceClass, Gathered, Grounds, KERNEL_LOG, KernelFile, Mount};
use crate::observe::read::open_quietly;

static KERNEL: LazyLock<KernelTable> =
    LazyLock::new(|| sandprobe_core::data::embedded(&data_file!("kernel.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KernelTable {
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

/// Looks in every mount of the kernel's file systems, wherever it is and whichever part it shows.
pub(super) fn observe(view: &FsView) -> Gathered<KernelFile> {
    let mut found = Gathered::default();
    for mount in &view.mounts.list {
        for rule in KERNEL.controls.iter().filter(|rule| rule.fs == mount.fs_type && !mount.read_only) {
            found.add(control(view, mount, rule));
        }
        for rule in KERNEL.windows.iter().filter(|rule| rule.fs == mount.fs_type) {
            found.add(window(view, mount, rule));
        }
    }
    found.add(log(view));
    found
}

fn log(view: &FsView) -> Observed<Option<KernelFile>> {
    let found = view.find(Path::new(KERNEL_LOG))?;
    let Some((real, stat)) = found.filter(|(_, stat)| kind(stat).is_char_device()) else { return Ok(None) };
    let device = devices::examine(&view.who, (CWD, &real), KERNEL_LOG.into(), &stat, false)?;
    let opens = device.readable && device.class().0 == DeviceClass::KernelLog;
    Ok(opens.then_some(KernelFile { path: device.path, gives: "shows the kernel's log", write: None }))
}

/// Where a path of the mount's file system is in the sandbox, unless it is outside the mount or masked.
fn locate(view: &FsView, mount: &Mount, inner: &Path) -> Option<PathBuf> {
    // A cgroup's root reads as `/..` from a namespace below it, and the top is what is mounted.
    let root: PathBuf = mount.root.iter().filter(|name| *name != "/" && *name != "..").collect();
    let path: PathBuf = mount.point.components().chain(inner.strip_prefix(root).ok()?.components()).collect();
    view.mounts.holding(&path).is_some_and(|holder| holder.id == mount.id && !holder.stalled).then_some(path)
}

fn control(view: &FsView, mount: &Mount, rule: &'static Rule) -> Observed<Option<KernelFile>> {
    let Some(path) = locate(view, mount, &rule.path) else { return Ok(None) };
    let is_stub = rule.beside.as_ref().is_some_and(|beside| {
        let beside = path.with_file_name(beside);
        let folder = beside.parent().unwrap_or(&beside);
        lstat(folder).is_ok() && lstat(&beside).is_err()
    });
    if is_stub || (rule.namespaced && view.who.root_is_mapped) {
        return Ok(None);
    }
    // procfs lets nobody change a mode.
    let write = view.may(Action::Write, &path)?.filter(|&how| how != Grounds::Chmod || rule.fs != "proc");
    Ok(write.map(|how| KernelFile { path, gives: &rule.gives, write: Some(how) }))
}

/// These files are opened, because the kernel checks for a capability at that point and their mode does not show it.
fn window(view: &FsView, mount: &Mount, rule: &'static Rule) -> Observed<Option<KernelFile>> {
    let Some(path) = locate(view, mount, &rule.path) else { return Ok(None) };
    let opens = match if_accessible(&path, lstat(&path))?.as_ref().map(kind) {
        Some(kind) if kind.is_dir() => !is_empty(&path)?,
        Some(kind) if kind.is_file() => {
            if_accessible(&path, open_quietly(CWD, &path, OFlags::empty()))?.is_some()
        }
        _ => false,
    };
    Ok(opens.then_some(KernelFile { path, gives: &rule.gives, write: None }))
}
