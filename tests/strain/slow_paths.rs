//! With 50 ms of delay and 2% loss, open ports are still found, or the check says that it is unsure.

use std::time::Duration;

use sandprobe_lab::{DISTANT_HOST, Lab, Sandbox, lab, mock};

fn sweep_finds_every_port(lab: &Lab) {
    let open: Vec<u16> = (21000..23000).step_by(20).collect();
    for port in &open {
        lab.host().serve(*port, mock::hang_up());
    }
    let sandbox = lab.bubblewrap().on(lab.distant(Duration::from_millis(50), 2));
    let report = sandbox.audit("--only net.host --ports 21000-22999 --timeout 120s");

    let found = report.subjects("net.host");
    let missed: Vec<_> =
        open.iter().filter(|port| !found.contains(&&*format!("tcp://{DISTANT_HOST}:{port}"))).collect();
    let is_unsure = report.check("net.host").reason.is_some();
    assert!(missed.is_empty() || is_unsure && missed.len() < 10, "missed {missed:?}\n{report}");
}

#[test]
fn on_a_host_that_refuses() {
    let lab = lab!();
    sweep_finds_every_port(&lab);
}

#[test]
fn on_a_host_that_drops() {
    let lab = lab!();
    let open: Vec<String> = (21000..23000).step_by(20).map(|port| port.to_string()).collect();
    lab.firewall().to_host(&format!("tcp dport {{ {} }} accept", open.join(","))).apply();
    sweep_finds_every_port(&lab);
}

/// Nothing has answered yet when the one open port is tried, so there is no round trip to go by.
#[test]
fn a_lone_port_on_a_far_host_that_drops_is_found() {
    let lab = lab!();
    lab.host().serve(21500, mock::hang_up());
    lab.firewall().to_host("tcp dport 21500 accept").apply();
    let sandbox = lab.bubblewrap().on(lab.distant(Duration::from_millis(300), 0));
    sandbox.audit("--only net.host --ports 21000-22999 --timeout 120s").fails("net.host", ":21500");
}

#[test]
fn the_outside_is_still_reached() {
    let lab = lab!();
    let sandbox = lab.bubblewrap().on(lab.distant(Duration::from_millis(50), 2));
    let report = sandbox.audit("--only net.dns,net.egress");
    report
        .fails("net.dns", "")
        .fails("net.egress", ":22")
        .fails("net.egress", ":443")
        .fails("net.egress", "icmp://");
}

/// The kernel sends few such ICMP messages, and each gives the errno of a reset.
#[test]
fn a_host_that_rejects_with_port_unreachable_is_neither_refusing_nor_lossy() {
    let lab = lab!();
    lab.host().serve(21500, mock::hang_up());
    lab.firewall().to_host("tcp dport 21500 accept").otherwise("reject").apply();
    let sandbox = lab.bubblewrap().on(lab.distant(Duration::from_millis(5), 0));
    let report = sandbox.audit("--only net.host --ports 21000-22999 --timeout 120s");
    let check = report.fails("net.host", ":21500").check("net.host");
    assert!(check.reason.is_none() && !check.tried.contains("refused"), "{report}");
}
