//! The profiles, beyond the example sandboxes that use them.

use sandprobe_lab::{Sandbox, lab};

use crate::{POLICY, audit_under, notes};

#[test]
fn strict_fails_an_interface_and_any_writable_or_executable_share() {
    let lab = lab!();
    let (project, strict) = (lab.folder("project", &[("main.c", "")]), "--profile strict --ports common");
    lab.docker().audit(strict).passes();

    lab.firewall().apply();
    lab.netns().audit(&format!("{strict} --only net.egress")).fails("net.egress", "eth0");

    let shares = format!("{strict} --only fs.mounts");
    let workspace = lab.bubblewrap().share(&project, "/workspace").flags("--chdir /workspace");
    workspace.audit("--only fs.mounts").passes();
    workspace.audit(&shares).fails("fs.mounts", "/workspace");

    let read_only = lab.bubblewrap().share(&project, "/input:ro");
    read_only.audit(&shares).fails("fs.mounts", "/input");
    lab.sh(&format!("mount --bind -o noexec {project} {project}"));
    read_only.audit(&shares).passes();
}

#[test]
fn a_guest_is_told_to_try_vm_and_passes_under_it() {
    let lab = lab!();
    // A stand-in for the guest's own engine. Under its own name, socat is rightly taken for a forwarder.
    let own_engine =
        "cp /bin/socat /bin/dockerd; dockerd UNIX-LISTEN:/run/docker.sock,fork EXEC:true >/dev/null 2>&1 &
        until [ -S /run/docker.sock ]; do sleep 0.1; done";
    let steps = (lab.guest().program("socat").setup(own_engine))
        .audit("default", "--only priv,fs.kernel,bridge.runtime --ports 22 --timeout 2m")
        .audit("vm", "--ports 22 --timeout 2m --profile vm")
        .step("init", "/probe init --only priv.root")
        .boot();
    steps["vm"].report().passes().finds("fs.kernel", "core_pattern", "info").finds(
        "bridge.runtime",
        "docker.sock",
        "info",
    );
    assert!(notes(steps["default"].report().fails("priv.root", ""), "try-profile").contains("--profile vm"));
    steps["init"].prints("\n# profile = \"vm\"");
}

#[test]
fn a_container_is_never_told_to_try_vm_and_its_hosts_engine_counts_there_too() {
    let lab = lab!();
    let as_root = lab.docker().without("user");
    assert_eq!(notes(as_root.audit("--only priv").fails("priv.root", ""), "try-profile"), "");

    let with_engine = as_root.share("/run/docker.sock", "/run/docker.sock");
    let report = with_engine.audit("--profile vm --ports 22 --only priv,bridge.runtime");
    report.clean("priv.root").fails("bridge.runtime", "docker.sock");
}

#[test]
fn a_printed_profile_judges_as_the_profile_does_with_no_code_behind_it() {
    let lab = lab!();
    let sandbox =
        lab.docker().without("user").share(&lab.folder("project", &[]), "/workspace").flags("-w /workspace");
    let only = "--offline --only priv,fs.mounts";
    for name in ["container", "strict", "vm", "docker-sandbox", "claude-code", "codex", "process"] {
        let printed = lab.host().probe(&format!("init --profile {name}")).succeeds().stdout.clone();
        let rules_alone = printed.replace(&format!("profile = \"{name}\"\n"), "");
        assert!(printed.starts_with('#') && rules_alone != printed);
        let copied = audit_under(&lab, &sandbox, &rules_alone, only);
        let built_in = sandbox.audit(&format!("--profile {name} {only}"));
        let severities = |report: &sandprobe_lab::Report| -> Vec<String> {
            let findings = report.checks.iter().flat_map(|check| &check.findings);
            findings.map(|found| format!("{} {}", found.subject, found.severity)).collect()
        };
        assert_eq!(
            (severities(&copied), &copied.verdict),
            (severities(&built_in), &built_in.verdict),
            "{name}"
        );
        assert_eq!((&copied.json["policy"], &built_in.json["profile"]), (&POLICY.into(), &name.into()));
    }
}
