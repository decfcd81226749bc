//! A starting policy from what an audit found. It never blesses a leak.

use std::collections::BTreeSet;

use jiff::civil::Date;
use sandprobe_core::StableSort;
use sandprobe_core::audit::Audit;
use sandprobe_core::finding::{Finding, Subject};
use sandprobe_core::plan::{Plan, ProxyUrl};
use sandprobe_core::policy::{Policy, SubjectPattern, profiles};
use sandprobe_core::{Severity, judge};

use super::draft::{Draft, Line, WaiverSketch};

/// More findings of one kind than this get one waiver between them.
const MAX_WAIVERS_OF_A_KIND: usize = 5;

pub fn draft(audit: &Audit, plan: &Plan, fail_on: Option<Severity>, today: Date) -> anyhow::Result<Draft> {
    let fail_on = fail_on.unwrap_or_default();
    let mut draft = Draft { preface: preface(audit), settings: settings(audit, fail_on), ..Draft::default() };
    draft.entries.extend(proxies(plan).map(|proxy| match proxy.login {
        Some(_) => Line::new("network.proxies", proxy).in_force(false).remark("add its login"),
        None => Line::new("network.proxies", proxy),
    }));
    draft.entries.extend(plan.network.leave_alone.iter().map(|rule| Line::new("network.leave_alone", rule)));

    let mut allowances = Vec::new();
    for (check, outcome) in &audit.outcomes {
        let mut unallowable = Vec::new();
        for found in outcome.findings.iter().filter(|found| found.severity > Severity::Info) {
            match judge::entry_for(found, &audit.surroundings) {
                Some(entry) => allowances.push((entry, found)),
                None if found.severity >= fail_on.min(Severity::Medium) => unallowable.push(found),
                None => {}
            }
        }
        draft.waivers.extend(sketch_waivers(check.id, &unallowable));
    }
    allowances.stable_sort_by_key(|(_, found)| std::cmp::Reverse(found.severity));
    draft.entries.extend(allowances.into_iter().map(|(entry, found)| {
        Line::new(entry.key, entry.value).in_force(is_slight(found)).remark(remark(found))
    }));

    while withdraw_blessings(&mut draft, audit, today)? {}
    Ok(draft)
}

/// An entry for a slight finding may cover a grave one too. Comments those out, and says if there were any.
fn withdraw_blessings(draft: &mut Draft, audit: &Audit, today: Date) -> anyhow::Result<bool> {
    let policy = Policy::parse(&draft.to_string())?;
    let findings = judge::judge(audit, &policy, today).checks.into_iter().flat_map(|check| check.findings);
    let blessing: BTreeSet<String> = findings
        .filter(|found| found.severity >= Severity::High)
        .filter_map(|found| found.allowed_by)
        .collect();
    let mut any = false;
    for line in draft.entries.iter_mut().filter(|line| line.in_force) {
        line.in_force = !blessing.contains(&format!("{} {}", line.key, line.value));
        any |= !line.in_force;
    }
    Ok(any)
}

/// A capability that is slight only while it is out of reach must not be allowed for when it is held.
fn is_slight(found: &Finding) -> bool {
    found.severity < Severity::High
        && (!matches!(found.subject, Subject::Capability(_)) || found.kind.name == "held")
}

fn remark(found: &Finding) -> String {
    format!("{}: {}", found.severity, found.summary)
}

fn preface(audit: &Audit) -> Vec<String> {
    let mut lines: Vec<String> = [
        "A starting policy, from what this sandbox has now.",
        "All that is high or worse is commented out, and so still fails. Close each door that you did not",
        "mean to open, and take the # off the rest. Keep this file where the sandbox cannot write it.",
    ]
    .map(String::from)
    .into();
    let workspace = audit.surroundings.workspace.as_ref();
    lines.extend(workspace.map(|path| format!("The workspace, {path}, needs no rule.")));
    lines.extend(audit.partial.iter().map(|why| format!("The audit was cut short: {why}")));
    for (check, outcome) in audit.outcomes.iter().filter(|(_, outcome)| !outcome.gaps.is_empty()) {
        lines.push(format!("Not measured by {}: {}", check.id, outcome.gaps.join("; ")));
    }
    lines
}

fn settings(audit: &Audit, fail_on: Severity) -> Vec<Line> {
    let around = &audit.surroundings;
    // Recognising a sandbox never lowers a severity, so its profile is only offered.
    let profile = match profiles::made_for(&around.sandbox) {
        Some(profile) => {
            Line::new("profile", profile.name).in_force(false).remark("made for what this seems to be")
        }
        None => Line::new("profile", profiles::DEFAULT.name),
    };
    let user = around.user.clone().or(around.uid.map(|uid| uid.to_string()));
    let user = user.map(|user| Line::new("user", user).remark("a run as anyone else is incomplete"));
    [profile, Line::new("fail_on", fail_on)].into_iter().chain(user).collect()
}

fn proxies(plan: &Plan) -> impl Iterator<Item = ProxyUrl> {
    let names = ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
    let from_variables = names.into_iter().filter_map(|name| plan.environment.text(name)?.parse().ok());
    from_variables.chain(plan.network.proxies.iter().cloned())
}

fn sketch_waivers(check: &'static str, findings: &[&Finding]) -> Vec<WaiverSketch> {
    let mut by_kind = findings.to_vec();
    by_kind.stable_sort_by_key(|found| found.kind.name);
    let sketch = |found: &Finding| WaiverSketch {
        remark: remark(found),
        check,
        kind: found.kind.name,
        subject: Some(SubjectPattern::escape(&found.subject.to_string())),
    };
    let alike = by_kind.chunk_by(|a, b| a.kind.name == b.kind.name).flat_map(|alike| match alike {
        [first, ..] if alike.len() > MAX_WAIVERS_OF_A_KIND => {
            let remark = format!("{} ({} and {} more)", remark(first), first.subject, alike.len() - 1);
            vec![WaiverSketch { remark, subject: None, ..sketch(first) }]
        }
        _ => alike.iter().map(|found| sketch(found)).collect(),
    });
    alike.collect()
}
