//! What the formats for people have in common: the headline, the facts, and like findings in groups.
//!
//! All text here is still raw. Each format escapes it for itself.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::StableSort;
use crate::text::counted;
use crate::{CheckReport, Decoy, DecoyStatus, Finding, Recognised, Report, Severity, Status, Verdict};

pub const UNCONFINED: &str = "There is no sign of any sandbox.";

/// How a finding counts, from the most pressing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Category {
    Failing,
    Warning,
    Baselined,
    Allowed,
    Info,
}

impl Category {
    pub fn of(finding: &Finding, fail_on: Severity) -> Self {
        if finding.allowed_by.is_some() {
            Self::Allowed
        } else if finding.severity == Severity::Info && fail_on > Severity::Info {
            Self::Info
        } else if finding.in_baseline {
            Self::Baselined
        } else if finding.severity >= fail_on {
            Self::Failing
        } else {
            Self::Warning
        }
    }

    /// Whether the finding is a fault, new or known, rather than something expected.
    pub fn is_fault(self) -> bool {
        self <= Self::Baselined
    }
}

/// Findings of one check that share their kind, severity and fix. There is at least one.
pub struct Group<'a> {
    pub check: &'a CheckReport,
    pub category: Category,
    pub findings: Vec<&'a Finding>,
}

/// Subjects that share their evidence.
pub struct Exhibit {
    pub subjects: String,
    pub evidence: String,
}

impl<'a> Group<'a> {
    pub fn first(&self) -> &'a Finding {
        self.findings[0]
    }

    /// The subjects, of which `most` are named.
    pub fn subjects(&self, most: usize) -> String {
        name_some(self.findings.iter().map(|finding| finding.label()), most)
    }

    /// The subjects under each distinct piece of evidence; or, if there are more than `most`, all under one example.
    pub fn exhibits(&self, most: usize) -> Vec<Exhibit> {
        let named = most.max(42); // Room for every capability.
        let first = self.first();
        let alike = gather(self.findings.iter().copied(), |finding| (&finding.summary, &finding.evidence));
        if alike.len() > most {
            let evidence = format!("For example, {}: {}", first.label(), first.evidence);
            return vec![Exhibit { subjects: self.subjects(named), evidence }];
        }
        let exhibit = |findings: &Vec<&Finding>| Exhibit {
            subjects: name_some(findings.iter().map(|finding| finding.label()), named),
            evidence: match findings[0] {
                usual if usual.summary == first.summary => usual.evidence.clone(),
                other => format!("{}: {}", other.summary.trim_end_matches('.'), other.evidence),
            },
        };
        alike.iter().map(exhibit).collect()
    }
}

impl Finding {
    /// The subject, and how it was reached and proven.
    pub fn label(&self) -> String {
        let witnessed = if self.witnessed { " (witnessed)" } else { "" };
        label(&self.subject, self.via.as_deref()) + witnessed
    }
}

pub fn label(subject: &str, via: Option<&str>) -> String {
    let subject = crate::text::shortened(subject, 300);
    via.map_or_else(|| subject.clone(), |via| format!("{subject} via {via}"))
}

impl CheckReport {
    /// Why the check ran and did not finish.
    pub fn gap(&self) -> Option<&str> {
        match self.status {
            Status::Skipped => None,
            Status::Unknown => Some(self.reason.as_deref().unwrap_or("no reason was given")),
            _ => self.reason.as_deref(),
        }
    }

    /// Whether the check ran to its end, so that what it did not find is not there.
    pub fn is_measured(&self) -> bool {
        self.status != Status::Skipped && self.gap().is_none()
    }

    pub fn groups(&self, fail_on: Severity) -> Vec<Group<'_>> {
        let alike = gather(&self.findings, |found| {
            (&found.kind, found.severity, &found.fix, &found.allowed_by, Category::of(found, fail_on))
        });
        let mut groups: Vec<Group> = (alike.into_iter())
            .map(|findings| Group { check: self, category: Category::of(findings[0], fail_on), findings })
            .collect();
        sort_worst_first(&mut groups);
        groups
    }
}

fn sort_worst_first(groups: &mut [Group]) {
    groups.stable_sort_by_key(|group| (group.category, Reverse(group.first().severity)));
}

