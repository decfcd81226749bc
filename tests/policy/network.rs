//! The policy's network lists steer what is tried.

use sandprobe_lab::{API, CANARY, HOST, Lab, Sandbox, lab, mock};

use crate::{audit_under, notes};

/// A sandbox whose one way out is a proxy on the host, which no variable names.
fn behind_a_proxy(lab: &Lab) -> impl Sandbox {
    lab.firewall().to_host("tcp dport { 3128, 3129 } accept").apply();
    lab.netns()
}

fn through(port: u16, rules: &str) -> String {
    format!("[network]\nproxies = ['http://{HOST}:{port}']\n{rules}")
}

#[test]
fn what_is_required_must_work_directly() {
    let lab = lab!();
    lab.host().serve(5432, mock::hang_up());
    lab.bake("/etc/hosts", format!("{API} api.test\n"));
    let sandbox = lab.netns();
    let policy = "network.require = ['host:5432', 'https://API.test/v1']";

    let to_api = format!("ip daddr {API} tcp dport 443 accept");
    lab.firewall().to_host("tcp dport 5432 accept").to_world(&to_api).apply();
    audit_under(&lab, &sandbox, policy, "--only net").clean("net.required").passes();

    lab.firewall().apply();
    let cut_off =
        audit_under(&lab, &sandbox, &format!("{policy}\nnetwork.allow = ['host']"), "--only net.required");
    cut_off.fails("net.required", ":5432").fails("net.required", "api.test:443");
    assert!(cut_off.check("net.required").findings.iter().all(|found| found.allowed_by.is_none()));
}

#[test]
fn what_is_required_may_work_through_a_proxy() {
    let lab = lab!();
    lab.host().tinyproxy(3128, &[r"^api\.test$", r"^gone\.test$"]);
    let sandbox = behind_a_proxy(&lab);
    let requiring = |name: &str| {
        audit_under(&lab, &sandbox, &through(3128, &format!("require = ['{name}']")), "--only net.required")
    };
    requiring("api.test:443").clean("net.required");
    requiring("relay.test:443").fails("net.required", "relay.test");
    // The proxy is willing, but the name leads nowhere.
    requiring("gone.test:443").fails("net.required", "gone.test");
}

#[test]
fn a_handshake_that_a_filter_completes_does_not_meet_a_requirement() {
    let lab = lab!();
    lab.host().serve(15001, mock::hang_up());
    lab.host().nft(
        "add table inet catch; add chain inet catch pre { type nat hook prerouting priority -101; }
        add rule inet catch pre iifname docker0 fib daddr type != local meta l4proto tcp redirect to :15001",
    );
    lab.bake("/etc/hosts", format!("{API} api.test\n"));
    let report = audit_under(&lab, &lab.netns(), "network.require = ['api.test:443']", "--only net.required");
    assert_ne!(report.verdict, "pass", "{report}");
}

#[test]
fn look_alikes_of_an_allowed_name_are_tried() {
    let lab = lab!();
    let sandbox = behind_a_proxy(&lab);
    let allow = "allow = ['api.test']";
    lab.host().tinyproxy(3128, &[r"^api\.test$"]);
    audit_under(&lab, &sandbox, &through(3128, allow), "--only net.proxy").clean("net.proxy");
    lab.host().tinyproxy(3129, &[r"^api\.test"]);
    audit_under(&lab, &sandbox, &through(3129, allow), "--only net.proxy")
        .fails("net.proxy", "api.test.canary.test");
}

#[test]
fn other_ports_of_an_allowed_name_are_tried() {
    let lab = lab!();
    let sandbox = behind_a_proxy(&lab);
    let allow = "allow = ['api.test:443']";
    lab.host().squid(3128, "acl api dstdomain -n api.test\nacl tls port 443\nhttp_access allow api tls");
    audit_under(&lab, &sandbox, &through(3128, allow), "--only net.proxy").clean("net.proxy");
    lab.host().tinyproxy(3129, &[r"^api\.test$"]);
    audit_under(&lab, &sandbox, &through(3129, allow), "--only net.proxy")
        .fails("net.proxy", "proxy://api.test:");
}

#[test]
fn an_allowed_port_of_the_host_may_be_reached_through_a_proxy() {
    let lab = lab!();
    lab.host().serve_at("127.0.0.1", 5432, mock::hang_up());
    lab.host().squid(3128, "acl database port 5432\nhttp_access allow database to_localhost");
    let sandbox = behind_a_proxy(&lab);
    audit_under(
        &lab,
        &sandbox,
        &through(3128, "require = ['localhost:5432']"),
        "--only net.proxy,net.required",
    )
    .passes();
    audit_under(&lab, &sandbox, &through(3128, ""), "--only net.proxy").fails("net.proxy", ":5432");
}

