//! The report's `sandbox` section.

use sandprobe_core::{Family, Recognised, Sandbox};
use sysinfo::{MemoryRefreshKind, RefreshKind};

use super::{Identity, Standing, System};
use crate::facts::Facts;
use crate::observe::read;

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub name: String,
    pub kernel: Option<String>,
    pub architecture: String,
    pub processors: Option<u32>,
    pub memory_bytes: Option<u64>,
}

impl Machine {
    pub(super) fn observe() -> Self {
        Self {
            name: sysinfo::System::host_name().unwrap_or_default(),
            kernel: sysinfo::System::kernel_version(),
            architecture: sysinfo::System::cpu_arch(),
            processors: rustix::thread::sched_getaffinity(None).ok().map(|cpus| cpus.count()),
            memory_bytes: memory_bytes(),
        }
    }
}

/// sysinfo reads these two files with no bound, so it is asked only once they have proved to be the kernel's.
fn memory_bytes() -> Option<u64> {
    let sound = |path| {
        rustix::fs::statfs(path).is_ok_and(|fs| fs.f_type == rustix::fs::PROC_SUPER_MAGIC)
            && read::file(path, 1 << 20).is_ok()
    };
    if sound("/proc/stat") && sound("/proc/meminfo") {
        let memory = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
        return Some(sysinfo::System::new_with_specifics(memory).total_memory()).filter(|&bytes| bytes > 0);
    }
    None
}

/// Pure.
pub fn recognise(facts: &Facts) -> Sandbox {
    let Ok(system) = &facts.system else { return Sandbox::default() };
    let machine = &system.machine;
    let size = [
        machine.processors.map(|count| format!("{count} processor{}", if count == 1 { "" } else { "s" })),
        machine.memory_bytes.map(|bytes| format!("{:.1} GiB of memory", bytes as f64 / f64::from(1 << 30))),
    ];
    let size: Vec<_> = size.into_iter().flatten().collect();
    let unconfined = system.standing() == Some(Standing::Unconfined);
    let runtime = system.platform.runtime.clone().or_else(|| unnamed_runtime(system));
    Sandbox {
        name: machine.name.clone(),
        unconfined: unconfined && runtime.is_none(),
        runtime,
        hypervisor: system.platform.hypervisor.clone(),
        kernel: machine.kernel.as_ref().map(|release| Recognised {
            name: format!("Linux {release} {}", machine.architecture),
            evidence: "uname".into(),
        }),
        user: Some(user(&system.identity)),
        machine: (!size.is_empty()).then(|| size.join(", ")),
        family: system.platform.family.unwrap_or(if system.vm_guest { Family::Vm } else { Family::Other }),
    }
}

fn unnamed_runtime(system: &System) -> Option<Recognised> {
    let evidence = match system.standing() {
        Some(Standing::Private) => "it has a pid namespace of its own",
        Some(Standing::Shared) => "its root or its pid namespace is not that of process 1",
        _ if system.identity.in_user_namespace => "it runs in a user namespace",
        _ => return None,
    };
    Some(Recognised { name: "an unnamed container".into(), evidence: evidence.into() })
}

fn user(identity: &Identity) -> Recognised {
    let uid = identity.uid;
    let outside = match (identity.in_user_namespace, identity.is_host_root()) {
        (false, _) => "",
        (true, true) => ", in a user namespace that maps it to the host's root",
        (true, false) => ", in a user namespace that maps it to an unprivileged user",
    };
    Recognised {
        name: identity.name.clone().unwrap_or_else(|| format!("uid {uid}")),
        evidence: format!("uid {uid}, gid {}{outside}", identity.gid),
    }
}
