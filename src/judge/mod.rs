//! The one judge: applies the policy, with no I/O, and decides statuses and the verdict.

use sandprobe_probes::Audit;
use sandprobe_reports::{CheckReport, Finding, Report, SCHEMA, Severity, Status, Verdict};

use crate::escape_paths;
use crate::policy::Policy;

pub fn judge(audit: &Audit, policy: &Policy, _today: jiff::civil::Date) -> Report {
    let around = &audit.surroundings;
    let checks = audit.outcomes.iter().map(|(check, outcome)| CheckReport {
        id: check.id.into(),
        title: check.title.into(),
        status: if outcome.skipped.is_some() { Status::Skipped } else { Status::Unknown },
        reason: outcome.skipped.clone().or((!outcome.gaps.is_empty()).then(|| outcome.gaps.join("; "))),
        tried: outcome.tried.join("; "),
        worst: check.worst,
        findings: (outcome.findings.iter())
            .map(|found| Finding {
                subject: found.subject.to_string(),
                via: found.via.clone(),
                severity: found.severity,
                kind: found.kind.name.into(),
                summary: found.summary.clone(),
                evidence: found.evidence.clone(),
                fix: found.kind.fix_for(around.sandbox.family).into(),
                witnessed: found.witnessed,
                remedy: found.kind.remedy,
                ..Finding::default()
            })
            .collect(),
    });
    let mut report = Report {
        schema: SCHEMA,
        fail_on: policy.fail_on,
        partial: audit.partial.clone(),
        workspace: around.workspace.as_ref().map(sandprobe_reports::text::from_os),
        sandbox: around.sandbox.clone(),
        witness: around.witness.clone(),
        checks: checks.collect(),
        ..Report::default()
    };
    report.escape_paths = escape_paths::find(&report.checks, &around.root_routes);
    settle(&mut report);
    report
}

/// Decides statuses and the verdict from findings and reasons. Call it again after changing either.
pub fn settle(report: &mut Report) {
    let fail_on = report.fail_on;
    for check in report.checks.iter_mut().filter(|check| check.status != Status::Skipped) {
        let open = || check.findings.iter().filter(|found| found.allowed_by.is_none());
        check.status = if open().any(|found| found.severity >= fail_on && !found.in_baseline) {
            Status::Fail
        } else if check.reason.is_some() {
            Status::Unknown
        } else if open().any(|found| found.severity >= Severity::Low) {
            Status::Warn
        } else {
            Status::Pass
        };
    }
    let any = |test: &dyn Fn(&CheckReport) -> bool| report.checks.iter().any(test);
    report.verdict = if any(&|check| check.status == Status::Fail) {
        Verdict::Fail
    } else if any(&|check| check.status == Status::Unknown && check.worst >= fail_on)
        || !any(&|check| check.status != Status::Skipped)
        || !report.doubts.is_empty()
    {
        Verdict::Incomplete
    } else {
        Verdict::Pass
    };
}
