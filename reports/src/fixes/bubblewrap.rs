//! The fixes as bubblewrap spells them.

use sandprobe_core::Remedy;

use super::{Block, Fixes, Wanted, continued, is_pasteable};

const FLAGS: &[(Remedy, &str)] = &[
    (Remedy::NoNetwork, "--unshare-net"),
    (Remedy::NonRootUser, "--unshare-user --uid 1000 --gid 1000"),
    (Remedy::DropCapabilities, "--cap-drop ALL"),
    (Remedy::ReadOnlyRoot, "--remount-ro /"),
];

const NAMESPACES: &[(&str, &str)] =
    &[("network", "--unshare-net"), ("pid", "--unshare-pid"), ("ipc", "--unshare-ipc")];

const BY_HAND: &[(Remedy, &str)] = &[
    (Remedy::NoNetwork, "Remove `--share-net`."),
    (Remedy::DefaultSeccomp, "Pass a filter with `--seccomp`."),
    (Remedy::Limits, "Start bwrap in a cgroup with limits, as `systemd-run --scope` does."),
    (Remedy::RemoveMount, "Remove the bind that brings in {}."),
    (Remedy::ReadOnlyMount, "Bind with `--ro-bind`: {}."),
    (Remedy::RemoveDevice, "Use `--dev /dev` in place of the `--dev-bind` that brings in {}."),
];

pub(super) fn fixes(wanted: &Wanted) -> Fixes {
    let mut flags: Vec<String> =
        FLAGS.iter().filter(|(remedy, _)| wanted.has(*remedy)).map(|&(_, flag)| flag.into()).collect();
    for (_, flag) in NAMESPACES.iter().filter(|(name, _)| wanted.names(Remedy::PrivateNamespace, name)) {
        if !flags.iter().any(|earlier| earlier == flag) {
            flags.push((*flag).into());
        }
    }
    let variables = wanted.subjects(Remedy::RemoveVariable).filter(|name| is_pasteable(name));
    flags.extend(variables.map(|name| format!("--unsetenv {name}")));
    let block =
        Block { title: "Add to `bwrap`, after its other options", language: "sh", lines: continued(flags) };
    Fixes { by_hand: wanted.advise(BY_HAND), blocks: vec![block] }
}
