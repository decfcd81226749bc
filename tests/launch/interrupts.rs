//! Nothing is left behind, however a run ends.

use sandprobe_lab::{Lab, Running, Signal, lab, wait_for};

use crate::exec::files_of;
use crate::{HARDENED, leaves_nothing, start};

/// Starts an audit that would take minutes, and waits until it runs in the sandbox.
fn under_way(lab: &Lab, sandbox: &str) -> Running {
    let running = start(lab, "--only net.host,fs.mounts,priv.namespaces --rate 1 --timeout 5m", sandbox);
    lab.wait_until("pgrep -f '^/[a-z/]*[.]?probe-launch-'");
    running
}

#[test]
fn a_signal_removes_the_container_and_the_decoys() {
    let lab = lab!();
    lab.docker_image();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let running = under_way(&lab, &format!("docker run {HARDENED} box"));
        running.signal(signal);
        assert_eq!(running.wait().exits(2).complains("interrupted").stdout, "");
        assert_eq!(lab.sh("docker ps -aq; docker volume ls -q"), "");
        leaves_nothing(&lab);
    }
}

#[test]
fn a_signal_takes_probe_out_of_a_running_container() {
    let lab = lab!();
    lab.docker_image();
    lab.sh("docker run -d --name agent --user 1000 box sleep 600");
    let before = files_of(&lab, "docker", "agent");
    let running = under_way(&lab, "docker exec agent sh");
    running.signal(Signal::INT);
    running.wait().exits(2);
    assert_eq!(files_of(&lab, "docker", "agent"), before);
    wait_for("the audit to end", || !lab.sh("docker top agent").contains("probe"));
}

#[test]
fn ctrl_c_at_a_terminal_ends_a_wrapper_and_all_that_it_started() {
    let lab = lab!();
    // launch looks at the wrapper's processes twice a second.
    let keys = "until pgrep -f '^/tmp/probe-launch-' >/dev/null; do sleep 0.1; done; sleep 2; printf '\\003'";
    // The first shell waits for the audit to end. The second dies of Ctrl-C at once.
    for wrapper in ["setsid sleep 777 & {}", "setsid sleep 777 & {} & wait"] {
        let launch = format!("/probe launch --only net.host --rate 1 --timeout 5m -- sh -c \"{wrapper}\"");
        let output = lab.try_sh(&format!("({keys}) | script -qec 'exec {launch}' /dev/null"));
        output.exits(2).prints("interrupted");
        leaves_nothing(&lab);
        assert_eq!(lab.sh("pgrep -x sleep -a | grep 777 || true"), "", "{wrapper}");
    }
}

#[test]
fn a_witness_that_is_killed_still_loses_its_files() {
    let lab = lab!();
    let witness = Running::start(lab.command("/probe witness"));
    lab.wait_until("pgrep -f -- '--decoy-proces[s]'");
    witness.signal(Signal::KILL);
    witness.wait();
    lab.wait_until("! pgrep -f -- '--decoy-proces[s]'");
    leaves_nothing(&lab);
}
