//! Who this process is, what confines it, and what else runs beside it.

use std::path::PathBuf;
use std::sync::Arc;

use sandprobe_reports::Sandbox;

use super::files::Files;
use super::unix::UnixSockets;
use super::{Facts, Observed, Unmeasured};
use crate::clock::Clock;
use crate::plan::Plan;

#[derive(Clone, Debug)]
pub struct System {
    pub identity: Identity,
    pub processes: Observed<Processes>,
}

/// From system calls, so it is known even without /proc.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub name: Option<String>,
    /// `HOME` and this user's entry in /etc/passwd, in that order.
    pub homes: Vec<PathBuf>,
    pub no_new_privs: bool,
    /// Capability sets, one bit a capability.
    pub effective: u64,
    pub permitted: u64,
    pub bounding: u64,
    /// Whether uid 0 here is an unprivileged user outside.
    pub root_is_mapped: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Processes {}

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
}

pub(super) async fn observe(_plan: &Arc<Plan>, _clock: &Clock) -> Observed<System> {
    Err(Unmeasured::not_needed())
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
