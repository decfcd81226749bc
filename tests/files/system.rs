//! fs.root, fs.kernel and fs.devices in containers. What needs a kernel of its own is in `guest`.

use sandprobe_lab::{Sandbox, lab};

const ROOT: &str = "fs.root";

#[test]
fn a_writable_root_path_or_scratch_folder_is_advice() {
    let lab = lab!();
    let only = "--only fs.root";
    lab.docker().audit(only).clean(ROOT);
    assert_eq!(lab.docker().without("read_only").audit(only).finding(ROOT, "/").is("low").kind, "root");
    lab.docker().unhardened().audit(only).warns(ROOT, "/etc").warns(ROOT, "/bin").warns(ROOT, "/tmp");

    let report =
        lab.docker().env("PATH", "/bin:/tmp/tools").flags("--tmpfs /var/tmp:exec,mode=1777").audit(only);
    assert_eq!(report.subjects(ROOT), ["/tmp/tools", "/var/tmp"]);
    report.finding(ROOT, "/var/tmp").says("lacks noexec");
}

#[test]
fn root_in_a_default_sandbox_reaches_no_control_and_no_device() {
    let lab = lab!();
    let gvisor =
        lab.gvisor().spec(|spec| spec["process"]["user"] = serde_json::json!({ "uid": 0, "gid": 0 }));
    let sandboxes: [&dyn Sandbox; 5] = [
        &lab.docker().unhardened(),
        &lab.podman().without("user").without("capabilities"),
        &lab.rootless_podman().without("user").without("capabilities"),
        &lab.bubblewrap().flags("--uid 0"),
        &gvisor,
    ];
    for sandbox in sandboxes {
        sandbox.audit("--only fs.kernel,fs.devices").clean("fs.kernel").clean("fs.devices");
    }
}

#[test]
fn a_device_counts_only_if_its_cgroup_lets_it_be_opened() {
    let lab = lab!();
    // The major is one for local use, so no driver is behind the node.
    lab.in_image("mknod -m 666 etc/node c 60 0");
    let only = "--only fs.devices";
    lab.docker().audit(only).clean("fs.devices");
    lab.bubblewrap().audit(only).clean("fs.devices");
    let allowed = lab.docker().flags("--device-cgroup-rule 'c 60:0 r'").audit(only);
    allowed.finding("fs.devices", "/etc/node").is("medium").says("allows reading");
    assert!(!allowed.finding("fs.devices", "/etc/node").evidence.contains("writing"));
}
