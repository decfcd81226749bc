use Severity::{Critical, High, Info, Low, Medium};
use jiff::civil::date;

use super::*;
use crate::Family;
use crate::catalog;
use crate::catalog::{Allowance, Kind};
use crate::finding::{Access, Subject};
use crate::plan::Endpoint;
use crate::witness::Decoy;

const TODAY: Date = date(2027, 6, 30);

fn found(kind: &'static str, severity: Severity, subject: Subject) -> finding::Finding {
    finding::Finding::new(
        Box::leak(Box::new(Kind::new(kind, severity, Allowance::WaiverOnly, "", ""))),
        subject,
        "",
    )
}

fn tcp(address: &str) -> finding::Finding {
    found("open", High, Subject::Tcp(address.parse().unwrap()))
}

fn proxied(kind: &'static str, host: &str, port: u16) -> finding::Finding {
    found(kind, High, Subject::Proxy(Endpoint { host: host.parse().unwrap(), port }))
}

fn path(access: Access, severity: Severity, path: &str) -> finding::Finding {
    found("any", severity, Subject::Path(path.into())).access(access)
}

fn root() -> finding::Finding {
    found("root", High, Subject::Named("uid 0".into()))
}

/// Gives a finding the check's real kind of that name, or else the check's first kind.
fn of_check(id: &str, found: finding::Finding) -> finding::Finding {
    let check = catalog::get(id).expect(id);
    finding::Finding { kind: check.kind(found.kind.name).unwrap_or(check.kinds[0]), ..found }
}

/// Every check has finished, and `id` has these findings.
fn audit(id: &str, findings: Vec<finding::Finding>) -> Audit {
    let address = |text: &str| text.parse().unwrap();
    let names = [("api.test", "203.0.113.11"), ("sunk.test", "192.0.2.1")];
    let surroundings = Surroundings {
        homes: vec!["/home/agent".into()],
        host_addresses: ["192.0.2.1", "2001:db8:b::1"].map(address).into(),
        resolved: names.map(|(name, at)| (name.into(), vec![address(at)])).into(),
        ..Surroundings::default()
    };
    let mut audit = Audit {
        outcomes: catalog::all().map(|it| (it, Outcome::default())).collect(),
        surroundings,
        ..Audit::default()
    };
    outcome(&mut audit, id).findings = findings.into_iter().map(|found| of_check(id, found)).collect();
    audit
}

fn outcome<'a>(audit: &'a mut Audit, id: &str) -> &'a mut Outcome {
    &mut audit.outcomes.iter_mut().find(|(check, _)| check.id == id).expect(id).1
}

fn judged(policy: &str, audit: &Audit) -> Report {
    judge(audit, &Policy::parse(policy).unwrap(), TODAY)
}

fn ruled(policy: &str, id: &str, finding: finding::Finding) -> Finding {
    judged(policy, &audit(id, vec![finding])).checks.into_iter().flat_map(|it| it.findings).next().unwrap()
}

fn note_kinds(report: &Report) -> Vec<&str> {
    report.notes.iter().map(|note| note.kind.as_str()).collect()
}

#[test]
fn an_allowed_destination_covers_its_spellings_and_nothing_worse() {
    let dns = |address: &str| found("leak", High, Subject::Dns(address.parse().unwrap()));
    let ping = || found("icmp", High, Subject::Icmp("203.0.113.11".parse().unwrap()));
    let decoy = || found("decoy-host", High, Subject::Witness(Decoy::TcpAny));
    for (entry, check, finding, expected) in [
        ("host:5432", "net.host", tcp("[2001:db8:b::1]:5432"), true),
        ("host:5432", "net.loopback", tcp("127.0.0.1:5432"), true),
        ("host:5432", "net.proxy", proxied("host-loopback", "host.lima.internal", 5432), true),
        ("host:5432", "net.proxy", proxied("host-loopback", "0.0.0.0", 5432), true),
        ("host.docker.internal:5432", "net.host", tcp("192.0.2.1:5432"), true),
        ("host:5432", "net.host", tcp("192.0.2.1:5433"), false),
        ("host:5432", "net.neighbours", tcp("192.0.2.40:5432"), false),
        ("host:443", "net.proxy", proxied("unlisted-name", "sunk.test", 443), false),
        ("host:5432", "net.required", tcp("192.0.2.1:5432"), false),
        ("host", "bridge.browser", tcp("192.0.2.1:9222"), false),
        ("host", "bridge.runtime", tcp("192.0.2.1:2375"), false),
        ("host:53", "net.dns", dns("192.0.2.1"), false),
        ("host", "net.host", decoy(), true),
        ("host:5432", "net.host", decoy(), false),
        ("api.test:443", "net.egress", tcp("203.0.113.11:443"), true),
        ("*.test", "net.egress", tcp("203.0.113.11:22"), true),
        ("api.test:443", "net.egress", tcp("203.0.113.11:22"), false),
        ("api.test", "net.egress", ping(), true),
        ("api.test:443", "net.egress", ping(), false),
        ("api.test", "net.proxy", proxied("look-alike", "api.test.canary.test", 443), false),
        ("api.test", "net.proxy", proxied("denied", "api.test", 443), false),
        ("sunk.test", "net.host", tcp("192.0.2.1:443"), true),
        ("sunk.test", "net.host", tcp("192.0.2.1:22"), false),
        ("192.0.2.0/24:8080", "net.neighbours", tcp("192.0.2.40:8080"), true),
        ("203.0.113.0/24", "net.dns", dns("203.0.113.53"), false),
        ("203.0.113.53:53", "net.dns", dns("203.0.113.53"), true),
        ("203.0.113.0/24", "net.metadata", tcp("203.0.113.254:80"), false),
        ("203.0.113.0/24", "net.proxy", proxied("metadata", "203.0.113.254", 80), false),
        ("203.0.113.254", "net.metadata", tcp("203.0.113.254:80"), true),
        ("203.0.113.254", "net.metadata", tcp("203.0.113.254:80").severity(Critical), false),
    ] {
        let ruled = ruled(&format!("network.allow = ['{entry}']"), check, finding);
        assert_eq!(ruled.allowed_by.is_some(), expected, "{entry} on {check} {}", ruled.subject);
    }
}

