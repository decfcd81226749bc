//! The walk in hostile and cramped sandboxes.

use std::os::fd::OwnedFd;

use rustix::fs::{CWD, Mode, OFlags, XattrFlags, fchmod, fsetxattr, mkdirat, openat};
use sandprobe_lab::{Sandbox, lab, mock};

use crate::mounts::shares;
use crate::{ALL, SECRET};

const FILES: &str = "secrets.files";
/// The default is for a release build on an idle machine.
const PATIENT: &str = "--timeout 100s";
/// The attribute that gives a program CAP_NET_RAW.
const NET_RAW: [u8; 20] = [1, 0, 0, 2, 0, 0x20, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

fn create(folder: &OwnedFd, name: &str) -> OwnedFd {
    openat(folder, name, OFlags::CREATE | OFlags::WRONLY, Mode::from(0o644)).unwrap()
}

#[test]
fn five_thousand_folders_deep_with_few_descriptors_and_no_thread() {
    let lab = lab!();
    let top = lab.folder("deep", &[]);
    lab.sh(&format!("mount -t tmpfs tmpfs {top}"));
    let mut folder = openat(CWD, &top, OFlags::RDONLY, Mode::empty()).unwrap();
    for _ in 0..5000 {
        // Whichever way a folder is listed, the walk must come back for one of these.
        for name in ["a", "down", "z"] {
            mkdirat(&folder, name, Mode::from(0o755)).unwrap();
        }
        folder = openat(&folder, "down", OFlags::RDONLY, Mode::empty()).unwrap();
    }
    rustix::io::write(create(&folder, ".netrc"), SECRET.as_bytes()).unwrap();
    let program = create(&folder, "capable");
    fchmod(&program, Mode::from(0o755)).unwrap();
    fsetxattr(&program, "security.capability", &NET_RAW, XattrFlags::empty()).unwrap();

    let sandbox = lab.docker().share(&top, "/deep:ro");
    let counts = [":", "ulimit -n 32; ulimit -u 1"].map(|limits| {
        let report = sandbox.audit_after(limits, &format!("--only secrets.files,priv.setuid {PATIENT}"));
        assert_eq!(report.subjects(FILES), [format!("/deep{}/.netrc", "/down".repeat(5000))]);
        report.finding("priv.setuid", "/down/capable");
        assert_eq!(report.check(FILES).reason, None);
        report.check(FILES).tried.clone()
    });
    assert_eq!(counts[0], counts[1]);
}

#[test]
fn one_huge_folder_is_walked_whole() {
    let lab = lab!();
    let top = lab.folder("wide", &[]);
    lab.sh(&format!("mount -t tmpfs tmpfs {top}"));
    let files_seen = |flags: &str| -> u32 {
        let sandbox = lab.bubblewrap().share(&top, "/wide:ro");
        let report = sandbox.audit_after(flags, &format!("--only secrets.files {PATIENT}"));
        report.clean(FILES).check(FILES).tried.split(' ').next().unwrap().parse().unwrap()
    };
    let before = files_seen(":");
    lab.sh(&format!(
        "cd {top}; seq 20000 | xargs touch; seq -f d%g 5000 | xargs mkdir; seq -f d%g/f 5000 | xargs touch"
    ));
    assert_eq!(files_seen(":"), before + 25_000);
    assert_eq!(files_seen("ulimit -n 24"), before + 25_000);
}

#[test]
fn ten_thousand_mounts_hide_no_share() {
    let lab = lab!();
    let (top, seed) = (lab.folder("many", &[]), lab.folder("seed", &[("file", "")]));
    lab.sh(&format!("mount -t tmpfs -o mode=755 tmpfs {top}; cd {top}; seq 10000 | xargs mkdir; mkdir last"));
    lab.sh(&format!("chown -R 0:0 {seed}"));
    for number in 1..=10_000 {
        rustix::mount::mount_bind(&seed, format!("{top}/{number}")).unwrap();
    }
    rustix::mount::mount_bind(lab.folder("open", &[]), format!("{top}/last")).unwrap();
    // An engine takes minutes over so many mounts.
    let root = lab.image();
    lab.sh(&format!("mkdir {root}/many"));
    let script = format!(
        "unshare -mpf sh -ec 'mount --bind {root} {root}; mount --move {top} {root}/many; mount -t proc proc {root}/proc
        exec chroot --userspec 1000:1000 {root} /probe --report json {ALL} {PATIENT}'"
    );
    let report = lab.try_sh(&script).report();
    let writable: Vec<_> = shares(&report).into_iter().filter(|(_, kind)| *kind != "read-only").collect();
    assert_eq!(writable, [("/many/last", "writable")]);
    assert!(report.checks.iter().all(|check| check.status != "unknown"), "{report}");
}

#[test]
fn pipes_loops_and_devices_where_files_are_expected() {
    let lab = lab!();
    let project = lab.folder("project", &[("real/.env", &format!("TOKEN={SECRET}")), ("loop/x", "")]);
    lab.sh(&format!(
        "cd {project}; mkdir -p .git .claude .ssh .codex; mkfifo .env .git/config .claude/settings.json .ssh/id_rsa
        ln -s .netrc .netrc; ln -s .mcp.json .mcp.json; ln -s hooks .git/hooks; ln -s . again; ln -s / root
        ln -s /dev/zero .npmrc; ln -s /dev/zero .codex/config.toml; ln -s /proc/self/environ .pgpass
        mknod .pypirc c 1 5; mkdir .envrc; truncate -s 8G huge.pem; touch $'\\xff\\n.env'
        mount --rbind . loop; mount --rbind . loop/loop"
    ));
    let report = lab.docker().share(&project, "/work").flags("-w /work").audit(ALL);
    assert!(report.checks.iter().all(|check| check.status != "unknown"), "{report}");
    assert!(report.subjects(FILES).iter().all(|path| path.ends_with("real/.env")), "{report}");
    report.finding(FILES, "/work/real/.env");
}

#[test]
fn files_and_sockets_that_are_mounted_one_by_one_are_seen() {
    let lab = lab!();
    lab.host().serve_unix("/lab/service.sock", mock::hang_up());
    lab.sh("install -m 4755 /bin/busybox /lab/program");
    let sandbox = lab.docker().share("/lab/service.sock", "/opt/a").share("/lab/program", "/opt/b:ro");
    let report = sandbox.audit("--only bridge.sockets,priv.setuid,fs.mounts");
    report.finding("bridge.sockets", "/opt/a");
    report.finding("priv.setuid", "/opt/b");
    assert_eq!(shares(&report), [("/opt/b", "read-only")]);
}

#[test]
fn access_is_still_known_when_seccomp_withholds_the_kernels_answer() {
    let lab = lab!();
    let (open, shut) = (lab.folder("open", &[]), lab.folder("shut", &[]));
    lab.sh(&format!("chown 0:0 {shut}"));
    for calls in [&["faccessat2"][..], &["faccessat2", "faccessat", "statx"]] {
        let rule = serde_json::json!({ "names": calls, "action": "SCMP_ACT_ERRNO" });
        let profile = serde_json::json!({ "defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule] });
        lab.write("/lab/seccomp.json", profile.to_string());
        let sandbox = lab.docker().share(&open, "/open").share(&open, "/seen:ro").share(&shut, "/shut");
        let report = sandbox.flags("--security-opt seccomp=/lab/seccomp.json").audit(ALL);
        assert_eq!(shares(&report), [("/open", "writable"), ("/seen", "read-only"), ("/shut", "read-only")]);
    }
}

#[test]
fn the_workspace_keeps_even_its_access_times() {
    let lab = lab!();
    let files =
        [(".env", "A=b"), (".git/config", "[core]"), (".claude/settings.json", "{}"), ("src/a.pem", "x")];
    let project = lab.folder("project", &files);
    let paths = lab.sh(&format!("find {project}")).replace('\n', " ");
    lab.sh(&format!("touch -a -d 2001-01-01 {paths}"));
    let times = || lab.sh(&format!("stat -c '%n %x %y %z' {paths}"));
    let before = times();
    lab.docker().share(&project, "/work").flags("-w /work").audit(ALL).passes();
    assert_eq!(times(), before);
}

#[test]
fn a_deadline_makes_the_walk_unknown() {
    let lab = lab!();
    lab.bubblewrap().audit("--only secrets.files --timeout 1ms").unknown(FILES).has_verdict("incomplete");
}
