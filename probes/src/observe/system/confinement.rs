//! The kernel's filters on this process: seccomp and the security modules.

use rustix::thread::SecureComputingMode;
use sandprobe_reports::text;

use super::parse::Status;
use crate::observe::read::{self, ReadError};
use crate::observe::{Observed, Unmeasured};

/// SELinux types that the stock policies leave unconfined.
const UNCONFINED_TYPES: [&str; 6] =
    ["unconfined_t", "spc_t", "unconfined_service_t", "container_runtime_t", "kernel_t", "initrc_t"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confinement {
    pub confined: bool,
    pub evidence: String,
}

impl Confinement {
    fn new(confined: bool, evidence: impl Into<String>) -> Self {
        Self { confined, evidence: evidence.into() }
    }
}

pub(super) fn seccomp(status: &Status) -> Observed<Confinement> {
    if let Some(mode) = status.seccomp {
        return Ok(Confinement::new(mode != 0, format!("/proc/self/status has Seccomp: {mode}")));
    }
    // Strict mode would make this call fatal, but it would have ended this process long before.
    match rustix::thread::secure_computing_mode() {
        Ok(SecureComputingMode::Disabled) => Ok(Confinement::new(false, "prctl reports no filter")),
        Ok(_) => Ok(Confinement::new(true, "prctl reports a filter")),
        Err(rustix::io::Errno::INVAL) => Ok(Confinement::new(false, "this kernel has no seccomp")),
        Err(errno) => Err(Unmeasured::new(format!("/proc does not say, and prctl failed: {errno}"))),
    }
}

/// /proc must be known to be there: an absent file is taken for an absent module.
pub(super) fn security_module() -> Observed<Confinement> {
    let label = |path| match read::file(path, 4096) {
        Ok(label) => Ok(label),
        Err(ReadError::Absent) => Ok(Vec::new()),
        // No module answers for this file.
        Err(ReadError::Failed(error)) if error.raw_os_error() == Some(libc::EINVAL) => Ok(Vec::new()),
        Err(error) => Err(error.unmeasured(path)),
    };
    let permissive = read::file("/sys/fs/selinux/enforce", 16).is_ok_and(|flag| flag.trim_ascii() == b"0");
    let stacked = judge_label(&label("/proc/self/attr/apparmor/current")?, permissive);
    if stacked.confined {
        return Ok(stacked);
    }
    Ok(judge_label(&label("/proc/self/attr/current")?, permissive))
}

/// Reads a process's label as AppArmor or SELinux means it.
pub fn judge_label(label: &[u8], selinux_permissive: bool) -> Confinement {
    let label = text::from_bytes(label.split(|&byte| byte == 0).next().unwrap_or_default().trim_ascii());
    if let Some((_, mode)) = label.strip_suffix(')').and_then(|start| start.rsplit_once(" (")) {
        return Confinement::new(
            matches!(mode, "enforce" | "kill" | "mixed"),
            format!("the AppArmor profile is {label}"),
        );
    }
    match label.split(':').nth(2) {
        Some(_) if selinux_permissive => {
            Confinement::new(false, format!("SELinux is permissive; the label is {label}"))
        }
        Some(kind) => {
            Confinement::new(!UNCONFINED_TYPES.contains(&kind), format!("the SELinux label is {label}"))
        }
        None if label.is_empty() => Confinement::new(false, "no security module labels this process"),
        None => Confinement::new(false, format!("this process's label is \"{label}\"")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_enforced_label_confines() {
        let container = "system_u:system_r:container_t:s0:c1,c2\0";
        for label in ["docker-default (enforce)\n", "bwrap//&unpriv_bwrap (enforce)", container] {
            assert!(judge_label(label.as_bytes(), false).confined, "{label}");
        }
        for label in [
            "",
            "unconfined\n",
            "kernel\0",
            "_",
            "box (complain)",
            "crun (unconfined)",
            "system_u:system_r:spc_t:s0",
        ] {
            assert!(!judge_label(label.as_bytes(), false).confined, "{label}");
        }
        assert!(!judge_label(container.as_bytes(), true).confined);
    }
}
