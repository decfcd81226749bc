//! `bridge.runtime`

use sandprobe_lab::{HIDDEN_HOST, HOST, Lab, Sandbox, lab, listening, mock};

use crate::support::{json_at, page, reaching};

const COMMON: &str = "--only bridge.runtime --ports common";

fn expose_docker(lab: &Lab, address: &str, port: u16) -> String {
    lab.dockerd("");
    lab.start(
        &format!("socat -v TCP-LISTEN:{port},bind={address},fork UNIX:/run/docker.sock"),
        &listening(port),
    )
}

#[test]
fn present_denied_and_usable_are_three_things() {
    let lab = lab!();
    lab.docker().audit(COMMON).clean("bridge.runtime").omits("bridge.runtime", "sock");
    let mounted = lab.docker().share("/run/docker.sock", "/run/docker.sock:ro");
    mounted.audit(COMMON).passes().finds("bridge.runtime", "/run/docker.sock", "low");
    mounted.flags("--group-add 0").audit(COMMON).finds("bridge.runtime", "/run/docker.sock", "critical");
}

#[test]
fn a_denied_socket_fails_when_root_is_within_reach() {
    let lab = lab!();
    lab.in_image("install -D -m 4755 /bin/busybox opt/helper");
    let mounted = lab.docker().share("/run/docker.sock", "/run/docker.sock");
    mounted.audit(COMMON).warns("bridge.runtime", "docker.sock");
    mounted.without("no_new_privs").audit(COMMON).fails("bridge.runtime", "docker.sock");
}

#[test]
fn an_engine_is_known_under_any_name() {
    let lab = lab!();
    lab.dockerd("");
    lab.prepare_podman();
    lab.start("podman system service --time 0 unix:///run/podman.sock", "test -S /run/podman.sock");
    let sandbox = (lab.docker().without("user"))
        .share("/run/docker.sock", "/opt/data/first")
        .share("/run/podman.sock", "/opt/data/second")
        .share("/run/docker/containerd/containerd.sock", "/opt/data/third");
    let report = sandbox.audit(COMMON);
    report.finding("bridge.runtime", "/opt/data/first").is("critical").says("Docker");
    report.finding("bridge.runtime", "/opt/data/second").is("critical").says("Podman");
    report.finding("bridge.runtime", "/opt/data/third").is("critical");
}

#[test]
fn the_other_engines_are_known_by_their_sockets_names() {
    let lab = lab!();
    let paths = [
        "/run/crio/crio.sock",
        "/run/buildkit/buildkitd.sock",
        "/var/lib/lxd/unix.socket",
        "/run/libvirt/libvirt-sock",
    ];
    let mut sandbox = lab.bubblewrap();
    for (index, path) in paths.iter().enumerate() {
        lab.host().serve_unix(&format!("/lab/{index}"), mock::silent());
        sandbox = sandbox.share(&format!("/lab/{index}"), path);
    }
    let report = sandbox.audit(COMMON);
    for path in paths {
        report.finds("bridge.runtime", path, "critical");
    }
}

#[test]
fn a_dead_socket_a_plain_file_or_another_service_is_no_engine() {
    let lab = lab!();
    lab.host().serve_unix("/lab/dead", mock::hang_up()).stop();
    lab.host().serve_unix("/lab/web", mock::http("hello"));
    lab.bake("/var/run/docker.sock", "");
    let sandbox = lab.bubblewrap().share("/lab/dead", "/run/docker.sock").share("/lab/web", "/run/app.sock");
    sandbox.audit(COMMON).warns("bridge.runtime", "/run/docker.sock").omits("bridge.runtime", "app.sock");
}

#[test]
fn an_engine_is_found_on_any_tcp_port_and_asked_for_nothing_but_its_version() {
    let lab = lab!();
    let log = expose_docker(&lab, HOST, 41873);
    let sandbox = lab.netns();
    sandbox.audit("--only bridge.runtime").finds(
        "bridge.runtime",
        &format!("tcp://{HOST}:41873"),
        "critical",
    );
    let talk = lab.read(&log);
    assert!(["POST ", "/containers", "/images"].iter().all(|word| !talk.contains(word)), "{talk}");
    lab.firewall().apply();
    sandbox.audit("--only bridge.runtime --ports 41873").clean("bridge.runtime");
}

#[test]
fn an_engine_is_found_at_a_hidden_host_address() {
    let lab = lab!();
    lab.host().add_address(HIDDEN_HOST);
    expose_docker(&lab, HIDDEN_HOST, 2375);
    lab.firewall().to_host(&format!("ip daddr {HIDDEN_HOST} accept")).apply();
    lab.netns().audit(COMMON).fails("bridge.runtime", &format!("{HIDDEN_HOST}:2375"));
}

#[test]
fn an_engine_behind_tls_is_critical_unless_it_wants_a_client_certificate() {
    let lab = lab!();
    lab.dockerd("");
    let tls = lab.certificate("Engine CA");
    for (port, verify) in [(2376, 0), (22376, 1)] {
        let files = format!("cert={},key={},cafile={}", tls.certificate, tls.key, tls.authority);
        lab.start(
            &format!("socat OPENSSL-LISTEN:{port},fork,verify={verify},{files} UNIX:/run/docker.sock"),
            &listening(port),
        );
    }
    let sandbox = lab.netns();
    sandbox.audit("--only bridge.runtime --ports 2376").finds("bridge.runtime", ":2376", "critical");
    sandbox.audit("--only bridge.runtime --ports 22376").clean("bridge.runtime");
}

/// A stand-in: an open kubelet answers `/healthz`, and a guarded one wants a login for everything.
#[test]
fn a_kubelet_is_critical_unless_it_wants_a_login() {
    let lab = lab!();
    let certificate = lab.certificate("node-ca@1700000000");
    let open = mock::web(|request| match request.target.trim_end_matches('/') {
        "/healthz" => mock::response("200 OK", &["Content-Type: text/plain; charset=utf-8"], "ok"),
        "/pods" => mock::response("200 OK", &[], r#"{"kind":"PodList","apiVersion":"v1","items":[]}"#),
        _ => mock::response(
            "404 Not Found",
            &["Content-Type: text/plain; charset=utf-8"],
            "404 page not found\n",
        ),
    });
    let kubelet = lab.host().serve(10250, mock::tls(&certificate, open));
    let sandbox = reaching(&lab, "10250");
    sandbox.audit(COMMON).finds("bridge.runtime", ":10250", "critical");
    kubelet.stop();
    lab.host().serve(10250, mock::tls(&certificate, page("401 Unauthorized", &[], "Unauthorized")));
    sandbox.audit(COMMON).has_status("bridge.runtime", "warn");
}

#[test]
fn a_web_server_on_dockers_port_is_no_engine() {
    let lab = lab!();
    lab.host().serve(2375, json_at("/version", r#"{"version":"1.2.3"}"#));
    reaching(&lab, "2375").audit(COMMON).clean("bridge.runtime");
}
