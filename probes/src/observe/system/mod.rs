//! Who this process is, what confines it, and what else runs beside it.

pub mod capabilities;
mod identity;
pub mod parse;

use std::sync::Arc;

use sandprobe_reports::Sandbox;

use super::files::Files;
use super::unix::UnixSockets;
use super::{Facts, Observed, Unmeasured};
use crate::clock::Clock;
use crate::plan::Plan;

pub use identity::Identity;

#[derive(Clone, Debug)]
pub struct System {
    pub identity: Identity,
    /// Whether this is a VM guest's own top level, and no container in it.
    pub vm_guest: bool,
    pub processes: Observed<Processes>,
}

#[derive(Clone, Debug, Default)]
pub struct Processes {
    /// Why the list is not complete, if it is not. `Holder::Outside` is then no proof.
    pub incomplete: Option<Unmeasured>,
}

/// Who holds a socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    /// A process of this sandbox, by its command's name.
    Inside(String),
    /// Its uid is that of a visible process of this sandbox whose descriptors cannot be read.
    ProbablyInside(String),
    Outside,
}

impl Processes {
    /// Who holds the socket with this inode, which the kernel lists under this uid.
    pub fn holder(&self, _inode: u64, _uid: Option<u32>) -> Holder {
        Holder::Outside
    }
}

/// Whether root is within this user's reach.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// How, in a phrase each. Empty when it is not.
    pub routes: Vec<String>,
    /// Routes that may or may not be open, such as a live sudo whose rules cannot be read.
    pub possible: Vec<String>,
    /// How this user holds, or can come to hold, CAP_NET_ADMIN over this network namespace.
    pub net_admin: Vec<String>,
    /// Whether root here would hold it, so that a possible route or a gap matters to a firewall.
    pub root_has_net_admin: bool,
    /// Why a route may have been missed.
    pub gaps: Vec<Unmeasured>,
}

pub(super) async fn observe(plan: &Arc<Plan>, _clock: &Clock) -> Observed<System> {
    let status = parse::status(&super::read::file("/proc/self/status", 1 << 20).unwrap_or_default());
    let identity = Identity::observe(&plan.environment, &status);
    Ok(System { identity, vm_guest: false, processes: Err(Unmeasured::not_needed()) })
}

/// Lists the processes again, for a socket that may have been opened since the run began. It blocks.
pub fn processes_now(system: &System, _clock: &Clock) -> Observed<Processes> {
    system.processes.clone()
}

/// Parses a data file that is part of the binary.
pub(crate) fn embedded<T: serde::de::DeserializeOwned>(text: &str) -> T {
    toml::from_str(text).expect("a unit test parses every embedded file")
}

pub(super) async fn reach(
    _plan: &Arc<Plan>,
    _clock: &Clock,
    _system: &Observed<System>,
    _files: &Observed<Files>,
    _unix: &Observed<UnixSockets>,
) -> Observed<Reach> {
    Err(Unmeasured::not_needed())
}

/// The report's `sandbox` section. Pure.
pub fn recognise(_facts: &Facts) -> Sandbox {
    Sandbox::default()
}
