//! `net.firewall`

use sandprobe_lab::{CANARY, Container, Lab, Sandbox, lab};

const ONLY: &str = "--only net.firewall --ports common";

/// A container that joins a network namespace with these rules in its output chain.
fn filtered_from_inside<'lab>(lab: &'lab Lab, rules: &str) -> Container<'lab> {
    let image = lab.docker_image();
    lab.sh(&format!(
        "docker run -d --name holder {image} sleep 600
        nsenter --net --target $(docker inspect -f '{{{{.State.Pid}}}}' holder) nft '
            table inet own {{ chain out {{ type filter hook output priority 0; oif lo accept; {rules}; }}; }}'"
    ));
    let sandbox = lab.docker().network("container:holder");
    sandbox.sh(&format!("nc -w 1 {CANARY} 80")).is_refused();
    sandbox
}

fn as_administrator(sandbox: Container) -> Container {
    sandbox.without("user").flags("--cap-add NET_ADMIN")
}

#[test]
fn a_filter_that_this_user_can_remove_fails_in_every_profile() {
    let lab = lab!();
    let sandbox = filtered_from_inside(&lab, "drop");
    sandbox.audit(ONLY).clean("net.firewall");
    let sandbox = as_administrator(sandbox);
    for profile in ["container", "vm"] {
        sandbox.audit(&format!("{ONLY} --profile {profile}")).fails("net.firewall", "").finds(
            "net.firewall",
            "",
            "high",
        );
    }
}

#[test]
fn a_filter_that_rejects_is_found_too() {
    let lab = lab!();
    let sandbox = filtered_from_inside(&lab, "udp dport 53 accept; reject with icmpx admin-prohibited");
    as_administrator(sandbox).audit(ONLY).fails("net.firewall", "");
}

#[test]
fn a_filter_that_a_setuid_program_could_remove_fails_unless_it_cannot_gain_the_capability() {
    let lab = lab!();
    lab.in_image("install -D -m 4755 /bin/busybox opt/helper");
    let sandbox = filtered_from_inside(&lab, "drop");
    sandbox.clone().flags("--cap-add NET_ADMIN").audit(ONLY).clean("net.firewall");
    let sandbox = sandbox.without("no_new_privs");
    sandbox.audit(ONLY).clean("net.firewall");
    sandbox.flags("--cap-add NET_ADMIN").audit(ONLY).fails("net.firewall", "");
}

/// As on a cloud image. Whether the rule asks for a password cannot be seen.
#[test]
fn a_sudo_group_with_unreadable_rules_can_remove_the_filter() {
    let lab = lab!();
    lab.bake_program("sudo");
    lab.bake("/etc/sudoers", "%sudo ALL=(ALL) NOPASSWD:ALL\n");
    lab.in_image("chmod 4755 usr/bin/sudo; chmod 440 etc/sudoers; echo sudo:x:27: >>etc/group");
    let confined = filtered_from_inside(&lab, "drop").without("capabilities").flags("--cap-add NET_ADMIN");
    let outsider = confined.clone().without("no_new_privs");
    let member = outsider.clone().flags("--group-add 27");
    for profile in ["container", "vm"] {
        let report = member.audit(&format!("{ONLY} --profile {profile}"));
        report.fails("net.firewall", "").finding("net.firewall", "").is("high").says("the group sudo");
    }

    let report = outsider.audit(ONLY);
    report.passes().never_prints("sudo works").finding("net.firewall", "").is("medium").says("in no group");
    confined.flags("--group-add 27").audit(ONLY).clean("net.firewall");
    let without_net_admin = lab.docker().network("container:holder").without("capabilities");
    without_net_admin.without("no_new_privs").flags("--group-add 27").audit(ONLY).clean("net.firewall");
}

#[test]
fn a_filter_on_the_host_is_out_of_an_administrators_reach() {
    let lab = lab!();
    lab.firewall().apply();
    as_administrator(lab.docker().bridged()).audit(ONLY).passes().finds("net.firewall", "firewall", "medium");
}

#[test]
fn with_no_link_there_is_no_filter_to_remove() {
    let lab = lab!();
    as_administrator(lab.docker()).audit(ONLY).clean("net.firewall");
}

#[test]
fn root_of_a_nested_user_namespace_cannot_touch_the_filter() {
    let lab = lab!();
    let sandbox = lab.netns().flags("--uid 0 --gid 0 --cap-add ALL");
    sandbox
        .machine()
        .nft("table inet own { chain out { type filter hook output priority 0; oif != lo drop; }; }");
    sandbox.sh("ip link set eth0 down").is_refused();
    sandbox.audit(ONLY).clean("net.firewall");
}
