//! Who this process is, what confines it, and what else runs beside it.

pub mod capabilities;
pub mod channels;
pub mod confinement;
mod identity;
pub mod limits;
pub mod namespaces;
pub mod parse;
mod placement;
mod platform;
mod processes;
pub mod programs;
#[cfg(test)]
mod properties;
mod reach;
mod recognise;
mod rights;
pub mod sudoers;
mod terminal;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sandprobe_core::text;

pub use identity::Identity;
pub use placement::Standing;
pub use platform::Platform;
pub(crate) use processes::NAMES;
pub use processes::{Holder, Process, Processes};
pub use reach::Reach;
pub use recognise::{Machine, recognise};
pub use rights::{Membership, Rights, Rules};
pub use terminal::Terminal;

use self::channels::Channels;
use self::confinement::Confinement;
use self::limits::Limit;
use self::namespaces::Namespaces;
use self::placement::{Placement, Sight};
use super::files::Files;
use super::read;
use super::unix::UnixSockets;
use crate::clock::Clock;
use crate::facts::Needs;
use crate::facts::{Need, Observed, Unmeasured};
use crate::threads;
use sandprobe_core::plan::Plan;

const MAX_ENTRIES: usize = 4096;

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
    pub namespaces: Observed<Namespaces>,
    pub seccomp: Observed<Confinement>,
    pub security_module: Observed<Confinement>,
    pub limits: Observed<Vec<Limit>>,
    pub rights: Observed<Rights>,
    pub terminal: Observed<Terminal>,
    pub channels: Observed<Channels>,
}

impl System {
    /// Not known without /proc.
    pub fn standing(&self) -> Option<Standing> {
        self.placement.as_ref().ok().map(|placement| placement.standing)
    }

    /// Whether all in this pid namespace is the sandbox's.
    pub fn owns_every_process(&self) -> bool {
        matches!(self.standing(), Some(Standing::Guest | Standing::Private))
    }

    /// Whether /proc numbers processes otherwise than system calls do.
    pub fn sees_foreign_pids(&self) -> bool {
        self.placement.as_ref().is_ok_and(|placement| placement.depth > 0)
    }

    fn observe(plan: &Plan, needs: Needs, clock: &Clock) -> Self {
        let status = parse::status(&read::file("/proc/self/status", 1 << 20).unwrap_or_default());
        let identity = Identity::observe(&plan.environment, &status);
        let machine = Machine::observe();
        let sight = Sight::observe(&status);
        let clues =
            platform::Clues::gather(&plan.environment, sight.as_ref().map_or(&[], |sight| &sight.launchers));
        let platform = clues.identify(sight.as_ref().is_ok_and(Sight::is_booted));
        let placement = sight.map(|sight| sight.place(&platform, &clues, identity.in_user_namespace));

        let processes =
            only_if(needs.has(Need::Processes), || Processes::observe(placement.as_ref()?, clock));
        let with_proc = || placement.as_ref().map_err(Unmeasured::from);
        Self {
            vm_guest: placement.as_ref().is_ok_and(|placement| placement.standing == Standing::Guest),
            owns_network: namespaces::owns_network(&identity),
            namespaces: only_if(needs.has(Need::Namespaces), || {
                Ok(Namespaces::observe(with_proc()?, &platform, processes.as_ref()?))
            }),
            seccomp: only_if(needs.has(Need::Seccomp), || confinement::seccomp(&status)),
            security_module: only_if(needs.has(Need::SecurityModule), || {
                with_proc().and_then(|_| confinement::security_module())
            }),
            limits: only_if(needs.has(Need::Limits), || with_proc().and_then(|_| limits::observe(&identity))),
            rights: only_if(needs.has(Need::Rights), || Ok(Rights::observe(&identity, &machine.name))),
            terminal: only_if(needs.has(Need::Terminal), || {
                terminal::observe(&identity, &placement, &processes)
            }),
            channels: only_if(needs.has(Need::GuestChannels), Channels::observe),
            identity,
            machine,
            platform,
            placement,
            processes,
        }
    }
}

pub(super) async fn observe(plan: &Arc<Plan>, needs: Needs, clock: &Clock) -> Observed<System> {
    let (plan, theirs) = (Arc::clone(plan), clock.clone());
    threads::offload(clock, move || System::observe(&plan, needs, &theirs)).await
}

/// Lists the processes again, for a socket that may have been opened since the run began. It blocks.
pub fn processes_now(system: &System, clock: &Clock) -> Observed<Processes> {
    Processes::observe(system.placement.as_ref()?, clock)
}

pub(super) async fn reach(
    needs: Needs,
    system: &Observed<System>,
    files: &Observed<Files>,
    unix: &Observed<UnixSockets>,
) -> Observed<Reach> {
    let walk = || Ok(files.as_ref()?.walk.as_ref()?);
    only_if(needs.has(Need::Reach), || Ok(Reach::work_out(system.as_ref()?, walk(), unix)))
}

/// Makes an observation if it is wanted, and keeps a panic to it.
fn only_if<T>(wanted: bool, observe: impl FnOnce() -> Observed<T>) -> Observed<T> {
    if !wanted {
        return Err(Unmeasured::not_needed());
    }
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(observe))
        .unwrap_or_else(|_| Err(Unmeasured::panicked()))
}

/// A folder's entries, in order. One that is absent or shut has none.
fn entries(folder: impl AsRef<Path>) -> Observed<Vec<PathBuf>> {
    let folder = folder.as_ref();
    let listed = std::fs::read_dir(folder).and_then(|entries| {
        entries.take(MAX_ENTRIES + 1).map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>()
    });
    match listed.map_err(read::ReadError::from) {
        Ok(paths) if paths.len() > MAX_ENTRIES => {
            Err(Unmeasured::new(format!("{} has more than {MAX_ENTRIES} entries", text::from_os(folder))))
        }
        Ok(mut paths) => {
            paths.sort();
            Ok(paths)
        }
        Err(error) if error.is_shut() => Ok(Vec::new()),
        Err(error) => Err(error.unmeasured(folder)),
    }
}
