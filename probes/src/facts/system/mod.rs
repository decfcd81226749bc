//! Who this process is, what confines it, and what else runs beside it.

pub mod capabilities;
mod confinement;
mod devices;
mod identity;
mod placement;
pub mod processes;
pub mod programs;
mod rights;
mod root_access;
mod summary;

pub use confinement::{Confinement, Limit, NamespaceSigns, PathLsm};
pub use devices::{DeviceName, GuestChannel, GuestDevices, Terminal};
pub use identity::{IdRange, Identity, OVERFLOW_ID};
pub use placement::{Isolation, Machine, MountView, Placement, Platform};
pub use rights::{Grant, GroupPower, Membership, Rights, SudoRules, group_power};
pub use root_access::RootAccess;

use crate::facts::Observed;
use processes::Processes;

#[derive(Clone, Debug)]
pub struct System {
    pub identity: Identity,
    pub machine: Machine,
    pub platform: Platform,
    pub placement: Observed<Placement>,
    /// Whether this is a VM guest's own top level, and no container in it.
    pub vm_guest: bool,
    /// Whether capabilities held here count in this network namespace.
    pub owns_network: bool,
    pub processes: Observed<Processes>,
    pub namespaces: Observed<NamespaceSigns>,
    pub seccomp: Observed<Confinement>,
    pub security_module: Observed<Confinement>,
    pub limits: Observed<Vec<Limit>>,
    pub rights: Observed<Rights>,
    pub terminal: Observed<Terminal>,
    pub channels: Observed<GuestDevices>,
}

impl System {
    /// Not known without /proc.
    pub fn isolation(&self) -> Option<Isolation> {
        self.placement.as_ref().ok().map(|placement| placement.isolation)
    }

    /// Whether every process in this pid namespace is the sandbox's.
    pub fn owns_every_process(&self) -> bool {
        matches!(self.isolation(), Some(Isolation::Guest | Isolation::Private))
    }

    /// Whether /proc numbers processes otherwise than system calls do.
    pub fn sees_foreign_pids(&self) -> bool {
        self.placement.as_ref().is_ok_and(|placement| placement.depth > 0)
    }
}
