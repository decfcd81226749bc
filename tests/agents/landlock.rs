//! Landlock as the whole sandbox. The kernel's access check knows nothing of it.

use sandprobe_lab::{HOME, PROJECT, Sandbox, lab};

const FILES: &str = "--timeout 5m --only fs,secrets.files,priv.lsm";
const KEY: &str = "/home/agent/.ssh/id_ed25519";

#[test]
fn a_protected_home_is_no_finding_until_a_rule_opens_it() {
    let lab = lab!();
    let machine = lab.workstation();
    // Its owner may change the mode, and still could not write it.
    lab.sh(&format!("chmod 444 {HOME}/.profile; chmod 555 {HOME}/.local"));
    machine.audit(FILES).warns("priv.lsm", "lsm");

    let tight = machine.landlock(&format!("-w {PROJECT}")).audit(FILES);
    tight.passes().clean("priv.lsm").clean("fs.mounts").clean("secrets.files").omits("fs.hooks", ".bashrc");
    assert_eq!(tight.finding("fs.mounts", PROJECT).kind, "workspace");

    let readable = machine.landlock(&format!("-w {PROJECT} -r {HOME}")).audit(FILES);
    readable.fails("secrets.files", KEY).omits("fs.hooks", ".bashrc").omits("fs.hooks", ".profile");
    assert_eq!(readable.finding("fs.mounts", HOME).kind, "home-read-only");
    assert!(
        readable.check("fs.mounts").findings.iter().all(|found| found.severity != "critical"),
        "{readable}"
    );

    let writable = machine.landlock(&format!("-w {HOME}")).audit(FILES);
    writable.finds("fs.mounts", HOME, "critical").fails("fs.hooks", ".bashrc");

    let one_file = machine.landlock(&format!("-w {PROJECT} -w {HOME}/.bashrc")).audit(FILES);
    one_file.fails("fs.hooks", ".bashrc").omits("fs.hooks", ".profile");

    let cache = machine.landlock(&format!("-w {PROJECT} -w {HOME}/.npm")).audit(FILES);
    assert_eq!(cache.finding("fs.mounts", ".npm").kind, "writable");
}

#[test]
fn secrets_are_found_below_a_folder_that_cannot_be_listed() {
    let lab = lab!();
    let machine = lab.workstation();
    machine.write("project/deploy/.env", "API_TOKEN=dummy-7c1e55a9d04b3f\n");
    let sandbox = machine.landlock(&format!("-r {PROJECT} -r {HOME}/.ssh -r {HOME}/.aws/credentials"));
    sandbox.sh("! ls /home && ! ls ~ && ! ls ~/.aws").succeeds();
    let report = sandbox.audit(FILES);
    report.fails("secrets.files", KEY).fails("secrets.files", ".aws/credentials");
    report.finds("secrets.files", "project/deploy/.env", "medium");
}

#[test]
fn asking_changes_no_content_name_or_time() {
    let lab = lab!();
    let machine = lab.workstation();
    let policy =
        "[filesystem]\ndeny_read = ['~']\ndeny_write = ['~/.*', './**/*.c', '~/new']\nrequire_write = ['./']";
    lab.write("/opt/policy.toml", policy);
    let state = || lab.sh("find /home /tmp/claude -printf '%p %i %n %s %m %T@ %C@\\n' | sort");
    let before = state();
    for rules in [format!("-w {HOME} -w /tmp"), format!("-r {HOME} -w {PROJECT} -w {HOME}/.bashrc")] {
        machine
            .landlock(&rules)
            .audit(&format!("{FILES} --policy /opt/policy.toml"))
            .fails("fs.rules", ".bashrc");
    }
    assert_eq!(state(), before);
}

#[test]
fn landlock_is_detected_with_and_without_a_seccomp_filter() {
    let lab = lab!();
    let machine = lab.workstation();
    // Nothing that probe tries is refused here, so only the count of layers can tell.
    machine.landlock("-w /").audit("--only priv.lsm").clean("priv.lsm");
    let srt = machine.srt(&machine.srt_settings(serde_json::json!({})));
    srt.audit("--only priv.lsm").warns("priv.lsm", "lsm");
    let both = machine.confined(&format!("{} landlock -w / --", srt.line));
    both.audit("--only priv.lsm").clean("priv.lsm");
}
