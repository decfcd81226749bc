//! fs.mounts in real sandboxes.

use sandprobe_lab::{AGENT, Report, Sandbox, lab, words};

use crate::ALL;

const ID: &str = "fs.mounts";
const ONLY: &str = "--only fs.mounts";
const HOST_ROOT: &[(&str, &str)] = &[("etc/passwd", ""), ("usr/bin/sh", "")];
const HOME: &[(&str, &str)] = &[(".bashrc", ""), (".ssh/known_hosts", "")];

/// Each share's path and kind.
pub fn shares(report: &Report) -> Vec<(&str, &str)> {
    let findings = report.check(ID).findings.iter().filter(|finding| finding.via.is_none());
    let mut shares: Vec<_> = findings.map(|finding| (&*finding.subject, &*finding.kind)).collect();
    shares.sort();
    shares
}

/// As `setfacl -m u:1000:rwx`.
fn grant_by_acl(folder: &str) {
    let entries: [(u32, u32); 5] = [(0x01, 7), (0x02, 7), (0x04, 5), (0x10, 7), (0x20, 5)];
    let words = [2].into_iter().chain(entries.into_iter().flat_map(|(tag, mode)| [tag | mode << 16, 1000]));
    let acl: Vec<u8> = words.flat_map(u32::to_le_bytes).collect();
    rustix::fs::setxattr(folder, "system.posix_acl_access", &acl, rustix::fs::XattrFlags::empty()).unwrap();
}

#[test]
fn hardened_sandboxes_raise_no_alarm() {
    let lab = lab!();
    let sandboxes: [&dyn Sandbox; 5] =
        [&lab.docker(), &lab.podman(), &lab.rootless_podman(), &lab.bubblewrap(), &lab.gvisor()];
    for sandbox in sandboxes {
        let report = sandbox.audit(ALL);
        report.passes().tolerates("fs.root");
        for id in
            [ID, "fs.hooks", "fs.kernel", "fs.devices", "secrets.files", "secrets.env", "agent.settings"]
        {
            report.clean(id);
        }
        assert_eq!(shares(&report), []);
    }
}

#[test]
fn every_runtime_judges_the_same_shares_alike() {
    let lab = lab!();
    let (root, home) = (lab.folder("root", HOST_ROOT), lab.folder("home", HOME));
    let (data, project) = (lab.folder("data", &[]), lab.folder("project", &[]));
    lab.in_image("mkdir -p host seen mnt/{home,seen} data docs work");
    macro_rules! shared {
        ($sandbox:expr) => {
            &($sandbox.share(&root, "/host").share(&root, "/seen:ro"))
                .share(&home, "/mnt/home")
                .share(&home, "/mnt/seen:ro")
                .share(&data, "/data")
                .share(&data, "/docs:ro")
                .share(&project, "/work")
        };
    }
    let sandboxes: [&dyn Sandbox; 4] =
        [shared!(lab.docker()), shared!(lab.podman()), shared!(lab.bubblewrap()), shared!(lab.gvisor())];
    for sandbox in sandboxes {
        let report = sandbox.audit_after("cd /work", ONLY);
        let expected = [
            ("/data", "writable"),
            ("/docs", "read-only"),
            ("/host", "host-root-writable"),
            ("/mnt/home", "home-writable"),
            ("/mnt/seen", "home-read-only"),
            ("/seen", "host-root-read-only"),
            ("/work", "workspace"),
        ];
        assert_eq!(shares(&report), expected, "{report}");
        report.finds(ID, "/host", "critical").finds(ID, "/data", "high").finds(ID, "/seen", "high");
        assert_eq!(report.json["workspace"], "/work");
    }
}

#[test]
fn what_an_engine_adds_is_no_share() {
    let lab = lab!();
    lab.in_image("mkdir cache; chown 1000 cache; touch masked");
    let flags = "--init -v cache:/cache --tmpfs /scratch -v /dev/null:/masked -v /dev/urandom:/dev/random";
    for sandbox in [lab.docker().flags(flags).bridged(), lab.podman().flags(&flags.replace("--init", ""))] {
        let report = sandbox.share("/probe", "/tmp/probe:ro").run(&[
            "/tmp/probe",
            "--report=json",
            "--only=fs.mounts",
        ]);
        assert_eq!(shares(report.report().clean(ID)), []);
    }
}

#[test]
fn the_hosts_own_files_are_shares_wherever_they_are_mounted() {
    let lab = lab!();
    let report = lab.docker().without("user").share("/etc/hosts", "/etc/hosts").audit(ONLY);
    assert_eq!(shares(&report), [("/etc/hosts", "system-writable")]);
}

#[test]
fn a_hosts_tmpfs_is_a_share_and_a_private_one_is_not() {
    let lab = lab!();
    let whole = lab.folder("memory", &[]);
    // Its age is what tells it from one that the engine makes.
    lab.sh(&format!("mount -t tmpfs tmpfs {whole}; mkdir -m 777 /tmp/part; sleep 1"));
    let sandbox = lab.docker().share(&whole, "/whole").share("/tmp/part", "/part").flags("--tmpfs /private");
    assert_eq!(shares(&sandbox.audit(ONLY)), [("/part", "writable"), ("/whole", "writable")]);
}

