//! Findings that add up. `rules.toml` holds the rules, and explains their fields.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::StableSort;
use crate::{CheckReport, EscapePath, Finding, FindingRef, Severity};

/// A path points at no more than this for one step. The checks list the rest.
const MAX_FINDINGS: usize = 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rules {
    step: BTreeMap<String, Vec<Pattern>>,
    path: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    id: String,
    severity: Severity,
    sentence: String,
    steps: Vec<String>,
    #[serde(default)]
    also: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Pattern {
    check: String,
    kinds: Vec<String>,
    not_kinds: Vec<String>,
    subjects: Vec<String>,
    at_least: Severity,
    even_allowed: bool,
}

static RULES: LazyLock<Rules> = LazyLock::new(|| crate::data::embedded(include_str!("rules.toml")));

/// A finding, and its check's id.
type Found<'a> = (&'a str, &'a Finding);

/// The paths that judged findings open, worst first. `root_routes` says how root is within reach.
pub fn find(checks: &[CheckReport], root_routes: &[String]) -> Vec<EscapePath> {
    let mut paths: Vec<EscapePath> = Vec::new();
    for rule in &RULES.path {
        if !paths.iter().any(|path| path.id == rule.id) {
            paths.extend(rule.apply(checks, root_routes.first()));
        }
    }
    paths.stable_sort_by_key(|path| Reverse(path.severity));
    paths
}

impl Rule {
    fn apply(&self, checks: &[CheckReport], root_route: Option<&String>) -> Option<EscapePath> {
        let mut words = BTreeMap::new();
        words.extend(root_route.map(|route| ("root", route.clone())));
        let mut findings = Vec::new();
        for step in self.steps.iter().chain(&self.also) {
            let found = matching(step, checks);
            match found.first() {
                Some((_, first)) if found.len() == 1 => _ = words.insert(step, first.subject.clone()),
                Some((_, first)) => {
                    _ = words.insert(step, format!("{} (one of {})", first.subject, found.len()))
                }
                None if self.steps.contains(step) => return None,
                None => {}
            }
            // Drops no work: each finding is still listed under its check.
            findings.extend(found.into_iter().take(MAX_FINDINGS).map(|(check, finding)| FindingRef {
                check: check.into(),
                subject: finding.subject.clone(),
                via: finding.via.clone(),
            }));
        }
        Some(EscapePath {
            id: self.id.clone(),
            severity: self.severity,
            sentence: fill(&self.sentence, &words)?,
            findings,
        })
    }
}

/// A step's findings, the worst of those that the policy does not allow first.
fn matching<'a>(step: &str, checks: &'a [CheckReport]) -> Vec<Found<'a>> {
    let all =
        checks.iter().flat_map(|check| check.findings.iter().map(|finding| (check.id.as_str(), finding)));
    let mut found: Vec<_> =
        all.filter(|&found| RULES.step[step].iter().any(|pattern| pattern.matches(found))).collect();
    found.stable_sort_by_key(|(_, finding)| (finding.allowed_by.is_some(), Reverse(finding.severity)));
    found
}

impl Pattern {
    fn matches(&self, (check, finding): Found<'_>) -> bool {
        let is_among = |list: &[String], value: &String| list.is_empty() || list.contains(value);
        check == self.check
            && finding.severity >= self.at_least
            && (self.even_allowed || finding.allowed_by.is_none())
            && is_among(&self.kinds, &finding.kind)
            && !self.not_kinds.contains(&finding.kind)
            && is_among(&self.subjects, &finding.subject)
    }
}

/// Replaces each `{name}` in one pass, so that braces in a subject stay as they are.
fn fill(sentence: &str, words: &BTreeMap<&str, String>) -> Option<String> {
    let mut parts = sentence.split('{');
    let mut filled = String::from(parts.next()?);
    for part in parts {
        let (name, rest) = part.split_once('}')?;
        filled.extend([words.get(name)?, rest]);
    }
    Some(filled)
}