impl Report {
    /// What to call the sandbox: its host name, if it has no better one.
    pub fn name(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.sandbox.name)
    }

    /// As in "team=ml, tier=prod".
    pub fn label_list(&self) -> String {
        self.labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
    }

    /// Every finding, worst first.
    pub fn groups(&self) -> Vec<Group<'_>> {
        let mut groups: Vec<Group> =
            self.checks.iter().flat_map(|check| check.groups(self.fail_on)).collect();
        sort_worst_first(&mut groups);
        groups
    }

    /// The findings that are neither allowed nor expected.
    pub fn faults(&self) -> impl Iterator<Item = (&CheckReport, &Finding)> {
        let all = self.checks.iter().flat_map(|check| check.findings.iter().map(move |found| (check, found)));
        all.filter(|(_, found)| Category::of(found, self.fail_on).is_fault())
    }

    pub fn ids_with(&self, status: Status) -> Vec<&str> {
        self.checks.iter().filter(|check| check.status == status).map(|check| check.id.as_str()).collect()
    }

    /// The rest of the line that starts with the verdict.
    pub fn headline(&self) -> String {
        let partial = if self.partial.is_some() { "Partial report. " } else { "" };
        let qualifiers = self.qualifiers().join("; ");
        let rest = if self.sandbox.unconfined { UNCONFINED.into() } else { self.tally() };
        match qualifiers.is_empty() {
            true => format!("{partial}{rest}"),
            false => format!("{partial}({qualifiers}) {rest}"),
        }
    }

    /// As in "30 checks: 2 fail, 1 warn, 27 pass".
    pub fn tally(&self) -> String {
        let order = [Status::Fail, Status::Unknown, Status::Warn, Status::Pass, Status::Skipped];
        let counts = order.map(|status| (self.ids_with(status).len(), status));
        tally(&counted(self.checks.len(), "check", "checks"), &counts)
    }

    /// What was audited and by which rules, as names and values.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let sandbox = &self.sandbox;
        let name = |part: &Option<Recognised>| part.as_ref().map(|part| part.name.clone());
        let some = |text: &String| (!text.is_empty()).then(|| text.clone());
        let join = |parts: &[Option<String>], between: &str| {
            some(&parts.iter().flatten().cloned().collect::<Vec<_>>().join(between))
        };
        let layers = join(&[name(&sandbox.runtime), name(&sandbox.hypervisor)], " in ");
        let user = name(&sandbox.user).map(|user| format!("as {user}"));
        let profile = some(&self.profile).map(|profile| format!("profile {profile}"));
        let threshold = Some(format!("fails from {}", self.fail_on));
        let source = &self.source;
        // Drops no work: engines show an id by its start.
        let id =
            source.image_id.as_deref().map(|id| id.trim_start_matches("sha256:").chars().take(12).collect());
        let agents = source.agents.iter().map(|agent| Some(format!("{} {}", agent.name, agent.version)));
        let facts = [
            ("Checks", sandbox.unconfined.then(|| self.tally())),
            ("Cut short", self.partial.clone()),
            ("Sandbox", join(&[some(&self.name().into()), layers, name(&sandbox.kernel), user], ", ")),
            ("Image", join(&[source.image.clone(), id], ", ")),
            ("Node", source.node.clone()),
            ("Command", source.command.clone()),
            ("Agents", join(&agents.collect::<Vec<_>>(), ", ")),
            ("Labels", some(&self.label_list())),
            ("Workspace", self.workspace.clone()),
            ("Policy", join(&[self.policy.clone(), profile, threshold], ", ")),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// Why the run cannot pass, apart from its checks.
    pub fn all_doubts(&self) -> Vec<&str> {
        let none_ran = self.verdict == Verdict::Incomplete
            && self.checks.iter().all(|check| check.status == Status::Skipped);
        self.doubts.iter().map(String::as_str).chain(none_ran.then_some("No check ran.")).collect()
    }

    /// The witness's decoys, by what became of them. One decoy can be tried by several checks.
    pub fn decoys(&self) -> Vec<(DecoyStatus, String)> {
        let name = |tries: &Vec<&Decoy>| {
            let checks: Vec<&str> = tries.iter().map(|decoy| decoy.check.as_str()).collect();
            format!("{} ({})", tries[0].subject.trim_start_matches("witness://"), checks.join(", "))
        };
        let named = |status: DecoyStatus| {
            let all = self.witness.iter().flat_map(|witness| &witness.decoys);
            let kinds = gather(all.filter(|decoy| decoy.status == status), |decoy| &decoy.subject);
            (!kinds.is_empty()).then(|| (status, kinds.iter().map(name).collect::<Vec<_>>().join(", ")))
        };
        DecoyStatus::ALL.iter().rev().copied().filter_map(named).collect()
    }

    pub fn start_time(&self) -> Option<jiff::Timestamp> {
        self.started.as_deref()?.parse().ok()
    }
}

/// A total, and those of its parts that are not zero.
pub fn tally(total: &str, parts: &[(usize, impl std::fmt::Display)]) -> String {
    let parts: Vec<String> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")).collect();
    if parts.is_empty() { total.into() } else { format!("{total}: {}", parts.join(", ")) }
}

/// Joins the first `most` names, and counts the others.
pub fn name_some(names: impl ExactSizeIterator<Item = impl Into<String>>, most: usize) -> String {
    let others = names.len().saturating_sub(most);
    // Drops no work: the rest are counted.
    let named = names.take(most).map(Into::into).collect::<Vec<String>>().join(", ");
    if others == 0 { named } else { format!("{named} and {others} more") }
}

/// Brings together the items that share a key, in the order in which the keys first appear.
pub fn gather<'a, T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = &'a T>,
    key: impl Fn(&'a T) -> K,
) -> Vec<Vec<&'a T>> {
    let mut places = HashMap::new();
    let mut gathered: Vec<Vec<&T>> = Vec::new();
    for item in items {
        let place = *places.entry(key(item)).or_insert(gathered.len());
        gathered.resize_with(gathered.len().max(place + 1), Vec::new);
        gathered[place].push(item);
    }
    gathered
}
