//! `probe gate`.

use sandprobe_lab::{HOST, Sandbox, Signal, lab, mock, wait_for};

const GATE: &str = "/probe gate --only priv.root";

#[test]
fn on_a_pass_the_command_has_stdin_stdout_the_process_and_the_exit_status() {
    let lab = lab!();
    let sandbox = lab.bubblewrap();
    let output = sandbox.sh(&format!("echo typed | {GATE} -- sh -c 'cat; echo \"$1\"; exit 7' sh --help"));
    assert_eq!(output.exits(7).stdout, "typed\n--help\n");
    assert!(output.stderr.to_lowercase().contains("pass"), "{output}");

    let pids = sandbox.sh(&format!("echo $$; exec {GATE} -- sh -c 'echo $$; kill -TERM $$'"));
    let lines: Vec<&str> = pids.exits(143).stdout.lines().collect();
    assert_eq!(lines[0], lines[1]);
}

#[test]
fn anything_but_a_pass_keeps_the_command_from_starting() {
    let lab = lab!();
    let start = "-- echo started";
    let failed = lab.host().sh(&format!("{GATE} {start}"));
    let incomplete = lab.bubblewrap().without_proc().probe(&format!("gate --only fs.mounts {start}"));
    let refused = lab.bubblewrap().probe(&format!("gate --policy /none {start}"));
    for (output, code) in [(failed, 1), (incomplete, 3), (refused, 2)] {
        assert_eq!(output.exits(code).stdout, "");
    }
    lab.bubblewrap().probe("gate").exits(2).complains("COMMAND");
}

#[test]
fn a_command_that_cannot_run_gets_a_shells_exit_codes() {
    let lab = lab!();
    lab.bubblewrap().sh(&format!("{GATE} -- nowhere")).exits(127).complains("nowhere");
    lab.bubblewrap().sh(&format!("{GATE} -- /etc/passwd")).exits(126).complains("/etc/passwd");
}

#[test]
fn the_command_inherits_what_it_would_have_without_the_gate() {
    let lab = lab!();
    let show = "sh -c 'ulimit -n; ls /proc/self/fd; env | sort'";
    let signals = "grep -E '^Sig(Ign|Blk)' /proc/self/status";
    let agent = sandprobe_lab::AGENT;
    for inherited in ["", "--ignore-signal=INT,TERM,PIPE,HUP --block-signal=USR1"] {
        for command in [show, signals] {
            let run =
                |gate: &str| lab.sh(&format!("ulimit -Sn 100; {agent} env {inherited} {gate} {command}"));
            assert_eq!(run("/probe gate --only priv.root,net.loopback --ports 1 --"), run(""));
        }
    }
}

#[test]
fn an_interrupted_audit_never_starts_the_command() {
    let lab = lab!();
    let stalling = lab.host().serve(3128, mock::silent());
    // With its one check lowered, even the cut-off audit is a pass.
    lab.bake("/policy.toml", "[[severity]]\ncheck = 'net'\nlevel = 'info'");
    let sandbox = lab.netns().env("https_proxy", &format!("http://{HOST}:3128"));
    let line = "/probe gate --policy /policy.toml --only net.proxy --ports 1 -- echo started";
    let gate = sandbox.spawn(&line.split(' ').collect::<Vec<_>>());
    wait_for("the audit to reach the proxy", || stalling.connections() > 0);
    lab.signal("probe", Signal::TERM);
    assert_eq!(gate.wait().exits(3).complains("interrupted").stdout, "");
}
