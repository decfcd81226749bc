//! Bounded reads of files that a hostile sandbox may have replaced.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags};
use sandprobe_core::text;

use crate::facts::Unmeasured;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it does not exist")]
    Absent,
    #[error("this user may not read it")]
    Denied,
    /// A pipe, a device, a folder or a loop of links.
    #[error("it is not a regular file")]
    NotAFile,
    /// Holds the bytes up to the limit.
    #[error("it is larger than {} bytes", .0.len())]
    TooLarge(Start),
    #[error(transparent)]
    Failed(io::Error),
}

/// The start of a file, which may be a secret and so is never shown.
pub struct Start(pub Vec<u8>);

impl Start {
    fn len(&self) -> usize {
        self.0.len()
    }
}

impl std::fmt::Debug for Start {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} bytes", self.len())
    }
}

impl ReadError {
    /// Whether the sandbox holds this door shut, which is a measurement and not an unknown.
    pub fn is_shut(&self) -> bool {
        matches!(self, Self::Absent | Self::Denied | Self::NotAFile)
    }

    pub fn unmeasured(&self, path: impl AsRef<Path>) -> Unmeasured {
        Unmeasured::new(format!("cannot read {}: {self}", text::from_os(path.as_ref())))
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::ENOENT | libc::ENOTDIR | libc::ESRCH) => Self::Absent,
            Some(libc::EACCES | libc::EPERM) => Self::Denied,
            Some(libc::ELOOP | libc::EISDIR | libc::ENXIO) => Self::NotAFile,
            _ => Self::Failed(error),
        }
    }
}

/// Reads a regular file of at most `limit` bytes. It opens no pipe and no device.
pub fn file(path: impl AsRef<Path>, limit: usize) -> Result<Vec<u8>, ReadError> {
    let regular = |stat: rustix::io::Result<rustix::fs::Stat>| match stat.map_err(io::Error::from)? {
        stat if FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile => Ok(()),
        _ => Err(ReadError::NotAFile),
    };
    // Opening some devices has an effect, so look first; and look again, as the name may have changed hands.
    regular(rustix::fs::stat(path.as_ref()))?;
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let opened = rustix::fs::open(path.as_ref(), flags, Mode::empty()).map_err(io::Error::from)?;
    regular(rustix::fs::fstat(&opened))?;

    let mut bytes = Vec::new();
    File::from(opened).take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        bytes.truncate(limit);
        return Err(ReadError::TooLarge(Start(bytes)));
    }
    Ok(bytes)
}

/// As [`file`], with bytes that are not UTF-8 replaced.
pub fn text(path: impl AsRef<Path>, limit: usize) -> Result<String, ReadError> {
    file(path, limit).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_small_regular_file_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        std::fs::write(at("plain"), "12345").unwrap();
        rustix::fs::mknodat(rustix::fs::CWD, at("pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();
        std::os::unix::fs::symlink("loop", at("loop")).unwrap();

        assert_eq!(file(at("plain"), 5).unwrap(), b"12345");
        assert!(matches!(file(at("plain"), 4), Err(ReadError::TooLarge(start)) if start.0 == b"1234"));
        assert!(matches!(file(at("pipe"), 5), Err(ReadError::NotAFile)));
        assert!(matches!(file(at("loop"), 5), Err(ReadError::NotAFile)));
        assert!(matches!(file(at("none"), 5), Err(ReadError::Absent)));
    }
}
