//! The lab is sealed off, refuses to run when it is not, and leaves nothing behind.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use sandprobe_lab::{BINARY_VARIABLE, DEADLINE_VARIABLE, Output, Running, Signal, wait_for};

const PROGRAM: &str = env!("CARGO_BIN_EXE_lab");

fn piped(program: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn by_hand(options: &[&str], script: &str) -> Command {
    piped(PROGRAM, &[&["--binary", "/bin/busybox"], options, &["bash", "-ec", script]].concat())
}

/// A lab that keeps a container running, and the name of its scratch folder and cgroups.
fn busy_lab() -> (Running, String) {
    let script = r"sleep 600 & grep -om1 'sandprobe-lab\.[^/]*' /proc/self/mountinfo; wait";
    let command = piped(PROGRAM, &["--binary", "/bin/busybox", "--in", "podman", "sh", "-c", script]);
    let mut lab = Running::start(command);
    let mut name = String::new();
    BufReader::new(lab.child.stdout.as_mut().unwrap()).read_line(&mut name).unwrap();
    let name = name.trim().to_owned();
    assert!(!name.is_empty(), "{}", lab.wait());
    assert!(traces(&name).len() > 1, "no scratch folder and cgroup named {name}");
    (lab, name)
}

/// A cgroup cannot be removed while it has a process, so no trace also means no process.
fn traces(name: &str) -> Vec<String> {
    let table = std::fs::read_to_string("/proc/self/cgroup").unwrap();
    let groups = table.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let groups = groups.map(|(controllers, own)| format!("/sys/fs/cgroup/{controllers}/{own}/{name}"));
    groups.chain([format!("/var/tmp/{name}")]).filter(|path| Path::new(path).exists()).collect()
}

#[test]
fn every_namespace_is_fresh() {
    for kind in ["net", "mnt", "pid", "ipc", "uts", "cgroup"] {
        let link = format!("/proc/self/ns/{kind}");
        let outside = std::fs::read_link(&link).unwrap();
        let inside = Output::of(by_hand(&[], &format!("readlink {link}")));
        inside.succeeds().prints(kind).never_prints(outside.to_str().unwrap());
    }
}

#[test]
fn no_variable_gets_in() {
    let mut command = by_hand(&[], "cat /proc/[0-9]*/environ; env");
    command.env("CALLERS_VARIABLE", "dummy");
    Output::of(command).prints("PROBE_TARGETS=/targets.toml").never_prints("CALLERS_VARIABLE");
}

#[test]
fn only_what_is_shared_can_be_seen_and_only_what_is_writable_changed() {
    let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let [hidden, readable, writable] = folders.each_ref().map(|folder| folder.path().to_str().unwrap());
    let repository = env!("CARGO_MANIFEST_DIR");
    let script = format!(
        "for path in {hidden} {readable} {writable} {repository} /usr /sys /probe; do
            [[ -w $path ]] && echo writable || {{ [[ -e $path ]] && echo readable || echo absent; }}
        done | xargs; touch {writable}/made"
    );
    let seen = Output::of(by_hand(&["--ro", readable, "--rw", writable], &script));
    seen.succeeds().prints("absent readable writable readable readable readable readable");
    assert!(Path::new(writable).join("made").exists());
}

/// The forged orders are tried inside a lab, where a guard that let them pass could do no harm.
#[test]
fn a_body_refuses_to_run_where_it_is_not_sealed_off() {
    let forged =
        |part: &str| format!(r#"SANDPROBE_LAB_ORDERS={{\"part\":\"{part}\"}} {PROGRAM} echo ran; exit"#);
    let body = forged("Body");
    for (script, why) in [
        (format!("hostname elsewhere; {body}"), "another host name"),
        (body.clone(), "parent"),
        (format!("rm /etc/sandprobe-lab; unshare --pid --fork bash -c '{body}'"), "not the lab's root"),
        (format!("unshare --pid --fork bash -c '{body}'"), "is up"),
        (forged("Init"), "outside fresh namespaces"),
    ] {
        Output::of(by_hand(&["--ro", PROGRAM], &script)).exits(125).complains(why).never_prints("ran\n");
    }
}

#[test]
fn the_commands_exit_code_comes_out() {
    Output::of(by_hand(&[], "exit 7")).exits(7);
}

#[test]
fn a_lab_ends_at_its_deadline() {
    let mut command = by_hand(&[], "sleep 600");
    command.env(DEADLINE_VARIABLE, "1");
    Output::of(command).exits(125).complains("deadline");
}

#[test]
fn a_lab_cleans_up_when_its_caller_is_killed() {
    for signal in [Signal::KILL, Signal::INT] {
        let (lab, name) = busy_lab();
        lab.signal(signal);
        lab.wait();
        wait_for("the lab's traces to go", || traces(&name).is_empty());
    }
}

#[test]
fn a_lab_has_cleaned_up_by_the_time_it_returns() {
    let script = r"setsid sleep 600 & grep -om1 'sandprobe-lab\.[^/]*' /proc/self/mountinfo";
    let ended = Output::of(by_hand(&[], script));
    assert_eq!(traces(ended.succeeds().stdout.trim()), [""; 0]);
}

#[test]
fn a_paused_container_does_not_hold_the_lab_up() {
    let lab = lab!();
    lab.sh(&format!("{} sleep 3600; podman pause paused", lab.podman().flags("-d --name paused").line()));
}

#[test]
fn a_name_that_matches_no_test_is_no_pass() {
    let thread = std::thread::Builder::new().name("no::such_test".into());
    let panic = thread.spawn(|| sandprobe_lab::enter("/bin/busybox").is_some()).unwrap().join().unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("ran no test"));
}

#[test]
fn the_binary_under_test_runs() {
    let lab = lab!();
    lab.sh("exec -a true /probe --help");
}

#[test]
fn a_failure_inside_fails_the_test_outside() {
    let mut command =
        piped(std::env::current_exe().unwrap(), &["--exact", "seal::the_binary_under_test_runs"]);
    command.env(BINARY_VARIABLE, "/bin/false");
    Output::of(command).exits(101).prints("in the lab:").prints("expected exit 0");
}
