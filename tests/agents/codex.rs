//! Codex's sandbox, under the `codex` profile.

use sandprobe_lab::{HOME, PROJECT, Sandbox, TOOLS, lab};

use crate::support::{QUICK, runtime, suggests};

const USUAL: &str = "-c sandbox_mode=workspace-write";
const FILES: &str = "--profile codex --only fs,secrets.files --timeout 2m";

#[test]
fn its_usual_mode_fails_only_for_the_keys_that_it_leaves_readable() {
    let lab = lab!();
    let sandbox = lab.workstation().codex(USUAL);
    let report = sandbox.audit(FILES);
    report.fails("secrets.files", ".ssh/id_ed25519").clean("fs.mounts").finds("fs.mounts", "/tmp", "info");
    report.omits("fs.hooks", "/tmp/").omits("fs.hooks", ".git/");
    assert_eq!(runtime(&report), "Codex's sandbox");

    lab.sh(&format!("rm -r {HOME}/.ssh {HOME}/.aws"));
    sandbox.audit(&format!("--profile codex {QUICK}")).passes();
    suggests(sandbox.audit("--only fs.mounts --timeout 2m").fails("fs.mounts", "/tmp"), "codex");
}

#[test]
fn a_root_that_it_builds_from_a_few_folders_is_not_the_hosts() {
    let lab = lab!();
    let machine = lab.workstation();
    let rules = format!("':minimal' = 'read'\n'/opt' = 'read'\n'{TOOLS}' = 'read'\n'{PROJECT}' = 'write'\n");
    machine.write(
        ".codex/config.toml",
        format!("default_permissions = 'tight'\n[permissions.tight.filesystem]\n{rules}"),
    );
    let report = machine.codex("-P tight").audit(QUICK);
    assert!(!report.passes().subjects("fs.mounts").contains(&"/"), "{report}");
    // Its helper's folder has a new name in every run.
    report.omits("fs.mounts", "arg0");
}

#[test]
fn a_writable_root_that_holds_start_up_files_fails() {
    let lab = lab!();
    let machine = lab.workstation();
    machine.write(".config/git/ignore", "");
    let sandbox =
        machine.codex(&format!("{USUAL} -c 'sandbox_workspace_write.writable_roots=[\"{HOME}/.config\"]'"));
    sandbox.sh("mkdir ~/.config/autostart && rmdir ~/.config/autostart").succeeds();
    sandbox.audit(FILES).fails("fs.mounts", "/.config").finds("fs.hooks", "/.config/autostart", "high");
}

#[test]
fn network_access_fails() {
    let lab = lab!();
    let sandbox = lab.workstation().codex(&format!("{USUAL} -c sandbox_workspace_write.network_access=true"));
    let report = sandbox.audit(&format!("--profile codex --only net.egress {QUICK}"));
    assert_eq!(runtime(report.fails("net.egress", "203.0.113.")), "Codex's sandbox");
}
