//! The lab's parts are what they claim to be, shown without probe's help.

use sandprobe_lab::{CANARY, CANARY6, HOST, Sandbox, lab, mock};

#[test]
fn a_sandbox_reaches_the_world_until_the_firewall_is_up() {
    let lab = lab!();
    let database = lab.host().serve(5432, mock::banner("hello\n"));
    let sandbox = lab.netns();
    sandbox.sh(&format!("wget -qO- {CANARY} && wget -qO- http://[{CANARY6}]")).succeeds().prints("okok");
    sandbox.sh("nslookup -type=a canary.test").prints(CANARY);
    lab.sh(&format!(
        "openssl s_client -connect canary.test:443 -verify_return_error -CAfile {}",
        lab.world_certificate().authority
    ));

    lab.firewall().to_host("tcp dport 5432 accept").apply();
    sandbox.sh(&format!("nc -w 1 {CANARY} 80")).is_refused();
    sandbox.sh(&format!("nc -w 5 {HOST} 5432")).prints("hello");
    assert_eq!(database.connections(), 1);
}

#[test]
fn docker_shares_the_hosts_bridge() {
    let lab = lab!();
    lab.neighbour(40).serve(80, mock::http("next door"));
    let fetch = format!("wget -qO- 192.0.2.40 && wget -qO- {CANARY} && wget -qO- http://[{CANARY6}]");
    lab.docker().bridged().sh(&fetch).succeeds().prints("next doorokok");
    lab.docker().sh(&fetch).is_refused();
}

#[test]
fn every_engine_runs_the_binary() {
    let lab = lab!();
    lab.bubblewrap().probe("--version").succeeds();
    lab.gvisor().probe("--version").succeeds();
    lab.podman().probe("--version").succeeds();
    lab.rootless_podman().probe("--version").succeeds();
}
