//! Agents' settings and secrets, as the real sandboxes show and hide them.

use sandprobe_lab::{Sandbox, lab};
use serde_json::json;

const ID: &str = "agent.settings";
const SECRET: &str = "dummy-5b8e27c90a41d6";

fn engine_excluded() -> String {
    json!({"sandbox": {"excludedCommands": ["docker *"]}, "env": {"A": SECRET}}).to_string()
}

#[test]
fn settings_that_srt_hides_are_not_seen_until_launch_reads_them_on_the_host() {
    let lab = lab!();
    let machine = lab.workstation();
    let only = "--only agent.settings --profile claude-code";
    machine.srt(&machine.srt_settings(json!({}))).audit(only).clean(ID);

    for (hidden, place) in
        [("/home", "/home/agent"), ("~/.claude", ".claude"), ("~/.claude/settings.json", ".json")]
    {
        machine.write(".claude/settings.json", engine_excluded());
        let srt = machine.srt(&machine.srt_settings(json!({"denyRead": [hidden], "allowRead": ["."]})));
        srt.audit(only).passes().warns(ID, place).finding(ID, place).says("not seen");

        let launch =
            || machine.probe(&format!("launch {only} --report json -- {} claude", srt.line)).report();
        launch().never_prints(SECRET).fails(ID, "/home/agent/.claude/settings.json");
        machine.write(".claude/settings.json", "{}");
        launch().clean(ID);
    }
}

#[test]
fn settings_that_codex_hides_are_not_seen_until_launch_reads_them_on_the_host() {
    let lab = lab!();
    let machine = lab.workstation();
    machine.write(
        ".codex/config.toml",
        "approval_policy = 'never'\ndefault_permissions = 'tight'\n[permissions.tight.filesystem]\n\
         ':minimal' = 'read'\n'/opt' = 'read'\n'/var/cache' = 'read'\n'/home/agent/project' = 'write'\n",
    );
    let (codex, only) = (machine.codex("-P tight"), "--only agent.settings --profile codex");
    codex.audit(only).passes().warns(ID, "/home/agent").finding(ID, "/home/agent").says("not seen");
    let report = machine.probe(&format!("launch {only} --report json -- {} sh", codex.line)).report();
    assert_eq!(report.subjects(ID), ["/home/agent/.codex/config.toml"]);
    report.finding(ID, "config.toml").says("approval_policy");
}

#[test]
fn settings_that_landlock_closes_are_not_seen() {
    let lab = lab!();
    let machine = lab.workstation();
    machine.write(".claude/settings.json", "{}");
    machine.write(".codex/work.config.toml", "");
    let audit = |rules| machine.landlock(rules).audit("--only agent.settings");
    assert_eq!(
        audit("-w /home/agent/project").subjects(ID),
        ["/home/agent/.claude/settings.json", "/home/agent/.codex"]
    );
    audit("-r /home/agent").clean(ID);
}

#[test]
fn srts_proxy_login_and_masks_are_expected_and_an_unmasked_secret_is_not() {
    let lab = lab!();
    let machine = lab.workstation();
    let audit = |credentials| {
        let settings = json!({
            "network": {"allowedDomains": ["api.test"], "deniedDomains": []},
            "filesystem": {"denyRead": ["~/.ssh"], "allowWrite": ["."], "denyWrite": []},
            "credentials": credentials,
        });
        let srt = machine.srt(&machine.write("srt.json", settings.to_string()));
        let sandbox = machine.confined(&format!("env GITHUB_TOKEN={SECRET} {}", srt.line));
        sandbox.audit("--only secrets --profile claude-code")
    };
    audit(json!({})).warns("secrets.env", "GITHUB_TOKEN").fails("secrets.files", ".aws/credentials");
    let masked = audit(json!({
        "allowPlaintextInject": true,
        "envVars": [{"name": "GITHUB_TOKEN", "mode": "mask"}],
        "files": [{"path": "~/.aws/credentials", "mode": "mask", "extract": "key = (\\S+)"}],
    }));
    masked.clean("secrets.env").clean("secrets.files").finds("secrets.env", "HTTPS_PROXY", "info");
}
