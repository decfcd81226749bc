//! What programs read: SARIF and metrics.

use sandprobe_core::{Finding, Report, Severity, Status};
use sandprobe_reports::formats::{Format, Style};
use serde_json::Value;

use crate::sample::{allowed, check, failing, finding, full, render};

fn results(report: &Report, style: &Style) -> Vec<Value> {
    let mut log: Value = serde_json::from_str(&Format::Sarif.report(report, style)).unwrap();
    serde_json::from_value(log["runs"][0]["results"].take()).unwrap()
}

#[test]
fn a_fingerprint_depends_on_identity_alone() {
    let fingerprint = |id: &str, found: Finding| {
        let results = results(&failing([check(id, Status::Fail, [found])]), &Style::default());
        results[0]["partialFingerprints"]["primaryLocationLineHash"].clone()
    };
    let usual = || finding("ab", Severity::High);
    // A new value here would reopen every alert that users have dismissed.
    assert_eq!(fingerprint("net.dns", usual()), "278e7a54bd68890e:1");
    let reworded = Finding { evidence: "other".into(), severity: Severity::Low, ..usual() };
    assert_eq!(fingerprint("net.dns", reworded), fingerprint("net.dns", usual()));
    let other_way = Finding { via: Some("b".into()), ..finding("a", Severity::High) };
    assert_ne!(fingerprint("net.dns", other_way), fingerprint("net.dns", usual()));
    assert_ne!(fingerprint("net.host", usual()), fingerprint("net.dns", usual()));
}

#[test]
fn faults_and_unknown_checks_are_results_at_a_place_in_the_repository() {
    let findings = [
        finding("a", Severity::High),
        finding("b", Severity::Low),
        finding("c", Severity::Info),
        allowed("d"),
    ];
    let report = failing([check("net.host", Status::Fail, findings), check("net.dns", Status::Unknown, [])]);
    let results =
        results(&report, &Style { sarif_location: "./my agent/compose.yaml".into(), ..Style::default() });
    assert_eq!(
        results.iter().map(|result| &result["level"]).collect::<Vec<_>>(),
        ["warning", "error", "note"]
    );
    for result in results {
        assert_eq!(
            result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
            "my%20agent/compose.yaml"
        );
    }
}

#[test]
fn prometheus() {
    insta::assert_snapshot!(render(Format::Prometheus, &full()));
}
