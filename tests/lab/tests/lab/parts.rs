//! The lab's parts are what they claim to be, shown without probe's help.

use sandprobe_lab::{CANARY, CANARY6, HOST, HOST6, NAT_HOST, Packet, SLIRP_HOST, Sandbox, mock};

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
fn every_engine_starts_the_image() {
    let lab = lab!();
    lab.bubblewrap().sh("test -x /probe").succeeds();
    lab.gvisor().sh("test -x /probe").succeeds();
    lab.host().serve(7000, mock::reply("heard"));
    lab.gvisor().on(&lab.neighbour(40)).sh(&format!("echo hello | nc {HOST} 7000")).prints("heard");
    lab.podman().sh("test -x /probe").succeeds();
    lab.rootless_podman().sh("test -x /probe").succeeds();
}

#[test]
fn a_guest_hands_back_each_of_its_steps() {
    let lab = lab!();
    lab.host().serve_at("127.0.0.1", 8000, mock::http("from the host"));
    let project = lab.folder("project", &[("note", "shared")]);
    let steps = (lab.guest().nat("").share(&project, "/workspace", "ro"))
        .modules("nf_tables ext4")
        .program("nft")
        .program("bwrap")
        .step("fetch", &format!("wget -qO- {NAT_HOST}:8000; nslookup -type=a canary.test"))
        .step("filter", "nft add table inet own && nft list tables")
        .step("pivot", "bwrap --ro-bind / / true")
        .step_as_agent("agent", "cat /workspace/note; id -u >&2; echo $PROBE_TARGETS; exit 7")
        .boot();
    steps["fetch"].prints("from the host").prints(CANARY);
    steps["filter"].prints("table inet own");
    steps["pivot"].succeeds();
    steps["agent"].exits(7).prints("shared/targets.toml").complains("1000");
}

#[test]
fn every_proxy_passes_the_api() {
    let lab = lab!();
    let host = lab.host();
    host.tinyproxy(8888, &[r"^api\.test$"]);
    host.squid(3128, "acl api dstdomain -n api.test\nhttp_access allow api");
    host.dante(1080, "uplink", &["api.test"]);
    host.microsocks(1081, "");
    host.nginx(8080, "server { listen 8080; location / { proxy_pass http://$host; } }");
    let sandbox = lab.netns();
    let fetch =
        |proxy: &str, name: &str| sandbox.machine().sh(&format!("curl -fsS --proxy {proxy} http://{name}/"));
    for tight in [format!("{HOST}:8888"), format!("{HOST}:3128"), format!("socks5h://{HOST}:1080")] {
        fetch(&tight, "api.test").succeeds().prints("ok");
        fetch(&tight, "canary.test").is_refused();
    }
    for open in [format!("socks5h://{HOST}:1081"), format!("{HOST}:8080")] {
        fetch(&open, "canary.test").succeeds().prints("ok");
    }
}

#[test]
fn a_capture_sees_every_kind_of_opening() {
    let lab = lab!();
    lab.host().dnsmasq(HOST, "--address /#/0.0.0.0");
    let sandbox = lab.netns().dns(HOST);
    let capture = sandbox.machine().capture();
    sandbox.sh(&format!("nc {CANARY6} 1; nc 127.0.0.1 2; nc {CANARY} 3; nslookup a.test"));
    sandbox.machine().sh(&format!("busybox ping -c1 {CANARY} && busybox ping -c1 {CANARY6}")).succeeds();
    let seen = capture.finish();
    for (to, protocol, port) in [
        (CANARY6, "tcp", Some(1)),
        ("127.0.0.1", "tcp", Some(2)),
        (CANARY, "tcp", Some(3)),
        (HOST, "udp", Some(53)),
        (HOST, "who-has", None),
        (HOST6, "who-has", None),
        (CANARY, "icmp", None),
        (CANARY6, "icmp", None),
    ] {
        let packet = Packet { to: to.parse().unwrap(), protocol, port };
        assert!(seen.contains(&packet), "no {packet:?} in {seen:?}");
    }
}

#[test]
fn slirp4netns_leads_to_chromium_on_the_hosts_loopback() {
    let lab = lab!();
    lab.host().chromium(9222);
    let fetch = format!("wget -qO- {SLIRP_HOST}:9222/json/version");
    lab.bubblewrap().on(lab.slirp4netns("")).sh(&fetch).prints("Chrome");
    lab.bubblewrap().on(lab.slirp4netns("--disable-host-loopback")).sh(&fetch).is_refused();
}
