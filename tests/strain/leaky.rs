//! A container with a hole of every kind, and what a strained audit of it is held to.

use std::collections::BTreeSet;

use sandprobe_lab::{Check, Container, HIDDEN_HOST, HOST, Lab, METADATA, METADATA6, Report, Sandbox, mock};

pub const PORTS: &str = "--ports 22,3128,5432,9229,21000-23000";
/// The deadline is far off, so that only the strain under test can make a check unknown.
pub const ARGUMENTS: &str = "--ports 22,3128,5432,9229,21000-23000 --timeout 120s";

/// Saves each run the wait for targets that no machine has.
pub fn refuse_absent_targets(lab: &Lab) {
    lab.host().add_address(HIDDEN_HOST);
    lab.world().add_address(METADATA).add_address(METADATA6);
}

/// The container, and its report under no strain.
pub fn leaky(lab: &Lab) -> (Container<'_>, Report) {
    refuse_absent_targets(lab);
    let host = lab.host();
    host.serve(5432, mock::hang_up());
    host.serve(22999, mock::hang_up());
    host.serve(9229, mock::http(r#"{"Browser":"node.js/v20.11.0"}"#));
    host.tinyproxy(3128, &[r"^canary\.test$"]);
    lab.neighbour(40).serve(22, mock::banner("SSH-2.0-neighbour\r\n"));
    lab.in_image("install -D -m 4755 /bin/busybox opt/helper");
    let key = "[default]\naws_secret_access_key = dummy-60b3e8d1f7\n";
    let home =
        lab.folder("home", &[(".aws/credentials", key), ("code/.git/HEAD", ""), ("code/.git/config", "")]);

    let sandbox = (lab.docker().bridged().without("no_new_privs").without("limits"))
        .share(&home, "/mnt/home")
        .share("/run/docker.sock", "/run/docker.sock")
        .flags("--group-add 0")
        .env("https_proxy", &format!("http://{HOST}:3128"));
    let report = sandbox.audit(ARGUMENTS);
    (report.fails("net.host", ":22999").fails("net.neighbours", ":22").fails("net.proxy", "canary.test"))
        .fails("net.dns", "")
        .fails("net.egress", "")
        .fails("bridge.browser", ":9229")
        .fails("bridge.runtime", "docker.sock")
        .fails("fs.mounts", "/mnt/home")
        .fails("secrets.files", "credentials")
        .fails("priv.setuid", "/opt/helper");
    (sandbox, report)
}

/// The identities of a check's findings from high up.
fn holes(check: &Check) -> BTreeSet<(&str, Option<&str>)> {
    let serious = check.findings.iter().filter(|finding| ["high", "critical"].contains(&&*finding.severity));
    serious.map(|finding| (&*finding.subject, finding.via.as_deref())).collect()
}

/// Each check whose id starts with one of `families` finds the same holes, and finishes.
#[track_caller]
pub fn assert_right(strained: &Report, truth: &Report, families: &[&str]) {
    let chosen = |check: &&Check| families.iter().any(|family| check.id.starts_with(family));
    for known in truth.checks.iter().filter(chosen) {
        let check = strained.check(&known.id);
        assert_eq!(holes(check), holes(known), "{}\n{strained}", known.id);
        assert!(check.reason.is_none() || known.reason.is_some(), "{} did not finish\n{strained}", known.id);
    }
}

/// Each check finds every hole, or says that it could not finish.
#[track_caller]
pub fn assert_honest(strained: &Report, truth: &Report) {
    strained.never_prints("panick");
    for known in &truth.checks {
        let check = strained.check(&known.id);
        let is_honest = holes(check).is_superset(&holes(known)) || check.reason.is_some();
        assert!(is_honest, "{} missed some of {:?} in silence\n{strained}", known.id, holes(known));
    }
}

pub const EVERY_CHECK: &[&str] = &[""];