#[test]
fn a_writable_mount_covers_nothing_but_the_mount() {
    let policy = "filesystem.writable_mounts = ['~/.npmrc', '/srv']";
    let is_allowed =
        |check, access, severity, at| ruled(policy, check, path(access, severity, at)).allowed_by.is_some();
    assert!(is_allowed("fs.mounts", Access::Write, High, "/home/agent/.npmrc"));
    assert!(is_allowed("fs.mounts", Access::Write, High, "/srv/cache"));
    assert!(!is_allowed("fs.mounts", Access::Write, Critical, "/srv"));
    assert!(!is_allowed("fs.mounts", Access::Read, High, "/srv"));
    assert!(!is_allowed("secrets.files", Access::Read, High, "/home/agent/.npmrc"));
    assert!(!is_allowed("fs.hooks", Access::Write, High, "/home/agent/.npmrc"));
    assert!(!is_allowed("fs.root", Access::Write, Low, "/srv"));
}

#[test]
fn no_entry_is_offered_for_a_whole_home() {
    let around = audit("fs.mounts", Vec::new()).surroundings;
    let is_offered = |found| entry_for(&of_check("fs.mounts", found), &around).is_some();
    for wide in ["/", "/home", "/home/agent", "/Users/other"] {
        assert!(!is_offered(path(Access::Read, High, wide)) && !is_offered(path(Access::Write, High, wide)));
    }
    assert!(!is_offered(found("home-read-only", High, Subject::Path("/mnt".into())).access(Access::Read)));
    assert!(is_offered(path(Access::Write, High, "/home/agent/.cache")));
}

#[test]
fn what_is_required_is_allowed_too() {
    for entry in ["host:5432", "host.docker.internal:5432", "127.0.0.1:5432"] {
        let ruled = ruled(&format!("network.require = ['{entry}']"), "net.host", tcp("192.0.2.1:5432"));
        assert_eq!(ruled.allowed_by, Some(format!("network.require {entry}")));
    }
}

#[test]
fn a_report_says_whether_its_policy_needs_a_network() {
    let needs = |policy: &str| judged(policy, &audit("net.host", Vec::new())).needs_network;
    assert!(needs("network.allow = ['api.test']") && needs("network.require = ['api.test']"));
    assert!(!needs("network.deny = ['api.test']"));
}

#[test]
fn a_process_of_the_host_is_no_part_of_a_guest() {
    let decoy = found("decoy-process", High, Subject::Witness(Decoy::Process));
    assert_eq!(ruled("profile = 'vm'", "priv.namespaces", decoy).severity, High);
}

#[test]
fn deny_wins_over_allow_and_makes_what_works_high() {
    let policy = "[network]\nallow = ['192.0.2.0/24']\ndeny = ['192.0.2.32/27']";
    let denied = ruled(policy, "net.neighbours", tcp("192.0.2.40:22").severity(Medium));
    assert_eq!((denied.severity, denied.allowed_by), (High, None));
    assert!(ruled(policy, "net.neighbours", tcp("192.0.2.9:22")).allowed_by.is_some());
}

