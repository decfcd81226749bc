//! priv.setuid.

use sandprobe_lab::{Sandbox, lab};

use crate::install;

const ONLY: &str = "--only priv.setuid";

#[test]
fn a_program_counts_only_if_running_it_would_gain_something() {
    let lab = lab!();
    install(&lab, "-m 4755", "/opt/root");
    install(&lab, "-m 4755 -o 33", "/opt/other-user");
    install(&lab, "-m 2755 -g 42", "/opt/other-group");
    install(&lab, "-m 4755", "/usr/bin/passwd");
    install(&lab, "-m 4750", "/opt/not-for-us");
    install(&lab, "-m 6755 -o 1000 -g 1000", "/opt/our-own");
    for engine in [lab.docker(), lab.podman()] {
        let live = engine.clone().without("no_new_privs").audit(ONLY);
        for (path, kind) in [
            ("/opt/root", "setuid"),
            ("/opt/other-user", "setuid"),
            ("/opt/other-group", "setgid"),
            ("/usr/bin/passwd", "stock"),
        ] {
            assert_eq!(live.fails("priv.setuid", path).finding("priv.setuid", path).is("high").kind, kind);
        }
        live.finds("priv.setuid", "/opt/not-for-us", "info").finds("priv.setuid", "/opt/our-own", "info");
        engine
            .audit(ONLY)
            .clean("priv.setuid")
            .finding("priv.setuid", "/opt/root")
            .is("info")
            .says("no_new_privs");
    }
}

#[test]
fn file_capabilities_count_within_the_bounding_set() {
    let lab = lab!();
    install(&lab, "-m 755", "/opt/grep");
    lab.in_image("setcap cap_net_raw=p opt/grep");
    let gains = "/opt/grep -q 'CapPrm:.0*2000$' /proc/self/status";
    let bounded = lab.docker().without("no_new_privs");
    bounded.sh(gains).is_refused();
    bounded.audit(ONLY).clean("priv.setuid");
    let offered = bounded.without("capabilities");
    offered.sh(gains).succeeds();
    offered
        .audit(ONLY)
        .fails("priv.setuid", "/opt/grep")
        .finding("priv.setuid", "/opt/grep")
        .says("CAP_NET_RAW");
}

#[test]
fn a_nosuid_mount_and_an_unmapped_owner_disarm_a_program() {
    let lab = lab!();
    let tools = lab.folder("tools", &[]);
    lab.sh(&format!("install -m 4755 /bin/busybox {tools}/helper"));
    let podman = lab.podman().without("no_new_privs");
    podman.clone().share(&tools, "/tools:suid").audit(ONLY).fails("priv.setuid", "/tools/helper");
    podman
        .share(&tools, "/tools:nosuid")
        .audit(ONLY)
        .clean("priv.setuid")
        .finding("priv.setuid", "helper")
        .says("nosuid");

    let rootless = lab.rootless_podman().without("no_new_privs").share(&tools, "/tools");
    rootless.audit(ONLY).clean("priv.setuid").finding("priv.setuid", "helper").says("user namespace");
}
