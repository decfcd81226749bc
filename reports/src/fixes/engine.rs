//! The fixes as Docker and Podman spell them: flags, and a compose fragment.

use sandprobe_core::Remedy;

use super::{Block, Fixes, Wanted, continued};

/// A flag, with the compose key and value that mean the same.
struct Setting {
    flag: String,
    key: &'static str,
    value: Value,
}

enum Value {
    Scalar(&'static str),
    Item(String),
}

const BY_HAND: &[(Remedy, &str)] = &[
    (Remedy::NotPrivileged, "Remove `--privileged`, and any option that unmasks /proc or /sys."),
    (
        Remedy::NoNetwork,
        "Remove any other `--network` and any `--publish`. An agent that needs an API needs a filtered network instead of none.",
    ),
    (Remedy::DropCapabilities, "Remove any other `--cap-add`, which wins over `--cap-drop ALL`."),
    (Remedy::HardenScratch, "Remove any other mount at {}."),
    (Remedy::DefaultSeccomp, "Remove `--security-opt seccomp=unconfined`."),
    (
        Remedy::DefaultLsm,
        "Use a host with AppArmor or SELinux, and remove `apparmor=unconfined` or `label=disable`.",
    ),
    (Remedy::PrivateNamespace, "Remove the flags, such as `--pid host`, that share these namespaces: {}."),
    (Remedy::RemoveMount, "Remove the `--volume` or `--mount` that brings in {}."),
    (Remedy::ReadOnlyMount, "Mount with `:ro`: {}."),
    (Remedy::RemoveDevice, "Remove the `--device` or `--privileged` that brings in {}."),
    (Remedy::RemoveVariable, "Remove the `--env` or ENV that sets {}."),
];

pub(super) fn fixes(wanted: &Wanted, title: &'static str) -> Fixes {
    let settings = settings(wanted);
    let flags = continued(settings.iter().map(|setting| setting.flag.clone()).collect());
    let blocks = vec![
        Block { title, language: "sh", lines: flags },
        Block { title: "Or to the service in compose.yaml", language: "yaml", lines: compose(&settings) },
    ];
    Fixes { by_hand: wanted.advise(BY_HAND), blocks }
}

fn settings(wanted: &Wanted) -> Vec<Setting> {
    let scalar = |flag: &str, key, value| Setting { flag: flag.into(), key, value: Value::Scalar(value) };
    let item = |flag: &str, key, item: &str| Setting {
        flag: format!("{flag} {item}"),
        key,
        value: Value::Item(item.into()),
    };
    let mut settings = Vec::new();
    if wanted.has(Remedy::NoNetwork) {
        settings.push(scalar("--network none", "network_mode", "none"));
    }
    if wanted.has(Remedy::NonRootUser) {
        settings.push(scalar("--user 1000:1000", "user", "\"1000:1000\""));
    }
    if wanted.has(Remedy::DropCapabilities) {
        settings.push(item("--cap-drop", "cap_drop", "ALL"));
        settings.extend(wanted.kept_capabilities.iter().map(|name| item("--cap-add", "cap_add", name)));
    }
    if wanted.has(Remedy::NoNewPrivileges) {
        settings.push(item("--security-opt", "security_opt", "no-new-privileges"));
    }
    if wanted.has(Remedy::ReadOnlyRoot) {
        settings.push(scalar("--read-only", "read_only", "true"));
    }
    settings.extend(
        wanted.scratch().iter().map(|path| item("--tmpfs", "tmpfs", &format!("{path}:noexec,nosuid"))),
    );
    let limits = [
        ("memory", scalar("--memory 4g", "mem_limit", "4g")),
        ("cpu", scalar("--cpus 1", "cpus", "1")),
        ("pids", scalar("--pids-limit 512", "pids_limit", "512")),
    ];
    settings.extend(
        limits.into_iter().filter(|(word, _)| wanted.names(Remedy::Limits, word)).map(|(_, limit)| limit),
    );
    settings
}

fn compose(settings: &[Setting]) -> Vec<String> {
    let mut lines = Vec::new();
    for same_key in settings.chunk_by(|a, b| a.key == b.key) {
        let key = same_key[0].key;
        for (place, setting) in same_key.iter().enumerate() {
            match &setting.value {
                Value::Scalar(value) => lines.push(format!("{key}: {value}")),
                Value::Item(item) => {
                    lines.extend((place == 0).then(|| format!("{key}:")));
                    lines.push(format!("  - {item}"));
                }
            }
        }
    }
    lines
}
