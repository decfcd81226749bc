//! Observes who this process is, what confines it, and what else runs beside it.

pub mod channels;
pub mod confinement;
pub mod identity;
pub mod limits;
mod machine;
pub mod namespaces;
pub mod parse;
mod placement;
mod platform;
mod processes;
#[cfg(test)]
mod properties;
mod rights;
pub mod sudoers;
mod terminal;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sandprobe_core::StableSort;
use sandprobe_core::plan::Plan;
use sandprobe_core::text;

use self::placement::ProcInfo;
use self::platform::SignSources;
use super::read;
use crate::cap::Cap;
use crate::clock::Clock;
use crate::facts::system::processes::Processes;
use crate::facts::system::{GuestDevices, Identity, Isolation, Machine, NamespaceSigns, Rights, System};
use crate::facts::{Need, Needs, Observed, Unmeasured};
use crate::threads;

const ENTRIES: Cap = Cap::new(4096, "entries");

impl System {
    fn observe(plan: &Plan, needs: Needs, clock: &Clock) -> Self {
        let status = parse::status(&read::file("/proc/self/status", 1 << 20).unwrap_or_default());
        let identity = Identity::observe(&plan.environment, &status);
        let machine = Machine::observe();
        let proc_info = ProcInfo::observe(&status);
        let sources = SignSources::gather(
            &plan.environment,
            proc_info.as_ref().map_or(&[], |proc_info| &proc_info.launchers),
        );
        let platform = sources.identify(proc_info.as_ref().is_ok_and(ProcInfo::is_booted));
        let placement =
            proc_info.map(|proc_info| proc_info.placement(&platform, &sources, identity.in_user_namespace));

        let processes =
            only_if(needs.has(Need::Processes), || Processes::observe(placement.as_ref()?, clock));
        let with_proc = || placement.as_ref().map_err(Unmeasured::from);
        Self {
            vm_guest: placement.as_ref().is_ok_and(|placement| placement.isolation == Isolation::Guest),
            owns_network: namespaces::owns_network(&identity),
            namespaces: only_if(needs.has(Need::Namespaces), || {
                Ok(NamespaceSigns::observe(with_proc()?, &platform, processes.as_ref()?))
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
            channels: only_if(needs.has(Need::GuestChannels), GuestDevices::observe),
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

/// Makes an observation if it is wanted, and keeps a panic to it.
fn only_if<T>(wanted: bool, observe: impl FnOnce() -> Observed<T>) -> Observed<T> {
    if !wanted {
        return Err(Unmeasured::not_needed());
    }
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(observe))
        .unwrap_or_else(|_| Err(Unmeasured::panicked()))
}

/// A folder's entries, in order. One that is absent or forbidden has none.
fn entries(folder: impl AsRef<Path>) -> Observed<Vec<PathBuf>> {
    let folder = folder.as_ref();
    let too_many = |why| Unmeasured::new(format!("{why} in {}", text::from_os(folder)));
    let listed: std::io::Result<Vec<PathBuf>> = match std::fs::read_dir(folder) {
        Ok(entries) => {
            ENTRIES.all(entries).map_err(too_many)?.into_iter().map(|entry| Ok(entry?.path())).collect()
        }
        Err(error) => Err(error),
    };
    match listed.map_err(read::ReadError::from) {
        Ok(mut paths) => {
            paths.stable_sort();
            Ok(paths)
        }
        Err(error) if error.is_shut() => Ok(Vec::new()),
        Err(error) => Err(error.unmeasured(folder)),
    }
}
