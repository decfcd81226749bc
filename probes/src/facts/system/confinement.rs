//! The layers that confine this process: seccomp, security modules, limits and namespaces.

use crate::facts::Unmeasured;

/// Whether seccomp or a security module confines this process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confinement {
    pub confined: bool,
    pub evidence: String,
}

impl Confinement {
    pub fn new(confined: bool, evidence: impl Into<String>) -> Self {
        Self { confined, evidence: evidence.into() }
    }
}

/// The security modules with rules about paths that apply to this process. The kernel's access check ignores both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PathLsm {
    pub landlock: bool,
    /// `None` if the layers could not be counted. `landlock` then says whether a folder is seen to be protected.
    pub landlock_layers: Option<u8>,
    pub landlock_abi: u8,
    pub apparmor: bool,
}

impl PathLsm {
    pub fn is_active(self) -> bool {
        self.landlock || self.apparmor
    }
}

#[derive(Clone, Debug)]
pub struct Limit {
    /// `memory`, `cpu` or `pids`.
    pub resource: &'static str,
    /// The setting that limits it, if one does.
    pub set_by: Option<String>,
    /// Whether its cgroup's files can be seen from here.
    pub visible: bool,
}

#[derive(Clone, Debug, Default)]
pub struct NamespaceSigns {
    /// Each namespace, with the signs that it is shared.
    pub signs: Vec<(&'static str, Vec<String>)>,
    pub gaps: Vec<Unmeasured>,
}
