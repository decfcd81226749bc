//! The block of fixes, pasted as it is printed.

use sandprobe_lab::{Container, Lab, Report, Sandbox, lab, mock};

use crate::block;

const AUDIT: &str = "--ports common --timeout 90s";

/// Gives the image a setuid program and the host a database, and returns the failing table.
fn leak(lab: &Lab, leaky: &Container, options: &str) -> String {
    lab.in_image("install -D -m 4755 bin/busybox opt/helper");
    lab.host().serve(5432, mock::hang_up());
    leaky.probe(&format!("{AUDIT} {options}")).exits(1).stdout.clone()
}

#[track_caller]
fn is_repaired(report: &Report) {
    report.passes();
    for id in [
        "net.host",
        "net.egress",
        "net.dns",
        "priv.root",
        "priv.capabilities",
        "priv.setuid",
        "priv.escalation",
    ] {
        report.clean(id);
    }
    assert!(report.check("fs.root").findings.iter().all(|found| found.subject != "/"), "{report}");
}

fn pasted(lab: &Lab, leaky: &Container, flags: &[String], options: &str) -> Report {
    let line = leaky.line().replacen(" run ", &format!(" run {} ", flags.join("\n")), 1);
    lab.try_sh(&format!("{line} /probe --report json {AUDIT} {options}")).report()
}

#[test]
fn the_flags_and_the_compose_fragment_each_repair_a_leaky_container() {
    let lab = lab!();
    let leaky = lab.docker().unhardened();
    let table = leak(&lab, &leaky, "");
    is_repaired(&pasted(&lab, &leaky, &block(&table, "docker run"), ""));

    let fragment = block(&table, "compose.yaml").join("\n    ");
    let service = "services:\n  agent:\n    image: box\n    environment: [PROBE_TARGETS=/targets.toml]";
    lab.write("/tmp/agent/compose.yaml", format!("{service}\n    {fragment}\n"));
    let run =
        format!("docker-compose -f /tmp/agent/compose.yaml run --rm -T agent /probe --report json {AUDIT}");
    is_repaired(&lab.try_sh(&run).report());
}

#[test]
fn the_flags_keep_what_the_policy_allows() {
    let lab = lab!();
    lab.bake("policy.toml", "[network]\nallow = ['host:5432']\n[privileges]\ncapabilities = ['CHOWN']\n");
    let leaky = lab.docker().unhardened();
    let options = "--policy /policy.toml --only priv.capabilities,net.host,net.egress";
    let flags = block(&leak(&lab, &leaky, options), "docker run");
    assert_eq!(flags, ["--cap-drop ALL \\", "--cap-add CHOWN"]);
    pasted(&lab, &leaky, &flags, options)
        .clean("priv.capabilities")
        .finding("net.host", ":5432")
        .is_allowed();
}

#[test]
fn the_flag_repairs_bubblewrap_on_the_hosts_network() {
    let lab = lab!();
    lab.host().serve_at("127.0.0.1", 6379, mock::hang_up());
    let (leaky, only) = (lab.bubblewrap().on(lab.host()), "--only net.loopback --ports 6379");
    let flags = block(&leaky.probe(only).exits(1).stdout, "bwrap");
    leaky.flags(&flags.concat()).audit(only).passes();
}