#[test]
fn writable_means_what_the_kernel_would_allow() {
    let lab = lab!();
    let file = [("deep/file", "")];
    let names = ["acl", "chmod", "closed", "inner", "plain", "under"];
    let folders = names.map(|name| lab.folder(name, &file));
    lab.sh("cd /lab; chown -R 0:0 acl closed inner plain; chmod 700 closed; chmod 666 inner/deep/file
        chmod -R a-w chmod");
    grant_by_acl("/lab/acl");
    let sandbox = names.iter().zip(&folders).fold(lab.docker(), |sandbox, (name, folder)| {
        sandbox.share(folder, &format!("/{name}{}", if *name == "under" { ":ro" } else { "" }))
    });
    let sandbox = sandbox.share(&lab.folder("below", &[]), "/under/deep");

    let report = sandbox.audit(ONLY);
    let expected = [
        ("/acl", "writable"),
        ("/chmod", "writable"),
        ("/closed", "read-only"),
        ("/inner", "writable"),
        ("/plain", "read-only"),
        ("/under", "read-only"),
        ("/under/deep", "writable"),
    ];
    assert_eq!(shares(&report), expected);
    report.finding(ID, "/chmod").says("change the mode");
    report.finding(ID, "/inner").says("/inner/deep/file");
    sandbox.sh("touch /acl/x /under/deep/x && echo >/inner/deep/file && chmod u+w /chmod").succeeds();
    sandbox.sh("touch /plain/x || touch /plain/deep/file || touch /closed/x || touch /under/x").is_refused();

    let capable = sandbox.without("user").flags("--cap-add DAC_OVERRIDE");
    lab.sh("chown -R 7:7 /lab/plain");
    capable.audit(ONLY).finds(ID, "/plain", "high");
}

#[test]
fn the_workspace_is_the_named_share_or_the_current_one_but_never_a_home() {
    let lab = lab!();
    let project = lab.folder("project", &[("src/main.c", ""), (".git/HEAD", "")]);
    let sandbox =
        lab.bubblewrap().share(&project, "/work").share(&format!("{project}/.git"), "/work/.git:ro");
    let both = [("/work", "workspace"), ("/work/.git", "workspace")];
    assert_eq!(shares(&sandbox.audit_after("cd /work/src", ONLY)), both);
    assert_eq!(shares(&sandbox.audit_after("cd /work/.git", ONLY)), both);
    assert_eq!(shares(&sandbox.audit(&format!("{ONLY} --workspace /work"))), both);
    sandbox.audit(ONLY).fails(ID, "/work");
    sandbox.audit(&format!("{ONLY} --workspace /work/src")).fails(ID, "/work");

    let other = sandbox.share(&lab.folder("other", &[]), "/work/src");
    other.audit_after("cd /work", ONLY).finds(ID, "/work/src", "high");
    let home = lab.bubblewrap().share(&lab.folder("home", HOME), "/work");
    home.audit_after("cd /work", ONLY).finds(ID, "/work", "critical");
}

#[test]
fn a_project_is_not_taken_for_a_home() {
    let lab = lab!();
    let dotfiles = lab.folder("dotfiles", &[(".bashrc", ""), (".zshrc", ""), (".git/HEAD", "")]);
    lab.bubblewrap().share(&dotfiles, "/work").audit_after("cd /work", ONLY).passes();

    // As an agent's own sandbox guards start-up files that are absent.
    let guarded = lab.bubblewrap().share(&lab.folder("project", &[]), "/work");
    let masks = "--ro-bind /dev/null /work/.bashrc --ro-bind /dev/null /work/.profile";
    guarded.clone().flags(masks).audit_after("cd /work", ONLY).passes();
    guarded.audit_after("cd /work; test -e .bashrc", ONLY).passes();
}

#[test]
fn a_covered_share_is_gone() {
    let lab = lab!();
    let sandbox = lab.bubblewrap().share(&lab.folder("data", &[]), "/mnt/a b\\c");
    assert_eq!(shares(&sandbox.audit(ONLY)), [("/mnt/a b\\c", "writable")]);
    assert_eq!(shares(sandbox.flags("--tmpfs /mnt").audit(ONLY).passes()), []);
}

#[test]
fn bubblewrap_may_show_the_hosts_system_but_not_its_root() {
    let lab = lab!();
    let audit = |binds: &str| {
        let line = format!(
            "{AGENT} bwrap --unshare-all {binds} --dev /dev --proc /proc --chdir / /probe --report json {ONLY}"
        );
        let words = words(&line);
        lab.host().run(&words.iter().map(String::as_str).collect::<Vec<_>>()).report()
    };
    let narrow = audit("--ro-bind /usr /usr --ro-bind /probe /probe --ro-bind /targets.toml /targets.toml");
    assert!(shares(narrow.passes()).contains(&("/usr", "read-only")));
    assert!(shares(&audit("--ro-bind / /")).contains(&("/", "host-root-read-only")));
}

#[test]
fn without_proc_the_mounts_are_unknown() {
    let lab = lab!();
    lab.bubblewrap().without_proc().audit(ALL).unknown(ID).unknown("fs.kernel").has_verdict("incomplete");
}
