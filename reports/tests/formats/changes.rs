//! What counts as a change.

use sandprobe_core::{CheckReport, Finding, Report, Severity, Status, Verdict};
use sandprobe_reports::changes::{Changes, Sort, mark_known};
use sandprobe_reports::formats::{Format, Style};

use crate::sample::{allowed, check, failing, finding, full};

fn with(status: Status, findings: impl IntoIterator<Item = Finding>) -> Report {
    failing([check("net.host", status, findings)])
}

#[test]
fn each_sort_of_change_is_told_apart() {
    use Sort::*;
    use Status::{Fail, Pass, Skipped, Unknown, Warn};
    let at = |severity| finding("a", severity);
    let high = || with(Fail, [at(Severity::High)]);
    let by_udp = Finding { via: Some("udp".into()), ..at(Severity::High) };
    let failing_in_part =
        failing([CheckReport { status: Fail, ..check("net.host", Unknown, [at(Severity::High)]) }]);
    let cases: [(Report, Report, &[Sort], Verdict); 13] = [
        (with(Pass, []), high(), &[Opened], Verdict::Fail),
        (with(Pass, []), with(Warn, [at(Severity::Low)]), &[Opened], Verdict::Pass),
        (with(Pass, []), with(Pass, [allowed("a")]), &[Opened], Verdict::Pass),
        (high(), with(Pass, []), &[Closed], Verdict::Pass),
        (high(), with(Fail, [by_udp]), &[Opened, Closed], Verdict::Fail),
        (high(), with(Fail, [at(Severity::Critical)]), &[Worse], Verdict::Fail),
        (with(Pass, [allowed("a")]), high(), &[Worse], Verdict::Fail),
        (high(), with(Warn, [at(Severity::Low)]), &[Better], Verdict::Pass),
        (high(), with(Unknown, []), &[Unmeasured, Unmeasured], Verdict::Incomplete),
        (high(), failing_in_part, &[Unmeasured], Verdict::Incomplete),
        (high(), with(Skipped, []), &[Unmeasured, Unmeasured], Verdict::Pass),
        (with(Pass, []), failing([]), &[Unmeasured], Verdict::Incomplete),
        (with(Unknown, []), with(Pass, []), &[Measured], Verdict::Pass),
    ];
    for (place, (before, mut after, sorts, outcome)) in cases.into_iter().enumerate() {
        let changes = Changes::between(&before, &after);
        let seen: Vec<Sort> = changes.changes.iter().map(|change| change.sort).collect();
        assert_eq!((seen.as_slice(), changes.outcome()), (sorts, outcome), "case {place}");

        let is_new = matches!(sorts[0], Opened | Worse);
        mark_known(&mut after, &before);
        assert!(
            after.checks.iter().flat_map(|check| &check.findings).all(|found| found.in_baseline != is_new)
        );
    }
}

#[test]
fn wording_order_and_times_are_no_change() {
    let (before, mut after) = (full(), full());
    (after.started, after.duration_ms, after.sandbox.name) = (None, 1, "other".into());
    after.checks.reverse();
    for check in &mut after.checks {
        check.tried.push('!');
        check.reason.iter_mut().for_each(|reason| reason.push('!'));
        check.findings.reverse();
        check.findings.iter_mut().for_each(|found| found.evidence.push('!'));
    }
    assert!(Changes::between(&before, &after).is_empty());
}

#[test]
fn info_is_no_news_unless_it_fails_or_was_more() {
    let (nothing, info) = (with(Status::Pass, []), with(Status::Pass, [finding("a", Severity::Info)]));
    assert!(Changes::between(&nothing, &info).without_info().is_empty());
    assert!(
        !Changes::between(&with(Status::Warn, [finding("a", Severity::Low)]), &info)
            .without_info()
            .is_empty()
    );
    assert!(
        !Changes::between(&nothing, &Report { fail_on: Severity::Info, ..info }).without_info().is_empty()
    );
}

#[test]
fn table() {
    let before = failing([
        check(
            "net.host",
            Status::Fail,
            [
                finding("closes", Severity::High),
                finding("worsens", Severity::Low),
                finding("eases", Severity::High),
            ],
        ),
        check("net.dns", Status::Fail, [finding("hidden", Severity::High)]),
        check("fs.root", Status::Unknown, []),
    ]);
    let after = failing([
        check(
            "net.host",
            Status::Fail,
            [finding("opens", Severity::High), finding("worsens", Severity::High), allowed("eases")],
        ),
        check("net.dns", Status::Unknown, []),
        check("fs.root", Status::Pass, []),
    ]);
    insta::assert_snapshot!(Format::Table.changes(&Changes::between(&before, &after), &Style::default()));
}