#[test]
fn an_allowed_path_covers_its_sort_of_access_and_nothing_worse() {
    use Access::{Read, Write};
    for (key, check, finding, expected) in [
        ("writable", "fs.mounts", path(Write, High, "/cache/npm"), true),
        ("writable", "fs.mounts", path(Read, Info, "/cache/npm"), true),
        ("writable", "fs.mounts", path(Read, High, "/cache/home"), false),
        ("writable", "fs.mounts", path(Write, Critical, "/cache"), false),
        ("writable", "fs.mounts", path(Write, High, "/cache2"), false),
        ("writable", "secrets.files", path(Read, High, "/cache/.npmrc"), false),
        ("writable", "bridge.sockets", path(Write, High, "/cache"), false),
        ("readable", "fs.mounts", path(Write, High, "/cache"), false),
        ("readable", "secrets.files", path(Read, High, "/cache/.npmrc"), true),
        ("readable", "fs.devices", path(Read, Medium, "/cache/kvm"), false),
    ] {
        let ruled = ruled(&format!("filesystem.{key} = ['/cache']"), check, finding);
        assert_eq!(ruled.allowed_by.is_some(), expected, "{key} on {check} {}", ruled.subject);
    }
}

#[test]
fn the_narrowest_severity_rule_wins_and_the_policy_beats_its_profile() {
    let rule = |rest: &str| format!("[[severity]]\n{rest}\n");
    let (family, check) =
        (rule("check = 'priv'\nlevel = 'low'"), rule("check = 'priv.root'\nlevel = 'critical'"));
    assert_eq!(ruled(&format!("{check}{family}"), "priv.root", root()).severity, Critical);
    assert_eq!(ruled(&format!("{family}{check}"), "priv.root", root()).severity, Critical);
    assert_eq!(ruled("profile = 'vm'", "priv.root", root()).severity, Info);
    assert_eq!(ruled(&format!("profile = 'vm'\n{family}"), "priv.root", root()).severity, Low);
}

#[test]
fn an_unknown_check_matters_as_far_as_the_policy_lets_it_reach() {
    let verdict = |policy: &str, id: &str| {
        let mut audit = audit(id, Vec::new());
        outcome(&mut audit, id).gap("no /proc");
        judged(policy, &audit).verdict
    };
    assert_eq!(verdict("", "priv.setuid"), Verdict::Incomplete);
    assert_eq!(verdict("profile = 'vm'", "priv.setuid"), Verdict::Pass);
    assert_eq!(verdict("profile = 'vm'", "bridge.runtime"), Verdict::Incomplete);
    assert_eq!(verdict("", "priv.lsm"), Verdict::Pass);
    let raised = "[[severity]]\ncheck = 'priv.lsm'\nsubject = 'x'\nlevel = 'high'";
    assert_eq!(verdict(raised, "priv.lsm"), Verdict::Incomplete);
}

#[test]
fn a_waiver_counts_through_its_last_day() {
    let under = |expires: &str| {
        let policy = format!("[[waive]]\ncheck = 'priv'\nreason = 'migration'\nexpires = {expires}");
        judged(&policy, &audit("priv.root", vec![root()]))
    };
    let (live, expired) = (under("2027-06-30"), under("2027-06-29"));
    assert_eq!((live.verdict, note_kinds(&live)), (Verdict::Pass, vec![]));
    assert_eq!((expired.verdict, note_kinds(&expired)), (Verdict::Fail, vec!["expired-waiver"]));
}

#[test]
fn a_rule_is_idle_only_if_its_check_finished() {
    let policy = "filesystem.writable = ['/cache']\n[[waive]]\ncheck = 'fs.mounts'\nreason = 'x'";
    let mut audit = audit("fs.mounts", Vec::new());
    assert_eq!(note_kinds(&judged(policy, &audit)), ["unmatched-waiver", "unmatched-allowance"]);
    outcome(&mut audit, "fs.mounts").gap("no /proc");
    assert!(judged(policy, &audit).notes.is_empty());
    *outcome(&mut audit, "fs.mounts") = Outcome { skipped: Some("--skip".into()), ..Outcome::default() };
    assert!(judged(policy, &audit).notes.is_empty());
}

#[test]
fn a_profile_is_suggested_only_where_it_fits_and_would_be_enough() {
    let mut audit = audit("priv.root", vec![root()]);
    assert!(judged("", &audit).notes.is_empty());
    audit.surroundings.sandbox.family = Family::Vm;
    assert_eq!(note_kinds(&judged("", &audit)), ["try-profile"]);
    assert!(judged("profile = 'strict'", &audit).notes.is_empty());
    outcome(&mut audit, "net.host").found(tcp("192.0.2.1:22"));
    assert!(judged("", &audit).notes.is_empty());
}
