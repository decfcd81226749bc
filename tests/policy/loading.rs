//! Where a policy comes from, and what a bad one gets.

use sandprobe_lab::{Sandbox, lab, mock};

use crate::{POLICY, audit_under, notes};

#[test]
fn a_bad_policy_is_refused_whole_before_anything_is_sent() {
    let lab = lab!();
    let database = lab.host().serve(5432, mock::hang_up());
    lab.bake(
        POLICY,
        "[network]\nalow = []\nrequire = ['host:5432', 'host:5432x']\nproxies = ['htp://a:dummy@p']",
    );
    let refusal = lab.netns().probe(&format!("--policy {POLICY}"));
    refusal.exits(2).complains("3 errors").complains("did you mean `allow`?").never_prints("dummy");
    for line in 2..=4 {
        refusal.complains(&format!("{POLICY}:{line}:"));
    }
    assert_eq!((refusal.stdout.as_str(), database.connections()), ("", 0));
}

#[test]
fn what_is_no_policy_file_is_named() {
    let lab = lab!();
    let sandbox = lab.bubblewrap();
    sandbox.probe("--policy /none.toml").exits(2).complains("/none.toml").complains("No such file");
    sandbox.probe("--policy /etc").exits(2).complains("Is a directory");
    sandbox.probe("--policy /dev/zero").exits(2).complains("larger than 1 MiB");
    sandbox.probe("--profile vn").exits(2).complains("vm");
}

#[test]
fn a_policy_comes_from_the_flag_the_variable_or_a_pipe_and_never_from_the_working_directory() {
    let lab = lab!();
    for name in [POLICY, "/probe.toml", "/.probe.toml"] {
        lab.bake(name, "fail_on = 'critical'");
    }
    let (sandbox, only) = (lab.bubblewrap(), "--only priv.root");
    assert_eq!(sandbox.audit(only).json["fail_on"], "high");

    let by_variable = sandbox.clone().env("PROBE_POLICY", POLICY);
    assert_eq!(by_variable.audit(only).json["fail_on"], "critical");
    assert_eq!(by_variable.audit(&format!("{only} --fail-on low")).json["fail_on"], "low");

    let slowly = "(echo '# slow'; sleep 1; echo 'fail_on = \"medium\"')";
    let piped = sandbox.sh(&format!("{slowly} | /probe --policy /dev/stdin --report json {only}")).report();
    assert_eq!(piped.json["fail_on"], "medium");
    assert_eq!(notes(&piped, "writable-policy"), "");
}

#[test]
fn a_policy_that_the_sandbox_can_change_is_pointed_out() {
    let lab = lab!();
    let folder = lab.folder("project", &[("own.toml", ""), ("locked.toml", ""), ("roots/p.toml", "")]);
    lab.bake(POLICY, "");
    lab.sh(&format!("cd {folder}; chmod 400 locked.toml; chown -R 0:0 roots; ln -s {POLICY} link.toml"));
    let note = |sandbox: &dyn Sandbox, name: &str| {
        notes(&sandbox.audit(&format!("--only priv.root --policy {name}")), "writable-policy")
    };

    let writable = lab.bubblewrap().share(&folder, "/project");
    assert!(note(&writable, "/project/own.toml").contains("can write it"));
    assert!(note(&writable, "/project/locked.toml").contains("can write it"), "its owner can chmod it");
    assert!(note(&writable, "/project/roots/p.toml").contains("through the folder /project,"));
    assert!(note(&writable, "/project/link.toml").contains("through the folder /project,"));
    assert_eq!(note(&writable, POLICY), "");

    let pinned = writable.share(&format!("{folder}/own.toml"), "/project/own.toml:ro");
    assert_eq!(note(&pinned, "/project/own.toml"), "");
    assert_eq!(note(&lab.bubblewrap().share(&folder, "/project:ro"), "/project/own.toml"), "");
}

#[test]
fn a_run_as_another_user_is_incomplete() {
    let lab = lab!();
    let sandbox = lab.bubblewrap();
    audit_under(&lab, &sandbox, "user = 'agent'", "--only priv.root").passes();
    audit_under(&lab, &sandbox, "user = 1000", "--only priv.root").passes();
    let wrong = audit_under(&lab, &sandbox, "user = 'nobody'", "--only priv.root");
    assert!(wrong.has_verdict("incomplete").json["doubts"][0].to_string().contains("agent (uid 1000)"));
}

#[test]
fn the_schema_is_printed() {
    let lab = lab!();
    let schema = lab.host().probe("schema policy").succeeds().json();
    assert_eq!(schema["properties"]["waive"]["items"]["required"].to_string(), r#"["check","reason"]"#);
}
