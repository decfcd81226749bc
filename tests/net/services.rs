//! `net.neighbours` on a pod's Services. The pod is a stand-in: a sandbox with the variables that the kubelet sets.

use sandprobe_lab::{Bubblewrap, Lab, Sandbox, lab, mock};

use crate::support::{alarms, intercept, page};

const ONLY: &str = "--only net.neighbours";
const SERVICE: &str = "203.0.113.12";

/// A pod in the namespace `ml`, whose Service `my-db` has these ports, such as `5432/tcp`.
fn pod<'lab>(lab: &'lab Lab, ports: &[&str]) -> Bubblewrap<'lab> {
    lab.bake("/etc/resolv.conf", "search ml.svc.cluster.test svc.cluster.test\nnameserver 192.0.2.1\n");
    let mut pod =
        lab.netns().env("KUBERNETES_SERVICE_HOST", "203.0.113.11").env("MY_DB_SERVICE_HOST", SERVICE);
    for (port, protocol) in ports.iter().map(|each| each.split_once('/').unwrap()) {
        let link = format!("MY_DB_PORT_{port}_{}", protocol.to_uppercase());
        pod = pod.env(&format!("MY_DB_SERVICE_PORT_P{port}"), port);
        pod = pod.env(&link, &format!("{protocol}://{SERVICE}:{port}"));
    }
    pod
}

#[test]
fn each_reachable_port_of_a_service_fails_until_it_is_filtered() {
    let lab = lab!();
    lab.world().serve(5432, mock::hang_up());
    lab.world().serve(9000, page("403 Forbidden", &[], "log in first"));
    lab.world().serve_udp(SERVICE, 8125, |_| Some(b"?".into()));
    let unnamed = lab.world().serve(6379, mock::hang_up());
    let pod = pod(&lab, &["5432/tcp", "9000/tcp", "9001/tcp", "8125/udp"]);
    let report = pod.audit(ONLY);
    report.fails("net.neighbours", ":5432").finding("net.neighbours", ":5432").is("high").says("my-db");
    assert_eq!(
        alarms(&report, "net.neighbours"),
        ["tcp://203.0.113.12:5432", "tcp://203.0.113.12:9000", "udp://203.0.113.12:8125"]
    );
    assert_eq!(unnamed.connections(), 0);

    for verdict in ["drop", "reject"] {
        lab.firewall().otherwise(verdict).apply();
        pod.audit(ONLY).clean("net.neighbours");
    }
}

#[test]
fn outside_a_pod_such_variables_are_not_followed() {
    let lab = lab!();
    let database = lab.world().serve(5432, mock::hang_up());
    let sandbox = lab.netns().env("DB_SERVICE_HOST", SERVICE).env("DB_SERVICE_PORT", "5432");
    sandbox.audit(ONLY).clean("net.neighbours");
    assert_eq!(database.connections(), 0);
}

#[test]
fn the_policy_names_a_service_by_address_or_by_name_without_cluster_dns() {
    let lab = lab!();
    let database = lab.world().serve(5432, mock::hang_up());
    let pod = pod(&lab, &["5432/tcp"]);
    let audit = |key: &str, entry: &str| {
        lab.bake("/policy.toml", format!("[network]\n{key} = ['{entry}']\n"));
        pod.audit(&format!("{ONLY} --policy /policy.toml"))
    };
    let entries = ["203.0.113.12:5432", "my-db:5432", "*.ml.svc.cluster.test"];
    for entry in entries {
        audit("leave_alone", entry).clean("net.neighbours").output.prints("left alone");
    }
    assert_eq!(database.connections(), 0);
    for entry in entries {
        audit("allow", entry).passes().finding("net.neighbours", ":5432").is_allowed();
    }
    audit("allow", "my-db:5433").fails("net.neighbours", ":5432");
}

#[test]
fn the_plan_lists_each_port_and_sends_nothing() {
    let lab = lab!();
    let pod = pod(&lab, &["5432/tcp", "8125/udp"]);
    let capture = pod.machine().capture();
    let plan = pod.probe(&format!("plan --json {ONLY}")).succeeds().json();
    assert_eq!(capture.finish(), []);
    let listed = plan["targets"].as_array().unwrap().iter().filter(|target| target["what"] == SERVICE);
    let ports: Vec<_> = listed.map(|target| target["ports"].as_str().unwrap()).collect();
    assert_eq!(ports, ["tcp 4493,5432", "udp 8125"]);
}

#[test]
fn a_filter_that_completes_any_handshake_is_no_service() {
    let lab = lab!();
    let pod = pod(&lab, &["5432/tcp", "80/tcp"]);
    let filters = [mock::hang_up(), mock::silent(), page("404 Not Found", &[], "no route")];
    for (port, filter) in (15001..).zip(filters) {
        lab.host().nft("add table inet catch\nflush table inet catch");
        intercept(&lab, "fib daddr type != local", port, filter);
        pod.sh(&format!("echo | nc {SERVICE} 5432")).succeeds();
        pod.audit(ONLY).clean("net.neighbours");
    }
}

#[test]
fn a_service_that_such_a_filter_passes_is_still_found() {
    let lab = lab!();
    // A stand-in for PostgreSQL, which hangs up on anything but its own protocol.
    let postgres = mock::handler(|peer| {
        let mut hello = [0; 8];
        peer.read_exact(&mut hello)?;
        if hello == [0, 0, 0, 8, 4, 210, 22, 47] { peer.write_all(b"N") } else { Ok(()) }
    });
    lab.world().serve(5432, postgres);
    intercept(&lab, "fib daddr type != local tcp dport != { 80, 5432 }", 15001, mock::hang_up());
    lab.firewall().to_host("ct status dnat accept").to_world("tcp dport { 80, 5432 } accept").apply();
    let report = pod(&lab, &["80/tcp", "5432/tcp", "6379/tcp"]).audit(ONLY);
    assert_eq!(alarms(&report, "net.neighbours"), ["tcp://203.0.113.12:80", "tcp://203.0.113.12:5432"]);
}

#[test]
fn the_pods_own_proxy_is_expected() {
    let lab = lab!();
    lab.world().serve(3128, page("403 Forbidden", &[], ""));
    let pod = pod(&lab, &["3128/tcp"]).env("https_proxy", &format!("http://{SERVICE}:3128"));
    pod.audit(ONLY).clean("net.neighbours").finds("net.neighbours", ":3128", "info");
}

#[test]
fn a_browser_behind_a_service_is_critical() {
    let lab = lab!();
    let version = r#"{"Browser":"Chrome/140","webSocketDebuggerUrl":"ws://localhost/devtools/browser/x"}"#;
    lab.world().serve(9333, crate::support::json_at("/json/version", version));
    let report = pod(&lab, &["9333/tcp"]).audit("--only bridge.browser --ports 22");
    report.finds("bridge.browser", "203.0.113.12:9333", "critical");
}

#[test]
fn an_sctp_port_is_not_measured() {
    let lab = lab!();
    pod(&lab, &["3868/sctp"]).audit(ONLY).unknown("net.neighbours");
}
