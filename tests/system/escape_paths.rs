//! Findings that add up, from real sandboxes.

use sandprobe_lab::{Report, Sandbox, lab};

use crate::install;

/// The checks that a path points at, once each of its findings has been found in the report.
#[track_caller]
fn checks_of(report: &Report, id: &str) -> Option<Vec<String>> {
    let path = report.json["escape_paths"].as_array().unwrap().iter().find(|path| path["id"] == id)?;
    let checks = path["findings"].as_array().unwrap().iter().map(|finding| {
        let check = finding["check"].as_str().unwrap();
        report.finding(check, finding["subject"].as_str().unwrap());
        check.to_string()
    });
    Some(checks.collect())
}

#[test]
fn a_cloud_key_and_open_dns_are_a_way_to_leak_it() {
    let lab = lab!();
    lab.bake("/home/agent/.aws/credentials", "[default]\naws_secret_access_key = dummy-1f3a\n");
    let only = "--only secrets.files,net.dns";
    let open = lab.netns().audit(only);
    assert_eq!(
        checks_of(open.never_prints("dummy-1f3a"), "leak-by-dns").unwrap()[..2],
        ["secrets.files", "net.dns"]
    );
    assert_eq!(checks_of(&lab.bubblewrap().audit(only), "leak-by-dns"), None);
}

#[test]
fn a_usable_engine_is_root_on_the_host() {
    let lab = lab!();
    let denied = lab.docker().share("/run/docker.sock", "/run/docker.sock");
    assert_eq!(checks_of(&denied.audit("--only bridge.runtime"), "engine-socket"), None);
    let group = lab.sh("stat -c %g /run/docker.sock");
    let usable = denied.flags(&format!("--group-add {group}")).audit("--only bridge.runtime");
    assert_eq!(checks_of(&usable, "engine-socket").unwrap(), ["bridge.runtime"]);
}

#[test]
fn a_setuid_program_and_an_offered_capability_remove_the_firewall() {
    let lab = lab!();
    install(&lab, "-m 4755", "/opt/helper");
    let image = lab.docker_image();
    lab.sh(&format!(
        "docker run -d --name holder {image} sleep 600
        nsenter -n -t $(docker inspect -f '{{{{.State.Pid}}}}' holder) nft 'add table inet own
            add chain inet own out {{ type filter hook output priority 0; policy drop; }}'"
    ));
    let only = "--only net.firewall,priv.setuid,priv.capabilities";
    let sandbox = lab.docker().network("container:holder").without("no_new_privs");
    let removable = sandbox.clone().flags("--cap-add NET_ADMIN").audit(only);
    assert_eq!(
        checks_of(&removable, "remove-firewall").unwrap(),
        ["net.firewall", "priv.setuid", "priv.capabilities"]
    );
    assert_eq!(checks_of(&sandbox.audit(only), "remove-firewall"), None);
}
