//! The report's `sandbox` section.

use sandprobe_lab::{Report, Sandbox, lab};

const ONLY: &str = "--only priv.root";

#[track_caller]
pub fn is_recognised(report: &Report, part: &str, name: &str) {
    let found = &report.json["sandbox"][part];
    assert_eq!(found["name"], name, "{}", report.json["sandbox"]);
    assert!(found["evidence"].as_str().is_some_and(|evidence| !evidence.is_empty()));
}

#[test]
fn each_runtime_is_named_with_its_evidence() {
    let lab = lab!();
    let release = lab.sh("uname -r");
    let docker = lab.docker().audit(ONLY);
    assert!(docker.json["sandbox"]["kernel"]["name"].as_str().unwrap().contains(&release));
    assert!(docker.json["sandbox"]["machine"].as_str().unwrap().contains("GiB"));
    for (report, name, family) in [
        (docker, "Docker", "docker"),
        (lab.gvisor().audit(ONLY), "gVisor", "other"),
        (lab.bubblewrap().audit(ONLY), "bubblewrap", "bubblewrap"),
        (lab.docker().env("KUBERNETES_SERVICE_HOST", "192.0.2.9").audit(ONLY), "Kubernetes", "kubernetes"),
        (lab.podman().audit(ONLY), "Podman", "podman"),
        (lab.rootless_podman().audit(ONLY), "Podman", "podman"),
    ] {
        is_recognised(&report, "runtime", name);
        is_recognised(&report, "user", "agent");
        assert_eq!(report.json["sandbox"]["family"], family);
        assert_eq!(report.json["sandbox"]["unconfined"], false);
    }
}

#[test]
fn a_forged_sign_lowers_nothing() {
    let lab = lab!();
    let report = lab.docker().unhardened().network("host").env("SANDBOX_VM_ID", "1").audit("--only priv");
    is_recognised(&report, "runtime", "Docker Sandboxes");
    report.fails("priv.root", "root").fails("priv.namespaces", "network");
}
