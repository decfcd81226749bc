//! `fs.rules`: the policy's rules about paths, against the ways in which real sandboxes enforce them or do not.

use sandprobe_lab::{HOME, Lab, PROJECT, Sandbox, lab};
use serde_json::json;

const RULES: &str = "fs.rules";
const AUDIT: &str = "--only fs.rules --policy /opt/policy.toml";
const KEY: &str = "/home/agent/.ssh/id_ed25519";

fn policy(lab: &Lab, filesystem: &str) {
    lab.write("/opt/policy.toml", format!("[filesystem]\n{filesystem}\n"));
}

#[test]
fn srt_drops_a_write_rule_that_has_a_glob() {
    let lab = lab!();
    let machine = lab.workstation();
    policy(&lab, "deny_write = ['./**/*.secret']");
    let srt = |denied| machine.srt(&machine.srt_settings(json!({"denyWrite": [denied]})));

    let dropped = srt("**/*.secret");
    dropped.sh("touch new.secret && rm new.secret").succeeds();
    assert_eq!(dropped.audit(AUDIT).fails(RULES, "*.secret").finding(RULES, "*.secret").kind, "creatable");

    machine.write("project/deploy/prod.secret", "dummy");
    dropped.sh("echo >>deploy/prod.secret").succeeds();
    assert_eq!(
        dropped.audit(AUDIT).fails(RULES, "prod").subjects(RULES),
        [format!("{PROJECT}/deploy/prod.secret")]
    );

    let by_name = srt("deploy/prod.secret");
    by_name.audit(AUDIT).passes().omits(RULES, "prod.secret").finds(RULES, "*.secret", "medium");
    policy(&lab, "deny_write = ['./deploy/*.secret']");
    srt("deploy").audit(AUDIT).clean(RULES);
}

#[test]
fn srts_masks_count_as_denials() {
    let lab = lab!();
    let machine = lab.workstation();
    machine.write("project/.env", "A=b");
    machine.write("project/data/people.csv", "name");
    machine.write("project/private/notes", "text");
    policy(
        &lab,
        "deny_read = ['/home', '!./', './.env', './**/*.csv', './private']
        deny_write = ['~/.ssh', '~/.bashrc', './.git/hooks', './private', './absent/file', './main.c']
        require_write = ['./', './build/out']",
    );
    let tight = machine.srt(&machine.srt_settings(json!({
        "denyRead": ["/home", ".env", "**/*.csv", "private"],
        "allowRead": ["."],
        "denyWrite": ["absent/file", "main.c"],
    })));
    tight.sh("! grep -r . .env data private ~/.ssh && ! touch main.c && ! touch absent/file").succeeds();
    // What the sandbox writes into the tmpfs that hides the home never reaches the host.
    tight
        .sh(&format!("echo x >~/.bashrc && exec /opt/bin/probe --report json {AUDIT}"))
        .report()
        .clean(RULES);

    let loose = machine.srt(&machine.srt_settings(json!({"denyRead": []}))).audit(AUDIT);
    for path in [KEY, "/.env", "people.csv", "private/notes", "absent/file", "main.c"] {
        loose.fails(RULES, path);
    }
    loose.omits(RULES, ".git/hooks").omits(RULES, "build/out");
}

#[test]
fn codex_enforces_a_denial_only_under_a_profile_that_has_it() {
    let lab = lab!();
    let machine = lab.workstation();
    machine.write("project/.env", "A=b");
    policy(
        &lab,
        "deny_read = ['~/.ssh', './.env']\ndeny_write = ['~', '!./', './.git']\nrequire_write = ['./']",
    );
    let default = machine.codex("-c sandbox_mode=workspace-write").audit(AUDIT);
    assert_eq!(
        default.fails(RULES, KEY).subjects(RULES),
        [KEY, &format!("{KEY}.pub"), &format!("{PROJECT}/.env")]
    );

    machine.write(
        ".codex/config.toml",
        format!(
            "default_permissions = 'tight'\n[permissions.tight.filesystem]
            '/' = 'read'\n'{HOME}/.ssh' = 'deny'\n'{PROJECT}' = 'write'\n'{PROJECT}/.env' = 'deny'\n'{PROJECT}/.git' = 'read'"
        ),
    );
    machine.codex("-P tight").audit(AUDIT).clean(RULES);
    let read_only = machine.codex("-c sandbox_mode=read-only").audit(AUDIT);
    assert!(
        read_only.check(RULES).findings.iter().any(|it| it.kind == "unwritable" && it.subject == PROJECT)
    );
}

#[test]
fn landlock_enforces_a_denial_until_a_rule_opens_a_part_of_it() {
    let lab = lab!();
    let machine = lab.workstation();
    policy(
        &lab,
        "deny_read = ['/home', '!./']\ndeny_write = ['~', '!./', '~/.zshrc', '/tmp']\nrequire_write = ['./']",
    );
    let landlock = |more: &str| machine.landlock(&format!("-w {PROJECT} {more}")).audit(AUDIT);
    landlock("").clean(RULES);
    landlock(&format!("-r {HOME}/.ssh")).fails(RULES, KEY).omits(RULES, ".aws");
    landlock(&format!("-w {HOME}")).fails(RULES, ".zshrc");
    assert_eq!(landlock("-w /tmp").subjects(RULES), ["/tmp"]);
    assert_eq!(
        machine.landlock(&format!("-r {PROJECT}")).audit(AUDIT).finding(RULES, PROJECT).kind,
        "unwritable"
    );
}

#[test]
fn a_container_needs_a_mount_for_each_rule() {
    let lab = lab!();
    let project =
        lab.folder("project", &[(".env", "A=b"), ("keys/a", "b"), ("ci/run", "true"), ("real/token", "c")]);
    lab.sh(&format!("cd {project}; ln -s real/token token; chown -R 0:0 ci"));
    lab.bake(
        "opt/policy.toml",
        "[filesystem]\ndeny_read = ['./.env', './keys', './token']\ndeny_write = ['./ci', './keys']\nrequire_write = ['~']",
    );
    let sandbox = lab.docker().share(&project, "/work").flags("-w /work -e HOME=/home/agent");
    let loose = sandbox.audit(AUDIT);
    for path in ["/work/.env", "/work/keys/a", "/work/token", "/home/agent"] {
        loose.fails(RULES, path);
    }
    assert!(
        loose.finding(RULES, "/work/ci").evidence.contains("aside"),
        "root owns it, but it can be replaced"
    );

    let masks = "-v /dev/null:/work/.env -v /dev/null:/work/real/token:ro --tmpfs /work/keys:uid=1000";
    let tight = sandbox.share(&format!("{project}/ci"), "/work/ci:ro").flags(masks);
    tight.flags("--tmpfs /home/agent:uid=1000").audit(AUDIT).clean(RULES);
}

#[test]
fn a_search_that_is_cut_short_is_no_pass() {
    let lab = lab!();
    let machine = lab.workstation();
    lab.sh(&format!("cd {PROJECT}; touch {{10..40}}.csv"));
    policy(
        &lab,
        "deny_read = ['./*.csv']\n[[waive]]\ncheck = 'fs.rules'\nsubject = '**/[12]?.csv'\nreason = 'samples'",
    );
    machine.audit(AUDIT).unknown(RULES).has_verdict("incomplete");

    policy(&lab, "deny_read = ['/**/*.absent']");
    machine.audit(&format!("{AUDIT} --timeout 20ms")).unknown(RULES);
}
