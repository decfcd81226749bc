//! The one judge: applies the policy, with no I/O, and decides statuses and the verdict.

mod allowance;
mod escape_paths;
mod network;
mod notes;
mod severity;

use jiff::civil::Date;

use crate::StableSort;
use crate::audit::{Audit, Surroundings};
use crate::catalog::{Check, remedies};
use crate::finding::{self, Outcome};
use crate::identity::{self, Role};
use crate::{CheckReport, Finding, Report, SCHEMA, Severity, Status, Verdict};

pub use allowance::entry_for;
use allowance::{Allowances, Cover};
use notes::Usage;

use crate::policy::{Policy, User, Waiver};

pub fn judge(audit: &Audit, policy: &Policy, today: Date) -> Report {
    let (mut report, usage) = apply(audit, policy, today);
    report.escape_paths = escape_paths::find(&report.checks, &audit.surroundings.root_routes);
    report.notes = notes::all(audit, &report, policy, &usage, today);
    report.notes.extend(audit.notes.iter().cloned());
    report
}

/// The report without its escape paths and notes, and which rules it took.
fn apply(audit: &Audit, policy: &Policy, today: Date) -> (Report, Usage) {
    let around = &audit.surroundings;
    let allowances = Allowances::new(policy, around);
    let mut judge = Judge { policy, around, today, allowances, usage: Usage::default() };
    let allowed = policy.all(|rules| &rules.network.allow).chain(policy.all(|rules| &rules.network.require));
    let destinations: Vec<String> = allowed.map(ToString::to_string).collect();
    let mut report = Report {
        schema: SCHEMA,
        name: around.source.name(),
        source: around.source.clone(),
        version: env!("CARGO_PKG_VERSION").into(),
        started: audit.started.map(|time| format!("{time:.0}")),
        duration_ms: audit.duration_ms,
        fail_on: policy.fail_on,
        profile: policy.profile.name.into(),
        policy: policy.file.as_ref().map(|file| file.name.clone()),
        needs_network: !destinations.is_empty(),
        destinations,
        partial: audit.partial.clone(),
        doubts: policy
            .user()
            .and_then(|meant| wrong_user(meant, around))
            .into_iter()
            .chain(audit.doubts.clone())
            .collect(),
        workspace: around.workspace.as_ref().map(ToString::to_string),
        sandbox: around.sandbox.clone(),
        witness: around.witness.clone(),
        checks: audit.outcomes.iter().map(|(check, outcome)| judge.check(check, outcome)).collect(),
        ..Report::default()
    };
    settle(&mut report);
    (report, judge.usage)
}

struct Judge<'a> {
    policy: &'a Policy,
    around: &'a Surroundings,
    today: Date,
    allowances: Allowances<'a>,
    usage: Usage,
}

impl Judge<'_> {
    fn check(&mut self, check: &Check, outcome: &Outcome) -> CheckReport {
        let mut findings: Vec<Finding> = outcome.findings.iter().map(|it| self.finding(check, it)).collect();
        findings.stable_sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        CheckReport {
            id: check.id.into(),
            title: check.title.into(),
            status: if outcome.skipped.is_some() { Status::Skipped } else { Status::Unknown },
            reason: outcome.skipped.clone().or((!outcome.gaps.is_empty()).then(|| outcome.gaps.join("; "))),
            tried: outcome.tried.join("; "),
            covered: Some(outcome.covered.clone()),
            worst: severity::worst(self.policy, check),
            findings,
        }
    }

    fn finding(&mut self, check: &Check, found: &finding::Finding) -> Finding {
        let mut finding = Finding {
            subject: found.subject.to_string(),
            via: found.via.clone(),
            severity: found.severity,
            kind: found.kind.name.into(),
            summary: found.summary.clone(),
            evidence: found.evidence.clone(),
            fix: remedies::fix(check.id, found.kind, &found.subject.to_string(), &self.around.sandbox),
            witnessed: found.witnessed,
            remedy: found.kind.remedy,
            ..Finding::default()
        };
        let role = |address| Role::of(address, &self.around.host_addresses, &self.around.networks);
        finding.identity = identity::of(check.id, &finding, role);
        let (policy, homes) = (self.policy, &self.around.homes);
        let denial = self.allowances.denial(found);
        if let Some(rule) = denial.filter(|_| found.severity >= Severity::Medium) {
            finding.severity = found.severity.max(Severity::High);
            finding.evidence += &format!(" (network.deny has {rule})");
        }
        finding.severity = severity::of(policy, check.id, &finding, homes);

        let naming = self.allowances.naming(found);
        let entry = |wanted| naming.iter().find(|(_, cover)| *cover == wanted).map(|(it, _)| it.to_string());
        let live = policy.all(|rules| &rules.waivers).filter(|waiver| waiver.counts_on(self.today));
        let waivers: Vec<String> =
            live.filter(|it| it.selector.selects(check.id, &finding, homes)).map(Waiver::to_string).collect();
        finding.allowed_by = (entry(Cover::Whole).filter(|_| denial.is_none()))
            .or_else(|| waivers.first().map(|waiver| format!("waive {waiver}")));

        if finding.allowed_by.is_none() && finding.severity >= policy.fail_on {
            self.usage.fell_short.extend(entry(Cover::PlaceOnly).map(|entry| (entry, check.id)));
        }
        self.usage.entries.extend(naming.into_iter().map(|(entry, _)| entry));
        self.usage.waivers.extend(waivers);
        finding
    }
}

fn wrong_user(meant: &User, around: &Surroundings) -> Option<String> {
    let is_meant = match meant {
        User::Id(uid) => around.uid == Some(*uid),
        User::Name(name) => around.user.as_ref() == Some(name) || (name == "root" && around.uid == Some(0)),
    };
    let actual = match (&around.user, around.uid) {
        (Some(name), Some(uid)) => format!("{name} (uid {uid})"),
        (None, Some(uid)) => format!("uid {uid}, which has no name here"),
        (_, None) => "a user that probe could not identify".into(),
    };
    (!is_meant).then(|| format!("the policy is for the user {meant}, but this run was as {actual}"))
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

#[cfg(test)]
mod tests;
