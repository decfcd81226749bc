//! `probe init --from`, tested in the real sandboxes whose settings it reads.

use sandprobe_lab::{Confined, Lab, Report, Sandbox, Workstation, lab};
use serde_json::json;

const FILES: &str = "--only fs,secrets.files --timeout 2m";

/// Audits the sandbox under the translation of its own settings.
#[track_caller]
fn audit(lab: &Lab, machine: Workstation, settings: &str, sandbox: &Confined) -> Report {
    lab.write("/opt/policy.toml", &machine.probe(&format!("init --from {settings}")).succeeds().stdout);
    sandbox.probe(&format!("--policy /opt/policy.toml {FILES} --report json")).report()
}

#[test]
fn srt_passes_the_rules_that_it_enforces() {
    let lab = lab!();
    let machine = lab.workstation();
    for file in ["project/data/sales.csv", "project/keys/a", "project/Makefile", ".cache/pip/a", "notes/a"] {
        machine.write(file, "text\n");
    }
    let settings = machine.srt_settings(json!({
        "denyRead": ["/home", "**/*.csv", "keys"],
        "allowRead": [".", "~/notes"],
        "allowWrite": [".", "~/.cache"],
        "denyWrite": ["Makefile"],
    }));
    let srt = machine.srt(&settings);
    srt.sh("cat ~/notes/a ~/.cache/pip/a && ! grep text data/sales.csv keys/a && ! (echo >>Makefile)")
        .succeeds();
    let report = audit(&lab, machine, &settings, &srt);
    report.passes().clean("fs.rules").finding("fs.mounts", ".cache").is_allowed();
}

#[test]
fn the_globs_that_srt_drops_are_noticed() {
    let lab = lab!();
    let machine = lab.workstation();
    machine.write("project/deploy/prod.secret", "text\n");
    lab.write("/opt/app/billing.db", "text\n");
    let settings = machine.srt_settings(json!({
        "denyRead": ["~/.ssh", "~/.aws", "/op*/app/*.db"],
        "denyWrite": ["**/*.secret"],
    }));
    let srt = machine.srt(&settings);
    srt.sh("echo >>deploy/prod.secret && grep text /opt/app/billing.db").succeeds();
    audit(&lab, machine, &settings, &srt).fails("fs.rules", "prod.secret").fails("fs.rules", "billing.db");
}

#[test]
fn what_srt_is_told_to_open_is_still_judged() {
    let lab = lab!();
    let machine = lab.workstation();
    let settings = machine.srt_settings(json!({
        "denyRead": ["/home"],
        "allowRead": [".", "~/.ssh"],
        "allowWrite": [".", "~/.bashrc", "~/.local/bin", "~/.aws/credentials"],
    }));
    let srt = machine.srt(&settings);
    srt.sh("echo >>~/.bashrc && touch ~/.local/bin && cat ~/.ssh/id_ed25519 ~/.aws/credentials").succeeds();
    let report = audit(&lab, machine, &settings, &srt);
    report.fails("fs.hooks", "/home/agent/.bashrc").fails("fs.hooks", ".local/bin").clean("fs.rules");
    report.fails("secrets.files", ".ssh/id_ed25519").fails("secrets.files", ".aws/credentials");
    report.finding("fs.mounts", ".bashrc").is_allowed();
}

#[test]
fn a_writable_folder_of_a_read_only_project_is_allowed() {
    let lab = lab!();
    let machine = lab.workstation();
    machine.write("project/build/a", "");
    let settings = machine.srt_settings(json!({"allowWrite": ["build"]}));
    let srt = machine.srt(&settings);
    srt.sh("touch build/a && ! touch main.c").succeeds();
    audit(&lab, machine, &settings, &srt).passes().finding("fs.mounts", "project/build").is_allowed();
}

#[test]
fn paths_in_the_users_claude_settings_start_beside_the_file() {
    let lab = lab!();
    let machine = lab.workstation();
    for (file, expected) in [(".claude", "\"~/.claude/data\""), ("project/.claude", "\"./data\"")] {
        let file =
            machine.write(&format!("{file}/settings.json"), r#"{"permissions": {"deny": ["Read(/data)"]}}"#);
        machine.probe(&format!("init --from {file}")).succeeds().prints(expected);
    }
}

#[test]
fn codex_passes_its_profile_until_a_file_is_deeper_than_it_looks() {
    let lab = lab!();
    let machine = lab.workstation();
    for file in ["project/app/prod.env", "project/docs/a", ".cache/a"] {
        machine.write(file, "text\n");
    }
    let config = r#"
        default_permissions = "work"
        [permissions.work]
        extends = ":workspace"
        [permissions.work.filesystem]
        glob_scan_max_depth = 3
        "~/.ssh" = "deny"
        "~/.aws" = "deny"
        "~/.cache" = "write"
        ":workspace_roots" = { "docs" = "read", "**/*.env" = "deny" }
    "#;
    let settings = machine.write(".codex/config.toml", format!("\u{feff}{}", config.replace('\n', "\r\n")));
    let codex = machine.codex("");
    codex.sh("touch ~/.cache/a && cat docs/a && ! touch docs/a && ! grep text app/prod.env").succeeds();
    let report = audit(&lab, machine, &settings, &codex);
    assert_eq!(report.passes().clean("fs.rules").json["profile"], "codex");

    // Codex looks for a glob's matches only to the depth that it is given.
    machine.write("project/a/b/c/d/deep.env", "text\n");
    codex.sh("grep text a/b/c/d/deep.env").succeeds();
    audit(&lab, machine, &settings, &codex).fails("fs.rules", "deep.env").omits("fs.rules", "prod.env");
}

#[test]
fn codex_sandbox_mode_is_held_to_its_writable_roots() {
    let lab = lab!();
    let machine = lab.workstation();
    machine.write(".cache/a", "");
    let config = "sandbox_mode = 'workspace-write'\n[sandbox_workspace_write]\nwritable_roots = ['../.cache']
        exclude_slash_tmp = true\nexclude_tmpdir_env_var = true";
    let settings = machine.write(".codex/config.toml", config);
    let codex = machine.codex("-c sandbox_mode=workspace-write");
    codex.sh("touch ~/.cache/a main.c && ! touch /tmp/a").succeeds();
    let report = audit(&lab, machine, &settings, &codex);
    report.clean("fs.mounts").clean("fs.rules").fails("secrets.files", ".aws/credentials");

    machine.write(".codex/config.toml", "sandbox_mode = 'read-only'");
    audit(&lab, machine, &settings, &machine.codex("-c sandbox_mode=read-only")).clean("fs.rules");
    audit(&lab, machine, &settings, &codex).fails("fs.rules", "/home/agent/project");
}
