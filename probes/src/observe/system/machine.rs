//! The machine's name, kernel and size.

use sysinfo::{MemoryRefreshKind, RefreshKind};

use crate::facts::system::Machine;
use crate::observe::read;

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
    let is_real = |path| {
        rustix::fs::statfs(path).is_ok_and(|fs| fs.f_type == rustix::fs::PROC_SUPER_MAGIC)
            && read::file(path, 1 << 20).is_ok()
    };
    if is_real("/proc/stat") && is_real("/proc/meminfo") {
        let memory = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
        return Some(sysinfo::System::new_with_specifics(memory).total_memory()).filter(|&bytes| bytes > 0);
    }
    None
}
