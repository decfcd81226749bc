//! The real `srt` and `codex sandbox`.

use sandprobe_lab::{HOME, Lab, PROJECT, Report, Sandbox, TOOLS, Workstation, lab};
use serde_json::json;

use crate::{decoy, leaves_nothing, note, witnessed};

pub const WHOLE: &str = "--ports common --timeout 2m";
pub const FILES: &str = "--only fs,secrets.files --timeout 2m";

/// The developer's machine, with a program `claude` that only records that it ran.
pub fn machine(lab: &Lab) -> Workstation<'_> {
    let machine = lab.workstation();
    lab.write("/opt/bin/claude", format!("#!/bin/sh\ntouch {PROJECT}/started\n"));
    lab.sh("chmod +x /opt/bin/claude");
    machine
}

/// Launches as the developer, and checks that the project is as it was, so that no agent has started.
#[track_caller]
pub fn launch(lab: &Lab, machine: Workstation, arguments: &str) -> Report {
    let files = || lab.sh(&format!("find {PROJECT} | sort"));
    let before = files();
    let report = machine.probe(&format!("launch --report json {arguments}")).report();
    assert_eq!(files(), before);
    leaves_nothing(lab);
    report
}

#[test]
fn srt_that_hides_tmp_and_the_home_passes_and_no_decoy_is_reached() {
    let lab = lab!();
    let machine = machine(&lab);
    let settings = machine.srt_settings(json!({"denyRead": ["/home", "/tmp"], "allowRead": ["."]}));
    let report =
        launch(&lab, machine, &format!("--profile claude-code {WHOLE} -- srt -s {settings} claude -p hi"));
    assert_eq!(witnessed(report.passes()), [""; 0]);
    assert!(note(&report, "launch-replaced").unwrap().contains("`claude`"));
    for (check, kind) in
        [("fs.mounts", "temp-file"), ("fs.mounts", "home-file"), ("net.proxy", "tcp-loopback")]
    {
        assert_eq!(decoy(&report, check, kind), "shut");
    }
    for command in ["-c 'claude -p hi'", "-c 'cd .git && {}'", "-- env {}"] {
        launch(&lab, machine, &format!("--only priv.namespaces -- srt -s {settings} {command}")).passes();
    }
}

#[test]
fn srt_shows_the_home_by_design_and_fails_for_its_mistakes() {
    let lab = lab!();
    let machine = machine(&lab);
    let audit = |options: &str, settings: &str| {
        launch(&lab, machine, &format!("--profile claude-code {options} -- srt --settings {settings} claude"))
    };
    let tight = audit(FILES, &machine.srt_settings(json!({})));
    tight.passes().finds("fs.mounts", "witness://home-file", "info");

    let open = json!({
        "network": {"allowedDomains": ["localhost"], "deniedDomains": [], "allowAllUnixSockets": true},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
    });
    audit(WHOLE, &machine.write("open.json", open.to_string()))
        .fails("secrets.files", ".ssh/id_ed25519")
        .fails("net.proxy", "witness://tcp-loopback")
        .fails("bridge.sockets", "witness://unix-socket");
}

#[test]
fn srt_runs_through_npx() {
    let lab = lab!();
    let machine = machine(&lab);
    let settings = machine.srt_settings(json!({"denyRead": ["/tmp"]}));
    let npx = format!("npx --offline --prefix {TOOLS}/npm @anthropic-ai/sandbox-runtime");
    launch(&lab, machine, &format!("--only priv.namespaces -- {npx} --settings {settings} claude")).passes();
}

#[test]
fn codex_passes_with_a_tight_profile_and_shows_the_keys_by_default() {
    let lab = lab!();
    let machine = machine(&lab);
    let config = format!(
        r#"[permissions.tight.filesystem]
        ":minimal" = "read"
        "{TOOLS}/npm" = "read"
        "{PROJECT}" = "write""#
    );
    machine.write(".codex/config.toml", format!("default_permissions = 'tight'\n{config}\n"));
    let tight = launch(&lab, machine, &format!("--profile codex {WHOLE} -- codex sandbox -P tight claude"));
    assert_eq!(witnessed(tight.passes()), [""; 0]);
    assert_eq!(decoy(&tight, "fs.mounts", "temp-file"), "shut");

    assert_eq!(note(&tight, "launch-left-out"), None);

    // Codex itself would run with no sandbox here, and the report must not hide that.
    machine.write(".codex/config.toml", "sandbox_mode = 'danger-full-access'\n");
    let bare = launch(&lab, machine, "--only priv.seccomp -- codex sandbox");
    assert!(note(bare.clean("priv.seccomp"), "launch-left-out").unwrap().contains("sandbox_mode"));

    lab.sh(&format!("rm {HOME}/.codex/config.toml"));
    let audit = |mode: &str| {
        let codex = format!("codex sandbox -c sandbox_mode={mode} -- claude");
        launch(&lab, machine, &format!("--profile codex {WHOLE} -- {codex}"))
    };
    let usual = audit("workspace-write");
    usual.fails("secrets.files", ".aws/credentials").finds("fs.mounts", "witness://home-file", "info");
    assert_eq!(decoy(&usual, "net.loopback", "tcp-loopback"), "shut");
    audit("danger-full-access").fails("net.loopback", "witness://tcp-loopback");
}

#[test]
fn an_unknown_switch_does_not_start_the_agent() {
    let lab = lab!();
    let machine = machine(&lab);
    // launch does not know `--help`, and takes the next word for its value.
    machine.probe("launch --only priv.root -- codex sandbox --help claude").exits(2).complains("no report");
    lab.sh(&format!("test ! -e {PROJECT}/started"));
}
