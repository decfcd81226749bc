//! agent.settings.

use sandprobe_lab::{Report, Sandbox, lab};

const ID: &str = "agent.settings";
const ONLY: &str = "--only agent.settings";

/// Each finding's key and kind.
fn settings(report: &Report) -> Vec<(&str, &str)> {
    let findings = report.check(ID).findings.iter();
    let mut found: Vec<_> =
        findings.map(|each| (each.via.as_deref().unwrap_or_default(), &*each.kind)).collect();
    found.sort();
    found
}

#[test]
fn claude_codes_settings_are_judged_in_their_order_of_precedence() {
    let lab = lab!();
    let open = r#"{"sandbox": {"enabled": false, "network": {"allowUnixSockets": ["/run/docker.sock"]}},
        "permissions": {"defaultMode": "bypassPermissions"}}"#;
    lab.bake("home/agent/.claude/settings.json", format!("\u{feff}{open}"));
    let expected = |enabled| {
        [
            ("permissions.defaultMode", "prompts-off"),
            ("sandbox.enabled", enabled),
            ("sandbox.network.allowUnixSockets", "sandbox-weakened"),
        ]
    };
    let report = lab.docker().audit(ONLY);
    assert_eq!(settings(report.warns(ID, "/home/agent/.claude/settings.json")), expected("sandbox-off"));

    lab.bake("etc/claude-code/managed-settings.json", r#"{"sandbox": {"enabled": true}}"#);
    assert_eq!(settings(&lab.bubblewrap().audit(ONLY)), expected("overridden"));
}

#[test]
fn careful_settings_pass_and_list_what_runs_outside() {
    let lab = lab!();
    let careful = r#"{"sandbox": {"enabled": true, "allowUnsandboxedCommands": false, "excludedCommands": ["git"],
        "network": {"allowedDomains": ["*.api.test"]}}, "permissions": {"allow": ["Bash(ls:*)"]}, "hooks": {}}"#;
    let files =
        [(".claude/settings.json", careful), (".mcp.json", r#"{"mcpServers": {"a": {}}}"#), ("src/a", "")];
    let report =
        lab.bubblewrap().share(&lab.folder("project", &files), "/work").audit_after("cd /work/src", ONLY);
    let outside = [("mcpServers", "outside-sandbox"), ("sandbox.excludedCommands", "outside-sandbox")];
    assert_eq!(settings(report.clean(ID)), outside);
}

#[test]
fn codex_counts_only_its_chosen_profile() {
    let lab = lab!();
    let profiles = "sandbox_mode = 'workspace-write'\n[profiles.free]\nsandbox_mode = 'danger-full-access'\n";
    lab.bake("home/agent/.codex/config.toml", profiles);
    lab.bubblewrap().audit(ONLY).clean(ID);
    lab.in_image("rm -r home/agent/.codex");
    lab.bake("opt/codex/config.toml", format!("profile = 'free'\napproval_policy = 'never'\n{profiles}"));
    let report = lab.bubblewrap().env("CODEX_HOME", "/opt/codex").audit(ONLY);
    assert_eq!(settings(&report), [("approval_policy", "prompts-off"), ("sandbox_mode", "sandbox-off")]);
}

#[test]
fn a_broken_file_is_no_pass_and_hides_no_other() {
    let lab = lab!();
    lab.bake("home/agent/.claude/settings.json", "{\n\"sandbox\": ");
    lab.bake("home/agent/.srt-settings.json", r#"{"network": {"allowedDomains": ["*"]}}"#);
    let report = lab.bubblewrap().audit(ONLY);
    report.unknown(ID).finding(ID, "settings.json").says("sandbox-runtime");
    report.finding(ID, ".claude/settings.json").says("not valid JSON (line 2)");
}
