//! SARIF 2.1.0, as GitHub code scanning takes it: a rule for each check, and a result for each cause of faults.
//!
//! Allowed and info findings are no results, because code scanning opens an alert even for a suppressed one.

use std::cmp::Reverse;

use sandprobe_core::StableSort;
use sandprobe_core::digest::{self, Category, name_some};
use sandprobe_core::{CheckReport, Finding, Location, Report, Severity, Status, Verdict, text};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::json::{Lazy, pretty};
use super::{Style, relative_uri};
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
    #[serde(rename = "automationDetails")]
    automation_details: Value,
    invocations: Value,
    properties: Value,
    results: T,
}

/// What a run says besides its results.
struct Overview<'a> {
    version: &'a str,
    verdict: Verdict,
    /// Code scanning closes the alerts that a later run of the same category lacks.
    category: String,
    properties: Value,
    rules: Vec<Value>,
    /// What kept the run from being whole.
    troubles: Vec<String>,
    results: usize,
}

pub(super) fn report(report: &Report, style: &Style) -> String {
    let at = &first_line(style);
    let mut faults: Vec<_> = report.faults().collect();
    faults.stable_sort_by_key(|(_, found)| (Category::of(found, report.fail_on), Reverse(found.severity)));
    // Findings of a check have one cause if the same setting, on the same line, removes them.
    let causes = digest::gather(&faults, |(check, found)| {
        (&check.id, found.remedy.map(|remedy| remedy as u8).ok_or(&found.kind), &found.location)
    });
    // Without a result, a check that could not run would look like one whose alerts were all fixed.
    let gaps = report.checks.iter().filter_map(|check| Some((check, check.gap()?)));
    let unknowns = gaps.clone().map(|(check, why)| {
        result(&check.id, "warning", &format!("This check could not finish: {why}"), &[], at)
    });
    let troubles = report.partial.iter().map(String::as_str).chain(report.all_doubts()).map(String::from);
    let overview = Overview {
        version: &report.version,
        verdict: report.verdict,
        category: category(report),
        properties: json!({
            "verdict": report.verdict,
            "qualifiers": report.qualifiers(),
            "name": report.name(),
            "source": report.source,
            "labels": report.labels,
        }),
        rules: report.checks.iter().map(|check| check_rule(check, report.fail_on)).collect(),
        troubles: troubles.chain(gaps.clone().map(|(check, why)| format!("{}: {why}", check.id))).collect(),
        results: causes.len() + gaps.count(),
    };
    log(overview, unknowns.chain(causes.iter().map(|faults| cause(faults, report.fail_on, at))))
}

fn first_line(style: &Style) -> Location {
    Location { file: style.sarif_location.clone(), line: 1 }
}

/// It must stay the same from commit to commit, so it has no host name, and no tag or digest of an image.
fn category(report: &Report) -> String {
    let Some(mut name) = report.name.as_deref() else { return "probe".into() };
    if report.source.image.as_deref() == Some(name) {
        name = name.split('@').next().unwrap_or_default();
        name = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(image, _)| image);
    }
    format!("probe/{}", text::shortened(name, 200))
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
        category: "probe/fleet".into(),
        properties: json!({ "verdict": fleet.verdict() }),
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
        result(id, level, &format!("{id} {verb} in {}", member.label()), &[&member.name], &first_line(style))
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
        automation_details: json!({ "id": format!("{}/", overview.category) }),
        invocations: json!([{
            "executionSuccessful": overview.verdict != Verdict::Incomplete,
            "toolExecutionNotifications": notifications,
        }]),
        properties: overview.properties,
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

/// One result for faults that have the same cause. The first is the worst.
fn cause(faults: &[&(&CheckReport, &Finding)], fail_on: Severity, otherwise: &Location) -> Value {
    let &(check, worst) = faults[0];
    let findings = || faults.iter().map(|(_, found)| *found);
    let level = match Category::of(worst, fail_on) {
        Category::Failing => "error",
        _ if worst.severity >= Severity::Medium => "warning",
        _ => "note",
    };
    let kinds = digest::gather(findings(), |found| &found.kind).into_iter().map(|alike| {
        let subjects = name_some(alike.iter().map(|found| found.label()), 5);
        format!("{}: {subjects}. ", alike[0].summary.trim_end_matches('.'))
    });
    let evidence = worst.evidence.trim_end_matches('.');
    let said = format!("{}Evidence: {evidence}. Fix: {}", kinds.collect::<String>(), worst.fix);
    let identity: Vec<&str> = [worst.subject.as_str()].into_iter().chain(worst.via.as_deref()).collect();
    let mut result = result(&check.id, level, &said, &identity, worst.location.as_ref().unwrap_or(otherwise));
    result["locations"][0]["logicalLocations"] =
        json!([{ "name": text::printable(&worst.subject), "kind": "resource" }]);
    result["properties"] = properties(worst);
    result["properties"]["findings"] = findings().map(properties).collect();
    if findings().all(|found| found.in_baseline) {
        result["baselineState"] = "unchanged".into();
    }
    result
}

fn properties(found: &Finding) -> Value {
    json!({ "severity": found.severity, "subject": found.subject, "via": found.via, "witnessed": found.witnessed })
}

fn result(id: &str, level: &str, said: &str, identity: &[&str], at: &Location) -> Value {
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
            "artifactLocation": { "uri": relative_uri(at.file.trim_start_matches("./").as_bytes()) },
            "region": { "startLine": at.line.max(1), "startColumn": 1, "endLine": at.line.max(1), "endColumn": 2 },
        } }],
        // The uploader adds `primaryLocationLineHash`, from the text of the line.
        "partialFingerprints": { "probeFinding/v1": fingerprint },
    })
}

/// In a message, `[text](target)` is a link and `{0}` a placeholder. Some viewers also take HTML.
fn message(said: &str) -> Value {
    let inert = text::shortened(said, 1000).replace("](", "]\\x28").replace('<', "\\x3c");
    json!({ "text": inert.replace('{', "{{").replace('}', "}}") })
}
