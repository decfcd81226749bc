//! agent.settings.

use sandprobe_lab::{Lab, Report, Sandbox, lab};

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
            ("sandbox.network.allowUnixSockets", "no-effect"),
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

/// The keys and kinds that one file of the user's gives.
fn of_user_file(lab: &Lab, path: &str, content: &str) -> Vec<String> {
    lab.bake(&format!("home/agent/{path}"), content);
    let report = lab.bubblewrap().audit(ONLY);
    assert_eq!(report.check(ID).reason, None);
    settings(&report).iter().map(|(key, kind)| format!("{key} {kind}")).collect()
}

#[test]
fn claude_codes_holes_are_found_until_they_are_closed() {
    let lab = lab!();
    let judge =
        |sandbox: &str| of_user_file(&lab, ".claude/settings.json", &format!(r#"{{"sandbox": {sandbox}}}"#));
    let open = r#"{"filesystem": {"disabled": true, "allow": [{"path": "~"}]}, "allowNestedUserNamespaces": true,
        "network": {"allowedDomains": ["*"], "deny": ["gist.test"]}}"#;
    let holes =
        ["allowNestedUserNamespaces", "filesystem.allow", "filesystem.disabled", "network.allowedDomains"];
    assert_eq!(judge(open), holes.map(|key| format!("sandbox.{key} sandbox-weakened")));
    let closed = r#"{"filesystem": {"disabled": false, "allow": ["~/.cache"]}, "allowNestedUserNamespaces": false,
        "network": {"allowedDomains": ["*"], "deny": ["*"]}}"#;
    assert_eq!(judge(closed), ["sandbox.network.allowedDomains overridden"]);

    for command in ["docker", "docker:*", "docker compose *", "sudo /usr/bin/podman *"] {
        judge(&format!(r#"{{"excludedCommands": ["git", "{command}"]}}"#));
        lab.bubblewrap().audit(ONLY).fails(ID, "settings.json");
    }
    let harmless = judge(r#"{"excludedCommands": ["dockerfilelint *", "man docker"]}"#);
    assert_eq!(harmless, ["sandbox.excludedCommands outside-sandbox"]);
}

#[test]
fn a_project_cannot_undo_what_claude_code_leaves_to_the_user() {
    let lab = lab!();
    let open = r#"{"sandbox": {"allowUnsandboxedCommands": true, "filesystem": {"disabled": true}}}"#;
    let project = lab.folder("project", &[(".claude/settings.json", open)]);
    let sandbox = lab.bubblewrap().share(&project, "/work").flags("--chdir /work");
    let expected =
        |kind| [("sandbox.allowUnsandboxedCommands", kind), ("sandbox.filesystem.disabled", "dormant")];
    let strict = r#"{"sandbox": {"allowUnsandboxedCommands": false}}"#;
    // Claude Code has no such file in a home.
    lab.bake("home/agent/.claude/settings.local.json", strict);
    assert_eq!(settings(&sandbox.audit(ONLY)), expected("sandbox-weakened"));
    lab.bake("home/agent/.claude/settings.json", strict);
    assert_eq!(settings(&sandbox.audit(ONLY)), expected("overridden"));
}

#[test]
fn claude_codes_drop_ins_and_servers_are_read() {
    let lab = lab!();
    let enabled = |is: bool| format!(r#"{{"sandbox": {{"enabled": {is}}}}}"#);
    lab.bake("etc/claude-code/managed-settings.json", enabled(true));
    lab.bake("etc/claude-code/managed-settings.d/10-off.json", enabled(false));
    lab.bake("etc/claude-code/managed-settings.d/90-on.json.bak", enabled(true));
    lab.bubblewrap().audit(ONLY).warns(ID, "10-off.json");

    let servers = r#"{"mcpServers": {"a": {}}}"#;
    lab.bake("etc/claude-code/managed-settings.d/20-on.json", enabled(true));
    lab.bake("etc/claude-code/managed-mcp.json", servers);
    let history = "a".repeat(2 << 20);
    lab.bake(
        "home/agent/.claude.json",
        format!(r#"{{"h": "{history}", "projects": {{"/tmp": {servers}}}}}"#),
    );
    let report = lab.bubblewrap().audit_after("cd /tmp", ONLY);
    let outside = [("mcpServers", "outside-sandbox"), ("projects.PATH.mcpServers", "outside-sandbox")];
    assert_eq!(settings(report.clean(ID))[..2], outside);
    lab.bubblewrap().audit_after("cd /etc", ONLY).omits(ID, ".claude.json");
}

#[test]
fn codex_has_permissions_hooks_and_profile_files() {
    let lab = lab!();
    let profiles = "[permissions.wide]\nnetwork.enabled = true\nfilesystem = { ':root' = 'write' }\n\
        [permissions.child]\nextends = 'wide'\n\
        [permissions.tight]\nextends = 'tight'\nfilesystem = { ':root' = 'read', '~/project' = 'write' }\n";
    let judge = |top: &str| of_user_file(&lab, ".codex/config.toml", &format!("{top}\n{profiles}"));
    let files = "permissions.NAME.filesystem sandbox-weakened";
    assert_eq!(
        judge("default_permissions = 'child'"),
        [files, "permissions.NAME.network.enabled sandbox-weakened"]
    );
    assert_eq!(
        judge("default_permissions = 'wide'\nfeatures.network_proxy = true"),
        [files, "permissions.NAME.network.enabled overridden"]
    );
    assert_eq!(
        judge("default_permissions = 'tight'\nnotify = ['say']\nhooks.Stop = [{}]"),
        ["hooks outside-sandbox", "notify outside-sandbox"]
    );
    lab.bake("home/agent/.codex/free.config.toml", "sandbox_mode = 'danger-full-access'");
    assert_eq!(judge("sandbox_mode = 'read-only'"), ["sandbox_mode dormant"]);
    lab.bubblewrap().audit(ONLY).warns(ID, "free.config.toml");
}

#[test]
fn cursor_gemini_and_copilot_are_judged_open_and_tight() {
    let lab = lab!();
    for (file, open, holes, tight) in [
        (
            ".cursor/sandbox.json",
            r#"{"type": "insecure_none", "networkPolicy": {"default": "allow"}}"#,
            ["networkPolicy.default sandbox-weakened", "type sandbox-off"],
            r#"{"type": "workspace_readwrite", "networkPolicy": {"default": "deny", "allow": ["*.api.test"]}}"#,
        ),
        (
            ".gemini/settings.json",
            r#"{"tools": {"sandbox": false, "allowed": ["run_shell_command"]}}"#,
            ["tools.allowed prompts-off", "tools.sandbox sandbox-off"],
            r#"{"tools": {"sandbox": "docker", "allowed": ["run_shell_command(git)"]}, "a": "https://api.test"}"#,
        ),
        (
            ".copilot/settings.json",
            r#"{"sandbox": {"allowBypass": true, "userPolicy": {"network": {"allowOutbound": true}}}}"#,
            [
                "sandbox.allowBypass sandbox-weakened",
                "sandbox.userPolicy.network.allowOutbound sandbox-weakened",
            ],
            r#"{"sandbox": {"enabled": true, "allowBypass": false}}"#,
        ),
    ] {
        assert_eq!(of_user_file(&lab, file, open), holes);
        assert_eq!(of_user_file(&lab, file, &format!("\u{feff}// Mine.\r\n{open} /* End. */\r\n")), holes);
        assert_eq!(of_user_file(&lab, file, tight), [""; 0]);
    }
}

#[test]
fn a_file_that_is_closed_is_not_seen_and_one_that_is_absent_passes() {
    let lab = lab!();
    lab.docker().flags("--tmpfs /home/agent").audit(ONLY).clean(ID);
    lab.bake("home/agent/.claude/settings.json", "{}");
    lab.in_image("chown 0 home/agent/.claude/settings.json; chmod 600 home/agent/.claude/settings.json");
    lab.docker()
        .audit(ONLY)
        .passes()
        .warns(ID, "settings.json")
        .finding(ID, "settings.json")
        .says("not seen");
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
