//! Who this process is.

use std::path::PathBuf;

use rustix::fs::{FileType, Mode, OFlags, makedev};
use rustix::thread::CapabilitySet;
use sandprobe_core::plan::Environment;

use super::parse::{self, Status};
use crate::facts::Unmeasured;
use crate::facts::system::{IdRange, Identity, OVERFLOW_ID, PathLsm};
use crate::observe::read::{self, ReadError};

const MAX_ACCOUNTS_BYTES: usize = 4 << 20;

/// `HOME`, then this user's home in /etc/passwd.
pub fn homes(environment: &Environment) -> Vec<PathBuf> {
    homes_of(environment, account_of(rustix::process::geteuid().as_raw()).as_ref())
}

fn account_of(uid: u32) -> Option<parse::Account> {
    parse::passwd(&accounts_file("/etc/passwd").0).find(|account| account.uid == uid)
}

fn homes_of(environment: &Environment, account: Option<&parse::Account>) -> Vec<PathBuf> {
    let mut homes: Vec<PathBuf> = environment.get("HOME").map(PathBuf::from).into_iter().collect();
    homes.extend(account.map(|account| account.home.clone()));
    homes.retain(|home| home.is_absolute());
    homes.dedup();
    homes
}

impl Identity {
    pub(super) fn observe(environment: &Environment, status: &Status) -> Self {
        let uid = rustix::process::geteuid().as_raw();
        let account = account_of(uid);
        let homes = homes_of(environment, account.as_ref());

        let id_map = |path| read::file(path, 64 << 10).map(|bytes| parse::id_map(&bytes)).unwrap_or_default();
        let uid_map = id_map("/proc/self/uid_map");
        let host_root = host_root(&uid_map, owner_of_kernel_files());
        let sets = capability_sets(status);
        let (effective, permitted, bounding) = sets.clone().unwrap_or_default();
        Self {
            uid,
            gid: rustix::process::getegid().as_raw(),
            groups: rustix::process::getgroups().unwrap_or_default().iter().map(|gid| gid.as_raw()).collect(),
            name: account.map(|account| account.name),
            homes,
            no_new_privs: rustix::thread::no_new_privs().ok().or(status.no_new_privs).unwrap_or(false),
            effective,
            permitted,
            bounding,
            capabilities_unknown: sets.err(),
            root_is_mapped: host_root != Some(0),
            host_root,
            in_user_namespace: host_root != Some(0) || uid_map.iter().any(|range| range.count != u32::MAX),
            uid_map,
            gid_map: id_map("/proc/self/gid_map"),
            lsm: PathLsm::observe(status),
        }
    }
}

/// As much of /etc/passwd or /etc/group as can be read, and why the rest cannot.
pub(super) fn accounts_file(path: &str) -> (Vec<u8>, Option<Unmeasured>) {
    match read::file(path, MAX_ACCOUNTS_BYTES) {
        Ok(bytes) => (bytes, None),
        Err(error) if error.is_shut() => (Vec::new(), None),
        Err(error) => {
            let why = Some(error.unmeasured(path));
            (if let ReadError::TooLarge(start) = error { start.0 } else { Vec::new() }, why)
        }
    }
}

fn capability_sets(status: &Status) -> Result<(u64, u64, u64), Unmeasured> {
    let by_call = || {
        let sets = rustix::thread::capabilities(None)?;
        let mut bounding = 0;
        for mask in (0..64).map(|bit| 1u64 << bit) {
            match rustix::thread::capability_is_in_bounding_set(CapabilitySet::from_bits_retain(mask)) {
                Ok(offered) => bounding |= if offered { mask } else { 0 },
                // Past the last capability that this kernel has.
                Err(rustix::io::Errno::INVAL) if mask > 1 => break,
                Err(errno) => return Err(errno),
            }
        }
        Ok((sets.effective.bits(), sets.permitted.bits(), bounding))
    };
    by_call().or_else(|errno| match (status.effective, status.permitted, status.bounding) {
        (Some(effective), Some(permitted), Some(bounding)) => Ok((effective, permitted, bounding)),
        _ => Err(Unmeasured::new(format!(
            "cannot ask for capabilities ({errno}), and /proc does not list them"
        ))),
    })
}

/// The kernel's root owns /proc, and /dev/null too, as no user namespace can make a device. The inner `None`
/// is an owner who has no id here.
fn owner_of_kernel_files() -> Option<Option<u32>> {
    let is_proc = rustix::fs::statfs("/proc").is_ok_and(|fs| fs.f_type == rustix::fs::PROC_SUPER_MAGIC);
    let path = if is_proc { "/proc" } else { "/dev/null" };
    let stat = rustix::fs::stat(path).ok()?;
    let is_null = FileType::from_raw_mode(stat.st_mode).is_char_device() && stat.st_rdev == makedev(1, 3);
    // Root may be mapped to the overflow id itself. Only an owner may open with O_NOATIME.
    let is_ours =
        || rustix::fs::open(path, OFlags::RDONLY | OFlags::NOATIME | OFlags::CLOEXEC, Mode::empty()).is_ok();
    (is_proc || is_null).then(|| (stat.st_uid != OVERFLOW_ID || is_ours()).then_some(stat.st_uid))
}

/// `uid_map` reaches only one namespace up, so it cannot say this alone: in a nested one, `0 0 1` may be
/// anybody. The owner that the kernel's files show is translated through every level.
fn host_root(uid_map: &[IdRange], kernel_files: Option<Option<u32>>) -> Option<u32> {
    match kernel_files {
        Some(owner) => owner,
        None if uid_map.is_empty() => Some(0),
        None => uid_map.iter().find(|range| range.outside == 0).map(|range| range.inside),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_root_is_found_through_nested_namespaces() {
        let root_of = |map: &str, owner| host_root(&parse::id_map(map.as_bytes()), owner);
        assert_eq!(root_of("0 0 4294967295", Some(Some(0))), Some(0));
        assert_eq!(root_of("0 1000 1\n1 100000 65536", Some(None)), None);
        assert_eq!(root_of("0 0 1", Some(None)), None, "nested below an ordinary user");
        assert_eq!(root_of("1000 0 1", Some(Some(1000))), Some(1000), "root under another number");
        assert_eq!(root_of("", None), Some(0), "with nothing to go by, uid 0 counts as the host's root");
    }
}
