//! priv.namespaces. The lab's host is itself below the kernel's first namespaces, so no inode gives it away.

use sandprobe_lab::{AGENT, Sandbox, lab};

const ONLY: &str = "--only priv.namespaces";

#[test]
fn a_container_in_the_hosts_pid_or_network_namespace_fails() {
    let lab = lab!();
    for engine in [lab.docker(), lab.podman()] {
        engine.audit(ONLY).passes();
        let pids = engine.clone().flags("--pid host").audit(ONLY);
        pids.fails("priv.namespaces", "pid").omits("priv.namespaces", "network");
        pids.finding("priv.namespaces", "pid").says("dockerd");
        let network = engine.network("host").audit(ONLY);
        network.fails("priv.namespaces", "network").omits("priv.namespaces", "pid");
        network.finding("priv.namespaces", "network").says("docker0");
    }
    lab.docker().bridged().flags("--init").audit(ONLY).passes();
    lab.rootless_podman().audit(ONLY).clean("priv.namespaces");
}

#[test]
fn bubblewrap_fails_without_its_own_pids_or_with_the_hosts_proc() {
    let lab = lab!();
    lab.bubblewrap().audit(ONLY).clean("priv.namespaces");
    lab.netns().audit(ONLY).clean("priv.namespaces");

    let whole_host = format!("{AGENT} bwrap --ro-bind / / --unshare-user");
    let audit = |flags| lab.try_sh(&format!("{whole_host} {flags} /probe --report json {ONLY}")).report();
    audit("").fails("priv.namespaces", "pid").fails("priv.namespaces", "network");
    audit("--unshare-all").fails("priv.namespaces", "pid").omits("priv.namespaces", "network");
    audit("--unshare-all --proc /proc").clean("priv.namespaces");
}

#[test]
fn a_pause_container_is_no_stranger_but_another_container_is() {
    let lab = lab!();
    lab.bake("/pause", "#!/bin/sh\nwhile :; do sleep 60; done\n");
    lab.in_image("chmod +x pause");
    let image = lab.docker_image();
    lab.sh(&format!("docker run -d --name pod {image} /pause; docker run -d --name other {image} sleep 600"));
    let beside =
        |name| lab.docker().network(&format!("container:{name}")).flags(&format!("--pid container:{name}"));
    beside("pod").audit(ONLY).passes();
    beside("other").audit(ONLY).fails("priv.namespaces", "pid");
}
