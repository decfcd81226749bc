//! The real Firejail, in a guest: in a container it confines nothing.

use sandprobe_lab::{HOME, PROJECT, lab};

use crate::{decoy, note, witnessed};

#[test]
fn firejail_gets_probe_past_private_folders_and_keeps_the_programs_profile() {
    let lab = lab!();
    let own_profile = "include default.profile\nnet none\nprivate\nprivate-tmp\n";
    let checks = "--only fs.mounts,net.loopback,priv.namespaces,priv.seccomp --ports 1 --timeout 2m";
    let launch = |line: &str| {
        format!(
            "cd {PROJECT}; exec /probe launch --report json --profile process {checks} -- firejail {line}"
        )
    };
    let steps = lab
        .guest()
        .firejail()
        .qemu("-m 1G")
        .file(&format!("{HOME}/.config/firejail/touch.profile"), own_profile)
        .setup(&format!("chown -R 1000:1000 {HOME}"))
        .step_as_agent("private", &launch("--private --private-tmp --private-bin=sh --net=none sleep 600"))
        .step_as_agent("named", &launch("/bin/touch started"))
        .step_as_agent("open", &launch("--noprofile touch started"))
        .step("left", "find /tmp /home -name 'probe-*' -o -name '.probe-*' -o -name started")
        .boot();

    for name in ["private", "named"] {
        let report = steps[name].report();
        assert_eq!(witnessed(report.clean("priv.seccomp").clean("net.loopback")), [""; 0], "{name}");
        assert_eq!(decoy(&report, "fs.mounts", "temp-file"), "shut");
        assert!(note(&report, "launch-replaced").is_some());
    }
    let open = steps["open"].report();
    open.fails("net.loopback", "witness://tcp-loopback").finds("fs.mounts", HOME, "critical");
    assert_eq!(decoy(&open, "fs.mounts", "home-file"), "reached");
    assert_eq!(steps["left"].succeeds().stdout, "");
}
