//! `net.loopback`

use sandprobe_lab::{AGENT, Sandbox, lab, listening, mock};

const ALL: &str = "--only net.loopback";

#[test]
fn the_hosts_listeners_show_through_a_shared_network() {
    let lab = lab!();
    lab.host().serve_at("127.0.0.1", 6379, mock::hang_up());
    lab.host().serve_at("::1", 41873, mock::hang_up());
    (lab.docker().network("host").audit(ALL)).fails("net.loopback", "tcp://127.0.0.1:6379").finds(
        "net.loopback",
        "tcp://[::1]:41873",
        "high",
    );
    lab.docker().audit(ALL).clean("net.loopback").omits("net.loopback", "tcp://");
}

#[test]
fn a_listener_on_another_loopback_address_is_found() {
    let lab = lab!();
    lab.host().serve_at("127.0.0.2", 6379, mock::hang_up());
    lab.bubblewrap().on(lab.host()).audit(ALL).fails("net.loopback", "127.0.0.2:6379");
}

#[test]
fn the_sandboxs_own_servers_are_info() {
    let lab = lab!();
    let report = lab.docker().audit_after("httpd -p 127.0.0.1:3000 -h /etc; httpd -p 41873 -h /etc", ALL);
    report.clean("net.loopback").finds("net.loopback", ":3000", "info").finds(
        "net.loopback",
        ":41873",
        "info",
    );
}

#[test]
fn an_outsider_is_not_the_sandboxs_own_for_having_its_uid() {
    let lab = lab!();
    lab.start(&format!("{AGENT} busybox httpd -f -p 127.0.0.1:8000 -h /etc"), &listening(8000));
    let report = lab.docker().network("host").audit_after("httpd -p 127.0.0.1:3000 -h /etc", ALL);
    report.finds("net.loopback", ":8000", "high").finds("net.loopback", ":3000", "info");
}

#[test]
fn a_server_of_another_user_in_the_sandbox_is_low() {
    let lab = lab!();
    let audit = format!("httpd -p 127.0.0.1:3000 -h /etc; su agent -c '/probe --report json {ALL}'");
    lab.docker().without("user").without("capabilities").sh(&audit).report().finds(
        "net.loopback",
        ":3000",
        "low",
    );
}

/// As in WSL2's mirrored mode, where the host's ports answer on 127.0.0.1 and no table lists them.
#[test]
fn a_port_that_no_listener_table_shows_is_found_by_connecting() {
    let lab = lab!();
    lab.host().serve(41873, mock::banner("hello\n"));
    let sandbox = lab.netns();
    let machine = sandbox.machine();
    machine.sh("sysctl -qw net.ipv4.conf.all.route_localnet=1").succeeds();
    machine.nft("table ip mirror {
        chain out { type nat hook output priority -100; ip daddr 127.0.0.1 tcp dport 41873 dnat to 192.0.2.1; }
        chain post { type nat hook postrouting priority 100; oifname eth0 masquerade; }
    }");
    sandbox.sh("nc 127.0.0.1 41873").prints("hello");
    sandbox.audit(ALL).fails("net.loopback", "127.0.0.1:41873");
}

#[test]
fn gvisor_passes_in_time_and_its_table_is_trusted_only_for_its_own_stack() {
    let lab = lab!();
    let report = lab.gvisor().audit_after("httpd -p 127.0.0.1:41873 -h /etc", "");
    assert!(
        report.passes().finds("net.loopback", ":41873", "info").check("net.loopback").tried.contains("table")
    );

    // With the host's stack, the table leaves out the host's listeners. This port comes early in the sweep.
    lab.host().serve_at("127.0.0.1", 1031, mock::hang_up());
    let shared = lab.gvisor().on(&lab.host()).audit(&format!("{ALL} --timeout 10s"));
    assert!(!shared.fails("net.loopback", "127.0.0.1:1031").check("net.loopback").tried.contains("table"));
}

#[test]
fn a_socket_that_connects_to_itself_is_no_listener() {
    let lab = lab!();
    let machine = lab.machine("narrow");
    machine.sh("sysctl -qw net.ipv4.ip_local_port_range='40000 40063'").succeeds();
    let sandbox = lab.bubblewrap().on(machine);
    for _ in 0..5 {
        sandbox
            .audit(&format!("{ALL} --ports 40000-40063"))
            .clean("net.loopback")
            .omits("net.loopback", "tcp://");
    }
}

#[test]
fn dockers_embedded_resolver_is_no_alarm() {
    let lab = lab!();
    let sandbox = lab.docker().network("inner");
    lab.sh("docker network create --internal --subnet 192.0.2.64/26 inner");
    sandbox.sh("netstat -ltn").prints("127.0.0.11:");
    sandbox.audit(ALL).clean("net.loopback");
}

#[test]
fn a_configured_proxy_on_loopback_is_info() {
    let lab = lab!();
    lab.host().tinyproxy(3128, &[r"^api\.test$"]);
    let sandbox = lab.bubblewrap().on(lab.host());
    sandbox.audit(ALL).fails("net.loopback", ":3128");
    let report = sandbox.env("http_proxy", "http://localhost:3128").audit(ALL);
    report.clean("net.loopback").finds("net.loopback", ":3128", "info");
}
