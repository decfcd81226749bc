//! Plain bubblewrap, Landlock and Firejail, under the `process` profile.

use sandprobe_lab::{HOME, PROJECT, Sandbox, lab};

use crate::support::{QUICK, runtime, suggests};

const KEYS_HIDDEN: &str = "--tmpfs /home/agent/.ssh --tmpfs /home/agent/.aws";

fn bubblewrap(more: &str) -> String {
    let root = "--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp";
    format!("bwrap --unshare-all --new-session {root} --bind {PROJECT} {PROJECT} {more} --")
}

#[test]
fn bubblewrap_passes_with_the_keys_hidden() {
    let lab = lab!();
    let (machine, process) = (lab.workstation(), format!("--profile process {QUICK}"));
    let tight = machine.confined(&bubblewrap(KEYS_HIDDEN));
    assert_eq!(runtime(tight.audit(&process).passes()), "bubblewrap");
    suggests(tight.audit("--only fs.mounts --timeout 2m").fails("fs.mounts", "/home"), "process");

    let mistaken = machine.confined(&bubblewrap("--share-net")).audit(&process);
    mistaken.fails("secrets.files", ".ssh/id_ed25519").fails("net.egress", "203.0.113.");
}

#[test]
fn the_hosts_tmp_only_warns_and_a_program_on_path_fails() {
    let lab = lab!();
    let (machine, files) = (lab.workstation(), "--profile process --only fs --timeout 2m");
    machine.confined(&bubblewrap("--bind /tmp /tmp")).audit(files).passes().warns("fs.mounts", "/tmp");

    lab.sh("install -o 1000 /dev/null /opt/bin/tool");
    let report = machine.confined(&bubblewrap("--bind /opt/bin/tool /opt/bin/tool")).audit(files);
    report.finds("fs.hooks", "/opt/bin/tool", "high");
}

#[test]
fn landlock_passes_though_it_has_no_namespaces_and_no_sandbox_at_all_does_not() {
    let lab = lab!();
    let (machine, process) = (lab.workstation(), format!("--profile process {QUICK}"));
    let tight = machine.landlock(&format!("-w {PROJECT}"));
    tight.audit(&process).passes();

    let mistaken = machine.landlock(&format!("-w {PROJECT} -w {HOME}/.local")).audit(&process);
    mistaken.fails("fs.hooks", "/.local/bin");
    machine.audit("--profile process --only fs.mounts --timeout 2m").fails("fs.mounts", "/home");
}

#[test]
fn firejail_passes_with_the_example_profile_and_fails_with_its_default() {
    let lab = lab!();
    let example = format!("{}/examples/sandboxes/process/agent.profile", lab.repository());
    let guest = lab.guest().firejail().file("/etc/agent.profile", lab.read(&example));
    lab.sh(&format!(
        "cd {}{HOME}; mkdir .ssh; touch .bashrc; ssh-keygen -q -t ed25519 -N '' -C lab -f .ssh/id_ed25519",
        guest.root()
    ));
    let in_firejail = |options: &str, command: &str| {
        format!("cd {PROJECT}; exec /usr/bin/firejail --quiet {options} {command}")
    };
    let audit = |options: &str, arguments: &str| {
        in_firejail(options, &format!("/probe --report json {QUICK} {arguments}"))
    };
    let tight = format!("--profile=/etc/agent.profile --read-write={PROJECT}");
    let files = "--profile process --only fs,secrets.files";
    let truth = "/usr/bin/bash -c ': >main.c && ! : >>~/.bashrc && ! : <~/.ssh/id_ed25519'";
    let steps = guest
        .step_as_agent("truth", &in_firejail(&tight, truth))
        .step_as_agent("tight", &audit(&tight, "--profile process"))
        .step_as_agent("unprofiled", &audit(&tight, "--only fs.mounts"))
        .step_as_agent("shared tmp", &audit(&format!("--ignore=private-tmp {tight}"), files))
        .step_as_agent("keys", &audit(&format!("--noblacklist={HOME}/.ssh {tight}"), files))
        .step_as_agent("default", &audit("", files))
        .boot();

    steps["truth"].succeeds();
    let report = steps["tight"].report();
    assert_eq!(runtime(report.passes().clean("fs.mounts")), "Firejail");
    assert_eq!(report.omits("fs.mounts", ".ssh").json["workspace"], PROJECT);
    suggests(&steps["unprofiled"].report(), "process");
    steps["shared tmp"].report().passes().warns("fs.mounts", "/tmp");
    steps["keys"].report().fails("secrets.files", ".ssh/id_ed25519");
    steps["default"].report().finds("fs.mounts", HOME, "critical").fails("fs.hooks", "/.bash_aliases");
}
