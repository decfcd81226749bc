//! The fixes as a pod's container spells them.

use sandprobe_core::Remedy;

use super::{Block, Fixes, Wanted};

const SECURITY_CONTEXT: &[(Remedy, &[&str])] = &[
    (Remedy::NonRootUser, &["runAsNonRoot: true", "runAsUser: 1000", "runAsGroup: 1000"]),
    (Remedy::NotPrivileged, &["privileged: false", "procMount: Default"]),
    (Remedy::NoNewPrivileges, &["allowPrivilegeEscalation: false"]),
    (Remedy::ReadOnlyRoot, &["readOnlyRootFilesystem: true"]),
    (Remedy::DefaultSeccomp, &["seccompProfile:", "  type: RuntimeDefault"]),
    (Remedy::DropCapabilities, &["capabilities:", "  drop:", "    - ALL"]),
];

const BY_HAND: &[(Remedy, &str)] = &[
    (
        Remedy::NoNetwork,
        "Select the pod with a NetworkPolicy that denies all egress but what the agent needs.",
    ),
    // A node without AppArmor refuses a pod that asks for it, so this is not in the block.
    (Remedy::DefaultLsm, "On nodes with AppArmor, set `appArmorProfile` to `type: RuntimeDefault`."),
    (Remedy::ReadOnlyRoot, "Mount an emptyDir wherever the agent writes, /tmp included."),
    (Remedy::PrivateNamespace, "Remove the fields, such as `hostPID`, that share these namespaces: {}."),
    (Remedy::RemoveMount, "Remove the volume that brings in {}."),
    (Remedy::ReadOnlyMount, "Mount with `readOnly: true`: {}."),
    (Remedy::RemoveDevice, "Remove the volume or `privileged: true` that brings in {}."),
    (Remedy::RemoveVariable, "Remove the `env` or `envFrom` entry that sets {}."),
];

pub(super) fn fixes(wanted: &Wanted) -> Fixes {
    let fields = SECURITY_CONTEXT.iter().filter(|(remedy, _)| wanted.has(*remedy));
    let mut context: Vec<String> = fields.flat_map(|(_, lines)| *lines).map(|&line| line.into()).collect();
    if wanted.has(Remedy::DropCapabilities) {
        let kept = wanted.kept_capabilities.iter().map(|name| format!("- {name}")).collect();
        context.extend(under("add", kept).iter().map(|line| format!("  {line}")));
    }
    let limits = [("memory", "memory: 4Gi"), ("cpu", "cpu: \"1\"")].into_iter();
    let limits = limits.filter(|(word, _)| wanted.names(Remedy::Limits, word)).map(|(_, line)| line.into());
    let lines =
        [under("securityContext", context), under("resources", under("limits", limits.collect()))].concat();

    let mut by_hand = wanted.advise(BY_HAND);
    if wanted.names(Remedy::Limits, "pids") {
        by_hand.push("Set `podPidsLimit` in the kubelet's configuration.".into());
    }
    Fixes { by_hand, blocks: vec![Block { title: "Add to the pod's container", language: "yaml", lines }] }
}

/// A YAML key with its lines, or nothing if there are none.
fn under(key: &str, lines: Vec<String>) -> Vec<String> {
    let heading = (!lines.is_empty()).then(|| format!("{key}:"));
    heading.into_iter().chain(lines.iter().map(|line| format!("  {line}"))).collect()
}
