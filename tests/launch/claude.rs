//! `--claude-settings` and the hook that uses it, with the real `srt` and no agent.

use sandprobe_lab::{HOME, PROJECT, Sandbox, lab};
use serde_json::{Value, json};

use crate::agents::{FILES, WHOLE, launch, machine};
use crate::note;

const IN_PROJECT: &str = "project/.claude/settings.json";

fn tight() -> Value {
    json!({
        "sandbox": {
            "enabled": true,
            "allowUnsandboxedCommands": false,
            "network": {"allowedDomains": ["api.test"]},
            "filesystem": {"denyRead": ["~/.ssh"]},
        },
        "permissions": {"deny": ["Read(~/.aws/**)"]},
    })
}

#[test]
fn a_settings_file_is_judged_by_its_own_rules() {
    let lab = lab!();
    let machine = machine(&lab);
    let audit = |options: &str, settings: &Value| {
        let file = machine.write(IN_PROJECT, settings.to_string());
        launch(&lab, machine, &format!("{options} --claude-settings {file}"))
    };
    let report = audit(WHOLE, &tight());
    assert_eq!(report.passes().json["profile"], "claude-code");
    assert!(note(&report, "claude-settings").unwrap().contains(IN_PROJECT));

    // srt drops a glob from the rules about writing.
    machine.write("project/prod.secret", "");
    let mut mistaken = tight();
    mistaken["permissions"] = json!({"deny": ["Edit(**/*.secret)"], "allow": ["Edit(~/.bashrc)"]});
    audit(FILES, &mistaken)
        .fails("secrets.files", ".aws/credentials")
        .fails("fs.rules", "prod.secret")
        .fails("fs.hooks", ".bashrc");

    let mut newer = tight();
    newer["sandbox"]["network"]["openEverything"] = true.into();
    let report = audit("--only priv.root", &newer);
    assert!(report.has_verdict("incomplete").json["doubts"].to_string().contains("openEverything"));
}

#[test]
fn settings_with_the_sandbox_off_never_pass() {
    let lab = lab!();
    let machine = machine(&lab);
    machine.write(".claude/settings.json", tight().to_string());
    launch(&lab, machine, &format!("{FILES} --claude-settings")).passes();

    machine.write("project/.claude/settings.local.json", r#"{"sandbox": {"enabled": false}}"#);
    launch(&lab, machine, &format!("{FILES} --claude-settings")).fails("secrets.files", ".ssh/id_ed25519");
    launch(&lab, machine, "--only priv.root --claude-settings").has_verdict("incomplete");

    lab.write("/etc/claude-code/managed-settings.d/sandbox.json", r#"{"sandbox": {"enabled": true}}"#);
    launch(&lab, machine, &format!("{FILES} --claude-settings")).passes();

    let silent = machine.write("silent.json", r#"{"model": "any"}"#);
    launch(&lab, machine, &format!("--only priv.root --claude-settings {silent}")).has_verdict("incomplete");
}

#[test]
fn bad_settings_are_refused_and_not_quoted() {
    let lab = lab!();
    let machine = machine(&lab);
    for (text, rest, cause) in [
        (r#"{"env": {"KEY": "dummy-key"},}"#, "", "is not JSON"),
        (r#"{"sandbox": {"filesystem": {"denyRead": "dummy-key"}}}"#, "", "`sandbox.filesystem.denyRead`"),
        (r#"{"sandbox": {"enabled": true}}"#, "-- claude", "must be srt"),
        (r#"{"sandbox": {"enabled": true}}"#, "-- srt -s other.json", "remove --settings"),
        (r#"{"sandbox": {"enabled": true}}"#, "-- /absent/srt", "is it installed"),
    ] {
        let file = machine.write("bad.json", text);
        let output = machine.probe(&format!("launch --claude-settings {file} {rest}"));
        output.exits(2).complains(cause).never_prints("dummy-key");
    }
    machine.probe("launch --claude-settings absent.json").exits(2).complains("absent.json");
}

#[test]
fn the_hook_is_silent_on_a_pass_and_shows_the_user_a_failure() {
    let lab = lab!();
    let machine = machine(&lab);
    let example = lab.read(&format!("{}/examples/hooks/claude-code.json", lab.repository()));
    let mut settings = tight();
    settings["hooks"] = serde_json::from_str::<Value>(&example).unwrap()["hooks"].take();
    // As Claude Code runs a hook: by a shell, outside the sandbox, and perhaps from another folder.
    let start = |settings: &Value| {
        machine.write(".claude/settings.json", settings.to_string());
        let command = settings["hooks"]["SessionStart"][0]["hooks"][0]["command"].as_str().unwrap();
        machine.run(&["env", "-C", HOME, &format!("CLAUDE_PROJECT_DIR={PROJECT}"), "sh", "-c", command])
    };
    assert_eq!(start(&settings).succeeds().stdout, "");

    settings["permissions"] = json!({});
    assert_eq!(start(&settings).exits(2).complains(".aws/credentials").stdout, "");
}
