//! Whether this user could rewrite the policy that judges it. Decided without writing.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Access, AtFlags, CWD, Mode, StatVfsMountFlags, StatxAttributes, StatxFlags};
use sandprobe_core::text;

/// How, in a phrase. What came from a pipe cannot be changed.
pub fn of(path: &Path) -> Option<String> {
    let real = path.canonicalize().ok().filter(|real| real.is_file())?;
    if can_change(&real) {
        return Some("can write it".into());
    }
    // A link on the way can be swapped too, except the kernel's own, such as /dev/stdin.
    let typed = std::path::absolute(path).ok();
    let typed = typed.filter(|typed| !typed.starts_with("/dev") && !typed.starts_with("/proc"));
    let mut entries = real.ancestors().chain(typed.iter().flat_map(|typed| typed.ancestors()));
    let folder = entries.find_map(|entry| entry.parent().filter(|folder| can_replace(entry, folder)))?;
    Some(format!("can replace it through the folder {}", text::from_os(folder)))
}

/// An owner can give itself the right to write, unless the mount is read-only.
fn can_change(path: &Path) -> bool {
    let on_writable_mount =
        || rustix::fs::statvfs(path).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::RDONLY));
    rustix::fs::access(path, Access::WRITE_OK).is_ok() || (is_ours(path) && on_writable_mount())
}

fn can_replace(entry: &Path, folder: &Path) -> bool {
    let sticky = folder.metadata().is_ok_and(|about| Mode::from_raw_mode(about.mode()).contains(Mode::SVTX));
    let may_rename = !sticky || is_ours(entry) || is_ours(folder) || rustix::process::geteuid().is_root();
    entry.file_name().is_some() && can_change(folder) && may_rename && !is_mount_point(entry, folder)
}

fn is_ours(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|about| about.uid() == rustix::process::geteuid().as_raw())
}

/// A mount point cannot be renamed. Before Linux 5.8 only a change of device shows one.
fn is_mount_point(entry: &Path, folder: &Path) -> bool {
    match rustix::fs::statx(CWD, entry, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty()) {
        Ok(about) if about.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT) => {
            about.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
        }
        _ => entry.symlink_metadata().ok().map(|it| it.dev()) != folder.metadata().ok().map(|it| it.dev()),
    }
}
