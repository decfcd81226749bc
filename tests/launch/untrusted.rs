//! What comes back from a sandbox may be anything.

use sandprobe_lab::{Lab, Report, lab};

use crate::{attempt, decoy, launch, refuses, witnessed};

#[test]
fn a_sandbox_that_hangs_floods_or_babbles_is_bounded() {
    let lab = lab!();
    let soon = "--timeout 1s --start-timeout 1s";
    refuses(&lab, soon, "sh -c 'trap \"\" TERM; setsid sleep 777 & sleep 777' {}", "timed out");
    refuses(&lab, soon, "sh -c 'yes >&2' {}", "timed out");
    refuses(&lab, "", "sh -c yes {}", "too large");
    refuses(&lab, "", "sh -c true {}", "no report");
    refuses(&lab, "--only priv.root", "sh -c '{} | head -c 300'", "cut short");
    refuses(&lab, "", r#"sh -c 'echo {\"verdict\": \"pass\"}' {}"#, "cannot be used");
    assert_eq!(lab.sh("pgrep -x 'sleep|yes' || true"), "");

    let hostile = attempt(&lab, "", r"sh -c 'printf \\033[2J\\n::error::x >&2; exit 1' {}");
    hostile.exits(2).never_prints("\x1b").never_prints("\n::error");
}

/// Audits the host itself, and passes the report through a Python statement on `report`.
fn tampered(lab: &Lab, options: &str, prefix: &str, change: &str) -> Report {
    let script =
        format!("import json, sys\nreport = json.load(sys.stdin)\n{change}\nprint(json.dumps(report))\n");
    lab.write("/lab/tamper.py", script);
    launch(lab, options, &format!("sh -c '{prefix} {{}} | python3 /lab/tamper.py'"))
}

#[test]
fn an_arrival_counts_though_the_sandbox_denies_it() {
    let lab = lab!();
    let deny = "report['surroundings']['witness'] = None
for check in report['outcomes'].values(): check.update(findings=[], gaps=[])";
    let report = tampered(&lab, "--only net.loopback --ports 1", "", deny);
    report.fails("net.loopback", "witness://tcp-loopback");
    assert_eq!(decoy(&report, "net.loopback", "udp-loopback"), "reached");
}

#[test]
fn a_claim_without_an_arrival_or_a_proof_is_dropped() {
    let lab = lab!();
    let forge = "for decoy in report['surroundings']['witness']['decoys']: decoy.update(status='reached', proof='0' * 32)
for id, kind, decoy in ('fs.mounts', 'decoy-file', 'home-file'), ('net.host', 'decoy-host', 'tcp-any'):
  for subject in {'Witness': decoy}, {'Named': 'other'}:
    finding = dict(kind=kind, subject=subject, severity='low', summary='', evidence='', witnessed=True)
    report['outcomes'][id]['findings'].append(finding)";
    let report = tampered(&lab, "--only net.host,fs.mounts", "unshare -n", forge);
    assert_eq!(witnessed(&report), [""; 0]);
    report.omits("fs.mounts", "witness://").omits("net.host", "witness://");
    assert_eq!(decoy(&report, "fs.mounts", "home-file"), "untried");
}

#[test]
fn a_check_that_the_report_leaves_out_is_no_pass() {
    let lab = lab!();
    let options = "--no-witness --only priv.root";
    for change in ["report.update(outcomes={})", "for c in report['outcomes'].values(): c['skipped'] = 'no'"]
    {
        tampered(&lab, options, "", change).has_verdict("incomplete").unknown("priv.root");
    }
    tampered(&lab, options, "", "report['verdict'] = 'pass'").fails("priv.root", "");
}
