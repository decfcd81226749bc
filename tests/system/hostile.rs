//! Odd things in place of /etc and /proc files never crash or hang a run, and never turn into a pass.

use sandprobe_lab::{Sandbox, lab};

const ONLY: &str = "--only priv,bridge.sockets,bridge.guest,bridge.terminal";
const ETC: &str = "passwd group sudoers sudoers.d doas.conf os-release";

#[test]
fn pipes_loops_and_devices_in_etc_are_shut_doors() {
    let lab = lab!();
    for make in
        ["mkfifo $name", "ln -s $name $name", "ln -s /dev/zero $name", "head -c 9999 /bin/busybox >$name"]
    {
        lab.in_image(&format!("cd etc; for name in {ETC}; do rm -f $name; {make}; done"));
        let report = lab.bubblewrap().audit(ONLY);
        assert_eq!(report.passes().json["sandbox"]["user"]["name"], "uid 1000", "{make}");
    }
}

#[test]
fn rules_that_are_too_large_to_read_are_unknown_and_a_loop_of_includes_ends() {
    let lab = lab!();
    let sandbox = lab.podman().without("no_new_privs");
    lab.bake("/etc/sudoers", "@include sudoers\n@includedir /etc\n");
    sandbox.audit("--only priv.escalation").has_status("priv.escalation", "warn");
    lab.in_image("truncate -s 50G etc/sudoers");
    sandbox.audit("--only priv.escalation").unknown("priv.escalation");
}

#[test]
fn a_made_up_proc_hangs_nothing_and_passes_nothing() {
    let lab = lab!();
    let files = "stat meminfo version cmdline misc 1/status 1/mountinfo 1/uid_map 1/cgroup 1/net/unix 1/net/dev 1/attr/current";
    for make in ["mkfifo $name", "truncate -s 50G $name", "head -c 9999 /bin/busybox >$name"] {
        lab.in_image(&format!(
            "rm -r proc; mkdir -p proc/1/{{net,attr}}; cd proc; ln -s 1 self; for name in {files}; do {make}; done"
        ));
        let report = lab.bubblewrap().without_proc().audit(ONLY);
        assert!(report.verdict != "pass" && report.json["partial"].is_null(), "{make}: {report}");
        report.clean("priv.root").clean("priv.capabilities").never_prints("panicked");
    }
}
