//! Replaces a file so that a reader sees the old content or the new, and a failure leaves the old.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::FallocateFlags;
use rustix::io::Errno;
use tempfile::NamedTempFile;

/// Whether [`replace`] can be expected to work. Nothing is left behind.
pub fn check(path: &Path) -> io::Result<()> {
    match open_existing(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => draft_beside(path).map(drop),
        opened => opened.map(drop),
    }
}

/// `path` is absolute, and is not followed if it is a link.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    match by_renaming(path, content) {
        // A file that is a mount of its own, or whose folder is not ours, can only be written where it is.
        Err(error) if cannot_rename(&error) && path.is_file() => in_place(path, content),
        done => done,
    }
}

fn cannot_rename(error: &io::Error) -> bool {
    use ErrorKind::{CrossesDevices, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), ResourceBusy | CrossesDevices | PermissionDenied | ReadOnlyFilesystem)
}

fn by_renaming(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = draft_beside(path)?;
    let mut file = draft.as_file();
    if let Some(old) = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file) {
        // Whoever could read the old file can read the new one, as far as this user and file system allow.
        let _ =
            fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
        let _ = file.set_permissions(Permissions::from_mode(old.mode() & 0o777));
    }
    file.write_all(content)?;
    file.sync_all()?;
    draft.persist(path).map(drop).map_err(|failed| failed.error)
}

/// Its name is one that no collector of `*.prom` or `*.json` picks up, and its mode is the umask's.
fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    let create = |draft: &Path| OpenOptions::new().write(true).create_new(true).open(draft);
    tempfile::Builder::new().prefix(".probe-").suffix(".tmp").make_in(path.parent().unwrap_or(path), create)
}

fn in_place(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = open_existing(path)?;
    // With the room taken first, a full disk fails before the old content is touched.
    match rustix::fs::fallocate(&file, FallocateFlags::KEEP_SIZE, 0, content.len() as u64) {
        Err(full @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) => return Err(full.into()),
        _reserved_or_unsupported => {}
    }
    file.write_all(content)?;
    file.set_len(content.len() as u64)?;
    file.sync_all()
}

fn open_existing(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}
