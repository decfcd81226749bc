//! SARIF 2.1.0, as GitHub code scanning takes it: a rule for each check, and a result for each fault.
//!
//! Allowed and info findings are no results, because code scanning opens an alert even for a suppressed one.

use std::cmp::Reverse;

use sandprobe_core::digest::Category;
use sandprobe_core::{CheckReport, Finding, Report, Severity, Status, Verdict, text};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Style;
use super::json::{Lazy, pretty};
use crate::fleet::Fleet;

const SCHEMA_URI: &str = "https://json.schemastore.org/sarif-2.1.0.json";

/// Code scanning refuses a run with more results than this.
const MAX_RESULTS: usize = 25_000;

#[derive(Serialize)]
struct Log<T> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [Run<T>; 1],
}

#[derive(Serialize)]
struct Run<T> {
    tool: Value,
    invocations: Value,
    properties: Value,
    results: T,
}

/// What a run says besides its results.
struct Overview<'a> {
    version: &'a str,
    verdict: Verdict,
    rules: Vec<Value>,
    /// What kept the run from being whole.
    troubles: Vec<String>,
    results: usize,
}

pub(super) fn report(report: &Report, style: &Style) -> String {
    let at = style.sarif_location.as_str();
    let mut faults: Vec<_> = report.faults().collect();
    faults.sort_by_key(|(_, found)| Reverse(found.severity));
    // Without a result, a check that could not run would look like one whose alerts were all fixed.
    let gaps = report.checks.iter().filter_map(|check| Some((check, check.gap()?)));
    let unknowns = gaps.clone().map(|(check, why)| {
        result(&check.id, "warning", &format!("This check could not finish: {why}"), &[], at)
    });
    let troubles = report.partial.iter().map(String::as_str).chain(report.all_doubts()).map(String::from);
    let overview = Overview {
        version: &report.version,
        verdict: report.verdict,
        rules: report.checks.iter().map(|check| check_rule(check, report.fail_on)).collect(),
        troubles: troubles.chain(gaps.clone().map(|(check, why)| format!("{}: {why}", check.id))).collect(),
        results: faults.len() + gaps.count(),
    };
    log(overview, unknowns.chain(faults.iter().map(|(check, found)| fault(check, found, report.fail_on, at))))
}

/// A result for each check that fails or is unknown in each sandbox.
pub(super) fn fleet(fleet: &Fleet, style: &Style) -> String {
    let cells = fleet.sandboxes.iter().flat_map(|member| member.cells.iter().map(move |cell| (member, cell)));
    let cells = cells.filter(|(_, cell)| cell.status >= Status::Unknown);
    let mut worst = vec![None; fleet.checks.len()];
    cells
        .clone()
        .for_each(|(_, cell)| worst[cell.column as usize] = cell.worst.max(worst[cell.column as usize]));
    let overview = Overview {
        version: env!("CARGO_PKG_VERSION"),
        verdict: fleet.verdict(),
        rules: fleet
            .checks
            .iter()
            .zip(worst)
            .map(|(check, worst)| rule(&check.id, &check.title, "", worst))
            .collect(),
        troubles: fleet.unreadable.clone(),
        results: cells.clone().count(),
    };
    let results = cells.map(|(member, cell)| {
        let id = &fleet.checks[cell.column as usize].id;
        let (level, verb) =
            if cell.status == Status::Fail { ("error", "fails") } else { ("warning", "could not finish") };
        result(
            id,
            level,
            &format!("{id} {verb} in {}", member.label()),
            &[&member.name],
            &style.sarif_location,
        )
    });
    log(overview, results)
}

