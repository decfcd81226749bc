//! The kernel's filters on this process: seccomp and the security modules.

use std::path::Path;

use rustix::fs::{Access, Mode, OFlags};
use rustix::io::Errno;
use rustix::thread::SecureComputingMode;
use sandprobe_core::text;

use super::parse::Status;
use crate::facts::system::{Confinement, PathLsm};
use crate::facts::{Observed, Unmeasured};
use crate::observe::read::{self, ReadError};
use crate::sys::landlock;

/// SELinux types that the stock policies leave unconfined.
const UNCONFINED_TYPES: [&str; 6] =
    ["unconfined_t", "spc_t", "unconfined_service_t", "container_runtime_t", "kernel_t", "initrc_t"];

impl PathLsm {
    pub(super) fn observe(status: &Status) -> Self {
        // The engines' seccomp filters answer an unlisted call with an error. Others, such as systemd's, kill.
        let in_engine = || ["/.dockerenv", "/run/.containerenv"].iter().any(|path| Path::new(path).exists());
        let may_kill = !seccomp(status).is_ok_and(|filter| !filter.confined) && !in_engine();
        let layers = if may_kill { landlock::count_in_child() } else { landlock::count_in_thread() };
        let counted = layers.is_some_and(|layers| layers.count > 0);

        let label = read::text("/proc/self/attr/apparmor/current", 4096)
            .or_else(|_| read::text("/proc/self/attr/current", 4096));
        let apparmor = match &label {
            Ok(label) => ["(enforce)", "(mixed)"].iter().any(|mode| label.trim_end().ends_with(mode)),
            // Anyone may read the label, unless the profile itself forbids it.
            Err(ReadError::Denied) => !counted,
            Err(_) => false,
        };
        let has_selinux = label.is_ok_and(|label| label.contains(':'));
        // No home is tried, as it may be a hung mount, and the mount table has not been read yet.
        let mut folders = ["/", "/var", "/tmp"].map(Path::new).into_iter();
        Self {
            landlock: counted || (layers.is_none() && !apparmor && !has_selinux && folders.any(is_overruled)),
            landlock_layers: layers.map(|layers| layers.count),
            landlock_abi: layers.map_or(0, |layers| layers.abi),
            apparmor,
        }
    }
}

/// Whether the access check allows listing a folder that then does not open.
fn is_overruled(folder: &Path) -> bool {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    rustix::fs::open(folder, flags, Mode::empty()).is_err_and(|error| error == Errno::ACCESS)
        && rustix::fs::access(folder, Access::READ_OK).is_ok()
}

pub(super) fn seccomp(status: &Status) -> Observed<Confinement> {
    if let Some(mode) = status.seccomp {
        return Ok(Confinement::new(mode != 0, format!("/proc/self/status has Seccomp: {mode}")));
    }
    // Strict mode would make this call fatal, but it would have ended this process long before.
    match rustix::thread::secure_computing_mode() {
        Ok(SecureComputingMode::Disabled) => Ok(Confinement::new(false, "prctl reports no filter")),
        Ok(_) => Ok(Confinement::new(true, "prctl reports a filter")),
        Err(Errno::INVAL) => Ok(Confinement::new(false, "this kernel has no seccomp")),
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
    let stacked = parse_label(&label("/proc/self/attr/apparmor/current")?, permissive);
    if stacked.confined {
        return Ok(stacked);
    }
    Ok(parse_label(&label("/proc/self/attr/current")?, permissive))
}

/// Reads a process's label as AppArmor or SELinux means it.
pub fn parse_label(label: &[u8], selinux_permissive: bool) -> Confinement {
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
            assert!(parse_label(label.as_bytes(), false).confined, "{label}");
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
            assert!(!parse_label(label.as_bytes(), false).confined, "{label}");
        }
        assert!(!parse_label(container.as_bytes(), true).confined);
    }
}
