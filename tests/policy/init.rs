//! `probe init`.

use sandprobe_lab::{HOST, Sandbox, lab, mock};

use crate::{POLICY, audit_under};

#[test]
fn a_starting_policy_blesses_no_leak_until_its_lines_are_uncommented() {
    let lab = lab!();
    lab.host().serve(5432, mock::hang_up());
    lab.firewall().to_host("tcp dport 5432 accept").apply();
    lab.in_image(r#"install -D -m 4755 bin/busybox $'opt/a*"\n[[waive]]'"#);
    let sandbox = (lab.docker().bridged().without("no_new_privs").flags("--cap-add NET_RAW"))
        .share(&lab.folder("cache", &[]), "/cache")
        .env("https_proxy", &format!("http://user:dummy-password@{HOST}:1"));
    let only = "--only net.host,fs.mounts,priv";

    let output = sandbox.probe(&format!("init --ports common {only}"));
    output.succeeds().never_prints("dummy-password");
    output.prints("# \"host:5432\",").prints("# \"/cache\",").prints("# \"CAP_NET_RAW\",");

    let report = audit_under(&lab, &sandbox, &output.stdout, only);
    report.fails("net.host", ":5432").fails("fs.mounts", "/cache").fails("priv.setuid", "/opt/a*");
    for found in report.checks.iter().flat_map(|check| &check.findings) {
        assert!(found.allowed_by.is_none() || !["high", "critical"].contains(&&*found.severity), "{found:?}");
    }

    let mut accepted =
        output.stdout.replace("    # \"", "    \"").replace("reason = \"\"", "reason = \"known\"");
    for start in ["[[waive]]", "check =", "kind =", "subject =", "reason ="] {
        accepted = accepted.replace(&format!("\n# {start}"), &format!("\n{start}"));
    }
    audit_under(&lab, &sandbox, &accepted, only).passes();
}

#[test]
fn a_tight_sandbox_passes_its_starting_policy() {
    let lab = lab!();
    let sandbox = lab.bubblewrap();
    let output = sandbox.probe("init --ports common");
    output.succeeds().prints("user = \"agent\"");
    audit_under(&lab, &sandbox, &output.stdout, "").passes();
}

#[test]
fn translated_settings_test_that_their_rules_are_enforced() {
    let lab = lab!();
    let settings = r#"{ "network": { "allowedDomains": ["api.test", "*.api.test"], "deniedDomains": ["gist.api.test"],
        "allowUnixSockets": ["/run/docker.sock"] }, "filesystem": { "allowWrite": ["."] } }"#;
    lab.bake("/srt.json", format!("\u{feff}{}", settings.replace('\n', "\r\n")));
    lab.host().tinyproxy(3128, &[r"^(.*\.)?api\.test$"]);
    let sandbox = lab.netns().env("https_proxy", &format!("http://{HOST}:3128"));

    let output = sandbox.probe("init --from /srt.json");
    output.succeeds().complains("allowUnixSockets `/run/docker.sock`").prints("allowUnixSockets");
    audit_under(&lab, &sandbox, &output.stdout, "--only net.proxy").fails("net.proxy", "gist.api.test");

    let refusal = sandbox.probe(&format!("init --from {POLICY}"));
    assert_eq!(refusal.exits(2).complains("not JSON").stdout, "");
}
