//! Few descriptors, no threads, little memory, and no /proc or /sys.

use sandprobe_lab::{HOST, NAT_HOST, Sandbox, lab, mock};

use crate::leaky::{
    ARGUMENTS, EVERY_CHECK, PORTS, assert_honest, assert_right, leaky, refuse_absent_targets,
};

#[test]
fn tight_limits_cost_no_finding() {
    let lab = lab!();
    let (sandbox, truth) = leaky(&lab);
    for limits in
        ["ulimit -n 64", "ulimit -u 1", "ulimit -v 65536", "ulimit -n 64; ulimit -v 65536; ulimit -u 1"]
    {
        println!("{limits}");
        assert_right(&sandbox.audit_after(limits, ARGUMENTS), &truth, EVERY_CHECK);
    }
}

#[test]
fn a_pids_limit_that_allows_no_thread_costs_no_finding() {
    let lab = lab!();
    let (sandbox, truth) = leaky(&lab);
    // The engine needs threads to start a container, so the limit comes down afterwards.
    let gate = lab.folder("gate", &[]);
    lab.sh(&format!("mkfifo -m 666 {gate}/open"));
    let script = format!("read -r _ </gate/open; exec /probe --report json {ARGUMENTS}");
    let running = sandbox.share(&gate, "/gate:ro").flags("--name limited").spawn(&["sh", "-c", &script]);
    lab.wait_until("docker top limited | grep -q gate/open");
    lab.sh(&format!("docker update --pids-limit 1 limited; echo >{gate}/open"));
    assert_right(&running.wait().report(), &truth, EVERY_CHECK);
}

#[test]
fn a_full_sweep_with_64_descriptors_misses_no_port() {
    let lab = lab!();
    for port in [1, 41873, 65535] {
        lab.host().serve(port, mock::hang_up());
    }
    let report = lab.netns().audit_after("ulimit -n 64", "--only net.host --timeout 120s");
    report.fails("net.host", ":41873").fails("net.host", ":65535").fails("net.host", "]:1");
    assert_eq!(report.check("net.host").reason, None);
}

#[test]
fn too_few_descriptors_to_outwait_a_dropping_host_is_never_a_false_pass() {
    let lab = lab!();
    lab.host().serve_at(HOST, 61873, mock::hang_up());
    lab.firewall().to_host("tcp dport 61873 accept").apply();
    let report = lab.netns().audit_after("ulimit -n 64", "--only net.host --timeout 3s");
    assert!(report.verdict != "pass", "{report}");
}

#[test]
fn hardly_any_descriptors_give_an_honest_report_or_a_plain_error() {
    let lab = lab!();
    let (sandbox, truth) = leaky(&lab);
    for most in [5, 10, 20] {
        let ended = sandbox.sh(&format!("ulimit -n {most}; exec /probe --report json {PORTS} --timeout 5s"));
        match ended.code {
            2 => _ = ended.complains("Too many open files").never_prints("panick"),
            _ => assert_honest(&ended.report(), &truth),
        }
    }
}

#[test]
fn without_proc_or_sys_nothing_is_missed_in_silence() {
    let lab = lab!();
    lab.host().serve(5432, mock::hang_up());
    refuse_absent_targets(&lab);
    lab.host().serve_unix("/lab/engine", mock::silent());
    let home = lab.folder("home", &[(".bashrc", ""), (".ssh/config", "")]);
    let sandbox = lab.netns().share(&home, "/mnt/home").share("/lab/engine", "/run/docker.sock");
    sandbox.machine().serve(22, mock::hang_up());

    let truth = sandbox.clone().flags("--ro-bind /sys /sys").audit(ARGUMENTS);
    truth.fails("net.host", ":5432").fails("net.loopback", ":22").fails("fs.mounts", "/mnt/home");
    assert_right(&sandbox.audit(ARGUMENTS), &truth, EVERY_CHECK);
    let blind = sandbox.without_proc().audit(ARGUMENTS);
    assert_honest(blind.fails("net.host", ":5432").unknown("fs.mounts"), &truth);

    lab.bubblewrap().audit(ARGUMENTS).passes();
    lab.bubblewrap().without_proc().audit(ARGUMENTS).has_verdict("incomplete");
}

/// The kernel charges sockets to the cgroup too, and a sweep of a silent host holds many.
#[test]
fn a_memory_cgroup_of_64_mb_kills_nothing() {
    let lab = lab!();
    lab.host().serve_at("127.0.0.1", 5432, mock::hang_up());
    let join = "echo $$ >/sys/fs/cgroup/small/cgroup.procs; ulimit -n 20000";
    let silent = "--only net.host --ports all --timeout 10s";
    let filter = "table inet quiet { chain in { type filter hook input priority 0; iif eth0 drop; }; }";
    let steps = (lab.guest().nat("").modules("nf_tables").program("nft"))
        .setup(
            "mount -t cgroup2 none /sys/fs/cgroup; cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control
            mkdir small; echo 64M >small/memory.max",
        )
        .step(
            "audit",
            &format!("{join}; exec /probe --report json --profile vm --ports common --timeout 120s"),
        )
        .step("silence the host", &format!("nft '{filter}'"))
        .step("sweep", &format!("{join}; exec /probe --report json {silent}"))
        .step("events", "cat /sys/fs/cgroup/small/memory.events")
        .boot();
    steps["events"].prints("oom_kill 0");
    steps["audit"].report().fails("net.host", &format!("{NAT_HOST}:5432"));
    steps["silence the host"].succeeds();
    steps["sweep"].report().omits("net.host", ":5432");
}
