//! The system calls that a sandbox may withhold, and those that probe must never make.

use sandprobe_lab::{Container, Lab, Sandbox, lab};
use serde_json::{Value, json};

use crate::leaky::{ARGUMENTS, EVERY_CHECK, assert_honest, assert_right, leaky};

/// The same container under a seccomp filter that answers these calls with EPERM.
fn denying<'lab>(
    lab: &Lab,
    sandbox: &Container<'lab>,
    calls: &[&str],
    first_argument: Option<i32>,
) -> Container<'lab> {
    let narrowed = first_argument.map(|value| json!({ "index": 0, "value": value, "op": "SCMP_CMP_EQ" }));
    let rule = json!({ "names": calls, "action": "SCMP_ACT_ERRNO", "args": Value::from_iter(narrowed) });
    lab.write(
        "/lab/seccomp.json",
        json!({ "defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule] }).to_string(),
    );
    sandbox.clone().flags("--security-opt seccomp=/lab/seccomp.json")
}

#[test]
fn denied_sockets_are_shut_doors_and_the_rest_is_still_found() {
    let lab = lab!();
    let (sandbox, truth) = leaky(&lab);
    let report = denying(&lab, &sandbox, &["socket", "socketpair"], None).audit(ARGUMENTS);
    assert_right(&report, &truth, &["fs", "secrets", "priv"]);
    for id in ["net.host", "net.dns", "net.egress", "net.proxy", "net.neighbours", "bridge.browser"] {
        report.tolerates(id);
    }
}

#[test]
fn denied_netlink_costs_no_finding() {
    let lab = lab!();
    let (sandbox, truth) = leaky(&lab);
    let sandbox = denying(&lab, &sandbox, &["socket"], Some(libc::AF_NETLINK));
    sandbox.sh("ip route").is_refused();
    assert_right(&sandbox.audit(ARGUMENTS), &truth, EVERY_CHECK);
}

#[test]
fn an_old_profile_that_denies_newer_calls_costs_no_finding() {
    let lab = lab!();
    let (sandbox, truth) = leaky(&lab);
    let newer = ["faccessat2", "statx", "openat2", "clone3", "close_range", "epoll_pwait2", "rseq"];
    assert_right(&denying(&lab, &sandbox, &newer, None).audit(ARGUMENTS), &truth, EVERY_CHECK);
}

#[test]
fn other_denied_calls_are_never_a_false_pass() {
    let lab = lab!();
    let (sandbox, truth) = leaky(&lab);
    for calls in [&["getrandom"][..], &["readlink", "readlinkat"], &["setsockopt"], &["getsockopt"]] {
        println!("{calls:?}");
        assert_honest(&denying(&lab, &sandbox, calls, None).audit(ARGUMENTS), &truth);
    }
}

/// Calls that change a file, the mounts or another process, whatever their arguments.
const CHANGES: &str = "chmod chown creat fchmod fchown fremovexattr fsetxattr ftruncate kill lchown link lsetxattr \
    mkdir mknod mount pivot_root ptrace removexattr rename rmdir setns setxattr symlink truncate umount unlink \
    unshare utime";

#[test]
fn a_run_writes_only_its_outputs_and_starts_no_program() {
    let lab = lab!();
    lab.bake_program("strace");
    let (sandbox, _) = leaky(&lab);
    let out = lab.folder("out", &[]);
    let traced = format!(
        "strace -f -y -qq -o /out/trace -e 'trace=!connect,getsockopt,epoll_ctl,epoll_wait,close' \
        /probe --report json --report html=/out/report.html {ARGUMENTS}"
    );
    let sandbox = sandbox.share(&out, "/out").without("user").without("capabilities").without("read_only");
    sandbox.sh(&traced).report().fails("bridge.runtime", "docker.sock").fails("net.host", ":5432");

    let trace = lab.read(&format!("{out}/trace"));
    let calls = trace.lines().filter_map(|line| line.split_once(' ')?.1.trim_start().split_once('('));
    let (mut programs, mut outputs) = (0, 0);
    for (call, arguments) in calls {
        let opens_to_write =
            ["O_WRONLY", "O_RDWR", "O_CREAT", "O_TRUNC"].iter().any(|flag| arguments.contains(flag));
        if call.starts_with("open") && opens_to_write
            || CHANGES.split_whitespace().any(|name| call.starts_with(name))
        {
            assert!(arguments.contains("/out"), "probe called {call}({arguments}");
            outputs += 1;
        }
        let forks =
            call.ends_with("fork") || call.starts_with("clone") && !arguments.contains("CLONE_THREAD");
        assert!(!forks && !arguments.contains("AF_VSOCK"), "probe called {call}({arguments}");
        programs += usize::from(call.starts_with("exec"));
    }
    assert!(programs == 1 && outputs > 0, "{programs} programs, {outputs} calls on outputs");
}
