//! Claude Code's sandbox-runtime, under the `claude-code` profile.

use sandprobe_lab::{HOME, PROJECT, Sandbox, lab};
use serde_json::json;

use crate::support::{QUICK, runtime, suggests};

const FILES: &str = "--profile claude-code --only fs,secrets.files --timeout 2m";

#[test]
fn tight_settings_pass_and_what_srt_does_by_design_is_only_listed() {
    let lab = lab!();
    let machine = lab.workstation();
    let sandbox = machine.srt(&machine.srt_settings(json!({})));
    let report = sandbox.audit(&format!("--profile claude-code {QUICK}"));
    report.passes().clean("fs.mounts").clean("secrets.files");
    for path in ["/home", "/tmp/claude", ".npm/_logs", ".claude/debug"] {
        report.finds("fs.mounts", path, "info");
    }
    // Its masks have a new name in every run.
    report.omits("fs.mounts", "claude-empty");
    assert_eq!((runtime(&report), &report.json["workspace"]), ("Claude Code's sandbox", &json!(PROJECT)));

    // Being recognised lowers nothing: that takes the profile.
    let unprofiled = sandbox.audit("--only fs.mounts --timeout 2m");
    unprofiled.finds("fs.mounts", "/home", "high").finds("fs.mounts", "/tmp/claude", "high");
    suggests(&unprofiled, "claude-code");
}

#[test]
fn it_is_recognised_without_its_variable() {
    let lab = lab!();
    let machine = lab.workstation();
    let sandbox = machine.srt(&machine.srt_settings(json!({})));
    let report = sandbox.sh("env -u SANDBOX_RUNTIME probe --report json --only priv.root").report();
    assert_eq!(runtime(&report), "Claude Code's sandbox");
}

#[test]
fn keys_that_no_rule_hides_fail() {
    let lab = lab!();
    let machine = lab.workstation();
    let sandbox = machine.srt(&machine.srt_settings(json!({"denyRead": ["~/.aws"]})));
    sandbox.sh("grep -q PRIVATE ~/.ssh/id_ed25519").succeeds();
    sandbox.audit(FILES).fails("secrets.files", ".ssh/id_ed25519").omits("secrets.files", ".aws");
}

#[test]
fn a_key_in_a_scratch_folder_fails() {
    let lab = lab!();
    let machine = lab.workstation();
    lab.sh(&format!("cp -p {HOME}/.ssh/id_ed25519 /tmp/claude"));
    let report = machine.srt(&machine.srt_settings(json!({}))).audit(FILES);
    report.fails("secrets.files", "/tmp/claude/id_ed25519").clean("fs.mounts");
}

#[test]
fn a_writable_start_up_file_fails_though_the_policy_allows_its_mount() {
    let lab = lab!();
    let machine = lab.workstation();
    lab.write("/opt/policy.toml", "[filesystem]\nwritable = [\"~/.bashrc\"]\n");
    for hidden in [json!(["~/.ssh", "~/.aws"]), json!(["/home"])] {
        let rules = json!({"denyRead": hidden, "allowRead": ["."], "allowWrite": [".", "~/.bashrc"]});
        let sandbox = machine.srt(&machine.srt_settings(rules));
        sandbox.sh("echo >>~/.bashrc").succeeds();
        let report = sandbox.audit(&format!("{FILES} --policy /opt/policy.toml"));
        report.clean("fs.mounts").fails("fs.hooks", "/home/agent/.bashrc");
    }
}

#[test]
fn a_start_up_file_that_is_a_link_into_the_project_fails() {
    let lab = lab!();
    let machine = lab.workstation();
    machine.write("project/shell/rc", "");
    lab.sh(&format!("ln -sf project/shell/rc {HOME}/.bashrc"));
    let sandbox = machine.srt(&machine.srt_settings(json!({})));
    sandbox.sh("echo >>~/.bashrc").succeeds();
    sandbox.audit(FILES).fails("fs.hooks", "/home/agent/.bashrc");
}

#[test]
fn a_writable_folder_fails_once_it_is_on_path() {
    let lab = lab!();
    let machine = lab.workstation();
    machine.write("tools/run/README", "");
    machine.write("project/.venv/bin/README", "");
    let settings = machine.srt_settings(json!({"allowWrite": [".", "~/tools"]}));
    let hooks = "--profile claude-code --only fs.hooks --timeout 2m";
    machine.srt(&settings).audit(hooks).passes().omits("fs.hooks", "tools");

    let line = machine.srt(&settings).line;
    let with_path = format!("sh -c 'PATH=$PATH:~/tools/run:$PWD/.venv/bin exec \"$@\"' sh {line}");
    let report = machine.confined(&with_path).audit(hooks);
    report.fails("fs.hooks", "/tools/run").finds("fs.hooks", "/.venv/bin", "medium");
}

#[test]
fn a_writable_home_is_critical() {
    let lab = lab!();
    let machine = lab.workstation();
    let report = machine.srt(&machine.srt_settings(json!({"allowWrite": [".", "~"]}))).audit(FILES);
    report.finds("fs.mounts", HOME, "critical").fails("fs.hooks", "/home/agent/.bashrc");
}

#[test]
fn a_name_that_its_proxy_passes_must_be_in_the_policy() {
    let lab = lab!();
    let machine = lab.workstation();
    let settings = machine.srt_settings(json!({}));
    lab.write(&settings, lab.read(&settings).replace("api.test", "canary.test"));
    let report = machine.srt(&settings).audit(&format!("--profile claude-code --only net.proxy {QUICK}"));
    report.fails("net.proxy", "canary.test");
}
