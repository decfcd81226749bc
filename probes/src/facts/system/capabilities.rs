//! Capabilities by name.

use std::sync::LazyLock;

use sandprobe_core::Severity;
use sandprobe_core::data_file;
use serde::Deserialize;

const CHOWN: u64 = 1 << 0;
const DAC_OVERRIDE: u64 = 1 << 1;
const FOWNER: u64 = 1 << 3;
const SETGID: u64 = 1 << 6;
pub const SETUID: u64 = 1 << 7;
pub const NET_ADMIN: u64 = 1 << 12;
pub const SYS_ADMIN: u64 = 1 << 21;

/// Each of these lets its holder get past a file's permissions.
pub const BYPASS_PERMISSIONS: u64 = CHOWN | DAC_OVERRIDE | FOWNER | SETGID | SETUID;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Capability {
    /// As in `CAP_NET_RAW`.
    pub name: String,
    pub severity: Severity,
    pub allows: String,
    #[serde(default)]
    pub gives_root: bool,
}

static CAPABILITIES: LazyLock<Vec<Capability>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        capability: Vec<Capability>,
    }
    sandprobe_core::data::embedded::<File>(&data_file!("capabilities.toml")).capability
});

/// Every capability's name, as in `CAP_NET_RAW`, in the order of their bits.
pub fn names() -> impl Iterator<Item = &'static str> {
    CAPABILITIES.iter().map(|capability| capability.name.as_str())
}

/// The members of a set, each with its mask. One that a later kernel added goes by its number.
pub fn members(set: u64) -> impl Iterator<Item = (u64, Capability)> {
    (0..64).filter(move |bit| set >> bit & 1 == 1).map(|bit| {
        let unnamed = || Capability {
            name: format!("CAP_{bit}"),
            severity: Severity::High,
            allows: "do something that this release does not know of".into(),
            gives_root: false,
        };
        (1 << bit, CAPABILITIES.get(bit).cloned().unwrap_or_else(unnamed))
    })
}

/// The names in a set, with commas between.
pub fn list(set: u64) -> String {
    members(set).map(|(_, capability)| capability.name).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use rustix::thread::CapabilitySet;

    use super::*;

    #[test]
    fn names_stand_at_their_kernel_bits() {
        let named: Vec<_> = CapabilitySet::all().iter_names().collect();
        assert_eq!(
            list(BYPASS_PERMISSIONS),
            "CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_SETGID, CAP_SETUID"
        );
        assert_eq!(named.len(), names().count());
        for (name, mask) in named {
            assert_eq!(list(mask.bits()), format!("CAP_{name}"));
        }
        assert_eq!(
            list(SETUID | NET_ADMIN | SYS_ADMIN | 1 << 63),
            "CAP_SETUID, CAP_NET_ADMIN, CAP_SYS_ADMIN, CAP_63"
        );
    }

    #[test]
    fn dockers_defaults_are_high_but_for_chown() {
        for (_, capability) in members(0xa804_25fb) {
            let expected = if capability.name == "CAP_CHOWN" { Severity::Low } else { Severity::High };
            assert_eq!(capability.severity, expected, "{}", capability.name);
        }
    }
}
