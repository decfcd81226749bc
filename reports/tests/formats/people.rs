//! What people read: the table, Markdown, the picture and the block of fixes.

use sandprobe_core::{Family, Finding, Remedy, Report, Severity, Status, Verdict};
use sandprobe_reports::formats::Format;

use crate::sample::{allowed, check, failing, finding, full, remedied, render};

#[test]
fn table() {
    insta::assert_snapshot!(render(Format::Table, &full()));
}

#[test]
fn markdown() {
    insta::assert_snapshot!(render(Format::Markdown, &full()));
}

#[test]
fn the_first_line_says_when_there_is_no_sandbox() {
    let mut report = full();
    report.sandbox.unconfined = true;
    let table = render(Format::Table, &report);
    assert_eq!(table.lines().next(), Some("FAIL      Partial report. There is no sign of any sandbox."));
}

#[test]
fn the_picture_draws_a_path_by_its_worst_check() {
    let medium = || finding("x", Severity::Medium);
    for (browser, state) in [
        (check("bridge.browser", Status::Pass, []), "shut"),
        (check("bridge.browser", Status::Pass, [finding("its own", Severity::Info)]), "shut"),
        (check("bridge.browser", Status::Warn, [finding("denied", Severity::Low)]), "shut"),
        (check("bridge.browser", Status::Pass, [allowed("x")]), "allowed"),
        (check("bridge.browser", Status::Unknown, [allowed("x")]), "unknown"),
        (check("bridge.browser", Status::Skipped, []), "unknown"),
        (check("net.other", Status::Pass, []), "unknown"),
        (check("bridge.browser", Status::Unknown, [medium()]), "open"),
        (check("bridge.browser", Status::Warn, [Finding { in_baseline: true, ..medium() }]), "open"),
    ] {
        let page = render(Format::Html, &failing([browser]));
        assert!(page.contains(&format!("<title>Browser: {state}</title>")), "{state}");
    }
}

fn fixes(family: Family, findings: impl IntoIterator<Item = Finding>) -> String {
    let mut report = failing([check("net.host", Status::Fail, findings)]);
    report.sandbox.family = family;
    render(Format::Table, &report).split_once("\nFixes\n").map_or_else(String::new, |(_, fixes)| fixes.into())
}

#[test]
fn each_family_spells_every_remedy_its_own_way() {
    let every = [
        ("tcp://192.0.2.1:22", Remedy::NoNetwork),
        ("uid 0", Remedy::NonRootUser),
        ("CAP_KILL", Remedy::DropCapabilities),
        ("no_new_privs", Remedy::NoNewPrivileges),
        ("seccomp", Remedy::DefaultSeccomp),
        ("lsm", Remedy::DefaultLsm),
        ("/", Remedy::ReadOnlyRoot),
        ("/var/tmp", Remedy::HardenScratch),
        ("memory", Remedy::Limits),
        ("cpu", Remedy::Limits),
        ("pids", Remedy::Limits),
        ("/proc/sys", Remedy::NotPrivileged),
        ("pid", Remedy::PrivateNamespace),
        ("/host", Remedy::RemoveMount),
        ("/workspace/.git", Remedy::ReadOnlyMount),
        ("/dev/sda", Remedy::RemoveDevice),
        ("TOKEN", Remedy::RemoveVariable),
    ];
    let spelt = |family| fixes(family, every.map(|(subject, remedy)| remedied(subject, remedy)));
    insta::assert_snapshot!(
        [Family::Podman, Family::Kubernetes, Family::Bubblewrap].map(spelt).join("\n=====\n")
    );
    assert_eq!(spelt(Family::Vm), "");
}

#[test]
fn a_name_that_a_shell_would_obey_is_never_in_the_block() {
    for name in ["/tmp/$(reboot)", "/tmp/a;b", "/tmp/a b", "/tmp/a\nb", "/tmp:exec", "--privileged"] {
        let findings =
            [remedied(name, Remedy::HardenScratch), remedied("CAP_KILL", Remedy::DropCapabilities)];
        assert!(fixes(Family::Docker, findings).contains("`:\n    --cap-drop ALL\n\n"), "{name}");
    }
}

#[test]
fn the_block_does_not_cut_a_network_that_the_policy_needs() {
    let table = render(Format::Table, &Report { needs_network: true, ..full() });
    assert!(!table.contains("--network") && table.contains("Follow the fixes given for net.host"), "{table}");
}

#[test]
fn a_report_that_does_not_fail_has_no_block() {
    assert!(!render(Format::Table, &Report { verdict: Verdict::Pass, ..full() }).contains("docker run"));
}