fn log(mut overview: Overview, results: impl Iterator<Item = Value> + Clone) -> String {
    if overview.results > MAX_RESULTS {
        overview
            .troubles
            .push(format!("Only the worst {MAX_RESULTS} of {} results are listed.", overview.results));
    }
    let notifications: Vec<Value> =
        overview.troubles.iter().map(|why| json!({ "level": "warning", "message": message(why) })).collect();
    let run = Run {
        tool: json!({ "driver": { "name": "probe", "version": text::printable(overview.version), "rules": overview.rules } }),
        invocations: json!([{
            "executionSuccessful": overview.verdict != Verdict::Incomplete,
            "toolExecutionNotifications": notifications,
        }]),
        properties: json!({ "verdict": overview.verdict }),
        results: Lazy(results.take(MAX_RESULTS)),
    };
    pretty(&Log { schema: SCHEMA_URI, version: "2.1.0", runs: [run] })
}

fn check_rule(check: &CheckReport, fail_on: Severity) -> Value {
    let groups = check.groups(fail_on);
    let faults = || groups.iter().filter(|group| group.category.is_fault()).map(|group| group.first());
    let mut fixes: Vec<&str> = faults().map(|found| found.fix.as_str()).collect();
    fixes.dedup();
    rule(&check.id, &check.title, &fixes.join(" "), faults().map(|found| found.severity).max())
}

/// Code scanning takes an alert's severity from its rule, so a rule has that of its worst result.
fn rule(id: &str, title: &str, fixes: &str, worst: Option<Severity>) -> Value {
    let mut rule = json!({
        "id": text::printable(id),
        "shortDescription": message(&format!("Expected: {title}")),
        "fullDescription": message(&format!("The check {id} passes when this holds: {title}")),
        "help": message(format!("{fixes} `probe explain {id}` says more.").trim_start()),
        "properties": { "tags": ["security", "sandbox"] },
    });
    let score = worst.and_then(|severity| match severity {
        Severity::Critical => Some("9.5"),
        Severity::High => Some("8.0"),
        Severity::Medium => Some("5.5"),
        Severity::Low => Some("2.0"),
        Severity::Info => None,
    });
    if let Some(score) = score {
        rule["properties"]["security-severity"] = score.into();
    }
    rule
}

fn fault(check: &CheckReport, found: &Finding, fail_on: Severity, at: &str) -> Value {
    let level = match Category::of(found, fail_on) {
        Category::Failing => "error",
        _ if found.severity >= Severity::Medium => "warning",
        _ => "note",
    };
    let (summary, evidence) = (found.summary.trim_end_matches('.'), found.evidence.trim_end_matches('.'));
    let said = format!("{summary}: {}. Evidence: {evidence}. Fix: {}", found.label(), found.fix);
    let identity: Vec<&str> = [found.subject.as_str()].into_iter().chain(found.via.as_deref()).collect();
    let mut result = result(&check.id, level, &said, &identity, at);
    result["locations"][0]["logicalLocations"] =
        json!([{ "name": text::printable(&found.subject), "kind": "resource" }]);
    result["properties"] = json!({ "severity": found.severity, "subject": found.subject, "via": found.via, "witnessed": found.witnessed });
    if found.in_baseline {
        result["baselineState"] = "unchanged".into();
    }
    result
}

fn result(id: &str, level: &str, said: &str, identity: &[&str], at: &str) -> Value {
    let mut hash = Sha256::new();
    for part in [id].iter().chain(identity) {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    let fingerprint = text::hex(&hash.finalize());
    json!({
        "ruleId": text::printable(id),
        "level": level,
        "message": message(said),
        "locations": [{ "physicalLocation": {
            "artifactLocation": { "uri": relative_uri(at) },
            "region": { "startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 2 },
        } }],
        // Code scanning reads only the first. Left to itself, it would hash the one line that all results share.
        "partialFingerprints": { "primaryLocationLineHash": format!("{}:1", &fingerprint[..16]), "probeFinding/v1": fingerprint },
    })
}

/// In a message, `[text](target)` is a link and `{0}` a placeholder. Some viewers also take HTML.
fn message(said: &str) -> Value {
    let inert = text::shortened(said, 1000).replace("](", "]\\x28").replace('<', "\\x3c");
    json!({ "text": inert.replace('{', "{{").replace('}', "}}") })
}

fn relative_uri(path: &str) -> String {
    let encode = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    path.trim_start_matches("./").bytes().map(encode).collect()
}
