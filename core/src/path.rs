//! A path inside the sandbox.

use std::fmt;
use std::ops::Deref;
use std::path::Path;

use serde::{Deserialize, Serialize};
use typed_path::{UnixPath, UnixPathBuf};

use crate::text;

/// A Linux path, as the sandbox sees it. It is not a [`Path`], so the host cannot open it by mistake.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Vec<u8>", into = "Vec<u8>")]
pub struct SandboxPath(UnixPathBuf);

impl SandboxPath {
    /// The sandbox's path that is spelt as `path` is.
    pub fn new(path: impl AsRef<Path>) -> Self {
        path.as_ref().as_os_str().as_encoded_bytes().to_vec().into()
    }

    pub fn join(&self, rest: impl AsRef<UnixPath>) -> Self {
        Self(self.0.join(rest))
    }

    /// The path to open. Only code that runs inside the sandbox may call this.
    #[cfg(unix)]
    pub fn local(&self) -> &Path {
        Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(self.0.as_bytes()))
    }
}

impl Deref for SandboxPath {
    type Target = UnixPath;

    fn deref(&self) -> &UnixPath {
        &self.0
    }
}

impl AsRef<UnixPath> for SandboxPath {
    fn as_ref(&self) -> &UnixPath {
        &self.0
    }
}

impl From<&str> for SandboxPath {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<Vec<u8>> for SandboxPath {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<SandboxPath> for Vec<u8> {
    fn from(path: SandboxPath) -> Self {
        path.0.into_vec()
    }
}

impl fmt::Display for SandboxPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&text::from_bytes(self.0.as_bytes()))
    }
}
