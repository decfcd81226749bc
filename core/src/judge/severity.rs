//! `[[severity]]`: the policy's rules beat the profile's, and within a file the narrowest, then the last.

use crate::SandboxPath;
use crate::StableSort;
use crate::catalog::Check;
use crate::policy::{Policy, SeverityRule};
use crate::{Finding, Severity};

/// The rules for one kind of finding, strongest first.
fn in_force<'a>(policy: &'a Policy, check: &str, kind: &str) -> Vec<&'a SeverityRule> {
    let mut ranked = Vec::new();
    for file in [&policy.base, &policy.own] {
        let from = ranked.len();
        ranked.extend(file.severities.iter().filter(|rule| rule.selector.names_kind(check, kind)));
        ranked[from..].stable_sort_by_key(|rule| rule.selector.narrowness());
    }
    ranked.reverse();
    ranked
}

pub fn of(policy: &Policy, check: &str, finding: &Finding, homes: &[SandboxPath]) -> Severity {
    let mut rules = in_force(policy, check, &finding.kind).into_iter();
    rules
        .find(|rule| rule.selector.selects(check, finding, homes))
        .map_or(finding.severity, |rule| rule.level)
}

/// The worst that this check could have found, had it finished.
pub fn worst(policy: &Policy, check: &Check) -> Severity {
    let of_kind = |kind: &str| {
        let mut worst = Severity::Info;
        for rule in in_force(policy, check.id, kind) {
            worst = worst.max(rule.level);
            if rule.selector.subject.is_none() {
                return worst;
            }
        }
        worst.max(check.worst)
    };
    check.kinds.iter().map(|kind| of_kind(kind.name)).max().unwrap_or_else(|| of_kind(""))
}
