//! What an audit found, before any policy is applied. This is all that leaves the sandbox under `launch`.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::catalog::Check;
use crate::finding::Outcome;
use crate::{Note, Sandbox, SandboxPath, Witness};

#[derive(Clone, Debug, Default)]
pub struct Audit {
    /// Every check, in the catalog's order.
    pub outcomes: Vec<(&'static Check, Outcome)>,
    pub surroundings: Surroundings,
    /// What cut the run short.
    pub partial: Option<String>,
    /// When the run began, by the sandbox's clock.
    pub started: Option<jiff::Timestamp>,
    pub duration_ms: u64,
    /// What the reader should know about how the audit was run.
    pub notes: Vec<Note>,
}

/// What the judge must know to apply a policy without I/O.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Surroundings {
    pub sandbox: Sandbox,
    pub uid: Option<u32>,
    pub user: Option<String>,
    /// What `~` stands for.
    pub homes: Vec<SandboxPath>,
    pub workspace: Option<SandboxPath>,
    /// What `./` stands for if there is no workspace.
    pub working_directory: Option<SandboxPath>,
    /// What `host` stands for. Loopback is not listed, though a listener there may be the host's.
    pub host_addresses: BTreeSet<IpAddr>,
    /// The addresses of the policy's names, the host's aliases and the canaries.
    pub resolved: BTreeMap<String, Vec<IpAddr>>,
    /// How root is within reach, in a phrase each.
    pub root_routes: Vec<String>,
    /// What became of each decoy.
    pub witness: Option<Witness>,
}
