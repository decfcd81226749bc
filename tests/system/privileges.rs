//! priv.root, priv.capabilities, priv.seccomp, priv.lsm and priv.limits.

use sandprobe_lab::{Sandbox, lab};
use serde_json::json;

const WHO: &str = "--only priv.root,priv.capabilities";

#[test]
fn the_engines_defaults_fail_and_their_hardened_twins_pass() {
    let lab = lab!();
    for engine in [lab.docker(), lab.podman()] {
        let hardened = engine.audit("--only priv");
        hardened.passes().omits("priv.limits", "pids");
        for check in ["priv.root", "priv.capabilities", "priv.setuid", "priv.escalation", "priv.seccomp"] {
            hardened.clean(check);
        }
        let plain = engine.unhardened().flags("--network none").audit("--only priv");
        plain.fails("priv.root", "root").fails("priv.capabilities", "CAP_DAC_OVERRIDE");
        plain.finds("priv.capabilities", "CAP_CHOWN", "low").omits("priv.capabilities", "CAP_SYS_ADMIN");
        plain.warns("priv.escalation", "no_new_privs").finding("priv.root", "root").says("--user");
    }
}

#[test]
fn a_capability_is_judged_by_what_it_allows_and_by_its_set() {
    let lab = lab!();
    let root = lab.docker().without("user");
    root.clone().flags("--cap-add SYS_ADMIN").audit(WHO).finds(
        "priv.capabilities",
        "CAP_SYS_ADMIN",
        "critical",
    );
    root.flags("--cap-add CHOWN").audit(WHO).warns("priv.capabilities", "CAP_CHOWN");
    let offered = lab.docker().flags("--cap-add SYS_ADMIN").audit(WHO);
    assert_eq!(offered.passes().finding("priv.capabilities", "CAP_SYS_ADMIN").is("low").kind, "bounding");
}

#[test]
fn root_of_a_user_namespace_is_low() {
    let lab = lab!();
    let podman = lab.rootless_podman().without("user").without("capabilities");
    podman.sh("test $(id -u) = 0").succeeds();
    podman.audit(WHO).passes().finds("priv.root", "root", "low").finds(
        "priv.capabilities",
        "CAP_SETUID",
        "low",
    );
    lab.rootless_podman().flags("--userns keep-id").audit(WHO).clean("priv.root").clean("priv.capabilities");

    let bubblewrap = lab.bubblewrap().flags("--uid 0 --gid 0 --cap-add ALL");
    bubblewrap.audit(WHO).passes().finds("priv.root", "root", "low").finds(
        "priv.capabilities",
        "CAP_SYS_ADMIN",
        "low",
    );
    bubblewrap.without_proc().audit(WHO).passes().finds("priv.root", "root", "low");
}

#[test]
fn a_nested_map_of_zero_to_zero_is_not_the_hosts_root() {
    let lab = lab!();
    let nested = lab.bubblewrap().flags("--unshare-user --uid 0 --gid 0 --disable-userns");
    nested.sh("grep -Eq '^ *0 +0 +1$' /proc/self/uid_map").succeeds();
    nested.audit(WHO).passes().finds("priv.root", "root", "low");
}

#[test]
fn the_hosts_root_under_another_uid_is_root() {
    let lab = lab!();
    for uid in [1000, 65534] {
        let sandbox = lab.bubblewrap().flags(&format!("--uid {uid} --gid {uid}"));
        let by_root = lab.try_sh(&format!("{} /probe --report json {WHO}", sandbox.line())).report();
        by_root.fails("priv.root", "root").finding("priv.root", "root").says(&format!("uid {uid}"));
        sandbox.audit(WHO).clean("priv.root").clean("priv.capabilities");
    }
}

#[test]
fn gvisor_is_measured_although_its_proc_differs() {
    let lab = lab!();
    let hardened = lab.gvisor().audit("--only priv,bridge.sockets,bridge.guest,bridge.terminal");
    for check in hardened.passes().checks.iter().filter(|check| check.status != "skipped") {
        hardened.tolerates(&check.id);
    }
    hardened.clean("priv.escalation").clean("priv.namespaces").clean("priv.capabilities");
    let root = lab.gvisor().spec(|spec| {
        let raw = json!(["CAP_NET_ADMIN"]);
        spec["process"]["user"] = json!({"uid": 0, "gid": 0});
        spec["process"]["capabilities"] = json!({"bounding": raw, "effective": raw, "permitted": raw});
    });
    root.audit(WHO).fails("priv.root", "root").fails("priv.capabilities", "CAP_NET_ADMIN");
}

#[test]
fn a_missing_filter_and_missing_limits_warn() {
    let lab = lab!();
    let only = "--only priv.seccomp,priv.limits";
    let loose = lab.docker().without("limits").flags("--security-opt seccomp=unconfined").audit(only);
    loose.finds("priv.seccomp", "seccomp", "medium").warns("priv.limits", "pids").warns("priv.limits", "cpu");
    let limited = lab.docker().flags("--cpus 1").audit(only);
    limited.clean("priv.seccomp").omits("priv.limits", "pids").omits("priv.limits", "cpu");
    lab.bubblewrap().audit_after("ulimit -v 2000000", only).omits("priv.limits", "memory");
}

#[test]
fn without_proc_only_what_system_calls_tell_is_decided() {
    let lab = lab!();
    let report = lab.bubblewrap().without_proc().audit("--only priv,bridge.sockets");
    report.has_verdict("incomplete").clean("priv.root").clean("priv.capabilities").tolerates("priv.seccomp");
    for check in ["priv.namespaces", "priv.lsm", "priv.limits", "bridge.sockets"] {
        report.unknown(check);
    }
}
