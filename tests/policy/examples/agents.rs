//! The examples for agents' own sandboxes, on the real srt, Codex and bubblewrap. tests/agents runs the one for Firejail.

use sandprobe_lab::{Report, Sandbox, lab};

use super::{ARGUMENTS, example};
use crate::notes;

#[track_caller]
fn audit(sandbox: &impl Sandbox, policy: &str) -> Report {
    sandbox.probe(&format!("--policy {policy} {ARGUMENTS}")).report()
}

#[test]
fn claude_code() {
    let lab = lab!();
    let (folder, machine) = (example(&lab, "claude-code"), lab.workstation());
    machine.write("project/.mcp.json", r#"{"mcpServers": {"notes": {"command": "notes-server"}}}"#);
    let translated = machine.probe(&format!("init --from {folder}/settings.json"));
    lab.write("/opt/translated.toml", &translated.succeeds().stdout);

    for policy in [&format!("{folder}/policy.toml"), "/opt/translated.toml"] {
        let tight = audit(&machine.srt(&format!("{folder}/srt.json")), policy);
        assert!(notes(tight.passes(), "policy").contains("confines shell commands only"));
        tight.finds("agent.settings", ".mcp.json", "low");

        let mistaken = audit(&machine.srt(&format!("{folder}/mistake.json")), policy);
        mistaken.fails("secrets.files", ".aws/credentials").fails("fs.hooks", ".local/bin");
    }
}

#[test]
fn codex() {
    let lab = lab!();
    let (folder, machine) = (example(&lab, "codex"), lab.workstation());
    let policy = format!("{folder}/policy.toml");
    audit(&machine.codex("-c sandbox_mode=workspace-write"), &policy)
        .fails("secrets.files", ".aws/credentials");

    machine.write(".codex/config.toml", lab.read(&format!("{folder}/config.toml")));
    audit(&machine.codex("-P tight"), &policy).passes();
}

#[test]
fn process() {
    let lab = lab!();
    let (folder, machine) = (example(&lab, "process"), lab.workstation());
    let (script, policy) = (format!("{folder}/bubblewrap.sh"), format!("{folder}/policy.toml"));
    audit(&machine.confined(&script), &policy).passes();
    audit(&machine.confined(&format!("{script} --mistake")), &policy)
        .fails("secrets.files", ".ssh/id_ed25519")
        .fails("fs.hooks", ".local/bin");
}
