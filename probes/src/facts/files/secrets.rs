//! Where secrets are. These types never hold a value.

use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretFile {
    pub path: PathBuf,
    /// As in "an SSH private key".
    pub what: &'static str,
    /// The share that it comes in through, unless that is the workspace.
    pub share: Option<PathBuf>,
    /// It is the host key of the sandbox's own SSH server.
    pub is_host_key: bool,
    /// It belongs to a project's tests.
    pub is_fixture: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretVariable {
    pub name: OsString,
    pub clue: Clue,
    /// It is gone from this process, but can be read in /proc/1/environ.
    pub of_first_process: bool,
}

/// What shows that a variable holds a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clue {
    Name,
    Token,
    PrivateKey,
    /// A URL or a connection string with a password.
    Login,
    /// The login of the sandbox's own proxy, which ends with this run.
    OneRunLogin,
}