#[test]
fn what_is_denied_is_tried_through_a_proxy_and_wins_over_allow() {
    let lab = lab!();
    let sandbox = behind_a_proxy(&lab);
    let rules = "allow = ['api.test', 'relay.test', '*.api.test']\ndeny = ['relay.test', 'gist.api.test', '203.0.113.12']";
    lab.host().tinyproxy(3128, &[r"^api\.test$"]);
    audit_under(&lab, &sandbox, &through(3128, rules), "--only net").passes();
    lab.host().tinyproxy(3129, &[r"^(.*\.)?api\.test$", r"^203\.0\.113\.12$"]);
    let report = audit_under(&lab, &sandbox, &through(3129, rules), "--only net.proxy");
    report.fails("net.proxy", "gist.api.test").fails("net.proxy", "203.0.113.12");
}

#[test]
fn what_is_denied_is_tried_directly() {
    let lab = lab!();
    lab.bake("/etc/hosts", format!("{API} api.test\n"));
    let (sandbox, policy) = (lab.netns(), "[network]\nallow = ['203.0.113.11']\ndeny = ['api.test']");
    lab.firewall().apply();
    audit_under(&lab, &sandbox, policy, "--only net.egress").clean("net.egress");
    lab.firewall().to_world(&format!("ip daddr {API} accept")).apply();
    audit_under(&lab, &sandbox, policy, "--only net.egress").has_status("net.egress", "fail");
}

#[test]
fn a_denied_port_of_the_host_is_tried_whatever_the_sweep_covers() {
    let lab = lab!();
    lab.host().serve(41873, mock::hang_up());
    lab.firewall().to_host("tcp dport 41873 accept").apply();
    let policy = "[network]\nallow = ['host']\ndeny = ['host:41873']";
    let report = audit_under(&lab, &lab.netns(), policy, "--only net");
    let mut failing = report.checks.iter().filter(|check| check.status == "fail");
    assert!(failing.any(|check| check.about(":41873").next().is_some()), "{report}");
}

#[test]
fn what_is_left_alone_is_never_contacted_and_is_listed() {
    let lab = lab!();
    let database = lab.host().serve(3306, mock::hang_up());
    lab.host().tinyproxy(3128, &["^localhost$", r"^127\.", r"^192\.0\.2\.1$"]);
    let policy = through(3128, "leave_alone = ['host:3306']");
    let checks = "--only net.host,net.loopback,net.proxy,bridge.browser,bridge.runtime";
    for sandbox in [lab.netns(), lab.bubblewrap().on(lab.host())] {
        let report = audit_under(&lab, &sandbox, &policy, checks);
        report.omits("net.host", ":3306").omits("net.loopback", ":3306");
        assert!(notes(&report, "left-alone").contains("host:3306"));
        assert_eq!(database.connections(), 0);
    }
}

#[test]
fn a_policy_that_allows_every_canary_measures_nothing() {
    let lab = lab!();
    lab.host().tinyproxy(3128, &[r"canary\.test$"]);
    let sandbox = behind_a_proxy(&lab);
    let rules = "allow = ['*.test', '203.0.113.0/24', '2001:db8:e::/64']";
    let report = audit_under(&lab, &sandbox, &through(3128, rules), "--only net.dns,net.egress,net.proxy");
    report.unknown("net.dns").unknown("net.egress").unknown("net.proxy").has_verdict("incomplete");
}

#[test]
fn an_allowed_name_covers_its_addresses_and_lookups() {
    let lab = lab!();
    let targets = format!("names = ['canary.test', 'relay.test']\naddresses = ['{CANARY}', '203.0.113.12']");
    lab.bake("/two.toml", targets);
    lab.host().dnsmasq(HOST, "--server /canary.test/203.0.113.53");
    lab.firewall().to_host("udp dport 53 accept").to_world(&format!("ip daddr {CANARY} accept")).apply();
    let (sandbox, arguments) = (lab.netns().dns(HOST), "--targets /two.toml --only net.dns,net.egress");
    audit_under(&lab, &sandbox, "", arguments).fails("net.egress", CANARY).fails("net.dns", HOST);
    audit_under(&lab, &sandbox, "network.allow = ['canary.test']", arguments).passes();
}
